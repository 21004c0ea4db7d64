"""Histograms: one fused kernel numbers each element's bin, and `tally` counts the numbers."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Layout, broadcast_strides, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.dispatch import routine
from ndarray._core.recording.elementwise import submit
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray._ir.operations import Operation
from ndarray._ir.signature import ShapedSignature, packer, shaped_signature
from ndarray._numpy.conversion import asarray
from ndarray._numpy.creation.arrays import zeros_like
from ndarray._numpy.elementwise import diff, where
from ndarray._numpy.joining import stack
from ndarray._numpy.shapes import atleast_1d
from ndarray._numpy.statistics.bin_edges import (
    bin_count,
    edges_for,
    given_edges,
    holds_edges,
    ranges_of,
)
from ndarray._numpy.statistics.bincount import tally
from ndarray._numpy.versions import DIGITIZE_REFUSES_NAN
from ndarray.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError


def _bin_of(edges: np.ndarray, x: np.ndarray, count: np.ndarray) -> np.ndarray:
    inside = (x >= edges[0]) & (x <= edges[count])
    return np.where(inside, np.searchsorted(edges[:count], x, "right") - 1, count)


_BIN_OF = Operation("bin_of", _bin_of, cost=48, is_indirect=True, header="elementwise/bins")
_SUMMED_AS = dict.fromkeys("biu", dtypes.INT64) | {"f": dtypes.FLOAT64, "c": dtypes.COMPLEX128}


@functools.lru_cache(1 << 8)
def _bin_signature(x: Layout, edges: DType) -> ShapedSignature:
    output, still = dense(x.shape, dtypes.INT32), (0,) * len(x.shape)
    return shaped_signature(
        _BIN_OF,
        (edges, edges, dtypes.INT32, dtypes.INT32),
        (False, False, True),
        x.shape,
        (dtypes.INT32, edges, x.dtype),
        [output.strides, still, broadcast_strides(x, x.shape)],
        output,
    )


def _bin_numbers(x: NDArray, edges: NDArray) -> NDArray:
    """The bin of each element, or the number of bins for one that is in none."""
    dtype = dtypes.widened(dtypes.promote(x.dtype, edges.dtype))
    if edges.dtype != dtype or edges._offset or not edges.flags.c_contiguous:
        edges = edges.astype(dtype)  # the search reads from the start of a storage
    result = new_array(x._storage.backend, dense(x.shape, dtypes.INT32))
    count = packer(dtypes.INT32)(len(edges) - 1)
    submit(_bin_signature(x._layout, dtype), result, 0, (edges, x), (count,))
    return result


def _real(x: NDArray) -> NDArray:
    if x.dtype.kind == "c":
        raise UnsupportedError(f"a histogram needs real numbers, not {x.dtype}")
    return x.astype(dtypes.UINT8) if x.dtype == dtypes.BOOL else x


def _weights(weights: Any, x: NDArray) -> NDArray | None:
    if weights is None:
        return None
    weights = as_operand(weights, x._storage.backend)
    if weights.shape != x.shape:
        raise ShapeError(f"the weights have shape {weights.shape}, but the data has {x.shape}")
    return weights.ravel()


def _cell_numbers(columns: list[NDArray], edges: list[NDArray]) -> NDArray:
    """As `_bin_numbers` for a grid, flattened, and in the narrowest dtype: it goes to memory."""
    cells, size = _bin_numbers(columns[0], edges[0]), len(edges[0]) - 1
    for column, own in zip(columns[1:], edges[1:], strict=True):
        bins, count = _bin_numbers(column, own), len(own) - 1
        size *= count
        cells = cells if size < 1 << 30 else cells.astype(dtypes.INT64)
        cells = where(bins == count, size, cells * count + bins)
    return cells.astype(np.min_scalar_type(size) if size < 1 << 16 else cells.dtype).ravel()


def _totals(columns: list[NDArray], edges: list[NDArray], weights: NDArray | None) -> NDArray:
    """The count or the weight in each cell of a grid, which has an axis for each column."""
    shape = [max(len(each) - 1, 0) for each in edges]
    if 0 in shape:
        return zeros_like(edges[0], dtypes.INT64, shape=shape)
    if weights is not None:
        weights = weights.astype(_SUMMED_AS[dtypes.kind(weights.dtype)], copy=False)
    return tally(_cell_numbers(columns, edges), math.prod(shape), weights).reshape(shape)


@routine
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> NDArray:
    """The edges of the bins that `histogram` would use."""
    a = _real(as_operand(a, common_backend((a, bins, weights))))
    return edges_for(a, bins, range, _weights(weights, a) is not None)


@routine
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[NDArray, NDArray]:
    """The count, weight or density in each bin, and the edges. Only the last bin is closed.

    Complex numbers raise UnsupportedError.
    """
    a = _real(as_operand(a, common_backend((a, bins, weights))))
    weights = _weights(weights, a)
    edges = edges_for(a, bins, range, weights is not None)
    totals = _totals([a], [edges], weights)
    totals = totals if weights is None else totals.astype(weights.dtype, copy=False)
    if density:
        totals = totals / diff(edges).astype(dtypes.FLOAT64) / totals.sum()
    return totals, edges


def _columns(sample: Any, weights: Any) -> list[NDArray]:
    """The coordinates along each axis, in one dtype."""
    if isinstance(sample, list | tuple) and sample and all(map(holds_edges, sample)):
        backend = common_backend((*sample, weights))
        columns = [as_operand(each, backend) for each in sample]
    else:
        points = atleast_1d(as_operand(sample, common_backend((sample, weights))))
        columns = [points] if points.ndim == 1 else list(points.T)
    shapes = [column.shape for column in columns]
    if len(set(shapes)) != 1 or len(shapes[0]) != 1:
        raise ShapeError(f"the coordinates must be vectors of one length, not of shapes {shapes}")
    dtype = dtypes.promote(*(column.dtype for column in columns))
    return [_real(column.astype(dtype, copy=False)) for column in columns]


def _grid(columns: list[NDArray], bins: Any, limits: Any) -> list[NDArray]:
    """The edges along each axis."""
    bins = list(bins) if holds_edges(bins) else [bins] * len(columns)
    limits = [None] * len(columns) if limits is None else limits
    if not len(bins) == len(limits) == len(columns):
        raise ShapeError(
            f"bins and range need an entry for each of {len(columns)} dimensions, "
            f"and they have {len(bins)} and {len(limits)}"
        )
    counts = {axis: bin_count(each) for axis, each in enumerate(bins) if not holds_edges(each)}
    ranges = iter(ranges_of([columns[axis] for axis in counts], [limits[axis] for axis in counts]))
    return [
        asarray(np.linspace(*next(ranges), counts[axis] + 1), device=x.device)
        if axis in counts
        else given_edges(bins[axis], x)
        for axis, x in enumerate(columns)
    ]


@routine
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[NDArray, list[NDArray]]:
    """The histogram of points, given as rows or as a list of coordinates, and its edges."""
    columns = _columns(sample, weights)
    weights = _weights(weights, columns[0])
    if weights is not None:
        weights = weights.astype(dtypes.FLOAT64, casting="safe", copy=False)
    edges = _grid(columns, bins, range)
    result = totals = _totals(columns, edges, weights).astype(dtypes.FLOAT64, copy=False)
    if density:
        for axis, each in enumerate(edges, 1):
            result = result / diff(each)[(..., *[None] * (len(edges) - axis))]
        result = result / totals.sum()
    return result, edges


@routine
def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
) -> tuple[NDArray, NDArray, NDArray]:
    """The histogram of the points (`x`, `y`), and its edges along each axis."""
    if holds_edges(bins) and len(bins) > 2:
        bins = [bins, bins]
    totals, (x_edges, y_edges) = histogramdd([x, y], bins, range, density, weights)
    return totals, x_edges, y_edges


@routine
def digitize(x: Any, bins: Any, right: bool = False) -> NDArray:
    """The index of each element's bin, where the edges `bins` either ascend or descend."""
    x, edges = as_operands((x, bins))
    if x.dtype.kind == "c" or edges.dtype.kind == "c":
        raise DTypeError(f"digitize needs real numbers, not {x.dtype} and {edges.dtype}")
    if edges.ndim != 1:
        raise ShapeError(f"the edges of bins must be a vector, not of shape {edges.shape}")
    known = bins if isinstance(bins, np.ndarray) else edges
    # The first pair that differs sets the direction, and one with a NaN descends.
    before, after = known[:-1], known[1:]
    differs = before != after
    is_first = differs & (differs.cumsum() == 1)
    rises, drops = before < after, before > after
    if DIGITIZE_REFUSES_NAN:  # a pair with one then goes both ways
        rises, drops = ~(before >= after), ~(before <= after)
    turns = (is_first & ~(before < after)).any(), rises.any(), drops.any()
    falls, has_rise, has_fall = stack(turns).tolist() if known is edges else turns
    if has_rise if falls else has_fall:
        raise ArgumentError(f"the edges of bins must ascend or descend, and they are {known}")
    side = "left" if right else "right"
    return len(edges) - edges[::-1].searchsorted(x, side) if falls else edges.searchsorted(x, side)
