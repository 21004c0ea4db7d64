"""A storage as a grid of elements, and its views as boxes in that grid."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray._fusion.rewrites.draft import Window

Box = tuple[range, ...]  # never empty, and with steps of 1
STILL = -1


def whole(shape: Ints) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> Ints:
    return tuple(map(len, box))


def size_of(box: Box) -> int:
    return math.prod(map(len, box))


def common(a: Box, b: Box) -> Box | None:
    box = tuple(
        [range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True)]
    )
    return box if all(box) else None


def without(boxes: Iterable[Box], hole: Box) -> Iterator[Box]:
    """Boxes that cover what these do outside the hole. Inner axes stay as long as they can."""
    for box in boxes:
        shared = common(box, hole)
        if shared is None:
            yield box
            continue
        for axis, (own, inner) in enumerate(zip(box, shared, strict=True)):
            for rest in filter(None, (range(own.start, inner.start), range(inner.stop, own.stop))):
                yield (*shared[:axis], rest, *box[axis + 1 :])


class Placement(NamedTuple):
    """How a window walks a grid: each axis takes steps along one of the grid's, or is STILL.

    `origin` has the coordinates at which its indices are zero. They may be outside the grid.
    """

    origin: Ints
    axes: Ints
    steps: Ints

    def image(self, box: Box) -> Box:
        """The least box in the grid that holds these elements of the window."""
        image = [range(at, at + 1) for at in self.origin]
        for axis, step, indices in zip(self.axes, self.steps, box, strict=True):
            if axis != STILL:
                low, high = sorted(self.origin[axis] + step * n for n in (indices[0], indices[-1]))
                image[axis] = range(low, high + 1)
        return tuple(image)

    def preimage(self, region: Box, within: Box) -> Box | None:
        """Those elements `within` the window that lie in a region of the grid."""
        if common(self.image(within), region) is None:
            return None
        box = list(within)
        for own, (axis, step) in enumerate(zip(self.axes, self.steps, strict=True)):
            if axis != STILL:
                ends = region[axis][0], region[axis][-1]
                first, last = (end - self.origin[axis] for end in ends[:: 1 if step > 0 else -1])
                box[own] = range(-(-first // step), last // step + 1)
        return common(tuple(box), within)

    def fills(self, shape: Ints) -> bool:
        """Whether a window of this shape visits each element of its image once."""
        return all(abs(step) == 1 for step, n in zip(self.steps, shape, strict=True) if n > 1)


class Grid(NamedTuple):
    """Elements without gaps from the byte `start`, with the outermost axis first."""

    start: int
    shape: Ints
    strides: Ints
    dtype: DType

    @classmethod
    def of(cls, start: int, nbytes: int, strides: Ints, dtype: DType) -> Grid | None:
        """The grid that has an axis for each of a view's strides, if they nest."""
        own = sorted({*map(abs, strides), dtype.itemsize} - {0}, reverse=True)
        pairs = list(pairwise([nbytes, *own]))
        if any(outer % inner for outer, inner in pairs) or own[-1] != dtype.itemsize:
            return None
        return cls(start, tuple([outer // inner for outer, inner in pairs]), tuple(own), dtype)

    def window(self, slot: int, box: Box) -> Window:
        steps = zip(box, self.strides, strict=True)
        offset = self.start + sum(indices.start * stride for indices, stride in steps)
        return Window(slot, offset, self.strides, self.dtype)

    def place(self, window: Window, within: Box) -> Placement | None:
        """None unless those elements are in the grid, and each axis keeps to one of its own."""
        moves = list(zip(window.strides, within, strict=True))
        rest = window.offset - self.start + sum(stride * each.start for stride, each in moves)
        origin, axes, steps = [], [], []
        for stride in self.strides:
            origin.append(rest // stride)
            rest %= stride
        for stride, indices in moves:
            axis, step = STILL, 0
            if stride and len(indices) > 1:
                axis = next((n for n, own in enumerate(self.strides) if not stride % own), STILL)
                if axis == STILL or axis in axes:
                    return None
                step = stride // self.strides[axis]
                origin[axis] -= step * indices.start
            axes.append(axis)
            steps.append(step)
        placement = Placement(tuple(origin), tuple(axes), tuple(steps))
        image = placement.image(within)
        is_inside = common(image, whole(self.shape)) == image
        return placement if is_inside and not rest and window.dtype == self.dtype else None


def through(operand: Window, written: Placement, read: Placement) -> Window:
    """An operand of a write, as seen from a later read of some of the written elements."""
    along = [0] * len(written.origin)  # its strides on the grid's axes
    for axis, step, stride in zip(written.axes, written.steps, operand.strides, strict=True):
        if axis != STILL:
            along[axis] = stride * step
    moves = zip(read.origin, written.origin, along, strict=True)
    offset = operand.offset + sum((to - start) * stride for to, start, stride in moves)
    strides = [along[axis] * step for axis, step in zip(read.axes, read.steps, strict=True)]
    return operand._replace(offset=offset, strides=tuple(strides))
