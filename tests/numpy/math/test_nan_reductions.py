"""Reductions that leave NaN out, weighted averages and covariances, against NumPy."""

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern, quiet_numpy

REDUCTIONS = "nansum nanprod nanmin nanmax nanmean nanvar nanstd".split()
TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "complex64": 1e-5}


def holed(shape, dtype="float32"):
    """A fifth of the elements are NaN, and so is the last row."""
    values = pattern(shape, dtype)
    if values.dtype.kind in "fc":
        values[np.random.default_rng(1).random(shape) < 0.2] = values[-1] = np.nan
    return values


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    values, rtol = holed((4, 5), dtype), TOLERANCES.get(dtype, 1e-13)
    arguments = ["a", "a, 1", "a.T, (0, 1), keepdims=True", "a[:, :1], 1", "a[0, 0]", "a[:0], 0"]
    with nd.Device("cpu"):
        for name in REDUCTIONS:
            for each in (*arguments, "a, 0, where=b", "a, 1, out=xp.zeros(4, 'D')", "a, 2"):
                agree(f"xp.{name}({each})", values, pattern(5, bool), rtol=rtol)
        for program in (
            "xp.nanmax(a, 1, initial=1, where=b), xp.nanmin(a, 1, initial=0), xp.nansum(a, initial=2)",
            "xp.nanvar(a, 1, ddof=4), xp.nanstd(a, 0, correction=1), xp.nanvar(a, mean=0.5)",
            "xp.nanargmax(a, 0), xp.nanargmin(a), xp.nanargmax(a[:3], 1, keepdims=True)",
            "xp.nanargmin(a, 1)",
            "xp.nanmean(a, dtype=int)",
            "xp.nancumsum(a), xp.nancumprod(a, 1)",
            "xp.ptp(a), xp.ptp(a, 0, keepdims=True)",
        ):
            agree(f"({program})", values, pattern(5, bool), rtol=rtol)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_each_is_one_kernel_that_reads_nothing_back(name):
    values = holed((3, 70 if name == "nanprod" else 20_000), "float64")
    axis = 1 if name == "nanmax" else None
    x = nd.asarray(values)
    with counted(launches=1, downloads=0):
        result = getattr(np, name)(x, axis)
    with quiet_numpy():
        assert_same(result, getattr(np, name)(values, axis), rtol=1e-12)


def test_infinities_are_not_missing(device):
    values = np.array([[np.nan, -np.inf, -np.inf], [1, np.inf, np.nan], [np.nan, 1e9, 1e9 + 1]])
    agree("(np.nanmax(a, 1), np.nanvar(a, 1), np.nanargmin(a, 1))", values)


def test_bfloat16_accumulates_in_float32():
    with nd.Device("cpu"):
        x = nd.asarray([np.nan] + [1, 3] * 1000, nd.bfloat16)
        results = [f(x) for f in (nd.nanmean, nd.nanvar, nd.nanmax, nd.nanmedian)]
    assert [float(each) for each in results] == [2, 1, 3, 2]
    assert all(each.dtype == nd.bfloat16 for each in results)


@pytest.mark.parametrize("dtype", DTYPES)
def test_averages_and_covariances_of_every_dtype(dtype):
    with nd.Device("cpu"):
        for program in (
            "xp.average(a), xp.average(a, 0, returned=True), xp.average(a, None, None, True)",
            "xp.average(a, 1, b, True), xp.average(a, 1, b.astype('f4'), keepdims=True)",
            "xp.average(a, (1, 0), xp.ones((7, 3), a.dtype), True)",
            "xp.cov(a), xp.cov(a[0]), xp.cov(a[0], a[1], False), xp.cov(a.T, a[0], False, True)",
            "xp.cov(a, fweights=b), xp.cov(a, aweights=b / 3, ddof=0), xp.cov(a, a, 1, 0, 2, b, b)",
            "xp.cov(a[:0]), xp.cov(a[:, :1]), xp.cov(a[:1], rowvar=False)",
            "xp.corrcoef(a), xp.corrcoef(a[0]), xp.corrcoef(a[0], a[1])",
        ):
            rtol = TOLERANCES.get(dtype, 1e-12)
            agree(f"({program})", pattern((3, 7), dtype, 5), np.arange(7), rtol=rtol)


def test_averages_and_covariances(device):
    values, weights = np.random.default_rng(0).random((3, 7)), np.arange(7)
    agree("np.average(a, 1, b)", values, weights, rtol=1e-13)
    agree("(np.cov(a, aweights=b), np.corrcoef(a))", values, weights, rtol=1e-12)


def test_bad_weights():
    with nd.Device("cpu"):
        for program in (
            "xp.average(a, weights=b)",
            "xp.average(a, 0, b)",
            "xp.average(a, 1, b - 3)",
            "xp.cov(a, fweights=b / 2)",
            "xp.cov(a, aweights=-b)",
            "xp.cov(a, fweights=0 * b)",
            "xp.cov(a, ddof=0.5)",
            "xp.cov(a[None])",
        ):
            agree(program, pattern((3, 7)), np.arange(7))
        with pytest.raises(RuntimeError, match="each of 7 observations"):
            nd.cov(nd.ones((3, 7)), fweights=[1, 2])


@pytest.mark.parametrize("keepdims", [False, True])
def test_a_search_along_an_axis_of_one_element_gives_c_order(device, keepdims):
    agree(f"a.argmax(-1, keepdims={keepdims})", np.zeros((4, 8, 1), order="F"), layout=True)
