"""The functions that a script holds, which describe themselves and bind as NumPy's do."""

from __future__ import annotations

from typing import Any

from ndarray._runner.placement.functions import Function
from ndarray._runner.routing import Binding, binds


class _StandIn(Function):
    pass


class _BindingStandIn(Binding, Function):
    pass


def stand_in(label: str, host: Any, *details: Any) -> Function:
    """It takes the arguments of `Function`."""
    function = (_BindingStandIn if binds(host) else _StandIn)(label, host, *details)
    function.__doc__, function.__module__ = host.__doc__, getattr(host, "__module__", "numpy")
    return function
