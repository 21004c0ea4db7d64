"""The launch rules: which walk a program gets for its shape and strides, and on what grid."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from ndarray._backends.cuda.codegen import sharing
from ndarray._backends.cuda.codegen.axes import (
    UNROLLED_COST,
    Arrangement,
    Packing,
    as_bytes,
    divisors,
    side_fields,
)
from ndarray._backends.cuda.codegen.phases import Phases
from ndarray._backends.cuda.codegen.sharing import THREADS, items_for
from ndarray._backends.cuda.codegen.variants import (
    ANY,
    STILL,
    UNIT,
    Accesses,
    Side,
    Tile,
    Variant,
    Walk,
)
from ndarray._base.layout import Ints, merge_axes
from ndarray._fusion.program import Program
from ndarray.cuda._target import Target

INDEX_LIMIT = (1 << 31) - (1 << 27)  # leaves room for threads beyond the end
MAX_GRID_ROWS = 65535

# The bytes that a thread of an elementwise kernel has in flight: of each input when packed, of
# each when not, and of all together.
PACKED_BYTES, UNPACKED_BYTES, MAX_MAP_BYTES = 16, 32, 128
STRIP_LANES, MAX_STRIP_LANES, STRIP_ITEMS, MIN_STRIP_USE = 128, 512, 4, 0.8
TILE_EDGE, TILE_THREADS, MIN_TILED = 64, 512, 16

SPLIT_THREADS = 1024  # on each multiprocessor, when rows are split among blocks
MIN_TURNS = 4  # of its loop, for each block of a split reduction
# A total that also stores elements of such a cost is quicker in many short blocks than in one wave.
HEAVY_COST, HEAVY_SPLITS = 48, 2048


class Geometry(NamedTuple):
    """A variant, its grid, and the bytes of its `Geometry` argument."""

    variant: Variant
    grid: tuple[int, int]
    argument: bytes


def choose(arrangement: Arrangement, shape: Ints, card: Target) -> Geometry | None:
    """The geometry of one launch, or None if the program needs several."""
    phases = arrangement.phases
    wide = max(math.prod(shape), sum(map(mul, shape, arrangement.reach))) >= INDEX_LIMIT
    sizes, axes = merge_axes(shape, arrangement.distinct, arrangement.kept)
    sizes = sizes or [1]
    if phases.reductions:
        return _reduction(arrangement, shape, sizes, axes, wide, card)
    packing = arrangement.packing(axes, [], sizes[0])
    if len(sizes) > 1 and packing.width == 1:
        tiles = _tiles(phases, packing.accesses, packing.kept_fields, sizes, wide)
        if found := tiles or _strips(arrangement, sizes, axes, wide):
            return found
    variant = _flat_walk(phases, packing, len(sizes), sizes[0] % packing.width != 0, wide)
    across = side_fields(sizes, packing.width)
    grid = -(-across[0] // (variant.kept.items * THREADS)), 1
    return Geometry(variant, grid, _argument(packing, across, side_fields([1], 1), wide))


def untuned(
    program: Program,
    shape: Ints,
    strides: Sequence[Ints],
    shares: sharing.Shares,
    reduced: Ints = (),
) -> Geometry:
    """A walk for which only the ranks are compiled in, so that one kernel serves all sizes."""
    variant, reach, sides = _untuned_walk(program, tuple(strides), shares, reduced)
    fields: list[int] = []
    for axes, steps in sides:
        fields += side_fields([shape[axis] for axis in axes] or [1], 1)
        fields += steps
    if max(math.prod(shape), sum(map(mul, shape, reach))) >= INDEX_LIMIT:
        variant = variant._replace(wide=True)
    grid = -(-fields[0] // math.prod(shares[0])), 1
    return Geometry(variant, grid, as_bytes(fields, variant.wide))


@functools.lru_cache(1 << 10)
def _untuned_walk(
    program: Program, strides: tuple[Ints, ...], shares: sharing.Shares, reduced: Ints
) -> tuple[Walk, list[int], list[tuple[list[int], list[int]]]]:
    """The walk, the longest step on each axis, and each side's axes with the operands' steps."""
    steps = [
        [stride // dtype.itemsize for stride in each]
        for each, dtype in zip(strides, program.operands, strict=True)
    ]
    leader = steps[0 if reduced else -1]
    order = sorted(range(len(leader)), key=lambda axis: abs(leader[axis]))
    sides, walks = [], []
    for is_reduced, share in zip((False, True), shares, strict=True):
        axes = [axis for axis in order if (axis in reduced) == is_reduced]
        sides.append((axes, [n for each in steps for n in [each[axis] for axis in axes] or [0]]))
        walks.append(Side(len(axes) or 1, 1, *share, False))
    accesses = tuple([(number, ANY, ANY if reduced else STILL) for number in range(len(steps))])
    variant = Walk(False, accesses, walks[0], walks[1] if reduced else None, *[bool(reduced)] * 2)
    return variant, [max(map(abs, column)) for column in zip(*steps, strict=True)], sides


def bundled(parts: Sequence[Geometry]) -> Geometry:
    """The first part keeps its grid, and the others share further columns of it.

    The argument ends with the first part's columns, and the block at which each of the others ends.
    """
    columns, rows = parts[0].grid
    ends = list(accumulate(each.grid[0] for each in parts[1:]))
    arguments = [each.argument + bytes(-len(each.argument) % 8) for each in parts]
    argument = b"".join(arguments) + as_bytes([columns, *ends], False)
    return Geometry(parts[0].variant, (columns - (-ends[-1] // rows), rows), argument)


def _argument(packing: Packing, across: list[int], along: list[int], wide: bool) -> bytes:
    return as_bytes([*across, *packing.kept_fields, *along, *packing.reduced_fields], wide)


@functools.lru_cache(1 << 10)
def _flat_walk(phases: Phases, packing: Packing, rank: int, ragged: bool, wide: bool) -> Walk:
    """Threads take consecutive packs, whatever the axes."""
    width = packing.width
    # Broadcast operands come from the cache, so only the others count.
    sizes = [phases.itemsizes[n] for n in phases.loads if 0 not in packing.strides[n]]
    if sizes:
        wanted = items_for(phases, width, PACKED_BYTES if width > 1 else UNPACKED_BYTES, max(sizes))
        items = min(wanted, items_for(phases, width, MAX_MAP_BYTES, sum(sizes)))
    else:
        items = items_for(phases, width, 4 * PACKED_BYTES, max(phases.itemsizes))
    return Walk(wide, packing.accesses, Side(rank, width, items, THREADS, ragged), None, False)


def _strips(
    arrangement: Arrangement, sizes: list[int], axes: list[int], wide: bool
) -> Geometry | None:
    """A block takes the same stretch of a few consecutive rows, if they are long enough.

    The rows' offsets are then the same for all its threads, and a stencil finds its neighbours in
    the multiprocessor's own cache. The outer axes go on the walk's second side.
    """
    phases, packing = arrangement.phases, arrangement.packing(axes[:1], axes[1:], 1)
    loaded = sum(phases.itemsizes[operand] for operand in phases.loads) or 1
    wanted = STRIP_ITEMS * max(4 // max(phases.itemsizes), min(len(sizes) - 1, 2))
    items = min(wanted, items_for(phases, 1, 2 * MAX_MAP_BYTES, loaded))
    across, along = side_fields(sizes[:1], 1), side_fields(sizes[1:], 1)
    # A short row goes to one block whole, which saves a tenth of the time in three dimensions.
    lanes = STRIP_LANES * (-(-sizes[0] // STRIP_LANES) if sizes[0] <= MAX_STRIP_LANES else 1)
    grid = -(-sizes[0] // lanes), -(-along[0] // items)
    use = math.prod(sizes) / (math.prod(grid) * lanes * items)
    if use < MIN_STRIP_USE or grid[1] > MAX_GRID_ROWS:
        return None
    sides = Side(1, 1, 1, lanes, False), Side(len(sizes) - 1, 1, items, 1, False)
    variant = Walk(wide, packing.accesses, *sides, False)
    return Geometry(variant, grid, _argument(packing, across, along, wide))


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
    if not second or phases.has_loops or min(sizes[0], sizes[second]) < MIN_TILED:
        return None
    order = [0, second, *(axis for axis in range(1, len(sizes)) if axis != second)]
    sizes = [sizes[axis] for axis in order]
    edge, threads = TILE_EDGE, TILE_THREADS
    affordable = min(sharing.MAX_HELD_BYTES // phases.held_bytes, UNROLLED_COST // phases.cost)
    is_heavy = affordable < edge * edge // threads or phases.reductions > 2
    if is_heavy or min(sizes[:2]) < edge or max(phases.itemsizes) > 8:
        edge, threads = 32, THREADS
    turned = tuple((access[0], inner.get(n) == second) for n, access in enumerate(accesses))
    tiles = [-(-size // edge) for size in sizes[:2]] + sizes[2:]
    strides = [each[axis] for each in classes for axis in order]
    argument = as_bytes([math.prod(tiles), *sizes[:2], *divisors(tiles), *strides], wide)
    variant = Tile(wide, turned, len(sizes), edge, threads, phases.reductions > 0)
    return Geometry(variant, (math.prod(tiles), 1), argument)


def _splits(threads: int, turns: int, card: Target) -> int:
    """Among how many blocks to split each row, if `threads` run without splitting."""
    return max(1, min(SPLIT_THREADS * card.multiprocessors // threads, turns // MIN_TURNS))


def _bytes_meet_vectors(phases: Phases, packing: Packing) -> bool:
    """Whether this only reduces matrices of bytes, such as quantised weights, and wider vectors."""
    matrices: list[int] = []
    vectors: list[int] = []
    for operand in phases.loads:
        _, across, along = packing.accesses[operand]
        if along == UNIT:
            (vectors if across == STILL else matrices).append(phases.itemsizes[operand])
    is_one_pass = phases.count == 1 and not phases.stores and not phases.guarded
    return is_one_pass and max(matrices, default=0) == 1 < min(vectors, default=0)


def _reduction(
    arrangement: Arrangement,
    shape: Ints,
    kept: list[int],
    kept_axes: list[int],
    wide: bool,
    card: Target,
) -> Geometry | None:
    phases, along_rows = arrangement.phases, arrangement.along_rows
    rows, row_axes = merge_axes(shape, arrangement.distinct, arrangement.reduced)
    packing = arrangement.packing(kept_axes, row_axes, rows[0] if along_rows else kept[0])
    width = packing.width
    is_plain = phases.count == 1 and width == 1
    if is_plain and not kept_axes and len(rows) > 1:
        tiles = _tiles(phases, packing.accesses, packing.reduced_fields, rows, wide)
        if tiles:
            splits = _splits(tiles.variant.threads, tiles.grid[0], card)
            return tiles._replace(grid=(1, splits))

    widths = (1, width) if along_rows else (width, 1)
    across, along = side_fields(kept, widths[0]), side_fields(rows, widths[1])
    shares: sharing.Shares | None
    is_even = along_rows and width > 1 and not rows[0] % width
    is_panel = is_even and _bytes_meet_vectors(phases, packing)
    if panels := is_panel and sharing.panels(phases, width, across[0], along[0]):
        shares = panels
    elif is_plain and phases.has_loops:
        shares = sharing.looped(phases, across[0], along[0], card.multiprocessors)
    elif is_plain and packing.is_crossed and min(kept[0], rows[0]) >= 32:
        shares = sharing.CROSSED
    elif along_rows:
        shares = sharing.along_rows(phases, width, across[0], along[0])
    else:
        shares = sharing.across_rows(phases, width, -(-kept[0] // width), along[0])
    streams = shares is None
    if streams and along_rows:
        shares = sharing.streamed(phases, width, across[0], along[0], card)
    if shares is None:
        return None

    (items, lanes), (row_items, row_lanes) = shares
    blocks, splits = -(-across[0] // (items * lanes)), 1
    if phases.count == 1:
        turns = -(-along[0] // (row_items * row_lanes))
        # There are tickets only for blocks of the usual size.
        splits = _splits(blocks * max(lanes * row_lanes, THREADS), turns, card)
        if not kept_axes and phases.reductions == 1 and phases.stores and phases.cost >= HEAVY_COST:
            splits = max(splits, min(HEAVY_SPLITS, turns // MIN_TURNS))
        streams = turns > 1 or across[0] <= sharing.FEW_ROWS
    ranks, ragged = (len(kept), len(rows)), (rows if along_rows else kept)[0] % width != 0
    variant = _reducing_walk(packing, ranks, shares, ragged, along_rows, streams, wide)
    variant = variant._replace(is_full=True) if panels else variant
    return Geometry(variant, (blocks, splits), _argument(packing, across, along, wide))


@functools.lru_cache(1 << 10)
def _reducing_walk(
    packing: Packing,
    ranks: tuple[int, int],
    shares: sharing.Shares,
    ragged: bool,
    along_rows: bool,
    streams: bool,
    wide: bool,
) -> Walk:
    """Only the side along which neighbouring threads lie has packs."""
    kept, reduced = (
        Side(rank, packing.width if is_packed else 1, *share, ragged and is_packed)
        for rank, share, is_packed in zip(ranks, shares, (not along_rows, along_rows), strict=True)
    )
    return Walk(wide, packing.accesses, kept, reduced, along_rows, streams)
