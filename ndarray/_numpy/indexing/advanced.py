"""`x[key]` and `x[key] = values` for keys with arrays, sequences or masks; and `x.flat`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base.dtypes import host_array
from ndarray._base.layout import broadcast_strides, reshaped
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.dispatch import functions, method
from ndarray._core.indexing import as_index, is_advanced
from ndarray._core.recording.elementwise import apply
from ndarray._core.recording.indirect import gather, slices_of
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.operations import WHERE
from ndarray._numpy.indexing import uncounted
from ndarray._numpy.indexing.scattering import assign_slices
from ndarray._numpy.indexing.selections import (
    Key,
    as_index_array,
    is_mask,
    parse,
    resolve,
    unravelled,
)
from ndarray.errors import DTypeError, IndexingError


def _is_integer_scalar(item: Any) -> bool:
    return type(item) is NDArray and bool(item._flags & SCALAR) and item.dtype.kind in "iu"


@method("read_indexed")
@traced
def _read(array: NDArray, key: Any) -> NDArray:
    if type(key) is NDArray and key.dtype.kind in "iu":
        common_backend((array, key))
        if (found := uncounted.look_up(array, key)) is not None:
            return found
        if key.size > 1 < array.size:
            return gather(slices_of(array, (0,), (key,), {0: 0}))  # the common call, made short
    items = key if isinstance(key, tuple) else (key,)
    parsed = parse(array, key)
    view, indices, *_ = parsed
    keeps_axes = view.ndim > len(indices) or any(item is ... for item in items)
    if keeps_axes and all(_is_integer_scalar(x) or not is_advanced(x) for x in items):
        # NumPy's scalars give a view, and for that the host must know them.
        return array[tuple([int(x) if type(x) is NDArray else x for x in items])]
    if not indices:
        return array[tuple(items)]
    if (mask := _whole_mask(parsed)) is not None:
        return uncounted.select(view, mask)
    selection = resolve(parsed, "indexing")
    result = gather(selection.slices, selection.axis)
    result._flags &= ~SCALAR if keeps_axes else SCALAR
    return result


def _whole_mask(key: Key) -> NDArray | None:
    """A mask on the device that covers all that the basic parts of the key leave."""
    index = key.indices.get(0)
    return (
        index
        if type(index) is NDArray and is_mask(index) and index.shape == key.view.shape
        else None
    )


@method("write_indexed")
@traced
def _write(array: NDArray, key: Any, values: Any) -> None:
    if array._flags & SCALAR:  # its views are copies, so the write goes through an ordinary array
        ordinary = array[...]
        ordinary[key] = values
        array[...] = ordinary
        return
    parsed = parse(array, key)
    if (mask := _whole_mask(parsed)) is not None and uncounted.assign(parsed.view, mask, values):
        return
    backend = common_backend((array, values))
    if type(values) in (int, float):
        values = host_array(values, array.dtype)[()]  # this travels with the instruction
    else:
        values = as_operand(values, backend, array.dtype)
    if not parsed.indices:
        parsed.view[...] = values
    elif not _write_under_mask(parsed, values):
        assign_slices(resolve(parsed, "assignment"), as_operand(values, backend))


def _write_under_mask(key: Key, values: Any) -> bool:
    """Assign through a lone mask without counting it, if all its slices get the same values."""
    view, ((first, mask), *others), axis = key.view, key.indices.items(), key.axis
    end = first + mask.ndim
    if others or not is_mask(mask) or mask.shape != view.shape[first:end]:
        return False
    if mask.ndim == view.ndim > 1 and values.ndim > 1:
        raise DTypeError(
            f"values for a mask must be a scalar or a vector, not of shape {values.shape}"
        )
    shape = (1,) * (view.ndim - mask.ndim + 1 - values.ndim) + values.shape
    if len(shape) > view.ndim - mask.ndim + 1 or shape[axis] != 1:
        return False
    if values.ndim:
        rest = shape[:axis] + shape[axis + 1 :]
        values = values.reshape(*rest[:first], *(1,) * mask.ndim, *rest[first:])
        broadcast_strides(values._layout, view.shape)
    mask = as_operand(mask, view._storage.backend)[(..., *[None] * (view.ndim - end))]
    apply(WHERE, (mask, values.astype(view.dtype, copy=False), view), view)
    return True


def cycled(values: NDArray, shape: tuple[int, ...]) -> NDArray:
    """The elements of `values`, repeated or cut short to fill `shape`."""
    values, count = values.reshape(values.size), int(np.prod(shape))
    if values.size == 1:
        return values.reshape(())
    if values.size < count:
        values = functions["tile"](values, -(-count // values.size))
    return values[:count].reshape(shape)


def flat_key(array: NDArray, index: Any) -> tuple[NDArray, Any]:
    """A view of `array`, and the key for its elements at integer flat indices."""
    if reshaped(array._layout, (array.size,)):
        return array.reshape(array.size), index
    if type(index) is slice:
        index = functions["arange"](*index.indices(array.size), device=array.device)
    if type(index) is NDArray:
        index = index.astype(np.int64, copy=False)
    elif (outside := np.extract((index < -array.size) | (index >= array.size), index)).size:
        raise IndexingError(f"index {outside[0]} is out of bounds for size {array.size}")
    return array, unravelled(index, array.shape)


@method("flat")
class flatiter:
    """An array's elements in C order, as `numpy.flatiter` has them."""

    def __init__(self, base: NDArray) -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> flatiter:
        return self

    def __next__(self) -> NDArray:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    @property
    def coords(self) -> tuple[int, ...]:
        """The index of the next element."""
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def copy(self) -> NDArray:
        """The elements as a new vector."""
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.copy(), dtype)

    def _index(self, key: Any) -> tuple[Any, tuple[int, ...]]:
        """The key as a slice, an integer or an array of integers, and the shape that it selects."""
        if isinstance(key, tuple) and len(key) > 1:
            raise IndexingError(f"flat takes one index, not {len(key)}")
        key = (key or (...,))[0] if isinstance(key, tuple) else key
        key = slice(None) if key is ... else key
        if type(key) is slice:
            return key, (len(range(len(self))[key]),)
        if not is_advanced(key):
            return as_index(key), ()
        index = as_index_array(key, self.base)
        if is_mask(index):
            if index.shape != (len(self),):
                raise IndexingError(
                    f"a mask of shape {index.shape} cannot index {len(self)} elements"
                )
            (index,) = index.nonzero()
        return index if type(index) is NDArray else index.astype(np.int64), index.shape

    def __getitem__(self, key: Any) -> NDArray:
        view, index = flat_key(self.base, self._index(key)[0])
        return view[index].copy() if type(index) is slice else view[index]

    def __setitem__(self, key: Any, values: Any) -> None:
        index, shape = self._index(key)
        values = as_operand(values, common_backend((self.base, values)), self.base.dtype)
        view, index = flat_key(self.base, index)
        if values.size:
            view[index] = cycled(values, shape) if shape else values
