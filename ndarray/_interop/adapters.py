"""Adapts another library to our arrays once the program has imported it, before us or after."""

from __future__ import annotations

import functools
import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ndarray._base.settings import settings

# A library, and the module of ours whose import adapts it.
ADAPTERS = {
    "dask": "dask_objects",
    "dask.array": "dask_chunks",
    "distributed": "dask_wire",
    "einops": "einops_backend",
    "pandas": "pandas_keys",
    "xarray": "xarray_points",
}
# Those whose private names we replace, with the major versions in which we know them.
PATCHED = {"pandas": range(2, 4), "xarray": range(2024, 2028)}

_waiting: dict[str, list[Callable[[], object]]] = {}


def when_imported(library: str, action: Callable[[], object]) -> None:
    """Call `action` now if the library is loaded, and otherwise as its import ends."""
    _waiting.setdefault(library, []).append(action)
    if sys.modules.get(library):
        _adapt(library)


def _adapt(library: str) -> None:
    for action in _waiting.pop(library, ()):
        try:
            action()
        except Exception as error:  # a release that we do not know must still import
            message = f"ndarray could not adapt {library}, which may refuse its arrays: {error!r}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


class _Loader:
    """The library's own loader, and then our actions."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _adapt(module.__spec__.name)


class _Finder:
    """It finds nothing by itself, and looks only at the libraries that are awaited."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if name in _waiting else ():
            spec: Any = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                spec.loader = spec.loader and _Loader(spec.loader)
                return spec
        return None


def install() -> None:
    """Adapt the libraries in ADAPTERS. None of them is imported for it."""
    sys.meta_path.insert(0, _Finder())
    for library, module in ADAPTERS.items():
        when_imported(library, functools.partial(_load, library, module))


def _load(library: str, module: str) -> None:
    if known := PATCHED.get(library):
        if not settings().patches:
            return
        version = sys.modules[library].__version__
        if int(version.partition(".")[0]) not in known:
            raise NotImplementedError(f"version {version} is not one that ndarray knows")
    importlib.import_module(f"{__package__}.{module}")
