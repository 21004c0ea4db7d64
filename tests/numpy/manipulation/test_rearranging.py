"""Blocks, insertion and deletion, padding, bits, and functions applied to parts of an array."""

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern
from tests.tables import agree_both_ways, rows

INPUTS = pattern((3, 4)), np.array([3, 0, -1, 0], "int8"), pattern((2, 3, 11), "int16").T


@rows(
    [
        "xp.block([[a, a[:, :1]], [b, 7]])",
        "xp.insert(a, b, a[0], 1)",
        "xp.delete(a, [2, 0, -1], 0)",
        "xp.select([a > 1, a < 0], [a, b], 9)",
        "xp.unpackbits(xp.packbits(c.T, 2), 2, 19, 'little')",
    ],
    [
        "(xp.block(a.T), xp.block([b, 1]), xp.block([[a.T], [a.T]]), xp.block([[[a]], [[a]]]), xp.block([c, c]))",
        "xp.block([[a], a])",
        "xp.block([[a, b]])",
        "xp.block([a, (a,)])",
        "xp.block([[a], []])",
        "(xp.hsplit(a, 2), xp.hsplit(b, [1]), xp.vsplit(a, [1, 2]), xp.dsplit(c, 2))",
        "xp.vsplit(b, 2)",
        "(xp.append(a, b), xp.append(a, [[1, 2, 3, 4]], 0), xp.append(b, 1))",
        "xp.append(a, b, 0)",
        "(xp.insert(a, 1, 7), xp.insert(a.T, -1, [1, 2, 3], 0), xp.insert(a, [4], [[1], [2], [3]], 1))",
        "(xp.insert(b, [4, 0, 4, -1], [1.5, 2, 3, 4]), xp.insert(a, slice(0, None, 2), 9, 1), xp.insert(b, [], 1))",
        "(xp.insert(a, b > -1, 5, 1), xp.insert(b, b[0], [7, 8]), xp.insert(c, b, 1, 0))",
        "xp.insert(b, 5, 0)",
        "xp.insert(b, b + 2, 0)",
        "xp.insert(b, [[1, 2]], 0)",
        "xp.insert(b, [0, 1], [1, 2, 3])",
        "(xp.delete(a, 5), xp.delete(a.T, -1, 0), xp.delete(b, []), xp.delete(b, [True, False, False, True]))",
        "[xp.delete(c, slice(*s), 0) for s in ((2, 5), (1, 9, 3), (None, None, -2), (5, 2), (None,))]",
        "xp.delete(b, 4)",
        "xp.delete(b, [0, -5])",
        "xp.delete(b, [1.0, 2.0])",
        "xp.delete(b, [True, False])",
        "(xp.resize(a.T, (5, 5)), xp.resize(a, 3), xp.resize(b[:0], (2, 2)), xp.resize(a, ()))",
        "xp.resize(a, -1)",
        "[xp.rot90(c, k, axes) for k in range(-1, 5) for axes in ((0, 1), (-1, 0))]",
        "xp.rot90(b)",
        "xp.rot90(a, 1, (0, -2))",
        "[xp.rollaxis(c, axis, start) for axis in range(3) for start in range(-3, 4)]",
        "xp.rollaxis(c, 0, 4)",
        "(xp.trim_zeros(b), xp.trim_zeros(b[1:], 'f'), xp.trim_zeros(b[1:], 'B'), xp.trim_zeros(b * 0, 'f'))",
        "(xp.trim_zeros(xp.pad(a, 2)), xp.trim_zeros(xp.pad(a, 2), axis=-1), xp.trim_zeros(a[:0]))",
        "xp.trim_zeros(b, 'x')",
        "(xp.apply_along_axis(xp.sum, 0, a), xp.apply_along_axis(lambda v, n: v[:, None] * v[:n], 1, c[:2], 2))",
        "xp.apply_along_axis(xp.sum, 1, a[:0])",
        "(xp.apply_over_axes(xp.sum, c, (0, -1)), xp.apply_over_axes(xp.flip, a, 1))",
        "xp.apply_over_axes(lambda x, axis: x.sum(), a, 0)",
        "(xp.select([b > 0], [1]), xp.select([b > 0, b > -1], [b, 2.5], a), xp.select([a.T > 0], [a.T]))",
        "xp.select([b], [b])",
        "xp.select([b > 0], [b, b])",
        "xp.piecewise(a, [a < 0, a > 2], [lambda v, n: v - v.min() + n, 7, lambda v, n: v * n], 2)",
        "(xp.piecewise(b, b > 0, [1.5]), xp.piecewise(a[0, 0], [False, True], [1, 2]))",
        "xp.piecewise(a, [a > 0], [1, 2, 3])",
        "(xp.packbits(c), xp.packbits(c > 0, 0), xp.packbits(c, -1, 'little'), xp.packbits(b[:0]), xp.packbits(b[0]))",
        "[xp.unpackbits(c.astype('u1'), 1, count) for count in (None, 0, 5, 30, -3)]",
        "xp.unpackbits(b.view('u1'), count=-33)",
        "xp.unpackbits(b)",
        "xp.packbits(a)",
        "xp.packbits(b, bitorder='middle')",
        "(xp.array_equiv(a, a[None]), xp.array_equiv(a, b), xp.array_equiv(a, c), xp.array_equiv(b * 0, 0))",
        "(xp.min_scalar_type(b[2]), xp.min_scalar_type(a), xp.common_type(a, b), xp.common_type(a * 1j))",
        "xp.common_type(a > 0)",
        "(xp.iterable(a), xp.iterable(a.sum()), xp.iterable(3))",
        "(xp.array_str(a / 3, 20, 2), xp.array2string(c, separator=',', threshold=5, edgeitems=1))",
    ],
)
def test_routines(program, place):
    agree_both_ways(program, place, *INPUTS, layout=True)


@rows(
    ["xp.delete(a, b, 1)"],
    ["(xp.delete(c, c[:, 0, 0] > 0, 0), xp.delete(b, b[0]), xp.delete(b, [b[0], 1]))"],
)
def test_deleting_by_device_indices(program, place):
    agree_both_ways(program, place, *INPUTS)


def test_host_indices_need_no_reading_back():
    x = nd.arange(9, device="cpu")
    with counted(downloads=0):
        nd.delete(x, [1, 5]), nd.delete(x, np.arange(9) > 4), nd.insert(x, [1, 5], x[:2])


@rows(
    [
        "xp.pad(a, ((1, 2), (3, 0)), constant_values=((5, 6), (7, 8)))",
        "xp.pad(b, (9, 2), 'reflect')",
    ],
    [
        "(xp.pad(a, 2), xp.pad(c, (1, 0)), xp.pad(a, [[1], [2]]), xp.pad(a, 0), xp.pad(a[0, 0], 3), xp.pad(a[:0], 1))",
        "(xp.pad(b, 1, constant_values=2.7), xp.pad(a, 1, constant_values=(a.min(), np.nan)))",
        "[xp.pad(a, ((7, 1), (0, 30)), mode) for mode in ('edge', 'wrap', 'reflect', 'symmetric')]",
        "[xp.pad(c[:1], 3, mode) for mode in ('edge', 'wrap', 'reflect', 'symmetric')]",
        "[xp.pad(a / 7, (11, 5), mode, reflect_type='odd') for mode in ('reflect', 'symmetric')]",
        "(xp.pad(a, 3, 'linear_ramp'), xp.pad(c, (2, 5), 'linear_ramp', end_values=(9, -9)))",
        "xp.pad(a, 3, 'linear_ramp', end_values=((1, 2), (3, 0.1)))",
        "[xp.pad(c, 2, mode) for mode in ('maximum', 'minimum', 'mean', 'median')]",
        "[xp.pad(a, 1, mode, stat_length=((1, 2), (2, 9))) for mode in ('maximum', 'mean', 'median')]",
        "(xp.pad(a, 2, 'empty')[2:-2, 2:-2], xp.pad(a[:0], ((0, 0), (1, 1)), 'wrap'))",
        "xp.pad(a, (1, 2), lambda v, width, axis, options: v[: width[0]].fill(options['n'] + axis), n=5)",
        "xp.pad(a[:0], 1, 'edge')",
        "xp.pad(a, -1)",
        "xp.pad(a, 1.5)",
        "xp.pad(a, (1, 2, 3))",
        "xp.pad(a, 1, 'mirror')",
        "xp.pad(a, 1, 'edge', constant_values=1)",
        "xp.pad(a, 1, 'maximum', stat_length=0)",
    ],
)
def test_pad(program, place):
    agree_both_ways(program, place, *INPUTS, layout=True)


def test_pad_takes_widths_by_axis_and_keeps_the_device():
    x = nd.asarray(INPUTS[2], "bfloat16", device="cpu")
    padded = nd.pad(x, {0: 1, -1: (0, 2)}, constant_values=(x.max(), 3))
    assert (padded.dtype, padded.device) == (x.dtype, "cpu")
    expected = np.pad(INPUTS[2], ((1, 1), (0, 0), (0, 2)), constant_values=(4, 3))
    assert_same(padded.astype("int16"), expected)


def test_launch_counts():
    a, b = map(nd.asarray, INPUTS[:2])
    with counted(launches=1, downloads=0):
        chosen = nd.select([a > 1, a < 0], [a, b], 9)
    with counted(launches=1):
        joined = nd.block([[a, a], [a, a]])  # no row is assembled on its own
    assert (chosen.shape, joined.shape) == ((3, 4), (6, 8))


@rows(["complex64", "int64"], [name for name in DTYPES if name not in ("complex64", "int64")])
def test_byteswap(program, place):
    values = pattern((5, 3), program).T
    x = nd.asarray(values, device=place)
    assert x.byteswap().tobytes("A") == values.byteswap().tobytes("A")
    assert x.byteswap(inplace=True) is x and x.tobytes() == values.byteswap().tobytes()


def test_byteswap_of_scalars_and_read_only_arrays():
    x = nd.asarray([1, 2], "int16", device="cpu")
    assert nd.isscalar(x[0].byteswap()) and x[0].byteswap() == 256
    with pytest.raises(ValueError, match="in place"):
        nd.broadcast_to(x, (2, 2)).byteswap(True)


def test_require_copies_only_if_it_must():
    with nd.Device("cpu"):
        x = nd.asarray(INPUTS[0])
        assert nd.require(x, "f4", ["C", "owndata", "W", "A", "E"]) is x
        assert nd.require(x[1:], requirements="O").base is None
        assert nd.require(nd.broadcast_to(x, x.shape), requirements="W").flags.writeable
        agree(
            "(xp.require(a, int, 'F'), xp.require(a.T, None, ['CONTIGUOUS']))",
            INPUTS[0],
            layout=True,
        )
        agree("xp.require(a, None, 'CF')", INPUTS[0])


def test_isfortran():
    x = nd.empty((2, 3))
    assert [nd.isfortran(each) for each in (x, x.T, x[0], x.T[::2])] == [False, True, False, False]


def test_asarray_chkfinite(device):
    for values in ([1.0, 2.0], [1.0, np.inf], [np.nan, 1.0], [1, 2]):
        agree("xp.asarray_chkfinite(a)", np.array(values))


def test_text_takes_options():
    x = nd.asarray([1 / 3, 1e-9], device="cpu")
    assert np.array_repr(x, precision=2, suppress_small=True) == "array([0.33, 0.  ], device='cpu')"
    assert nd.array_repr(x, 30, 1).splitlines()[-1] == "      device='cpu')"
    assert nd.format_float_positional(x[0], 3) == "0.333"
    assert nd.format_float_scientific(x.astype("f4")[1]) == "1.e-09"
    five = nd.asarray(5, device="cpu")
    assert (nd.binary_repr(-five, 4), nd.base_repr(five, 3)) == ("1011", "12")
