"""Keeps arrays right across streams, and their memory from being reused while any stream needs it.

Nothing is tracked until a second stream is first used. From then on a storage knows the point that
each stream had reached after its last use there.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from ndarray._backends.cuda.launches import Launcher
from ndarray._ir.instructions import Storage
from ndarray.cuda._context import LEGACY_STREAM, CudaEvent
from ndarray.cuda._graphs import Capture


class Turn(NamedTuple):
    """Unlike a generator, it does nothing later if an interrupt skips its end.

    Entering says whether outputs may take inputs' memory. A replay needs its inputs as they were,
    so none may while any thread captures.
    """

    end: Callable[[], None]
    may_donate: bool

    def __enter__(self) -> bool:
        return self.may_donate

    def __exit__(self, *_: object) -> None:
        self.end()


class Ordering:
    """Use it under the tape's lock. Outside `on`, work goes to the default stream."""

    def __init__(self, launcher: Launcher, on_tracking: Callable[[], object]) -> None:
        self._on_tracking = on_tracking
        self._launcher, self._context, self._pool = launcher, launcher.context, launcher.pool
        self._untracked: CudaEvent | None = None  # the end of the work before that first use
        self._is_unmarked = False
        self.streams = {LEGACY_STREAM}
        self.captures: dict[int, Capture] = {}

    @property
    def is_tracking(self) -> bool:
        return self._untracked is not None

    def on(
        self,
        stream: int,
        read: Collection[Storage],
        written: Collection[Storage],
        kept: object = None,
    ) -> Turn:
        """A `with` block whose work goes to `stream`, after all that it depends on.

        `kept` outlasts that work.
        """
        capture, storages = self.captures.get(stream), {*read, *written}
        if self._is_unmarked:  # an interrupt came between some work and its event
            self._context.drain() if self.captures else self._context.synchronize()
            self._is_unmarked = False
        if capture:
            _note(capture, storages, written)
        elif stream != LEGACY_STREAM or self.is_tracking:
            self._wait(stream, storages, written)
        foreign = [
            s.buffer for s in storages if s.buffer and self._is_foreign(s.buffer.pointer, stream)
        ]
        before = self._context.stream, self._launcher.capture
        is_marked = self._is_unmarked = self.is_tracking and not capture

        def end() -> None:
            self._launcher.switch(*before)
            if is_marked and not self._context.failure:
                self._mark(stream, storages, written, (foreign, kept) if foreign or kept else None)
            self._is_unmarked = False

        self._launcher.switch(stream, capture)
        return Turn(end, not self.captures)

    def reset(self) -> None:
        """Go back to the default stream, whatever an interrupt has left undone."""
        self._launcher.switch(LEGACY_STREAM, None)

    def _is_foreign(self, pointer: int, stream: int) -> bool:
        return self._pool.home_of(pointer) != stream

    def _wait(self, stream: int, storages: set[Storage], written: Collection[Storage]) -> None:
        if not self._untracked:
            self._untracked = CudaEvent(self._context, stream=LEGACY_STREAM)
            self._on_tracking()
        events = {self._untracked} if stream not in self.streams else set()
        for storage in storages:
            uses = storage.uses or {}
            # A dying storage's buffer may be handed on to an output.
            is_changed = storage in written or storage.is_dead()
            events.update(
                event
                for (other, is_write), event in uses.items()
                if other != stream and (is_write or is_changed)
            )
            if storage.leases and stream != LEGACY_STREAM:  # others order their work on that one
                events.add(CudaEvent(self._context, stream=LEGACY_STREAM))
        for event in events:
            event.hold_back(stream)
        self.streams.add(stream)

    def _mark(
        self, stream: int, storages: set[Storage], written: Collection[Storage], held: object
    ) -> None:
        event = self._context.latest[stream] = CudaEvent(self._context, stream=stream)
        for storage in storages:
            if storage in written:
                storage.uses = {(stream, True): event}
            else:
                storage.uses = (storage.uses or {}) | {(stream, False): event}
            if storage.leases and stream != LEGACY_STREAM:
                event.hold_back(LEGACY_STREAM)
        if held:
            self._pool.hold(held, event)


def _note(capture: Capture, storages: set[Storage], written: Collection[Storage]) -> None:
    """Keep the memory that the work finds, and the storages that arrays can still see."""
    for storage in [each for each in capture.touched if each.is_dead()]:
        del capture.touched[storage]
    for storage in storages:
        if not storage.buffer and storage.empty_in not in (False, capture.key):
            storage.buffer = capture.constant(storage.nbytes)  # it may be filled between replays
        if storage.buffer:
            capture.held.setdefault(storage.buffer.pointer, storage.buffer)
        if not storage.is_dead():
            capture.touched[storage] = storage in written or capture.touched.get(storage, False)
