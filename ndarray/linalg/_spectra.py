"""Eigenvalues, singular values and their vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._core.array import NDArray
from ndarray._core.derivatives import differentiable
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._ir.opaque import EIG, EIGH, SVD
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, eye, tri
from ndarray._numpy.elementwise import clip, where
from ndarray._numpy.indexing.functions import take_along_axis
from ndarray._numpy.sorting.sort import argsort, sort
from ndarray._numpy.versions import EIG_MAY_BE_REAL
from ndarray.errors import ArgumentError
from ndarray.linalg._factors import qr
from ndarray.linalg._operands import (
    adjoint,
    any_of,
    by_columns,
    by_rows,
    common_dtype,
    identities,
    matrices,
    real_dtype,
    refuse,
    square_matrices,
    verdicts,
)

_JACOBI_ROWS = 32  # the most that the batched SVD takes

# From matrices, and whether this is the first attempt: verdicts, values, then any vectors.
Method = Callable[[NDArray, bool], list[NDArray]]


class EigResult(NamedTuple):
    """Eigenvalues in no particular order, and a column of unit length for each."""

    eigenvalues: NDArray
    eigenvectors: NDArray


class EighResult(NamedTuple):
    """Real eigenvalues in rising order, and orthonormal columns."""

    eigenvalues: NDArray
    eigenvectors: NDArray


class SVDResult(NamedTuple):
    """The factors of `U @ diag(S) @ Vh`, with `S` in falling order."""

    U: NDArray
    S: NDArray
    Vh: NDArray


@traced
def _exponents(a: NDArray) -> NDArray:
    """For each matrix that of its largest element, or else its infinity or NaN."""
    limits = np.finfo(a.dtype)
    peak = abs(a * 0.5).max((-2, -1), keepdims=True)  # a complex modulus could overflow
    exponent = clip(ufuncs.ceil(ufuncs.log2(peak)), limits.minexp, -limits.minexp)
    return where(ufuncs.isfinite(peak), exponent, peak)


@traced
def _scaled(a: NDArray, exponents: NDArray) -> NDArray:
    return where(ufuncs.isfinite(exponents), a * ufuncs.exp2(-exponents), 0)


@traced
def _restored(x: NDArray, exponents: NDArray, are_values: bool) -> NDArray:
    exponents = exponents[..., 0] if are_values else exponents
    x = x * ufuncs.exp2(exponents) if are_values else x
    return by_rows(where(ufuncs.isfinite(exponents), x, math.nan))


def _guarded(method: Method, a: NDArray, batched: bool) -> list[NDArray]:
    """The `_exponents`, then the method's results.

    The iterations see each matrix scaled by a power of two, so that no square overflows or
    vanishes. One that is not finite, on which they might never end, is withheld and gives NaN.
    """
    exponents = _exponents(a)
    info, *results = method(_scaled(a, exponents), batched)
    return [exponents, info, *(_restored(x, exponents, x is results[0]) for x in results)]


@traced
def _has_failed(exponents: NDArray, info: NDArray, allow_nan: bool) -> NDArray:
    return (info if allow_nan else ufuncs.isnan(exponents[..., 0, 0]) | (info != 0)).any()


def _converged(method: Method, a: NDArray, what: str, allow_nan: bool = False) -> list[NDArray]:
    """The values and any vectors. Where the first attempt fails, a surer one takes over."""
    exponents, info, *results = _guarded(method, a, True)
    if _has_failed(exponents, info, allow_nan):
        if not allow_nan:
            has_nan = ufuncs.isnan(exponents[..., 0, 0])
            refuse(has_nan, f"{what} did not converge: the matrix holds NaN")
        stalled = info != 0
        _, *again = _guarded(method, a[stalled], False)
        for whole, part in zip((info, *results), again, strict=True):
            whole[stalled] = part
        refuse(info, f"{what} did not converge")
    return results


def _dithered(a: NDArray) -> NDArray:
    """A Hermitian matrix with its last bits stirred.

    Where many rows are equal, cuSOLVER's reduction underflows and its vectors lose their length.
    """
    counts = arange(1, a.shape[-1] + 1, device=a.device)
    signs = (counts[:, None] * counts % 1009) ** 2 % 1009 % 3 - 1
    return a * (1 + np.finfo(a.dtype).eps * signs.astype(real_dtype(a.dtype)))


@traced
def _hermitian(a: NDArray, upper: bool, dtype: DType) -> NDArray:
    """The whole matrices, from one triangle."""
    lower = tri(a.shape[-1], dtype=bool, device=a.device)
    whole = where(lower.T if upper else lower, a, adjoint(a)).astype(dtype, copy=False)
    if dtype.kind == "c":
        whole = where(eye(len(lower), dtype=bool, device=a.device), a.real, whole)
    return whole


@differentiable("a")
def hermitian_spectrum(a: Any, triangle: str, vectors: bool, what: str) -> list[NDArray]:
    """The eigenvalues, and perhaps the eigenvectors, from one triangle."""
    if not isinstance(triangle, str) or triangle.upper() not in ("L", "U"):
        raise ArgumentError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    a, upper = square_matrices(a, what), triangle.upper() == "U"
    dtype, n = common_dtype(a), a.shape[-1]
    if not a.size:
        return [empty_output(a, a.shape[:-1], real_dtype(dtype)), empty_output(a, dtype=dtype)]

    def method(a: NDArray, is_first: bool) -> list[NDArray]:
        stored, info = by_columns(a if is_first else _dithered(a), dtype), verdicts(a)
        values = empty_output(a, a.shape[:-1], real_dtype(dtype))
        record(EIGH, stored, values, info, vectors=vectors, upper=upper, batched=is_first)
        if vectors and is_first and (n > _JACOBI_ROWS or info.size == 1):
            error = abs(ufuncs.square(abs(stored)).sum(-1) - 1).max(-1)
            info = info + (error > max(4 * n, 64) * np.finfo(dtype).eps)
        return [info, values, stored.mT][: 2 + vectors]

    return _converged(method, _hermitian(a, upper, dtype), "Eigenvalues")


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The eigenvalues and eigenvectors of a Hermitian matrix, given by one triangle.

    The signs and phases of the vectors may differ from NumPy's.
    """
    return EighResult(*hermitian_spectrum(a, UPLO, True, "eigh"))


def eigvalsh(a: Any, UPLO: str = "L") -> NDArray:
    """The eigenvalues of a Hermitian matrix, given by one triangle, in rising order."""
    return hermitian_spectrum(a, UPLO, False, "eigvalsh")[0]


@differentiable("a")
def general_spectrum(a: Any, with_vectors: bool, what: str) -> list[NDArray]:
    """The eigenvalues, and perhaps the right eigenvectors."""
    a = square_matrices(a, what)
    dtype = common_dtype(a)
    wide = dtypes.promote(dtype, dtypes.COMPLEX64)
    values, vectors = (
        empty_output(a, a.shape[:-1], wide),
        empty_output(a, dtype=wide) if with_vectors else None,
    )
    if a.size:
        stored, info = by_columns(a, dtype), verdicts(a)
        refuse(~ufuncs.isfinite(stored).all((-2, -1)), "Array must not contain infs or NaNs")
        record(EIG, stored, values, vectors, info)
        refuse(info, "Eigenvalues did not converge")
    results = [values] if vectors is None else [values, vectors.mT]
    if EIG_MAY_BE_REAL and dtype != wide and not any_of(values.imag):
        results = [each.real for each in results]
    return [by_rows(each) for each in results]


def eig(a: Any) -> EigResult:
    """The eigenvalues and right eigenvectors. Before NumPy 2.5 they are real when they can be.

    Their order, and the signs and phases of the vectors, may differ from NumPy's.
    """
    return EigResult(*general_spectrum(a, True, "eig"))


def eigvals(a: Any) -> NDArray:
    """The eigenvalues. Before NumPy 2.5 they are real when they can be.

    Their order may differ from NumPy's.
    """
    return general_spectrum(a, False, "eigvals")[0]


def _decomposed(a: NDArray, batched: bool, vectors: bool, full: bool) -> list[NDArray]:
    """The verdicts and S, and perhaps U and Vh."""
    *batch, m, n = a.shape
    is_stack, (short, long) = batched and math.prod(batch) > 1, sorted((m, n))
    is_slender = long >= 2 * short or (is_stack and short <= _JACOBI_ROWS)
    if long > _JACOBI_ROWS and is_slender and not full:
        # A triangular factor has the same singular values, and is much quicker to decompose.
        tall = a if m > n else a.mT
        q, r = qr(tall) if vectors else (None, qr(tall, "r"))
        results = _decomposed(r if m > n else r.mT, batched, vectors, full)
        if q is None:
            return results
        info, values, u, vh = results
        return [info, values, q @ u, vh] if m > n else [info, values, u, vh @ q.mT]
    if m < n:
        info, values, *factors = _decomposed(a.mT, batched, vectors, full)
        return [info, values, *(each.mT for each in reversed(factors))]
    jacobi = is_stack and m <= _JACOBI_ROWS
    stored, info = by_columns(a, a.dtype), verdicts(a)
    values = empty_output(a, (*batch, n), real_dtype(a.dtype))
    if not vectors:
        record(SVD, stored, values, None, None, info, jacobi=jacobi)
        return [info, values]
    left, right = (
        empty_output(a, (*batch, m if full or jacobi else n, m)),
        empty_output(a, (*batch, n, n)),
    )
    record(SVD, stored, values, left, right, info, jacobi=jacobi)
    return [info, values, left.mT[..., : m if full else n], right.conj() if jacobi else right.mT]


@differentiable("a")
def singular_values(a: Any, allow_nan: bool = False) -> NDArray:
    """With `allow_nan`, a matrix that holds a NaN gives NaNs, and not an error."""
    a = matrices(a, "svd")
    dtype = common_dtype(a)
    if not a.size:
        return empty_output(a, (*a.shape[:-2], min(a.shape[-2:])), real_dtype(dtype))
    a = a.astype(dtype, copy=False)
    return _converged(partial(_decomposed, vectors=False, full=False), a, "SVD", allow_nan)[0]


def _hermitian_svd(a: Any, compute_uv: bool) -> Any:
    if not compute_uv:
        return by_rows(sort(abs(eigvalsh(a)))[..., ::-1])
    values, vectors = eigh(a)
    order = argsort(abs(values))[..., ::-1]
    values = take_along_axis(values, order, -1)
    u = by_rows(take_along_axis(vectors, order[..., None, :], -1))
    vh = adjoint(u) * ufuncs.copysign(1, values)[..., None]
    return SVDResult(u, by_rows(abs(values)), by_rows(vh))


@overload
def svd(
    a: Any, full_matrices: bool = True, compute_uv: Literal[True] = True, hermitian: bool = False
) -> SVDResult: ...
@overload
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any: ...
@differentiable("a")
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """The singular value decomposition; without `compute_uv`, only the values.

    The signs and phases of the vectors may differ from NumPy's.
    """
    if hermitian:
        return _hermitian_svd(a, compute_uv)
    if not compute_uv:
        return singular_values(a)
    a = matrices(a, "svd")
    dtype, (*batch, m, n) = common_dtype(a), a.shape
    if a.size:
        a = a.astype(dtype, copy=False)
        s, u, vh = _converged(partial(_decomposed, vectors=True, full=full_matrices), a, "SVD")
    elif full_matrices:
        s, u, vh = singular_values(a), identities(a, m, dtype), identities(a, n, dtype)
    else:
        s, k = singular_values(a), min(m, n)
        u, vh = empty_output(a, (*batch, m, k), dtype), empty_output(a, (*batch, k, n), dtype)
    return SVDResult(u, s, vh)


def svdvals(x: Any, /) -> NDArray:
    """The singular values, in falling order."""
    return singular_values(x)
