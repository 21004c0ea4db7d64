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

    It does not wait for that work, except to count a selection by mask. To time it, follow this
    with `synchronize`.

    Parameters
    ----------
    *arrays : NDArray, or nested lists, tuples and dicts of them
        With none, all pending work is launched on every device.

    Raises
    ------
    DTypeError
        If anything else is among them but numbers and None.

    Examples
    --------
    >>> y = nd.tanh(nd.ones(8, device="cuda"))
    >>> nd.eval(y)
    >>> nd.explain(y)
    no kernels are pending
    """
    for array in arrays:
        if type(array) is NDArray:
            storage = array._storage
            storage.backend.flush(storage)
        else:
            eval(*_arrays(array, "eval"))
    if not arrays:
        for backend in list(backends.values()):
            _count_masked(backend)
            backend.flush()


def synchronize() -> None:
    """Launch all pending work, wait for it, and raise any error that it met.

    Raises
    ------
    Error
        One that depends on data on a GPU, such as an index out of range, or a lack of memory.

    Examples
    --------
    >>> x = nd.ones(3, device="cuda")
    >>> y = x[nd.asarray([5], device="cuda")]
    >>> nd.synchronize()
    Traceback (most recent call last):
    ndarray.errors.IndexingError: index 5 is out of bounds ...
    """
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

    Examples
    --------
    >>> x = nd.ones(8, device="cuda")
    >>> interface = x.__cuda_array_interface__  # from here on, `x` is shared
    >>> before = nd.stats()
    >>> with nd.fuse():
    ...     y = nd.tanh(2 * x) + x
    >>> (nd.stats() - before).launches
    1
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

    Parameters
    ----------
    *arrays : NDArray, or nested lists, tuples and dicts of them
        Only those on a GPU have kernels.

    Returns
    -------
    Explanation
        Its `kernels` have a `name`, `shape`, `operations`, `nbytes`, `reason` and `source`.

    Raises
    ------
    DTypeError
        If anything else is among them but numbers and None.

    Examples
    --------
    >>> x = nd.asarray([1.0, 2.0], device="cuda")
    >>> [kernel.operations for kernel in nd.explain(nd.exp(2 * x)).kernels]
    [('multiply', 'exp')]
    """
    storages = [array._known_storage for array in _arrays(arrays, "explain")]
    used = dict.fromkeys(storage.backend for storage in storages) or backends.values()
    return Explanation.of([each.tape for each in used if isinstance(each, CudaBackend)], storages)


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Time every kernel that the block launches on the current device, and print a table.

    Pending work is launched on entry, untimed, and on exit.

    The `cpu` device has no kernels. The block's target is a `Profile`, whose `kernels` and
    `seconds` hold the figures once it has ended.

    Examples
    --------
    >>> x = nd.asarray([1.0, 2.0], device="cuda")
    >>> with x.device, nd.profile() as report:
    ...     y = nd.exp(2 * x)
    launches   time, us ...
    >>> [kernel.launches for kernel in report.kernels]
    [1]
    """
    backend, report = backend_for(None), Profile()
    if isinstance(backend, CudaBackend):
        with report.recording(backend.tape, backend.context):
            yield report
    else:
        yield report
    print(report)
