"""Factorisations by NumPy or SciPy. Matrices are stored by columns, as on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

Array = np.ndarray


def _fill(
    function: Callable[..., Any], inputs: Sequence[Array], outputs: Sequence[Array], info: Array
) -> None:
    """Store the results. NumPy does not say which matrices failed, so then each is tried alone."""
    try:
        results = function(*inputs)
    except np.linalg.LinAlgError:
        info[...] = 1
        for n in range(len(info) if info.ndim else 0):
            _fill(function, [x[n] for x in inputs], [x[n] for x in outputs], info[n, ...])
    else:
        info[...] = 0
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            output[...] = result


def cholesky(a: Array, info: Array) -> None:
    _fill(np.linalg.cholesky, [a.mT], [a.mT], info)


def solve(a: Array, b: Array, info: Array) -> None:
    sides = b.reshape(*a.shape[:-2], -1, a.shape[-1]).mT
    _fill(np.linalg.solve, [a.mT, sides], [sides], info)


def _each(a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
    """Each matrix, and its share of the columns of `b`."""
    stack = a.reshape(-1, *a.shape[-2:])
    return zip(stack.mT, b.reshape(len(stack), -1, a.shape[-1]).mT, strict=True)


def lu(a: Array, pivots: Array, info: Array) -> None:
    from scipy.linalg import get_lapack_funcs

    for at in np.ndindex(info.shape):
        a[at].T[...], swaps, info[at] = get_lapack_funcs("getrf", (a,))(a[at].T)
        pivots[at] = swaps + 1


def lu_solve(a: Array, pivots: Array, b: Array, *, transposition: int) -> None:
    from scipy.linalg import get_lapack_funcs

    for (factors, sides), swaps in zip(_each(a, b), pivots.reshape(-1, a.shape[-1]), strict=True):
        sides[...] = get_lapack_funcs("getrs", (a,))(factors, swaps - 1, sides, transposition)[0]


def triangular_solve(a: Array, b: Array, *, lower: bool, transposed: bool, unit: bool) -> None:
    from scipy.linalg import get_blas_funcs

    trsm = get_blas_funcs("trsm", (a,))
    for matrix, sides in _each(a, b):
        sides[...] = trsm(1, matrix, sides, lower=lower, trans_a=transposed, diag=unit)


def invert(a: Array, inverse: Array, info: Array) -> None:
    _fill(np.linalg.inv, [a.mT], [inverse.mT], info)


def determinant(a: Array, values: Array, logarithms: Array | None) -> None:
    if logarithms is None:
        values[...] = np.linalg.det(a.mT)
    else:
        values[...], logarithms[...] = np.linalg.slogdet(a.mT)


def qr(a: Array, scales: Array, q: Array | None) -> None:
    if q is None:
        a[...], scales[...] = np.linalg.qr(a.mT, "raw")
    else:
        is_square = q.shape[-2] == q.shape[-1]
        q.mT[...], a.mT[..., : q.shape[-2], :] = np.linalg.qr(
            a.mT, "complete" if is_square else "reduced"
        )


def eigh(
    a: Array, values: Array, info: Array, *, vectors: bool, upper: bool, batched: bool
) -> None:
    function: Any = np.linalg.eigh if vectors else np.linalg.eigvalsh
    _fill(lambda x: function(x, "LU"[upper]), [a.mT], [values, a.mT][: 1 + vectors], info)


def svd(
    a: Array, values: Array, left: Array | None, right: Array | None, info: Array, *, jacobi: bool
) -> None:
    if left is None or right is None:
        return _fill(np.linalg.svdvals, [a.mT], [values], info)
    is_square = left.shape[-2] == left.shape[-1]
    outputs = [left.mT, values, right if jacobi else right.mT]
    _fill(lambda x: np.linalg.svd(x, is_square), [a.mT], outputs, info)
    if jacobi:
        np.conjugate(right, right)


def eig(a: Array, values: Array, vectors: Array | None, info: Array) -> None:
    if vectors is None:
        return _fill(np.linalg.eigvals, [a.mT], [values], info)
    _fill(np.linalg.eig, [a.mT], [values, vectors.mT], info)
