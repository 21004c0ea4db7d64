"""Makes NDArray's methods do for a script what NumPy's would, where the two differ."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ndarray._core.array import SCALAR, NDArray
from ndarray._moved import name_publicly
from ndarray._numpy.io.printing import described
from ndarray._runner.routing import SCALARS, Function, first_on_device, in_numpy, is_swapped

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
_COMPARISONS = "lt le gt ge eq ne".split()
_USUAL = SCALARS | {NDArray}
ITERATED = 1 << 16  # the elements that a loop over a vector reads at once


class _EitherArray(type):
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is not ndarray:
            return super().__instancecheck__(instance)
        if type(instance) is NDArray:
            return not instance._flags & SCALAR
        return isinstance(instance, np.ndarray)

    def __subclasscheck__(cls, other: type) -> bool:
        if cls is not ndarray:
            return super().__subclasscheck__(other)
        return issubclass(other, NDArray | np.ndarray)

    def __call__(cls, *args: Any, **options: Any) -> Any:
        if cls is not ndarray:
            return super().__call__(*args, **options)
        return first_on_device(NDArray, np.ndarray, "numpy.ndarray", args, options)


class ndarray(np.ndarray, metaclass=_EitherArray):
    """A script's `numpy.ndarray`. Arrays of both kinds are instances; subclasses are NumPy's."""


def _operator(ours: Function, theirs: Function, is_reflected: bool = False) -> Function:
    label = f"numpy.ndarray's operator {theirs.__name__.strip('_')}"

    def call(self: NDArray, other: Any) -> Any:
        if type(other) in _USUAL:
            return ours(self, other)
        other = other._as_ours() if hasattr(type(other), "_as_ours") else other
        if type(other) is np.ndarray or not isinstance(other, np.ndarray):  # not a matrix
            try:
                if (result := ours(self, other)) is not NotImplemented:
                    return result
            except TypeError:
                pass
        is_repeated = self._flags & SCALAR and isinstance(other, str | bytes | list | tuple)
        if is_repeated or getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        operands = (other, self) if is_reflected else (self, other)
        return in_numpy(theirs, label, operands, {}, f"an operand is a {type(other).__name__}")

    return call


def _conversion(name: str) -> Function:
    """`astype` or `view`, which may ask for a dtype or a class that only NumPy has."""
    ours, label = getattr(NDArray, name), f"numpy.ndarray.{name}"

    def theirs(array: Any, /, *args: Any, **options: Any) -> Any:
        return getattr(array, name)(*args, **options)

    def call(self: NDArray, *args: Any, **options: Any) -> Any:
        if name == "view" and args and args[0] is ndarray:
            return ours(self)
        if any(map(is_swapped, (*args, *options.values()))):
            return in_numpy(theirs, label, (self, *args), options, "the other byte order")
        return first_on_device(ours, theirs, label, (self, *args), options)

    return call


def _protocols() -> dict[str, Function]:
    """For NumPy's own functions and operators, as in `dates + arange(3)`."""
    our_ufunc, our_function = NDArray.__array_ufunc__, NDArray.__array_function__

    def ufunc(self: NDArray, function: np.ufunc, name: str, *args: Any, **options: Any) -> Any:
        def ours(*args: Any, **options: Any) -> Any:
            return our_ufunc(self, function, name, *args, **options)

        label = f"numpy.{function.__name__}"
        return first_on_device(ours, getattr(function, name), label, args, options)

    def function(self: NDArray, theirs: Any, types: Any, args: Any, options: Any) -> Any:
        def ours(*args: Any, **options: Any) -> Any:
            return our_function(self, theirs, types, args, options)

        label = f"{theirs.__module__}.{theirs.__name__}"
        return first_on_device(ours, getattr(theirs, "__wrapped__", theirs), label, args, options)

    return {"__array_ufunc__": ufunc, "__array_function__": function}


def _on_host(self: NDArray) -> Any:
    return self.to_numpy()[()] if self._flags & SCALAR else self.to_numpy()


def _plain_repr(self: NDArray) -> str:
    return repr(_on_host(self)) if self._flags & SCALAR else described(self, [])


def _elements(x: NDArray) -> Iterator[Any]:
    """A vector's elements as NumPy's scalars, read together for as long as nothing writes to it."""
    writes, block = x._storage.writes, np.empty(0)
    for index in range(len(x)):
        if x._storage.writes != writes:
            yield x[index].to_numpy()[()]
            continue
        if index % ITERATED == 0:
            block = x[index : index + ITERATED].to_numpy()
        yield block[index % ITERATED]


def _iteration(ours: Function) -> Function:
    def call(self: NDArray) -> Iterator[Any]:
        is_ours = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] == "ndarray"
        return _elements(self) if self.ndim == 1 and not is_ours else ours(self)

    return call


def _plain_pickle(self: NDArray) -> Any:
    """The script's files must open without ndarray, and its forked workers have no GPU."""
    return _on_host(self).__reduce__()


def replacements() -> dict[str, Function]:
    """The attributes that NDArray takes while a script runs."""
    found = _protocols() | {name: _conversion(name) for name in ("astype", "view")}
    found |= {"__repr__": _plain_repr, "__reduce__": _plain_pickle}
    found["__iter__"] = _iteration(NDArray.__iter__)
    for name in _ARITHMETIC + _COMPARISONS:
        plain = getattr(operator, f"__{name}__")
        found[f"__{name}__"] = _operator(getattr(NDArray, f"__{name}__"), plain)
        if name in _ARITHMETIC:
            found[f"__r{name}__"] = _operator(getattr(NDArray, f"__r{name}__"), plain, True)
            found[f"__i{name}__"] = _in_place(f"__i{name}__")
    return found


def _in_place(name: str) -> Function:
    routed = _operator(getattr(NDArray, name), getattr(operator, name))
    return lambda self, other: NotImplemented if self._flags & SCALAR else routed(self, other)


name_publicly(globals())
