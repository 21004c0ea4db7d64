"""Compaction and histograms: see kernels/primitives/count.cuh."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.ops.scans import scan
from ndarray._backends.cuda.templates import Dense, Template, scratch
from ndarray._base import dtypes
from ndarray._ir.opaque import MAX_TALLIED_BINS, MAX_WEIGHED_BINS
from ndarray._ir.operations import UFUNCS

COMPACT, TALLY = (
    Template("primitives/count", "Compact"),
    Template("primitives/count", "Tally", threads=512),
)
ITEMS = 16  # of a mask, for each thread
TALLY_BLOCKS, TALLIED_AT_LEAST = 4, 8192  # on each multiprocessor; and entries, by each block


def compact(launcher: Launcher, mask: Dense, values: Dense | None, target: Dense) -> None:
    """Fill `target` with the values at which `mask` is true, or else with those positions."""
    warps = -(-mask.size // (32 * ITEMS))
    blocks, ends = -(-32 * warps // COMPACT.threads), scratch(launcher, (1, warps, 1), dtypes.INT64)
    if warps > 1:
        COMPACT.launch(
            launcher, ("int64", True, ITEMS), blocks, mask, None, ends, None, mask.size, 0
        )
        scan(launcher, ends, None, ends, UFUNCS["add"])
    moved = "int64" if values is None else f"Bytes<{values.dtype.itemsize}>"
    arguments = mask, values, ends, target, mask.size, target.size
    COMPACT.launch(launcher, (moved, False, ITEMS), blocks, *arguments)


def tally(launcher: Launcher, bins: Dense, counts: Dense) -> None:
    """Fill `counts` with how often each of its indices occurs in `bins`."""
    launcher.context.clear(counts.pointer, counts.nbytes)
    most = TALLY_BLOCKS * launcher.context.target.multiprocessors
    blocks = min(most, -(-bins.size // TALLIED_AT_LEAST))
    TALLY.launch(
        launcher, (bins.type, MAX_TALLIED_BINS), blocks, bins, counts, bins.size, counts.size
    )


def weigh(launcher: Launcher, bins: Dense, weights: Dense, totals: Dense) -> None:
    """Fill `totals` with rows that add up to the sum of the weights in each bin."""
    blocks, length = totals.shape
    bits = max((length - 1).bit_length(), 8)
    warps = min(MAX_WEIGHED_BINS >> bits, 8)  # as many as shared memory has room for
    template = Template("primitives/count", "Weigh", threads=32 * warps)
    arguments = bins, weights, totals, bins.size, length
    template.launch(launcher, (bins.type, bits, warps), blocks, *arguments)
