"""Iterative solvers of square systems. Each step reads a few scalars, to know when to stop."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray._numpy.creation.arrays import empty, zeros_like
from ndarray._numpy.joining import concatenate, stack
from ndarray._numpy.products.matmul import vdot
from ndarray.errors import ArgumentError, ShapeError
from ndarray.linalg import norm
from ndarray.scipy._fallback import device_version
from ndarray.scipy.sparse.linalg._operators import Product, as_vector, for_solver, working_dtype

Callback = Callable[[Any], object] | None
Solution = tuple[
    NDArray, int
]  # and 0, the number of steps that did not suffice, or a breakdown's code


class _System(NamedTuple):
    """`x` is the first guess, and `tolerance` the norm of a residual that is small enough."""

    apply: Product
    precondition: Product
    b: NDArray
    x: NDArray
    tolerance: float
    steps: int

    @classmethod
    def of(
        cls, A: Any, b: Any, x0: Any, rtol: float, atol: float, maxiter: int | None, M: Any
    ) -> _System:
        a, backend = for_solver(A, b, x0, M)
        n = a.shape[0]
        b = as_vector(b, n, backend, "b")
        m = None if M is None else for_solver(M, b)[0]
        if a.shape != (n, n) or (m is not None and m.shape != a.shape):
            raise ShapeError(
                f"A must be square, and M of its shape; they are {a.shape} and {m and m.shape}"
            )
        if isinstance(atol, str) or atol is None or atol < 0:
            raise ArgumentError(f"atol must be a number that is not negative, not {atol!r}")
        b = b.astype(working_dtype(a.dtype, b.dtype), copy=False)
        precondition, size = (lambda x: x) if m is None else m.matvec, float(norm(b))
        if x0 is None or not size:
            x = zeros_like(b)
        else:
            x = (
                precondition(b)
                if isinstance(x0, str) and x0 == "Mb"
                else as_vector(x0, n, backend, "x0")
            )
        steps = 10 * n if maxiter is None else maxiter
        return cls(a.matvec, precondition, b, x.astype(b.dtype), max(atol, rtol * size), steps)

    def is_small(self, size: float) -> bool:
        return size < self.tolerance or not size


@device_version
def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
) -> Solution:
    """Conjugate gradients, for a Hermitian positive definite `A`. `M` approximates its inverse."""
    system = _System.of(A, b, x0, rtol, atol, maxiter, M)
    x, r = system.x, system.b - system.apply(system.x)
    direction, earlier = zeros_like(x), None
    for _ in range(system.steps):
        squares = vdot(r, r)
        if system.is_small(math.sqrt(squares.item().real)):
            return x, 0
        z = system.precondition(r)
        rho = squares if z is r else vdot(r, z)
        direction = z.copy() if earlier is None else z + rho / earlier * direction
        image = system.apply(direction)
        alpha, earlier = rho / vdot(direction, image), rho
        x += alpha * direction
        r -= alpha * image
        if callback:
            callback(x)
    return x, system.steps


@device_version
def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
) -> Solution:
    """Stabilised biconjugate gradients, for any `A`. `M` approximates its inverse."""
    system = _System.of(A, b, x0, rtol, atol, maxiter, M)
    x, r = system.x, system.b - system.apply(system.x)
    shadow, direction, image = r.copy(), zeros_like(r), zeros_like(r)
    tiny, earlier, alpha, omega = float(np.finfo(x.dtype).eps) ** 2, 1.0, 1.0, 1.0
    for _ in range(system.steps):
        size, rho = stack([norm(r), vdot(shadow, r)]).tolist()
        if system.is_small(size.real):
            return x, 0
        if abs(rho) < tiny or abs(omega) < tiny:
            return x, -10 if abs(rho) < tiny else -11
        direction = r + (rho / earlier) * (alpha / omega) * (direction - omega * image)
        first = system.precondition(direction)
        image = system.apply(first)
        if not (overlap := vdot(shadow, image).item()):
            return x, -11
        alpha, earlier = rho / overlap, rho
        x += alpha * first
        r -= alpha * image
        if system.is_small(float(norm(r))):
            return x, 0
        second = system.precondition(r)
        change = system.apply(second)
        omega = (vdot(change, r) / vdot(change, change)).item()
        x += omega * second
        r -= omega * change
        if callback:
            callback(x)
    return x, system.steps


def orthogonalised(w: NDArray, basis: NDArray) -> tuple[NDArray, NDArray]:
    """What of `w` is orthogonal to the rows of `basis`, and its parts along them.

    Classical Gram-Schmidt is two products, and done twice it is as exact as the modified one.
    """
    rows = basis.conj()
    parts = rows @ w
    w = w - parts @ basis
    more = rows @ w
    return w - more @ basis, parts + more


class _Rotations:
    """GMRES's small least-squares problem, which Givens rotations keep triangular."""

    def __init__(self, size: float) -> None:
        self._turns: list[tuple[complex, complex]] = []
        self._columns: list[list[complex]] = []
        self._sides: list[complex] = [size]

    def add(self, column: list[complex]) -> float:
        """Take in a column of the Hessenberg matrix, and give the norm of the new residual."""
        for n, (c, s) in enumerate(self._turns):
            top, bottom = column[n : n + 2]
            column[n : n + 2] = c.conjugate() * top + s * bottom, c * bottom - s * top
        top, bottom = column[-2:]
        if length := math.hypot(abs(top), abs(bottom)):
            self._turns.append((c := top / length, s := bottom / length))
            self._columns.append([*column[:-2], length])
            self._sides[-1:] = c.conjugate() * self._sides[-1], -s * self._sides[-1]
        return abs(self._sides[-1])

    def solution(self) -> list[complex]:
        y = self._sides[:-1]
        for n, column in reversed(list(enumerate(self._columns))):
            y[n] /= column[n]
            y[:n] = [side - y[n] * factor for side, factor in zip(y[:n], column, strict=False)]
        return y


@device_version
def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
    callback_type: str | None = None,
) -> Solution:
    """The generalised minimal residual method, restarted every 20 steps or every `restart`.

    A callback gets "x" after each cycle, or the relative "pr_norm" after each step. So it does for
    "legacy", the default, with which `maxiter` counts steps and not cycles.
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise ArgumentError(
            f"callback_type must be 'x', 'pr_norm' or 'legacy', not {callback_type!r}"
        )
    system = _System.of(A, b, x0, rtol, atol, maxiter, M)
    x, b, reports = system.x, system.b, callback and (callback_type or "legacy")
    basis = empty(
        (min(20 if restart is None else restart, len(x)) + 1, len(x)), x.dtype, device=x.device
    )
    left = system.steps if reports == "legacy" else sys.maxsize
    scale, eps, caution, is_stuck = float(norm(b)), float(np.finfo(x.dtype).eps), 1.0, False
    for cycle in range(system.steps + 1):
        r = b - system.apply(x)
        if (size := float(norm(r))) <= system.tolerance:
            return x, 0
        w = system.precondition(r)
        length = float(norm(w))
        if cycle == system.steps or not left or is_stuck or not 0 < length < math.inf:
            break
        # Steps see only the preconditioned residual, so it must fall as far as the true one.
        goal, problem = length * min(caution, system.tolerance / size), _Rotations(length)
        for n in range(min(len(basis) - 1, left)):
            basis[n] = w / length
            w, parts = orthogonalised(system.precondition(system.apply(basis[n])), basis[: n + 1])
            column = concatenate([parts, norm(w)[None]]).tolist()
            length, left = column[-1].real, left - 1
            is_stuck = length <= eps * math.hypot(*map(abs, column))
            estimate = problem.add(column)
            if callback and reports != "x":
                callback(estimate / scale)
            if estimate <= goal or is_stuck:
                caution = max(caution / 4, eps)
                break
        if y := problem.solution():
            x += as_operand(y, x._storage.backend, x.dtype) @ basis[: len(y)]
        if callback and reports == "x":
            callback(x)
    return x, system.steps
