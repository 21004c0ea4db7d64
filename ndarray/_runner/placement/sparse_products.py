"""Products of SciPy's compressed matrices with a script's arrays.

A matrix that is used again and again gets a copy on the device. Nobody else may have its arrays
then, and whoever asks it for one ends that copy, which so never goes stale.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

import ndarray as nd
from ndarray._runner.placement.functions import Function
from ndarray._runner.placement.libraries import for_caller
from ndarray._runner.placement.memory import View

CLASSES = "csc_array", "csc_matrix", "csr_array", "csr_matrix"
PARTS = "data", "indices", "indptr"
WEIGHT = 3  # of each stored value


class _Use:
    """A copy is made after `patience` products in a row, and each one that is lost doubles that."""

    def __init__(self) -> None:
        self.copy: Any = None
        self.products, self.patience, self.is_multiplying = 0, 4, False

    def interrupt(self) -> None:
        if not self.is_multiplying:
            self.patience *= 1 if self.copy is None else 2
            self.copy, self.products = None, 0


_uses: dict[int, _Use] = {}  # by the matrix's id


def _watched(name: str) -> property:
    def read(matrix: Any) -> Any:
        if use := _uses.get(id(matrix)):
            use.interrupt()
        try:
            return vars(matrix)[name]
        except KeyError:
            raise AttributeError(name) from None

    def write(matrix: Any, value: Any) -> None:
        if use := _uses.get(id(matrix)):
            use.interrupt()
        vars(matrix)[name] = value

    return property(read, write)


def _is_private(holder: dict[str, Any], name: str) -> bool:
    """Whether the only references to an array are its holder's, and its own to its base."""
    if type(holder[name]) is not np.ndarray or sys.getrefcount(holder[name]) > 2:
        return False
    if holder[name].base is None:
        return True
    is_owned = type(holder[name].base) is np.ndarray and holder[name].base.flags.owndata
    return is_owned and sys.getrefcount(holder[name].base) <= 2


def _undisturbed(use: _Use, action: Callable[..., Any], *args: Any) -> Any:
    use.is_multiplying = True
    try:
        return action(*args)
    finally:
        use.is_multiplying = False


def _on_device(use: _Use, matrix: Any, dense: Any) -> Any:
    if use.copy is None:
        use.copy = _undisturbed(use, nd.sparse.csr_array, matrix)
    return use.copy @ dense


def _product(plain: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(plain)
    def call(matrix: Any, other: Any) -> Any:
        if not isinstance(other, View) or not other.ndim or matrix.ndim != 2 or not other.size:
            return plain(matrix, other)
        if (use := _uses.get(id(matrix))) is None:
            use = _uses[id(matrix)] = _Use()
            weakref.finalize(matrix, _uses.pop, id(matrix))
        use.products += 1
        parts, device = vars(matrix), None
        if use.products > use.patience and all(_is_private(parts, name) for name in PARTS):
            device = functools.partial(_on_device, use, matrix)
        count = parts["data"].size * other.size / len(other)
        host = functools.partial(_undisturbed, use, plain, matrix)
        label = "a product with a sparse matrix that is new or shared"
        return for_caller(Function(label, host, device, WEIGHT, lambda *_: count)(other))

    return call


def install() -> None:
    """For when `scipy.sparse` has been imported."""
    for kind in (getattr(sys.modules["scipy.sparse"], name) for name in CLASSES):
        for name in PARTS:
            setattr(kind, name, _watched(name))
        for name in "__matmul__", "dot", *["__mul__"] * kind.__name__.endswith("matrix"):
            setattr(kind, name, _product(getattr(kind, name)))
