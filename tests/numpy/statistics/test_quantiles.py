"""Medians and quantiles, against NumPy."""

import numpy as np
import pytest

import ndarray as nd
from ndarray._numpy.statistics.quantiles import _METHODS
from tests.checks import DTYPES, agree, assert_same, counted, pattern

FRACTIONS = np.concatenate((np.arange(17) / 16, [0.1, 0.3, 0.7, 0.99]))


def sample(shape, holes=0.0):
    random = np.random.default_rng(0)
    return np.where(random.random(shape) < holes, np.nan, random.normal(size=shape))


@pytest.mark.parametrize("method", _METHODS)
def test_every_method_is_exact(method):
    with nd.Device("cpu"):
        for length in (1, 2, 5, 8, 40):
            for name in ("quantile", "nanquantile"):
                for q in ("b", "b.tolist()", "b.astype('f4')", "0.3", "0", "[0, 1]"):
                    program = f"xp.{name}(a, {q}, 1, method={method!r})"
                    agree(program, sample((6, length), 0.05), FRACTIONS)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    with nd.Device("cpu"):
        for nan in ("", "nan"):
            for program in (
                "median(a)",
                "median(a, 0)",
                "median(a, (2, 0), keepdims=True)",
                "median(a, 1, xp.zeros((3, 5), 'D'))",
                "median(a[0, 0, 0])",
                "median(a[:0], 0)",
                "quantile(a, 0.3)",
                "quantile(a, 1)",
                "quantile(a, np.float32(0.3), -1)",
                "quantile(a, [0.1, 0.6], (0, 2), keepdims=True)",
                "quantile(a, [[0.1], [0.6]], 1)",
                "quantile(a, 0.4, 1, method='nearest')",
                "percentile(a, 30, 0)",
                "percentile(a, [25, 100], 1, xp.zeros((2, 3, 5)))",
                "percentile(a, [0, 40, 100], 2, method='inverted_cdf', weights=np.indices(a.shape)[2] % 4)",
            ):
                agree(f"xp.{nan}{program}", pattern((3, 4, 5), dtype))


def test_on_both_devices(device):
    values = sample((4, 70), 0.01)
    values[3] = np.nan
    agree("(np.median(a, 1), np.nanmedian(a, 1))", values)
    agree("np.percentile(a, [10, 50], 1)", values, layout=True)
    agree("np.nanquantile(a, b, 1)", values, FRACTIONS)
    weights = np.arange(280).reshape(4, 70) % 3
    agree(
        "np.nanquantile(a, c, 1, method='inverted_cdf', weights=b)",
        values,
        weights,
        FRACTIONS,
    )


def test_weights():
    values, weights = sample((4, 9), 0.05), np.arange(36.0).reshape(4, 9) % 4
    with nd.Device("cpu"):
        agree(
            "xp.quantile(a, c, 1, method='inverted_cdf', weights=b[0])", values, weights, FRACTIONS
        )
        for name in ("quantile", "nanquantile"):
            for arguments in ("c", "c, 1", "c.astype('f4'), (1, 0)", "0, 1, keepdims=True"):
                program = f"xp.{name}(a, {arguments}, method='inverted_cdf', weights=b)"
                agree(program, values, weights, FRACTIONS)


def test_an_integer_output_is_refused_only_where_numpy_refuses_it():
    with nd.Device("cpu"):
        for name in ("quantile", "nanquantile"):
            for method in ("linear", "lower"):
                agree(f"xp.{name}(a, 0.3, 0, xp.zeros(4, 'i4'), method={method!r})", sample((3, 4)))


def test_host_fractions_need_no_read():
    values = sample(101)
    x = nd.asarray(values)
    with counted(downloads=0, uploads=0):
        results = nd.median(x), nd.quantile(x, 0.3)
    assert_same(results, (np.median(values), np.quantile(values, 0.3)))
    assert all(map(nd.isscalar, results))


@pytest.mark.parametrize(
    "program",
    [
        "xp.quantile(a, 1.5)",
        "xp.quantile(a, np.nan)",
        "xp.percentile(a, a[0] * 0 - 1)",
        "xp.quantile(a, [[[0.5]]])",
        "xp.quantile(a, 0.5, method='best')",
        "xp.quantile(a, 0.5, 2)",
        "xp.quantile(a[:0], 0.5)",
        "xp.quantile(a, 0.5, weights=abs(a))",
        "xp.quantile(a, 0.5, method='inverted_cdf', weights=a)",
        "xp.quantile(a, 0.5, method='inverted_cdf', weights=0 * a)",
        "xp.quantile(a, 0.5, method='inverted_cdf', weights=[1, 2, 3])",
        "xp.median(a, (0, 0))",
    ],
)
def test_bad_arguments(program):
    with nd.Device("cpu"):
        agree(program, sample((3, 4)))


def test_long_rows_select_one_rank_for_each_quantile(device):
    values = sample((3, 4100))
    values[1], values[2, ::3] = values[1].round(), np.nan
    agree("(np.median(a, 1), np.nanquantile(a, [0, 0.37, 1], 1))", values)
    with nd.Device("cpu"):
        for dtype in ("int8", "uint64", "float16"):
            agree(
                "(np.nanmedian(a), np.quantile(a, [0, 0.5, 1], method='hazen'))",
                np.arange(4100).astype(dtype),
            )
