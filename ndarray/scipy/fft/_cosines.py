"""Cosine and sine transforms, each as one Fourier transform between steps that fuse."""

from __future__ import annotations

import math
import operator
from typing import Any

from ndarray import fft
from ndarray._core.array import NDArray
from ndarray._core.recording.tracing import traced
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, empty_like, zeros_like
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate
from ndarray._numpy.manipulation.padding import pad
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import ArgumentError
from ndarray.scipy.fft._fourier import Transform, as_samples, lengths_and_axes, named

ROOT_TWO = math.sqrt(2)
INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}
# The power of the period by which each norm divides a forward transform. An inverse has the rest.
POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _positions(x: NDArray) -> NDArray:
    return arange(x.shape[-1], device=x.device)


def _turns(x: NDArray, step: float, start: float = 0) -> NDArray:
    """exp(i pi (start + step k) / 2n) for the n positions k, in the precision of `x`."""
    angles = (_positions(x) * step + start) * (math.pi / (2 * x.shape[-1]))
    return ufuncs.exp(angles * 1j).astype(x.dtype.char.upper())


def _ends_scaled(x: NDArray, factor: float, both: bool = False) -> NDArray:
    at = _positions(x)
    return x if factor == 1 else where((at == 0) | (at == both * (len(at) - 1)), x * factor, x)


def _cosine(x: NDArray, type: int, end: float) -> NDArray:
    """Along the last axis. `end` weighs the end terms: the root of 2 makes it orthogonal."""
    n = x.shape[-1]
    if type == 1:
        x = _ends_scaled(x, end, both=True)
        return _ends_scaled(
            fft.rfft(concatenate([x, x[..., -2:0:-1]], -1)).real, 1 / end, both=True
        )
    if type == 2:  # by Makhoul's order: the even elements, and then the odd ones backwards
        spectrum = fft.fft(concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], -1))
        return _ends_scaled((spectrum * _turns(x, -1)).real * 2, 1 / end)
    if type == 3:
        shuffled = fft.ifft(_ends_scaled(x, end / 2) * _turns(x, 1), norm="forward").real
        y, evens = empty_like(x), (n + 1) // 2
        y[..., ::2], y[..., 1::2] = shuffled[..., :evens] * 2, shuffled[..., evens:][..., ::-1] * 2
        return y
    return (fft.fft(x * _turns(x, -1), 2 * n)[..., :n] * _turns(x, -1, -0.5)).real * 2


def _alternated(x: NDArray) -> NDArray:
    return where(_positions(x) & 1, -x, x)


def _sine(x: NDArray, type: int, end: float) -> NDArray:
    if type == 1:
        zero = zeros_like(x[..., :1])
        return -fft.rfft(concatenate([zero, x, zero, -x[..., ::-1]], -1)).imag[..., 1:-1]
    if type == 2:
        return _cosine(_alternated(x), 2, end)[..., ::-1]
    return _alternated(_cosine(x[..., ::-1], type, end))


@traced
def _transform(
    name: str, x: NDArray, type: int, lengths: Any, axes: Any, norm: Any, orthogonalize: Any
) -> NDArray:
    if type not in INVERSE_TYPES:
        raise ArgumentError(f"the type of {name} must be 1, 2, 3 or 4, not {type!r}")
    if norm not in POWERS:
        raise ArgumentError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if x.dtype.kind == "c":
        parts = (
            _transform(name, part, type, lengths, axes, norm, orthogonalize)
            for part in (x.real, x.imag)
        )
        result = next(parts).astype(x.dtype)
        result.imag[...] = next(parts)
        return result
    is_sine, power = "dst" in name, POWERS[norm]
    if name[0] == "i":
        type, power = INVERSE_TYPES[type], 1 - power
    end = ROOT_TWO if (norm == "ortho" if orthogonalize is None else orthogonalize) else 1
    for axis, n in zip(axes, lengths or [None] * len(axes), strict=True):
        lines = moveaxis(x, axis, -1)
        n = lines.shape[-1] if n is None else operator.index(n)
        period = 2 * n if type > 1 else 2 * (n + 1) if is_sine else 2 * (n - 1)
        if n < 1 or not period:
            raise ArgumentError(f"{name} of type {type} cannot have the length {n}")
        if n > lines.shape[-1]:
            lines = pad(lines, [(0, 0)] * (x.ndim - 1) + [(0, n - lines.shape[-1])])
        y = (_sine if is_sine else _cosine)(lines[..., :n], type, end)
        x = moveaxis(y * period**-power, -1, axis)
    return x.astype(x.dtype, "C", copy=not axes)


def _along_one(name: str, summary: str) -> Transform:
    def transform(
        x: Any,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> NDArray:
        return _transform(name, as_samples(x), type, [n], [axis], norm, orthogonalize)

    return named(transform, name, f"The {summary} along one axis.")


def _along_several(name: str, summary: str) -> Transform:
    def transform(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> NDArray:
        x = as_samples(x)
        return _transform(name, x, type, *lengths_and_axes(x, s, axes), norm, orthogonalize)

    return named(transform, f"{name}n", f"The {summary} along `axes`, or all.")


def _both(name: str, summary: str) -> tuple[Transform, Transform]:
    return _along_one(name, summary), _along_several(name, summary)


dct, dctn = _both("dct", "discrete cosine transform")
dst, dstn = _both("dst", "discrete sine transform")
idct, idctn = _both("idct", "inverse of the discrete cosine transform")
idst, idstn = _both("idst", "inverse of the discrete sine transform")
