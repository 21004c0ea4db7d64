"""Gives the script stand-ins for `numpy` and `time`, and leaves all other code the real ones."""

from __future__ import annotations

import builtins
import functools
import os
import sys
import time
from types import ModuleType
from typing import Any

import numpy as np

import ndarray as nd
from ndarray._core.array import NDArray
from ndarray._runner import boundary, clocks, consumers, generators, methods
from ndarray._runner.ownership import script
from ndarray._runner.routing import Routed, RoutedSubscript


def _stand_in(theirs: ModuleType, ours: ModuleType, special: dict[str, Any]) -> ModuleType:
    """A module with the names of `theirs`, each looked up in `ours` when it is first used."""
    module = ModuleType(theirs.__name__, theirs.__doc__)

    def look_up(name: str) -> Any:
        found, label = getattr(theirs, name), f"{theirs.__name__}.{name}"
        own = found if name.startswith("_") else getattr(ours, name, found)
        if label in special:
            found = special[label]
        elif own is found or found is np.ufunc:
            pass
        elif isinstance(found, ModuleType):
            found = _stand_in(found, own, special)
        elif isinstance(found, type) and isinstance(own, type):
            found = own
        else:
            found = (Routed if callable(own) else RoutedSubscript)(own, found, label)
        setattr(module, name, found)
        return found

    vars(module).update(__getattr__=look_up, __dir__=lambda: dir(theirs), __spec__=theirs.__spec__)
    return module


class StandIns:
    def __init__(self) -> None:
        special = {f"numpy.random.{k}": v for k, v in generators.replacements().items()}
        numpy = _stand_in(np, nd, special | {"numpy.ndarray": methods.ndarray})
        self._roots = {"numpy": numpy, "time": clocks.install()}
        self._plain_import = builtins.__import__

    def _module(self, name: str) -> ModuleType | None:
        package, *path = name.split(".")
        found: Any = self._roots.get(package)
        for part in path:
            found = getattr(found, part, None)
        return found if isinstance(found, ModuleType) else None

    def imported(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """As `__import__`."""
        module = self._plain_import(name, globals, locals, fromlist, level)
        package = name.partition(".")[0]
        if package not in self._roots or level or not script.owns(globals):
            return module
        return self._module(name if fromlist else package) or module

    def rebind(self, namespace: dict[str, Any]) -> None:
        """Replace what has been imported into some globals already."""
        self._rebind(namespace, time, np.random, np.linalg, np.fft, np)

    def rebind_clocks(self, namespace: dict[str, Any]) -> None:
        self._rebind(namespace, time)

    def _rebind(self, namespace: dict[str, Any], *modules: ModuleType) -> None:
        places = {
            id(x): (module, name)
            for module in modules
            for name, x in vars(module).items()
            if callable(x) and name[0] != "_"
        }
        for key, value in list(namespace.items()):
            if any(value is module for module in modules):
                namespace[key] = self._module(value.__name__)
            elif id(value) in places:
                module, name = places[id(value)]
                namespace[key] = getattr(self._module(module.__name__), name)


@functools.cache
def install() -> StandIns:
    """Change the process, for the rest of its life, into one that runs a script."""
    stand_ins = StandIns()
    builtins.__import__ = stand_ins.imported
    for name, function in methods.replacements().items():
        setattr(NDArray, name, function)
    for name, function in boundary.replacements().items():
        setattr(NDArray, name, function)
    consumers.install()
    if nd.current_device() != "cpu" and hasattr(os, "register_at_fork"):
        os.register_at_fork(
            after_in_parent=_tell_of_fork, after_in_child=lambda: nd.set_device("cpu")
        )
    return stand_ins


@functools.cache
def _tell_of_fork() -> None:
    notice = "a forked process cannot use the GPU, so its new arrays are on the cpu device"
    print(f"ndarray: {notice}", file=sys.stderr)
