"""Sorts, scans, compaction, gathers and scatters."""

import functools
from collections.abc import Callable

import numpy as np

from benchmarks.cases import Array, Case, Namespace

N = 1 << 26
LONG, SQUARE = [(N,)], [(8192, 8192)]


@functools.cache
def _shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _with_permutation(x: Array) -> tuple[Array, ...]:
    return x, _shuffled(len(x))


def _with_indices_below(bound: int) -> Callable[[Array], tuple[Array, ...]]:
    return lambda x: (x, np.random.default_rng(0).integers(0, bound, len(x)))


def _as_integers(bound: int, dtype: str) -> Callable[[Array], tuple[Array, ...]]:
    return lambda x: (np.random.default_rng(0).integers(0, bound, x.shape, dtype),)


def cumsum(xp: Namespace, x: Array) -> Array:
    """PyTorch needs the axis, and CuPy is quicker without it."""
    return xp.cumsum(x, 0) if xp.__name__ == "torch" else xp.cumsum(x)


def scatter(xp: Namespace, x: Array, index: Array) -> Array:
    result = xp.zeros_like(x)
    result[index] = x
    return result


def scatter_one_value(xp: Namespace, x: Array, index: Array) -> Array:
    result = xp.zeros_like(x)
    result[index] = 1
    return result


def add_at(xp: Namespace, x: Array, index: Array) -> Array:
    totals = xp.zeros((1 << 16, *x.shape[1:]), x.dtype)
    xp.add.at(totals, index, x)
    return totals


def count_at(xp: Namespace, x: Array, index: Array) -> Array:
    totals = xp.zeros(1 << 20, "int32")
    xp.add.at(totals, index, 1)
    return totals


def clamp(xp: Namespace, x: Array) -> Array:
    result = x * 2
    result[result > 1] = 1
    return result


PRIMITIVES = [
    Case("sort", lambda xp, x: xp.sort(x), LONG),
    Case("sort float64", lambda xp, x: xp.sort(x), LONG, "float64"),
    Case("argsort", lambda xp, x: xp.argsort(x), LONG),
    Case("sort rows of 32", lambda xp, x: xp.sort(x), [(N // 32, 32)]),
    Case("sort rows of 1000", lambda xp, x: xp.sort(x), [(N // 1024, 1000)]),
    Case("cumsum", cumsum, LONG),
    Case("cumsum of rows", lambda xp, x: xp.cumsum(x, 1), SQUARE),
    Case("cumsum of columns", lambda xp, x: xp.cumsum(x, 0), SQUARE),
    Case("x[x > 0.5]", lambda xp, x: x[x > 0.5], LONG),
    Case("x[x > 1] = 1", clamp, LONG),
    Case("gather", lambda xp, x, i: x[i], LONG, inputs=_with_permutation),
    Case("gather rows", lambda xp, x, i: x[i], [(N // 256, 256)], inputs=_with_permutation),
    Case("scatter", scatter, LONG, inputs=_with_permutation),
    Case("scatter rows", scatter, [(N // 256, 256)], inputs=_with_permutation),
    Case("scatter one value", scatter_one_value, LONG, inputs=_with_indices_below(N)),
    Case("add.at, integers", count_at, LONG, sweeps=0, inputs=_with_indices_below(1 << 20)),
    Case("add.at, floats", add_at, LONG, inputs=_with_indices_below(1 << 16)),
    Case("add.at, rows", add_at, [(N // 256, 256)], inputs=_with_indices_below(1 << 16)),
    Case("bincount", lambda xp, x: xp.bincount(x), LONG, inputs=_as_integers(1000, "int32")),
    Case(
        "searchsorted",
        lambda xp, x, e: xp.searchsorted(e, x),
        [(N,), (1000,)],
        inputs=lambda x, e: (x, np.sort(e)),
    ),
    Case("concatenate", lambda xp, a, b: xp.concatenate([a, b]), [(N // 2,)] * 2),
    Case("concatenate columns", lambda xp, a, b: xp.concatenate([a, b], 1), [(8192, 4096)] * 2),
]

_RESIZED = "sort", "argsort", "cumsum", "x[x > 0.5]", "gather", "scatter", "bincount"
SMALL = [
    case._replace(name=f"{case.name} 2^{power}", shapes=[(1 << power,)], sweeps=0)
    for case in PRIMITIVES
    if case.name in (*_RESIZED, "add.at, floats")
    for power in (12, 16, 20)
]
