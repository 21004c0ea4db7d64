"""Binary morphology: `and` and `or` over windows."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from ndarray._base.dtypes import BOOL
from ndarray._core.array import NDArray
from ndarray._core.recording.tracing import traced
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import full_like, zeros_like
from ndarray._numpy.elementwise import where
from ndarray.scipy._fallback import device_version, parameter
from ndarray.scipy._windows import combined
from ndarray.scipy.ndimage._arguments import (
    ImageError,
    Window,
    as_axes,
    as_image,
    delivered,
    output_dtype,
    real_image,
    spread,
)

STEPS_PER_READ = 8  # when steps are repeated until nothing changes


def as_structure(structure: Any, rank: int) -> np.ndarray:
    """By default, an element and its neighbours along each axis."""
    if structure is None:
        return np.asarray(abs(np.indices((3,) * rank) - 1).sum(0) <= 1)
    return parameter(structure, bool)


@traced
def _repeat(
    dilates: bool,
    x: NDArray,
    structure: Any,
    iterations: int,
    mask: Any,
    border: Any,
    origin: Any,
    axes: Any,
) -> NDArray:
    """Erode or dilate where `mask` allows. Fewer than one iteration means until nothing changes."""
    iterations, axes = operator.index(iterations), as_axes(axes, x.ndim)
    footprint = spread(as_structure(structure, len(axes)), axes, x.ndim, "the structure")
    window, ufunc = Window.of(footprint.shape, origin, axes), ufuncs.logical_and
    if dilates:
        window, footprint, ufunc = window.mirrored(), np.flip(footprint), ufuncs.logical_or
    if mask is not None and (mask := as_image(mask, x)).shape != x.shape:
        raise ImageError(f"the mask has the shape {mask.shape}, and the input {x.shape}")
    x = x.astype(BOOL, "C")
    for count in itertools.count(1) if x.size else ():
        before = x
        if footprint.any():
            x = combined(ufunc, window.padded(x, "constant", bool(border)), footprint, BOOL)
        else:
            x = full_like(x, not dilates)
        if mask is not None:
            x = where(mask, x, before)
        looks = iterations < 1 and count % STEPS_PER_READ == 0
        if count == iterations or (looks and not (x != before).any()):
            break
    return x


def _as_output(result: NDArray, output: Any) -> Any:
    """As in SciPy, the result is boolean unless `output` is an array."""
    output_dtype(output, BOOL, result.shape)
    return delivered(result, output)


@device_version
def binary_erosion(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> NDArray:
    """True where all that the structure covers is. `brute_force` changes no result."""
    x = real_image(input, mask, output)
    result = _repeat(False, x, structure, iterations, mask, border_value, origin, axes)
    return _as_output(result, output)


@device_version
def binary_dilation(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> NDArray:
    """True where any that the mirrored structure covers is. `brute_force` changes no result."""
    x = real_image(input, mask, output)
    result = _repeat(True, x, structure, iterations, mask, border_value, origin, axes)
    return _as_output(result, output)


@device_version
def binary_opening(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> NDArray:
    """The dilation of the erosion."""
    x, how = real_image(input, mask, output), (structure, iterations, mask, border_value, origin)
    return _as_output(_repeat(True, _repeat(False, x, *how, axes), *how, axes), output)


@device_version
def binary_closing(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> NDArray:
    """The erosion of the dilation."""
    x, how = real_image(input, mask, output), (structure, iterations, mask, border_value, origin)
    return _as_output(_repeat(False, _repeat(True, x, *how, axes), *how, axes), output)


@device_version
def binary_propagation(
    input: Any,
    structure: Any = None,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The input, dilated within `mask` until nothing changes."""
    return binary_dilation(input, structure, -1, mask, output, border_value, origin, axes=axes)


@device_version
def binary_fill_holes(
    input: Any, structure: Any = None, output: Any = None, origin: Any = 0, *, axes: Any = None
) -> NDArray:
    """True except for the background that is connected to the border."""
    background = real_image(input, output) == 0
    outside = _repeat(True, zeros_like(background), structure, -1, background, 1, origin, axes)
    return _as_output(~outside, output)


@device_version
def binary_hit_or_miss(
    input: Any,
    structure1: Any = None,
    structure2: Any = None,
    output: Any = None,
    origin1: Any = 0,
    origin2: Any = None,
    *,
    axes: Any = None,
) -> Any:
    """True where `structure1` covers only true elements, and `structure2` only false ones."""
    x = real_image(input, output)
    hits = as_structure(structure1, len(as_axes(axes, x.ndim)))
    misses = ~hits if structure2 is None else structure2
    origin2 = origin1 if origin2 is None else origin2
    result = _repeat(False, x, hits, 1, None, 0, origin1, axes)
    result = _as_output(result & _repeat(False, x == 0, misses, 1, None, 1, origin2, axes), output)
    return None if result is output else result
