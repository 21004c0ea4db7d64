"""Linear equations, inverses and determinants, which rest on the LU factorisation."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

from ndarray._base.layout import as_ints, broadcast_shapes
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.derivatives import differentiable
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.transfers import as_operand, as_operands
from ndarray._ir.opaque import DETERMINANT, INVERT, SOLVE
from ndarray._numpy.shapes import broadcast_to, moveaxis
from ndarray.errors import ArgumentError, LinAlgError, ShapeError
from ndarray.linalg._operands import (
    by_columns,
    by_rows,
    common_dtype,
    constant,
    real_dtype,
    refuse,
    square_matrices,
    verdicts,
)


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: NDArray
    logabsdet: NDArray


@differentiable("a", "b")
def solve(a: Any, b: Any) -> NDArray:
    """The `x` for which `a @ x` is `b`, which is one vector or else a stack of matrices.

    It waits for the device, to raise LinAlgError if `a` is singular. float32 is computed in
    float32, where NumPy uses float64.
    """
    a, b = as_operands((a, b))
    dtype, n = common_dtype(square_matrices(a, "solve"), b), a.shape[-1]
    sides = b[:, None] if b.ndim == 1 else b
    if not b.ndim or sides.shape[-2] != n:
        raise ShapeError(f"solve needs a right side of {n} rows, and its shape is {b.shape}")
    batch = broadcast_shapes([a.shape[:-2], sides.shape[:-2]])
    x = by_columns(broadcast_to(sides, batch + sides.shape[-2:]), dtype)
    result = x[..., 0, :] if b.ndim == 1 else x.mT
    if not x.size:
        if n and 0 not in batch:  # a singular matrix is an error even so
            solve(a, constant(a, (n,), dtype, 0))
        return by_rows(result)
    if a.size > n * n:  # a lone matrix is factorised once, for all the right sides
        a = broadcast_to(a, (*batch, n, n))
    info = verdicts(a)
    record(SOLVE, by_columns(a, dtype), x, info)
    result = by_rows(result)
    refuse(info, "Singular matrix")
    return result


@differentiable("a")
def attempt_inverse(a: NDArray) -> tuple[NDArray, NDArray]:
    """The inverses, and flags for the singular matrices, whose inverses are undefined."""
    stored, info = by_columns(a, common_dtype(a)), verdicts(a)
    inverse = empty_output(stored)
    if a.size:
        record(INVERT, stored, inverse, info)
    return by_rows(inverse.mT), info


def inv(a: Any) -> NDArray:
    """The inverse of a square matrix.

    It waits for the device, to raise LinAlgError if `a` is singular. float32 is computed in
    float32, where NumPy uses float64.
    """
    inverse, singular = attempt_inverse(square_matrices(a, "inv"))
    if inverse.size:
        refuse(singular, "Singular matrix")
    return inverse


def _determinant(a: NDArray, as_logarithm: bool) -> list[NDArray]:
    dtype, batch = common_dtype(a), a.shape[:-2]
    if a.size:
        logarithms = empty_output(a, batch, real_dtype(dtype)) if as_logarithm else None
        values = empty_output(a, batch, dtype)
        record(DETERMINANT, by_columns(a, dtype), values, logarithms)
    else:
        values, logarithms = constant(a, batch, dtype, 1), constant(a, batch, real_dtype(dtype), 0)
    results = [values] if logarithms is None else [values, logarithms]
    for result in results:
        result._flags = 0 if batch else SCALAR
    return results


@differentiable("a")
def det(a: Any) -> NDArray:
    """The determinant."""
    return _determinant(square_matrices(a, "det"), False)[0]


@differentiable("a")
def slogdet(a: Any) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size, which cannot overflow."""
    return SlogdetResult(*_determinant(square_matrices(a, "slogdet"), True))


def tensorsolve(a: Any, b: Any, axes: Any = None) -> NDArray:
    """The `x` for which `tensordot(a, x, x.ndim)` is `b`, once `axes` of `a` are moved last."""
    a, b = as_operands((a, b))
    if axes is not None:
        axes = as_ints(axes, "axes")
        a = moveaxis(a, axes, tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim - a.ndim :]
    size = math.prod(shape)
    if a.size != size * size:
        raise LinAlgError(
            f"tensorsolve needs as many equations as unknowns, not shapes {a.shape} and {b.shape}"
        )
    return solve(a.reshape(size, size), b.ravel()).reshape(shape)


def tensorinv(a: Any, ind: int = 2) -> NDArray:
    """The inverse under `tensordot` with `ind` summed axes."""
    a = as_operand(a)
    if operator.index(ind) <= 0:
        raise ArgumentError(f"ind must be positive, not {ind}")
    front, back = a.shape[:ind], a.shape[ind:]
    return inv(a.reshape(math.prod(back), math.prod(front))).reshape(back + front)
