"""A launch's axes: their order, which of them merge, and how wide a pack suits the operands."""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Sequence

from ndarray._backends.cuda.codegen.phases import phases_of
from ndarray._backends.cuda.codegen.variants import ANY, REPEAT, STILL, UNIT, Accesses
from ndarray._base.dtypes import POSITION
from ndarray._base.layout import PACK_BYTES, Ints, common_order
from ndarray._fusion.program import Node, Program
from ndarray._ir.operations import ALIGNED_LOAD_IF, GATHER

# Bounds on what one thread does, and so on the time to compile: the cost of its elements, and the
# states of its reductions.
UNROLLED_COST, MAX_STATES = 1600, 16
SHORT_SLICE = 16  # elements; `packing` tells longer axes apart only by their remainders


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Packing:
    """Each operand's strides on the kept side, its access, and the strides of each class."""

    width: int
    strides: list[Ints]
    accesses: Accesses
    kept_fields: Ints
    reduced_fields: Ints
    is_crossed: bool  # some large input runs along the side that the threads do not


class Arrangement:
    """What follows from a program's strides and alignments, whatever the sizes.

    Axes are listed innermost first, and strides are in elements. `along_rows` says that the
    innermost axis of all is a reduced one.
    """

    def __init__(
        self, program: Program, rank: int, reduced: Ints, offsets: Ints, strides: Sequence[Ints]
    ) -> None:
        self.program, self.phases, self._offsets = program, phases_of(program), offsets
        self.strides = [
            tuple([stride // size for stride in each])
            for each, size in zip(strides, self.phases.itemsizes, strict=True)
        ]
        self.distinct = list(set(self.strides))
        self.reach = [max(map(abs, column)) for column in zip(*self.distinct, strict=True)]
        order = self._order(rank)
        reduced = reduced if self.phases.reductions else ()
        self.kept = [axis for axis in order if axis not in reduced]
        self.reduced = [axis for axis in order if axis in reduced]
        self.along_rows = bool(reduced) and order[0] in reduced
        self._packings: dict[tuple[object, ...], Packing] = {}

    def _order(self, rank: int) -> list[int]:
        """The order of the operand that matters most."""
        phases = self.phases
        for operand in phases.loads + phases.stores if phases.reductions else phases.stores:
            if 0 not in self.strides[operand]:
                return sorted(range(rank), key=[*map(abs, self.strides[operand])].__getitem__)
        dtypes = self.program.operands
        real = [each for each, dtype in zip(self.strides, dtypes, strict=True) if dtype != POSITION]
        return common_order(rank, real)[::-1]

    def packing(self, kept: list[int], reduced: list[int], length: int) -> Packing:
        """The packing when these axes remain after merging, and the innermost has `length`."""
        key = *kept, None, *reduced, min(length, PACK_BYTES + length % PACK_BYTES)
        if key not in self._packings:
            self._packings[key] = self._pack(kept, reduced, length)
        return self._packings[key]

    def _pack(self, kept: list[int], reduced: list[int], length: int) -> Packing:
        phases, along_rows = self.phases, self.along_rows
        sides = [
            [tuple([each[axis] for axis in axes]) or (0,) for each in self.strides]
            for axes in (kept, reduced)
        ]
        packed, other = sides[::-1] if along_rows else sides
        nodes = self.program.nodes
        sizes = [(operand, phases.itemsizes[operand]) for operand in phases.loads + phases.stores]
        sizes += [(operand, nodes[n].dtype.itemsize) for n, operand in phases.guarded.items()]
        moving = {operand for operand, _ in sizes if packed[operand][0]}
        width = PACK_BYTES // max([size for operand, size in sizes if operand in moving], default=4)
        is_flat = len(kept) + len(reduced) <= 1
        while width > 4 and not is_flat and length % width:
            width //= 2
        if phases.has_loops or not all(_suits_packs(nodes, x, packed, length) for x in nodes):
            width = 1  # neighbouring threads then read neighbouring elements through the address
        states = 0 if along_rows else phases.reductions  # for each element of a pack
        while width > 1 and (width * phases.cost > UNROLLED_COST or width * states > MAX_STATES):
            width //= 2
        aligned = [
            a[0] == 1
            and not offset % min(width * size, PACK_BYTES)
            and not math.gcd(*a[1:], *b) % width
            for a, b, offset, size in zip(
                packed, other, self._offsets, phases.itemsizes, strict=True
            )
        ]
        # Packs must suit every large operand, or its accesses would not be coalesced.
        if not (is_flat or length >= width) or not all(aligned[operand] for operand in moving):
            width, aligned = 1, [True] * len(aligned)
        classes: dict[tuple[Ints, Ints], int] = {}
        accesses = tuple(
            (
                classes.setdefault((a, b), len(classes)),
                _step(a, ok or along_rows),
                _step(b, ok or not along_rows),
            )
            for a, b, ok in zip(sides[0], sides[1], aligned, strict=True)
        )
        kept_fields, reduced_fields = (sum(each, ()) for each in zip(*classes, strict=True))
        is_crossed = any(other[n][0] == 1 and abs(packed[n][0]) >= 8 for n in phases.loads)
        return Packing(width, sides[0], accesses, kept_fields, reduced_fields, is_crossed)


def _suits_packs(nodes: Sequence[Node], node: Node, strides: list[Ints], length: int) -> bool:
    """A gather does if packs lie along slices that are not short: each then checks one index."""
    if node.per_row or not node.operation or not node.operation.is_indirect:
        return True
    if node.operation is GATHER:
        within = nodes[node.inputs[1]]
        return within.kind == "load" and strides[within.source][0] == 1 and length >= SHORT_SLICE
    return node.operation is ALIGNED_LOAD_IF


def _step(strides: Ints, aligned: bool) -> str:
    if strides[0] == 0:
        return REPEAT if any(strides) else STILL
    return UNIT if strides[0] == 1 and aligned else ANY


def divisors(sizes: Sequence[int]) -> list[int]:
    """For each size: itself, and the multiplier and shift that divide 31-bit numbers by it."""
    fields: list[int] = []
    for size in sizes[:-1]:
        shift = (size - 1).bit_length()
        multiplier = (((1 << shift) - size) << 32) // size + 1
        fields += size, multiplier - (multiplier >> 31 << 32), shift
    return [*fields, 0, 0, 0]  # nothing is divided by the outermost


def side_fields(sizes: list[int], width: int) -> list[int]:
    """The fields of `Axes` in kernels/fusion/walk.cuh before its strides: packs first."""
    if len(sizes) == 1:
        return [-(-sizes[0] // width), sizes[0], 0, 0, 0]
    packs = [-(-sizes[0] // width), *sizes[1:]]
    return [math.prod(packs), sizes[0], *divisors(packs)]


def as_bytes(fields: list[int], wide: bool) -> bytes:
    return struct.pack(f"={len(fields)}q" if wide else f"={len(fields)}i", *fields)
