"""Puts kernels that update separate parts of arrays into one launch, such as a stencil's edges.

Each kernel keeps its own shape and gets its own blocks, so the large one loses nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ndarray._base.layout import Footprint, Ints, overlap
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.structure import NumberedInstruction
from ndarray._ir.signature import EVERYTHING, ShapedSignature

# These bound the variety of kernels, and the time to compile one.
MAX_PARTS, MAX_STATEMENTS, MAX_OPERANDS = 8, 160, 48
MINOR_SIZE, MINOR_SHARE = 1 << 16, 32


def is_minor(size: int, whole: int) -> bool:
    """Whether so few elements, beside a `whole` of some size, need no tuned kernel."""
    return size <= MINOR_SIZE or size * MINOR_SHARE <= whole


class Part(NamedTuple):
    """A kernel, the signature that has its shape, and each operand's offset and strides."""

    kernel: KernelSpec
    shaped: ShapedSignature
    offsets: list[int]
    strides: list[Ints]

    @property
    def size(self) -> int:
        return math.prod(self.shaped.shape)


def bundled(parts: list[Part], instructions: Sequence[NumberedInstruction]) -> list[list[Part]]:
    """The parts of each launch. Those of one were neighbours."""
    bundles: list[_Bundle] = []
    refused = set()  # pairs of programs with their outputs, which a loop would offer on every step
    for number, part in enumerate(parts):
        if bundles and part.kernel.is_update:
            last, new = parts[number - 1].kernel, part.kernel
            pair = last.program, last.operands[-1].slot, new.program, new.operands[-1].slot
            if pair not in refused and bundles[-1].take(part):
                continue
            if len(bundles[-1].parts) == 1:
                refused.add(pair)
        bundles.append(_Bundle(part, instructions))
    return [bundle.parts for bundle in bundles]


def joint_kernel(parts: list[Part]) -> KernelSpec:
    """That of the first part, with the operands and statements of all."""
    kernels = [part.kernel for part in parts]
    return kernels[0]._replace(
        operands=sum((each.operands for each in kernels), ()),
        scalars=sum((each.scalars for each in kernels), ()),
        statements=sum((each.statements for each in kernels), ()),
        reason=kernels[-1].reason,
    )


class _Bundle:
    """Parts that could run at the same time, the largest first."""

    def __init__(self, first: Part, instructions: Sequence[NumberedInstruction]) -> None:
        self.parts, self._instructions = [first], instructions
        self._uses: dict[int, list[tuple[bool, int, Footprint]]] | None = None  # by slot

    def take(self, part: Part) -> bool:
        """Add a part that would run next, if it can join."""
        first = self.parts[0]
        if not (part.kernel.is_update and first.kernel.is_update) or len(self.parts) == MAX_PARTS:
            return False
        kernels = [each.kernel for each in (*self.parts, part)]
        if sum(len(each.statements) for each in kernels) > MAX_STATEMENTS:
            return False
        if sum(len(each.operands) for each in kernels) > MAX_OPERANDS:
            return False
        if not is_minor(*sorted((part.size, first.size))):
            return False
        if self._uses is None:
            self._uses = self._uses_of(first)
        new = self._uses_of(part)
        for slot in new.keys() & self._uses.keys():
            if any(_conflict(a, b) for a in new[slot] for b in self._uses[slot]):
                return False
        for slot, uses in new.items():
            self._uses.setdefault(slot, []).extend(uses)
        is_largest = part.size > max(first.size, MINOR_SIZE)
        self.parts.insert(0 if is_largest else len(self.parts), part)
        return True

    def _uses_of(self, part: Part) -> dict[int, list[tuple[bool, int, Footprint]]]:
        uses: dict[int, list[tuple[bool, int, Footprint]]] = {}
        for (statement, position, _, slot), offset in zip(
            part.kernel.operands, part.offsets, strict=True
        ):
            footprint = self._instructions[statement].shaped.footprint(position)
            uses.setdefault(slot, []).append((position == 0, offset, footprint))
        return uses


def _conflict(a: tuple[bool, int, Footprint], b: tuple[bool, int, Footprint]) -> bool:
    (a_writes, a_offset, first), (b_writes, b_offset, second) = a, b
    if not (a_writes or b_writes):
        return False
    return EVERYTHING in (first[0], second[0]) or overlap(first, second, b_offset - a_offset)
