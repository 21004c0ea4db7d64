"""Filters that choose one element of each window: the least, the greatest, or any other rank."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base.counters import warn
from ndarray._base.dtypes import FLOAT64, DType
from ndarray._base.layout import Ints, as_axis
from ndarray._core.array import NDArray
from ndarray._core.recording.tracing import traced
from ndarray._numpy import ufuncs
from ndarray._numpy.ufuncs import Ufunc
from ndarray.errors import UnsupportedError
from ndarray.scipy._fallback import device_version, parameter
from ndarray.scipy._windows import combined, ranked, slices
from ndarray.scipy.ndimage._arguments import (
    ImageError,
    Window,
    as_axes,
    as_cval,
    as_element,
    delivered,
    output_dtype,
    per_axis,
    real_image,
    spread,
    stored,
)
from ndarray.scipy.ndimage._linear import separable


def as_footprint(size: Any, footprint: Any, axes: Ints, rank: int) -> np.ndarray:
    """The footprint over all the axes."""
    if footprint is not None:
        if size is not None:
            warn("ignoring size because footprint is set", UserWarning)
        footprint = parameter(footprint, bool)
    elif size is None:
        raise ImageError("give a size or a footprint")
    else:
        footprint = np.ones(per_axis(size, len(axes), "size"), bool)
    return spread(footprint, axes, rank, "the footprint")


def _extreme_of(
    ufunc: Ufunc, x: NDArray, window: Window, footprint: Any, dtype: DType, mode: Any, cval: Any
) -> NDArray:
    """A footprint of None is the whole window."""
    padded = window.padded(x, mode, cval)
    footprint = np.ones(window.shape, bool) if footprint is None else footprint
    return stored(combined(ufunc, padded, footprint, padded.dtype) if x.size else x.copy(), dtype)


def extreme(
    ufunc: Ufunc,
    x: NDArray,
    size: Any,
    footprint: Any,
    structure: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
    mirrors: bool = False,
) -> Any:
    """The minimum of each window less `structure`, or the maximum of it plus `structure`.

    A window that is a whole box is taken one axis after another.
    """
    axes = as_axes(axes, x.ndim)
    if structure is not None:
        structure = parameter(structure, float)
        footprint = np.ones(structure.shape, bool) if footprint is None else footprint
    if footprint is not None or size is None:
        footprint = as_footprint(size, footprint, axes, x.ndim)
        if not footprint.any():
            raise ImageError("an all-zero footprint covers no element")
        size = [footprint.shape[axis] for axis in sorted(axes)]

    def step(x: NDArray, axis: int, dtype: DType, size: Any, mode: Any, origin: Any) -> NDArray:
        if not size > 1:
            return x
        window = Window.along(axis, x.ndim, int(size), origin)
        window = window.mirrored() if mirrors else window
        return _extreme_of(ufunc, x, window, None, dtype, mode, cval)

    if structure is None and (footprint is None or footprint.all()):
        return separable(step, x, output, axes, size=size, mode=mode, origin=origin)
    window, dtype = Window.of(footprint.shape, origin, axes), output_dtype(output, x.dtype, x.shape)
    if mirrors:
        window, footprint = window.mirrored(), np.flip(footprint)
    cval = as_element(as_cval(cval, x), x.dtype)
    if structure is None:
        return delivered(_extreme_of(ufunc, x, window, footprint, dtype, mode, cval), output)
    structure = spread(np.flip(structure) if mirrors else structure, axes, x.ndim, "the structure")
    if structure.shape != footprint.shape:
        raise ImageError(
            f"the structure has the shape {structure.shape}, and the footprint {footprint.shape}"
        )
    heights = structure[footprint] * (1 if ufunc is ufuncs.maximum else -1)
    if x.dtype.kind == "b":
        raise UnsupportedError("a structure for boolean input")
    # SciPy adds the first height in double precision, and the others in the input's dtype.
    first, *others = slices(window.padded(x, mode, cval), footprint)
    terms = map(operator.add, others, [as_element(each, x.dtype) for each in heights[1:]])
    result = functools.reduce(ufunc, terms, first.astype(FLOAT64) + heights[0])
    return delivered(stored(result, dtype), output)


def _extreme1d(
    ufunc: Ufunc, input: Any, size: int, axis: int, output: Any, mode: str, cval: Any, origin: int
) -> Any:
    x = real_image(input, output)
    window = Window.along(as_axis(axis, x.ndim), x.ndim, size, origin)
    dtype = output_dtype(output, x.dtype, x.shape)
    return delivered(_extreme_of(ufunc, x, window, None, dtype, mode, cval), output)


@device_version
def minimum_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> NDArray:
    """The least element of each window along one axis."""
    return _extreme1d(ufuncs.minimum, input, size, axis, output, mode, cval, origin)


@device_version
def maximum_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> NDArray:
    """The greatest element of each window along one axis."""
    return _extreme1d(ufuncs.maximum, input, size, axis, output, mode, cval, origin)


@device_version
@traced
def minimum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The least element of each window.

    A window that holds a NaN may give NaN. In SciPy that depends on where the NaN lies.
    """
    x = real_image(input, output)
    return extreme(ufuncs.minimum, x, size, footprint, None, output, mode, cval, origin, axes)


@device_version
@traced
def maximum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The greatest element of each window.

    A window that holds a NaN may give NaN. In SciPy that depends on where the NaN lies.
    """
    x = real_image(input, output)
    return extreme(ufuncs.maximum, x, size, footprint, None, output, mode, cval, origin, axes)


def _rank_filter(
    rank_among: Callable[[int], int],
    input: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Any:
    """`rank_among` gives the rank for a number of elements. A negative one counts from the top."""
    x = real_image(input, output)
    axes = as_axes(axes, x.ndim)
    footprint = as_footprint(size, footprint, axes, x.ndim)
    window, count = Window.of(footprint.shape, origin, axes), int(footprint.sum())
    if not -count <= (rank := rank_among(count)) < count:
        raise ImageError(f"the rank {rank} is not within the footprint's {count} elements")
    if rank % count in (0, count - 1):
        ufunc = ufuncs.maximum if rank % count else ufuncs.minimum
        mode = mode if isinstance(mode, str) else _on_all_axes(mode, axes, x.ndim)
        return extreme(ufunc, x, None, footprint, None, output, mode, cval, window.origins, None)
    padded, dtype = window.padded(x, mode, cval), output_dtype(output, x.dtype, x.shape)
    result = ranked(padded, footprint, rank % count) if x.size else x.copy()
    return delivered(stored(result, dtype), output)


def _on_all_axes(modes: Any, axes: Ints, rank: int) -> list[str]:
    given = dict(zip(axes, per_axis(modes, len(axes), "mode"), strict=True))
    return [given.get(axis, "constant") for axis in range(rank)]


@device_version
def rank_filter(
    input: Any,
    rank: int,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The element of each window that has this rank. The least has 0, and the greatest -1.

    A window that holds a NaN may give NaN. In SciPy that depends on where the NaN lies.
    """
    rank = operator.index(rank)
    return _rank_filter(lambda _: rank, input, size, footprint, output, mode, cval, origin, axes)


@device_version
@traced
def median_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The middle element of each window, or the greater of the two in the middle.

    A window that holds a NaN may give NaN. In SciPy that depends on where the NaN lies.
    """
    return _rank_filter(lambda n: n // 2, input, size, footprint, output, mode, cval, origin, axes)


@device_version
def percentile_filter(
    input: Any,
    percentile: float,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The element at this percentile of each window. A negative one counts from the top.

    A window that holds a NaN may give NaN. In SciPy that depends on where the NaN lies.
    """
    if not -100 <= percentile <= 100:
        raise ImageError(f"invalid percentile {percentile}: it must be from -100 to 100")
    share = percentile + 100.0 if percentile < 0 else percentile

    def rank_among(count: int) -> int:
        return min(int(count * share / 100.0), count - 1)

    return _rank_filter(rank_among, input, size, footprint, output, mode, cval, origin, axes)
