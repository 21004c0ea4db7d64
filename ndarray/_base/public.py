"""Gives public objects their public module, which is what `help` shows and what pickles name.

The docstrings of those that stand for NumPy's or SciPy's also get a link to the original's page.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

NUMPY = "https://numpy.org/doc/stable/reference/"
SCIPY = "https://docs.scipy.org/doc/scipy/reference/"
# By module of ours, how the address of each name's page begins.
_PAGES = {
    "ndarray": f"{NUMPY}generated/numpy",
    "ndarray.fft": f"{NUMPY}generated/numpy.fft",
    "ndarray.lib.stride_tricks": f"{NUMPY}generated/numpy.lib.stride_tricks",
    "ndarray.linalg": f"{NUMPY}generated/numpy.linalg",
    "ndarray.random": f"{NUMPY}random/generated/numpy.random",
    "ndarray.sparse": f"{SCIPY}generated/scipy.sparse",
    "ndarray.special": f"{SCIPY}generated/scipy.special",
}
_OTHER_PAGES = {
    "ndarray.random.Generator": f"{NUMPY}random/generator.html",
    "ndarray.random.RandomState": f"{NUMPY}random/legacy.html",
    "ndarray.random.default_rng": f"{NUMPY}random/generator.html",
    "ndarray.scipy.ndimage.sum": f"{SCIPY}generated/scipy.ndimage.sum_labels.html",
    "ndarray.sparse.spmv": None,
}
_THEIR_NAMES = {
    "Distributions": "Generator",
    "Iterator": "nditer",
    "NDArray": "ndarray",
    "Source": "Generator",
    "Ufunc": "ufunc",
    "Vectorize": "vectorize",
}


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
    _link_all(namespace, unlisted)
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


def _link_all(namespace: dict[str, Any], unlisted: tuple[type, ...]) -> None:
    module = namespace["__name__"]
    start = _PAGES.get(module)
    if module.startswith("ndarray.scipy."):
        start = f"{SCIPY}generated/{module.removeprefix('ndarray.')}"
    if start is None:
        return
    listed = [(name, namespace.get(name)) for name in namespace.get("__all__", ())]
    listed += [(each.__name__, each) for each in unlisted if each.__name__ in _THEIR_NAMES]
    for name, value in listed:
        if not str(getattr(value, "__module__", "")).startswith("ndarray"):
            continue
        name = getattr(value, "__name__", name)  # an alias shares its original's page
        name = _THEIR_NAMES.get(name, name)
        _link(value, _OTHER_PAGES.get(f"{module}.{name}", f"{start}.{name}.html"))
        if isinstance(value, type) and start.startswith(NUMPY):
            theirs = getattr(np.random if module == "ndarray.random" else np, name)
            for member, each in vars(value).items():
                if member[0] != "_" and hasattr(theirs, member):
                    _link(each, f"{start}.{name}.{member}.html")


def _link(value: Any, page: str | None) -> None:
    """Once only. A bound method has the docstring of its class's function."""
    text = value.__doc__
    if page and text and "https://" not in text and not inspect.ismethod(value):
        text = inspect.cleandoc(text) if "\n" in text else text
        value.__doc__ = f"{text}\n\nSee {page}"
