"""Choosing among cases, and applying a Python function to parts of an array."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_axis, as_ints
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy.creation.arrays import empty_like, zeros_like
from ndarray._numpy.data_types import result_type
from ndarray._numpy.elementwise import where
from ndarray._numpy.shapes import expand_dims, moveaxis
from ndarray.errors import ArgumentError, DTypeError, ShapeError


@routine
def select(condlist: Any, choicelist: Any, default: Any = 0) -> NDArray:
    """For each element, the choice that goes with the first condition that holds."""
    conditions, choices = list(condlist), [*choicelist, default]
    if not conditions or len(conditions) != len(choices) - 1:
        raise ArgumentError(
            f"select needs a choice for each of one or more conditions, and has {len(choices) - 1} "
            f"for {len(conditions)}"
        )
    backend = common_backend((*conditions, *choices))
    conditions = [as_operand(x, backend) for x in conditions]
    for number, condition in enumerate(conditions):
        if condition.dtype != dtypes.BOOL:
            raise DTypeError(f"condition {number} must be boolean, not {condition.dtype}")
    choices = [x if np.isscalar(x) else as_operand(x, backend) for x in choices]
    dtype = result_type(*choices)
    *choices, result = (as_operand(x, backend, dtype).astype(dtype, copy=False) for x in choices)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result.astype(dtype, "C", copy=False)


@routine
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> NDArray:
    """Each function or constant where its condition holds, and any extra one where none does."""
    is_single = np.isscalar(condlist) or getattr(condlist, "ndim", None) == 0
    backend = common_backend((x, *(condlist if type(condlist) in (list, tuple) else [condlist])))
    x = as_operand(x, backend)
    if is_single or (x.ndim and not (type(condlist[0]) is list or np.ndim(condlist[0]))):
        condlist = [condlist]
    masks = [as_operand(each, backend).astype(bool, copy=False) for each in condlist]
    if len(funclist) == len(masks) + 1:
        masks.append(~sum(masks[1:], masks[0]))
    elif len(funclist) != len(masks):
        raise ArgumentError(
            f"{len(masks)} conditions need {len(masks)} or {len(masks) + 1} functions, "
            f"not {len(funclist)}"
        )
    result = zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := x[mask]).size:  # the function need not be elementwise
            result[mask] = piece(chosen, *args, **kw)
    return result


def lanes(a: NDArray, axis: int) -> Iterator[tuple[tuple[int, ...], NDArray]]:
    """Each vector along an axis, as a view, with its index among the other axes."""
    rows = moveaxis(a, axis, -1)
    return ((index, rows[index]) for index in np.ndindex(rows.shape[:-1]))


@routine
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> NDArray:
    """`func1d` of each vector along `axis`, with the axes of its result in that place."""
    arr = as_operand(arr)
    axis, result = as_axis(axis, arr.ndim), None
    others = arr.shape[:axis] + arr.shape[axis + 1 :]
    for index, vector in lanes(arr, axis):
        value = as_operand(func1d(vector, *args, **kwargs), arr._storage.backend)
        if result is None:
            result = empty_like(value, shape=others + value.shape, device=arr.device)
        result[index] = value
    if result is None:
        raise ShapeError(f"the shape {arr.shape} has no vectors along axis {axis}")
    added = range(result.ndim - len(others))
    return moveaxis(result, [len(others) + n for n in added], [axis + n for n in added])


@routine
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> NDArray:
    """`func(a, axis)` for each of `axes` in turn, keeping the rank."""
    a = as_operand(a)
    for axis in [as_axis(each, a.ndim) for each in as_ints(axes, "axes")]:
        result = as_operand(func(a, axis), a._storage.backend)
        if a.ndim - result.ndim not in (0, 1):
            raise ShapeError(
                f"the function may drop one axis at most, and turned {a.shape} into {result.shape}"
            )
        a = result if result.ndim == a.ndim else expand_dims(result, axis)
    return a
