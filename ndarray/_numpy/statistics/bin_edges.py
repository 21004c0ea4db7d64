"""Chooses the edges of a histogram's bins. The device measures the data, and the host divides."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.counters import warn
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray._numpy.conversion import asarray
from ndarray._numpy.elementwise import diff
from ndarray._numpy.joining import stack
from ndarray._numpy.sorting.sort import sort
from ndarray._numpy.statistics.quantiles import percentile
from ndarray.errors import ArgumentError, DTypeError, ShapeError

Range = tuple[Any, Any]  # host scalars, whose types decide the dtype of the edges


def _on_host(value: Any) -> Any:
    value = value.to_numpy()[()] if type(value) is NDArray else value
    is_extended = isinstance(value, np.generic) and value.dtype.name in dtypes.EXTENDED
    return np.float32(value) if is_extended else value


def _checked(low: Any, high: Any) -> Range:
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ArgumentError(f"the range of a histogram must be finite, not [{low}, {high}]")
    if low > high:
        raise ArgumentError(f"the range of a histogram must ascend, and it is [{low}, {high}]")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def ranges_of(columns: Sequence[NDArray], given: Sequence[Any]) -> list[Range]:
    """The range of each column: that given, or else its extremes, all of which are read at once."""
    open_ended = [x for x, limits in zip(columns, given, strict=True) if limits is None and x.size]
    extremes = [end for x in open_ended for end in (x.min(), x.max())]
    measured = iter(stack(extremes).to_numpy().reshape(-1, 2) if extremes else ())
    ranges = []
    for x, limits in zip(columns, given, strict=True):
        if limits is None:
            limits = next(measured) if x.size else (0, 1)
        if len(limits) != 2:
            raise ArgumentError(f"a range must be a pair of numbers, not {limits}")
        ranges.append(_checked(*map(_on_host, limits)))
    return ranges


def bin_count(bins: Any) -> int:
    """A user's number of bins."""
    try:
        count = operator.index(bins)
    except TypeError:
        raise DTypeError(f"a number of bins must be an integer, not {bins!r}") from None
    if count < 1:
        raise ArgumentError(f"a number of bins must be positive, not {count}")
    return count


def holds_edges(bins: Any) -> bool:
    """Whether `bins` lists edges, rather than saying how many there should be."""
    return isinstance(bins, list | tuple) or bool(np.ndim(bins))


def given_edges(bins: Any, x: NDArray) -> NDArray:
    """A user's edges, on the device of `x`. They are checked where they are."""
    is_placed = type(bins) is NDArray or (
        isinstance(bins, list | tuple) and NDArray in map(type, bins)
    )
    edges: Any = as_operand(bins, x._storage.backend) if is_placed else dtypes.host_array(bins)
    if edges.ndim != 1:
        raise ShapeError(f"the edges of bins must be a vector, not of shape {edges.shape}")
    if (edges[:-1] > edges[1:]).any():
        raise ArgumentError(f"the edges of bins must not descend, and they are {edges}")
    return edges if is_placed else asarray(edges, device=x.device)


def even_edges(x: NDArray, limits: Range, count: int) -> NDArray:
    """The edges of `count` equal bins, in a float to which `x` and the limits promote."""
    kinds = [type(end) if type(end) in (int, float) else np.asarray(end).dtype for end in limits]
    dtype = dtypes.promote(x.dtype, *kinds)
    dtype = dtype if dtypes.kind(dtype) == "f" else dtypes.FLOAT64
    with np.errstate(all="ignore"):
        edges = dtypes.host_cast(np.linspace(*limits, count + 1), dtype)
    if not (edges[:-1] < edges[1:]).all():
        raise ArgumentError(
            f"too many bins: {dtype} cannot divide [{limits[0]}, {limits[1]}] into {count}"
        )
    return asarray(edges, device=x.device)


def _span(low: Any, high: Any) -> Any:
    """`high - low` in their own precision, but without overflow for integers."""
    is_whole = isinstance(low, int | np.integer) and isinstance(high, int | np.integer)
    return int(high) - int(low) if is_whole else high - low


def _freedman_diaconis(x: NDArray, spread: Any) -> Any:
    lower, upper = percentile(x, [25, 75]).to_numpy()
    return 2.0 * (upper - lower) * x.size ** (-1 / 3)


def _doane(x: NDArray, spread: Any) -> Any:
    n = x.size
    if n <= 2 or not spread:
        return 0
    skewness = _on_host((((x - x.mean()) / x.std()) ** 3).mean())
    error = np.sqrt(6.0 * (n - 2) / ((n + 1.0) * (n + 3)))
    return spread / (1.0 + np.log2(n) + np.log2(1.0 + abs(skewness) / error))


def _automatic(x: NDArray, spread: Any) -> Any:
    robust = max(_freedman_diaconis(x, spread), _WIDTHS["sqrt"](x, spread) / 2)
    return min(robust, _WIDTHS["sturges"](x, spread))


# Rules for the width of a bin, from the data and the distance between its extremes.
_WIDTHS: dict[str, Callable[[NDArray, Any], Any]] = {
    "auto": _automatic,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": lambda x, spread: spread / (2.0 * x.size ** (1 / 3)),
    "scott": lambda x, spread: (24 * math.pi**0.5 / x.size) ** (1 / 3) * _on_host(x.std()),
    "sqrt": lambda x, spread: spread / np.sqrt(x.size),
    "sturges": lambda x, spread: spread / (np.log2(x.size) + 1.0),
}


def _stone(x: NDArray, spread: Any, limits: Range) -> Any:
    """The width with the least cross-validated squared error, among all that are worth trying."""
    if not spread:
        return 0
    n, most = x.size, max(100, math.isqrt(x.size))
    ordered, squares = sort(x), []
    for count in range(1, most + 1):
        below = ordered.searchsorted(even_edges(x, limits, count)[:-1])
        squares.append(((diff(below, append=n) / n) ** 2).sum())
    widths = spread / np.arange(1, most + 1)
    best = 1 + int(((2 - (n + 1) * stack(squares)) / asarray(widths, device=x.device)).argmin())
    if best == most:
        warn(f"Stone's rule may want more than {most} bins", RuntimeWarning)
    return spread / best


def _estimated_count(x: NDArray, rule: str, limits: Range) -> int:
    if not x.size:
        return 1
    spread = _span(*map(_on_host, stack((x.min(), x.max())).to_numpy()))
    width = _stone(x, spread, limits) if rule == "stone" else _WIDTHS[rule](x, spread)
    if not width:
        return 1
    return math.ceil(_span(*limits) / (max(width, 1) if x.dtype.kind in "iu" else width))


def edges_for(x: NDArray, bins: Any, limits: Any, is_weighted: bool) -> NDArray:
    """The edges that `histogram` uses for these arguments."""
    if not isinstance(bins, str):
        if holds_edges(bins):
            return given_edges(bins, x)
        count = bin_count(bins)
        return even_edges(x, ranges_of([x], [limits])[0], count)
    if bins not in (*_WIDTHS, "stone"):
        raise ArgumentError(f"the rules for bins are {', '.join(_WIDTHS)} and stone, not {bins!r}")
    if is_weighted:
        raise DTypeError(f"the rule {bins!r} cannot choose bins for weighted data")
    ((low, high),) = ranges_of([x], [limits])
    inside = x.ravel() if limits is None else x[(x >= low) & (x <= high)]
    return even_edges(x, (low, high), _estimated_count(inside, bins, (low, high)))
