"""`checkpoint`, which trades memory for time.

It submits a function's instructions again, and does not call the function again. So random draws,
branches and writes come out as they did, and Python's side effects happen once.
"""

from __future__ import annotations

import functools
from threading import get_ident
from typing import Any, NamedTuple, cast

from ndarray._autodiff.arguments import unmade
from ndarray._autodiff.history import History, histories
from ndarray._autodiff.listening import listening, note, noted
from ndarray._autodiff.saved import is_released, release
from ndarray._autodiff.windows import point, submit_again
from ndarray._base.layout import Ints, Layout
from ndarray._core.array import NDArray, new_array
from ndarray._core.devices import backends
from ndarray._core.dispatch import Function
from ndarray._core.recording.elementwise import converted
from ndarray._ir.instructions import Backend, Instruction, Storage
from ndarray._ir.listeners import Listener
from ndarray._ir.signature import ShapedSignature


class _Made(NamedTuple):
    """A storage that the function made."""

    backend: Backend
    layout: Layout


class _Region(Listener):
    """One call's instructions, with a number for each storage.

    Each of `_origins` is how to make that storage anew, or the array that keeps its earlier values.
    The storages that the function made have their numbers as notes.
    """

    def __init__(self, history: History) -> None:
        self._saver, self._thread = history.saver, get_ident()
        self._first_kept = len(history.saver.kept)
        self._instructions: list[tuple[ShapedSignature, tuple[Any, ...], Ints, Ints]] = []
        self._origins: list[_Made | NDArray | Storage] = []
        self._older: dict[Storage, int] = {}
        self._written: set[int] = set()
        self._released: list[tuple[NDArray, int]] = []
        self._can_repeat = True

    def hear_of_bypass(self) -> None:
        self._can_repeat = False

    def _known(self, storage: Storage) -> int | None:
        return self._older.get(storage, noted(storage, self))

    def hear(self, instruction: Instruction) -> Any:
        shaped, storages = instruction.shaped, instruction.storages
        if get_ident() != self._thread:
            self._can_repeat &= all(self._known(each) is None for each in instruction.outputs)
            return None
        is_foreign = any(
            each.leases or each.token.layout is None for each in storages if each.nbytes
        )
        self._can_repeat &= not (shaped.is_urgent or is_foreign or len(_own_histories()) > 1)
        if not self._can_repeat:
            return None
        numbers = tuple([self._number(each, n < shaped.outputs) for n, each in enumerate(storages)])
        self._written.update(numbers[: shaped.outputs])
        return shaped, instruction.scalars, numbers, instruction.offsets

    def finish(self, instruction: Instruction, heard: Any) -> None:
        self._instructions.append(heard)

    def _number(self, storage: Storage, is_output: bool) -> int:
        if (number := self._known(storage)) is not None:
            return number
        number, layout = len(self._origins), storage.token.layout
        is_new = storage.buffer is None and storage not in unmade  # earlier work was flushed
        if is_output and layout and is_new:
            note(storage, self, number)
            self._origins.append(_Made(storage.backend, layout))
        else:
            self._older[storage] = number
            kept = self._saver.keep_whole(storage)
            self._origins.append(storage if kept is None else kept)
        return number

    def end(self) -> None:
        """Let go of what was saved in the storages that the function made."""
        needed = set(map(id, self._origins))
        for reference in self._saver.kept[self._first_kept :] if self._can_repeat else ():
            array = reference()
            if array is not None and id(array) not in needed and not is_released(array):
                number = noted(array._storage, self)
                self._released += [] if number is None else [(array, number)]
        if not self._released:
            self._origins, self._instructions = [], []
        self._older.clear()
        self._saver.recomputed.clear()  # those may rest on what is about to go
        del self._saver  # which leads back here
        self.release(None)

    def release(self, _: object) -> None:
        for array, _ in self._released:
            release(array)

    def restore(self, _: object) -> None:
        """Compute the saved values again. Each other array goes after its last instruction."""
        wanted = {number for _, number in self._released}
        last = {n: place for place, each in enumerate(self._instructions) for n in each[2]}
        arrays: dict[int, Any] = {}
        for place, (shaped, scalars, numbers, offsets) in enumerate(self._instructions):
            arrays.update({n: self._again(n) for n in numbers if n not in arrays})
            storages = [getattr(arrays[n], "_storage", arrays[n]) for n in numbers]
            submit_again(shaped, scalars, [*zip(storages, offsets, strict=True)])
            for number in {n for n in numbers if last[n] == place} - wanted:
                del arrays[number]
        for array, number in self._released:
            point(array, arrays[number]._storage, array._layout, array._offset)

    def _again(self, number: int) -> NDArray | Storage:
        origin = self._origins[number]
        if isinstance(origin, _Made):
            return new_array(*origin)
        if isinstance(origin, NDArray) and number in self._written:
            return converted(origin, origin.dtype)
        return origin


def _own_histories() -> list[History]:
    return [each for each in histories() if each.thread == get_ident()]


def checkpoint(f: Function) -> Function:
    """`f`, but a gradient keeps only the arrays that it starts from, and repeats its work later.

    That saves memory and costs time. The recorded work is repeated and `f` is not called again, so
    random draws and branches come out the same. Under a second derivative everything is kept.

    Parameters
    ----------
    f : function
        Any function of arrays.

    Examples
    --------
    >>> @nd.checkpoint
    ... def block(x):
    ...     return nd.sin(nd.sin(x))
    >>> float(nd.grad(lambda x: block(block(x)))(0.0))
    1.0
    """

    @functools.wraps(f, updated=())
    def call(*args: Any, **options: Any) -> Any:
        own = _own_histories()
        if len(own) != 1 or own[0].is_paused:  # an outer gradient could not follow the repeat
            return f(*args, **options)
        for backend in list(backends.values()):
            backend.flush()
        region, steps = _Region(own[0]), own[0].steps
        steps.append(region.release)
        try:
            with listening(region):
                return f(*args, **options)
        finally:
            region.end()
            steps.append(region.restore)

    return cast(Function, call)
