"""NCCL's communicators, used so that nothing waits for ever.

Calls do not block, and are polled. A collective that is stuck on the GPU is found by a thread that
watches its end, and which aborts the communicator to let the stream go on.
"""

from __future__ import annotations

import collections
import contextlib
import threading
import time
from typing import Any

from ndarray._base.counters import counters
from ndarray.cuda import _bindings
from ndarray.cuda._context import Context, CudaEvent
from ndarray.errors import CudaError, Error, RankError

ID_BYTES, IN_PROGRESS, PAUSE = 128, 7, 0.02
OPERATIONS = {"sum": 0, "max": 2, "min": 3}
TYPES = {"int8": 0, "uint8": 1, "int32": 2, "uint32": 3, "int64": 4, "uint64": 5}
TYPES |= {"float32": 7, "float64": 8}


def _call(name: str, *arguments: Any) -> Any:
    library = _bindings.load("nccl")
    try:
        return getattr(library, name)(*arguments)
    except library.NCCLError as error:
        raise _failure(name, int(error.status), error) from error


def _failure(name: str, status: int, reason: object) -> CudaError:
    message = f"nccl's {name} failed: {reason}; NCCL_DEBUG=WARN says more"
    return CudaError(message).of("nccl", name, status)


def unique_id() -> bytes:
    """The 128 bytes that name a new communicator. One rank makes them, and passes them to all."""
    return bytes(_call("get_unique_id"))


class Group:
    """After any failure it is aborted, and refuses further work."""

    def __init__(self, context: Context, name: bytes, rank: int, size: int, timeout: float) -> None:
        self._context, self._timeout = context, timeout
        self._lock = threading.RLock()
        self._unfinished: collections.deque[tuple[CudaEvent, Any]] = collections.deque()
        self.ending: Error | None = None
        config = _bindings.load("nccl").Config()
        config.blocking = 0
        with context.current():
            members = size, rank, 1, bytearray(name)
            self._handle = _call("comm_init_rank_scalable", *members, config.ptr)
        self._await("comm_init_rank_scalable")

    def _await(self, name: str) -> None:
        start = time.monotonic()
        try:
            while (status := int(_call("comm_get_async_error", self._handle))) == IN_PROGRESS:
                if (waited := time.monotonic() - start) > self._timeout:
                    raise self._lateness(name)
                time.sleep(min(waited / 8, PAUSE))
            if status:
                raise _failure(name, status, f"status {status}")
        except BaseException as error:
            self._abort(error if isinstance(error, Error) else CudaError(f"{name} was interrupted"))
            raise

    def _lateness(self, name: str) -> RankError:
        return RankError(f"not every rank came to {name} within {self._timeout} s")

    def _abort(self, reason: Error) -> None:
        if not self.ending:
            self.ending = reason
            _call("comm_abort", self._handle)

    def run(self, name: str, fault: Any, *arguments: int) -> None:
        """Start a collective on the stream in use. If it never ends, `fault` is reported."""
        with self._lock:
            if self.ending:
                raise type(self.ending)(f"the communicator has ended: {self.ending}")
            with self._context.current():
                _call(name, *arguments, self._handle, self._context.stream)
            self._await(name)
            counters.launches += 1
            self._unfinished.append((CudaEvent(self._context), fault))
            if len(self._unfinished) == 1:
                threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        since = time.monotonic()
        while True:
            time.sleep(PAUSE)
            with self._lock, contextlib.suppress(Error):
                try:
                    while self._unfinished and self._unfinished[0][0].is_done():
                        self._unfinished.popleft()
                        since = time.monotonic()
                    is_late = time.monotonic() - since > self._timeout
                    is_stuck = bool(self._unfinished) and (
                        self.ending
                        or is_late
                        or int(_call("comm_get_async_error", self._handle)) not in (0, IN_PROGRESS)
                    )
                except Error:
                    is_stuck = True
                if is_stuck:
                    while self._unfinished:
                        self._unfinished.pop()[1].report()
                    self._abort(self._lateness("a collective"))
                if not self._unfinished:
                    return

    def close(self) -> None:
        while self._unfinished:
            time.sleep(PAUSE)
        with self._lock:
            if not self.ending:
                _call("comm_finalize", self._handle)
                self._await("comm_finalize")
                self.ending = CudaError("it was closed")
                _call("comm_destroy", self._handle)
