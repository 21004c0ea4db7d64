"""The norms whose weights go by channel, which is the second axis."""

from __future__ import annotations

import math
import operator
from typing import Any

from ndarray._base.layout import Ints
from ndarray._core.array import READ_ONLY, NDArray
from ndarray._core.derivatives import Recorded, constant, differentiable, rule_for
from ndarray._core.recording.tracing import traced
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import zeros_like
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.nn._gradients import floats, widen

PARTS = 64


def _input(name: str, x: Any, eps: float, *near: Any) -> NDArray:
    x = floats(x, f"the input of {name}", *near)
    if x.ndim < 2:
        raise ShapeError(f"{name} takes an input (batch, channels, ...), not of shape {x.shape}")
    if not eps >= 0:
        raise ArgumentError(f"eps must not be negative, and it is {eps}")
    return x


def _by_channel(value: Any, name: str, x: NDArray) -> NDArray | None:
    """A view that broadcasts against `x`."""
    array = None if value is None else floats(value, name, x)
    if array is not None and array.shape != x.shape[1:2]:
        raise ShapeError(f"{name} must have the shape {x.shape[1:2]}, not {array.shape}")
    return None if array is None else array[(..., *[None] * (x.ndim - 2))]


def _weighted(x: NDArray, weight: NDArray | None) -> NDArray:
    return x if weight is None else ufuncs.multiply(x, weight, dtype=x.dtype)


@differentiable("x", "weight", "bias")
def _standardised(
    x: NDArray, weight: NDArray | None, bias: NDArray | None, axes: Ints, eps: float
) -> tuple[NDArray, NDArray, NDArray]:
    """The result; and the means and variances along `axes`, which a gradient passes through too."""
    if 0 in axes and x.itemsize == 2:
        origin = _origin(x, axes)
        mean = _mean_from(origin, x, axes)
        variance = _variance_from(origin, x, mean, axes)
    else:
        mean, variance = widen(x).mean(axes, keepdims=True), widen(x).var(axes, keepdims=True)
    return _result(x, mean, variance, eps, weight, bias), mean, variance


@traced
def _origin(x: NDArray, axes: Ints) -> NDArray:
    """A point from which plain sums give a narrow batch's variance, more quickly than `var` does.

    It is the mean of the batch's first part, whose squared distance from that of the whole is at
    most `PARTS` variances. So the variance loses at most six bits of a float32.
    """
    return widen(x[: -(-len(x) // PARTS)]).mean(axes, keepdims=True)


@traced
def _mean_from(origin: NDArray, x: NDArray, axes: Ints) -> NDArray:
    return origin + (widen(x) - origin).mean(axes, keepdims=True)


@traced
def _variance_from(origin: NDArray, x: NDArray, mean: NDArray, axes: Ints) -> NDArray:
    squares = ufuncs.square(widen(x) - origin).mean(axes, keepdims=True)
    return ufuncs.maximum(squares - ufuncs.square(mean - origin), 0)


def _scale(variance: NDArray, eps: float) -> NDArray:
    return 1 / ufuncs.sqrt(variance + eps)


@traced
def _result(
    x: NDArray, mean: NDArray, variance: NDArray, eps: float, weight: Any, bias: Any
) -> NDArray:
    y = (widen(x) - mean) * _weighted(_scale(variance, eps), weight)
    y = y if bias is None else ufuncs.add(y, bias, dtype=y.dtype)
    return y.astype(x.dtype, copy=False)


@traced
def _along(grad: NDArray, x: NDArray, mean: NDArray, scale: NDArray, axes: Ints) -> NDArray:
    """The sums of the gradient times the standardised input."""
    return (widen(grad) * (widen(x) - mean)).sum(axes, keepdims=True) * scale


@traced
def _by_input(
    grad: NDArray,
    x: NDArray,
    mean: NDArray,
    scale: NDArray,
    weight: Any,
    axes: Ints,
    *sums: NDArray,
) -> NDArray:
    """`sums` are of the gradient and from `_along`, over some or all of `axes`."""
    share = scale / math.prod([x.shape[axis] for axis in axes])
    left = tuple([axis for axis in axes if sums[0].shape[axis] != 1])
    level, tilt = (_weighted(each, weight) for each in sums)
    if left:
        level, tilt = level.sum(left, keepdims=True), tilt.sum(left, keepdims=True)
    level, tilt, factor = level * share, tilt * share * scale, _weighted(scale, weight)
    return widen(grad) * factor - level - (widen(x) - mean) * tilt


@rule_for(_standardised)
def _standardised_rule(
    x: NDArray, weight: NDArray | None, bias: NDArray | None, axes: Ints, eps: float
) -> Recorded:
    """It saves the input alone, and none of the wider arrays in between."""
    _, mean, variance = out = _standardised(x, weight, bias, axes, eps)
    # The sums that the weight and the bias need also serve the input.
    shapes = [each.shape for each in (weight, bias) if each is not None]
    inner = tuple([n for n in axes if not (n and any(own[n - 1] != 1 for own in shapes))])

    def backward(grad: NDArray | None, by_mean: Any, by_variance: Any) -> list[NDArray]:
        grad = zeros_like(x) if grad is None else grad
        scale = _scale(variance, eps)
        plain, along = widen(grad).sum(inner, keepdims=True), _along(grad, x, mean, scale, inner)
        by_x = _by_input(grad, x, mean, scale, weight, axes, plain, along)
        count = x.size / (mean.size or 1)
        # Only a second derivative has these.
        by_x = by_x if by_mean is None else by_x + by_mean / count
        by_x = by_x if by_variance is None else by_x + (widen(x) - mean) * (2 * by_variance / count)
        return [by_x, along, plain]

    return Recorded(out, backward, [x, weight, mean, variance])


def batch_norm(
    x: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> NDArray:
    """Each channel standardised; times `weight`, plus `bias`.

    Parameters
    ----------
    x : array
        (batch, channels, ...).
    running_mean, running_var : NDArray, optional
        One number for each channel. Only training can do without them.
    weight, bias : array, optional
        One number for each channel.
    training : bool
        Whether to use the batch's mean and variance, and not the running ones. Those then move in
        place towards its mean and its unbiased variance.
    momentum : float
        The share of the way that they move.
    eps : float
        What is added to the variance.

    Raises
    ------
    ShapeError
        If an argument does not fit the channels, or training has only one value for each.
    ArgumentError
        If a running statistic is missing.

    Examples
    --------
    >>> mean, var = nd.zeros(1), nd.ones(1)
    >>> nd.nn.batch_norm([[1.0], [3.0]], mean, var, training=True).round(3).tolist()
    [[-1.0], [1.0]]
    >>> mean.tolist()
    [0.2]
    """
    x = _input("batch_norm", x, eps, running_mean, running_var, weight, bias)
    given = {
        "running_mean": running_mean,
        "running_var": running_var,
        "weight": weight,
        "bias": bias,
    }
    mean, variance, weight, bias = (_by_channel(each, name, x) for name, each in given.items())
    if (mean is None) != (variance is None) or (mean is None and not training):
        raise ArgumentError("give both running_mean and running_var; only training needs neither")
    if mean is not None and variance is not None and not training:
        return _result(x, widen(mean), widen(variance), float(eps), weight, bias)
    if (count := len(x) * math.prod(x.shape[2:])) < 2:
        raise ShapeError(
            f"training needs several values for each channel, unlike the shape {x.shape}"
        )
    if not 0 <= (share := float(momentum)) <= 1:
        raise ArgumentError(f"momentum must be from 0 to 1, not {momentum}")
    running = [] if mean is None else [running_mean, running_var]
    if any(type(each) is not NDArray or each._flags & READ_ONLY for each in running):
        raise DTypeError(
            "training updates running_mean and running_var, so they must be writable NDArrays"
        )
    y, *moments = _standardised(x, weight, bias, (0, *range(2, x.ndim)), float(eps))
    for old, new, factor in zip(running, moments, (1, count / (count - 1)), strict=False):
        old[...] = widen(old) * (1 - share) + constant(new).reshape(-1) * (share * factor)
    return y


def group_norm(
    x: Any, num_groups: int, weight: Any = None, bias: Any = None, *, eps: float = 1e-5
) -> NDArray:
    """Each run of channels in each sample, standardised as a whole; times `weight`, plus `bias`.

    Parameters
    ----------
    x : array
        (batch, channels, ...).
    num_groups : int
        The number of runs.
    weight, bias : array, optional
        One number for each channel.
    eps : float
        What is added to the variance.

    Raises
    ------
    ArgumentError
        If `num_groups` does not divide the channels.
    ShapeError
        If `weight` or `bias` does not fit them.

    Examples
    --------
    >>> nd.nn.group_norm([[1.0, 3.0, 50.0, 10.0]], 2).round(3).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """
    x, groups = _input("group_norm", x, eps, weight, bias), operator.index(num_groups)
    if groups < 1 or x.shape[1] % groups:
        raise ArgumentError(f"num_groups must divide the {x.shape[1]} channels, and it is {groups}")
    split = groups, x.shape[1] // groups
    weight, bias = (
        None if each is None else each.reshape(*split, *each.shape[1:])
        for each in (_by_channel(weight, "weight", x), _by_channel(bias, "bias", x))
    )
    grouped = x.reshape(len(x), *split, *x.shape[2:])
    y, _, _ = _standardised(grouped, weight, bias, tuple(range(2, x.ndim + 1)), float(eps))
    return y.reshape(x.shape)
