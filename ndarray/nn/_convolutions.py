"""Convolutions, as matrix products of patches. A bias and an activation join the product.

Inside, an image is (groups, batch, *sizes, channels), a kernel is (groups, taps * channels,
outputs), and a result is (groups, batch * places, outputs).
"""

from __future__ import annotations

import math
import operator
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.recording.elementwise import apply
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import ArgumentError, ShapeError
from ndarray.nn._gradients import floats
from ndarray.nn._layers import activation_row, by_weight
from ndarray.nn._patches import Sweep, Sweeps, folded, per_axis, sweeps_over, unfolded


def _rows(image: NDArray, sweeps: Sweeps) -> NDArray:
    """A row for each patch."""
    groups, batch, *_, channels = image.shape
    places, taps = (
        math.prod(each) for each in zip(*[(x.places, x.width) for x in sweeps], strict=True)
    )
    return unfolded(image, sweeps).reshape(groups, batch * places, taps * channels)


@differentiable("image", "kernel")
def _convolved(image: NDArray, kernel: NDArray, sweeps: Sweeps) -> NDArray:
    return _rows(image, sweeps) @ kernel


@rule_for(_convolved)
def _convolved_rule(image: NDArray, kernel: NDArray, sweeps: Sweeps) -> Recorded:
    """The patches are many times as large as the image, so they are made again."""

    def backward(g: NDArray) -> list[NDArray]:
        if all(each.stride == 1 for each in sweeps) and g.shape[-1] <= image.shape[-1]:
            return _from_patches_of(g, image, kernel, sweeps)
        return [_spread(g, kernel, sweeps), by_weight(_rows(image, sweeps), g, kernel)]

    return Recorded(_convolved(image, kernel, sweeps), backward, [image, kernel])


def _from_patches_of(g: NDArray, image: NDArray, kernel: NDArray, sweeps: Sweeps) -> list[NDArray]:
    """Both gradients of `_convolved`, from one array of patches in the place of two.

    With strides of 1 its transpose is a convolution too, by the kernel with its taps reversed.
    """
    groups, batch, *sizes, channels = image.shape
    taps, outputs = math.prod([each.width for each in sweeps]), g.shape[-1]
    back = [
        Sweep(places, width, 1, gap, gap * (width - 1) - before, size)
        for size, width, _, gap, before, places in sweeps
    ]
    rows = _rows(g.reshape(groups, batch, *[each.size for each in back], outputs), tuple(back))
    flipped = kernel.reshape(groups, taps, channels, outputs)[:, ::-1].mT
    by_image = rows @ flipped.reshape(groups, taps * outputs, channels)
    found = rows.mT @ image.reshape(groups, batch * math.prod(sizes), channels)
    found = found.reshape(groups, taps, outputs, channels)[:, ::-1].swapaxes(1, 2)
    return [by_image.reshape(image.shape), found.reshape(groups, outputs, taps * channels).mT]


def _spread(rows: NDArray, kernel: NDArray, sweeps: Sweeps) -> NDArray:
    """The transpose of `_convolved`, from a result to an image."""
    places, widths = [each.places for each in sweeps], [each.width for each in sweeps]
    batch, channels = rows.shape[1] // math.prod(places), kernel.shape[1] // math.prod(widths)
    patches = (rows @ kernel.mT).reshape(len(rows), batch, *places, *widths, channels)
    return folded(patches, sweeps)


def _operands(
    name: str, rank: int, x: NDArray, weight: Any, bias: Any, groups: int, is_transposed: bool
) -> tuple[NDArray, NDArray, NDArray | None]:
    """The input as an image, and the weight and the bias, all checked and of one dtype."""
    weight = floats(weight, "weight", x)
    if (groups := operator.index(groups)) < 1:
        raise ArgumentError(f"groups must be at least 1, not {groups}")
    if x.ndim not in (rank + 1, rank + 2) or weight.ndim != rank + 2:
        raise ShapeError(
            f"{name} takes an input of {rank + 2} axes, or without a batch {rank + 1}, and a "
            f"weight of {rank + 2}; the shapes are {x.shape} and {weight.shape}"
        )
    sides = weight.shape[1] * groups, len(weight)
    (inputs, outputs), channels = sides[:: -1 if is_transposed else 1], x.shape[-1 - rank]
    if len(weight) % groups or channels != inputs:
        wanted = "in, out / groups" if is_transposed else "out, in / groups"
        raise ShapeError(
            f"the weight of {name} must be ({wanted}, *kernel) for {channels} channels in "
            f"{groups} groups, not {weight.shape}"
        )
    bias = None if bias is None else floats(bias, "bias", x)
    if bias is not None and bias.shape != (outputs,):
        raise ShapeError(f"bias must have the shape {(outputs,)}, not {bias.shape}")
    dtype = dtypes.promote(x.dtype, weight.dtype)
    batch = len(x) if x.ndim == rank + 2 else 1
    image = x.astype(dtype, copy=False).reshape(batch, groups, inputs // groups, *x.shape[-rank:])
    return moveaxis(image, (1, 2), (0, -1)), weight.astype(dtype, copy=False), bias


def _kernel(weight: NDArray, groups: int) -> NDArray:
    outputs, *rest = weight.shape
    return moveaxis(weight, 1, -1).reshape(groups, outputs // groups, math.prod(rest)).mT


def _finished(y: NDArray, bias: NDArray | None, activation: Any, shape: list[int]) -> NDArray:
    """From (groups, ..., channels) to the user's axes. `shape` lacks the channels."""
    row, channels = activation_row(activation), len(y) * y.shape[-1]
    y = moveaxis(y, 0, -2).reshape(math.prod(shape), channels)
    y = y if bias is None else y + bias.astype(y.dtype, copy=False)
    y = y if row is None else apply(row.forward, (y,))
    return y.reshape(*shape, channels)


def _convolution(
    rank: int, x: Any, weight: Any, bias: Any, groups: int, activation: Any, *steps: Any
) -> NDArray:
    x = floats(x, f"the input of conv{rank}d", weight, bias)
    image, weight, bias = _operands(f"conv{rank}d", rank, x, weight, bias, groups, False)
    sweeps = sweeps_over(x.shape[-rank:], weight.shape[2:], *steps)
    y = _convolved(image, _kernel(weight, groups), sweeps)
    shape = [*x.shape[: -1 - rank], *[each.places for each in sweeps]]
    return moveaxis(_finished(y, bias, activation, shape), -1, -1 - rank)


def conv1d(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: Any = None,
) -> NDArray:
    """`conv2d` along one axis.

    Parameters
    ----------
    x : array
        (batch, in, length). The batch axis is optional.
    weight : array
        (out, in / groups, width).
    bias, stride, padding, dilation, groups, activation
        As for `conv2d`.

    Raises
    ------
    ShapeError
        If the shapes do not fit together.
    ArgumentError
        If an option is out of range.

    Examples
    --------
    >>> nd.nn.conv1d([[1.0, 2.0, 4.0]], [[[-1.0, 1.0]]]).tolist()
    [[1.0, 2.0]]
    """
    return _convolution(1, x, weight, bias, groups, activation, stride, padding, dilation)


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: Any = None,
) -> NDArray:
    """The correlations of images with kernels. In memory, the result's channels come last.

    Parameters
    ----------
    x : array
        (batch, in, height, width). The batch axis is optional.
    weight : array
        (out, in / groups, rows, columns).
    bias : array, optional
        One number for each output channel.
    stride : int or pair
        The step from one patch to the next.
    padding : int, pair, "valid" or "same"
        The zeros added on both sides. "same" keeps the size, and needs a stride of 1.
    dilation : int or pair
        The step between a patch's elements.
    groups : int
        The channels form so many runs, each with kernels of its own.
    activation : str or function, optional
        As for `linear`.

    Raises
    ------
    ShapeError
        If the shapes do not fit together.
    ArgumentError
        If an option is out of range.

    Examples
    --------
    >>> images, weight = nd.ones((2, 3, 8, 8)), nd.ones((16, 3, 3, 3))
    >>> nd.nn.conv2d(images, weight, stride=2, padding=1).shape
    (2, 16, 4, 4)
    """
    return _convolution(2, x, weight, bias, groups, activation, stride, padding, dilation)


def conv_transpose2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: Any = None,
) -> NDArray:
    """The transpose of `conv2d` with these options, which enlarges where that shrinks.

    Parameters
    ----------
    x : array
        (batch, in, height, width). The batch axis is optional.
    weight : array
        (in, out / groups, rows, columns).
    bias, stride, padding, dilation, groups, activation
        As for `conv2d`, but `padding` must be integers.
    output_padding : int or pair
        A stride takes several sizes to one. This chooses among them, from the least.

    Raises
    ------
    ShapeError
        If the shapes do not fit together.
    ArgumentError
        If an option is out of range.

    Examples
    --------
    >>> images, weight = nd.ones((2, 16, 4, 4)), nd.ones((16, 3, 3, 3))
    >>> nd.nn.conv_transpose2d(images, weight, stride=2, padding=1, output_padding=1).shape
    (2, 3, 8, 8)
    """
    x = floats(x, "the input of conv_transpose2d", weight, bias)
    image, weight, bias = _operands("conv_transpose2d", 2, x, weight, bias, groups, True)
    options = {"stride": stride, "dilation": dilation, "padding": padding}
    steps = [per_axis(value, 2, name, int(name != "padding")) for name, value in options.items()]
    extras, sweeps = per_axis(output_padding, 2, "output_padding", 0), []
    axes = zip(x.shape[-2:], weight.shape[2:], *steps, extras, strict=True)
    for places, width, step, gap, before, extra in axes:
        if extra >= max(step, gap):
            raise ArgumentError(f"output_padding must be below the stride or dilation, not {extra}")
        size = (places - 1) * step + gap * (width - 1) + 1 - 2 * before + extra
        if min(size, places, width) < 1:
            raise ShapeError(
                f"{x.shape} and {weight.shape} leave nothing within the padding {padding}"
            )
        sweeps.append(Sweep(size, width, step, gap, before, places))
    rows = image.reshape(groups, math.prod(image.shape[1:-1]), image.shape[-1])
    y = _spread(rows, _kernel(weight, groups), tuple(sweeps))
    shape = [*x.shape[:-3], *[each.size for each in sweeps]]
    return moveaxis(_finished(y, bias, activation, shape), -1, -3)
