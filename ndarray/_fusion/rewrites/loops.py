"""Makes a reduction that feeds another into a loop within each element's work.

The distances between all pairs of points are then never stored. The loop takes in the instructions
that compute what it reduces, and reads their inputs through addresses.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ndarray._base.dtypes import INT64, POSITION
from ndarray._base.layout import PACK_BYTES, merge_axes
from ndarray._fusion.program import Node, ProgramBuilder, loop_of
from ndarray._fusion.rewrites.draft import (
    Accesses,
    Draft,
    Window,
    instruction_for,
    is_elementwise,
    is_fusible,
    spread,
    window_of,
)
from ndarray._fusion.structure import NumberedInstruction, Structure

MAX_ARRAYS, MAX_BODY_COST, MAX_WIDTH = 6, 96, 4
# One thread runs a whole loop. That is quick if the loop has few device instructions, or else if
# there are enough loops to fill the card. Beyond MAX_LENGTH, storing a result costs nothing.
QUICK_COST, MANY_LOOPS, MAX_LENGTH = 4096, 1 << 16, 4096
RUN = math.isqrt(MAX_LENGTH)  # no running sum of floats then has more terms than this


class InnerReduction(NamedTuple):
    """If it `is_revisited`, what it feeds is broadcast back, and a kernel may compute it twice."""

    place: int
    is_revisited: bool


def inner_reductions(structure: Structure) -> Iterator[InnerReduction]:
    """The reductions into a temporary that, element for element, is reduced again."""
    reduced_later: dict[int, bool] = {}  # by view, whether that later result is broadcast
    broadcast: set[int] = set()
    for place in reversed(structure.live):
        signature, _, (output, *inputs), _ = structure.statements[place]
        if not is_fusible(signature):
            continue
        feeds = output in reduced_later and structure.dead[structure.slots[output]]
        if feeds and signature.reduced:
            yield InnerReduction(place, reduced_later[output])
        for view, axes in zip(inputs, signature.axes[1:], strict=True):
            if len(axes) < signature.rank or (output in broadcast and not signature.reduced):
                broadcast.add(view)
            if len(axes) == signature.rank and (feeds or signature.reduced):
                again = output in broadcast if signature.reduced else reduced_later[output]
                reduced_later[view] = again or reduced_later.get(view, False)


Loops = tuple[list[int], list[int]]  # the live statements, and the reductions among them to try


def find_loops(structure: Structure) -> Loops | None:
    found = []
    for place, is_revisited in inner_reductions(structure):
        signature = structure.statements[place].signature
        if signature.fresh and signature.rank - len(signature.reduced) > 1 and not is_revisited:
            found.append(place)
    return (structure.live, found) if found else None


def make_loops(draft: Draft, loops: Loops) -> bool:
    live, places = loops
    accesses = Accesses(draft.instructions, live)
    made = {place: _Body(draft, accesses, place).as_loop() for place in places}
    return draft.replace({place: [loop] for place, loop in made.items() if loop}, live)


class _Body:
    """The values behind one reduction. `arrays` and `scalars` number what they are made from."""

    def __init__(self, draft: Draft, accesses: Accesses, place: int) -> None:
        self.draft, self.accesses, self.place = draft, accesses, place
        self.reduction = draft.instructions[place]
        self.graph, self.cost = ProgramBuilder(), 0
        self.arrays: dict[Window, int] = {}
        self.scalars: dict[int, int] = {}
        self.values: dict[Window, int] = {}
        self.sources: set[int] = set()
        self.evaluate(place, (1,) * len(self.reduction.shaped.shape))

    def evaluate(self, place: int, like: tuple[int, ...]) -> int:
        """The node for an instruction whose axes are those where `like` is not zero."""
        instruction = self.draft.instructions[place]
        signature, inputs = instruction.shaped.signature, []
        self.cost += signature.operation.cost or 1
        self.sources.update(instruction.sources)
        positions, scalars = iter(range(1, len(instruction.slots))), iter(instruction.scalars)
        for dtype, is_scalar in zip(signature.inputs, signature.is_scalar, strict=True):
            if is_scalar:
                source = self.scalars.setdefault(next(scalars), len(self.scalars))
                inputs.append(self.graph.add(Node("scalar", dtype, source=source)))
            else:
                inputs.append(self.graph.cast(self.read(place, next(positions), like), dtype))
        reduces = bool(signature.reduced)
        result = self.graph.apply(signature.operation, tuple(inputs), signature.result, reduces)
        return self.graph.cast(result, signature.dtypes[0])

    def read(self, reader: int, position: int, like: tuple[int, ...]) -> int:
        window = spread(window_of(self.draft.instructions[reader], position), like)
        if window not in self.values:
            producer = self.producer(reader, position)
            if producer is not None and self.cost <= MAX_BODY_COST:
                self.values[window] = self.evaluate(producer, window.strides)
            else:
                held = INT64 if window.dtype == POSITION else window.dtype
                source = self.arrays.setdefault(window, len(self.arrays))
                self.values[window] = self.graph.add(Node("load", held, source=source))
        return self.values[window]

    def producer(self, reader: int, position: int) -> int | None:
        """The instruction that makes just this input, if it could as well run in the loop."""
        shaped, slots, offsets, *_ = self.draft.instructions[reader]
        writes = self.accesses.writes[slots[position]]
        if not self.draft.dead[slots[position]] or len(writes) != 1 or writes[0] >= reader:
            return None
        own, (_, *inputs), (offset, *_), *_ = self.draft.instructions[writes[0]]
        signature, operation = own.signature, own.signature.operation
        if not is_elementwise(signature) or operation.can_fail or operation.is_indirect:
            return None
        if any(self.accesses.writes_between(slot, writes[0], self.place) for slot in inputs):
            return None
        is_same = offset == offsets[position] and own.footprint(0) == shaped.footprint(position)
        return writes[0] if is_same and signature.fresh and 0 not in own.strides[0] else None

    def as_loop(self) -> NumberedInstruction | None:
        """None unless the loop expands small arrays, and is likely to be the quicker way."""
        shaped, draft, arrays = self.reduction.shaped, self.draft, list(self.arrays)
        reduced = shaped.signature.reduced
        sizes, axes = merge_axes(shaped.shape, [each.strides for each in arrays], reduced[::-1])
        shape = tuple([1 if axis in reduced else size for axis, size in enumerate(shaped.shape)])
        length, axis = sizes[0], axes[0]
        expands = all(0 in each.strides or each.dtype == POSITION for each in arrays)
        fits = len(sizes) == 1 and 0 < len(arrays) <= MAX_ARRAYS and self.cost <= MAX_BODY_COST
        is_quick = length * self.cost <= QUICK_COST or math.prod(shape) >= MANY_LOOPS
        if not (expands and fits and is_quick and length <= MAX_LENGTH):
            return None
        width = math.gcd(length, MAX_WIDTH, *[PACK_BYTES // each.dtype.itemsize for each in arrays])
        packed = tuple([_is_packed(each, reduced, axis, width) for each in arrays])
        addresses = [each._replace(strides=(0,) * len(shape)) for each in arrays]
        elements = [[stride // each.dtype.itemsize for stride in each.strides] for each in arrays]
        places = [Window(draft.positions, 0, tuple(each), POSITION) for each in elements]
        numbers = [draft.constant(n, INT64) for n in (*[each[axis] for each in elements], length)]
        nodes = self.graph.nodes  # each array and each scalar has one, in their order
        loaded = [node.dtype for node in nodes if node.kind == "load"]
        given = [node.dtype for node in nodes if node.kind == "scalar"]
        target = window_of(self.reduction, 0)
        rounds = shaped.signature.result.kind in "fc"
        return instruction_for(
            loop_of(tuple(nodes), width, packed, RUN if rounds and length > RUN else 0),
            (*loaded, *[INT64] * (2 * len(arrays) + 1), *given, target.dtype),
            shape,
            target,
            [*addresses, *places, *numbers, *self.scalars],
            tuple(sorted(self.sources)),
            fresh=True,
        )


def _is_packed(array: Window, reduced: tuple[int, ...], axis: int, width: int) -> bool:
    """Whether every loop finds `width` of its elements together, at an aligned address."""
    size = array.dtype.itemsize
    outer = [stride for other, stride in enumerate(array.strides) if other not in reduced]
    is_aligned = math.gcd(array.offset, *outer) % (width * size) == 0
    return width > 1 and array.strides[axis] == size and is_aligned and array.dtype != POSITION
