"""An instruction's arrays and scalars under the names by which its rules ask for them."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from ndarray._autodiff.cotangents import Chosen, Part
from ndarray._autodiff.saved import Saved
from ndarray._autodiff.windows import Window, layouts_of
from ndarray._base.dtypes import POSITION, DType
from ndarray._base.layout import Ints, Layout, dense, layout_of
from ndarray._ir import operations
from ndarray._ir.epilogues import Matmul
from ndarray._ir.opaque import ADD_ROWS, Opaque
from ndarray._ir.signature import OpaqueSignature, ShapedSignature


class Operand(NamedTuple):
    """Part of an instruction's storage, and the dtype in which the operation takes or gives it."""

    position: int
    part: Part
    dtype: DType


class Operands(NamedTuple):
    """`options` has the scalars too. A fusible operation's inputs are x, y and z, and its result
    is out. Where an input is broadcast to the `shape` of that, its cotangent is summed.
    `numbers` is the array that chooses the elements of a `Chosen` part.
    """

    inputs: dict[str, Operand]
    outputs: dict[str, Operand]
    options: dict[str, Any]
    shape: Ints | None = None
    numbers: Operand | None = None


class _Names(NamedTuple):
    """Of a fusible instruction's inputs, each with the dtype in which it is taken."""

    arrays: list[tuple[str, Layout, DType]]
    scalars: list[tuple[str, DType]]
    options: dict[str, Any]


@functools.lru_cache(1 << 13)
def _names_of(shaped: ShapedSignature) -> _Names:
    signature, layouts = shaped.signature, iter(layouts_of(shaped)[1:])
    options = {"axes": signature.reduced, "space": shaped.shape, "operation": signature.operation}
    names, found = [*"xyz", *map(str, range(3, len(signature.inputs)))], _Names([], [], options)
    for name, dtype, is_scalar in zip(names, signature.inputs, signature.is_scalar, strict=False):
        if is_scalar:
            found.scalars.append((name, dtype))
        else:
            found.arrays.append((name, next(layouts), dtype))
    return found


def operands_of(
    shaped: ShapedSignature, values: tuple[Any, ...], offsets: Ints, numbers: Saved | None = None
) -> Operands:
    """`values` are its scalars or its options' items. It has `numbers` once they are saved."""
    if type(shaped) is OpaqueSignature:
        return _of_opaque(shaped, dict(values), offsets, numbers)
    operation, names = shaped.signature.operation, _names_of(shaped)
    out = Operand(0, Window(layouts_of(shaped)[0], offsets[0]), shaped.signature.result)
    inputs, scalars = {}, {}
    for n, (name, layout, dtype) in enumerate(names.arrays, 1):
        inputs[name] = Operand(n, Window(layout, offsets[n]), dtype)
    for (name, dtype), data in zip(names.scalars, values, strict=True):
        scalars[name] = np.frombuffer(data, dtype)[0]
    if operation is operations.ROLLED:
        return _of_roll(shaped.shape, out, *inputs.values(), *scalars.values())
    if operation is operations.GATHER or operation.scatters:
        return _of_indexing(shaped.shape, out, [*inputs.values(), *scalars.values()], numbers)
    shape = None if type(operation) is Matmul else shaped.shape
    return Operands(inputs, {"out": out}, scalars | names.options, shape)


def _window(operand: Operand) -> Window:
    assert isinstance(operand.part, Window)
    return operand.part


def _of_roll(shape: Ints, out: Operand, *values: Any) -> Operands:
    """The source is a view, which the instruction has only in its positions and scalars."""
    memory, elements, along, shift, step, _ = values
    layout, size = _window(elements).layout, memory.dtype.itemsize
    steps = _window(along).layout.strides
    axis, shift = (steps.index(1), int(shift)) if 1 in steps else (None, 0)
    start = int(step) + (0 if axis is None else shift * layout.strides[axis])
    strides = tuple([each * size for each in layout.strides])
    source = memory._replace(
        part=Window(layout_of(layout.shape, strides, memory.dtype), start * size)
    )
    return Operands({"x": source}, {"out": out}, {"axis": axis, "shift": shift}, shape)


def _of_indexing(shape: Ints, out: Operand, values: list[Any], saved: Any) -> Operands:
    """A gather or a scatter is a copy, of which one side is chosen by numbers."""
    memory, within, numbers, *written, start, unit = values
    chosen = Chosen(shape, memory.dtype, int(start), within.part.layout, saved, int(unit))
    memory = memory._replace(part=chosen)
    if written:
        return Operands({"x": written[0]}, {"out": memory}, {}, shape, numbers)
    return Operands({"x": memory}, {"out": out}, {}, None, numbers)


def _of_opaque(shaped: OpaqueSignature, options: Any, offsets: Ints, saved: Any) -> Operands:
    """What it writes is also among its inputs, since it may read that first."""
    operation, numbers = shaped.signature.operation, None
    assert isinstance(operation, Opaque)
    names = [*operation.names, *map(str, range(shaped.count))]
    arrays = shaped.arguments, shaped.layouts, offsets
    inputs = {
        names[place]: Operand(n, Window(layout, offset), layout.dtype)
        for n, (place, layout, offset) in enumerate(zip(*arrays, strict=True))
    }
    outputs = dict(list(inputs.items())[: shaped.outputs])
    if operation is ADD_ROWS:  # its keys count from 1, and its array is only the first of the rows
        keys, first, rows = inputs["keys"], inputs["first"], _window(inputs["values"]).layout
        column = Window(dense((rows.shape[0], 1), keys.dtype), _window(keys).offset)
        start = _window(first).offset // first.dtype.itemsize - options["unit"]
        within = dense((1, rows.shape[1]), POSITION)
        numbers = keys._replace(part=column)
        part = Chosen(rows.shape, first.dtype, start, within, saved, options["unit"], least=1)
        outputs["first"] = first._replace(part=part)
    return Operands(inputs, outputs, options, None, numbers)
