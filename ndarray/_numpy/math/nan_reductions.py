"""Reductions and running totals that leave NaN out. Each reduction is one pass over the data."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.recording.reductions import reduce
from ndarray._core.transfers import as_operand
from ndarray._ir.operations import Operation
from ndarray._numpy import elementwise as mathematical
from ndarray._numpy import ufuncs
from ndarray._numpy.math import reductions as statistics
from ndarray._numpy.math.reductions import element_count, reduced_axes, selection
from ndarray._numpy.ufuncs import as_output, deliver
from ndarray.errors import ArgumentError, DTypeError


def _deviation(x: np.ndarray, axis: Ints) -> Any:
    present = ~np.isnan(x)
    centre = x.sum(axis, keepdims=True, where=present) / present.sum(axis, x.dtype, keepdims=True)
    return np.where(present, np.square(x - centre), 0).sum(axis)


_NAN_DEVIATION = Operation("NanDeviation", _deviation, cost=8, header="fusion/missing")


def can_be_nan(a: NDArray) -> bool:
    """Whether the dtype has a NaN."""
    return dtypes.kind(a.dtype) in "fc"


def _filled(a: Any, value: complex) -> NDArray:
    a = as_operand(a)
    return mathematical.where(ufuncs.isnan(a), value, a) if can_be_nan(a) else a


def _nan_unless(condition: NDArray, values: NDArray) -> NDArray:
    result = mathematical.where(condition, values, math.nan)
    return result if result.ndim else result[()]


def _present(a: NDArray, where: Any) -> NDArray:
    return a == a if where is True else (a == a) & selection(a, where)


def count_true(mask: NDArray, axes: Ints, keepdims: bool) -> NDArray:
    """The number of true elements, in the narrower integer where it fits, which adds faster."""
    dtype = dtypes.INT32 if element_count(mask, axes) < 1 << 31 else dtypes.INT64
    return statistics.sum(mask, axes, dtype, keepdims=keepdims)


@routine
def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NDArray:
    """As `sum`, with NaN counted as zero."""
    return statistics.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


@routine
def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NDArray:
    """As `prod`, with NaN counted as one."""
    return statistics.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


@routine
def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> NDArray:
    """As `cumsum`, with NaN counted as zero."""
    return _filled(a, 0).cumsum(axis, dtype, out)


@routine
def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> NDArray:
    """As `cumprod`, with NaN counted as one."""
    return _filled(a, 1).cumprod(axis, dtype, out)


def _extreme(
    plain: Callable[..., NDArray],
    loser: float,
    a: NDArray,
    axis: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> NDArray:
    if not can_be_nan(a):
        return plain(a, axis, out, keepdims, initial, where)
    fill = complex(loser, loser) if a.dtype.kind == "c" else loser
    starts_missing = initial is None or initial != initial
    start = fill if starts_missing and initial is not None else initial
    result = plain(_filled(a, fill), axis, None, keepdims, start, where)
    if starts_missing:
        result = _nan_unless(statistics.any(_present(a, where), axis, None, keepdims), result)
    return deliver(result, out, "unsafe")


@routine
def nanmax(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NDArray:
    """The largest element that is not NaN; NaN if there is none.

    Unlike NumPy's, it gives no warning for a slice of only NaN.
    """
    return _extreme(statistics.max, -math.inf, as_operand(a), axis, out, keepdims, initial, where)


@routine
def nanmin(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NDArray:
    """The smallest element that is not NaN; NaN if there is none.

    Unlike NumPy's, it gives no warning for a slice of only NaN.
    """
    return _extreme(statistics.min, math.inf, as_operand(a), axis, out, keepdims, initial, where)


def _search(
    plain: Callable[..., NDArray], loser: float, a: NDArray, axis: Any, out: Any, keepdims: bool
) -> NDArray:
    result = plain(_filled(a, loser), axis, keepdims=keepdims)
    if can_be_nan(a) and a.size and not (a == a).any(axis, keepdims=keepdims).all():
        raise ArgumentError(f"All-NaN slice encountered, along axis {axis} of shape {a.shape}")
    return deliver(result, out)


@routine
def nanargmax(
    a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> NDArray:
    """As `argmax`, with NaN left out. A slice with nothing else is an error."""
    return _search(statistics.argmax, -math.inf, as_operand(a), axis, out, keepdims)


@routine
def nanargmin(
    a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> NDArray:
    """As `argmin`, with NaN left out. A slice with nothing else is an error."""
    return _search(statistics.argmin, math.inf, as_operand(a), axis, out, keepdims)


def _inexact(dtype: Any, default: DType, out: Any) -> DType:
    """The dtype of a result that may be NaN."""
    dtype = default if dtype is None else dtypes.as_dtype(dtype)
    for each in (dtype, getattr(as_output(out), "dtype", dtype)):
        if dtypes.kind(each) not in "fc":
            raise DTypeError(f"the result may be NaN, which {each} cannot hold")
    return dtype


def _mean(a: NDArray, present: NDArray, axes: Ints, keepdims: bool, dtype: DType) -> NDArray:
    total = statistics.sum(a, axes, dtype, keepdims=keepdims, where=present)
    return total / count_true(present, axes, keepdims).astype(dtype)


@routine
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> NDArray:
    """The mean of the elements that are not NaN; NaN if there are none.

    Unlike NumPy's, it gives no warning for a slice of only NaN.
    """
    a = as_operand(a)
    if not can_be_nan(a):
        return statistics.mean(a, axis, dtype, out, keepdims, where=where)
    dtype = _inexact(dtype, a.dtype, out)
    result = _mean(a, _present(a, where), reduced_axes(a, axis), keepdims, dtypes.widened(dtype))
    return deliver(result.astype(dtype, copy=False), out, "unsafe")


def _variance(
    a: NDArray,
    axis: Any,
    dtype: DType,
    ddof: Any,
    keepdims: bool,
    where: Any,
    centre: Any,
    correction: Any,
) -> NDArray:
    """The variance, before it is rounded to a narrow `dtype`."""
    if correction is not None and ddof:
        raise ArgumentError("give ddof or correction, not both")
    axes, present = reduced_axes(a, axis), _present(a, where)
    wide = np.finfo(dtypes.widened(dtype)).dtype
    if centre is None and element_count(a, axes) > 1:
        parts = [a.real, a.imag] if a.dtype.kind == "c" else [a]
        if where is not True or len(parts) > 1:
            parts = [mathematical.where(present, part, math.nan) for part in parts]
        first, *rest = (reduce(_NAN_DEVIATION, part, axes, keepdims, wide) for part in parts)
        squares = sum(rest, first)
    else:
        exact = a.astype(dtypes.promote(a.dtype, wide), copy=False)
        distance = abs(exact - (exact if centre is None else centre))
        squares = statistics.sum(distance * distance, axes, wide, None, keepdims, where=present)
    freedom = count_true(present, axes, keepdims).astype(wide)
    freedom = freedom - float(ddof if correction is None else correction)
    return _nan_unless(freedom > 0, squares / freedom)


@routine
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> NDArray:
    """The variance of the elements that are not NaN; NaN unless there are more than `ddof`."""
    a = as_operand(a)
    if not can_be_nan(a):
        return statistics.var(
            a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction
        )
    dtype = _inexact(dtype, a.real.dtype, out)
    result = _variance(a, axis, dtype, ddof, keepdims, where, mean, correction)
    return deliver(result.astype(dtype, copy=False), out, "unsafe")


@routine
def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> NDArray:
    """The square root of `nanvar`."""
    a = as_operand(a)
    if not can_be_nan(a):
        return statistics.std(
            a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction
        )
    dtype = _inexact(dtype, a.real.dtype, out)
    result = ufuncs.sqrt(_variance(a, axis, dtype, ddof, keepdims, where, mean, correction))
    return deliver(result.astype(dtype, copy=False), out, "unsafe")
