"""Hands NumPy's arrays to the library functions that scripts often call and that take no others."""

from __future__ import annotations

import functools
import json
import sys
from typing import Any

import numpy as np

from ndarray._core.array import SCALAR, NDArray
from ndarray._interop.adapters import when_imported
from ndarray._interop.numpy_protocols import as_numpy
from ndarray._runner.placement.array import Array

_OF_TABLES = "__init__", "_arith_method", "clip", "groupby"
CONSUMERS = {
    "PIL.Image": ["fromarray"],
    "matplotlib.artist": ["Artist.set_alpha"],
    "matplotlib.colors": ["to_rgba"],
    "pandas": [
        *(f"{kind}.{name}" for kind in ("DataFrame", "Series") for name in _OF_TABLES),
        *("Categorical.__init__", "DataFrame.set_index", "factorize", "unique"),
    ],
}
_CONTAINERS = frozenset((NDArray, Array, list, tuple, dict))


def _on_host(value: Any) -> Any:
    """`value` with NumPy's arrays for ours; the same object if it holds none of ours."""
    if type(value) is NDArray:
        return as_numpy(value)
    if type(value) is Array:
        return value.__array__()
    if type(value) not in _CONTAINERS:
        return value
    old = value.values() if type(value) is dict else value
    if _CONTAINERS.isdisjoint(map(type, old)):
        return value
    new = [_on_host(each) for each in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if type(value) is dict else type(value)(new)


def _wrap(library: str, path: str) -> None:
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, sys.modules[library])
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def call(*args: Any, **options: Any) -> Any:
        return plain(*_on_host(args), **_on_host(options))

    setattr(owner, name, call)


def install() -> None:
    """Wrap each of CONSUMERS when its library is imported, and teach `json` our floats."""
    for library, paths in CONSUMERS.items():
        for path in paths:
            when_imported(library, functools.partial(_wrap, library, path))
    refuse = json.JSONEncoder.default

    def default(self: json.JSONEncoder, o: Any) -> Any:
        is_float = type(o) is NDArray and o._flags & SCALAR and o.dtype == np.float64
        return float(o) if is_float else refuse(self, o)  # NumPy's float64 is a `float`

    json.JSONEncoder.default = default  # type: ignore[method-assign]
