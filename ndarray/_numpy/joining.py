"""Joining, splitting, repeating and rolling arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import (
    as_axis,
    as_ints,
    as_shape,
    broadcast_shapes,
    dense,
    joined_order,
)
from ndarray._core.array import NDArray, new_array
from ndarray._core.dispatch import methods, routine
from ndarray._core.recording.indirect import rolled
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, as_operands
from ndarray._numpy.shapes import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_to,
    expand_dims,
    moveaxis,
)
from ndarray._numpy.ufuncs import deliver
from ndarray.errors import ArgumentError, DTypeError, ShapeError


def along(axis: int, start: Any, stop: Any) -> tuple[slice, ...]:
    """The index of a range on one axis."""
    return (*[slice(None)] * axis, slice(start, stop))


def _parts(arrays: Any) -> list[NDArray]:
    if not hasattr(arrays, "__getitem__"):
        raise DTypeError(f"the arrays to join must be a sequence, not {type(arrays).__name__}")
    parts = as_operands(arrays)
    if not parts:
        raise ArgumentError("need at least one array to join")
    return parts


@routine
@traced
def concatenate(
    arrays: Any,
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> NDArray:
    """Join arrays along an existing axis, or flattened if `axis` is None."""
    parts = _parts(arrays)
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    first = parts[0]
    if not first.ndim:
        raise ShapeError("0-d arrays cannot be concatenated; use stack")
    axis = as_axis(axis, first.ndim)
    dtype = (
        dtypes.promote(*{part.dtype: None for part in parts})
        if dtype is None
        else dtypes.as_dtype(dtype)
    )
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for part in parts:
        if part.ndim != first.ndim or part.shape != (*before, part.shape[axis], *after):
            raise ShapeError(
                f"the shapes {first.shape} and {part.shape} must match except on axis {axis}"
            )
        dtypes.require_cast(part.dtype, dtype, casting, "an array")
    bounds = [0, *accumulate(part.shape[axis] for part in parts)]
    order = joined_order([part._layout for part in parts])
    result = new_array(first._storage.backend, dense((*before, bounds[-1], *after), dtype, order))
    for part, (start, stop) in zip(parts, pairwise(bounds), strict=True):
        result[along(axis, start, stop)] = part
    return deliver(result, out, casting)


concat = concatenate


@routine
@traced
def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> NDArray:
    """Join arrays of one shape along a new axis."""
    parts = _parts(arrays)
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ShapeError(f"the arrays to stack must have one shape, not {sorted(shapes)}")
    return concatenate(
        [expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting
    )


@routine
@traced
def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> NDArray:
    """Join along the second axis, or the first for vectors."""
    parts = [atleast_1d(part) for part in _parts(tup)]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


@routine
@traced
def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> NDArray:
    """Join along the first axis, with vectors as rows."""
    return concatenate([atleast_2d(part) for part in _parts(tup)], dtype=dtype, casting=casting)


@routine
def dstack(tup: Any) -> NDArray:
    """Join along the third axis."""
    return concatenate([atleast_3d(part) for part in _parts(tup)], 2)


@routine
@traced
def column_stack(tup: Any) -> NDArray:
    """Join along the second axis, with vectors as columns."""
    return concatenate([x if x.ndim > 1 else atleast_2d(x).T for x in _parts(tup)], 1)


@routine
def unstack(x: Any, /, *, axis: int = 0) -> tuple[NDArray, ...]:
    """The slices along an axis."""
    return tuple(moveaxis(x, axis, 0))


@routine
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[NDArray]:
    """Views of consecutive pieces: between the given indices, or so many of near-equal length."""
    ary = as_operand(ary)
    axis = as_axis(axis, ary.ndim)
    if np.ndim(indices_or_sections):
        cuts: Sequence[int] = as_ints(indices_or_sections, "the indices")
    elif (sections := int(indices_or_sections)) <= 0:
        raise ArgumentError(f"the number of sections must be positive, not {sections}")
    else:
        each, longer = divmod(ary.shape[axis], sections)
        cuts = [n * each + min(n, longer) for n in range(1, sections)]
    return [ary[along(axis, start, stop)] for start, stop in pairwise([0, *cuts, None])]


@routine
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[NDArray]:
    """As `array_split`, but a number of sections must divide the length."""
    pieces = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ShapeError(f"axis {axis} does not divide into {indices_or_sections} equal sections")
    return pieces


@routine
@traced
def tile(A: Any, reps: Any) -> NDArray:
    """`A` repeated whole, `reps` times along each axis."""
    a, counts = as_operand(A), as_shape(reps)
    rank = max(a.ndim, len(counts))
    pairs = list(
        zip(*((1,) * (rank - len(each)) + each for each in (counts, a.shape)), strict=True)
    )
    # Each axis becomes two. Those of length 1 are left out, lest there be too many.
    axes = [
        each for count, length in pairs for each in ((1, count), (length, length)) if each[1] != 1
    ]
    spread = a.reshape([own for own, _ in axes])
    repeated = broadcast_to(spread, [length for _, length in axes]).copy()
    return repeated.reshape([count * length for count, length in pairs])


@routine
@traced
def repeat(a: Any, repeats: Any, axis: int | None = None) -> NDArray:
    """Each element `repeats` times in a row; flattened unless `axis` is given.

    With counts on the device, it waits for them.
    """
    a = as_operand(a)
    if axis is None or not a.ndim:
        a, axis = a.ravel(), axis or 0
    axis = as_axis(axis, a.ndim)
    if type(repeats) is not int and (np.size(repeats) != 1 or np.ndim(repeats) > 1):
        return methods["repeat_each"](a, repeats, axis)
    counts = as_shape(int(repeats) if isinstance(repeats, float | np.bool_) else repeats)
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    repeated = broadcast_to(expand_dims(a, axis + 1), (*before, length, *counts, *after)).copy()
    return repeated.reshape((*before, length * counts[0], *after))


@routine
@traced
def roll(a: Any, shift: Any, axis: Any = None) -> NDArray:
    """`a` with its elements moved along, and those that leave one end entering at the other."""
    a = as_operand(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    if type(shift) is not int:  # NumPy truncates any number
        shift = np.asarray(shift.tolist() if type(shift) is NDArray else shift, object)
        if shift.ndim > 1:
            raise ShapeError(f"shift must be a number or a vector, not of shape {shift.shape}")
        shift = [int(each) for each in shift.flat]
    totals, shifts, axes = [0] * a.ndim, as_ints(shift, "shift"), as_ints(axis, "axis")
    (count,) = broadcast_shapes([(len(shifts),), (len(axes),)])
    for number in range(count):
        totals[as_axis(axes[number % len(axes)], a.ndim)] += shifts[number % len(shifts)]
    result = a
    for each, (length, total) in enumerate(zip(a.shape, totals, strict=True)):
        if a.size and total % length:
            result = rolled(result, each, total % length)
    return a.copy("K") if result is a else result
