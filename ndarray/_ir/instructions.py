"""The interface between the array and a back end: storages, instructions, and Backend itself."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import CodeType
from typing import Any, cast

import numpy as np

from ndarray._base import intrinsics
from ndarray._base.buffer import Buffer
from ndarray._base.callers import NOWHERE, Origin, callers_frame, described
from ndarray._base.dtypes import UINT8, DType
from ndarray._base.layout import Ints, Layout
from ndarray._ir.opaque import Opaque
from ndarray._ir.records import stored_size
from ndarray._ir.signature import ShapedSignature
from ndarray.errors import Error


class Token:
    """Its references keep a storage alive. `layout` is that of the array which made the storage."""

    __slots__ = ("layout",)
    layout: Layout | None


class Storage:
    """The bytes behind an array and its views. It gets a buffer when something first needs one.

    Every array that can see it holds a reference to `token`.
    `leases` has an entry for each other library that can see the memory. `writes` grows with each
    write of ours. `suspects` leads to the faults that may have spoiled it. Whatever is about
    to write, or to lend the memory, calls `warn_watchers`.
    """

    __slots__ = (
        "_pinned",
        "backend",
        "batch",
        "buffer",
        "empty_in",
        "is_needed",
        "is_temporary",
        "leases",
        "memo",
        "nbytes",
        "notes",
        "origin",
        "shift",
        "slot",
        "suspects",
        "token",
        "uses",
        "watchers",
        "writes",
    )

    def __init__(self, backend: Backend, nbytes: int) -> None:
        self._start(backend, nbytes, None)

    def _start(self, backend: Backend, nbytes: int, layout: Layout | None) -> None:
        self.backend = backend
        self.nbytes = nbytes
        self.token = Token.__new__(Token)
        self.token.layout = layout
        self.empty_in: object = False  # set by `empty`: the `key` of the capture then, or None
        if intrinsics.fields_start_empty():
            return
        self.buffer: Buffer | None = None
        self.leases: list[object] | None = None
        self.suspects: list[Any] | None = None
        self._pinned: object = None
        self.writes = 0
        self.watchers: list[Any] | None = None  # see _core/recording/snapshots.py
        self.memo: Any = None  # what the host has learned of its values; see `recall`
        self.notes: tuple[Any, ...] | None = None  # see listeners.py
        # What the `Batch` with this number has noted of it.
        self.batch = self.slot = self.shift = 0
        self.is_temporary = self.is_needed = False
        self.origin: str | None = None  # the line that made it, under the setting `debug`
        self.uses: dict[tuple[int, bool], Any] | None = None  # by stream, and whether it wrote

    def is_dead(self) -> bool:
        """Whether only pending instructions can see it.

        A weak reference to the array could not tell, for the reason given in _base/lifetimes.py.
        """
        return self._references() == _UNSHARED

    def has_one_array(self) -> bool:
        """Whether a single array, and no other library, can see it."""
        return self._references() == _UNSHARED + 1 and not self.leases

    def _references(self) -> int:
        return intrinsics.references(self.token)

    def recall(self, question: object) -> Any:
        """What `remember` was last told, if that was this question's answer and still holds."""
        memo = self.memo
        if memo is None or memo[0] != self.writes or memo[1] != question:
            return None
        was_shared = self.leases is not None  # and so perhaps written to, uncounted
        return None if was_shared else memo[2]

    def remember(self, question: object, answer: object, writes: int) -> None:
        """`writes` is the count from before the values were read."""
        self.memo = writes, question, answer

    def warn_watchers(self) -> None:
        """Let those who still need today's values copy them."""
        if self.watchers:
            with self.backend.lock:
                while self.watchers:
                    self.watchers[-1](self)
                    self.watchers.pop()

    def is_movable(self) -> bool:
        """Whether it may get another buffer: no graph or other library has had its address."""
        return self._pinned is None and self.leases is None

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


_UNSHARED = Storage(cast("Backend", None), 0)._references()


def new_storage(backend: Backend, layout: Layout) -> Storage:
    """The storage of a new array, which must keep its token."""
    storage = Storage.__new__(Storage)
    nbytes = layout.size * stored_size(layout.dtype) if layout.is_record else layout.nbytes
    storage._start(backend, nbytes, layout)
    return storage


class Fault(bytes):
    """Where one instruction reports an error that only the device can find.

    It is that instruction's last scalar, and its bytes are the address of two words: a flag, and
    the value that takes the place of "{}" in `message`. The words are its own while it lives.
    """

    error: type[Error]
    message: str
    what: str  # the operation
    origin: Origin

    def text(self, value: int) -> str:
        message = self.message.replace("{}", str(value), 1)
        return f"{message} ({self.what}, at {described(self.origin)})"


class Instruction:
    """One recorded operation, with the storage and byte offset of `count` arrays, outputs first.

    `scalars` are bytes, or else an `OpaqueCall`. A `stream` of None is the default one. Most have
    at most three arrays, which are fields: tuples would add half to the cost of recording.
    """

    __slots__ = (
        "_bytecode_offset",
        "_code",
        "_first",
        "_first_offset",
        "_others",
        "_second",
        "_second_offset",
        "_third",
        "_third_offset",
        "count",
        "scalars",
        "shaped",
        "stream",
    )
    shaped: ShapedSignature
    scalars: tuple[Any, ...]
    stream: int | None
    count: int
    _code: CodeType

    def add(self, storage: Storage, offset: int) -> None:
        """Give it its next array."""
        if self.count == 0:
            self._first, self._first_offset = storage, offset
        elif self.count == 1:
            self._second, self._second_offset = storage, offset
        elif self.count == 2:
            self._third, self._third_offset = storage, offset
        elif self.count == 3:
            self._others = [(storage, offset)]
        else:
            self._others.append((storage, offset))
        self.count += 1

    def storage(self, position: int) -> Storage:
        if position < 2:
            return self._second if position else self._first
        return self._third if position == 2 else self._others[position - 3][0]

    def offset(self, position: int) -> int:
        if position < 2:
            return self._second_offset if position else self._first_offset
        return self._third_offset if position == 2 else self._others[position - 3][1]

    @property
    def storages(self) -> tuple[Storage, ...]:
        return tuple([self.storage(position) for position in range(self.count)])

    @property
    def offsets(self) -> Ints:
        return tuple([self.offset(position) for position in range(self.count)])

    @property
    def outputs(self) -> tuple[Storage, ...]:
        return tuple([self.storage(position) for position in range(self.shaped.outputs)])

    @property
    def origin(self) -> Origin:
        """Where it was recorded."""
        return self._code, self._bytecode_offset

    @origin.setter
    def origin(self, origin: Origin) -> None:
        self._code, self._bytecode_offset = origin

    def note_caller(self) -> None:
        """Set `origin` to the user's line, without making a tuple."""
        frame = callers_frame()
        if frame is None:
            self.origin = NOWHERE
        else:
            self._code = intrinsics.code_of(frame)
            self._bytecode_offset = intrinsics.bytecode_offset(frame)


def new_instruction(
    shaped: ShapedSignature, scalars: tuple[Any, ...], output: Storage, offset: int
) -> Instruction:
    """One with only its first array so far."""
    instruction = Instruction.__new__(Instruction)
    instruction.shaped, instruction.scalars, instruction.stream = shaped, scalars, None
    instruction.count = 0
    instruction.add(output, offset)
    return instruction


class Backend(abc.ABC):
    """One device. `positions` is the storage behind every array of dtype POSITION."""

    name: str
    dlpack_device: tuple[int, int]
    capacity: int  # the bytes of memory that it has in all
    cache_bytes = 32 << 20  # of its largest cache
    positions: Storage
    is_accelerator = False
    observers: dict[int, list[Instruction]] | None = None
    """If instructions are kept: by a thread's id, a list that also gets those that it submits."""

    lock: AbstractContextManager[object]
    uncounted: Sequence[Callable[[], Any]] = ()
    """On an accelerator: weak references to selections by mask whose lengths are not yet known."""

    submit: Callable[[Instruction], None]
    """Take an instruction. No input may overlap the output, unless it is the same view."""

    flush: Callable[..., None]
    """Launch what is pending. Given a storage, raise only for a failure that affects it."""

    allocate: Callable[[int], Buffer]
    """That many bytes of new memory, with arbitrary contents."""

    def fit(self, operation: Opaque, arrays: Sequence[Any], **options: Any) -> Any:
        """For an operation that exists only for speed: its way with these arrays, or else None."""
        return None

    def is_settled(self) -> bool:
        """Whether a read would only give values, and has no error to raise."""
        return False

    def source_of(self, storage: Storage) -> tuple[Storage, int, object] | None:
        """If it is to be a copy of one element: that element's storage, its offset, and a token."""
        return None

    def hold_same_values(self, first: Storage, second: Storage) -> bool:
        """Whether pending work is known to fill both in the same way."""
        return False

    def range_of(self, storage: Storage, dtype: DType) -> tuple[float, float]:
        """Limits on a storage's integers that are known without reading them."""
        return -math.inf, math.inf

    def count_masked(self) -> None:
        """Give each of `uncounted` its length, which waits for the device."""
        for reference in self.uncounted[:]:
            getattr(reference(), "shape", None)

    def capture(self) -> Any:
        """What this thread's work is being recorded in, if it is making a graph."""
        return None

    @abc.abstractmethod
    def upload(self, storage: Storage, source: np.ndarray) -> None:
        """Fill a new storage from a host array of the same size, which has no gaps."""

    @abc.abstractmethod
    def download(self, storage: Storage, offset: int, shape: Ints, dtype: DType) -> np.ndarray:
        """A host copy of some elements that lie without gaps, once the work on them is done."""

    def read(self, storage: Storage, offset: int, nbytes: int) -> bytes:
        """As `download`, for one element's bytes."""
        return self.download(storage, offset, (nbytes,), UINT8).tobytes()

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
