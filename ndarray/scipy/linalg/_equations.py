"""Triangular, Cholesky and LU factors, and the linear equations that they solve."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray import linalg
from ndarray._base import dtypes
from ndarray._base.counters import warn
from ndarray._base.dtypes import FLOAT32, FLOAT64, INT32
from ndarray._base.layout import broadcast_shapes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.recording.deferred_checks import require_later
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, as_operands
from ndarray._ir.opaque import LU, LU_SOLVE, TRIANGULAR_SOLVE
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import tri, tril, triu
from ndarray._numpy.elementwise import where
from ndarray._numpy.shapes import broadcast_to
from ndarray.errors import ArgumentError, ShapeError, UnsupportedError
from ndarray.linalg._gradients import solved
from ndarray.linalg._operands import adjoint, by_columns, refuse, square_matrices, verdicts
from ndarray.scipy._fallback import device_version

TRANSPOSITIONS = {0: 0, "N": 0, 1: 1, "T": 1, 2: 2, "C": 2}  # none, plain, and conjugate


def require(is_valid: NDArray, message: str) -> None:
    """Raise unless it holds throughout. That waits for the device, except in a graph."""
    if is_valid._storage.backend.capture():
        require_later(is_valid, message, ArgumentError, "scipy")
    elif not is_valid.all():
        raise ArgumentError(message)


def require_finite(*arrays: NDArray) -> None:
    """SciPy's `check_finite`, with one read for all of them."""
    flags = [ufuncs.isfinite(each).all() for each in arrays]
    require(functools.reduce(ufuncs.logical_and, flags), "an array must not contain infs or NaNs")


def operands(check_finite: bool, *given: Any) -> list[NDArray]:
    """The arrays in one of LAPACK's dtypes. The first is a matrix or a stack of them."""
    arrays = as_operands(given)
    if arrays[0].ndim < 2 or not all(each.size and each.ndim for each in arrays):
        raise UnsupportedError("an operand that is empty or lacks axes")
    if check_finite:
        require_finite(*arrays)
    dtype = dtypes.promote(*(each.dtype for each in arrays), FLOAT32)
    return [each.astype(dtype, copy=False) for each in arrays]


def inexact(x: NDArray) -> NDArray:
    """Integers of any size as float64."""
    return x.astype(FLOAT64) if x.dtype.kind in "biu" else x


def _for_sides(a: NDArray, b: NDArray, solve: Callable[[NDArray], None]) -> NDArray:
    """The solutions, by which `solve` replaces the right sides. It gets them stored by columns."""
    sides = b[:, None] if b.ndim == 1 else b
    if a.shape[-1] != a.shape[-2] or sides.shape[-2] != a.shape[-1]:
        raise ShapeError(
            f"a square matrix and its right side cannot have the shapes {a.shape} and {b.shape}"
        )
    batch = broadcast_shapes([a.shape[:-2], sides.shape[:-2]])
    solve(x := by_columns(broadcast_to(sides, batch + sides.shape[-2:]), a.dtype))
    return x[..., 0, :] if b.ndim == 1 else x.mT


def _for_each(a: NDArray, x: NDArray, rank: int = 2) -> NDArray:
    """One of `a` for each matrix of `x`, unless a lone one serves them all."""
    return a if a.ndim == rank else broadcast_to(a, x.shape[:-2] + a.shape[-rank:])


@differentiable("a", "b")
@traced
def substitute(a: NDArray, b: NDArray, lower: bool, unit: bool = False) -> NDArray:
    """Solve with one triangle of `a`, which is not copied if it lies by rows or by columns."""
    by_rows = not a.mT._layout.c_contiguous
    stored, options = (
        a if by_rows else a.mT,
        {"lower": bool(lower) != by_rows, "transposed": by_rows, "unit": bool(unit)},
    )
    return _for_sides(a, b, lambda x: record(TRIANGULAR_SOLVE, _for_each(stored, x), x, **options))


@rule_for(substitute)
def _substitute(a: NDArray, b: NDArray, lower: bool, unit: bool = False) -> Recorded:
    def triangle(g: NDArray) -> NDArray:
        return tril(g, -int(unit)) if lower else triu(g, int(unit))

    backwards = functools.partial(substitute, lower=not lower, unit=unit)
    return solved(substitute(a, b, lower, unit), a, b, backwards, triangle)


def _transposition(trans: Any) -> int:
    if trans not in TRANSPOSITIONS:
        raise ArgumentError(f"trans must be one of {list(TRANSPOSITIONS)}, not {trans!r}")
    return TRANSPOSITIONS[trans]


@traced
def _is_sound(a: NDArray, b: NDArray, check_finite: bool, unit: bool) -> NDArray:
    checks = [ufuncs.isfinite(each).all() for each in (a, b) if check_finite]
    checks += [] if unit else [a.diagonal(0, -2, -1).all()]
    return functools.reduce(operator.and_, checks)


@device_version
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> NDArray:
    """The `x` for which one triangle of `a`, transposed as `trans` says, times `x` is `b`."""
    (a, b), turn = operands(False, a, b), _transposition(trans)
    turned = adjoint(a) if turn == 2 else a.mT if turn else a
    # One read clears the usual call. It comes first, so that the host need not wait for the solve.
    has_checks = check_finite or not unit_diagonal
    if has_checks and (
        a._storage.backend.capture() or not _is_sound(a, b, bool(check_finite), bool(unit_diagonal))
    ):
        if check_finite:
            require_finite(a, b)
        if not unit_diagonal:
            refuse((a.diagonal(0, -2, -1) == 0).any(-1), "singular matrix: its diagonal has a zero")
    return substitute(turned, b, bool(lower) != bool(turn), unit_diagonal)


@device_version
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> NDArray:
    """The upper or `lower` factor of a positive definite matrix, from that triangle alone."""
    return linalg.cholesky(*operands(check_finite, a), upper=not lower)


@device_version
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[NDArray, bool]:
    """What `cho_solve` takes. The factor's other triangle is zero."""
    return linalg.cholesky(*operands(check_finite, a), upper=not lower), lower


@device_version
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> NDArray:
    """The `x` for which `a @ x` is `b`, given `cho_factor(a)`."""
    (factor, b), lower = operands(check_finite, c_and_lower[0], b), c_and_lower[1]
    if len(sides := np.unique(lower)) != 1:
        raise UnsupportedError("both upper and lower factors")
    first, second = (factor, adjoint(factor)) if sides[0] else (adjoint(factor), factor)
    x = substitute(second, substitute(first, b[:, None] if b.ndim == 1 else b, True), False)
    return x[..., 0] if b.ndim == 1 else x


@device_version
def lu_factor(
    a: Any, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[NDArray, NDArray]:
    """L and U in one matrix, and for each row the one with which it was swapped."""
    (a,) = operands(check_finite, a)
    if a.shape[-1] != a.shape[-2]:
        raise UnsupportedError("a matrix that is not square")
    factors, pivots, info = (
        by_columns(a, a.dtype),
        empty_output(a, a.shape[:-1], INT32),
        verdicts(a),
    )
    record(LU, factors, pivots, info)
    if not a._storage.backend.capture() and (place := int(info.max())):
        from scipy.linalg import LinAlgWarning

        warn(f"the matrix is singular: pivot number {place} is exactly zero", LinAlgWarning)
    return factors.mT, pivots - 1


@device_version
def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> NDArray:
    """The `x` for which `a @ x` is `b`, given `lu_factor(a)`; with `trans`, for a transpose."""
    (factors, b), turn = operands(False, lu_and_piv[0], b), _transposition(trans)
    pivots, n = as_operand(lu_and_piv[1], b._storage.backend), factors.shape[-1]
    if pivots.shape != factors.shape[:-1] or pivots.dtype.kind not in "iu":
        raise ShapeError(
            f"pivots must be {factors.shape[:-1]} integers, not {pivots.shape} of {pivots.dtype}"
        )
    if check_finite:
        require_finite(b)
    swaps = pivots.clip(0, n - 1)
    require_later(swaps == pivots, f"a pivot is not below {n}", ArgumentError, "lu_solve")

    def solve(x: NDArray) -> None:
        arrays = _for_each(factors.mT, x), _for_each(swaps.astype(INT32) + 1, x, 1), x
        record(LU_SOLVE, *arrays, transposition=turn)

    return _for_sides(factors, b, solve)


@device_version
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> NDArray:
    """The `x` for which `a @ x` is `b`. If `assume_a` names a symmetry, one triangle is read.

    There is no warning of an ill-conditioned matrix.
    """
    a, b = operands(check_finite, *map(inexact, as_operands((a, b))))
    if transposed and a.dtype.kind == "c":
        raise UnsupportedError("transposed=True for complex numbers")
    if assume_a in ("pos", "positive definite"):
        return cho_solve((linalg.cholesky(a, upper=not lower), lower), b, check_finite=False)
    if assume_a in ("upper triangular", "lower triangular"):
        return solve_triangular(a, b, int(transposed), "lower" in assume_a, check_finite=False)
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        below = tri(square_matrices(a, "solve").shape[-1], dtype=bool, device=a.device)
        a = where(below if lower else below.T, a, a.mT if "sym" in assume_a else adjoint(a))
    elif assume_a not in (None, "gen", "general"):
        raise UnsupportedError(f"assume_a={assume_a!r}")
    return linalg.solve(a.mT if transposed else a, b)


@device_version
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> NDArray:
    """The inverse of a square matrix."""
    if assume_a not in (None, "gen", "general"):
        raise UnsupportedError(f"assume_a={assume_a!r}")
    return linalg.inv(*operands(check_finite, a))


@device_version
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> NDArray:
    """The determinant, in double precision."""
    (a,) = operands(check_finite, a)
    return linalg.det(a.astype(dtypes.promote(a.dtype, FLOAT64), copy=False))
