"""Ranges on a logarithmic scale, and the windows that are functions of an even one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.devices import backend_for
from ndarray._core.dispatch import routine
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy import ufuncs
from ndarray._numpy.bessel import i0
from ndarray._numpy.conversion import DeviceLike, array, asarray
from ndarray._numpy.creation.arrays import linspace, ones, ramp
from ndarray._numpy.elementwise import where
from ndarray._numpy.shapes import expand_dims, moveaxis, ndim
from ndarray.errors import ArgumentError


@routine
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> NDArray:
    """`base` raised to `num` evenly spaced powers from `start` to `stop`."""
    backend = common_backend((start, stop, base)) if device is None else backend_for(device)
    if ndim(base):
        parts = [as_operand(x, backend) for x in (start, stop, base)]
        rank = max(x.ndim for x in parts)
        start, stop, base = (array(x, copy=None, ndmin=rank, device=backend.name) for x in parts)
        base = expand_dims(base, axis)
    elif type(base) is NDArray:
        base = base.to_device(backend.name)
    exponents = linspace(start, stop, num, endpoint, axis=axis, device=backend.name)
    result = ufuncs.power(base, exponents)
    if np.isscalar(base) and result.dtype.kind == "f" and base == np.rint(base):
        # A GPU's power may miss a whole number by a unit, and 999.9999999999999 casts to 999.
        is_whole = ufuncs.rint(abs(exponents)) == exponents
        result = where(is_whole, ufuncs.rint(result), result)
    return result if dtype is None else result.astype(dtype, copy=False)


@routine
def geomspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> NDArray:
    """`num` values from `start` to `stop`, each a constant multiple of the one before."""
    backend = common_backend((start, stop)) if device is None else backend_for(device)
    # Host scalars are checked and prepared by the host, so that nothing has to be read back.
    on_host = np.isscalar(start) and np.isscalar(stop)
    xp: Any = np if on_host else ufuncs
    ends: list[Any] = [
        dtypes.host_array(x) if on_host else as_operand(x, backend) for x in (start, stop)
    ]
    if (ends[0] == 0).any() | (ends[1] == 0).any():
        raise ArgumentError("a geometric sequence cannot start or stop at zero")
    working = dtypes.promote(*(x.dtype for x in ends), dtypes.as_dtype(dtype), float)
    with np.errstate(all="ignore"):
        # The sequence is turned to start on the positive real axis, and turned back at the end.
        direction = xp.sign(ends[0].astype(working))
        first, last = (x.astype(working) / direction for x in ends)
        parts = direction, first, last, xp.log10(first), xp.log10(last)
    direction, first, last, low, high = (asarray(x, working, device=backend.name) for x in parts)
    result = logspace(low, high, num, endpoint)
    index = ramp(backend, result.shape, (1, *[0] * (result.ndim - 1)))
    result = where(index == num - 1, last, result) if endpoint else result
    result = moveaxis(where(index == 0, first, result) * direction, 0, axis)
    return result if dtype is None else result.astype(dtype, copy=False)


def _window(M: Any, device: DeviceLike, shape: Callable[[NDArray, float], NDArray]) -> NDArray:
    """`shape` is given the points from `-span` to `span` in steps of two, and `span`."""
    span = float(M) - 1
    if span <= 0:
        return ones(int(span == 0), device=device)
    index = ramp(backend_for(device), (math.ceil(span + 0.5),), (2,), dtypes.FLOAT64)
    return shape(index - span, span)


def _cosine_sum(M: Any, device: DeviceLike, constant: float, *weights: float) -> NDArray:
    def shape(points: NDArray, span: float) -> NDArray:
        total: Any = constant
        for harmonic, weight in enumerate(weights, 1):
            total = total + weight * ufuncs.cos(harmonic * math.pi * points / span)
        return total

    return _window(M, device, shape)


def hanning(M: Any, *, device: DeviceLike = None) -> NDArray:
    """The Hann window of `M` points."""
    return _cosine_sum(M, device, 0.5, 0.5)


def hamming(M: Any, *, device: DeviceLike = None) -> NDArray:
    """The Hamming window of `M` points."""
    return _cosine_sum(M, device, 0.54, 0.46)


def blackman(M: Any, *, device: DeviceLike = None) -> NDArray:
    """The Blackman window of `M` points."""
    return _cosine_sum(M, device, 0.42, 0.5, 0.08)


def bartlett(M: Any, *, device: DeviceLike = None) -> NDArray:
    """The triangular window of `M` points."""
    return _window(M, device, lambda points, span: 1 - abs(points) / span)


def kaiser(M: Any, beta: Any, *, device: DeviceLike = None) -> NDArray:
    """The Kaiser window of `M` points. The larger `beta`, the narrower it is."""
    beta = float(beta)
    return _window(
        M,
        device,
        lambda points, span: i0(beta * ufuncs.sqrt(1 - (points / span) ** 2)) / np.i0(beta),
    )
