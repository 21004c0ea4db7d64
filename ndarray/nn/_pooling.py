"""The largest and the mean of each patch of an image."""

from __future__ import annotations

import math
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, needs_gradient, rule_for
from ndarray._core.recording.opaque import empty_output, record
from ndarray._ir.opaque import MAX_POOL, MAX_POOL_BACKWARD
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.elementwise import where
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import ArgumentError, ShapeError
from ndarray.nn._gradients import floats
from ndarray.nn._patches import Sweeps, covered, folded, per_axis, sweeps_over, unfolded

_TAPS = -3, -2
MAX_TAPS, MAX_ELEMENTS = 256, 1 << 31  # of the kernels in kernels/nn/pooling.cuh


def _image(
    name: str, x: Any, size: Any, stride: Any, padding: Any, dilation: Any
) -> tuple[NDArray, Sweeps]:
    x, widths = floats(x, f"the input of {name}"), per_axis(size, 2, "kernel_size", 1)
    if x.ndim not in (3, 4):
        raise ShapeError(f"{name} takes (batch, channels, height, width), not {x.shape}")
    padding = per_axis(padding, 2, "padding", 0)
    if any(2 * each > width for each, width in zip(padding, widths, strict=True)):
        raise ArgumentError(f"the padding {padding} is more than half of the kernel {widths}")
    stride = widths if stride is None else stride
    return moveaxis(x, -3, -1), sweeps_over(x.shape[-2:], widths, stride, padding, dilation)


def _is_inside(sweeps: Sweeps, like: NDArray) -> NDArray:
    pairs = zip(covered(sweeps, like), sweeps, strict=True)
    rows, columns = ((index >= 0) & (index < each.size) for index, each in pairs)
    return (rows & columns)[..., None]


def _candidates(image: NDArray, sweeps: Sweeps) -> NDArray:
    """(..., *places, taps, channels), with -inf in the padding."""
    patches = unfolded(image, sweeps)
    if any(each.before for each in sweeps):
        patches = where(_is_inside(sweeps, image), patches, -math.inf)
    *front, rows, columns, channels = patches.shape
    return patches.reshape(*front, rows * columns, channels)


def _has_kernel(x: NDArray, sweeps: Sweeps) -> bool:
    """Whether the pooling kernels serve for an image, or for its result's gradient."""
    spans = [each.size + each.stride + each.width * each.dilation for each in sweeps]
    return (
        x._storage.backend.is_accelerator
        and 0 < math.prod((*x.shape[:-3], *spans, x.shape[-1])) <= MAX_ELEMENTS
        and math.prod([max(each.width, each.stride) for each in sweeps]) <= MAX_TAPS
        and not needs_gradient(x)
    )


def _pooled(image: NDArray, sweeps: Sweeps, has_winners: bool) -> tuple[NDArray, NDArray | None]:
    """The largest of each patch, and the number of its tap. The first of several equals wins."""
    if _has_kernel(image, sweeps):
        shape = *image.shape[:-3], *[each.places for each in sweeps], image.shape[-1]
        result = empty_output(image, shape)
        winners = empty_output(image, shape, dtypes.UINT8) if has_winners else None
        record(MAX_POOL, image, result, winners, sweeps=sweeps)
        return result, winners
    candidates = _candidates(image, sweeps)
    dtype = dtypes.UINT8 if candidates.shape[-2] <= MAX_TAPS else dtypes.INT64
    return candidates.max(-2), candidates.argmax(-2).astype(dtype) if has_winners else None


@differentiable("image")
def _largest(image: NDArray, sweeps: Sweeps) -> NDArray:
    return _pooled(image, sweeps, False)[0]


@rule_for(_largest)
def _largest_rule(image: NDArray, sweeps: Sweeps) -> Recorded:
    """Only each winner's tap is saved. It takes the whole cotangent."""
    (out, winners), shape = _pooled(image, sweeps, True), image.shape

    def backward(g: NDArray) -> list[NDArray]:
        assert winners is not None
        if _has_kernel(g, sweeps):
            result = empty_output(g, shape)
            record(MAX_POOL_BACKWARD, g, winners, result, sweeps=sweeps)
            return [result]
        rows, columns = (each.width for each in sweeps)
        taps = arange(rows * columns, dtype=winners.dtype, device=g.device)
        won = winners[..., None, None, :] == taps.reshape(rows, columns, 1)
        return [folded(where(won, g[..., None, None, :], 0), sweeps)]

    return Recorded(out, backward)


def max_pool2d(
    x: Any, kernel_size: Any, *, stride: Any = None, padding: Any = 0, dilation: Any = 1
) -> NDArray:
    """The largest of each patch of an image.

    Parameters
    ----------
    x : array
        (batch, channels, height, width). The batch axis is optional.
    kernel_size : int or pair
        The size of a patch.
    stride : int or pair, optional
        The step from one patch to the next; by default `kernel_size`.
    padding : int or pair
        The elements added on both sides, which never win.
    dilation : int or pair
        The step between a patch's elements.

    Raises
    ------
    ShapeError
        If the kernel does not fit the image.
    ArgumentError
        If the padding is more than half of the kernel.

    Examples
    --------
    >>> nd.nn.max_pool2d(nd.arange(8.0).reshape(1, 2, 4), 2).tolist()
    [[[5.0, 7.0]]]
    """
    return moveaxis(
        _largest(*_image("max_pool2d", x, kernel_size, stride, padding, dilation)), -1, -3
    )


def avg_pool2d(
    x: Any,
    kernel_size: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    count_include_pad: bool = True,
) -> NDArray:
    """The mean of each patch of an image.

    Parameters
    ----------
    x, kernel_size, stride, padding
        As for `max_pool2d`.
    count_include_pad : bool
        Whether the padding counts as zeros, or is left out.

    Raises
    ------
    ShapeError
        If the kernel does not fit the image.
    ArgumentError
        If the padding is more than half of the kernel.

    Examples
    --------
    >>> nd.nn.avg_pool2d(nd.arange(8.0).reshape(1, 2, 4), 2).tolist()
    [[[2.5, 4.5]]]
    """
    image, sweeps = _image("avg_pool2d", x, kernel_size, stride, padding, 1)
    wide = dtypes.widened(image.dtype)
    count: Any = math.prod(each.width for each in sweeps)
    count = count if count_include_pad else _is_inside(sweeps, image).sum(_TAPS, wide)
    means = unfolded(image, sweeps).sum(_TAPS, wide) / count
    return moveaxis(means.astype(image.dtype, copy=False), -1, -3)
