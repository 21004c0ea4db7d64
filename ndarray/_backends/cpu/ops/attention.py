"""Attention, a strip of queries at a time, so that memory stays linear in the length."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import Ints, array_at

STRIP_SCORES = 1 << 21


class Strip(NamedTuple):
    """Some queries of one sequence. The arrays are (key heads, heads in a group, rows, columns)."""

    queries: tuple[int, slice, slice]
    keys: tuple[int, slice, slice]
    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    weights: np.ndarray


def _strided(x: Any, strides: Ints, shape: Ints | None = None) -> Any:
    if x is None:
        return None
    return array_at(x.ctypes.data, shape or x.shape, strides, f"|V{x.itemsize}").view(x.dtype)


def _grouped(x: np.ndarray, groups: int, dtype: dtypes.DType) -> np.ndarray:
    return dtypes.host_cast(x, dtype).reshape(groups, len(x) // groups, *x.shape[1:])


def _ungrouped(x: np.ndarray, dtype: dtypes.DType) -> np.ndarray:
    return dtypes.host_cast(x.reshape(-1, *x.shape[2:]), dtype)


def _weighted(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`weights @ rows`, where a weight of zero takes nothing even from a NaN or an infinity."""
    finite = np.isfinite(rows)
    if finite.all():
        return weights @ rows
    total, rest = weights @ np.where(finite, rows, 0), np.where(finite, 0, rows)
    for row in np.flatnonzero(~finite.all((0, 1, 3)) & weights.any((0, 1, 2))):
        column = weights[..., row, None]
        total += np.where(column == 0, 0, column * rest[..., row, None, :])
    return total


def _strips(
    arrays: tuple[Any, ...], strides: tuple[Ints, ...], causal: bool, scale: float
) -> Iterator[Strip]:
    q, k, v = map(_strided, arrays[2:5], strides[2:5])
    (batch, heads, queries, _), (_, groups, keys, _) = q.shape, k.shape
    mask = _strided(arrays[0], strides[0], (batch, heads, queries, keys))
    lengths, wide = _strided(arrays[1], strides[1], (batch,)), dtypes.widened(q.dtype)
    for sequence in range(batch):
        length = keys if lengths is None else min(max(int(lengths[sequence]), 0), keys)
        columns = sequence, slice(None), slice(length)
        own_k, own_v = (_grouped(x[columns], groups, wide) for x in (k, v))
        step = max(STRIP_SCORES // (heads * length or 1), 1)
        for start in range(0, queries, step):
            rows = sequence, slice(None), slice(start, start + step)
            own_q = _grouped(q[rows], groups, wide)
            scores = own_q @ own_k.mT * scale
            if mask is not None and mask.dtype == dtypes.BOOL:
                scores[~_grouped(mask[rows][..., :length], groups, mask.dtype)] = -np.inf
            elif mask is not None:
                bias = _grouped(mask[rows][..., :length], groups, dtypes.promote(wide, mask.dtype))
                scores = np.where(bias == -np.inf, bias, scores + bias)
            if causal:
                last = np.arange(queries)[rows[2], None] + length - queries
                np.copyto(scores, -np.inf, where=np.arange(length) > last)
            weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
            weights /= weights.sum(-1, keepdims=True)
            weights[scores == -np.inf] = 0
            yield Strip(rows, columns, own_q, own_k, own_v, weights.astype(wide, copy=False))


def forward(
    statistics: Any, *arrays: Any, strides: tuple[Ints, ...], causal: bool, scale: float
) -> None:
    """`arrays` are the mask, the lengths, q, k, v and the result. No statistics are needed."""
    out = _strided(arrays[5], strides[5])
    for strip in _strips(arrays, strides, causal, scale):
        out[strip.queries] = _ungrouped(_weighted(strip.weights, strip.v), out.dtype)


def backward(
    statistics: Any, *arrays: Any, strides: tuple[Ints, ...], causal: bool, scale: float
) -> None:
    """After the arrays of `forward` come the gradients of the result, q, k and v."""
    grad, for_q, for_k, for_v = map(_strided, arrays[6:], strides[6:])
    wide = dtypes.widened(grad.dtype)
    k_totals, v_totals = np.zeros(for_k.shape, wide), np.zeros(for_v.shape, wide)
    for queries, keys, q, k, v, weights in _strips(arrays, strides, causal, scale):
        own = _grouped(grad[queries], len(k), wide)
        slopes = np.where(weights == 0, 0, own @ v.mT)
        slopes -= (weights * slopes).sum(-1, keepdims=True)
        slopes = np.where(weights == 0, 0, weights * slopes * scale)
        for_q[queries] = _ungrouped(_weighted(slopes, k), grad.dtype)
        k_totals[keys] += _weighted(slopes.mT, q).sum(1)
        v_totals[keys] += _weighted(weights.mT, own).sum(1)
    for_k[...], for_v[...] = (dtypes.host_cast(x, grad.dtype) for x in (k_totals, v_totals))
