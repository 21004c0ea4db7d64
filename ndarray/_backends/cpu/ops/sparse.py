"""Sparse products by NumPy, and solutions by SciPy."""

from __future__ import annotations

import numpy as np


def multiply(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """A CSR matrix times the matrix `x`. Nothing is empty, and no place is stored twice."""
    is_used = indptr[1:] > indptr[:-1]
    out[...] = 0
    out[is_used] = np.add.reduceat(data[:, None] * x[indices], indptr[:-1][is_used])


def solve(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    b: np.ndarray,
    x: np.ndarray,
    is_singular: np.ndarray,
) -> None:
    """Fill each row of `x` with the solution for that of `b`."""
    from scipy.sparse import csr_array, linalg

    try:
        x[...] = (
            linalg.splu(csr_array((data, indices, indptr), (b.shape[1],) * 2).tocsc()).solve(b.T).T
        )
        is_singular[...] = False
    except RuntimeError:
        is_singular[...] = True
