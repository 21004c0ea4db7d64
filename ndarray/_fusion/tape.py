"""A device's pending instructions, in program order, and the flush that runs them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import count, islice
from typing import Any

from ndarray._core.cache import Cache
from ndarray._core.config import settings
from ndarray._core.errors import UnsupportedError
from ndarray._core.instructions import Instruction, Storage
from ndarray._fusion.cuts import choose_cut
from ndarray._fusion.outline import Numbered
from ndarray._fusion.plan import Plan, Prepare, Stage, Step, make_plan

MAX_PENDING = 512
MAX_HELD_BYTES = 64 << 20  # of memory that only pending instructions keep alive

Watcher = Callable[[Plan, Stage], AbstractContextManager[None]]


class Tape:
    """`prepare` makes the steps of a new plan, and `compile` readies them all at once.

    Each of `watchers` is entered around every stage, and `log` too if the setting `debug` is on.
    """

    def __init__(
        self, prepare: Prepare, compile: Callable[[list[Step]], None], log: Watcher
    ) -> None:
        self.pending: list[Instruction] = []
        self.lock = threading.RLock()
        self.watchers: list[Watcher] = []
        self._prepare, self._compile, self._log = prepare, compile, log
        self._plans: Cache[tuple[Any, ...], Plan] = Cache(1 << 15)
        self._running = False
        self._failed = 0  # how many instructions at the front belong to the stage that failed
        self._arrived = 0

    def record(self, instruction: Instruction) -> None:
        """Append an instruction. If this raises, the instruction has no effect."""
        with self.lock:
            if len(self.pending) >= MAX_PENDING:
                self._make_room()
            for storage in instruction[1]:
                if storage.leases:
                    return self._run_now(instruction)
            if not settings().fusion:
                return self._run_now(instruction)
            return self.pending.append(instruction)

    def flush(self, *wanted: Storage) -> None:
        """Launch all that is pending.

        Work that fails stays on the tape with what depends on it, and the rest still runs. The
        error is raised unless `wanted` names storages, and that work writes none of them.
        """
        with self.lock:
            if self.pending:
                try:
                    self._run(len(self.pending), ())
                except Exception:
                    if self._run_unaffected() & set(wanted) or not wanted:
                        raise

    def make_way(self, nbytes: int) -> None:
        """Note that `nbytes` are about to be allocated, and flush if that frees much memory."""
        self._arrived += nbytes
        if self._arrived >= MAX_HELD_BYTES // 2:
            self._arrived = 0
            with self.lock:
                held = {s for s in _storages(self.pending) if s.buffer and s.owner() is None}
                if sum(storage.nbytes for storage in held) > MAX_HELD_BYTES:
                    self.flush(*held)

    def preview(self) -> tuple[Plan, list[Storage]]:
        """The plan that a flush would run now, and the storages in its slots."""
        with self.lock:
            storages = list(dict.fromkeys(s for each in self.pending for s in each[1]))
            dead = [storage.owner() is None for storage in storages]
            return make_plan(_numbered(self.pending, storages), dead, self._prepare), storages

    def _run_now(self, instruction: Instruction) -> None:
        form, (output, *_), _, _ = instruction
        try:
            self.pending.append(instruction)
            self.flush(output)
        except BaseException:
            mine = [
                n for n, each in enumerate(self.pending) if each[0] is form and each[1][0] is output
            ]
            if mine:
                del self.pending[mine[-1]]
            raise

    def _make_room(self) -> None:
        if self._running:
            return
        cut = choose_cut(self.pending)
        try:
            self._run(cut, _storages(self.pending[cut:]))
        except Exception:
            self._run_unaffected()
            if len(self.pending) >= MAX_PENDING:
                raise

    def _run(self, length: int, held: Collection[Storage]) -> None:
        """Run the first `length` instructions. Those after them use the storages in `held`."""
        if self._running:
            raise UnsupportedError(
                "an array was read by a finalizer or a signal handler in mid-flush"
            )
        pending = self.pending
        batch = pending[:length]
        self._failed = length
        slots: dict[Storage, int] = {}
        key: list[Any] = []
        scalars: list[bytes] = []
        for form, used, offsets, values in batch:
            key += form, offsets
            for storage in used:
                key.append(slots.setdefault(storage, len(slots)))
            scalars += values
        for storage in slots:
            key.append(storage.owner() is None and storage not in held)
        storages = list(slots)
        done: list[Any] = []
        plan = None
        try:
            self._running = True
            plan = self._plans.get(tuple(key)) or self._new_plan(key, batch, storages)
            stages, spares, unused, _ = plan
            for slot in spares:
                storages.append(Storage(storages[slot].backend, storages[slot].nbytes, type(None)))
            for slot in unused:
                storages[slot].buffer = None
            watched = self.watchers or settings().debug
            for stage in stages:
                step, handovers, last_used, _ = stage
                for old, new in handovers:
                    if storages[old].nbytes == storages[new].nbytes:
                        storages[new].buffer = storages[old].buffer
                if watched:
                    self._run_watched(plan, stage, storages, scalars, done)
                else:
                    step.run(storages, scalars, done)
                for slot in last_used:
                    storages[slot].buffer = None
            self._running = False
            del pending[:length]
        except BaseException:
            self._running = False
            if plan and len(storages) == len(slots) + len(plan.spares):
                pending[:length] = self._unfinished(plan, len(done), storages, scalars)
            raise

    def _new_plan(self, key: list[Any], batch: list[Instruction], storages: list[Storage]) -> Plan:
        plan = make_plan(_numbered(batch, storages), key[-len(storages) :], self._prepare)
        self._compile([stage.step for stage in plan.stages])
        return self._plans.keep(tuple(key), plan, len(batch))

    def _run_watched(self, plan: Plan, stage: Stage, *arguments: Any) -> None:
        with ExitStack() as stack:
            for watcher in [self._log] * settings().debug + self.watchers:
                stack.enter_context(watcher(plan, stage))
            stage.step.run(*arguments)

    def _unfinished(
        self, plan: Plan, finished: int, storages: list[Storage], scalars: list[bytes]
    ) -> list[Instruction]:
        """The instructions of the stages that did not run, those of the failed one first."""
        stages = plan.stages[finished:]
        self._failed = len(stages[0].kernel.lines) if stages else 0
        for _, new in stages[0].handovers if stages else ():
            storages[new].buffer = None
        left = [plan.instructions[line] for stage in stages for line in stage.kernel.lines]
        return [
            (form, tuple(storages[n] for n in slots), offsets, tuple(scalars[n] for n in numbers))
            for form, slots, offsets, numbers in left
        ]

    def _run_unaffected(self) -> set[Storage]:
        """After a failure, run what does not depend on it. Returns the storages left unwritten."""
        stuck: list[Instruction] = []
        while not self._running:
            end = len(self.pending) - len(stuck)
            free, read, written = [], set[Storage](), set[Storage]()
            blocked = []
            for number, instruction in enumerate(self.pending[:end]):
                output, *inputs = instruction[1]
                if (
                    number < self._failed
                    or output in read
                    or not written.isdisjoint(instruction[1])
                ):
                    blocked.append(instruction)
                    written.add(output)
                    read.update(inputs)
                else:
                    free.append(instruction)
            stuck = blocked + stuck
            self.pending[:] = free + stuck
            try:
                if free:
                    self._run(len(free), _storages(stuck))
                break
            except Exception:  # noqa: S112  (it stays on the tape, and raises when it is needed)
                continue
        return {instruction[1][0] for instruction in self.pending}


def _storages(instructions: Sequence[Instruction]) -> set[Storage]:
    return {storage for instruction in instructions for storage in instruction[1]}


def _numbered(instructions: Sequence[Instruction], storages: list[Storage]) -> list[Numbered]:
    slot, numbers = dict(zip(storages, count())).__getitem__, count()
    return [
        (form, tuple(map(slot, used)), offsets, tuple(islice(numbers, len(values))))
        for form, used, offsets, values in instructions
    ]
