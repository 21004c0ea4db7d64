"""Sliding windows over a padded array: the mechanism behind every filter.

A small window is a few slices of the padded array, so it fuses with the work around it. A large one
is a reduction over a view of all the windows, or for weighted sums a kernel of their own.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ndarray._base.counters import side_effects
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray._base.settings import settings
from ndarray._core.array import NDArray
from ndarray._core.derivatives import needs_gradient
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import upload_constant
from ndarray._ir.opaque import WINDOW_SUMS
from ndarray._numpy import ufuncs
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate
from ndarray._numpy.manipulation.strides import sliding_window_view
from ndarray._numpy.sorting.sort import sort

MAX_SLICES = 128  # of a window
MANY_WINDOWS = 1 << 17  # enough to fill a GPU when a thread sums several by itself
MAX_NETWORK = 32  # elements that comparisons rank; more are sorted
SLAB_ELEMENTS = 1 << 25  # of the temporaries that one slab expands to


def traced_for_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `traced`, where the second argument may also be a small NumPy array."""

    @traced
    def listed(x: Any, kernel: Any, dtype: Any, /, *args: Any, **options: Any) -> Any:
        return function(x, kernel if dtype is None else np.array(kernel, dtype), *args, **options)

    @functools.wraps(function)
    def call(x: Any, kernel: Any, /, *args: Any, **options: Any) -> Any:
        if type(kernel) is np.ndarray and 0 < kernel.size <= MAX_SLICES:
            return listed(x, kernel.tolist(), kernel.dtype, *args, **options)
        return listed(x, kernel, None, *args, **options)

    return call


def fuses(x: NDArray) -> bool:
    """Whether a reduction on the device of `x` keeps what it reduces out of memory."""
    return x._storage.backend.is_accelerator and settings().fusion


def in_slabs(
    compute: Callable[[slice], NDArray], rows: int, elements: int, axis: int = 0
) -> NDArray:
    """Join the results for ranges of rows, each of which takes `elements` of temporary memory."""
    step = SLAB_ELEMENTS // elements or 1 if elements else rows
    if rows <= step:
        return compute(slice(0, rows))
    return concatenate([compute(slice(at, at + step)) for at in range(0, rows, step)], axis)


def result_shape(padded: NDArray, window: Ints) -> Ints:
    return tuple([n - length + 1 for n, length in zip(padded.shape, window, strict=True)])


def slices(padded: NDArray, footprint: np.ndarray) -> Iterator[NDArray]:
    """For each true element of the footprint, in C order, what it covers in every window."""
    shape = result_shape(padded, footprint.shape)
    for corner in np.argwhere(footprint).tolist():
        yield padded[..., *[slice(at, at + n) for at, n in zip(corner, shape, strict=True)]]


def over_windows(
    reduce: Callable[[NDArray], NDArray], padded: NDArray, window: Ints, stores: bool = False
) -> NDArray:
    """Apply `reduce` to views that have the window's axes after those of the result.

    One that `stores` its windows, as a sort does, takes a slab of them at a time on any device.
    """
    windows = sliding_window_view(padded, window)
    side_effects[0] += 1  # that stores the padded array, which a trace would not
    longest = int(np.argmax(windows.shape[: padded.ndim]))
    rows, before = windows.shape[longest], [slice(None)] * longest
    elements = windows.size // rows if stores or not fuses(padded) else 0
    return in_slabs(lambda some: reduce(windows[*before, some]), rows, elements, longest)


def combined(ufunc: ufuncs.Ufunc, padded: NDArray, footprint: np.ndarray, dtype: DType) -> NDArray:
    """What the footprint covers in each window, combined by `ufunc` in `dtype`."""
    if footprint.size > MAX_SLICES and footprint.all():
        axes = tuple(range(-padded.ndim, 0))
        return over_windows(lambda x: ufunc.reduce(x, axes, dtype), padded, footprint.shape)
    first, *others = slices(padded, footprint)
    return functools.reduce(ufunc, others, first.astype(dtype))


def weighted_sums(
    padded: NDArray,
    weights: NDArray | np.ndarray,
    dtype: DType,
    skips_zeros: bool = False,
    in_order: bool = False,
) -> NDArray:
    """The sum of each window times `weights`, in `dtype`.

    If it `skips_zeros`, a NaN or an infinity counts for nothing under a weight of zero. Unless the
    terms must be added `in_order`, large windows that are few or need a gradient are a reduction.
    """
    weights = weights.astype(dtype, copy=False)
    guards = skips_zeros and padded.dtype.kind not in "biu"
    used = np.ones(weights.shape, bool)
    if isinstance(weights, np.ndarray) and skips_zeros and weights.any():
        used = weights != 0

    def term(x: NDArray, weight: Any) -> NDArray:
        if guards and (type(weight) is NDArray or weight == 0):
            x = where(ufuncs.isfinite(x) | (weight != 0), x, 0)
        return ufuncs.multiply(x, weight, dtype=dtype)

    is_large, count = used.sum() > MAX_SLICES, math.prod(result_shape(padded, weights.shape))
    is_worth_kernel = in_order or count >= max(MANY_WINDOWS, padded.size // 4)
    if is_large and is_worth_kernel and not needs_gradient(padded, weights):
        return _window_sums(padded, weights, used, guards)
    if is_large and not in_order:
        if isinstance(weights, np.ndarray):
            guards &= not used.all()
            weights = upload_constant(weights, padded._storage.backend)
        axes = tuple(range(-padded.ndim, 0))
        return over_windows(lambda x: term(x, weights).sum(axes, dtype), padded, weights.shape)
    factors: Sequence[Any] = (
        [*weights[used]] if isinstance(weights, np.ndarray) else _elements(weights)
    )
    return functools.reduce(ufuncs.add, map(term, slices(padded, used), factors))


def _window_sums(
    padded: NDArray, weights: NDArray | np.ndarray, used: np.ndarray, skips_zeros: bool
) -> NDArray:
    """Windows slide over the flattened array, and those that cross the end of a row are dropped."""
    padded, backend = padded.astype(padded.dtype, "C", copy=False), padded._storage.backend
    offsets = np.ravel_multi_index(used.nonzero(), padded.shape)
    if isinstance(weights, np.ndarray):
        weights = upload_constant(weights[used], backend)
    sums = empty_output(padded, dtype=weights.dtype)
    arrays = upload_constant(offsets, backend), weights.ravel(), sums.ravel()[: -offsets[-1]]
    record(WINDOW_SUMS, padded.ravel(), *arrays, skips_zeros=skips_zeros)
    return sums[*map(slice, result_shape(padded, used.shape))].copy()


def _elements(x: NDArray) -> list[NDArray]:
    return [x[*index, ...] for index in np.ndindex(x.shape)]


def ranked(padded: NDArray, footprint: np.ndarray, rank: int) -> NDArray:
    """The element of this rank, from the smallest, among those that the footprint covers."""
    count = int(footprint.sum())
    if count > MAX_NETWORK:
        places = [upload_constant(each, padded._storage.backend) for each in footprint.nonzero()]

        def select(windows: NDArray) -> NDArray:
            rows = windows[..., *places].astype(padded.dtype, "C", copy=False)
            return sort(rows)[..., rank].copy()

        return over_windows(select, padded, footprint.shape, stores=True)
    values = list(slices(padded, footprint))
    for low, high, needs_low, needs_high in _selection_network(count, rank):
        pair = values[low], values[high]
        if needs_low:
            values[low] = ufuncs.minimum(*pair)
        if needs_high:
            values[high] = ufuncs.maximum(*pair)
    return values[rank].copy()


@functools.cache
def _selection_network(count: int, rank: int) -> list[tuple[int, int, bool, bool]]:
    """The comparisons of Batcher's odd-even merge sort on which one output depends.

    Each has its two places, and whether the smaller and the larger value are used later.
    """
    pairs = []
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for gap in (run >> n for n in range(level + 1)):
            for first in range(gap % run, count - gap, 2 * gap):
                lows = range(first, min(first + gap, count - gap))
                pairs += [(n, n + gap) for n in lows if n // (2 * run) == (n + gap) // (2 * run)]
    needed, network = {rank}, []
    for low, high in reversed(pairs):
        if needed & {low, high}:
            network.append((low, high, low in needed, high in needed))
            needed |= {low, high}
    return network[::-1]
