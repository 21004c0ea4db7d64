"""Structured dtypes of numbers, and where their fields lie on a device.

A kernel can only load an aligned number. A packed dtype that misaligns one is stored with padding,
while its arrays keep NumPy's strides and offsets, from which those of a field are worked out.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ndarray._base.dtypes import DType, as_dtype, is_numeric_record
from ndarray.errors import DTypeError


class Padded(NamedTuple):
    """The bytes of a stored record, and each field's offset in it by that in NumPy's."""

    itemsize: int
    offsets: dict[int, int]


def as_dtype_or_record(spec: Any) -> DType:
    """As `as_dtype`, where records are possible too."""
    try:
        return as_dtype(spec)
    except DTypeError:
        if spec is None or not getattr(dtype := _numpy_dtype(spec), "names", None):
            raise
    dtype = np.dtype((np.void, dtype)).newbyteorder("=")
    if not is_numeric_record(dtype):
        raise DTypeError(f"the fields of a record must be numbers, unlike those of {dtype}")
    padded(dtype)
    return dtype


def _numpy_dtype(spec: Any) -> Any:
    try:
        return np.dtype(spec)
    except TypeError:
        return None


def _numbers(dtype: DType, start: int = 0) -> Iterator[tuple[int, DType]]:
    """The offset and the dtype of each field, through nested records."""
    for name in dtype.names or ():
        field, offset = dtype.fields[name][:2]  # type: ignore[index]
        if field.names:
            yield from _numbers(field, start + offset)
        else:
            yield start + offset, field


@functools.lru_cache(1 << 8)
def padded(dtype: DType) -> Padded | None:
    """None if it is stored as it is."""
    fields = sorted(_numbers(dtype), key=lambda each: each[0])
    if not any((offset | dtype.itemsize) % field.base.itemsize for offset, field in fields):
        return None
    if any(a + field.itemsize > b for (a, field), (b, _) in itertools.pairwise(fields)):
        raise DTypeError(f"fields that overlap must be aligned, unlike those of {dtype}")
    offsets, end = {}, 0
    for offset, field in fields:
        offsets[offset] = end + -end % field.base.itemsize
        end = offsets[offset] + field.itemsize
    return Padded(end + -end % alignment(dtype), offsets)


def alignment(dtype: DType) -> int:
    """The size of its largest number."""
    return max((field.base.itemsize for _, field in _numbers(dtype)), default=dtype.itemsize)


def stored_size(dtype: DType) -> int:
    return (padded(dtype) or dtype).itemsize
