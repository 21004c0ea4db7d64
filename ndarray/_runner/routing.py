"""Sends each of a script's calls to the device or, if it has no device form, to NumPy."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from types import MethodType, ModuleType
from typing import Any

import numpy as np

import ndarray as nd
from ndarray._base.events import emit
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.host import arrays_in, on_host
from ndarray._moved import name_publicly
from ndarray._numpy.indexing.advanced import flatiter

Function = Callable[..., Any]

SCALARS = frozenset((bool, int, float, complex, *(np.dtype(x).type for x in "?bhilqBHILQefdFD")))
_PLAIN = SCALARS | {NDArray, list, tuple, range, slice, type(None), type}
_CONVERSIONS = "array", "asarray", "ascontiguousarray", "asfortranarray"
_UFUNC_METHODS = "accumulate", "at", "outer", "reduce", "reduceat"


def is_swapped(spec: Any) -> bool:
    """Whether this names a dtype in the other byte order, which a device would make native."""
    if type(spec) is str:
        return bool(re.fullmatch(r">[iufc](2|4|8|16)|>[hilqHILQefdFD]", spec))
    return isinstance(spec, np.dtype) and not spec.isnative


def _needs_numpy(value: Any, converts: bool) -> str:
    """Why, if it does. A Series or a masked array gives functions meanings of its own."""
    if type(value) is np.ndarray:
        return (
            "" if value.dtype.isnative and not value.dtype.names else f"an array of {value.dtype}"
        )
    if is_swapped(value):
        return f"the dtype {value}"
    is_foreign = hasattr(type(value), "__array__") and not isinstance(value, np.generic | flatiter)
    return f"an operand is a {type(value).__name__}" if is_foreign and not converts else ""


def in_numpy(function: Function, label: str, args: Any, options: dict[str, Any], cause: str) -> Any:
    """Call NumPy's function, and leave its results on the host.

    It is a host fallback, with its warning, only if arrays must leave the device for it.
    """
    if not arrays_in((args, options)):
        emit("fallback", function=label)
        return function(*args, **options)
    results = []

    def call(*given: Any, **named: Any) -> Any:
        result = function(*given, **named)
        originals = zip((*given, *named.values()), (*args, *options.values()), strict=True)
        results.append(next((old for new, old in originals if new is result), result))

    on_host(call, label, args, options, cause)
    return results[0]


def first_on_device(
    ours: Function, theirs: Function, label: str, args: Any, options: dict[str, Any]
) -> Any:
    """Call ours, and NumPy's if ours refuses the types. A refused call has changed no array."""
    try:
        result = ours(*args, **options)
        if type(result) is not NDArray or not result.dtype.names:
            return result
        cause = "a script's records are NumPy's"
    except (TypeError, NotImplementedError) as error:
        cause = str(error)
        if any(isinstance(each, Iterator) for each in (*args, *options.values())):
            raise  # some of its items may be gone
    return in_numpy(theirs, label, args, options, cause)


class StaticPartial(functools.partial[Any]):
    """Stands for a built-in or a bound method, so as a class's attribute it gets no `self`.

    From Python 3.14 on, a plain `partial` does.
    """

    def __get__(self, *_: object) -> Any:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self.func, *self.args)


class Binding:
    """For stand-ins of functions that become methods on a class, as `sum` does but not `add`."""

    def __get__(self: Any, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def binds(function: Any) -> bool:
    return hasattr(type(function), "__get__") and not isinstance(function, MethodType)


class Routed:
    """What a script gets for one of NumPy's functions, or for `r_` and its kind."""

    def __init__(self, ours: Any, theirs: Any, label: str) -> None:
        self._ours, self.__wrapped__, self._label = ours, theirs, label
        self.__doc__, self.__module__ = theirs.__doc__, getattr(theirs, "__module__", "numpy")
        self._converts = label.removeprefix("numpy.") in _CONVERSIONS
        self._is_ufunc = isinstance(theirs, np.ufunc)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self._is_ufunc and not options and SCALARS.issuperset(map(type, args)):
            return self.__wrapped__(*args)  # `sqrt(2)` involves no array
        for value in (*args, *options.values()):
            if type(value) not in _PLAIN and (cause := _needs_numpy(value, self._converts)):
                return in_numpy(self.__wrapped__, self._label, args, options, cause)
        if options and _shares_host_memory(args, options):
            return in_numpy(self.__wrapped__, self._label, args, options, "it shares host memory")
        result = first_on_device(self._ours, self.__wrapped__, self._label, args, options)
        if type(result) is NDArray and result._flags & SCALAR and NDArray not in map(type, args):
            return result.to_numpy()[()]  # as of `max([a, b])`: host data gives a host scalar
        return result

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name not in _UFUNC_METHODS:
            return found
        return Routed(getattr(self._ours, name, _refuse), found, f"{self._label}.{name}")

    def __eq__(self, other: object) -> bool:
        return self is other or self.__wrapped__ == other

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return Routed, (self._ours, self.__wrapped__, self._label)


class BindingRouted(Binding, Routed):
    pass


class RoutedSubscript(Routed):
    def __getitem__(self, key: Any) -> Any:
        return self._subscript(key)

    @functools.cached_property
    def _subscript(self) -> Routed:
        return Routed(self._ours.__getitem__, self.__wrapped__.__getitem__, self._label)


def routed(theirs: ModuleType, name: str) -> Any:
    """Without placement: our own version, or NumPy's where there is none."""
    found, own = getattr(theirs, name), nd
    for part in (*theirs.__name__.split(".")[1:], name):
        own = getattr(own, part, found)
    if own is found or found is np.ufunc:
        return found
    if isinstance(found, type) and isinstance(own, type):
        return own
    kind = BindingRouted if binds(found) else Routed if callable(own) else RoutedSubscript
    return kind(own, found, f"{theirs.__name__}.{name}")


def _refuse(*args: Any, **options: Any) -> Any:
    raise NotImplementedError


def _shares_host_memory(args: Any, options: dict[str, Any]) -> bool:
    if options.get("mmap_mode"):
        return True
    return options.get("copy") is False and bool(args) and type(args[0]) is np.ndarray


name_publicly(globals())
