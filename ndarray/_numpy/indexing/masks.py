"""Finds the true elements of masks. That needs a read, so a mask's storage remembers the result."""

from __future__ import annotations

import collections
import weakref

from ndarray._base import dtypes
from ndarray._base.counters import side_effects
from ndarray._core.array import NDArray
from ndarray._core.dispatch import functions
from ndarray._core.indirect import gather, numbered
from ndarray._core.opaque import empty_output, record
from ndarray._ir.opaque import COMPACT

MAX_KEPT_PLACES, KEPT_MASKS = 1 << 22, 2


class Counted:
    """The number of a mask's true elements. The latest masks have their flat indices too."""

    def __init__(self, count: int) -> None:
        self.count, self.was_used = count, False
        self.places: NDArray | None = None


_with_places: collections.deque[weakref.ref[Counted]] = collections.deque()


def _counted(mask: NDArray) -> Counted:
    storage, view = mask._storage, (mask._layout, mask._offset)
    writes, found = storage.writes, storage.recall(view)
    if found is None:
        storage.remember(view, found := Counted(int(functions["sum"](mask))), writes)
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
    """The values, or else the flat indices, at which a mask of the same shape is true.

    From a mask's second use on, values are gathered, since that fuses with what follows.
    """
    counted = _counted(mask)
    gathers = counted.was_used and 1 < counted.count <= MAX_KEPT_PLACES
    counted.was_used = True
    if gathers and values is not None and values._layout.c_contiguous:
        return gather(numbered(values.reshape(-1), _places(mask, counted)))
    return _compacted(mask, counted.count, values)
