"""Records elementwise instructions, and guards against inputs that overlap their output."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.callers import callers_line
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
from ndarray._core.array import READ_ONLY, SCALAR, NDArray, new_array, view_of
from ndarray._core.dispatch import method
from ndarray._core.inference import (
    DEFAULTS,
    WEAK,
    Options,
    copy_signature,
    elementwise_signature,
    known,
)
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.instructions import Backend, Fault
from ndarray._ir.operations import UFUNCS, WHERE, Operation
from ndarray._ir.signature import ShapedSignature
from ndarray.errors import ArgumentError, Error, RangeError, ShapeError

_COMPARISONS = {
    UFUNCS[name] for name in "equal not_equal less less_equal greater greater_equal".split()
}
_SCALARS = frozenset((*WEAK, bool, np.float32, np.float64, np.int64))


def unary(operation: Operation) -> Callable[..., NDArray]:
    """`apply` for one operand, with a short cut for the common call."""

    def call(x: Any, out: NDArray | None = None) -> NDArray:
        if out is not None or type(x) is not NDArray:
            return apply(operation, (x,), out)
        shaped = known.get((operation, x._layout)) or elementwise_signature(
            operation, (x._layout,), None
        )
        layout: Any = shaped.output
        backend = x._storage.backend
        result = new_array(backend, layout, 0 if layout.shape else SCALAR)
        backend.submit(shaped, (result._storage, x._storage), (0, x._offset), ())
        return result

    return call


def binary(operation: Operation) -> Callable[..., NDArray]:
    """`apply` for two operands, with short cuts for the common calls."""

    def call(x: Any, y: Any, out: NDArray | None = None) -> NDArray:
        key: tuple[Any, ...]
        if type(x) is NDArray:
            array, other = x, y
            if type(y) is NDArray and y._storage.backend is x._storage.backend:
                key = operation, x._layout, y._layout
            elif type(y) in _SCALARS:
                key = operation, x._layout, type(y)
            else:
                return apply(operation, (x, y), out)
        elif type(y) is NDArray and type(x) in _SCALARS:
            array, other, key = y, x, (operation, type(x), y._layout)
        else:
            return apply(operation, (x, y), out)
        if out is None:
            shaped = known.get(key) or elementwise_signature(operation, key[1:], None)
        elif out is array:
            shaped = elementwise_signature(operation, key[1:], out._layout)
        else:
            return apply(operation, (x, y), out)
        try:
            scalars = () if type(other) is NDArray else (shaped.signature.packers[0](other),)
        except RangeError:
            return apply(operation, (x, y), out)
        if out is not None:
            _write(shaped, out, 0, [array] if scalars else [x, y], scalars)
            return out
        storage = array._storage
        layout: Any = shaped.output
        result = new_array(storage.backend, layout, 0 if layout.shape else SCALAR)
        if scalars:
            storage.backend.submit(shaped, (result._storage, storage), (0, array._offset), scalars)
        else:
            storages = result._storage, storage, y._storage
            storage.backend.submit(shaped, storages, (0, x._offset, y._offset), ())
        return result

    return call


def apply(
    operation: Operation,
    operands: Sequence[Any],
    out: NDArray | None = None,
    options: Options = DEFAULTS,
) -> NDArray:
    """Record an operation on arrays, host scalars or host data, as a ufunc call would."""
    backend = common_backend((*operands, out))
    parts: list[Any] = []
    arrays, values = [], []
    for operand in operands:
        if isinstance(operand, Fault):
            parts.append(np.uint64)
            values.append(operand)
            continue
        if type(operand) is not NDArray and type(operand) not in _SCALARS:
            operand = _as_input(operand, backend)
        if type(operand) is NDArray:
            parts.append(operand._layout)
            arrays.append(operand)
        else:
            parts.append(type(operand))
            values.append(operand)
    shaped = elementwise_signature(operation, parts, None if out is None else out._layout, options)
    try:
        scalars = tuple(map(operator.call, shaped.signature.packers, values))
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
    scalars: tuple[bytes, ...] = (),
) -> None:
    """Hand an instruction to the back end. It writes from `offset` bytes into `out`."""
    storages, offsets = [out._storage], [out._offset + offset]
    for array in arrays:
        storages.append(array._storage)
        offsets.append(array._offset)
    storages[0].backend.submit(shaped, tuple(storages), tuple(offsets), scalars)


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
    target = out._storage
    target.writes += 1
    for position, array in enumerate(arrays, 1):
        if array is out and not offset and shaped.strides[position] == shaped.strides[0]:
            continue
        distance = target.distance_to(array._storage)
        if distance is not None and 0 not in shaped.shape:
            distance += array._offset - out._offset - offset
            written, read = shaped.footprint(0), shaped.footprint(position)
            is_same = written == read and shaped.strides[position] == shaped.strides[0]
            if (distance or not is_same) and overlap(written, read, distance):
                shaped, arrays[position - 1] = _with_copy(shaped, position, array)
    submit(shaped, out, offset, arrays, scalars)


def _with_copy(
    shaped: ShapedSignature, position: int, array: NDArray
) -> tuple[ShapedSignature, NDArray]:
    """A copy of one input, and the signature that reads it."""
    signature, strides = shaped.signature, list(shaped.strides)
    shape = tuple(
        [n if stride else 1 for n, stride in zip(shaped.shape, strides[position], strict=True)]
    )
    copy = converted(view_of(array, layout_of(shape, strides[position], array.dtype)), array.dtype)
    strides[position] = broadcast_strides(copy._layout, shaped.shape)
    return signature.over(shaped.shape, strides, None), copy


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
    submit(copy_signature(like, layout, True), result, 0, (array,))
    return result


@method("snapshot")
def snapshot(array: NDArray, layout: Layout, offset: int) -> NDArray:
    """The element `offset` bytes into `array`, as a stand-in for a NumPy scalar."""
    storage = array._storage
    result = new_array(storage.backend, layout, SCALAR)
    storages, offsets = (result._storage, storage), (0, array._offset + offset)
    storage.backend.submit(copy_signature(layout, layout, True), storages, offsets, ())
    return result


@method("assign")
def assign(
    array: NDArray, layout: Layout, offset: int, is_element: bool, value: Any, fresh: bool = False
) -> None:
    """Write `value` to the view of `array` that has this layout and offset."""
    backend = array._storage.backend
    if type(value) is not NDArray and not np.isscalar(value):
        value = as_operand(value, backend, layout.dtype)
    if type(value) is not NDArray:
        if isinstance(value, np.generic) and layout.dtype.kind in "iu" and not fresh:
            value = dtypes.assigned(value, layout.dtype)
        shaped = copy_signature(float, layout, fresh)
        return _write(shaped, array, offset, [], (shaped.signature.packers[0](value),))
    if value._storage.backend is not backend:
        common_backend((array, value))
    if (
        value._storage is array._storage
        and value._layout is layout
        and value._offset == array._offset + offset
        and not array._flags
    ):
        return None  # the second half of `x[i] += y`
    if is_element and value._layout.shape:
        raise ShapeError(f"an array of shape {value.shape} cannot be assigned to one element")
    return _write(copy_signature(value._layout, layout, fresh), array, offset, [value], ())


def positions(backend: Backend, shape: Ints, strides: Ints) -> NDArray:
    """An array without memory, in which each element is the sum of its indices times `strides`."""
    array = new_array(backend, layout_of(shape, strides, dtypes.POSITION))
    array._storage = backend.positions
    return array


def fault_for(backend: Backend, error: type[Error], message: str, what: str) -> Fault:
    """The last operand of an operation that can fail. It names `what` and the user's line."""
    fault = backend.new_fault()
    fault.error, fault.message = error, f"{message} ({what}, at {callers_line()})"
    return fault
