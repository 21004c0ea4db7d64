"""Gives Numba a script's functions as they were written, with NumPy's own objects for ours."""

from __future__ import annotations

import functools
import sys
from types import CellType, FunctionType, ModuleType
from typing import Any

from ndarray._runner.ownership import script
from ndarray._runner.placement.functions import Function, real_classes
from ndarray._runner.placement.memory import View
from ndarray._runner.placement.rewriting import CALLEE, originals


def _plain(value: Any) -> Any:
    if isinstance(value, View):
        return value.__array__()  # type: ignore[attr-defined]
    if isinstance(value, Function):
        return value.host
    if isinstance(value, ModuleType):
        return sys.modules.get(value.__name__, value)
    return real_classes.get(value, value) if isinstance(value, type) else value


class _PlainGlobals(dict[str, Any]):
    """They follow the module's, since a function is compiled at its first call."""

    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__({name: x for name, x in real.items() if name.startswith("__")})
        self._real = real

    def __missing__(self, name: str) -> Any:
        return _plain(self._real[name])

    def __contains__(self, name: object) -> bool:
        return name in self._real

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def _cell(cell: CellType) -> CellType:
    try:
        value = cell.cell_contents
    except ValueError:  # it is filled later
        return cell
    return cell if (plain := _plain(value)) is value else CellType(plain)


def _as_written(value: Any) -> Any:
    """A function or a class of the script's. Anything else stays as it is."""
    if isinstance(value, type) and script.owns(
        getattr(sys.modules.get(value.__module__), "__dict__", None)
    ):
        for name, member in list(vars(value).items()):
            if type(member) is FunctionType:
                setattr(value, name, _as_written(member))
    if type(value) is not FunctionType or CALLEE not in value.__globals__:
        return value
    code, cells = originals.get(value.__code__, value.__code__), value.__closure__ or ()
    names = _PlainGlobals(value.__globals__)
    twin = FunctionType(code, names, None, value.__defaults__, tuple(map(_cell, cells)))
    twin.__kwdefaults__ = value.__kwdefaults__
    del functools.update_wrapper(twin, value).__wrapped__
    return twin


def call_numba(function: Any, /, *args: Any, **options: Any) -> Any:
    return function(*map(_as_written, args), **options)
