"""Piecewise polynomials, and the cubic spline among them."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from ndarray._base.dtypes import FLOAT64
from ndarray._base.layout import as_axis
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand, as_operands
from ndarray._ir.instructions import Backend
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import zeros, zeros_like
from ndarray._numpy.elementwise import diff, isclose, where
from ndarray._numpy.joining import stack
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import ArgumentError, ShapeError, UnsupportedError
from ndarray.linalg._operands import doubled
from ndarray.scipy._fallback import DeviceClass
from ndarray.scipy.linalg import solve_banded
from ndarray.scipy.linalg._equations import require

NAMED_ENDS = {"clamped": (1, 0), "natural": (2, 0)}  # the order of a derivative, and its value


def interval_of(knots: NDArray, x: NDArray, side: str = "right") -> NDArray:
    """Which interval of rising knots holds each `x`. The outermost ones go on for ever."""
    return knots[1:-1].searchsorted(x, side)


def at(values: NDArray, places: NDArray) -> NDArray:
    """Rows at places that need no check."""
    return values.take(places, 0, mode="clip")


def widened(x: NDArray, like: NDArray) -> NDArray:
    """`x` with axes after its own, for each of those after the first of `like`."""
    return x[..., *[None] * (like.ndim - 1)]


def placed(values: NDArray, rank: int, axis: int) -> NDArray:
    """`values` with its first `rank` axes, those of the points, moved to stand at `axis`."""
    return moveaxis(values, tuple(range(rank)), tuple(range(axis, axis + rank)))


def as_reals(x: Any, backend: Backend) -> NDArray:
    if (x := as_operand(x, backend)).dtype.kind == "c":
        raise UnsupportedError("complex coordinates")
    return x.astype(FLOAT64, copy=False)


def _horner(coefficients: Any, t: NDArray) -> NDArray:
    return functools.reduce(lambda total, each: total * t + each, coefficients)


class PPoly(DeviceClass):
    """From `x[i]` to `x[i + 1]`, the polynomial in `x - x[i]` with the coefficients `c[:, i]`."""

    _CHANGING = ("extend",)

    def __init__(self, c: Any, x: Any, extrapolate: Any = None, axis: int = 0) -> None:
        c, x = as_operands((c, x))
        if c.ndim < 2 or x.ndim != 1 or not 0 <= axis < c.ndim - 1 or not c.size:
            raise ShapeError(
                f"coefficients of {c.shape} and knots of {x.shape} do not suit axis {axis}"
            )
        c, x = moveaxis(c, (axis, axis + 1), (0, 1)), as_reals(x, c._storage.backend)
        if c.shape[1] != len(x) - 1:
            raise ShapeError(f"there are {c.shape[1]} polynomials for {len(x)} knots")
        if not (diff(x) >= 0).all():
            raise UnsupportedError("knots that do not rise")
        self._hold(doubled(c), x, extrapolate, axis)

    def _hold(self, c: NDArray, x: NDArray, extrapolate: Any, axis: int) -> None:
        self.c, self.x, self.axis = c, x, axis
        self.extrapolate = (
            extrapolate if extrapolate == "periodic" else extrapolate is None or bool(extrapolate)
        )

    def _with(self, c: NDArray, extrapolate: Any) -> Any:
        other = object.__new__(type(self))
        other._hold(c, self.x, extrapolate, self.axis)
        return other

    @property
    def _backend(self) -> Backend:
        return self.x._storage.backend

    def _twin(self) -> Any:
        return self._twin_class().construct_fast(
            self.c.to_numpy(), self.x.to_numpy(), self.extrapolate, self.axis
        )

    def _adopt(self, twin: Any) -> None:
        self.c, self.x = (as_operand(each, self._backend) for each in (twin.c, twin.x))

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> NDArray:
        """The values at `x`, or those of the derivative of order `nu`."""
        if operator.index(nu) < 0:
            raise ArgumentError(f"the order of a derivative cannot be negative, and it is {nu}")
        x, (first, last) = (
            as_reals(x, self._backend),
            (self.x[:1].reshape(()), self.x[-1:].reshape(())),
        )
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            x = first + (x - first) % (last - first)
        c, places = self.derivative(nu).c if nu else self.c, interval_of(self.x, x)
        values = _horner((at(each, places) for each in c), widened(x - at(self.x, places), c[0]))
        is_defined = x == x if extrapolate else (x >= first) & (x <= last)
        return placed(where(widened(is_defined, c[0]), values, math.nan), x.ndim, self.axis)

    def derivative(self, nu: int = 1) -> Any:
        """The derivative of order `nu`, as a piecewise polynomial."""
        if nu < 0:
            return self.antiderivative(-nu)
        powers = range(len(self.c) - 1, nu - 1, -1)
        terms = [each * float(math.perm(n, nu)) for each, n in zip(self.c, powers, strict=False)]
        return self._with(stack(terms) if terms else zeros_like(self.c[:1]), self.extrapolate)

    def antiderivative(self, nu: int = 1) -> Any:
        """The integral from the first knot, taken `nu` times."""
        if nu <= 0:
            return self.derivative(-nu)
        c, widths = self.c, widened(diff(self.x), self.c[0])
        for _ in range(nu):
            terms = [each / (len(c) - n) for n, each in enumerate(c)]
            starts = zeros_like(c[0])
            starts[1:] = (_horner(terms, widths) * widths)[:-1].cumsum(0)
            c = stack([*terms, starts])
        return self._with(c, self.extrapolate is True)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> NDArray:
        """The integral from `a` to `b`."""
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        integral = functools.partial(self.antiderivative(), extrapolate=extrapolate)
        result = integral(b) - integral(a)
        if extrapolate == "periodic":
            first, last = self.x[0], self.x[-1]
            periods = (b - first) // (last - first) - (a - first) // (last - first)
            result += periods * integral(last, extrapolate=True)
        return result


class CubicSpline(PPoly):
    """The piecewise cubic through the points whose first two derivatives are continuous."""

    def __init__(
        self, x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
    ) -> None:
        x, y = as_operands((x, y))
        axis = as_axis(axis, y.ndim)
        x, y = as_reals(x, y._storage.backend).copy(), moveaxis(y, axis, 0)
        y = y.astype(np.result_type(y.dtype, FLOAT64), copy=False)
        if x.ndim != 1 or not 2 <= len(x) == len(y):
            raise ShapeError(
                f"x must be a vector of 2 or more, as y has {len(y)} points, and it is {x.shape}"
            )
        require(ufuncs.isfinite(x).all() & ufuncs.isfinite(y).all(), "x and y must be finite")
        require(diff(x) > 0, "x must be a strictly increasing sequence")
        h = widened(diff(x), y)
        chords = diff(y, axis=0) / h
        if is_periodic := isinstance(bc_type, str) and bc_type == "periodic":
            require(isclose(y[0], y[-1], 1e-15, 1e-15), "a periodic spline needs y[0] == y[-1]")
            slopes = _periodic_slopes(h, chords)
        else:
            ends = [bc_type] * 2 if isinstance(bc_type, str) else list(bc_type)
            if len(ends) != 2:
                raise ArgumentError(f"bc_type needs a condition for each end, and has {len(ends)}")
            slopes = _slopes(h, chords, ends)
        bend = (slopes[:-1] + slopes[1:] - 2 * chords) / h
        c = stack([bend / h, (chords - slopes[:-1]) / h - bend, slopes[:-1], y[:-1]])
        self._hold(c, x, "periodic" if is_periodic and extrapolate is None else extrapolate, axis)


def _end_row(
    end: Any, h: NDArray, chords: NDArray, outwards: int, is_parabola: bool
) -> tuple[Any, Any, Any]:
    """The factors of an end's slope and of its neighbour's, and their sum. The end comes first."""
    if isinstance(end, str) and end == "not-a-knot":
        if len(h) == 1:
            return 1, 0, chords[0]
        if is_parabola:
            return 1, 1, 2 * chords[0]
        span = h[0] + h[1]
        return h[1], span, ((h[0] + 2 * span) * h[1] * chords[0] + h[0] ** 2 * chords[1]) / span
    pair = NAMED_ENDS.get(end, ()) if isinstance(end, str) else end
    if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[0] not in (1, 2):
        raise ArgumentError(
            f"an end is 'not-a-knot', 'clamped', 'natural' or (1 or 2, value), not {end!r}"
        )
    value = as_operand(pair[1], h._storage.backend)
    if not isinstance(end, str) and value.shape != chords.shape[1:]:
        raise ShapeError(f"a derivative must have the shape {chords.shape[1:]}, not {value.shape}")
    if value.dtype.kind == "c" != chords.dtype.kind:
        raise UnsupportedError("a complex derivative for real values")
    return (1, 0, value) if pair[0] == 1 else (2, 1, 3 * chords[0] + outwards * 0.5 * value * h[0])


def _slopes(h: NDArray, chords: NDArray, ends: list[Any]) -> NDArray:
    """The slopes at the knots, from the widths of the intervals and the slopes of their chords."""
    n, widths = len(h) + 1, h.ravel()
    band, sides = (
        zeros((3, n), device=h.device),
        zeros((n, *chords.shape[1:]), chords.dtype, device=h.device),
    )
    band[0, 2:], band[1, 1:-1], band[2, :-2] = (
        widths[:-1],
        2 * (widths[:-1] + widths[1:]),
        widths[1:],
    )
    sides[1:-1] = 3 * (h[1:] * chords[:-1] + h[:-1] * chords[1:])
    is_parabola = n == 3 and all(isinstance(end, str) and end == "not-a-knot" for end in ends)
    for end, step in zip(ends, (1, -1), strict=True):
        seen = band[::step, ::step]
        seen[1, 0], seen[0, 1], sides[::step][0] = _end_row(
            end, widths[::step], chords[::step], -step, is_parabola
        )
    return solve_banded((1, 1), band, sides.reshape(n, -1), check_finite=False).reshape(sides.shape)


def _periodic_slopes(h: NDArray, chords: NDArray) -> NDArray:
    """Those of the clamped spline, plus a multiple of what a slope of 1 at both ends adds."""
    clamped = _slopes(h, chords, ["clamped"] * 2)
    unit = widened(_slopes(h.ravel(), zeros_like(h.ravel()), [(1, 1.0)] * 2), h)
    lacking = 3 * (h[0] * chords[-1] + h[-1] * chords[0]) - h[0] * clamped[-2] - h[-1] * clamped[1]
    return clamped + unit * (lacking / (h[0] * (2 + unit[-2]) + h[-1] * (2 + unit[1])))
