"""Correlations by NumPy, and recursive filters by SciPy."""

from __future__ import annotations

import numpy as np


def sliding_sums(signal: np.ndarray, weights: np.ndarray, results: np.ndarray, first: int) -> None:
    """`results[i]` sums `signal[first + i + j] * weights[j]` wherever both exist."""
    results[...] = np.convolve(signal, weights[::-1])[first + len(weights) - 1 :][: len(results)]


def window_sums(
    source: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    results: np.ndarray,
    skips_zeros: bool,
) -> None:
    """`results[i]` sums `source[i + offsets[j]] * weights[j]`, in the order of `j`."""
    results[...] = 0
    for offset, weight in zip(offsets, weights, strict=True):
        if weight or not skips_zeros:
            results += source[offset:][: results.size].astype(results.dtype, copy=False) * weight


def recursive_filter(
    sections: np.ndarray,
    source: np.ndarray,
    first: np.ndarray | None,
    target: np.ndarray,
    last: np.ndarray | None,
    memory: int,
) -> None:
    """Filter along the middle of three axes, with each (numerator, denominator) in turn."""
    from scipy.signal import lfilter

    for n, (b, a) in enumerate(sections):
        if first is None or last is None:
            source = lfilter(b, a, source, 1)
        else:
            source, state = lfilter(b, a, source, 1, first[n].reshape(len(source), len(b) - 1, -1))
            last[n] = state.reshape(last.shape[1:])
    target[...] = source
