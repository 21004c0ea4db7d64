"""Statistics over labelled regions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import FLOAT64, INT64
from ndarray._core.array import NDArray
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, full, zeros
from ndarray._numpy.creation.grids import indices
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import stack
from ndarray._numpy.shapes import broadcast_arrays
from ndarray._numpy.sorting.sort import lexsort, sort
from ndarray._numpy.statistics.bincount import tally
from ndarray.errors import UnsupportedError
from ndarray.scipy._fallback import device_version
from ndarray.scipy.ndimage._arguments import as_image, real_image


class _Regions:
    """The flattened input, with a bin for each element and for each label that is asked for.

    Without an index there is one region: all with a positive label, or all the input. Elements of
    no region are in the last bin, whose number is `count`.
    """

    def __init__(self, input: Any, labels: Any, index: Any) -> None:
        x = as_image(input, labels, index)
        if x.dtype.kind == "c" or not x.size:
            raise UnsupportedError("complex or empty input")
        if labels is None:
            labels, index = True, None
        x, labels = broadcast_arrays(x, as_image(labels, x))
        if index is None:
            labels, index = labels > 0, True
        wanted = as_image(list(index) if isinstance(index, range) else index, x)
        if not wanted.size:
            raise UnsupportedError("an empty index")
        dtype = dtypes.promote(labels.dtype, wanted.dtype)
        keys, labels = sort(wanted.astype(dtype), None), labels.ravel().astype(dtype, copy=False)
        places = keys.searchsorted(labels).clip(0, keys.size - 1)
        self.shape, self.values, self.count = x.shape, x.ravel(), keys.size
        self.bins = where(keys[places] == labels, places, keys.size)
        self.wanted, self.is_single = keys.searchsorted(wanted), not wanted.ndim

    def totals(self, values: NDArray | None = None) -> NDArray:
        """For each bin, the sum of `values` or the number of elements."""
        weights = None if values is None else values.astype(FLOAT64, copy=False)
        return tally(self.bins, self.count + 1, weights)

    def means(self, values: NDArray) -> NDArray:
        return self.totals(values) / self.totals()

    def extremes(self, ufunc: ufuncs.Ufunc, values: NDArray) -> NDArray:
        """For each bin, the least or the greatest of `values`, or zero if it is empty."""
        opposite = ufuncs.fmin if ufunc in (ufuncs.maximum, ufuncs.fmax) else ufuncs.fmax
        found = full(self.count + 1, opposite.reduce(values), device=values.device)
        ufunc.at(found, self.bins, values)
        return where(self.totals() > 0, found, zeros((), values.dtype, device=values.device))

    def extreme(self, is_greatest: bool) -> NDArray:
        """As in SciPy a NaN is the greatest of all, and the least only of a single region."""
        least = ufuncs.minimum if self.is_single else ufuncs.fmin
        return self.extremes(ufuncs.maximum if is_greatest else least, self.values)

    def positions(self, extremes: NDArray) -> Any:
        """Where each region first has its extreme, as tuples of integers on the host."""
        size = self.values.size
        order = arange(size, device=extremes.device)
        is_extreme = (self.values == extremes[self.bins]) | ufuncs.isnan(extremes[self.bins] + 0)
        first = self.extremes(ufuncs.minimum, where(is_extreme, order, size - 1))
        return self.listed(np.unravel_index(first[self.wanted].to_numpy(), self.shape))

    def listed(self, coordinates: Any) -> Any:
        if self.is_single:
            return tuple(coordinates)
        return list(zip(*(each.ravel() for each in coordinates), strict=True))


@device_version
def sum_labels(input: Any, labels: Any = None, index: Any = None) -> NDArray:
    """The sum over each region."""
    regions = _Regions(input, labels, index)
    if regions.is_single:  # which has the dtype of NumPy's sum
        return regions.values.sum(where=regions.bins == 0)
    return regions.totals(regions.values)[regions.wanted]


@device_version
def sum(input: Any, labels: Any = None, index: Any = None) -> NDArray:
    """The older name of `sum_labels`."""
    return sum_labels(input, labels, index)


@device_version
def mean(input: Any, labels: Any = None, index: Any = None) -> NDArray:
    """The mean over each region.

    The result is always float64.
    """
    regions = _Regions(input, labels, index)
    return regions.means(regions.values)[regions.wanted]


@device_version
def variance(input: Any, labels: Any = None, index: Any = None) -> NDArray:
    """The mean squared deviation over each region.

    The result is always float64.
    """
    regions = _Regions(input, labels, index)
    deviations = regions.values - regions.means(regions.values)[regions.bins]
    return regions.means(deviations * deviations)[regions.wanted]


@device_version
def standard_deviation(input: Any, labels: Any = None, index: Any = None) -> NDArray:
    """The square root of `variance`."""
    return ufuncs.sqrt(variance(input, labels, index))


@device_version
def minimum(input: Any, labels: Any = None, index: Any = None) -> NDArray:
    """The least element of each region."""
    regions = _Regions(input, labels, index)
    return regions.extreme(False)[regions.wanted]


@device_version
def maximum(input: Any, labels: Any = None, index: Any = None) -> NDArray:
    """The greatest element of each region."""
    regions = _Regions(input, labels, index)
    return regions.extreme(True)[regions.wanted]


@device_version
def median(input: Any, labels: Any = None, index: Any = None) -> NDArray:
    """The median of each region, or NaN for one without elements.

    That of a label which does not occur is NaN.
    """
    regions = _Regions(input, labels, index)
    values, counts = regions.values, regions.totals()
    ordered = values[lexsort((values, regions.bins))]
    ordered = ordered.astype(FLOAT64) if dtypes.kind(values.dtype) != "f" else ordered
    starts = counts.cumsum() - counts
    low, high = (ordered.take(starts + n // 2, mode="clip") for n in (counts - 1, counts))
    return where(counts > 0, (low + high) / 2, np.nan)[regions.wanted]


@device_version
def minimum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The index of the least element of each region.

    Of several equal elements it is the first.
    """
    regions = _Regions(input, labels, index)
    return regions.positions(regions.extreme(False))


@device_version
def maximum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The index of the greatest element of each region.

    Of several equal elements it is the first.
    """
    regions = _Regions(input, labels, index)
    return regions.positions(regions.extreme(True))


@device_version
def extrema(input: Any, labels: Any = None, index: Any = None) -> tuple[Any, ...]:
    """The results of `minimum`, `maximum`, `minimum_position` and `maximum_position`."""
    regions = _Regions(input, labels, index)
    both = regions.extreme(False), regions.extreme(True)
    return *(each[regions.wanted] for each in both), *map(regions.positions, both)


@device_version
def center_of_mass(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The mean index of each region, weighted by the input, as tuples of floats on the host."""
    regions = _Regions(input, labels, index)
    masses: NDArray = regions.values.reshape(regions.shape)
    grid = indices(regions.shape, FLOAT64, sparse=True, device=masses.device)
    moments = stack([regions.totals((masses * at).ravel()) for at in grid])
    return regions.listed((moments / regions.totals(regions.values))[:, regions.wanted].to_numpy())


@device_version
def find_objects(input: Any, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """For each label from 1, the slices of the box around it, or None if it does not occur."""
    x = real_image(input)
    if x.dtype.kind not in "biu" or not x.size or not x.ndim:
        raise UnsupportedError("input that is empty, has no axes or is not of integers")
    count = operator.index(max_label) if max_label > 0 else max(int(x.max()), 0)
    bins = where((x > 0) & (x <= count), x.astype(INT64), 0)
    lows = full((x.ndim, count + 1), max(x.shape), device=x.device)
    highs = zeros(lows.shape, INT64, device=x.device)
    for low, high, at in zip(
        lows, highs, indices(x.shape, sparse=True, device=x.device), strict=True
    ):
        ufuncs.minimum.at(low, bins, at)
        ufuncs.maximum.at(high, bins, at + 1)
    boxes = zip(lows.T[1:].tolist(), highs.T[1:].tolist(), strict=True)
    return [tuple(map(slice, low, high)) if high[0] else None for low, high in boxes]
