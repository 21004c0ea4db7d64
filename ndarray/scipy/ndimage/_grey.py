"""Grey morphology, from minimum and maximum filters."""

from __future__ import annotations

from typing import Any, NamedTuple

from ndarray._base.dtypes import DType
from ndarray._core.array import NDArray
from ndarray._core.recording.tracing import traced
from ndarray._numpy import ufuncs
from ndarray.scipy._fallback import device_version
from ndarray.scipy.ndimage._arguments import delivered, output_dtype, real_image
from ndarray.scipy.ndimage._ranks import extreme


class _Element(NamedTuple):
    """A structuring element, and how it meets the boundary."""

    size: Any
    footprint: Any
    structure: Any
    mode: Any
    cval: Any
    origin: Any
    axes: Any

    def erode(self, x: NDArray, output: Any = None) -> Any:
        return extreme(ufuncs.minimum, x, *self[:3], output, *self[3:])

    def dilate(self, x: NDArray, output: Any = None) -> Any:
        return extreme(ufuncs.maximum, x, *self[:3], output, *self[3:], mirrors=True)


def _dtype(output: Any, x: NDArray) -> DType:
    return output_dtype(output, x.dtype, x.shape)


def _difference(high: NDArray, low: NDArray, output: Any) -> Any:
    subtract = ufuncs.bitwise_xor if high.dtype == low.dtype == bool else ufuncs.subtract
    result = subtract(high, low)
    return delivered(result.astype(output_dtype(output, result.dtype, result.shape)), output)


@device_version
@traced
def grey_erosion(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The minimum over each window of the input less `structure`."""
    x = real_image(input, output)
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return element.erode(x, output)


@device_version
@traced
def grey_dilation(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The maximum over each mirrored window of the input plus `structure`."""
    x = real_image(input, output)
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return element.dilate(x, output)


@device_version
@traced
def grey_opening(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The dilation of the erosion."""
    x = real_image(input, output)
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return element.dilate(element.erode(x), output)


@device_version
@traced
def grey_closing(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The erosion of the dilation."""
    x = real_image(input, output)
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return element.erode(element.dilate(x), output)


@device_version
@traced
def morphological_gradient(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The dilation less the erosion."""
    x = real_image(input, output)
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return _difference(element.dilate(x), element.erode(x, _dtype(output, x)), output)


@device_version
@traced
def morphological_laplace(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The dilation plus the erosion, less twice the input."""
    x = real_image(input, output)
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return _difference(element.dilate(x) + element.erode(x, _dtype(output, x)) - x, x, output)


@device_version
@traced
def white_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The input less its opening."""
    x = real_image(input, output)
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return _difference(x, element.dilate(element.erode(x), _dtype(output, x)), output)


@device_version
@traced
def black_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> NDArray:
    """The closing less the input."""
    x = real_image(input, output)
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return _difference(element.erode(element.dilate(x), _dtype(output, x)), x, output)
