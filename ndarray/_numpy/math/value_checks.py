"""Tests for infinities and imaginary parts, and functions that tidy values up."""

from __future__ import annotations

import math
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.dispatch import routine
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import empty_like
from ndarray._numpy.data_types import finfo
from ndarray._numpy.elementwise import where
from ndarray._numpy.shapes import broadcast_to
from ndarray.errors import ArgumentError, DTypeError


def _equals_infinity(x: Any, infinity: float, out: Any) -> NDArray:
    x = as_operand(x, common_backend((x, out)))
    if x.dtype.kind == "c":
        raise DTypeError(f"an infinity of {x.dtype} has no sign; test the real or imaginary part")
    return ufuncs.equal(x, infinity, out)


@routine
def isposinf(x: Any, out: Any = None) -> NDArray:
    """Whether each element is positive infinity."""
    return _equals_infinity(x, math.inf, out)


@routine
def isneginf(x: Any, out: Any = None) -> NDArray:
    """Whether each element is negative infinity."""
    return _equals_infinity(x, -math.inf, out)


@routine
def isreal(x: Any) -> NDArray:
    """Whether each element's imaginary part is zero."""
    return as_operand(x).imag == 0


@routine
def iscomplex(x: Any) -> NDArray:
    """Whether each element's imaginary part is not zero."""
    return as_operand(x).imag != 0


@routine
def real_if_close(a: Any, tol: float = 100) -> NDArray:
    """The real parts if every imaginary part is below `tol`, in epsilons if above 1; else `a`."""
    a = as_operand(a)
    if a.dtype.kind != "c":
        return a
    limit = finfo(a.dtype).eps * tol if tol > 1 else tol
    return a.real if (abs(a.imag) < limit).all() else a


def _replaced(x: NDArray, fills: tuple[Any, ...]) -> NDArray:
    result = x
    for fill, mask in zip(fills, (x != x, x == math.inf, x == -math.inf), strict=True):
        if type(fill) not in (int, float):
            fill = as_operand(fill, x._storage.backend)
            dtypes.require_cast(fill.dtype, x.dtype, "same_kind", "a replacement")
            fill = broadcast_to(fill.astype(x.dtype, copy=False), x.shape)
        result = where(mask, fill, result)
    return result


@routine
def nan_to_num(
    x: Any, copy: bool | None = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> NDArray:
    """`x` with NaN and the infinities replaced, by default with zero and the extreme numbers."""
    if copy is False and type(x) is not NDArray:
        raise ArgumentError(f"this {type(x).__name__} cannot be changed in place on a device")
    x = as_operand(x, common_backend((x, nan, posinf, neginf)))
    if dtypes.kind(x.dtype) not in "fc":
        result = x.copy("K") if copy else x
        return result if result.ndim else result[()]
    largest = float(finfo(x.dtype).max)
    fills = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    result = empty_like(x) if copy or x._flags & SCALAR else x
    if x.dtype.kind == "c":
        result.real, result.imag = _replaced(x.real, fills), _replaced(x.imag, fills)
    else:
        result[...] = _replaced(x, fills)
    return result if result.ndim else result[()]


@routine
def fix(x: Any, out: Any = None) -> NDArray:
    """`x` rounded towards zero; an older name for `trunc`."""
    return ufuncs.trunc(x, out)
