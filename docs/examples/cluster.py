"""Statistics and a tall SVD of an array that is larger than its workers' memory, on Dask.

python docs/examples/cluster.py                    # 8 GiB, with 1 GiB for each worker
python docs/examples/cluster.py --scheduler tcp://HOST:8786    # on a cluster that is running
"""

from __future__ import annotations

import argparse
import math
import os
import time
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import format_bytes, parse_bytes
from distributed import Client, Nanny, Scheduler, SpecCluster

import ndarray as nd

HOST = "127.0.0.1"
CHUNKS_IN_MEMORY = 32  # a worker needs room for a few chunks, and for a factorisation's workspace


def local_cluster(workers: int, memory: int) -> SpecCluster:
    """Workers that each see one GPU, as cuda:0, and may take `memory` bytes of it."""
    gpus = [str(n) for n in range(len(nd.devices()) - 1)] or [""]
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        gpus = visible.split(",")[: len(gpus)]
    # Chunks spill to disk beyond half the limit. Dask's other thresholds watch the host's memory.
    thresholds = {"target": 0.5, "spill": False, "pause": False, "terminate": False}
    dask.config.set({f"distributed.worker.memory.{key}": x for key, x in thresholds.items()})
    private = {"host": HOST, "dashboard": False, "dashboard_address": f"{HOST}:0"}

    def worker(number: int) -> dict[str, Any]:
        environment = {
            "CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)],
            "NDARRAY_MEMORY_LIMIT": str(memory),
        }
        options = {"nthreads": 1, "memory_limit": memory, "env": environment}
        return {"cls": Nanny, "options": private | options}

    return SpecCluster(
        scheduler={"cls": Scheduler, "options": private | {"port": 0}},
        workers={number: worker(number) for number in range(workers)},
    )


def samples(rows: int, columns: int, chunk_rows: int) -> da.Array:
    """Gaussian columns with the mean 1, whose standard deviations are 1, 2, 3 and so on."""
    with dask.config.set({"array.backend": "ndarray"}):
        noise = da.random.default_rng(0).normal(size=(rows, columns), chunks=(chunk_rows, -1))
        return noise * da.arange(1, columns + 1) + 1


def analyse(x: da.Array) -> tuple[nd.NDArray, ...]:
    """Each column's mean and standard deviation, and the singular values, in one pass."""
    _, singular_values, _ = da.linalg.svd(x)
    return dask.compute(x.mean(axis=0), x.std(axis=0), singular_values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=parse_bytes, default="8GiB", help="of the array")
    parser.add_argument("--memory", type=parse_bytes, default="1GiB", help="of each worker")
    parser.add_argument("--columns", type=int, default=64)
    parser.add_argument("--workers", type=int, help="by default one for each GPU")
    parser.add_argument("--scheduler", help="the address of a cluster to use instead")
    options = parser.parse_args()
    columns = options.columns
    workers = max(len(nd.devices()) - 1, 1) if options.workers is None else options.workers
    if min(columns, workers) < 1:
        parser.error("--columns and --workers must be at least 1")
    chunk_rows = options.memory // CHUNKS_IN_MEMORY // (8 * columns)
    if min(chunk_rows, options.size // (8 * columns)) < 2 * columns:
        parser.error(f"--size or --memory is too small for chunks of {columns} columns")
    rows = math.ceil(options.size / (8 * columns * chunk_rows)) * chunk_rows

    cluster = None if options.scheduler else local_cluster(workers, options.memory)
    with Client(options.scheduler or cluster) as client:
        devices = client.run(lambda: str(nd.current_device()))
        x = samples(rows, columns, chunk_rows)
        print(f"workers on {', '.join(devices.values())}")
        print(f"{rows:,} x {columns} is {format_bytes(x.nbytes)}, in {x.npartitions} chunks")
        start = time.perf_counter()
        mean, deviation, singular_values = (each.to_numpy() for each in analyse(x))
        print(f"took {time.perf_counter() - start:.1f} s")
    if cluster:
        cluster.close()

    np.set_printoptions(precision=3, suppress=True, threshold=8)
    print("means               ", mean)
    print("standard deviations ", deviation)
    print("singular values     ", singular_values)
    # The squares of the singular values add up to those of the elements.
    squares = rows * (mean**2 + deviation**2).sum()
    if not math.isclose((singular_values**2).sum(), squares, rel_tol=1e-9):
        raise SystemExit("the singular values and the statistics disagree")
    print("the singular values and the statistics agree")


if __name__ == "__main__":
    main()
