"""NumPy's functions that read, write or find elements by their indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_axis, layout_of
from ndarray._core.array import SCALAR, NDArray, view_of
from ndarray._core.dispatch import method, routine
from ndarray._core.recording.indirect import gather, search, slices_of
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.advanced import cycled, flat_key
from ndarray._numpy.indexing.masks import packed
from ndarray._numpy.indexing.selections import Index, Key, resolve, unravelled
from ndarray._numpy.joining import stack
from ndarray._numpy.math.cumulative import cumsum
from ndarray._numpy.shapes import broadcast_arrays
from ndarray._numpy.ufuncs import deliver
from ndarray.errors import ArgumentError, DTypeError, IndexingError, ShapeError

_MODES = {"raise": "raise", "wrap": "wrap", "clip": "clip", None: "raise"}


def _target(a: Any, what: str) -> NDArray:
    if type(a) is not NDArray:
        raise DTypeError(f"{what} writes to an NDArray, not to {type(a).__name__}")
    return a


def _integers(indices: Any, a: NDArray, what: str) -> Index:
    """Indices as integers, left on the host if they are there."""
    if type(indices) is not NDArray and not isinstance(indices, np.ndarray):
        is_on_device = isinstance(indices, list | tuple) and NDArray in map(type, indices)
        indices = as_operand(indices) if is_on_device else np.asarray(indices, dtypes.INT64)
    common_backend((a, indices))
    dtypes.require_cast(indices.dtype, dtypes.INT64, "same_kind", f"the indices of {what}")
    return indices.astype(dtypes.INT64, copy=False)


def _in_mode(indices: Index, length: int, mode: str) -> Index:
    if mode not in _MODES:
        raise ArgumentError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if _MODES[mode] == "raise" or not length:
        return indices
    found: Any = indices % length if mode == "wrap" else indices.clip(0, length - 1)
    return found if type(found) is NDArray else np.asarray(found)


@routine
@traced
def take(
    a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> NDArray:
    """The elements at `indices` along an axis, or in the flattened array.

    On a GPU, an index out of range raises at the next read, not at the call.
    """
    a = as_operand(a, common_backend((a, indices)))
    if axis is None or not a.ndim:
        a, axis = a.reshape(a.size), axis or 0
    axis = as_axis(axis, a.ndim)
    indices = _in_mode(_integers(indices, a, "take"), a.shape[axis], mode)
    if a.dtype.names:
        return deliver(a[*[slice(None)] * axis, indices], out, "unsafe")
    slices = resolve(Key(a, {axis: indices}, axis), "take").slices
    return deliver(gather(slices, axis, "C"), out, "unsafe")


@routine
def put(a: NDArray, ind: Any, v: Any, mode: str = "raise") -> None:
    """Write `v`, repeated if it is short, at flat indices.

    `a` must be an NDArray. Of several writes to one index, the last wins.
    """
    indices = _in_mode(_integers(ind, _target(a, "put"), "put"), a.size, mode).reshape(-1)
    values = as_operand(v, common_backend((a, v)), a.dtype)
    if values.size:
        view, key = flat_key(a, indices)
        view[key] = cycled(values, indices.shape)


def _along_axis(arr: NDArray, indices: Any, axis: int) -> tuple[Any, ...]:
    """The key that takes `indices` along `axis`, and every position along the others."""
    indices = indices if type(indices) is NDArray else np.asarray(indices)
    if indices.dtype.kind not in "iu":
        raise IndexingError(f"the indices must be integers, not {indices.dtype}")
    if indices.ndim != arr.ndim:
        raise ShapeError(f"indices of shape {indices.shape} need as many axes as {arr.shape} has")
    axis = as_axis(axis, arr.ndim)
    return tuple(
        indices
        if n == axis
        else arange(length, device=arr.device)[(..., *[None] * (arr.ndim - n - 1))]
        for n, length in enumerate(arr.shape)
    )


@routine
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> NDArray:
    """From each line along `axis`, the elements at the same line of `indices`.

    On a GPU, an index out of range raises at the next read, not at the call.
    """
    arr = as_operand(arr, common_backend((arr, indices)))
    arr, axis = (arr.reshape(arr.size), 0) if axis is None else (arr, axis)
    return arr[_along_axis(arr, indices, axis)]


@routine
def put_along_axis(arr: NDArray, indices: Any, values: Any, axis: int | None) -> None:
    """Write to each line along `axis`, at the same line of `indices`."""
    if axis is not None:
        arr[_along_axis(_target(arr, "put_along_axis"), indices, axis)] = values
    elif np.ndim(indices) != 1:
        raise ShapeError(f"with axis=None the indices must be a vector, not {np.shape(indices)}")
    else:
        view, key = flat_key(
            arr, _integers(indices, _target(arr, "put_along_axis"), "put_along_axis")
        )
        view[key] = values


def _mask_and_values(a: NDArray, mask: Any, values: Any, what: str) -> tuple[NDArray, NDArray]:
    backend = common_backend((_target(a, what), mask, values))
    mask = as_operand(mask, backend).astype(bool, copy=False)
    if mask.size != a.size:
        raise ShapeError(f"{what} needs a mask of the array's size {a.size}, not {mask.size}")
    if isinstance(values, NDArray | np.ndarray):
        dtypes.require_cast(values.dtype, a.dtype, "safe", f"the values of {what}")
    return mask.reshape(a.shape), as_operand(values, backend, a.dtype).astype(a.dtype, copy=False)


@routine
def putmask(a: NDArray, /, mask: Any, values: Any) -> None:
    """Where `mask` holds, write the element of `values`, repeated, that has the same flat index."""
    mask, values = _mask_and_values(a, mask, values, "putmask")
    if values.size:
        a[...] = where(mask, cycled(values, a.shape), a)


@routine
def place(arr: NDArray, mask: Any, vals: Any) -> None:
    """Write the elements of `vals`, in turn and repeated, where `mask` holds."""
    mask, values = _mask_and_values(arr, mask, vals, "place")
    if values.size:
        turns = (cumsum(mask) - 1).reshape(arr.shape) % values.size
        arr[...] = where(mask, gather(slices_of(values.reshape(-1), [0], [turns])), arr)
    elif mask.any():
        raise ArgumentError("place cannot take values from an empty array")


@routine
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> NDArray:
    """For each element of `a`, the one at its place in the choice that it numbers."""
    if not len(choices):
        raise ArgumentError("choose needs at least one choice")
    choices = list(choices)
    backend = common_backend((a, *choices))
    weak = [type(x) in (int, float, complex) for x in choices]
    choices = [
        x if is_weak else as_operand(x, backend) for x, is_weak in zip(choices, weak, strict=True)
    ]
    dtype = dtypes.promote(*(getattr(x, "dtype", type(x)) for x in choices))
    choices = [as_operand(x, backend, dtype).astype(dtype, copy=False) for x in choices]
    numbers = _in_mode(_integers(a, choices[0], "choose"), len(choices), mode)
    if _MODES[mode] == "raise" and ((numbers < 0) | (numbers >= len(choices))).any():
        raise ArgumentError(f"choose has {len(choices)} choices, and an index is outside them")
    numbers, *choices = broadcast_arrays(as_operand(numbers, backend), *choices)
    result = choices[0].copy()
    for number, choice in enumerate(choices[1:], 1):
        result = where(numbers == number, choice, result)
    result._flags = 0 if result.ndim else SCALAR
    return deliver(result, out, "unsafe")


@routine
def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> NDArray:
    """The slices along `axis`, or the elements, at which a vector is true."""
    condition, a = as_operands((condition, a))
    if condition.ndim != 1:
        raise ShapeError(f"the condition must be a vector, and its shape is {condition.shape}")
    length = a.size if axis is None else a.shape[as_axis(axis, a.ndim)]
    if condition.size > length and condition[length:].any():
        raise IndexingError(f"the condition chooses elements beyond the {length} that there are")
    return take(a, flatnonzero(condition), axis, out)


@method("compress")
def _compress(self: NDArray, condition: Any, axis: int | None = None, out: Any = None) -> NDArray:
    return compress(condition, self, axis, out)


@routine
def extract(condition: Any, arr: Any) -> NDArray:
    """The elements at whose flat indices `condition` is true."""
    condition, arr = as_operands((condition, arr))
    return compress(condition.ravel(), arr)


@routine
def nonzero(a: Any) -> tuple[NDArray, ...]:
    """For each axis, the indices of the true elements.

    It waits for the device, since the result's shape depends on the data.
    """
    a = as_operand(a)
    if not a.ndim:
        raise ShapeError("nonzero needs an array with at least one axis; use atleast_1d")
    return unravelled(packed(a.astype(bool, copy=False)), a.shape)


@routine
def flatnonzero(a: Any) -> NDArray:
    """The flat indices of the true elements.

    It waits for the device, since the result's shape depends on the data.
    """
    return packed(as_operand(a).astype(bool, copy=False))


@routine
def argwhere(a: Any) -> NDArray:
    """The index of each true element, as a row.

    It waits for the device, since the result's shape depends on the data.
    """
    a = as_operand(a)
    return stack(nonzero(a)).T if a.ndim else argwhere(a[None])[:, :0]


@routine
def fill_diagonal(a: NDArray, val: Any, wrap: bool = False) -> None:
    """Write `val`, repeated if it is short, to the main diagonal."""
    if _target(a, "fill_diagonal").ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"only a matrix or a cube has a diagonal to fill, not shape {a.shape}")
    if wrap and a.ndim == 2:
        a.flat[:: a.shape[1] + 1] = val
    else:
        view_of(a, layout_of((min(a.shape),), (sum(a.strides),), a.dtype)).flat = val


@method("repeat_each")
def _repeat_each(a: NDArray, repeats: Any, axis: int) -> NDArray:
    """Repeat each slice along `axis` by its own count."""
    counts = _integers(repeats, a, "repeat")
    if counts.shape != (a.shape[axis],):
        raise ShapeError(
            f"repeat needs 1 or {a.shape[axis]} counts, not an array of {counts.shape}"
        )
    total, least = counts.sum(), counts.min(initial=0)
    total = (
        int(where(least < 0, -1, total))
        if type(counts) is NDArray
        else -1
        if least < 0
        else int(total)
    )
    if total < 0:
        raise ArgumentError("the counts of repeat must not be negative")
    ends = cumsum(as_operand(counts, a._storage.backend))
    sources = search(ends, arange(total, device=a.device), right=True)
    return gather(slices_of(a, [axis], [sources]), axis, "C")
