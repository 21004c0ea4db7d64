"""Passes to SciPy, on the host, the names and the arguments that have no device version."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ndarray._base.public import publish
from ndarray._core.dispatch import Function
from ndarray._core.host import arrays_in, on_host
from ndarray._core.transfers import as_operand
from ndarray.errors import UnsupportedError


def scipy_module(ours: str) -> str:
    """The name of the module of SciPy's for which one of ours, public or private, stands."""
    return ours.removeprefix("ndarray.").partition("._")[0]


def device_version(function: Function) -> Function:
    """Where `function` raises UnsupportedError, SciPy's of the same name is called instead.

    It must do so before it has written to any argument.
    """
    module, name = scipy_module(function.__module__), function.__name__

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except UnsupportedError as error:
            label = f"{module}.{name} with {error}"
        return on_host(getattr(importlib.import_module(module), name), label, args, options)

    return cast(Function, call)


def complete(namespace: dict[str, Any]) -> None:
    """Publish a module of ours, given its globals, and let SciPy supply the names that it lacks."""
    ours = namespace["__name__"]
    module = scipy_module(ours)

    @functools.cache
    def look_up(name: str) -> Any:
        if name.startswith("_") or not hasattr(theirs := importlib.import_module(module), name):
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        found = getattr(theirs, name)
        is_function = callable(found) and not isinstance(found, type | np.ufunc)
        return _hosted(found, f"{module}.{name}") if is_function else found

    namespace["__getattr__"] = look_up
    publish(namespace)


def _hosted(function: Callable[..., Any], label: str) -> Callable[..., Any]:
    """A call without arrays of ours, such as the design of a filter, is SciPy's alone."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if arrays_in((args, options)):
            return on_host(function, label, args, options)
        return function(*args, **options)

    return call


def parameter(value: Any, dtype: Any = None) -> np.ndarray:
    """A small argument that decides what is recorded, such as a footprint, on the host."""
    return np.asarray(as_operand(value).to_numpy() if arrays_in(value) else value, dtype)
