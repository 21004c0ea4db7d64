"""Linear filters. They add in float64 and in SciPy's order, on which truncation depends."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import FLOAT64, DType
from ndarray._base.layout import as_axis
from ndarray._core.array import NDArray
from ndarray._core.recording.tracing import traced
from ndarray._numpy import ufuncs
from ndarray.scipy._fallback import device_version, parameter
from ndarray.scipy._windows import MAX_SLICES, combined, slices, traced_for_kernel, weighted_sums
from ndarray.scipy.ndimage._arguments import (
    ImageError,
    Window,
    as_axes,
    as_image,
    delivered,
    output_dtype,
    per_axis,
    spread,
    stored,
)

EPSILON = np.finfo(float).eps  # SciPy takes smaller weights for zero, and closer ones for equal


def _as_weights(weights: Any) -> Any:
    """In double precision, and still on the device or on the host."""
    weights = weights if type(weights) is NDArray else parameter(weights)
    return weights.astype(dtypes.promote(weights.dtype, FLOAT64), copy=False)


def _correlate(
    x: NDArray, weights: Any, window: Window, dtype: DType, mode: Any, cval: Any, is_line: bool
) -> NDArray:
    padded = window.padded(x, mode, cval)
    if not x.size:
        return x.astype(dtype)
    wide, is_exact = dtypes.promote(x.dtype, weights.dtype), dtype.kind in "biu"
    if type(weights) is NDArray:
        return stored(weighted_sums(padded, weights, wide, not is_line), dtype)
    if not is_line:
        weights = np.where(abs(weights) > EPSILON, weights, 0)
    elif is_exact or weights.size <= MAX_SLICES:
        return stored(_line_sums(padded, weights, wide), dtype)
    return stored(weighted_sums(padded, weights, wide, not is_line, is_exact), dtype)


def _line_sums(padded: NDArray, weights: np.ndarray, wide: DType) -> NDArray:
    """A symmetric or antisymmetric filter takes its elements in pairs, from the ends inwards."""
    line, middle = weights.ravel(), weights.size // 2
    parts = list(slices(padded, np.ones(weights.shape, bool)))
    times = functools.partial(ufuncs.multiply, dtype=wide)
    for pair, sign in ((ufuncs.add, 1), (ufuncs.subtract, -1)) if len(line) % 2 else ():
        if (abs(line[:middle] - sign * line[:middle:-1]) <= EPSILON).all():
            terms = (pair(parts[n], parts[-1 - n], dtype=wide) * line[n] for n in range(middle))
            return sum(terms, times(parts[middle], line[middle]))
    return sum(map(times, parts[:-1], line), times(parts[-1], line[-1]))


@traced_for_kernel
def along(
    x: NDArray, weights: Any, axis: int, dtype: DType, mode: Any, cval: Any, origin: Any = 0
) -> NDArray:
    """The correlation with a vector along one axis."""
    window = Window.along(axis, x.ndim, len(weights), origin)
    return _correlate(
        x, _as_weights(weights).reshape(window.shape), window, dtype, mode, cval, True
    )


@traced_for_kernel
def _filter(
    input: Any,
    weights: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
    *,
    flips: bool,
    is_line: bool,
) -> Any:
    """A correlation, or if it `flips` a convolution; along one axis if it `is_line`."""
    x, weights = as_image(input, weights, output), _as_weights(weights)
    axes, is_complex = as_axes(axes, x.ndim), weights.dtype.kind == "c"
    dtype = output_dtype(output, x.dtype, x.shape, is_complex)
    weights = spread(weights, axes, x.ndim, "weights")
    window = Window.of(weights.shape, origin, axes)
    if flips:
        weights, window = np.flip(weights), window.mirrored()
    elif is_complex:
        weights = weights.conj()
    return delivered(_correlate(x, weights, window, dtype, mode, cval, is_line), output)


@device_version
def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The sum over each element's window of the input times the conjugate of `weights`."""
    return _filter(input, weights, output, mode, cval, origin, axes, flips=False, is_line=False)


@device_version
def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The sum over each element's window of the input times the flipped `weights`."""
    return _filter(input, weights, output, mode, cval, origin, axes, flips=True, is_line=False)


@device_version
def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> NDArray:
    """`correlate` with a vector, along one axis."""
    return _filter(input, weights, output, mode, cval, [origin], [axis], flips=False, is_line=True)


@device_version
def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> NDArray:
    """`convolve` with a vector, along one axis."""
    return _filter(input, weights, output, mode, cval, [origin], [axis], flips=True, is_line=True)


@functools.lru_cache(64, typed=True)
def _gaussian(sigma: float, order: Any, truncate: float, radius: Any) -> np.ndarray:
    """The weights to correlate with: a sampled Gaussian that sums to 1, or a derivative of it."""
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    if not isinstance(radius, Integral) or radius < 0:
        raise ImageError(f"the radius must be a nonnegative integer, not {radius!r}")
    if order < 0:
        raise ImageError(f"the order of a derivative must be non-negative, not {order}")
    x, variance = np.arange(-int(radius), int(radius) + 1), sigma * sigma
    bell = np.exp(-0.5 / variance * x**2)
    factor = np.polynomial.Polynomial([1.0])  # a derivative is the bell times a polynomial
    for _ in range(order):
        factor = factor.deriv() + factor * [0, -1 / variance]
    return (factor(x) * (bell / bell.sum()))[::-1]


@device_version
def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> NDArray:
    """The convolution along one axis with a Gaussian, or with its derivative of this order."""
    weights = _gaussian(float(sigma), order, truncate, radius)
    return correlate1d(input, weights, axis, output, mode, cval)


def separable(
    step: Callable[..., NDArray], x: NDArray, output: Any, axes: Any, **settings: Any
) -> Any:
    """Apply `step(x, axis, dtype, ...)` along each axis, with that axis's share of the settings."""
    axes, dtype = as_axes(axes, x.ndim), output_dtype(output, x.dtype, x.shape)
    result, shares = x, [per_axis(value, len(axes), name) for name, value in settings.items()]
    for axis, *values in zip(axes, *shares, strict=True):
        result = step(result, axis, dtype, *values)
    return delivered(x.astype(dtype, "C") if result is x else result, output)


@device_version
@traced
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> NDArray:
    """`gaussian_filter1d` along each axis in turn."""

    def step(x: NDArray, axis: int, dtype: DType, *settings: Any) -> NDArray:
        sigma, order, radius, mode = settings
        if not sigma > 1e-15:
            return x
        weights = _gaussian(float(sigma), order, truncate, radius)
        return along(x, weights, axis, dtype, mode, cval)

    x = as_image(input, output)
    return separable(step, x, output, axes, sigma=sigma, order=order, radius=radius, mode=mode)


def _mean(x: NDArray, window: Window, dtype: DType, mode: Any, cval: Any) -> NDArray:
    padded, wide = window.padded(x, mode, cval), dtypes.promote(x.dtype, FLOAT64)
    if not x.size:
        return x.astype(dtype)
    totals = combined(ufuncs.add, padded, np.ones(window.shape, bool), wide)
    return stored(totals / math.prod(window.shape), dtype)


@device_version
def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> NDArray:
    """The mean of each window along one axis."""
    x = as_image(input, output)
    window = Window.along(as_axis(axis, x.ndim), x.ndim, size, origin)
    return delivered(_mean(x, window, output_dtype(output, x.dtype, x.shape), mode, cval), output)


@device_version
@traced
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """`uniform_filter1d` along each axis in turn."""

    def step(x: NDArray, axis: int, dtype: DType, size: Any, mode: Any, origin: Any) -> NDArray:
        if not size > 1:
            return x
        return _mean(x, Window.along(axis, x.ndim, int(size), origin), dtype, mode, cval)

    x = as_image(input, output)
    return separable(step, x, output, axes, size=size, mode=mode, origin=origin)


@traced
def _edges(input: Any, smoothing: list[int], axis: int, output: Any, mode: Any, cval: Any) -> Any:
    x = as_image(input, output)
    axis, dtype = as_axis(axis, x.ndim), output_dtype(output, x.dtype, x.shape)
    modes = per_axis(mode, x.ndim, "mode")
    held = dtypes.UINT8 if dtype.kind == "b" else dtype  # SciPy keeps any byte in a boolean
    x = along(x, [-1, 0, 1], axis, held, modes[axis], cval)
    for other in range(x.ndim):
        if other != axis:
            x = along(x, smoothing, other, held, modes[other], cval)
    return delivered(x.astype(dtype, copy=False), output)


@device_version
def prewitt(
    input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> NDArray:
    """A central difference along `axis`, summed over three elements along each of the others."""
    return _edges(input, [1, 1, 1], axis, output, mode, cval)


@device_version
def sobel(
    input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> NDArray:
    """A central difference along `axis`, smoothed by (1, 2, 1) along each of the others."""
    return _edges(input, [1, 2, 1], axis, output, mode, cval)


def _over_derivatives(
    derivative: Callable[..., NDArray], input: Any, output: Any, mode: Any, axes: Any, is_norm: bool
) -> Any:
    """The sum over the axes of `derivative(x, axis, dtype, mode)`, or else their Euclidean norm."""
    x = as_image(input, output)
    axes, dtype = as_axes(axes, x.ndim), output_dtype(output, x.dtype, x.shape)
    if not axes:
        return delivered(x.astype(dtype, "C"), output)
    pairs = zip(axes, per_axis(mode, len(axes), "mode"), strict=True)
    terms = (derivative(x, axis, dtype, own) for axis, own in pairs)
    total = functools.reduce(ufuncs.add, (each * each for each in terms) if is_norm else terms)
    return delivered(ufuncs.sqrt(total).astype(dtype, copy=False) if is_norm else total, output)


@device_version
@traced
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> NDArray:
    """The sum of the second differences along the axes."""

    def derivative(x: NDArray, axis: int, dtype: DType, mode: str) -> NDArray:
        return along(x, [1, -2, 1], axis, dtype, mode, cval)

    return _over_derivatives(derivative, input, output, mode, axes, False)


def _of_gaussian(order: int, sigma: Any, cval: Any, options: dict[str, Any]) -> Any:
    def derivative(x: NDArray, axis: int, dtype: DType, mode: str) -> NDArray:
        orders = [order * (n == axis) for n in range(x.ndim)]
        return gaussian_filter(x, sigma, orders, dtype, mode, cval, **options)

    return derivative


@device_version
def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> NDArray:
    """The Laplacian of the input once a Gaussian has smoothed it."""
    x = as_image(input, output)
    axes = as_axes(axes, x.ndim)
    given = dict(zip(axes, per_axis(sigma, len(axes), "sigma"), strict=True))
    derivative = _of_gaussian(2, [given.get(n, 0) for n in range(x.ndim)], cval, kwargs)
    return _over_derivatives(derivative, x, output, mode, axes, False)


@device_version
def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> NDArray:
    """The length of the gradient along `axes`, once a Gaussian has smoothed every axis."""
    derivative = _of_gaussian(1, sigma, cval, kwargs)
    return _over_derivatives(derivative, input, output, mode, axes, True)
