"""Running sums and products, and the scan that they share with the ufuncs' methods."""

from __future__ import annotations

import math
from typing import Any

from ndarray._base.dtypes import DType
from ndarray._base.layout import as_axis, broadcast_strides, common_order
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand
from ndarray._ir.opaque import SCAN
from ndarray._ir.operations import Operation
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import full_like
from ndarray._numpy.joining import concatenate
from ndarray._numpy.ufuncs import Ufunc, deliver
from ndarray.errors import ArgumentError


def scanned(
    operation: Operation, a: NDArray, axis: int, dtype: DType, heads: NDArray | None = None
) -> NDArray:
    """`a`, as `dtype`, accumulated along an axis; afresh wherever the vector `heads` is true."""
    order = common_order(a.ndim, [broadcast_strides(a._layout, a.shape)])
    if order != sorted(order):
        result = scanned(operation, a.transpose(order), order.index(axis), dtype, heads)
        return result.transpose([order.index(n) for n in range(a.ndim)])
    result = empty_output(a, dtype=dtype)
    if a.size:
        shape = math.prod(a.shape[:axis]), a.shape[axis], -1
        record(SCAN, a.reshape(shape), heads, result.reshape(shape), operation=operation)
    return result


def _running(ufunc: Ufunc, a: Any, axis: int | None, dtype: Any, out: Any) -> NDArray:
    a = as_operand(a)
    if axis is None or not a.ndim:
        a, axis = a.reshape(a.size), axis or 0
    return ufunc.accumulate(a, axis, dtype, out)


@routine
@traced
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> NDArray:
    """The running sum along an axis, or over the flattened array.

    The order of the arithmetic is not NumPy's, so the last digits may differ.
    """
    return _running(ufuncs.add, a, axis, dtype, out)


@routine
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> NDArray:
    """The running product along an axis, or over the flattened array.

    The order of the arithmetic is not NumPy's, so the last digits may differ.
    """
    return _running(ufuncs.multiply, a, axis, dtype, out)


def products_of_others(x: NDArray) -> NDArray:
    """For each element, the product of the others along the last axis. It divides by none."""
    before, after = (
        cumulative_prod(each[..., :-1], axis=-1, include_initial=True) for each in (x, x[..., ::-1])
    )
    return before * after[..., ::-1]


def _with_initial(
    ufunc: Ufunc, x: Any, axis: int | None, dtype: Any, out: Any, include_initial: bool
) -> NDArray:
    x = as_operand(x)
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"an array of shape {x.shape} needs an axis to accumulate along")
    if not include_initial:
        return _running(ufunc, x, axis, dtype, out)
    result = _running(ufunc, x, axis, dtype, None)
    axis = as_axis(axis or 0, result.ndim)
    shape = *result.shape[:axis], 1, *result.shape[axis + 1 :]
    start = full_like(result, ufunc.identity, shape=shape)
    return deliver(concatenate([start, result], axis), out, "unsafe")


@routine
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> NDArray:
    """As `cumsum`; with `include_initial`, starting from 0."""
    return _with_initial(ufuncs.add, x, axis, dtype, out, include_initial)


@routine
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> NDArray:
    """As `cumprod`; with `include_initial`, starting from 1."""
    return _with_initial(ufuncs.multiply, x, axis, dtype, out, include_initial)
