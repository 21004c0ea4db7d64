"""The patches under a sliding kernel, for convolutions and pooling. Channels come last here.

Both directions are gathers, whose indices are out of range in the padding. So neither stores a
padded array, and overlapping patches add up without atomics.
"""

from __future__ import annotations

from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import Ints, as_ints
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.recording.indirect import gather, slices_of
from ndarray._core.recording.tracing import traced
from ndarray._ir.opaque import Sweep
from ndarray._ir.operations import OUTSIDE
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.elementwise import where
from ndarray.errors import ArgumentError, ShapeError

Sweeps = tuple[Sweep, ...]


def per_axis(value: Any, rank: int, name: str, least: int) -> Ints:
    """One integer for all the axes, or one for each."""
    found = as_ints(value, name)
    if len(found) not in (1, rank) or min(found) < least:
        raise ArgumentError(
            f"{name} must be 1 or {rank} integers of at least {least}, not {value!r}"
        )
    return found * (rank // len(found))


def sweeps_over(sizes: Ints, widths: Ints, stride: Any, padding: Any, dilation: Any) -> Sweeps:
    """`padding` may also be "valid" or "same", of which an odd one has the extra at its end."""
    rank = len(sizes)
    strides, dilations = (
        per_axis(stride, rank, "stride", 1),
        per_axis(dilation, rank, "dilation", 1),
    )
    reaches = [gap * (width - 1) for gap, width in zip(dilations, widths, strict=True)]
    if not isinstance(padding, str):
        totals = [2 * each for each in per_axis(padding, rank, "padding", 0)]
    elif padding == "valid" or (padding == "same" and max(strides) == 1):
        totals = [reach * (padding == "same") for reach in reaches]
    else:
        raise ArgumentError(
            f"padding must be integers, 'valid', or with a stride of 1 'same', not {padding!r}"
        )
    axes = zip(sizes, widths, strides, dilations, totals, reaches, strict=True)
    found = tuple(
        Sweep(size, width, step, gap, total // 2, (size + total - reach - 1) // step + 1)
        for size, width, step, gap, total, reach in axes
    )
    if min(min(each.size, each.width, each.places) for each in found) < 1:
        raise ShapeError(f"a kernel of {widths} does not fit {sizes} with the padding {padding!r}")
    return found


def _along(length: int, axis: int, rank: int, like: NDArray) -> NDArray:
    return arange(length, device=like.device)[(..., *[None] * (rank - 1 - axis))]


def covered(sweeps: Sweeps, like: NDArray) -> list[NDArray]:
    """For each axis, the index under each tap. They broadcast to (*places, *widths)."""
    rank = len(sweeps)
    return [
        _along(each.places, axis, 2 * rank, like) * each.stride
        + (_along(each.width, rank + axis, 2 * rank, like) * each.dilation - each.before)
        for axis, each in enumerate(sweeps)
    ]


@differentiable("x")
@traced
def unfolded(x: NDArray, sweeps: Sweeps) -> NDArray:
    """From (..., *sizes, channels) to (..., *places, *widths, channels), with zeros outside."""
    first = x.ndim - 1 - len(sweeps)
    chosen = slices_of(x, range(first, x.ndim - 1), covered(sweeps, x), wraps=False)
    return gather(chosen, first, "C")


@rule_for(unfolded)
def _unfolded(x: NDArray, sweeps: Sweeps) -> Recorded:
    return Recorded(unfolded(x, sweeps), lambda g: [folded(g, sweeps)])


@differentiable("patches")
@traced
def folded(patches: NDArray, sweeps: Sweeps) -> NDArray:
    """The transpose of `unfolded`: each element is the sum over the taps that covered it."""
    rank, places, taps = len(sweeps), [], []
    for axis, each in enumerate(sweeps):
        start = _along(each.size, axis, 2 * rank, patches) + each.before
        if each.dilation == 1:  # only one tap in each stride can have covered an element
            earlier = _along(-(-each.width // each.stride), rank + axis, 2 * rank, patches)
            taps.append(start % each.stride + earlier * each.stride)
            places.append(start // each.stride - earlier)
        else:
            taps.append(_along(each.width, rank + axis, 2 * rank, patches))
            start = start - taps[-1] * each.dilation
            places.append(where(start % each.stride == 0, start // each.stride, OUTSIDE))
    first = patches.ndim - 1 - 2 * rank
    chosen = slices_of(patches, range(first, patches.ndim - 1), places + taps, wraps=False)
    total = gather(chosen, first, "C").sum(
        tuple(range(-1 - rank, -1)), dtypes.widened(patches.dtype)
    )
    return total.astype(patches.dtype, copy=False)


@rule_for(folded)
def _folded(patches: NDArray, sweeps: Sweeps) -> Recorded:
    return Recorded(folded(patches, sweeps), lambda g: [unfolded(g, sweeps)])
