"""Writes through indices that may repeat. No result depends on the order in which threads run."""

from __future__ import annotations

from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import broadcast_strides, dense, layout_of
from ndarray._core.array import READ_ONLY, NDArray, view_of
from ndarray._core.derivatives import needs_gradient
from ndarray._core.dispatch import method
from ndarray._core.recording.elementwise import apply, filled, positions
from ndarray._core.recording.indirect import Slices, gather, numbered, scatter, slices_of
from ndarray._core.recording.inference import loop_for
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.opaque import ADD_ROWS, SORT
from ndarray._ir.operations import ASSOCIATIVE, ATOMICS, OUTSIDE, UFUNCS, WHERE
from ndarray._numpy import ufuncs
from ndarray._numpy.indexing import fixed_point
from ndarray._numpy.indexing.selections import Selection, parse, resolve
from ndarray._numpy.math.cumulative import scanned
from ndarray._numpy.shapes import broadcast_to
from ndarray._numpy.ufuncs import Ufunc
from ndarray.errors import ArgumentError, DTypeError, ShapeError

CONTESTED_SHARE = 1 / 12  # slices for each byte of the cache, which must hold their last writers
MIN_ROW = 8  # elements of a slice, from which threads can share it
_WRAPPING = ("add", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor")


def aligned(selection: Selection, values: NDArray) -> NDArray:
    """`values` broadcast to the selection's shape, with the axes of the indices first."""
    shape, layout = selection.shape, values._layout
    extra = max(values.ndim - len(shape), 0)
    if extra and set(layout.shape[:extra]) == {1}:
        layout = layout_of(layout.shape[extra:], layout.strides[extra:], layout.dtype)
    try:
        strides = broadcast_strides(layout, shape)
    except ShapeError:
        raise ShapeError(
            f"values of shape {values.shape} cannot be broadcast to the indexed shape {shape}"
        ) from None
    first, end = selection.axis, selection.axis + selection.slices.numbers.ndim
    shape, strides = ((*x[first:end], *x[:first], *x[end:]) for x in (shape, strides))
    return view_of(values, layout_of(shape, strides, values.dtype))


def assign_slices(selection: Selection, values: NDArray) -> None:
    """As in NumPy, the last value for a slice wins."""
    slices, values = selection.slices, aligned(selection, values)
    numbers = slices.numbers
    # Equal values may all be written, unless each would then get the cotangent.
    are_equal = not any(values.strides[: numbers.ndim]) and not needs_gradient(values)
    if selection.is_distinct or not values.size or are_equal:
        return scatter(slices, values)
    if slices.span > CONTESTED_SHARE * numbers._storage.backend.cache_bytes:
        slices, values, heads = _grouped(slices, values)
        return scatter(_last_of_each(slices, heads), values)
    backend, dtype = numbers._storage.backend, dtypes.INT64 if numbers.size >> 31 else dtypes.INT32
    turns = positions(backend, numbers.shape, dense(numbers.shape, dtypes.POSITION).strides)
    winners = numbered(filled(backend, dense((slices.span,), dtype), 0), numbers)
    scatter(winners, turns, ATOMICS["maximum"])
    wins = gather(winners) == filled(backend, dense(numbers.shape, dtype), turns)
    return scatter(_only(slices, wins), values)


def _only(slices: Slices, wanted: NDArray) -> Slices:
    numbers = slices.numbers
    return slices._replace(numbers=apply(WHERE, (wanted, numbers, OUTSIDE)))


def _last_of_each(slices: Slices, heads: NDArray) -> Slices:
    return _only(slices, heads[1:])


def _keys(slices: Slices) -> NDArray:
    """A row to sort, in which zero stands for OUTSIDE."""
    dtype = dtypes.UINT64 if slices.span >> 32 else dtypes.UINT32
    return (slices.numbers + 1).astype(dtype, "C").reshape(1, -1)


def _grouped(slices: Slices, values: NDArray) -> tuple[Slices, NDArray, NDArray]:
    """The slices and their values sorted by number, stably, and where each run of one starts.

    That mask has one more element, for the end.
    """
    keys, count = _keys(slices), slices.numbers.size
    values = values.reshape(count, *slices.layout.shape)
    is_constant = not values.strides[0]
    payload = values.reshape(1, count) if values.size == count and not is_constant else None
    carried = (
        None
        if is_constant
        else empty_output(keys, dtype=dtypes.INT64 if payload is None else values.dtype)
    )
    ordered = empty_output(keys)
    record(SORT, keys, payload, ordered, carried, bits=slices.span.bit_length())
    if carried is not None:
        is_moved = payload is not None
        values = (
            carried.reshape(values.shape)
            if is_moved
            else gather(slices_of(values, [0], [carried[0]]))
        )
    ordered, heads = ordered[0], empty_output(keys, (count + 1,), dtypes.BOOL)
    heads[::count] = True
    ufuncs.not_equal(ordered[1:], ordered[:-1], heads[1:-1])
    return slices._replace(numbers=ordered.astype(dtypes.INT64) - 1), values, heads


@method("at")
@traced
def _at(ufunc: Ufunc, a: NDArray, key: Any, b: Any) -> None:
    if type(a) is not NDArray:
        raise DTypeError(f"{ufunc.__name__}.at updates an NDArray, not {type(a).__name__}")
    if (b is not None) + 1 != ufunc.nin:
        raise ArgumentError(f"{ufunc.__name__}.at takes {ufunc.nin - 1} operands after the indices")
    if a._flags & READ_ONLY:
        raise ArgumentError("the array to write to is read-only")
    operands = [] if b is None else [as_operand(b, common_backend((a, b)))]
    parsed = parse(a, key)
    if parsed.indices:
        selection = resolve(parsed, f"{ufunc.__name__}.at")
        update_slices(ufunc, selection, *(aligned(selection, x) for x in operands))
    else:
        ufunc(parsed.view, *operands, out=parsed.view, casting="unsafe")


def update_slices(ufunc: Ufunc, selection: Selection, *operands: NDArray) -> None:
    """Apply `ufunc` to a slice each time that it is chosen. An operand is `aligned` already."""
    slices, dtype = selection.slices, selection.slices.layout.dtype
    result = loop_for(ufunc._operation, [dtype, *(x.dtype for x in operands)], None, "unsafe")[-1]
    if selection.is_distinct or not slices.numbers.size or not slices.layout.size:
        return scatter(slices, ufunc(gather(slices), *operands))
    if not operands:
        unused = broadcast_to(
            slices.numbers.reshape(-1)[0], (slices.numbers.size, *slices.layout.shape)
        )
        return _update_in_rounds(lambda x, _: ufunc(x), slices, unused)
    (values,) = operands
    are_integers = dtype.kind in "iu" and values.dtype.kind in "biu"
    if ufunc is ufuncs.subtract and (are_integers or dtypes.kind(dtype) in "fc"):
        ufunc, values = (
            ufuncs.add,
            ufuncs.negative(values, dtype=result if not are_integers else dtype, casting="unsafe"),
        )
    if are_integers and ufunc.__name__ in _WRAPPING:
        result = dtype  # the lower bits do not depend on the higher
    if are_integers and result == dtype and dtype.itemsize >= 4 and ufunc.__name__ in ATOMICS:
        return scatter(slices, values, ATOMICS[ufunc.__name__])
    is_closed = result == dtype or dtypes.kind(result) == dtypes.kind(dtype) in "fc"
    if ufunc._operation not in ASSOCIATIVE or not is_closed:
        return _update_in_rounds(ufunc, slices, values)
    if ufunc is ufuncs.add and fixed_point.suits(slices, result):
        return fixed_point.add_at(slices, values.astype(result, copy=False))
    if ufunc is ufuncs.add and _are_float_rows(slices, values):
        return _add_rows(slices, values)
    slices, values, heads = _grouped(slices, values)
    wide = dtypes.widened(result)
    totals = scanned(ufunc._operation, values.astype(result, copy=False), 0, wide, heads[:-1])
    last = _last_of_each(slices, heads)
    return scatter(last, ufunc(gather(last), totals))


def _are_float_rows(slices: Slices, values: NDArray) -> bool:
    layout = slices.layout
    is_real = dtypes.kind(layout.dtype) == dtypes.kind(values.dtype) == "f"
    is_row = layout.size >= MIN_ROW and layout.c_contiguous
    return is_real and is_row and values._storage.backend.is_accelerator


def _add_rows(slices: Slices, values: NDArray) -> None:
    """One pass over the values, where the general way takes five."""
    array, keys = slices.array, _keys(slices)
    ordered, order = empty_output(keys), empty_output(keys, dtype=dtypes.INT64)
    record(SORT, keys, None, ordered, order, bits=slices.span.bit_length())
    may_alias = array._storage.distance_to(values._storage) is not None
    rows = values.astype(values.dtype, "C", copy=may_alias).reshape(keys.size, -1)
    first = view_of(array, slices.layout, slices.start * array.itemsize - array._offset)
    record(ADD_ROWS, ordered, order, rows, first, unit=slices.unit)


def _update_in_rounds(function: Any, slices: Slices, values: NDArray) -> None:
    """Round n makes the nth update of every slice, so there are as many as the most repeats."""
    slices, values, heads = _grouped(slices, values)
    turns = scanned(UFUNCS["add"], ~heads[:-1], 0, dtypes.INT64, heads[:-1])
    for turn in range(int(turns.max()) + 1):
        chosen = _only(slices, turns == turn)
        scatter(chosen, function(gather(chosen), values))
