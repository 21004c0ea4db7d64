"""A convolution and its two transposes, by kernels that store no patches.

Arrays are as in _convolutions.py. Each function gives None where those kernels do not serve.
"""

from __future__ import annotations

from ndarray._base import dtypes
from ndarray._base.layout import PACK_BYTES, Ints
from ndarray._core.array import NDArray
from ndarray._core.derivatives import needs_gradient
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._ir.opaque import CONVOLVE, JOIN_TAPS, KERNEL_GRADIENT, OCTET, Sweep
from ndarray._numpy.creation.arrays import zeros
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
    """Whether a pixel's octet would be at least half padding, and its taps can be joined."""
    return 2 * image.shape[-1] <= OCTET and sweeps[-1].width > 1


def _joined(sweeps: Sweeps) -> Sweeps:
    """Those over an image in which each row of a patch has become one pixel."""
    places = sweeps[-1].places
    return *sweeps[:-1], Sweep(places, 1, 1, 1, 0, places)


def _with_taps_joined(image: NDArray, sweep: Sweep) -> NDArray:
    length = _whole(sweep.width * image.shape[-1])
    result = empty_output(image, (*image.shape[:-3], sweep.places, 1, length))
    record(JOIN_TAPS, image, result, sweep=sweep)
    return result


def splits_for(shape: Ints, sweeps: Sweeps, x: NDArray, *others: NDArray | None) -> int | None:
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
    if not splits_for(kernel.shape, sweeps, x, kernel, bias):
        return None
    if not is_transposed and _is_thin(x, sweeps):
        rows = _in_octets(kernel.reshape(*kernel.shape[:-2], 1, -1), -1)
        return convolved(
            _with_taps_joined(x, sweeps[-1]), rows, bias, activation, _joined(sweeps), False
        )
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
    if not (splits := splits_for((groups, outputs, *widths, channels), sweeps, image, g)):
        return None
    if _is_thin(image, sweeps):
        rows = by_kernel(_with_taps_joined(image, sweeps[-1]), g, _joined(sweeps))
        shape = groups, outputs, *widths, channels
        return rows if rows is None else rows[..., : widths[-1] * channels].reshape(shape)
    shape = splits, groups, _whole(outputs), *widths, _whole(channels)
    partials = empty_output(g, shape, dtypes.FLOAT32)
    record(
        KERNEL_GRADIENT, _in_octets(image, -1), _in_octets(g, -1), partials, sweeps=_plane(sweeps)
    )
    return partials[:, :, :outputs, ..., :channels].sum(0).astype(g.dtype)
