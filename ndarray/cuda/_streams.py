"""Streams and events."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base.counters import counters
from ndarray._base.events import emit
from ndarray._base.lifetimes import when_freed
from ndarray._base.settings import enter_block, exit_block, settings
from ndarray.cuda._context import LEGACY_STREAM, Context, CudaEvent
from ndarray.cuda._driver import NOT_READY, checked
from ndarray.cuda._hooks import BackendHooks, hooks_for
from ndarray.errors import ArgumentError, CaptureError, DeviceError, DTypeError, ShapeError

NON_BLOCKING, PER_THREAD_STREAM = 1, 2

# Streams are used again rather than destroyed, and so is the memory that is cached for them.
_idle: dict[tuple[Context, int, type], list[int]] = collections.defaultdict(list)


def current_stream(hooks: BackendHooks) -> int:
    return settings().streams.get(hooks.name, LEGACY_STREAM)


def refuse_in_capture(hooks: BackendHooks, what: str, stream: int | None = None) -> None:
    """Raise if the calling thread, or the given stream, is capturing a graph."""
    capturing = hooks.context.capturing
    if capturing and (current_stream(hooks) in capturing or stream in capturing):
        raise CaptureError(
            f"{what} is impossible while a graph is being captured, since nothing has run yet; "
            "do it before the `with` block or after `launch()`"
        )


def _handle_of(stream: Any) -> int:
    if isinstance(stream, Stream):
        return stream.handle
    handle = stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream
    if type(handle) is not int or handle < 0:
        raise DTypeError(f"a stream is a handle or has __cuda_stream__, unlike {stream!r}")
    if handle == PER_THREAD_STREAM:
        raise ArgumentError(
            "the per-thread stream cannot be used, as any thread may launch our work"
        )
    return handle or LEGACY_STREAM


class Stream:
    """A queue of work on one GPU. In a `with` block, this thread's work goes to it.

    Arrays stay right across streams without any waits of yours.

    Parameters
    ----------
    stream : int or object
        A handle to wrap, or an object with `__cuda_stream__`; 0 is the default stream. Without
        it, the stream is a new one.
    device : Device, str or int
        The GPU, by default the current one.
    priority : int
        Of a new stream. A lower one is served sooner.

    Raises
    ------
    ArgumentError
        For the per-thread stream, since any thread may launch pending work.

    Examples
    --------
    >>> with nd.cuda.Stream():
    ...     doubled = nd.arange(3) * 2
    >>> doubled.tolist()
    [0, 2, 4]
    """

    def __init__(self, stream: Any = None, *, device: object = None, priority: int = 0) -> None:
        is_ours = isinstance(stream, Stream)
        if stream is not None:
            self.handle: int = _handle_of(stream)
        self._hooks: BackendHooks = hooks_for(
            stream.device if is_ours and device is None else device
        )
        if is_ours and stream.device != self.device:
            raise DeviceError(f"the stream is on {stream.device}, and the work on {self.device}")
        self._wrapped = stream
        if stream is not None:
            return
        idle = _idle[self._hooks.context, priority, type(self)]
        try:
            self.handle = idle.pop()
        except IndexError:
            create = "cuStreamCreateWithPriority", NON_BLOCKING, priority
            self.handle = int(self._hooks.context.call(*create))
        when_freed(self, idle.append, self.handle)

    @classmethod
    def current(cls, device: object = None) -> Stream:
        """The stream that this thread's work on a GPU goes to now."""
        return cls(current_stream(hooks_for(device)), device=device)

    @property
    def device(self) -> str:
        """The name of its GPU."""
        return self._hooks.name

    def __cuda_stream__(self) -> tuple[int, int]:
        self._hooks.flush()  # whoever asks is about to queue work behind ours
        return 0, self.handle

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.handle)

    def __repr__(self) -> str:
        return f"Stream({self.handle:#x}, device={self.device!r})"

    def __enter__(self) -> Stream:
        if self.handle != current_stream(self._hooks):
            refuse_in_capture(self._hooks, "a change of stream", self.handle)
        self._hooks.flush(self.handle)
        enter_block(device=self.device, streams=settings().streams | {self.device: self.handle})
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        exit_block()
        if kind is None:
            self._hooks.flush(self.handle)

    def _caught_up(self, what: str) -> Context:
        refuse_in_capture(self._hooks, what, self.handle)
        self._hooks.flush()
        return self._hooks.context

    def query(self) -> bool:
        """Launch what is pending, and say whether all the work on this stream is done."""
        context = self._caught_up("a query")
        with context.current():
            (status,) = context.driver.cuStreamQuery(self.handle)
            return status != NOT_READY and checked("cuStreamQuery", status) == ()

    def synchronize(self) -> None:
        """Launch what is pending, wait for this stream, and raise any deferred error."""
        self._caught_up("a wait").call("cuStreamSynchronize", self.handle)
        self._hooks.settle()

    def record(self) -> Event:
        """An event at the point that this stream has been given."""
        return Event().record(self)

    def wait(self, other: Any) -> None:
        """Hold later work here until an event, or all that another stream has now, is done."""
        if not isinstance(other, Event):
            other = (
                other if isinstance(other, Stream) else Stream(other, device=self.device)
            ).record()
        self._caught_up("a wait").call("cuStreamWaitEvent", self.handle, other._event.handle, 0)

    def copy(self, target: Any, source: Any) -> None:
        """Copy between an array and a NumPy array of the same shape, dtype and contiguous order.

        With memory from `memory.pinned_empty` it returns at once, and overlaps with other streams'
        work. Leave the NumPy array alone until this stream has caught up.
        """
        hooks, uploads = self._hooks, isinstance(source, np.ndarray)
        array, host = (target, source) if uploads else (source, target)
        layout = hooks.layout_of(array)
        if layout is None or not isinstance(host, np.ndarray):
            kinds = f"{type(target).__name__} and {type(source).__name__}"
            raise DTypeError(f"copy takes an NDArray and a NumPy array, not {kinds}")
        if (layout.shape, layout.dtype) != (host.shape, host.dtype):
            raise (DTypeError if layout.shape == host.shape else ShapeError)(
                f"the array is {layout.shape} of {layout.dtype}, "
                f"and NumPy's {host.shape} of {host.dtype}"
            )
        in_c_order = layout.c_contiguous and host.flags.c_contiguous
        if not (in_c_order or (layout.f_contiguous and host.flags.f_contiguous)):
            raise ArgumentError("copy needs both arrays in C order, or both in Fortran order")
        if not target.flags.writeable:
            raise ArgumentError("the array to write to is read-only")
        refuse_in_capture(hooks, "a copy with the host", self.handle)
        read, written = ([], [array]) if uploads else ([array], [])
        with hooks.using(self.handle, read, written) as (pointer,):
            ends = (pointer, host.ctypes.data) if uploads else (host.ctypes.data, pointer)
            name = "cuMemcpyHtoDAsync" if uploads else "cuMemcpyDtoHAsync"
            hooks.context.call(name, *ends, host.nbytes, self.handle)
            hooks.pool.hold(host, CudaEvent(hooks.context))
        counters.uploads += uploads
        counters.downloads += not uploads
        direction = "upload" if uploads else "download"
        emit("transfer", direction=direction, nbytes=host.nbytes, device=self.device)


class Event:
    """A point in a stream, once it has been recorded there.

    Examples
    --------
    >>> start = nd.cuda.Event().record()
    >>> total = nd.ones(1000).sum()
    >>> start.elapsed_time(nd.cuda.Event().record()) >= 0
    True
    """

    def __init__(self) -> None:
        self._recorded: tuple[CudaEvent, Callable[[], None]] | None = None

    def record(self, stream: Any = None) -> Event:
        """Launch what is pending, and mark the end of a stream, by default the current one."""
        stream = Stream.current() if stream is None else Stream(stream)
        event = CudaEvent(stream._caught_up("an event"), timed=True, stream=stream.handle)
        self._recorded = event, stream._hooks.settle
        return self

    @property
    def _event(self) -> CudaEvent:
        if self._recorded is None:
            raise ArgumentError("the event has not been recorded; call record() first")
        return self._recorded[0]

    @property
    def handle(self) -> int:
        """The CUevent of the latest recording."""
        return int(self._event.handle)

    def query(self) -> bool:
        """Whether the work before it is done."""
        return self._event.is_done()

    def synchronize(self) -> None:
        """Wait for the work before it, and raise any deferred error."""
        self._event.wait()
        assert self._recorded
        self._recorded[1]()

    def elapsed_time(self, end: Event) -> float:
        """The milliseconds from this event to a later one, as in CUDA. It waits for both."""
        return 1000 * end._event.seconds_since(self._event)
