"""Records the instructions that reduce axes: reductions proper, and matrix products."""

from __future__ import annotations

from typing import Any

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, Layout, broadcast_strides, common_order, dense, layout_of
from ndarray._base.settings import settings
from ndarray._core.array import SCALAR, NDArray, new_array
from ndarray._core.recording.elementwise import submit
from ndarray._ir.epilogues import matmul_with
from ndarray._ir.operations import ARGMAX, ARGMIN, Operation
from ndarray._ir.signature import ShapedSignature, shaped_signature

_SEARCHES = ARGMAX, ARGMIN
_signatures: Cache[tuple[Any, ...], ShapedSignature] = Cache(1 << 13)


def reduced_layout(
    layout: Layout, axes: Ints, keepdims: bool, dtype: DType, in_c_order: bool = False
) -> Layout:
    """The layout that NumPy gives the result of a reduction."""
    rank = len(layout.shape)
    order = (
        None
        if in_c_order or rank < 2
        else common_order(rank, [broadcast_strides(layout, layout.shape)])
    )
    kept = dense(
        tuple([1 if axis in axes else n for axis, n in enumerate(layout.shape)]), dtype, order
    )
    if keepdims:
        return kept
    shape, strides = (
        tuple([n for axis, n in enumerate(each) if axis not in axes])
        for each in (kept.shape, kept.strides)
    )
    return layout_of(shape, strides, dtype)


def reduce(operation: Operation, x: NDArray, axes: Ints, keepdims: bool, dtype: DType) -> NDArray:
    """Reduce `x`, cast to `dtype`, over axes that hold at least two elements between them."""
    key = operation, x._layout, axes, keepdims, dtype
    shaped = _signatures.get(key) or _signatures.keep(key, _reduction_signature(*key))
    layout, storage = shaped.output, x._storage
    assert layout
    backend = storage.backend
    result = new_array(backend, layout, 0 if layout.shape else SCALAR)
    if len(shaped.strides) == 2:
        backend.submit(shaped, (result._storage, storage), (0, x._offset), ())
    else:
        backend.submit(shaped, (result._storage, storage, backend.positions), (0, x._offset, 0), ())
    return result


def _reduction_signature(
    operation: Operation, layout: Layout, axes: Ints, keepdims: bool, dtype: DType
) -> ShapedSignature:
    """The signature. That of a whole regular array differs from the last such only in its sizes."""
    rank = len(layout.shape)
    if len(axes) < rank or not layout.is_regular or operation in _SEARCHES:
        return _general_signature(operation, layout, axes, keepdims, dtype)
    key = operation, rank, layout.dtype, keepdims, dtype
    last = _signatures.get(key) or _signatures.keep(
        key, _general_signature(operation, layout, axes, keepdims, dtype)
    )
    return ShapedSignature(
        last.signature, layout.shape, (last.strides[0], layout.strides), last.output
    )


def _general_signature(
    operation: Operation, layout: Layout, axes: Ints, keepdims: bool, dtype: DType
) -> ShapedSignature:
    shape, searches = layout.shape, operation in _SEARCHES
    result = dtypes.INT64 if searches else dtype
    output = reduced_layout(layout, axes, keepdims, result, searches)
    remaining = iter(output.strides)
    steps = [next(remaining) if keepdims or axis not in axes else 0 for axis in range(len(shape))]
    strides = [tuple([0 if axis in axes else s for axis, s in enumerate(steps)]), layout.strides]
    loop, held = [dtype], [result, layout.dtype]
    if searches:  # the second input counts the reduced elements in C order
        counted = tuple([n if axis in axes else 1 for axis, n in enumerate(shape)])
        strides.append(broadcast_strides(dense(counted, dtypes.POSITION), shape))
        loop.append(dtypes.INT64)
        held.append(dtypes.POSITION)
    is_scalar = (False,) * len(loop)
    return shaped_signature(
        operation,
        (*loop, result),
        is_scalar,
        shape,
        tuple(held),
        strides,
        output,
        tuple(sorted(axes)),
    )


def product(a: NDArray, b: NDArray, batch: Ints, shape: Ints) -> NDArray:
    """The products of two stacks of matrices of one dtype, whose inner length is at least two.

    `batch` is the shape to which the stacks broadcast, and the result is reshaped to `shape`.
    """
    now = settings()
    operation = matmul_with(now.tf32 and a.dtype == dtypes.FLOAT32, now.autotune)
    key = operation, a._layout, b._layout, batch, shape
    shaped = _signatures.get(key) or _signatures.keep(key, _product_signature(*key))
    assert shaped.output
    result = new_array(a._storage.backend, shaped.output, 0 if shape else SCALAR)
    submit(shaped, result, 0, (a, b))
    return result


def product_by_matrix(a: NDArray, b: NDArray) -> NDArray | None:
    """A short cut for `a @ b`, where `b` is one matrix of the same dtype; otherwise None."""
    now, left, right = settings(), a._layout, b._layout
    key = left, right, now.tf32, now.autotune
    shaped = _signatures.get(key)
    if shaped is None:
        fits = len(left.shape) >= len(right.shape) == 2 and left.shape[-1] == right.shape[0] > 1
        if not fits or left.dtype != right.dtype or left.dtype.itemsize == 1:
            return None
        operation = matmul_with(now.tf32 and left.dtype == dtypes.FLOAT32, now.autotune)
        shape = (*left.shape[:-1], right.shape[1])
        shaped = _signatures.keep(
            key, _product_signature(operation, left, right, shape[:-2], shape)
        )
    assert shaped.output
    backend = a._storage.backend
    result = new_array(backend, shaped.output)
    storages = result._storage, a._storage, b._storage
    backend.submit(shaped, storages, (0, a._offset, b._offset), ())
    return result


def _product_signature(
    operation: Operation, a: Layout, b: Layout, batch: Ints, shape: Ints
) -> ShapedSignature:
    (rows, inner), columns, dtype = a.shape[-2:], b.shape[-1], a.dtype
    *left, left_row, left_inner = broadcast_strides(a, (*batch, rows, inner))
    *right, right_inner, right_column = broadcast_strides(b, (*batch, inner, columns))
    strides = [
        (*dense((*batch, rows, columns), dtype).strides, 0),
        (*left, left_row, 0, left_inner),
        (*right, 0, right_column, right_inner),
    ]
    space = *batch, rows, columns, inner
    return shaped_signature(
        operation,
        (dtype,) * 3,
        (False, False),
        space,
        (dtype,) * 3,
        strides,
        dense(shape, dtype),
        (len(space) - 1,),
    )
