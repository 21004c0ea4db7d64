"""Connected regions, and distances to the background."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ndarray._base.dtypes import FLOAT64, INT32, INT64
from ndarray._core.array import NDArray
from ndarray._core.recording.indirect import gather, numbered, scatter
from ndarray._ir.operations import ATOMICS, OUTSIDE
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.creation.grids import indices as grid_indices
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.functions import take_along_axis
from ndarray._numpy.joining import stack
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import UnsupportedError
from ndarray.scipy._fallback import device_version
from ndarray.scipy._windows import combined, over_windows
from ndarray.scipy.ndimage._arguments import (
    ImageError,
    delivered,
    extended,
    output_dtype,
    per_axis,
    real_image,
)
from ndarray.scipy.ndimage._binary import as_structure

JUMPS_PER_READ = 3


def _roots(is_set: NDArray, structure: np.ndarray) -> NDArray:
    """For each element of the flattened array, the position of the first of its region.

    Every element points to an earlier one of its region. In each round the root of each tree is
    hung under the earliest root that the tree touches, and pointers are followed until all point
    at roots. A tree that is not joined in one round is in the next, so the rounds are few.
    """
    size, widths = is_set.size, [(1, 1)] * is_set.ndim
    parents = arange(size, dtype=INT64 if size >> 31 else INT32, device=is_set.device)
    while True:
        roots = parents.reshape(is_set.shape)
        padded = extended(where(is_set, roots, size), widths, "constant", size)
        earliest = combined(ufuncs.minimum, padded, structure, parents.dtype)
        joining = where(is_set & (earliest < roots), roots, OUTSIDE)
        del padded
        if not (joining >= 0).any():
            return parents
        scatter(numbered(parents, joining), earliest, ATOMICS["minimum"])
        while True:
            for _ in range(JUMPS_PER_READ):
                before, parents = parents, gather(numbered(parents, parents))
            if not (before != parents).any():
                break


@device_version
def label(input: Any, structure: Any = None, output: Any = None) -> Any:
    """The connected regions of nonzero elements, numbered from 1 in C order, and their count.

    If `output` is an array it gets the labels, and only the count is returned.
    """
    x = real_image(input, output)
    structure = as_structure(structure, x.ndim).copy()
    if structure.shape != (3,) * x.ndim or (structure != np.flip(structure)).any():
        raise ImageError(
            f"the structure must be symmetric and of shape {(3,) * x.ndim}, and it is {structure}"
        )
    dtype = output_dtype(output, INT64 if x.size >= 2**31 - 2 else INT32, x.shape)
    labels = is_set = x != 0
    if x.ndim and x.size:
        structure[(1,) * x.ndim] = True
        roots = _roots(is_set, structure)
        is_first = is_set.ravel() & (roots == arange(x.size, device=x.device))
        numbers = is_first.cumsum(dtype=roots.dtype)
        labels = where(is_set, gather(numbered(numbers, roots)).reshape(x.shape), 0)
    count = int(labels.max(initial=0))
    if np.array(count).astype(dtype) != count:
        raise ImageError(f"an output of {dtype} cannot hold {count} labels")
    labels = delivered(labels.astype(dtype, "C"), output)
    return count if labels is output else (labels, count)


def _nearest_in_line(is_set: NDArray) -> NDArray:
    """The position along the first axis of the nearest background, or an infinity."""
    here = arange(len(is_set), dtype=FLOAT64, device=is_set.device)[:, *[None] * (is_set.ndim - 1)]
    before = ufuncs.maximum.accumulate(where(is_set, -math.inf, here))
    after = ufuncs.minimum.accumulate(where(is_set, math.inf, here)[::-1])[::-1]
    return where(here - before <= after - here, before, after)


def _best_in_line(squares: NDArray, axis: int, spacing: float) -> NDArray:
    """The position along `axis` that is nearest once its own squared distance is added.

    None can be better than the element's own from further away than that distance.
    """
    length, lines = squares.shape[axis], moveaxis(squares, axis, -1)
    reach = math.sqrt(squares.max()) / abs(spacing) if spacing else math.inf
    radius = int(min(reach + 1, length - 1))
    padded = extended(lines, [(0, 0)] * (lines.ndim - 1) + [(radius, radius)], "constant", math.inf)
    steps = arange(-radius, radius + 1, device=squares.device) * spacing
    window = (*[1] * (lines.ndim - 1), len(steps))
    best = over_windows(lambda x: (x + steps * steps).argmin(-1), padded, window)
    places = best.reshape(lines.shape) + arange(-radius, length - radius, device=squares.device)
    return moveaxis(places.clip(0, length - 1), -1, axis)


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
    if x.all():
        raise UnsupportedError("no zero in the input")
    grid: Any = grid_indices(x.shape, sparse=True, device=x.device)

    def squared(nearest: list[NDArray]) -> NDArray:
        gaps = ((at - here) * by for at, here, by in zip(nearest, grid, spacings, strict=False))
        return functools.reduce(ufuncs.add, map(ufuncs.square, gaps))

    nearest = [_nearest_in_line(x != 0)]
    for axis in range(1, x.ndim):
        best = _best_in_line(squared(nearest), axis, spacings[axis])
        nearest = [*(take_along_axis(each, best, axis) for each in nearest), best]
    results = ufuncs.sqrt(squared(nearest)), stack([each.astype(INT32) for each in nearest])
    returned = [
        result
        for result, (is_wanted, output, *_) in zip(results, wanted, strict=True)
        if is_wanted and delivered(result, output) is result
    ]
    return tuple(returned) if len(returned) > 1 else returned[0] if returned else None
