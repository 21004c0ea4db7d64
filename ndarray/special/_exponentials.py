"""Sums of exponentials, shifted by the largest exponent so that they cannot overflow."""

from __future__ import annotations

import math
from typing import Any, Literal, overload

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._core.array import NDArray
from ndarray._core.derivatives import constant, needs_gradient, with_gradient_of
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy import ufuncs
from ndarray._numpy.elementwise import where
from ndarray._numpy.shapes import broadcast_arrays


def _widened(x: Any) -> tuple[NDArray, DType]:
    """`x` in the dtype to compute in, and the dtype of its exponential."""
    x = as_operand(x)
    dtype = x.dtype if dtypes.kind(x.dtype) in "fc" else dtypes.promote(x.dtype, dtypes.FLOAT16)
    dtypes.require_arithmetic(dtype, "an exponential")
    return x.astype(dtypes.widened(dtype), copy=False), dtype


def softmax(x: Any, axis: Any = None) -> NDArray:
    """`exp(x)` over its sum along `axis`."""
    x, dtype = _widened(x)
    weights = ufuncs.exp(x - x.max(axis, keepdims=True))
    return (weights / weights.sum(axis, keepdims=True)).astype(dtype, copy=False)


def log_softmax(x: Any, axis: Any = None) -> NDArray:
    """The logarithm of `softmax`, which does not underflow."""
    x, dtype = _widened(x)
    peak = x.max(axis, keepdims=True)
    shifted = x - where(ufuncs.isfinite(peak), peak, 0)
    total = ufuncs.exp(shifted).sum(axis, keepdims=True)
    return (shifted - ufuncs.log(total)).astype(dtype, copy=False)


def _real_sum(a: NDArray, b: NDArray | None, axis: Any) -> tuple[NDArray, NDArray]:
    """The logarithm of the sum's magnitude, and its sign."""
    peak = a.max(axis, keepdims=True, initial=None if a.size else -math.inf)
    # The largest terms are kept apart, so that the rest count even when they are tiny beside them.
    is_peak = a == peak
    parts = is_peak.astype(a.dtype), where(is_peak, 0, ufuncs.exp(a - peak))
    if b is None:
        top, rest = (part.sum(axis, keepdims=True) for part in parts)
        size = ufuncs.log1p(top - 1 + rest)
    else:
        parts = where(is_peak, b, 0), parts[1] * b
        top, rest = (part.sum(axis, keepdims=True) for part in parts)
        refined = ufuncs.log(abs(top)) + ufuncs.log1p(rest / top)
        size = where(abs(rest) < abs(top), refined, ufuncs.log(abs(top + rest)))
    size, sign = size + peak, where(peak == -math.inf, 0, ufuncs.sign(top + rest))
    return size, where(ufuncs.isnan(size), math.nan, sign)


@overload
def logsumexp(
    a: Any,
    axis: Any = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: Literal[False] = False,
) -> NDArray: ...
@overload
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any: ...
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` along `axis`; with `return_sign`, of its magnitude, and its sign."""
    backend, given = common_backend((a, b)), (a,) if b is None else (a, b)
    operands = [x if type(x) in (int, float, complex) else as_operand(x, backend) for x in given]
    dtype = dtypes.promote(*(getattr(x, "dtype", type(x)) for x in operands), float)
    wide = dtypes.widened(dtype)
    a, *weights = broadcast_arrays(
        *(as_operand(x, backend, wide).astype(wide, copy=False) for x in operands)
    )
    a, b = a if a.ndim else a[None], weights[0] if weights else None
    exponents = a
    if b is not None:
        a = where(b == 0, -math.inf, a)  # a term without weight is left out, even if it is NaN
    if dtype.kind == "c":
        peak = a.real.max(axis, keepdims=True, initial=-math.inf)
        peak = where(ufuncs.isfinite(peak), peak, 0)
        terms = ufuncs.exp(a - peak)
        total = (terms if b is None else terms * b).sum(axis, keepdims=True)
        size, sign = ufuncs.log(abs(total) if return_sign else total) + peak, ufuncs.sign(total)
    else:
        size, sign = _real_sum(a, b, axis)
        size = size if return_sign or b is None else where(sign < 0, math.nan, size)
    if needs_gradient(b):  # even a weight of zero has one
        total = (ufuncs.exp(exponents - constant(size.real)) * b).sum(axis, keepdims=True)
        size = with_gradient_of(ufuncs.log(abs(total) if return_sign else total), size)
    results = [size, sign] if return_sign else [size]
    results = [x.astype(dtype) if dtype != wide else x for x in results]
    if not keepdims:
        results = [x.squeeze(axis) for x in results]
        results = [x if x.ndim else x[()] for x in results]
    return tuple(results) if return_sign else results[0]
