"""The side of a GPU's back end that the runtime sees, as `BackendHooks` in cuda/_hooks.py."""

from __future__ import annotations

import collections
import contextlib
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ndarray._base.layout import Layout
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.listeners import bypass
from ndarray.cuda._context import LEGACY_STREAM
from ndarray.cuda._graphs import Capture
from ndarray.cuda._hooks import Ownership
from ndarray.errors import DeviceError


class CudaHooks:
    def __init__(self, backend: Any) -> None:
        self._backend, self._tape, self._ordering = backend, backend.tape, backend.ordering
        self.name, self.context, self.pool = backend.name, backend.context, backend.pool
        self.settle, self.forget_kernels = backend.settle, backend.forget_kernels

    def flush(self, stream: int | None = None) -> None:
        self._flush_for(lambda each: stream in (None, each.stream))

    def _flush_for(self, is_needed: Callable[[Instruction], bool]) -> None:
        """Work that lacks memory may be another thread's, so it raises only if it is needed."""
        try:
            self._backend.flush()
        except MemoryError:
            if any(map(is_needed, self._tape.pending[:])):
                raise

    def layout_of(self, value: Any) -> Layout | None:
        storage = getattr(value, "_storage", None)
        if type(storage) is not Storage:
            return None
        if storage.backend is not self._backend:
            raise DeviceError(
                f"the array is on {storage.backend.name}, and the work on {self.name}"
            )
        return value._layout

    @contextlib.contextmanager
    def using(
        self, stream: int, read: Sequence[Any], written: Sequence[Any]
    ) -> Iterator[list[int]]:
        sources, targets = ({x._storage for x in each} for each in (read, written))
        bypass(sources | targets, "a custom kernel or a stream's copy")
        with self._tape.lock:
            for storage in targets:
                storage.warn_watchers()
            for storage in sources | targets:
                self._backend.flush(storage, may_write=storage in targets)
            if self._backend.faults.exist:
                self._backend.faults.trace_replay((), sources, targets)
            with self._ordering.on(stream, sources, targets):
                yield [x._storage.allocate().pointer + x._offset for x in (*read, *written)]
        for storage in targets:
            storage.writes += 1

    def begin(self, capture: Capture) -> None:
        with self._tape.lock:
            self._backend.count_masked()  # the capture could not
            self.flush(capture.stream)
            self._ordering.captures[capture.stream] = capture
            self.context.capturing[capture.stream] = capture
            self._tape.has_streams = True
            capture.modules.update([each() for each in self.context.modules.valuerefs()])
            try:
                capture.start()
            except BaseException:
                self.end(capture, False)
                raise

    def end(self, capture: Capture, is_wanted: bool) -> None:
        with self._tape.lock:
            capture.stop()
            self._tape.discard(capture.stream)
            self._ordering.reset()
            del self._ordering.captures[capture.stream], self.context.capturing[capture.stream]
            self._tape.has_streams = self._ordering.is_tracking or bool(self._ordering.captures)
            touched = capture.touched.items() if is_wanted and not capture.error else ()
            capture.touched = {s: writes for s, writes in touched if not s.is_dead()}
            for storage in capture.touched:
                storage.pin()  # a replay needs its buffer where it is
            if not self.context.failure:  # its memory came from the default stream's cache
                self.context.call("cuStreamSynchronize", LEGACY_STREAM)

    def replay(self, capture: Capture, stream: int, launch: Callable[[], object]) -> None:
        bypass(capture.touched, "the launch of a graph")
        with self._tape.lock:
            written = [storage for storage, is_written in capture.touched.items() if is_written]
            for storage in written:
                storage.warn_watchers()
            self._flush_for(lambda each: not capture.touched.keys().isdisjoint(each.storages))
            for storage in written:
                storage.writes += 1
            if self._backend.faults.exist:
                self._backend.faults.trace_replay(capture.faults, capture.touched, written)
            if stream == LEGACY_STREAM and not self._ordering.is_tracking:
                launch()
                return
            # Two replays share the graph's own memory, for which this storage stands.
            itself = capture.shared.setdefault("storage", Storage(self._backend, 0).pin())
            with self._ordering.on(stream, capture.touched, {*written, itself}, capture):
                launch()

    def owners(self) -> dict[int, Ownership]:
        found, graphs = {}, collections.Counter[int]()
        tracked = gc.get_objects()  # storages need not be among them
        storages = {each for each in gc.get_referents(*tracked) if type(each) is Storage}
        storages.update(*(instruction.storages for instruction in self._tape.pending[:]))
        for capture in (each for each in tracked if type(each) is Capture):
            graphs.update(capture.held.keys())
        for each in storages:
            if each.backend is self._backend and each.buffer:
                owner, layout = "pending work", each.token.layout
                if layout and not each.is_dead():
                    owner = f"an array of {layout.shape} {layout.dtype}"
                found[each.buffer.pointer] = Ownership(owner, len(each.leases or ()), each.origin)
        for pointer, count in graphs.items():
            known = found.get(pointer)
            found[pointer] = (
                known._replace(leases=known.leases + count) if known else Ownership("a graph")
            )
        return found
