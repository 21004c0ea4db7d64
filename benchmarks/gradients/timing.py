"""Times a call, counts its launches, and checks a result."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ndarray as nd
from benchmarks import networks
from benchmarks.measure import BATCHES

Rows = dict[str, Callable[[], str]]  # by name, what measures a row and gives its text


def seconds(function: Callable[[], Any]) -> float:
    """The median time of a warm call, which ends when the device is idle."""
    times = []
    for _ in range(3 + BATCHES):
        start = time.perf_counter()
        result = function()
        nd.synchronize()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times[3:])


def launches(function: Callable[[], Any]) -> int:
    """Those of one call, counting each kernel of a replay."""
    nd.synchronize()
    before, result = nd.stats(), function()
    nd.synchronize()
    del result
    return (nd.stats() - before).launches


def contested(name: str, functions: networks.Functions) -> str:
    """Each one's time, once their results agree, and our launches."""
    times = networks.measure(networks.Contest(name, lambda: functions))
    listed = "".join(f"{peer} {each * 1e6:9.1f} us, " for peer, each in times.items())
    return f"{listed}{launches(functions['ndarray'])} launches"


def require_close(ours: Any, theirs: Any, bound: float, what: str) -> None:
    ours, theirs = (np.asarray(x, float) for x in (ours, theirs))
    if not (error := np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)) <= bound:
        raise AssertionError(f"{what} is off by {error:.2g}, and the bound is {bound}")
