"""A GPU's primary context: its properties, the stream that work goes to now, and its health."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from ndarray._base.clock import NOTHING, toggle_timer
from ndarray._base.counters import counters
from ndarray._base.events import emit
from ndarray._base.lifetimes import new_sentinel, when_freed
from ndarray.cuda import _background, _bindings
from ndarray.cuda._availability import availability
from ndarray.cuda._driver import (
    INVALID_CONTEXT,
    INVALID_HANDLE,
    NOT_READY,
    call,
    checked,
    device_attribute,
    on_fatal,
)
from ndarray.cuda._target import read_target
from ndarray.errors import CudaError, Error, FatalError

LEGACY_STREAM = 1
PORTABLE_AND_MAPPED = 3
FORKED = (
    "CUDA was in use before this process was forked, so it cannot be used here; "
    "start processes with the 'spawn' method"
)


# A launch that is ready to be made. It appends to its argument at the moment when it has been.
Prepared = Callable[[list[Any]], object]


def call_library(done: list[Any], function: Callable[..., object], *arguments: Any) -> None:
    """As `Context.launch`, for a library's function that launches its own kernels."""
    try:
        function(*arguments)
    except KeyboardInterrupt:
        done.append(None)
        raise
    done.append(None)
    counters.launches += 1


class HealthChange(NamedTuple):
    """When a GPU came to a state of health, in seconds since the epoch, and why."""

    time: float
    state: str
    reason: str


Change = HealthChange  # as pickles of release 0.1.0 name it


class Recorder(Protocol):
    """A graph's capture."""

    modules: set[object]  # those that it keeps loaded
    overlaps: bool  # whether our kernels in it may start before the ones ahead have ended

    def start(self) -> None: ...

    def stop(self) -> None: ...


class _Displaced(NamedTuple):
    """The context that a thread had, which is current again at the end of the `with` block."""

    driver: Any
    address: int

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.driver.cuCtxSetCurrent(self.address)


class Context:
    """The primary context of one GPU, which PyTorch, JAX and CuPy use too.

    `stream` is where launches go. Only the holder of the tape's lock changes it.
    """

    def __init__(self, ordinal: int) -> None:
        if _is_forked:
            raise FatalError(FORKED)
        self.ordinal = ordinal
        self.driver = _bindings.load("driver")
        self._device = call("cuDeviceGet", ordinal)
        # This takes a tenth of a second, in which the first work can be planned and compiled.
        self._wait_for_handle = _background.start(call, "cuDevicePrimaryCtxRetain", self._device)
        self._launch_kernel = self.driver.cuLaunchKernel
        self.capturing: dict[int, Recorder] = {}  # by stream
        self.use(LEGACY_STREAM)
        self.modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.latest: dict[int, CudaEvent] = {}  # by stream, the end of our work there
        self.events: dict[int, _Receipt] = {}
        self.idle_events: tuple[list[_Receipt], ...] = [], []  # the second can be timed
        self.failure: FatalError | None = None
        self.on_failure: list[Callable[[], object]] = []
        self.changes = collections.deque([HealthChange(time.time(), "healthy", "opened")], 64)
        name = call("cuDeviceGetName", 256, self._device).split(b"\0")[0].decode()
        self.target = read_target(name, int(call("cuDeviceTotalMem", self._device)), self.attribute)
        _contexts.add(self)

    @functools.cached_property
    def _handle(self) -> Any:
        try:
            return self._wait_for_handle()
        except Error:  # memory may have been short, so each use tries again
            return call("cuDevicePrimaryCtxRetain", self._device)

    @functools.cached_property
    def _address(self) -> int:
        return int(self._handle)

    def attribute(self, name: str) -> int:
        return device_attribute(self._device, name)

    def is_current(self) -> bool:
        """Whether this is the calling thread's context."""
        return int(self.driver.cuCtxGetCurrent()[1] or 0) == self._address

    def current(self) -> AbstractContextManager[None]:
        """A `with` block in which this is the calling thread's context.

        The thread's context is also the current device of PyTorch and CuPy, so it is restored. No
        context means the first GPU to them, so that GPU's stays, which spares later calls a switch.
        """
        if self.failure:
            self.refuse()
        before = int(self.driver.cuCtxGetCurrent()[1] or 0)
        if before == self._address:
            return NOTHING
        if before and not _is_primary(before):
            raise CudaError(
                "this thread has a CUDA context of its own, and arrays live in the GPU's "
                "primary context; pop that one first, or use cuDevicePrimaryCtxRetain"
            )
        call("cuCtxSetCurrent", self._handle)
        return _Displaced(self.driver, before) if before or self.ordinal else NOTHING

    def call(self, name: str, *arguments: Any) -> Any:
        """Call the driver in this context."""
        with self.current():
            return checked(name, *getattr(self.driver, name)(*arguments))

    def use(self, stream: int) -> None:
        """Send launches to a stream from now on."""
        self.stream, self.stream_handle = stream, self.driver.CUstream(stream)
        self._overlaps = stream in self.capturing and self.capturing[stream].overlaps

    def launch(
        self,
        function: Any,
        geometry: tuple[int, ...],
        parameters: int,
        done: list[Any],
        is_ours: bool = True,
    ) -> None:
        """Launch a kernel, and append to `done` if it was launched. Every kernel goes this way.

        `geometry` is the grid, the block and the dynamic shared bytes. `parameters` is the address
        of a table of pointers. The context is nearly always current, so that is checked afterwards.
        A user's kernel is not `is_ours`, and never starts early.
        """
        early = self._early(geometry) if self._overlaps and is_ours else None
        try:
            (status,) = (
                self.driver.cuLaunchKernelEx(early, function, parameters, 0)
                if early
                else self._launch_kernel(function, *geometry, self.stream_handle, parameters, 0)
            )
        except BaseException:
            done.append(None)  # an interrupt can be delivered only once the driver has returned
            raise
        if not status:
            done.append(None)
            counters.launches += 1
        elif status in (INVALID_CONTEXT, INVALID_HANDLE) and not self.is_current():
            with self.current():
                self.launch(function, geometry, parameters, done, is_ours)
        else:
            checked("cuLaunchKernel", status)

    def _early(self, geometry: tuple[int, ...]) -> Any:
        """A launch that leaves the waiting to `await_earlier_kernels` in kernels/base/ptx.cuh."""
        own, attribute = self.driver.CUlaunchConfig(), self.driver.CUlaunchAttribute()
        ids = self.driver.CUlaunchAttributeID
        attribute.id = ids.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
        own.gridDimX, own.gridDimY, own.gridDimZ = geometry[:3]
        own.blockDimX, own.blockDimY, own.blockDimZ, own.sharedMemBytes = geometry[3:]
        own.hStream, own.attrs, own.numAttrs = self.stream_handle, [attribute], 1
        return own

    def instantiate(self, owner: object, graph: Any) -> Any:
        """The executable form of a graph, which lasts as long as `owner`."""
        executable = self.call("cuGraphInstantiate", graph, 0)
        when_freed(owner, self.driver.cuGraphExecDestroy, executable)
        return executable

    def launch_graph(self, executable: Any, done: list[Any], entries: int) -> None:
        """As `launch`, with this context current, for a graph that adds `entries` to `done`."""
        launched = [None] * entries
        try:
            (status,) = self.driver.cuGraphLaunch(executable, self.stream_handle)
        except BaseException:
            done += launched
            raise
        if status:
            checked("cuGraphLaunch", status)
        done += launched

    def free_memory(self) -> int:
        """The bytes of the GPU's own memory that no process has."""
        return int(self.call("cuMemGetInfo")[0])

    def mapped_memory(self, nbytes: int) -> int:
        """Pinned host memory, which the GPU reaches at the same address."""
        return int(self.call("cuMemHostAlloc", nbytes, PORTABLE_AND_MAPPED))

    def allow_shared_memory(self, function: Any, nbytes: int) -> None:
        """Let a kernel have more dynamic shared memory than the usual 48 KiB."""
        which = self.driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.call("cuFuncSetAttribute", function, which, nbytes)

    def clear(self, pointer: int, nbytes: int) -> None:
        self.call("cuMemsetD8Async", pointer, 0, nbytes, self.stream)

    def synchronize(self) -> None:
        """Wait for the work on every stream. While a graph is being captured, CUDA forbids it."""
        self.call("cuCtxSynchronize")

    def drain(self) -> None:
        """Wait for our own work on every stream, which does no harm to a capture."""
        for stream in {LEGACY_STREAM, self.stream} - self.capturing.keys():
            self.call("cuStreamSynchronize", stream)
        for event in list(self.latest.values()):
            event.wait()

    @contextlib.contextmanager
    def captures_paused(self) -> Iterator[None]:
        """For a library's set-up, which may wait for the whole GPU. Hold the tape's lock."""
        with contextlib.ExitStack() as stack:
            for capture in list(self.capturing.values()):
                capture.stop()
                stack.callback(capture.start)
            yield

    def load_module(self, owner: object, image: bytes) -> Any:
        """Its handle, which lasts as long as `owner`. A graph keeps all that it might be using."""
        handle = self.call("cuModuleLoadData", image)
        when_freed(owner, self.driver.cuModuleUnload, handle)
        self.modules[id(owner)] = owner
        for capture in list(self.capturing.values()):
            capture.modules.add(owner)
        return handle

    def become(self, state: str, reason: str) -> None:
        """Note a new state of health. Nothing follows "failed"."""
        if self.changes[-1].state not in (state, "failed"):
            self.changes.append(HealthChange(time.time(), state, reason))

    def fail(self, failure: FatalError) -> None:
        if not self.failure:
            self.failure = failure
            self.become("failed", str(failure))
            for listener in self.on_failure:
                listener()

    def refuse(self, *_: object, **__: object) -> Any:
        """Raise the failure anew."""
        first = self.failure
        assert first
        raise FatalError(str(first)).of(first.library, first.call, first.code)


class CudaEvent:
    """The point that a stream, by default that in use, has reached when this is made."""

    def __init__(self, context: Context, *, timed: bool = False, stream: int | None = None) -> None:
        self._context = context
        idle = context.idle_events[timed]
        try:
            self.handle = idle.pop().handle
        except IndexError:
            self.handle = context.call("cuEventCreate", 0 if timed else 2)
        self._sentinel = new_sentinel()
        receipt = _Receipt(self._sentinel, idle.append)
        receipt.handle = self.handle  # before any call, in which an interrupt could come
        context.events[int(self.handle)] = receipt
        context.call("cuEventRecord", self.handle, context.stream if stream is None else stream)

    def is_done(self) -> bool:
        (status,) = self._context.driver.cuEventQuery(self.handle)
        if status not in (0, NOT_READY):
            with self._context.current():  # which a fatal fault is then blamed on
                checked("cuEventQuery", status)
        return not status

    def wait(self) -> None:
        self._context.call("cuEventSynchronize", self.handle)

    def hold_back(self, stream: int) -> None:
        """Make another stream wait for this point."""
        self._context.call("cuStreamWaitEvent", stream, self.handle, 0)

    def seconds_since(self, earlier: CudaEvent) -> float:
        earlier.wait()
        self.wait()
        return float(self._context.call("cuEventElapsedTime", earlier.handle, self.handle)) / 1000


class Stopwatch:
    """Times the GPU's work in a `with` block, apart from where that waits for a compiler."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._marks: list[CudaEvent] = []  # a start, a stop, and so on

    def _toggle(self) -> None:
        if self._context.stream not in self._context.capturing:  # where nothing runs
            self._marks.append(CudaEvent(self._context, timed=True))

    def __enter__(self) -> Stopwatch:
        self._toggle()
        self._token = toggle_timer.set(self._toggle)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        toggle_timer.reset(self._token)
        if kind is None:
            self._toggle()

    @property
    def has_run(self) -> bool:
        """False if the work was only captured."""
        return bool(self._marks)

    def seconds(self) -> float:
        """It waits for that work."""
        spans = zip(self._marks[::2], self._marks[1::2], strict=True)
        return sum(stop.seconds_since(start) for start, stop in spans)


class _Receipt(weakref.ref[Any]):
    """Returns an event for reuse in one step in C, which cannot swallow a KeyboardInterrupt."""

    __slots__ = ("handle",)
    handle: Any


_contexts: weakref.WeakSet[Context] = weakref.WeakSet()
_primaries: set[int] = set()
_is_forked = False


def _is_primary(current: int) -> bool:
    if current not in _primaries:
        device = call("cuCtxGetDevice")
        _primaries.add(int(call("cuDevicePrimaryCtxRetain", device)))
        call("cuDevicePrimaryCtxRelease", device)
    return current in _primaries


def _note_fatal(error: CudaError) -> CudaError:
    for context in [each for each in _contexts if each.is_current()]:
        if not context.failure:
            message = (
                f"cuda:{context.ordinal} had a fatal fault, in this call or before it: {error}. "
                "Its arrays are lost, and the process must restart before it can use the GPU again"
            )
            context.fail(FatalError(message).of(error.library, error.call, error.code))
            emit("fault", device=f"cuda:{context.ordinal}", error=str(error), fatal=True)
        return context.failure or error
    return error


def _after_fork() -> None:
    global _is_forked
    _is_forked = bool(availability.cache_info().currsize and availability().usable)
    for context in list(_contexts):
        context.fail(FatalError(FORKED))


on_fatal.append(_note_fatal)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
