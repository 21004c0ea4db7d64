"""NumPy's transforms: their arguments, dtypes and scales."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.counters import warn
from ndarray._base.layout import as_axis, as_ints
from ndarray._core.array import NDArray
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy.shapes import broadcast_to
from ndarray._numpy.ufuncs import as_output, deliver
from ndarray.errors import ArgumentError, AxisError, DTypeError, ShapeError
from ndarray.fft._passes import Kind, transformed

FORWARD, INVERSE = Kind(), Kind(inverse=True)
FROM_REAL, TO_REAL = Kind(from_real=True), Kind(inverse=True, to_real=True)
FROM_HERMITIAN, TO_HERMITIAN = Kind(to_real=True), Kind(inverse=True, from_real=True)

# The power of the length by which each norm divides a forward transform. An inverse has the rest.
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _operand(a: Any, out: Any) -> NDArray:
    return as_operand(a, common_backend((a, as_output(out))))


def _length(n: Any) -> int:
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise DTypeError(f"the length of a transform must be an integer, not {n!r}")
    if (n := operator.index(n)) < 1:
        raise ArgumentError(f"the length of a transform must be at least 1, not {n}")
    return n


def _transform(
    kind: Kind, a: NDArray, s: Sequence[Any], axes: Sequence[int], norm: Any, out: Any
) -> NDArray:
    """A length of None is the axis's own. The last of `axes` is the real one, if any is."""
    if not isinstance(norm, str | None) or norm not in _POWERS:
        raise ArgumentError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    dtypes.require_arithmetic(a.dtype, "a transform")
    if kind.from_real and a.dtype.kind == "c":
        raise DTypeError(f"this transform takes real input, not {a.dtype}; use fft or .real")
    power = 1 - _POWERS[norm] if kind.inverse else _POWERS[norm]
    axes = [as_axis(axis, a.ndim) for axis in axes]

    # Distinct axes are transformed together. A repeated one starts another round, so the order is
    # NumPy's: from the last axis to the first, unless the result is real.
    rounds: list[dict[int, Any]] = [{}]
    for axis, n in list(zip(axes, s, strict=True))[:: 1 if kind.to_real else -1]:
        if axis in rounds[-1]:
            rounds.append({})
        rounds[-1][axis] = n
    real_round = rounds[-1 if kind.to_real else 0]
    for given in rounds:
        own = kind if given is real_round else Kind(kind.inverse)
        halved = axes[-1] if own.from_real or own.to_real else None
        lengths = {}
        for axis, n in given.items():
            whole = 2 * (a.shape[axis] - 1) if own.to_real and axis == halved else a.shape[axis]
            lengths[axis] = _length(whole if n is None else n)
        dtype = _result_dtype(a.dtype, own.to_real, len(axes))
        a = transformed(a, own, lengths, halved, math.prod(lengths.values()) ** -power, dtype)

    if (out := as_output(out)) is None:
        return a
    if out.ndim != a.ndim or any(out.shape[axis] != a.shape[axis] for axis in axes):
        raise ShapeError(f"the output has shape {out.shape}, but the result has {a.shape}")
    return deliver(broadcast_to(a, out.shape), out)


def _result_dtype(dtype: dtypes.DType, is_real: bool, count: int) -> dtypes.DType:
    """A narrow float stays so only if it never passes through a complex result."""
    if is_real and count == 1 and dtypes.is_narrow(dtype):
        return dtype
    is_single = dtypes.widened(dtype) in (dtypes.FLOAT32, dtypes.COMPLEX64)
    return np.dtype(("fd" if is_real else "FD")[not is_single])


def _over_axes(kind: Kind, a: Any, s: Any, axes: Any, norm: Any, out: Any) -> NDArray:
    a = _operand(a, out)
    if s is not None:
        s = list(s)
        if axes is None or any(n is None for n in s):
            message = "s without axes, and None in s, are deprecated; give axes and every length"
            warn(message, DeprecationWarning)
    axes = as_ints(range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes, "axes")
    own = [a.shape[as_axis(axis, a.ndim)] for axis in axes]
    if s is None:
        s = [*own[:-1], 2 * (own[-1] - 1)] if kind.to_real and own else own
    if len(s) != len(axes):
        raise ArgumentError(f"s and axes must have one length, and they are {s} and {axes}")
    if axes:
        s = [length if n == -1 else n for n, length in zip(s, own, strict=True)]
        return _transform(kind, a, s, axes, norm, out)
    if kind.from_real or kind.to_real:
        raise AxisError("a real transform needs at least one axis")
    return deliver(a, out)


@traced
def fft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> NDArray:
    """The transform along an axis, which is first cut or padded with zeros to length `n`."""
    return _transform(FORWARD, _operand(a, out), [n], [axis], norm, out)


@traced
def ifft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> NDArray:
    """The inverse of `fft`."""
    return _transform(INVERSE, _operand(a, out), [n], [axis], norm, out)


@traced
def rfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> NDArray:
    """The first `n // 2 + 1` terms of the transform of real input."""
    return _transform(FROM_REAL, _operand(a, out), [n], [axis], norm, out)


@traced
def irfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> NDArray:
    """The inverse of `rfft`, of length `n`: by default, the even one that fits."""
    return _transform(TO_REAL, _operand(a, out), [n], [axis], norm, out)


def hfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> NDArray:
    """The real transform of a signal with Hermitian symmetry, given its first half."""
    return _transform(FROM_HERMITIAN, _operand(a, out), [n], [axis], norm, out)


def ihfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> NDArray:
    """The inverse of `hfft`."""
    return _transform(TO_HERMITIAN, _operand(a, out), [n], [axis], norm, out)


@traced
def fftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None
) -> NDArray:
    """The transform along the given axes, or all, which are cut or padded to the lengths `s`."""
    return _over_axes(FORWARD, a, s, axes, norm, out)


@traced
def ifftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None
) -> NDArray:
    """The inverse of `fftn`."""
    return _over_axes(INVERSE, a, s, axes, norm, out)


@traced
def rfftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None
) -> NDArray:
    """`fftn` of real input, with half of the last of the axes."""
    return _over_axes(FROM_REAL, a, s, axes, norm, out)


@traced
def irfftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None
) -> NDArray:
    """The inverse of `rfftn`, with the lengths `s`."""
    return _over_axes(TO_REAL, a, s, axes, norm, out)


@traced
def fft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> NDArray:
    """`fftn`, by default along the last two axes."""
    return _over_axes(FORWARD, a, s, axes, norm, out)


@traced
def ifft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> NDArray:
    """`ifftn`, by default along the last two axes."""
    return _over_axes(INVERSE, a, s, axes, norm, out)


@traced
def rfft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> NDArray:
    """`rfftn`, by default along the last two axes."""
    return _over_axes(FROM_REAL, a, s, axes, norm, out)


@traced
def irfft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> NDArray:
    """`irfftn`, by default along the last two axes."""
    return _over_axes(TO_REAL, a, s, axes, norm, out)
