"""Uniform integers between bounds, which may be arrays and may lie just beyond their dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import INT64, UINT64, DType
from ndarray._core.array import NDArray
from ndarray.errors import DTypeError
from ndarray.random._bit_generator import Philox4x32
from ndarray.random._draws import Draw, require
from ndarray.random._samplers import BOUNDED


def _whole(bound: Any) -> Any:
    """A bound as integers of any size. As in NumPy, floats are truncated."""
    if type(bound) is int:
        return bound
    is_array = type(bound) is NDArray or (isinstance(bound, np.ndarray) and bound.ndim)
    if is_array and dtypes.kind(bound.dtype) in "biuf":
        return bound if bound.dtype.kind in "iu" else bound.astype(INT64)
    if type(bound) is NDArray:
        raise DTypeError(f"the bounds of integers must be real numbers, not {bound.dtype}")
    return np.frompyfunc(int, 1, 1)(np.asarray(bound, object))


def _included(bound: Any, name: str, dtype: DType, beyond: int) -> Any:
    """`bound - beyond`, which must fit `dtype`, in the widest type of its kind."""
    least, most = dtypes.limits(dtype)
    least, most, bound = least + beyond, most + beyond, _whole(bound)
    is_valid = (bound >= least) & (bound <= most)
    require(is_valid, f"{name} must be from {least} to {most} for {dtype}", bound)
    wide = INT64 if dtype.kind == "i" else UINT64
    if type(bound) is int:
        return wide.type(bound - beyond)
    if bound.dtype == object:
        return (bound - beyond).astype(wide)
    return bound.astype(wide) - beyond


def integers(bits: Philox4x32, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Any:
    """`Generator.integers`. A single one is a Python scalar if `dtype` is a Python type."""
    low, high = (0, low) if high is None else (low, high)
    wanted = dtypes.as_dtype(dtype)
    if dtypes.kind(wanted) not in "biu":
        raise DTypeError(f"integers needs an integer or boolean dtype, not {wanted}")
    draw = Draw(bits, size, low, high)
    if 0 in draw.shape:
        return draw(BOUNDED, 0, 0).astype(wanted)
    first, last = _included(low, "low", wanted, 0), _included(high, "high", wanted, not endpoint)
    if NDArray in (type(first), type(last)):
        first, last = draw.placed(first), draw.placed(last)
    require(first <= last, f"low must be {'at most' if endpoint else 'below'} high", low, high)
    bounds = (draw.placed(x.astype(UINT64, copy=False)) for x in (first, last))
    found = draw(BOUNDED, *bounds).astype(wanted, copy=False)
    return found if draw.on_host and dtype is not int and dtype is not bool else draw.result(found)
