"""Convolutions, as matrix products of patches. A bias and an activation join the product.

The patches are stored only where _tiled.py does not serve. Inside, an image is (batch, *sizes,
groups, channels), a kernel is (groups, outputs, *widths, channels), and a result is (batch,
*places, groups, outputs).
"""

from __future__ import annotations

import math
import operator
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, is_wanted, rule_for
from ndarray._core.recording.elementwise import apply
from ndarray._ir.activations import RELU
from ndarray._ir.opaque import Sweep
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import ArgumentError, ShapeError
from ndarray.nn import _tiled as tiled
from ndarray.nn._gradients import floats
from ndarray.nn._layers import activation_row
from ndarray.nn._patches import Sweeps, folded, per_axis, sweeps_over, unfolded


def _pixels(x: NDArray) -> NDArray:
    """For each group, a row for each pixel."""
    return x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:]).swapaxes(0, 1)


def _patches(image: NDArray, sweeps: Sweeps) -> NDArray:
    """For each group, a row for each patch."""
    batch, *_, groups, channels = image.shape
    places, taps = math.prod([x.places for x in sweeps]), math.prod([x.width for x in sweeps])
    return unfolded(moveaxis(image, -2, 0), sweeps).reshape(groups, batch * places, taps * channels)


def _matrix(kernel: NDArray) -> NDArray:
    return kernel.reshape(*kernel.shape[:2], math.prod(kernel.shape[2:]))


@differentiable("x", "kernel", "bias")
def _convolved(
    x: NDArray,
    kernel: NDArray,
    bias: NDArray | None,
    activation: str | None,
    sweeps: Sweeps,
    is_transposed: bool,
) -> NDArray:
    """From an image to a result, or if it `is_transposed` the other way."""
    if (y := tiled.convolved(x, kernel, bias, activation, sweeps, is_transposed)) is not None:
        return y
    groups, sizes = len(kernel), [each.size if is_transposed else each.places for each in sweeps]
    if is_transposed:
        patches = _pixels(x) @ _matrix(kernel)
        y = folded(patches.reshape(groups, *x.shape[:-2], *kernel.shape[2:]), sweeps)
    else:
        y = _patches(x, sweeps) @ _matrix(kernel).mT
    outputs = y.shape[-1]
    y = moveaxis(y, 0, -2).reshape(len(x) * math.prod(sizes), groups * outputs)
    y = y if bias is None else y + bias
    y = y if (row := activation_row(activation)) is None else apply(row.forward, (y,))
    return y.reshape(len(x), *sizes, groups, outputs)


@rule_for(_convolved)
def _convolved_rule(
    x: NDArray,
    kernel: NDArray,
    bias: NDArray | None,
    activation: str | None,
    sweeps: Sweeps,
    is_transposed: bool,
) -> Recorded:
    """Patches are many times as large as the image, so they are never saved."""
    row = activation_row(activation)
    # A ReLU's result has the sign of its input, which can then stay within the product.
    inner = _convolved(x, kernel, bias, activation if row is RELU else None, sweeps, is_transposed)
    out = inner if row is None or row is RELU else apply(row.forward, (inner,))
    kept = None if row is None else inner
    wants_x, wants_kernel = is_wanted(x), is_wanted(kernel)

    def backward(g: NDArray) -> list[NDArray | None]:
        g = g if row is None else apply(row.backward, (kept, g))
        pixels, wide = tuple(range(g.ndim - 2)), dtypes.widened(g.dtype)
        by_bias = None if bias is None else g.sum(pixels, wide).reshape(-1)
        if wants_x and not tiled.splits_for(kernel.shape, sweeps, g, x, kernel):
            if is_transposed:
                return [*_from_patches_of(g, x, kernel, sweeps), by_bias]
            if all(each.stride == 1 for each in sweeps) and g.shape[-1] <= x.shape[-1]:
                by_x, by_kernel = _from_patches_of(g, x, _turned(kernel), _reversed(sweeps))
                return [by_x, _turned(by_kernel), by_bias]
        image, result = (g, x) if is_transposed else (x, g)
        by_x = _convolved(g, kernel, None, None, sweeps, not is_transposed) if wants_x else None
        return [by_x, _by_kernel(image, result, sweeps) if wants_kernel else None, by_bias]

    return Recorded(out, backward, [x, kernel, kept])


def _from_patches_of(g: NDArray, x: NDArray, kernel: NDArray, sweeps: Sweeps) -> list[Any]:
    """Both gradients of a transposed convolution, from one array of patches in the place of two."""
    patches = _patches(g, sweeps)
    by_x = (patches @ _matrix(kernel).mT).swapaxes(0, 1).reshape(x.shape)
    return [by_x, (_pixels(x).mT @ patches).reshape(kernel.shape)]


def _turned(kernel: NDArray) -> NDArray:
    """With strides of 1, a convolution is the transpose of that by this kernel, `_reversed`."""
    return kernel[:, :, *[slice(None, None, -1)] * (kernel.ndim - 3)].swapaxes(1, -1)


def _reversed(sweeps: Sweeps) -> Sweeps:
    return tuple(
        Sweep(places, width, 1, gap, gap * (width - 1) - before, size)
        for size, width, _, gap, before, places in sweeps
    )


def _by_kernel(image: NDArray, g: NDArray, sweeps: Sweeps) -> NDArray:
    if (found := tiled.by_kernel(image, g, sweeps)) is not None:
        return found
    found = _pixels(g).mT @ _patches(image, sweeps)
    return found.reshape(*g.shape[-2:], *[each.width for each in sweeps], image.shape[-1])


def _operands(
    name: str, rank: int, x: NDArray, weight: Any, bias: Any, groups: int, is_transposed: bool
) -> tuple[NDArray, NDArray, NDArray | None]:
    """The input as an image, the weight as a kernel, and the bias, all checked and of one dtype."""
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
    kernel = weight.astype(dtype, copy=False).reshape(
        groups, len(weight) // groups, *weight.shape[1:]
    )
    bias = None if bias is None else bias.astype(dtype, copy=False)
    sizes = range(3, 3 + rank)
    return image.transpose(0, *sizes, 1, 2), kernel.transpose(0, 1, *sizes, 2), bias


def _name(activation: Any) -> str | None:
    """A trace's key can hold it."""
    return None if (row := activation_row(activation)) is None else row.forward.name


def _like(x: NDArray, y: NDArray) -> NDArray:
    """`y` with the axes of the user's `x`."""
    _, *sizes, groups, channels = y.shape
    first = -1 - len(sizes)
    return moveaxis(y.reshape(*x.shape[:first], *sizes, groups * channels), -1, first)


def _convolution(
    rank: int, x: Any, weight: Any, bias: Any, groups: int, activation: Any, *steps: Any
) -> NDArray:
    x = floats(x, f"the input of conv{rank}d", weight, bias)
    image, kernel, bias = _operands(f"conv{rank}d", rank, x, weight, bias, groups, False)
    sweeps = sweeps_over(x.shape[-rank:], kernel.shape[2:-1], *steps)
    return _like(x, _convolved(image, kernel, bias, _name(activation), sweeps, False))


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
    image, kernel, bias = _operands("conv_transpose2d", 2, x, weight, bias, groups, True)
    options = {"stride": stride, "dilation": dilation, "padding": padding}
    steps = [per_axis(value, 2, name, int(name != "padding")) for name, value in options.items()]
    extras, sweeps = per_axis(output_padding, 2, "output_padding", 0), []
    axes = zip(x.shape[-2:], kernel.shape[2:-1], *steps, extras, strict=True)
    for places, width, step, gap, before, extra in axes:
        if extra >= max(step, gap):
            raise ArgumentError(f"output_padding must be below the stride or dilation, not {extra}")
        size = (places - 1) * step + gap * (width - 1) + 1 - 2 * before + extra
        if min(size, places, width) < 1:
            raise ShapeError(
                f"{x.shape} and a kernel of {kernel.shape[2:-1]} leave nothing within the "
                f"padding {padding}"
            )
        sweeps.append(Sweep(size, width, step, gap, before, places))
    return _like(x, _convolved(image, kernel, bias, _name(activation), tuple(sweeps), True))
