"""Times a call, and checks a result."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ndarray as nd
from benchmarks.measure import BATCHES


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


def require_close(ours: Any, theirs: Any, bound: float, what: str) -> None:
    ours, theirs = (np.asarray(x, float) for x in (ours, theirs))
    if not (error := np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)) <= bound:
        raise AssertionError(f"{what} is off by {error:.2g}, and the bound is {bound}")
