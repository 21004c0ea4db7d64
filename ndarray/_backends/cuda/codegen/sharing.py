"""How many threads share a side, and how many packs each holds, as tuned on Hopper."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from ndarray._backends.cuda.codegen.axes import MAX_STATES, UNROLLED_COST
from ndarray._backends.cuda.codegen.phases import Phases
from ndarray.cuda._target import Target

THREADS, MAX_THREADS = 256, 1024
COLUMN_THREADS = 512
REDUCE_BYTES = 64  # that each thread of a reduction has in flight
MANY_LOADS = 4  # so many unpacked inputs tend to be a stencil's, and mostly come from a cache
HELD_BYTES, MAX_HELD_BYTES = 64, 128  # of a row, in one thread's registers
# With this many reductions, combining their states would take longer than a thread's elements do.
# Its block is then small enough for it to hold more.
MANY_REDUCTIONS, ROOMY_HELD_BYTES = 4, 320
FEW_ROWS = 16  # these get a block each whatever their length, so that fewer variants are compiled
LOOPED_ELEMENTS = 16  # an estimate from the registers that their loops need
SHORT_ROW_BYTES, LONG_ROW = 256 << 10, 1 << 22
PANEL_ROWS, PANEL_THREADS = 4, 64


class Share(NamedTuple):
    items: int
    lanes: int


Shares = tuple[Share, Share]  # of the kept side and of the reduced side

# For inputs that run along different sides: a block covers whole sectors along either.
CROSSED: Shares = Share(1, 16), Share(4, 16)


def elementwise(threads: int, items: int = 1) -> Shares:
    return Share(items, threads), Share(1, 1)


def ceil_power(n: int) -> int:
    return 1 << (n - 1).bit_length()


def floor_power(n: int) -> int:
    return 1 << (max(n, 1).bit_length() - 1)


def items_for(phases: Phases, width: int, nbytes: int, per_element: int) -> int:
    """How many packs put `nbytes` in flight, within the bound on unrolling."""
    return floor_power(min(nbytes // per_element, UNROLLED_COST // phases.cost, 16) // width)


def _loading_items(phases: Phases, width: int) -> int:
    """The packs that a thread takes on each turn of a reduction's loop."""
    loaded = sum(phases.itemsizes[operand] for operand in phases.loads)
    return items_for(phases, width, REDUCE_BYTES, max(min(loaded, 16), 4 if width == 1 else 1))


@functools.lru_cache(1 << 10)
def _item_limits(phases: Phases, width: int) -> tuple[int, int]:
    """The packs that a thread of a reduction should take at once, and the most that it can."""
    if phases.count == 1:
        return _loading_items(phases, width), _loading_items(phases, width)
    return _held_items(phases, width, HELD_BYTES), _held_items(phases, width, MAX_HELD_BYTES)


def _held_items(phases: Phases, width: int, nbytes: int) -> int:
    return max(min(nbytes // phases.held_bytes, 2 * UNROLLED_COST // phases.cost) // width, 1)


@functools.cache
def _block_for_each_row(items: int) -> Shares:
    return Share(1, 1), Share(items, THREADS)


def along_rows(phases: Phases, width: int, rows: int, packs: int) -> Shares | None:
    """Neighbouring threads read along a row: part of a warp for short rows, a block for long.

    None if a program of several phases cannot hold its row.
    """
    (wanted, most), holds_rows = _item_limits(phases, width), phases.count > 1
    if holds_rows and phases.reductions >= MANY_REDUCTIONS:
        roomy = min(_held_items(phases, width, ROOMY_HELD_BYTES), 16 // width)
        if wanted < roomy and packs <= roomy * THREADS:
            wanted = most = roomy
    if rows <= FEW_ROWS and not holds_rows:
        if width == 1 and len(phases.loads) >= MANY_LOADS and packs > LONG_ROW:
            wanted = items_for(phases, width, 2 * REDUCE_BYTES, 16)
        return _block_for_each_row(wanted)
    if rows <= FEW_ROWS:
        fewest = THREADS
    elif width == 1 and packs <= 4:
        fewest = 1
    else:
        fewest = min(floor_power(packs), 2 if width > 1 else 8)  # a 32-byte sector
    lanes = max(fewest, ceil_power(-(-packs // wanted)))
    lanes = min(lanes, MAX_THREADS if holds_rows else THREADS)
    items = -(-packs // lanes)
    if holds_rows and items > most:
        return None
    if rows <= FEW_ROWS:
        return Share(1, 1), Share(min(ceil_power(items), most), lanes)
    # Long rows of 16-bit weights against a vector need twice the loads in flight.
    is_narrow_dot = width == 8 and [phases.itemsizes[n] for n in phases.loads] == [2, 2]
    items = min(items, most * (2 if is_narrow_dot and items >= 2 * most else 1))
    bucket = max(ceil_power(items) // 8, 1)
    items = -(-items // bucket) * bucket
    several = min(floor_power(wanted // items), 4, MAX_STATES // phases.reductions)
    return Share(several if lanes <= 32 else 1, max(THREADS // lanes, 1)), Share(items, lanes)


def panels(phases: Phases, width: int, rows: int, packs: int) -> Shares | None:
    """For a matrix of bytes that meets wider vectors, if such shares divide it evenly.

    That is bound by instructions and not by memory. So a thread takes several rows, for all of
    which it loads and widens the vectors once, and it tests no bounds.
    """
    affordable = floor_power(2 * UNROLLED_COST // (phases.cost * width))
    several = min(PANEL_ROWS, floor_power(MAX_STATES // phases.reductions), affordable)
    for items, lanes in (2, PANEL_THREADS), (2, 32), (1, 32):
        kept = Share(several, PANEL_THREADS // lanes)
        is_even = not rows % math.prod(kept) and not packs % (items * lanes)
        if is_even and several * items <= affordable:
            return kept, Share(items, lanes)
    return None


def streamed(phases: Phases, width: int, rows: int, packs: int, card: Target) -> Shares | None:
    """A block for each long row, which every phase reads again, if that keeps the card busy.

    A short row takes one block less time than several launches would. Rows that are too long for
    the L2 cache gain only in launches, so there must be many.
    """
    cached_floats = card.l2_cache // (4 * card.multiprocessors)
    is_cached = ceil_power(packs * width) <= cached_floats
    enough = card.multiprocessors / 2 if is_cached else 4 * card.multiprocessors
    moved = sum(phases.itemsizes[operand] for operand in phases.loads + phases.stores)
    if rows < enough and packs * width * max(moved, 16) > SHORT_ROW_BYTES:
        return None
    return Share(1, 1), Share(_loading_items(phases, width), MAX_THREADS)


def across_rows(phases: Phases, width: int, packs: int, length: int) -> Shares | None:
    """Neighbouring threads hold neighbouring rows, `packs` of them, and go down them together."""
    wanted, most = _item_limits(phases, width)
    several, across = 1, min(ceil_power(packs), 32)
    if phases.count > 1:
        lanes = ceil_power(-(-length // wanted))
        across = min(across, max(MAX_THREADS // lanes, 4 if width > 1 else 16))
        lanes = min(lanes, MAX_THREADS // across)
        if length > most * lanes:
            return None
    else:
        if width == 1 and packs >= 512:  # wider stretches waste less at their misaligned ends
            several, most = min(4, most, MAX_STATES // phases.reductions), max(most // 4, 1)
        lanes = min(ceil_power(-(-length // most)), COLUMN_THREADS // across)
    items = min(ceil_power(-(-length // lanes)), most)
    return Share(several, max(across, THREADS // lanes)), Share(items, lanes)


def looped(phases: Phases, rows: int, length: int, multiprocessors: int) -> Shares:
    """For elements that each run a loop. Given enough of them, a thread takes a square.

    An array that moves along one side only is then loaded once for a whole line of the square.
    """
    each = rows * length // (4 * THREADS * multiprocessors)
    affordable = min(each, 2 * UNROLLED_COST // phases.cost, LOOPED_ELEMENTS)
    edge = floor_power(math.isqrt(affordable))
    several = min(edge, floor_power(rows), max(MAX_STATES // phases.reductions, 1))
    fewest = THREADS // ceil_power(-(-rows // several))
    lanes = min(ceil_power(-(-length // edge)), THREADS if edge == 1 else max(fewest, 16))
    return Share(several, THREADS // lanes), Share(min(edge, -(-length // lanes)), lanes)
