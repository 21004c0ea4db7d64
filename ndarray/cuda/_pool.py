"""A caching allocator. Work is ordered on one stream, so a freed block can be reused at once."""

from __future__ import annotations

import gc
import threading

from ndarray._core.cache import Cache
from ndarray._core.config import settings
from ndarray._core.errors import OutOfMemoryError
from ndarray.cuda._context import Context

SMALLEST = 512
SLACK = 64 << 20  # cached bytes that are always tolerated


class Block:
    """Device memory, which returns to its pool when this object goes."""

    __slots__ = ("home", "pointer")
    home: list[int]
    pointer: int

    def __del__(self) -> None:
        # One atomic step and no lock, since a collection can run this anywhere.
        try:
            self.home.append(self.pointer)
        except AttributeError:
            pass  # the allocation failed


def size_class(nbytes: int) -> int:
    """`nbytes` rounded up to one of eight sizes for each power of two."""
    unit = 1 << (nbytes.bit_length() - 4) if nbytes > 8 * SMALLEST else SMALLEST
    return -(-nbytes // unit) * unit or SMALLEST


class Pool:
    """Keeps freed blocks by size class. `reserved` counts the bytes taken from the driver."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._free: dict[int, list[int]] = {}
        self._homes: Cache[int, list[int]] = Cache(1 << 12)  # the same lists, by exact size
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
        block = Block()
        block.home = home
        try:
            block.pointer = home.pop()
            return block
        except IndexError:
            pass
        with self._lock:
            block.pointer = self._grow(size_class(nbytes))
        return block

    def trim(self) -> None:
        """Give the cached blocks back to the driver."""
        with self._lock:
            self._context.synchronize()
            for size, free in list(self._free.items()):
                while free:
                    try:
                        pointer = free.pop()
                    except IndexError:
                        break  # another thread took the last
                    self.reserved -= size
                    self._context.call("cuMemFree", pointer)

    def _grow(self, size: int) -> int:
        if self.cached > 2 * max(self.peak, size) + SLACK:
            self.trim()
        pointer = self._reserve(size)
        if not pointer:
            self.trim()
            pointer = self._reserve(size)
        if not pointer:
            gc.collect()
            self.trim()
            pointer = self._reserve(size)
        if not pointer:
            limit = settings().memory_limit
            most = (
                f"memory_limit is {limit:,}"
                if limit is not None
                else f"it has {self._context.total_memory:,}"
            )
            raise OutOfMemoryError(
                f"cuda:{self._context.ordinal} could not allocate {size:,} bytes: "
                f"arrays hold {self.in_use:,}, and {most}; delete arrays and try again"
            )
        self.reserved += size
        self.peak = max(self.peak, self.in_use)
        return pointer

    def _reserve(self, size: int) -> int:
        limit = settings().memory_limit
        if limit is not None and self.reserved + size > limit:
            return 0
        try:
            return int(self._context.call("cuMemAlloc", size))
        except OutOfMemoryError:
            return 0
