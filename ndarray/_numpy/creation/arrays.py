"""New arrays from a shape or a range. None has memory until a kernel needs it."""

from __future__ import annotations

import math
import operator
from typing import Any, Literal, overload

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import Ints, Layout, as_shape, axis_order, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.devices import backend_for
from ndarray._core.dispatch import routine
from ndarray._core.recording.elementwise import filled, positions
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray._ir.instructions import Backend
from ndarray._ir.records import as_dtype_or_record
from ndarray._numpy import ufuncs
from ndarray._numpy.conversion import DeviceLike, asarray, chosen_device
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate
from ndarray._numpy.shapes import broadcast_arrays, broadcast_to, diagonal, moveaxis
from ndarray.errors import ArgumentError, DTypeError, OutOfMemoryError, ShapeError


def fitting(backend: Backend, layout: Layout) -> Layout:
    """`layout`, unless it is larger than the whole device."""
    if layout.nbytes > backend.capacity:
        raise OutOfMemoryError(
            f"an array of shape {layout.shape} and dtype {layout.dtype} needs {layout.nbytes:,} "
            f"bytes, and {backend.name} has {backend.capacity:,} in all"
        )
    return layout


def _new(
    backend: Backend,
    shape: Any,
    dtype: Any,
    order: str | None,
    value: Any,
    like: Layout | None = None,
) -> NDArray:
    shape = as_shape(shape)
    layout = fitting(
        backend, dense(shape, as_dtype_or_record(dtype), axis_order(order, len(shape), like))
    )
    if value is not None:
        return filled(backend, layout, value)
    result = new_array(backend, layout)
    capture = backend.capture()
    result._storage.empty_in = capture and capture.key
    return result


def _like(
    a: Any, dtype: Any, order: str | None, shape: Any, device: DeviceLike, value: Any
) -> NDArray:
    backend = common_backend((a, value)) if device is None else backend_for(device)
    a = a if isinstance(a, NDArray | np.ndarray) else dtypes.host_array(a)
    like = Layout(a.shape, a.strides, a.dtype)
    return _new(
        backend,
        a.shape if shape is None else shape,
        a.dtype if dtype is None else dtype,
        order,
        value,
        like,
    )


@routine
def empty(
    shape: Any, dtype: Any = None, order: str = "C", *, device: DeviceLike = None, like: Any = None
) -> NDArray:
    """An array with arbitrary contents."""
    return _new(backend_for(chosen_device(device, like)), shape, dtype, order, None)


@routine
def zeros(
    shape: Any, dtype: Any = None, order: str = "C", *, device: DeviceLike = None, like: Any = None
) -> NDArray:
    """An array of zeros."""
    return _new(backend_for(chosen_device(device, like)), shape, dtype, order, 0)


@routine
def ones(
    shape: Any, dtype: Any = None, order: str = "C", *, device: DeviceLike = None, like: Any = None
) -> NDArray:
    """An array of ones."""
    return _new(backend_for(chosen_device(device, like)), shape, dtype, order, 1)


@routine
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> NDArray:
    """An array filled with `fill_value`, whose dtype it has by default."""
    device = chosen_device(device, like)
    backend = common_backend([fill_value]) if device is None else backend_for(device)
    value = asarray(fill_value, dtype, device=backend.name)
    return _new(backend, shape, value.dtype, order, value)


@routine
def empty_like(
    a: Any,
    /,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> NDArray:
    """An array like `a`, with arbitrary contents."""
    return _like(a, dtype, order, shape, device, None)


@routine
@traced
def zeros_like(
    a: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> NDArray:
    """An array of zeros like `a`."""
    return _like(a, dtype, order, shape, device, 0)


@routine
@traced
def ones_like(
    a: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> NDArray:
    """An array of ones like `a`."""
    return _like(a, dtype, order, shape, device, 1)


@routine
@traced
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> NDArray:
    """An array like `a`, filled with `fill_value`."""
    return _like(a, dtype, order, shape, device, np.nan if fill_value is None else fill_value)


def ramp(backend: Backend, shape: Ints, steps: Ints, dtype: dtypes.DType = dtypes.INT64) -> NDArray:
    """Each element is the sum of its indices times `steps`."""
    return filled(backend, dense(shape, dtype), positions(backend, shape, steps))


@routine
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> NDArray:
    """Evenly spaced values from `start` up to, but not including, `stop`."""
    device = chosen_device(device, like)
    if start is None and stop is None:
        raise DTypeError("arange needs a stop")
    backend = common_backend((start, stop, step)) if device is None else backend_for(device)
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    bounds = [
        x.to_numpy()[()] if type(x) is NDArray else x
        for x in (start, stop, 1 if step is None else step)
    ]
    start, stop, step = bounds
    dtype = dtypes.as_dtype(
        np.result_type(np.intp, *map(np.asarray, bounds)) if dtype is None else dtype
    )
    span = (stop - start) / step
    if not math.isfinite(span):
        raise ShapeError(f"arange cannot count from {start} to {stop} in steps of {step}")
    underflows = span == 0 and stop != start and (stop > start) == (step > 0)
    length = max(math.ceil(span), int(underflows))
    if dtype == dtypes.BOOL:
        return asarray(np.arange(start, stop, step, dtype=dtype), device=backend.name)
    fitting(backend, dense((length,), dtype))
    # As in NumPy, the step is the difference of the first two elements, once they are rounded.
    wide = dtypes.widened(dtype)
    leading = [np.asarray(x).item() for x in (start, start + step)[:length]] + [0, 0]
    ends = dtypes.host_cast(dtypes.host_array(leading[:2], dtype), wide)
    first, second = ends
    with np.errstate(all="ignore"):
        delta = np.diff(ends)[0]
        second_is_off = length > 1 and first + delta != second
    result = index = ramp(backend, (length,), (1,), wide)
    if length == 1:
        result = filled(backend, index._layout, first)
    elif first != 0 or delta != 1:
        result = index * delta + first
    if second_is_off:
        result = where(index == 1, second, result)
    return result.astype(dtype, copy=False)


@overload
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> NDArray: ...
@overload
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any: ...
@routine
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`; with `retstep`, also their spacing."""
    num = operator.index(num)
    if num < 0:
        raise ArgumentError(f"the number of samples must not be negative, and it is {num}")
    backend = common_backend((start, stop)) if device is None else backend_for(device)
    ends = [
        x if type(x) in (int, float, complex) else as_operand(x, backend) for x in (start, stop)
    ]
    working = dtypes.promote(*(getattr(x, "dtype", type(x)) for x in ends), float)
    start, stop = (asarray(x, working, device=backend.name) for x in ends)
    intervals, delta = num - 1 if endpoint else num, stop - start
    index = ramp(backend, (num,), (1,), working)[(..., *[None] * delta.ndim)]
    if intervals > 0:
        step: Any = delta / intervals
        # A step that underflows to zero is applied in two factors.
        underflows = step == 0 if step.ndim == 0 else (step == 0).any()
        result = where(underflows, index / intervals * delta, index * step) + start
    else:
        step, result = math.nan, index * delta + start
    if endpoint and num > 1:
        result = where(ramp(backend, (num,), (1,)).reshape(index.shape) == num - 1, stop, result)
    result = moveaxis(result, 0, axis) if axis else result
    if dtype is not None:
        result = ufuncs.floor(result) if dtypes.as_dtype(dtype).kind in "iu" else result
        result = result.astype(dtype, copy=False)
    return (result, step) if retstep else result


def _diagonals(rows: int, columns: int | None, device: DeviceLike) -> NDArray:
    """The number of the diagonal that each element of a matrix is on."""
    shape, backend = as_shape((rows, rows if columns is None else columns)), backend_for(device)
    fitting(backend, dense(shape, dtypes.BOOL))
    return ramp(backend, shape, (-1, 1))


@routine
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> NDArray:
    """A matrix with ones on the diagonal `k` and zeros elsewhere."""
    axis_order(order, 2)
    return (_diagonals(N, M, chosen_device(device, like)) == operator.index(k)).astype(dtype, order)


@routine
def identity(n: int, dtype: Any = None, *, device: DeviceLike = None, like: Any = None) -> NDArray:
    """The identity matrix."""
    return eye(n, dtype=dtype, device=chosen_device(device, like))


@routine
def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> NDArray:
    """A matrix with ones on and below the diagonal `k`, and zeros above."""
    return (_diagonals(N, M, chosen_device(device, like)) <= k).astype(dtype)


def _lower(m: NDArray, k: int) -> NDArray:
    if not m.ndim:
        raise DTypeError("a 0-d array has no triangles")
    return tri(m.shape[-2:][0], m.shape[-1], k, bool, device=m.device)


@routine
@traced
def tril(m: Any, k: int = 0) -> NDArray:
    """`m` with zeros above the diagonal `k` of its last two axes."""
    m = as_operand(m)
    return where(_lower(m, k), m, m.dtype.type(0))


@routine
@traced
def triu(m: Any, k: int = 0) -> NDArray:
    """`m` with zeros below the diagonal `k` of its last two axes."""
    m = as_operand(m)
    return where(_lower(m, k - 1), m.dtype.type(0), m)


@routine
@traced
def diag(v: Any, k: int = 0) -> NDArray:
    """The diagonal `k` of a matrix, or a matrix with a vector on that diagonal."""
    v, k = as_operand(v), operator.index(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ShapeError(f"diag takes a vector or a matrix, and the shape is {v.shape}")
    if k:
        v = concatenate([v, zeros(abs(k), v.dtype, device=v.device)])
    on_diagonal = _diagonals(len(v), None, v.device) == k
    return where(on_diagonal, v[:, None] if k > 0 else v, v.dtype.type(0))


@routine
def diagflat(v: Any, k: int = 0) -> NDArray:
    """A matrix with the elements of `v`, in C order, on the diagonal `k`."""
    return diag(as_operand(v).ravel(), k)


@routine
def vander(x: Any, N: int | None = None, increasing: bool = False) -> NDArray:
    """The matrix whose columns are the first `N` powers of a vector, by default highest first."""
    x = as_operand(x)
    if x.ndim != 1:
        raise ShapeError(f"vander takes a vector, and the shape is {x.shape}")
    dtype = dtypes.promote(x.dtype, dtypes.INT64)
    result = empty((len(x), len(x) if N is None else N), dtype, device=x.device)
    powers = result if increasing else result[:, ::-1]
    powers[:, :1] = 1
    powers[:, 1:] = broadcast_to(x[:, None], powers[:, 1:].shape).cumprod(1, dtype)
    return result


@routine
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[NDArray, ...]:
    """Coordinate arrays for the grid that the vectors span."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = tuple(
        x.reshape([x.size if n == axis else 1 for n in range(len(xi))])
        for x, axis in zip(as_operands(xi), axes, strict=True)
    )
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids
