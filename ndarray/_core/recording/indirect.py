"""Records the instructions that choose their own addresses: gathers, scatters, searches, rolls."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ndarray._base import dtypes
from ndarray._base.dtypes import INT64, POSITION, DType
from ndarray._base.layout import (
    Ints,
    Layout,
    axis_order,
    broadcast_strides,
    common_order,
    dense,
    layout_of,
)
from ndarray._core.array import READ_ONLY, SCALAR, NDArray, new_array
from ndarray._core.recording.elementwise import apply, converted, fault_for
from ndarray._core.recording.inference import known
from ndarray._core.recording.tracing import WIDE_BYTES
from ndarray._ir import operations
from ndarray._ir.instructions import new_instruction
from ndarray._ir.operations import Operation
from ndarray._ir.signature import ShapedSignature, shaped_signature
from ndarray.errors import ArgumentError, IndexingError


class Slices(NamedTuple):
    """Slices of `array` with one layout. Slice n is `start + n * unit` elements into the storage.

    `numbers` has the chosen ones, each below `span` or else negative.
    """

    array: NDArray
    layout: Layout
    start: int
    unit: int
    numbers: NDArray
    span: int


def slices_of(
    array: NDArray,
    axes: Sequence[int],
    indices: Sequence[NDArray],
    checked: Mapping[int, int] | None = None,
    what: str = "indexing",
    wraps: bool = True,
) -> Slices:
    """The slices that integer arrays choose, one for each of `axes`. They broadcast together.

    An index out of range chooses none. On a `checked` axis it is also an error, which names `what`
    and the number that the user has for that axis. With `wraps`, negative ones count from the end.
    """
    layout, unit, steps, first, span = _numbering(array._layout, *axes)
    numbers: Any = first
    for axis, index, (length, step) in zip(axes, indices, steps, strict=True):
        operands = numbers, index, length, length * wraps, step
        if checked and axis in checked:
            message = f"index {{}} is out of bounds for axis {checked[axis]} with size {length}"
            fault = fault_for(array._storage.backend, IndexingError, message, what)
            numbers = apply(operations.CHECKED_LOCATE, (*operands, fault))
        else:
            numbers = apply(operations.LOCATE, operands)
    start = array._offset // layout.dtype.itemsize - first * unit
    return Slices(array, layout, start, unit, numbers, span)


@functools.lru_cache(1 << 10)
def _numbering(whole: Layout, *axes: int) -> tuple[Layout, int, list[tuple[int, int]], int, int]:
    """A slice's layout, the unit, each axis's length and step, the first's number, and the span."""
    shape, strides, dtype = whole.shape, whole.strides, whole.dtype
    unit = math.gcd(*[strides[axis] for axis in axes if shape[axis] > 1]) or dtype.itemsize
    steps = [(shape[axis], strides[axis] // unit) for axis in axes]
    reaches = [(length - 1) * step for length, step in steps]
    rest = [axis for axis in range(len(shape)) if axis not in axes]
    layout = layout_of(tuple([shape[n] for n in rest]), tuple([strides[n] for n in rest]), dtype)
    first = -sum([reach for reach in reaches if reach < 0])
    return layout, unit // dtype.itemsize, steps, first, sum(map(abs, reaches)) + 1


def numbered(vector: NDArray, numbers: NDArray) -> Slices:
    """The elements of a vector at `numbers`, which are in range or else negative."""
    size, element = vector.itemsize, dense((), vector.dtype)
    start, unit = vector._offset // size, vector.strides[0] // size
    return Slices(vector, element, start, unit, numbers, vector.size)


def gather(slices: Slices, axis: int = 0, order: str = "K") -> NDArray:
    """A copy of the slices, with the axes of their numbers before their own `axis`.

    A negative number gives zeros. Order "K" follows the array's, so that reads are coalesced.
    """
    array, layout, start, unit, numbers, _ = slices
    key = operations.GATHER, layout, numbers._layout, axis, order == "K" and unit
    shaped = known.get(key) or known.keep(key, _slices_signature(*key, None))
    assert shaped.output
    result = new_array(array._storage.backend, shaped.output, 0 if shaped.output.shape else SCALAR)
    _submit(shaped, result, array, [None, numbers], (start, unit))
    return result


def scatter(slices: Slices, values: NDArray, operation: Operation = operations.SCATTER) -> None:
    """Write `values`, whose axes are those of the numbers and then those of a slice.

    Plain writes to one slice must agree, since they land in no fixed order.
    """
    array, layout, start, unit, numbers, _ = slices
    if array._flags & READ_ONLY:
        raise ArgumentError("the array to write to is read-only")
    if array._storage.distance_to(values._storage) is not None:
        values = converted(values, values.dtype)
    array._storage.writes += 1
    key = operation, layout, numbers._layout, 0, 0, values._layout
    shaped = known.get(key) or known.keep(key, _slices_signature(*key))
    _submit(shaped, array, array, [None, numbers, values], (start, unit))


def _slices_signature(
    operation: Operation,
    layout: Layout,
    numbers: Layout,
    axis: int,
    unit: int,
    values: Layout | None,
) -> ShapedSignature:
    def joined(own: Ints, theirs: Ints) -> Ints:
        return (*own[:axis], *theirs, *own[axis:])

    shape, dtype, rank = joined(layout.shape, numbers.shape), layout.dtype, len(numbers.shape)
    within = tuple([n // dtype.itemsize for n in broadcast_strides(layout, layout.shape)])
    arrays = [
        (POSITION, joined(within, (0,) * rank), INT64),
        (
            numbers.dtype,
            joined((0,) * len(within), broadcast_strides(numbers, numbers.shape)),
            INT64,
        ),
    ]
    scalars = [INT64, INT64]
    if values:
        arrays.append((values.dtype, broadcast_strides(values, shape), dtype))
        return _signature(operation, dtype, shape, arrays, scalars, None)
    order = common_order(len(shape), [joined(within, (unit,) * rank)]) if unit else None
    return _signature(operation, dtype, shape, arrays, scalars, dense(shape, dtype, order))


def search(ordered: NDArray, values: NDArray, right: bool) -> NDArray:
    """Where each of `values`, cast to the dtype of a sorted vector, would go in it."""
    dtype, wide = ordered.dtype, max(ordered._storage.nbytes, ordered.size) >= WIDE_BYTES
    key = operations.SEARCH, dtype, values._layout, wide
    shaped = known.get(key)
    if shaped is None:
        arrays = [(values.dtype, broadcast_strides(values._layout, values.shape), dtype)]
        scalars = [INT64 if wide else dtypes.INT32] * 3 + [dtypes.BOOL]
        output = dense(values.shape, INT64)
        shaped = known.keep(key, _signature(key[0], dtype, values.shape, arrays, scalars, output))
    assert shaped.output
    result = new_array(ordered._storage.backend, shaped.output, 0 if values.shape else SCALAR)
    start, stride = ordered._offset // dtype.itemsize, ordered.strides[0] // dtype.itemsize
    _submit(shaped, result, ordered, [values], (start, stride, ordered.size, right))
    return result


def rolled(array: NDArray, axis: int, shift: int) -> NDArray:
    """A new array with the elements `shift` places further along an axis, wrapping round."""
    layout, storage = array._layout, array._storage
    shape, dtype, length = layout.shape, layout.dtype, layout.shape[axis]
    key = operations.ROLLED, layout, axis, max(storage.nbytes, length) >= WIDE_BYTES
    shaped = known.get(key)
    if shaped is None:
        index = INT64 if key[-1] else dtypes.INT32
        elements = tuple(stride // dtype.itemsize for stride in layout.strides)
        along = tuple(int(n == axis) for n in range(len(shape)))
        arrays = [(POSITION, elements, index), (POSITION, along, index)]
        output = dense(shape, dtype, axis_order("K", len(shape), layout))
        shaped = known.keep(key, _signature(key[0], dtype, shape, arrays, [index] * 3, output))
    assert shaped.output
    result = new_array(storage.backend, shaped.output)
    step = (array._offset - shift * layout.strides[axis]) // dtype.itemsize
    wrapped = step + length * layout.strides[axis] // dtype.itemsize
    _submit(shaped, result, array, [None, None], (shift, step, wrapped))
    return result


def _signature(
    operation: Operation,
    memory: DType,
    shape: Ints,
    arrays: Sequence[tuple[DType, Ints, DType]],
    scalars: Sequence[DType],
    output: Layout | None,
) -> ShapedSignature:
    """Each of `arrays` has a dtype, strides, and the dtype in which the operation takes it."""
    held, strides, taken = zip(*arrays, strict=True)
    still = (0,) * len(shape)
    result, written = (output.dtype, output.strides) if output else (memory, still)
    is_scalar = (False,) * (1 + len(arrays)) + (True,) * len(scalars)
    loop, held = (memory, *taken, *scalars, result), (result, memory, *held)
    return shaped_signature(
        operation, loop, is_scalar, shape, held, [written, still, *strides], output
    )


def _submit(
    shaped: ShapedSignature,
    out: NDArray,
    memory: NDArray,
    arrays: list[NDArray | None],
    values: tuple[Any, ...],
) -> None:
    """None stands for positions."""
    backend = memory._storage.backend
    scalars = tuple(map(operator.call, shaped.signature.packers, values))
    instruction = new_instruction(shaped, scalars, out._storage, 0)
    instruction.add(memory._storage, 0)
    for array in arrays:
        if array is None:
            instruction.add(backend.positions, 0)
        else:
            instruction.add(array._storage, array._offset)
    backend.submit(instruction)
