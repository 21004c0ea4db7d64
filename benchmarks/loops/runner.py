"""`python -m benchmarks.loops.runner` times whole programs and seeded draws as unmodified scripts.

Each runs in a new process with empty kernel caches: under `python`, under the runner, and under the
runner with `--device cuda`. The sums of their results are checked against NumPy's.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from benchmarks.loops.programs import SIZES
from benchmarks.loops.script import DRAWS

RUN = "-m", "ndarray", "run"
WAYS = {"numpy": (), "auto": RUN, "cuda": (*RUN, "--device", "cuda")}
SECONDS = {"numpy": 0.3, "auto": 4.0, "cuda": 0.3}  # placement takes up the GPU after some work
JOBS = {
    "small": {each.__name__: small for each, (small, _) in SIZES.items()},
    "large": {each.__name__: large for each, (_, large) in SIZES.items() if large},
    "draws": {each.__name__: (1 << 24, 1) for each in DRAWS},
}
TOLERANCE, TOLERANCES = 1e-7, {"perceptron": 1e-3}


def measured(way: str, name: str, sizes: tuple[int, int]) -> list[float]:
    """The seconds of the first run and of the best later one, and the sum of the result."""
    arguments = map(str, (name, *sizes, SECONDS[way]))
    command = [sys.executable, *WAYS[way], "-m", "benchmarks.loops.script", *arguments]
    with tempfile.TemporaryDirectory() as cache:
        caches = dict.fromkeys(("NDARRAY_CACHE_DIR", "CUDA_CACHE_PATH"), cache)
        return list(map(float, subprocess.check_output(command, env=os.environ | caches).split()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loops.runner", description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--only", nargs="+", help="names of programs")
    parser.add_argument("--ways", nargs="+", choices=list(WAYS)[1:], default=list(WAYS)[1:])
    parser.add_argument("--workers", type=int, default=1, help="for NumPy's runs")
    options = parser.parse_args()
    print("Times are in milliseconds: the first run, then a warm one.")
    for size in options.sizes:
        print(f"\n{size:16}" + "".join(f"{way:>20}" for way in ("numpy", *options.ways)))
        jobs = [job for job in JOBS[size].items() if job[0] in (options.only or JOBS[size])]
        with ThreadPoolExecutor(options.workers) as pool:
            plain = list(pool.map(lambda job: measured("numpy", *job), jobs))
        for (name, sizes), expected in zip(jobs, plain, strict=True):
            rows = [expected, *(measured(way, name, sizes) for way in options.ways)]
            for row in rows:
                if not math.isclose(row[2], rows[0][2], rel_tol=TOLERANCES.get(name, TOLERANCE)):
                    raise AssertionError(f"{name} gives {row[2]}, and NumPy {rows[0][2]}")
            cells = (f"{first * 1e3:10.1f}{warm * 1e3:10.1f}" for first, warm, _ in rows)
            print(f"{name:16}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main()
