"""Basic indexing: what integers, slices, None and an ellipsis do to a layout."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ndarray._base.layout import Layout, layout_of
from ndarray.errors import ArgumentError, DTypeError, IndexingError

_BASIC = frozenset((int, slice, type(None), type(...)))
_indices = slice.indices


def select(layout: Layout, key: Any) -> tuple[Layout, int, bool] | None:
    """The layout and byte offset of `array[key]`, and whether that is a single element.

    None if the key holds an array, a sequence or a boolean.
    """
    items = key if type(key) is tuple else (key,)
    old_shape, old_strides = layout.shape, layout.strides
    shape: list[int] = []
    strides: list[int] = []
    axis = offset = 0
    has_ellipsis = False
    for item in items:
        if item is None:
            shape.append(1)
            strides.append(0)
        elif item is ...:
            if has_ellipsis:
                raise IndexingError("an index can only have a single ellipsis ('...')")
            if any(map(is_advanced, items)):
                return None
            has_ellipsis = True
            end = axis + max(len(old_shape) - _axes_taken(items), 0)
            shape += old_shape[axis:end]
            strides += old_strides[axis:end]
            axis = end
        elif type(item) is not slice and type(item) is not int and is_advanced(item):
            return None
        elif axis == len(old_shape):
            if type(item) is not slice:
                as_index(item)
            raise IndexingError(
                f"too many indices for array: array is {len(old_shape)}-dimensional, "
                f"but {_axes_taken(items)} were indexed"
            )
        elif type(item) is slice:
            start, length, step = _sliced(item, old_shape[axis])
            stride = old_strides[axis]
            shape.append(length)
            strides.append(stride * step if step != 1 and length > 1 else stride)
            if start and length:
                offset += start * stride
            axis += 1
        else:
            index, size = item if type(item) is int else as_index(item), old_shape[axis]
            if not -size <= index < size:
                raise IndexingError(
                    f"index {index} is out of bounds for axis {axis} with size {size}"
                )
            offset += index % size * old_strides[axis]
            axis += 1
    for rest in range(axis, len(old_shape)):
        shape.append(old_shape[rest])
        strides.append(old_strides[rest])
    result = layout_of(tuple(shape), tuple(strides), layout.dtype)
    return result, offset, not (shape or has_ellipsis)


def _sliced(item: slice, size: int) -> tuple[int, int, int]:
    """The start, the length and the step."""
    if item.start is None and item.stop is None and item.step is None:
        return 0, size, 1
    try:
        start, stop, step = _indices(item, size)
    except (TypeError, ValueError) as error:
        kind = DTypeError if isinstance(error, TypeError) else ArgumentError
        raise kind(f"bad slice {item}: {error}") from None
    return start, max(stop - start, 0) if step == 1 else len(range(start, stop, step)), step


def _axes_taken(items: tuple[Any, ...]) -> int:
    return sum(item is not None and item is not ... for item in items)


def is_advanced(item: Any) -> bool:
    """Whether one part of a key is more than an integer, a slice, None or an ellipsis."""
    if type(item) in _BASIC or isinstance(item, np.integer):
        return False
    return isinstance(item, bool | np.bool_) or hasattr(item, "__len__")


def as_index(item: Any) -> int:
    try:
        return operator.index(item)
    except TypeError:
        raise IndexingError(
            "only integers, slices, `...`, None and arrays of integers or booleans are valid "
            f"indices, not {item!r}"
        ) from None
