"""The matrix exponential, by scaling, a Padé approximant and squaring."""

from __future__ import annotations

import math
from typing import Any

from ndarray import linalg
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import eye
from ndarray._numpy.elementwise import where
from ndarray.linalg._operands import square_matrices
from ndarray.scipy._fallback import device_version
from ndarray.scipy.linalg._equations import inexact, operands

DEGREE, REACH = 13, 4.25  # within this size, an approximant of this degree is exact in float64
COEFFICIENTS = [math.comb(DEGREE, k) / math.perm(2 * DEGREE, k) for k in range(DEGREE + 1)]


def _size(a: NDArray) -> NDArray:
    return abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)


def _even_powers(a: NDArray) -> list[NDArray]:
    second = a @ a
    fourth = second @ second
    return [second, fourth, fourth @ second]


def _approximant(a: NDArray) -> NDArray:
    powers, identity = _even_powers(a), eye(a.shape[-1], dtype=a.dtype, device=a.device)

    def polynomial(c: list[float]) -> NDArray:
        low, high = (c[n] * powers[0] + c[n + 1] * powers[1] + c[n + 2] * powers[2] for n in (1, 4))
        return powers[2] @ high + low + c[0] * identity

    even, odd = polynomial(COEFFICIENTS[::2]), a @ polynomial(COEFFICIENTS[1::2])
    return linalg.solve(even - odd, even + odd)


@device_version
def expm(A: Any) -> NDArray:
    """The exponential of a square matrix, or of each in a stack."""
    (a,) = operands(False, inexact(as_operand(A)))
    # Squaring costs digits, and the roots of the powers' sizes often call for far less of it.
    _, fourth, sixth = map(_size, _even_powers(square_matrices(a, "expm")))
    own = _size(a)
    size, is_finite = (
        ufuncs.fmin(own, ufuncs.maximum(fourth ** (1 / 4), sixth ** (1 / 6))),
        ufuncs.isfinite(own),
    )
    halvings = where(is_finite, ufuncs.ceil(ufuncs.log2(size / REACH)).clip(0), 0)
    result = _approximant(where(is_finite, a * ufuncs.exp2(-halvings), 0))
    for count in range(int(halvings.max())):
        result = where(count < halvings, result @ result, result)
    return where(is_finite, result, math.nan)
