"""The default resource: a pool that splits large segments, and joins their pieces again."""

from __future__ import annotations

import bisect
import contextlib
from typing import NamedTuple

from ndarray._base.settings import settings
from ndarray.cuda._streams import Stream
from ndarray.cuda.memory._resources import Direct, MemoryResource

SMALL, SMALL_SEGMENT = 1 << 20, 2 << 20  # small pieces have segments of their own
MAX_SHARE = 16  # a far smaller piece would keep a large segment from being given back


class Segment(NamedTuple):
    nbytes: int
    stream: Stream
    arena: Arena


class Arena:
    """The free pieces for one stream, by size and by their two ends.

    A piece enters `by_size` first and leaves it last, so an interrupt can only lose or isolate it.
    """

    def __init__(self) -> None:
        self.by_size: list[tuple[int, int]] = []
        self.size_at: dict[int, int] = {}
        self.start_before: dict[int, int] = {}

    def add(self, start: int, size: int) -> None:
        bisect.insort(self.by_size, (size, start))
        self.size_at[start], self.start_before[start + size] = size, start

    def remove(self, start: int, size: int) -> int:
        self.start_before.pop(start + size, None)
        self.size_at.pop(start, None)
        del self.by_size[bisect.bisect_left(self.by_size, (size, start))]
        return size


class Pool(MemoryResource):
    """Takes segments from `upstream`, and serves each request from the free piece that fits best.

    Without `splits`, or under a `memory_limit`, a segment serves only requests of its own size.
    """

    def __init__(self, upstream: MemoryResource | None = None, *, splits: bool = True) -> None:
        self._upstream, self._splits = upstream or Direct(), splits
        self._arenas: dict[tuple[int, bool], Arena] = {}
        self._segments: dict[int, Segment] = {}
        self._cached = 0

    @property
    def cached(self) -> int:
        """The bytes of its free pieces, and of those upstream."""
        return self._cached + self._upstream.cached

    def _arena(self, nbytes: int, stream: Stream) -> Arena:
        key = stream.handle, nbytes < SMALL
        return self._arenas.get(key) or self._arenas.setdefault(key, Arena())

    def _may_split(self) -> bool:
        return self._splits and settings().memory_limit is None

    def reuse(self, nbytes: int, stream: Stream, is_last_resort: bool = False) -> int:
        """The address of a free piece, or 0 if none suits."""
        arena = self._arena(nbytes, stream)
        place = bisect.bisect_left(arena.by_size, (nbytes, 0))
        if place == len(arena.by_size):
            return 0
        size, start = arena.by_size[place]
        largest = max(MAX_SHARE * nbytes, SMALL_SEGMENT) if self._may_split() else nbytes
        if size > largest and not is_last_resort:
            return 0
        arena.remove(start, size)
        if size > nbytes:
            arena.add(start + nbytes, size - nbytes)
        self._cached -= nbytes
        return start

    def allocate(self, nbytes: int, stream: Stream) -> int:
        """A free piece, or a piece of a new segment."""
        if pointer := self.reuse(nbytes, stream):
            return pointer
        for size in (SMALL_SEGMENT, nbytes) if nbytes < SMALL and self._may_split() else (nbytes,):
            with contextlib.suppress(MemoryError):
                start, arena = self._upstream.allocate(size, stream), self._arena(nbytes, stream)
                self._segments[start] = Segment(size, stream, arena)
                if size > nbytes:
                    arena.add(start + nbytes, size - nbytes)
                    self._cached += size - nbytes
                return start
        if pointer := self.reuse(nbytes, stream, is_last_resort=True):
            return pointer
        raise MemoryError(f"no segment of {nbytes:,} bytes is to be had")

    def deallocate(self, pointer: int, nbytes: int, stream: Stream) -> None:
        """Keep a piece, joined with its free neighbours."""
        arena, end = self._arena(nbytes, stream), pointer + nbytes
        self._cached += nbytes
        if end in arena.size_at and end not in self._segments:
            end += arena.remove(end, arena.size_at[end])
        if pointer in arena.start_before and pointer not in self._segments:
            start = arena.start_before[pointer]
            pointer -= arena.remove(start, pointer - start)
        arena.add(pointer, end - pointer)

    def trim(self) -> None:
        """Give back the segments that are wholly free."""
        for start, (nbytes, stream, arena) in list(self._segments.items()):
            if arena.size_at.get(start) == nbytes:
                self._cached -= arena.remove(start, nbytes)
                del self._segments[start]
                self._upstream.deallocate(start, nbytes, stream)
        self._upstream.trim()
