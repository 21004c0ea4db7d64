"""Matrix and vector products."""

from __future__ import annotations

from typing import Any

from ndarray._core import dtypes
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.dispatch import method, routine
from ndarray._core.errors import ShapeError
from ndarray._core.layout import broadcast_shapes
from ndarray._core.reductions import product
from ndarray._core.transfers import as_operands
from ndarray._routines import ufuncs
from ndarray._routines.shapes import moveaxis
from ndarray._routines.statistics import sum
from ndarray._routines.ufuncs import deliver


@routine
@method("matmul")
def matmul(
    x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> NDArray:
    """The matrix product. Axes before the last two broadcast, and a vector loses its axis."""
    a, b = (
        (x1, x2)
        if type(x1) is type(x2) is NDArray and x1._storage.backend is x2._storage.backend
        else as_operands((x1, x2))
    )
    left, right = a._layout.shape, b._layout.shape
    if not left or not right or left[-1] != right[-2:][0]:
        raise ShapeError(
            f"matmul cannot multiply shapes {left} and {right}: the first's last axis must match "
            "the second's last but one (or only) axis"
        )
    batch = broadcast_shapes([left[:-2], right[:-2]])
    shape = batch + left[-2:-1] + right[1:][-1:]
    dtype = dtypes.promote(a.dtype, b.dtype) if dtype is None else dtypes.as_dtype(dtype)
    dtypes.require_arithmetic(dtype, "matmul")
    if a.dtype != dtype or b.dtype != dtype:
        for x in (a, b):
            dtypes.require_cast(x.dtype, dtype, casting, "an operand of matmul")
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    a, b = (a if len(left) > 1 else a[None]), (b if len(right) > 1 else b[:, None])
    if left[-1] > 1:
        result = product(a, b, batch, shape)
    else:
        terms = ufuncs.multiply(a[..., None], b[..., None, :, :], order="C")
        result = sum(terms, -2, dtype).reshape(shape)
        result._flags = 0 if shape else SCALAR
    return result if out is None else deliver(result, out, casting)


@routine
def dot(a: Any, b: Any, out: Any = None) -> NDArray:
    """Sums products over the last axis of `a` and the last but one of `b`."""
    a, b = as_operands((a, b))
    if not a.ndim or not b.ndim:
        return deliver(a * b, out)
    if a.ndim < 2 or b.ndim < 3:
        return matmul(a, b, out)
    return deliver(matmul(a[(..., *[None] * (b.ndim - 1), slice(None))], b)[..., 0, :], out)


@routine
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1) -> NDArray:
    """The dot products along an axis, with `x1` conjugated and the other axes broadcast."""
    a, b = (moveaxis(x, axis, -1) for x in as_operands((x1, x2)))
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"vecdot needs vectors of one length, not {a.shape[-1]} and {b.shape[-1]}")
    dtype = dtypes.promote(a.dtype, b.dtype)
    wide = dtypes.widened(dtype)
    terms = ufuncs.multiply(a.conj() if a.dtype.kind == "c" else a, b, dtype=wide)
    return deliver(sum(terms, -1, wide).astype(dtype, copy=False), out)


@routine
def outer(a: Any, b: Any, out: Any = None) -> NDArray:
    """The products of every element of `a` with every element of `b`, as a matrix."""
    a, b = as_operands((a, b))
    return ufuncs.multiply(a.reshape(a.size, 1), b.reshape(b.size), out)
