"""Attention on batches that are no plain arrays: packed sequences, and keys in pages.

Their starts and page numbers are checked on the device, and reach the kernels as harmless copies.
"""

from __future__ import annotations

from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.recording.deferred_checks import require_later
from ndarray._core.recording.elementwise import apply, fault_for
from ndarray._core.recording.indirect import gather, slices_of
from ndarray._core.recording.tracing import traced
from ndarray._ir.opaque import MAX_ATTENTION_LENGTH
from ndarray._ir.operations import CHECKED_LOCATE
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, zeros, zeros_like
from ndarray._numpy.elementwise import clip, where
from ndarray._numpy.indexing.scattering import update_slices
from ndarray._numpy.indexing.selections import Selection
from ndarray._numpy.shapes import broadcast_to
from ndarray.errors import IndexingError, ShapeError
from ndarray.nn._attention import Window, backward, forward, seeds_for, statistics_for
from ndarray.nn._attention_calls import (
    Call,
    check_shapes,
    checked_arrays,
    checked_floats,
    checked_lengths,
    checked_options,
    integers,
    shape_error,
    with_strides,
)

MAX_SEQUENCES = MAX_ATTENTION_LENGTH // 64  # over all heads; the kernels pad each to whole tiles


def _as_batch(x: NDArray) -> NDArray:
    """(tokens, heads, dim) as a batch of one."""
    return x.swapaxes(0, 1)[None]


def _as_tokens(x: NDArray) -> NDArray:
    return x[0].swapaxes(0, 1)


@traced
def _safe_starts(starts: NDArray, tokens: int, name: str) -> NDArray:
    """Bad ones are replaced by zeros, which leave every sequence empty."""
    is_valid = (starts[:-1] <= starts[1:]).all() & (starts[0] == 0) & (starts[-1] == tokens)
    message = f"{name} must go from 0 to the number of tokens, {tokens}, and never fall"
    is_valid = require_later(is_valid, message, IndexingError, "attention_packed")
    return where(is_valid, starts, 0).astype(dtypes.INT32, "C")


def _packed_call(arrays: tuple[Any, ...], rng: Any, *options: Any) -> Call:
    given = checked_floats(*arrays)
    if any(x.ndim != 3 for x in given):
        raise shape_error("q, k and v must each be (tokens, heads, dim)", *given)
    q, k, v = map(_as_batch, given)
    check_shapes(q.shape, k.shape, v.shape, given)
    (_, heads, queries, _), keys, backend = q.shape, k.shape[2], q._storage.backend
    query_starts = integers(arrays[3], backend, "query_starts")
    is_shared = arrays[3] is arrays[4] and queries == keys
    key_starts = query_starts if is_shared else integers(arrays[4], backend, "key_starts")
    if query_starts.shape != key_starts.shape or query_starts.ndim != 1 or not query_starts.size:
        raise ShapeError(
            "query_starts and key_starts must each have one entry more than there are sequences, "
            f"and their shapes are {query_starts.shape} and {key_starts.shape}"
        )
    if (count := query_starts.size - 1) * heads > MAX_SEQUENCES:
        raise ShapeError(
            f"there may be {MAX_SEQUENCES:,} sequences over all heads, not {count:,} x {heads}"
        )
    if not count and (queries or keys):
        raise shape_error("starts with one entry describe no sequence and no tokens", *given)
    checked = checked_options(q, *options)
    seeds = seeds_for(q, checked, rng)
    query_starts = _safe_starts(query_starts, queries, "query_starts")
    key_starts = query_starts if is_shared else _safe_starts(key_starts, keys, "key_starts")
    fields = checked_arrays(q, k, v, None, None)
    return Call._make((*fields, checked, seeds, query_starts, key_starts, None))


@differentiable("q", "k", "v")
def attention_packed(
    q: Any,
    k: Any,
    v: Any,
    query_starts: Any,
    key_starts: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: Window | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    rng: Any = None,
) -> NDArray:
    """`attention` within each of several sequences that lie end to end.

    Parameters
    ----------
    q, k, v : array
        Each is (tokens, heads, dim).
    query_starts, key_starts : array of integers
        Sequence `n` has the tokens from `starts[n]` to `starts[n + 1]`, which may be none. The
        starts go from 0 to the number of tokens.
    causal, scale, window, softcap, dropout, rng
        As for `attention`, in each sequence.

    Raises
    ------
    IndexingError
        If the starts fall, or have the wrong ends. On a GPU it comes at the next read.
    ShapeError
        If the shapes do not fit together.

    Examples
    --------
    >>> q = k = nd.zeros((3, 1, 8))
    >>> v = nd.asarray([2.0, 4.0, 9.0]).reshape(3, 1, 1)
    >>> nd.nn.attention_packed(q, k, v, [0, 2, 3], [0, 2, 3]).ravel().tolist()
    [3.0, 3.0, 9.0]
    """
    arrays = q, k, v, query_starts, key_starts
    return _as_tokens(forward(_packed_call(arrays, rng, causal, scale, window, softcap, dropout)))


@rule_for(attention_packed)
def _attention_packed(
    q: Any,
    k: Any,
    v: Any,
    query_starts: Any,
    key_starts: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: Window | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    rng: Any = None,
) -> Recorded:
    arrays = q, k, v, query_starts, key_starts
    call = _packed_call(arrays, rng, causal, scale, window, softcap, dropout)
    out = forward(call, statistics := statistics_for(call))

    def pull_back(grad: NDArray) -> list[NDArray]:
        return [_as_tokens(x) for x in backward(call, statistics, out, _as_batch(grad))]

    return Recorded(_as_tokens(out), pull_back, [*call[:3], out])


@traced
def _safe_pages(
    table: NDArray, lengths: NDArray, pages: int, size: int, reach: int | None
) -> NDArray:
    """Page 0 stands in for those that are out of range, and for those that no query sees.

    With a window, the queries see only the last `reach` keys.
    """
    width = table.shape[1]
    lengths = broadcast_to(lengths[..., None], table.shape)  # so that one kernel does it all
    firsts = arange(width, device=table.device) * size
    is_seen = firsts < lengths
    if reach is not None:
        is_seen &= firsts + size > clip(lengths, 0, width * size) - reach
    message = f"page {{}} is out of bounds for a cache of {pages} pages"
    fault = fault_for(table._storage.backend, IndexingError, message, "attention_paged")
    # An entry that is not seen is checked against a length of 1, which suits even an empty cache.
    operands = 0, where(is_seen, table, 0), where(is_seen, pages, 1), 0, 1, fault
    return ufuncs.maximum(apply(CHECKED_LOCATE, operands), 0).astype(dtypes.INT32, "C")


def _paged_call(arrays: tuple[Any, ...], *options: Any) -> Call:
    q, k, v = given = checked_floats(*arrays)
    if not q.ndim == k.ndim == v.ndim == 4 or k.shape[:3] != v.shape[:3]:
        raise shape_error(
            "q must be (batch, heads, queries, dim), and the keys and the values must agree in "
            "(pages, key heads, page size)",
            *given,
        )
    backend, batch = q._storage.backend, len(q)
    table = integers(arrays[3], backend, "page_table")
    if table.ndim != 2 or len(table) != batch:
        raise ShapeError(
            f"page_table must have a row for each of the {batch} sequences, "
            f"and its shape is {table.shape}"
        )
    keys = table.shape[1] * k.shape[2]
    k_shape, v_shape = [(batch, x.shape[1], keys, x.shape[3]) for x in (k, v)]
    check_shapes(q.shape, k_shape, v_shape, given)
    lengths = checked_lengths(arrays[4], backend, batch, keys)
    checked = checked_options(q, *options)
    reach = q.shape[2] + checked.window[0] if checked.window else None
    table = _safe_pages(table, lengths, len(k), k.shape[2], reach)
    return Call._make((*with_strides(q, k, v, None, lengths), checked, None, None, None, table))


@differentiable("q", "key_pages", "value_pages")
@traced
def attention_paged(
    q: Any,
    key_pages: Any,
    value_pages: Any,
    page_table: Any,
    key_lengths: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: Window | None = None,
    softcap: float | None = None,
) -> NDArray:
    """`attention` over keys and values that lie in the pages of a cache.

    Parameters
    ----------
    q : array
        The queries, as (batch, heads, queries, dim).
    key_pages, value_pages : array
        Each is (pages, key heads, page size, dim).
    page_table : array of integers
        Row `n` lists the pages of sequence `n` in order. Entries beyond its keys or before the
        window may hold anything.
    key_lengths : array of integers
        How many keys each sequence has.
    causal, scale, window, softcap
        As for `attention`.

    Raises
    ------
    IndexingError
        If an entry that is used is not a page. On a GPU it comes at the next read.
    ShapeError
        If the shapes do not fit together.

    Examples
    --------
    >>> q, keys = nd.zeros((1, 1, 1, 8)), nd.zeros((3, 1, 2, 8))
    >>> values = nd.arange(6.0).reshape(3, 1, 2, 1)
    >>> round(nd.nn.attention_paged(q, keys, values, [[2, 0]], [3]).item(), 6)  # of 4, 5 and 0
    3.0
    """
    arrays = q, key_pages, value_pages, page_table, key_lengths
    return forward(_paged_call(arrays, causal, scale, window, softcap))


@rule_for(attention_paged)
def _attention_paged(
    q: Any,
    key_pages: Any,
    value_pages: Any,
    page_table: Any,
    key_lengths: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: Window | None = None,
    softcap: float | None = None,
) -> Recorded:
    arrays = q, key_pages, value_pages, page_table, key_lengths
    call = _paged_call(arrays, causal, scale, window, softcap)
    out = forward(call, statistics := statistics_for(call))
    table = call.page_table
    assert table is not None

    def joined(pages: NDArray) -> NDArray:
        """A copy of each sequence's pages, as (batch, key heads, keys, dim)."""
        rows = gather(slices_of(pages.swapaxes(1, 2), (0,), (table,)), order="C")
        return rows.reshape(len(table), -1, *rows.shape[3:]).swapaxes(1, 2)

    def spread(grad: NDArray, pages: NDArray) -> NDArray:
        """The reverse, where a page that sequences share gets their sum."""
        count, heads, size, dim = pages.shape
        totals = zeros((count, size, heads, dim), pages.dtype, device=pages.device)
        rows = grad.swapaxes(1, 2).reshape(*table.shape, *totals.shape[1:])
        update_slices(ufuncs.add, Selection(slices_of(totals, (0,), (table,)), 0, False), rows)
        return totals.swapaxes(1, 2)

    def pull_back(grad: NDArray) -> list[NDArray]:
        if call.is_empty:
            return [zeros_like(x) for x in call[:3]]
        plain = call._replace(k=joined(call.k), v=joined(call.v), page_table=None)
        for_q, for_k, for_v = backward(plain, statistics, out, grad)
        return [for_q, spread(for_k, call.k), spread(for_v, call.v)]

    return Recorded(out, pull_back, [*call[:5], out])
