"""A generator's whole state: a key, and a counter that each primitive draw advances by one."""

from __future__ import annotations

import operator
import threading
from typing import Any

import numpy as np

from ndarray._core.array import NDArray
from ndarray._core.transfers import upload
from ndarray._ir.instructions import Backend
from ndarray.errors import ArgumentError, DTypeError

NAME, VERSION = "Philox4x32-10", 1


def _seed_sequence(seed: Any) -> np.random.SeedSequence:
    if isinstance(seed, np.random.SeedSequence):
        return seed
    if isinstance(seed, np.random.BitGenerator):
        seed = np.random.Generator(seed)
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        seed = int.from_bytes(seed.bytes(16), "little")
    if isinstance(seed, NDArray | np.ndarray):
        seed = seed.tolist()
    try:
        return np.random.SeedSequence(seed)
    except (TypeError, ValueError) as error:
        kind = DTypeError if isinstance(error, TypeError) else ArgumentError
        raise kind(f"a seed is made of integers that are not negative, not {seed!r}") from None


class Philox4x32:
    """What stands where NumPy has a BitGenerator. Threads may share one."""

    def __init__(self, seed: Any = None) -> None:
        self.lock = threading.Lock()
        self.reseed(seed)

    def reseed(self, seed: Any) -> None:
        """Start again. One of NumPy's generators gives a seed, and moves on by doing so."""
        sequence = _seed_sequence(seed)
        key, counter = sequence.generate_state(2, np.uint64).tolist()
        with self.lock:
            self.seed_seq, self._key, self._counter = sequence, key, counter

    def claim(self, count: int = 1) -> tuple[int, int]:
        """The key, and the first of some numbers for draws that no others will get."""
        with self.lock:
            call = self._counter
            self._counter = (call + count) % (1 << 64)
            return self._key, call

    def spawn(self, n_children: int) -> list[Philox4x32]:
        """Independent streams, which depend only on the seed and on how many came before."""
        if operator.index(n_children) < 0:
            raise ArgumentError(f"n_children must not be negative, and it is {n_children}")
        with self.lock:
            return [Philox4x32(child) for child in self.seed_seq.spawn(n_children)]

    @property
    def state(self) -> dict[str, Any]:
        """Plain data that determines all later draws. Assign it to go back."""
        with self.lock:
            state = {"key": self._key, "counter": self._counter}
        return {"bit_generator": NAME, "version": VERSION, "state": state}

    @state.setter
    def state(self, value: dict[str, Any]) -> None:
        if not isinstance(value, dict):
            raise DTypeError(f"a state must be a dict, not {type(value).__name__}")
        name, version = value.get("bit_generator"), value.get("version")
        if (name, version) != (NAME, VERSION):
            raise ArgumentError(
                f"the state is of {name}, version {version}; this is {NAME}, version {VERSION}"
            )
        state = value.get("state")
        words: Any = [state.get(x) for x in ("key", "counter")] if type(state) is dict else [None]
        if not all(type(word) is int and 0 <= word < 1 << 64 for word in words):
            raise ArgumentError(f"a state needs a key and a counter of 64 bits, not {state!r}")
        with self.lock:
            self._key, self._counter = words

    def __getstate__(self) -> dict[str, Any]:
        return self.state | {"seed_seq": self.seed_seq.state}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.lock = threading.Lock()
        self.state = saved
        self.seed_seq = np.random.SeedSequence(**saved["seed_seq"])


class Replayed:
    """A bit generator's draws in a graph. Before each replay it claims them for the device."""

    def __init__(self, bits: Philox4x32, backend: Backend, capture: Any) -> None:
        self._bits, self._count = bits, 0
        with capture.outside():
            words = upload(np.zeros(2, np.uint64), backend)
        self._key, self._first = words[0, ...], words[1, ...]

    def claim(self) -> tuple[NDArray, NDArray]:
        self._count += 1
        return self._key, self._first + (self._count - 1)

    def __call__(self) -> None:
        self._key[...], self._first[...] = self._bits.claim(self._count)
