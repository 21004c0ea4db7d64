"""Spline interpolation: coefficients from a linear filter, and then a few gathers an element."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.counters import warn
from ndarray._base.dtypes import FLOAT64, INT64, UINT32, DType
from ndarray._base.layout import Ints, as_axis, as_shape, dense
from ndarray._core.array import NDArray
from ndarray._core.recording.indirect import Slices, gather
from ndarray._core.recording.tracing import traced
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import full
from ndarray._numpy.creation.grids import indices
from ndarray._numpy.elementwise import clip, where
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import DTypeError, UnsupportedError
from ndarray.scipy._fallback import device_version, parameter
from ndarray.scipy._windows import weighted_sums
from ndarray.scipy.ndimage._arguments import (
    ImageError,
    Window,
    as_cval,
    as_image,
    as_mode,
    delivered,
    extended,
    output_dtype,
    per_axis,
    stored,
)
from ndarray.scipy.ndimage._linear import EPSILON

POLES = {2: math.sqrt(8) - 3, 3: math.sqrt(3) - 2}  # of the filter that gives the coefficients
PREFILTER_GAP = 4  # with which its two factors have the fewest terms
PREFILTER_MARGIN = 12  # by which SciPy pads for the modes that have no exact boundary condition
# How a mode continues the spline's coefficients, where that is not as it continues the samples.
_FOR_PREFILTER = {
    "constant": "mirror",
    "grid-constant": "mirror",
    "nearest": "reflect",
    "wrap": "mirror",
}
_FOR_SAMPLING = {"constant": "mirror", "wrap": "mirror"}


def _as_order(order: int) -> int:
    if not 0 <= operator.index(order) <= 5:
        raise ImageError(f"a spline's order must be from 0 to 5, not {order}")
    if order > 3:
        raise UnsupportedError(f"order={order}")
    return order


@functools.cache
def _prefilter_factors(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Two short filters that together respond as `pole ** abs(n)` does, to within rounding.

    One has the first few powers, forwards and backwards. The other repeats it at that distance.
    """
    pole = POLES[order]
    powers = pole ** np.arange(PREFILTER_GAP)
    near = np.convolve(powers, powers[::-1])
    radius = int(math.log(EPSILON, -pole)) // PREFILTER_GAP * PREFILTER_GAP
    distances = abs(np.arange(-radius, radius + 1))
    far = np.where(distances % PREFILTER_GAP, 0, pole**distances)
    return near / near.sum(), far / far.sum()


@traced
def _prefiltered(x: NDArray, order: int, axis: int, dtype: DType, mode: str) -> NDArray:
    if order < 2 or x.shape[axis] < 2 or not x.size:
        return x.astype(dtype, "C")
    factors, wide = _prefilter_factors(order), dtypes.promote(x.dtype, FLOAT64)
    window = Window.along(axis, x.ndim, sum(map(len, factors)) - 1, 0)
    x = window.padded(x, _FOR_PREFILTER.get(as_mode(mode), mode), 0.0)
    for weights in factors:
        shape = [-1 if n == axis else 1 for n in range(x.ndim)]
        x = weighted_sums(x, weights.reshape(shape), wide, skips_zeros=True)
    return stored(x, dtype)


@device_version
def spline_filter1d(
    input: Any, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> NDArray:
    """The coefficients of the spline that passes through the elements along one axis.

    The input is extended exactly. In the mode "reflect" SciPy's is approximate, on short axes.
    """
    x = as_image(input, output)
    order, dtype = _as_order(order), output_dtype(output, x.dtype, x.shape)
    return delivered(_prefiltered(x, order, as_axis(axis, x.ndim), dtype, mode), output)


@device_version
def spline_filter(
    input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> NDArray:
    """`spline_filter1d` along each axis in turn.

    The input is extended exactly. In the mode "reflect" SciPy's is approximate, on short axes.
    """
    x = as_image(input, output)
    order, dtype = _as_order(order), output_dtype(output, x.dtype, x.shape)
    for axis in range(x.ndim):
        x = _prefiltered(x, order, axis, dtype, mode)
    return delivered(x if x.ndim else x.astype(dtype), output)


def _bounced(at: NDArray, period: int) -> NDArray:
    return ufuncs.minimum(at, period - at)


@traced
def _folded(at: NDArray, length: int, mode: str) -> NDArray:
    """Coordinates brought to within an element of the array, in the modes that repeat it."""
    last = length - 1
    if mode in ("constant", "grid-constant", "nearest"):
        return at
    if not last:
        return at * 0
    if mode == "mirror":
        turned = ufuncs.fmod(abs(at), 2 * last)
        # Just beyond the end it stays, which decides the ties of order 0 as SciPy does.
        return where((at > last) & (turned < length), turned, _bounced(turned, 2 * last))
    if mode == "wrap":
        inside = ufuncs.fmod(at, last) + where(at < 0, last, 0)
    elif mode == "grid-wrap":
        inside = at % length
    else:  # the mirrors stand half an element beyond the ends
        inside = _bounced(ufuncs.fmod(abs(at + 0.5), 2 * length), 2 * length) - 0.5
    return where((at < 0) | (at > last), inside, at)


def _basis(t: NDArray, order: int) -> list[Any]:
    """The weights of the `order + 1` coefficients around a point, `t` from the middle one."""
    if order == 1:
        weights = [1 - t]
    elif order == 2:
        weights = [0.5 * (0.5 - t) * (0.5 - t), 0.75 - t * t]
    else:
        u = 1 - t
        weights = [u * u * u / 6, (t * t * (t - 2) * 3 + 4) / 6, (u * u * (u - 2) * 3 + 4) / 6]
    return [*weights, functools.reduce(operator.sub, weights, 1)]


@traced
def _with_margin(x: NDArray, rank: int, margin: int, mode: str, cval: Any) -> NDArray:
    return extended(x, [(margin, margin)] * rank + [(0, 0)] * (x.ndim - rank), mode, cval)


@traced
def _sample(x: NDArray, points: Sequence[NDArray], order: int, mode: str, cval: Any) -> NDArray:
    """The spline with the coefficients `x`, at points whose coordinates broadcast together."""
    points = [_folded(at, length, mode) for at, length in zip(points, x.shape, strict=False)]
    padded = _with_margin(x, len(points), order + 2, _FOR_SAMPLING.get(mode, mode), cval)
    return _gathered(padded.astype(padded.dtype, "C", copy=False), points, order)


@traced
def _gathered(padded: NDArray, points: Sequence[NDArray], order: int) -> NDArray:
    """As `_sample`, from coefficients in C order that have `order + 2` more on each side."""
    margin, rank = order + 2, len(points)
    steps = [math.prod(padded.shape[n + 1 :]) for n in range(rank)]
    before = margin - order // 2
    corner: Any = before * sum(steps)
    bases = []
    for at, length, step in zip(points, padded.shape, steps, strict=False):
        middle = ufuncs.floor(at if order % 2 else at + 0.5)
        # Whatever the coordinate is, even NaN, the window lies within the padding.
        place = ufuncs.fmin(ufuncs.fmax(middle, -before), length - before - order - 1)
        corner = corner + (place * step if step > 1 else place)
        beyond = [None] * (padded.ndim - rank)
        bases.append(_basis((at - middle)[..., *beyond], order) if order else [])
    # A number that the compiler knows to be unsigned halves the instructions of a gather.
    corner = (corner if padded.size >> 32 else corner.astype(UINT32)).astype(INT64)
    rest = dense(padded.shape[rank:], padded.dtype)

    def term(place: Ints) -> NDArray:
        start = sum(map(operator.mul, place, steps))
        value = gather(Slices(padded, rest, start, 1, corner, padded.size), order="C")
        return math.prod(map(operator.getitem, bases, place), start=value) if order else value

    return functools.reduce(ufuncs.add, map(term, np.ndindex((order + 1,) * rank)))


def _interpolate(
    x: NDArray,
    points: Sequence[NDArray],
    shape: Ints,
    output: Any,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
) -> Any:
    """The spline over the first axes of `x`, for each of which `points` has a coordinate."""
    order, mode, cval = _as_order(order), as_mode(mode), as_cval(cval, x)
    if not x.ndim or not shape:
        raise ImageError(f"the input and the output need axes, and have shapes {x.shape}, {shape}")
    dtype, wide = output_dtype(output, x.dtype, shape), dtypes.promote(x.dtype, FLOAT64)
    if not x.size or 0 in shape:
        return delivered(full(shape, cval, device=x.device).astype(dtype), output)
    if prefilter and order > 1:
        if mode in ("nearest", "grid-constant"):
            x = _with_margin(x, len(points), PREFILTER_MARGIN, mode, cval)
            points = [at + PREFILTER_MARGIN for at in points]
        for axis in range(len(points)):
            x = _prefiltered(x, order, axis, wide, mode)
    values = _sample(x, points, order, mode, cval)
    if mode == "constant":
        inside = [(at >= 0) & (at <= n - 1) for at, n in zip(points, x.shape, strict=False)]
        is_inside = functools.reduce(operator.and_, inside)[..., *[None] * (x.ndim - len(points))]
        values = where(is_inside, values.astype(wide, copy=False), cval)
    return delivered(_rounded(values, dtype), output)


def _rounded(values: NDArray, dtype: DType) -> NDArray:
    """Integers are rounded away from zero, and saturate."""
    if dtype.kind in "iu" and values.dtype != dtype:
        values, limits = values.astype(FLOAT64, copy=False), np.iinfo(dtype)
        highest = limits.max if dtype.itemsize < 8 else math.nextafter(limits.max, 0)
        values = clip(values + ufuncs.copysign(0.5, values), float(limits.min), float(highest))
    return stored(values, dtype)


def _grid(x: NDArray, shape: Ints) -> list[NDArray]:
    """The indices along each axis of `shape`, as floats that broadcast."""
    return list(indices(shape, FLOAT64, sparse=True, device=x.device))


def _mapped(grid: list[NDArray], matrix: np.ndarray, offsets: Any) -> list[Any]:
    return [sum(map(operator.mul, grid, row), by) for row, by in zip(matrix, offsets, strict=True)]


@device_version
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> NDArray:
    """The input interpolated at points. The first axis of `coordinates` runs over the input's."""
    x = as_image(input, coordinates, output)
    points = as_image(coordinates, x)
    if points.dtype.kind == "c":
        raise DTypeError(f"coordinates must be real, not {points.dtype}")
    if points.shape[:1] != (x.ndim,):
        raise ImageError(f"coordinates of shape {points.shape} do not suit {x.ndim} axes")
    rows = [each.astype(FLOAT64, copy=False) for each in points]
    return _interpolate(x, rows, points.shape[1:], output, order, mode, cval, prefilter)


@device_version
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> NDArray:
    """Element `i` of the result is the input interpolated at `matrix @ i + offset`.

    The matrix may also be its diagonal alone, or have the offset as a further column.
    """
    x, matrix = as_image(input, output), parameter(matrix, float)
    if output_shape is None:
        output_shape = output.shape if isinstance(output, NDArray | np.ndarray) else x.shape
    shape, rank = as_shape(output_shape), x.ndim
    if matrix.ndim == 2 and matrix.shape[1] == rank + 1 and len(matrix) in (rank, rank + 1):
        if len(matrix) > rank and matrix[rank].tolist() != [0] * rank + [1]:
            raise ImageError(f"a homogeneous matrix ends in 0, ..., 0, 1, not {matrix[rank]}")
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    if matrix.shape != (rank, len(shape)) and not matrix.shape == (rank,) == (len(shape),):
        raise ImageError(f"a matrix of shape {matrix.shape} cannot map {shape} to {x.shape}")
    grid, offsets = _grid(x, shape), map(float, per_axis(offset, rank, "offset"))
    if matrix.ndim == 1:
        points = [at * scale + by for at, scale, by in zip(grid, matrix, offsets, strict=True)]
    else:
        points = _mapped(grid, matrix, offsets)
    return _interpolate(x, points, shape, output, order, mode, cval, prefilter)


@device_version
@traced
def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> NDArray:
    """The input moved by a distance along each axis, which need not be whole."""
    x = as_image(input, output)
    points = list(map(operator.sub, _grid(x, x.shape), per_axis(shift, x.ndim, "shift")))
    return _interpolate(x, points, x.shape, output, order, mode, cval, prefilter)


@device_version
@traced
def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> NDArray:
    """The input resized by a factor along each axis.

    The centres of the outermost elements stay in place, or with `grid_mode` their outer edges.
    """
    x = as_image(input, output)
    factors = per_axis(zoom, x.ndim, "zoom")
    shape = as_shape([round(n * factor) for n, factor in zip(x.shape, factors, strict=True)])
    if x.ndim and prefilter and all(factor == 1 for factor in factors):
        order = 0 * _as_order(order)  # nothing moves, so not even rounding may change an element
    if grid_mode and mode in ("constant", "wrap"):
        warn(f"It is recommended to use mode = grid-{mode} when grid_mode is True", UserWarning)
    points = []
    for at, old, new in zip(_grid(x, shape), x.shape, shape, strict=True):
        if grid_mode:
            points.append((at + 0.5) * (old / max(new, 1)) - 0.5)
        else:
            points.append(at * ((old - 1) / (new - 1) if new > 1 else 1))
    return _interpolate(x, points, shape, output, order, mode, cval, prefilter)


def _cosine_and_sine(degrees: float) -> tuple[float, float]:
    """From the nearest right angle, so that they are exact there."""
    quarters = math.floor(abs(degrees) / 90 + 0.5)
    turn = cmath.rect(1, math.radians(abs(degrees) - 90 * quarters)) * 1j ** (quarters % 4)
    return turn.real, turn.imag if degrees > 0 else -turn.imag


@device_version
@traced
def rotate(
    input: Any,
    angle: float,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> NDArray:
    """The input turned by `angle` degrees in a plane; with `reshape`, grown to hold all of it."""
    x, listed = as_image(input, output), parameter(axes)
    if x.ndim < 2 or listed.shape != (2,) or (listed % 1).any():
        raise ImageError(f"a rotation needs two axes, and has {axes} of the shape {x.shape}")
    plane = sorted(as_axis(int(axis), x.ndim) for axis in listed)
    cos, sin = _cosine_and_sine(float(angle))
    matrix, old = np.array([[cos, sin], [-sin, cos]], float), np.take(x.shape, plane)
    new = (abs(matrix) @ old + 0.5).astype(int) if reshape else old
    offset = (old - 1) / 2 - matrix @ ((new - 1) / 2)
    planes = moveaxis(x, plane, (0, 1))
    shape = (*new.tolist(), *planes.shape[2:])
    places = np.argsort([*plane, *(axis for axis in range(x.ndim) if axis not in plane)])
    dtype = output_dtype(output, x.dtype, tuple([shape[n] for n in places]))
    points = _mapped(_grid(x, shape[:2]), matrix, offset)
    turned = _interpolate(planes, points, shape, dtype, order, mode, cval, prefilter)
    return delivered(moveaxis(turned, (0, 1), plane).astype(dtype, "C", copy=False), output)
