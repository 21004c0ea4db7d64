"""The instructions of one flush: their key among the plans, and running a plan on them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import count
from typing import Any

from ndarray._base import intrinsics
from ndarray._fusion.rewrites.draft import POSITIONS, Draft, Frame, Spare
from ndarray._fusion.stages import Plan, PlannedStage
from ndarray._fusion.structure import NumberedInstruction
from ndarray._ir.instructions import Instruction, Storage, new_instruction
from ndarray._ir.operations import CHAIN

MAX_QUEUED_BYTES = 16 << 20  # of temporaries that stay until the kernels in a queue are launched
SEARCHED = 16  # of those, for one of the right size
LARGE_BYTES = 1 << 20  # of an array whose kernels outlast their launches
_numbers = count(1)

Launch = Callable[[list[Any], list[Any]], None]  # `Executor.launch`


def _put(key: bytearray, end: int, word: int) -> int:
    intrinsics.put_word(key, end, word)
    return end + 8


class Batch:
    """Numbering its storages writes to them, so make and use a batch under the tape's lock.

    An offset in a plan counts from the storage's `shift`, which is where the batch first touches
    it, rounded down so that alignment stays. One plan thus serves every row of a matrix.
    A storage `is_temporary` if nothing outside the batch can see it. `key` holds all that the plan
    depends on, as 64-bit words.
    """

    __slots__ = (
        "digest",
        "done",
        "firsts",
        "frames",
        "instructions",
        "is_started",
        "key",
        "number",
        "scalars",
        "storages",
        "takers",
    )

    def __init__(self, pending: list[Instruction], length: int, may_move: bool) -> None:
        self.instructions, self.is_started = pending[:length], False
        self.storages: list[Storage] = []  # by slot
        self.scalars: list[Any] = []
        self.firsts: list[int] | None = None  # by instruction, the number of its first scalar
        self.done: list[Any] = []  # an entry for each stage that has been launched
        # Those that got another's buffer, each with the last stage that may need the old contents.
        self.takers: list[tuple[int, Storage]] = []
        self.frames: dict[int, tuple[int, int, bool]] = {}  # by slot, the fields of a `Frame`
        self.number, self.key = next(_numbers), bytearray()
        self._mark_temporaries(pending, length, self._number(may_move))
        self.digest = intrinsics.digest_of(self.key)

    def _number(self, may_move: bool) -> int:
        """Start the key, and return its length so far.

        A word for a signature is negative, and one for a slot is odd if an offset follows.
        """
        key, storages, number, end = self.key, self.storages, self.number, 0
        has_gradient = False
        for instruction in self.instructions:
            shaped = instruction.shaped
            if end + 16 * instruction.count + 32 > len(key):
                key += bytes(16 * instruction.count + 48 * len(self.instructions))
            end = _put(key, end, -shaped.number)
            for position in range(instruction.count):
                storage, offset = instruction.storage(position), instruction.offset(position)
                if storage.batch != number:
                    storage.batch, storage.slot, storage.shift = number, len(storages), offset & ~15
                    storages.append(storage)
                if offset == storage.shift:
                    end = _put(key, end, 2 * storage.slot)
                else:
                    end = _put(key, _put(key, end, 2 * storage.slot + 1), offset - storage.shift)
            if shaped.overwrites:
                storage = instruction.storage(0)
                is_mostly = 2 * shaped.overwrites >= storage.nbytes
                if (is_mostly or storage.buffer is None) and storage.slot not in self.frames:
                    is_movable = may_move and storage.is_movable()
                    self.frames[storage.slot] = storage.shift, storage.nbytes, is_movable
                    end = _put(key, end, 2 * storage.nbytes + is_movable + 1)
                    end = _put(key, end, storage.shift)
                else:
                    end = _put(key, end, 0)
            for scalar in instruction.scalars:
                self.scalars.append(scalar)
            storage = instruction.storage(0)
            if storage.nbytes >= LARGE_BYTES and shaped.signature.operation is CHAIN:
                has_gradient = True
        return self._share_scalars(end) if has_gradient else end

    def _share_scalars(self, end: int) -> int:
        """Give like instructions with equal scalars the same numbers, which go on the key.

        A backward pass repeats some of the forward one, and a kernel that has both can then tell.
        Other batches do not do this, so that their plans serve scalars of any value.
        """
        known: dict[object, int] = {}
        self.firsts, taken = [], 0
        self.key += bytes(8 * len(self.instructions))
        for instruction in self.instructions:
            scalars, first = instruction.scalars, taken
            if scalars and type(scalars[-1]) is bytes:
                first = known.setdefault((instruction.shaped.family, scalars), first)
                end = _put(self.key, end, first + 1)
            self.firsts.append(first)
            taken += len(scalars)
        return end

    def _mark_temporaries(self, pending: list[Instruction], length: int, end: int) -> None:
        """The key ends with a word of zero, and a byte for each slot."""
        for storage in self.storages:
            storage.is_temporary = storage.is_dead()
        # Later instructions are looked at second, as another thread may record and then drop.
        for instruction in pending[length:]:
            for position in range(instruction.count):
                storage = instruction.storage(position)
                storage.is_temporary = False
        key = self.key
        key[end:] = bytes(16 + (len(self.storages) & ~7))
        for storage in self.storages:
            key[end + 8 + storage.slot] = storage.is_temporary

    def live(self) -> list[Instruction]:
        """The instructions whose effects may be seen, by a cautious rule."""
        for storage in self.storages:
            storage.is_needed = not storage.is_temporary
        found = []
        for instruction in reversed(self.instructions):
            may_fail = len(instruction.scalars) > 0 and type(instruction.scalars[-1]) is not bytes
            if may_fail or instruction.shaped.outputs > 1 or instruction.storage(0).is_needed:
                found.append(instruction)
                for position in range(instruction.count):
                    storage = instruction.storage(position)
                    storage.is_needed = True
        found.reverse()
        return found

    def draft(self) -> Draft:
        """Of the instructions that have any elements to compute."""
        numbered, first = [], 0
        for place in range(len(self.instructions)):
            instruction = self.instructions[place]
            first = first if self.firsts is None else self.firsts[place]
            scalars = tuple(range(first, first + len(instruction.scalars)))
            first += len(scalars)
            if 0 not in instruction.shaped.shape:
                slots, offsets = [], []
                for position in range(instruction.count):
                    storage = instruction.storage(position)
                    slots.append(storage.slot)
                    offsets.append(instruction.offset(position) - storage.shift)
                fields = instruction.shaped, tuple(slots), tuple(offsets), scalars, (place,)
                numbered.append(tuple.__new__(NumberedInstruction, fields))
        frames = {}
        for slot, frame in self.frames.items():
            frames[slot] = Frame(*frame)
        dead = [storage.is_temporary for storage in self.storages]
        return Draft(numbered, dead, frames, len(self.scalars))

    def start(self, plan: Plan) -> None:
        """Make the storages that the planner added, and free those that it has no use for."""
        if plan.constants:
            self.scalars.extend(plan.constants)
        if plan.spares:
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
        """Launch the stages that can wait together, so that a stretch which repeats is replayed.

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
                    self.takers.append((number - 1, fresh))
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
            storages = [self.storages[slot] for slot in slots]
            scalars, source = (
                tuple([self.scalars[n] for n in numbers]),
                self.instructions[sources[0]],
            )
            again = new_instruction(shaped, scalars, storages[0], offsets[0] + storages[0].shift)
            for storage, offset in zip(storages[1:], offsets[1:], strict=True):
                again.add(storage, offset + storage.shift)
            again.origin, again.stream = source.origin, source.stream
            left.append(again)
        return left
