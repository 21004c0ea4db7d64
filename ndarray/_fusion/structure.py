"""A tape reduced to its structure: all that the scheduler may look at, and so its cache key."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray._ir.instructions import ShapedSignature, Signature

# An instruction with numbers in place of things: its shaped, then the slots of its storages, their
# offsets, and the slots of its scalars.
NumberedInstruction = tuple[ShapedSignature, Ints, Ints, Ints]

# A storage's slot, an offset into it, and the parts of a footprint. Equal views visit the same
# elements in the same order.
View = tuple[int, int, Ints, Ints, DType]


class Statement(NamedTuple):
    """One instruction. Lines with the same `domain` iterate over the same shape."""

    signature: Signature
    domain: int
    views: Ints  # the output first
    scalars: Ints


class Structure(NamedTuple):
    """The statements, the slot of each view, and for each slot whether no array refers to it."""

    statements: tuple[Statement, ...]
    slots: Ints
    dead: tuple[bool, ...]


def sketch(
    instructions: Sequence[NumberedInstruction], dead: Sequence[bool]
) -> tuple[tuple[Any, ...], list[View]]:
    """The structure of `instructions` as plain tuples, and the views that its numbers stand for."""
    views: dict[View, int] = {}
    domains: dict[Ints, int] = {}
    statements = []
    for shaped, slots, offsets, scalars in instructions:
        signature, shape, numbers = shaped.signature, shaped.shape, []
        if signature.is_whole:
            for view in zip(slots, offsets, repeat(shape), shaped.strides, signature.dtypes):
                numbers.append(views.setdefault(view, len(views)))
        else:
            for position, slot in enumerate(slots):
                view = slot, offsets[position], *shaped.footprint(position)
                numbers.append(views.setdefault(view, len(views)))
        statements.append(
            (signature, domains.setdefault(shape, len(domains)), tuple(numbers), scalars)
        )
    return (tuple(statements), tuple([view[0] for view in views]), tuple(dead)), list(views)


class Demand:
    """Which writes matter. It is told of reads and writes in reverse order."""

    def __init__(self, structure: Structure) -> None:
        self._slots = structure.slots
        self._wanted = [not dead for dead in structure.dead]
        self._overwritten: dict[int, set[int]] = {}

    def write(self, view: int) -> bool:
        """Note a write, and say whether anything can see it."""
        slot = self._slots[view]
        later = self._overwritten.setdefault(slot, set())
        seen = self._wanted[slot] and view not in later
        later.add(view)
        return seen

    def read(self, view: int) -> None:
        slot = self._slots[view]
        self._wanted[slot] = True
        self._overwritten.pop(slot, None)


def live_statements(
    structure: Structure, groups: Sequence[Iterable[int]] | None = None
) -> list[int]:
    """The numbers of the statements whose effects can be seen, alone or run in these groups.

    Within a group a value reaches its readers without memory, which can hide more writes.
    """
    demand, live = Demand(structure), []
    for group in reversed(groups or [[number] for number in range(len(structure.statements))]):
        read: set[int] = set()
        for number in sorted(group, reverse=True):
            signature, _, (output, *inputs), _ = structure.statements[number]
            if demand.write(output) or output in read or signature.operation.can_fail:
                live.append(number)
                read.discard(output)
                read.update(inputs)
        for view in read:
            demand.read(view)
    return sorted(live)
