"""The launch rules: how threads share a program's elements. The figures were tuned on Hopper."""

from __future__ import annotations

import functools
import math
from operator import mul
from typing import NamedTuple

from ndarray._core.layout import Ints, merge_axes
from ndarray._cuda.axes import (
    MAX_STATES,
    UNROLLED_COST,
    Arrangement,
    Packing,
    as_bytes,
    divisors,
    side_fields,
)
from ndarray._cuda.phases import Phases
from ndarray._cuda.variants import Accesses, Side, Tile, Variant, Walk

THREADS, MAX_THREADS = 256, 1024
INDEX_LIMIT = (1 << 31) - (1 << 27)  # leaves room for threads beyond the end
MAX_GRID_ROWS = 65535

# The bytes that a thread of an elementwise kernel has in flight: of each input when packed, of
# each when not, and of all together.
PACKED_BYTES, UNPACKED_BYTES, MAX_MAP_BYTES = 16, 32, 128
STRIP_LANES, STRIP_ITEMS, MIN_STRIP_USE = 128, 4, 0.85
TILE_EDGE, TILE_THREADS, MIN_TILED = 64, 512, 16

REDUCE_BYTES = 64  # in flight in each thread of a reduction
SPLIT_THREADS = 1024  # on each multiprocessor, when rows are split among blocks
MIN_TURNS = 4  # of its loop, for each block of a split reduction
COLUMN_THREADS, STREAM_THREADS = 512, 1024
MIN_LANES = 8  # on a row that is not packed
FEW_ROWS, CACHED_ROW = 16, 1 << 16

HELD_BYTES, MAX_HELD_BYTES = 64, 128  # of a row, in one thread's registers


class Geometry(NamedTuple):
    """A variant, its grid, and the bytes of its `Geometry` argument."""

    variant: Variant
    grid: tuple[int, int]
    argument: bytes


# How a side is shared: the packs that each thread holds, and the threads.
Share = tuple[int, int]


def choose(arrangement: Arrangement, shape: Ints, multiprocessors: int) -> Geometry | None:
    """The geometry of one launch, or None if the program's rows are too long to hold."""
    phases, along_rows = arrangement.phases, arrangement.along_rows
    wide = max(math.prod(shape), sum(map(mul, shape, arrangement.reach))) >= INDEX_LIMIT
    kept, kept_axes = merge_axes(shape, arrangement.distinct, arrangement.kept)
    kept = kept or [1]
    if not phases.reductions:
        return _elementwise(arrangement, kept, kept_axes, wide)

    rows, row_axes = merge_axes(shape, arrangement.distinct, arrangement.reduced)
    packing = arrangement.packing(kept_axes, row_axes, rows[0] if along_rows else kept[0])
    width = packing.width
    if not kept_axes and phases.count == 1 and len(rows) > 1 and width == 1:
        tiled = _tiles(phases, packing.accesses, packing.reduced_fields, rows, wide)
        if tiled:
            tiles, wanted = tiled.grid[0], SPLIT_THREADS * multiprocessors // tiled.variant.threads
            return tiled._replace(grid=(1, max(1, min(wanted, tiles // MIN_TURNS))))
    widths = (1, width) if along_rows else (width, 1)
    across, along = side_fields(kept, widths[0]), side_fields(rows, widths[1])
    streams = False
    shares: tuple[Share, Share] | None
    if phases.count == 1 and width == 1 and min(kept[0], rows[0]) >= 32 and packing.is_crossed:
        # A warp covers 4 by 8 elements, so that it uses whole sectors along either axis.
        shares = ((1, 32), (8, 8)) if along_rows else ((1, 8), (8, 32))
    elif not along_rows:
        shares = _share_columns(phases, width, -(-kept[0] // width), along[0])
    else:
        shares = _share_rows(phases, width, across[0], along[0])
        # With a block for each row, later phases may read from the L2 cache. That needs rows
        # enough to keep the card busy: many, if they are too long for the cache.
        enough = multiprocessors / 2 if along[0] * width <= CACHED_ROW else 4 * multiprocessors
        if shares is None and across[0] >= enough:
            shares, streams = ((1, 1), (_loading_items(phases, width), STREAM_THREADS)), True
    if shares is None:
        return None
    mine, theirs = _side(kept, widths[0], *shares[0]), _side(rows, widths[1], *shares[1])
    blocks, splits = -(-across[0] // (mine.items * mine.lanes)), 1
    if phases.count == 1:
        turns = -(-along[0] // (theirs.items * theirs.lanes))
        wanted = SPLIT_THREADS * multiprocessors // (mine.lanes * theirs.lanes * blocks)
        splits = max(1, min(wanted, turns // MIN_TURNS))
        streams = turns > 1 or across[0] <= FEW_ROWS
    fields = [*across, *packing.kept_fields, *along, *packing.reduced_fields]
    variant = Walk(wide, packing.accesses, mine, theirs, along_rows, streams)
    return Geometry(variant, (blocks, splits), as_bytes(fields, wide))


def _side(sizes: list[int], width: int, items: int, lanes: int) -> Side:
    return Side(len(sizes), width, items, lanes, sizes[0] % width != 0)


def _ceil_power(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _floor_power(n: int) -> int:
    return 1 << (max(n, 1).bit_length() - 1)


def _items(phases: Phases, width: int, nbytes: int, per_element: int) -> int:
    """How many packs put `nbytes` in flight, within the bound on unrolling."""
    return _floor_power(min(nbytes // per_element, UNROLLED_COST // phases.cost, 16) // width)


def _elementwise(
    arrangement: Arrangement, sizes: list[int], axes: list[int], wide: bool
) -> Geometry:
    packing = arrangement.packing(axes, [], sizes[0])
    if len(sizes) > 1 and packing.width == 1:
        tiled = _tiles(arrangement.phases, packing.accesses, packing.kept_fields, sizes, wide)
        if special := tiled or _strips(arrangement, sizes, axes, wide):
            return special
    variant = _flat_walk(
        arrangement.phases, packing, len(sizes), sizes[0] % packing.width != 0, wide
    )
    across = side_fields(sizes, packing.width)
    fields = [*across, *packing.kept_fields, 1, 1, 0, 0, 0, *packing.reduced_fields]
    return Geometry(
        variant, (-(-across[0] // (variant.kept.items * THREADS)), 1), as_bytes(fields, wide)
    )


@functools.lru_cache(1 << 10)
def _flat_walk(phases: Phases, packing: Packing, rank: int, ragged: bool, wide: bool) -> Walk:
    """Threads take consecutive packs, whatever the axes."""
    width = packing.width
    # Broadcast operands come from the cache, so only the others count.
    sizes = [phases.itemsizes[n] for n in phases.loads if 0 not in packing.strides[n]]
    if sizes:
        wanted = _items(phases, width, PACKED_BYTES if width > 1 else UNPACKED_BYTES, max(sizes))
        items = min(wanted, _items(phases, width, MAX_MAP_BYTES, sum(sizes)))
    else:
        items = _items(phases, width, 4 * PACKED_BYTES, max(phases.itemsizes))
    return Walk(wide, packing.accesses, Side(rank, width, items, THREADS, ragged), None, False)


def _strips(
    arrangement: Arrangement, sizes: list[int], axes: list[int], wide: bool
) -> Geometry | None:
    """A block takes the same stretch of a few consecutive rows, if they are long enough.

    The rows' offsets are then the same for all its threads, and a stencil finds its neighbours in
    the multiprocessor's own cache. The outer axes go on the walk's second side.
    """
    phases, packing = arrangement.phases, arrangement.packing(axes[:1], axes[1:], 1)
    loaded = sum([phases.itemsizes[operand] for operand in phases.loads]) or 1
    items = min(
        STRIP_ITEMS * max(4 // max(phases.itemsizes), min(len(sizes) - 1, 2)),
        _items(phases, 1, 2 * MAX_MAP_BYTES, loaded),
    )
    across, along = side_fields(sizes[:1], 1), side_fields(sizes[1:], 1)
    grid = -(-sizes[0] // STRIP_LANES), -(-along[0] // items)
    if (
        sizes[0] * along[0] < MIN_STRIP_USE * math.prod(grid) * STRIP_LANES * items
        or grid[1] > MAX_GRID_ROWS
    ):
        return None
    sides = _side(sizes[:1], 1, 1, STRIP_LANES), _side(sizes[1:], 1, items, 1)
    fields = [*across, *packing.kept_fields, *along, *packing.reduced_fields]
    return Geometry(Walk(wide, packing.accesses, *sides, False), grid, as_bytes(fields, wide))


def _tiles(
    phases: Phases, accesses: Accesses, fields: Ints, sizes: list[int], wide: bool
) -> Geometry | None:
    """The tiled launch, if some input runs along another axis than the first.

    `fields` holds the strides of each class of operands along the axes of `sizes`.
    """
    classes = [fields[start : start + len(sizes)] for start in range(0, len(fields), len(sizes))]
    inner = {}
    for operand in phases.loads:
        first, *others = map(abs, classes[accesses[operand][0]])
        least = min(filter(None, others), default=first)
        if least < first and first * phases.itemsizes[operand] >= 32:
            inner[operand] = 1 + others.index(least)
    second = next(iter(inner.values()), 0)
    if not second or min(sizes[0], sizes[second]) < MIN_TILED:
        return None
    order = [0, second, *(axis for axis in range(1, len(sizes)) if axis != second)]
    sizes = [sizes[axis] for axis in order]
    edge, threads = TILE_EDGE, TILE_THREADS
    elements = edge * edge // threads
    is_heavy = (
        phases.held_bytes * elements > MAX_HELD_BYTES or phases.cost * elements > UNROLLED_COST
    )
    if is_heavy or min(sizes[:2]) < edge or phases.reductions > 2 or max(phases.itemsizes) > 8:
        edge, threads = 32, THREADS
    turned = tuple((access[0], inner.get(n) == second) for n, access in enumerate(accesses))
    tiles = [-(-size // edge) for size in sizes[:2]] + sizes[2:]
    strides = [each[axis] for each in classes for axis in order]
    argument = as_bytes([math.prod(tiles), *sizes[:2], *divisors(tiles), *strides], wide)
    variant = Tile(wide, turned, len(sizes), edge, threads, phases.reductions > 0)
    return Geometry(variant, (math.prod(tiles), 1), argument)


def _loading_items(phases: Phases, width: int) -> int:
    """The packs that a thread takes on each turn of a reduction's loop."""
    loaded = sum([phases.itemsizes[operand] for operand in phases.loads])
    return _items(phases, width, REDUCE_BYTES, max(min(loaded, 16), 4 if width == 1 else 1))


@functools.lru_cache(1 << 10)
def _item_limits(phases: Phases, width: int) -> tuple[int, int]:
    """The packs that a thread of a reduction should take at once, and the most that it can hold."""
    if phases.count > 1:
        affordable = 2 * UNROLLED_COST // phases.cost
        wanted, most = (
            max(min(nbytes // phases.held_bytes, affordable) // width, 1)
            for nbytes in (HELD_BYTES, MAX_HELD_BYTES)
        )
        return wanted, most
    return _loading_items(phases, width), _loading_items(phases, width)


def _bucket(items: int) -> int:
    """`items` rounded up to one of a few values for each power of two."""
    step = max(_ceil_power(items) // 8, 1)
    return -(-items // step) * step


def _share_rows(phases: Phases, width: int, rows: int, packs: int) -> tuple[Share, Share] | None:
    """Neighbouring threads read along a row: part of a warp for short rows, a block for long."""
    (wanted, most), holds_rows = _item_limits(phases, width), phases.count > 1
    if rows <= FEW_ROWS:
        lanes = THREADS  # whatever the length, so that fewer variants are compiled
    elif width == 1 and packs <= 4:
        lanes = 1
    else:
        lanes = min(_floor_power(packs), 2 if width > 1 else MIN_LANES)  # a 32-byte sector at least
    lanes = min(
        max(lanes, _ceil_power(-(-packs // wanted))), MAX_THREADS if holds_rows else THREADS
    )
    items = -(-packs // lanes)
    if holds_rows and items > most:
        return None
    if rows <= FEW_ROWS:
        return (1, 1), (min(_ceil_power(items), most) if holds_rows else wanted, lanes)
    items = _bucket(min(items, most))
    several = (
        min(_floor_power(wanted // items), 4, MAX_STATES // phases.reductions) if lanes <= 32 else 1
    )
    return (several, max(THREADS // lanes, 1)), (items, lanes)


def _share_columns(
    phases: Phases, width: int, packs: int, length: int
) -> tuple[Share, Share] | None:
    """Neighbouring threads hold neighbouring rows, `packs` of them, and go down them together."""
    wanted, most = _item_limits(phases, width)
    several, across = 1, min(_ceil_power(packs), 32)
    if phases.count > 1:
        lanes = _ceil_power(-(-length // wanted))
        across = min(across, max(MAX_THREADS // lanes, 4 if width > 1 else 16))
        lanes = min(lanes, MAX_THREADS // across)
        if length > most * lanes:
            return None
    else:
        if width == 1 and packs >= 4 * 128:  # wider stretches waste less at their misaligned ends
            several, wanted = min(4, wanted, MAX_STATES // phases.reductions), max(wanted // 4, 1)
            most = wanted
        lanes = min(_ceil_power(-(-length // wanted)), COLUMN_THREADS // across)
    return (several, max(across, THREADS // lanes)), (
        min(_ceil_power(-(-length // lanes)), most),
        lanes,
    )
