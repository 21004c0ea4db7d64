"""Sorting and selection along the rows of a matrix: see kernels/primitives/sort.cuh."""

from __future__ import annotations

from ndarray._backends.cuda.codegen.rules import INDEX_LIMIT
from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.ops.scans import scan
from ndarray._backends.cuda.templates import Dense, Template, scratch
from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._ir.operations import UFUNCS

DIGITS = 256
MERGE, MERGED_ITEMS = Template("primitives/sort", "MergeRows", threads=512, resident=2), 8
RANK, RANKED_ITEMS = Template("primitives/sort", "RankRows", threads=128), 4
MIN_RANKED, MAX_COMPARISONS = 512, 1 << 26  # a row's length, and the work of ranking all rows
COUNT, CHOOSE = (
    Template("primitives/sort", "CountDigits", DIGITS),
    Template("primitives/sort", "ChooseDigit", DIGITS),
)
MOVE = Template("primitives/sort", "MoveByDigit", threads=256, resident=2)
MOVED_BYTES = 128  # that a thread holds, of the elements or of what they carry
BLOCKS = 8  # for each multiprocessor


def sort(
    launcher: Launcher,
    source: Dense,
    payload: Dense | None,
    target: Dense | None,
    carried: Dense | None,
    descending: bool = False,
    bits: int | None = None,
) -> None:
    """Sort the rows of `source` into `target`, stably, by their lowest `bits`.

    `carried` gets `payload` in the new order, or without one the elements' old positions.
    """
    rows, length = source.shape
    moved = "Nothing" if payload is None else f"Bytes<{payload.dtype.itemsize}>"
    result = moved if payload or carried is None else "int64"
    if length >= MIN_RANKED and source.size * length <= MAX_COMPARISONS:
        grid = -(-length // (RANK.threads // 32 * RANKED_ITEMS)), rows
        ranking = source.type, moved, result, RANKED_ITEMS
        fields = source, payload, target, carried, length, descending
        return RANK.launch(launcher, ranking, grid, *fields)
    room = MERGE.threads * MERGED_ITEMS
    if length <= room:
        piece = room // length * length
        merging = source.type, moved, result, MERGE.threads, MERGED_ITEMS
        arguments = source, payload, target, carried, source.size, length, piece, descending
        return MERGE.launch(launcher, merging, -(-source.size // piece), *arguments)

    index = _index_type(length)
    held = payload.dtype if payload else index
    between = dtypes.name(index) if result == "int64" else result
    items = MOVED_BYTES // max(source.dtype.itemsize, held.itemsize if carried else 0, 4)
    stretch, blocks = _stretches(launcher, rows, length, MOVE.threads * items)
    counts = scratch(launcher, (rows * DIGITS, blocks, 1), index)
    passes = -(-(bits or 8 * source.dtype.itemsize) // 8)
    elements = _turns(launcher, passes, source.shape, source.dtype, target)
    payloads = _turns(launcher, passes, source.shape, held, carried) if carried else [None] * passes
    for number, (to, payload_to) in enumerate(zip(elements, payloads, strict=True)):
        sizes, digit = (length, stretch, blocks), (8 * number, descending)
        types = source.type, dtypes.name(index)
        COUNT.launch(
            launcher, (*types, False), rows * blocks, source, None, counts, *sizes, 1, *digit
        )
        if blocks > 1:
            scan(launcher, counts, None, counts, UFUNCS["add"])
        carries = between if number else moved, result if number == passes - 1 else between
        parameters = source.type, *carries, dtypes.name(index), MOVE.threads, items
        arrays = source, payload, counts, to, payload_to
        MOVE.launch(launcher, parameters, rows * blocks, *arrays, *sizes, *digit)
        source, payload = to or source, payload_to
    return None


def select(launcher: Launcher, source: Dense, wanted: Dense, target: Dense) -> None:
    """Find the elements that sorting the rows would put at the positions `wanted`."""
    (rows, length), searches = source.shape, wanted.shape[1]
    index = _index_type(length)
    types = source.type, dtypes.name(index)
    stretch, blocks = _stretches(launcher, rows, length, 16 * DIGITS)
    counts = scratch(launcher, (wanted.size * DIGITS, blocks, 1), index)
    ranks, prefixes = (scratch(launcher, wanted.shape, dtypes.INT64) for _ in range(2))
    for number, shift in enumerate(reversed(range(0, 8 * source.dtype.itemsize, 8))):
        arguments = source, prefixes if number else None, counts, length, stretch, blocks, searches
        COUNT.launch(launcher, (*types, True), wanted.size * blocks, *arguments, shift, False)
        if blocks > 1:
            scan(launcher, counts, None, counts, UFUNCS["add"])
        arrays = counts, None if number else wanted, ranks, prefixes, target
        CHOOSE.launch(launcher, types, wanted.size, *arrays, blocks)


def _index_type(length: int) -> DType:
    return dtypes.INT32 if length < INDEX_LIMIT else dtypes.INT64


def _stretches(launcher: Launcher, rows: int, length: int, tile: int) -> tuple[int, int]:
    """The elements of a row that each block takes, in whole tiles, and the blocks for each row."""
    most = max(BLOCKS * launcher.context.target.multiprocessors // rows, 1)
    stretch = -(-length // (most * tile)) * tile
    return stretch, -(-length // stretch)


def _turns(
    launcher: Launcher, passes: int, shape: tuple[int, ...], dtype: DType, last: Dense | None
) -> list[Dense | None]:
    """Where each pass writes: two arrays in turn, of which `last` is one if it is given."""
    other = scratch(launcher, shape, dtype) if passes > 1 else None
    same = last or (scratch(launcher, shape, dtype) if passes > 2 else None)
    return [other if left % 2 else same for left in range(passes - 1, 0, -1)] + [last]
