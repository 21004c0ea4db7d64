"""Sums of rows into slices: see kernels/primitives/runs.cuh."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template, keeping, scratch
from ndarray._base import dtypes
from ndarray.cuda._context import Prepared

ADD = Template("primitives/runs", "AddRuns")
PIECE, WIDTH = 16, 4


def add_rows(
    launcher: Launcher,
    keys: Dense,
    order: Dense,
    values: Dense,
    first: Dense,
    unit: int,
) -> list[Prepared]:
    """Add row `order[i]` of `values` to the slice `keys[i] - 1` times `unit` beyond `first`."""
    count, length = values.shape
    starts = (x.pointer // x.dtype.itemsize for x in (values, first))
    width = 1 if any(each % WIDTH for each in (length, unit, *starts)) else WIDTH
    wide = dtypes.widened(dtypes.promote(values.dtype, first.dtype))
    pieces, packs = -(-count // PIECE), length // width
    edges = scratch(launcher, (pieces, 2, length), wide)
    types = first.type, values.type, edges.type, keys.type, width, PIECE
    words = [x.pointer for x in (keys, order, values, edges, first)] + [count, packs, unit]
    blocks = -(-pieces * packs // ADD.threads)
    within, across = (ADD.bound(launcher, (*types, last), blocks, words) for last in (False, True))
    return [within, keeping(edges, across)]
