"""A call of attention: the checks of its arguments, and the layouts of its results."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.layout import Ints, Layout, broadcast_strides, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.recording.elementwise import converted
from ndarray._core.recording.opaque import record_strided
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.instructions import Backend
from ndarray._ir.opaque import (
    MAX_ATTENTION_DIM,
    MAX_ATTENTION_LENGTH,
    AttentionOptions,
    Opaque,
)
from ndarray._numpy.elementwise import clip
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.nn._gradients import floats

SOFTCAPS = 1e-20, 1e20  # the least and the most, which leave room in float32


class Call(NamedTuple):
    """The checked arguments. `strides` has those of the mask, the lengths, q, k and v.

    The last four are our own arrays, in C order: a uint32 for each query if there is dropout, and
    int32 starts or page numbers that are safe to follow.
    """

    q: NDArray
    k: NDArray
    v: NDArray
    mask: NDArray | None
    lengths: NDArray | None
    strides: tuple[Ints, ...]
    options: AttentionOptions
    seeds: NDArray | None = None
    query_starts: NDArray | None = None
    key_starts: NDArray | None = None
    page_table: NDArray | None = None

    @property
    def is_empty(self) -> bool:
        has_pages = self.page_table is None or self.page_table.size
        return not (self.q._layout.size and self.k._layout.size and has_pages)

    def record(self, operation: Opaque, statistics: NDArray | None, *more: NDArray) -> None:
        q, k, v, mask, lengths, strides, options, *variants = self
        arrays = *variants, statistics, mask, lengths, q, k, v, *more
        strides += tuple([_moving_strides(x._layout) for x in more])
        record_strided(operation, arrays, strides=strides, options=options)

    def on(self, *arrays: NDArray | None) -> Call:
        """The same for another q, k, v, mask and lengths."""
        return Call._make((*checked_arrays(*arrays), *self[6:]))


# The strides of a Call, by the layouts of arrays that have passed the checks as they are.
_passed: Cache[tuple[Any, ...], tuple[Ints, ...]] = Cache(1024)


@functools.lru_cache(1024)
def _moving_strides(layout: Layout) -> Ints:
    return broadcast_strides(layout, layout.shape)


@functools.lru_cache(1024)
def _layout_after(like: Layout, dim: int) -> Layout:
    order = (0, 2, 1, 3) if 0 < abs(like.strides[1]) < abs(like.strides[2]) else None
    return dense((*like.shape[:3], dim), like.dtype, order)


def laid_out_as(x: NDArray, dim: int) -> NDArray:
    """A new array with rows of `dim`, whose heads lie inside its positions if those of `x` do."""
    return new_array(x._storage.backend, _layout_after(x._layout, dim))


def with_whole_rows(x: NDArray) -> NDArray:
    """`x`, copied only if its last axis has gaps."""
    return x if x.strides[3] == x.itemsize or x.shape[3] == 1 else converted(x, x.dtype, "C")


def check_shapes(q: Ints, k: Ints, v: Ints, given: Sequence[NDArray]) -> None:
    """The shapes are those of a plain call, and an error shows those of the arrays `given`."""
    if not len(q) == len(k) == len(v) == 4:
        problem = "q, k and v must each be (batch, heads, length, dim)"
    elif k[:3] != v[:3]:
        problem = "k and v must agree in batch, heads and length"
    elif q[0] != k[0] or q[3] != k[3]:
        problem = "q and k must agree in batch and dim"
    elif q[1] % k[1] if k[1] else q[1]:
        problem = "the heads of q must be a multiple of those of k"
    elif not (0 < q[3] <= MAX_ATTENTION_DIM and 0 < v[3] <= MAX_ATTENTION_DIM):
        problem = f"a head's dim must be from 1 to {MAX_ATTENTION_DIM}"
    elif max(q[1] * q[2], k[2]) > MAX_ATTENTION_LENGTH:
        most = f"{MAX_ATTENTION_LENGTH:,}"
        problem = f"a sequence may have {most} keys, and as many queries over all heads"
    else:
        return
    raise shape_error(problem, *given)


def shape_error(problem: str, *given: NDArray) -> ShapeError:
    q, k, v = [x.shape for x in given]
    return ShapeError(f"{problem}, but q is {q}, k is {k} and v is {v}")


def _broadcasts(shape: Ints, to: Ints) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(size in (1, other) for size, other in pairs)


def _mask(value: Any, backend: Backend, scores: Ints) -> NDArray:
    mask = as_operand(value, backend)
    if mask.dtype != dtypes.BOOL and (dtypes.kind(mask.dtype) != "f" or mask.itemsize == 1):
        raise DTypeError(
            "mask must hold booleans, True where a query sees a key, or floats to add to the "
            f"scores, not {mask.dtype}"
        )
    if not _broadcasts(mask.shape, scores):
        raise ShapeError(
            f"mask must broadcast to (batch, heads, queries, keys) = {scores}, "
            f"and its shape is {mask.shape}"
        )
    return mask


def integers(value: Any, backend: Backend, name: str) -> NDArray:
    array = as_operand(value, backend)
    if array.dtype.kind not in "iu":
        raise DTypeError(f"{name} must be integers, not {array.dtype}")
    return array


def checked_lengths(value: Any, backend: Backend, batch: int, keys: int) -> NDArray:
    lengths = integers(value, backend, "key_lengths")
    if not _broadcasts(lengths.shape, (batch,)):
        raise ShapeError(
            f"key_lengths must be one number, or one for each of the {batch} sequences, "
            f"and its shape is {lengths.shape}"
        )
    if lengths.dtype == dtypes.UINT64:
        lengths = clip(lengths, 0, keys)
    return lengths if lengths.dtype == dtypes.INT32 else lengths.astype(dtypes.INT64, copy=False)


def checked_floats(q: Any, k: Any, v: Any, *others: Any) -> list[NDArray]:
    """q, k and v as arrays of one dtype, on the device of any `others`."""
    backend = common_backend((q, k, v, *others))
    q, k, v = [floats(as_operand(x, backend), name) for x, name in ((q, "q"), (k, "k"), (v, "v"))]
    if not q.dtype == k.dtype == v.dtype:
        raise DTypeError(
            f"q, k and v must have one dtype, not {q.dtype}, {k.dtype} and {v.dtype}; use astype"
        )
    return [q, k, v]


def _operands(q: Any, k: Any, v: Any, mask: Any, lengths: Any) -> tuple[Any, ...]:
    """The arrays of a Call, and their strides."""
    q, k, v = given = checked_floats(q, k, v, mask, lengths)
    check_shapes(q.shape, k.shape, v.shape, given)
    backend, scores = q._storage.backend, (*q.shape[:3], k.shape[2])
    mask = None if mask is None else _mask(mask, backend, scores)
    lengths = None if lengths is None else checked_lengths(lengths, backend, scores[0], scores[3])
    return with_strides(q, k, v, mask, lengths)


def with_strides(
    q: NDArray, k: NDArray, v: NDArray, mask: NDArray | None, lengths: NDArray | None
) -> tuple[Any, ...]:
    """As `_operands`, for arrays that have passed their checks."""
    q, k, v = map(with_whole_rows, (q, k, v))
    scores = *q.shape[:3], k.shape[2]
    strides = (
        (0,) * 4 if mask is None else broadcast_strides(mask._layout, scores),
        (0,) if lengths is None else broadcast_strides(lengths._layout, scores[:1]),
        *[_moving_strides(x._layout) for x in (q, k, v)],
    )
    return q, k, v, mask, lengths, strides


def checked_arrays(*arrays: Any) -> tuple[Any, ...]:
    """The first fields of a Call, from q, k, v, the mask and the lengths."""
    key = tuple([x._layout if type(x) is NDArray else x is None for x in arrays])
    if (strides := _passed.get(key)) is not None:
        return *arrays, strides
    found = _operands(*arrays)
    if all(map(operator.is_, found, arrays)):
        _passed.keep(key, found[-1])
    return found


def _window(window: Any, causal: bool) -> tuple[int, int] | None:
    """An open side reaches as far as any sequence does."""
    try:
        left, right = [MAX_ATTENTION_LENGTH if x is None else operator.index(x) for x in window]
    except (TypeError, ValueError):
        left = right = -1
    if min(left, right) < 0:
        raise ArgumentError(
            "window must be (left, right), each a number of keys that is not negative or None for "
            f"no limit, not {window!r}"
        )
    if min(left, right) >= MAX_ATTENTION_LENGTH:
        return None
    return min(left, MAX_ATTENTION_LENGTH), 0 if causal else min(right, MAX_ATTENTION_LENGTH)


def checked_options(
    q: NDArray, causal: Any, scale: Any, window: Any = None, softcap: Any = None, dropout: Any = 0
) -> AttentionOptions:
    scale = q.shape[3] ** -0.5 if scale is None else float(scale)
    if not math.isfinite(scale):
        raise ArgumentError(f"scale must be finite, not {scale}")
    if softcap is not None and not SOFTCAPS[0] <= (softcap := float(softcap)) <= SOFTCAPS[1]:
        least, most = SOFTCAPS
        raise ArgumentError(f"softcap must be from {least} to {most}, or None, not {softcap}")
    if not 0 <= (dropout := float(dropout)) <= 1:
        raise ArgumentError(f"dropout must be from 0 to 1, not {dropout}")
    window = None if window is None else _window(window, causal)
    return AttentionOptions(bool(causal), scale, window, softcap, dropout)
