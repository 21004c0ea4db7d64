"""Least squares by Golub-Kahan bidiagonalisation, as Paige and Saunders describe it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndarray._base.dtypes import FLOAT64
from ndarray._core.array import NDArray
from ndarray._numpy.creation.arrays import zeros
from ndarray.errors import UnsupportedError
from ndarray.linalg import norm
from ndarray.scipy._fallback import device_version
from ndarray.scipy.sparse.linalg._operators import as_vector, for_solver, working_dtype

EPSILON = float(np.finfo(FLOAT64).eps)


def _normalised(v: NDArray) -> tuple[NDArray, float]:
    size = float(norm(v))
    return v / size if size else v, size


def _rotation(a: float, b: float) -> tuple[float, float, float]:
    """The cosine and sine that turn (a, b) onto the first axis, and its length."""
    length = math.hypot(a, b)
    return (a / length, b / length, length) if length else (1, 0, 0)


@device_version
def lsqr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
) -> tuple[Any, ...]:
    """The `x` that minimises `norm(A @ x - b)**2 + damp**2 * norm(x - x0)**2`.

    After it come SciPy's istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm and var.
    """
    if show:
        raise UnsupportedError("show=True")
    a, backend = for_solver(A, b, x0)
    width, b = a.shape[1], as_vector(b, a.shape[0], backend, "b")
    dtype = working_dtype(a.dtype, b.dtype, FLOAT64)
    x = (
        zeros(width, dtype, device=b.device)
        if x0 is None
        else as_vector(x0, width, backend, "x0").astype(dtype)
    )
    variances, b_size = zeros(width, device=b.device), float(norm(b))
    u, beta = _normalised(b - a.matvec(x))
    v, alpha = _normalised(a.rmatvec(u))
    w, rho_bar, phi_bar = v, alpha, beta
    # Estimated norms: of the matrix, its inverse, the solution, the residual and the gradient.
    a_size = inverse_size = x_size = damped = 0.0
    r_size, plain_size, gradient_size = beta, beta, alpha * beta
    settled, z, right = 0.0, 0.0, (-1.0, 0.0)
    reason, count, limit = 0, 0, 2 * width if iter_lim is None else iter_lim
    while gradient_size and not reason and count < limit:
        count += 1
        u, beta = _normalised(a.matvec(v) - alpha * u)
        if beta:
            a_size = math.hypot(a_size, alpha, beta, damp)
            v, alpha = _normalised(a.rmatvec(u) - beta * v)
        if damp:
            c, s, rho_bar = _rotation(rho_bar, damp)
            damped, phi_bar = math.hypot(damped, s * phi_bar), c * phi_bar
        c, s, rho = _rotation(rho_bar, beta)
        theta, rho_bar, phi, phi_bar = s * alpha, -c * alpha, c * phi_bar, s * phi_bar
        step = w / rho
        x, w = x + phi * step, v - theta * step
        if calc_var:
            variances = variances + step * step
        inverse_size = math.hypot(inverse_size, float(norm(step)))

        # A rotation from the right makes the system lower bidiagonal, which gives the norm of x.
        diagonal, side = -right[0] * rho, phi - right[1] * rho * z
        x_size = math.hypot(settled, side / diagonal)
        right, length = _rotation(diagonal, theta)[:2], math.hypot(diagonal, theta)
        settled = math.hypot(settled, z := side / length)

        r_size, gradient_size = math.hypot(phi_bar, damped), alpha * abs(s * phi)
        squares = r_size**2 - (damp * settled) ** 2
        plain_size = math.copysign(math.sqrt(abs(squares)), squares)
        errors = (
            r_size / (b_size + a_size * x_size),
            gradient_size / (a_size * r_size + EPSILON),
            1 / (a_size * inverse_size + EPSILON),
        )
        is_met = [
            r_size <= btol * b_size + atol * a_size * x_size,
            errors[1] <= atol,
            conlim > 0 and errors[2] <= 1 / conlim,
            *(1 + each <= 1 for each in errors),
            count >= limit,
        ]
        reason = is_met.index(True) + 1 if any(is_met) else 0
    return (
        x,
        reason,
        count,
        plain_size,
        r_size,
        a_size,
        a_size * inverse_size,
        gradient_size,
        x_size,
        variances,
    )
