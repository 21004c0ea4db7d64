"""Calls of the driver, and the exceptions for its statuses."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from ndarray.cuda import _background, _bindings
from ndarray.errors import CudaError, OutOfMemoryError

INVALID_VALUE, OUT_OF_MEMORY, STUB_DRIVER, NO_DEVICE = 1, 2, 34, 100
INVALID_CONTEXT, NO_BINARY, INVALID_HANDLE, NOT_FOUND, NOT_READY = 201, 209, 400, 500, 600
NEWER_PTX = 222
# After any of these, CUDA refuses all further work in the process.
FATAL = frozenset((214, 220, 700, 702, 710, 714, 715, 716, 717, 718, 719))

on_fatal: list[Callable[[CudaError], CudaError]] = []  # each turns the error into that to raise


def checked(name: str, status: Any, *results: Any) -> Any:
    """The results of the driver call `name`, or the exception for its status."""
    if not status:
        return results[0] if len(results) == 1 else results
    origin = "driver", name, int(status)
    if status == OUT_OF_MEMORY:
        raise OutOfMemoryError(f"{name} failed: the GPU is out of memory").of(*origin)
    error = CudaError(f"{name} failed: {getattr(status, 'name', 'error')} ({int(status)})")
    error = error.of(*origin)
    for hook in on_fatal if int(status) in FATAL else ():
        error = hook(error)
    raise error


def call(name: str, *arguments: Any) -> Any:
    """Call the driver."""
    return checked(name, *getattr(_bindings.load("driver"), name)(*arguments))


def library_error(library: str, name: str, error: Exception, is_memory: bool = False) -> Exception:
    """Our exception for that of a library's binding. If a fatal fault is the cause, it raises."""
    (status,) = _bindings.load("driver").cuStreamQuery(1)
    if int(status) in FATAL:
        checked(name, status)
    kind = OutOfMemoryError if is_memory else CudaError
    reason = "the GPU is out of memory" if is_memory else error
    code = getattr(error, "status", None)
    return kind(f"{library}'s {name} failed: {reason}").of(library, name, code and int(code))


@functools.cache
def device_count() -> int:
    """The number of visible GPUs; zero where there is no driver."""
    if not _bindings.has_driver():
        return 0
    driver, wait_for_nvrtc = _bindings.load("driver"), _background.start(_bindings.load, "nvrtc")
    (status,) = driver.cuInit(0)  # each takes a tenth of a second
    with contextlib.suppress(CudaError):  # whatever needs NVRTC reports that
        wait_for_nvrtc()
    if status in (NO_DEVICE, STUB_DRIVER):
        return 0
    checked("cuInit", status)
    return int(call("cuDeviceGetCount"))


def driver_version() -> int:
    """The newest CUDA that the driver supports, as 1000 * major + 10 * minor."""
    return int(call("cuDriverGetVersion"))


def device_of(pointer: int) -> int | None:
    """The number of the GPU that an address belongs to, if any."""
    if not device_count():
        return None
    driver = _bindings.load("driver")
    which = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = driver.cuPointerGetAttribute(which, pointer)
    return (
        None if status == INVALID_VALUE else int(checked("cuPointerGetAttribute", status, ordinal))
    )
