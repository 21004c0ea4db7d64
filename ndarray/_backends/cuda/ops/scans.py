"""Scans: see kernels/primitives/scan.cuh."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template, scratch
from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._ir.operations import ASSOCIATIVE, Operation

ROWS, COLUMNS = Template("primitives/scan", "ScanRows"), Template("primitives/scan", "ScanColumns")
THREAD_BYTES = 64  # of a row
BUSY_THREADS = 1024  # on each multiprocessor; with fewer columns than that, they are cut in pieces
SHORTEST_PIECE = 32


def scan(
    launcher: Launcher, source: Dense, heads: Dense | None, target: Dense, operation: Operation
) -> None:
    """Accumulate along the middle of three axes, in the dtype of `target`, afresh at each head."""
    outer, length, inner = source.shape
    wide = target.dtype if operation.takes_narrow else dtypes.widened(target.dtype)
    in_order = operation not in ASSOCIATIVE
    sizes: tuple[int, ...]
    if inner == 1 and not in_order:
        template, option = ROWS, THREAD_BYTES // max(wide.itemsize, 4)
        tile = option * template.threads
        piece = tile if length > tile else tile // length * length
        sizes, blocks = (source.size, length, piece), -(-source.size // piece)
        pieces = 1, blocks, 1
    else:
        template, option = COLUMNS, in_order
        wanted = launcher.context.target.multiprocessors * BUSY_THREADS // (outer * inner)
        piece = length if in_order or wanted < 2 else max(-(-length // wanted), SHORTEST_PIECE)
        sizes, pieces = (outer, length, inner, piece), (outer, -(-length // piece), inner)
        blocks = -(-outer * pieces[1] * inner // template.threads)

    def parameters(result: DType, totals: bool) -> tuple[object, ...]:
        types = map(dtypes.name, (source.dtype, target.dtype, wide, result))
        return *types, operation.name, totals, option

    carries = None
    if piece < length:
        carries, marks = (
            scratch(launcher, pieces, wide),
            scratch(launcher, pieces[1:2], dtypes.BOOL),
        )
        arrays = source, heads, None, carries, marks
        template.launch(launcher, parameters(wide, True), blocks, *arrays, *sizes)
        scan(launcher, carries, marks, carries, operation)
    arguments = source, heads, carries, target, None, *sizes
    template.launch(launcher, parameters(target.dtype, False), blocks, *arguments)
