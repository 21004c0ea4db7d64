"""Passes to SciPy, on the host, the names and the arguments that have no device version."""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any, cast

import numpy as np

from ndarray._base.public import publish
from ndarray._core.derivatives import needs_gradient
from ndarray._core.dispatch import Function
from ndarray._core.host import arrays_in
from ndarray._core.transfers import as_operand
from ndarray._formats import require_version
from ndarray.errors import UnsupportedError
from ndarray.sparse._host import HasTwin, device_arrays, with_scipy

VERSION = 1  # of a pickled `DeviceClass`, which holds its attributes


def scipy_module(ours: str) -> str:
    """The name of the module of SciPy's for which one of ours, public or private, stands."""
    return ours.removeprefix("ndarray.").partition("._")[0]


def device_version(function: Function) -> Function:
    """Where `function` raises UnsupportedError, SciPy's of the same name is called instead.

    It must do so before it has written to any argument.
    """

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except UnsupportedError as error:
            if needs_gradient(*arrays_in((args, options))):  # SciPy could not give it either
                raise
            module, name = scipy_module(call.__module__), call.__name__  # as it was published
            label = f"{module}.{name} with {error}"
        return with_scipy(getattr(importlib.import_module(module), name), label, args, options)

    return cast(Function, call)


class _FallsBack(type):
    def __call__(cls: Any, *args: Any, **options: Any) -> Any:
        try:
            return super().__call__(*args, **options)
        except UnsupportedError as error:
            if needs_gradient(*arrays_in((args, options))):
                raise
            label = f"{scipy_module(cls.__module__)}.{cls.__name__} with {error}"
        return _made_on_host(with_scipy(cls._twin_class(), label, args, options), label)


class DeviceClass(HasTwin, metaclass=_FallsBack):
    """Where its constructor raises UnsupportedError, the object is SciPy's instead."""

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return VERSION, vars(self)

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        require_version(type(self).__name__, saved[0], VERSION)
        vars(self).update(saved[1])


def complete(namespace: dict[str, Any]) -> Callable[[str], Any]:
    """Publish a module of ours, given its globals, and let SciPy supply the names that it lacks.

    The module assigns the result to `__getattr__`, so that type checkers allow those names.
    """
    ours = namespace["__name__"]
    module = scipy_module(ours)

    @functools.cache
    def look_up(name: str) -> Any:
        if name in namespace.get("_SUBMODULES", ()):
            return importlib.import_module(f"{ours}.{name}")
        if name.startswith("_") or not hasattr(theirs := importlib.import_module(module), name):
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        return hosted(getattr(theirs, name), f"{module}.{name}")

    namespace["__getattr__"] = look_up
    publish(namespace)
    return namespace["__getattr__"]


def hosted(value: Any, label: str) -> Any:
    """Something of SciPy's, wrapped if it could compute on our arrays without a word."""
    is_exception = isinstance(value, type) and issubclass(value, BaseException)
    if is_exception or isinstance(value, np.ufunc):  # a ufunc asks its operands
        return value
    return Hosted(value, label) if callable(value) or isinstance(value, ModuleType) else value


def _made_on_host(result: Any, label: str) -> Any:
    """An interpolator or a factorisation is wrapped too, since our arrays will meet it again."""
    is_object = type(result).__module__.startswith("scipy.") or type(result).__name__ == "SuperLU"
    is_data = hasattr(result, "__getitem__") or isinstance(result, type | HasTwin)
    return Hosted(result, label) if (is_object or callable(result)) and not is_data else result


class Hosted:
    """A function, class, module or object of SciPy's.

    A call with arrays of ours is a fallback. Any other, as to design a filter, is SciPy's alone.
    """

    def __init__(self, wrapped: Any, label: str) -> None:
        vars(self).update(__wrapped__=wrapped, __doc__=wrapped.__doc__, _label=label)

    def __call__(self, *args: Any, **options: Any) -> Any:
        function, label = self.__wrapped__, self._label
        if device_arrays((args, options)):
            return _made_on_host(with_scipy(function, label, args, options), label)
        result = function(*args, **options)
        return _made_on_host(result, label) if inspect.ismethod(function) else result

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        return value if name.startswith("_") else hosted(value, f"{self._label}.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(getattr(instance, "__wrapped__", instance), self.__wrapped__)

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(subclass, self.__wrapped__)

    def __mro_entries__(self, _: object) -> tuple[type]:
        return (self.__wrapped__,)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self.__wrapped__], 0)  # a pickle holds the object itself

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def parameter(value: Any, dtype: Any = None) -> np.ndarray:
    """A small argument that decides what is recorded, such as a footprint, on the host."""
    return np.asarray(as_operand(value).to_numpy() if arrays_in(value) else value, dtype)
