"""Correlations as direct sums, and recursive filters."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template, scratch
from ndarray._base.dtypes import BOOL

SLIDING_SUMS = Template("primitives/product", "SlidingSums")
WINDOW_SUMS, SUMS_PER_THREAD = Template("primitives/product", "WindowSums"), 8
RECURSIVE_FILTER = Template("primitives/recursive_filter", "RecursiveFilter", threads=64)
BUSY_THREADS = 512  # on each multiprocessor; with fewer lines than that, they are cut in pieces
SHORTEST_PIECE, MOST_REPEATED = 64, 8  # a sample is filtered at most so many times more


def sliding_sums(
    launcher: Launcher, signal: Dense, weights: Dense, results: Dense, first: int
) -> None:
    """`results[i]` sums `signal[first + i + j] * weights[j]` wherever both exist."""
    blocks, arrays = -(-results.size // SLIDING_SUMS.threads), (signal, weights, results)
    sizes = (x.size for x in arrays)
    SLIDING_SUMS.launch(launcher, (results.type,), blocks, *arrays, *sizes, first)


def window_sums(
    launcher: Launcher,
    source: Dense,
    offsets: Dense,
    weights: Dense,
    results: Dense,
    skips_zeros: bool,
) -> None:
    """`results[i]` sums `source[i + offsets[j]] * weights[j]`, in the order of `j`."""
    blocks = -(-results.size // (SUMS_PER_THREAD * WINDOW_SUMS.threads))
    parameters = source.type, results.type, SUMS_PER_THREAD, skips_zeros
    arrays = source, offsets, weights, results
    WINDOW_SUMS.launch(launcher, parameters, blocks, *arrays, weights.size, results.size)


def recursive_filter(
    launcher: Launcher,
    sections: Dense,
    source: Dense,
    first: Dense | None,
    target: Dense,
    last: Dense | None,
    memory: int,
) -> None:
    """Filter along the middle of three axes. The filter forgets its state in `memory` samples."""
    outer, length, inner = source.shape
    lines, busy = outer * inner, launcher.context.target.multiprocessors * BUSY_THREADS
    piece = max(-(-length * lines // busy), memory // MOST_REPEATED, SHORTEST_PIECE)
    pieces, spoiled = [length], None
    if 2 * (piece + memory) <= length:
        pieces, spoiled = [piece, length], scratch(launcher, (lines,), BOOL)
        launcher.context.clear(spoiled.pointer, lines)
    parameters = source.type, sections.shape[0], sections.shape[2] - 1
    for piece in pieces:
        blocks = -(-lines * -(-length // piece) // RECURSIVE_FILTER.threads)
        arrays = sections, source, first, target, last, spoiled
        RECURSIVE_FILTER.launch(launcher, parameters, blocks, *arrays, *source.shape, piece, memory)
