"""The supported dtypes, their promotion, and conversion of host values to them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndarray.errors import ArgumentError, DTypeError, RangeError

DType = np.dtype[Any]
Kind = DType | type  # an operand's dtype, or int, float or complex for a weak Python scalar

BOOL, UINT8, UINT32, UINT64 = map(np.dtype, ("bool", "uint8", "uint32", "uint64"))
INT32, INT64 = map(np.dtype, ("int32", "int64"))
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("float16", "float32", "float64"))
COMPLEX64, COMPLEX128 = map(np.dtype, ("complex64", "complex128"))
POSITION = np.dtype("V1")  # of arrays without memory, whose elements read as their own offsets

EXTENDED = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # from ml_dtypes, which is slow to import
STANDARD = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
_supported: dict[Any, DType] = {np.dtype(each): np.dtype(each) for each in STANDARD}


def extended_type(type_name: str) -> Any:
    """One of ml_dtypes' scalar types."""
    import ml_dtypes

    return getattr(ml_dtypes, type_name)


def as_dtype(spec: Any) -> DType:
    """The supported dtype that `spec` names, in native byte order."""
    if isinstance(spec, str) and spec in EXTENDED:
        spec = extended_type(spec)
    try:
        dtype = np.dtype(spec)
    except TypeError as error:
        raise DTypeError(str(error)) from None
    found = _supported.get(dtype if dtype.isnative else dtype.newbyteorder())
    if found is not None:
        return found
    if dtype.name not in EXTENDED:
        raise DTypeError(f"dtype {dtype} is not supported; use {', '.join(STANDARD + EXTENDED)}")
    return _supported.setdefault(dtype, dtype)


@functools.lru_cache(1 << 8)
def is_numeric_record(dtype: DType) -> bool:
    """Whether it has fields, and only numbers or records of numbers in them."""
    if not dtype.names or dtype.type is not np.void:
        return False
    fields = [dtype[each] for each in dtype.names]
    return all(each.base in _supported or is_numeric_record(each) for each in fields)


@functools.cache
def name(dtype: DType) -> str:
    """`dtype.name`, which NumPy works out anew each time."""
    return "Position" if dtype == POSITION else dtype.name


def kind(dtype: DType) -> str:
    """`dtype.kind`, with "f" for every real float."""
    return "f" if name(dtype) in EXTENDED else dtype.kind


def is_narrow(dtype: DType) -> bool:
    """Whether this is a float that is computed in float32 and rounded."""
    return dtype.itemsize < 4 and kind(dtype) == "f"


def widened(dtype: DType) -> DType:
    """The dtype in which values of `dtype` are computed and accumulated."""
    return FLOAT32 if is_narrow(dtype) else dtype


def require_arithmetic(dtype: DType, what: str) -> None:
    """Refuse float8, which serves only for storage and casts."""
    if dtype.itemsize == 1 and kind(dtype) == "f":
        raise DTypeError(f"{what} does not take {dtype}, a storage type; cast with astype first")


def with_float16_rules(
    rule: Callable[..., Sequence[DType]], kinds: Sequence[Kind | None], what: str
) -> tuple[DType, ...]:
    """Apply one of NumPy's typing rules, with bfloat16 behaving as float16 does."""
    present = {name(each): each for each in kinds if isinstance(each, np.dtype)}
    for each in present.values():
        require_arithmetic(each, what)
    if "bfloat16" not in present:
        return tuple(map(as_dtype, rule(*kinds)))
    brain = present["bfloat16"]
    stand_in = FLOAT32 if "float16" in present else FLOAT16
    found = rule(*(stand_in if each is brain else each for each in kinds))
    return tuple(brain if each == stand_in == FLOAT16 else as_dtype(each) for each in found)


def promote(*kinds: Kind) -> DType:
    """The dtype in which NumPy would combine these."""
    if isinstance(kinds[0], np.dtype) and all(each is kinds[0] for each in kinds):
        return kinds[0]

    def rule(*kinds: Kind) -> list[DType]:
        return [np.result_type(*(each() if isinstance(each, type) else each for each in kinds))]

    return with_float16_rules(rule, kinds, "promotion")[0]


def can_cast(source: DType, target: DType, casting: Any) -> bool:
    """`numpy.can_cast`, with the extended types ranked among the floats."""
    if casting not in CASTINGS:
        raise ArgumentError(f"casting must be one of {CASTINGS}, not {casting!r}")
    if source == target or casting == "unsafe":
        return True
    pair = [FLOAT16 if is_narrow(each) else each for each in (source, target)]
    if name(target) in EXTENDED or (name(source) == "bfloat16" and target == FLOAT16):
        holds = source == BOOL or (source.itemsize == 1 and target.itemsize == 2)
        if casting != "same_kind" and not holds:
            return False
    return casting not in ("no", "equiv") and bool(np.can_cast(pair[0], pair[1], casting))


def require_cast(source: DType, target: DType, casting: Any, what: str) -> None:
    """Raise unless the rule `casting` allows this cast."""
    if not can_cast(source, target, casting):
        raise DTypeError(f"cannot cast {what} from {source} to {target} under the rule {casting!r}")


def host_cast(values: np.ndarray, dtype: DType) -> np.ndarray:
    """`values` as `dtype`, rounded once. ml_dtypes would round a float64 twice."""
    if values.dtype == dtype:
        return values
    if dtype == FLOAT64 and values.dtype.kind in "biu":  # which cannot warn
        return values.astype(dtype)
    with np.errstate(all="ignore"):
        if name(values.dtype) in EXTENDED:
            values = values.astype(FLOAT32)
        if values.dtype.kind == "c" and dtype.kind not in "cb":
            values = values.real
        if name(dtype) in EXTENDED and values.dtype != FLOAT32:
            # An inexact float32 gets an odd last bit, so that the second rounding is harmless.
            exact = values.astype(FLOAT64)
            near = exact.astype(FLOAT32)
            odd = (near.view(np.uint32) - (abs(near) > abs(exact))) | np.uint32(1)
            values = np.where((near == exact) | np.isnan(exact), near, odd.view(FLOAT32))
        return values.astype(dtype)


@functools.cache
def limits(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer or boolean dtype."""
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def host_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """Host data as a NumPy array of a supported dtype."""
    try:
        if dtype is None:
            values = np.asarray(value)
            return values.astype(as_dtype(values.dtype), copy=False)
        if name(dtype) in EXTENDED or isinstance(value, np.ndarray | np.generic):
            return host_cast(np.asarray(value), dtype)
        with np.errstate(all="ignore"):
            return np.asarray(value, dtype)
    except OverflowError as error:
        raise RangeError(str(error)) from None


def assigned(value: np.generic, dtype: DType) -> np.generic:
    """A NumPy scalar after assignment to integers. Unlike a cast, that refuses NaN and overflow."""
    cell = np.empty(1, dtype)
    try:
        cell[:] = value.astype(widened(value.dtype))
    except OverflowError as error:
        raise RangeError(str(error)) from None
    return cell[0]
