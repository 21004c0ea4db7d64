"""Scaled dot-product attention on a batch, and the two passes that its other forms share."""

from __future__ import annotations

import itertools
import math
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, is_wanted, rule_for
from ndarray._core.recording.opaque import empty_output
from ndarray._ir.opaque import ATTENTION, ATTENTION_BACKWARD, AttentionOptions
from ndarray._numpy.creation.arrays import zeros, zeros_like
from ndarray._numpy.shapes import broadcast_to
from ndarray.nn._attention_calls import (
    Call,
    checked_arrays,
    checked_options,
    laid_out_as,
    with_whole_rows,
)
from ndarray.nn._layers import as_generator
from ndarray.random._draws import Draw
from ndarray.random._samplers import BITS

Window = tuple[int | None, int | None]
MASK_SLOPES = 1 << 26  # that are stored at a time, unless the mask itself is larger


def seeds_for(q: NDArray, options: AttentionOptions, rng: Any) -> NDArray | None:
    """What decides the dropout of each query. The kernels expand it to a draw for each key."""
    if not options.dropout:
        return None
    draw = Draw(as_generator(rng).bit_generator, q.shape[:3], others=[q])
    return draw(BITS).astype(dtypes.UINT32)


def statistics_for(call: Call) -> NDArray:
    """Room for what the forward pass tells the backward pass of each query."""
    return empty_output(call.q, (*call.q.shape[:3], 2), dtypes.widened(call.q.dtype))


def forward(call: Call, statistics: NDArray | None = None) -> NDArray:
    out = laid_out_as(call.q, call.v.shape[3])
    if call.is_empty:
        return zeros_like(out)
    call.record(ATTENTION, statistics, out)
    return out


def backward(
    call: Call, statistics: NDArray, out: NDArray, grad: NDArray, learns_mask: bool = False
) -> list[Any]:
    """The gradients of q, k and v, and then that of the mask if it `learns_mask` and has one."""
    found = [laid_out_as(x, x.shape[3]) for x in call[:3]]
    if call.is_empty:
        return [zeros_like(each) for each in found]
    grad = with_whole_rows(grad.astype(out.dtype, copy=False))
    call = call.on(*call[:5])  # its arrays may have been moved to copies, with other strides
    if learns_mask and call.strides[0][3]:  # adding the same to a whole row changes nothing
        return [*found, _backward_to_mask(call, [statistics, out, grad, found[0]], found[1:])]
    call.record(ATTENTION_BACKWARD, statistics, out, grad, *found)
    return found


def _backward_to_mask(call: Call, by_queries: list[NDArray], by_keys: list[NDArray]) -> NDArray:
    """Runs the backward pass, and returns the mask's gradient.

    The kernels sum over the queries if need be. Sequences and heads that share a mask are summed
    here, so few at a time that their slopes take little memory.
    """
    q, k, v, mask, lengths, (strides, *_), *_ = call
    (batch, heads, _, _), (_, key_heads, keys, _) = q.shape, k.shape
    scores, group = (*q.shape[:3], keys), heads // key_heads
    shape = [size if stride else 1 for size, stride in zip(scores, strides, strict=True)]
    total = zeros(shape, dtypes.widened(q.dtype), device=q.device)
    if shape[:2] == [batch, heads]:
        call.record(ATTENTION_BACKWARD, *by_queries, *by_keys, total)
        return total
    shared, mask = tuple([axis for axis in (0, 1) if not strides[axis]]), broadcast_to(mask, scores)
    count = max(max(MASK_SLOPES, total.size) // (group * math.prod(shape[2:])), 1)  # of key heads
    step = max(count // key_heads, 1)  # of sequences
    room = empty_output(total, (min(step, batch), min(count * group, heads), *shape[2:]))
    for sequence, head in itertools.product(range(0, batch, step), range(0, key_heads, count)):
        sequences = slice(sequence, sequence + step)
        rows = sequences, slice(head * group, (head + count) * group)
        columns = sequences, slice(head, head + count)
        own_lengths = None if lengths is None else broadcast_to(lengths, batch)[sequences]
        part = call.on(q[rows], k[columns], v[columns], mask[rows], own_lengths)
        part = part._replace(seeds=None if call.seeds is None else call.seeds[rows])
        slopes = room[: len(part.q), : part.q.shape[1]]
        slopes[...] = 0
        arrays = *[x[rows] for x in by_queries], *[x[columns] for x in by_keys]
        part.record(ATTENTION_BACKWARD, *arrays, slopes)
        own = tuple([slice(None) if axis in shared else rows[axis] for axis in (0, 1)])
        total[own] += slopes.sum(shared, keepdims=True)
    return total


def _call(arrays: tuple[Any, ...], rng: Any, *options: Any) -> Call:
    fields = checked_arrays(*arrays)
    checked = checked_options(fields[0], *options)
    return Call(*fields, checked, seeds_for(fields[0], checked, rng))  # type: ignore[call-arg]


@differentiable("q", "k", "v", "mask")
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    mask: Any = None,
    scale: float | None = None,
    key_lengths: Any = None,
    window: Window | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    rng: Any = None,
) -> NDArray:
    """`softmax(scale * q @ k.mT + mask) @ v`, without storing the scores.

    A query that sees no key gives zeros, and what a hidden key or value holds does not matter.

    Parameters
    ----------
    q : array
        The queries, as (batch, heads, queries, dim).
    k, v : array
        The keys and values, as (batch, key heads, keys, dim). They may have fewer heads, each
        serving a run of those of `q`, and `v` may have another dim.
    causal : bool
        Whether a query sees no later key. The last query is aligned with its sequence's last key.
    mask : array, optional
        Broadcasts to (batch, heads, queries, keys): True where a query sees a key, or floats to add
        to the scores.
    scale : float, optional
        By default `dim ** -0.5`.
    key_lengths : array of integers, optional
        How many leading keys each sequence has.
    window : (left, right), optional
        A query sees so many keys on each side of the one that `causal` aligns with it. None leaves
        a side open.
    softcap : float, optional
        `softcap * tanh(scores / softcap)` precedes the mask.
    dropout : float
        The probability that a weight becomes zero.
    rng : Generator, optional
        The source of the draws, which `dropout` needs.

    Returns
    -------
    NDArray
        (batch, heads, queries, dim), with the dim of `v`.

    Raises
    ------
    ShapeError
        If the shapes do not fit together, or a dim is above 256.
    DTypeError
        If `q`, `k` and `v` are not floats of one dtype.
    ArgumentError
        If `scale`, `window`, `softcap` or `dropout` is out of range.

    Examples
    --------
    >>> q = k = nd.zeros((1, 1, 3, 8))
    >>> v = nd.asarray([2.0, 4.0, 9.0]).reshape(1, 1, 3, 1)
    >>> nd.nn.attention(q, k, v, causal=True).round(6).ravel().tolist()
    [2.0, 3.0, 5.0]
    """
    return forward(
        _call((q, k, v, mask, key_lengths), rng, causal, scale, window, softcap, dropout)
    )


@rule_for(attention)
def _attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    mask: Any = None,
    scale: float | None = None,
    key_lengths: Any = None,
    window: Window | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    rng: Any = None,
) -> Recorded:
    call = _call((q, k, v, mask, key_lengths), rng, causal, scale, window, softcap, dropout)
    out = forward(call, statistics := statistics_for(call))
    learns_mask = call.mask is not None and call.mask.dtype != dtypes.BOOL and is_wanted(call.mask)

    def pull_back(grad: NDArray) -> list[NDArray | None]:
        found = backward(call, statistics, out, grad, learns_mask)
        return [*found[:3], None, *found[3:]]  # `causal` comes before the mask

    return Recorded(out, pull_back, [*call[:5], out])
