"""A device's pending instructions, in program order, and the flush that runs them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import groupby
from typing import Any

from ndarray._base.cache import Cache
from ndarray._base.counters import callers_line
from ndarray._base.layout import Ints
from ndarray._base.settings import settings
from ndarray._fusion.cuts import choose_cut
from ndarray._fusion.plan import Executable, Plan, Prepare, make_plan
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.structure import NumberedInstruction
from ndarray._ir.instructions import Instruction, OnStream, Storage
from ndarray.errors import Error, UnsupportedError

MAX_PENDING = 512
MAX_HELD_BYTES = 64 << 20  # of memory that only pending instructions keep alive

Summary = tuple[str, Ints, int]  # of a launch: its name, its shape and the bytes that it must move
Watcher = Callable[[str, Ints, int], AbstractContextManager[None]]
OnStreamBlock = Callable[[int | None, set[Storage], set[Storage]], AbstractContextManager[bool]]


class Tape:
    """`prepare` makes the steps of a new plan, and `compile` readies them all at once.

    Each of `watchers` is entered around every stage, and `log` too if the setting `debug` is on.
    They are given what `summarise` says of it. Once there `are_streams`, the instructions for each
    stream are launched within `on_stream`, which says whether outputs may take inputs' memory.
    """

    def __init__(
        self,
        prepare: Prepare,
        compile: Callable[[list[Executable]], None],
        summarise: Callable[[Plan, KernelSpec, Executable], Summary],
        log: Watcher,
        device: str,
        on_stream: OnStreamBlock,
        faults: Any,
    ) -> None:
        self.pending: list[Instruction] = []
        self.lock = threading.RLock()
        self.watchers: list[Watcher] = []
        self._prepare, self._compile = prepare, compile
        self._summarise, self._log = summarise, log
        self._plans: Cache[tuple[Any, ...], Plan] = Cache(1 << 15)
        self._lone_steps: Cache[tuple[Any, ...], Executable] = Cache(1 << 12)
        self._device, self._on_stream, self.are_streams = device, on_stream, False
        self._running, self._faults = False, faults
        # After a failure: how many instructions the run left at the front of the tape, and how
        # many of those, first, belong to the stage that failed.
        self._left = self._failed = 0
        self._arrived = 0

    def record(self, instruction: Instruction) -> None:
        """Append an instruction. If this raises, the instruction has no effect.

        Appending is atomic and needs no lock: a flush works only on the front of the tape.
        """
        if len(self.pending) >= MAX_PENDING:
            self._make_room()
        now = settings()
        if now.streams or now.debug:
            instruction = self._annotated(instruction)
        for storage in instruction[1]:
            if storage.leases:
                if not (now.fuses_shared and now.fusion):
                    return self._run_now(instruction)
                return self._defer_shared(instruction)
        if not now.fusion:
            return self._run_now(instruction)
        return self.pending.append(instruction)

    def _annotated(self, instruction: Instruction) -> Instruction:
        now = settings()
        if now.debug and instruction[0].signature.fresh:
            instruction[1][0].origin = callers_line()
        stream = now.streams.get(self._device)
        if stream is not None:
            self.are_streams = True
        return _for_stream(instruction, stream)

    def discard(self, stream: int) -> None:
        """Drop what is pending for a stream."""
        with self.lock:
            end = len(self.pending)
            self.pending[:end] = [each for each in self.pending[:end] if _stream(each) != stream]

    def forget_plans(self) -> None:
        self._plans.clear()
        self._lone_steps.clear()

    def flush_if_idle(self) -> None:
        """Launch what can be, unless a flush is under way. Failures wait for their readers."""
        if not self._running:
            with suppress(Error):
                self.flush()

    def flush(self, wanted: Storage | None = None, may_write: bool = False) -> None:
        """Launch all that is pending.

        Work that fails stays on the tape with what depends on it, and the rest still runs. The
        error is raised unless a storage is `wanted`, and that work neither writes it nor, if the
        caller `may_write` it, reads it.
        """
        with self.lock:
            if self.pending:
                try:
                    if len(self.pending) > 1 or self.are_streams or not self._run_alone():
                        self._run(len(self.pending))
                except Exception as error:
                    before, unwritten = len(self.pending), self._run_unaffected()
                    if isinstance(error, MemoryError) and len(self.pending) < before:
                        self.flush(wanted, may_write)  # what has just run may have freed enough
                    elif wanted is None or wanted in (
                        _storages(self.pending) if may_write else unwritten
                    ):
                        raise

    def make_way(self, arriving: Storage) -> None:
        """Note that a new storage is about to get memory, and flush if that frees much memory."""
        self._arrived += arriving.nbytes
        if self._arrived >= MAX_HELD_BYTES // 2:
            self._arrived = 0
            with self.lock:
                held = {s for s in _storages(self.pending[:]) if s.buffer and s.is_dead()}
                if sum(storage.nbytes for storage in held) > MAX_HELD_BYTES:
                    self.flush(arriving)

    @contextmanager
    def watched(self, name: str, shape: Ints, nbytes: int) -> Iterator[None]:
        """Show the watchers the launches of the block."""
        with ExitStack() as stack:
            for watcher in [self._log] * settings().debug + self.watchers:
                stack.enter_context(watcher(name, shape, nbytes))
            yield

    def preview(self) -> tuple[Plan, list[Storage]]:
        """The plan that a flush would run now, and the storages in its slots."""
        with self.lock:
            batch = self.pending[:]
            storages = list(dict.fromkeys(s for each in batch for s in each[1]))
            dead = [storage.is_dead() for storage in storages]
            slots = {storage: slot for slot, storage in enumerate(storages)}
            return make_plan(_numbered(batch, slots), dead, self._prepare), storages

    def _run_now(self, instruction: Instruction) -> None:
        shaped, (output, *_), _, _ = instruction
        with self.lock:
            try:
                self.pending.append(instruction)
                self.flush(output)
            except BaseException:
                for number, (left, storages, _, _) in reversed(list(enumerate(self.pending))):
                    if left is shaped and storages[0] is output:
                        del self.pending[number]
                        break
                raise

    def _defer_shared(self, instruction: Instruction) -> None:
        """The planner takes two storages to be apart, which two imports may not be."""
        with self.lock:
            batch = [*self.pending, instruction]
            shared = {storage for storage in _storages(batch) if storage.leases}
            written = shared.intersection(storages[0] for _, storages, _, _ in batch)
            if any(a is not b and a.overlaps(b) for a in written for b in shared):
                self.flush()
                self._run_now(instruction)
            else:
                self.pending.append(instruction)

    def _make_room(self) -> None:
        with self.lock:
            if len(self.pending) >= MAX_PENDING and not self._running:
                try:
                    self._run(choose_cut(self.pending[:]))
                except Exception:
                    self._run_unaffected()
                    if len(self.pending) >= MAX_PENDING:
                        raise

    def _run_alone(self) -> bool:
        """Run a lone instruction on live arrays, and say whether it was such a one.

        Which of its arrays share a storage does not matter, so its plan needs no key to be built.
        """
        shaped, storages, offsets, scalars = self.pending[0]
        for storage in storages:
            if storage.is_dead():
                return False
        if self._running or self.watchers or settings().debug:
            return False
        self._left = self._failed = 1
        if self._faults.exist:
            self._faults.trace(self.pending[:1])
        step = self._lone_steps.get((shaped, offsets))
        if step is None:
            if 0 in shaped.shape:
                return False
            alone = shaped, tuple(range(len(storages))), offsets, tuple(range(len(scalars)))
            ((_, step, _),) = make_plan([alone], [False] * len(storages), self._prepare).stages
            self._lone_steps.keep((shaped, offsets), step)
        done: list[Any] = []
        try:
            self._running = True
            step.run(storages, scalars, done)
        finally:
            self._running = False
            if done:
                del self.pending[0]
                self._left = self._failed = 0
        return True

    def _run(self, length: int) -> None:
        """Run the first `length` instructions."""
        if self._running:
            raise UnsupportedError("a finalizer or a callback read an array in mid-flush")
        if not self.are_streams:
            return self._run_together(length, True)
        for stream, group in [(s, [*run]) for s, run in groupby(self.pending[:length], _stream)]:
            length -= len(group)
            self._left = self._failed = len(group)
            try:
                written = {storages[0] for _, storages, _, _ in group}
                with self._on_stream(stream, _storages(group), written) as may_donate:
                    self._run_together(len(group), may_donate)
            except BaseException:
                self._left += length
                raise
        return None

    def _run_together(self, length: int, may_donate: bool) -> None:
        pending = self.pending
        self._left = self._failed = length
        batch = pending[:length]
        if self._faults.exist:
            self._faults.trace(batch)
        slots: dict[Storage, int] = {}
        key: list[Any] = []
        scalars: list[bytes] = []
        for shaped, used, offsets, values in batch:
            key += shaped, offsets
            for storage in used:
                key.append(slots.setdefault(storage, len(slots)))
            scalars += values
        for storage in slots:
            key.append(storage.is_dead())
        if len(pending) > length:  # looked at second, as another thread may record and then drop
            for storage in slots.keys() & _storages(pending[length:]):
                key[slots[storage] - len(slots)] = False
        storages = [*slots]
        done: list[Any] = []
        plan = None
        try:
            self._running = True
            plan = self._plans.get(tuple(key)) or self._new_plan(key, batch, slots)
            for slot in plan.spares:
                storages.append(Storage(storages[slot].backend, storages[slot].nbytes))
            for slot in plan.unused:
                storages[slot].buffer = None
            for stage, step, donations in plan.stages:
                for old, new in donations if may_donate else ():
                    if storages[old].nbytes == storages[new].nbytes:
                        storages[new].buffer = storages[old].buffer
                if self.watchers or settings().debug:
                    with self.watched(*self._summarise(plan, stage.kernel, step)):
                        step.run(storages, scalars, done)
                else:
                    step.run(storages, scalars, done)
                for slot in stage.last_used:
                    storages[slot].buffer = None
            self._running = False
            del pending[:length]
        except BaseException:
            self._running = False
            if plan and len(storages) == len(slots) + len(plan.spares):
                left = self._unfinished(plan, len(done), storages, scalars)
                pending[:length] = [_for_stream(each, _stream(batch[0])) for each in left]
            raise

    def _new_plan(
        self, key: list[Any], batch: list[Instruction], slots: dict[Storage, int]
    ) -> Plan:
        plan = make_plan(_numbered(batch, slots), key[-len(slots) :], self._prepare)
        self._compile([step for _, step, _ in plan.stages])
        return self._plans.keep(tuple(key), plan, len(batch))

    def _unfinished(
        self, plan: Plan, finished: int, storages: list[Storage], scalars: list[bytes]
    ) -> list[Instruction]:
        """The instructions of the stages that did not run, those of the failed one first."""
        stages = plan.stages[finished:]
        self._failed = len(stages[0].stage.kernel.statements) if stages else 0
        for _, new in stages[0].donations if stages else ():
            storages[new].buffer = None
        left = [
            plan.instructions[statement]
            for stage, _, _ in stages
            for statement in stage.kernel.statements
        ]
        self._left = len(left)
        return [
            (shaped, tuple(storages[n] for n in slots), offsets, tuple(scalars[n] for n in numbers))
            for shaped, slots, offsets, numbers in left
        ]

    def _run_unaffected(self) -> set[Storage]:
        """After a failure, run what does not depend on it. Returns the storages left unwritten."""
        end = len(self.pending)
        while not self._running:
            free, stuck, read, written = [], [], set[Storage](), set[Storage]()
            for number, instruction in enumerate(self.pending[:end]):
                output, *inputs = storages = instruction[1]
                if number < self._failed or output in read or not written.isdisjoint(storages):
                    stuck.append(instruction)
                    written.add(output)
                    read.update(inputs)
                else:
                    free.append(instruction)
            self.pending[:end] = free + stuck
            try:
                if free:
                    self._run(len(free))
                break
            except Exception:  # this stays on the tape too, and raises when it is needed
                end = self._left
        return {instruction[1][0] for instruction in self.pending}


def _stream(instruction: Instruction) -> int | None:
    return getattr(instruction, "stream", None)


def _for_stream(instruction: Instruction, stream: int | None) -> Any:
    if stream is None:
        return instruction
    tagged = OnStream(instruction)
    tagged.stream = stream
    return tagged


def _storages(instructions: Sequence[Instruction]) -> set[Storage]:
    return {storage for instruction in instructions for storage in instruction[1]}


def _numbered(
    instructions: Sequence[Instruction], slots: dict[Storage, int]
) -> list[NumberedInstruction]:
    """The instructions that have any elements to compute, with numbers in place of things."""
    numbered, slot, first = [], slots.__getitem__, 0
    for shaped, used, offsets, values in instructions:
        end = first + len(values)
        if 0 not in shaped.shape:
            numbered.append(
                (
                    shaped,
                    tuple(map(slot, used)),
                    offsets,
                    tuple(range(first, end)) if values else (),
                )
            )
        first = end
    return numbered
