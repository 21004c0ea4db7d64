"""Scaled dot-product attention: its checks, its layouts and its backward pass."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.layout import Ints, Layout, broadcast_strides, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.recording.elementwise import converted
from ndarray._core.recording.opaque import empty_output, record_strided
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.instructions import Backend
from ndarray._ir.opaque import (
    ATTENTION,
    ATTENTION_BACKWARD,
    MAX_ATTENTION_DIM,
    MAX_ATTENTION_LENGTH,
    Opaque,
)
from ndarray._numpy.creation.arrays import zeros_like
from ndarray._numpy.elementwise import clip
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.nn._gradients import floats


class Call(NamedTuple):
    """The checked arguments. `strides` has those of the mask, the lengths, q, k and v."""

    q: NDArray
    k: NDArray
    v: NDArray
    mask: NDArray | None
    lengths: NDArray | None
    strides: tuple[Ints, ...]
    causal: bool
    scale: float

    @property
    def is_empty(self) -> bool:
        return not (self.q._layout.size and self.k._layout.size)

    def record(self, operation: Opaque, statistics: NDArray | None, *more: NDArray) -> None:
        q, k, v, mask, lengths, strides, causal, scale = self
        arrays = statistics, mask, lengths, q, k, v, *more
        strides += tuple([_moving_strides(x._layout) for x in more])
        record_strided(operation, arrays, strides=strides, causal=causal, scale=scale)


# The strides of a Call, by the layouts of arrays that have passed the checks as they are.
_passed: Cache[tuple[Any, ...], tuple[Ints, ...]] = Cache(1024)


@functools.lru_cache(1024)
def _moving_strides(layout: Layout) -> Ints:
    return broadcast_strides(layout, layout.shape)


@functools.lru_cache(1024)
def _layout_after(like: Layout, dim: int) -> Layout:
    order = (0, 2, 1, 3) if 0 < abs(like.strides[1]) < abs(like.strides[2]) else None
    return dense((*like.shape[:3], dim), like.dtype, order)


def _laid_out_as(x: NDArray, dim: int) -> NDArray:
    """A new array with rows of `dim`, whose heads lie inside its positions if those of `x` do."""
    return new_array(x._storage.backend, _layout_after(x._layout, dim))


def _with_whole_rows(x: NDArray) -> NDArray:
    """`x`, copied only if its last axis has gaps."""
    return x if x.strides[3] == x.itemsize or x.shape[3] == 1 else converted(x, x.dtype, "C")


def _check_shapes(q: Ints, k: Ints, v: Ints) -> None:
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
    raise ShapeError(f"{problem}, but q is {q}, k is {k} and v is {v}")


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


def _lengths(value: Any, backend: Backend, batch: int, keys: int) -> NDArray:
    lengths = as_operand(value, backend)
    if lengths.dtype.kind not in "iu":
        raise DTypeError(f"key_lengths must be integers, not {lengths.dtype}")
    if not _broadcasts(lengths.shape, (batch,)):
        raise ShapeError(
            f"key_lengths must be one number, or one for each of the {batch} sequences, "
            f"and its shape is {lengths.shape}"
        )
    if lengths.dtype == dtypes.UINT64:
        lengths = clip(lengths, 0, keys)
    return lengths if lengths.dtype == dtypes.INT32 else lengths.astype(dtypes.INT64, copy=False)


def _operands(q: Any, k: Any, v: Any, mask: Any, lengths: Any) -> tuple[Any, ...]:
    """The arrays of a Call, and their strides."""
    backend = common_backend((q, k, v, mask, lengths))
    q, k, v = [floats(as_operand(x, backend), name) for x, name in ((q, "q"), (k, "k"), (v, "v"))]
    if not q.dtype == k.dtype == v.dtype:
        raise DTypeError(
            f"q, k and v must have one dtype, not {q.dtype}, {k.dtype} and {v.dtype}; use astype"
        )
    _check_shapes(q.shape, k.shape, v.shape)
    scores = *q.shape[:3], k.shape[2]
    mask = None if mask is None else _mask(mask, backend, scores)
    lengths = None if lengths is None else _lengths(lengths, backend, scores[0], scores[3])
    q, k, v = map(_with_whole_rows, (q, k, v))
    strides = (
        (0,) * 4 if mask is None else broadcast_strides(mask._layout, scores),
        (0,) if lengths is None else broadcast_strides(lengths._layout, scores[:1]),
        *[_moving_strides(x._layout) for x in (q, k, v)],
    )
    return (q, k, v, mask, lengths), strides


def checked_call(arrays: tuple[Any, ...], causal: bool, scale: Any) -> Call:
    """`arrays` are q, k, v, the mask and the lengths."""
    key = tuple([x._layout if type(x) is NDArray else x is None for x in arrays])
    if (strides := _passed.get(key)) is None:
        given, (arrays, strides) = arrays, _operands(*arrays)
        if all(map(operator.is_, arrays, given)):
            _passed.keep(key, strides)
    q, k, v, mask, lengths = arrays
    scale = q.shape[3] ** -0.5 if scale is None else float(scale)
    if not math.isfinite(scale):
        raise ArgumentError(f"scale must be finite, not {scale}")
    return Call(q, k, v, mask, lengths, strides, bool(causal), scale)


def _forward(call: Call, statistics: NDArray | None) -> NDArray:
    out = _laid_out_as(call.q, call.v.shape[3])
    if call.is_empty:
        return zeros_like(out)
    call.record(ATTENTION, statistics, out)
    return out


@differentiable("q", "k", "v")
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    mask: Any = None,
    scale: float | None = None,
    key_lengths: Any = None,
) -> NDArray:
    """`softmax(scale * q @ k.mT + mask) @ v` on (batch, heads, length, dim), storing no scores.

    `k` and `v` may have fewer heads, each serving a run of those of `q`. `scale` is by default
    `dim ** -0.5`. `mask` broadcasts to (batch, heads, queries, keys): True where a query sees a
    key, or floats to add. `key_lengths` says how many leading keys each sequence has. `causal`
    aligns the last query with the last of those keys. A query that sees no key gives zeros, and
    what a hidden key or value holds does not matter.
    """
    return _forward(checked_call((q, k, v, mask, key_lengths), causal, scale), None)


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
) -> Recorded:
    call = checked_call((q, k, v, mask, key_lengths), causal, scale)
    statistics = empty_output(call.q, (*call.q.shape[:3], 2), dtypes.widened(call.q.dtype))
    out = _forward(call, statistics)

    def backward(grad: NDArray) -> list[NDArray]:
        found = [_laid_out_as(x, x.shape[3]) for x in call[:3]]
        if call.is_empty:
            return [zeros_like(each) for each in found]
        grad = _with_whole_rows(grad.astype(out.dtype, copy=False))
        # Its arrays may have been moved to copies since, which have other strides.
        moved = checked_call(call[:5], causal, scale)
        moved.record(ATTENTION_BACKWARD, statistics, out, grad, *found)
        return found

    return Recorded(out, backward, [*call[:5], out])
