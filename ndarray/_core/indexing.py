"""Basic indexing: what integers, slices, None and an ellipsis do to a layout."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ndarray._base.cache import Cache
from ndarray._base.layout import Layout, layout_of
from ndarray.errors import ArgumentError, DTypeError, IndexingError

_BASIC = frozenset((int, slice, type(None), type(...)))
MAX_CODED_RANK, MAX_CODED_SIZE = 8, 1 << 40  # so that a code fits in 64 bits
_views: Cache[tuple[Layout, int, int], Layout] = Cache(1 << 15)
_find_view = _views.get


def select(layout: Layout, key: Any) -> tuple[Layout, int, bool] | None:
    """The layout and byte offset of `array[key]`, and whether that is a single element.

    None if the key holds an array, a sequence or a boolean.
    """
    items = key if type(key) is tuple else (key,)
    if (
        not len(items) <= len(layout.shape) <= MAX_CODED_RANK
        or not 0 < layout.size < MAX_CODED_SIZE
    ):
        return _select(layout, items)
    # With integers and slices of step 1 alone, the lengths decide the layout. They are the digits
    # of `code`, under which it is kept.
    code, offset = 0, 0
    for axis in range(len(items)):
        item, size = items[axis], layout.shape[axis]
        if type(item) is int and -size <= item < size:
            start, digit = _bound(item, 0, size), 1
        elif type(item) is slice and _is_plain(item):
            span = item
            start, stop = _bound(span.start, 0, size), _bound(span.stop, size, size)
            digit = max(stop - start, 0) + 2
            start = start if stop > start else 0
        else:
            return _select(layout, items)
        stride = layout.strides[axis]
        code, offset = code * (size + 3) + digit, offset + start * stride
    known = layout, len(items), code
    result = _find_view(known)
    if result is None:
        result = _views.keep(known, _select(layout, items)[0])  # type: ignore[index]
    return result, offset, not result.shape


def _is_plain(item: slice) -> bool:
    return (
        item.step is None
        and (item.start is None or type(item.start) is int)
        and (item.stop is None or type(item.stop) is int)
    )


def _bound(value: int | None, missing: int, size: int) -> int:
    """A slice's start or stop, counted from the front."""
    if value is None:
        return missing
    if not -MAX_CODED_SIZE < value < MAX_CODED_SIZE:
        return size if value > 0 else 0
    place = value
    return min(place, size) if place >= 0 else max(place + size, 0)


def _select(layout: Layout, items: tuple[Any, ...]) -> tuple[Layout, int, bool] | None:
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
            try:
                start, stop, step = item.indices(old_shape[axis])
            except (TypeError, ValueError) as error:
                kind = DTypeError if isinstance(error, TypeError) else ArgumentError
                raise kind(f"bad slice {item}: {error}") from None
            length = len(range(start, stop, step))
            shape.append(length)
            strides.append(old_strides[axis] * step if length > 1 else old_strides[axis])
            if length:
                offset += start * old_strides[axis]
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
