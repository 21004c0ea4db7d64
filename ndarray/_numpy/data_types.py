"""Questions about dtypes, with bfloat16 and float8 among the floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.dispatch import routine
from ndarray.errors import DTypeError


def _dtype_of(x: Any) -> dtypes.DType:
    return dtypes.as_dtype(x.dtype if isinstance(x, NDArray | np.ndarray | np.generic) else x)


@routine
def result_type(*arrays_and_dtypes: Any) -> dtypes.DType:
    """The dtype that NumPy's promotion gives these arrays, dtypes and Python scalars."""
    kinds = [
        type(x) if type(x) in (int, float, complex) else _dtype_of(bool if type(x) is bool else x)
        for x in arrays_and_dtypes
    ]
    return dtypes.promote(*kinds) if kinds else np.result_type()


def promote_types(type1: Any, type2: Any, /) -> dtypes.DType:
    """The smallest dtype to which both cast safely."""
    return dtypes.promote(dtypes.as_dtype(type1), dtypes.as_dtype(type2))


@routine
def can_cast(from_: Any, to: Any, casting: str = "safe") -> bool:
    """Whether the rule `casting` allows this cast."""
    return dtypes.can_cast(_dtype_of(from_), dtypes.as_dtype(to), casting)


@routine
def min_scalar_type(a: Any, /) -> dtypes.DType:
    """The smallest dtype that holds the value of a scalar; for any other array, its dtype."""
    if type(a) is not NDArray:
        return np.min_scalar_type(a)
    return a.dtype if a.ndim or dtypes.is_narrow(a.dtype) else np.min_scalar_type(a.item())


@routine
def common_type(*arrays: Any) -> type:
    """The inexact scalar type that holds all the arrays, with integers counted as float64."""
    found = [dtypes.as_dtype(x.dtype) for x in arrays]
    if dtypes.BOOL in found:
        raise DTypeError("common_type takes arrays of numbers, not of booleans")
    inexact = [dtypes.FLOAT64 if each.kind in "iu" else each for each in found]
    return dtypes.promote(*inexact or [dtypes.FLOAT16]).type


def finfo(dtype: Any, /) -> np.finfo[Any]:
    """The limits of a floating-point dtype, or of an array's."""
    dtype = _dtype_of(dtype)
    return (dtypes.extended_type("finfo") if dtypes.name(dtype) in dtypes.EXTENDED else np.finfo)(
        dtype
    )


def iinfo(int_type: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of(int_type))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is of a kind: a dtype, a name such as "real floating", or a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    dtype = dtypes.as_dtype(dtype)
    if isinstance(kind, str):
        return np.isdtype(dtypes.widened(dtype), kind)
    return bool(dtype == kind)


@routine
def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return x.dtype.kind == "c" if type(x) is NDArray else np.iscomplexobj(x)


@routine
def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    """Whether this is a scalar, or an array that stands in for one."""
    return bool(element._flags & SCALAR) if type(element) is NDArray else np.isscalar(element)


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Whether the first is the second or a kind of it. bfloat16 and float8 are `floating`."""
    own, other = (
        dtypes.extended_type(x) if isinstance(x, str) and x in dtypes.EXTENDED else x
        for x in (arg1, arg2)
    )
    if getattr(getattr(own, "type", own), "__name__", None) in dtypes.EXTENDED:
        return np.issubdtype(own, other) or np.issubdtype(np.floating, other)
    return np.issubdtype(own, other)
