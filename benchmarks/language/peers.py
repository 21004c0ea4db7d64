"""Hands arrays to PyTorch, and times it beside us."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import ndarray as nd
from benchmarks.measure import BATCHES

PROMPT = "The best way to learn how a graphics card works is to"


def peer_device() -> str:
    """Where PyTorch runs: with us, unless our GPU is simulated."""
    return str(nd.current_device()) if torch.cuda.is_available() else "cpu"


def as_tensor(x: nd.NDArray) -> torch.Tensor:
    return torch.tensor(x.to_numpy(), device=peer_device())


def median_seconds(functions: dict[str, Callable[[], Any]], calls: int) -> dict[str, float]:
    """For each warm function, the median time of a call, in interleaved batches."""

    def batch(function: Callable[[], Any]) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            function()
        nd.synchronize()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    rounds = [{name: batch(f) for name, f in functions.items()} for _ in range(1 + BATCHES)]
    return {name: statistics.median(each[name] for each in rounds[1:]) for name in functions}
