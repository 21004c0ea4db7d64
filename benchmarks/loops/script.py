"""A plain NumPy script: it prints the seconds of a program's first run and of its best later one.

runner.py runs it under `python` and under `python -m ndarray run`.
"""

import sys
import time

import numpy as np

from benchmarks.loops.programs import SIZES

# The runner takes up the GPU only after some work. The two longest runs, which compile, are extra.
WARM_SECONDS, MAX_REPEATS = 2.0, 200


def uniform(xp: object, n: int, steps: int) -> np.ndarray:
    return np.random.default_rng(1).random(n)


def normal(xp: object, n: int, steps: int) -> np.ndarray:
    return np.random.default_rng(1).standard_normal(n)


def legacy_uniform(xp: object, n: int, steps: int) -> np.ndarray:
    np.random.seed(1)
    return np.random.rand(n)


def legacy_normal(xp: object, n: int, steps: int) -> np.ndarray:
    np.random.seed(1)
    return np.random.randn(n)


DRAWS = uniform, normal, legacy_uniform, legacy_normal

if __name__ == "__main__":
    program = next(each for each in (*SIZES, *DRAWS) if each.__name__ == sys.argv[1])
    times: list[float] = []
    while sum(sorted(times)[:-2]) < WARM_SECONDS and len(times) < MAX_REPEATS:
        start = time.perf_counter()
        total = float(np.sum(abs(program(np, *map(int, sys.argv[2:])))))
        times.append(time.perf_counter() - start)
    print(times[0], min(times[1:]), total)
