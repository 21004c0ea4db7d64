"""A tape reduced to its structure: all that the scheduler may look at, and so its cache key."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray._ir.epilogues import Matmul
from ndarray._ir.opaque import Opaque
from ndarray._ir.signature import ShapedSignature, Signature


class NumberedInstruction(NamedTuple):
    """An instruction with numbers in place of its storages and scalars, so that a plan can keep it.

    A storage's number is its slot. `sources` are the places on the tape that it stands for.
    """

    shaped: ShapedSignature
    slots: Ints
    offsets: Ints
    scalars: Ints
    sources: Ints


# A storage's slot, an offset into it, and the parts of a footprint. Equal views visit the same
# elements in the same order.
View = tuple[int, int, Ints, Ints, DType]


class Statement(NamedTuple):
    """An instruction without its sizes. Those with the same `domain` have the same shape."""

    signature: Signature
    domain: int
    views: Ints  # the outputs first
    scalars: Ints

    @property
    def is_opaque(self) -> bool:
        return type(self.signature.operation) is Opaque

    @property
    def is_product(self) -> bool:
        return type(self.signature.operation) is Matmul

    @property
    def written(self) -> Ints:
        return self.views[: self.signature.outputs]

    @property
    def read(self) -> Ints:
        """An opaque operation may read its outputs, and may leave parts of them as they were."""
        return self.views if self.is_opaque else self.views[1:]


@dataclasses.dataclass(frozen=True)
class Structure:
    """The statements, the slot of each view, and for each slot whether no array refers to it."""

    statements: tuple[Statement, ...]
    slots: Ints
    dead: tuple[bool, ...]

    @functools.cached_property
    def live(self) -> list[int]:
        """The numbers of the statements whose effects can be seen. Every pass shares this list."""
        return live_statements(self)


def structure_key(
    instructions: Sequence[NumberedInstruction], dead: Sequence[bool]
) -> tuple[tuple[Any, ...], list[View]]:
    """The fields of a Structure as plain tuples, and the views that its numbers stand for."""
    views: dict[View, int] = {}
    domains: dict[Ints, int] = {}
    statements = []
    for shaped, slots, offsets, scalars, _ in instructions:
        signature, shape, numbers = shaped.signature, shaped.shape, []
        if signature.is_whole:
            for view in zip(slots, offsets, repeat(shape), shaped.strides, signature.dtypes):
                numbers.append(views.setdefault(view, len(views)))
        else:
            for position, slot in enumerate(slots):
                view = slot, offsets[position], *shaped.footprint(position)
                numbers.append(views.setdefault(view, len(views)))
        domain = domains.setdefault(shape, len(domains))
        statements.append((signature, domain, tuple(numbers), scalars))
    return (tuple(statements), tuple([view[0] for view in views]), tuple(dead)), list(views)


class Liveness:
    """Which writes matter. It is told of reads and writes in reverse order."""

    def __init__(self, structure: Structure) -> None:
        self._slots = structure.slots
        self._wanted = [not dead for dead in structure.dead]
        self._overwritten: dict[int, set[int]] = {}

    def is_wanted(self, view: int) -> bool:
        """Whether anything can see any part of the view's storage."""
        return self._wanted[self._slots[view]]

    def write(self, view: int) -> bool:
        """Note a write of the whole view, and say whether anything can see it."""
        later = self._overwritten.setdefault(self._slots[view], set())
        is_seen = self.is_wanted(view) and view not in later
        later.add(view)
        return is_seen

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
    liveness, live = Liveness(structure), []
    for group in reversed(groups or [[number] for number in range(len(structure.statements))]):
        read: set[int] = set()
        for number in sorted(group, reverse=True):
            statement = structure.statements[number]
            output = statement.views[0]
            if statement.is_opaque:
                is_seen = any(map(liveness.is_wanted, statement.written))
            else:
                is_seen = liveness.write(output) or output in read
            if is_seen or statement.signature.operation.can_fail:
                live.append(number)
                read.discard(output)
                read.update(statement.read)
        for view in read:
            liveness.read(view)
    return sorted(live)
