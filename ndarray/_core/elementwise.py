"""Records elementwise instructions: decides types, shape and layout, and guards against overlap."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndarray._core import dtypes
from ndarray._core.array import READ_ONLY, SCALAR, NDArray, new_array, view_of
from ndarray._core.cache import Cache
from ndarray._core.dispatch import method
from ndarray._core.dtypes import DType, Kind
from ndarray._core.errors import ArgumentError, DTypeError, RangeError, ShapeError
from ndarray._core.instructions import Backend, Form
from ndarray._core.layout import (
    Ints,
    Layout,
    axis_order,
    broadcast_shapes,
    broadcast_strides,
    common_order,
    dense,
    layout_of,
    overlap,
)
from ndarray._core.operations import CHECKED_POWER, COPY, UFUNCS, WHERE, Operation
from ndarray._core.transfers import as_operand, common_backend

WEAK = (int, float, complex)
_COMPARISONS = {
    UFUNCS[name] for name in "equal not_equal less less_equal greater greater_equal".split()
}

# Keyed by an operation and, for each operand, its layout or its scalar type; then any options.
_forms: Cache[tuple[Any, ...], Form] = Cache(1 << 15)
_loops: Cache[tuple[Any, ...], tuple[DType, ...]] = Cache(1 << 14)


def unary(operation: Operation) -> Callable[..., NDArray]:
    """`apply` for one operand, with a short cut for a form that is known already."""

    def call(x: Any, out: NDArray | None = None) -> NDArray:
        if out is None and type(x) is NDArray and (form := _forms.get((operation, x._layout))):
            backend, layout = x._storage.backend, form.output
            result = new_array(backend, layout, 0 if layout.shape else SCALAR)  # type: ignore[arg-type, union-attr]
            backend.submit((form, (result._storage, x._storage), (0, x._offset), ()))
            return result
        return apply(operation, (x,), out)

    return call


def binary(operation: Operation) -> Callable[..., NDArray]:
    """`apply` for two operands, with short cuts for forms that are known already."""

    def call(x: Any, y: Any, out: NDArray | None = None) -> NDArray:
        if out is not None:
            return apply(operation, (x, y), out)
        if type(x) is not NDArray:
            array, other = y, x
            form = type(y) is NDArray and _forms.get((operation, type(x), y._layout))
        else:
            array, other = x, y
            form = _forms.get((operation, x._layout, y._layout if type(y) is NDArray else type(y)))
        if not form:
            return apply(operation, (x, y))
        storage, layout = array._storage, form.output
        backend = storage.backend
        result = new_array(backend, layout, 0 if layout.shape else SCALAR)  # type: ignore[arg-type, union-attr]
        if form.packers:
            try:
                scalars = (form.packers[0](other),)
            except RangeError:
                return apply(operation, (x, y))
            backend.submit((form, (result._storage, storage), (0, array._offset), scalars))
        elif other._storage.backend is backend:
            storages = result._storage, storage, other._storage
            backend.submit((form, storages, (0, array._offset, other._offset), ()))
        else:
            return apply(operation, (x, y))
        return result

    return call


def apply(
    operation: Operation,
    operands: Sequence[Any],
    out: NDArray | None = None,
    dtype: DType | None = None,
    casting: str = "same_kind",
    order: str = "K",
) -> NDArray:
    """Record an operation on arrays, host scalars or host data, as a ufunc call would."""
    backend = common_backend((*operands, out))
    key: list[Any] = [operation]
    arrays, values = [], []
    for operand in operands:
        if type(operand) is not NDArray:
            operand = _as_input(operand, backend)
        if type(operand) is NDArray:
            key.append(operand._layout)
            arrays.append(operand)
        else:
            key.append(type(operand))
            values.append(operand)
    if out is not None or dtype is not None or casting != "same_kind" or order != "K":
        key += (None if out is None else out._layout), dtype, casting, order
    form = _forms.get(tuple(key))
    if form is None:
        parts = key[1 : len(operands) + 1]
        target = None if out is None else out._layout
        form = _forms.keep(tuple(key), _form(operation, parts, target, dtype, casting, order))
    try:
        scalars = tuple([pack(value) for pack, value in zip(form.packers, values)])  # noqa: B905
    except RangeError:
        if operation not in _COMPARISONS:
            raise
        # An integer beyond the dtype's range compares as an infinity does.
        operands = [(math.inf if x > 0 else -math.inf) if type(x) is int else x for x in operands]
        return apply(operation, operands, out, dtype, casting, order)
    if out is None:
        layout = form.output
        assert layout
        out = new_array(backend, layout, 0 if layout.shape or operation is WHERE else SCALAR)
        submit(form, out, 0, arrays, scalars)
    else:
        _write(form, out, 0, arrays, scalars)
    return out


def submit(
    form: Form,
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
    storages[0].backend.submit((form, tuple(storages), tuple(offsets), scalars))


def _write(
    form: Form, out: NDArray, offset: int, arrays: list[NDArray], scalars: tuple[bytes, ...]
) -> None:
    """Submit a write to existing memory, after copying each input that partly overlaps it."""
    if out._flags & READ_ONLY:
        raise ArgumentError("the array to write to is read-only")
    target, start = out._storage, out._offset + offset
    for position, array in enumerate(arrays, 1):
        source = array._storage
        distance = target.distance_to(source)
        if distance is None:
            continue
        distance += array._offset - start
        same = form.strides[position] == form.strides[0] and array.itemsize == out.itemsize
        if same and not distance and source is target:
            if form.signature.operation is COPY and array.dtype == out.dtype:
                return  # the second half of `x[i] += y`
        elif 0 not in form.shape and overlap(
            form.footprints[0], form.footprints[position], distance
        ):
            form, arrays[position - 1] = _with_copy(form, position, array)
    submit(form, out, offset, arrays, scalars)


def _with_copy(form: Form, position: int, array: NDArray) -> tuple[Form, NDArray]:
    """A copy of one input, and the form that reads it."""
    signature, strides = form.signature, list(form.strides)
    shape = tuple(
        [n if stride else 1 for n, stride in zip(form.shape, strides[position], strict=True)]
    )
    copy = converted(view_of(array, layout_of(shape, strides[position], array.dtype)), array.dtype)
    strides[position] = broadcast_strides(copy._layout, form.shape)
    return signature.form(form.shape, strides, None), copy


def _as_input(value: Any, backend: Backend) -> Any:
    """A host scalar, which travels with the instruction, or else an array on the device."""
    if type(value) in WEAK or type(value) is bool:
        return value
    if isinstance(value, np.generic | int | float | complex) or (
        type(value) is np.ndarray and not value.ndim
    ):
        return dtypes.host_array(value)[()]
    return as_operand(value, backend)


def kind_of(part: Layout | type) -> Kind:
    """The dtype that an operand brings to promotion, from its layout or its scalar type."""
    if isinstance(part, Layout):
        return part.dtype
    return part if part in WEAK else dtypes.as_dtype(part)


def loop_for(
    operation: Operation, kinds: Sequence[Kind], dtype: DType | None, casting: str
) -> tuple[DType, ...]:
    """The dtypes in which the operation takes its inputs, and that of its result."""
    if operation is COPY:
        assert dtype is not None
        return dtype, dtype
    key = operation, dtype, casting, *((type(kind), kind) for kind in kinds)
    return _loops.get(key) or _loops.keep(key, _resolve(operation, kinds, dtype, casting))


def _resolve(
    operation: Operation, kinds: Sequence[Kind], dtype: DType | None, casting: str
) -> tuple[DType, ...]:
    if operation is WHERE:
        return dtypes.BOOL, *[dtypes.promote(*kinds[1:])] * 3
    if operation is CHECKED_POWER:
        *inputs, result = _resolve(UFUNCS["power"], kinds[:2], dtype, casting)
        return *inputs, dtypes.UINT64, result
    if all(isinstance(kind, type) for kind in kinds) and dtype is None:
        kinds = [np.dtype(kind) for kind in kinds]
    ufunc: Any = operation.reference

    def rule(wanted: DType | None, *kinds: Kind) -> Sequence[DType]:
        signature = {} if wanted is None else {"signature": (*[None] * len(kinds), wanted)}
        try:
            return ufunc.resolve_dtypes((*kinds, None), casting=casting, **signature)  # type: ignore[no-any-return]
        except TypeError as error:
            raise DTypeError(str(error)) from None

    if dtype is not None and dtypes.is_narrow(dtype):
        kinds = [
            dtype if isinstance(kind, np.dtype) and dtypes.is_narrow(kind) else kind
            for kind in kinds
        ]
    return dtypes.with_float16_rules(rule, (dtype, *kinds), operation.name)


def _form(
    operation: Operation,
    parts: Sequence[Layout | type],
    out: Layout | None,
    dtype: DType | None,
    casting: str,
    order: str,
) -> Form:
    loop = loop_for(operation, [kind_of(part) for part in parts], dtype, casting)
    layouts = [part for part in parts if isinstance(part, Layout)]
    shape = broadcast_shapes([layout.shape for layout in (*layouts, out) if layout])
    strides = [broadcast_strides(layout, shape) for layout in layouts]
    if out is None:
        target = dense(shape, loop[-1], _result_order(order, shape, layouts, strides))
    elif out.shape != shape:
        raise ShapeError(f"the output has shape {out.shape}, but the operands broadcast to {shape}")
    else:
        dtypes.require_cast(loop[-1], out.dtype, casting, f"the result of {operation}")
        target = out
    is_scalar = tuple([not isinstance(part, Layout) for part in parts])
    held = tuple([layout.dtype for layout in (target, *layouts)])
    return Form(
        operation, loop, is_scalar, shape, held, [target.strides, *strides], None if out else target
    )


def _result_order(
    order: str, shape: Ints, layouts: list[Layout], strides: list[Ints]
) -> Sequence[int] | None:
    if order == "K":
        return common_order(len(shape), strides) if len(shape) > 1 else None
    if order == "A":
        order = "F" if layouts and all(layout.f_contiguous for layout in layouts) else "C"
    return axis_order(order, len(shape))


def _copy_form(source: Layout | type, target: Layout, fresh: bool) -> Form:
    key = COPY, source, target, fresh
    form = _forms.get(key)
    if form is None:
        held, strides = (target.dtype,), [target.strides]
        if isinstance(source, Layout):
            extra = len(source.shape) - len(target.shape)
            if extra > 0 and set(source.shape[:extra]) == {1}:
                source = layout_of(source.shape[extra:], source.strides[extra:], source.dtype)
            held += (source.dtype,)  # type: ignore[assignment]
            strides.append(broadcast_strides(source, target.shape))
        loop, is_scalar = (target.dtype, target.dtype), (len(held) == 1,)
        form = Form(COPY, loop, is_scalar, target.shape, held, strides, target if fresh else None)
        _forms.keep(key, form)
    return form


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
    submit(_copy_form(like, layout, True), result, 0, (array,))
    return result


@method("snapshot")
def snapshot(array: NDArray, layout: Layout, offset: int) -> NDArray:
    """The element `offset` bytes into `array`, as a stand-in for a NumPy scalar."""
    storage = array._storage
    result = new_array(storage.backend, layout, SCALAR)
    storages, offsets = (result._storage, storage), (0, array._offset + offset)
    storage.backend.submit((_copy_form(layout, layout, True), storages, offsets, ()))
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
        form = _copy_form(float, layout, fresh)
        return _write(form, array, offset, [], (form.packers[0](value),))
    if value._storage.backend is not backend:
        common_backend((array, value))
    if is_element and value._layout.shape:
        raise ShapeError(f"an array of shape {value.shape} cannot be assigned to one element")
    return _write(_copy_form(value._layout, layout, fresh), array, offset, [value], ())


def positions(backend: Backend, shape: Ints, strides: Ints) -> NDArray:
    """An array without memory, in which each element is the sum of its indices times `strides`."""
    array = new_array(backend, layout_of(shape, strides, dtypes.POSITION))
    array._storage = backend.positions
    return array
