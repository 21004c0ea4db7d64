"""The backward pass of the norms: see kernels/nn/normalization.cuh."""

from __future__ import annotations

from ndarray._backends.cuda.codegen.axes import PACK_BYTES
from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template

THREADS, MAX_THREADS = 256, 512
HELD_BYTES = 64  # of a row, as it is computed, in one thread's registers
# The threads on each multiprocessor, whose registers hold their packs: up to 32 bytes, or more.
BUSY_THREADS = 768, 512


def backward(
    launcher: Launcher,
    x: Dense,
    gradient: Dense,
    means: Dense | None,
    scales: Dense,
    weights: Dense | None,
    result: Dense,
    partials: Dense,
) -> int:
    """Fill `result` and some of `partials`, and return how many; none if the rows are too long."""
    length, size = x.shape[-1], x.dtype.itemsize
    width = 1 if (x.pointer | gradient.pointer | length * size) % PACK_BYTES else PACK_BYTES // size
    packs = length // width
    held = width * scales.dtype.itemsize
    items = min(1 << (-(-packs // THREADS) - 1).bit_length(), HELD_BYTES // held)
    threads = -(-packs // (32 * items)) * 32
    if threads > MAX_THREADS:
        return 0
    resident = max(BUSY_THREADS[items * held > 32] // threads, 1)
    blocks = min(launcher.context.multiprocessors * resident, partials.shape[0])
    types = x.type, (weights or scales).type, scales.type
    Template("nn/normalization", "NormBackward", threads, resident).launch(
        launcher,
        (*types, means is not None, width, items, threads),
        blocks,
        *(x, gradient, means, scales, weights, result, partials, x.size // length, packs),
    )
    return blocks
