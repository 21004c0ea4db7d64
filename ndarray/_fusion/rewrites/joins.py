"""Keeps a temporary that is written in parts, as by `concatenate` or `pad`, out of memory."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable

from ndarray._base.layout import Footprint
from ndarray._fusion.bundles import MINOR_SIZE
from ndarray._fusion.rewrites.boxes import Box, whole
from ndarray._fusion.rewrites.draft import (
    Accesses,
    Draft,
    Window,
    is_elementwise,
    is_fusible,
    redirected,
    spread,
)
from ndarray._fusion.rewrites.forwarding import (
    MAX_STEPS,
    MAX_WRITES,
    Contents,
    Forwarder,
    Refused,
    temporary_contents,
)
from ndarray._fusion.rewrites.recompute import MAX_LOADS
from ndarray._fusion.structure import NumberedInstruction, Structure
from ndarray._ir.operations import COPY

# Device instructions that may be added for each byte that is then neither stored nor loaded again.
# A small array is bound by its launches, and may take any number.
COST_PER_BYTE = 12

Joins = tuple[list[int], list[int]]  # the live statements, and the slots to try


def find_joins(structure: Structure) -> Joins | None:
    live = structure.live
    written: dict[int, list[int]] = {}
    stored = set()
    for number in live:
        signature, _, views, _ = structure.statements[number]
        slots = [structure.slots[view] for view in views]
        written.setdefault(slots[0], []).append(views[0])
        if not is_fusible(signature):
            stored.update(slots)
        stored.update(slots[1 : 1 + signature.operation.addresses])
    found = [
        slot
        for slot, views in written.items()
        if structure.dead[slot] and slot not in stored and len(set(views)) > 1
        if len(views) <= MAX_WRITES
    ]
    return (live, found) if found else None


def forward_joins(draft: Draft, joins: Joins) -> bool:
    """Their readers get the values from the producers of the parts, or else from the parts."""
    live, slots = joins
    accesses = Accesses(draft.instructions, live)
    known: dict[int, Contents | None] = {}

    def contents(slot: int) -> Contents | None:
        if slot not in known:
            known[slot] = temporary_contents(draft, accesses, slot)
        return known[slot]

    steps: dict[int, list[NumberedInstruction]] = {}
    operands: dict[int, dict[int, Window]] = {}
    # A later one goes first, since it may take in the earlier ones whole.
    for slot in sorted(filter(contents, slots), key=lambda each: -accesses.writes[each][-1]):
        for kind in [_Producers] if _is_patched(draft, contents(slot)) else [_Producers, _Parts]:
            with contextlib.suppress(Refused):
                forwarders, windows = _forward(draft, accesses, slot, kind, contents)
                for each in forwarders:
                    steps.setdefault(each.place, []).extend(each.steps)
                for (place, position), window in windows.items():
                    operands.setdefault(place, {})[position] = window
                break
    changes = {
        place: [*steps.get(place, ()), redirected(draft.instructions[place], windows)]
        for place, windows in operands.items()
    }
    return draft.replace(changes, live)


def _is_patched(draft: Draft, contents: Contents | None) -> bool:
    """Whether it is a large array that is computed whole and then changed in places.

    Its first part would be stored all the same, and the changes are cheaper where they are.
    """
    assert contents
    first, shape = contents.writes[0], contents.grid.shape
    is_computed = len(draft.instructions[first.place].slots) > 1
    return is_computed and first.box == whole(shape) and math.prod(shape) > MINOR_SIZE


class _Parts(Forwarder):
    """Looks into the joined storage alone."""

    def __init__(
        self,
        draft: Draft,
        accesses: Accesses,
        place: int,
        view: Footprint,
        subject: int,
        find: Callable[[int], Contents | None],
    ) -> None:
        super().__init__(draft, accesses, place, *view[:2])
        self.subject, self.find = subject, find

    def contents(self, slot: int) -> Contents | None:
        return self.find(slot) if slot == self.subject else None


class _Producers(_Parts):
    """Looks into every temporary, and refuses if a large one would have to be stored for it."""

    def contents(self, slot: int) -> Contents | None:
        found = self.find(slot)
        is_stored = found and len(found.writes) > 1 and _is_patched(self.draft, found)
        return None if is_stored and slot != self.subject else found

    def load(self, window: Window, within: Box, place: int) -> Window:
        writers = [self.draft.instructions[n].shaped for n in self.accesses.writes[window.slot]]
        is_large = all(step or len(n) == 1 for step, n in zip(window.strides, within, strict=True))
        is_temporary = self.draft.dead[window.slot] and len(writers) == 1
        if is_large and is_temporary and is_elementwise(writers[0].signature):
            raise Refused
        return super().load(window, within, place)


def _forward(
    draft: Draft,
    accesses: Accesses,
    slot: int,
    kind: type[_Parts],
    contents: Callable[[int], Contents | None],
) -> tuple[list[_Parts], dict[tuple[int, int], Window]]:
    """The steps for each view that is read, and what each reader's operands become."""
    forwarders: list[_Parts] = []
    values: dict[tuple[int, Footprint, int], Window] = {}
    windows = {}
    for place in accesses.reads[slot]:
        shaped, slots, offsets, *_ = draft.instructions[place]
        for position in range(1, len(slots)) if slots[0] != slot else ():
            if slots[position] != slot:
                continue
            shape, strides, dtype = footprint = shaped.footprint(position)
            key = offsets[position], footprint, len(accesses.writes_between(slot, 0, place))
            if key not in values:
                forwarder = kind(draft, accesses, place, footprint, slot, contents)
                value = forwarder.read(Window(slot, key[0], strides, dtype), whole(shape), place)
                # The value may be a view of what the reader writes, hence the copy.
                values[key] = forwarder.emit(COPY, (dtype, dtype), (value,))
                forwarders.append(forwarder)
                if sum(len(each.steps) for each in forwarders) > MAX_STEPS:
                    raise Refused
            windows[place, position] = spread(values[key], shaped.strides[position])
    if not _pays(forwarders, contents(slot), kind is _Producers):
        raise Refused
    return forwarders, windows


def _pays(forwarders: list[_Parts], contents: Contents | None, repeats: bool) -> bool:
    assert contents
    size = math.prod(contents.grid.shape)
    shares = [(min(math.prod(each.shape) / size, 1), each) for each in forwarders]
    if repeats and sum(share * each.loads for share, each in shares) > MAX_LOADS:
        return False
    saved = sum({place: n for each in forwarders for place, n in each.repeated.items()}.values())
    extra = sum(share * each.cost for share, each in shares) - saved
    return size <= MINOR_SIZE or extra <= COST_PER_BYTE * contents.grid.dtype.itemsize
