"""A script's random generators. They are NumPy's, and the device makes their large draws."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray import random
from ndarray._runner import generators
from ndarray._runner.boundary import leaving
from ndarray._runner.draws.methods import draw, on_device
from ndarray._runner.generators import is_seeded, mode
from ndarray._runner.placement import libraries, work
from ndarray._runner.placement.functions import Function
from ndarray._runner.placement.stand_ins.functions import stand_in
from ndarray._runner.routing import StaticPartial

WEIGHT = 10
# The draws that the device makes, and the position of their `size`.
SIZES = {"random": 0, "random_sample": 0, "standard_normal": 0, "uniform": 2, "normal": 2}
SIZES |= {"integers": 2, "randint": 2}
_SHARED = np.random.mtrand._rand


def _on_device(name: str, generator: Any, /, *args: Any, **options: Any) -> Any:
    """From Philox if nobody can tell. NumPy's stream then gives its key, and so moves on."""
    if not mode.is_fast and (generator is not _SHARED or is_seeded()):
        return on_device(generator, name, *args, **options)
    kind = random.RandomState if type(generator) is np.random.RandomState else random.default_rng
    key = generator._bit_generator.random_raw() & 0xFFFF_FFFF
    return getattr(kind(key), name)(*args, **options)


def _function(name: str, host: Any, unplaced: Any, *generator: Any) -> Function:
    function = stand_in(f"numpy.random.{name}", host)
    if name in SIZES or name in ("rand", "randn"):
        device = functools.partial(_on_device, name, *generator)
        count = work.drawn(SIZES.get(name), 1 - len(generator))
        function = stand_in(function.label, host, device, WEIGHT, count)
    function.unplaced = unplaced
    return function


def _method(kind: type, name: str) -> Callable[..., Any]:
    def unplaced(generator: Any, /, *args: Any, **options: Any) -> Any:
        return draw(generator, getattr(generator, name), *args, **options)

    return libraries.delegated(_function(name, getattr(kind, name), unplaced))


def _seeded(make: Any, *args: Any, **options: Any) -> Any:
    return Function(f"numpy.random.{make.__name__}", make)(*map(leaving, args), **options)


class _Kind(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        """NumPy's own generators are instances too."""
        is_ours = cls in (Generator, RandomState)
        return type.__instancecheck__(cls.__mro__[1] if is_ours else cls, instance)


def _delegating(kind: Any) -> Any:
    """A subclass, as libraries demand. A plain instance draws, since its methods call others."""

    def prepare(self: Any, *args: Any, **options: Any) -> None:
        self.__wrapped__ = _seeded(kind, *args, **options)
        kind.__init__(self, self.__wrapped__._bit_generator)

    def reduced(self: Any, protocol: int) -> Any:
        return object.__reduce_ex__(self.__wrapped__, protocol)

    names = [x for x in dir(kind) if x[0] != "_" and callable(getattr(kind, x))]
    members = {name: _method(kind, name) for name in names}
    return _Kind(kind.__name__, (kind,), members | {"__init__": prepare, "__reduce_ex__": reduced})


Generator, RandomState = map(_delegating, (np.random.Generator, np.random.RandomState))


def default_rng(seed: Any = None) -> Any:
    """As NumPy's."""
    if isinstance(seed, Generator):
        return seed
    return Generator(_seeded(np.random.default_rng, seed).bit_generator)


def _stateful(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.update_wrapper(StaticPartial(_with_state, function), function)


def _with_state(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    mode.is_state_known = True
    return function(*args, **options)


def replacements() -> dict[str, Any]:
    """What stands for some names of `numpy.random` in the script."""
    found: dict[str, Any] = {
        name: _function(name, getattr(np.random, name), unplaced, _SHARED)
        for name, unplaced in generators.replacements().items()
    }
    found |= {name: _stateful(getattr(np.random, name)) for name in ("get_state", "set_state")}
    return found | {"Generator": Generator, "RandomState": RandomState, "default_rng": default_rng}
