"""The primitive draws, with the NumPy twins of those in kernels/elementwise/random.cuh.

A draw is a pure function of an element's position, a key and the number of the call.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType
from ndarray._ir.operations import Operation
from ndarray._ir.typing_rules import Typed

LOW_HALF = (1 << 32) - 1
NEXT_BLOCK = 1 << 48  # an element's own blocks are numbered in the counter above its position
SEARCHED_MEAN = STIRLING_LIMIT = 10
_CHUNK = 1 << 14  # blocks whose temporaries stay in the processor's cache
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(STIRLING_LIMIT)])


def philox(block: Any, key: int, call: int) -> tuple[Any, Any]:
    """Philox4x32-10 of the counter `block`, `call`, as two halves of 64 bits.

    `block` is a Python integer or an array of uint64.
    """
    x, y, z, w = block & LOW_HALF, block >> 32, call & LOW_HALF, call >> 32
    low, high = key & LOW_HALF, key >> 32
    for _ in range(10):
        first, second = x * 0xD2511F53, z * 0xCD9E8D57
        x, z = second >> 32 ^ y ^ low, first >> 32 ^ w ^ high
        y, w = second & LOW_HALF, first & LOW_HALF
        low, high = (low + 0x9E3779B9) & LOW_HALF, (high + 0xBB67AE85) & LOW_HALF
    return y << 32 | x, w << 32 | z


def _halves(blocks: np.ndarray, key: Any, call: Any) -> np.ndarray:
    """`philox` of a vector of blocks, with a row for each."""
    if len(blocks) == 1:  # Python's integers are ten times quicker then
        return np.array([philox(int(blocks[0]), int(key), int(call))], UINT64)
    halves = np.empty((len(blocks), 2), UINT64)
    for start in range(0, len(blocks), _CHUNK):
        part = slice(start, start + _CHUNK)
        halves[part, 0], halves[part, 1] = philox(blocks[part], int(key), int(call))
    return halves


def _open_unit(bits: np.ndarray) -> np.ndarray:
    return ((bits >> 12) + 0.5) * 2.0**-52


def _shared(count: int, transform: Callable[[np.ndarray], np.ndarray]) -> Callable[..., Any]:
    """A draw in which `transform` makes `count` neighbouring elements of each block."""

    def draw(position: np.ndarray, key: Any, call: Any) -> np.ndarray:
        first, last = int(position.flat[0]) // count, int(position.flat[-1]) // count
        values = transform(_halves(np.arange(first, last + 1, dtype=UINT64), key, call))
        return values.ravel()[position - first * count]

    return draw


def _box_muller(unit: np.ndarray, angle: np.ndarray, bits: np.ndarray) -> np.ndarray:
    radius, cosine, sine = np.sqrt(-2 * np.log(unit)), np.cos(angle), np.sin(angle)
    pairs, is_swapped = np.empty((*unit.shape, 2), unit.dtype), bits & 1 == 1
    pairs[..., 0] = np.where(is_swapped, sine, cosine)
    pairs[..., 1] = np.where(is_swapped, cosine, sine)
    return pairs * np.where(bits & 2, -radius, radius)[..., None]


def _normal32(halves: np.ndarray) -> np.ndarray:
    unit = (halves.view(np.uint32)[:, ::2].astype(FLOAT32) + 0.5) * 2.0**-32
    bits = halves.view(np.int32)[:, 1::2]
    return _box_muller(unit, bits.astype(FLOAT32) * (np.pi * 2.0**-33), bits)


def _normal64(halves: np.ndarray) -> np.ndarray:
    units = _open_unit(halves)
    return _box_muller(units[:, 0], (units[:, 1] - 0.5) * (np.pi / 2), halves[:, 1])


_bits = _shared(2, lambda halves: halves)
_uniform32 = _shared(4, lambda halves: (halves.view(np.uint32) >> 8).astype(FLOAT32) * 2.0**-24)
_uniform64 = _shared(2, lambda halves: (halves >> 11) * 2.0**-53)


def _high_product(a: Any, b: Any) -> Any:
    middle = (a >> 32) * (b & LOW_HALF) + ((a & LOW_HALF) * (b & LOW_HALF) >> 32)
    other = (a & LOW_HALF) * (b >> 32) + (middle & LOW_HALF)
    return (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)


def _bounded(position: np.ndarray, key: Any, call: Any, low: Any, last: Any) -> np.ndarray:
    bits, span = _bits(position, key, call), last - low + 1
    rest = bits * span
    offset = np.where(span, _high_product(bits, span), bits)
    if (rest + span < rest).any():
        further = _halves((position.ravel() + NEXT_BLOCK).astype(UINT64), key, call)[:, 0]
        offset += rest + _high_product(further.reshape(position.shape), span) < rest
    return low + offset


def _rejection(attempt: Callable[..., tuple[Any, Any]], blocks: int = 1) -> Callable[..., Any]:
    """A draw that repeats `attempt` for the elements that it has not accepted.

    `attempt` takes two uniform draws for each of `blocks`, and the parameters. It gives the
    candidates and whether it accepts each.
    """

    def draw(position: np.ndarray, key: Any, call: Any, *parameters: Any) -> np.ndarray:
        block, result = position.ravel().astype(UINT64), None
        parameters = tuple(np.broadcast_to(x, position.shape).ravel() for x in parameters)
        waiting = np.arange(len(block))
        while result is None or len(waiting):
            units: list[np.ndarray] = []
            for _ in range(blocks):
                block += NEXT_BLOCK
                units += [*_open_unit(_halves(block, key, call)).T]
            candidates, accepted = attempt(*units, *(x[waiting] for x in parameters))
            result = candidates if result is None else result
            result[waiting] = candidates
            block, waiting = block[~accepted], waiting[~accepted]
        return result.reshape(position.shape)

    return draw


def _gamma(u: Any, v: Any, test: Any, shrink: Any, shape: Any) -> tuple[Any, Any]:
    d = np.where(shape < 1, shape + 1, shape) - 1 / 3
    x = np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)
    root = 1 + 1 / np.sqrt(9 * d) * x
    cube, square = root * root * root, x * x
    accepted = test < 1 - 0.0331 * square * square
    accepted |= np.log(test) < 0.5 * square + d * (1 - cube + np.log(cube))
    value = d * cube * np.where(shape < 1, np.exp(np.log(shrink) / shape), 1)
    is_regular = (shape > 0) & (shape < np.inf)
    return np.where(is_regular, value, shape), accepted & (root > 0) | ~is_regular


def _searched(u: Any, probability: Any, rise: Any, fall: Any, largest: Any) -> Any:
    counts, k = np.zeros(len(u)), 0
    going = np.ones(len(u), bool)
    while (going := going & (u > probability) & (probability > 2.0**-64) & (k < largest)).any():
        counts, k = counts + going, k + 1
        u, probability = u - probability, probability * (rise / k - fall)
    return counts


def _log_poisson(k: Any, mean: Any, excess: Any) -> Any:
    few = k * np.log(mean) - mean - _LOG_FACTORIALS.take(k.astype(INT64), mode="clip")
    v, s = excess / (k + mean), 1 / (k * k)
    series = np.polyval([1 / n for n in range(23, 1, -2)] + [0], v * v)
    deviance = np.where(abs(v) < 0.2, v * (excess + 2 * k * series), k * np.log(k / mean) - excess)
    stirling = np.polyval([-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], s) / k
    return np.where(k < STIRLING_LIMIT, few, -deviance - stirling - 0.5 * np.log(2 * np.pi * k))


def _poisson(u: Any, v: Any, mean: Any) -> tuple[Any, Any]:
    is_small = mean < SEARCHED_MEAN
    found = _searched(u * is_small, np.exp(-mean), mean, 0, np.inf)
    if is_small.all():
        return found.astype(INT64), is_small
    b, edge = 0.931 + 2.53 * np.sqrt(mean), 0.5 - abs(u - 0.5)
    a, scale = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)
    k = np.floor((2 * a / edge + b) * (u - 0.5) + mean + 0.43)
    accepted = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    accepted |= np.log(v * scale / (a / (edge * edge) + b)) <= _log_poisson(k, mean, k - mean)
    accepted &= (k >= 0) & (k < 2.0**63)
    return np.where(is_small, found, k).astype(INT64), accepted | is_small


def _binomial(u: Any, v: Any, trials: Any, chance: Any) -> tuple[Any, Any]:
    n, p = trials.astype(FLOAT64), np.minimum(chance, 1 - chance)
    mean, odds = n * p, p / (1 - p)
    accepted = is_small = ~(mean >= SEARCHED_MEAN)
    count = _searched(u * is_small, np.exp(n * np.log1p(-p)), (n + 1) * odds, odds, n)
    if not is_small.all():
        spread, edge = np.sqrt(mean * (1 - p)), 0.5 - abs(u - 0.5)
        b = 1.15 + 2.53 * spread
        a, scale = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * spread
        k = np.floor((2 * a / edge + b) * (u - 0.5) + mean + 0.5)
        weight, at_mode = (
            _log_poisson(j, mean, j - mean) + _log_poisson(n - j, n - mean, mean - j)
            for j in (k, np.floor(mean + p))
        )
        accepted = (edge >= 0.07) & (v <= 0.92 - 4.2 / b)
        accepted |= np.log(v * scale / (a / (edge * edge) + b)) <= weight - at_mode
        accepted, count = accepted & (k >= 0) & (k <= n) | is_small, np.where(is_small, count, k)
    return np.where(chance > 0.5, trials - count.astype(INT64), count.astype(INT64)), accepted


def _zipf(u: Any, v: Any, exponent: Any) -> tuple[Any, Any]:
    s = np.minimum(exponent, 1025) - 1
    k = np.floor(np.exp(-np.log1p(u * np.expm1(-s * np.log(2.0**63))) / s))
    accepted = v * k * -np.expm1(-s * np.log1p(1 / k)) <= -np.expm1(-s * np.log(2))
    return k.astype(INT64), accepted & (k < 2.0**63)


def _vonmises(u: Any, v: Any, kappa: Any) -> tuple[Any, Any]:
    least = 0.5 + 0.25 / (np.hypot(0.5, kappa) + kappa)
    t = np.sqrt(least / (0.25 * least + 0.5 * kappa)) / 2 * np.tan(np.pi * (u - 0.5))
    c = least + kappa * (2 * t * t / (1 + t * t))
    return 2 * np.arctan(t), ~(v > c * np.exp(1 - c))


def _sampler(name: str, function: Callable[..., Any], cost: int, *loop: DType) -> Operation:
    """`loop` has the dtypes of the parameters, and then that of the result."""
    loop = INT64, UINT64, UINT64, *loop
    return Operation(
        name, Typed(function, len(loop) - 1, lambda *_: loop), cost, header="elementwise/random"
    )


BITS = _sampler("random_bits", _bits, 20, UINT64)
BOUNDED = _sampler("bounded", _bounded, 32, UINT64, UINT64, UINT64)
UNIFORM32 = _sampler("uniform32", _uniform32, 20, FLOAT32)
UNIFORM = _sampler("uniform64", _uniform64, 20, FLOAT64)
NORMAL32 = _sampler("normal32", _shared(4, _normal32), 50, FLOAT32)
NORMAL = _sampler("normal64", _shared(2, _normal64), 50, FLOAT64)
GAMMA = _sampler("draw_gamma", _rejection(_gamma, blocks=2), 200, FLOAT64, FLOAT64)
POISSON = _sampler("draw_poisson", _rejection(_poisson), 200, FLOAT64, INT64)
BINOMIAL = _sampler("draw_binomial", _rejection(_binomial), 200, INT64, FLOAT64, INT64)
ZIPF = _sampler("draw_zipf", _rejection(_zipf), 200, FLOAT64, INT64)
VONMISES = _sampler("draw_vonmises", _rejection(_vonmises), 200, FLOAT64, FLOAT64)
