"""Views with strides of the caller's choosing, which may visit an element more than once."""

from __future__ import annotations

from typing import Any

from ndarray._base.layout import (
    as_axis,
    as_ints,
    as_shape,
    dense,
    extent,
    layout_of,
    overlaps_itself,
)
from ndarray._core.array import READ_ONLY, NDArray, view_of
from ndarray._core.transfers import as_operand
from ndarray.errors import ArgumentError, ShapeError


def _require_inside(view: NDArray) -> None:
    base, shape, strides = view.base, view.shape, view.strides
    assert base is not None
    if any(n > 1 and stride % view.itemsize for n, stride in zip(shape, strides, strict=True)):
        raise ArgumentError(
            f"the strides {strides} would misalign elements of {view.itemsize} bytes; "
            "strides count bytes"
        )
    first, end = extent(base.shape, base.strides, base.dtype) if base.size else (0, 0)
    start = view._offset - base._offset - first
    low, high = (start + each for each in extent(shape, strides, view.dtype))
    if low < 0 or high > end - first:
        raise ArgumentError(
            f"the shape {shape} and strides {strides} reach from byte {low} to byte {high}, "
            f"outside the {end - first} bytes of the array's memory"
        )


def as_strided(
    x: Any,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: bool | None = None,
) -> NDArray:
    """A view from the first element of `x`, with strides in bytes. Bounds are always checked.

    A view that overlaps itself is read-only, and one beyond the array's memory is a ValueError.
    """
    x = as_operand(x)
    shape = x.shape if shape is None else as_shape(shape)
    if strides is None:  # as in NumPy, an array in C order stays so under the new shape
        strides = dense(shape, x.dtype).strides if x._layout.c_contiguous else x.strides
    strides = as_ints(strides, "strides")
    if len(strides) != len(shape):
        raise ShapeError(f"the shape {shape} and the strides {strides} differ in length")
    layout = layout_of(shape, strides, x.dtype) if 0 not in shape else dense(shape, x.dtype)
    view = view_of(x, layout, flags=0 if writeable else READ_ONLY)
    if view.size:
        _require_inside(view)
        if overlaps_itself(layout):
            view._flags |= READ_ONLY  # threads that write one element would race
            if view._storage.buffer is None:  # or the planner might recompute it for each visit
                view._storage.backend.flush(view._storage)
    return view


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> NDArray:
    """A view of every window of this shape, whose axes come after those of `x`.

    Windows that overlap are read-only, even with `writeable`.
    """
    x, window = as_operand(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(n, x.ndim) for n in as_ints(axis, "axis")]
    if len(window) != len(axes):
        raise ShapeError(f"the window {window} needs one length for each of the axes {tuple(axes)}")
    counts = list(x.shape)
    for each, length in zip(axes, window, strict=True):
        if length > counts[each]:
            raise ShapeError(f"the window {window} is larger than the shape {x.shape}")
        counts[each] -= length - 1
    strides = *x.strides, *(x.strides[each] for each in axes)
    return as_strided(x, (*counts, *window), strides, writeable=writeable)
