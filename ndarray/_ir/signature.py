"""What an instruction does, apart from its storages, offsets and scalars: the keys of plans."""

from __future__ import annotations

import dataclasses
import functools
import math
import struct
from collections.abc import Callable, Sequence
from itertools import compress, count
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType
from ndarray._base.layout import Footprint, Ints, Layout
from ndarray._ir.opaque import Opaque
from ndarray._ir.operations import Operation
from ndarray.errors import DTypeError

KEPT_SCALARS = 8
EVERYTHING = (1 << 56,)  # the shape of a whole storage, whatever its size
_numbers = count(1)


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Signature:
    """What an instruction does, apart from sizes and strides. Equal ones are one object.

    The operation reads `inputs` and gives `result`; operands of other dtypes are cast on the way
    in and out. `dtypes` and `axes` describe the arrays, the outputs first: `axes` holds those along
    which each moves. `fresh` says that the output is a new storage.
    """

    operation: Operation
    inputs: tuple[DType, ...]
    result: DType
    is_scalar: tuple[bool, ...]
    dtypes: tuple[DType, ...]
    axes: tuple[Ints, ...]
    rank: int = 0
    reduced: Ints = ()
    fresh: bool = False
    packers: tuple[Callable[[Any], bytes], ...] = ()  # for the scalars
    is_whole: bool = False  # every array moves along every axis
    outputs: int = 1
    number: int = dataclasses.field(default_factory=_numbers.__next__)

    def __post_init__(self) -> None:
        if records := [dtype for dtype in self.dtypes if dtype.names]:
            raise DTypeError(f"this operation does not take records of {records[0]}; use a field")

    def is_address(self, position: int) -> bool:
        """Whether that array is a whole storage, in which the operation chooses its elements."""
        return self.operation.is_indirect and 0 < position <= self.operation.addresses

    def over(self, shape: Ints, strides: Sequence[Ints], output: Layout | None) -> ShapedSignature:
        """The same elementwise operation over other views, which may move along other axes."""
        loop = *self.inputs, self.result
        return shaped_signature(
            self.operation, loop, self.is_scalar, shape, self.dtypes, strides, output
        )


class ShapedSignature:
    """A signature with its sizes and strides.

    `shape` is the space that it iterates over, with axes of size 1 left out, and `strides` place
    each array in that space. `output` is the layout of the result if that is a new array.
    Otherwise `overwrites` has the bytes that it writes. In keys, `number` stands for it, and
    `family` for its signature.
    """

    __slots__ = (
        "_packed",
        "family",
        "is_urgent",
        "number",
        "output",
        "outputs",
        "overwrites",
        "shape",
        "signature",
        "step",
        "strides",
    )

    def __init__(
        self, signature: Signature, shape: Ints, strides: Sequence[Ints], output: Layout | None
    ) -> None:
        self.signature, self.shape, self.strides, self.output = signature, shape, strides, output
        self.outputs, self.family = signature.outputs, signature.number
        self.number = next(_numbers)
        self._packed: list[tuple[Any, tuple[bytes]]] | None = None
        self.step: Any = None  # what the interpreter has made of it
        self.overwrites = 0
        if output is None and signature.axes[0] and not signature.reduced:
            self.overwrites = min(math.prod(shape) * signature.dtypes[0].itemsize, 1 << 60)
        self.is_urgent = False  # whether it is launched at its call

    def packed(self, value: Any) -> tuple[bytes]:
        """The scalars of an instruction that has one. A loop's constants are the same objects."""
        if self._packed is None:
            self._packed = []
        for pair in self._packed:
            if pair[0] is value:
                return pair[1]
        scalars = (self.signature.packers[0](value),)
        if len(self._packed) >= KEPT_SCALARS:
            self._packed = []
        self._packed.append((value, scalars))
        return scalars

    def footprint(self, position: int) -> Footprint:
        """The elements that one array visits, without the axes along which it is still."""
        signature, dtype = self.signature, self.signature.dtypes[position]
        operation = signature.operation
        if operation.is_indirect and (
            signature.is_address(position) if position else operation.scatters
        ):
            return EVERYTHING, (dtype.itemsize,), dtype
        shape, strides = self.shape, self.strides[position]
        if not signature.axes[position]:
            return (), (), dtype
        if 0 in strides:
            shape, strides = tuple(compress(shape, strides)), tuple(filter(None, strides))
        return shape, strides, dtype


_signatures: Cache[tuple[Any, ...], Signature] = Cache(1 << 14)


def shaped_signature(
    operation: Operation,
    loop: tuple[DType, ...],
    is_scalar: tuple[bool, ...],
    shape: Ints,
    dtypes: tuple[DType, ...],
    strides: Sequence[Ints],
    output: Layout | None,
    reduced: Ints = (),
) -> ShapedSignature:
    """The operation's `loop` gives the dtypes of its inputs, and then that of its result."""
    if 1 in shape:
        stays = [size != 1 for size in shape]
        reduced = tuple([sum(stays[:axis]) for axis in reduced if stays[axis]])
        strides = [tuple(compress(each, stays)) for each in strides]
        shape = tuple(compress(shape, stays))
    every = tuple(range(len(shape)))
    axes = tuple([tuple(compress(every, each)) if 0 in each else every for each in strides])
    key = (
        operation,
        loop[:-1],
        loop[-1],
        is_scalar,
        dtypes,
        axes,
        len(shape),
        reduced,
        output is not None,
    )
    signature = _signatures.get(key)
    if signature is None:
        packers = tuple(map(packer, compress(loop, is_scalar)))
        if operation.can_fail:
            packers = *packers[:-1], lambda fault: fault
        is_whole = set(axes) == {every} and not operation.is_indirect
        signature = _signatures.keep(key, Signature(*key, packers, is_whole))
    return ShapedSignature(signature, shape, strides, output)


class OpaqueSignature(ShapedSignature):
    """That of an opaque operation. Its `shape`, which only reports show, is its largest array's.

    An instruction holds the written arrays first. `arguments` has each one's place in the call.
    """

    __slots__ = ("arguments", "count", "layouts")

    def __init__(self, operation: Opaque, given: Sequence[Layout | None]) -> None:
        writes, self.count = operation.writes(len(given)), len(given)
        present = {place: layout for place, layout in enumerate(given) if layout}
        self.arguments = sorted(present, key=lambda place: not writes[place])
        self.layouts = [present[place] for place in self.arguments]
        dtypes = tuple([layout.dtype for layout in self.layouts])
        outputs = sum(compress(writes, given))
        key = operation, dtypes, outputs
        signature = _signatures.get(key) or _signatures.keep(
            key,
            Signature(
                operation,
                inputs=(),
                result=dtypes[0],
                is_scalar=(),
                dtypes=dtypes,
                axes=((),) * len(dtypes),
                outputs=outputs,
            ),
        )
        shape = tuple(filter(None, max(present.values(), key=lambda each: each.size).shape))
        super().__init__(signature, shape, [layout.strides for layout in self.layouts], None)
        self.is_urgent = operation.is_urgent

    def footprint(self, position: int) -> Footprint:
        layout = self.layouts[position]
        return layout.shape, layout.strides, layout.dtype


def matrix_axes(left: Ints, right: Ints, axes: Sequence[int]) -> list[int | None]:
    """The rows and columns of a product: the first of `axes` that each operand alone moves along.

    Either is None where that operand is a vector.
    """
    pairs = (left, right), (right, left)
    return [next((axis for axis in axes if a[axis] and not b[axis]), None) for a, b in pairs]


@functools.cache
def packer(dtype: DType) -> Callable[[Any], bytes]:
    """A function from a host scalar to the bytes of its value as `dtype`."""
    code = {"l": "q", "L": "Q"}.get(dtype.char, dtype.char) if dtype.itemsize == 8 else dtype.char
    quick = struct.Struct("=" + code).pack if dtypes.name(dtype) in dtypes.STANDARD[:12] else None

    def pack(value: Any) -> bytes:
        if quick is not None and (type(value) is float or not isinstance(value, np.generic)):
            try:
                return quick(value)
            except (struct.error, OverflowError):
                pass  # NumPy knows whether this is an infinity or an error
        return dtypes.host_array(value, dtype).tobytes()

    return pack
