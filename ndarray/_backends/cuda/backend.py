"""The `cuda` devices: a tape whose plans become launches."""

from __future__ import annotations

import collections
import contextlib
import functools
import math
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ndarray._backends.cuda.faults import Faults
from ndarray._backends.cuda.hooks import CudaHooks
from ndarray._backends.cuda.interpreter import Interpreter
from ndarray._backends.cuda.launches import KernelExecutable, Launch, Launcher, Retry
from ndarray._backends.cuda.matmul.products import prepare_product
from ndarray._backends.cuda.ordering import Ordering, Turn
from ndarray._backends.cuda.recordings import Recordings
from ndarray._backends.cuda.replay import Replays
from ndarray._backends.cuda.templates import forget_templates
from ndarray._base import clock, intrinsics
from ndarray._base.buffer import Buffer
from ndarray._base.cache import Cache
from ndarray._base.callers import callers_line
from ndarray._base.dtypes import DType
from ndarray._base.layout import PACK_BYTES, Ints, array_at
from ndarray._base.lifetimes import when_freed
from ndarray._base.settings import settings
from ndarray._fusion.bundles import Part
from ndarray._fusion.equality import hold_same_values
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.ranges import range_of
from ndarray._fusion.stages import Executable
from ndarray._fusion.tape import Tape
from ndarray._ir.instructions import Backend, Fault, Storage
from ndarray._ir.opaque import Opaque
from ndarray._ir.signature import OpaqueSignature
from ndarray.cuda import _bindings
from ndarray.cuda._context import LEGACY_STREAM, Context, CudaEvent
from ndarray.cuda._driver import checked
from ndarray.cuda._graphs import Capture
from ndarray.cuda._hooks import registered
from ndarray.cuda._jit import begin_compiling, compilable
from ndarray.cuda._loading import forget_modules
from ndarray.cuda._streams import refuse_in_capture
from ndarray.cuda.memory import _staging
from ndarray.cuda.memory._allocator import Allocator
from ndarray.errors import ArgumentError, Error

STAGING_BYTES = 4096
NO_MAIL = b"\xa5" * 8  # a value with these very bytes is waited for in the slower way
READING = "reading an array on the host"


class Borrowed(Buffer):
    """Another library's memory. Unlike a plain buffer it can be given to `when_freed`."""


class Lease:
    """Memory lent to another stream, which must not be reused while that stream is busy."""


class CudaBackend(Backend):
    is_accelerator = True

    def __init__(self, ordinal: int) -> None:
        _bindings.load("nvrtc")  # if it is missing, that shows before any work is recorded
        self.context = Context(ordinal)
        self.name, self.dlpack_device = f"cuda:{ordinal}", (2, ordinal)
        self.capacity = self.context.target.total_memory
        self.cache_bytes = self.context.target.l2_cache
        self.positions = Storage(self, 0).pin()
        self.positions.buffer = Buffer(0)
        self.faults = Faults(self.context)
        self.tape = Tape(self)
        self.lock = self.tape.lock
        self.pool = Allocator(self.context, self.tape.flush_if_idle)
        self.allocate = self.pool.allocate
        self.submit, self.flush = self.tape.record, self.tape.flush
        self.source_of = self.tape.source_of  # type: ignore[method-assign, assignment]
        self.returning: collections.deque[tuple[CudaEvent, object]] = collections.deque()
        self._launcher = Launcher(self.context, self.pool)
        self._replays, self.interpreter = Replays(self._launcher), Interpreter(self._launcher)
        self.launch, self.observers = self._replays.launch, self.tape.observers
        self.ordering = Ordering(self._launcher, lambda: setattr(self.tape, "has_streams", True))
        self._launches: Cache[tuple[Any, ...], Launch] = Cache(1 << 15)
        self._is_mail_due = False
        self.context.on_failure.append(self._refuse_all)
        self._hooks = registered[self.name] = CudaHooks(self)
        self._recordings = Recordings(self._launcher, self._hooks, self._replays.forget)

    @functools.cached_property
    def _staging_address(self) -> int:
        """Pinned memory for small reads, which the mailbox follows."""
        return self.context.mapped_memory(STAGING_BYTES + PACK_BYTES)

    @functools.cached_property
    def _staging(self) -> memoryview:
        return array_at(self._staging_address, (STAGING_BYTES + PACK_BYTES,), (1,), "|u1").data

    @functools.cached_property
    def _mailbox(self) -> Storage:
        mailbox = Storage(self, PACK_BYTES).pin()
        mailbox.buffer = Buffer(self._staging_address + STAGING_BYTES)
        return mailbox

    def _refuse_all(self) -> None:
        for name in "submit flush allocate fit upload download read source_of".split():
            setattr(self, name, self.context.refuse)

    def forget_kernels(self) -> None:
        with self.tape.lock:
            self.flush()
            self.context.drain()
            self.tape.forget_plans()
            self._launches.clear()
            self._recordings.forget()
            self._replays.forget()
            self.interpreter.forget()
            self._launcher.forget_kernels()
            forget_templates()
            forget_modules()

    def on_stream(self, stream: int | None, used: set[Storage], written: set[Storage]) -> Turn:
        return self.ordering.on(stream or LEGACY_STREAM, used - {self.positions}, written)

    def _here(
        self, read: Collection[Storage], written: Collection[Storage]
    ) -> AbstractContextManager[object]:
        """For a transfer, which bypasses the tape, on the calling thread's stream."""
        stream = settings().streams.get(self.name, LEGACY_STREAM)
        if stream == LEGACY_STREAM and not self.ordering.is_tracking and not self._launcher.capture:
            return clock.NOTHING
        return self.ordering.on(stream, read, written)

    def is_settled(self) -> bool:
        return not (self.faults.exist or self.context.capturing or self.context.failure)

    def hold_same_values(self, first: Storage, second: Storage) -> bool:
        with self.lock:
            return hold_same_values(self.tape.pending, first, second)

    def range_of(self, storage: Storage, dtype: DType) -> tuple[float, float]:
        with self.lock:
            return range_of(self.tape.pending, storage, dtype)

    def capture(self) -> Capture | None:
        return self.ordering.captures.get(settings().streams.get(self.name, LEGACY_STREAM))

    def prepare(self, kernel: KernelSpec, parts: list[Part]) -> Executable:
        _, shaped, offsets, _ = parts[0]
        if type(shaped) is OpaqueSignature:
            from ndarray._backends.cuda.opaque import OpaqueExecutable  # slow, and often not needed

            return OpaqueExecutable(self._launcher, kernel, shaped, offsets, self._recordings)
        try:
            launch = self._launch(parts)
        except Exception:
            launch = Retry(functools.partial(self._launch, parts))
        for part in parts[1:]:
            offsets = offsets + part.offsets
        return KernelExecutable(launch, kernel, offsets, self._recordings)

    def _launch(self, parts: list[Part]) -> Launch:
        kernel, shaped, offsets, strides = parts[0]
        program, shape = kernel.program, shaped.shape
        alignments = tuple([offset & 15 for offset in offsets])
        minor = [(each.kernel.program, each.shaped.shape, *each.strides) for each in parts[1:]]
        key = program, shape, kernel.reduced, alignments, *strides, *minor
        launch = self._launches.get(key)
        if launch is not None:
            return launch
        if kernel.kind == "product":
            launch = prepare_product(self._launcher, program, shape, alignments, strides)
        elif minor:
            launch = self._launcher.prepare_bundle(parts, alignments)
        else:
            launch = self._launcher.prepare(program, shape, kernel.reduced, alignments, strides)
        return self._launches.keep(key, launch)

    def compile(self, executables: list[Any]) -> None:
        """A launch then waits for its own kernel alone, and that is where a failure shows."""
        kernels = [x for each in executables for x in each.kernels if x.function is None]
        for kernel in dict.fromkeys(kernels):
            begin_compiling(kernel.source.text, compilable(self.context.target.architecture))

    def fit(self, operation: Opaque, arrays: Sequence[Any], **options: Any) -> Any:
        from ndarray._backends.cuda.opaque import FITS

        with self.tape.lock:
            return FITS[operation](self._launcher, self._hooks, *arrays, **options)

    def upload(self, storage: Storage, source: np.ndarray) -> None:
        self.tape.make_way(storage)
        context, host = self.context, (source.ctypes.data, source.nbytes)
        if settings().debug:
            storage.origin = callers_line()
        with self.tape.lock, self._here((), (storage,)):
            pointer, capture = storage.allocate().pointer, self._launcher.capture
            if capture:  # each replay starts from the same values
                constant = capture.constant(source.nbytes).pointer
                context.call("cuMemcpyHtoD", constant, *host)
                context.call("cuMemcpyDtoDAsync", pointer, constant, source.nbytes, context.stream)
            elif source.nbytes >= _staging.LARGE_BYTES:
                _staging.copy(context, source, pointer, storage.buffer, uploads=True)
            elif context.stream == LEGACY_STREAM:
                context.call("cuMemcpyHtoD", pointer, *host)
            else:
                context.call("cuMemcpyHtoDAsync", pointer, *host, context.stream)
                context.call("cuStreamSynchronize", context.stream)  # the source may be pinned

    def download(self, storage: Storage, offset: int, shape: Ints, dtype: DType) -> np.ndarray:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes <= STAGING_BYTES:
            return np.ndarray(shape, dtype, self.read(storage, offset, nbytes)).copy()
        refuse_in_capture(self._hooks, READING)
        values = np.empty(shape, dtype)
        with self.lock:
            self._copy_out(storage, offset, nbytes, values)
            self.settle(storage, not self.ordering.is_tracking)
        return values

    def read(self, storage: Storage, offset: int, nbytes: int) -> bytes:
        """Through pinned memory, where a kernel can itself store the scalar that it makes."""
        if self.context.capturing:
            refuse_in_capture(self._hooks, READING)
        with self.lock:
            if self._deliver(storage):
                start = STAGING_BYTES + offset
            else:
                self._copy_out(storage, offset, nbytes, None)
                start = 0
            found = self._staging[start : start + nbytes].tobytes()
            if self.returning or self.faults.exist:
                self.settle(storage, not self.ordering.is_tracking)
        return found

    def _deliver(self, storage: Storage) -> bool:
        """Have a pending scalar stored in the mailbox too, if it can be, and wait for that.

        Its arrival shows 3 us before the end of the kernel does. But only that end tells of errors,
        and of a value that an interrupted read left on its way.
        """
        was_due, self._is_mail_due = self._is_mail_due, True
        may_poll = storage.nbytes <= len(NO_MAIL) and not was_due
        if may_poll:
            self._staging[STAGING_BYTES : STAGING_BYTES + len(NO_MAIL)] = NO_MAIL
        if not self.tape.deliver(storage, self._mailbox):
            self._is_mail_due = was_due
            return False
        with clock.phase("waiting"):
            address = self._staging_address + STAGING_BYTES
            if not may_poll or self.faults.exist or not intrinsics.changes_soon(address, NO_MAIL):
                self.context.call("cuStreamSynchronize", LEGACY_STREAM)
        self._is_mail_due = False
        return True

    def _copy_out(self, storage: Storage, offset: int, nbytes: int, to: np.ndarray | None) -> None:
        """Copy to an array, or else to the staging memory, and wait."""
        self.flush(storage)
        context, target = self.context, self._staging_address if to is None else to.ctypes.data
        with self._here((storage,), ()), context.current(), clock.phase("waiting"):
            pointer = storage.allocate().pointer + offset
            if to is not None and nbytes >= _staging.LARGE_BYTES:
                _staging.copy(context, to, pointer, storage.buffer, uploads=False)
            elif (stream := context.stream) != LEGACY_STREAM:
                context.call("cuMemcpyDtoHAsync", target, pointer, nbytes, stream)
                context.call("cuStreamSynchronize", stream)
            elif status := context.driver.cuMemcpyDtoH(target, pointer, nbytes)[0]:
                checked("cuMemcpyDtoH", status)

    def synchronize(self) -> None:
        refuse_in_capture(self._hooks, "waiting for the device")
        self.flush()
        with clock.phase("waiting"):
            self.context.call("cuStreamSynchronize", LEGACY_STREAM)
            for event in list(self.context.latest.values()):
                event.wait()
        self.pool.let_go()
        self.settle()

    def settle(self, read: Storage | None = None, is_idle: bool = False) -> None:
        """After a read or a wait, raise any error that is due. `is_idle` if all work is done."""
        if self.returning:
            self._return_borrowed()
        if self.faults.exist:
            with self.tape.lock:
                self.faults.check(read, is_idle)

    def _return_borrowed(self) -> None:
        with self.tape.lock:
            while self.returning and self.returning[0][0].is_done():
                self.returning.popleft()

    def new_fault(self) -> Fault:
        fault = self.faults.new()
        if settings().streams and (capture := self.capture()):
            capture.faults.append(fault)
        return fault

    def borrow(self, pointer: int, owner: object) -> Borrowed:
        self._return_borrowed()
        when_freed(borrowed := Borrowed(pointer), self._give_back, owner)
        return borrowed

    def _give_back(self, owner: object) -> None:
        """Let go of borrowed memory only when our work so far has ended."""
        with contextlib.suppress(Error):  # with the context lost, no work is running
            event = CudaEvent(self.context, stream=LEGACY_STREAM)
            if not event.is_done():
                self.returning.append((event, owner))

    def _end_lease(self, buffer: Buffer) -> None:
        """The consumer's stream may no longer exist, so this waits for the whole context."""
        captures: list[Any] = list(self.context.capturing.values())
        if captures:  # CUDA forbids the wait
            captures[0].held[buffer.pointer] = buffer
        else:
            with contextlib.suppress(Error):
                self.context.synchronize()

    def lend(self, storage: Storage, stream: int | None) -> Lease | None:
        if stream is not None and (not isinstance(stream, int) or stream == 0 or stream < -1):
            raise ArgumentError(f"{stream!r} is no DLPack stream; use 1 for the default stream")
        refuse_in_capture(self._hooks, "exporting an array")
        with self.tape.lock:
            storage.warn_watchers()
            self.flush(storage, may_write=True)
            with self.ordering.on(LEGACY_STREAM, (), (storage,)):
                buffer = storage.allocate()
        if stream not in (None, -1, LEGACY_STREAM):
            CudaEvent(self.context, stream=LEGACY_STREAM).hold_back(stream)
        is_ordered = (
            stream in (None, LEGACY_STREAM) and self.pool.home_of(buffer.pointer) == LEGACY_STREAM
        )
        if is_ordered:
            return None
        when_freed(lease := Lease(), self._end_lease, buffer)
        return lease
