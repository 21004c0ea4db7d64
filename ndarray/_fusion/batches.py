"""The instructions of one flush: their key among the plans, and running a plan on them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ndarray._fusion.plan import Plan, PlannedStage
from ndarray._fusion.rewrites.draft import POSITIONS, Draft, Frame, Spare
from ndarray._fusion.structure import NumberedInstruction
from ndarray._ir.instructions import Instruction, Storage, new_instruction

MAX_QUEUED_BYTES = 16 << 20  # of temporaries that stay until the kernels in a queue are launched
SEARCHED = 16  # of those, for one of the right size

Launch = Callable[[list[Any], list[Any]], None]  # `Executor.launch`


class Batch:
    """Numbering its storages writes to them, so make and use a batch under the tape's lock.

    An offset in a plan counts from the storage's `shift`, which is where the batch first touches
    it, rounded down so that alignment stays. One plan thus serves every row of a matrix.
    """

    __slots__ = (
        "dead",
        "done",
        "frames",
        "instructions",
        "is_started",
        "key",
        "scalars",
        "storages",
        "takers",
    )

    def __init__(self, pending: list[Instruction], length: int, may_move: bool) -> None:
        self.instructions, self.is_started = pending[:length], False
        self.storages: list[Storage] = []  # by slot
        self.dead: list[bool] = []
        self.scalars: list[Any] = []
        self.done: list[Any] = []  # an entry for each stage that has been launched
        self.takers: list[tuple[int, Storage]] = []  # by stage, those that got another's buffer
        self.frames: dict[int, tuple[int, int, bool]] = {}  # by slot, the fields of a `Frame`
        self._number(pending, length, may_move)

    def _number(self, pending: list[Instruction], length: int, may_move: bool) -> None:
        key: list[Any] = []
        for instruction in self.instructions:
            key.append(instruction.shaped)
            for position in range(len(instruction.storages)):
                storage, offset = instruction.storages[position], instruction.offsets[position]
                if not self._has(storage):
                    storage.slot, storage.shift = len(self.storages), offset & ~15
                    self.storages.append(storage)
                if offset == storage.shift:
                    key.append(storage.slot)
                else:
                    key.append(offset - storage.shift)
                    key.append(None)
                    key.append(storage.slot)
            if instruction.shaped.overwrites:
                storage = instruction.storages[0]
                is_mostly = 2 * instruction.shaped.overwrites >= storage.nbytes
                if (is_mostly or storage.buffer is None) and storage.slot not in self.frames:
                    frame = storage.shift, storage.nbytes, may_move and storage.is_movable()
                    self.frames[storage.slot] = frame
                    key.append(frame)
            if instruction.scalars:
                self.scalars.extend(instruction.scalars)
        for storage in self.storages:
            self.dead.append(storage.is_dead())
        # Later instructions are looked at second, as another thread may record and then drop.
        for instruction in pending[length:]:
            for storage in instruction.storages:
                if self._has(storage):
                    self.dead[storage.slot] = False
        key.extend(self.dead)
        self.key = tuple(key)

    def _has(self, storage: Storage) -> bool:
        return storage.slot < len(self.storages) and self.storages[storage.slot] is storage

    def live(self) -> list[int]:
        """The places of the instructions whose effects may be seen, by a cautious rule."""
        is_unread, places = self.dead[:], []
        for place in range(len(self.instructions) - 1, -1, -1):
            instruction = self.instructions[place]
            storage = instruction.storages[0]
            may_fail = len(instruction.scalars) > 0 and type(instruction.scalars[-1]) is not bytes
            if may_fail or instruction.shaped.outputs > 1 or not is_unread[storage.slot]:
                places.append(place)
                for storage in instruction.storages:
                    is_unread[storage.slot] = False
        places.reverse()
        return places

    def draft(self) -> Draft:
        """Of the instructions that have any elements to compute."""
        numbered, first = [], 0
        for place in range(len(self.instructions)):
            instruction = self.instructions[place]
            scalars = tuple(range(first, first + len(instruction.scalars)))
            first += len(scalars)
            if 0 not in instruction.shaped.shape:
                slots, offsets = [], []
                for position in range(len(instruction.storages)):
                    storage = instruction.storages[position]
                    slots.append(storage.slot)
                    offsets.append(instruction.offsets[position] - storage.shift)
                fields = instruction.shaped, tuple(slots), tuple(offsets), scalars, (place,)
                numbered.append(tuple.__new__(NumberedInstruction, fields))
        frames = {}
        for slot, frame in self.frames.items():
            frames[slot] = Frame(*frame)
        return Draft(numbered, self.dead, frames, len(self.scalars))

    def start(self, plan: Plan) -> None:
        """Make the storages that the planner added, and free those that it has no use for."""
        if plan.spares:
            self.scalars.extend(plan.constants)
            self.storages.extend([None] * len(plan.spares))  # type: ignore[list-item]
            for slot, spare in plan.stored:
                self.storages[slot] = self._made(spare)
        self.is_started = True
        self._disinherit(plan)
        self._free(plan.unused)

    def _made(self, spare: Spare) -> Storage:
        like = self.storages[spare.like or 0]
        if spare is POSITIONS:
            made = Storage(like.backend, 0).pin()
            made.buffer = like.backend.positions.buffer
        elif spare.like is None:
            made = Storage(like.backend, spare.nbytes)
        else:
            made = Storage(like.backend, like.nbytes)
            made.shift, made.buffer = like.shift, like.buffer if spare.inherits else None
        return made

    def _disinherit(self, plan: Plan) -> None:
        for _, spare in plan.stored:
            if spare.inherits and spare.like is not None:
                storage = self.storages[spare.like]
                storage.buffer = None

    def finish(self, plan: Plan) -> None:
        for handoff in plan.handoffs:
            self._hand_on(handoff)

    def _hand_on(self, handoff: NumberedInstruction) -> None:
        taker, giver = self.storages[handoff.slots[0]], self.storages[handoff.slots[1]]
        taker.buffer = giver.buffer

    def run(
        self,
        plan: Plan,
        may_donate: bool,
        watch: Callable[[PlannedStage], AbstractContextManager[object]] | None,
    ) -> None:
        """Launch the stages one at a time."""
        for stage in plan.stages:
            if may_donate:
                self._donate(stage, len(self.done))
            if watch is None:
                stage.executable.run(self.storages, self.scalars, self.done)
            else:
                with watch(stage):
                    stage.executable.run(self.storages, self.scalars, self.done)
            self._free(stage.last_used)

    def run_queued(self, plan: Plan, launch: Launch) -> None:
        """Launch each stretch of single kernels together, so that one which repeats is replayed.

        Memory is freed only after its last kernel's launch, or a failure would lose it. Meanwhile
        a later kernel in the queue may take it, so a loop's kernels keep their arguments.
        """
        queue: list[Any] = []
        dying: list[int] = []
        idle: list[Storage] = []
        held = 0
        for stage in plan.stages:
            number = len(self.done) + len(queue)
            self._donate(stage, number)
            if idle:
                held -= self._reuse(stage, number, idle)
            try:
                bound = stage.executable.bind(self.storages, self.scalars)
            except Exception:
                launch(queue, self.done)
                raise
            if bound is not None:
                queue.append(bound)
                for slot in stage.last_used:
                    storage = self.storages[slot]
                    held += storage.nbytes
                    dying.append(slot)
                    if slot not in stage.givers:
                        idle.append(storage)
            if queue and (bound is None or held > MAX_QUEUED_BYTES):
                launch(queue, self.done)
                self._free(dying)
                queue, dying, idle, held = [], [], [], 0
            if bound is None:
                stage.executable.run(self.storages, self.scalars, self.done)
                self._free(stage.last_used)
        if queue:
            launch(queue, self.done)
            self._free(dying)

    def _donate(self, stage: PlannedStage, number: int) -> None:
        for giver, taker in stage.donations:
            old, fresh = self.storages[giver], self.storages[taker]
            if old.nbytes == fresh.nbytes and old.shift == fresh.shift:
                self.takers.append((number, fresh))
                fresh.buffer = old.buffer

    def _reuse(self, stage: PlannedStage, number: int, idle: list[Storage]) -> int:
        """Give new outputs the buffers of the latest temporaries to die, and count their bytes."""
        taken = 0
        for slot in stage.written:
            fresh, place = self.storages[slot], len(idle)
            while fresh.buffer is None and place > max(len(idle) - SEARCHED, 0):
                place -= 1
                old = idle[place]
                if old.nbytes == fresh.nbytes:
                    self.takers.append((number, fresh))
                    fresh.buffer, taken = old.buffer, taken + old.nbytes
                    del idle[place]
        return taken

    def _free(self, slots: Any) -> None:
        """The last goes first, so that the next such batch gets the same blocks again."""
        for number in range(len(slots) - 1, -1, -1):
            storage = self.storages[slots[number]]
            storage.buffer = None

    def unfinished(self, plan: Plan) -> list[Instruction]:
        """After a failure, the instructions of the stages that did not run, in their order."""
        for number, storage in self.takers:
            if number >= len(self.done):
                storage.buffer = None
        numbered = []
        for stage in plan.stages[len(self.done) :]:
            for number in stage.kernel.statements:
                numbered.append(plan.instructions[number])
        self._disinherit(plan)
        needed = {slot for each in numbered for slot in each.slots}
        for handoff in plan.handoffs:
            if handoff.slots[1] in needed:
                numbered.append(handoff)
            else:
                self._hand_on(handoff)
        for slot in needed:
            if self.storages[slot] is None:
                self.storages[slot] = self._made(plan.spares[slot])
        left = []
        for shaped, slots, offsets, numbers, sources in numbered:
            storages = tuple([self.storages[slot] for slot in slots])
            offsets = tuple([at + s.shift for at, s in zip(offsets, storages, strict=True)])
            scalars = tuple([self.scalars[n] for n in numbers])
            source = self.instructions[sources[0]]
            left.append(new_instruction(shaped, storages, offsets, scalars, source.origin))
            left[-1].stream = source.stream
        return left
