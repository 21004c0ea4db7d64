"""Polynomials as vectors of coefficients, with the highest power first."""

from __future__ import annotations

import functools
from typing import Any, Literal, overload

import numpy as np

from ndarray._base import dtypes
from ndarray._base.counters import warn
from ndarray._core.array import NDArray
from ndarray._core.dispatch import Function, routine
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray._ir.instructions import Backend
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, empty_like, eye, zeros_like
from ndarray._numpy.data_types import finfo
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.functions import flatnonzero
from ndarray._numpy.joining import concatenate
from ndarray._numpy.products.convolution import convolve
from ndarray._numpy.shapes import atleast_1d, broadcast_to
from ndarray._numpy.sorting.sort import sort
from ndarray.errors import ArgumentError, DTypeError, IndexingError, ShapeError


def _keeping_poly1d(function: Function) -> Function:
    """A `poly1d` lives on the host. Among the operands, it makes NumPy's function give another."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        given = [*args, *options.values()]
        if function.__name__ == "polyval":  # only as `x` does it change the result's type
            given = [options.get("x", *args[1:2])]
        if not any(isinstance(each, np.poly1d) for each in given):
            return function(*args, **options)
        hosted = [np.asarray(x) if type(x) is NDArray else x for x in (*args, *options.values())]
        named = dict(zip(options, hosted[len(args) :], strict=True))
        return getattr(np, function.__name__)(*hosted[: len(args)], **named)

    return call  # type: ignore[return-value]


def _order(m: Any, what: str) -> int:
    if int(m) < 0:
        raise ArgumentError(f"the {what} must not be negative, and it is {m}")
    return int(m)


def _countdown(start: int, like: NDArray) -> NDArray:
    return arange(start, 0, -1, device=like.device)


@routine
@_keeping_poly1d
def polyval(p: Any, x: Any) -> NDArray:
    """The polynomial's value at each element of `x`, by Horner's rule."""
    x = as_operand(x, common_backend((p, x)))
    # Coefficients from the host travel with the instructions, and need no upload.
    is_nested = isinstance(p, list | tuple) and any(type(each) is NDArray for each in p)
    p = (
        as_operand(p, x._storage.backend)
        if is_nested or type(p) is NDArray
        else dtypes.host_array(p)
    )
    result = zeros_like(x)
    for power in range(len(p)):
        result = result * x + p[power, ...]
    return result


@routine
@_keeping_poly1d
def polyder(p: Any, m: int = 1) -> NDArray:
    """The coefficients of the `m`-th derivative."""
    p = as_operand(p)
    for _ in range(_order(m, "order of a derivative")):
        p = p[:-1] * _countdown(len(p) - 1, p)
    return p


@routine
@_keeping_poly1d
def polyint(p: Any, m: int = 1, k: Any = None) -> NDArray:
    """The coefficients of the `m`-th integral, with the constants of integration `k`."""
    m = _order(m, "order of an integral")
    p, k = as_operands((p, 0.0 if k is None else k))
    k = atleast_1d(k)
    if len(k) == 1 and m > 1:
        k = broadcast_to(k.astype(dtypes.promote(k.dtype, dtypes.FLOAT64)), (m,))
    if len(k) < m:
        raise ShapeError(f"{m} integrations need one constant or {m}, not {len(k)}")
    for step in range(m):
        p = concatenate((p / _countdown(len(p), p), k[step : step + 1]))
    return p


def _aligned(a1: Any, a2: Any) -> list[NDArray]:
    """Both, with zeros in front of the shorter."""
    pair = [atleast_1d(each) for each in as_operands((a1, a2))]
    length = max(map(len, pair))
    return [
        p if len(p) == length else concatenate((zeros_like(p, shape=length - len(p)), p))
        for p in pair
    ]


@routine
@_keeping_poly1d
def polyadd(a1: Any, a2: Any) -> NDArray:
    """The coefficients of the sum of two polynomials."""
    return ufuncs.add(*_aligned(a1, a2))


@routine
@_keeping_poly1d
def polysub(a1: Any, a2: Any) -> NDArray:
    """The coefficients of the difference of two polynomials."""
    return ufuncs.subtract(*_aligned(a1, a2))


def _coefficients(p: Any, backend: Backend) -> NDArray:
    p = atleast_1d(as_operand(p, backend))
    if p.ndim != 1:
        raise ShapeError(f"a polynomial is a vector of coefficients, and this has shape {p.shape}")
    return p


def _stripped(p: NDArray, is_significant: NDArray) -> NDArray:
    """From the first significant coefficient or, if there is none, only the last."""
    places = where(is_significant, arange(len(p), device=p.device), len(p) - 1)
    return p[int(places.min()) :]


@routine
@_keeping_poly1d
def polymul(a1: Any, a2: Any) -> NDArray:
    """The coefficients of the product of two polynomials, whose leading zeros are dropped."""
    pair = [_coefficients(p, common_backend((a1, a2))) for p in (a1, a2)]
    left, right = (_stripped(p, p != 0) if p.size else zeros_like(p, shape=1) for p in pair)
    return convolve(left, right)


@routine
@_keeping_poly1d
def polydiv(u: Any, v: Any) -> tuple[NDArray, NDArray]:
    """The quotient and the remainder. As in NumPy, the latter's leading terms below 1e-8 go."""
    rest, divisor = (_coefficients(p, common_backend((u, v))) + 0.0 for p in (u, v))
    if not (rest.size and divisor.size):
        raise IndexingError("polydiv needs at least one coefficient of each polynomial")
    rest = rest.astype(dtypes.promote(rest.dtype, divisor.dtype), copy=False)
    steps, scale = len(rest) - len(divisor) + 1, 1.0 / divisor[0]
    quotient = zeros_like(rest, shape=max(steps, 1))
    for step in range(steps):
        quotient[step] = term = scale * rest[step]
        rest[step : step + len(divisor)] -= term * divisor
    return quotient, _stripped(rest, ~(abs(rest) <= 1e-8))


@routine
def poly(seq_of_zeros: Any) -> Any:
    """The monic polynomial with these roots, or the characteristic one of a square matrix."""
    given: Any = atleast_1d(as_operand(seq_of_zeros))
    if given.ndim == 2 and given.shape[0] == given.shape[1] != 0:
        given = np.linalg.eigvals(given)
    elif given.ndim != 1:
        raise ShapeError(f"poly takes a vector or a square matrix, not the shape {given.shape}")
    if not given.size:
        return 1.0
    given = given if given.dtype.char in "fFD" else given.astype(dtypes.FLOAT64)
    result = zeros_like(given, shape=len(given) + 1)
    result[0] = 1
    for done in range(len(given)):
        result[1 : done + 2] -= given[done] * result[: done + 1]
    if given.dtype.kind == "c" and (sort(given) == sort(given.conj())).all():
        return result.real.copy()
    return result


@routine
def roots(p: Any) -> NDArray:
    """The roots: the eigenvalues of the companion matrix. They are real if they all can be."""
    p = _coefficients(p, common_backend([p]))
    places = flatnonzero(p)
    if not places.size:
        return zeros_like(p, dtypes.FLOAT64, shape=0)
    first, last = int(places[0]), int(places[-1])
    found: Any = zeros_like(p, dtypes.FLOAT64, shape=0)
    if last > first:
        terms = p[first : last + 1] + 0.0
        companion = eye(last - first, k=-1, dtype=terms.dtype, device=p.device)
        companion[0] = -terms[1:] / terms[0]
        found = np.linalg.eigvals(companion)
        if found.dtype != terms.dtype and not found.imag.any():
            found = found.real
    return concatenate((found, zeros_like(found, shape=len(p) - 1 - last)))


def _powers(x: NDArray, count: int) -> NDArray:
    """A column for each power of `x`, down to the zeroth, in double precision."""
    columns = empty_like(x, dtypes.promote(x.dtype, dtypes.INT64), "F", shape=(len(x), count))
    power: Any = columns.dtype.type(1)
    for column in reversed(range(count)):
        columns[:, column] = power
        power = x * power
    return columns


@overload
def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: Literal[False] = False,
    w: Any = None,
    cov: Literal[False] = False,
) -> NDArray: ...
@overload
def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any: ...
@routine
def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    """The least-squares polynomial through the points; with `full` or `cov`, also its quality."""
    count = _order(deg, "degree") + 1
    x, y, *weights = (each + 0.0 for each in as_operands((x, y) if w is None else (x, y, w)))
    if x.ndim != 1 or not x.size or y.ndim > 2 or y.shape[:1] != x.shape:
        raise DTypeError(
            "x must be a vector with elements, and y a vector or matrix as long, "
            f"but their shapes are {x.shape} and {y.shape}"
        )
    rcond = len(x) * finfo(x.dtype).eps if rcond is None else rcond
    design, per_fit = _powers(x, count), (..., *[None] * (y.ndim - 1))
    for each in weights:
        if each.shape != x.shape:
            raise DTypeError(f"w must have the shape of x, {x.shape}, not {each.shape}")
        design *= each[:, None]
        y *= each[per_fit]
    # Columns of unit length condition the problem better.
    lengths = ufuncs.sqrt((design * design).sum(0))
    design /= lengths
    scaled, residuals, rank, singular_values = np.linalg.lstsq(design, y, rcond)
    coefficients = scaled / lengths[per_fit]
    if full:
        return coefficients, residuals, rank, singular_values, rcond
    # There are residuals only at full rank, and their shape is known without reading the device.
    if not residuals.size and rank != count:
        message = f"the fit is poorly conditioned: {count} coefficients, but rank {int(rank)}"
        warn(message, np.exceptions.RankWarning)
    if not cov:
        return coefficients
    covariance = (np.linalg.inv(design.T @ design) / (lengths[:, None] * lengths))[per_fit]
    if cov == "unscaled":
        return coefficients, covariance
    if len(x) <= count:
        raise ShapeError(f"scaling the covariance needs more than {count} points, not {len(x)}")
    return coefficients, covariance * (residuals / (len(x) - count))
