"""Gradients, integrals, interpolation, polynomials and the tidying of values, against NumPy."""

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern

ODD = np.array([0.0, -0.0, 1.5, -2.5, np.inf, -np.inf, np.nan])
PLACES = np.array([0.0, 0.5, 2.0, 2.25, 4.0])

ANY_DTYPE = """
xp.gradient(a)
xp.gradient(a, 0.3, edge_order=2)
xp.gradient(a, 2, [0, 1, 3, 4, 8], edge_order=2)
xp.gradient(a.T, np.float64(0.3), axis=-1)
xp.trapezoid(a), xp.trapezoid(a, dx=0.5, axis=0), xp.trapezoid(a, a[0]), xp.trapezoid(a, a * a, axis=0)
xp.ediff1d(a), xp.ediff1d(a, a[0], a[0, 0])
xp.ediff1d(a, 1.5)
xp.unwrap(a)
xp.unwrap(a, axis=0, period=3), xp.unwrap(a, 3, period=4)
xp.nan_to_num(a), xp.nan_to_num(a[0, 0]), xp.real_if_close(a), xp.isreal(a), xp.iscomplex(a)
xp.isposinf(a), xp.isneginf(a)
xp.fix(a)
xp.sinc(a * 0), xp.sinc(a[:0])
xp.interp(a, [-2, 0, 4], [1, 5, 3]), xp.interp([0.5, 9], range(5), a[0])
xp.polyval(a[0], a), xp.polyval([1, 2], a), xp.polyval(a, a[0]), xp.polyval(a[0], 2), xp.polyval([], a)
xp.polyder(a[0]), xp.polyder(a[0], 2), xp.polyder(a[0], 0), xp.polyder(a[0], 7)
xp.polyint(a[0]), xp.polyint(a[0], 2, 3), xp.polyint(a[0], 2, [1, 2]), xp.polyint(a[0], 0)
xp.polyadd(a[0], a[1, :2]), xp.polyadd(1, a[0]), xp.polysub(a[0, :2], a[1])
""".strip().splitlines()

BAD = """
xp.gradient(a, 1, 2, 3)
xp.gradient(a, a[0])
xp.gradient(a, a, a)
xp.gradient(a, [1, 2], axis=0)
xp.gradient(a[:2], edge_order=2)
xp.gradient(a, edge_order=3)
xp.gradient(a, axis=2)
xp.trapezoid(a, a[:, 0])
xp.unwrap(a[0, 0])
xp.interp(a, [], [])
xp.interp(a, [1, 2], [1])
xp.interp(a, a, a)
xp.interp(a, [1, 2], [1, 2], period=0)
xp.interp(a, [1, 2], [1, 2], left=1j)
xp.nan_to_num(a, nan=1j)
xp.polyder(a[0], -1)
xp.polyint(a[0], 3, [1, 2])
xp.polyfit(a, a, 1)
xp.polyfit(a[0], a, 1)
xp.polyfit(a[0], a[1], -1)
xp.polyfit(a[0], a[1], 1, w=a[:, 0])
xp.polyfit(xp.arange(3), a[:3, 0], 2, cov=True)
""".strip().splitlines()


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    with nd.Device("cpu"):
        for program in ANY_DTYPE:
            agree(f"({program})", pattern((4, 5), dtype), rtol=2e-3 * (dtype == "float16") + 1e-6)


@pytest.mark.parametrize("program", BAD)
def test_bad_arguments(program):
    with nd.Device("cpu"):
        agree(program, pattern((4, 5), "float64"))


def test_gradient(device):
    values = np.random.default_rng(0).random((4, 5))
    agree("np.gradient(a, 0.3)", np.asfortranarray(values), layout=True)
    values[1, 2] = np.nan  # with equal steps, it does not reach its own place
    for places in (PLACES, np.arange(5.0)):
        agree("np.gradient(a, b, axis=1, edge_order=2)", values, places)
    x, places = nd.asarray(values), nd.asarray(PLACES)
    with counted(downloads=0):
        slopes = nd.gradient(x, places, axis=1)
    assert_same(slopes, np.gradient(values, PLACES, axis=1))


def test_integrals_and_phases(device):
    agree("(np.trapezoid(a, b), np.ediff1d(a, to_begin=7))", pattern((3, 5)), PLACES)
    agree("np.unwrap(a)", np.angle(np.exp(1j * np.linspace(1, 40, 70))), rtol=1e-14)
    agree("np.sinc(a)", ODD, rtol=1e-14)


def test_interp(device):
    x = np.concatenate((ODD, PLACES, np.linspace(-1, 5, 40)))
    for values in ([1, 3, -2, 0.1, 7], [np.inf, np.inf, 1, -np.inf, np.nan]):
        agree("np.interp(a, b, c, -9, right=9)", x, PLACES, np.array(values))
    with nd.Device("cpu"):
        values = pattern(5, "complex128")
        for program in (
            "np.interp(a, b, c, left=2j)",
            "np.interp(a, b[::-1], c, period=-3)",
            "np.interp(a, b[:1], c[:1], 8)",
            "np.interp(a, b[[0, 1, 1, 4, 4]], c.real)",
            "np.interp(a[2], b, c.real)",
            "np.interp(a[:0], b, c)",
        ):
            agree(program, x, PLACES, values, rtol=1e-15)


def test_values_that_are_not_finite(device):
    agree("(np.nan_to_num(a), np.isposinf(a), np.isneginf(a))", ODD.astype("float32"))
    agree("(np.nan_to_num(a, False, 1, 2, a[2]) is a, a)", ODD)
    mixed = np.stack(np.meshgrid(ODD, ODD), -1).view("complex128")
    agree("np.nan_to_num(a, nan=5)", mixed)
    agree("(np.real_if_close(a), np.real_if_close(a, 1e-20))", PLACES + 1e-15j)


def test_bfloat16_has_its_own_largest_number():
    with nd.Device("cpu"):
        x = nd.nan_to_num(nd.asarray(ODD, nd.bfloat16))
    assert x.dtype == nd.bfloat16 and float(x[4]) == float(nd.finfo(nd.bfloat16).max)


def test_formulas_are_one_kernel():
    x = nd.asarray(pattern(100))
    for program in (nd.nan_to_num, nd.trapezoid, lambda x: nd.polyval([1, 2, 3], x)):
        with counted(launches=1, uploads=0, downloads=0):
            result = program(x)
        del result


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_polyfit(place):
    random = np.random.default_rng(0)
    x, y, w = random.random(20), random.random((20, 2)), random.random(20)
    with nd.Device(place):
        for program in (
            "np.polyfit(a, b[:, 0], 3)",
            "np.polyfit(a, b, 2, w=c, cov=True)",
            "np.polyfit(a, b[:, 0], 2, cov='unscaled')",
            "np.polyfit(a, b, 2, full=True)[:4]",
            "np.polyfit(a.astype('f4'), b.astype('f4'), 0)",
        ):
            agree(program, x, y, w, rtol=1e-9)
        with pytest.warns(np.exceptions.RankWarning, match="rank 1"):
            nd.polyfit(nd.ones(5), nd.arange(5), 2)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "values",
    [
        [1, -3, 2], [2.0, 0, 2], [0, 2, 0, 0], [0, 0], [3], [True, True], [], [1j, -1j], [1j, 1],
        np.array([1, -3, 2, 0], "f4"), np.array([1, -3, 2], "c8"), [1, np.nan], np.eye(2), np.ones((2, 3)),
    ],
    ids=str,
)  # fmt: skip
def test_roots_products_and_quotients_of_polynomials(device, values):
    values = np.array(values)
    rtol = 1e-5 if values.dtype.char in "fF" else 1e-13
    agree("np.sort(xp.roots(a) + 1)", values, rtol=rtol)
    agree("xp.poly(a)", values, rtol=rtol)
    agree("(np.polymul(a, b), np.polymul(a, a))", values, np.array([0, 1, 2]), rtol=rtol)
    if values.ndim == 1:
        agree("(np.polydiv(a, b), np.polydiv(b[:1], a))", values, np.array([2, 4], "f4"), rtol=rtol)
