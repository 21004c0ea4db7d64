"""The coming outputs of NumPy's bit generators, as arrays on a GPU.

Looking at them changes nothing. `consume` then leaves NumPy's generator as drawing them would have.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import ndarray as nd
from ndarray._base.dtypes import BOOL, INT64, UINT32, UINT64, DType
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import apply
from ndarray._core.recording.opaque import record
from ndarray._ir.opaque import TWIST
from ndarray._ir.operations import Operation
from ndarray._ir.typing_rules import Typed

ROW = 1024  # of PCG64's outputs, which are one multiplication from the row's first state
TWISTER_WORDS = 624


def _operation(name: str, cost: int, *inputs: DType) -> Operation:
    """It has no reference, since on the `cpu` device NumPy itself draws."""
    typed = Typed(NotImplemented, len(inputs), lambda *_: (*inputs, UINT64))
    return Operation(name, typed, cost, header="elementwise/pcg64")


_JUMP = _operation("pcg_jump", 200, INT64, *[UINT64] * 4, BOOL)
_OUTPUT = _operation("pcg_output", 16, *[UINT64] * 6)


def _jumped(steps: NDArray, state: int, increment: int) -> list[NDArray]:
    halves = *divmod(state, 1 << 64), *divmod(increment, 1 << 64)
    return [apply(_JUMP, (steps, *halves, is_high)) for is_high in (True, False)]


def unit_interval(bits: NDArray) -> NDArray:
    """The float64 in [0, 1) that NumPy makes of 64 random bits."""
    return (bits >> 11) * 2.0**-53


class Pcg64:
    """It makes 64 bits at a time, and keeps the upper half for the next draw of 32."""

    def __init__(self, bits: Any) -> None:
        self._bits, self._before = bits, bits.state

    def longs(self, count: int) -> NDArray:
        state, increment = self._before["state"]["state"], self._before["state"]["inc"]
        along, down = nd.arange(1, ROW + 1), nd.arange(0, count, ROW)[:, None]
        tables = (
            *_jumped(along, 1, 0),
            *_jumped(down, state, increment),
            *_jumped(along, 0, increment),
        )
        return apply(_OUTPUT, tables).reshape(-1)[:count]

    def doubles(self, count: int) -> NDArray:
        return unit_interval(self.longs(count))

    def words(self, count: int) -> NDArray:
        halves = self.longs(-(-count // 2)).view(UINT32)
        if self._before["has_uint32"]:
            halves = nd.concatenate([nd.full(1, self._before["uinteger"], UINT32), halves])
        return halves[:count]

    def consume_longs(self, count: int) -> None:
        self._bits.advance(count)
        self._bits.state = self._before | {"state": self._bits.state["state"]}

    def consume_words(self, count: int) -> None:
        count -= self._before["has_uint32"]
        last = self._bits.advance(-(-count // 2) - 1).random_raw()
        self._bits.state |= {"has_uint32": count % 2, "uinteger": last >> 32}


class Mt19937:
    """It makes 32 bits at a time, by tempering the words of a recurrence."""

    def __init__(self, bits: Any) -> None:
        self._bits, state = bits, bits.state["state"]
        self._key, self._start = state["key"], state["pos"]

    def words(self, count: int) -> NDArray:
        states = -(-(self._start + count) // TWISTER_WORDS)
        self._recurrence = nd.empty(states * TWISTER_WORDS, UINT32)
        self._recurrence[:TWISTER_WORDS] = nd.asarray(self._key)
        record(TWIST, self._recurrence)
        y = self._recurrence[self._start : self._start + count]
        y = y ^ y >> 11
        y = y ^ y << 7 & 0x9D2C5680
        y = y ^ y << 15 & 0xEFC60000
        return y ^ y >> 18

    def longs(self, count: int) -> NDArray:
        first, second = self.words(2 * count).reshape(-1, 2).T
        return first.astype(UINT64) << 32 | second

    def doubles(self, count: int) -> NDArray:
        first, second = self.words(2 * count).reshape(-1, 2).T
        return ((first >> 5) * 2.0**26 + (second >> 6)) * 2.0**-53

    def consume_longs(self, count: int) -> None:
        self.consume_words(2 * count)

    def consume_words(self, count: int) -> None:
        """NumPy makes a new state only when it needs a word of it."""
        number, last = divmod(self._start + count - 1, TWISTER_WORDS)
        key = self._recurrence.reshape(-1, TWISTER_WORDS)[number].to_numpy()
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": last + 1}}


Stream = Pcg64 | Mt19937
STREAMS: dict[type, type[Stream]] = {np.random.PCG64: Pcg64, np.random.MT19937: Mt19937}
