"""`python -m tests.soak [SECONDS]`: threads, streams and graphs under a memory limit.

Every result is checked, and at the end no more memory may be in use than after a warm-up.
"""

import gc
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import ndarray as nd
from ndarray.cuda import Graph, Stream, memory

FEWEST_ROUNDS = 4


class Report(NamedTuple):
    rounds: int
    refusals: int  # of requests that could never fit
    limit: int
    reserved: list[int]  # the most, in each quarter of the run


def one_round(number, random, shared, length):
    host = random.integers(9, size=int(random.integers(length // 8, length)) * 8)
    with Stream(0 if number % 2 else None):
        x = nd.asarray(host)
        square = x[:64].reshape(8, 8).astype(float)
        found = [nd.sort(x).cumsum()[-1], (square @ square).sum(), (x[x > 4] * shared[1]).sum()]
    garbage = [x + 1]
    garbage.append(garbage)
    if number % 4 == 0:
        with Graph() as graph:
            x += shared[2]
            total = x.sum()
        graph.launch(), graph.launch()
        assert int(total) == host.sum() + 4 * host.size
    square = host[:64].reshape(8, 8)
    assert [int(each) for each in found] == [
        host.sum(),
        (square @ square).sum(),
        host[host > 4].sum(),
    ]


def run(seconds, threads=8, length=1 << 18):
    shared, spare = nd.arange(3), threads * length * 64 * 8 + (64 << 20)
    nd.synchronize(), gc.collect(), memory.trim()
    limit, start, levels = memory.stats().reserved + spare, time.monotonic(), []

    def work(seed):
        random, number, refusals = np.random.default_rng(seed), 0, 0
        with nd.configure(memory_limit=limit):
            while number < FEWEST_ROUNDS or time.monotonic() < start + seconds:
                one_round(number := number + 1, random, shared, length)
                levels.append(memory.stats().reserved)
                if number % 64 == seed + 1:
                    try:
                        nd.eval(nd.sort(nd.empty(limit, "u1")))
                    except MemoryError:
                        refusals += 1
        return number, refusals

    with ThreadPoolExecutor(threads) as pool:
        rounds, refusals = map(sum, zip(*pool.map(work, range(threads)), strict=True))
    nd.synchronize(), gc.collect(), memory.trim()
    assert max(levels) <= limit and memory.stats().in_use <= limit - spare + (1 << 20)
    assert nd.cuda.health().state != "failed"
    return Report(rounds, refusals, limit, [int(each.max()) for each in np.array_split(levels, 4)])


if __name__ == "__main__":
    print(run(float(sys.argv[1]) if sys.argv[1:] else 120), memory.stats(), sep="\n")
