"""Connected regions, and distances to the background."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._base.dtypes import FLOAT64, INT32, INT64, DType
from ndarray._core.array import NDArray
from ndarray._core.recording.indirect import gather, numbered
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import upload_constant
from ndarray._ir.opaque import LOWER_ENVELOPE, REGION_ROOTS
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.creation.grids import indices as grid_indices
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.functions import take_along_axis
from ndarray._numpy.joining import stack
from ndarray._numpy.manipulation.padding import pad
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import UnsupportedError
from ndarray.scipy._fallback import device_version
from ndarray.scipy.ndimage._arguments import (
    ImageError,
    delivered,
    output_dtype,
    per_axis,
    real_image,
)
from ndarray.scipy.ndimage._binary import as_structure


def _index_dtype(largest: int) -> DType:
    return INT64 if largest >> 31 else INT32


@traced
def _numbered_regions(x: NDArray, steps: list[list[int]]) -> NDArray:
    """Each element touches those that are one of `steps` away, which all lead forwards.

    A margin of zeros after each axis lets a step be a distance in the flattened array.
    """
    mask = pad(x != 0, [(0, int(axis > 0)) for axis in range(x.ndim)]).astype(bool, "C", copy=False)
    distances = [sum(map(operator.mul, step, mask.strides)) for step in steps]
    far = np.array([each for each in distances if each > 1], INT64)
    given = upload_constant(far, x._storage.backend) if far.size else None
    roots = empty_output(x, (mask.size,), _index_dtype(mask.size))
    record(REGION_ROOTS, mask.ravel(), given, roots, runs=1 in distances)
    numbers = (roots == arange(roots.size, device=x.device)).cumsum(dtype=roots.dtype)
    return gather(numbered(numbers, roots.reshape(mask.shape)[*map(slice, x.shape)]))


@device_version
def label(input: Any, structure: Any = None, output: Any = None) -> Any:
    """The connected regions of nonzero elements, numbered from 1 in C order, and their count.

    If `output` is an array it gets the labels, and only the count is returned.
    """
    x = real_image(input, output)
    structure = as_structure(structure, x.ndim)
    if structure.shape != (3,) * x.ndim or (structure != np.flip(structure)).any():
        raise ImageError(
            f"the structure must be symmetric and of shape {(3,) * x.ndim}, and it is {structure}"
        )
    dtype = output_dtype(output, INT64 if x.size >= 2**31 - 2 else INT32, x.shape)
    steps = [step for step in (np.argwhere(structure) - 1).tolist() if step > [0] * x.ndim]
    labels = _numbered_regions(x, steps) if x.ndim and x.size else x != 0
    count = int(labels.max(initial=0))
    if np.array(count).astype(dtype) != count:
        raise ImageError(f"an output of {dtype} cannot hold {count} labels")
    labels = delivered(labels.astype(dtype, "C", copy=False), output)
    return count if labels is output else (labels, count)


def _nearest_in_column(x: NDArray) -> NDArray:
    """The position along the first axis of the nearest zero, or else one beyond the ends."""
    length = len(x)
    here = arange(length, dtype=_index_dtype(2 * length), device=x.device)
    here = here[:, *[None] * (x.ndim - 1)]
    both_ways = where(stack([x, x[::-1]]) != 0, -length, here)
    before, from_end = ufuncs.maximum.accumulate(both_ways, 1)
    after = length - 1 - from_end[::-1]
    return where(here - before <= after - here, before, after)


def _is_inside(rows: NDArray) -> NDArray:
    return (rows >= 0) & (rows < len(rows))


@traced
def _nearest_zeros(x: NDArray, spacings: list[float]) -> NDArray:
    """The indices of each element's nearest zero, found for one more axis at a time.

    If there is no zero they are (-1, 0, 0, ...), as in SciPy.
    """
    nearest = [_nearest_in_column(x)]
    for axis in range(1, x.ndim):
        heights = where(_is_inside(nearest[0]), _squared(nearest, spacings), math.inf)
        heights = moveaxis(heights, axis, -1)
        places = empty_output(heights, dtype=_index_dtype(x.shape[axis]))
        record(LOWER_ENVELOPE, heights, places, spacing=spacings[axis])
        best = moveaxis(places, -1, axis)
        nearest = [*(take_along_axis(each, best, axis) for each in nearest), best]
    rows, *others = nearest
    return stack([where(_is_inside(rows), rows, -1), *others])


@traced
def _distances(nearest: NDArray, spacings: list[float]) -> NDArray:
    return ufuncs.sqrt(_squared(list(nearest), spacings))


def _squared(nearest: Sequence[NDArray], spacings: list[float]) -> NDArray:
    """The squared distance from each element to a place, over the axes that `nearest` has."""
    grid: Any = grid_indices(nearest[0].shape, sparse=True, device=nearest[0].device)
    gaps = ((at - here) * by for at, here, by in zip(nearest, grid, spacings, strict=False))
    return functools.reduce(ufuncs.add, map(ufuncs.square, gaps))


@device_version
def distance_transform_edt(
    input: Any,
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    """The Euclidean distance from each element to the nearest zero, or that zero's index, or both.

    What is written to `distances` or `indices` is not returned.
    """
    x = real_image(input, distances, indices)
    x = x if x.ndim else x[None]
    wanted = [
        (return_distances, distances, "distances", FLOAT64, x.shape),
        (return_indices, indices, "indices", INT32, (x.ndim, *x.shape)),
    ]
    if not return_distances and not return_indices:
        raise ImageError("at least one of return_distances and return_indices must be true")
    for is_wanted, output, name, dtype, shape in wanted:
        if output is not None and not (is_wanted and output_dtype(output, dtype, shape) == dtype):
            raise ImageError(f"{name} must be of {dtype}, and needs return_{name}=True")
    spacings = [float(n) for n in per_axis(1 if sampling is None else sampling, x.ndim, "sampling")]
    if not x.size:
        raise UnsupportedError("an input without elements")
    nearest = _nearest_zeros(x, spacings)
    results = _distances(nearest, spacings), nearest.astype(INT32, "C", copy=False)
    returned = [
        result
        for result, (is_wanted, output, *_) in zip(results, wanted, strict=True)
        if is_wanted and delivered(result, output) is result
    ]
    return tuple(returned) if len(returned) > 1 else returned[0] if returned else None
