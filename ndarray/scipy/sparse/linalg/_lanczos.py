"""A few eigenvalues of a Hermitian operator, by Lanczos's method with thick restarts."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray import linalg, random
from ndarray._core.array import NDArray
from ndarray._numpy.creation.arrays import diag, empty, zeros
from ndarray._numpy.joining import stack
from ndarray.errors import ArgumentError, ShapeError, UnsupportedError
from ndarray.scipy._fallback import device_version
from ndarray.scipy.sparse.linalg._krylov import orthogonalised
from ndarray.scipy.sparse.linalg._operators import as_vector, for_solver, working_dtype

# What is least for the eigenvalues that are most wanted.
RANKINGS: dict[str, Any] = {
    "LM": lambda w: -abs(w),
    "SM": abs,
    "LA": lambda w: -w,
    "SA": lambda w: w,
}


def _fresh(basis: NDArray, generator: Any) -> NDArray:
    """A random direction outside the rows of `basis`."""
    with basis.device:
        w = generator.uniform(-1, 1, basis.shape[1]).astype(basis.dtype)
    w = orthogonalised(w, basis)[0] if len(basis) else w
    return w / linalg.norm(w)


@device_version
def eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: Any = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: Any = None,
    OPinv: Any = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """The `k` eigenvalues that are largest or least, by magnitude or value, and their vectors.

    With `sigma`, `M` or `which="BE"` it runs in SciPy, on the host.
    """
    if which not in RANKINGS or any(each is not None for each in (M, sigma, Minv, OPinv)):
        raise UnsupportedError(f"which={which!r}, a second matrix or a shift")
    a, backend = for_solver(A, v0)
    n, dtype = a.shape[0], working_dtype(a.dtype)
    if a.shape != (n, n):
        raise ShapeError(f"eigsh needs a square matrix, not one of {a.shape}")
    if k >= n:
        raise UnsupportedError("k not below the size of the matrix")
    size = min(max(2 * k + 1, 20) if ncv is None else ncv, n)
    restarts, eps = 10 * n if maxiter is None else maxiter, float(np.finfo(dtype).eps)
    if not 0 < k < size or restarts < 1:
        raise ArgumentError(
            f"eigsh needs 0 < k < ncv and maxiter > 0, and they are {k}, {size} and {restarts}"
        )
    seed = 0 if rng is None else int(np.random.default_rng(rng).integers(1 << 62))
    generator = random.default_rng(seed)
    basis = empty((size + 1, n), dtype, device=backend.name)
    projection = zeros((size, size), dtype, device=backend.name)  # only its upper triangle is used
    start = _fresh(basis[:0], generator) if v0 is None else as_vector(v0, n, backend, "v0")
    if not 0 < (length := float(linalg.norm(start))) < np.inf:
        raise ArgumentError("v0 must be finite, and cannot be zero")
    basis[0], kept = start / length, 0
    for _ in range(restarts):
        for j in range(kept, size):
            image = a.matvec(basis[j])
            w, projection[: j + 1, j] = orthogonalised(image, basis[: j + 1])
            length, whole = stack([linalg.norm(w), linalg.norm(image)]).tolist()
            # Once the basis spans an invariant subspace, what is left is only rounding.
            basis[j + 1] = w / length if length > eps * whole else _fresh(basis[: j + 1], generator)
        values, vectors = linalg.eigh(projection, "U")
        order = RANKINGS[which](values).argsort(kind="stable")
        values, vectors = values[order], vectors[:, order]
        bounds = (tol * abs(values[:k])).clip(eps * abs(values).max())
        is_found = abs(length * vectors[-1, :k]) <= bounds
        kept = (k + size) // 2
        basis[:kept], basis[kept] = vectors[:, :kept].T @ basis[:size], basis[size]
        if is_found.all():
            if not return_eigenvectors:
                return values[:k][::-1].copy()
            rising = values[:k].argsort()
            return values[rising], basis[rising].T
        projection[:kept, :kept] = diag(values[:kept])
    from scipy.sparse.linalg import ArpackNoConvergence

    message = f"only {int(is_found.sum())} of {k} eigenvalues converged in {restarts} restarts"
    raise ArpackNoConvergence(message, values[:k][is_found], basis[:k][is_found].T)
