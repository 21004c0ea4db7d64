"""Shapes and strides: how an array's elements lie in its storage. Strides are in bytes."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType
from ndarray.errors import ArgumentError, AxisError, DTypeError, ShapeError

Ints = tuple[int, ...]
MAX_RANK = 64
PACK_BYTES = 16  # the widest load or store of one thread, which must be aligned to its size
_numbers = itertools.count(1)


class Layout:
    """A shape, strides and a dtype. Get one from `layout_of`.

    Equal layouts are nearly always one object, which makes them quick keys. They compare by
    identity, so a second copy costs a cache miss and nothing more. A layout `is_regular` if it has
    several elements along every axis, and strides that shrink from each axis to the next.
    """

    __slots__ = (
        "_c_contiguous",
        "dtype",
        "is_record",
        "is_regular",
        "nbytes",
        "number",
        "shape",
        "size",
        "strides",
    )

    def __init__(self, shape: Ints, strides: Ints, dtype: DType) -> None:
        self.shape, self.strides, self.dtype = shape, strides, dtype
        self.number = next(_numbers)  # its own for good, to stand for it in a `Table`
        self._c_contiguous: bool | None = None
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        self.is_record = dtype.names is not None
        self.is_regular = (
            self.size > 1
            and strides[-1] != 0
            and 1 not in shape
            and (len(shape) == 1 or all(map(operator.gt, map(abs, strides), map(abs, strides[1:]))))
        )

    def is_dense(self, order: Iterable[int]) -> bool:
        """Whether the elements lie without gaps, with the axes in `order`, outermost first."""
        expected = self.dtype.itemsize
        for axis in reversed(tuple(order)):
            if self.shape[axis] != 1 and self.strides[axis] != expected:
                return self.size == 0
            expected *= self.shape[axis]
        return True

    @property
    def c_contiguous(self) -> bool:
        if self._c_contiguous is None:
            self._c_contiguous = self.is_dense(range(len(self.shape)))
        return self._c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return self.is_dense(reversed(range(len(self.shape))))


_layouts: Cache[tuple[Ints, Ints, DType], Layout] = Cache(1 << 16)
_find_layout = _layouts.get


def layout_of(shape: Ints, strides: Ints, dtype: DType) -> Layout:
    """The shared Layout with these parts."""
    key = shape, strides, dtype
    found = _find_layout(key)
    if found is None:
        found = Layout(shape, strides, dtype)
        if len(shape) > MAX_RANK:
            raise ShapeError(f"an array has at most {MAX_RANK} dimensions, not {len(shape)}")
        if (found.nbytes or math.prod(filter(None, shape)) * dtype.itemsize) >> 63:
            raise ShapeError(f"array is too big: shape {shape} of {dtype} needs over 2**63 bytes")
        _layouts.keep(key, found)
    return found


def dense(shape: Ints, dtype: DType, order: Sequence[int] | None = None) -> Layout:
    """The layout of a new array, with its axes in `order`, outermost first (by default C's)."""
    strides, stride = [0] * len(shape), dtype.itemsize
    if len(shape) == 1:
        return layout_of(shape, (stride,), dtype)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= shape[axis] or 1
    return layout_of(shape, tuple(strides), dtype)


def axis_order(order: str | None, rank: int, like: Layout | None = None) -> Sequence[int]:
    """The axes, outermost first, that one of NumPy's order letters asks of a copy of `like`."""
    letter = order.upper() if isinstance(order, str) else order or ("K" if like else "C")
    if letter not in (("C", "F", "A", "K") if like else ("C", "F")):
        allowed = "'C', 'F', 'A' or 'K'" if like else "'C' or 'F'"
        raise ArgumentError(f"order must be {allowed}, not {order!r}")
    if like and letter in "AK" and not like.c_contiguous:
        if letter == "K" and len(like.shape) != rank:
            return range(rank)
        if like.f_contiguous:
            letter = "F"
        elif letter == "K":
            return sorted(range(rank), key=lambda axis: -abs(like.strides[axis]))
    return range(rank)[::-1] if letter == "F" else range(rank)


def common_order(rank: int, operands: Sequence[Ints]) -> list[int]:
    """The axis order, outermost first, that NumPy gives the result of a ufunc.

    An axis moves inside another when every operand that moves along both has it inside.
    """
    inner_first: list[int] = []
    for axis in reversed(range(rank)):
        place = len(inner_first)
        for position in reversed(range(place)):
            other = inner_first[position]
            votes = [abs(s[axis]) < abs(s[other]) for s in operands if s[axis] and s[other]]
            if not all(votes):
                break
            if votes:
                place = position
        inner_first.insert(place, axis)
    return inner_first[::-1]


def joined_order(layouts: Sequence[Layout]) -> list[int]:
    """The axis order that NumPy gives a concatenation.

    This is `common_order` in a mirror: it works from the outside in, and zero strides count.
    """
    rank = len(layouts[0].shape)
    mirrored = [
        tuple(n != 1 and (1 << 64) - abs(s) for n, s in zip(each.shape, each.strides, strict=True))[
            ::-1
        ]
        for each in set(layouts)
    ]
    return [rank - 1 - axis for axis in reversed(common_order(rank, mirrored))]


def broadcast_shapes(shapes: Sequence[Ints]) -> Ints:
    """The shape to which all of `shapes` broadcast."""
    result: Ints = ()
    for shape in shapes:
        if shape == result or not result:
            result = shape
            continue
        rank = max(len(shape), len(result))
        pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (result, shape)), strict=True))
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            listed = " ".join(map(str, shapes))
            raise ShapeError(f"operands could not be broadcast together with shapes {listed}")
        result = tuple([b if a == 1 else a for a, b in pairs])
    return result


def broadcast_strides(layout: Layout, shape: Ints) -> Ints:
    """The strides with which `layout` fills `shape`: zero wherever it has one element."""
    if layout.shape == shape and 1 not in shape:
        return layout.strides
    extra = len(shape) - len(layout.shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(layout.shape, shape[extra:], strict=True)):
        raise ShapeError(f"could not broadcast an array from shape {layout.shape} to shape {shape}")
    moving = zip(layout.shape, layout.strides, strict=True)
    return (0,) * extra + tuple([0 if size == 1 else stride for size, stride in moving])


def merge_axes(
    shape: Sequence[int], operands: Sequence[Ints], axes: Iterable[int]
) -> tuple[list[int], list[int]]:
    """Join those neighbours in `axes` (innermost first) that every operand walks as one.

    Returns the joined sizes, and for each the axis whose strides it has.
    """
    sizes: list[int] = []
    leaders: list[int] = []
    for axis in axes:
        if sizes and all(s[axis] == s[leaders[-1]] * sizes[-1] for s in operands):
            sizes[-1] *= shape[axis]
        else:
            sizes.append(shape[axis])
            leaders.append(axis)
    return sizes, leaders


def reshaped(layout: Layout, shape: Ints) -> Layout | None:
    """The same elements in C order under a new shape, or None if that takes a copy."""
    if layout.size <= 1:
        return dense(shape, layout.dtype)
    moving = [axis for axis in reversed(range(len(layout.shape))) if layout.shape[axis] != 1]
    runs = zip(*merge_axes(layout.shape, [layout.strides], moving), strict=True)
    strides, left, stride = [], 1, layout.dtype.itemsize
    for size in reversed(shape):
        if left == 1 and size != 1:
            left, leader = next(runs)
            stride = layout.strides[leader]
        if left % size:
            return None
        strides.append(stride)
        left, stride = left // size, stride * size
    return layout_of(shape, tuple(strides[::-1]), layout.dtype)


def extent(shape: Sequence[int], strides: Sequence[int], dtype: DType) -> tuple[int, int]:
    """The range of bytes that a non-empty view spans, measured from its first element."""
    low, high = 0, dtype.itemsize
    for size, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return low, high


def array_at(
    address: int,
    shape: Ints,
    strides: Ints,
    typestr: str,
    keep: object = None,
    read_only: bool = False,
) -> np.ndarray:
    """A NumPy array that describes the memory at `address`, and keeps `keep` alive."""
    interface = {"shape": shape, "strides": strides, "typestr": typestr, "version": 3}
    interface["data"] = address, read_only
    return np.asarray(SimpleNamespace(__array_interface__=interface, keep=keep))


Footprint = tuple[Ints, Ints, DType]  # a shape, strides and a dtype
_overlaps: Cache[tuple[Footprint, Footprint, int], bool] = Cache(1 << 12)


def overlap(first: Footprint, second: Footprint, distance: int) -> bool:
    """Whether two non-empty views, the second starting `distance` bytes on, may share a byte."""
    key = first, second, distance
    found = _overlaps.get(key)
    if found is not None:
        return found
    low, high = extent(*first)
    other_low, other_high = extent(*second)
    if other_low + distance >= high or other_high + distance <= low:
        return _overlaps.keep(key, False)
    # The ranges interleave. NumPy solves that exactly, and never reads the memory.
    a, b = (
        array_at((1 << 62) + start, shape, strides, f"|V{dtype.itemsize}")
        for (shape, strides, dtype), start in ((first, 0), (second, distance))
    )
    return _overlaps.keep(key, np.may_share_memory(a, b, max_work=1000))  # type: ignore[arg-type]


def overlaps_itself(layout: Layout) -> bool:
    """Whether two indices may name one element: if so, they first differ along some axis."""
    shape, strides, dtype = layout.shape, layout.strides, layout.dtype
    return layout.size > 1 and any(
        overlap(
            (shape[axis + 1 :], strides[axis + 1 :], dtype),
            ((length - 1, *shape[axis + 1 :]), strides[axis:], dtype),
            strides[axis],
        )
        for axis, length in enumerate(shape)
        if length > 1
    )


def as_ints(value: Any, what: str) -> Ints:
    """An integer, or a sequence of them, as a tuple."""
    try:
        if isinstance(value, tuple | list) or getattr(
            value, "ndim", not hasattr(value, "__index__")
        ):
            return tuple(map(operator.index, value))
        return (operator.index(value),)
    except TypeError:
        raise DTypeError(
            f"{what} must be an integer or a sequence of them, not {value!r}"
        ) from None


def as_shape(value: Any) -> Ints:
    """A user's shape as a tuple."""
    shape = as_ints(value, "a shape")
    if shape and min(shape) < 0:
        raise ShapeError(f"negative dimensions are not allowed, and the shape is {shape}")
    return shape


def as_axis(axis: Any, rank: int, name: str | None = None) -> int:
    """A user's axis, counted from the front. `name` starts the error if it is out of range."""
    if not hasattr(axis, "__index__"):
        raise DTypeError(f"an axis must be an integer, not {axis!r}")
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise AxisError(axis, rank, name)
    return int(axis % rank)


def as_axes(axes: Any, rank: int, name: str | None = None) -> Ints:
    """A user's axis or axes, counted from the front; all of them for None."""
    if axes is None:
        return tuple(range(rank))
    found = tuple([as_axis(axis, rank, name) for axis in as_ints(axes, "axis")])
    if len(set(found)) < len(found):
        raise ArgumentError(f"an axis is repeated in {axes}")
    return found
