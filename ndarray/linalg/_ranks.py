"""Functions that decide which singular values count as zero.

They work in double precision whatever the dtype, as NumPy's do: its default thresholds lie far
below the rounding errors of float32.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import differentiable
from ndarray._core.recording.opaque import empty_output
from ndarray._core.transfers import as_operand, as_operands
from ndarray._numpy.elementwise import where
from ndarray._numpy.math.reductions import count_nonzero
from ndarray.errors import ArgumentError, LinAlgError
from ndarray.linalg._norms import squared_sizes
from ndarray.linalg._operands import adjoint, by_rows, common_dtype, doubled, matrices, real_dtype
from ndarray.linalg._spectra import svd

NOT_GIVEN: Any = object()


def _per_matrix(tolerance: Any, a: NDArray) -> NDArray:
    return as_operand(tolerance, a._storage.backend)[..., None]


def _usual_rtol(a: NDArray, dtype: dtypes.DType) -> float:
    return max(a.shape[-2:]) * float(np.finfo(dtype).eps)


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> NDArray:
    """The number of singular values above `tol`, or above `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ArgumentError("give tol or rtol, not both")
    a = as_operand(A)
    if a.ndim < 2:
        return a.any().astype(dtypes.INT64)
    dtype = real_dtype(common_dtype(a))
    s = svd(doubled(a), compute_uv=False, hermitian=hermitian).astype(dtype, copy=False)
    if tol is not None:
        return count_nonzero(s > _per_matrix(tol, a), -1)
    share = _usual_rtol(a, dtype) if rtol is None else _per_matrix(rtol, a)
    return count_nonzero(s > s[..., :1] * share, -1)


@differentiable("a")
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = NOT_GIVEN) -> NDArray:
    """The pseudo-inverse, without the singular values up to `rcond` or `rtol` times the largest."""
    if rcond is not None and rtol is not NOT_GIVEN:
        raise ArgumentError("give rcond or rtol, not both")
    a = matrices(a, "pinv")
    if 0 in a.shape[-2:]:
        return empty_output(a.mT)
    dtype = common_dtype(a)
    if rcond is None:
        rcond = 1e-15 if rtol is NOT_GIVEN else _usual_rtol(a, dtype) if rtol is None else rtol
    u, s, vh = svd(doubled(a), full_matrices=False, hermitian=hermitian)
    reciprocals = where(s > _per_matrix(rcond, a) * s[..., :1], 1 / s, 0)
    return by_rows((adjoint(vh) * reciprocals[..., None, :]) @ adjoint(u), dtype)


@differentiable("a", "b")
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """The shortest `x` that minimises `norm(a @ x - b)`, the residuals, the rank and the SVD's S.

    The residuals are empty unless `a` is tall and of full rank.
    """
    a, b = as_operands((a, b))
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            "Incompatible dimensions: lstsq needs a matrix, and a vector or matrix with as many "
            f"rows, not shapes {a.shape} and {b.shape}"
        )
    dtype, (m, n) = common_dtype(a, b), a.shape
    rcond = _usual_rtol(a, dtypes.FLOAT64) if rcond is None else float(rcond)
    if not 0 < rcond < 1:
        rcond = 2.0**-53  # as in LAPACK
    sides = doubled(b[:, None] if b.ndim == 1 else b)
    u, s, vh = svd(doubled(a), full_matrices=False)
    kept = s > rcond * s[:1]
    projection = adjoint(u) @ sides
    x = adjoint(vh) @ where(kept[:, None], projection / s[:, None], 0)
    rank, residuals = kept.sum(dtype=dtypes.INT32), empty_output(a, (0,), dtypes.FLOAT64)
    x, s = by_rows(x[:, 0] if b.ndim == 1 else x, dtype), by_rows(s, real_dtype(dtype))
    if m > n and int(rank) == n:
        residuals = squared_sizes(sides - u @ projection).sum(0)
    return x, by_rows(residuals, s.dtype), rank, s
