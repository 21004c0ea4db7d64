"""Adds floats into bins with integer atomics, so that their order cannot change the totals.

Each bin counts in a unit that suits its largest value, which a first pass finds. Many values in
few bins are read only once: a table then has a row for each eight binary exponents. In its row's
unit a float32 is a whole number below 2**31, and what a float64 has beyond goes four rows lower.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import FLOAT64, INT32, INT64, DType
from ndarray._base.layout import layout_of
from ndarray._core.array import NDArray, view_of
from ndarray._core.derivatives import Recorded, differentiable, rule_for, with_gradient_of
from ndarray._core.recording.elementwise import apply
from ndarray._core.recording.indirect import Slices, gather, numbered, scatter
from ndarray._ir.operations import ATOMICS, EXPONENT, Operation
from ndarray._ir.typing_rules import Typed
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, zeros
from ndarray._numpy.elementwise import where

MAX_COUNT = 1 << 31  # more could overflow
FREE_BINS, BINS_PER_VALUE = 1 << 18, 8  # with more than both, sorting the values is quicker
MIN_TABLED = 1 << 14  # values
LOWER_ROWS, SPECIAL_ROWS = 4, 3  # the special ones count the infinities and the NaNs
BIAS, NOT_FINITE = 1100, 1 << 20


def _magnitude(x: Any) -> Any:
    return np.where(np.isfinite(x), np.where(x == 0, 0, np.frexp(x)[1] + BIAS), NOT_FINITE)


def _to_fixed(x: Any, peak: Any, bits: Any, word: Any) -> Any:
    scaled = np.ldexp(x, bits + BIAS - peak)
    amount = np.rint(np.ldexp(scaled - np.rint(scaled), bits) if word else scaled)
    infinities = ~(x < np.inf) + ~(x > -np.inf) * 2.0**32
    return np.where(peak == NOT_FINITE, infinities, amount).astype(INT64)


def _from_fixed(high: Any, low: Any, peak: Any, bits: Any) -> Any:
    infinite = np.where(high % 2**32, np.inf, 0) - np.where(high >> 32, np.inf, 0)
    finite = np.ldexp(high + np.ldexp(low.astype(FLOAT64), -bits), peak - BIAS - bits)
    return np.where(peak == NOT_FINITE, infinite, finite)


def _operation(reference: Callable[..., Any], *loop: DType) -> Operation:
    """kernels/elementwise/fixed_point.cuh says what these do."""
    typed = Typed(reference, len(loop) - 1, lambda *_: loop)
    return Operation(reference.__name__[1:], typed, cost=12, header="elementwise/fixed_point")


_MAGNITUDE = _operation(_magnitude, FLOAT64, INT32)
_TO_FIXED = _operation(_to_fixed, FLOAT64, INT32, INT32, INT32, INT64)
_FROM_FIXED = _operation(_from_fixed, INT64, INT64, INT32, INT32, FLOAT64)


def _rows(dtype: DType) -> tuple[int, int]:
    """The rows for finite values, and the least exponent in the first."""
    limits = np.finfo(dtypes.widened(dtype))
    first = limits.minexp - limits.nmant - 8 * LOWER_ROWS
    return (limits.maxexp - first) // 8 + 1, first


def suits(slices: Slices, dtype: DType) -> bool:
    """Whether single elements get values of `dtype`, and are not too many beside those.

    The gaps between them are written as they were, so no other library may own any.
    """
    count = slices.numbers.size
    if slices.array._storage.leases and slices.span != slices.array.size:
        return False
    is_dense = slices.span <= max(FREE_BINS, BINS_PER_VALUE * count)
    return dtypes.kind(dtype) == "f" and not slices.layout.shape and count < MAX_COUNT and is_dense


def add_at(slices: Slices, values: NDArray) -> None:
    """Add each of `values` to its element."""
    totals = _binned(values, slices.numbers, slices.span)
    del values
    array, size = slices.array, slices.array.itemsize
    layout = layout_of((slices.span,), (slices.unit * size,), array.dtype)
    bins = view_of(array, layout, slices.start * size - array._offset)
    sums = (bins + totals).astype(array.dtype)
    bins[...] = with_gradient_of(sums, where(totals != 0, sums, bins))


@differentiable("values")
def _binned(values: NDArray, numbers: NDArray, span: int) -> NDArray:
    values = values.astype(dtypes.widened(values.dtype), copy=False)
    is_tabled = numbers.size >= max(MIN_TABLED, _rows(values.dtype)[0] * span // 2)
    return (_tabled_totals if is_tabled else _totals)(values, numbers, span)


@rule_for(_binned)
def _binned_rule(values: NDArray, numbers: NDArray, span: int) -> Recorded:
    return Recorded(
        _binned(values, numbers, span), lambda g: [gather(numbered(g, numbers))], [numbers]
    )


def _totals(values: NDArray, numbers: NDArray, span: int) -> NDArray:
    device, bits = values.device, 62 - numbers.size.bit_length()
    peaks = numbered(zeros(span, INT32, device=device), numbers)
    words = [zeros(span, INT64, device=device) for _ in range(values.itemsize // 4)]
    scatter(peaks, apply(_MAGNITUDE, (values,)), ATOMICS["maximum"])
    own = gather(peaks)
    for number, word in enumerate(words):
        amounts = apply(_TO_FIXED, (values, own, bits, number))
        scatter(numbered(word, numbers), amounts, ATOMICS["add"])
    high, low, *_ = *words, 0
    return apply(_FROM_FIXED, (high, low, peaks.array, bits))


def _table(values: NDArray, numbers: NDArray, span: int) -> NDArray:
    rows, first = _rows(values.dtype)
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


def _tabled_totals(values: NDArray, numbers: NDArray, span: int) -> NDArray:
    table, (rows, first) = _table(values, numbers, span), _rows(values.dtype)
    row = arange(len(table), device=table.device)[:, None]
    exponents = where(row < rows, 8 * row + first - 24, 1 << 20)
    totals = ufuncs.ldexp(table.astype(dtypes.FLOAT64), exponents).sum(0)
    return where(table[-1] != 0, math.nan, totals)
