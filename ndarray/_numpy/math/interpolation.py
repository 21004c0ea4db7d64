"""Linear interpolation between samples, and the kernel of band-limited interpolation."""

from __future__ import annotations

import math
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import needs_gradient, with_gradient_of
from ndarray._core.dispatch import routine
from ndarray._core.recording.indirect import gather, numbered
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import empty_like
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate
from ndarray.errors import ArgumentError, DTypeError, ShapeError


def _on_segments(x: NDArray, xp: NDArray, fp: NDArray, start: NDArray, slopes: NDArray) -> NDArray:
    """The value at `x` of the line from the sample `start` to the next."""
    x0, x1, f0, f1, slope = (
        gather(numbered(table, start)) for table in (xp, xp[1:], fp, fp[1:], slopes)
    )
    # An infinite sample makes NaN from its own side, so try the other, and then a level line.
    forward, backward = slope * (x - x0) + f0, slope * (x - x1) + f1
    rescued = where(ufuncs.isnan(backward) & (f0 == f1), f0, backward)
    between = where(ufuncs.isnan(forward), rescued, forward)
    return with_gradient_of(forward, where(x == x1, f1, where(x == x0, f0, between)))


def _one_period(xp: NDArray, fp: NDArray, period: Any) -> tuple[NDArray, NDArray]:
    """The samples in order within a period, with one more beyond each end."""
    xp = xp % period
    order = xp.argsort()
    xp, fp = xp[order], fp[order]
    return concatenate((xp[-1:] - period, xp, xp[:1] + period)), concatenate((fp[-1:], fp, fp[:1]))


@routine
@traced
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> NDArray:
    """The values at `x` of the broken line through the points (`xp`, `fp`); `xp` must ascend."""
    backend = common_backend((x, xp, fp, left, right, period))
    x, xp, fp = (as_operand(each, backend) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(
            f"xp and fp must be vectors of one length, and not empty, but their shapes are "
            f"{xp.shape} and {fp.shape}"
        )
    dtype = dtypes.COMPLEX128 if fp.dtype.kind == "c" else dtypes.FLOAT64
    x, xp = (each.astype(dtypes.FLOAT64, casting="safe", copy=False) for each in (x, xp))
    fp = fp.astype(dtype, copy=False)
    if period is not None:
        if period == 0:
            raise ArgumentError("the period must not be zero")
        x, left, right = x % abs(period), None, None
        xp, fp = _one_period(xp, fp, abs(period))
    if len(xp) == 1:
        inside = fp[0, ...]
    else:
        start = ufuncs.minimum(xp.searchsorted(x, "right") - 1, len(xp) - 2)
        widths, rises = xp[1:] - xp[:-1], fp[1:] - fp[:-1]
        if dtype.kind == "c":
            inside = empty_like(x, dtype)
            inside.real = _on_segments(x, xp, fp.real, start, rises.real * (1 / widths))
            inside.imag = _on_segments(x, xp, fp.imag, start, rises.imag * (1 / widths))
        else:
            inside = _on_segments(x, xp, fp, start, rises / widths)
        inside = where(ufuncs.isnan(x), x, inside)
    below, above = (
        fp[end, ...] if value is None else _fill(value, fp)
        for value, end in ((left, 0), (right, -1))
    )
    result = where(x > xp[-1, ...], above, where(x < xp[0, ...], below, inside))
    return result.astype(dtype, "C", copy=False) if result.ndim else result[()]


def _fill(value: Any, fp: NDArray) -> NDArray:
    value = as_operand(value, fp._storage.backend)
    if value.ndim:
        raise DTypeError(f"left and right must be scalars, not of shape {value.shape}")
    return value.astype(fp.dtype, casting="safe", copy=False)


@routine
def sinc(x: Any) -> NDArray:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    angle = as_operand(x) * math.pi
    top = 1 - angle * angle / 6 if needs_gradient(angle) else 1  # for the second derivative
    result = where(angle == 0, top, ufuncs.sin(angle) / angle)
    return result if result.ndim else result[()]
