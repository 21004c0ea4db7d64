"""Weighted averages, covariances and correlations."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import Ints, as_axes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import empty_like, full_like
from ndarray._numpy.joining import concatenate, stack
from ndarray._numpy.math.reductions import element_count
from ndarray._numpy.shapes import atleast_2d, broadcast_to
from ndarray.errors import ArgumentError, DTypeError, Error, ShapeError


class ZeroWeightError(Error, ZeroDivisionError):
    """Weights add up to zero."""


class WeightShapeError(ShapeError, RuntimeError):
    """The weights of a covariance do not match its observations."""


def aligned_weights(weights: Any, a: NDArray, axis: Any) -> NDArray:
    """`weights`, given for each element or along `axis`, in a shape that broadcasts against `a`."""
    weights = as_operand(weights, a._storage.backend)
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise DTypeError(f"weights of shape {weights.shape} for an array of {a.shape} need an axis")
    axes = as_axes(axis, a.ndim)
    if weights.shape != tuple([a.shape[each] for each in axes]):
        raise ShapeError(f"weights of shape {weights.shape} do not fit axes {axes} of {a.shape}")
    in_order = weights.transpose(sorted(range(len(axes)), key=axes.__getitem__))
    return in_order.reshape([n if each in axes else 1 for each, n in enumerate(a.shape)])


def _weighted_mean(a: NDArray, weights: NDArray, axes: Ints, keepdims: bool) -> tuple[NDArray, ...]:
    least = dtypes.FLOAT64 if a.dtype.kind in "biu" else a.dtype
    dtype = dtypes.promote(least, weights.dtype)
    total = weights.sum(axes, dtype, keepdims=keepdims)
    return ufuncs.multiply(a, weights, dtype=dtype).sum(axes, keepdims=keepdims) / total, total


@overload
def average(
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: Literal[False] = False,
    *,
    keepdims: bool = False,
) -> NDArray: ...
@overload
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any: ...
@routine
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The weighted mean over the given axes; with `returned`, also the sum of the weights."""
    a = as_operand(a, common_backend((a, weights)))
    axes = as_axes(axis, a.ndim)
    if weights is None:
        result = a.mean(axes, keepdims=keepdims)
        total: Any = element_count(a, axes)
    else:
        result, total = _weighted_mean(a, aligned_weights(weights, a, axis), axes, keepdims)
        if not total.all():
            raise ZeroWeightError(f"the weights add up to zero along axes {axes} of {a.shape}")
    if not returned:
        return result
    totals = full_like(result, total)
    return result, totals if totals.ndim else totals[()]


def _variables(m: NDArray, transposes: bool) -> NDArray:
    if m.ndim > 2:
        raise ShapeError(f"observations must have at most two axes, not the shape {m.shape}")
    return atleast_2d(m).T if transposes else atleast_2d(m)


def _per_observation(weights: Any, name: str, rows: NDArray) -> NDArray:
    values = as_operand(1.0 if weights is None else weights, rows._storage.backend)
    if weights is not None and values.shape != rows.shape[1:]:
        raise WeightShapeError(
            f"{name} must hold one weight for each of {rows.shape[1]} observations, "
            f"and its shape is {values.shape}"
        )
    return broadcast_to(values.astype(dtypes.FLOAT64, copy=False), rows.shape[1:])


def _require_valid(counts: NDArray, importance: NDArray, total: NDArray) -> None:
    is_negative = (counts < 0) | (importance < 0)
    flags = stack(((counts != ufuncs.rint(counts)).any(), is_negative.any(), total == 0))
    has_fraction, has_negative, is_zero = flags.tolist()
    if has_fraction:
        raise DTypeError("fweights count observations, so they must be whole numbers")
    if has_negative:
        raise ArgumentError("fweights and aweights must not be negative")
    if is_zero:
        raise ZeroWeightError("the weights of the observations add up to zero")


@routine
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> NDArray:
    """The covariances of the variables in `m` and `y`: their rows, or else their columns."""
    if ddof is not None and ddof != int(ddof):
        raise ArgumentError(f"ddof must be a whole number, not {ddof}")
    ddof = int(not bias if ddof is None else ddof)
    backend = common_backend((m, y, fweights, aweights))
    m = as_operand(m, backend)
    parts = [_variables(m, not rowvar and m.ndim != 1)]
    if y is not None:
        y = as_operand(y, backend)
        parts.append(_variables(y, not rowvar and y.ndim == 2 and len(y) != 1))
    if not len(parts[0]):
        return empty_like(m, dtypes.FLOAT64, shape=(0, 0))
    if dtype is None:
        dtype = dtypes.promote(*(part.dtype for part in parts), dtypes.FLOAT64)
    parts = [part.astype(dtype, copy=False) for part in parts]
    rows = parts[0] if y is None else concatenate(parts)
    if dtypes.kind(rows.dtype) not in "fc":
        raise DTypeError(f"a covariance needs a floating-point dtype, not {rows.dtype}")
    if fweights is None and aweights is None:
        centred = weighted = rows - rows.mean(1, keepdims=True)
        freedom = rows.shape[1] - ddof
        scale: Any = np.float64(1 / freedom if freedom > 0 else np.inf)
    else:
        counts = _per_observation(fweights, "fweights", rows)
        importance = _per_observation(aweights, "aweights", rows)
        weights = counts * importance
        total = weights.sum()
        _require_valid(counts, importance, total)
        centred = (rows - _weighted_mean(rows, weights[None], (1,), True)[0]).astype(dtype)
        weighted = centred * weights
        scale = 1 / ufuncs.maximum(total - ddof * (weights * importance).sum() / total, 0)
    result = centred @ (weighted.conj() if rows.dtype.kind == "c" else weighted).T
    result *= scale
    return result.squeeze()


@routine
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> NDArray:
    """Pearson's correlations of the variables in `x` and `y`: their rows, or else their columns."""
    covariances = cov(x, y, rowvar, dtype=dtype)
    if not covariances.ndim:
        return covariances / covariances
    spreads = ufuncs.sqrt(covariances.diagonal().real)
    result = covariances / spreads[:, None] / spreads
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        part[...] = part.clip(-1, 1)  # rounding may have gone beyond
    return result
