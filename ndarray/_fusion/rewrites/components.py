"""Reads the real or imaginary part of a pending result as a value, so that it ends no kernel."""

from __future__ import annotations

from ndarray._base.dtypes import DType
from ndarray._fusion.rewrites.draft import (
    Draft,
    Window,
    instruction_for,
    is_elementwise,
    is_fusible,
    redirected,
    spread,
    window_of,
)
from ndarray._fusion.structure import Structure
from ndarray._ir.operations import COMPONENTS

# By the reader's place and the array's position, the dtype and the place of the complex write.
Components = dict[int, dict[int, tuple[DType, int]]]


def find_components(structure: Structure) -> Components | None:
    found: Components = {}
    written: dict[int, tuple[DType, int]] = {}  # by slot
    for place, statement in enumerate(structure.statements):
        signature = statement.signature
        slots = [structure.slots[view] for view in statement.views]
        for position, slot in enumerate(slots) if written and is_fusible(signature) else ():
            if slot in written and slot != slots[0] and not signature.is_address(position):
                whole, part = written[slot][0], signature.dtypes[position]
                if part.kind == "f" and 2 * part.itemsize == whole.itemsize:
                    found.setdefault(place, {})[position] = written[slot]
        for slot in slots[: signature.outputs]:
            written.pop(slot, None)
        if signature.dtypes[0].kind == "c" and is_elementwise(signature):
            written[slots[0]] = signature.dtypes[0], place
    return found or None


def take_components(draft: Draft, components: Components) -> bool:
    changes = {}
    for place, reads in components.items():
        reader, steps, windows = draft.instructions[place], [], {}
        for position, (whole, writer) in reads.items():
            slot, offset, own, part = window_of(reader, position)
            within = (offset - draft.instructions[writer].offsets[0]) % whole.itemsize
            shape, strides, _ = reader.shaped.footprint(position)
            if within % part.itemsize or any(stride % whole.itemsize for stride in strides):
                continue
            source = Window(slot, offset - within, strides, whole)
            value = draft.temporary(shape, part, strides)
            operation = COMPONENTS[within // part.itemsize]
            steps.append(
                instruction_for(
                    operation, (whole, part), shape, value, (source,), reader.sources, fresh=True
                )
            )
            windows[position] = spread(value, own)
        if steps:
            changes[place] = [*steps, redirected(reader, windows)]
    return draft.replace(changes)
