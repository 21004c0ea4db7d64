"""The launch rules: how threads share a program's elements, given its shape and strides."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from ndarray._core.dtypes import POSITION
from ndarray._core.layout import Ints, common_order, merge_axes
from ndarray._cuda.phases import Phases, phases_of
from ndarray._cuda.variants import ANY, REPEAT, STILL, UNIT, Side, Tile, Variant, Walk
from ndarray._fusion.program import Program

THREADS, MAX_THREADS = 256, 1024
PACK_BYTES = 16
# The bytes that a thread has in flight. In an elementwise kernel: of each input when packed, of
# each when not, and of all together. Then in a reduction.
MAP_BYTES, SCALAR_BYTES, MAX_MAP_BYTES = 16, 32, 128
REDUCE_BYTES = 64
HELD_BYTES, MAX_HELD_BYTES = 64, 128  # of a row, in one thread's registers
UNROLLED_COST = 1600  # bounds the elements per thread of a long program, and so its compile time
BLOCKS_PER_MULTIPROCESSOR = 16  # that a long reduction is split into
MIN_TURNS = 4  # of its loop, for each block of a split reduction
MAX_TICKETS = 1 << 13
FEW_ROWS = 16
TILE_EDGE, TILE_THREADS, MIN_TILED = 64, 512, 16
INDEX_LIMIT = (1 << 31) - (1 << 27)  # leaves room for threads beyond the end


class Geometry(NamedTuple):
    """A variant, its grid, the bytes of its `Geometry` argument, and the rows in each block."""

    variant: Variant
    grid: tuple[int, int]
    argument: bytes
    rows_per_block: int = 0


class Axes:
    """The kept or the reduced axes, merged, innermost first, with strides in elements."""

    __slots__ = ("sizes", "strides", "width")

    def __init__(self, shape: Ints, strides: Sequence[Ints], order: Sequence[int]) -> None:
        sizes, leaders = merge_axes(shape, strides, order)
        self.sizes = sizes or [1]
        self.strides = [tuple([each[axis] for axis in leaders]) or (0,) for each in strides]
        self.width = 1

    @property
    def inner_packs(self) -> int:
        return -(-self.sizes[0] // self.width)

    @property
    def packs(self) -> int:
        return self.inner_packs * math.prod(self.sizes[1:])

    def side(self, items: int, lanes: int) -> Side:
        return Side(len(self.sizes), self.width, items, lanes, self.sizes[0] % self.width != 0)

    def header(self) -> list[int]:
        """The fields of `Axes` in kernels/walk.cuh that come before the strides."""
        return [self.packs, self.sizes[0], *_divisors([self.inner_packs, *self.sizes[1:]])]


def choose(
    program: Program,
    shape: Ints,
    reduced: Ints,
    offsets: Ints,
    byte_strides: Sequence[Ints],
    multiprocessors: int,
) -> Geometry | None:
    """The geometry of one launch, or None if the program's rows are too long to hold."""
    phases = phases_of(program)
    sizes = phases.itemsizes
    strides = [
        tuple([s // size for s in each]) for each, size in zip(byte_strides, sizes, strict=True)
    ]
    order = _axis_order(program, phases, shape, strides)
    reduced = reduced if phases.reductions else ()
    kept = Axes(shape, strides, [axis for axis in order if axis not in reduced])
    wide = math.prod(shape) >= INDEX_LIMIT or any(
        sum([abs(s) * n for s, n in zip(each, shape, strict=True)]) >= INDEX_LIMIT
        for each in set(strides)
    )
    if not reduced and len(kept.sizes) > 1 and (tiled := _tile(phases, kept, wide)):
        return tiled
    rows = Axes(shape, strides, [axis for axis in order if axis in reduced])
    along_rows = bool(reduced) and order[0] in reduced
    packed, other = (rows, kept) if along_rows else (kept, rows)
    aligned = _widen(phases, packed, other, offsets)

    if not reduced:
        sides: tuple[Side, Side | None] | None = kept.side(_map_items(phases, kept), THREADS), None
    else:
        sides = (_share_rows if along_rows else _share_columns)(phases, kept, rows)
    if sides is None:
        return None
    classes: dict[tuple[Ints, Ints], int] = {}
    accesses = tuple([
        (classes.setdefault((a, b), len(classes)), _step(a, along_rows or ok), _step(b, ok or not along_rows))
        for a, b, ok in zip(kept.strides, rows.strides, aligned, strict=True)
    ])  # fmt: skip
    fields = [*kept.header(), *(s for a, _ in classes for s in a)]
    fields += [*rows.header(), *(s for _, b in classes for s in b)]
    mine, theirs = sides
    blocks, splits = -(-kept.packs // (mine.items * mine.lanes)), 1
    if theirs and phases.count == 1:
        turns = -(-rows.packs // (theirs.items * theirs.lanes))
        wanted = BLOCKS_PER_MULTIPROCESSOR * multiprocessors // blocks
        splits = max(1, min(wanted, turns // MIN_TURNS)) if blocks <= MAX_TICKETS else 1
        splits = -(-turns // -(-turns // splits))  # no block takes a turn more than it must
    variant = Walk(wide, accesses, mine, theirs, along_rows)
    return Geometry(
        variant, (blocks, splits), _pack(fields, wide), mine.width * mine.items * mine.lanes
    )


def _axis_order(program: Program, phases: Phases, shape: Ints, strides: list[Ints]) -> list[int]:
    """The axes, innermost first, as the operand that matters most has them."""
    if len(shape) < 2:
        return list(range(len(shape)))
    candidates = phases.loads + phases.stores if phases.reductions else phases.stores
    for operand in candidates:
        if 0 not in strides[operand]:
            return sorted(range(len(shape)), key=[*map(abs, strides[operand])].__getitem__)
    real = [
        each for each, dtype in zip(strides, program.operands, strict=True) if dtype != POSITION
    ]
    return common_order(len(shape), real)[::-1]


def _widen(phases: Phases, packed: Axes, other: Axes, offsets: Ints) -> list[bool]:
    """Give `packed` the widest packs that suit the large operands; say which operands they suit."""
    moving = [n for n in phases.loads + phases.stores if packed.strides[n][0]]
    width = PACK_BYTES // max([phases.itemsizes[n] for n in moving], default=4)
    while width > 4 and (
        width * phases.cost > UNROLLED_COST or (len(packed.sizes) > 1 and packed.sizes[0] % width)
    ):
        width //= 2
    aligned = [
        a[0] == 1 and not (offset % min(width * size, PACK_BYTES) or math.gcd(*a[1:], *b) % width)
        for a, b, offset, size in zip(
            packed.strides, other.strides, offsets, phases.itemsizes, strict=True
        )
    ]
    long_enough = packed.sizes[0] >= width or len(packed.sizes) == 1 == other.packs
    if width > 1 and long_enough and all([aligned[n] for n in moving]):
        packed.width = width
        return aligned
    return [True] * len(offsets)


def _step(strides: Ints, aligned: bool) -> str:
    if strides[0] == 0:
        return REPEAT if any(strides) else STILL
    return UNIT if strides[0] == 1 and aligned else ANY


def _ceil_power(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _floor_power(n: int) -> int:
    return 1 << (max(n, 1).bit_length() - 1)


def _items(phases: Phases, width: int, nbytes: int, per_element: int) -> int:
    """How many packs put `nbytes` in flight, within the bound on unrolling."""
    elements = min(nbytes // max(per_element, 1), UNROLLED_COST // max(phases.cost, 1), 16)
    return _floor_power(elements // width)


def _map_items(phases: Phases, kept: Axes) -> int:
    # Broadcast operands come from the cache, so only the others count.
    sizes = [phases.itemsizes[n] for n in phases.loads if 0 not in kept.strides[n]]
    if not sizes:
        return _items(phases, kept.width, 4 * MAP_BYTES, max(phases.itemsizes))
    wanted = _items(phases, kept.width, MAP_BYTES if kept.width > 1 else SCALAR_BYTES, max(sizes))
    return min(wanted, _items(phases, kept.width, MAX_MAP_BYTES, sum(sizes)))


def _reduce_items(phases: Phases, width: int) -> int:
    loaded = sum([phases.itemsizes[n] for n in phases.loads])
    return _items(phases, width, REDUCE_BYTES, max(min(loaded, 16), 4 if width == 1 else 1))


def _held_items(phases: Phases, width: int, nbytes: int) -> int:
    return _floor_power(nbytes // (phases.held_bytes * width))


def _share_rows(phases: Phases, kept: Axes, rows: Axes) -> tuple[Side, Side] | None:
    """Neighbouring threads read along a row: part of a warp for short rows, a block for long."""
    packs, resident = rows.packs, phases.count > 1
    most = (
        _held_items(phases, rows.width, HELD_BYTES)
        if resident
        else _reduce_items(phases, rows.width)
    )
    if kept.packs <= FEW_ROWS:
        lanes = THREADS  # whatever the length, so that fewer variants are compiled
    else:
        # The lanes of a row should read at least a 32-byte sector together.
        lanes = (
            min(_floor_power(packs), 2 if rows.width > 1 else 8)
            if packs > 4 or rows.width > 1
            else 1
        )
    lanes = min(max(lanes, _ceil_power(-(-packs // most))), MAX_THREADS if resident else THREADS)
    items = -(-packs // lanes)
    if resident and items > _held_items(phases, rows.width, MAX_HELD_BYTES):
        return None
    if kept.packs <= FEW_ROWS:
        return kept.side(1, 1), rows.side(
            max(most, _ceil_power(items)) if resident else most, lanes
        )
    if not resident:
        items = min(items, most)
    if items > 4:
        items = -(-items // (step := _ceil_power(items) // 4)) * step
    several = min(_floor_power(most // items), 4) if lanes <= 32 else 1
    return kept.side(several, max(THREADS // lanes, 1)), rows.side(items, lanes)


def _share_columns(phases: Phases, kept: Axes, rows: Axes) -> tuple[Side, Side] | None:
    """Neighbouring threads hold neighbouring rows, and step through them together."""
    length, resident = rows.packs, phases.count > 1
    most = (
        _held_items(phases, kept.width, HELD_BYTES)
        if resident
        else _reduce_items(phases, kept.width)
    )
    across = min(_ceil_power(kept.inner_packs), 32)
    lanes = _ceil_power(-(-length // most))
    if not resident:
        lanes = min(lanes, THREADS // across)
        items = min(most, _ceil_power(-(-length // lanes)))
    else:
        across = min(across, max(MAX_THREADS // lanes, 4 if kept.width > 1 else 16))
        lanes = min(lanes, MAX_THREADS // across)
        items = _ceil_power(-(-length // lanes))
        if items > _held_items(phases, kept.width, MAX_HELD_BYTES):
            return None
    return kept.side(1, max(across, THREADS // lanes)), rows.side(items, lanes)


def _tile(phases: Phases, axes: Axes, wide: bool) -> Geometry | None:
    """The tiled launch, if some input runs along another axis than the output does."""
    inner = {}
    for operand in phases.loads:
        first, *others = map(abs, axes.strides[operand])
        least = min(filter(None, others), default=first)
        if least < first and first * phases.itemsizes[operand] >= 32:
            inner[operand] = 1 + others.index(least)
    second = next(iter(inner.values()), 0)
    if not second or min(axes.sizes[0], axes.sizes[second]) < MIN_TILED:
        return None
    order = [0, second, *(axis for axis in range(1, len(axes.sizes)) if axis != second)]
    sizes = [axes.sizes[axis] for axis in order]
    edge, threads = TILE_EDGE, TILE_THREADS
    elements = edge * edge // threads
    if (
        min(sizes[:2]) < edge
        or max(phases.itemsizes) > 8
        or phases.held_bytes * elements > MAX_HELD_BYTES
        or phases.cost * elements > UNROLLED_COST
    ):
        edge, threads = 32, THREADS
    classes: dict[Ints, int] = {}
    accesses = tuple(
        (classes.setdefault(strides, len(classes)), inner.get(operand) == second)
        for operand, strides in enumerate(axes.strides)
    )
    tiles = [-(-size // edge) for size in sizes[:2]] + sizes[2:]
    fields = [*sizes[:2], *_divisors(tiles), *(each[axis] for each in classes for axis in order)]
    variant = Tile(wide, accesses, len(sizes), edge, threads)
    return Geometry(variant, (math.prod(tiles), 1), _pack(fields, wide))


def _divisors(sizes: list[int]) -> list[int]:
    """For each size: itself, and the multiplier and shift that divide 31-bit numbers by it."""
    fields = []
    for size in sizes[:-1]:
        shift = (size - 1).bit_length()
        multiplier = (((1 << shift) - size) << 32) // size + 1
        fields += size, multiplier - (multiplier >> 31 << 32), shift
    return [*fields, 0, 0, 0]  # nothing is divided by the outermost


def _pack(fields: list[int], wide: bool) -> bytes:
    return struct.pack(f"={len(fields)}{'q' if wide else 'i'}", *fields)
