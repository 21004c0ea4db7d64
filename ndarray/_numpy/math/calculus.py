"""Differences, derivatives and integrals of sampled functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_axes, as_axis
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy.creation.arrays import empty_like
from ndarray._numpy.data_types import result_type
from ndarray._numpy.elementwise import diff, where
from ndarray._numpy.joining import along, concatenate
from ndarray._numpy.versions import UNWRAP_CASTS_FIRST
from ndarray.errors import ArgumentError, DTypeError, ShapeError

Three = tuple[Any, Any, Any]


def _on_axis(vector: NDArray, axis: int, rank: int) -> NDArray:
    return vector.reshape([vector.size if each == axis else 1 for each in range(rank)])


def _weighted(weights: Three, f: NDArray, axis: int, start: int, count: int) -> NDArray:
    """`count` weighted sums of three neighbours, of which the first begins at `start`."""
    first, second, third = (
        weight * f[along(axis, start + n, start + n + count)] for n, weight in enumerate(weights)
    )
    return first + second + third


def _one_sided(f: NDArray, axis: int, start: int, step: Any) -> NDArray:
    return diff(f[along(axis, start, start + 2)], axis=axis) / step


def _even_slopes(f: NDArray, axis: int, step: Any, edge_order: int) -> Three:
    """The derivative at the first sample, the inner ones and the last."""
    length = f.shape[axis]
    inner = (f[along(axis, 2, None)] - f[along(axis, None, -2)]) / (2.0 * step)
    if edge_order == 1:
        return _one_sided(f, axis, 0, step), inner, _one_sided(f, axis, length - 2, step)
    first = _weighted((-1.5 / step, 2.0 / step, -0.5 / step), f, axis, 0, 1)
    last = _weighted((0.5 / step, -2.0 / step, 1.5 / step), f, axis, length - 3, 1)
    return first, inner, last


def _uneven_slopes(f: NDArray, axis: int, steps: NDArray, edge_order: int) -> Three:
    """As `_even_slopes`, from the parabola through each three samples."""
    length, head, tail = f.shape[axis], along(axis, None, 1), along(axis, -1, None)
    back, ahead = steps[along(axis, None, -1)], steps[along(axis, 1, None)]
    span = back + ahead
    weights = -ahead / (back * span), (ahead - back) / (back * ahead), back / (ahead * span)
    inner = _weighted(weights, f, axis, 0, length - 2)
    if edge_order == 1:
        first = _one_sided(f, axis, 0, steps[head])
        return first, inner, _one_sided(f, axis, length - 2, steps[tail])

    def at_end(near: NDArray, far: NDArray) -> Three:
        span = near + far
        return (2.0 * near + far) / (near * span), -span / (near * far), near / (far * span)

    first = _weighted(at_end(-back[head], -ahead[head]), f, axis, 0, 1)
    return first, inner, _weighted(at_end(ahead[tail], back[tail])[::-1], f, axis, length - 3, 1)


def _slopes(f: NDArray, axis: int, spacing: Any, edge_order: int) -> Three:
    if not np.ndim(spacing):
        return _even_slopes(f, axis, spacing, edge_order)
    places = as_operand(spacing, f._storage.backend)
    if places.shape != (f.shape[axis],):
        raise ShapeError(
            f"the spacing of axis {axis} must be a scalar or {f.shape[axis]} coordinates, "
            f"and its shape is {places.shape}"
        )
    steps = diff(places.astype(dtypes.FLOAT64) if places.dtype.kind in "iu" else places)
    # Equal steps take the simpler formula, in which a NaN spreads less. The device chooses.
    is_even = (steps == steps[:1]).all()
    even = _even_slopes(f, axis, steps[0, ...], edge_order)
    uneven = _uneven_slopes(f, axis, _on_axis(steps, axis, f.ndim), edge_order)
    first, inner, last = (where(is_even, *pair) for pair in zip(even, uneven, strict=True))
    return first, inner, last


@routine
@traced
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """The derivative along each axis by central differences, given steps or coordinates."""
    f = as_operand(f, common_backend((f, *varargs)))
    f = f.astype(dtypes.FLOAT64) if f.dtype.kind in "iu" else f
    axes, spacings = as_axes(axis, f.ndim), varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise DTypeError(f"gradient got {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ArgumentError(f"edge_order must be 1 or 2, not {edge_order!r}")
    results = []
    for each, spacing in zip(axes, spacings, strict=True):
        if f.shape[each] <= edge_order:
            raise ShapeError(
                f"a gradient with edge_order {edge_order} needs {edge_order + 1} samples, "
                f"and axis {each} of {f.shape} has fewer"
            )
        results.append(result := empty_like(f))
        first, inner, last = _slopes(f, each, spacing, edge_order)
        result[along(each, None, 1)] = first
        result[along(each, 1, -1)] = inner
        result[along(each, -1, None)] = last
    return results[0] if len(results) == 1 else tuple(results)


@routine
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> NDArray:
    """The integral along an axis by the trapezoidal rule, over coordinates `x` or steps `dx`."""
    backend = common_backend((y, x, dx))
    y = as_operand(y, backend)
    own = as_axis(axis, y.ndim)
    if x is not None:
        x = as_operand(x, backend)
        dx = _on_axis(diff(x), own, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    heights = y[along(own, 1, None)] + y[along(own, None, -1)]
    return (heights * dx / 2.0).sum(axis)


@routine
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> NDArray:
    """The differences of neighbours in the flattened array, between optional extra elements."""
    backend = common_backend((ary, to_end, to_begin))
    flat = as_operand(ary, backend).ravel()
    steps = flat[1:] - flat[:-1]
    parts = [as_operand(part, backend) for part in (to_begin, steps, to_end) if part is not None]
    return steps if len(parts) == 1 else concatenate(parts, None, dtype=flat.dtype)


@routine
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = math.tau) -> NDArray:
    """`p` with whole periods added, so that no step of `discont` or more exceeds half a period."""
    p = as_operand(p, common_backend((p, discont, period)))
    axis = as_axis(axis, p.ndim)
    dtype = result_type(p, period)
    if UNWRAP_CASTS_FIRST:
        if dtype.kind == "u":
            raise DTypeError(f"unwrap needs signs, and p and period have the common dtype {dtype}")
        p, period = (x.astype(dtype) if hasattr(x, "astype") else x for x in (p, period))
    steps = diff(p, axis=axis)
    is_whole = dtype.kind in "iu"
    half = period // 2 if is_whole else period / 2
    lowest = -half
    wrapped = (steps - lowest) % period + lowest
    # A step of exactly half a period keeps its direction.
    is_tie = (wrapped == lowest) & (steps > 0)
    wrapped = where(is_tie & (period % 2 == 0) if is_whole else is_tie, half, wrapped)
    is_small = abs(steps) < (period / 2 if discont is None else discont)
    result, rest = p.astype(dtype), along(axis, 1, None)
    result[rest] = p[rest] + where(is_small, 0, wrapped - steps).cumsum(axis)
    return result
