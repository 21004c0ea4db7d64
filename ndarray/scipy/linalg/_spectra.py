"""Eigenvalues, singular values and what rests on them: NumPy's functions with SciPy's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray import linalg
from ndarray._base import dtypes
from ndarray._base.dtypes import COMPLEX64
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray._numpy.creation.arrays import tri, zeros
from ndarray._numpy.elementwise import where
from ndarray.errors import ArgumentError, ShapeError, UnsupportedError
from ndarray.linalg._operands import adjoint, square_matrices
from ndarray.scipy._fallback import device_version
from ndarray.scipy.linalg._equations import operands, require_finite, substitute


def _unsupported(**is_given: Any) -> None:
    if names := [name for name, given in is_given.items() if given]:
        raise UnsupportedError(" and ".join(names))


@device_version
def eig(
    a: Any,
    b: Any = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    """The eigenvalues, which are complex, and if `right` the eigenvectors.

    Their order, and the signs of the vectors, may differ from SciPy's.
    """
    _unsupported(b=b is not None, left=left, homogeneous_eigvals=homogeneous_eigvals)
    (a,) = operands(check_finite, a)
    dtype = dtypes.promote(a.dtype, COMPLEX64)
    if not right:
        return linalg.eigvals(a).astype(dtype, copy=False)
    values, vectors = linalg.eig(a)
    is_real = a.dtype.kind != "c" and not values.imag.any()
    return values.astype(dtype, copy=False), vectors.real if is_real else vectors


@device_version
def eigvals(
    a: Any,
    b: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> NDArray:
    """The eigenvalues, which are complex."""
    _unsupported(b=b is not None, homogeneous_eigvals=homogeneous_eigvals)
    return eig(a, right=False, check_finite=check_finite)


@device_version
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    """The rising `w` and the `v` for which `a @ v` is `w * b @ v`, where both are Hermitian.

    The signs of the vectors may differ from SciPy's.
    """
    _unsupported(type=type != 1, subset_by_value=subset_by_value is not None, driver=driver)
    a, *metric = operands(check_finite, *([a] if b is None else [a, b]))
    n, kept = square_matrices(a, "eigh").shape[-1], slice(None)
    if subset_by_index is not None:
        low, high = map(int, subset_by_index)
        if not 0 <= low <= high < n:
            raise ArgumentError(
                f"subset_by_index must rise within 0 to {n - 1}, unlike {low} and {high}"
            )
        kept = slice(low, high + 1)
    if metric:
        if metric[0].shape != a.shape:
            raise ShapeError(f"a and b must have one shape, not {a.shape} and {metric[0].shape}")
        factor = linalg.cholesky(metric[0] if lower else adjoint(metric[0]))
        below = tri(n, dtype=bool, device=a.device)
        whole = where(below if lower else below.T, a, adjoint(a))
        a = substitute(factor, adjoint(substitute(factor, whole, True)), True)
    if eigvals_only:
        return linalg.eigvalsh(a, "L" if lower else "U")[..., kept]
    values, vectors = (each[..., kept] for each in linalg.eigh(a, "L" if lower else "U"))
    return values, substitute(adjoint(factor), vectors, False) if metric else vectors


@device_version
def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> NDArray:
    """The eigenvalues of `eigh`."""
    _unsupported(type=type != 1, subset_by_value=subset_by_value is not None, driver=driver)
    return eigh(
        a,
        b,
        lower=lower,
        eigvals_only=True,
        check_finite=check_finite,
        subset_by_index=subset_by_index,
    )


@device_version
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """U, the singular values and V's conjugate transpose. Either driver means cuSOLVER's.

    The signs of the vectors may differ from SciPy's.
    """
    _unsupported(lapack_driver=lapack_driver not in ("gesdd", "gesvd"))
    (a,) = operands(check_finite, a)
    return tuple(linalg.svd(a, full_matrices)) if compute_uv else linalg.svdvals(a)


@device_version
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> NDArray:
    """The singular values, in falling order."""
    return linalg.svdvals(*operands(check_finite, a))


@device_version
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[NDArray, ...]:
    """Q and R, "full" or "economic"; or only "r"."""
    _unsupported(mode=mode not in ("full", "economic", "r"), pivoting=pivoting)
    (a,) = operands(check_finite, a)
    if mode != "r":
        return tuple(linalg.qr(a, "complete" if mode == "full" else "reduced"))
    r = zeros(a.shape, a.dtype, device=a.device)
    r[..., : min(a.shape[-2:]), :] = linalg.qr(a, "r")
    return (r,)


@device_version
def lstsq(
    a: Any,
    b: Any,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Any, ...]:
    """The shortest `x` that minimises `norm(a @ x - b)`, the residues, the rank and the SVD's S."""
    a, b = operands(check_finite, a, b)
    _unsupported(lapack_driver=lapack_driver not in (None, "gelsd"), stacks=max(a.ndim, b.ndim) > 2)
    x, residues, rank, values = linalg.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    return x, residues[0] if residues.size and b.ndim == 1 else residues, int(rank), values


@device_version
def pinv(
    a: Any,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudo-inverse, without the singular values up to `atol + rtol * largest`."""
    (a,) = operands(check_finite, a)
    rtol = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else rtol
    if min(atol or 0, rtol) < 0:
        raise ArgumentError(f"atol and rtol cannot be negative, and they are {atol} and {rtol}")
    u, values, vh = linalg.svd(a, full_matrices=False)
    kept = values > (atol or 0) + rtol * values[..., :1]
    inverse = (adjoint(vh) * where(kept, 1 / values, 0)[..., None, :]) @ adjoint(u)
    return (inverse, kept.sum(-1)) if return_rank else inverse


@device_version
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> NDArray:
    """A vector or matrix norm, as NumPy's."""
    a = as_operand(a)
    if check_finite:
        require_finite(a)
    if a.ndim == 1 and a.size and a.dtype.kind in "fc" and ord in (None, 2):
        # Like BLAS, it is scaled so that the squares neither overflow nor underflow.
        scale = abs(a).max().clip(np.finfo(a.dtype).tiny, np.finfo(a.dtype).max)
        return linalg.norm(a / scale, ord, axis, keepdims) * scale
    return linalg.norm(a, ord, axis, keepdims)
