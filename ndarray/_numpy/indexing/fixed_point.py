"""Adds floats into bins with integer atomics, so that their order cannot change the totals.

A table has a column for each bin, and a row for each eight binary exponents. In its row's unit a
float32 is a whole number below 2**31. What a float64 has beyond that goes four rows lower.
"""

from __future__ import annotations

import math

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import INT32, INT64, DType
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import apply
from ndarray._core.recording.indirect import Slices, gather, numbered, scatter
from ndarray._ir.operations import ATOMICS, EXPONENT, OUTSIDE
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, zeros
from ndarray._numpy.elementwise import where

MIN_COUNT, MAX_COUNT = 1 << 14, 1 << 31  # fewer are as quick to sort; more could overflow
LOWER_ROWS, SPECIAL_ROWS = 4, 3  # the special ones count the infinities and the NaNs


def _rows(dtype: DType) -> tuple[int, int]:
    """The rows for finite values, and the least exponent in the first."""
    limits = np.finfo(dtypes.widened(dtype))
    first = limits.minexp - limits.nmant - 8 * LOWER_ROWS
    return (limits.maxexp - first) // 8 + 1, first


def suits(slices: Slices, dtype: DType) -> bool:
    """Whether single elements get so many values of `dtype` that the table is the smaller part."""
    count = slices.numbers.size
    return (
        dtypes.kind(dtype) == "f"
        and not slices.layout.shape
        and MIN_COUNT <= count < MAX_COUNT
        and _rows(dtype)[0] * slices.span <= 2 * count
    )


def _table(slices: Slices, values: NDArray) -> NDArray:
    (rows, first), numbers, span = _rows(values.dtype), slices.numbers, slices.span
    table = zeros((rows + SPECIAL_ROWS) * span, INT64, device=values.device)

    def add(row: NDArray, amount: NDArray) -> None:
        places = where(numbers < 0, numbers, row.astype(INT64) * span + numbers)
        chosen = numbered(table, places)
        scatter(chosen, amount.astype(INT64), ATOMICS["add"])

    is_finite = ufuncs.isfinite(values)
    row = (apply(EXPONENT, (values,)).astype(INT32) - first) >> 3
    amount = where(
        is_finite, ufuncs.ldexp(values, 24 - first - 8 * row), ufuncs.copysign(1, values)
    )
    row = where(is_finite, row, where(ufuncs.isnan(values), rows + 2, rows + (values < 0)))
    add(row, where(ufuncs.isnan(values), 1, amount))
    if values.dtype == dtypes.FLOAT64:
        add(row - LOWER_ROWS, (amount - ufuncs.trunc(amount)) * 2.0**32)
    return table.reshape(-1, span)


def add_at(slices: Slices, values: NDArray) -> None:
    """Add each of `values` to its element."""
    values = values.astype(dtypes.widened(values.dtype), copy=False)
    table, (rows, first) = _table(slices, values), _rows(values.dtype)
    row = arange(len(table), device=table.device)[:, None]
    exponents = where(row < rows, 8 * row + first - 24, 1 << 20)
    totals = ufuncs.ldexp(table.astype(dtypes.FLOAT64), exponents).sum(0)
    totals = where(table[-1] != 0, math.nan, totals)
    bins = where(totals != 0, arange(slices.span, device=table.device), OUTSIDE)
    changed = slices._replace(numbers=bins)
    del table, row, exponents, values
    scatter(changed, gather(changed) + totals)
