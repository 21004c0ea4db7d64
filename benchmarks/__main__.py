"""`python -m benchmarks SUITE...` prints microseconds, ratios and the share of the floor."""

import argparse
import statistics
import subprocess

import ndarray as nd
from benchmarks import (
    attention,
    draws,
    fields,
    linalg,
    networks,
    overhead,
    primitives,
    runtime,
    shapes,
    summaries,
    transforms,
    workloads,
)
from benchmarks.cases import Case
from benchmarks.libraries import LOADERS, Library, installed
from benchmarks.loops import idioms
from benchmarks.measure import copy_bandwidth, measure
from benchmarks.scipy import calls, sparse

SUITES = {
    "numpy": workloads.NUMPY,
    "double": workloads.DOUBLE,
    "odd": workloads.ODD,
    "fields": fields.FIELDS,
    "reductions": shapes.REDUCTIONS,
    "views": shapes.VIEWS,
    "products": shapes.PRODUCTS,
    "primitives": primitives.PRIMITIVES,
    "small": primitives.SMALL,
    "idioms": idioms.IDIOMS,
    "statistics": summaries.STATISTICS,
    "random": draws.RANDOM,
    "linalg": linalg.LINALG,
    "fft": transforms.FFT,
    "contractions": transforms.CONTRACTIONS,
    "scipy": calls.SCIPY,
    "overhead": overhead.OVERHEAD,
}
CONTESTS = networks.CONTESTS | {"runtime": runtime.RUNTIME, "sparse": sparse.SPARSE}
PEERS = list(LOADERS)[1:]


def run_suite(
    name: str, cases: list[Case], libraries: dict[str, Library], bandwidth: float
) -> None:
    peers = list(libraries)[1:]
    print(
        f"\n{name:28}{'launches':>9}{'ndarray':>10}{'of floor':>9}"
        + "".join(f"{peer:>19}" for peer in peers)
    )
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for case in cases:
        seconds, floor_bytes, launches = measure(case, libraries)
        ours = seconds["ndarray"]
        share = f"{floor_bytes / bandwidth / ours:.0%}" if floor_bytes else ""
        row = f"{case.name:28}{launches:9}{ours * 1e6:10.1f}{share:>9}"
        for peer in peers:
            if peer in seconds:
                ratios[peer].append(seconds[peer] / ours)
            row += (
                f"{seconds[peer] * 1e6:10.1f} ({ratios[peer][-1]:5.2f}x)"
                if peer in seconds
                else " " * 19
            )
        print(row, flush=True)
    means = [
        f"({statistics.geometric_mean(each):5.2f}x)" if each else "" for each in ratios.values()
    ]
    print(f"{'geometric mean':56}" + "".join(f"{mean:>19}" for mean in means))


def describe_device() -> str:
    try:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "no GPU"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="+", choices=[*SUITES, *CONTESTS, *attention.ROWS, "start-up"]
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="cases whose names contain one of these"
    )
    options = parser.parse_args()

    libraries = installed(options.peers)
    bandwidth = copy_bandwidth(libraries, 1 << 26)
    print(f"{nd.current_device()} ({describe_device()}); a copy moves {bandwidth / 1e12:.2f} TB/s")
    print("Times are in microseconds. A ratio above 1 means that ndarray is faster.")
    for name in options.suites:
        if name == "start-up":
            print(f"\n{'seconds to a first result':28}{'empty cache':>12}{'warm cache':>12}")
            for module in ("ndarray", "cupy")[: 1 + ("cupy" in libraries)]:
                print(
                    f"{module:28}" + "".join(f"{each:12.2f}" for each in overhead.start_up(module))
                )
        elif name in CONTESTS:
            print(f"\n{name:31}of floor")
            for contest in CONTESTS[name]:
                if any(part in contest.name for part in options.only):
                    print(networks.report(contest, bandwidth), flush=True)
        elif name in attention.ROWS:
            print(f"\n{name:31}of floor")
            for row in attention.ROWS[name]:
                if any(part in row.contest.name for part in options.only):
                    print(attention.report(row, bandwidth), flush=True)
        else:
            cases = [
                case for case in SUITES[name] if any(part in case.name for part in options.only)
            ]
            run_suite(name, cases, libraries, bandwidth)


if __name__ == "__main__":
    main()
