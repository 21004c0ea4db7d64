"""Calls of the driver, and the exceptions for its statuses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndarray.cuda import _bindings
from ndarray.errors import CudaError, OutOfMemoryError

INVALID_VALUE, OUT_OF_MEMORY, BUSY = 1, 2, 46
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
    message = f"{name} failed: {getattr(status, 'name', 'error')} ({int(status)})"
    if status == BUSY:
        message += "; another process has this GPU to itself, so wait for it or choose another"
    error = CudaError(message).of(*origin)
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


def driver_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports."""
    major, rest = divmod(int(call("cuDriverGetVersion")), 1000)
    return major, rest // 10


def device_attribute(device: Any, name: str) -> int:
    """`name` lacks the prefix of the driver's constant."""
    which = getattr(_bindings.load("driver").CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", which, device))
