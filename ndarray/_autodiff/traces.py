"""Makes a backward pass cheap on a repeat, by submitting the instructions that it recorded before.

Those follow from its steps, and from the layouts and the aliasing of the arrays that it starts
from. So the second pass with the same ones is observed, and later ones take no steps.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable
from threading import get_ident
from typing import Any, cast

from ndarray._autodiff.calls import RuleStep
from ndarray._autodiff.listening import listening, note, noted
from ndarray._autodiff.saved import Forget, Recomputed
from ndarray._autodiff.steps import SavingStep, Step
from ndarray._autodiff.windows import array_over
from ndarray._base.cache import Cache
from ndarray._base.counters import side_effects
from ndarray._base.layout import Ints, Layout
from ndarray._base.settings import settings
from ndarray._core.array import NDArray, new_array
from ndarray._core.recording.tracing import UNTRACEABLE, Template, can_repeat
from ndarray._core.transfers import constant_in
from ndarray._ir.instructions import Backend, Instruction, Storage
from ndarray._ir.listeners import Listener, is_followed

# The slots and layouts of an instruction's new arrays, itself, and the slots that it uses last.
Entry = tuple[tuple[tuple[int, Any], ...], Template, Ints]

_traces: Cache[tuple[Any, ...], _Trace | str] = Cache(1 << 16)  # instructions and parts of keys
_seen: Cache[int, None] = Cache(1 << 12)  # the hashes of keys


def backward_pass(
    history: tuple[Any, ...],
    steps: list[Any],
    seeds: list[NDArray],
    take_steps: Callable[[], list[NDArray]],
) -> list[NDArray]:
    """What `take_steps` gives, which empties `steps` and `seeds`.

    `history` stands for the steps, for where the seeds are added, and for the results' layouts.
    """
    now = settings()
    if not (seeds and now.replay and now.fusion) or now.debug:
        return take_steps()
    backend, trace = seeds[0]._storage.backend, None
    with backend.lock:  # or another thread's write could move a saved array
        key = _Key(backend, [history, backend, now.tf32, now.autotune, not backend.capture()])
        parts = key.of(steps, seeds)
        found = UNTRACEABLE if parts is None else _traces.get(parts)
        if isinstance(found, _Trace):
            steps.clear()
            seeds.clear()
            return found.repeat(key.arrays)
        if found is None and hash(parts) in _seen:
            trace = _Trace(backend)
        elif found is None:
            _seen.keep(hash(parts), None)
    if trace is None or parts is None:
        key.arrays.clear()
        return take_steps()
    before = side_effects[0]
    with listening(trace):
        trace.start(key.arrays)
        results = take_steps()
    can_be_kept = side_effects[0] == before and trace.end(results)
    _traces.keep(parts, trace if can_be_kept else UNTRACEABLE, len(trace.entries) + len(parts))
    return results


class _Key:
    """All that decides a pass's instructions. `arrays` has one over each storage that it needs."""

    __slots__ = ("_backend", "_is_usual", "_numbers", "_parts", "arrays")

    def __init__(self, backend: Backend, parts: list[Any]) -> None:
        self._backend, self._parts, self._is_usual = backend, parts, True
        self._numbers: dict[Storage | Recomputed, int] = {}
        self.arrays: list[NDArray] = []

    def of(self, steps: list[Any], seeds: list[NDArray]) -> tuple[Any, ...] | None:
        """None if the pass may do anything, as a step by the user's own rule can."""
        for step in steps:
            if type(step) is SavingStep:
                for name, (holder, window) in step.saved.items():
                    self._parts.append((name, window))
                    self._add_holder(holder)
            elif type(step) is RuleStep and step.key is not None:
                self._parts.append(step.key)
                for array in step.saved:
                    self._add_holder(array)
                for storage in step.private:
                    self._add_holder(array_over(storage, cast("Layout", storage.token.layout)))
            elif type(step) is not Step and type(step) is not Forget:
                self._is_usual = False
                break
        for seed in seeds:
            self._add_holder(seed)
        self._numbers.clear()  # a storage holds its memory
        return tuple(self._parts) if self._is_usual else None

    def _add_holder(self, holder: Any) -> None:
        count = len(self._numbers)
        if type(holder) is Recomputed:
            self._parts.append(number := self._numbers.setdefault(holder, count))
            if number == count:
                self._parts.append(holder.recipe)
                for each in holder.inputs:
                    self._add_holder(each)
            return
        storage = holder._storage
        number = self._numbers.setdefault(storage, count)
        self._parts.append((number, holder._layout, holder._offset, holder._flags, storage.nbytes))
        if number == count:
            self.arrays.append(array_over(storage, holder._layout))
            is_foreign = storage.leases or storage.backend is not self._backend
            self._is_usual &= not (is_foreign or is_followed(storage))


class _Trace(Listener):
    """A pass's instructions. A storage has its number as its note, so none is held while it learns.

    The numbers are those of the key's arrays, and then of `_others`: the constants, None for the
    positions, and the layouts of the arrays that the pass makes.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend, self._thread, self._can_repeat = backend, get_ident(), True
        self._heard: list[Template] = []
        self.entries: list[Entry] = []
        self._others: list[NDArray | Layout | None] = []
        self._starts: list[int] = []
        self._given = 0
        self._constants: list[Any] = []  # the slots after the key's, as a repeat starts
        self._unused: list[int] = []
        self._results: list[tuple[int, Layout, int, int]] = []

    def start(self, arrays: list[NDArray]) -> None:
        """Number these, and let go of them."""
        with self._backend.lock:
            for number, array in enumerate(arrays):
                note(array._storage, self, number)
        self._given, self._starts = len(arrays), [0] * len(arrays)
        arrays.clear()

    def hear(self, instruction: Instruction) -> None:
        if get_ident() == self._thread and self._can_repeat:
            outputs, storages = instruction.shaped.outputs, instruction.storages
            numbers = [self._number(each, n < outputs) for n, each in enumerate(storages)]
            writes_own = all(map(self._is_made, numbers[:outputs]))
            self._can_repeat &= writes_own and can_repeat(instruction)
            self._heard.append(Template(instruction, numbers, self._starts))

    def _number(self, storage: Storage, is_output: bool) -> int:
        if (number := noted(storage, self)) is None:
            other: NDArray | Layout | None = None
            if storage is not self._backend.positions:
                is_new = is_output and storage.buffer is None and storage.backend is self._backend
                other = storage.token.layout if is_new else constant_in(storage)
                self._can_repeat &= other is not None
            note(storage, self, number := len(self._starts))
            self._others.append(other)
            self._starts.append(0)
        return number

    def _is_made(self, number: int) -> bool:
        return number >= self._given and type(self._others[number - self._given]) is Layout

    def end(self, results: list[NDArray]) -> bool:
        """Say whether the pass can be repeated."""
        numbers = [self._number(each._storage, False) for each in results]
        if not (self._can_repeat and all(map(self._is_made, numbers))):
            return False
        slots = self._allocate(numbers)
        for number, each in zip(numbers, results, strict=True):
            self._results.append((slots[number], each._layout, each._offset, each._flags))
        return True

    def _allocate(self, results: list[int]) -> dict[int, int]:
        """Give each array a slot from its first instruction to its last.

        Slots are used again, so a loop's entries are equal, and few enough for the CPU's cache.
        """
        last = {n: place for place, each in enumerate(self._heard) for n in each.numbers}
        last |= dict.fromkeys(results, len(self._heard))
        fixed = [n for n in range(len(self._starts)) if not self._is_made(n)]
        slots, free = {n: slot for slot, n in enumerate(fixed)}, list[int]()
        known: dict[object, Entry] = {}
        self._constants = [self._others[n - self._given] for n in fixed[self._given :]]
        self._unused = [n for n in range(self._given) if n not in last]
        for place, template in enumerate(self._heard):
            made, numbers = [], dict.fromkeys(template.numbers)
            for number in [n for n in numbers if n not in slots]:
                if not free:
                    free.append(self._given + len(self._constants))
                    self._constants.append(None)
                slots[number] = heapq.heappop(free)
                made.append((slots[number], self._others[number - self._given]))
            spent = tuple([slots[n] for n in numbers if last[n] == place])
            for slot in spent:
                heapq.heappush(free, slot)
            template.numbers = [slots[n] for n in template.numbers]
            entry = tuple(made), template, spent
            self.entries.append(known.setdefault((entry[0], template.key(), spent), entry))
        self._heard, self._others, self._starts = [], [], []
        return slots

    def repeat(self, arrays: list[Any]) -> list[NDArray]:
        """`arrays` are the key's, and each is dropped after its last instruction."""
        for slot in self._unused:
            arrays[slot] = None
        arrays += self._constants
        _submit_all(self._backend, self.entries, arrays)
        return [
            array_over(arrays[slot]._storage, layout, offset, flags)
            for slot, layout, offset, flags in self._results
        ]


def _submit_all(backend: Backend, entries: list[Entry], arrays: list[Any]) -> None:
    for made, template, spent in entries:
        for slot, layout in made:
            arrays[slot] = new_array(backend, layout)
        template.submit(backend, arrays)
        for slot in spent:
            arrays[slot] = None
