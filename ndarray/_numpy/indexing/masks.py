"""Selects by masks. Counting one needs a read, so its storage remembers the result."""

from __future__ import annotations

import collections
import weakref
from typing import Any

from ndarray._base import dtypes
from ndarray._base.counters import side_effects
from ndarray._base.layout import dense
from ndarray._core.array import NDArray
from ndarray._core.dispatch import functions
from ndarray._core.recording.elementwise import converted
from ndarray._core.recording.indirect import Slices, gather, scatter
from ndarray._core.recording.opaque import empty_output, record
from ndarray._ir.opaque import COMPACT

MAX_GATHERED_AT_ONCE, MAX_KEPT_PLACES = 1 << 18, 1 << 22  # true elements
KEPT_MASKS = 2


class Counted:
    """The number of a mask's true elements. The latest masks have their flat indices too."""

    def __init__(self, count: int) -> None:
        self.count, self.was_used = count, False
        self.places: NDArray | None = None


_with_places: collections.deque[weakref.ref[Counted]] = collections.deque()


def _recalled(mask: NDArray) -> Counted | None:
    """A graph's mask may change between its replays."""
    storage, backend = mask._storage, mask._storage.backend
    is_reliable = backend.is_accelerator and not backend.capture()
    return storage.recall((mask._layout, mask._offset)) if is_reliable else None


def was_counted(mask: NDArray) -> bool:
    return _recalled(mask) is not None


def _counted(mask: NDArray) -> Counted:
    writes, found = mask._storage.writes, _recalled(mask)
    if found is None:
        found = Counted(int(functions["sum"](mask)))
        mask._storage.remember((mask._layout, mask._offset), found, writes)
    side_effects[0] += 1
    return found


def _compacted(mask: NDArray, count: int, values: NDArray | None) -> NDArray:
    result = empty_output(mask, (count,), dtypes.INT64 if values is None else values.dtype)
    if count:
        record(COMPACT, mask, values, result)
    return result


def _places(mask: NDArray, counted: Counted) -> NDArray:
    places = counted.places
    if places is None:
        places = _compacted(mask, counted.count, None)
        if counted.count <= MAX_KEPT_PLACES:
            counted.places = places
            _with_places.append(weakref.ref(counted))
            if len(_with_places) > KEPT_MASKS and (oldest := _with_places.popleft()()):
                oldest.places = None
    return places


def true_places(mask: NDArray) -> NDArray:
    """The flat indices of the true elements, in an array that must never reach a user."""
    return _places(mask, _counted(mask))


def packed(mask: NDArray, values: NDArray | None = None) -> NDArray:
    """The values, or else the flat indices, at which a mask of the same shape is true."""
    return _compacted(mask, _counted(mask).count, values)


def _rows(array: NDArray, rank: int, places: NDArray) -> Slices:
    """The slices at flat indices into the first `rank` axes."""
    row = dense(array.shape[rank:], array.dtype)
    start = array._offset // array.itemsize
    return Slices(array, row, start, row.size, places, array.size // row.size)


def chosen(array: NDArray, mask: NDArray) -> NDArray:
    """`array[mask]`, for a mask over its first axes.

    A gather fuses with what follows, but needs the indices. They repay their cost if the mask is
    small, or is used again.
    """
    counted = _counted(mask)
    is_first, counted.was_used = not counted.was_used, True
    is_dear = counted.count > (MAX_GATHERED_AT_ONCE if is_first else MAX_KEPT_PLACES)
    is_ordered = array._layout.c_contiguous
    if mask.ndim == array.ndim and (is_dear or not is_ordered):
        return _compacted(mask, counted.count, array)
    array = array if is_ordered else converted(array, array.dtype, "C")
    return gather(_rows(array, mask.ndim, _places(mask, counted)), order="C")


def assign_chosen(array: NDArray, mask: NDArray, values: Any) -> bool:
    """`array[mask] = values` for a mask over the first axes in C order, if they fit exactly."""
    backend, rank = array._storage.backend, mask.ndim
    if type(values) is not NDArray or values._storage.backend is not backend:
        return False
    if values.dtype != array.dtype or values.shape[1:] != array.shape[rank:] or values.size < 2:
        return False
    if len(values) == 1 or len(values) != (counted := _counted(mask)).count:
        return False
    scatter(_rows(array, rank, _places(mask, counted)), values)
    return True
