"""Elementwise functions that are not ufuncs, written over those that are."""

from __future__ import annotations

import math
import operator
from typing import Any, overload

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_axis, dense, layout_of
from ndarray._core.array import READ_ONLY, SCALAR, NDArray, view_of
from ndarray._core.dispatch import functions, routine
from ndarray._core.recording.elementwise import apply, filled
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray._ir.operations import WHERE
from ndarray._numpy import ufuncs
from ndarray._numpy.joining import along, concatenate
from ndarray._numpy.shapes import broadcast_to
from ndarray._numpy.ufuncs import deliver
from ndarray.errors import ArgumentError


@overload
def where(condition: Any, /) -> tuple[NDArray, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /) -> NDArray: ...
@routine
@traced
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """Elements of `x` where `condition` holds, and of `y` elsewhere; without them, `nonzero`.

    A Python integer that the result's dtype cannot hold raises OverflowError; NumPy 2.4 wraps it.
    """
    if x is None and y is None:
        return functions["nonzero"](condition)
    if x is None or y is None:
        raise ArgumentError("where needs both x and y, or neither")
    return apply(WHERE, (condition, x, y))


@routine
@traced
def clip(
    a: Any,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
    **options: Any,
) -> NDArray:
    """`a` limited to a range. Either bound may be None; `a_min` and `a_max` are older names."""
    a = as_operand(a, common_backend((a, a_min, a_max, min, max)))
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if a.dtype.kind in "iu":  # a Python integer beyond the dtype's range is no bound at all
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if high is None:
        return ufuncs.maximum(a, a if low is None else low, out, **options)
    return ufuncs.minimum(a if low is None else ufuncs.maximum(a, low), high, out, **options)


def _part(z: NDArray, index: int) -> NDArray:
    half = np.dtype(f"f{z.itemsize // 2}")
    part = view_of(z, layout_of(z.shape, z.strides, half), index * half.itemsize)
    part._flags |= z._flags & SCALAR
    return part


@routine
@traced
def real(val: Any) -> NDArray:
    """A view of the real parts."""
    val = as_operand(val)
    return _part(val, 0) if val.dtype.kind == "c" else val


@routine
@traced
def imag(val: Any) -> NDArray:
    """A view of the imaginary parts; read-only zeros for a real array."""
    val = as_operand(val)
    if val.dtype.kind == "c":
        return _part(val, 1)
    zeros = filled(val._storage.backend, dense(val.shape, val.dtype), 0)
    zeros._flags = val._flags & SCALAR or READ_ONLY
    return zeros


@routine
def angle(z: Any, deg: bool = False) -> NDArray:
    """The argument of each complex number."""
    z = as_operand(z)
    radians = ufuncs.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


@routine
@traced
def round(a: Any, decimals: int = 0, out: Any = None) -> NDArray:
    """`a` rounded to `decimals` places, with halves going to the even neighbour."""
    a, decimals = as_operand(a), operator.index(decimals)
    scale = math.prod([10.0] * min(abs(decimals), 400))
    if a.dtype.kind in "iu" and decimals >= 0:
        result = +a
    elif decimals == 0:
        result = ufuncs.rint(a)
    elif a.dtype.kind == "c":
        result = +a
        result.real, result.imag = round(a.real, decimals), round(a.imag, decimals)
    else:
        result = ufuncs.rint(a * scale) / scale if decimals > 0 else ufuncs.rint(a / scale) * scale
        result = result.astype(a.dtype, copy=False)
    return deliver(result, out)


around = functions["around"] = round


@routine
@traced
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> NDArray:
    """The differences of neighbours along an axis, taken `n` times."""
    if n < 0:
        raise ArgumentError(f"the order of a difference must not be negative, and it is {n}")
    a, *ends = as_operands(x for x in (a, prepend, append) if x is not None)
    axis = as_axis(axis, a.ndim)
    if n and ends:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [x if x.ndim else broadcast_to(x, edge) for x in ends]
        parts.insert(prepend is not None, a)
        a = concatenate(parts, axis)
    subtract = ufuncs.not_equal if a.dtype == dtypes.BOOL else ufuncs.subtract
    for _ in range(n):
        a = subtract(a[along(axis, 1, None)], a[along(axis, None, -1)])
    return a


@routine
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> NDArray:
    """Whether each element of `a` is within `atol + rtol * abs(b)` of that of `b`."""
    backend = common_backend((a, b))
    a, b = (x if type(x) in (int, float, complex) else as_operand(x, backend) for x in (a, b))
    b = b * 1.0 if type(b) is not NDArray or dtypes.kind(b.dtype) in "biu" else b
    finite = ufuncs.isfinite(b) if type(b) is NDArray else bool(np.isfinite(b))
    close = (abs(ufuncs.subtract(a, b)) <= atol + rtol * abs(b)) & finite | (a == b)
    return close | (a != a) & (b != b) if equal_nan else close


@routine
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@routine
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and elements."""
    a, b = as_operands((a1, a2))
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (a != a) & (b != b) if equal_nan else a == b).all())
