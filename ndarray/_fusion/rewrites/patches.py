"""Makes a result that is then updated in large slices, as by `y[1:] -= x[:-1]`, a single write.

Each update is computed for all the elements, and is chosen inside its slice.
"""

from __future__ import annotations

import contextlib
import math

from ndarray._base.dtypes import BOOL
from ndarray._base.layout import Ints
from ndarray._fusion.rewrites.boxes import Box, Grid, size_of, whole
from ndarray._fusion.rewrites.draft import (
    Accesses,
    Draft,
    Window,
    instruction_for,
    redirected,
    window_of,
)
from ndarray._fusion.rewrites.forwarding import (
    MAX_STEPS,
    MAX_WRITES,
    Contents,
    Forwarder,
    Refused,
    can_forward,
    grid_of_result,
    temporary_contents,
)
from ndarray._fusion.structure import NumberedInstruction, Structure
from ndarray._ir.operations import COPY, WHERE

Patches = tuple[list[int], list[list[int]]]  # the live statements; each result with its updates


def find_patches(structure: Structure) -> Patches | None:
    runs: list[list[int]] = []
    unread: dict[int, list[int]] = {}  # by slot, the runs that may go on
    for number in structure.live:
        signature, _, views, _ = structure.statements[number]
        slot = structure.slots[views[0]]
        run = unread.get(slot)
        for view in views:
            unread.pop(structure.slots[view], None)
        if not can_forward(signature):
            continue
        if signature.fresh:
            runs.append(unread.setdefault(slot, [number]))
        elif run and views[0] in views[1:]:
            unread[slot] = run
            run.append(number)
    # Updates of the whole result fuse as they are.
    found = [run for run in runs if len({structure.statements[n].views[0] for n in run}) > 1]
    return (structure.live, found) if found else None


class _Patch(Forwarder):
    """Computes the update at `place` of the array `target`, whose values so far are `old`."""

    def __init__(
        self, draft: Draft, accesses: Accesses, place: int, shape: Ints, target: Window, old: Window
    ) -> None:
        super().__init__(draft, accesses, place, shape, target.strides)
        self.target, self.old = target, old

    def updated(self, grid: Grid | None) -> Window:
        every, found = whole(self.shape), Contents.of(grid, self.draft, [self.place])
        if not found or 2 * size_of((write := found.writes[0]).box) <= size_of(every):
            raise Refused
        placement, ((box, _),) = self.parts(found, self.target, every, self.place + 1)
        new = self.compute(write, placement, box)
        if box == every:
            return new
        return self.emit(WHERE, (BOOL, *[new.dtype] * 3), (self.inside(box, every), new, self.old))

    def contents(self, slot: int) -> Contents | None:
        """Large temporaries that serve only this update are computed with it."""
        found = temporary_contents(self.draft, self.accesses, slot)
        if not found or len(found.writes) > 1 or len(self.accesses.reads[slot]) > 1:
            return None
        return found if 2 * math.prod(found.grid.shape) > math.prod(self.shape) else None

    def read(self, window: Window, within: Box, place: int) -> Window:
        if window.slot != self.target.slot:
            return super().read(window, within, place)
        if (window, place) != (self.target, self.place):
            raise Refused
        return self.old


def merge_patches(draft: Draft, patches: Patches) -> bool:
    live, runs = patches
    accesses = Accesses(draft.instructions, live)
    changes: dict[int, list[NumberedInstruction]] = {}
    for run in runs:
        changes |= _merged(draft, accesses, run[:MAX_WRITES])
    return draft.replace(changes, live)


def _merged(
    draft: Draft, accesses: Accesses, run: list[int]
) -> dict[int, list[NumberedInstruction]]:
    """What stands in the places of a result and of its updates, as far as those can be merged."""
    first = draft.instructions[run[0]]
    target, shape = window_of(first, 0), first.shaped.shape
    dtype, grid = target.dtype, grid_of_result(first)
    value = draft.temporary(shape, dtype, target.strides)
    changes = {run[0]: [redirected(first, {0: value})]}
    with contextlib.suppress(Refused):
        for place in run[1:]:
            patch = _Patch(draft, accesses, place, shape, target, value)
            new = patch.updated(grid)
            if len(patch.steps) + sum(map(len, changes.values())) > MAX_STEPS:
                break
            changes[place], value = patch.steps, new
    store = instruction_for(
        COPY, (dtype, dtype), shape, target, (value,), first.sources, fresh=True
    )
    changes[max(changes)].append(store)
    return changes if len(changes) > 1 else {}
