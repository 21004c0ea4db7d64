"""Basic indexing: what integers, slices, None and an ellipsis do to a layout."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ndarray._base.layout import Layout, layout_of
from ndarray._base.table import Table
from ndarray.errors import ArgumentError, DTypeError, IndexingError

_BASIC = frozenset((int, slice, type(None), type(...)))
MAX_CODED_RANK, MAX_CODED_SIZE = 8, 1 << 40  # so that a code fits in 64 bits
_views = Table()


class Selected:
    """The layout and byte offset of `array[key]`, and whether that is a single element."""

    __slots__ = ("is_element", "layout", "offset")
    layout: Layout
    offset: int
    is_element: bool


def _selected(layout: Layout, offset: int, is_element: bool) -> Selected:
    selected = Selected.__new__(Selected)
    selected.layout, selected.offset, selected.is_element = layout, offset, is_element
    return selected


def select(layout: Layout, key: Any) -> Selected | None:
    """None if the key holds an array, a sequence or a boolean."""
    items = key if type(key) is tuple else (key,)
    count = layout.size
    if len(items) > MAX_CODED_RANK or not 0 < count < MAX_CODED_SIZE:
        return _select(layout, items)
    # With integers, None and slices of step 1 alone, the kinds of the items and the slices' lengths
    # decide the layout. They are the digits of `kinds` and `lengths`, under which it is kept.
    kinds, lengths, axis, offset = 1, 0, 0, 0
    for item in items:
        if item is None:
            kinds = kinds * 3
            continue
        if axis == len(layout.shape):
            return _select(layout, items)
        size, stride = layout.shape[axis], layout.strides[axis]
        if type(item) is int:
            start = _clamped(item)
            if not -size <= start < size:
                return _select(layout, items)
            kinds, start = kinds * 3 + 1, start + size if start < 0 else start
        elif type(item) is slice and _is_plain(item):
            span = item
            start, stop = _bound(span.start, 0, size), _bound(span.stop, size, size)
            kinds, lengths = kinds * 3 + 2, lengths * (size + 1) + max(stop - start, 0)
            start = start if stop > start else 0
        else:
            return _select(layout, items)
        axis, offset = axis + 1, offset + start * stride
    result = _views.get(layout.number, kinds, lengths)
    if result is None:
        found = _select(layout, items)
        assert found is not None
        result = _views.keep(layout.number, kinds, lengths, found.layout)
    return _selected(result, offset, not result.shape)


def _is_plain(item: slice) -> bool:
    return (
        item.step is None
        and (item.start is None or type(item.start) is int)
        and (item.stop is None or type(item.stop) is int)
    )


def _clamped(value: int) -> int:
    """Brought within 64 bits, but still beyond the ends of every axis if it was."""
    try:
        place = value
    except OverflowError:  # only when compiled, where `place` is a C integer
        place = MAX_CODED_SIZE if value > 0 else -MAX_CODED_SIZE
    return place


def _bound(value: int | None, missing: int, size: int) -> int:
    """A slice's start or stop, counted from the front."""
    if value is None:
        return missing
    place = _clamped(value)
    return min(place, size) if place >= 0 else max(place + size, 0)


def _select(layout: Layout, items: tuple[Any, ...]) -> Selected | None:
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
    return _selected(result, offset, not (shape or has_ellipsis))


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
