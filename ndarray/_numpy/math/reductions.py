"""Sums, extremes, means and the other reductions over any axes."""

from __future__ import annotations

import builtins
import math
from functools import partial
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, as_axes, as_axis
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.dispatch import functions, methods, routine
from ndarray._core.recording.elementwise import filled
from ndarray._core.recording.reductions import reduce, reduced_layout, short_cut, whole_reduction
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_mask, as_operand
from ndarray._ir import operations
from ndarray._ir.operations import Operation
from ndarray._numpy import elementwise as mathematical
from ndarray._numpy import ufuncs
from ndarray._numpy.shapes import broadcast_to
from ndarray._numpy.ufuncs import deliver
from ndarray.errors import ArgumentError, DTypeError, ShapeError

_ACCUMULATORS = {"b": dtypes.INT64, "i": dtypes.INT64, "u": dtypes.UINT64}


def reduced_axes(a: NDArray, axis: Any) -> Ints:
    """A reduction's `axis` argument, counted from the front."""
    rank = len(a._layout.shape)
    if type(axis) is int:
        return () if not rank and axis in (0, -1) else (as_axis(axis, rank),)
    if isinstance(axis, bool):  # most likely meant for keepdims
        raise DTypeError(f"axis must be an integer or a tuple of them, not {axis}")
    return as_axes(axis, rank)


def element_count(a: NDArray, axes: Ints) -> int:
    """How many elements these axes hold between them."""
    shape = a._layout.shape
    return a._layout.size if len(axes) == len(shape) else math.prod([shape[axis] for axis in axes])


def _constant(
    a: NDArray, axes: Ints, keepdims: bool, dtype: DType, value: Any, in_c_order: bool = False
) -> NDArray:
    """A result that takes no reducing: a scalar, or `a` itself where the axes have length 1."""
    layout = reduced_layout(a._layout, axes, keepdims, dtype, in_c_order)
    if type(value) is NDArray:
        value = value.reshape(layout.shape)
    result = filled(a._storage.backend, layout, value)
    result._flags = 0 if layout.shape else SCALAR
    return result


def selection(a: NDArray, where: Any) -> NDArray:
    """A reduction's `where` argument, in the shape of `a`."""
    mask = as_mask(where, a._storage.backend)
    return broadcast_to(mask, a.shape)


def _unmasked(a: Any, axis: Any, keepdims: bool, where: Any) -> tuple[NDArray, Any, Any]:
    """The operand, `axis` and `where`. An uncounted `x[mask]` becomes `x`, where `mask` holds."""
    a = as_operand(a)
    if a._masked and where is True and not keepdims:
        return methods["unmask"](a, axis)
    return a, axis, where


def _fold(
    operation: Operation,
    a: NDArray,
    axes: Ints,
    keepdims: bool,
    dtype: DType,
    identity: Any,
    where: Any,
) -> NDArray:
    """The reduction in `dtype`. `identity` stands for no elements; None if nothing can."""
    if dtype.itemsize == 1:
        dtypes.require_arithmetic(dtype, "a reduction")
    count = element_count(a, axes)
    if identity is None and (count == 0 or where is not True):
        raise ShapeError(
            f"the {operation.name.lower()} of no elements has no value (shape {a.shape}, "
            f"axes {axes}{'' if where is True else ', with `where`'}); give `initial`"
        )
    if where is not True:
        neutral = dtypes.host_array(identity, dtype)[()]
        a = mathematical.where(selection(a, where), a.astype(dtype, copy=False), neutral)
    if count > 1:
        return reduce(operation, a, axes, keepdims, dtype)
    if count and operation is operations.SUM and dtypes.kind(dtype) in "fc":
        a = a.astype(dtype, copy=False) + 0  # the sum of -0.0 alone is 0.0
    return _constant(a, axes, keepdims, dtype, a if count else identity)


def _accumulate(
    operation: Operation,
    combine: ufuncs.Ufunc,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> NDArray:
    a, axis, where = _unmasked(a, axis, keepdims, where)
    own = a._layout.dtype
    if dtype is None and out is not None:
        dtype = dtypes.promote(
            _ACCUMULATORS.get(own.kind, own), getattr(ufuncs.as_output(out), "dtype", own)
        )
    dtype = _ACCUMULATORS.get(own.kind, own) if dtype is None else dtypes.as_dtype(dtype)
    result = _fold(operation, a, reduced_axes(a, axis), keepdims, dtype, combine.identity, where)
    if initial is not None:
        result = combine(result, dtypes.host_array(initial, dtype)[()])
    return result if out is None else deliver(result, out, "unsafe")


@routine
@short_cut(partial(whole_reduction, operations.SUM), 1)
@traced
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NDArray:
    """The sum over the given axes, or over all.

    The order of the arithmetic is not NumPy's, so the last digits may differ. float16 and bfloat16
    accumulate in float32.
    """
    return _accumulate(operations.SUM, ufuncs.add, a, axis, dtype, out, keepdims, initial, where)


@routine
@traced
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NDArray:
    """The product over the given axes, or over all.

    The order of the arithmetic is not NumPy's, so the last digits may differ. float16 and bfloat16
    accumulate in float32.
    """
    return _accumulate(
        operations.PROD, ufuncs.multiply, a, axis, dtype, out, keepdims, initial, where
    )


def _extreme(
    operation: Operation,
    combine: ufuncs.Ufunc,
    a: Any,
    axis: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> NDArray:
    a = as_operand(a)
    result = _fold(operation, a, reduced_axes(a, axis), keepdims, a._layout.dtype, initial, where)
    if initial is not None:
        result = combine(result, dtypes.host_array(initial, a.dtype)[()])
    return result if out is None else deliver(result, out, "unsafe")


@routine
@short_cut(partial(whole_reduction, operations.MAX), 1)
@traced
def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NDArray:
    """The largest element over the given axes, or over all; NaN if there is one."""
    return _extreme(operations.MAX, ufuncs.maximum, a, axis, out, keepdims, initial, where)


@routine
@short_cut(partial(whole_reduction, operations.MIN), 1)
@traced
def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NDArray:
    """The smallest element over the given axes, or over all; NaN if there is one."""
    return _extreme(operations.MIN, ufuncs.minimum, a, axis, out, keepdims, initial, where)


amax = functions["amax"] = max
amin = functions["amin"] = min


@routine
def minmax(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> tuple[NDArray, NDArray]:
    """`min` and `max`, as from NumPy 2.6. `out` is a pair, and `initial` may be."""
    a, outs = as_operand(a), (None, None) if out is None else out
    starts = initial if isinstance(initial, tuple) else (initial, initial)
    if not isinstance(outs, tuple):
        raise DTypeError(f"out must be a tuple of two arrays, not {type(out).__name__}")
    if len(outs) != 2 or len(starts) != 2:
        raise ArgumentError("a tuple for out or initial has two entries, for the min and the max")
    low = min(a, axis, None, keepdims, starts[0], where)
    high = max(a, axis, None, keepdims, starts[1], where)
    return deliver(low, outs[0], "unsafe"), deliver(high, outs[1], "unsafe")


@routine
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> NDArray:
    """The largest element less the smallest, over the given axes or over all."""
    a = as_operand(a)
    return deliver(max(a, axis, None, keepdims) - min(a, axis, None, keepdims), out)


@routine
@traced
def any(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> NDArray:
    """Whether some element is true."""
    a, axis, where = _unmasked(a, axis, keepdims, where)
    return deliver(
        _fold(operations.MAX, a, reduced_axes(a, axis), keepdims, dtypes.BOOL, False, where),
        out,
        "unsafe",
    )


@routine
@traced
def all(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> NDArray:
    """Whether every element is true."""
    a, axis, where = _unmasked(a, axis, keepdims, where)
    return deliver(
        _fold(operations.MIN, a, reduced_axes(a, axis), keepdims, dtypes.BOOL, True, where),
        out,
        "unsafe",
    )


@routine
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> NDArray:
    """The number of true elements."""
    return sum(as_operand(a).astype(bool, copy=False), axis, keepdims=keepdims)


def _search(operation: Operation, a: Any, axis: Any, out: Any, keepdims: bool) -> NDArray:
    a = as_operand(a)
    dtypes.require_arithmetic(a.dtype, operation.name.lower())
    axes = reduced_axes(a, axis if axis is None else as_axis(axis, a.ndim or 1))
    count = element_count(a, axes)
    if not count:
        raise ShapeError(
            f"{operation.name.lower()} needs elements, and axes {axes} of {a.shape} hold none"
        )
    if count == 1:
        return deliver(_constant(a, axes, keepdims, dtypes.INT64, 0, in_c_order=True), out)
    return deliver(reduce(operation, a, axes, keepdims, a.dtype), out)


@routine
@traced
def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> NDArray:
    """The index of the first largest element along `axis`, or in the flattened array."""
    return _search(operations.ARGMAX, a, axis, out, keepdims)


@routine
@traced
def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> NDArray:
    """The index of the first smallest element along `axis`, or in the flattened array."""
    return _search(operations.ARGMIN, a, axis, out, keepdims)


def _mean_dtype(a: NDArray, dtype: Any) -> DType:
    dtypes.require_arithmetic(a.dtype, "a reduction")
    if dtype is not None:
        return dtypes.as_dtype(dtype)
    return dtypes.FLOAT64 if a.dtype.kind in "biu" else a.dtype


def _included(a: NDArray, axes: Ints, keepdims: bool, where: Any, dtype: DType) -> Any:
    """How many elements each result draws on."""
    return (
        element_count(a, axes)
        if where is True
        else sum(selection(a, where), axes, keepdims=keepdims).astype(dtype)
    )


@routine
@traced
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> NDArray:
    """The arithmetic mean over the given axes, or over all.

    The order of the arithmetic is not NumPy's, so the last digits may differ. float16 and bfloat16
    accumulate in float32.
    """
    a, axis, where = _unmasked(a, axis, keepdims, where)
    axes, dtype = reduced_axes(a, axis), _mean_dtype(a, dtype)
    wide = dtypes.widened(dtype)
    result = _fold(operations.SUM, a, axes, keepdims, wide, 0, where) / _included(
        a, axes, keepdims, where, wide
    )
    result = result if result.dtype == dtype else result.astype(dtype)
    return result if out is None else deliver(result, out, "unsafe")


def _variance(
    a: Any,
    axis: Any,
    dtype: Any,
    keepdims: bool,
    ddof: Any,
    correction: Any,
    where: Any,
    centre: Any,
) -> tuple[NDArray, DType]:
    """The variance before it is rounded, and the dtype to round it to."""
    if correction is not None and ddof:
        raise ArgumentError("give ddof or correction, not both")
    ddof = float(ddof if correction is None else correction)
    a, axis, where = _unmasked(a, axis, keepdims or centre is not None, where)
    axes, wanted = reduced_axes(a, axis), _mean_dtype(a, dtype)
    if wanted.kind == "c" and dtype is None:
        wanted = np.dtype(f"f{wanted.itemsize // 2}")
    wide = dtypes.widened(wanted) if dtypes.kind(wanted) == "f" else dtypes.FLOAT64
    if where is True and centre is None and element_count(a, axes) > 1:
        squares = reduce(operations.DEVIATION, a.real, axes, keepdims, wide)
        if a.dtype.kind == "c":
            squares = squares + reduce(operations.DEVIATION, a.imag, axes, keepdims, wide)
    else:
        exact = a.astype(dtypes.promote(a.dtype, wide), copy=False)
        distance = abs(
            exact - (mean(exact, axes, keepdims=True, where=where) if centre is None else centre)
        )
        squares = _fold(operations.SUM, distance * distance, axes, keepdims, wide, 0, where)
    count = _included(a, axes, keepdims, where, wide) - ddof
    return squares / (builtins.max(count, 0) if where is True else ufuncs.maximum(count, 0)), wanted


@routine
@traced
def var(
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
    """The mean squared distance from the mean, with `ddof` subtracted from the count.

    The order of the arithmetic is not NumPy's, so the last digits may differ. float16 and bfloat16
    accumulate in float32.
    """
    result, dtype = _variance(a, axis, dtype, keepdims, ddof, correction, where, mean)
    return deliver(result.astype(dtype, copy=False), out, "unsafe")


@routine
@traced
def std(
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
    """The square root of `var`."""
    result, dtype = _variance(a, axis, dtype, keepdims, ddof, correction, where, mean)
    return deliver(ufuncs.sqrt(result).astype(dtype, copy=False), out, "unsafe")
