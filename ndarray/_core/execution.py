"""Running pending work, and seeing how it runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from numbers import Number
from typing import Any

from ndarray._backends.cuda.backend import CudaBackend
from ndarray._base.settings import enter_block, exit_block, settings
from ndarray._core.array import NDArray
from ndarray._core.devices import backend_for, backends
from ndarray._core.reports import Explanation, Profile
from ndarray._ir.instructions import Backend
from ndarray.errors import DTypeError


def _arrays(values: Any, name: str) -> list[NDArray]:
    """The arrays in `values`, which may nest in tuples, lists and dictionaries with numbers."""
    if type(values) is NDArray:
        return [values]
    if values is None or isinstance(values, Number):
        return []
    if not isinstance(values, tuple | list | dict):
        raise DTypeError(f"{name} takes arrays and containers of them, not {type(values).__name__}")
    inside = values.values() if isinstance(values, dict) else values
    return [array for each in inside for array in _arrays(each, name)]


def eval(*arrays: Any) -> None:
    """Launch the work that these arrays need, with all else that is pending on their devices.

    With no arrays, do so on every device. It waits only to count a selection by mask.
    """
    for array in arrays:
        if type(array) is NDArray:
            array._storage.backend.flush(array._storage)
        else:
            eval(*_arrays(array, "eval"))
    if not arrays:
        for backend in list(backends.values()):
            _count_masked(backend)
            backend.flush()


def synchronize() -> None:
    """Launch all pending work, wait for it, and raise any error that it met."""
    for backend in list(backends.values()):
        _count_masked(backend)
        backend.synchronize()


def _count_masked(backend: Backend) -> None:
    if backend.uncounted and not backend.capture():
        backend.count_masked()


@contextlib.contextmanager
def fuse() -> Iterator[None]:
    """In this block or function, work on memory that other libraries share is deferred too.

    Nothing else may touch that memory until the end, when the work is launched. It converts
    nothing: wrap tensors with `asarray`.
    """
    is_outermost = not settings().fuses_shared
    enter_block(fuses_shared=True)
    try:
        yield
    finally:
        exit_block()
        if is_outermost:
            eval()


def explain(*arrays: Any) -> Explanation:
    """The kernels that evaluating these arrays, or all, would launch. Nothing runs.

    Print the result to see what each kernel fused, why it ended, and its source.
    """
    storages = [array._known_storage for array in _arrays(arrays, "explain")]
    used = dict.fromkeys(storage.backend for storage in storages) or backends.values()
    return Explanation.of([each.tape for each in used if isinstance(each, CudaBackend)], storages)


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Time every kernel that the block launches on the current device, and print a table.

    Pending work is launched on entry, untimed, and on exit.
    """
    backend, report = backend_for(None), Profile()
    if isinstance(backend, CudaBackend):
        with report.recording(backend.tape, backend.context):
            yield report
    else:
        yield report
    print(report)
