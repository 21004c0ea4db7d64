"""The matrix of scores that `attention` never stores, for programs that want to see it."""

from __future__ import annotations

import math
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.data_types import finfo
from ndarray._numpy.elementwise import clip, where
from ndarray._numpy.products.gemm.calls import gemm
from ndarray._numpy.ufuncs import isfinite
from ndarray.nn._attention_calls import Call, checked_arrays, checked_options


def _hidden_as(fill: float, values: NDArray, call: Call) -> NDArray:
    """`values`, with `fill` wherever a query does not see a key."""
    (*_, queries, keys), mask, device = values.shape, call.mask, values.device
    if mask is not None:
        values = where(mask if mask.dtype == dtypes.BOOL else mask != -math.inf, values, fill)
    if call.lengths is None and not call.options.causal:
        return values
    ends: Any = keys if call.lengths is None else clip(call.lengths, 0, keys)[..., None, None, None]
    if call.options.causal:
        ends = ends + arange(1 - queries, 1, device=device)[:, None]
    return where(arange(keys, device=device) < ends, values, fill)


@differentiable("q", "k")
def attention_scores(
    q: Any,
    k: Any,
    *,
    causal: bool = False,
    mask: Any = None,
    scale: float | None = None,
    key_lengths: Any = None,
) -> NDArray:
    """`scale * q @ k.mT + mask` as (batch, heads, queries, keys), with -inf at hidden keys.

    The weights of `attention` are the softmax of this.

    Parameters
    ----------
    q, k, causal, mask, scale, key_lengths
        As for `attention`.

    Raises
    ------
    ShapeError
        If the shapes do not fit together.

    Examples
    --------
    >>> x = nd.ones((1, 1, 2, 4))
    >>> nd.nn.attention_scores(x, x, causal=True)[0, 0].tolist()
    [[2.0, -inf], [2.0, 2.0]]
    """
    return _attention_scores(**locals()).out


@rule_for(attention_scores)
def _attention_scores(
    q: Any,
    k: Any,
    *,
    causal: bool = False,
    mask: Any = None,
    scale: float | None = None,
    key_lengths: Any = None,
) -> Recorded:
    fields = checked_arrays(q, k, k, mask, key_lengths)
    call = Call(*fields, checked_options(fields[0], causal, scale))  # type: ignore[call-arg]
    q, k, mask, scale = call.q, call.k, call.mask, call.options.scale
    (batch, heads, queries, _), (_, groups, keys, _) = q.shape, k.shape
    dtype, wide = q.dtype, dtypes.widened(q.dtype)

    def grouped(x: NDArray) -> NDArray:
        """The heads that share a head of keys, as one matrix."""
        return x.reshape(batch, groups, heads // (groups or 1) * queries, x.shape[3])

    scores = gemm(grouped(q), k.mT, dtype=wide).reshape(batch, heads, queries, keys) * scale
    if mask is not None and mask.dtype != dtypes.BOOL:
        lowest = float(finfo(dtype).min)  # -inf would hide a key, and a finite mask does not
        scores = scores + mask
        scores = where(isfinite(scores), clip(scores, lowest, -lowest), scores)

    def backward(grad: NDArray) -> list[NDArray]:
        slopes = grouped(_hidden_as(0, grad, call).astype(dtype, copy=False))
        by_q = gemm(slopes, k, alpha=scale).reshape(q.shape)
        return [by_q, gemm(slopes.mT, grouped(q), alpha=scale)]

    out = _hidden_as(-math.inf, scores, call).astype(dtype, copy=False)
    return Recorded(out, backward, [q, k, mask, call.lengths])
