"""Scans: see kernels/primitives/scan.cuh."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template, scratch
from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._ir.operations import ASSOCIATIVE, Operation

ROWS = Template("primitives/scan", "ScanRows", resident=4)
COLUMNS = Template("primitives/scan", "ScanColumns")
THREAD_BYTES = 128  # of a row
BUSY_THREADS = 1024  # on each multiprocessor; with fewer columns than that, they are cut in pieces
SHORTEST_PIECE = 32


def scan(
    launcher: Launcher, source: Dense, heads: Dense | None, target: Dense, operation: Operation
) -> None:
    """Accumulate along the middle of three axes, in the dtype of `target`, afresh at each head."""
    wide = target.dtype if operation.takes_narrow else dtypes.widened(target.dtype)
    is_rows = source.shape[2] == 1 and operation in ASSOCIATIVE
    (_scan_rows if is_rows else _scan_columns)(launcher, source, heads, target, operation, wide)


def _scan_rows(
    launcher: Launcher,
    source: Dense,
    heads: Dense | None,
    target: Dense,
    operation: Operation,
    wide: DType,
) -> None:
    length, items = source.shape[1], THREAD_BYTES // max(wide.itemsize, 4)
    tile = items * ROWS.threads
    piece = tile if length > tile else tile // length * length
    blocks, board = -(-source.size // piece), None
    if piece < length:
        entries = blocks + blocks // 31  # of all the levels
        board = scratch(launcher, (1 + entries * -(-wide.itemsize // 4),), dtypes.UINT64)
        launcher.context.clear(board.pointer, board.nbytes)
    parameters = source.type, dtypes.name(wide), target.type, operation.name, items
    ROWS.launch(
        launcher, parameters, blocks, source, heads, target, board, source.size, length, piece
    )


def _scan_columns(
    launcher: Launcher,
    source: Dense,
    heads: Dense | None,
    target: Dense,
    operation: Operation,
    wide: DType,
) -> None:
    outer, length, inner = source.shape
    in_order = operation not in ASSOCIATIVE
    wanted = launcher.context.target.multiprocessors * BUSY_THREADS // (outer * inner)
    piece = length if in_order or wanted < 2 else max(-(-length // wanted), SHORTEST_PIECE)
    sizes, pieces = (outer, length, inner, piece), (outer, -(-length // piece), inner)
    blocks = -(-outer * pieces[1] * inner // COLUMNS.threads)

    def parameters(result: DType, totals: bool) -> tuple[object, ...]:
        types = map(dtypes.name, (source.dtype, target.dtype, wide, result))
        return *types, operation.name, totals, in_order

    carries = None
    if piece < length:
        carries = scratch(launcher, pieces, wide)
        marks = scratch(launcher, pieces[1:2], dtypes.BOOL)
        arrays = source, heads, None, carries, marks
        COLUMNS.launch(launcher, parameters(wide, True), blocks, *arrays, *sizes)
        scan(launcher, carries, marks, carries, operation)
    arguments = source, heads, carries, target, None, *sizes
    COLUMNS.launch(launcher, parameters(target.dtype, False), blocks, *arguments)
