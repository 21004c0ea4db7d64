"""Works out which elements a key with arrays, sequences or masks selects."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import Ints, broadcast_shapes
from ndarray._core.array import NDArray
from ndarray._core.indexing import as_index, is_advanced
from ndarray._core.recording.indirect import Slices, slices_of
from ndarray._core.transfers import as_operand, common_backend, upload_constant
from ndarray._numpy.indexing.masks import true_places
from ndarray.errors import IndexingError, ShapeError

Index = NDArray | np.ndarray
ALL = slice(None)
MAX_COMPARED = 4096  # host indices that are worth searching for repeats


class Key(NamedTuple):
    """`view` has a key's basic parts applied, and each index starts at one of its axes.

    In a result, the axes of the indices come before the `axis`th of the others. `origins` has the
    array's own number for each axis at which an index starts, where the view's differs.
    """

    view: NDArray
    indices: dict[int, Index]
    axis: int
    origins: Mapping[int, int] = {}


class Selection(NamedTuple):
    """`is_distinct` if no slice can be chosen twice."""

    slices: Slices
    axis: int
    is_distinct: bool

    @property
    def shape(self) -> Ints:
        own = self.slices.layout.shape
        return (*own[: self.axis], *self.slices.numbers.shape, *own[self.axis :])


def as_index_array(item: Any, array: NDArray) -> Index:
    """Integers or booleans, left on the host if they are there."""
    if type(item) is NDArray:
        common_backend((array, item))
    elif _is_elsewhere(item):
        item = as_operand(item, array._storage.backend)
    elif not isinstance(item, np.ndarray):
        item = np.asarray(item)
        item = item if item.size or item.dtype.kind != "f" else item.astype(dtypes.INT64)
    if item.dtype.kind not in "biu":
        raise IndexingError(f"an array of indices must hold integers or booleans, not {item.dtype}")
    return item


def _is_elsewhere(item: Any) -> bool:
    """Whether this is another library's array, or a sequence with one of ours."""
    if isinstance(item, list | tuple):
        return NDArray in map(type, item)
    return hasattr(item, "__dlpack_device__") and not isinstance(item, np.ndarray)


def is_mask(item: Any) -> bool:
    return isinstance(item, NDArray | np.ndarray) and item.dtype.kind == "b"


def parse(array: NDArray, key: Any) -> Key:
    """Split a key into its basic parts and its arrays."""
    given = key if isinstance(key, tuple) else (key,)
    items: list[Any] = [as_index_array(x, array) if is_advanced(x) else x for x in given]
    widths = [x.ndim if is_mask(x) else int(x is not None and x is not ...) for x in items]
    if sum(widths) > array.ndim:
        raise IndexingError(
            f"too many indices for array: array is {array.ndim}-dimensional, "
            f"but {sum(widths)} were indexed"
        )
    if sum([item is ... for item in items]) > 1:
        raise IndexingError("an index can only have a single ellipsis ('...')")
    basic: list[Any] = []
    indices: dict[int, Index] = {}
    advanced: list[int] = []  # integers count as advanced, for where the new axes go
    origins: dict[int, int] = {}
    parts: list[Any]
    rank = axis = 0
    for position, (item, width) in enumerate(zip(items, widths, strict=True)):
        if item is None or item is ... or type(item) is slice:
            parts = [ALL] * (array.ndim - sum(widths)) if item is ... else [item]
        else:
            axis = axis if advanced else rank
            advanced.append(position)
            if not isinstance(item, NDArray | np.ndarray):
                basic.append(as_index(item))
                continue
            origins[rank] = sum([part is not None for part in basic])
            parts, indices[rank] = ([ALL] * width, item) if width else ([None], item[None])
        basic += parts
        rank += len(parts)
    view = array if basic.count(ALL) == len(basic) else array[(*basic, ...)]
    for first, index in indices.items():
        covered = view.shape[first : first + index.ndim]
        # NumPy lets an empty mask pass for any axis.
        if is_mask(index) and any(n and n != m for n, m in zip(index.shape, covered, strict=True)):
            raise IndexingError(
                f"a boolean index of shape {index.shape} does not match the axes {covered} that it "
                f"indexes, in an array of shape {array.shape}"
            )
    are_adjacent = bool(advanced) and advanced[-1] - advanced[0] < len(advanced)
    return Key(view, indices, axis if are_adjacent else 0, origins)


def resolve(key: Key, what: str) -> Selection:
    """The chosen slices. A mask on the device is counted, which waits for it."""
    view, backend = key.view, key.view._storage.backend
    indices: dict[int, Index] = {}
    distinct_sizes, unchecked = {1}, []
    for first, index in key.indices.items():
        if is_mask(index):
            found = (
                unravelled(true_places(index), index.shape)
                if type(index) is NDArray
                else index.nonzero()
            )
            indices.update(enumerate(found, first))
            distinct_sizes.add(found[0].size)
        else:
            indices[first] = index
            unchecked.append(first)
    try:
        count = math.prod(broadcast_shapes([index.shape for index in indices.values()]))
    except ShapeError:
        shapes = " ".join(str(index.shape) for index in indices.values())
        raise IndexingError(f"indices of shapes {shapes} cannot be broadcast together") from None
    on_device = {}
    for axis in unchecked:
        index, length = indices[axis], view.shape[axis]
        named = key.origins.get(axis, axis)
        if not count:  # NumPy then checks only what could be a plain integer
            if index.ndim:
                continue
            index = np.asarray(int(index))
        if not length:
            raise IndexingError(f"every index is out of bounds for axis {named} with size 0")
        if isinstance(index, NDArray):
            on_device[axis] = named
            continue
        index = indices[axis] = index.astype(dtypes.INT64, copy=False)
        for end in (index.min(), index.max()):
            if not -length <= end < length:
                raise IndexingError(
                    f"index {end} is out of bounds for axis {named} with size {length}"
                )
        if index.size <= MAX_COMPARED:
            distinct_sizes.add(len(set((index % length).ravel().tolist())))
    arrays = [
        upload_constant(index, backend)
        if type(index) is np.ndarray and index.ndim
        else as_operand(index, backend)
        for index in indices.values()
    ]
    return Selection(
        slices_of(view, list(indices), arrays, on_device, what), key.axis, count in distinct_sizes
    )


def unravelled(flat: NDArray, shape: Ints) -> tuple[NDArray, ...]:
    """The index along each axis of flat indices. The first is out of range if they are."""
    indices = []
    for length in shape[:0:-1]:
        quotient = flat // (length or 1)
        indices.append(flat - quotient * length)
        flat = quotient
    return flat, *indices[::-1]
