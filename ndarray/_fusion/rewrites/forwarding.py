"""Forwards writes to a later read: the instructions that give its values without that memory.

A storage that was written in parts is a choice among producers by position. Each producer is
computed for all the elements, and its loads are skipped outside the box in which it is chosen.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndarray._base.dtypes import BOOL, INT32, INT64, POSITION, DType
from ndarray._base.layout import PACK_BYTES, Ints
from ndarray._fusion.rewrites.boxes import Box, Grid, Placement, size_of, through, whole, without
from ndarray._fusion.rewrites.draft import (
    Accesses,
    Draft,
    Window,
    instruction_for,
    is_elementwise,
    window_of,
)
from ndarray._fusion.structure import NumberedInstruction
from ndarray._ir.operations import ALIGNED_LOAD_IF, COPY, INSIDE, LOAD_IF, UFUNCS, WHERE, Operation
from ndarray._ir.signature import Signature

MAX_WRITES = 16  # of one storage
MAX_STEPS = 112  # instructions for one storage; with its readers they should fit in a kernel


class Refused(Exception):
    """The read cannot be forwarded, or that would not pay."""


def can_forward(signature: Signature) -> bool:
    """Whether it may be computed elsewhere, and on elements that the program never gave it."""
    operation = signature.operation
    is_harmless = not (operation.can_fail or operation.is_indirect or operation.source)
    return is_harmless and is_elementwise(signature)


class Write(NamedTuple):
    place: int  # on the tape
    placement: Placement
    box: Box


class Contents(NamedTuple):
    """Some writes of a storage, in their order."""

    grid: Grid
    writes: list[Write]

    @classmethod
    def of(cls, grid: Grid | None, draft: Draft, places: Sequence[int]) -> Contents | None:
        if grid is None or len(places) > MAX_WRITES:
            return None
        writes = []
        for place in places:
            instruction = draft.instructions[place]
            signature, shape = instruction.shaped.signature, instruction.shaped.shape
            if not can_forward(signature):
                return None
            placement = grid.place(window_of(instruction, 0), whole(shape))
            if placement is None or not placement.fills(shape):
                return None
            writes.append(Write(place, placement, placement.image(whole(shape))))
        return cls(grid, writes)

    def pieces(self, before: int) -> list[tuple[Box, Write]]:
        """Boxes that are apart, each with the last write of it before some place."""
        found: list[tuple[Box, Write]] = []
        for write in self.writes:
            if write.place < before:
                found = [(box, old) for own, old in found for box in without([own], write.box)]
                found.append((write.box, write))
        return found


def grid_for(draft: Draft, slot: int, places: Sequence[int]) -> Grid | None:
    """That of a storage with a frame, after its view of the highest rank in some instructions."""
    footprints = [
        instruction.shaped.footprint(position)
        for instruction in map(draft.instructions.__getitem__, places)
        for position, own in enumerate(instruction.slots)
        if own == slot and not instruction.shaped.signature.is_address(position)
    ]
    frame = draft.frame_of(slot)
    if frame is None or not footprints:
        return None
    _, strides, dtype = max(footprints, key=lambda each: (len(each[0]), size_of(whole(each[0]))))
    return Grid.of(-frame.shift, frame.nbytes, strides, dtype)


def grid_of_result(instruction: NumberedInstruction) -> Grid | None:
    _, offset, strides, dtype = window_of(instruction, 0)
    nbytes = size_of(whole(instruction.shaped.shape)) * dtype.itemsize
    return Grid.of(offset, nbytes, strides, dtype)


def temporary_contents(draft: Draft, accesses: Accesses, slot: int) -> Contents | None:
    """Those of a dead storage, if it is a plain result or has a frame."""
    places = accesses.writes[slot]
    if not draft.dead[slot] or not places:
        return None
    first = draft.instructions[places[0]]
    if len(places) > 1 or not first.shaped.signature.fresh:
        return Contents.of(grid_for(draft, slot, places + accesses.reads[slot]), draft, places)
    return Contents.of(grid_of_result(first), draft, places)


class Forwarder:
    """Writes `steps`, which iterate over `shape` and will stand at `place` on the tape.

    Their results lie in the order of the strides `like`. A subclass says which storages are looked
    into. `cost` and `loads` count for each element, and `repeated` has the cost of each instruction
    of the tape that the steps repeat.
    """

    def __init__(
        self, draft: Draft, accesses: Accesses, place: int, shape: Ints, like: Ints | None
    ) -> None:
        self.draft, self.accesses, self.place, self.shape = draft, accesses, place, shape
        self.steps: list[NumberedInstruction] = []
        self.cost = self.loads = 0
        self.repeated: dict[int, int] = {}
        self._like, self._sources = like, draft.instructions[place].sources
        self._values: dict[tuple[Window, Box, int], Window] = {}
        self._flags: dict[tuple[int, range], Window] = {}

    def contents(self, slot: int) -> Contents | None:
        """None for a storage that is to be loaded."""
        raise NotImplementedError

    def read(self, window: Window, within: Box, place: int) -> Window:
        """What an instruction at `place` would read. Outside the box it may be anything."""
        if window.dtype == POSITION:
            return window
        key = window, within, len(self.accesses.writes_between(window.slot, 0, place))
        if key not in self._values:
            contents = self.contents(window.slot)
            self._values[key] = (
                self.choose(contents, window, within, place)
                if contents
                else self.load(window, within, place)
            )
        return self._values[key]

    def choose(self, contents: Contents, window: Window, within: Box, place: int) -> Window:
        placement, parts = self.parts(contents, window, within, place)
        if sum(size_of(box) for box, _ in parts) < size_of(within):
            raise Refused
        # The largest needs no test, and is chosen where the others are not.
        parts.sort(key=lambda part: -size_of(part[0]))
        # So is a number that fills several, as around a padded array.
        fills = [x for _, x in parts if len(self.draft.instructions[x.place].slots) == 1]
        if len(fills) > 1 and len({x.place for x in fills}) == 1:
            parts = [(within, fills[0]), *[part for part in parts if part[1] is not fills[0]]]
        value, *others = (self.compute(write, placement, box) for box, write in parts)
        for other, (box, _) in zip(others, parts[1:], strict=True):
            operands = self.inside(box, within), other, value
            value = self.emit(WHERE, (BOOL, *[window.dtype] * 3), operands)
        return value

    def parts(
        self, contents: Contents, window: Window, within: Box, place: int
    ) -> tuple[Placement, list[tuple[Box, Write]]]:
        """Which of the window's elements each write gave it."""
        placement = contents.grid.place(window, within)
        if placement is None:
            raise Refused
        found = [(placement.preimage(box, within), write) for box, write in contents.pieces(place)]
        return placement, [(box, write) for box, write in found if box is not None]

    def compute(self, write: Write, read: Placement, within: Box) -> Window:
        instruction = self.draft.instructions[write.place]
        signature = instruction.shaped.signature
        if len(self.steps) + len(self.repeated) > 2 * MAX_STEPS:
            raise Refused
        self.repeated[write.place] = signature.operation.cost
        scalars, positions = iter(instruction.scalars), iter(range(1, len(instruction.slots)))
        operands: list[Window | int] = []
        for is_scalar in signature.is_scalar:
            if is_scalar:
                operands.append(next(scalars))
                continue
            window = through(window_of(instruction, next(positions)), write.placement, read)
            operands.append(self.read(window, within, write.place))
        loop, first = (*signature.inputs, signature.result), operands[0]
        is_plain = signature.operation is COPY and len({*loop, *signature.dtypes}) == 1
        if is_plain and isinstance(first, Window):
            return first
        held = signature.dtypes[0]
        return self.emit(signature.operation, loop, operands, held, instruction.sources)

    def load(self, window: Window, within: Box, place: int) -> Window:
        if self.accesses.writes_between(window.slot, place, self.place):
            raise Refused
        self.cost, self.loads = self.cost + 1, self.loads + 1
        moves = zip(window.strides, within, whole(self.shape), strict=True)
        safe = tuple([indices if stride else every for stride, indices, every in moves])
        if safe == whole(self.shape):
            return window
        slot, offset, strides, dtype = window
        elements = tuple([stride // dtype.itemsize for stride in strides])
        start = offset // dtype.itemsize
        reach = abs(start) + sum(
            abs(step) * n for step, n in zip(elements, self.shape, strict=True)
        )
        index = INT64 if reach >> 30 else INT32
        operands = (
            Window(slot, 0, (0,) * len(strides), dtype),
            Window(self.draft.positions, 0, elements, POSITION),
            self.inside(safe, whole(self.shape)),
            self.draft.constant(start, index),
        )
        operation = LOAD_IF if offset % PACK_BYTES else ALIGNED_LOAD_IF
        return self.emit(operation, (dtype, index, BOOL, index, dtype), operands)

    def inside(self, box: Box, within: Box) -> Window:
        """Whether an element that is `within` one box is inside a smaller one."""
        both, loop = UFUNCS["logical_and"], (BOOL,) * 3
        return functools.reduce(lambda *pair: self.emit(both, loop, pair), self._tests(box, within))

    def _tests(self, box: Box, within: Box) -> Iterator[Window]:
        for axis, (indices, known) in enumerate(zip(box, within, strict=True)):
            if indices == known:
                continue
            if (axis, indices) not in self._flags:
                index = INT64 if self.shape[axis] >> 30 else INT32
                along = tuple([int(n == axis) for n in range(len(box))])
                start, length = (self.draft.constant(n, index) for n in (indices[0], len(indices)))
                operands = Window(self.draft.positions, 0, along, POSITION), start, length
                self._flags[axis, indices] = self.emit(
                    INSIDE, (index, index, index, BOOL), operands
                )
            yield self._flags[axis, indices]

    def emit(
        self,
        operation: Operation,
        loop: tuple[DType, ...],
        operands: Sequence[Window | int],
        held: DType | None = None,
        sources: Ints = (),
    ) -> Window:
        """Add a step, whose result is a new temporary."""
        target = self.draft.temporary(self.shape, loop[-1] if held is None else held, self._like)
        sources = sources or self._sources
        self.steps.append(
            instruction_for(operation, loop, self.shape, target, operands, sources, fresh=True)
        )
        self.cost += operation.cost
        return target
