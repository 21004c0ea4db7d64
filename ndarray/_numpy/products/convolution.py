"""Convolutions and correlations of vectors, as direct sums."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import layout_of
from ndarray._core.array import NDArray, view_of
from ndarray._core.dispatch import routine
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.transfers import as_operands
from ndarray._ir.opaque import SLIDING_SUMS
from ndarray._numpy.products.contraction import matrix_products
from ndarray._numpy.shapes import atleast_1d
from ndarray.errors import ArgumentError, DTypeError, ShapeError

_MODES = "valid", "same", "full"  # NumPy also takes their positions
MAX_FEW_RESULTS = 1 << 15  # too few to fill a GPU with a thread each


def _as_mode(mode: Any) -> str:
    if isinstance(mode, bool) or not isinstance(mode, str | int | np.integer):
        raise DTypeError(f"mode must be a string, not {mode!r}")
    if mode not in (*_MODES, *range(len(_MODES))):
        raise ArgumentError(f"mode must be one of {_MODES}, not {mode!r}")
    return mode if isinstance(mode, str) else _MODES[mode]


def _require_vectors(name: str, a: NDArray, v: NDArray) -> None:
    if not (a.ndim == v.ndim == 1 and a.size and v.size):
        raise ShapeError(f"{name} needs two vectors with elements, not {a.shape} and {v.shape}")


def _sliding_sums(signal: NDArray, weights: NDArray, mode: str, is_mirrored: bool) -> NDArray:
    """The dot products of `weights` with the windows of `signal`, which is at least as long.

    For an even width, "same" overhangs the start more than the end, unless it `is_mirrored`.
    """
    dtype = dtypes.promote(signal.dtype, weights.dtype)
    dtypes.require_arithmetic(dtype, "a correlation")
    wide, width = dtypes.widened(dtype), weights.size
    signal, weights = (x.astype(wide, "C", copy=False) for x in (signal, weights))
    first, count = {
        "valid": (0, signal.size - width + 1),
        "same": (-((width - is_mirrored) // 2), signal.size),
        "full": (1 - width, signal.size + width - 1),
    }[mode]
    if mode == "valid" and count <= min(width, MAX_FEW_RESULTS):  # a reduction splits long sums
        windows = view_of(signal, layout_of((count, width), (wide.itemsize,) * 2, wide))
        result = matrix_products(windows, weights[:, None], (), (count,))
    else:  # padding with zeros would not do, since they turn an infinite weight into NaN
        result = empty_output(signal, (count,))
        record(SLIDING_SUMS, signal, weights, result, first=first)
    return result.astype(dtype, copy=False)


@routine
def convolve(a: Any, v: Any, mode: str = "full") -> NDArray:
    """The convolution wherever the two overlap, over the longer ("same"), or only "valid"."""
    a, v = atleast_1d(a, v)
    _require_vectors("convolve", a, v)
    a, v = (a, v) if a.size >= v.size else (v, a)
    return _sliding_sums(a, v[::-1], _as_mode(mode), is_mirrored=False)


@routine
def correlate(a: Any, v: Any, mode: str = "valid") -> NDArray:
    """The sums of `a[n + k] * conj(v[n])` over `n`, with the modes of `convolve`."""
    a, v = as_operands((a, v))
    _require_vectors("correlate", a, v)
    v = v.conj() if v.dtype.kind == "c" else v
    if a.size >= v.size:
        return _sliding_sums(a, v, _as_mode(mode), is_mirrored=False)
    return _sliding_sums(v[::-1], a[::-1], _as_mode(mode), is_mirrored=True)
