"""The three arrays of a CSR matrix, checked and put in order from each form that users give."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import INT32, INT64
from ndarray._base.layout import as_shape
from ndarray._core.array import NDArray
from ndarray._core.recording.indirect import gather, numbered
from ndarray._numpy import ufuncs
from ndarray._numpy.conversion import asarray
from ndarray._numpy.creation.arrays import arange, zeros
from ndarray._numpy.joining import concatenate
from ndarray._numpy.sorting.sort import lexsort
from ndarray.errors import ArgumentError, DTypeError, ShapeError

Shape = tuple[int, int]


class Parts(NamedTuple):
    """Each row's columns ascend, and none repeats. The index arrays are read-only, and ours.

    `memo` keeps what has been worked out from them, for all the matrices that share them.
    """

    data: NDArray
    indices: NDArray
    indptr: NDArray
    shape: Shape
    memo: dict[str, Any]

    @property
    def rows(self) -> NDArray:
        return rows_of(self.indptr, self.data.size)

    def holding(self, data: NDArray) -> Parts:
        return self._replace(data=data)


def as_matrix_shape(shape: Any) -> Shape:
    sizes = as_shape(shape)
    if len(sizes) != 2:
        raise ShapeError(f"a sparse matrix has two dimensions, unlike the shape {sizes}")
    return sizes[0], sizes[1]


def _index_array(value: Any, name: str, data: NDArray) -> NDArray:
    array = asarray(value, device=data.device)
    if array.ndim != 1 or data.ndim != 1:
        raise ShapeError(f"data and {name} must be vectors, not {data.shape} and {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise DTypeError(f"{name} must be integers, not {array.dtype}")
    return array.astype(INT64)


def _axis_length(indices: NDArray, name: str, given: int | None, stored: int) -> int:
    if indices.size != stored:
        raise ShapeError(f"there are {indices.size} {name} for {stored} values")
    if not stored and given is None:
        raise ShapeError("a matrix without values needs a shape")
    low, high = (int(indices.min()), int(indices.max())) if stored else (0, -1)
    if low < 0 or (given is not None and high >= given):
        bound = "" if given is None else f" and below {given}"
        raise ArgumentError(f"{name} must be at least 0{bound}, and go from {low} to {high}")
    return high + 1 if given is None else given


def sealed(
    data: NDArray, indices: NDArray, indptr: NDArray, shape: Shape, copy: bool = True
) -> Parts:
    dtype = INT32 if max(*shape, data.size) < 1 << 31 else INT64
    indices, indptr = indices.astype(dtype, copy=copy), indptr.astype(dtype, copy=copy)
    indices.flags.writeable = indptr.flags.writeable = False
    return Parts(data, indices, indptr, shape, {})


def rows_of(indptr: NDArray, stored: int) -> NDArray:
    """The row of each stored value."""
    return indptr[1:].searchsorted(arange(stored, device=indptr.device), "right")


def from_sorted(data: NDArray, rows: NDArray, columns: NDArray, shape: Shape) -> Parts:
    """From valid coordinates in C order, of which none repeats."""
    return sealed(data, columns, rows.searchsorted(arange(shape[0] + 1, device=rows.device)), shape)


def positions(rows: NDArray, columns: NDArray, shape: Shape) -> NDArray:
    """Those in the flattened matrix."""
    if shape[0] * shape[1] >> 63:
        raise ShapeError(f"this needs a matrix of fewer than 2**63 places, unlike one of {shape}")
    return rows.astype(INT64) * shape[1] + columns


def _ascend(rows: NDArray, columns: NDArray) -> NDArray:
    return (rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (columns[1:] > columns[:-1]))


def from_valid(data: NDArray, rows: NDArray, columns: NDArray, shape: Shape) -> Parts:
    """From valid coordinates. Values in one place are summed."""
    if not _ascend(rows, columns).all():
        if shape[0] * shape[1] >> 63:
            order = lexsort((columns, rows))
        else:
            order = positions(rows, columns, shape).argsort(kind="stable")
        data, rows, columns = data[order], rows[order], columns[order]
        if not (is_new := _ascend(rows, columns)).all():
            (heads,) = concatenate([~zeros(1, bool, device=data.device), is_new]).nonzero()
            data = ufuncs.add.reduceat(data, heads, dtype=data.dtype)
            rows, columns = rows[heads], columns[heads]
    return from_sorted(data, rows, columns, shape)


def from_coordinates(data: NDArray, coordinates: Any, shape: Shape | None) -> Parts:
    if not hasattr(coordinates, "__len__") or len(coordinates) != 2:
        raise ArgumentError("coordinates are given as (data, (rows, columns))")
    names = "rows", "columns"
    rows, columns = (_index_array(*pair, data) for pair in zip(coordinates, names, strict=True))
    height, width = (
        _axis_length(*each, data.size)
        for each in zip((rows, columns), names, shape or (None, None), strict=True)
    )
    return from_valid(data, rows, columns, (height, width))


def from_compressed(data: NDArray, indices: Any, indptr: Any, shape: Shape | None) -> Parts:
    indices, indptr = _index_array(indices, "indices", data), _index_array(indptr, "indptr", data)
    height = max(indptr.size - 1, 0) if shape is None else shape[0]
    if indptr.size != height + 1:
        raise ShapeError(f"indptr has {indptr.size} entries, and {height} rows need one more")
    ends = int(indptr[0]), int(indptr[-1])
    if ends != (0, data.size):
        raise ArgumentError(f"indptr must go from 0 to the {data.size} values, and has ends {ends}")
    if (falls := indptr[1:] < indptr[:-1]).any():
        raise ArgumentError(f"indptr must never fall, and does after entry {int(falls.argmax())}")
    width = _axis_length(indices, "indices", shape and shape[1], data.size)
    return from_valid(data, rows_of(indptr, data.size), indices, (height, width))


def from_dense(matrix: NDArray) -> Parts:
    shape, (rows, columns) = as_matrix_shape(matrix.shape), matrix.nonzero()[-2:]
    return from_sorted(matrix[rows, columns], rows, columns, shape)


def transposed(parts: Parts) -> Parts:
    """The first time costs a sort. Later ones only gather the values, which may have changed."""
    if (turned := parts.memo.get("transposed")) is None:
        order = parts.indices.argsort(kind="stable")
        turned = from_sorted(order, parts.indices[order], parts.rows[order], parts.shape[::-1])
        if not order._storage.backend.capture():  # whose work has not run
            parts.memo["transposed"] = turned
    return turned.holding(gather(numbered(parts.data, turned.data)))


def checked_values(values: Any, dtype: Any, device: Any, copy: bool) -> NDArray:
    data = asarray(values, dtype, device=device, copy=copy or None)
    if dtypes.kind(data.dtype) == "f" and data.dtype not in (np.float32, np.float64):
        raise DTypeError(f"a sparse matrix cannot be of {data.dtype}; use float32")
    return data
