"""Tells the script's own code from that of installed libraries."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from ndarray._base.callers import Origin

NOWHERE = "<outside the script>"
_OUTSIDE = compile("", NOWHERE, "exec"), 0


class Script:
    """The code that gets the device: files, packages and globals, and what lies beside them."""

    def __init__(self) -> None:
        self.folder = os.getcwd()  # that of the latest addition, from which reports name files
        self._paths: set[str] = set()
        self._packages: set[str] = set()
        self._namespaces: dict[int, Mapping[str, Any]] = {}
        self._folders: dict[str, set[str]] = {}  # each with the packages that were loaded before
        self._owns = functools.cache(self._owns_module)
        self.when_extended: Callable[[], object] = lambda: None

    def add_file(self, path: str) -> None:
        self._paths.add(os.path.abspath(path))
        self._add_folder(os.path.dirname(os.path.realpath(path)))

    def add_module(self, name: str) -> None:
        """All of its package, wherever that is installed, and what the current folder holds."""
        self._packages.add(name.partition(".")[0])
        self._add_folder(os.getcwd())

    def add_namespace(self, namespace: Mapping[str, Any]) -> None:
        self._namespaces[id(namespace)] = namespace
        path = namespace.get("__file__")
        self._add_folder(os.path.dirname(os.path.realpath(path)) if path else os.getcwd())

    def _add_folder(self, folder: str) -> None:
        self.folder = folder
        self._folders.setdefault(folder, {name.partition(".")[0] for name in sys.modules})
        self._owns.cache_clear()
        self.when_extended()

    def owns(self, namespace: Mapping[str, Any] | None) -> bool:
        """Whether these are the globals of one of its own modules."""
        if not namespace:
            return False
        if id(namespace) in self._namespaces:
            return True
        name = getattr(namespace.get("__spec__"), "name", None) or namespace.get("__name__")
        path = namespace.get("__file__")
        return type(name) is str and type(path) is str and self._owns(name, path)

    def _owns_module(self, name: str, path: str) -> bool:
        package, path = name.partition(".")[0], os.path.abspath(path)
        if path in self._paths or package in self._packages:
            return True
        starts = [
            os.path.join(folder, package) + after
            for folder, loaded in self._folders.items()
            for after in (os.sep, ".")
            if package not in loaded
        ]
        return path.startswith(tuple(starts))

    def origin(self) -> Origin:
        """The innermost of its own lines that this thread is running, outside any `exec`."""
        frame: Any = sys._getframe(1)
        while frame and not (self.owns(frame.f_globals) and frame.f_code.co_filename != "<string>"):
            frame = frame.f_back
        return (frame.f_code, frame.f_lasti) if frame else _OUTSIDE


script = Script()
