"""Gives an array a new buffer when most of it is overwritten while its old values are needed.

`old = t.copy()` then becomes the old buffer itself, and `u[1:-1] = f(u)` needs no temporary. The
few elements that the write leaves out are copied across.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ndarray._base.dtypes import UINT8
from ndarray._base.layout import overlap
from ndarray._fusion.bundles import is_minor
from ndarray._fusion.rewrites.boxes import Box, Grid, shape_of, size_of, whole, without
from ndarray._fusion.rewrites.draft import (
    Draft,
    Spare,
    Window,
    instruction_for,
    is_elementwise,
    window_of,
)
from ndarray._fusion.structure import NumberedInstruction, Statement, Structure
from ndarray._ir.operations import COPY


class Overwrite(NamedTuple):
    """A write, with the reads of its array that feed it through other views, as (place, position).

    `copy` is the place of a copy of the array, if neither has changed since.
    """

    place: int
    reads: list[tuple[int, int]]
    copy: int | None


class Overwrites(NamedTuple):
    live: list[int]
    writes: list[Overwrite]


def find_overwrites(structure: Structure) -> Overwrites | None:
    live, slots, found = structure.live, structure.slots, []
    last_write: dict[int, int] = {}  # by slot
    copies: dict[int, int] = {}  # by the slot that was copied
    feeding: dict[int, dict[int, tuple[int, int]]] = {}  # by temporary, a read of each view
    statements = [structure.statements[number] for number in live]
    updated = {slots[each.views[0]] for each in statements if not each.signature.fresh}
    for number, statement in zip(live, statements, strict=True):
        signature, _, (output, *inputs), _ = statement
        slot, reads = slots[output], dict[int, tuple[int, int]]()
        if is_elementwise(signature):
            for position, view in enumerate(inputs, 1):
                reads |= feeding.get(slots[view], {view: (number, position)})
        if is_elementwise(signature) and not signature.fresh:
            since = last_write.get(slot, -1)
            own = [at for view, at in reads.items() if slots[view] == slot and view != output]
            own, copy = [at for at in own if at[0] > since], copies.get(slot)
            if copy is not None and last_write[slots[structure.statements[copy].views[0]]] != copy:
                copy = None
            if own or copy is not None:
                found.append(Overwrite(number, own, copy))
        for view in statement.written:
            last_write[slots[view]] = number
            copies.pop(slots[view], None)
            feeding.pop(slots[view], None)
        if signature.fresh and structure.dead[slot] and is_elementwise(signature) and inputs:
            feeding[slot] = {  # only those that can still matter, or a long chain would keep all
                view: at
                for view, at in reads.items()
                if slots[view] in updated and at[0] > last_write.get(slots[view], -1)
            }
        if _is_copy(statement):
            copies[slots[inputs[0]]] = number
    return Overwrites(live, found) if found else None


def _is_copy(statement: Statement) -> bool:
    signature = statement.signature
    is_plain = len(signature.dtypes) == 2 and len({*signature.dtypes, signature.result}) == 1
    return signature.operation is COPY and signature.fresh and is_plain and signature.rank > 0


class _Swap(NamedTuple):
    grid: Grid
    kept: list[Box]  # what the write leaves out
    copy: int | None


def rename(draft: Draft, overwrites: Overwrites) -> bool:
    """Each buffer of such an array is a spare. The first inherits, and the last is handed back."""
    swaps = {each.place: swap for each in overwrites.writes if (swap := _swap(draft, each))}
    if not swaps:
        return False
    copies = {swap.copy for swap in swaps.values() if swap.copy is not None}
    aliases = {draft.instructions[place].slots[0] for place in copies}
    arrays = dict.fromkeys(draft.instructions[place].slots[0] for place in swaps)
    # By slot: the spare that has its values, and what to add to its offsets.
    names = {s: (draft.add(Spare(s, inherits=True)), 0) for s in arrays if s not in aliases}
    extents = {s: (-draft.frames[s].shift, draft.frames[s].nbytes) for s in arrays}
    renamed = []
    for place in overwrites.live:
        old = draft.instructions[place]
        slots, offsets = list(old.slots), list(old.offsets)
        for position, slot in enumerate(old.slots):
            slots[position], change = names.get(slot, (slot, 0))
            offsets[position] += change
        if place in copies:
            names[old.slots[0]] = slots[1], offsets[1] - old.offsets[0]
            extents[old.slots[0]] = old.offsets[0], extents[old.slots[1]][1]
            continue
        if place not in swaps:
            renamed.append(old._replace(slots=tuple(slots), offsets=tuple(offsets)))
            continue
        (grid, kept, _), (earlier, change) = swaps[place], names[old.slots[0]]
        slots[0], offsets[0] = draft.add(Spare(old.slots[0])), old.offsets[0]
        names[old.slots[0]] = slots[0], 0
        renamed.append(old._replace(slots=tuple(slots), offsets=tuple(offsets)))
        for box in kept:
            target = grid.window(slots[0], box)
            source = target._replace(slot=earlier, offset=target.offset + change)
            renamed.append(_copy(shape_of(box), target, source, old))
    for slot, (spare, change) in names.items():
        if not draft.dead[slot]:
            draft.dead[spare] = False
            start, nbytes = extents[slot]
            target, source = (
                Window(slot, start, (1,), UINT8),
                Window(spare, start + change, (1,), UINT8),
            )
            draft.handoffs.append(_copy((nbytes,), target, source, renamed[-1]))
    draft.instructions = renamed
    return True


def _copy(
    shape: tuple[int, ...], target: Window, source: Window, cause: NumberedInstruction
) -> NumberedInstruction:
    loop = target.dtype, target.dtype
    return instruction_for(COPY, loop, shape, target, (source,), cause.sources, fresh=False)


def _swap(draft: Draft, overwrite: Overwrite) -> _Swap | None:
    write = draft.instructions[overwrite.place]
    window, shape = window_of(write, 0), write.shaped.shape
    frame = draft.frames.get(window.slot)
    size = math.prod(shape)
    if not frame or not frame.is_movable or 2 * size * window.dtype.itemsize < frame.nbytes:
        return None
    copy = overwrite.copy
    if copy is not None and not _copies_all(draft.instructions[copy], -frame.shift, frame.nbytes):
        copy = None
    if copy is None and not any(
        _clashes(write, draft.instructions[n], at) for n, at in overwrite.reads
    ):
        return None
    grid = Grid.of(-frame.shift, frame.nbytes, window.strides, window.dtype)
    placement = grid and grid.place(window, whole(shape))
    if not grid or not placement or not placement.fills(shape):
        return None
    kept = list(without([whole(grid.shape)], placement.image(whole(shape))))
    return _Swap(grid, kept, copy) if all(is_minor(size_of(box), size) for box in kept) else None


def _copies_all(copy: NumberedInstruction, start: int, nbytes: int) -> bool:
    """Whether it puts each byte of its source at the same place in a storage of the same size."""
    shaped = copy.shaped
    is_whole = shaped.output is not None and shaped.output.nbytes == nbytes
    return is_whole and copy.offsets == (0, start) and shaped.strides[0] == shaped.strides[1]


def _clashes(write: NumberedInstruction, reader: NumberedInstruction, position: int) -> bool:
    """Whether a kernel that did both would read what its other threads write."""
    if reader.shaped.signature.is_address(position):
        return True
    distance = reader.offsets[position] - write.offsets[0]
    written, read = write.shaped.footprint(0), reader.shaped.footprint(position)
    return 2 * math.prod(read[0]) >= math.prod(written[0]) and overlap(written, read, distance)
