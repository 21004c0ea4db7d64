"""The backward pass of the norms: see kernels/nn/normalization.cuh."""

from __future__ import annotations

from typing import Any, NamedTuple

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template
from ndarray._base.layout import PACK_BYTES

THREADS, MAX_THREADS = 256, 512
HELD_BYTES = 64  # of a row, as it is computed, in one thread's registers
# The threads on each multiprocessor, whose registers hold their packs: up to 32 bytes, or more.
BUSY_THREADS = 768, 512


class Shares(NamedTuple):
    """A thread holds `items` packs of `width` elements of a row."""

    width: int
    items: int
    threads: int
    resident: int  # blocks on a multiprocessor
    blocks: int


def fit(launcher: Launcher, hooks: object, x: Any, gradient: Any, *, most: int) -> Shares | None:
    """How up to `most` blocks share two arrays in C order; None if the rows are too long."""
    length, size = x.shape[-1], x.dtype.itemsize
    width = 1 if (x._offset | gradient._offset | length * size) % PACK_BYTES else PACK_BYTES // size
    packs = length // width
    held = width * max(size, 4)
    items = min(1 << (-(-packs // THREADS) - 1).bit_length(), HELD_BYTES // held)
    threads = -(-packs // (32 * items)) * 32
    if threads > MAX_THREADS:
        return None
    resident = max(BUSY_THREADS[items * held > 32] // threads, 1)
    blocks = min(launcher.context.target.multiprocessors * resident, most)
    return Shares(width, items, threads, resident, blocks)


def backward(
    launcher: Launcher,
    x: Dense,
    gradient: Dense,
    means: Dense | None,
    scales: Dense,
    weights: Dense | None,
    result: Dense,
    partials: Dense,
    shares: Shares,
) -> None:
    """Fill `result`, and each block's sums in `partials`."""
    (width, items, threads, resident, blocks), length = shares, x.shape[-1]
    types = x.type, (weights or scales).type, scales.type
    Template("nn/normalization", "NormBackward", threads, resident).launch(
        launcher,
        (*types, means is not None, width, items, threads),
        blocks,
        *(x, gradient, means, scales, weights, result, partials, x.size // length, length // width),
    )
