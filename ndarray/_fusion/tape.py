"""A device's pending instructions, in program order, and the flush that runs them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, Protocol

from ndarray._base.cache import Cache
from ndarray._base.callers import Origin, callers_line, callers_origin
from ndarray._base.layout import Ints
from ndarray._base.settings import settings
from ndarray._fusion.cuts import choose_cut
from ndarray._fusion.plan import Executable, Plan, PlannedStage, make_plan
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.structure import NumberedInstruction
from ndarray._fusion.summaries import Summary, Watcher, log_launch, summarise
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.signature import ShapedSignature
from ndarray.errors import Error, UnsupportedError

MAX_PENDING = 512
MAX_HELD_BYTES = 64 << 20  # of memory that only pending instructions keep alive


class Executor(Protocol):
    """What a tape needs of its back end."""

    name: str
    faults: Any  # while any `exist`, its `trace` is shown each instruction that is about to run

    def prepare(
        self, kernel: KernelSpec, shaped: ShapedSignature, offsets: list[int], strides: list[Ints]
    ) -> Executable:
        """Fit a kernel to its sizes, and to each operand's offset and strides."""

    def compile(self, executables: list[Any]) -> None:
        """Make those of a new plan ready, all at once."""

    def on_stream(
        self, stream: int | None, used: set[Storage], written: set[Storage]
    ) -> AbstractContextManager[bool]:
        """A block whose launches go to a stream. It says whether inputs may donate their memory."""


class Tape:
    """Each of `watchers` is entered around every stage of a plan.

    `locate` finds the line that is recording. `has_streams` is set once a second stream is used.
    """

    def __init__(self, executor: Executor) -> None:
        self.pending: list[Instruction] = []
        self.lock = threading.RLock()
        self.watchers: list[Watcher] = []
        self.locate: Callable[[int], Origin] = callers_origin
        self.has_streams = False
        self._executor = executor
        self._plans: Cache[tuple[Any, ...], Plan] = Cache(1 << 15)
        self._lone_executables: Cache[tuple[Any, ...], Executable] = Cache(1 << 12)
        self._is_running = False
        # After a failure: how many instructions the run left at the front of the tape, and how
        # many of those, first, belong to the stage that failed.
        self._left = self._failed = 0
        self._uploaded_bytes = 0

    def record(
        self,
        shaped: ShapedSignature,
        storages: tuple[Storage, ...],
        offsets: Ints,
        scalars: tuple[Any, ...],
    ) -> None:
        """Append an instruction. If this raises, the instruction has no effect.

        Appending is atomic and needs no lock: a flush works only on the front of the tape.
        """
        if len(self.pending) >= MAX_PENDING:
            self._make_room()
        instruction = Instruction(shaped, storages, offsets, scalars, self.locate(3))
        now = settings()
        if now.streams or now.debug:
            self._annotate(instruction)
        if not now.fusion or shaped.signature.is_urgent:
            return self._run_now(instruction)
        for storage in storages:
            if storage.leases:
                return (self._defer_shared if now.fuses_shared else self._run_now)(instruction)
        return self.pending.append(instruction)

    def _annotate(self, instruction: Instruction) -> None:
        now = settings()
        for storage in instruction.outputs if now.debug else ():
            if not storage.buffer and not hasattr(storage, "origin"):
                storage.origin = callers_line()
        instruction.stream = now.streams.get(self._executor.name)
        self.has_streams |= instruction.stream is not None

    def discard(self, stream: int) -> None:
        """Drop what is pending for a stream."""
        with self.lock:
            end = len(self.pending)
            self.pending[:end] = [each for each in self.pending[:end] if each.stream != stream]

    def forget_plans(self) -> None:
        self._plans.clear()
        self._lone_executables.clear()

    def flush_if_idle(self) -> None:
        """Launch what can be, unless a flush is under way. Failures wait for their readers."""
        if not self._is_running:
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
                    if len(self.pending) > 1 or self.has_streams or not self._run_alone():
                        self._run(len(self.pending))
                except Exception as error:
                    before = len(self.pending)
                    self._run_unaffected()
                    affected = _storages if may_write else _outputs
                    if isinstance(error, MemoryError) and len(self.pending) < before:
                        self.flush(wanted, may_write)  # what has just run may have freed enough
                    elif wanted is None or wanted in affected(self.pending):
                        raise

    def make_way(self, arriving: Storage) -> None:
        """Note that a new storage is about to get memory, and flush if that frees much memory."""
        self._uploaded_bytes += arriving.nbytes
        if self._uploaded_bytes >= MAX_HELD_BYTES // 2:
            self._uploaded_bytes = 0
            with self.lock:
                held = [s for s in _storages(self.pending[:]) if s.buffer and s.is_dead()]
                if sum(storage.nbytes for storage in held) > MAX_HELD_BYTES:
                    self.flush(arriving)

    def preview(self) -> tuple[Plan, list[Storage], list[Summary]]:
        """The plan that a flush would run now, the storages in its slots, and its stages."""
        with self.lock:
            batch = self.pending[:]
            storages = list(dict.fromkeys(s for each in batch for s in each.storages))
            dead = [storage.is_dead() for storage in storages]
            slots = {storage: slot for slot, storage in enumerate(storages)}
            plan = make_plan(_numbered(batch, slots), dead, self._executor.prepare)
            return plan, storages, [summarise(plan, stage, batch) for stage in plan.stages]

    def _run_now(self, instruction: Instruction) -> None:
        """Run it with all before it, and take it off the tape again if that fails."""
        output = instruction.storages[0]
        with self.lock:
            try:
                self.pending.append(instruction)
                self.flush(output)
            except BaseException:
                for number, left in reversed(list(enumerate(self.pending))):
                    if left.shaped is instruction.shaped and left.storages[0] is output:
                        del self.pending[number]
                        break
                raise

    def _defer_shared(self, instruction: Instruction) -> None:
        """The planner takes two storages to be apart, which two imports may not be."""
        with self.lock:
            batch = [*self.pending, instruction]
            shared = {storage for storage in _storages(batch) if storage.leases}
            if any(a is not b and a.overlaps(b) for a in shared & _outputs(batch) for b in shared):
                self.flush()
                self._run_now(instruction)
            else:
                self.pending.append(instruction)

    def _make_room(self) -> None:
        with self.lock:
            if len(self.pending) >= MAX_PENDING and not self._is_running:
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
        instruction = self.pending[0]
        storages, key = instruction.storages, (instruction.shaped, instruction.offsets)
        for storage in storages:
            if storage.is_dead():
                return False
        if self._is_running or self.watchers or settings().debug:
            return False
        self._left = self._failed = 1
        executable = self._lone_executables.get(key)
        if executable is None:
            if 0 in instruction.shaped.shape:
                return False
            (alone,) = _numbered([instruction], dict.fromkeys(storages, 0))
            apart = alone._replace(slots=tuple(range(len(storages))))
            (stage,) = make_plan([apart], [False] * len(storages), self._executor.prepare).stages
            executable = self._lone_executables.keep(key, stage.executable)
        if self._executor.faults.exist:
            self._executor.faults.trace([instruction])
        done: list[Any] = []
        try:
            self._is_running = True
            executable.run(storages, instruction.scalars, done)
        finally:
            self._is_running = False
            if done:
                del self.pending[0]
                self._left = self._failed = 0
        return True

    def _run(self, length: int) -> None:
        """Run the first `length` instructions, each stretch of one stream by itself."""
        if self._is_running:
            raise UnsupportedError("a finalizer or a callback read an array in mid-flush")
        if not self.has_streams:
            return self._run_together(length, True)
        stretches = groupby(self.pending[:length], attrgetter("stream"))
        for stream, batch in [(stream, list(run)) for stream, run in stretches]:
            length -= len(batch)
            self._left = self._failed = len(batch)
            try:
                with self._executor.on_stream(stream, _storages(batch), _outputs(batch)) as donates:
                    self._run_together(len(batch), donates)
            except BaseException:
                self._left += length
                raise
        return None

    def _run_together(self, length: int, may_donate: bool) -> None:
        self._left = self._failed = length
        batch = self.pending[:length]
        if self._executor.faults.exist:
            self._executor.faults.trace(batch)
        key, slots, scalars = self._describe(batch)
        storages = [*slots]
        done: list[Any] = []
        plan = None
        try:
            self._is_running = True
            plan = self._plans.get(key) or self._new_plan(key, batch, slots)
            for slot in plan.spares:
                storages.append(Storage(storages[slot].backend, storages[slot].nbytes))
            for slot in plan.unused:
                storages[slot].buffer = None
            is_watched = self.watchers or settings().debug
            for stage in plan.stages:
                for old, new in stage.donations if may_donate else ():
                    if storages[old].nbytes == storages[new].nbytes:
                        storages[new].buffer = storages[old].buffer
                if is_watched:
                    with self._watching(plan, stage, batch):
                        stage.executable.run(storages, scalars, done)
                else:
                    stage.executable.run(storages, scalars, done)
                for slot in stage.last_used:
                    storages[slot].buffer = None
            self._is_running = False
            del self.pending[:length]
        except BaseException:
            self._is_running = False
            if plan and len(storages) == len(slots) + len(plan.spares):
                stages = plan.stages[len(done) :]
                self.pending[:length] = self._unfinished(plan, stages, batch, storages, scalars)
            raise

    def _describe(
        self, batch: list[Instruction]
    ) -> tuple[tuple[Any, ...], dict[Storage, int], list[Any]]:
        """The key of a plan, which ends by saying which slots are dead; the slots; the scalars."""
        slots: dict[Storage, int] = {}
        key: list[Any] = []
        scalars: list[Any] = []
        for instruction in batch:
            key += instruction.shaped, instruction.offsets
            for storage in instruction.storages:
                key.append(slots.setdefault(storage, len(slots)))
            scalars += instruction.scalars
        for storage in slots:
            key.append(storage.is_dead())
        # Later instructions are looked at second, as another thread may record and then drop.
        if len(self.pending) > len(batch):
            for storage in slots.keys() & _storages(self.pending[len(batch) :]):
                key[slots[storage] - len(slots)] = False
        return tuple(key), slots, scalars

    def _new_plan(
        self, key: tuple[Any, ...], batch: list[Instruction], slots: dict[Storage, int]
    ) -> Plan:
        dead = list(key[-len(slots) :])
        plan = make_plan(_numbered(batch, slots), dead, self._executor.prepare)
        self._executor.compile([stage.executable for stage in plan.stages])
        return self._plans.keep(key, plan, len(batch))

    def _watching(self, plan: Plan, stage: PlannedStage, batch: list[Instruction]) -> ExitStack:
        summary = summarise(plan, stage, batch)
        with ExitStack() as stack:
            for watcher in [log_launch] * settings().debug + self.watchers:
                stack.enter_context(watcher(summary))
            return stack.pop_all()

    def _unfinished(
        self,
        plan: Plan,
        stages: list[PlannedStage],
        batch: list[Instruction],
        storages: list[Storage],
        scalars: list[Any],
    ) -> list[Instruction]:
        """The instructions of the stages that did not run, those of the failed one first."""
        self._failed = len(stages[0].kernel.statements) if stages else 0
        for _, new in stages[0].donations if stages else ():
            storages[new].buffer = None
        left = []
        for number in (number for stage in stages for number in stage.kernel.statements):
            shaped, slots, offsets, numbers, sources = plan.instructions[number]
            own = tuple(storages[n] for n in slots), offsets, tuple(scalars[n] for n in numbers)
            left.append(Instruction(shaped, *own, batch[sources[0]].origin, batch[0].stream))
        self._left = len(left)
        return left

    def _run_unaffected(self) -> None:
        """After a failure, run what does not depend on it."""
        end = len(self.pending)
        while not self._is_running:
            free, stuck, used, written = [], [], set[Storage](), set[Storage]()
            for number, each in enumerate(self.pending[:end]):
                is_apart = used.isdisjoint(each.outputs) and written.isdisjoint(each.storages)
                if is_apart and number >= self._failed:
                    free.append(each)
                else:
                    stuck.append(each)
                    written.update(each.outputs)
                    used.update(each.storages)
            self.pending[:end] = free + stuck
            try:
                if free:
                    self._run(len(free))
                break
            except Exception:  # this stays on the tape too, and raises when it is needed
                end = self._left


def _storages(instructions: Iterable[Instruction]) -> set[Storage]:
    return {storage for instruction in instructions for storage in instruction.storages}


def _outputs(instructions: Iterable[Instruction]) -> set[Storage]:
    return {storage for instruction in instructions for storage in instruction.outputs}


def _numbered(
    instructions: Sequence[Instruction], slots: dict[Storage, int]
) -> list[NumberedInstruction]:
    """The instructions that have any elements to compute."""
    numbered, first = [], 0
    for place, each in enumerate(instructions):
        scalars = tuple(range(first, first := first + len(each.scalars)))
        if 0 not in each.shaped.shape:
            own = tuple(map(slots.__getitem__, each.storages))
            numbered.append(NumberedInstruction(each.shaped, own, each.offsets, scalars, (place,)))
    return numbered
