"""`python -m benchmarks.loops` times the whole programs of programs.py beside NumPy and CuPy.

A time is wall-clock, and ends when the result is on the host. A warm one is the best of the later
runs in a process. A first one is that of a new process with empty kernel caches, from before the
library is imported. `--save` puts the times in results.json, and from there in the manual.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from benchmarks.cases import Namespace
from benchmarks.loops import results
from benchmarks.loops.programs import SIZES

PROGRAMS = {program.__name__: program for program in SIZES}
LIBRARIES = "numpy", "cupy", "ndarray"
REPEATED_SECONDS, MAX_REPEATS = 0.5, 5
# On the relative 2-norm. Each library draws its own numbers, so brownian agrees only in law.
TOLERANCE, TOLERANCES = 1e-7, {"perceptron": 1e-3, "brownian": 0.1}

Job = tuple[str, int, int]  # a program's name, its size and its steps


def timed(xp: Namespace, job: Job) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    result = PROGRAMS[job[0]](xp, *job[1:])
    values = result.get() if xp.__name__ == "cupy" else np.asarray(result)
    return time.perf_counter() - start, values


def in_numpy(job: Job) -> tuple[float, np.ndarray]:
    return timed(np, job)


def warm_seconds(xp: Namespace, job: Job, expected: np.ndarray) -> float:
    """A wrong result, on any run, raises."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < REPEATED_SECONDS and len(times) <= MAX_REPEATS):
        seconds, found = timed(xp, job)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        if not error <= TOLERANCES.get(job[0], TOLERANCE):
            raise AssertionError(f"{xp.__name__}'s {job[0]} is off by {error:.2g}")
        times.append(seconds)
    return min(times[1:])


def first_seconds(library: str, job: Job) -> float:
    code = (
        "import time; from benchmarks.loops.timing import timed; start = time.perf_counter(); "
        f"timed(__import__({library!r}), {job!r}); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        caches = dict.fromkeys(("NDARRAY_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"), cache)
        return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | caches))


def table(
    title: str, jobs: list[Job], peers: list[str], seconds: Callable[[str, Job], float]
) -> results.Times:
    """Print the times as they come, and return them in milliseconds."""
    times: results.Times = {}
    print(f"\n{title:16}{'ndarray':>10}" + "".join(f"{peer:>20}" for peer in peers))
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for job in jobs:
        ours = seconds("ndarray", job)
        times[job[0]] = {"ndarray": round(ours * 1e3, 3)}
        row = f"{job[0]:16}{ours * 1e3:10.1f}"
        for peer in peers:
            theirs = seconds(peer, job)
            times[job[0]][peer] = round(theirs * 1e3, 3)
            ratios[peer].append(theirs / ours)
            row += f"{theirs * 1e3:10.1f} ({theirs / ours:6.2f}x)"
        print(row, flush=True)
    means = (f"({statistics.geometric_mean(each):6.2f}x)" for each in ratios.values())
    print(f"{'geometric mean':26}" + "".join(f"{mean:>20}" for mean in means))
    return times


def card() -> str:
    """The name of the GPU. Without one, it ends the command."""
    import ndarray as nd  # not above, since a first run times this import

    if nd.current_device() == "cpu":
        sys.exit("--save needs a GPU")
    return nd.cuda.properties().name


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loops", description=__doc__)
    add = parser.add_argument
    add("--sizes", nargs="+", choices=["small", "large"], default=["small", "large"])
    add("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    add("--peers", nargs="*", choices=LIBRARIES[:2], default=list(LIBRARIES[:2]))
    add("--first", action="store_true", help="time first runs, and not warm ones")
    add("--workers", type=int, default=1, help="for NumPy's runs; several may slow each other")
    add("--save", action="store_true", help="replace these runs in results.json, and draw")
    add("--draw", action="store_true", help="time nothing; make the chart and table from that file")
    options = parser.parse_args()
    if options.draw:
        results.draw()
        return
    if options.save and (set(options.only) != set(PROGRAMS) or not options.peers):
        parser.error("--save needs every program, and a peer")
    if options.save and options.first and options.sizes != ["small"]:
        parser.error("--save keeps first runs at the small size only; add --sizes small")
    if options.save and not options.first:  # asking starts the GPU, which would help a first run
        card()

    def keep(run: str, times: results.Times) -> None:
        if options.save:
            results.save({run: {"card": card(), "milliseconds": times}})

    print("Times are in milliseconds. A ratio above 1 means that ndarray is faster.")
    for size in options.sizes:
        chosen = [(name, SIZES[PROGRAMS[name]][size == "large"]) for name in options.only]
        jobs = [(name, *sizes) for name, sizes in chosen if sizes]
        if options.first:
            keep("first", table(f"{size}, first", jobs, options.peers, first_seconds))
            continue
        with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
            known = dict(zip(jobs, pool.map(in_numpy, jobs), strict=True))

        def warm(library: str, job: Job, known: Any = known) -> float:
            if library == "numpy":
                return known[job][0]
            return warm_seconds(importlib.import_module(library), job, known[job][1])

        keep(size, table(f"{size}, warm", jobs, options.peers, warm))
