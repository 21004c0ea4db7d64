"""The direct solver, and norms."""

from __future__ import annotations

import math
from typing import Any

from ndarray import linalg
from ndarray._base.counters import warn
from ndarray._base.dtypes import BOOL, FLOAT32, INT32, promote
from ndarray._core.array import NDArray
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.opaque import SPARSE_SOLVE
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import full
from ndarray.errors import DTypeError, ShapeError, UnsupportedError
from ndarray.scipy._fallback import device_version
from ndarray.sparse import csr_array, issparse
from ndarray.sparse._host import device_arrays

MAX_DENSE = 4096  # unknowns, up to which the matrix is factorised as a dense one
MAX_SIDES = 8  # the sparse QR is made anew for each


def _solutions(a: csr_array, sides: NDArray) -> NDArray | None:
    """None if the matrix is singular."""
    if len(sides) <= MAX_DENSE:
        try:
            return linalg.solve(a.toarray(), sides)
        except linalg.LinAlgError:
            return None
    if sides.shape[1] > MAX_SIDES or a.indices.dtype != INT32:
        raise UnsupportedError(f"over {MAX_SIDES} right sides, or 64-bit indices")
    if not (a.count_nonzero(0).all() & a.count_nonzero(1).all() & ufuncs.isfinite(a.data).all()):
        return None
    x, is_singular = empty_output(sides.T), empty_output(sides, (), BOOL)
    record(SPARSE_SOLVE, a.indptr, a.indices, a.data, sides.T, x, is_singular)
    return None if is_singular else x.T


@device_version
def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> NDArray:
    """The dense `x` for which `A @ x` is `b`. A singular matrix gives a warning and NaNs."""
    if issparse(b) or permc_spec is not None:
        raise UnsupportedError("a sparse right side, or permc_spec")
    backend = common_backend(device_arrays((A, b)))
    a, b = csr_array(A, device=backend.name), as_operand(b, backend)
    if b.ndim not in (1, 2) or a.shape != (len(b), len(b)):
        raise ShapeError(
            f"a square matrix and its right side cannot have the shapes {a.shape} and {b.shape}"
        )
    dtype = promote(a.dtype, b.dtype, FLOAT32)
    sides = (b[:, None] if b.ndim == 1 else b).astype(dtype, copy=False)
    x = _solutions(a.astype(dtype, copy=False), sides) if b.size else sides.copy()
    if x is None:
        from scipy.sparse.linalg import MatrixRankWarning

        warn("the matrix is exactly singular", MatrixRankWarning)
        x = full(sides.shape, math.nan, dtype, device=b.device)
    return x[:, 0] if sides.shape[1] == 1 else x


@device_version
def norm(x: Any, ord: Any = None, axis: Any = None) -> NDArray:
    """The Frobenius norm or that of order 1 or infinity; or along an axis, that of order 1 or 2."""
    if not issparse(x):
        raise DTypeError(
            f"this norm is for sparse matrices, not {type(x).__name__}; use linalg.norm"
        )
    sizes = abs(csr_array(x))
    if axis is None and ord in (None, "fro", "f"):
        return linalg.norm(sizes.data)
    if axis is None and ord in (1, math.inf):
        return sizes.sum(0 if ord == 1 else 1).max()
    if isinstance(axis, int) and ord in (None, 1, 2):
        return sizes.sum(axis) if ord == 1 else ufuncs.sqrt(sizes.power(2).sum(axis))
    raise UnsupportedError(f"ord={ord!r} and axis={axis!r}")
