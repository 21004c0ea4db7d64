"""The interface between the array and a back end: storages, instructions, and Backend itself."""

from __future__ import annotations

import abc
import dataclasses
import functools
import importlib
from collections.abc import Callable, Sequence
from itertools import compress
from sys import getrefcount
from typing import Any, Protocol

import numpy as np

from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType, packer
from ndarray._base.layout import Footprint, Ints, Layout
from ndarray._ir.operations import Operation
from ndarray.errors import Error

EVERYTHING = (1 << 56,)  # the shape of a whole storage, whatever its size


class Buffer(Protocol):
    """Memory that lasts as long as this object. Its address is a multiple of 16."""

    @property
    def pointer(self) -> int: ...


class Storage:
    """The bytes behind an array and its views. It gets a buffer when something first needs one.

    The array that made it holds a reference to `token`, and every view keeps that array alive.
    `leases` has an entry for each other library that can see the memory. `writes` counts our own
    writes to it since it was made. `suspects` leads to the faults that may have spoiled it.
    """

    __slots__ = (
        "_pinned",
        "backend",
        "buffer",
        "empty_in",
        "leases",
        "nbytes",
        "origin",
        "suspects",
        "token",
        "uses",
        "writes",
    )
    empty_in: object  # set by `empty`: the graph being captured then, or None
    origin: str  # the line that made it; set only under the setting `debug`
    uses: dict[tuple[int, bool], Any]  # by stream, and whether it wrote; set once there are two

    def __init__(self, backend: Backend, nbytes: int) -> None:
        self.backend = backend
        self.nbytes = nbytes
        self.token: list[Any] = []  # it has the layout of that array, for reports
        self.buffer: Buffer | None = None
        self.leases: list[object] | None = None
        self.suspects: list[Any] | None = None
        self.writes = 0

    def is_dead(self) -> bool:
        """Whether only pending instructions can see it.

        A weak reference to the array could not tell, for the reason given in lifetimes.py.
        """
        return getrefcount(self.token) == 2  # the attribute and the argument

    def pin(self) -> Storage:
        """Itself, never to count as dead."""
        self._pinned = self.token
        return self

    def allocate(self) -> Buffer:
        """The buffer, made now if there is none."""
        if self.buffer is None:
            self.buffer = self.backend.allocate(self.nbytes)
        return self.buffer

    def distance_to(self, other: Storage) -> int | None:
        """The bytes from this storage's start to the other's, or None if they cannot overlap."""
        if other is self:
            return 0
        if self.leases and other.leases:  # two imports may be one piece of memory
            return other.allocate().pointer - self.allocate().pointer
        return None

    def overlaps(self, other: Storage) -> bool:
        distance = self.distance_to(other)
        return distance is not None and -other.nbytes < distance < self.nbytes


class Fault(bytes):
    """Where one instruction reports an error that only the device can find.

    It is that instruction's last scalar, and its bytes are the address of two words: a flag, and
    the value that takes the place of "{}" in `message`. The words are its own while it lives.
    """

    error: type[Error]
    message: str

    def text(self, value: int) -> str:
        return self.message.replace("{}", str(value), 1)


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Signature:
    """What an instruction does, apart from sizes and strides. Equal ones are one object.

    The operation reads `inputs` and gives `result`; operands of other dtypes are cast on the way
    in and out. `dtypes` and `axes` describe the arrays, the output first: `axes` holds those along
    which each moves. `fresh` says that the output is a new storage.
    """

    operation: Operation
    inputs: tuple[DType, ...]
    result: DType
    is_scalar: tuple[bool, ...]
    dtypes: tuple[DType, ...]
    axes: tuple[Ints, ...]
    rank: int
    reduced: Ints
    fresh: bool
    packers: tuple[Callable[[Any], bytes], ...]
    is_whole: bool  # every array moves along every axis

    def over(self, shape: Ints, strides: Sequence[Ints], output: Layout | None) -> ShapedSignature:
        """The same elementwise operation over other views, which may move along other axes."""
        loop = *self.inputs, self.result
        return shaped_signature(
            self.operation, loop, self.is_scalar, shape, self.dtypes, strides, output
        )


class ShapedSignature:
    """An instruction without its storages, offsets and scalar values.

    `shape` is the space that it iterates over, with axes of size 1 left out, and `strides` place
    each array in that space. `output` is the layout of the result if that is a new array.
    """

    __slots__ = ("output", "shape", "signature", "strides")

    def __init__(
        self, signature: Signature, shape: Ints, strides: Sequence[Ints], output: Layout | None
    ) -> None:
        self.signature, self.shape, self.strides, self.output = signature, shape, strides, output

    def footprint(self, position: int) -> Footprint:
        """The elements that one array visits, without the axes along which it is still."""
        operation, dtype = self.signature.operation, self.signature.dtypes[position]
        if operation.is_indirect and (position == 1 or (position == 0 and operation.scatters)):
            return EVERYTHING, (dtype.itemsize,), dtype
        shape, strides = self.shape, self.strides[position]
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
    """The signature of an operation whose `loop` gives the dtypes of its inputs and then its result."""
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


# A shaped; the storage and byte offset of each array, the output first; the scalars' bytes.
Instruction = tuple[ShapedSignature, tuple[Storage, ...], Ints, tuple[bytes, ...]]


class OnStream(tuple[Any, ...]):
    """An instruction for a stream other than the default one."""

    stream: int


Placed = tuple[Storage, int, Layout]  # a procedure's array, with its byte offset


@functools.cache
def procedure(package: str, name: str) -> Callable[..., None]:
    """A back end's function for the procedure "module.function", imported on first use."""
    module, _, function = name.partition(".")
    module = "ops." + module.replace("correlation", "convolution")
    if package.endswith("cuda"):
        module = {"ops.attention": "attention.passes", "ops.products": "matmul.gemm"}.get(
            module, module
        )
    return getattr(importlib.import_module(f"{package}.{module}"), function)


def matrix_axes(left: Ints, right: Ints, axes: Sequence[int]) -> list[int | None]:
    """The rows and columns of a product: the first of `axes` that each operand alone moves along.

    Either is None where that operand is a vector.
    """
    pairs = (left, right), (right, left)
    return [next((axis for axis in axes if a[axis] and not b[axis]), None) for a, b in pairs]


class Backend(abc.ABC):
    """One device. `positions` is the storage behind every array of dtype POSITION."""

    name: str
    dlpack_device: tuple[int, int]
    capacity: int  # the bytes of memory that it has in all
    positions: Storage
    is_accelerator = False  # whether it has the procedures that exist only for speed

    submit: Callable[[Instruction], None]
    """Take an instruction. No input may overlap its output, unless the two are the same view."""

    flush: Callable[..., None]
    """Launch what is pending. Given a storage, raise only for a failure that affects it."""

    allocate: Callable[[int], Buffer]
    """That many bytes of new memory, with arbitrary contents."""

    @abc.abstractmethod
    def perform(self, name: str, arrays: Sequence[Placed | None], options: dict[str, Any]) -> Any:
        """Launch what is pending, and then a procedure, whose result it returns."""

    def capture(self) -> Any:
        """What this thread's work is being recorded in, if it is making a graph."""
        return None

    @abc.abstractmethod
    def upload(self, storage: Storage, source: np.ndarray) -> None:
        """Fill a new storage from a host array of the same size, which has no gaps."""

    @abc.abstractmethod
    def download(self, storage: Storage, offset: int, shape: Ints, dtype: DType) -> np.ndarray:
        """A host copy of some elements that lie without gaps, once the work on them is done."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Finish all work, and raise the error of an instruction that failed on the device."""

    @abc.abstractmethod
    def new_fault(self) -> Fault:
        """For an instruction that this thread is about to record."""

    @abc.abstractmethod
    def borrow(self, pointer: int, owner: object) -> Buffer:
        """Another library's memory. `owner` is kept until our last work on it is done."""

    @abc.abstractmethod
    def lend(self, storage: Storage, stream: int | None) -> object:
        """Give a storage memory, and order a consumer's stream, as DLPack numbers it, after ours.

        Keep the result for as long as the consumer has the memory.
        """
