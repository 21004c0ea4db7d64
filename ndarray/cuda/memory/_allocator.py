"""A GPU's allocator: blocks with one owner each, a quick cache of them, and the search for memory.

A block belongs to the stream on which it was allocated, which can reuse it at once. Whoever uses
it on another must `hold` it until that work is done.
"""

from __future__ import annotations

import collections
import gc
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ndarray._base.buffer import Buffer
from ndarray._base.cache import Cache
from ndarray._base.events import call_safely, emit
from ndarray._base.lifetimes import new_sentinel
from ndarray._base.settings import settings
from ndarray.cuda._context import LEGACY_STREAM, Context, CudaEvent
from ndarray.cuda._streams import Stream
from ndarray.cuda.memory._pool import SMALL, Pool
from ndarray.cuda.memory._resources import MemoryResource
from ndarray.errors import ArgumentError, OutOfMemoryError

SMALLEST = 512
SLACK = 64 << 20  # cached bytes that are always tolerated
UNBOUNDED = 1 << 62
ROUNDS = 2  # of all the ways to find memory

pressure_callbacks: list[Callable[[int], object]] = []


class Receipt(weakref.ref[Any]):
    """Watches a block's sentinel, and is then appended to a free list by its callback.

    That is one atomic step in C. Unlike `__del__` it needs no lock, whatever a collection breaks
    into, and it cannot swallow a KeyboardInterrupt.
    """

    __slots__ = ("pointer",)
    pointer: int


class Free(list[Receipt]):
    """Freed blocks of one size."""

    __slots__ = ("size",)

    def __init__(self, size: int = 0) -> None:
        self.size = size


class Returns(Free):
    """A list of freed blocks that go back to their resource, and are never served again."""

    def pop(self, index: object = -1) -> Receipt:
        raise IndexError


class Lender(Protocol):
    def allocate(self, nbytes: int) -> Buffer: ...


class Taken(NamedTuple):
    size: int
    stream: Stream
    resource: MemoryResource


def size_class(nbytes: int) -> int:
    """`nbytes` rounded up to one of eight sizes for each power of two."""
    unit = 1 << (nbytes.bit_length() - 4) if nbytes > 8 * SMALLEST else SMALLEST
    return -(-nbytes // unit) * unit or SMALLEST


class Allocator:
    """In front of a `Pool` it keeps freed blocks by stream and size class, and takes no lock.

    `flush` runs pending work, which may be all that keeps some memory alive.
    """

    def __init__(self, context: Context, flush: Callable[[], object] = lambda: None) -> None:
        self._context, self._flush, self._lock = context, flush, threading.RLock()
        self.resource: MemoryResource = Pool()
        self._stream = LEGACY_STREAM
        self._lender: Lender | None = None
        self._free: dict[tuple[int, int], Free] = {}
        self._homes: Cache[int, Free] = Cache(1 << 12)  # the same lists, by exact size
        self._homes_by_stream: dict[int | None, Cache[int, Free]] = {LEGACY_STREAM: self._homes}
        self._returns: list[Free] = [Returns()]  # and the free lists of earlier resources
        self._resources: list[MemoryResource] = [self.resource]
        self._held: collections.deque[tuple[CudaEvent, object]] = collections.deque()
        self.receipts: dict[int, Receipt] = {}
        self.taken: dict[int, Taken] = {}
        self._taken_bytes = self.peak = self.allocations = self._headroom = 0
        self.on_trim: list[Callable[[], object]] = []  # each lets go of blocks that it has cached
        self._is_seeking = threading.local()

    @property
    def reserved(self) -> int:
        """The bytes that the resources have from the driver."""
        return self._taken_bytes + sum(each.cached for each in self._resources)

    @property
    def in_use(self) -> int:
        """The bytes of live blocks."""
        with self._lock:
            self._give_back(self._returns)
            free = sum(each.size * len(each) for each in list(self._free.values()))
            return self._note(self._taken_bytes - free)

    def _note(self, in_use: int) -> int:
        """Frees are not counted as they come, so work out how much reuse cannot pass the peak."""
        self.peak = max(self.peak, in_use)
        self._headroom = self.peak - in_use if self._taken_bytes > self.peak else UNBOUNDED
        return in_use

    def switch(self, stream: int, lender: Lender | None = None) -> None:
        """Allocate for another stream from now on, or let a graph do it."""
        self._stream, self._lender = stream, lender
        self._homes = self._homes_by_stream.setdefault(None if lender else stream, Cache(1 << 12))

    def home_of(self, pointer: int) -> int:
        """The stream that a block belongs to."""
        taken = self.taken.get(pointer)
        return taken.stream.handle if taken else LEGACY_STREAM

    def hold(self, memory: object, until: CudaEvent) -> None:
        """Keep something alive until a stream has reached a point."""
        self._held.append((until, memory))
        self.let_go()

    def let_go(self) -> None:
        """Drop what has been held for long enough."""
        with self._lock:
            while self._held and self._held[0][0].is_done():
                self._held.popleft()

    def allocate(self, nbytes: int) -> Buffer:
        home = self._homes.get(nbytes)
        if home is None:
            if self._lender:
                return self._lender.allocate(nbytes)
            home = self._homes.keep(nbytes, self._home_for(size_class(nbytes)))
        try:
            pointer = home.pop().pointer
        except IndexError:
            pointer = 0
        block = Buffer.__new__(Buffer)
        block.pointer = pointer = pointer or self._take(size_class(nbytes))
        block.sentinel = sentinel = new_sentinel()
        receipt = self.receipts[pointer] = Receipt(sentinel, home.append)
        receipt.pointer = pointer
        self.allocations += 1
        self._headroom -= home.size
        if self._headroom < 0:
            self._note(self.in_use)
        return block

    def allocate_for_graph(self, nbytes: int) -> Buffer:
        """A block of the default stream's."""
        before = self._stream, self._lender
        try:
            self.switch(LEGACY_STREAM)
            return Allocator.allocate(self, nbytes)
        finally:
            self.switch(*before)

    def _home_for(self, size: int) -> Free:
        if type(self.resource) is not Pool:
            return self._returns[0]
        return self._free.setdefault((self._stream, size), Free(size))

    def set_resource(self, resource: MemoryResource) -> None:
        """Blocks that are in use go back to where they came from."""
        with self._lock:
            self._returns += self._free.values()
            self._free, self.resource = {}, resource
            self._resources += [resource] * (resource not in self._resources)
            for homes in self._homes_by_stream.values():
                homes.clear()
            self.trim()

    def _give_back(self, lists: list[Free]) -> None:
        for free in lists:
            while free:
                self._give_back_one(free)

    def _give_back_one(self, free: Free) -> None:
        try:
            pointer = list.pop(free).pointer
        except IndexError:
            return  # another thread took the last
        del self.receipts[pointer]
        size, stream, resource = self.taken.pop(pointer)
        self._taken_bytes -= size
        resource.deallocate(pointer, size, stream)

    def trim(self) -> None:
        """Give all that is cached back to the driver."""
        with self._lock:
            for forget in self.on_trim:
                forget()
            self._context.drain()
            self.let_go()
            self._give_back([*self._returns, *self._free.values()])
            for resource in self._resources:
                resource.trim()

    def _take(self, size: int) -> int:
        pointer = self._attempt(size) or self._seek(size)
        if self._context.changes[-1].state == "degraded":
            self._context.become("healthy", f"{size:,} bytes were allocated")
        return pointer

    def _attempt(self, size: int) -> int:
        stream = Stream(self._stream, device=self._context.ordinal)
        with self._lock:
            self.let_go()
            resource, in_use, limit = self.resource, self.in_use, settings().memory_limit
            if limit is not None and in_use + size > limit:
                return 0
            pointer = resource.reuse(size, stream) if type(resource) is Pool else 0
            if not pointer and type(resource) is Pool:
                pointer = self._make_room(resource, size, stream)
            if not pointer:
                is_over = limit is not None and self.reserved + size > limit
                if is_over or self._caches_too_much(self.reserved - in_use, size):
                    self.trim()
                if limit is None or self.reserved + size <= limit:
                    pointer = _allocated(resource, size, stream)
                elif type(resource) is Pool:
                    pointer = resource.reuse(size, stream, is_last_resort=True)
            if pointer:
                self.taken[pointer] = Taken(size, stream, resource)
                self._taken_bytes += size
                self._note(in_use + size)
            return pointer

    def _make_room(self, pool: Pool, size: int, stream: Stream) -> int:
        """Hand the pool freed blocks to split and join, but no more, or a loop would miss again."""
        for free in sorted(filter(None, self._free.values()), key=lambda each: -each.size):
            while free and (free.size < SMALL) == (size < SMALL):
                self._give_back_one(free)
                if pointer := pool.reuse(size, stream):
                    return pointer
        return 0

    def _caches_too_much(self, cached: int, size: int) -> bool:
        """On Windows and WSL, an allocation that does not fit succeeds in slow host memory."""
        return cached > SLACK and (
            cached > 2 * max(self.peak, size) + SLACK or size > self._context.free_memory()
        )

    def _seek(self, size: int) -> int:
        """Try each way to free memory. No lock of ours is held, since the ways take others."""
        device, context = f"cuda:{self._context.ordinal}", self._context

        def ask() -> None:
            for callback in pressure_callbacks[:]:
                call_safely(callback, size)

        if not getattr(self._is_seeking, "now", False):  # or else a way itself wants memory
            ways = {
                "flush": self._flush,
                "trim": self.trim,
                "collect": gc.collect,
                "callbacks": ask,
            }
            try:
                self._is_seeking.now = True
                context.become("recovering", f"{size:,} bytes are wanted")
                emit("pressure", device=device, nbytes=size, in_use=self.in_use)
                for name in [*ways] * ROUNDS:
                    ways[name]()
                    if name != "flush":
                        self.trim()
                    if pointer := self._attempt(size):
                        context.become("healthy", f"{size:,} bytes were found by {name}")
                        emit("recovery", device=device, nbytes=size, by=name)
                        return pointer
            finally:
                self._is_seeking.now = False
                if context.changes[-1].state == "recovering":
                    context.become("degraded", f"{size:,} bytes could not be found")
        limit, total = settings().memory_limit, context.target.total_memory
        most = f"it has {total:,}" if limit is None else f"memory_limit is {limit:,}"
        message = (
            f"{device} could not allocate {size:,} bytes: arrays hold {self.in_use:,}, "
            f"{self.reserved:,} are reserved, and {most}; delete arrays and try again"
        )
        emit("fault", device=device, error=message, fatal=False)
        raise OutOfMemoryError(message)


def _allocated(resource: MemoryResource, size: int, stream: Stream) -> int:
    """Zero if the resource has too little."""
    try:
        pointer = resource.allocate(size, stream)
    except MemoryError:
        return 0
    if type(pointer) is not int or pointer <= 0 or pointer % 16:
        raise ArgumentError(f"{resource!r} gave {pointer!r}, and not an aligned address")
    return pointer
