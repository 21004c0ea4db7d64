"""The tables through which the array reaches the routines above it, which fill them on import."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

functions: dict[str, Callable[..., Any]] = {}  # by their names in NumPy
methods: dict[str, Callable[..., Any]] = {}  # what NDArray needs beyond those


def routine(function: Function) -> Function:
    """Register the device version of the NumPy function of the same name."""
    functions[function.__name__] = function
    return function


def method(name: str) -> Callable[[Function], Function]:
    """Register what NDArray calls for `name`."""

    def register(function: Function) -> Function:
        methods[name] = function
        return function

    return register
