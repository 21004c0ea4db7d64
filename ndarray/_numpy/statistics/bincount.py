"""Counting how often each integer occurs."""

from __future__ import annotations

import operator
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.recording.indirect import numbered
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.opaque import MAX_TALLIED_BINS, MAX_WEIGHED_BINS, TALLY, WEIGH
from ndarray._ir.operations import OUTSIDE
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import ones, zeros
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.scattering import aligned, update_slices
from ndarray._numpy.indexing.selections import Selection
from ndarray._numpy.joining import stack
from ndarray.errors import ArgumentError, ShapeError

WEIGHED_TOGETHER, MAX_ROWS = 2048, 1024  # entries for a row of partial totals; and such rows


@traced
def tally(bins: NDArray, length: int, weights: NDArray | None = None) -> NDArray:
    """How often each of `range(length)` occurs in `bins`, or the sum of its weights.

    Other entries are ignored.
    """
    if weights is None and bins.size and 0 < length <= MAX_TALLIED_BINS:
        counts = empty_output(bins, (length,), dtypes.INT64)
        record(TALLY, bins, counts)
        return counts
    fits = weights is not None and weights.shape == bins.shape and weights.dtype == dtypes.FLOAT64
    if fits and bins.size and 0 < length <= MAX_WEIGHED_BINS:
        rows = min(-(-bins.size // max(WEIGHED_TOGETHER, length)), MAX_ROWS)
        totals = empty_output(bins, (rows, length), dtypes.FLOAT64)
        record(WEIGH, bins, weights, totals)
        return totals.sum(0)
    weights = ones((), dtypes.INT64, device=bins.device) if weights is None else weights
    totals = zeros(length, weights.dtype, device=bins.device)
    if length:
        bins = bins.astype(dtypes.INT64, copy=False)
        numbers = where((bins >= 0) & (bins < length), bins, OUTSIDE)
        selection = Selection(numbered(totals, numbers), 0, False)
        update_slices(ufuncs.add, selection, aligned(selection, weights))
    return totals


@routine
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> NDArray:
    """How often each integer from 0 to the largest occurs, or the sum of its weights.

    It waits for the device, since the result's shape depends on the data. It does not if `%`, `&`
    or `clip` has just put `x` below `minlength`. Weights add in another order than NumPy's.
    """
    backend = common_backend((x, weights))
    is_empty_list = isinstance(x, list | tuple) and not x
    x, length = (
        as_operand(x, backend, dtypes.INT64 if is_empty_list else None),
        operator.index(minlength),
    )
    if x.ndim != 1:
        raise ShapeError(f"bincount takes a vector, not an array of shape {x.shape}")
    dtypes.require_cast(x.dtype, dtypes.INT64, "same_kind", "the input of bincount")
    if length < 0:
        raise ArgumentError(f"minlength must not be negative, and it is {length}")
    if weights is not None:
        weights = as_operand(weights, backend)
        dtypes.require_cast(weights.dtype, dtypes.FLOAT64, "safe", "the weights")
        if weights.shape != x.shape:
            raise ShapeError(f"the weights have shape {weights.shape}, and the input {x.shape}")
        weights = weights.astype(dtypes.FLOAT64, copy=False)
    if not x.size:
        return zeros(length, dtypes.INT64, device=x.device)
    least, most = backend.range_of(x._storage, x.dtype) if x.dtype.kind in "iu" else (0, 1)
    if least < 0 or most >= length:
        least, most = stack([x.min(), x.max()]).tolist()
    if least < 0:
        raise ArgumentError(f"bincount takes no negative values, and the input has {least}")
    return tally(x, max(length, int(most) + 1), weights)
