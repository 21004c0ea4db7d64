"""The interface between the array and a back end: storages, instructions, and Backend itself."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import Any, Protocol

import numpy as np

from ndarray._base.callers import Origin
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray._ir.opaque import Opaque
from ndarray._ir.signature import ShapedSignature
from ndarray.errors import Error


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

        A weak reference to the array could not tell, for the reason given in _base/lifetimes.py.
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


class Instruction:
    """One recorded operation: the storage and byte offset of each array, the outputs first.

    `scalars` are bytes, or else an `OpaqueCall`. A `stream` of None is the default one.
    """

    __slots__ = ("offsets", "origin", "scalars", "shaped", "storages", "stream")

    def __init__(
        self,
        shaped: ShapedSignature,
        storages: tuple[Storage, ...],
        offsets: Ints,
        scalars: tuple[Any, ...],
        origin: Origin,
        stream: int | None = None,
    ) -> None:
        self.shaped, self.storages, self.offsets = shaped, storages, offsets
        self.scalars, self.origin, self.stream = scalars, origin, stream

    @property
    def outputs(self) -> tuple[Storage, ...]:
        return self.storages[: self.shaped.signature.outputs]


class Backend(abc.ABC):
    """One device. `positions` is the storage behind every array of dtype POSITION."""

    name: str
    dlpack_device: tuple[int, int]
    capacity: int  # the bytes of memory that it has in all
    positions: Storage
    is_accelerator = False

    submit: Callable[[ShapedSignature, tuple[Storage, ...], Ints, tuple[Any, ...]], None]
    """Take an instruction's fields. No input may overlap the output, unless it is the same view."""

    flush: Callable[..., None]
    """Launch what is pending. Given a storage, raise only for a failure that affects it."""

    allocate: Callable[[int], Buffer]
    """That many bytes of new memory, with arbitrary contents."""

    def fit(self, operation: Opaque, arrays: Sequence[Any], **options: Any) -> Any:
        """For an operation that exists only for speed: its way with these arrays, or else None."""
        return None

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
