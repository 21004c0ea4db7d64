"""Banded equations, by cyclic reduction with QR factorisations, which needs no pivoting.

With the unknowns in groups as wide as the band, each group of equations has two groups of unknowns:
`left @ y[k] + right @ y[k + 1] = sides`. Two neighbours share a group, and rotating their rows
removes it from half of them. That halves the system, and all the pairs are taken at once.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ndarray import linalg
from ndarray._base.dtypes import FLOAT64
from ndarray._core.array import NDArray
from ndarray._numpy.creation.arrays import arange, zeros
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate, stack
from ndarray.errors import ShapeError, UnsupportedError
from ndarray.linalg._operands import doubled
from ndarray.scipy._fallback import device_version
from ndarray.scipy.linalg._equations import operands, substitute

MAX_DENSE = 256  # unknowns, up to which one dense factorisation takes less than the many launches


def _entries(band: NDArray, above: int, i: NDArray, j: NDArray) -> NDArray:
    """Elements of the matrix, which goes on as an identity."""
    (height, n), row = band.shape, above + i - j
    is_stored = (row >= 0) & (row < height) & (j >= 0) & (j < n) & (i < n)
    return where(is_stored, band.take(row * n + j, mode="clip"), i == j)


def _triangular(rows: NDArray, width: int, pivots: list[NDArray]) -> NDArray:
    """The rows, rotated. Notes the least pivot of the first `width` columns."""
    r = linalg.qr(rows, "r")
    pivots.append(abs(r[..., :width].diagonal(0, -2, -1)).min())
    return r


def _reduce(rows: NDArray, below: int, pivots: list[NDArray]) -> NDArray:
    """All the groups of unknowns. Each of `rows` holds its left, its right and its sides."""
    count, m, columns = rows.shape
    y = zeros((count + 1, m, columns - 2 * m), rows.dtype, device=rows.device)
    if count == 1:  # the first `below` unknowns, and the last few, lie outside the matrix
        system = concatenate([rows[0, :, below : below + m], rows[0, :, 2 * m :]], 1)
        r = _triangular(system, m, pivots)
        y.reshape(2 * m, -1)[below : below + m] = substitute(r[:, :m], r[:, m:], False)
        return y
    pairs = count // 2
    first, second = rows[: 2 * pairs : 2], rows[1::2]
    # The columns are the shared group's, the left's, the right's and the sides.
    joined = zeros((pairs, 2 * m, columns + m), rows.dtype, device=rows.device)
    joined[:, :m, :m], joined[:, :m, m : 2 * m] = first[..., m : 2 * m], first[..., :m]
    joined[:, m:, :m], joined[:, m:, 2 * m :] = second[..., :m], second[..., m:]
    joined[:, :m, 3 * m :] = first[..., 2 * m :]
    r = _triangular(joined, m, pivots)
    outer = _reduce(concatenate([r[:, m:, m:], rows[2 * pairs :]]), below, pivots)
    known = r[:, :m, m : 3 * m] @ concatenate([outer[:pairs], outer[1 : pairs + 1]], 1)
    y[1 : 2 * pairs : 2] = substitute(r[:, :m, :m], r[:, :m, 3 * m :] - known, False)
    y[::2], y[-1] = outer[: pairs + 1], outer[-1]
    return y


@device_version
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> NDArray:
    """The `x` for which `a @ x` is `b`, where `ab[u + i - j, j]` holds `a[i, j]`."""
    (below, above), (band, b) = map(operator.index, l_and_u), operands(check_finite, ab, b)
    if band.ndim > 2 or b.ndim > 2:
        raise UnsupportedError("a stack of systems")
    n, m = len(b), max(below + above, 1)
    if min(below, above) < 0 or band.shape != (below + above + 1, n):
        raise ShapeError(
            f"ab cannot be {band.shape} for {n} unknowns and a band of {below} below, {above} above"
        )
    if n <= max(MAX_DENSE, 4 * m):
        at = arange(n, device=b.device)
        return linalg.solve(_entries(band, above, at[:, None], at), b)
    count = -(-n // m)
    i = arange(count * m, device=b.device).reshape(count, m, 1)
    matrix = doubled(_entries(band, above, i, i[:, :1] - below + arange(2 * m, device=b.device)))
    sides = zeros((count * m, b.size // n), matrix.dtype, device=b.device)
    sides[:n] = b.reshape(n, -1)
    rows = concatenate([matrix, sides.reshape(count, m, -1)], 2) / abs(matrix).max(2, keepdims=True)
    pivots: list[NDArray] = []
    y = _reduce(rows, below, pivots).reshape(-1, sides.shape[1])
    # Rotations leave a rounding error where elimination would find a zero.
    if not stack(pivots).min() > 4 * n**0.5 * np.finfo(FLOAT64).eps:
        raise UnsupportedError("a matrix that is singular or nearly so")
    return y[below : below + n].reshape(b.shape).astype(b.dtype)
