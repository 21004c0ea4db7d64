"""The keywords that NumPy's generalised ufuncs share, such as `axes`, `dtype` and `out`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, as_ints, axis_order
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operands
from ndarray._numpy.shapes import broadcast_to, moveaxis
from ndarray._numpy.ufuncs import as_output, deliver
from ndarray.errors import ArgumentError, AxisError, DTypeError, ShapeError


def call_product(
    name: str,
    compute: Callable[[NDArray, NDArray], NDArray],
    cores: Ints,
    x1: Any,
    x2: Any,
    out: Any,
    *,
    axes: Any = None,
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    signature: Any = None,
    casting: str = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> NDArray:
    """Call `compute`, which works on the last `cores` axes of its two operands and its result."""
    (a, b), out = as_operands((x1, x2)), as_output(out)
    if a.ndim < cores[0] or b.ndim < cores[1]:
        raise ShapeError(
            f"{name} needs at least {cores[0]} and {cores[1]} axes, "
            f"and the shapes are {a.shape} and {b.shape}"
        )
    if (axis is not None or keepdims) and name != "vecdot":
        raise DTypeError(f"{name} takes neither axis nor keepdims; use axes")
    if axis is not None and axes is not None:
        raise DTypeError("give axis or axes, not both")
    if keepdims:
        cores = 1, 1, 1
    if axis is not None:
        axes = [axis, axis, axis if keepdims else ()]
    last = [tuple(range(-count, 0)) for count in cores]
    places = last if axes is None else _places(name, axes, last, keepdims)
    letter = "K" if order is None else str(order).upper()
    if letter == "A":
        letter = "F" if a.flags.f_contiguous and b.flags.f_contiguous else "C"
    axis_order(letter, 0, a._layout)  # for its error

    dtype = _dtype(name, a, b, dtype, signature)
    for x in (a, b):
        dtypes.require_cast(x.dtype, dtype, casting, f"an operand of {name}")
    if axes is not None:
        a, b = moveaxis(a, places[0], last[0]), moveaxis(b, places[1], last[1])
    result = compute(a.astype(dtype, copy=False), b.astype(dtype, copy=False))
    if keepdims:
        result = result[..., None]
    if out is not None:
        target = moveaxis(out, places[2], last[2])
        if all(target.shape[n] == result.shape[n] for n in last[2]):
            result = broadcast_to(result, target.shape)  # the output may add to the stack
        deliver(result, target, casting)
        return out
    if places[2] != last[2]:
        result = moveaxis(result, last[2], places[2])
    return result.astype(dtype, letter, copy=False)


def _places(name: str, axes: Any, last: list[Ints], keepdims: bool) -> list[Ints]:
    """The core axes of the two operands and of the result."""
    if not isinstance(axes, list):
        raise DTypeError(f"axes must be a list, not {axes!r}")
    if len(axes) == 2 and (keepdims or not last[2]):
        axes = [*axes, last[2]]
    if len(axes) != 3:
        raise ArgumentError(f"axes needs an entry for both operands and the result, not {axes}")
    places = [as_ints(each, "an entry of axes") for each in axes]
    if (counts := list(map(len, last))) != list(map(len, places)):
        raise AxisError(f"{name} works on {counts} axes, which {axes} does not match")
    return places


def _dtype(name: str, a: NDArray, b: NDArray, dtype: Any, signature: Any) -> DType:
    if signature is not None:
        if dtype is not None:
            raise DTypeError("give dtype or signature, not both")
        named = signature.replace("->", "") if isinstance(signature, str) else signature
        found = {np.dtype(each) for each in named if each is not None}
        if len(named) != 3 or len(found) > 1:
            raise DTypeError(f"{name} takes and gives one dtype, which {signature!r} does not")
        dtype = found.pop() if found else None
    dtype = dtypes.promote(a.dtype, b.dtype) if dtype is None else dtypes.as_dtype(dtype)
    dtypes.require_arithmetic(dtype, name)
    return dtype
