"""Tells the script's own code from that of installed libraries."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Mapping
from typing import Any

from ndarray._base.callers import Origin

NOWHERE = "<outside the script>"
_OUTSIDE = compile("", NOWHERE, "exec"), 0


class Script:
    """Its own code is the file itself, and whatever is imported from the folder that holds it."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.folder = os.path.dirname(os.path.realpath(path))
        self._loaded_before = {name.partition(".")[0] for name in sys.modules}
        self._owns = functools.cache(self._owns_module)

    def owns(self, namespace: Mapping[str, Any] | None) -> bool:
        """Whether these are the globals of one of its own modules."""
        if not namespace:
            return False
        name, path = namespace.get("__name__"), namespace.get("__file__")
        return type(name) is str and type(path) is str and self._owns(name, path)

    def _owns_module(self, name: str, path: str) -> bool:
        if path == self.path:
            return True
        package = name.partition(".")[0]
        start = os.path.join(self.folder, package)
        is_beside = os.path.abspath(path).startswith((start + os.sep, start + "."))
        return is_beside and package not in self._loaded_before

    def origin(self) -> Origin:
        """The innermost of its own lines that this thread is running."""
        frame: Any = sys._getframe(1)
        while frame and not (self.owns(frame.f_globals) and frame.f_code.co_filename[:1] != "<"):
            frame = frame.f_back
        return (frame.f_code, frame.f_lasti) if frame else _OUTSIDE
