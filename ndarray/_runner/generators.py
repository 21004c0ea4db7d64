"""Random generators that draw on the device for the script, and on the host for its libraries."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ndarray import random
from ndarray._moved import name_publicly

_is_own: list[Callable[[Mapping[str, Any]], bool]] = []  # of a frame's globals


class _Paired:
    """One of NumPy's generators, as libraries demand, with one of ours for the script to see."""

    _ours: Any

    def __getattribute__(self, name: str) -> Any:
        if name[0] != "_" and name not in ("seed", "spawn"):
            caller = sys._getframe(1).f_globals
            if any(test(caller) for test in _is_own) and hasattr(self._ours, name):
                return getattr(self._ours, name)
        return super().__getattribute__(name)


class Generator(_Paired, np.random.Generator):
    def __init__(self, bit_generator: Any, ours: random.Generator | None = None) -> None:
        np.random.Generator.__init__(self, bit_generator)
        self._ours = ours or random.Generator(bit_generator)

    def spawn(self, n_children: int) -> list[Any]:
        pairs = zip(self.bit_generator.spawn(n_children), self._ours.spawn(n_children), strict=True)
        return [Generator(*pair) for pair in pairs]

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator, self._ours)


class RandomState(_Paired, np.random.RandomState):
    def __init__(self, seed: Any = None) -> None:
        self._ours = random.RandomState(seed)
        np.random.RandomState.__init__(self, _on_host(seed))

    def seed(self, seed: Any = None) -> None:
        np.random.RandomState.seed(self, _on_host(seed))
        self._ours.seed(seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (), (self._bit_generator, self.get_state(legacy=False), self._ours)

    def __setstate__(self, saved: Any) -> None:
        bit_generator, state, self._ours = saved
        np.random.RandomState.__init__(self, bit_generator)
        self.set_state(state)


def _on_host(seed: Any) -> Any:
    return seed.tolist() if hasattr(seed, "to_numpy") else seed


def default_rng(seed: Any = None) -> Generator:
    """A generator that gives the script what `ndarray.random.default_rng(seed)` would."""
    if isinstance(seed, Generator):
        return seed
    return Generator(np.random.default_rng(_on_host(seed)).bit_generator, random.default_rng(seed))


def seed(seed: Any = None) -> None:
    """Seed the script's draws, and those that libraries take from NumPy's shared generator."""
    np.random.seed(_on_host(seed))
    random.seed(seed)


def replacements(is_own: Callable[[Mapping[str, Any]], bool]) -> dict[str, Any]:
    """What stands for some names of `numpy.random`, in code whose globals pass this test."""
    _is_own.append(is_own)
    return {each.__name__: each for each in (Generator, RandomState, default_rng, seed)}


name_publicly(globals())
