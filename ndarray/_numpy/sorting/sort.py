"""Sorting, selection and search. Every sort is stable, and puts NaN last."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_axis, as_ints, axis_order, dense
from ndarray._core.array import NDArray
from ndarray._core.dispatch import method, routine
from ndarray._core.recording.elementwise import filled
from ndarray._core.recording.indirect import gather, search, slices_of
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray._ir.opaque import SELECT, SORT
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.shapes import broadcast_to, moveaxis
from ndarray.errors import ArgumentError, DTypeError, ShapeError

MAX_SELECTED, MIN_SELECTED_LENGTH = 8, 4097  # beyond these, sorting a row is quicker than searches


def _check(kind: Any, order: Any, stable: Any) -> None:
    if order is not None:
        raise ArgumentError("`order` is for structured dtypes, which are not supported")
    if kind is not None and stable is not None:
        raise ArgumentError("give `kind` or `stable`, not both")
    if kind is not None and (not isinstance(kind, str) or kind[:1].lower() not in tuple("qhms")):
        raise ArgumentError(
            f"kind must be 'quicksort', 'heapsort', 'mergesort' or 'stable', not {kind!r}"
        )


def _lines(a: Any, axis: int | None) -> tuple[NDArray, int]:
    """The array with the axis to sort last, and where that axis was."""
    a = as_operand(a)
    if axis is None:
        return a.reshape(a.size), 0
    axis = as_axis(axis, a.ndim)
    return (a if axis == a.ndim - 1 else moveaxis(a, axis, -1)), axis


def _restored(lines: NDArray, axis: int) -> NDArray:
    return lines if axis == lines.ndim - 1 else moveaxis(lines, -1, axis).copy()


def _laid_out_as(a: NDArray, lines: NDArray, axis: int) -> NDArray:
    """As `_restored`, but in the memory order of `a`, as NumPy sorts a copy of it."""
    if lines.ndim != a.ndim or a._layout.c_contiguous:
        return _restored(lines, axis)
    layout = dense(a.shape, a.dtype, axis_order("K", a.ndim, a._layout))
    result = moveaxis(lines, -1, axis)
    return result if result._layout is layout else filled(a._storage.backend, layout, result)


def _rows(a: NDArray) -> NDArray:
    return a.reshape(-1, a.shape[-1])


def _rearranged(lines: NDArray, order: NDArray) -> NDArray:
    """`take_along_axis` on the last axis, for indices that are known to be in range."""
    if not order.size:
        return empty_output(lines, order.shape)
    rows = arange(order.size // order.shape[-1], device=lines.device)[:, None]
    return gather(slices_of(_rows(lines), [0, 1], [rows, _rows(order)])).reshape(order.shape)


def _real_keys(key: NDArray, descending: bool) -> list[NDArray]:
    """Keys that give this one's order, the least significant first."""
    if key.dtype.kind != "c":
        return [key]
    real, imag = key.real, key.imag
    rank = ufuncs.isnan(real).astype(dtypes.UINT8) * 2 + ufuncs.isnan(imag)
    return [imag, real, ~rank if descending else rank]


def _order(keys: Sequence[NDArray], descending: bool) -> NDArray:
    """The order along the last axis by keys of one shape, the least significant first."""
    order = None
    for part in [part for each in keys for part in _real_keys(each, descending)]:
        key = part if order is None else _rearranged(part, order)
        payload, order = order, empty_output(key, dtype=dtypes.INT64)
        if key.size:
            record(
                SORT,
                _rows(key),
                None if payload is None else _rows(payload),
                None,
                _rows(order),
                descending=descending,
            )
    assert order is not None
    return order


@routine
@traced
def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> NDArray:
    """A copy sorted along an axis, or flattened and sorted.

    It is stable whatever the `kind`. With `descending`, NaNs still come last.
    """
    _check(kind, order, stable)
    a = as_operand(a)
    lines, axis = _lines(a, axis)
    if lines.dtype.kind == "c":
        return _laid_out_as(a, _rearranged(lines, _order([lines], bool(descending))), axis)
    result = empty_output(lines)
    if result.size:
        record(SORT, _rows(lines), None, _rows(result), None, descending=bool(descending))
    return _laid_out_as(a, result, axis)


@routine
@traced
def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> NDArray:
    """The indices that would sort along an axis, or sort the flattened array.

    It is stable whatever the `kind`. With `descending`, NaNs still come last.
    """
    _check(kind, order, stable)
    a = as_operand(a)
    lines, axis = _lines(a if a.ndim else a[None], axis)
    return _restored(_order([lines], bool(descending)), axis)


@routine
def lexsort(keys: Any, axis: int = -1) -> NDArray:
    """The indices that would sort by the last key, then by the one before, and so on."""
    keys = as_operands(keys)
    if not keys:
        raise DTypeError("lexsort needs at least one key")
    if len(shapes := {key.shape for key in keys}) > 1:
        raise ShapeError(f"the keys must have one shape, not {sorted(shapes)}")
    if not keys[0].ndim:
        return lexsort([key[None] for key in keys], axis)[0]
    axis = as_axis(axis, keys[0].ndim)
    return _restored(_order([_lines(key, axis)[0] for key in keys], False), axis)


def _check_partition(a: NDArray, kth: Any, axis: int | None, kind: str | None) -> None:
    if kind not in ("introselect", None):
        raise ArgumentError(f"kind must be 'introselect', not {kind!r}")
    if getattr(kth, "dtype", type(kth)) == np.bool_ or np.ndim(kth) > 1:
        raise ArgumentError(f"kth must be an integer or a vector of them, not {kth!r}")
    length = a.size if axis is None else a.shape[as_axis(axis, a.ndim)]
    for each in as_ints(kth.tolist() if type(kth) is NDArray else kth, "kth"):
        if a.size and not -length <= each < length:
            raise ArgumentError(f"kth {each} is out of bounds for an axis of size {length}")


@routine
def partition(
    a: Any,
    kth: Any,
    axis: int | None = -1,
    kind: str | None = "introselect",
    order: None = None,
    descending: bool | None = None,
) -> NDArray:
    """A copy with its `kth` element in sorted position. It is in fact sorted throughout."""
    a = as_operand(a)
    _check_partition(a, kth, axis, kind)
    return sort(a, axis, order=order, descending=descending)


@routine
def argpartition(
    a: Any,
    kth: Any,
    axis: int | None = -1,
    kind: str | None = "introselect",
    order: None = None,
    descending: bool | None = None,
) -> NDArray:
    """The indices that give `partition`."""
    a = as_operand(a)
    _check_partition(a if a.ndim else a[None], kth, axis, kind)
    return argsort(a, axis, order=order, descending=descending)


@routine
def top_k(
    a: Any, k: int, /, *, axis: int | None = -1, mode: str = "largest", sorted: bool = True
) -> tuple[NDArray, NDArray]:
    """The `k` largest or smallest elements along an axis and their indices, as from NumPy 2.6.

    They are always sorted, and equal ones keep their order. NaNs are taken last in either mode.
    """
    if mode not in ("largest", "smallest"):
        raise ArgumentError(f"mode must be 'largest' or 'smallest', not {mode!r}")
    lines, axis = _lines(a, axis)
    if not 0 <= operator.index(k) <= lines.shape[-1]:
        raise ShapeError(f"k is {k}, and it must be from 0 to the axis's length, {lines.shape[-1]}")
    order = _order([lines], mode == "largest")[..., :k].copy()
    return _restored(_rearranged(lines, order), axis), _restored(order, axis)


@method("sort")
def _sort(
    self: NDArray,
    axis: int = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> None:
    self[...] = sort(self, operator.index(axis), kind, order, stable=stable, descending=descending)


@method("partition")
def _partition(
    self: NDArray,
    kth: Any,
    axis: int = -1,
    kind: str | None = "introselect",
    order: None = None,
    descending: bool | None = None,
) -> None:
    self[...] = partition(self, kth, operator.index(axis), kind, order, descending)


def kth_smallest(rows: NDArray, ranks: NDArray) -> NDArray:
    """From each row of a real matrix, the elements that sorting would put at its row of `ranks`.

    One row of ranks serves for all. They must be in range.
    """
    ranks = broadcast_to(ranks, (rows.shape[0], ranks.shape[1]))
    if not ranks.size or ranks.shape[1] > MAX_SELECTED or rows.shape[1] < MIN_SELECTED_LENGTH:
        return _rearranged(sort(rows), ranks)
    result = empty_output(rows, ranks.shape)
    record(SELECT, rows, ranks, result)
    return result


@routine
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> NDArray:
    """Where each of `v` would go in a sorted vector: before its equals, or after for "right"."""
    if side not in ("left", "right"):
        raise ArgumentError(f"side must be 'left' or 'right', not {side!r}")
    backend = common_backend((a, v, sorter))
    a, v = as_operand(a, backend), as_operand(v, backend)
    if a.ndim != 1:
        raise ShapeError(f"searchsorted searches a vector, not an array of shape {a.shape}")
    if sorter is not None:
        sorter = as_operand(sorter, backend)
        if sorter.dtype.kind not in "iu" or sorter.ndim != 1:
            raise DTypeError(
                f"the sorter must be a vector of integers, not {sorter.shape} of {sorter.dtype}"
            )
        if sorter.shape != a.shape:
            raise ShapeError(f"the sorter has {sorter.size} elements, and the vector {a.size}")
        a = a[sorter]
    return search(a.astype(dtypes.promote(a.dtype, v.dtype), copy=False), v, side == "right")
