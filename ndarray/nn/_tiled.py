"""A convolution and its two transposes, by kernels that store no patches.

Arrays are as in _convolutions.py. Each function gives None where those kernels do not serve.
"""

from __future__ import annotations

from ndarray._base import dtypes
from ndarray._base.layout import PACK_BYTES, Ints
from ndarray._core.array import NDArray
from ndarray._core.derivatives import needs_gradient
from ndarray._core.recording.indirect import gather, slices_of
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._ir.opaque import CONVOLVE, KERNEL_GRADIENT, OCTET, Sweep
from ndarray._numpy.creation.arrays import arange, zeros
from ndarray._numpy.elementwise import where
from ndarray.nn._patches import Sweeps


def _whole(count: int) -> int:
    return -(-count // OCTET) * OCTET


def _in_octets(x: NDArray, *axes: int) -> NDArray:
    """Aligned and in C order, with zeros that fill the last octet along these axes."""
    shape = list(x.shape)
    for axis in axes:
        shape[axis] = _whole(shape[axis])
    if tuple(shape) == x.shape:
        return x if x._layout.c_contiguous and not x._offset % PACK_BYTES else x.copy()
    padded = zeros(shape, x.dtype, device=x.device)
    padded[tuple(map(slice, x.shape))] = x
    return padded


def _plane(sweeps: Sweeps) -> Sweeps:
    """A line is an image of one row."""
    return (Sweep(1, 1, 1, 1, 0, 1), *sweeps)[-2:]


def _is_thin(image: NDArray, sweeps: Sweeps) -> bool:
    """Whether a pixel would be mostly padding. Each row of a patch is then made one pixel."""
    return 2 * image.shape[-1] <= OCTET and sweeps[-1].width > 1 and THIN[0]

THIN=[True]

def _rows_as_pixels(image: NDArray, sweep: Sweep) -> NDArray:
    """From (..., size, 1, channels) to (..., places, 1, width * channels), in whole octets."""
    channels, device, first = image.shape[-1], image.device, image.ndim - 3
    elements = arange(_whole(sweep.width * channels), dtype=dtypes.INT32, device=device)
    starts = arange(sweep.places, dtype=dtypes.INT32, device=device) * sweep.stride - sweep.before
    taps = elements // channels
    columns = where(taps < sweep.width, starts[:, None] + taps * sweep.dilation, -1)
    indices = [columns, elements % channels]
    chosen = slices_of(image[..., 0, :], (first, first + 1), indices, wraps=False)
    return gather(chosen, first, "C")[..., None, :]


def _thickened(image: NDArray, sweeps: Sweeps) -> tuple[NDArray, Sweeps]:
    places = sweeps[-1].places
    return _rows_as_pixels(image, sweeps[-1]), (*sweeps[:-1], Sweep(places, 1, 1, 1, 0, places))


def _splits(shape: Ints, sweeps: Sweeps, x: NDArray, *others: NDArray | None) -> int | None:
    """Those of the gradient of a kernel of `shape`, if the kernels serve for these operands."""
    groups, outputs, *widths, channels = shape
    if x.itemsize != 2 or not (x.size and outputs and channels) or needs_gradient(x, *others):
        return None
    if groups > 1 and min(outputs, channels) < OCTET:  # a tile would be nearly all padding
        return None
    kernel = groups, _whole(outputs), *widths, _whole(channels)
    return x._storage.backend.fit(CONVOLVE, (), batch=len(x), kernel=kernel, sweeps=_plane(sweeps))


@traced
def convolved(
    x: NDArray,
    kernel: NDArray,
    bias: NDArray | None,
    activation: str | None,
    sweeps: Sweeps,
    is_transposed: bool,
) -> NDArray | None:
    """The convolution or its transpose, with its bias and its activation."""
    if not _splits(kernel.shape, sweeps, x, kernel, bias):
        return None
    if not is_transposed and _is_thin(x, sweeps):
        rows = _in_octets(kernel.reshape(*kernel.shape[:-2], 1, -1), -1)
        image, down = _thickened(x, sweeps)
        return convolved(image, rows, bias, activation, down, False)
    kernel = kernel.swapaxes(1, -1) if is_transposed else kernel
    groups, outputs = kernel.shape[:2]
    sizes = [each.size if is_transposed else each.places for each in sweeps]
    result = empty_output(x, (len(x), *sizes, groups, _whole(outputs)))
    record(
        CONVOLVE,
        _in_octets(x, -1),
        _in_octets(kernel, 1, -1),
        None if bias is None else _in_octets(bias.reshape(groups, outputs), 1),
        result,
        sweeps=_plane(sweeps),
        is_transposed=is_transposed,
        activation=activation,
    )
    return result if outputs == result.shape[-1] else result[..., :outputs].copy()


@traced
def by_kernel(image: NDArray, g: NDArray, sweeps: Sweeps) -> NDArray | None:
    """The gradient of the kernel, from that of the result."""
    (groups, outputs), channels = g.shape[-2:], image.shape[-1]
    widths = [each.width for each in sweeps]
    if not (splits := _splits((groups, outputs, *widths, channels), sweeps, image, g)):
        return None
    if _is_thin(image, sweeps):
        image, down = _thickened(image, sweeps)
        rows = by_kernel(image, g, down)
        shape = groups, outputs, *widths, channels
        return rows if rows is None else rows[..., : widths[-1] * channels].reshape(shape)
    shape = splits, groups, _whole(outputs), *widths, _whole(channels)
    partials = empty_output(g, shape, dtypes.FLOAT32)
    record(KERNEL_GRADIENT, _in_octets(image, -1), _in_octets(g, -1), partials, sweeps=_plane(sweeps))
    return partials[:, :, :outputs, ..., :channels].sum(0).astype(g.dtype)
