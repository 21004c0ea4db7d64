"""Distances between all pairs, as a matrix or condensed to its upper triangle."""

from __future__ import annotations

import math
from typing import Any

from ndarray._base.dtypes import FLOAT64
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, zeros
from ndarray._numpy.elementwise import where
from ndarray.errors import ArgumentError, ShapeError
from ndarray.scipy._fallback import device_version
from ndarray.scipy._windows import fuses, in_slabs
from ndarray.scipy.spatial._metrics import prepared


def _points(out: Any, *given: Any) -> list[NDArray]:
    points = [as_operand(each, common_backend((*given, out))) for each in given]
    if any(each.ndim != 2 or each.shape[1] != points[0].shape[-1] for each in points):
        shapes = " and ".join(str(each.shape) for each in points)
        raise ShapeError(f"points must be the rows of matrices of one width, unlike {shapes}")
    return points


def _delivered(result: NDArray, out: Any) -> Any:
    if out is None:
        return result
    if (out.shape, out.dtype) != (result.shape, FLOAT64):
        raise ShapeError(f"out must be {result.shape} of float64, not {out.shape} of {out.dtype}")
    out[...] = result
    return out


def _row_starts(rows: NDArray, count: int) -> NDArray:
    """Where the pairs of each of `count` points with the later ones begin."""
    return rows * (2 * count - 1 - rows) >> 1


def _pairs(count: int, like: NDArray) -> tuple[NDArray, NDArray]:
    """The row and the column of each element above the diagonal, in C order."""
    total = math.comb(count, 2)
    at = arange(total, device=like.device)
    # Counted from the end the rows have 1, 2, 3 ... pairs, and a root inverts their sum.
    rows = count - 2 - ((ufuncs.sqrt(8.0 * (total - 1 - at) + 1) - 1) * 0.5).astype(at.dtype)
    return rows, at - _row_starts(rows, count) + rows + 1


@device_version
def cdist(
    XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any
) -> NDArray:
    """The distance from each row of `XA` to each row of `XB`."""
    measure, (a, b) = prepared(metric, _points(out, XA, XB), kwargs)
    result = in_slabs(lambda rows: measure(a[rows, None], b), len(a), 0 if fuses(a) else b.size)
    return _delivered(result, out)


@device_version
def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> NDArray:
    """The distance from each row of `X` to each later one, as a vector."""
    measure, (x,) = prepared(metric, _points(out, X), kwargs)
    pairs = _pairs(len(x), x)

    def compute(some: slice) -> NDArray:
        return measure(*(x.take(each[some], 0, mode="clip") for each in pairs))

    return _delivered(in_slabs(compute, len(pairs[0]), 0 if fuses(x) else x.shape[1]), out)


@device_version
def squareform(X: Any, force: str = "no", checks: bool = True) -> NDArray:
    """A symmetric matrix of distances from its condensed vector, or the reverse."""
    x = as_operand(X)
    ranks = {"tomatrix": [1], "tovector": [2]}.get(force.lower(), [1, 2])
    if x.ndim not in ranks or len(set(x.shape)) > 1:
        raise ShapeError(f"with force={force!r} the shape cannot be {x.shape}")
    if x.ndim == 2:
        if checks and ((x != x.T).any() | x.diagonal().any()):
            raise ArgumentError("a matrix of distances must be symmetric, with a diagonal of zeros")
        return x[_pairs(len(x), x)]
    count = math.isqrt(2 * x.size) + 1
    if math.comb(count, 2) != x.size:
        raise ShapeError(f"no number of points has {x.size} pairs")
    if not x.size:
        return zeros((1, 1), x.dtype, device=x.device)
    at = arange(count, device=x.device)
    low, high = ufuncs.minimum(at[:, None], at), ufuncs.maximum(at[:, None], at)
    values = x.take(_row_starts(low, count) + high - low - 1, mode="clip")
    return where(low == high, x.dtype.type(0), values)
