"""Changing an array's shape and axes. These give views wherever NumPy's do."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from ndarray._base import layout as layouts
from ndarray._base.layout import Ints, as_axes, as_axis, as_ints, as_shape, axis_order, layout_of
from ndarray._core.array import READ_ONLY, NDArray, view_of
from ndarray._core.dispatch import functions, method, routine
from ndarray._core.recording.elementwise import converted
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray.errors import ArgumentError, DTypeError, ShapeError


@routine
def shape(a: Any) -> Ints:
    """The length of each axis."""
    return a.shape if type(a) is NDArray else np.shape(a)


@routine
def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


@routine
def size(a: Any, axis: Any = None) -> int:
    """The number of elements, in all or along `axis`."""
    lengths = shape(a)
    return math.prod(lengths[each] for each in as_axes(axis, len(lengths)))


def iterable(y: Any) -> bool:
    """Whether `y` can be iterated over."""
    return y.ndim > 0 if type(y) is NDArray else np.iterable(y)


def isfortran(a: Any) -> bool:
    """Whether the array is in Fortran order, and not in C order too."""
    return bool(a.flags.f_contiguous and not a.flags.c_contiguous)


def _pick_axes(a: NDArray, axes: Sequence[int]) -> NDArray:
    lengths, strides = (tuple([each[axis] for axis in axes]) for each in (a.shape, a.strides))
    return view_of(a, layout_of(lengths, strides, a.dtype))


@routine
@traced
def reshape(a: Any, /, shape: Any, order: str | None = "C", *, copy: bool | None = None) -> NDArray:
    """The same elements under a new shape, in which one length may be -1."""
    a, wanted = as_operand(a), as_ints(shape, "a shape")
    known = math.prod([n for n in wanted if n >= 0])
    unknown = sum([n < 0 for n in wanted])
    if unknown == 1 and known and a.size % known == 0:
        wanted = tuple([a.size // known if n < 0 else n for n in wanted])
    elif unknown or known != a.size:
        raise ShapeError(f"cannot reshape an array of size {a.size} into shape {wanted}")
    if order != "C":
        if order in ("K", "k"):
            raise ArgumentError("order 'K' is not allowed for reshaping")
        if axis_order(order or "C", 2, a._layout)[0]:
            return reshape(a.T, wanted[::-1], copy=copy).T
    layout = None if copy else layouts.reshaped(a._layout, wanted)
    if layout is None and copy is False:
        raise ArgumentError(f"strides {a.strides} cannot give the shape {wanted} without a copy")
    if layout is None:
        a, layout = converted(a, a.dtype, "C"), layouts.dense(wanted, a.dtype)
    return view_of(a, layout)


def _flat(a: NDArray, order: str | None, copy: bool) -> NDArray:
    axes = axis_order(order or "C", a.ndim, a._layout)
    if order in ("K", "k") and not a._layout.c_contiguous:  # as a ufunc would walk it
        axes = layouts.common_order(a.ndim, [layouts.broadcast_strides(a._layout, a.shape)])
    ordered = _pick_axes(a, axes)
    return reshape(ordered, -1 if a.size else 0, copy=copy or not ordered._layout.c_contiguous)


@routine
@traced
def ravel(a: Any, order: str | None = "C") -> NDArray:
    """The elements as a contiguous vector; a view if possible."""
    return _flat(as_operand(a), order, copy=False)


@method("flatten")
@traced
def _flatten(self: NDArray, order: str | None = "C") -> NDArray:
    return _flat(self, order, copy=True)


@routine
@traced
def transpose(a: Any, axes: Any = None) -> NDArray:
    """The view with the axes in a new order, by default reversed."""
    a = as_operand(a)
    if axes is None:
        return a.T
    if len(as_ints(axes, "axes")) != a.ndim:
        raise ShapeError(f"the axes {axes} do not match an array of shape {a.shape}")
    return _pick_axes(a, as_axes(axes, a.ndim))


permute_dims = transpose


@routine
def matrix_transpose(x: Any, /) -> NDArray:
    """The view with the last two axes swapped."""
    if ndim(x) < 2:
        raise ShapeError(f"a matrix transpose needs two axes, and the shape is {shape(x)}")
    return swapaxes(x, -1, -2)


@routine
@traced
def swapaxes(a: Any, axis1: int, axis2: int) -> NDArray:
    """The view with two axes swapped."""
    a = as_operand(a)
    first, second = as_axis(axis1, a.ndim, "axis1"), as_axis(axis2, a.ndim, "axis2")
    return _pick_axes(a, [{first: second, second: first}.get(n, n) for n in range(a.ndim)])


@routine
def moveaxis(a: Any, source: Any, destination: Any) -> NDArray:
    """The view with some axes in new places, and the others in their old order."""
    a = as_operand(a)
    old, new = as_axes(source, a.ndim, "source"), as_axes(destination, a.ndim, "destination")
    if len(old) != len(new):
        raise ArgumentError(f"the source {source} and destination {destination} differ in length")
    moved, rest = dict(zip(new, old, strict=True)), (n for n in range(a.ndim) if n not in old)
    return _pick_axes(a, [moved[n] if n in moved else next(rest) for n in range(a.ndim)])


@routine
def rollaxis(a: Any, axis: int, start: int = 0) -> NDArray:
    """The view with `axis` moved to just before the one now at `start`."""
    a = as_operand(a)
    axis = as_axis(axis, a.ndim)
    start = start if start == a.ndim else as_axis(start, a.ndim)
    return moveaxis(a, axis, start - (start > axis))


@routine
@traced
def squeeze(a: Any, axis: Any = None) -> NDArray:
    """The view without the given axes of length 1, or without all such axes."""
    a = as_operand(a)
    if not a.ndim and not isinstance(axis, tuple) and axis in (0, -1):  # NumPy lets these pass
        axis = None
    gone = [n for n in as_axes(axis, a.ndim) if axis is not None or a.shape[n] == 1]
    if any(a.shape[n] != 1 for n in gone):
        raise ShapeError(f"cannot squeeze axis {axis} of shape {a.shape}: its length is not 1")
    return _pick_axes(a, [n for n in range(a.ndim) if n not in gone])


@routine
@traced
def expand_dims(a: Any, axis: Any = 0) -> NDArray:
    """The view with new axes of length 1 at the given places."""
    a = as_operand(a)
    rank = a.ndim + len(as_ints(axis, "axis"))
    new = as_axes(axis, rank)
    return a[(*(None if n in new else slice(None) for n in range(rank)), ...)]


def _at_least(arrays: Sequence[Any], keys: list[Any]) -> Any:
    results = tuple(x[keys[x.ndim]] if x.ndim < len(keys) else x for x in as_operands(arrays))
    return results[0] if len(results) == 1 else results


@overload
def atleast_1d(array: Any, /) -> NDArray: ...
@overload
def atleast_1d(*arys: Any) -> Any: ...
@routine
def atleast_1d(*arys: Any) -> Any:
    """Each input with at least one axis."""
    return _at_least(arys, [None])


@overload
def atleast_2d(array: Any, /) -> NDArray: ...
@overload
def atleast_2d(*arys: Any) -> Any: ...
@routine
def atleast_2d(*arys: Any) -> Any:
    """Each input with at least two axes."""
    return _at_least(arys, [(None, None), None])


@overload
def atleast_3d(array: Any, /) -> NDArray: ...
@overload
def atleast_3d(*arys: Any) -> Any: ...
@routine
def atleast_3d(*arys: Any) -> Any:
    """Each input with at least three axes."""
    return _at_least(arys, [(None, None, None), (None, ..., None), (..., None)])


def broadcast_shapes(*args: Any) -> Ints:
    """The shape to which all the given shapes broadcast."""
    return layouts.broadcast_shapes([as_shape(each) for each in args])


@routine
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> NDArray:
    """A read-only view that repeats `array` to fill `shape`."""
    array, shape = as_operand(array), as_shape(shape)
    layout = layout_of(shape, layouts.broadcast_strides(array._layout, shape), array.dtype)
    return view_of(array, layout, flags=READ_ONLY)


@routine
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    """Views of the inputs, all of one shape. Strings, dates and objects stay NumPy's.

    A view that repeats elements is read-only, since threads would race to write it.
    """
    backend, arrays = common_backend(args), list[Any]()
    for x in args:
        try:
            arrays.append(as_operand(x, backend))
        except DTypeError:
            if isinstance(x, np.ndarray) and hasattr(x, "mask"):
                raise
            arrays.append(np.asarray(x))
    common = layouts.broadcast_shapes([x.shape for x in arrays])
    return tuple(x if x.shape == common else np.broadcast_to(x, common) for x in arrays)


@routine
def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether two arrays broadcast together, and are then equal."""
    a, b = as_operands((a1, a2))
    try:
        layouts.broadcast_shapes([a.shape, b.shape])
    except ShapeError:
        return False
    return bool((a == b).all())


@routine
@traced
def flip(m: Any, axis: Any = None) -> NDArray:
    """The view with the given axes, or all of them, reversed."""
    m = as_operand(m)
    axes = as_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if n in axes else 1) for n in range(m.ndim))]


@routine
def fliplr(m: Any) -> NDArray:
    """The view with the second axis reversed."""
    return flip(m, 1)


@routine
def flipud(m: Any) -> NDArray:
    """The view with the first axis reversed."""
    return flip(m, 0)


@routine
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> NDArray:
    """The view turned `k` quarter turns, from the first of `axes` towards the second."""
    m = as_operand(m)
    plane = as_axes(tuple(axes), m.ndim)
    if len(plane) != 2:
        raise ArgumentError(f"a rotation needs two axes, not {axes}")
    turns = int(k) % 4
    flipped = flip(m, [(), plane[1], plane, plane[0]][turns])
    return swapaxes(flipped, *plane) if turns % 2 else flipped


@routine
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray:
    """A read-only view of a diagonal of two axes, which becomes the last axis."""
    a = as_operand(a)
    plane = as_axis(axis1, a.ndim, "axis1"), as_axis(axis2, a.ndim, "axis2")
    a = moveaxis(a, plane, (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    lengths, strides = (*a.shape[:-2], min(a.shape[-2:])), (*a.strides[:-2], sum(a.strides[-2:]))
    return view_of(a, layout_of(lengths, strides, a.dtype), flags=READ_ONLY)


@routine
def shares_memory(a: Any, b: Any, /, max_work: Any = None) -> bool:
    """Whether two arrays have a byte in common.

    It is exact unless the strides make the question very hard, and then it says yes.
    `may_share_memory` is the same function.
    """
    if type(a) is not NDArray or type(b) is not NDArray or not (a.size and b.size):
        return False
    distance = a._storage.distance_to(b._storage)
    first, second = ((x.shape, x.strides, x.dtype) for x in (a, b))
    return distance is not None and layouts.overlap(first, second, distance + b._offset - a._offset)


may_share_memory = functions["may_share_memory"] = shares_memory


class broadcast:
    """The shape to which some arrays broadcast, and an iterator over tuples of their elements."""

    def __init__(self, *arrays: Any) -> None:
        self._arrays, self.numiter = arrays, len(arrays)
        self.shape = broadcast_shapes(*map(np.shape, arrays))
        self.size, self.ndim, self.nd = math.prod(self.shape), len(self.shape), len(self.shape)
        self.reset()

    def reset(self) -> None:
        """Go back to the first elements."""
        self.index = 0
        self.__dict__.pop("iters", None)

    @functools.cached_property
    def iters(self) -> tuple[Any, ...]:
        """The `flat` of each array, broadcast."""
        return tuple(x.flat for x in broadcast_arrays(*self._arrays))

    def __iter__(self) -> broadcast:
        return self

    def __next__(self) -> tuple[NDArray, ...]:
        if self.index == self.size:
            raise StopIteration
        self.index += 1
        return tuple(map(next, self.iters))
