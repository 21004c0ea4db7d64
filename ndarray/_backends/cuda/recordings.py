"""Records a library call or several kernels as a graph, so that a replay can include them.

A recording is frozen, and serves only the call with exactly its pointers and scalars. All run on
the default stream, one after another, so they share their scratch memory.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any

from ndarray._backends.cuda.launches import Bound, Launcher
from ndarray._base.buffer import Buffer
from ndarray._base.cache import Sightings
from ndarray._base.counters import counters
from ndarray._base.lifetimes import when_freed
from ndarray.cuda._context import LEGACY_STREAM, Context
from ndarray.cuda._graphs import Capture, PrivateStream
from ndarray.cuda._hooks import BackendHooks
from ndarray.cuda.memory._allocator import size_class
from ndarray.errors import CaptureError, Error

MAX_RECORDINGS, MAX_KINDS = 1 << 11, 64  # each kind may keep a library's plan
MAX_SCRATCH_BYTES = 16 << 20
OTHER_LIBRARIES = frozenset(("cupy", "jax", "numba", "torch"))


class _SharedCapture(Capture):
    """Its `parts` are graphs that have yet to be made executable."""

    def __init__(self, hooks: BackendHooks) -> None:
        self._stream = PrivateStream(device=hooks.name)
        super().__init__(hooks, self._stream.handle)
        self._nbytes, self.overlaps = 0, False

    def take(self, graph: Any) -> None:
        self.parts.append(_Graph(self._hooks.context, graph))

    def constant(self, nbytes: int) -> Buffer:
        if self._nbytes + size_class(nbytes) > MAX_SCRATCH_BYTES:
            raise CaptureError("a recording would keep too much memory")
        block = super().constant(nbytes)
        self._nbytes += size_class(nbytes)
        return block


class _Graph:
    def __init__(self, context: Context, handle: Any) -> None:
        self.handle = handle
        when_freed(self, context.driver.cuGraphDestroy, handle)


class Recording:
    """It keeps the capture, which has the memory, the modules and the plans that its graph uses."""

    def __init__(self, context: Context, kind: Hashable, capture: Capture, launches: int) -> None:
        (self._graph,) = capture.parts
        self.kind, self.launches, self.graph = kind, launches, self._graph.handle
        self._context, self._capture, self._executable = context, capture, None

    def launch(self, argument: bytes, done: list[Any]) -> None:
        with self._context.current():
            if self._executable is None:
                self._executable = self._context.instantiate(self, self.graph)
            self._context.launch_graph(self._executable, done, 1)
        counters.launches += self.launches


class Recordings:
    """Use it under the tape's lock, and outside a capture. `on_forget` must drop its recordings."""

    def __init__(
        self, launcher: Launcher, hooks: BackendHooks, on_forget: Callable[[], object]
    ) -> None:
        self._launcher, self._hooks, self._on_forget = launcher, hooks, on_forget
        self._sightings = Sightings(1 << 12)
        self._capture: Capture | None = None
        self._bound: dict[tuple[Hashable, bytes], Bound] = {}
        self._kinds: dict[Hashable, bool] = {}  # whether each can be recorded
        launcher.pool.on_trim.append(self.forget)

    def forget(self) -> None:
        if self._capture:
            self._on_forget()
        self._sightings.clear()
        self._capture, self._bound, self._kinds = None, {}, {}

    def find(self, kind: Hashable, argument: bytes) -> Bound | None:
        """`kind` stands for what is launched, and `argument` for all else that the call takes."""
        if self._launcher.context.stream != LEGACY_STREAM:
            return None
        return self._bound.get((kind, argument))

    def offer(self, kind: Hashable, argument: bytes, run: Callable[[], object]) -> Bound | None:
        """Record what `run` launches, if this call has come often enough. Nothing runs."""
        if self._launcher.context.stream != LEGACY_STREAM or not self._kinds.get(kind, True):
            return None
        if not self._sightings.is_due((kind, argument)) or _could_disturb_others():
            return None
        if len(self._bound) >= MAX_RECORDINGS or len(self._kinds.keys() - {kind}) >= MAX_KINDS:
            self.forget()
        recording = None
        with contextlib.suppress(Error):
            recording = self._record(kind, run)
        self._kinds[kind] = recording is not None
        if recording is None:
            return None
        bound = self._bound[kind, argument] = recording, argument, None
        return bound

    def _record(self, kind: Hashable, run: Callable[[], object]) -> Recording | None:
        launcher, context = self._launcher, self._launcher.context
        if self._capture is None:
            new = _SharedCapture(self._hooks)
            new.shared[new.stream] = Buffer(launcher.tickets())
            self._capture = new
        capture, before = self._capture, counters.launches
        capture.parts, capture.error = [], None
        with contextlib.ExitStack() as stack:
            stack.callback(context.capturing.pop, capture.stream, None)
            context.capturing[capture.stream] = capture
            stack.callback(launcher.switch, LEGACY_STREAM, None)
            launcher.switch(capture.stream, capture)
            stack.callback(setattr, counters, "launches", before)
            stack.callback(capture.stop)
            capture.start()
            run()
            launches = counters.launches - before
        if capture.error or len(capture.parts) != 1:
            return None
        return Recording(context, kind, capture, launches)


def _could_disturb_others() -> bool:
    """While a stream is being captured, CUDA fails any thread's wait for the whole GPU."""
    return threading.active_count() > 1 and not OTHER_LIBRARIES.isdisjoint(sys.modules)
