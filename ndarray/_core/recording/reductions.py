"""Records the instructions that reduce axes: reductions proper, and matrix products."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, cast

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, Layout, broadcast_strides, common_order, dense, layout_of
from ndarray._base.settings import settings
from ndarray._base.table import Table
from ndarray._core.array import NDArray
from ndarray._core.dispatch import Function
from ndarray._core.recording.elementwise import computed, positions
from ndarray._ir.epilogues import matmul_with
from ndarray._ir.operations import ARGMAX, ARGMIN, Operation
from ndarray._ir.signature import ShapedSignature, shaped_signature

_SEARCHES = ARGMAX, ARGMIN
_signatures: Cache[tuple[Any, ...], ShapedSignature] = Cache(1 << 15)
_latest = Table()  # of those, by the numbers of layouts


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
    is_search = len(shaped.strides) > 2
    return computed(shaped, x, positions(x._storage.backend, (), ()) if is_search else None, ())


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


def short_cut(quick: Callable[..., NDArray | None], count: int) -> Callable[[Function], Function]:
    """Try `quick` first on calls with `count` arguments and no keywords; it may return None.

    Unlike a trace, that serves arrays of any size, as in a loop over growing slices.
    """

    def decorate(function: Function) -> Function:
        def call(*args: Any, **options: Any) -> Any:
            found = quick(*args) if len(args) == count and not options else None
            return function(*args, **options) if found is None else found

        return cast(Function, functools.wraps(function)(call))

    return decorate


def whole_reduction(operation: Operation, x: Any) -> NDArray | None:
    """Of all the elements of a regular array of float32 or float64."""
    if type(x) is not NDArray:
        return None
    array = x
    if array._masked is not None:
        return None
    layout = array._known_layout
    shaped = _latest.get(layout.number, 0, operation.number)
    if shaped is None:
        if not layout.is_regular or layout.dtype not in (dtypes.FLOAT64, dtypes.FLOAT32):
            return None
        key = operation, layout, tuple(range(len(layout.shape))), False, layout.dtype
        shaped = _signatures.get(key) or _signatures.keep(key, _reduction_signature(*key))
        _latest.keep(layout.number, 0, operation.number, shaped)
    return computed(shaped, array, None, ())


def product(a: NDArray, b: NDArray, batch: Ints, shape: Ints) -> NDArray:
    """The products of two stacks of matrices of one dtype, whose inner length is at least two.

    `batch` is the shape to which the stacks broadcast, and the result is reshaped to `shape`.
    """
    now = settings()
    operation = matmul_with(now.tf32 and a.dtype == dtypes.FLOAT32, now.autotune)
    key = operation, a._layout, b._layout, batch, shape
    shaped = _signatures.get(key) or _signatures.keep(key, _product_signature(*key))
    return computed(shaped, a, b, ())


def simple_product(a: Any, b: Any) -> NDArray | None:
    """`a @ b`, where `b` is one matrix or vector of the same dtype."""
    if type(a) is not NDArray or type(b) is not NDArray:
        return None
    first, second = a, b
    if first._masked is not None or second._masked is not None:
        return None
    if first._known_storage.backend is not second._known_storage.backend:
        return None
    left, right, now = first._known_layout, second._known_layout, settings()
    mode = 2 * now.tf32 + now.autotune
    shaped = _latest.get(left.number, right.number, mode)
    if shaped is None:
        key = left, right, mode
        if (shaped := _signatures.get(key)) is None:
            if (shaped := _simple_signature(left, right)) is None:
                return None
            _signatures.keep(key, shaped)
        _latest.keep(left.number, right.number, mode, shaped)
    return computed(shaped, first, second, ())


def _simple_signature(left: Layout, right: Layout) -> ShapedSignature | None:
    dtype, now = left.dtype, settings()
    if not left.shape or not 0 < len(right.shape) < 3 or not left.shape[-1] == right.shape[0] > 1:
        return None
    if dtype != right.dtype or dtype.itemsize == 1:
        return None
    operation = matmul_with(now.tf32 and dtype == dtypes.FLOAT32, now.autotune)
    shape, is_dot = left.shape[:-1] + right.shape[1:], left.is_regular and right.is_regular
    is_dot = is_dot and not shape
    if is_dot and (last := _signatures.get((operation, dtype))):  # only the sizes differ
        strides = last.strides[0], left.strides, right.strides
        return ShapedSignature(last.signature, left.shape, strides, last.output)
    if len(left.shape) == 1:
        left = layout_of((1, *left.shape), (0, *left.strides), dtype)
    if len(right.shape) == 1:
        right = layout_of((*right.shape, 1), (*right.strides, 0), dtype)
    shaped = _product_signature(operation, left, right, left.shape[:-2], shape)
    return _signatures.keep((operation, dtype), shaped) if is_dot else shaped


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
