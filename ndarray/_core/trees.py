"""Nested lists, tuples and dictionaries. Anything else in them is a leaf."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from ndarray.errors import ArgumentError

Path = tuple[Any, ...]  # the keys and positions that lead to a leaf
_BRANCHES = dict, list, tuple


def mapped(
    tree: Any, function: Callable[[Any], Any], is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """The same tree, with `function` applied to each leaf. `is_leaf` can make a container one."""
    if not isinstance(tree, _BRANCHES) or (is_leaf and is_leaf(tree)):
        return function(tree)
    if isinstance(tree, dict):
        items = {key: mapped(each, function, is_leaf) for key, each in tree.items()}
        return OrderedDict(items) if type(tree) is OrderedDict else items
    return getattr(tree, "_make", type(tree))([mapped(each, function, is_leaf) for each in tree])


def by_path(tree: Any, path: Path = ()) -> dict[Path, Any]:
    """The leaves in their order, each under its path."""
    if not isinstance(tree, _BRANCHES):
        return {path: tree}
    found = {}
    for key, each in tree.items() if isinstance(tree, dict) else enumerate(tree):
        found.update(by_path(each, (*path, key)))
    return found


def leaves(tree: Any) -> list[Any]:
    """The leaves, in their order."""
    if not isinstance(tree, _BRANCHES):
        return [tree]
    return [x for each in (tree.values() if isinstance(tree, dict) else tree) for x in leaves(each)]


def rebuilt(tree: Any, values: Iterable[Any]) -> Any:
    """The same tree, with these for its leaves."""
    remaining = iter(values)
    return mapped(tree, lambda _: next(remaining))


def leaves_like(model: Any, tree: Any, what: str) -> list[Any]:
    """What `tree` has where `model` has leaves. None stands for a whole branch of them."""
    if not isinstance(model, _BRANCHES):
        return [tree]
    if tree is None:
        return [None] * len(leaves(model))
    if isinstance(model, dict):
        keys: Any = model.keys()
        fits, wanted = isinstance(tree, dict) and tree.keys() == keys, f"a dict of {list(keys)}"
    else:
        keys, wanted = range(len(model)), f"a sequence of {len(model)}"
        fits = isinstance(tree, list | tuple) and len(tree) == len(model)
    if not fits:
        found = f" of {list(tree)}" if isinstance(tree, dict) else ""
        found = f" of {len(tree)}" if isinstance(tree, list | tuple) else found
        raise ArgumentError(f"{what} must be {wanted}, not {type(tree).__name__}{found}")
    return [leaf for key in keys for leaf in leaves_like(model[key], tree[key], f"{what}[{key!r}]")]
