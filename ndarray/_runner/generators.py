"""A script's random generators: NumPy's own streams once seeded, and otherwise Philox.

Libraries always draw from NumPy's stream, on the host.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray import random
from ndarray._moved import name_publicly
from ndarray._runner.boundary import leaving
from ndarray._runner.draws.methods import draw
from ndarray._runner.ownership import script
from ndarray._runner.routing import Routed, StaticPartial
from ndarray.random._bit_generator import NAME

STATEFUL = frozenset(("bit_generator", "get_state", "set_state"))


@dataclasses.dataclass
class Mode:
    is_fast: bool = False  # seeded draws are Philox's too
    is_state_known: bool = False  # the script has had that of NumPy's shared generator


mode, _UNSEEDED = Mode(), np.random.mtrand.get_bit_generator()


def _is_ours(seed: Any) -> bool:
    return mode.is_fast or seed is None


class _Paired:
    """One of NumPy's generators, as libraries demand. The script sees `_ours` if there is one."""

    _ours: Any

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        kind: Any = type(self)
        if not _is_inherited(kind, name) or not script.owns(sys._getframe(1).f_globals):
            return found
        if name in STATEFUL and not mode.is_fast:
            self._ours = None  # what the script does to the state must govern its draws
        if self._ours and hasattr(self._ours, name):
            return getattr(self._ours, name)
        return found if name in STATEFUL else StaticPartial(draw, self, found)


@functools.lru_cache(1 << 10)
def _is_inherited(kind: Any, name: str) -> bool:
    """Whether an attribute is a public one of NumPy's, and not one that a subclass gave."""
    owner = next((each for each in kind.__mro__ if name in vars(each)), None)
    return name[0] != "_" and owner in (np.random.Generator, np.random.RandomState)


class Generator(_Paired, np.random.Generator):
    def __init__(self, bit_generator: Any, ours: random.Generator | None = None) -> None:
        np.random.Generator.__init__(self, bit_generator)
        self._ours = ours or (random.Generator(bit_generator) if mode.is_fast else None)

    def spawn(self, n_children: int) -> list[Any]:
        ours = self._ours.spawn(n_children) if self._ours else [None] * n_children
        pairs = zip(self.bit_generator.spawn(n_children), ours, strict=True)
        return [Generator(*pair) for pair in pairs]

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator, self._ours)


class RandomState(_Paired, np.random.RandomState):
    def __init__(self, seed: Any = None) -> None:
        self._ours = random.RandomState(seed) if _is_ours(seed) else None
        np.random.RandomState.__init__(self, leaving(seed))

    def seed(self, seed: Any = None) -> None:
        np.random.RandomState.seed(self, leaving(seed))
        self._ours = random.RandomState(seed) if _is_ours(seed) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (), (self._bit_generator, self.get_state(legacy=False), self._ours)

    def __setstate__(self, saved: Any) -> None:
        bit_generator, state, self._ours = saved
        np.random.RandomState.__init__(self, bit_generator)
        self.set_state(state)


def default_rng(seed: Any = None) -> Generator:
    """As NumPy's, for a script."""
    if isinstance(seed, Generator):
        return seed
    bits = np.random.default_rng(leaving(seed)).bit_generator
    return Generator(bits, random.default_rng(seed) if _is_ours(seed) else None)


def seed(seed: Any = None) -> None:
    """Seed the script's draws, and those that libraries take from NumPy's shared generator."""
    np.random.seed(leaving(seed))
    random.seed(seed)


def is_seeded() -> bool:
    """Whether NumPy's shared generator is. Seeding it in the old way takes its `seed_seq`."""
    bits = np.random.mtrand.get_bit_generator()
    return mode.is_state_known or bits is not _UNSEEDED or bits.seed_seq is None


def shared_draw(name: str, /, *args: Any, **options: Any) -> Any:
    """One of the functions of `numpy.random`."""
    theirs, state = getattr(np.random.mtrand._rand, name), args[0] if args else None
    is_philox_state = isinstance(state, dict) and state.get("bit_generator") == NAME
    if name in STATEFUL and not (mode.is_fast or is_philox_state):
        mode.is_state_known = True
        return theirs(*args, **options)
    if mode.is_fast or is_philox_state or not is_seeded():
        return _unseeded(name)(*args, **options)
    return draw(np.random.mtrand._rand, theirs, *args, **options)


@functools.cache
def _unseeded(name: str) -> Callable[..., Any]:
    return Routed(getattr(random, name), getattr(np.random, name), f"numpy.random.{name}")


def replacements() -> dict[str, Any]:
    """What stands for some names of `numpy.random` in the script."""
    names = {name: name for name in dir(np.random.RandomState) if name in np.random.__all__}
    names |= dict.fromkeys(("ranf", "sample"), "random_sample")
    found = {alias: StaticPartial(shared_draw, name) for alias, name in names.items()}
    for alias, function in found.items():
        functools.update_wrapper(function, getattr(np.random, alias), updated=())
    return found | {each.__name__: each for each in (Generator, RandomState, default_rng, seed)}


name_publicly(globals())
