"""Interpolation between samples on a line or on a grid: a search, and then a few gathers."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np

from ndarray._base.dtypes import FLOAT64
from ndarray._base.layout import as_axis
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray._ir.instructions import Backend
from ndarray._numpy import ufuncs
from ndarray._numpy.elementwise import diff, where
from ndarray._numpy.shapes import broadcast_arrays, broadcast_to, flip, moveaxis
from ndarray.errors import ArgumentError, ShapeError, UnsupportedError
from ndarray.scipy._fallback import DeviceClass, device_version
from ndarray.scipy.interpolate._splines import (
    CubicSpline,
    as_reals,
    at,
    interval_of,
    placed,
    widened,
)
from ndarray.scipy.linalg._equations import inexact, require

METHODS = "linear", "nearest"
KINDS = "linear", "slinear", 1, "nearest", "nearest-up", "previous", "next", "cubic", 3


def _on_host(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_on_host, value))
    return value.to_numpy() if type(value) is NDArray else value


class RegularGridInterpolator(DeviceClass):
    """Interpolates `values` on a grid, whose coordinates along each axis are one of `points`."""

    def __init__(
        self,
        points: Any,
        values: Any,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = np.nan,
        *,
        solver: Any = None,
        solver_args: Any = None,
    ) -> None:
        if method not in METHODS or solver is not None or solver_args:
            raise UnsupportedError(f"method={method!r} or a solver")
        values = inexact(as_operand(values, common_backend((values, *points))))
        grid = [as_reals(each, values._storage.backend) for each in points]
        shapes = [each.shape for each in grid]
        if shapes != [(n,) for n in values.shape[: len(grid)]]:
            raise ShapeError(f"points of the shapes {shapes} do not suit values of {values.shape}")
        if not grid or min(shapes) < (2,):
            raise UnsupportedError("an axis of fewer than two points")
        if fill_value is not None and values.dtype.kind != "c" and np.iscomplexobj(fill_value):
            raise ArgumentError(f"values of {values.dtype} cannot be filled with {fill_value}")
        for axis, knots in enumerate(grid):
            if knots[0] > knots[1]:
                grid[axis], values = flip(knots), flip(values, axis)
            require(
                diff(grid[axis]) > 0,
                f"the points of axis {axis} must be strictly ascending or descending",
            )
        self.grid, self.values, self.method = tuple(grid), values, method
        self.bounds_error, self.fill_value = bounds_error, fill_value

    @property
    def _backend(self) -> Backend:
        return self.values._storage.backend

    def _twin(self) -> Any:
        return self._twin_class()(
            *_on_host((self.grid, self.values, self.method, self.bounds_error, self.fill_value))
        )

    def _coordinates(self, xi: Any) -> list[NDArray]:
        """For each axis of the grid, an array in the shape of the result."""
        rank = len(self.grid)
        if isinstance(xi, tuple) and len(xi) != 1:
            found = list(broadcast_arrays(*(as_reals(each, self._backend) for each in xi)))
        else:
            points = as_reals(xi[0] if isinstance(xi, tuple) else xi, self._backend)
            found = list(moveaxis(points if points.ndim > 1 else points.reshape(-1, rank), -1, 0))
        if len(found) != rank:
            raise ShapeError(f"the points have {len(found)} coordinates, and the grid {rank} axes")
        return found

    def __call__(self, xi: Any, method: str | None = None, *, nu: Any = None) -> NDArray:
        """The values at points, whose coordinates are a tuple or the last axis of an array."""
        if (method := self.method if method is None else method) not in METHODS or nu is not None:
            return self._on_host("__call__", xi, method, nu=nu)
        pairs = list(zip(self.grid, self._coordinates(xi), strict=True))
        is_inside = functools.reduce(
            ufuncs.logical_and, ((x >= knots[0]) & (x <= knots[-1]) for knots, x in pairs)
        )
        if self.bounds_error:
            require(is_inside, "one of the requested xi is out of bounds")
        like = self.values[(0,) * (len(pairs) - 1)]  # which has one axis before those of a value
        lows, shares = [], []
        for knots, x in pairs:
            lows.append(low := interval_of(knots, x))
            shares.append((x - at(knots, low)) / (at(knots[1:], low) - at(knots, low)))

        def weight(corner: tuple[int, ...]) -> Any:
            return math.prod(t if n else 1 - t for n, t in zip(corner, shares, strict=True))

        if method == "nearest":
            result = self.values[*(low + (t > 0.5) for low, t in zip(lows, shares, strict=True))]
        else:
            terms = (
                self.values[*(slice(n, None) for n in corner)][*lows]
                * widened(weight(corner), like)
                for corner in itertools.product((0, 1), repeat=len(pairs))
            )
            result = functools.reduce(ufuncs.add, terms)
        if not self.bounds_error and self.fill_value is not None:
            result = where(widened(is_inside, like), result, self.fill_value).astype(result.dtype)
        is_unknown = functools.reduce(ufuncs.logical_or, (x != x for _, x in pairs))
        return where(widened(is_unknown, like), math.nan, result)


@device_version
def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> NDArray:
    """A `RegularGridInterpolator`, called once."""
    if method not in METHODS:
        raise UnsupportedError(f"method={method!r}")
    values = as_operand(values, common_backend((values, xi, *points)))
    result = RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)
    return (
        result[None]
        if isinstance(xi, tuple) and result.ndim == values.ndim - len(points)
        else result
    )


class interp1d(DeviceClass):
    """Interpolates `y` along `axis`, between the points `x`."""

    def __init__(
        self,
        x: Any,
        y: Any,
        kind: Any = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        x, y = as_operands((x, y))
        if kind not in KINDS or x.size < (4 if kind in ("cubic", 3) else 2) or x.dtype.kind == "c":
            raise UnsupportedError(f"kind={kind!r} on {x.size} points of {x.dtype}")
        self.axis = as_axis(axis, y.ndim)
        if x.shape != (y.shape[self.axis],):
            raise ShapeError(
                f"x must be a vector as long as y's axis, unlike {x.shape} and {y.shape}"
            )
        if not assume_sorted:
            order = x.argsort(kind="stable")
            x, y = x[order], y.take(order, self.axis)
        elif copy:
            x, y = x.copy(), y.copy()
        self.x, self.y, self._kind = x, inexact(y), kind
        self.fill_value = fill_value
        if bounds_error and self._fills() is None:
            raise ArgumentError("give bounds_error or fill_value='extrapolate', not both")
        self.bounds_error = self._fills() is not None if bounds_error is None else bounds_error
        if kind in ("cubic", 3):
            if not ufuncs.isfinite(self.y).all() or not ufuncs.isfinite(x).all():
                raise UnsupportedError("a cubic through values that are not finite")
            self._spline = CubicSpline(x, moveaxis(self.y, self.axis, 0))

    @property
    def _backend(self) -> Backend:
        return self.y._storage.backend

    def _twin(self) -> Any:
        arguments = self.x, self.y, self._kind, self.axis, False, self.bounds_error, self.fill_value
        return self._twin_class()(*_on_host(arguments))

    def _fills(self) -> list[NDArray] | None:
        """The values below the range and above it, or None to extrapolate."""
        fill, shape = self.fill_value, moveaxis(self.y, self.axis, 0).shape[1:]
        if isinstance(fill, str) and fill == "extrapolate":
            return None
        both = fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
        return [
            broadcast_to(as_operand(each, self._backend), shape or (1,)).reshape(shape)
            for each in both
        ]

    def _inside(self, x: NDArray, y: NDArray) -> NDArray:
        knots, kind = inexact(self.x), self._kind
        if kind in ("cubic", 3):
            return self._spline(x)
        if kind in ("nearest", "nearest-up"):
            middles = knots[:-1] / 2 + knots[1:] / 2
            return at(y, middles.searchsorted(x, "left" if kind == "nearest" else "right"))
        if kind == "previous":
            return where(
                widened(x < knots[0], y), math.nan, at(y, knots.searchsorted(x, "right") - 1)
            )
        if kind == "next":
            return where(widened(x > knots[-1], y), math.nan, at(y, knots.searchsorted(x)))
        low = interval_of(knots, x)
        start, left, right = at(knots, low), at(y, low), at(y[1:], low)
        line = (right - left) / widened(at(knots[1:], low) - start, y) * widened(
            x - start, y
        ) + left
        line = where(widened(x == knots[-1], y), right, where(widened(x == start, y), left, line))
        return line if kind == "linear" else line.astype(np.result_type(line.dtype, FLOAT64))

    def __call__(self, x: Any) -> NDArray:
        """The values at `x`, whose axes take the place of `axis`."""
        x, y = inexact(as_operand(x, self._backend)), moveaxis(self.y, self.axis, 0)
        values = self._inside(x, y)
        if (fills := self._fills()) is not None:
            outside = x < self.x[0], x > self.x[-1]
            if self.bounds_error:
                require(
                    ~(outside[0] | outside[1]), "a value of x is outside the interpolation range"
                )
            for is_outside, fill in zip(outside, fills, strict=True):
                values = where(widened(is_outside, y), fill.astype(values.dtype), values)
        return placed(values, x.ndim, self.axis)
