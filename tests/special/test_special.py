"""The special functions against SciPy: over wide ranges, at their limits, and in their dtypes."""

import itertools
import pickle
import sys

import numpy as np
import pytest
import scipy.special

import ndarray as nd
from tests.checks import agree, assert_same, counted, quiet_numpy

COUNT = 1500
UFUNCS = [name for name in nd.special.__all__ if hasattr(getattr(nd.special, name), "nin")]
INF, NAN = np.inf, np.nan


def decades(low, high, seed=0):
    return 10 ** np.random.default_rng(seed).uniform(low, high, COUNT)


def signed(low, high):
    return decades(low, high) * np.resize([1, -1], COUNT)


def near(mean, deviation):
    return mean + deviation * signed(-2, 1.4)[::-1]


def chances():
    return np.where(np.arange(COUNT) % 2, decades(-30, 0), 1 - decades(-7, 0))


def beta_points():
    ranges = [(-3, 2, -3, 2), (-12, 0, -12, 3), (1, 5, 1, 5), (-2, 2, 3, 12), (3, 12, -2, 2)]
    a = np.hstack([decades(*each[:2], 1)[:300] for each in ranges])
    b = np.hstack([decades(*each[2:], 2)[:300] for each in ranges])
    x = near(a / (a + b), np.sqrt(a * b / (a + b + 1)) / (a + b))
    return a, b, np.where((x > 0) & (x < 1), x, chances())


def gamma_points():
    a = decades(-9, 5, 1)
    x = near(a, np.sqrt(a))
    return a, np.where(x > 0, x, decades(-20, 2.7))


# The inputs, and the relative error in float64; a third entry is the size below which it is absolute.
RANGES = {
    "erf log_expit expit": ([signed(-20, 1.9)], 2e-15),
    "erfc ndtr log_ndtr": ([signed(-9, 1.55)], 5e-13),
    "erfcx": ([np.maximum(signed(-9, 9), -9)], 5e-14),
    "erfinv": ([chances() * np.sign(signed(0, 1))[::-1]], 4e-15),
    "erfcinv ndtri logit entr": ([chances()], 4e-15),
    "gamma": ([signed(-3, 1.5)], 1e-14),
    "gammaln psi digamma": ([np.maximum(signed(-9, 12), -decades(-1, 2, 1))], 2e-13, 1),
    "i0 i1": ([signed(-9, 1.9)], 5e-15),
    "i0e i1e": ([signed(-9, 9)], 5e-15),
    "j0 j1 y0 y1": ([signed(-9, 3)], 1e-11, 1),  # CUDA bounds their absolute error by 5e-12
    "k0 k1 k0e k1e": ([decades(-9, 2.7)], 5e-15),
    "exp1 expm1 exprel log1p": ([signed(-9, 1.9)], 5e-15),
    "ellipk ellipe": ([1 - decades(-7, 7)], 5e-15),
    "gammasgn rgamma": ([signed(-3, 1.5)], 1e-14),
    "beta": ([signed(-2, 1.3), decades(-2, 1.3, 1)], 2e-12),  # SciPy is off by 1e-12 at (2, 800)
    "boxcox inv_boxcox huber": ([decades(-3, 1), signed(-9, 0)[::-1]], 1e-13),
    "kl_div": ([decades(-3, 1), decades(-3, 1, 1)], 1e-14, 1),
    "xlogy xlog1py rel_entr": ([decades(-9, 9), decades(-9, 9, 1)], 2e-15),
    "betaln": ([decades(-5, 2), decades(-5, 2, 1)], 1e-12, 1),
    "betainc betaincc": (beta_points(), 5e-12),
    "gammainc gammaincc chdtr chdtrc": (gamma_points(), 2e-11),
    "fdtr fdtrc": ([decades(-1, 3), decades(-1, 3, 1), decades(-2, 2, 2)], 5e-12),
    "stdtr": ([decades(-2, 12, 1), signed(-3, 3)], 5e-12),
}
LIMITS = [-INF, -3, -2.5, -1, -0.0, 0, 0.5, 1, 2, 800, INF, NAN]


def test_every_function_has_a_range():
    assert sorted(" ".join(RANGES).split()) == UFUNCS


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("names", RANGES)
def test_ranges_and_limits(names, dtype):
    inputs, rtol, *floor = RANGES[names]
    limits = zip(*itertools.product(LIMITS, repeat=len(inputs)), strict=True)
    inputs = [np.hstack(pair).astype(dtype) for pair in zip(inputs, limits, strict=True)]
    arrays = list(map(nd.asarray, inputs))
    results = {name: getattr(nd.special, name)(*arrays) for name in names.split()}
    rtol, tiny = (rtol, 1e-250) if dtype == "float64" else (2e-6, 1e-37)
    for name, found in results.items():
        with quiet_numpy():
            expected = getattr(scipy.special, name)(*(x.astype(float) for x in inputs)).astype(
                dtype
            )
        assert found.dtype == dtype
        atol = rtol if floor else tiny
        np.testing.assert_allclose(found.to_numpy(), expected, rtol, atol, err_msg=name)


def test_parameters_too_large_for_scipy():
    # By quadrature with 40 digits. SciPy's series stops too soon here.
    a, x, expected = np.transpose(
        [
            (9e6, 8985000, 2.8270936086295513e-07),
            (9e6, 8999900, 0.4867486393815352),
            (1.1e7, 10999000, 0.38154713131502055),
            (1.1e7, 10900000, 3.23542265082713e-201),
            (1e10, 9999500000, 2.8653265451088904e-07),
            (1e14, 99999940000000, 9.865805565299748e-10),
        ]
    )
    assert_same(nd.special.gammainc(a, x), expected, 5e-12)
    a, b = decades(5, 9), decades(5, 9, 1)
    x = near(a / (a + b), np.sqrt(a * b / (a + b) ** 3))
    assert_same(nd.special.betaincc(a, b, x), scipy.special.betaincc(a, b, x), 1e-9)


def test_dtypes_on_cpu():
    for name in UFUNCS:
        ours, theirs = getattr(nd.special, name), getattr(scipy.special, name)
        for dtype in "float32", "float64", "int64":
            x = [np.array([0.25, 1], dtype)] * ours.nin
            assert_same(ours(*(nd.asarray(each, device="cpu") for each in x)), theirs(*x))
    for dtype in "bool", "int16", "float16", "bfloat16":
        x = nd.ones(2, dtype, device="cpu")
        assert nd.special.erf(x).dtype == nd.special.betainc(2, 0.5, x).dtype == "float32"
    with pytest.raises(TypeError, match="real"):
        nd.special.gammaln(nd.ones(2, complex))


def test_ufunc_options_and_scipys_own_names(device):
    x, z = np.linspace(0, 1, 5), np.array([0, 1j, 2 - 1j])
    out, array = nd.zeros(5), nd.asarray(x)
    assert nd.special.erf(array, out, where=array > 0.5) is out
    assert_same(out, scipy.special.erf(x) * (x > 0.5), 1e-15)
    assert_same(scipy.special.betainc(2, 3, array), scipy.special.betainc(2, 3, x), 1e-13)
    assert_same(nd.special.xlogy(z, z), scipy.special.xlogy(z, z), 1e-14)
    assert pickle.loads(pickle.dumps(nd.special.digamma)) is nd.special.psi


def test_they_fuse_and_only_cpu_needs_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    x = nd.asarray(np.ones((8, 40)))
    with counted(launches=1):
        found = nd.special.logsumexp(nd.special.gammaln(x + 2), axis=1)
    assert_same(found, np.full(8, np.log(80)), 1e-14)
    assert_same(nd.i0(x.to_device("cpu")), np.i0(np.ones((8, 40))))
    with pytest.raises(ImportError, match="pip install scipy"):
        nd.special.erf(x.to_device("cpu"))


def test_numpys_i0(device):
    for dtype, rtol in ("float64", 4e-15), ("float32", 2e-6), ("int8", 4e-15), ("complex64", 0):
        agree("(xp.i0(a), np.i0(a))", np.array([0, -1, 5, 30], dtype), rtol=rtol)
    agree("(xp.kaiser(12, 14), xp.kaiser(5, 0), xp.kaiser(1, 3), xp.kaiser(0, 3))", rtol=1e-13)


ROWS = np.array(
    [
        [0, -40, -50],
        [1e3, 1e3, 999],
        [-INF] * 3,
        [INF, 0, INF],
        [NAN, 0, 1],
        [-INF, 2, 1],
        [3, 3, 0],
    ]
)
WEIGHTS = np.array([[1, 2, 3], [1, -3, 1], [1, 1, 1], [1, 1, -1], [1, 1, 1], [5, 0, 2], [1, -1, 0]])


def matches_scipy(call, *inputs, rtol=1e-14):
    function = eval(f"lambda special, a=None, b=None: special.{call}")
    with quiet_numpy():
        expected = function(scipy.special, *inputs)
    assert_same(function(nd.special, *map(nd.asarray, inputs)), expected, rtol, label=call)


def test_sums_of_exponentials(device):
    matches_scipy("logsumexp(a, 1)", ROWS)
    matches_scipy("logsumexp(a, 1, b, keepdims=True, return_sign=True)", ROWS, WEIGHTS)
    matches_scipy("softmax(a, 1)", ROWS)
    matches_scipy("log_softmax(a, 1)", ROWS)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "complex128"])
def test_every_form_of_logsumexp(dtype):
    a = np.random.default_rng(0).normal(0, 3, (2, 3, 4, 2)) @ [1, 1j]
    a, b = (a if dtype == "complex128" else a.real).astype(dtype), np.array([1, -2, 0, 3], dtype)
    calls = ["a", "a, (0, 2), keepdims=True", "a, -1, b", "a, 0, 2.0", "a[0, 0, 0]", "[1, 2]"]
    with nd.Device("cpu"):
        for call in [*calls, "a[:, :0], 1", "a, None, b, return_sign=True", "a[0, 0, 0], b=b**2"]:
            matches_scipy(f"logsumexp({call})", a, b, rtol=1e-5 if dtype == "float32" else 1e-13)
