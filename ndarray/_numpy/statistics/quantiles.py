"""Medians and quantiles, which select the few ranks that they need and sort nothing themselves."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import Ints, as_axes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy import ufuncs
from ndarray._numpy.conversion import asarray
from ndarray._numpy.creation.arrays import arange, full_like
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.functions import take_along_axis
from ndarray._numpy.math.nan_reductions import can_be_nan, count_true, nanmean
from ndarray._numpy.math.reductions import element_count
from ndarray._numpy.shapes import broadcast_to, moveaxis
from ndarray._numpy.sorting.sort import MAX_SELECTED, MIN_SELECTED_LENGTH, kth_smallest, sort
from ndarray._numpy.statistics.covariance import aligned_weights
from ndarray._numpy.ufuncs import deliver
from ndarray.errors import ArgumentError, DTypeError, IndexingError, ShapeError


class Method(NamedTuple):
    """How to find the quantile `q` of `n` sorted values.

    `place` is a position among them. `share` turns its fraction into the weight of the next value;
    a method without one picks a single value. NumPy's functions serve in both, so that they run on
    the host when `n` and `q` are there, and on the device otherwise.
    """

    place: Callable[[Any, Any], Any]
    share: Callable[[Any], Any] | None = None


def _continuous(alpha: float, beta: float) -> Method:
    """One of Hyndman and Fan's plotting positions."""
    return Method(lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1, lambda part: part)


def _closest(n: Any, q: Any) -> Any:
    place = n * q - 1 - 0.5
    return np.ceil(place) + (place % 2 == 0)  # a tie goes to the even rank, counting from 1


_METHODS = {
    "inverted_cdf": Method(lambda n, q: np.ceil(n * q - 1)),
    "averaged_inverted_cdf": Method(lambda n, q: n * q - 1, lambda part: np.where(part, 1.0, 0.5)),
    "closest_observation": Method(_closest),
    "interpolated_inverted_cdf": _continuous(0, 1),
    "hazen": _continuous(0.5, 0.5),
    "weibull": _continuous(0, 0),
    "linear": Method(lambda n, q: (n - 1) * q, lambda part: part),
    "median_unbiased": _continuous(1 / 3, 1 / 3),
    "normal_unbiased": _continuous(3 / 8, 3 / 8),
    "lower": Method(lambda n, q: np.floor((n - 1) * q)),
    "higher": Method(lambda n, q: np.ceil((n - 1) * q)),
    "midpoint": Method(
        lambda n, q: 0.5 * (np.floor((n - 1) * q) + np.ceil((n - 1) * q)), lambda part: part
    ),
    "nearest": Method(lambda n, q: np.rint((n - 1) * q)),
}


def _rows(a: NDArray, axes: Ints) -> NDArray:
    """A matrix with a row for each result."""
    kept = [n for axis, n in enumerate(a.shape) if axis not in axes]
    last = moveaxis(a, sorted(axes), range(len(kept), a.ndim))
    return last.reshape(math.prod(kept), element_count(a, axes))


def _shaped(values: NDArray, front: Ints, a: NDArray, axes: Ints, keepdims: bool) -> NDArray:
    kept = [1 if x in axes else n for x, n in enumerate(a.shape) if keepdims or x not in axes]
    result = asarray(values, order="C").reshape((*front, *kept))
    return result if result.ndim or keepdims else result[()]


def _beside(values: Any, rows: NDArray, dtype: dtypes.DType) -> NDArray:
    """A matrix on the device of `rows`. A lone number travels with an instruction."""
    if type(values) is not NDArray and values.size == 1:
        return full_like(rows, dtypes.host_cast(values, dtype)[0, 0], dtype, shape=(1, 1))
    return asarray(values, dtype, device=rows.device)


def _ranked(rows: NDArray, ranks: NDArray) -> NDArray:
    if rows.dtype.kind == "c":
        return take_along_axis(sort(rows), ranks, 1)
    return kth_smallest(rows, ranks)


def _neighbours(rows: NDArray, below: NDArray, last: Any) -> tuple[NDArray, NDArray]:
    """The values at the ranks `below` and `below + 1`, each of which is kept from 0 to `last`."""
    count, kind = below.shape[1], dtypes.kind(rows.dtype)
    if kind in "bc" or 2 * count > MAX_SELECTED or rows.shape[1] < MIN_SELECTED_LENGTH:
        ranks = below[:, None] + arange(2, device=rows.device)[:, None]
        values = _ranked(rows, ranks.reshape(len(below), 2 * count).clip(0, last))
        return values[:, :count], values[:, count:]
    # Selecting a rank takes a pass for each byte of an element. Its successor takes only one.
    low = kth_smallest(rows, below.clip(0, last))
    elements, bound = rows[:, None], low[..., None]
    repeats = count_true(elements <= bound, (2,), False) > (below + 1).clip(0, last)
    largest = math.inf if kind == "f" else np.iinfo(rows.dtype).max
    return low, where(repeats, low, where(elements > bound, elements, largest).min(2))


def _with_nan(values: NDArray, rows: NDArray) -> NDArray:
    """`values`, or NaN for the rows that hold one."""
    if not can_be_nan(rows):
        return values
    return where(ufuncs.isnan(rows).any(1, keepdims=True), math.nan, values)


def _median(a: NDArray, axis: Any, out: Any, keepdims: bool, skips_nan: bool) -> NDArray:
    axes = as_axes(axis, a.ndim)
    if not a.size:
        return a.mean(axes, None, out, keepdims)
    rows = _rows(a, axes)
    dtype = dtypes.FLOAT64 if a.dtype.kind in "biu" else a.dtype
    skips_nan = skips_nan and can_be_nan(a)
    if skips_nan:
        count = count_true(rows == rows, (1,), True).astype(dtypes.INT64)
    else:
        count = full_like(rows, rows.shape[1], dtypes.INT64, shape=(1, 1))
    if rows.shape[1] % 2 and not skips_nan:
        result = _ranked(rows, count // 2)
    else:
        low, high = _neighbours(rows, (count - 1) // 2, ufuncs.maximum(count - 1, 0))
        result = where(count % 2 == 1, low, ufuncs.add(low, high, dtype=dtypes.widened(dtype)) / 2)
    result = (result if skips_nan else _with_nan(result, rows)).astype(dtype, copy=False)
    return deliver(_shaped(result, (), a, axes, keepdims), out, "unsafe")


@routine
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> NDArray:
    """The middle value over the given axes, or the mean of the middle two; NaN if there is one."""
    return _median(as_operand(a), axis, out, keepdims, skips_nan=False)


@routine
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> NDArray:
    """The median of the elements that are not NaN; NaN if there are none."""
    return _median(as_operand(a), axis, out, keepdims, skips_nan=True)


def _unweighted(rows: NDArray, q: Any, method: str, is_weak: bool, skips_nan: bool) -> NDArray:
    """A row of quantiles for each row, given a row `q`."""
    count: Any = rows.shape[1]
    last, (locate, share) = count - 1, _METHODS[method]
    if skips_nan:
        present = count_true(rows == rows, (1,), True)
        q = _beside(q, rows, q.dtype)
        count, last = present.astype(q.dtype), ufuncs.maximum(present - 1, 0)
    with np.errstate(all="ignore"):
        place = locate(count, q)
        below = np.floor(place)
        lower = _beside(below, rows, dtypes.INT64)
        if share is None or (method == "linear" and q.dtype.kind == "i"):
            return kth_smallest(rows, lower.clip(0, last))
        near = share(place - below).astype(place.dtype)
    low, high = _neighbours(rows, lower, last)
    dtype = dtypes.promote(rows.dtype, float if is_weak else near.dtype)
    near, gap = _beside(near, rows, near.dtype), high - low
    # Measuring from the nearer value keeps the results in order, and exact at both ends.
    return where(near >= 0.5, high - gap * (1 - near).astype(dtype), low + gap * near.astype(dtype))


def _weighted(rows: NDArray, q: Any, weights: NDArray, skips_nan: bool) -> NDArray:
    """As `_unweighted`: the first value at which the share of the weight reaches each of `q`."""
    order = rows.argsort(1)
    values = take_along_axis(rows, order, 1)
    masses = take_along_axis(weights, order, 1).astype(dtypes.FLOAT64, casting="same_kind")
    if skips_nan:
        masses = where(values == values, masses, 0)
    # A parallel sum may round either way between neighbours. It must never fall, nor rise at a
    # value without weight.
    reached = ufuncs.maximum.accumulate(where(masses == 0, 0, masses.cumsum(1)), 1)
    total = reached[:, -1:]
    is_usable = (total > 0) & (total < math.inf)
    if skips_nan:
        is_usable |= ufuncs.isnan(values[:, :1])
    if not (weights >= 0).all() & is_usable.all():
        raise ArgumentError("weights must be finite and not negative, and not all zero in a slice")
    q = _beside(q, rows, q.dtype if dtypes.kind(q.dtype) == "f" else dtypes.FLOAT64)
    shares = (reached / total).astype(q.dtype)
    shares = where(shares == 0, -1, shares)  # so that even the quantile 0 has some weight
    ranks = shares[0].searchsorted(q) if len(rows) == 1 else (shares[:, None] < q[..., None]).sum(2)
    return take_along_axis(values, ufuncs.minimum(ranks, rows.shape[1] - 1), 1)


def _fractions(q: Any, whole: int, a: NDArray) -> Any:
    """`q` as parts of 1. It stays on the host if it is there."""
    is_placed = type(q) is NDArray or (
        isinstance(q, list | tuple) and any(type(each) is NDArray for each in q)
    )
    given = as_operand(q, a._storage.backend) if is_placed else dtypes.host_array(q)
    if given.dtype.kind == "c" or a.dtype.kind == "c":
        raise DTypeError(f"quantiles need real numbers, not {a.dtype} with q of {given.dtype}")
    if given.ndim > 2:
        raise ShapeError(f"q must have at most two axes, not the shape {given.shape}")
    if not ((given >= 0) & (given <= whole)).all():
        raise ArgumentError(f"q must be in the range [0, {whole}], and it is {q}")
    if whole != 1:
        return given / whole
    return given.astype(dtypes.INT64) if given.dtype.kind in "biu" else given


def _quantile(
    a: Any,
    q: Any,
    axis: Any,
    out: Any,
    method: str,
    keepdims: bool,
    weights: Any,
    *,
    whole: int,
    skips_nan: bool,
) -> NDArray:
    a = as_operand(a, common_backend((a, q, weights)))
    fractions, axes = _fractions(q, whole, a), as_axes(axis, a.ndim)
    if method not in _METHODS:
        raise ArgumentError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
    if weights is not None and method != "inverted_cdf":
        raise ArgumentError(f"only the method 'inverted_cdf' takes weights, not {method!r}")
    if skips_nan and not a.size:
        return nanmean(a, axes, None, out, keepdims)
    if not element_count(a, axes):
        raise IndexingError(f"a quantile needs elements, and axes {axes} of {a.shape} hold none")
    rows, row = _rows(a, axes), fractions.reshape(1, fractions.size)
    casting = "same_kind" if _METHODS[method].share and not skips_nan else "unsafe"
    skips_nan = skips_nan and can_be_nan(a)
    if weights is None:
        result = _unweighted(rows, row, method, type(q) in (int, float), skips_nan)
    else:
        weights = _rows(broadcast_to(aligned_weights(weights, a, axis), a.shape), axes)
        result = _weighted(rows, row, weights, skips_nan)
    result = result if skips_nan else _with_nan(result, rows)
    return deliver(_shaped(result.T, fractions.shape, a, axes, keepdims), out, casting)


@routine
def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> NDArray:
    """The values below which the fractions `q` of the elements lie; NaN if there is one."""
    return _quantile(a, q, axis, out, method, keepdims, weights, whole=1, skips_nan=False)


@routine
def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> NDArray:
    """As `quantile`, with `q` in hundredths."""
    return _quantile(a, q, axis, out, method, keepdims, weights, whole=100, skips_nan=False)


@routine
def nanquantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> NDArray:
    """The quantiles of the elements that are not NaN; NaN if there are none."""
    return _quantile(a, q, axis, out, method, keepdims, weights, whole=1, skips_nan=True)


@routine
def nanpercentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> NDArray:
    """As `nanquantile`, with `q` in hundredths."""
    return _quantile(a, q, axis, out, method, keepdims, weights, whole=100, skips_nan=True)
