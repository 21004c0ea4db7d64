"""NumPy's methods for uniform, normal and integer draws, each on a whole stream at once.

A method that rejects takes as much of the stream as it needs. So every place is tried, the first
successes are kept, and the stream is consumed as far as the last of those.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

import ndarray as nd
from ndarray._base.dtypes import FLOAT32, INT64, UINT64
from ndarray._core.array import NDArray
from ndarray._runner.draws.streams import Pcg64, Stream, unit_interval

SPARE_SHARE, SPARE_TRIES = 1.01, 1024  # beyond those expected; were they too few, all is redone
LAYERS, MANTISSA = 256, 2**52


def _first(
    count: int, rate: float, attempt: Callable[[int], tuple[NDArray, ...]]
) -> tuple[int, list[NDArray]]:
    """The place of the last success that is needed, and the values of all that are.

    `attempt` gives a mask of successes, and some values, for that many tries. `rate` succeed.
    """
    tries = int(count / rate * SPARE_SHARE) + SPARE_TRIES
    while True:
        succeeds, *values = attempt(tries)
        places = nd.flatnonzero(succeeds)[:count]
        if len(places) == count:
            return int(places[-1]), [each[places] for each in values]
        tries *= 2


def doubles(stream: Stream, count: int) -> NDArray:
    values = stream.doubles(count)
    stream.consume_longs(count)
    return values


def floats(stream: Stream, count: int) -> NDArray:
    values = (stream.words(count) >> 8).astype(FLOAT32) * 2.0**-24
    stream.consume_words(count)
    return values


def integers(stream: Stream, count: int, span: int, is_legacy: bool) -> NDArray:
    """Below a `span` from 2 to 2**32 - 1: for RandomState by a mask, or else by Lemire's method."""
    mask, unfair = (1 << (span - 1).bit_length()) - 1, 2**32 % span

    def attempt(tries: int) -> tuple[NDArray, NDArray]:
        if is_legacy:
            values = stream.words(tries) & mask
            return values < span, values
        products = stream.words(tries).astype(UINT64) * span
        return products & 0xFFFFFFFF >= unfair, products >> 32

    last, (values,) = _first(count, span / (mask + 1) if is_legacy else 1 - unfair / 2**32, attempt)
    stream.consume_words(last + 1)
    return values.astype(INT64)


def polar_pairs(stream: Stream, count: int) -> NDArray:
    """RandomState's normal draws, by Marsaglia's polar method, which makes two at a time."""

    def attempt(tries: int) -> tuple[NDArray, ...]:
        x, y = (2 * stream.doubles(2 * tries) - 1).reshape(-1, 2).T
        square = x * x + y * y
        return (square < 1) & (square != 0), x, y

    last, (x, y) = _first(count, np.pi / 4, attempt)
    stream.consume_longs(2 * (last + 1))
    square = x * x + y * y
    factor = nd.sqrt(-2 * nd.log(square) / square)
    return nd.stack([factor * y, factor * x], axis=1).reshape(-1)


@functools.cache
def _layer_widths() -> np.ndarray:
    """Those of NumPy's ziggurat, found by having it draw the least step in each layer."""
    bits, widths = np.random.PCG64(0), []
    for layer in range(LAYERS):
        state = bits.state
        state["state"]["state"] = 1 << 9 | layer  # a state with no upper half is its own output
        bits.state = state
        widths.append(np.random.Generator(bits.advance(-1)).standard_normal() * MANTISSA)
    return np.array(widths)


def ziggurat(stream: Pcg64, count: int) -> NDArray:
    """Generator's normal draws, by the ziggurat of Marsaglia and Tsang.

    Most tries take one output. The rest also take those that follow, at which no try then starts.
    """
    host = _layer_widths()
    widths, inner = nd.asarray(host), nd.asarray(np.r_[host[-1], 0, host[1:-1]])

    def attempt(tries: int) -> tuple[NDArray, ...]:
        bits = stream.longs(tries)
        layer = (bits & 0xFF).astype(INT64)
        size = (bits >> 9 & MANTISSA - 1) / MANTISSA * widths[layer]
        values, succeeds = nd.where(bits & 0x100, -size, size), size < inner[layer]
        del layer, size
        slow = nd.flatnonzero(~succeeds)
        ends, passes, values[slow] = _slow_tries(bits, slow, values[slow], widths)
        succeeds[slow] = passes & (ends <= tries)
        reach = nd.zeros(tries + 1, INT64)
        reach[slow + 1] = nd.where(_are_started(slow, ends), ends, 0)
        reach, places = nd.maximum.accumulate(reach), nd.arange(tries)
        return succeeds & (reach[:-1] <= places), values, nd.maximum(reach[1:], places + 1)

    _, (values, ends) = _first(count, 0.975, attempt)
    stream.consume_longs(int(ends[-1]))
    return values


def _slow_tries(
    bits: NDArray, places: NDArray, values: NDArray, widths: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Where the tries that miss their layer's core end, whether they succeed, and their values."""

    def uniform(at: NDArray) -> NDArray:
        return unit_interval(bits[nd.minimum(at, len(bits) - 1)])

    layer, edge = (bits[places] & 0xFF).astype(INT64), _layer_widths()[-1]
    heights = nd.where(nd.arange(LAYERS) == 0, 1, nd.exp(-0.5 * widths * widths))
    height = (heights[layer - 1] - heights[layer]) * uniform(places + 1) + heights[layer]
    in_tail = layer == 0
    passes, ends = in_tail | (height < nd.exp(-0.5 * values * values)), places + 2 - in_tail
    while in_tail.any():  # which takes pairs until one passes
        x, y = -nd.log1p(-uniform(ends)) / edge, -nd.log1p(-uniform(ends + 1))
        values = nd.where(in_tail, nd.where(bits[places] >> 17 & 1, -edge - x, edge + x), values)
        ends = ends + 2 * in_tail
        in_tail = in_tail & (y + y <= x * x) & (ends <= len(bits))
    return ends, passes, values


def _are_started(places: NDArray, ends: NDArray) -> NDArray:
    """Which slow tries lie within no other that was started. Each round settles one more link."""
    started = nd.ones(len(places), bool)
    while True:
        is_free = nd.maximum.accumulate(nd.where(started, ends, 0))[:-1] <= places[1:]
        if nd.array_equal(is_free, started[1:]):
            return started
        started[1:] = is_free
