"""Makes a run of small writes to one array independent, so that one launch can do them all.

A boundary condition copies edges, and then corners from those edges. Here each element is written
once, and a corner is computed from what its edge was computed from.
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Iterator

from ndarray._fusion.bundles import is_minor
from ndarray._fusion.rewrites.boxes import Box, Grid, common, shape_of, size_of, whole, without
from ndarray._fusion.rewrites.draft import Accesses, Draft, Window, instruction_for, window_of
from ndarray._fusion.rewrites.forwarding import (
    MAX_STEPS,
    Contents,
    Forwarder,
    Refused,
    can_forward,
    grid_for,
    temporary_contents,
)
from ndarray._fusion.structure import NumberedInstruction, Structure
from ndarray._ir.operations import COPY

MAX_DEPTH = 4  # of a boundary, in elements
MAX_FEEDERS = 32  # instructions between a read of the array and the writes that use it

Boundaries = tuple[list[int], list[int]]  # the live statements, and the slots to try


def find_boundaries(structure: Structure) -> Boundaries | None:
    live = structure.live
    written: dict[int, set[int]] = {}
    for number in live:
        view = structure.statements[number].views[0]
        written.setdefault(structure.slots[view], set()).add(view)
    found = [slot for slot, views in written.items() if len(views) > 2]
    return (live, found) if found else None


def separate_boundaries(draft: Draft, boundaries: Boundaries) -> bool:
    live, slots = boundaries
    thin = Counter(
        write.slots[0]
        for write in draft.instructions
        if (frame := draft.frame_of(write.slots[0])) and 2 * write.shaped.overwrites < frame.nbytes
    )
    if not (slots := [slot for slot in slots if thin[slot] > 1]):
        return False
    accesses = Accesses(draft.instructions, live)
    changes: dict[int, list[NumberedInstruction]] = {}
    for slot in slots:
        grid = grid_for(draft, slot, accesses.writes[slot])
        for run, feeders in _runs(draft, accesses, slot, grid) if grid else ():
            with contextlib.suppress(Refused):
                steps = _separated(draft, accesses, Contents.of(grid, draft, run), slot, feeders)
                changes |= {place: [] for place in run} | {run[-1]: steps}
    return draft.replace(changes, live)


def _is_boundary(draft: Draft, grid: Grid, place: int) -> bool:
    """Whether a write is thin, lies by an end of the array, and is no update of its own elements.

    Other runs of writes come from loops, and would need other kernels for each range of indices.
    """
    write, total = draft.instructions[place], math.prod(grid.shape)
    size, own = math.prod(write.shaped.shape), window_of(write, 0)
    if 2 * size >= total or not is_minor(size, total):
        return False
    if any(window_of(write, n) == own for n in range(1, len(write.slots))):
        return False
    found = Contents.of(grid, draft, [place])
    return found is not None and any(
        len(indices) < length and (indices.stop <= MAX_DEPTH or indices.start >= length - MAX_DEPTH)
        for indices, length in zip(found.writes[0].box, grid.shape, strict=True)
    )


def _runs(
    draft: Draft, accesses: Accesses, slot: int, grid: Grid
) -> Iterator[tuple[list[int], set[int]]]:
    """Small writes between which nothing else sees the array, with the temporaries on the way."""
    writes = accesses.writes[slot]
    small = {place for place in writes if _is_boundary(draft, grid, place)}
    run: list[int] = []
    feeders: set[int] = set()
    awaited = -1  # the last write that a read within the run feeds
    for place in sorted({*writes, *accesses.reads[slot], len(draft.instructions)}):
        if place in small:
            run.append(place)
            continue
        fed = _fed(draft, accesses, place, small) if place < len(draft.instructions) else None
        if fed is not None:
            feeders |= fed[0]
            awaited = max(awaited, fed[1])
            continue
        if len(run) > 1 and awaited <= run[-1]:
            yield run, feeders
        run, feeders, awaited = [], set(), -1


def _fed(
    draft: Draft, accesses: Accesses, place: int, ends: set[int]
) -> tuple[set[int], int] | None:
    """If an instruction serves only `ends`: the temporaries between, and the last of those ends."""
    slots: set[int] = set()
    waiting, last = [place], -1
    while waiting:
        if (place := waiting.pop()) in ends:
            last = max(last, place)
            continue
        shaped, (slot, *_), *_ = draft.instructions[place]
        is_private = (
            draft.dead[slot] and accesses.writes[slot] == [place] and shaped.signature.fresh
        )
        if not is_private or not can_forward(shaped.signature) or len(slots) > MAX_FEEDERS:
            return None
        if slot not in slots:
            slots.add(slot)
            waiting += accesses.reads[slot]
    return slots, last


class _Straddles(Exception):
    """A read has several sources, and `box` holds the elements of one."""

    def __init__(self, box: Box) -> None:
        self.box = box


class _Edge(Forwarder):
    """Computes one box of `run`. Its reads must each have one source, so none is conditional."""

    def __init__(
        self,
        draft: Draft,
        accesses: Accesses,
        run: Contents,
        target: Window,
        box: Box,
        feeders: set[int],
    ) -> None:
        super().__init__(draft, accesses, run.writes[-1].place, shape_of(box), None)
        self.run, self.target, self.feeders = run, target, feeders
        self.was_forwarded = False

    def contents(self, slot: int) -> Contents | None:
        if slot not in self.feeders:
            return self.run if slot == self.target.slot else None
        if (found := temporary_contents(self.draft, self.accesses, slot)) is None:
            raise Refused
        return found

    def choose(self, contents: Contents, window: Window, within: Box, place: int) -> Window:
        placement, parts = self.parts(contents, window, within, place)
        if parts and size_of(parts[0][0]) < size_of(within):
            raise _Straddles(parts[0][0])
        if parts:
            self.was_forwarded |= contents is self.run and place <= self.place
            return self.compute(parts[0][1], placement, within)
        # Old values must stay, or be overwritten only by the thread that reads them.
        writes = self.accesses.writes_between(window.slot, place, self.place)
        if contents is not self.run or not {*writes} <= {each.place for each in contents.writes}:
            raise Refused
        is_hit = any(placement.preimage(each.box, within) is not None for each in contents.writes)
        if is_hit and placement != contents.grid.place(self.target, within):
            raise Refused
        return window


def _separated(
    draft: Draft, accesses: Accesses, run: Contents | None, slot: int, feeders: set[int]
) -> list[NumberedInstruction]:
    """Instructions that do what the run does, and that may stand in the place of its last write."""
    if run is None:
        raise Refused
    end, dtype = run.writes[-1].place, run.grid.dtype
    waiting, edges = [box for box, _ in run.pieces(end + 1)], []
    while waiting:
        box = waiting.pop()
        edge = _Edge(draft, accesses, run, run.grid.window(slot, box), box, feeders)
        try:
            value = edge.read(edge.target, whole(edge.shape), end + 1)
        except _Straddles as straddle:
            moved = zip(straddle.box, box, strict=True)
            part = tuple([indices[own.start : own.stop] for own, indices in moved])
            waiting += [part, *without([box], part)]
        else:
            sources = tuple(
                {n for place in edge.repeated for n in draft.instructions[place].sources}
            )
            write = instruction_for(
                COPY, (dtype, dtype), edge.shape, edge.target, (value,), sources, fresh=False
            )
            edge.steps.append(write)
            edges.append(edge)
        if len(waiting) + sum(len(each.steps) for each in edges) > MAX_STEPS:
            raise Refused
    boxes = [each.box for each in run.writes]
    is_overwritten = any(common(a, b) for n, a in enumerate(boxes) for b in boxes[:n])
    if not is_overwritten and not any(each.was_forwarded for each in edges):
        raise Refused
    # Boxes of one shape come together, and so can share their threads.
    edges.sort(key=lambda each: [n for n in each.shape if n > 1])
    return [step for each in edges for step in each.steps]
