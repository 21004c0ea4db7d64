"""Compaction and histograms."""

from __future__ import annotations

import numpy as np


def compact(mask: np.ndarray, values: np.ndarray | None, target: np.ndarray) -> None:
    """Fill `target` with the values at which `mask` is true, or else with those positions."""
    target[...] = np.flatnonzero(mask) if values is None else values[mask]


def tally(bins: np.ndarray, counts: np.ndarray) -> None:
    """Fill `counts` with how often each of its indices occurs in `bins`."""
    wide = bins.astype(np.int64)
    counts[...] = np.bincount(wide[(wide >= 0) & (wide < counts.size)], minlength=counts.size)


def weigh(bins: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    """Fill `totals` with rows that add up to the sum of the weights in each bin."""
    wide, length = bins.astype(np.int64), totals.shape[1]
    inside = (wide >= 0) & (wide < length)
    totals[0], totals[1:] = np.bincount(wide[inside], weights[inside], length), 0
