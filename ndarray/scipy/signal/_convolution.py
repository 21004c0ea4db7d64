"""Convolutions and correlations, as sums over windows or as products of spectra."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray import fft
from ndarray._base import dtypes
from ndarray._base.layout import Ints, as_axis, as_ints
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import zeros
from ndarray._numpy.manipulation.padding import pad
from ndarray._numpy.products import convolution as vectors
from ndarray.errors import ArgumentError, ShapeError, UnsupportedError
from ndarray.scipy._fallback import device_version, parameter
from ndarray.scipy._windows import MAX_SLICES, traced_for_kernel, weighted_sums
from ndarray.scipy.fft._fourier import as_samples

MODES = "valid", "same", "full"
BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}
MAX_DIRECT_PRODUCTS = 1 << 26  # beyond which the method "auto" transforms, unless a kernel is small


def _operands(in1: Any, in2: Any, mode: str) -> tuple[NDArray, Any]:
    """A second operand on the host stays there, since its elements can then be scalars."""
    x = as_operand(in1, common_backend((in1, in2)))
    kernel = in2 if type(in2) is NDArray else dtypes.host_array(parameter(in2))
    if x.ndim != kernel.ndim:
        raise ShapeError(
            f"the inputs need the same dimensionality, not {x.shape} and {kernel.shape}"
        )
    if mode not in MODES:
        raise ArgumentError(f"the acceptable mode flags are {MODES}, not {mode!r}")
    return x, kernel


def _is_inside_out(first: Ints, second: Ints, axes: Sequence[int]) -> bool:
    """For the mode "valid", whether the first shape is the one that fits within the other."""
    excess = [first[axis] - second[axis] for axis in axes]
    if min(excess, default=0) < 0 < max(excess):
        raise ShapeError(
            f"for the mode 'valid', one of {first} and {second} must fit within the other"
        )
    return min(excess, default=0) < 0


def _overhang(length: int, mode: str) -> tuple[int, int]:
    """How far a flipped kernel reaches beyond each end of the input."""
    if mode == "same":
        return length // 2, (length - 1) // 2
    return (0, 0) if mode == "valid" else (length - 1, length - 1)


def direct(x: NDArray, kernel: Any, mode: str) -> NDArray:
    """The convolution as sums, in the dtype of the products."""
    dtype, backend = dtypes.promote(x.dtype, kernel.dtype), x._storage.backend
    is_smaller = mode == "full" and x.size < kernel.size
    if is_smaller or (mode == "valid" and _is_inside_out(x.shape, kernel.shape, range(x.ndim))):
        x, kernel = as_operand(kernel, backend), x
    if x.ndim == 1 and MAX_SLICES < kernel.size <= x.size:
        return vectors.convolve(x, as_operand(kernel, backend), mode)
    padded = pad(x, [_overhang(n, mode) for n in kernel.shape])
    return weighted_sums(padded, np.flip(kernel), dtypes.widened(dtype)).astype(dtype, copy=False)


def _quick_length(least: int) -> int:
    """The first length from `least` that has no prime factor above 5."""
    odd = (3**m * 5**n for m, n in itertools.product(range(7), range(5)))
    return min(factor << ((least - 1) // factor).bit_length() for factor in odd)


def _by_spectra(x: NDArray, kernel: Any, mode: str, axes: Any) -> NDArray:
    kernel = as_operand(kernel, x._storage.backend)
    if not x.size or not kernel.size:
        return zeros(0, device=x.device)
    listed = range(x.ndim) if axes is None else [as_axis(n, x.ndim) for n in as_ints(axes, "axes")]
    if axes is not None and not 0 < len(listed) == len(set(listed)):
        raise ArgumentError(f"axes cannot be empty, and all axes must be unique, unlike {axes}")
    axes = [n for n in listed if x.shape[n] > 1 and kernel.shape[n] > 1]  # the rest broadcast
    for n in set(range(x.ndim)) - set(axes):
        if x.shape[n] != kernel.shape[n] and 1 not in (x.shape[n], kernel.shape[n]):
            raise ShapeError(f"incompatible shapes {x.shape} and {kernel.shape} along axis {n}")
    if mode == "valid" and _is_inside_out(x.shape, kernel.shape, axes):
        x, kernel = kernel, x
    whole = [
        m + n - 1 if axis in axes else max(m, n)
        for axis, (m, n) in enumerate(zip(x.shape, kernel.shape, strict=True))
    ]
    if axes:
        is_complex = "c" in (x.dtype.kind, kernel.dtype.kind)
        forward, inverse = (fft.fftn, fft.ifftn) if is_complex else (fft.rfftn, fft.irfftn)
        lengths = [_quick_length(whole[axis]) for axis in axes]
        first, second = (forward(as_samples(each), lengths, axes) for each in (x, kernel))
        result = inverse(first * second, lengths, axes)
    else:
        result = x * kernel
    wanted = list(x.shape if mode == "same" else whole)
    for axis in axes if mode == "valid" else ():
        wanted[axis] = x.shape[axis] - kernel.shape[axis] + 1
    middle = [slice((m - n) // 2, (m + n) // 2) for m, n in zip(whole, wanted, strict=True)]
    return result[*middle].copy() if x.ndim else result


@device_version
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> NDArray:
    """The convolution over `axes`, or all, by Fourier transforms."""
    return _by_spectra(*_operands(in1, in2, mode), mode, axes)


@device_version
def oaconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> NDArray:
    """The same as `fftconvolve`: the input is transformed whole."""
    return _by_spectra(*_operands(in1, in2, mode), mode, axes)


def _convolve(x: NDArray, kernel: Any, mode: str, method: str) -> NDArray:
    if method not in ("auto", "direct", "fft"):
        raise ArgumentError(f"the method must be 'auto', 'direct' or 'fft', not {method!r}")
    if not x.size or not kernel.size:
        raise UnsupportedError("an empty input")
    if not x.ndim:
        return x * kernel
    dtype = dtypes.promote(x.dtype, kernel.dtype)
    is_large = min(x.size, kernel.size) > MAX_SLICES and x.size * kernel.size > MAX_DIRECT_PRODUCTS
    if method == "direct" or (method == "auto" and (dtype.kind in "biu" or not is_large)):
        return direct(x, kernel, mode)
    if mode == "valid":
        _is_inside_out(x.shape, kernel.shape, range(x.ndim))
    result = _by_spectra(x, kernel, mode, None)
    if dtype.kind in "biu" and result.dtype != dtype:
        result = ufuncs.rint(result)
    return result.astype(dtype, copy=False)


@device_version
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> NDArray:
    """The convolution wherever the two overlap, in the shape of `in1`, or only where "valid"."""
    return _convolve(*_operands(in1, in2, mode), mode, method)


@device_version
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> NDArray:
    """The convolution with the flipped conjugate of `in2`."""
    x, kernel = _operands(in1, in2, mode)
    return _convolve(x, (np.flip(kernel) if x.ndim else kernel).conj(), mode, method)


@traced_for_kernel
def _in_a_plane(
    in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any, flips: bool
) -> NDArray:
    x, kernel = _operands(in1, in2, mode)
    if x.ndim != 2:
        raise ShapeError(f"the inputs must both be 2-D arrays, not {x.shape} and {kernel.shape}")
    if boundary not in BOUNDARIES:
        raise ArgumentError(f"the boundary must be one of {list(BOUNDARIES)}, not {boundary!r}")
    dtype, fill = dtypes.promote(x.dtype, kernel.dtype), parameter(fillvalue)
    if (
        not x.size
        or not kernel.size
        or fill.size != 1
        or not np.can_cast(fill.dtype, complex if dtype.kind == "c" else float)
    ):
        raise UnsupportedError("an empty input, or this fillvalue")
    weights = np.flip(kernel) if flips else kernel.conj()
    if mode == "valid":
        if not flips and _is_inside_out(x.shape, kernel.shape, range(2)):
            x, weights = x.conj(), kernel  # SciPy conjugates whichever is the smaller
        return direct(x, np.flip(weights), mode)
    widths = [_overhang(n, mode)[:: 1 if flips else -1] for n in kernel.shape]
    if BOUNDARIES[boundary] == "constant":
        padded = pad(x.astype(dtype, copy=False), widths, constant_values=fill.astype(dtype).item())
    else:
        padded = pad(x, widths, BOUNDARIES[boundary])
    return weighted_sums(padded, weights, dtypes.widened(dtype)).astype(dtype, copy=False)


@device_version
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> NDArray:
    """The convolution of two matrices, of which the first goes on as `boundary` says."""
    return _in_a_plane(in1, in2, mode, boundary, fillvalue, flips=True)


@device_version
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> NDArray:
    """The correlation of two matrices, of which the first goes on as `boundary` says."""
    return _in_a_plane(in1, in2, mode, boundary, fillvalue, flips=False)
