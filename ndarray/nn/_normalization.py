"""Softmax and the norms. Written in ordinary operations, each is one kernel with what feeds it."""

from __future__ import annotations

import math
from typing import Any

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import as_axes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, needs_gradient, rule_for
from ndarray._core.recording.elementwise import apply
from ndarray._core.recording.opaque import empty_output, record
from ndarray._ir.activations import QUICK_EXP
from ndarray._ir.opaque import NORM_BACKWARD
from ndarray._numpy import ufuncs
from ndarray.errors import ArgumentError, ShapeError
from ndarray.nn._gradients import floats, widen

ROWS_PER_PARTIAL, MAX_PARTIALS = 16, 1024  # of the sums that give a norm's weight its gradient


def exp_for(dtype: DType, x: NDArray) -> NDArray:
    """`exp(x)`, to the precision that a result of `dtype` needs."""
    return apply(QUICK_EXP, (x,)) if dtypes.is_narrow(dtype) else ufuncs.exp(x)


def _shifted(x: NDArray, axis: Any) -> NDArray:
    wide = widen(x)
    return wide - wide.max(as_axes(axis, x.ndim), keepdims=True) if x.size else wide


@differentiable("x")
def softmax(x: Any, axis: Any = -1) -> NDArray:
    """`exp(x)` over its sum along `axis`. A row of only `-inf` gives NaN, as that formula does.

    Parameters
    ----------
    x : array
        Floats, of any shape.
    axis : int or tuple of int
        Where the probabilities sum to 1.

    Raises
    ------
    DTypeError
        If `x` is not of floats.
    AxisError
        If it has no such axis.

    Examples
    --------
    >>> nd.nn.softmax([1000.0, 1000.0, -nd.inf]).tolist()
    [0.5, 0.5, 0.0]
    """
    x = floats(x, "the input of softmax")
    weights = exp_for(x.dtype, _shifted(x, axis))
    return (weights * ufuncs.reciprocal(weights.sum(axis, keepdims=True))).astype(
        x.dtype, copy=False
    )


@rule_for(softmax)
def _softmax(x: Any, axis: Any = -1) -> Recorded:
    out = softmax(x, axis)

    def backward(grad: NDArray) -> list[NDArray]:
        y, grad = widen(out), widen(grad)
        return [(y * (grad - (grad * y).sum(axis, keepdims=True))).astype(out.dtype, copy=False)]

    return Recorded(out, backward, [out])


@differentiable("x")
def log_softmax(x: Any, axis: Any = -1) -> NDArray:
    """The logarithm of `softmax`, which does not underflow.

    Parameters
    ----------
    x : array
        Floats, of any shape.
    axis : int or tuple of int
        Where the probabilities sum to 1.

    Raises
    ------
    DTypeError
        If `x` is not of floats.
    AxisError
        If it has no such axis.

    Examples
    --------
    >>> nd.nn.log_softmax([0.0, -1000.0]).tolist()
    [0.0, -1000.0]
    """
    x = floats(x, "the input of log_softmax")
    shifted = _shifted(x, axis)
    total = exp_for(x.dtype, shifted).sum(axis, keepdims=True)
    return (shifted - ufuncs.log(total)).astype(x.dtype, copy=False)


@rule_for(log_softmax)
def _log_softmax(x: Any, axis: Any = -1) -> Recorded:
    x = floats(x, "the input of log_softmax")

    def backward(grad: NDArray) -> list[NDArray]:
        # From the input, since the exponential of a rounded logarithm would lose digits.
        weights, grad = exp_for(x.dtype, _shifted(x, axis)), widen(grad)
        share = grad.sum(axis, keepdims=True) / weights.sum(axis, keepdims=True)
        return [(grad - weights * share).astype(x.dtype, copy=False)]

    return Recorded(log_softmax(x, axis), backward, [x])


def _parameter(value: Any, name: str, x: NDArray) -> NDArray | None:
    array = None if value is None else floats(value, name, x)
    if array is not None and array.shape != x.shape[-1:]:
        raise ShapeError(f"{name} must have the shape {x.shape[-1:]} of a row, not {array.shape}")
    return array


def _row_means(x: NDArray) -> NDArray:
    return x.sum(-1, keepdims=True) / (x.shape[-1] or math.nan)


def _norm(x: Any, weight: Any, bias: Any, eps: float, centres: bool) -> Recorded:
    x = floats(x, "the input of a norm", weight, bias)
    if not x.ndim:
        raise ShapeError("a norm works along the last axis, and the input has none")
    if not eps >= 0:
        raise ArgumentError(f"eps must not be negative, and it is {eps}")
    weight, bias = _parameter(weight, "weight", x), _parameter(bias, "bias", x)
    y = widen(x)
    mean = _row_means(y) if centres else None
    y = y if mean is None else y - mean
    scale = 1 / ufuncs.sqrt(_row_means(y * y) + float(eps))
    y = y * scale
    y = y if weight is None else y * weight.astype(y.dtype, copy=False)
    y = y if bias is None else y + bias.astype(y.dtype, copy=False)
    types = [x.dtype, *(None if each is None else each.dtype for each in (weight, bias))]

    def backward(grad: NDArray) -> list[NDArray | None]:
        parts = x, grad, mean, scale, weight
        found = _in_one_pass(*parts) if any(types[1:]) else None
        pairs = zip(found or _in_two_passes(*parts), types, strict=True)
        return [None if dtype is None else each.astype(dtype, copy=False) for each, dtype in pairs]

    return Recorded(y.astype(x.dtype, copy=False), backward, [x, weight])


def _in_two_passes(
    x: NDArray, grad: NDArray, mean: NDArray | None, scale: NDArray, weight: NDArray | None
) -> list[NDArray]:
    """The gradients of the input, the weight and the bias, which sum over different axes."""

    def factors() -> tuple[NDArray, NDArray]:  # anew for each pass, so that neither is stored
        return (widen(x) if mean is None else x - mean) * scale, grad.astype(scale.dtype)

    y, g = factors()
    g = g if weight is None else ufuncs.multiply(g, weight, dtype=g.dtype)
    inside = g - y * _row_means(g * y)
    inside = inside if mean is None else inside - _row_means(g)
    (y, g), rows = factors(), tuple(range(x.ndim - 1))
    return [inside * scale, (g * y).sum(rows), g.sum(rows)]


def _in_one_pass(
    x: NDArray, grad: NDArray, mean: NDArray | None, scale: NDArray, weight: NDArray | None
) -> list[NDArray] | None:
    """The same from a kernel that leaves partial sums for each of its blocks, if it fits."""
    backend, length = x._storage.backend, x.shape[-1]
    if not backend.is_accelerator or not x.size or needs_gradient(x, grad, weight):
        return None
    x, grad = (each.astype(x.dtype, "C", copy=False) for each in (x, grad))
    most = min(-(-x.size // length // ROWS_PER_PARTIAL), MAX_PARTIALS)
    if (shares := backend.fit(NORM_BACKWARD, (x, grad), most=most)) is None:
        return None
    result, partials = empty_output(x), empty_output(x, (shares.blocks, 2, length), scale.dtype)
    record(NORM_BACKWARD, x, grad, mean, scale, weight, result, partials, shares=shares)
    return [result, partials[:, 0].sum(0), partials[:, 1].sum(0)]


@differentiable("x", "weight", "bias")
def layer_norm(x: Any, weight: Any = None, bias: Any = None, *, eps: float = 1e-5) -> NDArray:
    """Each row, along the last axis, with mean 0 and variance 1; times `weight`, plus `bias`.

    Parameters
    ----------
    x : array
        (..., features).
    weight, bias : array, optional
        (features,).
    eps : float
        What is added to the variance.

    Raises
    ------
    ShapeError
        If `weight` or `bias` has another shape.

    Examples
    --------
    >>> nd.nn.layer_norm([[1.0, 3.0]]).round(3).tolist()
    [[-1.0, 1.0]]
    """
    return _layer_norm(x, weight, bias, eps=eps).out


@differentiable("x", "weight")
def rms_norm(x: Any, weight: Any = None, *, eps: float = 1e-6) -> NDArray:
    """Each row, along the last axis, over its root mean square; times `weight`.

    Parameters
    ----------
    x : array
        (..., features).
    weight : array, optional
        (features,).
    eps : float
        What is added to the mean square.

    Raises
    ------
    ShapeError
        If `weight` has another shape.

    Examples
    --------
    >>> nd.nn.rms_norm([[1.0, 7.0]]).round(3).tolist()
    [[0.2, 1.4]]
    """
    return _rms_norm(x, weight, eps=eps).out


@rule_for(layer_norm)
def _layer_norm(x: Any, weight: Any = None, bias: Any = None, *, eps: float = 1e-5) -> Recorded:
    return _norm(x, weight, bias, eps, centres=True)


@rule_for(rms_norm)
def _rms_norm(x: Any, weight: Any = None, *, eps: float = 1e-6) -> Recorded:
    return _norm(x, weight, None, eps, centres=False)
