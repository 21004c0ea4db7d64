"""Sparse products, by NumPy."""

from __future__ import annotations

import numpy as np


def multiply(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """A CSR matrix times the matrix `x`. Nothing is empty, and no place is stored twice."""
    is_used = indptr[1:] > indptr[:-1]
    out[...] = 0
    out[is_used] = np.add.reduceat(data[:, None] * x[indices], indptr[:-1][is_used])
