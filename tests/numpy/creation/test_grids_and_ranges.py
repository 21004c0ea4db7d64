"""Arrays made from positions: grids, ranges, windows, matrices and arrays of indices."""

import itertools

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern
from tests.tables import agree_both_ways, rows


@rows(
    ["xp.mgrid[0:3, -1:1:5j]", "xp.r_[0, a, 1:4, 2.5]", "xp.triu_indices(70, 1, 65)"],
    [
        "(xp.mgrid[1:7:2], xp.mgrid[0:1:4j], xp.mgrid[2:3:1j, :2], xp.mgrid[0:1:0.3, 4:0:-1, :2])",
        "(xp.ogrid[:3, 0:1:0.25], xp.ogrid[:4], xp.ogrid[3:0, :2], xp.ogrid[np.float32(1) : 2 : 3j,])",
        "xp.mgrid[3:0, :2]",
        "(xp.indices((2, 3)), xp.indices((2, 0), 'f4'), xp.indices(()), xp.indices((2, 3), 'u1', True))",
        "xp.fromfunction(lambda i, j, k: i * k + j, (3, 4), dtype=int, k=10)",
        "(xp.r_[a, 1], xp.r_[a, np.float64(1)], xp.r_[-1:1:5j, [0] * 2], xp.r_[a.sum(), True])",
        "(xp.r_['0,2', a, a], xp.r_['1,2,0', a, 0:5], xp.r_['0,3,1', a, a], xp.r_['-1', a[None], [[1]]])",
        "(xp.c_[a, a], xp.c_[a[None], 0, 1], xp.c_[0:3, 3:6], xp.c_['0', a, a])",
        "xp.r_[a, '0']",
        "xp.r_['x', a]",
        "xp.r_[a.astype('u1'), 300]",
        "xp.ix_([0, 1], [], [True, False, True])",
        "(xp.diag_indices(3), xp.diag_indices(2, 3), xp.mask_indices(4, xp.triu, 1))",
        "(xp.unravel_index([5, 0, 11], (3, 4)), xp.ravel_multi_index([[0, 2], [3, 1]], (3, 4)))",
        "xp.unravel_index(12, (3, 4))",
        "xp.logspace(0, 15, 16, dtype=int)",
        "(xp.logspace(0, 40, 41, base=2), xp.geomspace(1, 1000, 4, dtype=int))",
        "xp.geomspace(0, 1)",
    ],
)
def test_constructors(program, place):
    with nd.Device(place):
        agree(program, pattern(5))


@rows(
    ["xp.diag(a[0], 2)", "xp.unravel_index(b, (2, 3, 4), order='F')"],
    [
        "(xp.diag(a[0]), xp.diag(a[0], -2), xp.diag(a, 1), xp.diag(a[0, :0], 1), xp.diagflat(a.T, -1))",
        "xp.diag(a[None])",
        "(xp.vander(a[0]), xp.vander(b, 3, True), xp.vander(b, 0), xp.vander(b, 1))",
        "xp.vander(a)",
        "(xp.ix_(b, a[0] > 0), xp.diag_indices_from(a[:, :3]))",
        "xp.ix_(a)",
        "xp.diag_indices_from(a)",
        "(xp.tril_indices_from(a, -1), xp.triu_indices_from(a.T, 1))",
        "xp.tril_indices_from(b)",
        "(xp.unravel_index(a.argmax(), a.shape), xp.unravel_index(b[:0], (2, 0)))",
        "xp.unravel_index(b, (2, 3))",
        "xp.unravel_index(a, (9, 9))",
        "(xp.ravel_multi_index((b, 1), (24, 2)), xp.ravel_multi_index((b, b[:, None]), (24, 30), order='F'))",
        "xp.ravel_multi_index((b - 9, b - 9), (4, 5), mode=('wrap', 'clip'))",
        "xp.ravel_multi_index((b, b), (24, 5))",
        "xp.ravel_multi_index((b, b), (24,))",
        "xp.ravel_multi_index((b,), (0,), mode='wrap')",
    ],
)
def test_functions_of_arrays(program, place):
    agree_both_ways(program, place, pattern((3, 4)), np.array([23, 0, 7, 12], "int16"))


@rows(
    ["xp.geomspace(a, 7, 6)"],
    [
        "(xp.logspace(a, 2, 5), xp.logspace(0, a, 4, False, 3, 'f4', -1), xp.logspace(0, 1, 3, base=a, axis=1))",
        "(xp.geomspace(-a, -90, 4, False, axis=1), xp.geomspace(a * 1j, 9, 4), xp.geomspace(a, 3, 1))",
        "xp.geomspace(a - a[0], 1)",
    ],
)
def test_logarithmic_ranges(program, place):
    rtol = 1e-6 if "f4" in program else 1e-13
    agree_both_ways(program, place, np.array([0.5, 2.0, 3.0]), rtol=rtol)


def test_a_geometric_range_ends_exactly_and_reads_nothing_back(device):
    with counted(downloads=0, uploads=0):
        x = nd.geomspace(0.3, 7e5, 9)
    assert x.tolist()[::8] == [0.3, 7e5]


@pytest.mark.parametrize("name", ["hanning", "hamming", "blackman", "bartlett"])
def test_windows(device, name):
    for length in (-1, 0, 1, 64, 65) + (2, 0.5, 1.2, 4.5) * (device == "cpu"):
        found, expected = getattr(nd, name)(length), getattr(np, name)(length)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found.to_numpy(), expected, rtol=0, atol=1e-15)


def test_every_small_triangle():
    with nd.Device("cpu"):
        for n, m, k in itertools.product(range(5), range(5), range(-5, 6)):
            agree(f"(xp.tril_indices({n}, {k}, {m}), xp.triu_indices({n}, {k}, {m}))")


@pytest.mark.gpu
def test_large_triangles():
    agree("(xp.tril_indices(3000), xp.triu_indices(3, 1, 4_000_000))")


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16", "float8_e4m3fn"])
def test_diag_keeps_any_dtype(dtype):
    v = nd.asarray([1, 0, 1], dtype, device="cpu")
    assert nd.diag(v, 1).dtype == v.dtype
    assert_same(nd.diag(v, 1).astype(int), np.diag([1, 0, 1], 1))


@pytest.mark.parametrize(
    "program",
    [
        "nd.hypot(*nd.mgrid[-1:1:64j, -1:1:64j])",
        "nd.add(*nd.indices((64, 64)))",
        "nd.fromfunction(lambda i, j: i - j, (64, 64))",
        "x + nd.diag(x[0])",
        "x[0] * nd.hanning(64)",
        "x[0] * nd.logspace(0, 1, 64)",
        "nd.subtract(*nd.tril_indices(64))",
    ],
)
def test_they_fuse_into_their_reader(program):
    x = nd.asarray(pattern((64, 64)))
    with counted(launches=1, uploads=0, downloads=0):
        result = eval(program, {"nd": nd, "x": x})
    assert result.size


def test_host_indices_are_checked_without_reading_back():
    with counted(downloads=0), pytest.raises(ValueError, match="index 12 is out of bounds"):
        nd.unravel_index([3, 12], (3, 4))
    index = nd.asarray(7, device="cpu")
    with counted(downloads=1):
        assert nd.isscalar(nd.ravel_multi_index((index, index), (8, 8)))


def test_results_go_to_the_device_asked_for():
    x, cpu = nd.arange(1, 4, device="cpu"), {"device": "cpu"}
    results = [
        *(nd.logspace(0, 1, **cpu), nd.geomspace(1, 2, **cpu), nd.hamming(3, **cpu)),
        *(nd.indices((2,), **cpu), nd.fromfunction(abs, (2,), like=x), nd.zeros(2, like=x)),
        *(nd.diag_indices(2, **cpu) + nd.triu_indices(2, **cpu) + nd.ix_(x, [1])),
        *(nd.diag(x, 1), nd.vander(x), nd.r_[0, x, 1:3], nd.mgrid[: x[1], :2], nd.geomspace(x, 9)),
        *(nd.tril_indices_from(x[None]) + nd.mask_indices(2, nd.tril, **cpu)),
        *(nd.ravel_multi_index((x, 0), (4, 4)), nd.logspace(0, 1, base=x), nd.array([1], like=x)),
    ]
    assert {result.device for result in results} == {"cpu"}


def test_a_matrix_directive_names_the_alternative():
    with pytest.raises(nd.errors.UnsupportedError, match="0,2"):
        nd.r_["r", [1, 2]]
