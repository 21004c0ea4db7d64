"""A storage's cotangent, which has the same size: reading, clearing and adding to its parts."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, cast

from ndarray._autodiff.rules.calling import Scaled
from ndarray._autodiff.saved import SMALL_SHARE, Saved
from ndarray._autodiff.windows import Window, array_over, ascending, real_dtype
from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import (
    PACK_BYTES,
    Ints,
    Layout,
    broadcast_strides,
    dense,
    layout_of,
    overlaps_itself,
)
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import converted, filled, positions
from ndarray._core.recording.indirect import Slices, gather, numbered, scatter
from ndarray._fusion.rewrites import boxes, draft
from ndarray._ir.instructions import Storage
from ndarray._ir.operations import OUTSIDE
from ndarray._numpy import ufuncs
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.scattering import update_slices
from ndarray._numpy.indexing.selections import Selection
from ndarray._numpy.shapes import broadcast_to

MAX_PEELED = 32  # parts of a window that overlaps itself; beyond that, indices are quicker


class Variable:
    """A storage that depends on an argument, until all of it is overwritten.

    `dtype` is that of its real parts.
    """

    __slots__ = ("backend", "dtype", "nbytes")

    def __init__(self, storage: Storage, dtype: DType) -> None:
        self.backend, self.nbytes = storage.backend, storage.nbytes
        self.dtype = cast(DType, real_dtype(dtype))


class Chosen(NamedTuple):
    """The elements at `start + within + numbers * unit`, where one below `least` chooses none.

    `within` is a layout of positions. It broadcasts against the numbers to `shape`.
    """

    shape: Ints
    dtype: DType
    start: int
    within: Layout
    numbers: Saved
    unit: int
    least: int = 0


Part = Window | Chosen


class Cotangent:
    """It starts as a view of another array, even a broadcast one, until a write needs a copy."""

    __slots__ = ("_factor", "_total", "_variable")

    def __init__(self, variable: Variable) -> None:
        self._variable = variable
        self._total: NDArray | None = None  # its C order is the variable's order in memory
        self._factor = 1.0  # by which it has yet to be multiplied

    def read(self, part: Part, may_broadcast: bool) -> Scaled:
        if not may_broadcast and self._total is not None and 0 in self._total.strides:
            self._total = converted(self._total, self._total.dtype, "C")
        if isinstance(part, Chosen):
            return Scaled(gather(self._elements(part), order="C"), self._factor)
        if not self._is_small(part):
            return Scaled(self._view(part), self._factor)
        if self._total is not None and _is_alone(self._total):
            self._scale()  # now, or a write that follows would have it stored both ways
        # A small view would cost a copy of everything at the next write.
        return Scaled(converted(self._view(part), part.dtype), self._factor)

    def write(self, part: Part, value: Any) -> None:
        self._own()
        if isinstance(part, Chosen):
            values = filled(self._variable.backend, dense((), part.dtype), value)
            scatter(self._elements(part), broadcast_to(values, part.shape))
        else:
            self._view(part)[...] = value

    def add(self, part: Part, term: Scaled) -> None:
        """The term has the part's dtype, and broadcasts to its shape."""
        if isinstance(part, Chosen):
            return self._add_at(part, term.product())
        (layout, shift, axes), value = ascending(part.layout), term.array
        if layout is part.layout and value.shape == layout.shape:
            return self._add(part, term)
        steps = broadcast_strides(value._layout, part.layout.shape)
        flipped = [axis for axis in axes if part.layout.strides[axis] < 0]
        offset = value._offset + sum((part.layout.shape[n] - 1) * steps[n] for n in flipped)
        strides = tuple([-steps[n] if n in flipped else steps[n] for n in axes])
        value = array_over(value._storage, layout_of(layout.shape, strides, value.dtype), offset)
        return self._add(Window(layout, part.offset + shift), Scaled(value, term.factor))

    def _add(self, window: Window, term: Scaled) -> None:
        """Both are in the order of memory."""
        backend, nbytes = self._variable.backend, self._variable.nbytes
        if window.fills(nbytes):
            if self._total is not None:
                term = Scaled(self._view(window), self._factor).plus(term)
            total, self._factor = term
            self._total = array_over(total._storage, total._layout, total._offset)
        elif _overlaps_itself(window.layout):
            self._add_overlapping(window, term)
        elif not self._is_small(window) and (grid := _grid_around(window, nbytes)):
            # The planner makes this a load under a condition, so a stencil's parts add up in one
            # kernel. Updates in place would take one each.
            padded = filled(backend, grid, 0)
            array_over(padded._storage, *window)[...] = term.array
            self._add(Window(grid, 0), Scaled(padded, term.factor))
        else:
            self._own()
            view = self._view(window)
            view += term.product()

    def _add_overlapping(self, window: Window, term: Scaled) -> None:
        (layout, offset), size = window, window.layout.dtype.itemsize
        shape, strides = layout.shape, layout.strides

        def without(axis: int) -> Layout:
            rest = [(*each[:axis], *each[axis + 1 :]) for each in (shape, strides)]
            return layout_of(rest[0], rest[1], layout.dtype)

        # The shortest axis is peeled off, or first one that is alone to blame.
        axis = min(range(len(shape)), key=lambda n: (_overlaps_itself(without(n)), shape[n]))
        if shape[axis] <= MAX_PEELED:
            for n in range(shape[axis]):
                part = Scaled(term.array[(*[slice(None)] * axis, n, ...)], term.factor)
                self._add(Window(without(axis), offset + n * strides[axis]), part)
        else:
            within = layout_of(shape, tuple([step // size for step in strides]), dtypes.POSITION)
            first = filled(self._variable.backend, dense((), dtypes.INT64), 0)
            elements = Chosen(shape, layout.dtype, offset // size, within, Saved(first), 0)
            self._add_at(elements, term.product())

    def _add_at(self, part: Chosen, value: NDArray) -> None:
        self._own()
        value, numbers = broadcast_to(value, part.shape), part.numbers.load()
        slices = self._rows(part, numbers)
        if slices is None:
            slices = self._elements(part)
        else:
            axes = sorted(range(value.ndim), key=lambda axis: part.within.shape[axis] > 1)
            value = value.transpose(axes).reshape(*slices.numbers.shape, *slices.layout.shape)
        update_slices(ufuncs.add, Selection(slices, 0, slices.numbers.size == 1), value)

    def _rows(self, part: Chosen, numbers: NDArray) -> Slices | None:
        """The part as whole rows that are apart, which add up more quickly than their elements."""
        within, size = part.within, part.dtype.itemsize
        is_row = within.size > 1 and within.c_contiguous and within.size <= part.unit
        if not is_row or within.size * numbers.size != dense(part.shape, part.dtype).size:
            return None
        flat = self._flat(part.dtype)
        span = (flat.size - part.start - within.size) // part.unit + 1
        start, row = flat._offset // size + part.start, dense((within.size,), part.dtype)
        return Slices(flat, row, start, part.unit, numbers.reshape(-1), span)

    def _elements(self, part: Chosen) -> Slices:
        numbers, within = part.numbers.load(), part.within
        places = positions(self._variable.backend, within.shape, within.strides)
        places = converted(places, dtypes.INT64) + part.start
        places = where(
            numbers < part.least, OUTSIDE, places + numbers.astype(dtypes.INT64) * part.unit
        )
        return numbered(self._flat(part.dtype), broadcast_to(places, part.shape))

    def _flat(self, dtype: DType) -> NDArray:
        return self._view(Window(dense((self._variable.nbytes // dtype.itemsize,), dtype), 0))

    def _view(self, window: Window) -> NDArray:
        total, layout = self._total, window.layout
        assert total is not None
        if not _is_plain(total):
            whole, shift, axes = ascending(layout)
            is_same = (whole.shape, whole.dtype, shift) == (total.shape, total.dtype, 0)
            if is_same and window.fills(self._variable.nbytes):
                steps = dict(zip(axes, total.strides, strict=True))
                strides = tuple([steps.get(axis, 0) for axis in range(len(layout.shape))])
                own = layout_of(layout.shape, strides, layout.dtype)
                return array_over(total._storage, own, total._offset)
            self._total = total = converted(total, total.dtype, "C")
        return array_over(total._storage, layout, total._offset + window.offset)

    def _is_small(self, window: Window) -> bool:
        return window.layout.nbytes * SMALL_SHARE < self._variable.nbytes

    def _scale(self) -> None:
        if self._total is not None:
            self._total, self._factor = Scaled(self._total, self._factor).product(), 1.0

    def _own(self) -> None:
        """Make the total an array that may be written."""
        self._scale()
        total, variable = self._total, self._variable
        if total is None:
            count = variable.nbytes // variable.dtype.itemsize
            self._total = filled(variable.backend, dense((count,), variable.dtype), 0)
        elif not (_is_plain(total) and _is_alone(total)):
            self._total = converted(total, total.dtype, "C")

    def result(self, layout: Layout) -> NDArray:
        """All of it, as an array that shares no memory."""
        self._own()
        return self._view(Window(layout, 0))


class Cotangents(dict[Variable, Cotangent]):
    """Those of a backward pass. A variable that has none has zeros."""

    def __missing__(self, variable: Variable) -> Cotangent:
        return self.setdefault(variable, Cotangent(variable))


def _is_plain(total: NDArray) -> bool:
    """Whether a view of the variable is the same view of it."""
    return total._layout.c_contiguous and not total._offset % PACK_BYTES


def _is_alone(total: NDArray) -> bool:
    return total._storage.has_one_array() and total._storage.nbytes == total.nbytes


_overlaps_itself = functools.lru_cache(1 << 12)(overlaps_itself)


@functools.lru_cache(1 << 12)
def _grid_around(window: Window, nbytes: int) -> Layout | None:
    """A layout for the whole storage, in which the window is a box."""
    layout = window.layout
    grid = boxes.Grid.of(0, nbytes, layout.strides, layout.dtype)
    own = draft.Window(0, window.offset, layout.strides, layout.dtype)
    if grid is None or grid.place(own, boxes.whole(layout.shape)) is None:
        return None
    return ascending(dense(grid.shape, layout.dtype)).layout
