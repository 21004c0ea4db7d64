"""The Cholesky and QR factorisations."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, overload

from ndarray._base.counters import warn
from ndarray._core.array import NDArray
from ndarray._core.derivatives import differentiable
from ndarray._core.recording.opaque import empty_output, record
from ndarray._ir.opaque import CHOLESKY, QR
from ndarray._numpy.creation.arrays import eye, tril, triu
from ndarray.errors import ArgumentError
from ndarray.linalg._equations import attempt_inverse
from ndarray.linalg._operands import (
    adjoint,
    by_columns,
    by_rows,
    common_dtype,
    doubled,
    identities,
    matrices,
    refuse,
    square_matrices,
    verdicts,
)

# To form Q, cuSOLVER takes up to 128 elements a row. At twice this, its 32-bit count can overflow.
MOST_LIBRARY_ROWS = 1 << 23

_MODES = ("reduced", "complete", "r", "raw")
_OLD_MODES = {"f": "reduced", "full": "reduced", "e": "economic", "economic": "economic"}


class QRResult(NamedTuple):
    """Orthonormal columns, and an upper triangle."""

    Q: NDArray
    R: NDArray


@differentiable("a")
def cholesky(a: Any, /, *, upper: bool = False) -> NDArray:
    """The triangular factor of a positive definite matrix, from that triangle alone.

    It waits for the device, to raise LinAlgError if the matrix is not positive definite.
    """
    a = square_matrices(a, "cholesky")
    if not a.size:
        return empty_output(a, dtype=common_dtype(a))
    # The upper factor is the transpose of the transpose's lower one.
    factor, info = by_columns(a.mT if upper else a, common_dtype(a)), verdicts(a)
    record(CHOLESKY, factor, info)
    result = by_rows(triu(factor) if upper else tril(factor.mT))
    refuse(info, "Matrix is not positive definite")
    return result


@overload
def qr(a: Any, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: Any, mode: str = "reduced") -> Any: ...
@differentiable("a")
def qr(a: Any, mode: str = "reduced") -> Any:
    """Q and R, "reduced" or "complete"; only "r"; or LAPACK's "raw" reflectors and their scales."""
    if mode in _OLD_MODES:
        warn(f"qr's mode {mode!r} is deprecated", DeprecationWarning)
        mode = _OLD_MODES[mode]
    elif mode not in _MODES:
        raise ArgumentError(f"qr's mode must be one of {_MODES}, not {mode!r}")
    a = matrices(a, "qr")
    dtype, (*batch, m, n) = common_dtype(a), a.shape
    inner = m if mode == "complete" else min(m, n)
    factors, scales = by_columns(a, dtype), empty_output(a, (*batch, min(m, n)), dtype)
    if mode == "reduced" and a.size and m > MOST_LIBRARY_ROWS:
        record(QR, factors, scales, None)
        return QRResult(by_rows(_reflected(factors, scales), dtype), _triangle(factors, inner))
    q = empty_output(a, (*batch, inner, m), dtype) if mode in ("reduced", "complete") else None
    if a.size:
        record(QR, factors, scales, q)
    elif mode == "complete":
        q = identities(a, m, dtype)
    if mode == "raw":
        return factors, scales
    if mode == "economic":
        return by_rows(factors.mT)
    r = _triangle(factors, inner)
    return r if q is None else QRResult(by_rows(q.mT), r)


def _triangle(factors: NDArray, rows: int) -> NDArray:
    return by_rows(triu(factors.mT[..., :rows, :]))


def _reflected(factors: NDArray, scales: NDArray) -> NDArray:
    """The reduced Q, as the first columns of I - V T V*. Its long sums need double precision."""
    rows, k = factors.shape[-1], scales.shape[-1]
    identity, tau = eye(rows, k, dtype=bool, device=factors.device), doubled(scales)[..., None]
    v = doubled(tril(factors.mT[..., :k], -1)) + identity
    inverse, _ = attempt_inverse(identity[:k] + tau * triu(adjoint(v) @ v, 1))
    return identity - v @ (inverse @ (tau * adjoint(v[..., :k, :])))
