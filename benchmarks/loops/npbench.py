"""`python -m benchmarks.loops.npbench PATH` times a checkout of spcl/npbench.

ndarray runs each benchmark's NumPy version, unmodified but for what `np` means. CuPy runs NPBench's
own CuPy version, if there is one. A time is the best of the runs after the first, from inputs that
are on the device until the device is idle. Results are checked against NumPy's, with NPBench's
tolerances.
"""

import argparse
import functools
import importlib
import json
import math
import runpy
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import ndarray

LIBRARIES = "numpy", "cupy"
REPEATED_SECONDS, MAX_REPEATS = 0.3, 5
TOLERANCES = {"rtol": 1e-5, "atol": 1e-8, "norm_error": 1e-5}  # unless a benchmark has its own


class Benchmark:
    """One of NPBench's programs, with the inputs of a preset."""

    def __init__(self, root: Path, name: str, preset: str) -> None:
        text = (root / "bench_info" / f"{name}.json").read_text(encoding="utf-8")
        self.info = info = json.loads(text)["benchmark"]
        self._stem = root / "npbench" / "benchmarks" / info["relative_path"] / info["module_name"]
        self.inputs = dict(info["parameters"][preset])
        if init := info.get("init"):
            make = runpy.run_path(f"{self._stem}.py")[init["func_name"]]
            made = make(*(self.inputs[each] for each in init["input_args"]))
            names = init["output_args"]
            self.inputs.update(zip(names, made if len(names) > 1 else [made], strict=True))

    def function(self, xp: Any) -> Any:
        own = Path(f"{self._stem}_{xp.__name__}.py")
        source = own if own.exists() else f"{self._stem}_numpy.py"
        function = runpy.run_path(str(source))[self.info["func_name"]]
        function.__globals__["np"] = xp
        if xp is not np and xp.__name__ == "numpy":  # or the runner would take it for a library
            exec("import ndarray; ndarray.install(device='auto')", function.__globals__)
        return function

    def run(self, xp: Any, function: Any) -> tuple[float, list[np.ndarray]]:
        """The seconds, and what the program returned or wrote."""
        given = self.inputs | {x: xp.array(self.inputs[x]) for x in self.info["array_args"]}
        _wait(xp)
        start = time.perf_counter()
        result = function(*(given[each] for each in self.info["input_args"]))
        _wait(xp)
        seconds = time.perf_counter() - start
        results = [] if result is None else result if type(result) is tuple else [result]
        outputs = *results, *(given[each] for each in self.info["output_args"])
        return seconds, [x.get() if hasattr(x, "get") else np.asarray(x) for x in outputs]

    def warm_seconds(self, library: str, expected: list[np.ndarray], limit: float) -> float:
        """A first run that takes longer than `limit` seconds is not repeated."""
        xp = _namespace(library)
        function, times = self.function(xp), []
        while not times or (sum(times[1:]) < REPEATED_SECONDS and len(times) <= MAX_REPEATS):
            seconds, found = self.run(xp, function)
            if not times and not all(map(self.agrees, found, expected)):
                raise AssertionError("the results differ from NumPy's")
            times.append(seconds)
            if times[0] > limit:
                break
        return min(times[1:] or times)

    def agrees(self, found: np.ndarray, expected: np.ndarray) -> bool:
        rtol, atol, norm_error = (self.info.get(*each) for each in TOLERANCES.items())
        if np.allclose(found, expected, rtol, atol, equal_nan=True):
            return True
        return bool(np.linalg.norm(found - expected) < norm_error * np.linalg.norm(expected))


@functools.cache
def _namespace(library: str) -> Any:
    if library != "runner":
        return importlib.import_module(library)
    names: dict[str, Any] = {}
    exec("import ndarray, numpy; ndarray.install(device='auto')", names)
    return names["numpy"]


def _wait(xp: Any) -> None:
    if xp.__name__ == "cupy":
        xp.cuda.Device().synchronize()
    elif xp is not np:
        ndarray.synchronize()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loops.npbench", description=__doc__)
    add = parser.add_argument
    add("path", type=Path, help="the checkout")
    add("--preset", choices=["S", "M", "L", "paper"], default="M")
    add("--only", nargs="+", help="names, as in its folder bench_info")
    add("--peers", nargs="*", choices=LIBRARIES, default=list(LIBRARIES))
    add("--limit", type=float, default=math.inf, help="seconds above which CuPy runs only once")
    add("--runner", action="store_true", help="time ndarray as a script gets it, with placement")
    options = parser.parse_args()
    ours = "runner" if options.runner else "ndarray"
    known = sorted(each.stem for each in (options.path / "bench_info").glob("*.json"))
    if unknown := set(options.only or ()) - set(known) or not known:
        parser.error(f"{options.path}/bench_info has no {'.json files' if not known else unknown}")
    print("Times are in milliseconds. A ratio above 1 means that ndarray is faster.")
    print(f"{'':26}{ours:>10}" + "".join(f"{peer:>20}" for peer in options.peers))
    ratios: dict[str, list[float]] = {peer: [] for peer in options.peers}
    failures = 0
    for name in options.only or known:
        benchmark, library, row = Benchmark(options.path, name, options.preset), "numpy", ""
        try:
            seconds, expected = benchmark.run(np, benchmark.function(np))
            times = {"numpy": seconds}
            for library in dict.fromkeys([ours, *options.peers]):
                if library != "numpy":
                    limit = math.inf if library == ours else options.limit
                    times[library] = benchmark.warm_seconds(library, expected, limit)
                row += f"{times[library] * 1e3:10.1f}"
                if library != ours:
                    ratios[library].append(times[library] / times[ours])
                    row += f" ({ratios[library][-1]:6.2f}x)"
        except Exception as error:
            row, failures = f"{row}  {library} failed: {error!r}", failures + 1
        print(f"{name:26}{row}", flush=True)
    means = (statistics.geometric_mean(each) if each else math.nan for each in ratios.values())
    print(f"{'geometric mean':36}" + "".join(f"{f'({mean:6.2f}x)':>20}" for mean in means))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
