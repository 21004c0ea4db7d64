"""Keeps `x[mask]` as all of `x` and the mask, for as long as nothing needs its length.

Elementwise work on such selections by one mask is done on all the elements. Assigning the result
under that mask is then a `where`, and a sum of it a sum with `where=`, so the host never waits.
Anything else asks for the array's layout, which counts the mask and gathers the elements.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._base.counters import side_effects
from ndarray._base.dtypes import BOOL, DType
from ndarray._base.layout import Layout, dense, overlaps_itself
from ndarray._base.settings import ever_set, settings
from ndarray._core.array import SCALAR, NDArray, new_array
from ndarray._core.dispatch import method, methods
from ndarray._core.recording.elementwise import apply, binary, converted
from ndarray._core.recording.inference import DEFAULTS, Options
from ndarray._core.recording.snapshots import Snapshot
from ndarray._core.transfers import common_backend
from ndarray._ir.instructions import Backend
from ndarray._ir.operations import WHERE, Operation
from ndarray._numpy.indexing.masks import assign_chosen, chosen, was_counted
from ndarray.errors import ShapeError

# On each device: how many selections may be uncounted, and the share of its memory that they hold.
MAX_UNCOUNTED, MEMORY_SHARE = 16, 1 / 32
_KINDS_THAT_HOLD = {bool: "biufc", int: "iufc", float: "fc"}
_SCALARS = type(None), int, float, complex, np.generic


class Masked:
    """`values()[mask]`. Use the arrays only under the back end's lock.

    A `source` that is no snapshot belongs to this selection alone.
    """

    __slots__ = ("mask", "nbytes", "row_shape", "source")

    def __init__(self, mask: Snapshot, source: Snapshot | NDArray) -> None:
        self.mask, self.source = mask, source
        layout = self.values()._known_layout
        self.row_shape, self.nbytes = layout.shape[self.mask.rank :], layout.nbytes

    def values(self) -> NDArray:
        return self.source.array if isinstance(self.source, Snapshot) else self.source

    @property
    def spread_mask(self) -> NDArray:
        """The mask, with axes added so that it broadcasts against the values."""
        mask = self.mask.array
        return mask[(..., *[None] * len(self.row_shape))] if self.row_shape else mask

    def is_like(self, other: Masked) -> bool:
        is_same_mask = other.mask is self.mask or self.mask.holds(other.mask.array)
        return is_same_mask and len(other.row_shape) == len(self.row_shape)


def _allowance(backend: Backend) -> float:
    """The bytes that may be uncounted now. A graph would count once, and replay with that count."""
    is_eager = ever_set and (not settings().fusion or backend.capture())
    return 0 if is_eager else backend.capacity * MEMORY_SHARE


@functools.lru_cache(1 << 8)
def _no_rows(whole: Layout, rank: int) -> Layout:
    return dense((0, *whole.shape[rank:]), whole.dtype)


def _as_array(masked: Masked, backend: Backend) -> NDArray:
    """The selection. Older ones are counted to make room for it, and it too if it is too large."""
    array = new_array(backend, _no_rows(masked.values()._known_layout, masked.mask.rank))
    array._masked = masked
    side_effects[0] += 1
    waiting, excess = [], masked.nbytes - _allowance(backend)
    for reference in backend.uncounted:
        if (earlier := reference()) is not None and earlier._masked is not None:
            waiting.append(earlier)
            excess += earlier._masked.nbytes
    waiting.append(array)
    backend.uncounted = [weakref.ref(each) for each in waiting]
    while waiting and (excess > 0 or len(waiting) > MAX_UNCOUNTED):
        oldest = waiting.pop(0)
        excess -= oldest._masked.nbytes if oldest._masked else 0
        _count(oldest)
    return array


@method("count_masked")
def _count(array: NDArray) -> None:
    with array._known_storage.backend.lock:
        if masked := array._masked:
            result = chosen(masked.values(), masked.mask.array)
            array._known_storage, array._token = result._storage, result._token
            array._known_layout, array._masked = result._layout, None


def _leading_mask(array: NDArray, key: Any) -> NDArray | None:
    """The mask, if the key is only that, over the first axes of an array in C order."""
    layout = array._known_layout
    spare = len(layout.shape)
    if type(key) is tuple and 0 < len(key) <= spare and type(key[0]) is NDArray:
        for each in key[1:]:
            if not _is_everything(each):
                return None
        key, spare = key[0], spare + 1 - len(key)
    if type(key) is not NDArray:
        return None
    mask = key
    if mask._known_layout.dtype != BOOL or array._flags & SCALAR:
        return None
    shape = mask._layout.shape
    fits = 0 < len(shape) <= spare and shape == layout.shape[: len(shape)] and layout.size > 1
    is_near = mask._known_storage.backend is array._known_storage.backend
    return mask if fits and is_near and layout.c_contiguous else None


def _is_everything(item: Any) -> bool:
    return type(item) is slice and item.start is None and item.stop is None and item.step is None


def _read(array: NDArray, key: Any) -> NDArray:
    if array._known_layout.is_record:
        return methods["read_records"](array, key)
    mask = _leading_mask(array, key)
    return methods["read_indexed"](array, key) if mask is None else select(array, mask)


def _write(array: NDArray, key: Any, values: Any) -> None:
    mask, layout = _leading_mask(array, key), array._known_layout
    if layout.is_record:
        methods["write_records"](array, key, values)
        return
    if mask is not None:
        is_whole = len(mask._known_layout.shape) == len(layout.shape)
        if is_whole and layout.dtype.kind in _KINDS_THAT_HOLD.get(type(values), ""):
            apply(WHERE, (mask, values, array), array)
            return
        if assign(array, mask, values) or assign_chosen(array, mask, values):
            return
    methods["write_indexed"](array, key, values)


methods.update(read_selection=_read, write_selection=_write)


def select(array: NDArray, mask: NDArray) -> NDArray:
    """`array[mask]`, for a mask over its first axes."""
    storage, flags = array._storage, mask._storage
    backend = storage.backend
    if not backend.is_accelerator or storage.leases is not None or flags.leases is not None:
        return chosen(array, mask)
    if flags.memo is not None and was_counted(mask):
        return chosen(array, mask)
    if not 0 < array._known_layout.nbytes <= _allowance(backend):
        return chosen(array, mask)
    with backend.lock:
        return _as_array(Masked(Snapshot(mask), Snapshot(array)), backend)


@method("cast_masked")
def _cast(array: NDArray, dtype: DType) -> NDArray:
    backend = array._known_storage.backend
    with backend.lock:
        if masked := array._masked:
            return _as_array(Masked(masked.mask, converted(masked.values(), dtype)), backend)
    return converted(array, dtype)


@method("apply_masked")
def _apply(
    backend: Backend,
    operation: Operation,
    operands: Sequence[Any],
    out: NDArray | None,
    options: Options,
) -> NDArray | None:
    """As `apply`, with an uncounted operand; None if the lengths are needed.

    What can fail, and what a user wrote, must not see the elements that the mask leaves out.
    """
    if operation.can_fail or operation.source or options[2] != "K":
        return None
    with backend.lock:
        if out is not None and (out._flags or not out._masked):
            return None
        first, whole = _first_masked(operands), []
        if first is None:
            return None
        for operand in (*operands, out):
            masked = operand._masked if type(operand) is NDArray else None
            if masked is not None and first.is_like(masked):
                whole.append(masked.values())
            elif masked is None and _is_within_a_row(operand, len(first.row_shape)):
                whole.append(operand)
            else:
                return None
        target = None if out is None else converted(whole[-1], out.dtype)
        try:
            if len(operands) == 2 and options is DEFAULTS:
                values = binary(operation, whole[0], whole[1], target)
            else:
                values = apply(operation, whole[:-1], target, options)
        except ShapeError:
            return None  # it should name the shapes that the user has
        result = Masked(first.mask, values)
        if out is None:
            return _as_array(result, backend)
        out._masked = result
        return out


def _first_masked(operands: Sequence[Any]) -> Masked | None:
    for operand in operands:
        if type(operand) is NDArray and operand._masked is not None:
            return operand._masked
    return None


def _is_within_a_row(operand: Any, rank: int) -> bool:
    if type(operand) is NDArray:
        return operand.ndim <= rank
    return isinstance(operand, _SCALARS)


def look_up(table: NDArray, indices: NDArray) -> NDArray | None:
    """`table[indices]` for uncounted integers, unless they are better counted."""
    if not indices._masked or not table.ndim or not table.size or not table._layout.c_contiguous:
        return None
    backend = table._storage.backend
    with backend.lock:
        masked = indices._masked
        if not masked or masked.values().size * (table.nbytes // len(table)) > _allowance(backend):
            return None
        harmless = apply(WHERE, (masked.spread_mask, masked.values(), 0))
        return _as_array(Masked(masked.mask, table[harmless]), backend)


def assign(array: NDArray, mask: NDArray, values: Any) -> bool:
    """`array[mask] = values`, if they are an uncounted selection by that mask."""
    if type(values) is not NDArray or not values._masked:
        return False
    layout, source = array._layout, values
    if not layout.c_contiguous and overlaps_itself(layout):
        return False
    with common_backend((array, values)).lock:
        masked = source._masked
        if masked is None or not masked.mask.holds(mask):
            return False
        whole = masked.values()
        if whole._known_layout.shape != layout.shape:
            return False
        if whole._known_layout.dtype is not layout.dtype:
            whole = whole.astype(layout.dtype, copy=False)
        apply(WHERE, (masked.spread_mask, whole, array), array)
    return True


@method("unmask")
def _unmask(array: NDArray, axis: Any) -> tuple[NDArray, Any, Any]:
    """The array, axes and `where` with which to reduce an uncounted selection along its length."""
    with array._known_storage.backend.lock:
        masked = array._masked
        if not masked or not (axis is None or (type(axis) is int and axis in (0, -array.ndim))):
            return array, axis, True
        axes = None if axis is None else tuple(range(masked.mask.rank))
        return converted(masked.values(), array.dtype), axes, converted(masked.spread_mask, BOOL)
