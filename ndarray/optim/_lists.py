"""Checks on lists of arrays that one kernel will write, each as a run of memory."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import Layout, axis_order
from ndarray._core import trees
from ndarray._core.array import READ_ONLY, NDArray
from ndarray._numpy.shapes import shares_memory
from ndarray.errors import ArgumentError, DTypeError


def labelled(arrays: Any, what: str) -> dict[Any, Any]:
    """A dictionary, or a sequence by position."""
    if type(arrays) is NDArray or not isinstance(arrays, Iterable):
        raise DTypeError(f"{what} must be a list or a dict of arrays, not {type(arrays).__name__}")
    return dict(arrays) if isinstance(arrays, Mapping) else dict(enumerate(arrays))


def nested(arrays: Any, what: str) -> dict[Any, Any]:
    """As `labelled`, and the same for the lists, tuples and dictionaries within it."""
    tree = labelled(arrays, what)
    for key, each in tree.items():
        if type(each) is not NDArray and isinstance(each, Mapping | list | tuple):
            tree[key] = nested(each, what)
    return tree


def flattened(tree: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """The leaves, each with its key; or with a tuple of keys, if it lies deeper."""
    found: list[tuple[Any, Any]] = []
    for key, each in tree.items():
        if type(each) is dict:
            found += trees.by_path(each, (key,)).items()
        else:
            found.append((key, each))
    return found


def matched(tree: dict[Any, Any], values: Any, what: str) -> list[Any]:
    """A value for each leaf, by position or by key. A number or None serves a whole branch."""
    named = labelled(values, what)
    if len(named) != len(tree):
        raise ArgumentError(f"{what} has {len(named)} entries, for {len(tree)} parameters")
    if not isinstance(values, Mapping):
        named = dict(zip(tree, named.values(), strict=True))
    if missing := [key for key in tree if key not in named]:
        raise ArgumentError(f"{what} has no entry for the parameter {missing[0]!r}")
    found = []
    for key, branch in tree.items():
        if type(branch) is not dict:
            found.append(named[key])
        elif named[key] is None or isinstance(named[key], Real):
            found += [named[key]] * len(trees.leaves(branch))
        else:
            found += matched(branch, named[key], f"{what}[{key!r}]")
    return found


def require_writable_floats(x: Any, what: str, label: Any) -> None:
    if type(x) is not NDArray:
        raise DTypeError(f"{what} {label!r} must be an NDArray, not {type(x).__name__}")
    if not _is_float(x._layout):
        raise DTypeError(f"{what} {label!r} must be of a real float dtype, not {x.dtype}")
    if x._flags & READ_ONLY:
        raise ArgumentError(f"{what} {label!r} is read-only")


@functools.lru_cache(1 << 12)
def _is_float(layout: Layout) -> bool:
    return dtypes.kind(layout.dtype) == "f" and layout.dtype.itemsize > 1


@functools.lru_cache(1 << 12)
def has_no_gaps(layout: Layout) -> bool:
    return layout.is_dense(axis_order("K", len(layout.shape), layout))


def require_apart(arrays: Sequence[NDArray], what: str) -> None:
    """Raise if any two have memory in common."""
    groups: dict[object, list[NDArray]] = defaultdict(list)
    for x in arrays:
        groups[None if x._storage.leases else x._storage].append(x)  # imports may be one memory
    for group in groups.values() if len(groups) < len(arrays) else ():
        pairs: Iterable[tuple[NDArray, NDArray]] = itertools.combinations(group, 2)
        if all(has_no_gaps(x._layout) for x in group):
            first = group[0]._storage
            group.sort(key=lambda x: (first.distance_to(x._storage) or 0) + x._offset)
            pairs = itertools.pairwise(x for x in group if x.size)
        for x, y in pairs:
            if shares_memory(x, y):
                raise ArgumentError(f"two {what}, of shapes {x.shape} and {y.shape}, share memory")
