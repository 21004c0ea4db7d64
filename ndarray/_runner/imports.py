"""Gives the script stand-ins for `numpy` and `time`, and leaves all other code the real ones."""

from __future__ import annotations

import builtins
import functools
import os
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

import ndarray as nd
from ndarray._core.array import NDArray
from ndarray._runner import boundary, clocks, consumers, generators, methods
from ndarray._runner.ownership import script
from ndarray._runner.placement.array import Array
from ndarray._runner.placement.policy import account
from ndarray._runner.placement.stand_ins import generators as placed_generators
from ndarray._runner.placement.stand_ins import namespace
from ndarray._runner.routing import routed

Choice = Callable[[ModuleType, str], Any]


def _stand_in(theirs: ModuleType, choose: Choice, special: dict[str, Any]) -> ModuleType:
    """A module with the names of `theirs`. What each stands for is chosen when it is first used."""
    module = ModuleType(theirs.__name__, theirs.__doc__)

    def look_up(name: str) -> Any:
        found, label = getattr(theirs, name), f"{theirs.__name__}.{name}"
        if label in special:
            found = special[label]
        elif name.startswith("_"):
            pass
        elif not isinstance(found, ModuleType):
            found = choose(theirs, name)
        elif found.__name__.startswith("numpy."):
            found = _stand_in(found, choose, special)
        setattr(module, name, found)
        return found

    vars(module).update(__getattr__=look_up, __dir__=lambda: dir(theirs), __spec__=theirs.__spec__)
    return module


class StandIns:
    def __init__(self, is_placed: bool) -> None:
        self.is_placed = is_placed
        draws = (placed_generators if is_placed else generators).replacements()
        special = {f"numpy.random.{name}": each for name, each in draws.items()}
        special["numpy.ndarray"] = Array if is_placed else methods.ndarray
        numpy = _stand_in(np, namespace.stand_in_for if is_placed else routed, special)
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

    def rebind(self, names: dict[str, Any]) -> None:
        """Replace what has been imported into some globals already."""
        self._rebind(names, time, np.random, np.linalg, np.fft, np)

    def rebind_clocks(self, names: dict[str, Any]) -> None:
        self._rebind(names, time)

    def _rebind(self, names: dict[str, Any], *modules: ModuleType) -> None:
        places = {
            id(x): (module, name)
            for module in modules
            for name, x in vars(module).items()
            if callable(x) and name[0] != "_"
        }
        for key, value in list(names.items()):
            if any(value is module for module in modules):
                names[key] = self._module(value.__name__)
            elif id(value) in places:
                module, name = places[id(value)]
                names[key] = getattr(self._module(module.__name__), name)


_installed: list[StandIns] = []


def install(device: str | nd.Device | None) -> StandIns:
    """Change the process, for the rest of its life, into one that runs a script.

    With no device, placement is on unless the settings forbid the host work that it does.
    """
    is_forbidden = "raise" in (nd.config.host_fallback, nd.config.transfers)
    is_placed = str(device) == "auto" or (device is None and not is_forbidden)
    if not is_placed:
        if device is not None:
            nd.set_device(device)
        nd.empty(0)  # a broken installation shows before anything has changed
    if not _installed:
        if is_placed:
            namespace.install()
            account.when_off = _adapt_arrays
        _installed.append(StandIns(is_placed))
        builtins.__import__ = _installed[0].imported
        consumers.install()
    if not is_placed:
        account.turn_off() if _installed[0].is_placed else _adapt_arrays()
    return _installed[0]


@functools.cache
def _adapt_arrays() -> None:
    """Make the library's own arrays fit for a script."""
    for replacements in (methods.replacements, boundary.replacements):
        for name, function in replacements().items():
            setattr(NDArray, name, function)
    if nd.current_device() != "cpu" and hasattr(os, "register_at_fork"):
        os.register_at_fork(
            after_in_parent=_tell_of_fork, after_in_child=lambda: nd.set_device("cpu")
        )


@functools.cache
def _tell_of_fork() -> None:
    notice = "a forked process cannot use the GPU, so its new arrays are on the cpu device"
    print(f"ndarray: {notice}", file=sys.stderr)
