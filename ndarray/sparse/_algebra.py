"""Arithmetic on CSR matrices and selections from them, by cuSPARSE or by searches and sorts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ndarray._base import dtypes
from ndarray._base.dtypes import INT32, INT64, DType
from ndarray._core.array import NDArray
from ndarray._core.derivatives import needs_gradient
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import common_backend
from ndarray._ir.opaque import SPARSE_COUNT, SPARSE_FILL, SPARSE_MERGE, SPARSE_PRODUCT
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, zeros, zeros_like
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate
from ndarray._numpy.sorting.sets import unique
from ndarray.errors import ShapeError
from ndarray.sparse._parts import (
    Parts,
    Shape,
    from_sorted,
    from_valid,
    positions,
    rows_of,
    sealed,
    transposed,
)

SIGNS: dict[Any, int] = {operator.add: 1, operator.sub: -1}
MAX_MERGED_ROWS, MAX_MERGED_VALUES = 32, 1024  # for one row of a product


def kept(a: Parts, is_kept: NDArray) -> Parts:
    """Only some of the stored values."""
    (places,) = is_kept.nonzero()
    return sealed(a.data[places], a.indices[places], places.searchsorted(a.indptr), a.shape)


def without_zeros(a: Parts) -> Parts:
    return a if a.data.all() else kept(a, a.data != 0)


def _positions(a: Parts) -> NDArray:
    return positions(a.rows, a.indices, a.shape)


def _values_at(a: Parts, wanted: NDArray) -> NDArray:
    if not a.data.size:
        return zeros_like(wanted, a.data.dtype)
    places = (stored := _positions(a)).searchsorted(wanted).clip(0, a.data.size - 1)
    return where(stored[places] == wanted, a.data[places], a.data.dtype.type(0))


def elements(a: Parts, rows: NDArray, columns: NDArray) -> NDArray:
    """Those at valid coordinates, stored or not."""
    return _values_at(a, positions(rows, columns, a.shape))


def _plain_operands(a: Parts, b: Parts) -> list[NDArray] | None:
    """The arrays of both in one dtype, if they suit a GPU's kernels and no gradient is needed."""
    backend, dtype = common_backend((a.data, b.data)), dtypes.promote(a.data.dtype, b.data.dtype)
    sizes = a.data.size, b.data.size
    fits = a.indices.dtype == b.indices.dtype == INT32 and all(sizes) and not sum(sizes) >> 31
    if not (fits and backend.is_accelerator) or backend.capture() or needs_gradient(a.data, b.data):
        return None
    return [each for x in (a, b) for each in (x.indptr, x.indices, _aligned(x.data, dtype))]


def _longest_row(a: Parts) -> int:
    if "longest" not in a.memo:
        a.memo["longest"] = int((a.indptr[1:] - a.indptr[:-1]).max())
    return a.memo["longest"]


def _by_merging(a: Parts, b: Parts) -> Parts | None:
    """`a @ b`, if the rows are so short that one thread can make each."""
    operands = _plain_operands(a, b)
    if not operands or (longest := _longest_row(a)) > MAX_MERGED_ROWS:
        return None
    if longest * _longest_row(b) > MAX_MERGED_VALUES or a.data.size * _longest_row(b) >> 31:
        return None
    rows, lengths = a.shape[0], zeros_like(a.indptr)
    record(SPARSE_MERGE, lengths[1:], None, None, *operands, rows=rows, longest=longest)
    indptr = lengths.cumsum(dtype=INT32)
    stored = (int(indptr[-1]),)
    indices, data = empty_output(indptr, stored), empty_output(operands[2], stored)
    if data.size:
        record(SPARSE_MERGE, indptr, indices, data, *operands, rows=rows, longest=longest)
    return sealed(data, indices, indptr, (rows, b.shape[1]), copy=False)


def _by_library(a: Parts, b: Parts, sign: int = 0) -> Parts | None:
    """`a @ b`, or with a sign `a + sign * b`, if cuSPARSE can do it."""
    kinds = "f" if sign else "fc"  # a complex sign would give an infinite value a NaN part
    operands = _plain_operands(a, b)
    if not operands or (dtype := operands[2].dtype).kind not in kinds:
        return None
    job: dict[str, Any] = {"shapes": (a.shape, b.shape), "sign": sign}
    record(SPARSE_COUNT, indptr := empty_output(a.indptr), *operands, job=job)
    indptr._storage.backend.flush(indptr._storage)
    if not job["stored"]:
        return None
    indices, data = (empty_output(indptr, (job["stored"],), each) for each in (INT32, dtype))
    record(SPARSE_FILL, indptr, indices, data, *operands, job=job)
    return without_zeros(sealed(data, indices, indptr, (a.shape[0], b.shape[1]), copy=False))


def combined(function: Callable[..., NDArray], a: Parts, b: Parts) -> Parts:
    """An elementwise function that gives 0 for two zeros, wherever either has a value."""
    if a.shape != b.shape:
        raise ShapeError(f"the matrices have the inconsistent shapes {a.shape} and {b.shape}")
    if a.indices is b.indices:
        return without_zeros(a.holding(function(a.data, b.data)))
    if function in SIGNS and (found := _by_library(a, b, SIGNS[function])):
        return found
    union, width = unique(concatenate([_positions(a), _positions(b)])), a.shape[1]
    data = function(_values_at(a, union), _values_at(b, union))
    return without_zeros(from_sorted(data, union // width, union % width, a.shape))


def _expanded(a: Parts, rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """For these rows laid end to end: their starts, and each value's row and place in `a`."""
    firsts = a.indptr[rows]
    starts = zeros(len(rows) + 1, INT64, device=rows.device)
    starts[1:] = (a.indptr[1:][rows] - firsts).cumsum()
    owners = rows_of(starts, int(starts[-1]))
    return starts, owners, arange(owners.size, device=rows.device) + (firsts - starts[:-1])[owners]


def _rows_taken(a: Parts, rows: NDArray) -> Parts:
    starts, _, places = _expanded(a, rows)
    return sealed(a.data[places], a.indices[places], starts, (len(rows), a.shape[1]))


def selected(a: Parts, rows: NDArray | range, columns: NDArray | range) -> Parts:
    """A copy of the rows and the columns with these valid numbers."""
    if not isinstance(rows, range) or rows != range(a.shape[0]):
        a = _rows_taken(a, _numbers(rows, a))
    if not isinstance(columns, range) or columns.step < 0:
        return transposed(_rows_taken(transposed(a), _numbers(columns, a)))
    offsets = a.indices.astype(INT64) - columns.start
    a = a._replace(indices=offsets // columns.step, shape=(a.shape[0], len(columns)))
    return kept(a, (offsets >= 0) & (offsets % columns.step == 0) & (a.indices < len(columns)))


def _numbers(given: NDArray | range, a: Parts) -> NDArray:
    if isinstance(given, range):
        return arange(given.start, given.stop, given.step, device=a.data.device)
    return given


def sparse_product(a: Parts, b: Parts) -> Parts:
    """Failing quicker ways, all products of two values are formed, and summed by place."""
    if a.shape[1] != b.shape[0]:
        raise ShapeError(f"a matrix of {a.shape} cannot multiply one of {b.shape}")
    if found := _by_merging(a, b) or _by_library(a, b):
        return found
    _, owners, places = _expanded(b, a.indices)
    terms, shape = a.data[owners] * b.data[places], (a.shape[0], b.shape[1])
    return without_zeros(from_valid(terms, a.rows[owners], b.indices[places], shape))


def dense_product(a: Parts, x: NDArray) -> NDArray:
    """The product with a vector or a matrix."""
    return _dense_product(a.indptr, a.indices, a.data, a.shape, x)


@traced
def _dense_product(
    indptr: NDArray, indices: NDArray, data: NDArray, size: Shape, x: NDArray
) -> NDArray:
    common_backend((data, x))
    height, width = size
    if x.ndim not in (1, 2) or len(x) != width:
        raise ShapeError(f"a matrix of {size} cannot multiply an array of {x.shape}")
    dtype, shape = dtypes.promote(data.dtype, x.dtype), (height, *x.shape[1:])
    if dtypes.kind(dtype) not in "fc" or not data.size * x.size:  # cuSPARSE has only floats
        out = zeros(shape, dtype, device=x.device)
        if data.size * x.size:
            ufuncs.add.at(out, rows_of(indptr, data.size), (x[indices].T * data).T)
        return out
    wide = dtypes.widened(dtype)
    data, x = (_aligned(each, wide) for each in (data, x.reshape(width, -1)))
    out = empty_output(x, (height, x.shape[1]))
    record(SPARSE_PRODUCT, indptr, indices, data, x, out)
    return out.reshape(shape).astype(dtype, copy=False)


def _aligned(x: NDArray, dtype: DType) -> NDArray:
    return x.astype(dtype, "C", copy=bool(x._offset % 16))
