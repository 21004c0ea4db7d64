"""Attention, a strip of queries at a time, so that memory stays linear in the length."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import Ints, array_at
from ndarray._ir.opaque import AttentionOptions

STRIP_SCORES = 1 << 21


class Arrays(NamedTuple):
    """Those of the backward pass, of which the forward pass has the first."""

    seeds: Any
    query_starts: Any
    key_starts: Any
    page_table: Any
    statistics: Any
    mask: Any
    lengths: Any
    q: Any
    k: Any
    v: Any
    out: Any
    grad: Any = None
    for_q: Any = None
    for_k: Any = None
    for_v: Any = None
    for_mask: Any = None


class Strip(NamedTuple):
    """Some queries of one sequence. The arrays are (key heads, heads in a group, rows, columns)."""

    queries: tuple[int, slice, slice]
    keys: tuple[int, slice, slice]
    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    weights: np.ndarray
    spared: np.ndarray  # the weights after dropout
    bends: Any  # the slopes of a soft cap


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


def _spared(seeds: np.ndarray, keys: np.ndarray, threshold: int) -> np.ndarray:
    """Which weights dropout leaves. `spares` in kernels/attention/common.cuh must agree."""
    mixed = (seeds ^ keys.astype(np.uint32) * 0x9E3779B9) * 0x7FEB352D
    return (mixed ^ mixed >> 15) * 0x846CA68B >= threshold


def _sequences(arrays: Arrays) -> Iterator[tuple[int, range, range]]:
    """Each one's place in the batch, and its rows of queries and of keys."""
    if arrays.query_starts is not None:
        ranges = [itertools.starmap(range, itertools.pairwise(x)) for x in arrays[1:3]]
        yield from zip(itertools.repeat(0), *ranges)
        return
    keys = arrays.k.shape[2] * (1 if arrays.page_table is None else arrays.page_table.shape[1])
    for sequence in range(len(arrays.q)):
        length = keys if arrays.lengths is None else min(int(arrays.lengths[sequence]), keys)
        yield sequence, range(arrays.q.shape[2]), range(length)


def _key_rows(x: np.ndarray, page_table: Any, sequence: int, keys: range) -> np.ndarray:
    """A sequence's keys or values, as (key heads, keys, dim)."""
    if page_table is None:
        return x[sequence, :, keys.start : keys.start + len(keys)]
    entries, rows = np.divmod(np.arange(len(keys)), x.shape[2])
    return x[page_table[sequence, entries], :, rows].swapaxes(0, 1)


def _strips(arrays: Arrays, options: AttentionOptions) -> Iterator[Strip]:
    heads, groups, wide = arrays.q.shape[1], arrays.k.shape[1], dtypes.widened(arrays.q.dtype)
    for sequence, queries, keys in _sequences(arrays):
        k, v = (
            _grouped(_key_rows(x, arrays.page_table, sequence, keys), groups, wide)
            for x in (arrays.k, arrays.v)
        )
        left, right = options.window or (len(keys), 0 if options.causal else len(queries))
        step = max(STRIP_SCORES // (heads * len(keys) or 1), 1)
        for start in queries[::step]:
            end = min(start + step, queries.stop)
            centres = np.arange(start, end)[:, None] + len(keys) - queries.stop
            first, last = centres.min() - left, centres.max() + right
            seen = np.arange(max(first, 0), min(last + 1, len(keys)))
            if not seen.size:
                continue
            own = slice(seen[0], seen[-1] + 1)
            rows = sequence, slice(None), slice(start, end)
            columns = sequence, slice(None), slice(keys[own].start, keys[own].stop)
            q = _grouped(arrays.q[rows], groups, wide)
            scores, bends = q @ k[:, :, own].mT * options.scale, 1
            if options.softcap:
                scores = np.tanh(scores / options.softcap)
                scores, bends = scores * options.softcap, 1 - scores * scores
            if arrays.mask is not None:
                scores = _masked(scores, arrays.mask[rows][..., own])
            if options.causal or options.window:
                np.copyto(scores, -np.inf, where=(seen < centres - left) | (seen > centres + right))
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            weights /= weights.sum(-1, keepdims=True)
            weights[scores == -np.inf] = 0
            weights = spared = weights.astype(wide, copy=False)
            if arrays.seeds is not None:
                seeds = arrays.seeds[rows].reshape(*scores.shape[:3], 1)
                is_spared = _spared(seeds, seen, options.threshold)
                spared = np.where(is_spared, weights * options.boost, 0)
            yield Strip(rows, columns, q, k[:, :, own], v[:, :, own], weights, spared, bends)


def _masked(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    if mask.dtype == dtypes.BOOL:
        return np.where(_grouped(mask, len(scores), mask.dtype), scores, -np.inf)
    bias = _grouped(mask, len(scores), dtypes.promote(scores.dtype, mask.dtype))
    return np.where(bias == -np.inf, bias, scores + bias)


def _views(given: Sequence[Any], strides: tuple[Ints, ...]) -> Arrays:
    mask, lengths, *rest = given[5:]
    (batch, heads, queries, _), keys = rest[0].shape, rest[1].shape[2]
    mask = _strided(mask, strides[0], (batch, heads, queries, keys))
    lengths = _strided(lengths, strides[1], (batch,))
    return Arrays(*given[:5], mask, lengths, *map(_strided, rest, strides[2:]))  # type: ignore[call-arg]


def forward(*given: Any, strides: tuple[Ints, ...], options: AttentionOptions) -> None:
    """It leaves the statistics unwritten, since `backward` needs none."""
    arrays = _views(given, strides)
    arrays.out[...] = 0
    for strip in _strips(arrays, options):
        arrays.out[strip.queries] = _ungrouped(_weighted(strip.spared, strip.v), arrays.out.dtype)


def backward(*given: Any, strides: tuple[Ints, ...], options: AttentionOptions) -> None:
    arrays = _views(given, strides)
    dtype, wide, for_mask = arrays.q.dtype, dtypes.widened(arrays.q.dtype), arrays.for_mask
    k_totals, v_totals = np.zeros(arrays.k.shape, wide), np.zeros(arrays.v.shape, wide)
    arrays.for_q[...] = 0
    for queries, keys, q, k, v, weights, spared, bends in _strips(arrays, options):
        grad = _grouped(arrays.grad[queries], len(k), wide)
        slopes = np.where(spared == 0, 0, spared * (grad @ v.mT))
        slopes = np.where(weights == 0, 0, slopes - weights * slopes.sum(-1, keepdims=True))
        if for_mask is not None and for_mask.shape[2] > 1:
            for_mask[queries][..., keys[2]] = _ungrouped(slopes, wide)
        elif for_mask is not None:
            for_mask[keys[0], :, 0, keys[2]] += _ungrouped(slopes, wide).sum(1)
        slopes = np.where(weights == 0, 0, slopes * (bends * options.scale))
        arrays.for_q[queries] = _ungrouped(_weighted(slopes, k), dtype)
        k_totals[keys] += _weighted(slopes.mT, q).sum(1)
        v_totals[keys] += _weighted(spared.mT, grad).sum(1)
    arrays.for_k[...], arrays.for_v[...] = (
        dtypes.host_cast(x, dtype) for x in (k_totals, v_totals)
    )
