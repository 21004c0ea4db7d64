"""Running sums, and the ufuncs' reduce, accumulate and reduceat."""

import functools

import numpy as np
import pytest

import ndarray as nd
from ndarray._backends.cuda.ops import scans
from ndarray._ir.operations import UFUNCS
from tests.checks import DTYPES, agree, assert_same, counted, pattern

BINARY = [name for name, row in UFUNCS.items() if row.reference.nin == 2 and name != "ldexp"]
STEPWISE = "arctan2", "power"  # with AVX-512, NumPy's own `reduce` of these skips elements
SHAPES = [
    (1,),
    (31,),
    (8192,),
    (8193,),
    (30_000,),
    (700, 13),
    (3, 9000),
    (2000, 3),
    (2, 300, 40),
    (3, 0, 2),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_running_sums_along_every_axis(device, shape):
    for axis in range(len(shape)):
        agree(f"xp.cumsum(a, {axis})", pattern(shape), layout=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float64", "complex128"])
def test_every_size_of_element(device, dtype):
    agree(
        "(a.cumsum(), np.maximum.accumulate(a, 0), xp.cumsum(a.T, 0, a.dtype))",
        pattern((900, 5), dtype),
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_accumulate_in_float32(device, dtype):
    exact = np.arange(1, 20_001, dtype="float32").astype(getattr(nd, dtype))
    assert_same(nd.ones(20_000, dtype).cumsum(), exact)
    assert_same(nd.ones((20_000, 2), dtype).cumsum(0)[:, 1], exact)


def test_a_long_sum_repeats_bit_for_bit_and_is_accurate():
    host = np.random.default_rng(0).random(50_000, "float32")
    x = nd.asarray(host)
    with counted(launches=1, downloads=0):
        first = x.cumsum()
    assert first.tobytes() == x.cumsum().tobytes()
    assert_same(first, host.cumsum(dtype="float64").astype("float32"), 1e-6)


@pytest.mark.parametrize(
    "pieces", [31, 32, 33, 70, pytest.param(1060, marks=pytest.mark.exhaustive)]
)
def test_pieces_look_back_over_every_level(pieces):
    values = pattern((pieces * scans.ROWS.threads * scans.THREAD_BYTES // 16 - 5,), "complex128")
    agree("a.cumsum()", values)
    agree("xp.add.reduceat(a, b)", values, np.array([0, 3000, 3001, len(values) - 2000]))


def test_special_values_stay_where_they_belong(device):
    values = np.ones((3, 3000), "float32")
    values[0, 2000], values[1, 0], values[2, :2] = np.nan, np.inf, -0.0
    agree("(xp.cumsum(a, 1), xp.signbit(xp.cumsum(a[2])), xp.fmax.accumulate(a, 1))", values)


METHODS = [
    "xp.{}.reduce(a, 1)", "xp.{}.accumulate(a, 1)", "xp.{}.reduceat(a, [0, 3, 1, 1, 2], 1)", "xp.{}.reduce(a, None)",
    "xp.{}.reduce(a[:0], keepdims=True)", "xp.{}.reduce(a, initial=1, where=a[0] != 1)", "xp.{}.reduce(a[0, 0])",
    "xp.{}.reduce(a[0], dtype='float64')", "xp.{}.accumulate(a, out=xp.zeros(a.shape))",
]  # fmt: skip


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", BINARY)
def test_the_methods_of_every_ufunc(name):
    with nd.Device("cpu"):
        for dtype in DTYPES:
            for method in METHODS[1::7] if name in STEPWISE else METHODS:
                rtol = 4e-3 if dtype in ("float16", "bool", "int8", "uint8") else 1e-5
                agree(method.format(name), abs(pattern((2, 4), dtype)).astype(dtype), rtol=rtol)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("subtract", "float16"), ("logaddexp", "float64"), ("gcd", "int16"), ("logical_xor", "float32"), ("divide", "complex64"), ("nextafter", "float16")],
)  # fmt: skip
def test_methods_that_scan(device, name, dtype):
    for method in METHODS[:3]:
        agree(method.format(name), pattern((2, 9), dtype) * 2 + 1, rtol=1e-6)


@pytest.mark.parametrize("name", STEPWISE)
def test_reduce_takes_every_step(device, name):
    host = np.array([1.5, 2.0, 0.5, 3.0])
    assert_same(
        getattr(nd, name).reduce(nd.asarray(host)), functools.reduce(getattr(np, name), host), 1e-14
    )


@pytest.mark.gpu
@pytest.mark.parametrize("name", BINARY)
def test_every_ufunc_accumulates_on_a_real_gpu(name):
    for dtype in ("bool", "int32", "float32", "complex128"):
        agree(
            METHODS[1].format(name),
            abs(pattern((2, 4), dtype)).astype(dtype),
            rtol=4e-3 if dtype == "bool" else 1e-5,
        )


@pytest.mark.parametrize("shape", [(20_000,), (3000, 2)], ids=str)
def test_long_and_short_segments(device, shape):
    starts = np.array([0, 1, 2, 40, 39, 2900, 5, 6, 2999])
    agree("np.add.reduceat(a, b)", pattern(shape), starts)


@pytest.mark.parametrize(
    "program",
    [
        "xp.cumprod(a, 1, 'int8')", "xp.cumsum(a[0, 0])", "xp.cumsum(a[0, 0], 0)", "xp.cumsum(a, 2)", "xp.cumulative_sum(a)",
        "xp.cumulative_sum(a, axis=-1, include_initial=True)", "xp.cumulative_prod(a[0, :0], include_initial=True)",
        "xp.cumsum(a, 0, out=a)", "xp.cumsum(a, out=xp.zeros(3))", "xp.add.accumulate(a[0, 0])", "xp.add.accumulate(a, None)",
        "xp.negative.reduce(a)", "xp.add.reduceat(a, [3])", "xp.add.reduceat(a, [-1])", "xp.add.reduceat(a, [])",
        "xp.power.accumulate(a)", "xp.logical_or.reduce(a[:0], initial=True)", "xp.cumsum(xp.broadcast_to(a[0], (2, 4)), 1)",
    ],
)  # fmt: skip
def test_corners(program):
    with nd.Device("cpu"):
        agree(program, pattern((3, 4), "int32"))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape", [(20_000_003,), (3, 3_000_001), (3_000_001, 3), (5, 3001, 700)], ids=str
)
def test_scans_of_scans_on_a_real_gpu(shape):
    for axis in range(len(shape)):
        agree(f"xp.cumsum(a, {axis})", pattern(shape, "int32"))
