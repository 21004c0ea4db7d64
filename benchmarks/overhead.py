"""The host's share of the time: small arrays, loops of small operations, and starting up."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.cases import Array, Case, Namespace
from benchmarks.workloads import gelu, softmax

SMALL = (1024,)


def slices(xp: Namespace, x: Array) -> Array:
    """A hundred views, so that the one evaluation does not count."""
    for _ in range(100):
        view = x[1:-1]
    return view


def row_updates(xp: Namespace, a: Array, b: Array) -> Array:
    for i in range(len(a)):
        a[i] += 0.5 * b[i]
    return a


def column_recurrence(xp: Namespace, a: Array, b: Array) -> Array:
    for j in range(1, a.shape[1]):
        a[:, j] = 0.5 * a[:, j - 1] + b[:, j]
    return a


def row_norms(xp: Namespace, a: Array, norms: Array) -> Array:
    for i in range(len(a)):
        norms[i] = xp.sqrt(xp.sum(a[i] * a[i]))
    return norms


def elimination(xp: Namespace, a: Array) -> Array:
    """The shapes of Gaussian elimination, which shrink on every step."""
    for k in range(len(a) - 1):
        a[k + 1 :, k + 1 :] -= 1e-6 * a[k + 1 :, k : k + 1] * a[k : k + 1, k + 1 :]
    return a


# Lengths that have not been seen before, even by an earlier call of the program.
_lengths: dict[str, Iterator[int]] = defaultdict(lambda: itertools.cycle(range(2, 60_000)))


def new_bounds(xp: Namespace, x: Array, y: Array) -> Array:
    """A hundred steps, each with new slice bounds. They leave `y` as it was."""
    for n in itertools.islice(_lengths[xp.__name__], 100):
        y[:n] += 0 * x[:n]
    return y


def new_bounds_read(xp: Namespace, x: Array) -> Array:
    """A hundred steps, each with new slice bounds and a read of its result."""
    for n in itertools.islice(_lengths[xp.__name__ + " read"], 100):
        float((x[n // 2 : n + 1] * 2).sum())
    return x


def _case(name: str, program: object, *shapes: tuple[int, ...]) -> Case:
    return Case(name, program, list(shapes), sweeps=0, compiles=False)


OVERHEAD = [
    _case("x + x", lambda xp, x: x + x, SMALL),
    _case("gelu", gelu, SMALL),
    _case("softmax", softmax, SMALL),
    _case("x[1:-1], 100 times", slices, SMALL),
    _case("float(x.sum())", lambda xp, x: float(x.sum()), SMALL),
    _case("new bounds, 100 steps", new_bounds, (60_000,), (60_000,)),
    _case("new bounds read, 100 steps", new_bounds_read, (60_000,)),
    _case("2,000 row updates", row_updates, (2000, 256), (2000, 256)),
    _case("2,000 column steps", column_recurrence, (256, 2000), (256, 2000)),
    _case("2,000 row norms", row_norms, (2000, 256), (2000,)),
    _case("500 elimination steps", elimination, (501, 501)),
]

_FIRST_RESULT = """
import numpy, {module} as xp
x = xp.asarray(numpy.ones(1024, "float32"))
y = 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
assert abs(float(y[0]) - 0.8412) < 1e-3
"""


def start_up(module: str, repeats: int = 3) -> tuple[float, float]:
    """The median seconds of a process that computes one gelu, with an empty and a warm cache."""
    times: list[list[float]] = [[], []]
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            names = ("NDARRAY_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
            environment = os.environ | dict.fromkeys(names, cache)
            for each in times:
                start = time.perf_counter()
                subprocess.run(
                    [sys.executable, "-c", _FIRST_RESULT.format(module=module)],
                    env=environment,
                    check=True,
                )
                each.append(time.perf_counter() - start)
    return statistics.median(times[0]), statistics.median(times[1])
