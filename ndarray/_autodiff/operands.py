"""An instruction's arrays and scalars under the names by which its rules ask for them."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from ndarray._autodiff.cotangents import Chosen, Part
from ndarray._autodiff.saved import Saver
from ndarray._autodiff.windows import Window, layouts_of
from ndarray._base.dtypes import POSITION, DType
from ndarray._base.layout import Ints, Layout, dense, layout_of
from ndarray._ir import operations
from ndarray._ir.epilogues import Matmul
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.opaque import ADD_ROWS, Opaque
from ndarray._ir.signature import OpaqueSignature, ShapedSignature


class Operand(NamedTuple):
    """Part of a storage, and the dtype in which the operation takes or gives it."""

    storage: Storage
    part: Part
    dtype: DType


class Operands(NamedTuple):
    """`options` has the scalars too. A fusible operation's inputs are x, y and z, and its result
    is out. Where an input is broadcast to the `shape` of that, its cotangent is summed.
    """

    inputs: dict[str, Operand]
    outputs: dict[str, Operand]
    options: dict[str, Any]
    shape: Ints | None = None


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


def operands_of(instruction: Instruction, saver: Saver) -> Operands:
    shaped = instruction.shaped
    if type(shaped) is OpaqueSignature:
        return _of_opaque(instruction, shaped, saver)
    operation, names = shaped.signature.operation, _names_of(shaped)
    window = Window(layouts_of(shaped)[0], instruction.offset(0))
    out, inputs, scalars = Operand(instruction.storage(0), window, shaped.signature.result), {}, {}
    for n, (name, layout, dtype) in enumerate(names.arrays, 1):
        inputs[name] = Operand(instruction.storage(n), Window(layout, instruction.offset(n)), dtype)
    for (name, dtype), data in zip(names.scalars, instruction.scalars, strict=True):
        scalars[name] = np.frombuffer(data, dtype)[0]
    if operation is operations.ROLLED:
        return _of_roll(shaped.shape, out, *inputs.values(), *scalars.values())
    if operation is operations.GATHER or operation.scatters:
        return _of_indexing(shaped.shape, out, [*inputs.values(), *scalars.values()], saver)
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


def _of_indexing(shape: Ints, out: Operand, values: list[Any], saver: Saver) -> Operands:
    """A gather or a scatter is a copy, of which one side is chosen by numbers."""
    memory, within, numbers, *written, start, unit = values
    saved = saver.save(numbers.storage, numbers.part, False)
    chosen = Chosen(shape, memory.dtype, int(start), within.part.layout, saved, int(unit))
    memory = memory._replace(part=chosen)
    if written:
        return Operands({"x": written[0]}, {"out": memory}, {}, shape)
    return Operands({"x": memory}, {"out": out}, {})


def _of_opaque(instruction: Instruction, shaped: OpaqueSignature, saver: Saver) -> Operands:
    """What it writes is also among its inputs, since it may read that first."""
    operation, options = shaped.signature.operation, instruction.scalars[0].options
    assert isinstance(operation, Opaque)
    names = [*operation.names, *map(str, range(shaped.count))]
    arrays = shaped.arguments, instruction.storages, shaped.layouts, instruction.offsets
    inputs = {
        names[place]: Operand(storage, Window(layout, offset), layout.dtype)
        for place, storage, layout, offset in zip(*arrays, strict=True)
    }
    outputs = dict(list(inputs.items())[: shaped.outputs])
    if operation is ADD_ROWS:  # its keys count from 1, and its array is only the first of the rows
        keys, first, rows = inputs["keys"], inputs["first"], _window(inputs["values"]).layout
        column = Window(dense((rows.shape[0], 1), keys.dtype), _window(keys).offset)
        start = _window(first).offset // first.dtype.itemsize - options["unit"]
        within = dense((1, rows.shape[1]), POSITION)
        saved = saver.save(keys.storage, column, False)
        part = Chosen(rows.shape, first.dtype, start, within, saved, options["unit"], least=1)
        outputs["first"] = first._replace(part=part)
    return Operands(inputs, outputs, options)
