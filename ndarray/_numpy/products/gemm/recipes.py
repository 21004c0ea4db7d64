"""Repeats a call of the library on other arrays with the same layouts, without checking it anew."""

from __future__ import annotations

from typing import Any, NamedTuple

from ndarray._base.cache import Cache
from ndarray._base.layout import Layout
from ndarray._base.settings import settings
from ndarray._core.array import NDArray, new_array
from ndarray._core.recording.opaque import record_strided
from ndarray._ir.opaque import GEMM


class Recipe(NamedTuple):
    """The argument for each of the operation's arrays, the result, and the back end's product."""

    names: tuple[str | None, ...]
    result: Layout
    product: Any


recipes: Cache[tuple[Any, ...], Recipe] = Cache(1024)


def key_of(given: dict[str, Any], autotune: bool) -> tuple[Any, ...] | None:
    """All that the checks of a call depend on; None unless its arrays are plainly apart."""
    key: list[Any] = [autotune, settings().tf32]
    storages = []
    for name, value in given.items():
        if type(value) is NDArray:
            key += name, value._layout, value._offset & 15, value._flags, value._storage.backend
            storages.append(value._storage)
        elif name in ("alpha", "beta") and type(value) in (int, float):
            key += name, not value
        elif value is None or isinstance(value, str | bool | type) or name == "dtype":
            key += name, value, type(value)
        else:
            return None
    is_update = given.get("c") is given.get("out") is not None
    if len(set(storages)) + is_update < len(storages) or any(each.leases for each in storages):
        return None
    return *key, is_update


def follow(recipe: Recipe, given: dict[str, Any]) -> tuple[NDArray, Any]:
    """The result and the algorithm."""
    d = given.get("out")
    d = new_array(given["a"]._storage.backend, recipe.result) if d is None else d
    arrays = [name and (d if name == "out" else given[name]) for name in recipe.names]
    scales = given.get("alpha", 1), given.get("beta", 0)
    record_strided(GEMM, arrays, product=recipe.product, scales=scales)  # type: ignore[arg-type]
    return d, recipe.product.gemm.algorithm
