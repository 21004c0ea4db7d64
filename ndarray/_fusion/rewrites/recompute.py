"""Rewrites a tape so that cheap temporaries are computed again rather than stored.

A temporary that is read through a slice, a transpose or a reshape cannot stay in registers. Its
instruction is therefore repeated for each such view, with the same view taken of its inputs. So is
one that only expands small inputs, for each of its readers. The copies stand where the original
stood, and the scheduler then fuses them like any other instruction.

A short reduction that feeds another, as in the distances between all pairs of points in space, is
first unrolled over slices of its input. Unlike a loop, it can then keep a row's point in registers.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import NamedTuple

from ndarray._base.dtypes import POSITION, is_narrow
from ndarray._base.layout import Footprint, Ints, extent, layout_of, merge_axes
from ndarray._fusion.rewrites.draft import Draft, Spare
from ndarray._fusion.rewrites.loops import inner_reductions
from ndarray._fusion.structure import NumberedInstruction, Statement, Structure
from ndarray._ir.operations import FOLDS
from ndarray._ir.signature import ShapedSignature, Signature, shaped_signature

MAX_EXTRA_COST = 48  # device instructions per element that the copies may add
MAX_UNROLLED = 8  # elements of a reduction
MAX_LOADS = 24  # per element, over all the copies


class Recomputation(NamedTuple):
    """What it takes to compute a temporary from stored arrays."""

    cost: int
    loads: int
    expands: bool  # none of those arrays is as large as the temporary

    def affords(self, copies: int) -> bool:
        return copies == 1 or (
            (copies - 1) * self.cost <= MAX_EXTRA_COST and copies * self.loads <= MAX_LOADS
        )


class Candidates(NamedTuple):
    """The live statements, and a recipe for those among them that may be repeated.

    `inner` has the reductions that feed another, each with the recipe of its input.
    """

    live: list[int]
    recipes: dict[int, Recomputation]
    inner: dict[int, Recomputation]


def find_candidates(structure: Structure) -> Candidates | None:
    """What `recompute` needs of the structure, or None if it would change nothing."""
    live, slots = structure.live, structure.slots
    writes: dict[int, list[int]] = defaultdict(list)
    reads: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for number in live:
        for view in structure.statements[number].written:
            writes[slots[view]].append(number)
        for view in structure.statements[number].read:
            reads[slots[view]].append((number, view))

    recipes: dict[int, Recomputation] = {}
    by_view: dict[int, Recomputation] = {}
    worthwhile = False
    for number in live:
        signature, _, (output, *inputs), _ = structure.statements[number]
        slot = slots[output]
        uses = reads[slot]
        if not (structure.dead[slot] and uses and len(writes[slot]) == 1 and _repeats(signature)):
            continue
        # Its inputs must not change before its last reader, or the copies could not join that.
        changes = [writes[slots[view]] for view in inputs]
        if any(bisect_right(each, number) < bisect_left(each, uses[-1][0]) for each in changes):
            continue
        if any(_needs_memory(structure.statements[at], view) for at, view in uses):
            continue
        parts = {
            view: _recipe_of_input(signature, position, by_view.get(view))
            for position, view in enumerate(inputs, 1)
        }.values()
        recipe = recipes[number] = by_view[output] = Recomputation(
            min(signature.operation.cost + sum(part.cost for part in parts), 2 * MAX_EXTRA_COST),
            min(sum(part.loads for part in parts), 2 * MAX_LOADS),
            all(part.expands for part in parts),
        )
        readers = len({at for at, _ in uses})
        worthwhile |= any(view != output for _, view in uses)
        worthwhile |= recipe.expands and readers > 1 and recipe.affords(readers)
    inner = {
        number: source
        for number, _ in inner_reductions(structure)
        if _unrolls(structure.statements[number].signature)
        if (source := by_view.get(structure.statements[number].views[1])) and source.expands
    }
    return Candidates(live, recipes, inner) if worthwhile or inner else None


def _needs_memory(reader: Statement, view: int) -> bool:
    is_addressed = view in reader.views[1 : 1 + reader.signature.operation.addresses]
    return reader.is_product or reader.is_opaque or is_addressed


def _unrolls(signature: Signature) -> bool:
    is_plain = signature.operation in FOLDS and not is_narrow(signature.result)
    return is_plain and len(signature.reduced) == 1


def _repeats(signature: Signature) -> bool:
    return signature.fresh and not signature.reduced and not signature.operation.can_fail


def _recipe_of_input(
    signature: Signature, position: int, own: Recomputation | None
) -> Recomputation:
    if signature.dtypes[position] == POSITION:
        return Recomputation(1, 0, True)
    if signature.is_address(position):
        return Recomputation(0, 1, False)
    if len(signature.axes[position]) < signature.rank:
        return Recomputation(0, 1, True)
    return own or Recomputation(0, 1, False)


def recompute(draft: Draft, candidates: Candidates) -> bool:
    rewriter, instructions = _Rewriter(draft), draft.instructions
    # Readers come first, so that the views which a copy takes are known to its own producers.
    for number in reversed(candidates.live):
        instruction = instructions[number]
        inner, recipe = candidates.inner.get(number), candidates.recipes.get(number)
        if inner and rewriter.unroll(instruction, inner):
            continue
        if not (recipe and rewriter.repeat(instruction, recipe)):
            rewriter.emit(instruction)
    draft.instructions = rewriter.emitted[::-1]
    return True


class _Rewriter:
    """Builds the new tape from its end."""

    def __init__(self, draft: Draft) -> None:
        self.emitted: list[NumberedInstruction] = []
        self._draft = draft
        self._reads: dict[int, list[tuple[int, int]]] = defaultdict(list)  # place, position

    def emit(self, instruction: NumberedInstruction) -> None:
        for position, slot in enumerate(instruction.slots[1:], 1):
            self._reads[slot].append((len(self.emitted), position))
        self.emitted.append(instruction)

    def repeat(self, instruction: NumberedInstruction, recipe: Recomputation) -> bool:
        """Emit a copy for each view that is read of the result, if that is possible and pays."""
        shaped, (output, *inputs), offsets, scalars, sources = instruction
        reads = self._reads[output]
        for_each_reader = recipe.expands and recipe.affords(len({place for place, _ in reads}))
        uses: dict[tuple[int, Footprint, int], list[tuple[int, int]]] = defaultdict(list)
        for place, position in reads:
            reader, _, starts, *_ = self.emitted[place]
            key = starts[position], reader.footprint(position), place * for_each_reader
            uses[key].append((place, position))
        if not recipe.affords(len(uses)):
            return False
        copies = [
            copy for start, view, _ in uses if (copy := _through(shaped, offsets, start, view))
        ]
        if len(copies) < len(uses):
            return False
        for (repeated, starts), readers in zip(copies, uses.values(), strict=True):
            slot = self._draft.add(Spare(output))
            for place, position in readers:
                slots = list(self.emitted[place].slots)
                slots[position] = slot
                self.emitted[place] = self.emitted[place]._replace(slots=tuple(slots))
            self.emit(NumberedInstruction(repeated, (slot, *inputs), starts, scalars, sources))
        return True

    def unroll(self, instruction: NumberedInstruction, source_recipe: Recomputation) -> bool:
        """Emit a reduction as elementwise steps, if it is short enough."""
        shaped, (output, source), (_, start), _, sources = instruction
        signature, (axis,) = shaped.signature, shaped.signature.reduced
        length, gap = shaped.shape[axis], shaped.strides[1][axis]
        if length > MAX_UNROLLED or not source_recipe.affords(length):
            return False
        shape, own, read = (
            each[:axis] + each[axis + 1 :] for each in (shaped.shape, *shaped.strides)
        )
        fold, (dtype, source_dtype) = FOLDS[signature.operation], signature.dtypes
        for index in reversed(range(1, length)):
            # The first step takes two slices, and each of the others a slice and the one before.
            slot, offset, strides, held = source, start, read, source_dtype
            if index > 1:
                slot, offset, strides, held = self._draft.add(Spare(output)), 0, own, dtype
            arrays = (dtype, held, source_dtype), [own, strides, read]
            step = shaped_signature(
                fold, (dtype,) * 3, (False, False), shape, *arrays, shaped.output
            )
            offsets = 0, offset, start + index * gap
            self.emit(NumberedInstruction(step, (output, slot, source), offsets, (), sources))
            output = slot
        return True


def _through(
    shaped: ShapedSignature, offsets: Ints, start: int, footprint: Footprint
) -> tuple[ShapedSignature, Ints] | None:
    """The instruction that computes just one view of its output, if strides can express that."""
    signature, (shape, view_strides, dtype) = shaped.signature, footprint
    if dtype != signature.dtypes[0]:
        return None
    if start == offsets[0] and footprint == shaped.footprint(0):
        return shaped, offsets
    own = shaped.strides[0]
    if offsets[0] or extent(*shaped.footprint(0)) != (0, math.prod(shaped.shape) * dtype.itemsize):
        return None  # it is a copy itself, back on the tape after a failure
    order = sorted(range(len(own)), key=own.__getitem__)
    sizes, axes = merge_axes(shaped.shape, shaped.strides, order)

    def coordinates(offset: int) -> list[int]:
        return [offset // own[axis] % size for size, axis in zip(sizes, axes, strict=True)]

    # A step along each axis of the view is a fixed step in the coordinates, unless one wraps.
    first = coordinates(start)
    steps = [
        [b - a for a, b in zip(first, coordinates(start + stride), strict=True)]
        for stride in view_strides
    ]
    for place, size in enumerate(sizes):
        reaches = [step[place] * (length - 1) for step, length in zip(steps, shape, strict=True)]
        lowest, highest = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        if first[place] + lowest < 0 or first[place] + highest >= size:
            return None

    def distance(strides: Ints, moves: list[int]) -> int:
        return sum(strides[axis] * move for axis, move in zip(axes, moves, strict=True))

    strides = [tuple(distance(each, step) for step in steps) for each in shaped.strides]
    copy = signature.over(shape, strides, layout_of(shape, view_strides, dtype))
    return copy, tuple(
        at + distance(each, first) for at, each in zip(offsets, shaped.strides, strict=True)
    )
