"""Distinct elements, membership and set operations, against NumPy."""

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern

PROGRAMS = """
xp.unique(a), xp.unique(a, True, True, True), xp.unique(a, return_counts=True, equal_nan=False)
xp.unique(a[:0], True, True, True), xp.unique(a[0, 0], True, True, True), xp.unique(a[0], axis=-1)
xp.unique(a[:, 2:4], True, True, True, 0), xp.unique(a[:2, :, None], axis=-2)
xp.unique(a[:, :0], True, True, True, 0), xp.unique(a[:0], True, True, True, 0)
xp.unique(a, axis=2)
xp.unique_all(a), xp.unique_counts(a), xp.unique_inverse(b), xp.sort(xp.unique_values(a))
xp.isin(a, b), xp.isin(a.T, b[:3], invert=True), xp.isin(a, []), xp.isin(1, b), xp.isin(a, 2.5)
xp.isin(a, np.arange(-20, 2)), xp.isin(a, np.arange(40) / 2)
xp.isin(a, [1], kind='table')
xp.isin(a, b, kind='hash')
xp.intersect1d(a, b), xp.intersect1d(a, b, return_indices=True), xp.intersect1d(a, [])
xp.intersect1d(xp.unique(a)[::-1], [3, 1], True, True), xp.setdiff1d(xp.unique(a)[::-1], [1], True)
xp.union1d(a, b), xp.setdiff1d(a, b[:3]), xp.setxor1d(a, b[:3]), xp.setxor1d(a[:0], b[:0])
xp.sort_complex(a)
""".strip().splitlines()


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    values, others = pattern((12, 5), dtype), pattern(20, dtype, seed=1)
    if values.dtype.kind in "fc":
        values[3, 1] = values[7, 4] = others[5] = np.nan
    with nd.Device("cpu"):
        for program in PROGRAMS:
            agree(f"({program})", values, others)


def test_an_intersection_of_signed_and_unsigned_integers(device):
    unsigned, signed = np.array([2**64 - 1, 5, 2**53 + 1, 5], "u8"), np.array([2**53, 5, -1])
    agree("xp.intersect1d(a, b), xp.intersect1d(b, a, return_indices=True)", unsigned, signed)


def test_on_both_devices(device):
    values, others = pattern((13, 5)), pattern(20, seed=1) * 2
    values[3, 1] = values[7, 4] = others[5] = np.nan
    agree("(np.unique(a), np.unique(a, True, True, True))", values)
    agree("np.unique(a[:, :2], axis=0)", values)
    agree("(np.isin(a, b), np.intersect1d(a, b), np.setxor1d(a, b))", values, others)


def test_signed_and_unsigned_integers_compare_exactly():
    with nd.Device("cpu"):
        for extra in (0, 30):
            candidates = nd.asarray([2**64 - 1, 2**62 + 1, *range(extra)], "uint64")
            assert nd.isin([-1, 2**62, 2**62 + 1], candidates).tolist() == [False, False, True]


def test_only_the_number_of_distinct_elements_is_read():
    values = pattern(65)
    x = nd.asarray(values)
    with counted(downloads=1):
        result = nd.unique_all(x)
    with counted(downloads=0, launches=1):
        found = nd.isin(x, x[:4])
    assert result._fields == np.unique_all(values)._fields
    assert_same(found, np.isin(values, values[:4]))
