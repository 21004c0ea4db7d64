"""Keeps what a kernel computes row by row out of memory, when it is reduced along other axes.

A kernel has one set of reduced axes. So a reduction over those and more is made in two steps, of
which the first joins that kernel. One across the rows computes its input again, from the rows'
statistics and from arrays that are stored anyway.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ndarray._base.dtypes import is_narrow
from ndarray._base.layout import Ints
from ndarray._fusion.bundles import MINOR_SIZE
from ndarray._fusion.rewrites.draft import (
    Accesses,
    Draft,
    Spare,
    instruction_for,
    is_fusible,
    window_of,
)
from ndarray._fusion.rewrites.forwarding import can_forward
from ndarray._fusion.rewrites.recompute import MAX_EXTRA_COST
from ndarray._fusion.structure import NumberedInstruction, Structure
from ndarray._ir.operations import FOLDS

MAX_LOADS = 2  # of whole arrays, since storing the input and loading it would move as much


class Crossings(NamedTuple):
    """The live statements, and by each such reduction among them, the axes of its input's rows."""

    live: list[int]
    rows: dict[int, Ints]


def find_crossings(structure: Structure) -> Crossings | None:
    follows: dict[int, tuple[int, Ints]] = {}  # by view, a reduction's domain and axes
    found = {}
    for place in structure.live:
        signature, domain, (output, *inputs), _ = structure.statements[place]
        latest = [follows[view] for view in inputs if view in follows]
        follows.pop(output, None)
        if not is_fusible(signature):
            continue
        if signature.reduced:
            if latest and latest[0][0] == domain and latest[0][1] != signature.reduced:
                found[place] = latest[0][1]
            follows[output] = domain, signature.reduced
        elif latest:
            follows[output] = next((each for each in latest if each[0] == domain), latest[0])
    return Crossings(structure.live, found) if found else None


def separate_crossings(draft: Draft, crossings: Crossings) -> bool:
    accesses, changes = Accesses(draft.instructions, crossings.live), {}
    for place, axes in crossings.rows.items():
        shaped = draft.instructions[place].shaped
        if math.prod(shaped.shape) <= MINOR_SIZE or 0 in shaped.strides[1]:
            continue
        if set(axes) < set(shaped.signature.reduced):
            steps = _in_two_steps(draft, draft.instructions[place], axes)
        else:
            steps = _with_own_input(draft, accesses, place)
        if steps:
            changes[place] = steps
    return draft.replace(changes, crossings.live)


def _in_two_steps(
    draft: Draft, reduction: NumberedInstruction, axes: Ints
) -> list[NumberedInstruction] | None:
    shaped, sources = reduction.shaped, reduction.sources
    signature, source = shaped.signature, window_of(reduction, 1)
    operation, dtype = signature.operation, signature.result
    if operation not in FOLDS or is_narrow(dtype) or not signature.fresh:
        return None
    shape = tuple([1 if axis in axes else size for axis, size in enumerate(shaped.shape)])
    rows = draft.temporary(shape, dtype, source.strides)
    strides = tuple([0 if axis in axes else step for axis, step in enumerate(rows.strides)])
    rows, loop = rows._replace(strides=strides), (*signature.inputs, dtype)
    first = instruction_for(
        operation, loop, shaped.shape, rows, [source], sources, fresh=True, reduced=axes
    )
    target, rest = window_of(reduction, 0), signature.reduced
    second = instruction_for(
        operation, (dtype, dtype), shape, target, [rows], sources, fresh=True, reduced=rest
    )
    return [first, second]


def _with_own_input(
    draft: Draft, accesses: Accesses, place: int
) -> list[NumberedInstruction] | None:
    """Copies of the instructions that make a reduction's input, and then itself, if that pays."""
    reduction = draft.instructions[place]
    makers: set[int] = set()
    loaded, readers, cost = set(), [place], 0
    while readers:
        reader = draft.instructions[at := readers.pop()]
        for position, slot in enumerate(reader.slots[1:], 1):
            writes, is_whole = accesses.writes[slot], 0 not in reader.shaped.strides[position]
            if accesses.writes_between(slot, at, place):
                return None
            if not is_whole:
                continue
            maker = draft.instructions[writes[0]] if len(writes) == 1 and writes[0] < at else None
            if maker is None or not draft.dead[slot] or not _makes(maker, reader, position):
                loaded.add(window_of(reader, position))
            elif writes[0] not in makers:
                makers.add(writes[0])
                readers.append(writes[0])
                cost += maker.shaped.signature.operation.cost
        if cost > MAX_EXTRA_COST or len(loaded) > MAX_LOADS:
            return None
    steps = [draft.instructions[at] for at in sorted(makers)]
    spares = {each.slots[0]: draft.add(Spare(each.slots[0])) for each in steps}
    return [
        each._replace(slots=tuple([spares.get(slot, slot) for slot in each.slots]))
        for each in ([*steps, reduction] if steps else ())
    ]


def _makes(maker: NumberedInstruction, reader: NumberedInstruction, position: int) -> bool:
    """Whether it can be repeated, and gives just that input."""
    signature = maker.shaped.signature
    is_same = window_of(maker, 0) == window_of(reader, position)
    is_same = is_same and maker.shaped.shape == reader.shaped.shape
    return is_same and signature.fresh and can_forward(signature)
