"""convolve and correlate against NumPy."""

import itertools

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern

EVERY_MODE = "[f(a, b, m) for f in (np.convolve, np.correlate) for m in ('valid', 'same', 'full')]"


def test_every_pair_of_lengths(device):
    for n, m in itertools.product([1, 2, 3, 4, 300, 601], repeat=2):
        agree(EVERY_MODE, pattern(n, "complex64"), pattern(m, "complex64", 1))


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(device, dtype):
    agree("(np.convolve(a, b), np.correlate(b, b))", pattern(70, dtype), pattern(33, dtype, 1))


def test_integers_wrap(device):
    agree("np.convolve(a, a)", pattern(40, "int8") * 31)


def test_infinities_reach_only_the_sums_that_they_are_in(device):
    agree(EVERY_MODE, np.arange(1.0, 7), np.array([np.inf, 1, 2, np.nan]))


@pytest.mark.parametrize(
    "call",
    [
        "convolve(a, b)", "correlate(a, b)", "convolve(2, a)", "convolve(a[::-2], [1, 2], 1)", "correlate(2, a)",
        "convolve(a[:0], b)", "correlate(a, b[:0])", "convolve(a[None], b)", "convolve(a, b, 'x')",
        "convolve(a, b, 3)", "correlate(a, b, None)",
    ],
)  # fmt: skip
def test_calls(device, call):
    agree(f"xp.{call}", pattern(9), pattern(4, "int8", 1))


def test_one_launch():
    host = pattern(2000)
    x = nd.asarray(host)
    for mode in ("valid", "full"):
        with counted(launches=1):
            result = nd.correlate(x, x[:1900], mode)
        assert_same(result, np.correlate(host, host[:1900], mode))
