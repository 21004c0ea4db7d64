"""Metrics, as reductions over the last axis of two arrays of points that broadcast together."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

from ndarray import linalg
from ndarray._base.dtypes import FLOAT64
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray._numpy import ufuncs
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate
from ndarray.errors import ArgumentError, ShapeError, UnsupportedError

Metric = Callable[..., NDArray]


def _total(terms: NDArray, w: Any) -> NDArray:
    return (terms if w is None else terms * w).sum(-1, FLOAT64)


def _sqeuclidean(u: NDArray, v: NDArray, w: Any = None) -> NDArray:
    return _total(ufuncs.square(u - v), w)


def _euclidean(u: NDArray, v: NDArray, w: Any = None) -> NDArray:
    return ufuncs.sqrt(_sqeuclidean(u, v, w))


def _cityblock(u: NDArray, v: NDArray, w: Any = None) -> NDArray:
    return _total(abs(u - v), w)


def _chebyshev(u: NDArray, v: NDArray, w: Any = None) -> NDArray:
    gaps = ufuncs.fmax(abs(u - v), 0)  # as in SciPy, a NaN counts for nothing
    return (gaps if w is None else where(w > 0, gaps, 0)).max(-1)


def _minkowski(u: NDArray, v: NDArray, p: float = 2, w: Any = None) -> NDArray:
    if not p > 0:
        raise UnsupportedError(f"p={p}")
    if plain := {1: _cityblock, 2: _euclidean, math.inf: _chebyshev}.get(p):
        return plain(u, v, w)
    return _total(abs(u - v) ** p, w) ** (1 / p)


def _canberra(u: NDArray, v: NDArray, w: Any = None) -> NDArray:
    sizes = abs(u) + abs(v)
    return _total(abs(u - v) / (sizes + (sizes == 0)), w)


def _braycurtis(u: NDArray, v: NDArray, w: Any = None) -> NDArray:
    return _cityblock(u, v, w) / _total(abs(u + v), w)


def _hamming(u: NDArray, v: NDArray, w: Any = None) -> NDArray:
    return _total(u != v, w) / (u.shape[-1] if w is None else w.sum())


def _jaccard(u: NDArray, v: NDArray, w: Any = None) -> NDArray:
    either = _total((u != 0) | (v != 0), w)
    return _total((u != 0) ^ (v != 0), w) / (either + (either == 0))


def _cosine(u: NDArray, v: NDArray) -> NDArray:
    """Of points that `prepared` has made of length 1."""
    return 1 - (u * v).sum(-1).clip(-1, 1)


def _seuclidean(u: NDArray, v: NDArray, V: NDArray) -> NDArray:
    return _euclidean(u, v, 1 / V)


METRICS: dict[str, Metric] = {
    "braycurtis": _braycurtis,
    "canberra": _canberra,
    "chebyshev": _chebyshev,
    "cityblock": _cityblock,
    "correlation": _cosine,
    "cosine": _cosine,
    "euclidean": _euclidean,
    "hamming": _hamming,
    "jaccard": _jaccard,
    "minkowski": _minkowski,
    "seuclidean": _seuclidean,
    "sqeuclidean": _sqeuclidean,
}


def prepared(
    name: Any, points: list[NDArray], options: dict[str, Any]
) -> tuple[Metric, list[NDArray]]:
    """The metric with its options, and the points as it takes them."""
    if not isinstance(name, str) or name not in METRICS:
        raise UnsupportedError(f"the metric {name!r}")
    options = {key: value for key, value in options.items() if value is not None}
    if unknown := options.keys() - list(inspect.signature(METRICS[name]).parameters)[2:]:
        raise UnsupportedError(f"the metric {name!r} and {', '.join(sorted(unknown))}")
    if any(each.dtype.kind == "c" or not each.shape[1] for each in points):
        raise UnsupportedError("points that are complex or have no coordinates")
    points = [each.astype(FLOAT64, copy=False) for each in points]
    for key in options.keys() & {"w", "V"}:
        vector = options[key] = as_operand(options[key], points[0]._storage.backend).astype(FLOAT64)
        if vector.shape != points[0].shape[1:]:
            raise ShapeError(f"{key} must have the shape {points[0].shape[1:]}, not {vector.shape}")
        if key == "w" and (vector < 0).any():
            raise ArgumentError("the weights w cannot be negative")
    if name == "seuclidean" and "V" not in options:
        options["V"] = concatenate(points).var(0, ddof=1)
    if name == "correlation":
        points = [each - each.mean(1, keepdims=True) for each in points]
    if METRICS[name] is _cosine:
        points = [each / linalg.norm(each, axis=1, keepdims=True) for each in points]
    return functools.partial(METRICS[name], **options), points
