"""A caching allocator. Work is ordered on one stream, so a freed block can be reused at once."""

from __future__ import annotations

import gc
import threading
import weakref

from ndarray._core.cache import Cache
from ndarray._core.config import settings
from ndarray._core.errors import OutOfMemoryError
from ndarray.cuda._context import Context

SMALLEST = 512
SLACK = 64 << 20  # cached bytes that are always tolerated


class Block:
    """Device memory, which returns to its pool when this object goes."""

    __slots__ = ("__weakref__", "pointer")
    pointer: int


class Receipt(weakref.ref[Block]):
    """Outlives its block, and is then appended to a free list by its callback.

    That is one atomic step in C. Unlike `__del__` it needs no lock, whatever a collection breaks
    into, and it cannot swallow a KeyboardInterrupt.
    """

    __slots__ = ("pointer",)
    pointer: int


def size_class(nbytes: int) -> int:
    """`nbytes` rounded up to one of eight sizes for each power of two."""
    unit = 1 << (nbytes.bit_length() - 4) if nbytes > 8 * SMALLEST else SMALLEST
    return -(-nbytes // unit) * unit or SMALLEST


class Pool:
    """Keeps freed blocks by size class. `reserved` counts the bytes taken from the driver."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._free: dict[int, list[Receipt]] = {}
        self._homes: Cache[int, list[Receipt]] = Cache(1 << 12)  # the same lists, by exact size
        self._receipts: dict[int, Receipt] = {}
        self._lock = threading.RLock()
        self.reserved = 0
        self.peak = 0  # of the bytes in use, whenever the pool grew

    @property
    def cached(self) -> int:
        return sum(size * len(free) for size, free in list(self._free.items()))

    @property
    def in_use(self) -> int:
        return self.reserved - self.cached

    def allocate(self, nbytes: int) -> Block:
        home = self._homes.get(nbytes)
        if home is None:
            home = self._homes.keep(nbytes, self._free.setdefault(size_class(nbytes), []))
        try:
            pointer = home.pop().pointer
        except IndexError:
            pointer = 0
        block = Block()
        block.pointer = pointer = pointer or self._grow(size_class(nbytes))
        receipt = self._receipts[pointer] = Receipt(block, home.append)
        receipt.pointer = pointer
        return block

    def trim(self) -> None:
        """Give the cached blocks back to the driver."""
        with self._lock:
            self._context.synchronize()
            for size, free in list(self._free.items()):
                while free:
                    try:
                        pointer = free.pop().pointer
                    except IndexError:
                        break  # another thread took the last
                    self.reserved -= size
                    del self._receipts[pointer]
                    self._context.call("cuMemFree", pointer)

    def _grow(self, size: int) -> int:
        with self._lock:
            if self.cached > 2 * max(self.peak, size) + SLACK:
                self.trim()
            for relieve in (None, self.trim, self._collect):
                if relieve:
                    relieve()
                if pointer := self._reserve(size):
                    self.reserved += size
                    self.peak = max(self.peak, self.in_use)
                    return pointer
        limit, total = settings().memory_limit, self._context.total_memory
        most = f"it has {total:,}" if limit is None else f"memory_limit is {limit:,}"
        raise OutOfMemoryError(
            f"cuda:{self._context.ordinal} could not allocate {size:,} bytes: "
            f"arrays hold {self.in_use:,}, and {most}; delete arrays and try again"
        )

    def _collect(self) -> None:
        gc.collect()
        self.trim()

    def _reserve(self, size: int) -> int:
        limit = settings().memory_limit
        if limit is not None and self.reserved + size > limit:
            return 0
        try:
            return int(self._context.call("cuMemAlloc", size))
        except OutOfMemoryError:
            return 0
