"""Correlations, by NumPy."""

from __future__ import annotations

import numpy as np


def sliding_sums(signal: np.ndarray, weights: np.ndarray, results: np.ndarray, first: int) -> None:
    """`results[i]` sums `signal[first + i + j] * weights[j]` wherever both exist."""
    results[...] = np.convolve(signal, weights[::-1])[first + len(weights) - 1 :][: len(results)]
