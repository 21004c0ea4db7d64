"""NumPy's transforms, with SciPy's arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndarray import fft as numpys
from ndarray._base import dtypes
from ndarray._base.dtypes import FLOAT64
from ndarray._base.layout import as_axis, as_ints
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray.errors import ArgumentError, UnsupportedError
from ndarray.scipy._fallback import device_version

Transform = Callable[..., NDArray]


def as_samples(x: Any, plan: Any = None) -> NDArray:
    """`x` in single precision or in double, which is what integers get."""
    if plan is not None:
        raise UnsupportedError("a plan")
    x = as_operand(x)
    return x.astype(FLOAT64 if x.dtype.kind in "biu" else dtypes.widened(x.dtype), copy=False)


def lengths_and_axes(x: NDArray, s: Any, axes: Any) -> tuple[list[int] | None, list[int]]:
    """By default the axes are all, or as many of the last as there are lengths."""
    lengths = None if s is None else as_ints(s, "s")
    if axes is None:
        if lengths and len(lengths) > x.ndim:
            raise ArgumentError(f"s is {s}, which needs more axes than the shape {x.shape} has")
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    axes = [as_axis(axis, x.ndim) for axis in as_ints(axes, "axes")]
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"all axes must be unique, and they are {axes}")
    if lengths is None:
        return None, axes
    if len(lengths) != len(axes):
        raise ArgumentError(f"s and axes must have the same length, and they are {s} and {axes}")
    return [x.shape[axis] if n == -1 else n for n, axis in zip(lengths, axes, strict=True)], axes


def named(transform: Transform, name: str, summary: str | None) -> Transform:
    transform.__name__ = transform.__qualname__ = name
    transform.__doc__ = summary and summary.partition("\n\n")[0]  # without a link to NumPy
    return device_version(transform)


def _along_one(function: Transform) -> Transform:
    def transform(
        x: Any,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: Any = None,
    ) -> NDArray:
        return function(as_samples(x, plan), n, axis, norm)

    return named(transform, function.__name__, function.__doc__)


def _along_several(function: Transform, usual: Any = None) -> Transform:
    def transform(
        x: Any,
        s: Any = None,
        axes: Any = usual,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: Any = None,
    ) -> NDArray:
        x = as_samples(x, plan)
        return function(x, *lengths_and_axes(x, s, axes), norm)

    return named(transform, function.__name__, function.__doc__)


def _frequencies(function: Transform) -> Transform:
    def frequencies(n: int, d: Any = 1.0, *, xp: Any = None, device: Any = None) -> NDArray:
        if xp is not None and xp.__name__ != "ndarray":
            raise UnsupportedError(f"xp={xp.__name__}")
        return function(n, d, device)

    return named(frequencies, function.__name__, function.__doc__)


fft, ifft = _along_one(numpys.fft), _along_one(numpys.ifft)
rfft, irfft = _along_one(numpys.rfft), _along_one(numpys.irfft)
hfft, ihfft = _along_one(numpys.hfft), _along_one(numpys.ihfft)
fftn, ifftn = _along_several(numpys.fftn), _along_several(numpys.ifftn)
rfftn, irfftn = _along_several(numpys.rfftn), _along_several(numpys.irfftn)
fft2, ifft2 = (_along_several(each, (-2, -1)) for each in (numpys.fft2, numpys.ifft2))
rfft2, irfft2 = (_along_several(each, (-2, -1)) for each in (numpys.rfft2, numpys.irfft2))
fftfreq, rfftfreq = _frequencies(numpys.fftfreq), _frequencies(numpys.rfftfreq)
