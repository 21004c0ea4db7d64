"""The frequencies of a transform's terms, and the shifts that put them in order."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_axis, as_ints
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray._numpy.conversion import DeviceLike
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.joining import roll
from ndarray.errors import ArgumentError, DTypeError


def _frequencies(n: Any, d: Any, device: DeviceLike, dtype: Any, is_real: bool) -> NDArray:
    if not isinstance(n, int | np.integer) or n < 0:
        raise ArgumentError(f"n must be an integer that is not negative, not {n!r}")
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    if dtype is not None and dtypes.kind(dtype) != "f":
        raise DTypeError(f"frequencies need a real floating dtype, not {dtype}")
    if type(d) is NDArray:
        d = d if device is None else d.to_device(device)
        device = d.device
    spacing, n = 1.0 / (n * d), int(n)
    cycles = arange(n // 2 + 1 if is_real else n, device=device)
    if not is_real:
        cycles = cycles - (cycles > (n - 1) // 2) * n
    result = cycles * spacing
    return result if dtype is None else result.astype(dtype, copy=False)


def fftfreq(n: int, d: Any = 1.0, device: DeviceLike = None, *, dtype: Any = None) -> NDArray:
    """The frequencies of the terms of `fft`, for `n` samples that are `d` apart."""
    return _frequencies(n, d, device, dtype, is_real=False)


def rfftfreq(n: int, d: Any = 1.0, device: DeviceLike = None, *, dtype: Any = None) -> NDArray:
    """The frequencies of the terms of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies(n, d, device, dtype, is_real=True)


def _shifted(x: Any, axes: Any, sign: int) -> NDArray:
    x = as_operand(x)
    axes = as_ints(range(x.ndim) if axes is None else axes, "axes")
    return roll(x, [sign * (x.shape[as_axis(axis, x.ndim)] // 2) for axis in axes], axes)


def fftshift(x: Any, axes: Any = None) -> NDArray:
    """`x` rolled so that the zero frequency is in the middle of the given axes, or of all."""
    return _shifted(x, axes, 1)


def ifftshift(x: Any, axes: Any = None) -> NDArray:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
