"""The rules by which the solvers and the factorisations are differentiated.

They are written in the public functions, so they can be differentiated again. What reads one
triangle of a matrix has its gradient in that triangle.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, rule_for
from ndarray._core.recording.deferred_checks import require_later
from ndarray._core.transfers import as_operands
from ndarray._numpy.creation.arrays import eye, tril, triu, zeros_like
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate
from ndarray._numpy.math.cumulative import products_of_others
from ndarray.errors import UnsupportedError
from ndarray.linalg._equations import attempt_inverse, det, inv, slogdet, solve
from ndarray.linalg._factors import cholesky, qr
from ndarray.linalg._operands import adjoint, any_of
from ndarray.linalg._ranks import NOT_GIVEN, lstsq, pinv
from ndarray.linalg._spectra import general_spectrum, hermitian_spectrum, singular_values, svd

# A cut-off beyond this may drop real singular values, and is differentiated through the SVD.
NEGLIGIBLE = 1e-10

Cotangent = NDArray | None


def _is_diagonal(x: NDArray) -> NDArray:
    return eye(x.shape[-1], dtype=bool, device=x.device)


def _with_diagonal(x: NDArray, values: Any) -> NDArray:
    return where(_is_diagonal(x), values, x)


def _in_triangle(g: NDArray, upper: bool) -> NDArray:
    """The cotangent of a Hermitian matrix, as that of the triangle which stands for it."""
    return _with_diagonal((triu if upper else tril)(g + adjoint(g)), g.real)


def _over_gaps(x: NDArray, values: NDArray) -> NDArray:
    """Each `x[i, j] / (values[j] - values[i])`, with zeros on the diagonal and for 0 / 0."""
    gaps = values[..., None, :] - values[..., None]
    is_zero = _is_diagonal(x) | ((x == 0) & (gaps == 0))
    return where(is_zero, 0, x / where(is_zero, 1, gaps))


def _leading(g: Cotangent, count: int, axis: int, what: str) -> Cotangent:
    """The cotangent of the vectors that the matrix determines. The others must have none."""
    if g is None or g.shape[axis] == count:
        return g
    vectors = g.swapaxes(axis, -1)
    message = "the vectors that only complete a basis have no gradient; ask for the reduced form"
    require_later(vectors[..., count:] == 0, message, UnsupportedError, what)
    return vectors[..., :count].swapaxes(axis, -1)


def _require_free_phases(turns: NDArray, what: str, where_complex: Any = True) -> None:
    """`turns` is the adjoint of some vectors times their cotangents.

    A complex vector's phase is arbitrary, so a result that changes with it has no gradient.
    """
    if turns.dtype.kind == "c":
        noise = float(np.finfo(turns.dtype).eps) ** 0.5 * (1 + abs(turns).max((-2, -1))[..., None])
        is_turned = (abs(turns.diagonal(0, -2, -1).imag) > 8 * noise) & where_complex
        message = "the result depends on the phase of a complex vector, which is arbitrary"
        require_later(~is_turned, message, UnsupportedError, what)


def solved(
    x: NDArray,
    a: NDArray,
    b: NDArray,
    solve_adjoint: Callable[[NDArray, NDArray], NDArray],
    part_read: Callable[[NDArray], NDArray] = lambda whole: whole,
) -> Recorded:
    """For the solution `x` of `a @ x == b`. `solve_adjoint` is given the adjoint of `a`."""
    is_vector = b.ndim == 1

    def backward(g: NDArray) -> list[NDArray]:
        g, columns = (each[..., None] if is_vector else each for each in (g, x))
        by_b = solve_adjoint(adjoint(a), g)
        return [part_read(-by_b @ adjoint(columns)), by_b[..., 0] if is_vector else by_b]

    return Recorded(x, backward, [a, x])


@rule_for(solve)
def _solve(a: Any, b: Any) -> Recorded:
    a, b = as_operands((a, b))
    return solved(solve(a, b), a, b, solve)


@rule_for(attempt_inverse)
def _inverse(a: NDArray) -> Recorded:
    x, singular = attempt_inverse(a)
    return Recorded((x, singular), lambda g, _: [-adjoint(x) @ g @ adjoint(x)], [x])


@rule_for(det)
def _det(a: NDArray) -> Recorded:
    out = det(a)

    def backward(g: NDArray) -> list[NDArray]:
        inverse, singular = attempt_inverse(a)
        if a._storage.backend.capture():
            inverse = inv(a)  # for its deferred error
        elif any_of(singular):
            u, s, vh = svd(a)
            cofactors = (u * products_of_others(s)[..., None, :]) @ vh
            return [(g * (det(u) * det(vh)).conj())[..., None, None] * cofactors]
        return [(g * out.conj())[..., None, None] * adjoint(inverse)]

    return Recorded(out, backward, [a, out])


@rule_for(slogdet)
def _slogdet(a: NDArray) -> Recorded:
    sign, _ = out = slogdet(a)

    def backward(by_sign: Cotangent, by_size: Cotangent) -> list[NDArray]:
        g = zeros_like(sign) if by_size is None else by_size
        if by_sign is not None and sign.dtype.kind == "c":
            g = g + 1j * (by_sign * sign.conj()).imag
        return [g[..., None, None] * adjoint(inv(a))]

    return Recorded(out, backward, [a, sign])


@rule_for(cholesky)
def _cholesky(a: NDArray, /, *, upper: bool) -> Recorded:
    factor = cholesky(a, upper=upper)

    def backward(g: NDArray) -> list[NDArray]:
        transposed, g = (factor, adjoint(g)) if upper else (adjoint(factor), g)
        inner = tril(transposed @ g)
        half = solve(transposed, _with_diagonal(inner, inner / 2))
        return [_in_triangle(solve(transposed, adjoint(half)), upper)]

    return Recorded(factor, backward, [factor])


@rule_for(qr)
def _qr(a: NDArray, mode: str) -> Recorded | None:
    if mode not in ("reduced", "complete", "r") or not a.size:
        return None
    whole_q, whole_r = out = qr(a, "reduced" if mode == "r" else mode)
    k = min(a.shape[-2:])

    def backward(by_q: Cotangent, by_r: Cotangent) -> list[NDArray]:
        q, r, by_q = whole_q[..., :k], whole_r[..., :k, :], _leading(by_q, k, -1, "qr")
        by_q = zeros_like(q) if by_q is None else by_q
        by_r = zeros_like(r) if by_r is None else by_r[..., :k, :]
        # A wide matrix is a square one, and further columns that are multiplied by its Q.
        by_q = by_q + q @ r[..., k:] @ adjoint(by_r[..., k:]) if r.shape[-1] > k else by_q
        inner = r[..., :k] @ adjoint(triu(by_r[..., :k])) - adjoint(by_q) @ q
        inner = _with_diagonal(tril(inner) + adjoint(tril(inner)), inner.real)
        square = adjoint(solve(r[..., :k], adjoint(by_q + q @ inner)))
        return [concatenate([square, q @ by_r[..., k:]], -1) if r.shape[-1] > k else square]

    if mode == "r":
        return Recorded(whole_r, lambda g: backward(None, g), [whole_r])
    return Recorded(out, backward, out)


@rule_for(hermitian_spectrum)
def _hermitian(a: NDArray, triangle: str, vectors: bool, what: str) -> Recorded:
    w, v = out = hermitian_spectrum(a, triangle, True, what)

    def backward(by_values: Cotangent, by_vectors: Cotangent = None) -> list[NDArray]:
        found: Any = 0 if by_values is None else v * by_values[..., None, :]
        if by_vectors is not None:
            turns = adjoint(v) @ by_vectors
            _require_free_phases(turns, what)
            found = found + v @ _over_gaps((turns - adjoint(turns)) / 2, w)
        return [_in_triangle(found @ adjoint(v), triangle.upper() == "U")]

    return Recorded(out[: 1 + vectors], backward, out)


@rule_for(general_spectrum)
def _general(a: NDArray, with_vectors: bool, what: str) -> Recorded:
    w, v = out = general_spectrum(a, True, what)
    is_complex = a.dtype.kind == "c"

    def backward(by_values: Cotangent, by_vectors: Cotangent = None) -> list[NDArray]:
        inner = zeros_like(v)
        if by_vectors is not None:  # less the part that would change the vectors' lengths
            turns = adjoint(v) @ by_vectors
            _require_free_phases(turns, what, is_complex or w.imag != 0)
            turns = turns - adjoint(v) @ (v * turns.diagonal(0, -2, -1).real[..., None, :])
            inner = _over_gaps(turns, w.conj())
        inner = inner if by_values is None else _with_diagonal(inner, by_values[..., None])
        return [solve(adjoint(v), inner @ adjoint(v))]

    return Recorded(out[: 1 + with_vectors], backward, out)


@rule_for(singular_values)
def _singular_values(a: NDArray, allow_nan: bool) -> Recorded:
    def backward(g: NDArray) -> list[NDArray]:
        u, _, vh = svd(a, full_matrices=False)
        return [(u * g[..., None, :]) @ vh]

    return Recorded(singular_values(a, allow_nan), backward, [a])


@rule_for(svd)
def _svd(a: NDArray, full_matrices: bool, compute_uv: bool, hermitian: bool) -> Recorded | None:
    if hermitian or not compute_uv:
        return None
    left, s, right = out = svd(a, full_matrices)
    k = s.shape[-1]

    def backward(by_u: Cotangent, by_s: Cotangent, by_vh: Cotangent) -> list[NDArray]:
        u, vh, row, column = left[..., :k], right[..., :k, :], s[..., None, :], s[..., None]
        by_u, by_vh = _leading(by_u, k, -1, "svd"), _leading(by_vh, k, -2, "svd")
        found: Any = 0 if by_s is None else (u * by_s[..., None, :]) @ vh
        if by_u is None and by_vh is None:
            return [found]
        by_u, by_vh = (zeros_like(x) if g is None else g for x, g in ((u, by_u), (vh, by_vh)))
        of_u, of_v = adjoint(u) @ by_u, vh @ adjoint(by_vh)
        _require_free_phases(of_u + of_v, "svd")
        turns_u, turns_v = of_u - adjoint(of_u), of_v - adjoint(of_v)
        inner = _over_gaps(turns_u * row + column * turns_v, s * s)
        if u.dtype.kind == "c":
            inner = _with_diagonal(inner, turns_u / (2 * row))
        found = found + u @ inner @ vh
        if u.shape[-2] > k:  # the vectors can also turn out of their span
            found = found + ((by_u - u @ of_u) / row) @ vh
        if vh.shape[-1] > k:
            found = found + u @ ((by_vh - adjoint(of_v) @ vh) / column)
        return [found]

    return Recorded(out, backward, out)


def _is_negligible(cut_off: Any) -> bool:
    is_number = isinstance(cut_off, int | float)
    return cut_off is None or cut_off is NOT_GIVEN or (is_number and cut_off <= NEGLIGIBLE)


def _through_pinv(a: NDArray, p: NDArray, g: NDArray) -> NDArray:
    """It holds where singular values repeat, unlike the SVD's rule, while the rank is constant."""
    ph, gh = adjoint(p), adjoint(g)
    left, right = gh @ (p @ ph), ph @ (p @ gh)
    return -(ph @ (g @ ph)) + left - a @ (p @ left) + right - right @ (p @ a)


@rule_for(pinv)
def _pinv(a: NDArray, rcond: Any, hermitian: bool, *, rtol: Any) -> Recorded | None:
    if hermitian or not (_is_negligible(rcond) and _is_negligible(rtol)):
        return None
    p = pinv(a, rcond, rtol=rtol)
    return Recorded(p, lambda g: [_through_pinv(a, p, g)], [a, p])


@rule_for(lstsq)
def _lstsq(a: Any, b: Any, rcond: Any) -> Recorded | None:
    a, b = as_operands((a, b))
    if not _is_negligible(rcond) or not a.size:
        return None
    x, *_ = out = lstsq(a, b, rcond)
    cut_off = None if rcond is None else max(rcond, 2.0**-53)

    def backward(by_x: Cotangent, by_sums: Cotangent, _: None, by_s: Cotangent) -> list[NDArray]:
        sides, columns = (each.reshape(len(each), -1) for each in (b, x))
        by_a, by_b = zeros_like(a, x.dtype), zeros_like(sides, x.dtype)
        if by_x is not None:
            p, g = pinv(a, rtol=cut_off), by_x.reshape(columns.shape)
            by_a, by_b = _through_pinv(a, p, g @ adjoint(sides)), adjoint(p) @ g
        if by_sums is not None:
            errors = 2 * by_sums * (sides - a @ columns)
            by_a, by_b = by_a - errors @ adjoint(columns), by_b + errors
        if by_s is not None:
            by_values: Any = _singular_values(a, False).backward(by_s)[0]
            by_a = by_a + by_values
        return [by_a, by_b.reshape(b.shape)]

    return Recorded(out, backward, [a, b, x])
