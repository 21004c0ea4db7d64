"""Runs the rest of NumPy on the host: arrays are copied there, and results and writes come back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.counters import counters, permit
from ndarray._base.events import emit
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.transfers import common_backend, download, upload
from ndarray._core.trees import leaves, mapped
from ndarray._ir.instructions import Backend
from ndarray._ir.listeners import refuse_followed
from ndarray.errors import DTypeError

# The modules of NumPy's whose functions compute on plain arrays. Others are passed through.
_COMPUTING = "numpy.lib.scimath", "numpy.polynomial"


class _Copies:
    """Host copies of the arrays among a call's arguments, and those arguments with the copies."""

    def __init__(self, label: str, args: Any, options: dict[str, Any], cause: str = "") -> None:
        self.arrays = {id(array): array for array in arrays_in((args, options))}
        for array in self.arrays.values():
            refuse_followed(array._storage, f"{label}, which runs on the host")
        if self.arrays:
            _announce(label, cause)
        self.before = {key: download(array) for key, array in self.arrays.items()}
        self.values = {
            key: values[()] if self.arrays[key]._flags & SCALAR else values.copy("K")
            for key, values in self.before.items()
        }
        self.args, self.options = replaced(
            (args, options), lambda x: self.values[id(x)] if type(x) is NDArray else x
        )

    def write_back(self) -> None:
        for key, values in self.values.items():
            if values.tobytes() != self.before[key].tobytes():
                self.arrays[key][...] = upload(values, self.arrays[key]._storage.backend)
                self.before[key] = values.copy()


def on_host(
    function: Callable[..., Any], label: str, args: Any, options: dict[str, Any], cause: str = ""
) -> Any:
    """Call one of NumPy's functions. If arrays go in or come out, the user hears of `label`."""
    copies = _Copies(label, args, options, cause)
    result = function(*copies.args, **copies.options)
    copies.write_back()
    if not copies.arrays:
        if not any(map(_fits_a_device, leaves(result))):
            return result
        _announce(label)
    backend = common_backend(copies.arrays.values())
    originals = {id(values): copies.arrays[key] for key, values in copies.values.items()}
    return replaced(
        result, lambda x: originals[id(x)] if id(x) in originals else _returned(x, backend)
    )


def _announce(label: str, cause: str = "") -> None:
    what = f"{label} has no device version{cause and f' for this call ({cause})'}"
    permit("host_fallback", f"{what}, so it runs on the host")
    counters.host_fallbacks += 1
    emit("fallback", function=label)


def _fits_a_device(value: Any) -> bool:
    """Strings, dates, matrices, masked arrays and the like stay on the host."""
    if type(value) is not np.ndarray and not isinstance(value, np.generic):
        return False
    try:
        dtypes.as_dtype(value.dtype)
    except DTypeError:
        return False
    return True


def _returned(value: Any, backend: Backend) -> Any:
    if not _fits_a_device(value):
        return value
    array = upload(dtypes.host_array(value), backend)
    array._flags = SCALAR if isinstance(value, np.generic) else 0
    return array


def replaced(value: Any, function: Callable[[Any], Any]) -> Any:
    """A host function's arguments or results, with `function` applied to what they hold."""
    return mapped(value, function, _is_object)


def _is_object(container: Any) -> bool:
    """A subclass such as a DOK matrix or an `OptimizeResult` is more than its items."""
    is_plain = type(container) in (dict, list, tuple) or hasattr(type(container), "_make")
    return not is_plain and not arrays_in(container)


def arrays_in(value: Any) -> list[NDArray]:
    """Our arrays among nested lists, tuples and dictionaries."""
    return [each for each in leaves(value) if type(each) is NDArray]


@functools.cache
def borrowed(module: ModuleType, name: str) -> Any:
    """What stands for a public name of NumPy's of which there is no device version."""
    if name.startswith("_") or not hasattr(module, name):
        ours = module.__name__.replace("numpy", "ndarray")
        raise AttributeError(f"module {ours!r} has no attribute {name!r}")
    found, label = getattr(module, name), f"{module.__name__}.{name}"
    if isinstance(found, ModuleType):
        return _HostModule(found) if found.__name__.startswith(_COMPUTING) else found
    if label in _CLASSES:
        return _CLASSES[label]
    if isinstance(found, type | np.ufunc) or not callable(found):
        return found

    @functools.wraps(found)
    def call(*args: Any, **options: Any) -> Any:
        return on_host(found, label, args, options)

    return call


class _HostModule(ModuleType):
    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__, module.__doc__)
        self._module, self.__module__ = module, "ndarray"

    def __getattr__(self, name: str) -> Any:
        return borrowed(self._module, name)

    def __dir__(self) -> list[str]:
        return dir(self._module)


class Vectorize(np.vectorize):
    """`numpy.vectorize`, which calls Python for each element and so runs on the host."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return on_host(super().__call__, "numpy.vectorize", args, options)


class Iterator:
    """`numpy.nditer` over host copies. Writes reach the arrays when it ends or is closed."""

    def __init__(self, *args: Any, **options: Any) -> None:
        copies = _Copies("numpy.nditer", args, options)
        vars(self).update(_copies=copies, _inner=np.nditer(*copies.args, **copies.options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._inner[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._inner[key] = value

    def __iter__(self) -> Any:
        try:
            for item in self._inner:  # noqa: UP028 (`yield from` would close it after a break)
                yield item
        finally:
            self._copies.write_back()

    def __next__(self) -> Any:
        try:
            return next(self._inner)
        except StopIteration:
            self._copies.write_back()
            raise

    def iternext(self) -> bool:
        """Advance, and say whether there is more. At the end, writes reach the device."""
        if not (has_more := self._inner.iternext()):
            self._copies.write_back()
        return has_more

    def __enter__(self) -> Iterator:
        return self

    def close(self, *_: object) -> None:
        """Let the writes reach the device."""
        self._inner.close()
        self._copies.write_back()

    __exit__ = close


_CLASSES = {"numpy.nditer": Iterator, "numpy.vectorize": Vectorize}
