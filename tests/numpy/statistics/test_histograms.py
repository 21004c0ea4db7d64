"""Histograms and bin numbers, against NumPy."""

import numpy as np
import pytest

import ndarray as nd
from ndarray._numpy.statistics.histograms import _bin_numbers
from tests.checks import FLOATS, INTEGERS, agree, assert_same, counted, pattern

RULES = "auto doane fd rice scott sqrt stone sturges".split()


def around(edges):
    """Each edge, its two neighbours, and values that belong to no bin."""
    beyond = np.array([np.nan, np.inf, -np.inf], edges.dtype)
    return np.concatenate(
        (edges, np.nextafter(edges, beyond[1]), np.nextafter(edges, beyond[2]), beyond)
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("count", [1, 7, 255, 256])
def test_counts_are_exact_at_the_edges(device, dtype, count):
    edges = np.linspace(-0.3, 1.7, count + 1, dtype=dtype)
    agree(f"np.histogram(a, {count}, (-0.3, 1.7))", around(edges))
    agree("np.histogram(a, b)", around(edges**3), edges**3)


def test_awkward_edges(device):
    for edges in (
        [-np.inf, 0, 0, 1, np.inf],
        [0, 1, 2, 2],
        [1, 1],
        [-1e308, 0, 1e308],
        [0, 1e-320],
        [3],
    ):
        agree("np.histogram(a, b)", around(np.array(edges, float)), np.array(edges, float))
    huge = np.array([-(2**63), 2**62, 2**62 + 1, 2**63 - 1])
    agree("np.histogram(a, b)", np.concatenate((huge, huge[1:] - 1)), huge)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_every_dtype(dtype):
    with nd.Device("cpu"):
        for program in (
            "xp.histogram(a)",
            "xp.histogram(a.T, 3, (0, 3), True)",
            "xp.histogram(a, 4, (np.float64(-1), 2.5), weights=b)",
            "xp.histogram(a, 4, (b.min(), b.max()), weights=b.astype('i2'))",
            "xp.histogram(a, [0, 1, 3], weights=b * 1j)",
            "xp.histogram(a, [-1, 0.5, 3], density=True, weights=b * b)",
            "(xp.histogram(a[:0]), xp.histogram(a[0, 0], 2), xp.histogram_bin_edges(a, 5))",
            "xp.histogramdd(a, (2, 3, 4))",
            "xp.histogramdd(a, [2, [0, 1, 4], 3], [None, None, (0, 2)], True, b[:, 0] ** 2)",
            "(xp.histogramdd(a[:, 0], 3), xp.histogramdd([a[:, 0], b[:, 0]]), xp.histogramdd(a[:0]))",
            "(xp.histogram2d(a[:, 0], a[:, 1], [0, 1, 2, 4]), xp.histogram2d(a[0], a[1], (2, 3)))",
            "(xp.digitize(a, [0, 1, 1, 3]), xp.digitize(a, [3, 1.5, 0], True), xp.digitize(a[0, 0], []))",
        ):
            agree(program, pattern((30, 3), dtype), pattern((30, 3), seed=1), rtol=1e-14)


@pytest.mark.filterwarnings("ignore:Stone's rule")
@pytest.mark.parametrize("rule", RULES)
def test_rules_for_the_number_of_bins(rule):
    skewed = np.random.default_rng(0).gamma(2, size=500)
    with nd.Device("cpu"):
        for values in (
            skewed,
            skewed.astype("f4"),
            (skewed * 9).astype("i1"),
            np.ones(4),
            skewed[:0],
        ):
            agree(f"np.histogram_bin_edges(a, {rule!r})", values)
        agree(f"np.histogram(a, {rule!r}, (1, 5))", skewed)


def test_several_dimensions(device):
    x, y = around(np.linspace(0, 1, 11)), np.random.default_rng(0).random(36) * 1.2
    agree("np.histogram2d(a, b, (10, 30), [(0, 1), (0, 1)], weights=c)", x, y, pattern(36))
    agree("np.digitize(a, b[::-1])", x, np.sort(y))


def test_only_the_range_is_read_and_the_bins_are_one_kernel():
    values = pattern(1000)
    x, edges = nd.asarray(values), nd.asarray([0, 1, 3], "float32")
    with counted(downloads=1):
        found = nd.histogram(x)
    with counted(downloads=0):
        nd.histogram(x, 8, (0, 4))
    with counted(launches=1):
        numbers = _bin_numbers(x * 2, edges).astype("uint8")
    assert_same(found, np.histogram(values))
    assert numbers.max() == 2


@pytest.mark.parametrize(
    "program",
    [
        "xp.histogram(a, 0)",
        "xp.histogram(a, 2.5)",
        "xp.histogram(a, 'best')",
        "xp.histogram(a, 'auto', weights=a)",
        "xp.histogram(a, [1, 0])",
        "xp.histogram(a, a)",
        "xp.histogram(a, 3, (1, 0))",
        "xp.histogram(a, 3, (0, np.inf))",
        "xp.histogram(a / 0)",
        "xp.histogram(a, 99, (1, 1 + 1e-6))",
        "xp.histogram(a, weights=a[0])",
        "xp.histogramdd(a, [1, 2])",
        "xp.histogramdd(a, range=[(0, 1)])",
        "xp.histogram2d(a[0], a[:, 0])",
        "xp.digitize(a, [0, 2, 1])",
        "xp.digitize(a * 1j, [0, 1])",
        "xp.digitize(a, a)",
    ],
)
def test_bad_arguments(program):
    with nd.Device("cpu"):
        agree(program, pattern((5, 3)))
