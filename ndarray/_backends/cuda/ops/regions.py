"""Connected regions by union-find, and the lower envelope of parabolas."""

from __future__ import annotations

import numpy as np

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template, scratch

START, JOIN, FIND, ENVELOPE = (
    Template("primitives/regions", name)
    for name in ("StartRegions", "JoinRegions", "FindRoots", "LowerEnvelope")
)
WARP = 32


def region_roots(
    launcher: Launcher, mask: Dense, distances: Dense | None, roots: Dense, runs: bool
) -> None:
    """For each true element the first of its region, and for the others -1.

    Elements touch if they are one of `distances` apart, or with `runs` if they are adjacent.
    """
    size, parents = mask.size, scratch(launcher, roots.shape, roots.dtype)
    blocks, count = -(-size // START.threads), distances.size if distances else 0
    START.launch(launcher, (roots.type, runs), blocks, mask, parents, size)
    JOIN.launch(launcher, (roots.type, runs), blocks, mask, distances, parents, size, count)
    FIND.launch(launcher, (roots.type,), blocks, mask, parents, roots, size)


def lower_envelope(launcher: Launcher, heights: Dense, places: Dense, spacing: float) -> None:
    """In each row, for each `i`, the first `j` with the least `heights[j] + ((j-i) * spacing)²`."""
    length, bits = heights.shape[-1], int(np.float64(spacing).view(np.int64))
    lines, stride = heights.size // length, 1
    while stride * WARP <= length:
        stride *= WARP
    while stride:
        gaps = -(-(length // stride) // WARP)
        blocks = -(-lines * gaps * WARP // ENVELOPE.threads)
        arguments = heights, places, lines, length, stride, gaps, bits
        ENVELOPE.launch(launcher, (places.type,), blocks, *arguments)
        stride //= WARP
