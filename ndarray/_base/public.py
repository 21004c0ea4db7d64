"""Gives public objects their public module, which is what `help` shows and what pickles name."""

from __future__ import annotations

import inspect
from typing import Any


def publish(namespace: dict[str, Any], *unlisted: type) -> None:
    """Claim for a module, given its globals, the objects of ours that it exports.

    `unlisted` are the types of results and the like. Pickles find them there, but `dir` does not.
    """
    module = namespace["__name__"]
    exported = [value for name, value in namespace.items() if name[0] != "_"]
    hidden = {}
    for value in (*unlisted, *exported):  # an instance has the module of its class
        if _is_private(value) and not inspect.ismethod(value):
            value.__module__ = module
            if isinstance(value, type):
                members = (getattr(each, "__func__", each) for each in vars(value).values())
                for member in filter(_is_private, filter(inspect.isroutine, members)):
                    member.__module__ = module
            name = getattr(value, "__qualname__", None)
            if name and namespace.get(name) is not value:
                hidden[name] = value
    others = namespace.get("__getattr__")

    def look_up(name: str) -> Any:
        if name in hidden:
            return hidden[name]
        if others is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return others(name)

    namespace["__getattr__"] = look_up


def _is_private(value: object) -> bool:
    module = str(getattr(value, "__module__", ""))
    return module.startswith("ndarray.") and "._" in module
