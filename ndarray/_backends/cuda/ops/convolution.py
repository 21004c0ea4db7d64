"""Correlations, as direct sums."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template

SLIDING_SUMS = Template("primitives/product", "SlidingSums")


def sliding_sums(
    launcher: Launcher, signal: Dense, weights: Dense, results: Dense, first: int
) -> None:
    """`results[i]` sums `signal[first + i + j] * weights[j]` wherever both exist."""
    blocks, arrays = -(-results.size // SLIDING_SUMS.threads), (signal, weights, results)
    sizes = (x.size for x in arrays)
    SLIDING_SUMS.launch(launcher, (results.type,), blocks, *arrays, *sizes, first)
