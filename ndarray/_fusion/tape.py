"""A device's pending instructions, in program order, and the flush that runs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter
from threading import RLock, get_ident
from typing import Any, Protocol

from ndarray._base import clock, intrinsics
from ndarray._base.cache import Cache
from ndarray._base.callers import Origin, callers_line
from ndarray._base.settings import ever_set, settings
from ndarray._fusion.batches import Batch
from ndarray._fusion.bundles import Part
from ndarray._fusion.cuts import choose_cut
from ndarray._fusion.plan import interpreted_plan, make_plan
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.rewrites.draft import Draft
from ndarray._fusion.stages import Executable, Plan, PlannedStage
from ndarray._fusion.structure import NumberedInstruction
from ndarray._fusion.summaries import Summary, Watcher, log_launch, summarise
from ndarray._ir.epilogues import Matmul
from ndarray._ir.instructions import Instruction, Storage, new_instruction
from ndarray._ir.operations import COPY
from ndarray._ir.signature import OpaqueSignature, ShapedSignature, Signature, shaped_signature
from ndarray.errors import Error, UnsupportedError

MAX_PENDING, RECENT = 512, 8
# So many instructions start before a large opaque operation, and run while the rest is recorded.
WORTH_STARTING, LARGE_BYTES = 96, 16 << 20
MAX_HELD_BYTES = 64 << 20  # of memory that only pending instructions keep alive


class Executor(Protocol):
    """What a tape needs of its back end."""

    name: str
    faults: Any  # while any `exist`, its `trace` is shown each instruction that is about to run
    interpreter: Any  # it may `split` a tape among launches, and then `run` a batch of each

    def prepare(self, kernel: KernelSpec, parts: list[Part]) -> Executable:
        """Fit a kernel to the sizes, offsets and strides of its parts. Most have only one."""

    def compile(self, executables: list[Any]) -> None:
        """Begin to compile those of a new plan, all at once and in the background."""

    def launch(self, queue: list[Any], done: list[Any]) -> None:
        """Launch what `Executable.bind` gave, in order, and append to `done` for each."""

    def capture(self) -> Any:
        """As `Backend.capture`."""

    def on_stream(
        self, stream: int | None, used: set[Storage], written: set[Storage]
    ) -> AbstractContextManager[bool]:
        """A block whose launches go to a stream. It says whether inputs may donate their memory."""


class Tape:
    """Each of `watchers` is entered around every stage of a plan.

    `locate`, if set, finds the line that is recording. `observers` is that of `Backend`.
    `has_streams` is set once a second stream is used. Of the `flushed` instructions, nothing used
    the results of those `dropped`.
    """

    def __init__(self, executor: Executor) -> None:
        self.pending: list[Instruction] = []
        self.lock = RLock()
        self.watchers: list[Watcher] = []
        self.locate: Callable[[], Origin] | None = None
        self.observers: dict[int, list[Instruction]] = {}
        self.has_streams = False
        self.capacity, self.flushed, self.dropped = MAX_PENDING, 0, 0
        self._executor = executor
        self._plans: Cache[int, Plan] = Cache(1 << 17)  # by the digests of their keys
        self._lone_executables: Cache[tuple[Any, ...], Executable] = Cache(1 << 12)
        self._cuts: Cache[int, int] = Cache(256)
        self._is_running = False
        # After a failure: how many instructions the run left at the front of the tape, and how
        # many of those, first, belong to the stage that failed.
        self._left = self._failed = 0
        self._uploaded_bytes = 0

    def record(self, instruction: Instruction) -> None:
        """Append an instruction. If this raises, the instruction has no effect.

        Appending is atomic and needs no lock: a flush works only on the front of the tape.
        """
        for position in range(instruction.shaped.outputs):
            instruction.storage(position).warn_watchers()
        if len(self.pending) >= self.capacity:
            self._make_room()
        elif type(instruction.shaped) is OpaqueSignature and len(self.pending) >= WORTH_STARTING:
            storage = instruction.storage(0)
            if storage.nbytes >= LARGE_BYTES:
                self.flush_if_idle()
        if self.locate is None:
            instruction.note_caller()
        else:
            instruction.origin = self.locate()
        if self.observers and get_ident() in self.observers:
            self.observers[get_ident()].append(instruction)
        try:
            self._take(instruction)
        finally:
            # Only now, or another thread could read the old values and take them for the new.
            for position in range(instruction.shaped.outputs):
                storage = instruction.storage(position)
                storage.writes += 1

    def _take(self, instruction: Instruction) -> None:
        if (ever_set and not self._annotate(instruction)) or instruction.shaped.is_urgent:
            return self._run_now(instruction)
        for position in range(instruction.count):
            if instruction.storage(position).leases:
                if settings().fuses_shared:
                    return self._defer_shared(instruction)
                return self._run_now(instruction)
        return self.pending.append(instruction)

    def _annotate(self, instruction: Instruction) -> bool:
        """Note what the settings ask, and say whether the instruction may wait."""
        now = settings()
        for storage in instruction.outputs if now.debug else ():
            if not storage.buffer and not storage.origin:
                storage.origin = callers_line()
        if now.streams:
            instruction.stream = now.streams.get(self._executor.name)
            self.has_streams |= instruction.stream is not None
        return now.fusion

    def source_of(self, wanted: Storage) -> tuple[Storage, int, object] | None:
        """As `Backend.source_of`. Only the latest instructions are searched."""
        with self.lock:
            last = len(self.pending) - 1
            for number in range(last, max(last - RECENT, -1), -1):
                instruction = self.pending[number]
                if instruction.storage(0) is wanted:
                    break
            else:
                return None
            signature = instruction.shaped.signature
            if signature.operation is not COPY or signature.rank or not signature.fresh:
                return None
            source = instruction.storage(instruction.count - 1)
            if (
                source is wanted
                or source.is_dead()
                or source.leases
                or len({*signature.dtypes}) > 1
            ):
                return None
            if not {source, wanted}.isdisjoint(_outputs(self.pending[number + 1 :])):
                return None
            return source, instruction.offset(1), source.token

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

    def deliver(self, wanted: Storage, mailbox: Storage) -> bool:
        """Flush, if the kernel that makes a one-element storage can also store it in `mailbox`.

        Call it under the lock.
        """
        if not self.pending or self.watchers or self._is_running:
            return False
        if ever_set and settings().streams:
            return False
        instruction = self.pending[-1]
        if instruction.storage(0) is not wanted:
            return False
        copy = _copy_of_result(instruction.shaped.signature)
        if copy is None:
            return False
        origin = instruction.origin
        instruction = new_instruction(copy, (), mailbox, 0)
        instruction.add(wanted, 0)
        instruction.origin = origin
        try:
            self.pending.append(instruction)
            self.flush(mailbox)
        except BaseException:
            end = len(self.pending)
            self.pending[:end] = [x for x in self.pending[:end] if x.storage(0) is not mailbox]
            raise
        return True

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
            self._refuse_in_flush()
            batch = Batch(self.pending, len(self.pending), not self._executor.capture())
            if parts := self._executor.interpreter.split(batch):
                lengths = [length for length, _ in parts]
                plan = interpreted_plan(batch.draft(), lengths, self._executor.interpreter)
            else:
                plan = make_plan(batch.draft(), self._executor.prepare)
            summaries = [summarise(plan, stage, batch.instructions) for stage in plan.stages]
            return plan, batch.storages, summaries

    def _run_now(self, instruction: Instruction) -> None:
        """Run it with all before it, and take it off the tape again if that fails."""
        output = instruction.storage(0)
        with self.lock:
            try:
                self.pending.append(instruction)
                self.flush(output)
            except BaseException:
                for number, left in reversed(list(enumerate(self.pending))):
                    if left.shaped is instruction.shaped and left.storage(0) is output:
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
            if len(self.pending) >= self.capacity and not self._is_running:
                try:
                    self._run(self._cut())
                except Exception:
                    self._run_unaffected()
                    if len(self.pending) >= self.capacity:
                        raise

    def _cut(self) -> int:
        """It is kept by a digest of the signatures, since any cut would be right."""
        pending = self.pending[:]
        digest = len(pending)
        for instruction in pending:
            digest = intrinsics.mixed(digest, instruction.shaped.family)
        cut = self._cuts.get(digest) or self._cuts.keep(digest, choose_cut(pending))
        return min(cut, len(pending))

    def _run_alone(self) -> bool:
        """Run a lone instruction on live arrays, and say whether it was such a one.

        Which of its arrays share a storage does not matter, so its plan needs no key to be built.
        """
        instruction = self.pending[0]
        if self._is_running or self.watchers or (ever_set and settings().debug):
            return False
        storages, shaped = [], instruction.shaped
        for position in range(instruction.count):
            storage = instruction.storage(position)
            if storage.is_dead():
                return False
            storage.shift = 0
            storages.append(storage)
        key = shaped, instruction.offsets
        self._left = self._failed = 1
        executable = self._lone_executables.get(key)
        if executable is None:
            if 0 in shaped.shape:
                return False
            slots, scalars = tuple(range(len(storages))), tuple(range(len(instruction.scalars)))
            alone = NumberedInstruction(shaped, slots, key[1], scalars, (0,))
            draft = Draft([alone], [False] * len(storages), {}, len(scalars))
            (stage,) = make_plan(draft, self._executor.prepare).stages
            executable = self._lone_executables.keep(key, stage.executable)
        if self._executor.faults.exist:
            self._executor.faults.trace([instruction])
        done: list[Any] = []
        try:
            self._is_running = True
            values = list(instruction.scalars)
            bound = executable.bind(storages, values) if _may_replay(settings()) else None
            if bound is None:
                executable.run(storages, values, done)
            else:
                self._executor.launch([bound], done)
        finally:
            self._is_running = False
            if done:
                del self.pending[0]
                self.flushed += 1
                self._left = self._failed = 0
        return True

    def _run(self, length: int) -> None:
        """Run the first `length` instructions, each stretch of one stream by itself."""
        self._refuse_in_flush()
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

    def _refuse_in_flush(self) -> None:
        if self._is_running:
            raise UnsupportedError("a finalizer or a callback read an array in mid-flush")

    def _run_together(self, length: int, may_donate: bool) -> None:
        """Nothing may donate its memory in a capture, where nothing is replayed either."""
        self._left = self._failed = length
        now, plan = settings(), None
        try:
            self._is_running = True
            batch = Batch(self.pending, length, may_donate)
            if self._executor.faults.exist:
                self._executor.faults.trace(batch.instructions)
            plan = self._plans.get(batch.digest)
            if plan is None or plan.key != batch.key:
                plan = None
                if parts := self._executor.interpreter.split(batch):
                    self._interpret(batch, parts)
                    if not (length := self._left):
                        self._is_running = False
                        return
                    batch = Batch(self.pending, length, may_donate)
                plan = self._new_plan(batch)
                if not parts:
                    plan.key = batch.key
                    self._plans.keep(batch.digest, plan, length)
            batch.start(plan)
            if self.watchers or now.debug:
                batch.run(plan, may_donate, partial(self._watching, plan, batch))
            elif may_donate and _may_replay(now):
                batch.run_queued(plan, self._executor.launch)
            else:
                batch.run(plan, may_donate, None)
            batch.finish(plan)
            self._is_running = False
            del self.pending[:length]
            self.flushed, self.dropped = self.flushed + length, self.dropped + plan.dropped
        except BaseException:
            self._is_running = False
            if plan and batch.is_started:
                stages, left = plan.stages[len(batch.done) :], batch.unfinished(plan)
                self._left = len(left)
                self._failed = len(stages[0].kernel.statements) if stages else 0
                self.pending[:length] = left
            raise

    def _interpret(self, whole: Batch, parts: list[tuple[int, list[Instruction]]]) -> None:
        """If memory is short it stops, since a plan can find the work that needs none."""
        interpreter = self._executor.interpreter
        for length, live in parts:
            batch = whole if len(parts) == 1 else Batch(self.pending, length, False)
            try:
                with ExitStack() as stack:
                    if self.watchers or settings().debug:
                        plan = interpreted_plan(batch.draft(), [length], interpreter)
                        for stage in plan.stages:
                            stack.enter_context(self._watching(plan, batch, stage))
                    interpreter.run(batch, live)
            except MemoryError:
                return
            finally:
                if batch.done:
                    del self.pending[:length]
                    self.flushed += length
                    self.dropped += length - len(live)
                    self._left = self._failed = self._left - length

    def _new_plan(self, batch: Batch) -> Plan:
        with clock.phase("planning"):
            plan = make_plan(batch.draft(), self._executor.prepare)
            self._executor.compile([stage.executable for stage in plan.stages])
        return plan

    def _watching(self, plan: Plan, batch: Batch, stage: PlannedStage) -> ExitStack:
        summary = summarise(plan, stage, batch.instructions)
        with ExitStack() as stack:
            for watcher in [log_launch] * settings().debug + self.watchers:
                stack.enter_context(watcher(summary))
            return stack.pop_all()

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


def _may_replay(now: Any) -> bool:
    return now.replay and now.memory_limit is None


@lru_cache(1 << 10)
def _copy_of_result(signature: Signature) -> ShapedSignature | None:
    """For an instruction that makes a new array of one element, and fuses with its readers."""
    is_product = isinstance(signature.operation, Matmul) and signature.rank > 1
    if not signature.fresh or signature.axes[0] or is_product:
        return None
    pair = (signature.dtypes[0],) * 2
    return shaped_signature(COPY, pair, (False,), (), pair, [(), ()], None)


def _storages(instructions: Iterable[Instruction]) -> set[Storage]:
    return {storage for instruction in instructions for storage in instruction.storages}


def _outputs(instructions: Iterable[Instruction]) -> set[Storage]:
    return {storage for instruction in instructions for storage in instruction.outputs}
