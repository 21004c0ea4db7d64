"""CUDA graphs: work that is recorded once, and replayed in one launch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ndarray._base.buffer import Buffer
from ndarray._base.counters import counters
from ndarray._base.lifetimes import new_sentinel
from ndarray._base.settings import enter_block, exit_block, settings
from ndarray.cuda._context import LEGACY_STREAM
from ndarray.cuda._driver import checked
from ndarray.cuda._hooks import BackendHooks, hooks_for
from ndarray.cuda._streams import Stream, current_stream, refuse_in_capture
from ndarray.cuda.memory._allocator import Receipt, size_class
from ndarray.errors import CaptureError, Error

SPOILT = 901  # a status
RELAXED = 2  # a mode of capture, which lets us allocate and load kernels meanwhile


class PrivateStream(Stream):
    """Its handle is never that of a user's stream."""


class Capture:
    """All that a graph's work needs for as long as the graph lasts.

    Its blocks are used again within it, in the stream's order, and by nothing else.
    """

    def __init__(self, hooks: BackendHooks, stream: int) -> None:
        self.stream, self._hooks = stream, hooks
        self.overlaps = hooks.context.target.compute_capability >= (9, 0)
        self.key = object()  # stands for it where a reference would make a cycle
        self.held: dict[int, Any] = {}  # buffers, by address
        self.touched: dict[Any, bool] = {}  # the layer above's storages, true if written
        self.before_launch: dict[Any, Callable[[], object]] = {}
        self.shared: dict[object, Any] = {}  # what launches on one stream share
        self.modules: set[object] = set()
        self.faults: list[Any] = []  # through which its instructions report errors
        self.parts: list[Any] = []  # executable graphs, one for each `start`
        self.error: Error | None = None
        self._free: dict[int, list[Receipt]] = {}
        self._receipts: dict[int, Receipt] = {}

    def start(self) -> None:
        """Record the stream's work. Call this and `stop` under the tape's lock, on any thread."""
        context = self._hooks.context
        context.call(
            "cuStreamBeginCapture", self.stream, context.driver.CUstreamCaptureMode(RELAXED)
        )

    def stop(self) -> None:
        """Make a part of what was recorded. An error is kept for the thread that is capturing."""
        context = self._hooks.context
        status, graph = context.driver.cuStreamEndCapture(self.stream)
        try:
            if status == SPOILT:
                raise CaptureError(
                    "the capture was spoilt: other code waited for its stream or the whole GPU"
                )
            checked("cuStreamEndCapture", status)
            self.take(graph)
        except Error as error:
            self.error = self.error or error.with_traceback(None)

    def take(self, graph: Any) -> None:
        """Make a part of a graph that is now this capture's to destroy."""
        context = self._hooks.context
        try:
            self.parts.append(context.instantiate(self, graph))
        finally:
            context.driver.cuGraphDestroy(graph)

    def constant(self, nbytes: int) -> Buffer:
        """Memory that none of the graph's earlier work has used."""
        block = self._hooks.pool.allocate_for_graph(nbytes)
        self.held[block.pointer] = block
        return block

    def allocate(self, nbytes: int) -> Buffer:
        home = self._free.setdefault(size_class(nbytes), [])
        own = self.held[home.pop().pointer] if home else self.constant(nbytes)
        block = Buffer(own.pointer, own)
        block.sentinel = new_sentinel()
        receipt = self._receipts[own.pointer] = Receipt(block.sentinel, home.append)
        receipt.pointer = own.pointer
        return block

    @contextlib.contextmanager
    def outside(self) -> Iterator[None]:
        """Work in this block runs at once, and is no part of the graph."""
        enter_block(streams=settings().streams | {self._hooks.name: LEGACY_STREAM})
        try:
            yield
        finally:
            exit_block()


class Graph:
    """`with Graph() as g:` records this thread's work on one GPU, and `g.launch()` replays it.

    Nothing runs in the block. A replay reads and writes the same arrays, with the same Python
    scalars, and with fresh random numbers.

    Parameters
    ----------
    device : Device, str or int
        The GPU, by default the current one.

    Raises
    ------
    CaptureError
        If the block reads a value, waits, or changes the stream.

    Examples
    --------
    >>> x = nd.zeros(2)
    >>> with nd.cuda.Graph() as graph:
    ...     x += 1
    >>> graph.launch()
    >>> graph.launch()
    >>> x.tolist()
    [2.0, 2.0]
    """

    def __init__(self, device: object = None) -> None:
        self._hooks = hooks_for(device)
        self._capture: Capture | None = None
        self._is_ready = False

    def __enter__(self) -> Graph:
        hooks = self._hooks
        refuse_in_capture(hooks, "another capture")
        if self._capture:
            raise CaptureError("a Graph captures once; make a new one")
        self._stream = PrivateStream(device=hooks.name)
        self._capture = Capture(hooks, self._stream.handle)
        hooks.begin(self._capture)
        streams = settings().streams | {hooks.name: self._stream.handle}
        enter_block(device=hooks.name, streams=streams)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        capture, is_wanted = self._capture, False
        assert capture
        try:
            if kind is None:
                self._hooks.flush(capture.stream)
                is_wanted = True
        finally:
            exit_block()
            self._hooks.end(capture, is_wanted)
            del self._stream
        if is_wanted and capture.error:
            raise capture.error
        self._is_ready = is_wanted

    def launch(self, stream: Any = None) -> None:
        """Launch what is pending, then replay on a stream, by default the current one."""
        hooks, capture = self._hooks, self._capture
        if capture is None or not self._is_ready:
            raise CaptureError("the graph has no finished capture to launch")
        refuse_in_capture(hooks, "launching a graph")
        handle = (
            current_stream(hooks) if stream is None else Stream(stream, device=hooks.name).handle
        )
        for prepare in capture.before_launch.values():
            prepare()

        def launch_parts() -> None:
            for part in capture.parts:
                hooks.context.call("cuGraphLaunch", part, handle)

        hooks.replay(capture, handle, launch_parts)
        counters.launches += len(capture.parts)
