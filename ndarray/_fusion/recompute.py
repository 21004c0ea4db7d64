"""Rewrites a tape so that cheap temporaries are computed again rather than stored.

A temporary that is read through a slice, a transpose or a reshape cannot stay in registers. Its
instruction is therefore repeated for each such view, with the same view taken of its inputs. So is
one that only expands small inputs, for each of its readers. The copies stand where the original
stood, and the scheduler then fuses them like any other instruction.

A kernel cannot nest reductions. So a short one that feeds another, as in the distances between all
pairs of points in space, is first spelled out over slices of its input.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndarray._base.dtypes import POSITION, is_narrow
from ndarray._base.layout import Footprint, Ints, extent, layout_of, merge_axes
from ndarray._fusion.groups import is_product
from ndarray._fusion.structure import Line, Numbered, Outline, live_lines
from ndarray._ir.instructions import Form, Signature, form_of
from ndarray._ir.operations import FOLDS

MAX_EXTRA_COST = 48  # device instructions per element that the copies may add
MAX_SPELLED = 8  # elements of a reduction
MAX_LOADS = 24  # per element, over all the copies


class Recipe(NamedTuple):
    """What it takes to compute a temporary from stored arrays."""

    cost: int
    loads: int
    expands: bool  # none of those arrays is as large as the temporary

    def affords(self, copies: int) -> bool:
        return copies == 1 or (
            (copies - 1) * self.cost <= MAX_EXTRA_COST and copies * self.loads <= MAX_LOADS
        )


class Candidates(NamedTuple):
    """The live lines, and a recipe for those among them that may be repeated.

    `inner` has the reductions that feed another, each with the recipe of its input.
    """

    live: list[int]
    recipes: dict[int, Recipe]
    inner: dict[int, Recipe]


def find_candidates(outline: Outline) -> Candidates | None:
    """What `recompute` needs of the outline, or None if it would change nothing."""
    live, slots = live_lines(outline), outline.slots
    writes: dict[int, list[int]] = defaultdict(list)
    reads: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for number in live:
        output, *inputs = outline.lines[number].views
        writes[slots[output]].append(number)
        for view in inputs:
            reads[slots[view]].append((number, view))

    recipes: dict[int, Recipe] = {}
    by_view: dict[int, Recipe] = {}
    worthwhile = False
    for number in live:
        signature, _, (output, *inputs), _ = outline.lines[number]
        slot = slots[output]
        uses = reads[slot]
        if not (outline.dead[slot] and uses and len(writes[slot]) == 1 and _repeats(signature)):
            continue
        # Its inputs must not change before its last reader, or the copies could not join that.
        if any(number < at < uses[-1][0] for view in inputs for at in writes[slots[view]]):
            continue
        if any(_needs_memory(outline.lines[at], view) for at, view in uses):
            continue
        parts = {
            view: _recipe_of_input(signature, position, by_view.get(view))
            for position, view in enumerate(inputs, 1)
        }.values()
        recipe = recipes[number] = by_view[output] = Recipe(
            min(signature.operation.cost + sum(part.cost for part in parts), 2 * MAX_EXTRA_COST),
            min(sum(part.loads for part in parts), 2 * MAX_LOADS),
            all(part.expands for part in parts),
        )
        readers = len({at for at, _ in uses})
        worthwhile |= any(view != output for _, view in uses)
        worthwhile |= recipe.expands and readers > 1 and recipe.affords(readers)
    inner = {
        number: source
        for number in _inner_reductions(outline, live)
        if (source := by_view.get(outline.lines[number].views[1])) and source.expands
    }
    return Candidates(live, recipes, inner) if worthwhile or inner else None


def _needs_memory(reader: Line, view: int) -> bool:
    return is_product(reader) or (
        reader.signature.operation.is_indirect and view == reader.views[1]
    )


def _inner_reductions(outline: Outline, live: list[int]) -> Iterator[int]:
    """The lines that fold one axis into a temporary that, element for element, is reduced again."""
    reduced_later: set[int] = set()
    for number in reversed(live):
        signature, _, views, _ = line = outline.lines[number]
        feeds = views[0] in reduced_later and outline.dead[outline.slots[views[0]]]
        is_plain = signature.operation in FOLDS and not is_narrow(signature.result)
        if feeds and is_plain and len(signature.reduced) == 1:
            yield number
        if (feeds or signature.reduced) and not is_product(line):
            reads = zip(views[1:], signature.axes[1:], strict=True)
            reduced_later.update(view for view, axes in reads if len(axes) == signature.rank)


def _repeats(signature: Signature) -> bool:
    return signature.fresh and not signature.reduced and not signature.operation.can_fail


def _recipe_of_input(signature: Signature, position: int, own: Recipe | None) -> Recipe:
    if signature.dtypes[position] == POSITION:
        return Recipe(1, 0, True)
    if signature.operation.is_indirect and position == 1:
        return Recipe(0, 1, False)
    if len(signature.axes[position]) < signature.rank:
        return Recipe(0, 1, True)
    return own or Recipe(0, 1, False)


def recompute(
    instructions: Sequence[Numbered], candidates: Candidates, slot_count: int
) -> tuple[list[Numbered], list[int]]:
    """The new instructions, and for each new slot the slot whose size it shares."""
    rewriter = _Rewriter(slot_count)
    # Readers come first, so that the views which a copy takes are known to its own producers.
    for number in reversed(candidates.live):
        instruction = instructions[number]
        inner, recipe = candidates.inner.get(number), candidates.recipes.get(number)
        if inner and rewriter.spell_out(instruction, inner):
            continue
        if not (recipe and rewriter.repeat(instruction, recipe)):
            rewriter.emit(*instruction)
    return [
        (form, tuple(slots), offsets, scalars)
        for form, slots, offsets, scalars in rewriter.emitted[::-1]
    ], rewriter.originals


class _Rewriter:
    """Builds the new tape from its end."""

    def __init__(self, slot_count: int) -> None:
        self.emitted: list[tuple[Form, list[int], Ints, Ints]] = []
        self.originals: list[int] = []
        self._slot_count = slot_count
        self._reads: dict[int, list[tuple[int, int]]] = defaultdict(list)  # place, position

    def emit(self, form: Form, slots: Sequence[int], offsets: Ints, scalars: Ints) -> None:
        for position in range(1, len(slots)):
            self._reads[slots[position]].append((len(self.emitted), position))
        self.emitted.append((form, list(slots), offsets, scalars))

    def _slot_like(self, original: int) -> int:
        self.originals.append(original)
        return self._slot_count + len(self.originals) - 1

    def repeat(self, instruction: Numbered, recipe: Recipe) -> bool:
        """Emit a copy for each view that is read of the result, if that is possible and pays."""
        form, (output, *inputs), offsets, scalars = instruction
        reads = self._reads[output]
        for_each_reader = recipe.expands and recipe.affords(len({place for place, _ in reads}))
        uses: dict[tuple[int, Footprint, int], list[tuple[int, int]]] = defaultdict(list)
        for place, position in reads:
            reader, _, starts, _ = self.emitted[place]
            key = starts[position], reader.footprint(position), place * for_each_reader
            uses[key].append((place, position))
        if not recipe.affords(len(uses)):
            return False
        copies = [copy for start, view, _ in uses if (copy := _through(form, offsets, start, view))]
        if len(copies) < len(uses):
            return False
        for (repeated, starts), readers in zip(copies, uses.values(), strict=True):
            slot = self._slot_like(output)
            for place, position in readers:
                self.emitted[place][1][position] = slot
            self.emit(repeated, [slot, *inputs], starts, scalars)
        return True

    def spell_out(self, instruction: Numbered, source_recipe: Recipe) -> bool:
        """Emit a reduction as elementwise steps, if it is short enough."""
        form, (output, source), (_, start), _ = instruction
        signature, (axis,) = form.signature, form.signature.reduced
        length, gap = form.shape[axis], form.strides[1][axis]
        if length > MAX_SPELLED or not source_recipe.affords(length):
            return False
        shape, own, read = (each[:axis] + each[axis + 1 :] for each in (form.shape, *form.strides))
        fold, (dtype, source_dtype) = FOLDS[signature.operation], signature.dtypes
        for index in reversed(range(1, length)):
            # The first step takes two slices, and each of the others a slice and the one before.
            slot, offset, strides, held = source, start, read, source_dtype
            if index > 1:
                slot, offset, strides, held = self._slot_like(output), 0, own, dtype
            arrays = (dtype, held, source_dtype), [own, strides, read]
            step = form_of(fold, (dtype,) * 3, (False, False), shape, *arrays, form.output)
            self.emit(step, [output, slot, source], (0, offset, start + index * gap), ())
            output = slot
        return True


def _through(
    form: Form, offsets: Ints, start: int, footprint: Footprint
) -> tuple[Form, Ints] | None:
    """The instruction that computes just one view of its output, if strides can express that."""
    signature, (shape, view_strides, dtype) = form.signature, footprint
    if dtype != signature.dtypes[0]:
        return None
    if start == offsets[0] and footprint == form.footprint(0):
        return form, offsets
    own = form.strides[0]
    if offsets[0] or extent(*form.footprint(0)) != (0, math.prod(form.shape) * dtype.itemsize):
        return None  # it is a copy itself, back on the tape after a failure
    order = sorted(range(len(own)), key=own.__getitem__)
    sizes, axes = merge_axes(form.shape, form.strides, order)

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

    strides = [tuple(distance(each, step) for step in steps) for each in form.strides]
    copy = signature.over(shape, strides, layout_of(shape, view_strides, dtype))
    return copy, tuple(
        at + distance(each, first) for at, each in zip(offsets, form.strides, strict=True)
    )
