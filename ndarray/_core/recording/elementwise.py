"""Records elementwise instructions, and guards against inputs that overlap their output."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.callers import callers_origin
from ndarray._base.dtypes import DType
from ndarray._base.layout import (
    Ints,
    Layout,
    axis_order,
    broadcast_strides,
    dense,
    layout_of,
    overlap,
)
from ndarray._base.table import Table
from ndarray._core.array import NUMPY_SCALARS, READ_ONLY, SCALAR, NDArray, new_array, view_of
from ndarray._core.dispatch import methods
from ndarray._core.recording.inference import (
    DEFAULTS,
    WEAK,
    Options,
    copy_signature,
    elementwise_signature,
)
from ndarray._core.transfers import as_operand, common_backend, pass_on_value
from ndarray._ir.instructions import Backend, Fault, new_instruction
from ndarray._ir.operations import UFUNCS, WHERE, Operation
from ndarray._ir.signature import ShapedSignature
from ndarray.errors import ArgumentError, Error, RangeError, ShapeError

_COMPARISONS = {
    UFUNCS[name] for name in "equal not_equal less less_equal greater greater_equal".split()
}
# The types of scalars that travel as they are, each with a number that no layout has.
_SCALARS = {kind: -n for n, kind in enumerate((*WEAK, bool, *NUMPY_SCALARS), 1)}
_clashes: Cache[tuple[ShapedSignature, int, int], bool] = Cache(1 << 13)
_find_clash = _clashes.get
# The latest signatures, by the numbers of an operation and of its operands; and those of copies.
_results, _updates, _assignments = Table(), Table(), Table()


def unary(operation: Operation, x: Any, out: NDArray | None = None) -> NDArray:
    """`apply` for one operand, with a short cut for the common call."""
    if out is not None or type(x) is not NDArray:
        return apply(operation, (x,), out)
    array = x
    if array._masked is not None:
        return apply(operation, (x,))
    number, layout = operation.number, array._known_layout
    shaped = _results.get(number, layout.number, 0)
    if shaped is None:
        shaped = elementwise_signature(operation, (layout,), None)
        _results.keep(number, layout.number, 0, shaped)
    return computed(shaped, array, None, ())


def binary(operation: Operation, x: Any, y: Any, out: NDArray | None = None) -> NDArray:
    """`apply` for two operands, with short cuts for the common calls."""
    left, right = _number(x), _number(y)
    if not left or not right or max(left, right) < 0:
        return apply(operation, (x, y), out)
    array, other = (x, y) if left > 0 else (y, x)
    second = other if min(left, right) > 0 else None
    is_apart = (
        second is not None and second._known_storage.backend is not array._known_storage.backend
    )
    if is_apart or (out is not None and out is not array):
        return apply(operation, (x, y), out)
    number, table = operation.number, _results if out is None else _updates
    shaped = table.get(number, left, right)
    if shaped is None:
        parts = [each._layout if type(each) is NDArray else type(each) for each in (x, y)]
        shaped = elementwise_signature(operation, parts, None if out is None else out._layout)
        table.keep(number, left, right, shaped)
    try:
        scalars = shaped.packed(other) if second is None else ()
    except RangeError:
        return apply(operation, (x, y), out)
    if out is not None:
        _write(shaped, array, 0, [array] if second is None else [x, y], scalars)
        return out
    return computed(shaped, array, second, scalars)


def _number(operand: Any) -> int:
    """Positive for an array, negative for a scalar, and zero if there is no short cut for it."""
    if type(operand) is not NDArray:
        return _SCALARS.get(type(operand), 0)
    array = operand
    return array._known_layout.number if array._masked is None else 0


def computed(
    shaped: ShapedSignature, first: NDArray, second: NDArray | None, scalars: tuple[bytes, ...]
) -> NDArray:
    """The new array that an instruction makes from one array or two."""
    layout: Any = shaped.output
    backend = first._known_storage.backend
    result = new_array(backend, layout, 0 if layout.shape else SCALAR)
    instruction = new_instruction(shaped, scalars, result._known_storage, 0)
    instruction.add(first._known_storage, first._offset)
    if second is not None:
        instruction.add(second._known_storage, second._offset)
    backend.submit(instruction)
    return result


def apply(
    operation: Operation,
    operands: Sequence[Any],
    out: NDArray | None = None,
    options: Options = DEFAULTS,
) -> NDArray:
    """Record an operation on arrays, host scalars or host data, as a ufunc call would."""
    backend = common_backend((*operands, out))
    for operand in operands:
        if type(operand) is NDArray and not _number(operand):
            found = methods["apply_masked"](backend, operation, operands, out, options)
            if found is not None:
                return found
            break
    parts: list[Any] = []
    arrays, values = [], []
    for operand in operands:
        if type(operand) is not NDArray and type(operand) not in _SCALARS:
            operand = operand if isinstance(operand, Fault) else _as_input(operand, backend)
        if type(operand) is NDArray:
            parts.append(operand._layout)
            arrays.append(operand)
        else:
            parts.append(np.uint64 if isinstance(operand, Fault) else type(operand))
            values.append(operand)
    shaped = elementwise_signature(operation, parts, None if out is None else out._layout, options)
    try:
        scalars = tuple(map(operator.call, shaped.signature.packers, values)) if values else ()
    except RangeError:
        if operation not in _COMPARISONS:
            raise
        # An integer beyond the dtype's range compares as an infinity does.
        operands = [(math.inf if x > 0 else -math.inf) if type(x) is int else x for x in operands]
        return apply(operation, operands, out, options)
    if out is not None:
        _write(shaped, out, 0, arrays, scalars)
        return out
    layout: Any = shaped.output
    result = new_array(backend, layout, 0 if layout.shape or operation is WHERE else SCALAR)
    submit(shaped, result, 0, arrays, scalars)
    return result


def submit(
    shaped: ShapedSignature,
    out: NDArray,
    offset: int,
    arrays: Sequence[NDArray],
    scalars: tuple[Any, ...] = (),
) -> None:
    """Hand an instruction to the back end. It writes from `offset` bytes into `out`."""
    instruction = new_instruction(shaped, scalars, out._known_storage, out._offset + offset)
    for array in arrays:
        instruction.add(array._known_storage, array._offset)
    out._known_storage.backend.submit(instruction)


def _write(
    shaped: ShapedSignature,
    out: NDArray,
    offset: int,
    arrays: list[NDArray],
    scalars: tuple[bytes, ...],
) -> None:
    """Submit a write to existing memory, after copying each input that partly overlaps it."""
    if out._flags & READ_ONLY:
        raise ArgumentError("the array to write to is read-only")
    target = out._known_storage
    target.writes += 1
    for position in range(1, len(arrays) + 1):
        array = arrays[position - 1]
        distance = target.distance_to(array._known_storage)
        if distance is not None:
            key = shaped, position, distance + (array._offset - out._offset - offset)
            clashes = _find_clash(key)
            if _clashes.keep(key, _clash(*key)) if clashes is None else clashes:
                shaped, arrays[position - 1] = _with_copy(shaped, position, array)
    submit(shaped, out, offset, arrays, scalars)


def _clash(shaped: ShapedSignature, position: int, distance: int) -> bool:
    """Whether an input, which starts `distance` bytes after the output, partly overlaps it."""
    if 0 in shaped.shape:
        return False
    written, read = shaped.footprint(0), shaped.footprint(position)
    is_same = written == read and shaped.strides[position] == shaped.strides[0]
    return bool(distance or not is_same) and overlap(written, read, distance)


def _with_copy(
    shaped: ShapedSignature, position: int, array: NDArray
) -> tuple[ShapedSignature, NDArray]:
    """A copy of one input, and the signature that reads it."""
    layout, reader = _reading_a_copy(shaped, position, array.dtype)
    return reader, converted(view_of(array, layout), array.dtype)


@functools.lru_cache(1 << 10)
def _reading_a_copy(
    shaped: ShapedSignature, position: int, dtype: DType
) -> tuple[Layout, ShapedSignature]:
    """The layout of one input, and the signature for a copy of that in its place."""
    strides = list(shaped.strides)
    moving = zip(shaped.shape, strides[position], strict=True)
    shape = tuple([length if stride else 1 for length, stride in moving])
    layout = layout_of(shape, strides[position], dtype)
    copy = dense(shape, dtype, axis_order("K", len(shape), layout))
    strides[position] = broadcast_strides(copy, shaped.shape)
    return layout, shaped.signature.over(shaped.shape, strides, None)


def _as_input(value: Any, backend: Backend) -> Any:
    """A host scalar, which travels with the instruction, or else an array on the device."""
    is_scalar = isinstance(value, np.generic | int | float | complex)
    if is_scalar or (type(value) is np.ndarray and not value.ndim):
        return dtypes.host_array(value)[()]
    return as_operand(value, backend)


def filled(backend: Backend, layout: Layout, value: Any) -> NDArray:
    """A new array holding `value`, a scalar or an array, broadcast and cast."""
    result = new_array(backend, layout)
    assign(result, layout, 0, False, value, fresh=True)
    return result


def converted(array: NDArray, dtype: DType, order: str = "K") -> NDArray:
    """A new array with the same elements as `dtype`."""
    like = array._layout
    layout = dense(like.shape, dtype, axis_order(order, len(like.shape), like))
    result = new_array(array._storage.backend, layout)
    if layout.is_record:
        result[...] = array
        return result
    submit(copy_signature(like, layout, True), result, 0, (array,))
    return result


def _copy_signature(source: Layout | None, target: Layout, fresh: bool) -> ShapedSignature:
    """A source of None is a scalar."""
    number = 0 if source is None else source.number
    shaped = _assignments.get(number, target.number, fresh)
    if shaped is None:
        shaped = copy_signature(float if source is None else source, target, fresh)
        _assignments.keep(number, target.number, fresh, shaped)
    return shaped


def snapshot(array: NDArray, layout: Layout, offset: int) -> NDArray:
    """The element `offset` bytes into `array`, as a stand-in for a NumPy scalar."""
    if layout.is_record:  # as in NumPy, its fields can be written
        return view_of(array, layout, offset)
    storage = array._known_storage
    result = new_array(storage.backend, layout, SCALAR)
    shaped = _copy_signature(layout, layout, True)
    instruction = new_instruction(shaped, (), result._known_storage, 0)
    instruction.add(storage, array._offset + offset)
    storage.backend.submit(instruction)
    if storage.memo is not None:
        pass_on_value(storage, array._offset + offset, result._known_storage)
    return result


def assign(
    array: NDArray, layout: Layout, offset: int, is_element: bool, value: Any, fresh: bool = False
) -> None:
    """Write `value` to the view of `array` that has this layout and offset."""
    if layout.is_record:
        return methods["write_records"](view_of(array, layout, offset), ..., value)
    backend = array._known_storage.backend
    if type(value) is not NDArray and type(value) not in _SCALARS and not np.isscalar(value):
        value = as_operand(value, backend, layout.dtype)
    if type(value) is not NDArray:
        if (
            type(value) is not float
            and isinstance(value, np.generic)
            and layout.dtype.kind in "iu"
            and not fresh
        ):
            value = dtypes.assigned(value, layout.dtype)
        shaped = _copy_signature(None, layout, fresh)
        return _write(shaped, array, offset, [], shaped.packed(value))
    source = value
    if source._masked is not None:
        methods["count_masked"](source)
    if source._known_storage.backend is not backend:
        common_backend((array, source))
    if (
        source._known_storage is array._known_storage
        and source._known_layout is layout
        and source._offset == array._offset + offset
        and not array._flags
    ):
        return None  # the second half of `x[i] += y`
    if is_element and source._known_layout.shape:
        raise ShapeError(f"an array of shape {value.shape} cannot be assigned to one element")
    return _write(_copy_signature(source._known_layout, layout, fresh), array, offset, [source], ())


def positions(backend: Backend, shape: Ints, strides: Ints) -> NDArray:
    """An array without memory, in which each element is the sum of its indices times `strides`."""
    array = new_array(backend, layout_of(shape, strides, dtypes.POSITION))
    array._known_storage = backend.positions
    return array


def fault_for(backend: Backend, error: type[Error], message: str, what: str) -> Fault:
    """The last operand of an operation that can fail. It names `what` and the user's line."""
    fault = backend.new_fault()
    fault.error, fault.message, fault.what, fault.origin = error, message, what, callers_origin()
    return fault


methods.update(assign=assign, snapshot=snapshot)
