"""Matrix, vector and tensor products."""

from __future__ import annotations

import math
import operator
from typing import Any

from ndarray._base import dtypes
from ndarray._base.counters import warn
from ndarray._base.layout import Ints, as_axes, as_axis, as_ints, broadcast_shapes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import method, routine
from ndarray._core.recording.opaque import empty_output
from ndarray._core.recording.reductions import short_cut, simple_product
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, as_operands
from ndarray._numpy import ufuncs
from ndarray._numpy.math.reductions import sum
from ndarray._numpy.products.contraction import matrix_products, summed_products, tensor_product
from ndarray._numpy.products.gufuncs import call_product
from ndarray._numpy.shapes import diagonal, moveaxis
from ndarray._numpy.ufuncs import as_output, deliver
from ndarray.errors import ArgumentError, DTypeError, ShapeError


@method("matmul")
@short_cut(simple_product, 2)
@traced
def _matmul(x1: Any, x2: Any, out: NDArray | None = None) -> NDArray:
    a, b = as_operands((x1, x2))
    left, right = a._layout.shape, b._layout.shape
    if not left or not right or left[-1] != right[-2:][0]:
        raise ShapeError(
            f"matmul cannot multiply shapes {left} and {right}: the first's last axis must match "
            "the second's last but one (or only) axis"
        )
    batch = broadcast_shapes([left[:-2], right[:-2]])
    shape = batch + left[-2:-1] + right[1:][-1:]
    dtype = dtypes.promote(a.dtype, b.dtype)
    dtypes.require_arithmetic(dtype, "matmul")
    if a.dtype != dtype or b.dtype != dtype:
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    a, b = (a if len(left) > 1 else a[None]), (b if len(right) > 1 else b[:, None])
    result = matrix_products(a, b, batch, shape)
    return result if out is None else deliver(result, out)


@routine
def matmul(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> NDArray:
    """The matrix product. Axes before the last two broadcast, and a vector loses its axis.

    By keyword it takes `axes`, `dtype`, `signature`, `casting` and `order`.
    """
    if out is None and not options:
        return _matmul(x1, x2)
    a, b = as_operands((x1, x2))
    left, right = (2 if x.ndim > 1 else 1 for x in (a, b))
    return call_product("matmul", _matmul, (left, right, left + right - 2), a, b, out, **options)


def _conjugated(x: NDArray) -> NDArray:
    return x.conj() if x.dtype.kind == "c" else x


def _vecdot(a: NDArray, b: NDArray) -> NDArray:
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"vecdot needs vectors of one length, not {a.shape[-1]} and {b.shape[-1]}")
    shape = broadcast_shapes([a.shape, b.shape])
    if math.prod(shape) > max(a.size, b.size):  # each vector meets many, as in a matrix product
        return matrix_products(_conjugated(a)[..., None, :], b[..., None], shape[:-1], shape[:-1])
    return summed_products(_conjugated(a), b, (-1,)).astype(a.dtype, copy=False)


@routine
def vecdot(
    x1: Any, x2: Any, /, out: Any = None, *, axis: int | None = None, **options: Any
) -> NDArray:
    """The dot products along an axis, with `x1` conjugated and the other axes broadcast.

    The axis is by default the last. By keyword it also takes `keepdims`, and what `matmul` takes.
    """
    return call_product("vecdot", _vecdot, (1, 1, 0), x1, x2, out, axis=axis, **options)


def _matvec(a: NDArray, b: NDArray) -> NDArray:
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"vectors of length {b.shape[-1]} do not fit an axis of {a.shape[-1]}")
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-1]])
    return matrix_products(a, b[..., None], batch, (*batch, a.shape[-2]))


def _vecmat(a: NDArray, b: NDArray) -> NDArray:
    return _matvec(b.mT, _conjugated(a))


@routine
def matvec(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> NDArray:
    """The products of a stack of matrices with one of vectors. It takes `matmul`'s keywords."""
    return call_product("matvec", _matvec, (2, 1, 1), x1, x2, out, **options)


@routine
def vecmat(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> NDArray:
    """The products of conjugated vectors with matrices. It takes `matmul`'s keywords."""
    return call_product("vecmat", _vecmat, (1, 2, 1), x1, x2, out, **options)


def _summed_over(name: str, a: NDArray, b: NDArray, left: Ints, right: Ints) -> NDArray:
    """One matrix product, which pairs the axes `left` of `a` with the axes `right` of `b`."""
    if [a.shape[n] for n in left] != [b.shape[n] for n in right]:
        raise ShapeError(
            f"{name} cannot pair axes {left} of shape {a.shape} "
            f"with axes {right} of shape {b.shape}: their lengths differ"
        )
    # In the order of the larger operand's memory, its axes are most likely to merge with no copy.
    larger, own = (a, left) if a.size >= b.size else (b, right)
    order = sorted(range(len(own)), key=lambda n: -abs(larger.strides[own[n]]))
    a, b = (
        x.transpose([n for n in range(x.ndim) if n not in axes] + [axes[n] for n in order])
        for x, axes in ((a, left), (b, right))
    )
    return tensor_product(a, b, len(order))


@routine
@short_cut(simple_product, 2)
@traced
def dot(a: Any, b: Any, out: Any = None) -> NDArray:
    """Sums products over the last axis of `a` and the last but one of `b`."""
    a, b = as_operands((a, b))
    if not a.ndim or not b.ndim:
        result = a * b
    elif a.ndim < 2 or b.ndim < 3:
        result = _matmul(a, b)
    else:
        result = _summed_over("dot", a, b, (a.ndim - 1,), (b.ndim - 2,))
    out = as_output(out)
    if out is not None and (out.dtype != result.dtype or not out.flags.c_contiguous):
        raise ArgumentError(
            f"the output of dot must be of {result.dtype} and in C order, "
            f"not of {out.dtype} with strides {out.strides}"
        )
    return deliver(result, out)


@routine
@traced
def inner(a: Any, b: Any, /) -> NDArray:
    """Sums products over the last axis of each."""
    a, b = as_operands((a, b))
    if not a.ndim or not b.ndim:
        return a * b
    return _summed_over("inner", a, b, (a.ndim - 1,), (b.ndim - 1,))


@routine
@traced
def tensordot(a: Any, b: Any, axes: Any = 2) -> NDArray:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists."""
    a, b = as_operands((a, b))
    if not hasattr(axes, "__iter__") or not getattr(axes, "ndim", 1):
        count = operator.index(axes)
        axes = range(-count, 0), range(count)
    if len(axes := tuple(axes)) != 2:
        raise ArgumentError(f"axes must be an integer or a pair, not {axes}")
    left, right = (
        as_axes(as_ints(each, "axes"), x.ndim) for each, x in zip(axes, (a, b), strict=True)
    )
    result = _summed_over("tensordot", a, b, left, right)
    result._flags = 0  # NumPy gives an array even where it has no axes
    return result


@routine
@traced
def vdot(a: Any, b: Any, /) -> NDArray:
    """The dot product of the flattened arrays, with `a` conjugated."""
    a, b = as_operands((a, b))
    if a.size != b.size:
        raise ShapeError(f"vdot needs arrays of one size, not of shapes {a.shape} and {b.shape}")
    a, b = (a.reshape(b.shape), b) if a.flags.c_contiguous else (a, b.reshape(a.shape))
    dtype = dtypes.promote(a.dtype, b.dtype)
    return summed_products(_conjugated(a), b, None).astype(dtype, copy=False)


@routine
@traced
def outer(a: Any, b: Any, out: Any = None) -> NDArray:
    """The products of every element of `a` with every element of `b`, as a matrix."""
    a, b = as_operands((a, b))
    return ufuncs.multiply(a.reshape(a.size, 1), b.reshape(1, b.size), out)


@routine
def kron(a: Any, b: Any) -> NDArray:
    """The Kronecker product: blocks that are `b` times each element of `a`."""
    a, b = as_operands((a, b))
    if not a.ndim or not b.ndim:
        return a * b
    rank = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (rank - x.ndim) + x.shape for x in (a, b)), strict=True))
    # Axes of length 1 are left out, or arrays of over 32 axes would need too many.
    spread = [each for m, n in pairs for each in ((m, 1), (1, n)) if each != (1, 1)]
    a, b = (x.reshape([each[side] for each in spread]) for side, x in enumerate((a, b)))
    return ufuncs.multiply(a, b, order="C").reshape([m * n for m, n in pairs])


@routine
@traced
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> NDArray:
    """The cross products of the vectors along the given axes, with the other axes broadcast."""
    a, b = as_operands((a, b))
    if axis is not None:
        axisa = axisb = axisc = axis
    if not a.ndim or not b.ndim:
        raise ShapeError(f"cross needs vectors, and the shapes are {a.shape} and {b.shape}")
    a, b = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    lengths = a.shape[-1], b.shape[-1]
    if not {2, 3}.issuperset(lengths):
        raise ShapeError(f"cross needs vectors of length 3, not {lengths[0]} and {lengths[1]}")
    if 2 in lengths:
        message = "cross of vectors of length 2 is deprecated; give them a third element of 0"
        warn(message, DeprecationWarning)
    dtype = dtypes.promote(a.dtype, b.dtype)
    if dtype == dtypes.BOOL:
        raise DTypeError("cross subtracts, which booleans cannot; cast with astype first")
    shape = broadcast_shapes([a.shape[:-1], b.shape[:-1]])

    def minor(i: int, j: int) -> NDArray:
        """A missing third element gives no term, since 0 times an infinity would give NaN."""
        plus, minus = (
            a[..., m] * b[..., n] if m < lengths[0] and n < lengths[1] else None
            for m, n in ((i, j), (j, i))
        )
        if minus is None:
            return as_operand(plus)
        return -minus if plus is None else plus - minus

    if 3 not in lengths:
        return minor(0, 1).astype(dtype, "C", copy=False)[...]
    result, axisc = empty_output(a, (*shape, 3), dtype), as_axis(axisc, len(shape) + 1)
    for n in range(3):
        result[..., n] = minor((n + 1) % 3, (n + 2) % 3)
    return moveaxis(result, -1, axisc)


@routine
@traced
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> NDArray:
    """The sum along a diagonal of two axes."""
    a = as_operand(a)
    if a.ndim < 2:
        raise ShapeError(f"trace needs two axes, and the shape is {a.shape}")
    return sum(diagonal(a, operator.index(offset), axis1, axis2), -1, dtype, out)
