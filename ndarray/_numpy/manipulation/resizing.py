"""Adding elements to an array and removing them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_axes, as_axis, as_shape
from ndarray._core.array import NDArray
from ndarray._core.dispatch import method, routine
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy.conversion import array, asarray
from ndarray._numpy.creation.arrays import arange, empty, zeros
from ndarray._numpy.elementwise import clip, where
from ndarray._numpy.joining import along, concatenate, stack, tile
from ndarray._numpy.shapes import isfortran, moveaxis
from ndarray.errors import ArgumentError, IndexingError, ShapeError


def blank_like(a: NDArray, shape: Any) -> NDArray:
    """An array of another shape, in Fortran order if `a` is and otherwise in C order."""
    return empty(shape, a.dtype, "F" if isfortran(a) else "C", device=a.device)


def _with_length(a: NDArray, axis: int, length: int) -> NDArray:
    return blank_like(a, (*a.shape[:axis], length, *a.shape[axis + 1 :]))


def _at(axis: int, index: Any) -> tuple[Any, ...]:
    return *[slice(None)] * axis, index


def _with_axis(arr: Any, axis: int | None, *others: Any) -> tuple[NDArray, int]:
    arr = as_operand(arr, common_backend((arr, *others)))
    return (arr.ravel(), 0) if axis is None else (arr, as_axis(axis, arr.ndim))


def _index_array(obj: Any, arr: NDArray) -> Any:
    """Integers or a mask. They stay on the host, where checking is free, if they are there."""
    if isinstance(obj, list | tuple) and any(type(each) is NDArray for each in obj):
        obj = asarray(obj, device=arr.device)
    index = obj if type(obj) is NDArray else np.asarray(obj)
    if not (index.size or isinstance(obj, NDArray | np.ndarray)):
        return index.astype(dtypes.INT64)
    if index.dtype.kind not in "biu":
        raise IndexingError(f"indices must be integers or booleans, not {index.dtype}")
    return index


def _from_front(index: Any, length: int, last: int, axis: int) -> Any:
    """Indices from `-length` to `last`, counted from the front."""
    if ((index < -length) | (index > last)).any():
        wrong = index.max() if index.max() > last else index.min()
        raise IndexingError(f"index {wrong} is out of bounds for axis {axis} with size {length}")
    index = index.astype(dtypes.INT64)
    return index + (index < 0) * length


def _spliced(arr: NDArray, axis: int, start: int, stop: int, count: int, values: Any) -> NDArray:
    """A copy in which `count` places holding `values` replace those from `start` to `stop`."""
    result = _with_length(arr, axis, arr.shape[axis] - (stop - start) + count)
    result[along(axis, start, start + count)] = values
    result[along(axis, None, start)] = arr[along(axis, None, start)]
    result[along(axis, start + count, None)] = arr[along(axis, stop, None)]
    return result


def _shifted(cuts: Any, arr: NDArray, length: int) -> NDArray:
    """Each index in `range(length)`, plus the number of the sorted `cuts` at or before it."""
    index = arange(length, device=arr.device)
    return index + asarray(cuts, device=arr.device).searchsorted(index, "right")


@routine
def append(arr: Any, values: Any, axis: int | None = None) -> NDArray:
    """`arr` followed by `values`; both are flattened unless `axis` is given."""
    return concatenate((arr, values), axis)


@routine
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> NDArray:
    """A copy with `values` put before the places that an index, a slice or a mask names."""
    arr, axis = _with_axis(arr, axis, obj, values)
    length = arr.shape[axis]
    index = np.arange(*obj.indices(length)) if type(obj) is slice else _index_array(obj, arr)
    if index.ndim > 1 or (index.dtype == dtypes.BOOL and not index.ndim):
        raise ShapeError(f"insert takes an integer or a vector, not {index.shape} of {index.dtype}")
    if index.dtype == dtypes.BOOL:
        (index,) = index.nonzero()
    values = as_operand(values, arr._storage.backend, arr.dtype)
    if index.size == 1:  # any number of values may go to one place
        start = int(_from_front(np.asarray(index.item()), length, length, axis))
        values = array(values, copy=None, ndmin=arr.ndim)
        values = values if index.ndim else moveaxis(values, 0, axis)
        return _spliced(arr, axis, start, start, values.shape[axis], values)
    index = _from_front(index, length, length, axis)
    order = index.argsort(kind="stable")
    # Each value moves along by one for every value that goes before it.
    places = asarray(index + order.argsort(kind="stable"), device=arr.device)
    result = _with_length(arr, axis, length + index.size)
    result[_at(axis, places)] = values
    result[_at(axis, _shifted(index[order], arr, length))] = arr
    return result


def _without_range(arr: NDArray, axis: int, gone: range) -> NDArray:
    gone = gone[::-1] if gone.step < 0 else gone
    if len(gone) < 2 or gone.step == 1:
        start = gone.start if gone else 0
        return _spliced(arr, axis, start, start + len(gone), 0, 0)
    index = arange(arr.shape[axis] - len(gone), device=arr.device)
    passed = clip((index - gone.start) // (gone.step - 1) + 1, 0, len(gone))
    return arr[_at(axis, index + passed)].copy("F" if isfortran(arr) else "C")


@routine
def delete(arr: Any, obj: Any, axis: int | None = None) -> NDArray:
    """A copy without the places that an index, a slice or a mask names."""
    arr, axis = _with_axis(arr, axis, obj)
    length = arr.shape[axis]
    if type(obj) is slice:
        return _without_range(arr, axis, range(length)[obj])
    index = _index_array(obj, arr)
    if index.dtype == dtypes.BOOL:
        if index.shape != (length,):
            raise ShapeError(f"a mask of shape {index.shape} does not fit an axis of {length}")
        if type(index) is NDArray:
            return arr[_at(axis, ~index)]
        index = np.flatnonzero(index)
    elif index.size == 1:
        start = int(_from_front(np.asarray(index.item()), length, length - 1, axis))
        return _spliced(arr, axis, start, start + 1, 0, 0)
    elif type(index) is NDArray:
        is_gone = zeros(length, bool, device=arr.device)
        is_gone[index] = True
        return arr[_at(axis, ~is_gone)]
    gone = np.unique(_from_front(index, length, length - 1, axis))
    return arr[_at(axis, _shifted(gone - np.arange(gone.size), arr, length - gone.size))]


@routine
def resize(a: Any, new_shape: Any) -> NDArray:
    """A new array of this shape, filled with the elements of `a` over and over."""
    a, shape = as_operand(a), as_shape(new_shape)
    size = math.prod(shape)
    if not (a.size and size):
        return zeros(shape, a.dtype, device=a.device)
    return tile(a.ravel()[:size], -(-size // a.size))[:size].reshape(shape)


def _occupied(a: NDArray, axis: int) -> list[NDArray]:
    """The start and stop of the stretch of an axis outside which all elements are zero."""
    is_used = a.any(tuple(n for n in range(a.ndim) if n != axis))
    index = arange(len(is_used), device=a.device)
    return [where(is_used, index, len(is_used)).min(), where(is_used, index + 1, 0).max()]


@routine
def trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Any:
    """The view without the zeros at the front ("f") and the back ("b") of the given axes."""
    if isinstance(filt, list | tuple) and not any(type(each) is NDArray for each in filt):
        return np.trim_zeros(filt, trim, *[axis] * (axis is not None))  # it keeps its type
    a, sides = as_operand(filt), trim.lower()
    if sides not in ("f", "b", "fb", "bf"):
        raise ArgumentError(f"trim must be 'f', 'b' or 'fb', not {trim!r}")
    axes, key = as_axes(axis, a.ndim), [slice(None)] * a.ndim
    if not axes:
        return a
    bounds = [0, 0] * len(axes)
    if a.size:
        bounds = stack([bound for n in axes for bound in _occupied(a, n)]).tolist()
    for n, start, stop in zip(axes, bounds[::2], bounds[1::2], strict=True):
        kept = slice(start if "f" in sides else None, stop if "b" in sides else None)
        key[n] = kept if stop else slice(0)
    return a[tuple(key)]


@method("resize")
def _resize(self: NDArray, *shape: Any, refcheck: bool = True) -> None:
    """Earlier views keep the old memory, so there is nothing for `refcheck` to guard."""
    if not shape or shape[0] is None:
        return
    order = "F" if isfortran(self) else "C"
    resized = empty(shape[0] if len(shape) == 1 else shape, self.dtype, order, device=self.device)
    if not self.flags[order]:
        raise ArgumentError("only a contiguous array can be resized in place")
    if resized.size != self.size:
        if self._base is not None or self._storage.leases:
            raise ArgumentError("an array that shares its memory cannot change its size in place")
        kept, elements = min(self.size, resized.size), resized.ravel(order)
        elements[:kept], elements[kept:] = self.ravel(order)[:kept], 0
        self._known_storage, self._offset = resized._storage, 0
        self._token = resized._token
    self._known_layout = resized._layout
