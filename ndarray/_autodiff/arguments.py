"""The copies of its arguments that a differentiated function gets.

With them an argument differs from the same array in a closure, and the caller's is never written.
A model's weights are only read, so a copy of a whole storage is put off: instructions read the
original in its place, until something writes to the copy or needs its memory.
"""

from __future__ import annotations

import functools

from ndarray._autodiff.saved import Recipe, Saver, note_recipe, version_of
from ndarray._autodiff.windows import instruction_of, point
from ndarray._base.layout import Layout, axis_order, dense
from ndarray._core.array import SCALAR, NDArray, new_array
from ndarray._core.recording.inference import copy_signature
from ndarray._ir.instructions import Instruction, Storage, new_instruction
from ndarray._ir.listeners import announce
from ndarray._ir.signature import ShapedSignature

unmade: dict[Storage, NDArray] = {}  # by a copy that is put off, the array that keeps its values


class Copies:
    """Those of one call. It holds the originals, so what follows cheaply from them is not saved."""

    def __init__(self, saver: Saver) -> None:
        self._saver = saver
        self._held: list[NDArray | None] = []
        self._storages: list[Storage] = []

    def of(self, array: NDArray) -> NDArray:
        like, source = array._layout, array._storage
        layout, shaped, recipe = _copying(like, array._offset)
        copy = new_array(source.backend, layout, array._flags & SCALAR)
        storage = copy._known_storage
        instruction = new_instruction(shaped, (), storage, 0)
        instruction.add(source, array._offset)
        self._held.append(whole := self._saver.keep_whole(source))
        if whole is not None and like is layout and 0 < like.nbytes == source.nbytes:
            announce(instruction, _put_off)
            unmade[storage] = whole
            self._storages.append(storage)
        else:
            source.backend.submit(instruction)
        note_recipe(instruction, recipe)
        return copy

    def end(self) -> None:
        """What was saved goes over to the originals. A copy that is still in use is made."""
        for storage in self._storages:
            with storage.backend.lock:
                if storage in unmade:
                    original = unmade[storage]._storage
                    for array in version_of(storage).arrays_in(storage):
                        point(array, original, array._layout, array._offset)
                        self._saver.keep(array)
                    if storage.is_dead():
                        del unmade[storage]
                    else:
                        make(storage)
        self._held.clear()


def _put_off(_: Instruction) -> None:
    """Takes the place of `submit`."""


@functools.lru_cache(1 << 10)
def _copying(like: Layout, offset: int) -> tuple[Layout, ShapedSignature, Recipe]:
    layout = dense(like.shape, like.dtype, axis_order("K", len(like.shape), like))
    shaped = copy_signature(like, layout, True)
    return layout, shaped, Recipe(shaped, (), (0, offset))


def make(storage: Storage) -> None:
    """If it is such a copy, give it its values now. To all who watch it, that is no write."""
    with storage.backend.lock:
        if storage in unmade:
            layout, submit = storage.token.layout, storage.backend.submit
            assert layout
            places = [(storage, 0), (_holder(storage), 0)]
            copy = instruction_of(copy_signature(layout, layout, True), (), places)
            watchers, writes, storage.watchers = storage.watchers, storage.writes, None
            try:
                getattr(submit, "unheard", submit)(copy)
                del unmade[storage]
            finally:
                storage.watchers, storage.writes = watchers, writes


def _holder(storage: Storage) -> Storage:
    while storage in unmade:
        storage = unmade[storage]._storage
    return storage


def redirected(instruction: Instruction) -> Instruction:
    """The instruction, reading the originals of the copies that it does not write."""
    for position in range(instruction.shaped.outputs):
        instruction.storage(position).warn_watchers()  # it may be an original
        if instruction.storage(position) in unmade:
            make(instruction.storage(position))
    found = new_instruction(
        instruction.shaped, instruction.scalars, instruction.storage(0), instruction.offset(0)
    )
    for position in range(1, instruction.count):
        found.add(_holder(instruction.storage(position)), instruction.offset(position))
    return found
