"""NumPy's protocols: its functions and ufuncs called on our arrays, and conversion to its own."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.callers import caller
from ndarray._base.counters import permit
from ndarray._base.layout import dense, extent
from ndarray._core.array import OPERANDS, SCALAR, NDArray, view_of
from ndarray._core.dispatch import functions, method, methods
from ndarray._core.host import arrays_in, on_host
from ndarray._core.transfers import common_backend, download, upload
from ndarray._interop.dlpack import shared_with_numpy
from ndarray._ir.operations import UFUNCS
from ndarray._numpy import ufuncs
from ndarray.errors import ArgumentError, UnsupportedError

_AS_STRIDED = inspect.unwrap(np.lib.stride_tricks.as_strided).__code__
_PLAIN_CALLS = {getattr(np, name): ufuncs.named(name)._plain for name in UFUNCS}
_SUBMODULES = {
    f"numpy.{name}": f"ndarray.{name}" for name in ("fft", "lib.stride_tricks", "linalg")
}


@method("__array__")
def _to_numpy(self: NDArray, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    if copy is False:
        if self._storage.backend.name != "cpu" or (dtype is not None and dtype != self.dtype):
            raise ArgumentError(
                f"this array on {self.device} cannot become a NumPy array without a copy"
            )
        return shared_with_numpy(self, None).view(self.dtype)
    permit("transfers", f"an array of shape {self.shape} is copied from {self.device} to NumPy")
    is_restrided = caller()[0].f_code is _AS_STRIDED
    values = _with_its_surroundings(self) if is_restrided and self.size else download(self)
    return values if dtype is None else values.astype(dtype, copy=False)


def _with_its_surroundings(x: NDArray) -> np.ndarray:
    """A host copy with the same strides, inside a copy of all the memory that `x` views.

    NumPy's `as_strided` cannot be overridden, and applies the strides of `x` to whatever it gets.
    """
    base = x if x._base is None else x._base
    low, high = extent(base.shape, base.strides, base.dtype)
    whole = view_of(base, dense(((high - low) // base.itemsize,), base.dtype), low)
    values = np.ndarray(x.shape, x.dtype, download(whole), x._offset - whole._offset, x.strides)
    values.flags.writeable = False  # a write would not reach `x`
    return values


def as_numpy(x: NDArray) -> Any:
    """What the program would hold under NumPy: an array or a scalar. The copy is implicit."""
    values = _to_numpy(x)
    return values[()] if x._flags & SCALAR else values


def _is_ours_or_numpys(kind: type, protocol: str) -> bool:
    own = getattr(np.ndarray, protocol)
    return kind is NDArray or getattr(kind, protocol, own) is own


def device_version(module: str, name: str) -> Any:
    """Our function for the one of this name in one of NumPy's modules, or None."""
    if module == "numpy":
        return functions.get(name)
    ours = _SUBMODULES.get(module)
    return ours and getattr(importlib.import_module(ours), name, None)


def _device_ufunc(ufunc: np.ufunc) -> Any:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return functions.get(name)
    # With SCIPY_ARRAY_API, the public module holds wrappers of the ufuncs in this one.
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        return getattr(importlib.import_module("ndarray.special"), name, None)
    return None


@method("__array_ufunc__")
def _ufunc(self: NDArray, ufunc: np.ufunc, name: str, *inputs: Any, **options: Any) -> Any:
    is_plain = name == "__call__" and not options and OPERANDS.issuperset(map(type, inputs))
    if is_plain and ufunc in _PLAIN_CALLS:  # as is every `numpy_scalar * x`
        return _PLAIN_CALLS[ufunc](*inputs)
    outputs = options.get("out", ())
    for operand in (*inputs, *outputs):
        if type(operand) is not NDArray and not _is_ours_or_numpys(
            type(operand), "__array_ufunc__"
        ):
            if hasattr(operand, "__pandas_priority__"):
                return _with_pandas(getattr(ufunc, name), inputs, options)
            return NotImplemented
    ours = _device_ufunc(ufunc)
    label = ufunc.__name__ if name == "__call__" else f"{ufunc.__name__}.{name}"
    function = ours if name == "__call__" else getattr(ours, name, None)
    if len(outputs) == 1 and isinstance(outputs[0], np.ndarray) and function:
        return _into_numpy(function, inputs, options)
    result = _call(function, getattr(ufunc, name), label, inputs, options)
    gives_matrix = name == "__call__" and not outputs and np.matrix in map(type, inputs)
    return _as_matrices(result) if gives_matrix else result


def _as_matrices(result: Any) -> Any:
    """Only NumPy's own class gives the later `*` and `**` the meaning that a program expects."""
    if isinstance(result, tuple):
        return tuple(map(_as_matrices, result))
    return np.asarray(result).view(np.matrix)


@method("with_matrix")
def _with_matrix(name: str, x: Any, y: Any) -> Any:
    """An operator, of which one operand is a `numpy.matrix`."""
    if name != "multiply":
        return _as_matrices(methods[name](x, y))
    return _as_matrices(functions["dot"](x, y[None] if y.ndim == 1 else y))


def _with_pandas(
    function: Callable[..., Any], inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """pandas leaves the call to us. The result is pandas' own, unless it goes into our array."""
    if NDArray in map(type, outputs := options.get("out", ())):
        if any(hasattr(x, "__pandas_priority__") for x in outputs):
            return NotImplemented
        inputs = tuple(np.asarray(x) if hasattr(x, "__pandas_priority__") else x for x in inputs)
        return function(*inputs, **options)
    named = {key: as_numpy(x) if type(x) is NDArray else x for key, x in options.items()}
    return function(*(as_numpy(x) if type(x) is NDArray else x for x in inputs), **named)


def _into_numpy(
    function: Callable[..., Any], inputs: tuple[Any, ...], options: dict[str, Any]
) -> np.ndarray:
    """`host += x`: compute on the device, and copy the result into NumPy's array."""
    (host,) = options["out"]
    permit("transfers", f"a result is copied into a NumPy array of shape {host.shape}")
    target = upload(dtypes.host_array(host), common_backend((*inputs, options.get("where"))))
    function(*(target if x is host else x for x in inputs), **options | {"out": target})
    host[...] = download(target)
    return host


@method("__array_function__")
def _function(
    self: NDArray,
    function: Any,
    types: Collection[type],
    args: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    if not all(_is_ours_or_numpys(kind, "__array_function__") for kind in types):
        return NotImplemented
    ours = device_version(function.__module__, function.__name__)
    label = f"{function.__module__}.{function.__name__}"
    if not (args and args[0] is self) and not arrays_in((args, options)):  # it was given as `like`
        with self.device:
            return _call(ours, function, label, args, options)
    return _call(ours, function, label, args, options)


def _call(
    ours: Callable[..., Any] | None,
    theirs: Callable[..., Any],
    label: str,
    args: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    """Call the device version if there is one that takes these arguments, and NumPy's if not."""
    if ours is not None:
        try:
            return ours(*args, **options)
        except UnsupportedError:
            pass
    return on_host(theirs, label, args, options)
