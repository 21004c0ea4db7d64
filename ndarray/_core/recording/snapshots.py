"""An array's values at one moment, which are copied only if the array is about to change."""

from __future__ import annotations

import weakref

from ndarray._base.layout import Layout, axis_order, dense
from ndarray._base.lifetimes import new_sentinel
from ndarray._core.array import NDArray, new_array, view_of
from ndarray._core.recording.inference import copy_signature
from ndarray._ir.instructions import Storage, new_instruction


class _Watcher:
    """The storage holds this, so it must not hold the storage."""

    def __init__(self, layout: Layout, offset: int, sentinel: object) -> None:
        self._layout, self._offset, self.owner = layout, offset, weakref.ref(sentinel)
        self.copy: NDArray | None = None

    def __call__(self, storage: Storage) -> None:
        if self.owner() is not None:
            layout = self._layout
            order = axis_order("K", len(layout.shape), layout)
            copy = new_array(storage.backend, dense(layout.shape, layout.dtype, order))
            shaped = copy_signature(layout, copy._layout, True)
            instruction = new_instruction(shaped, (), copy._storage, 0)
            instruction.add(storage, self._offset)
            storage.backend.submit(instruction)
            self.copy = copy


class Snapshot:
    """Of an array on an accelerator that no other library shares.

    Use `array` only under the back end's lock, or another thread's write could come first.
    """

    def __init__(self, array: NDArray) -> None:
        self._view = view_of(array, array._layout)
        layout, storage = self._view._known_layout, self._view._known_storage
        self._sentinel, self.rank = new_sentinel(), len(layout.shape)
        self._watcher = _Watcher(layout, self._view._offset, self._sentinel)
        with storage.backend.lock:
            others = [each for each in storage.watchers or () if each.owner() is not None]
            storage.watchers = [*others, self._watcher]

    @property
    def array(self) -> NDArray:
        return self._view if self._watcher.copy is None else self._watcher.copy

    def holds(self, other: NDArray) -> bool:
        """Whether `other` is known to have these values."""
        array = self.array
        if other._layout is not array._layout or other._offset != array._offset:
            return False
        storage = array._storage
        return other._storage is storage or storage.backend.hold_same_values(
            other._storage, storage
        )
