"""Splits a transform into passes, each along a run of axes that are neighbours in memory.

A pass reads its input where it lies if it can. Otherwise one fused copy casts, pads, transposes and
scales it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, Layout, axis_order, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.recording.elementwise import filled
from ndarray._core.recording.opaque import record
from ndarray._ir.opaque import FFT, FFT_TO_REAL
from ndarray._numpy.ufuncs import conjugate, multiply

MAX_RUN = 3  # the axes of one of cuFFT's plans

# A run with axes on both sides costs a call for each outer element. Below so many bytes a call,
# transposing there and back is quicker.
MIN_CALL_BYTES = 4 << 20
MIN_MIRRORED = 1 << 16  # elements, from which half of a real signal's spectrum is the quicker way


class Kind(NamedTuple):
    """`inverse` makes the exponent positive. The complex side of a real transform is halved."""

    inverse: bool = False
    from_real: bool = False
    to_real: bool = False


def transformed(
    x: NDArray, kind: Kind, lengths: dict[int, int], halved: int | None, scale: float, dtype: DType
) -> NDArray:
    """`scale` times the transform with these lengths, by axis, as a new array laid out like `x`."""
    backend, original = x._storage.backend, x._storage
    order = list(axis_order("K", x.ndim, x._layout))
    read, written = _shapes(x.shape, kind, lengths, halved)
    layout = dense(written, dtype, order)
    if not x.size or not layout.size:
        return filled(backend, layout, 0)
    inner = next((axis for axis in reversed(order) if read[axis] > 1), None)
    is_real = x.dtype.kind != "c" and halved is None
    if is_real and inner in lengths and len(lengths) <= MAX_RUN and layout.size >= MIN_MIRRORED:
        half = transformed(x, kind._replace(from_real=True), lengths, inner, scale, dtype)
        return _mirrored(half, layout, lengths, inner)
    if any(map(int.__lt__, read, x.shape)):
        x = x[tuple(map(slice, read))]
    precision = np.result_type(dtypes.widened(dtype), dtypes.COMPLEX64)
    if kind == Kind(inverse=True) and scale != 1:  # this fuses with the work on the spectrum
        x, scale = x.astype(precision, copy=False) * scale, 1

    # Along an axis of length 1 a transform changes nothing, so it takes no pass.
    runs = _runs([axis for axis in order if read[axis] * written[axis] > 1], lengths, halved)
    for run in runs[:: -1 if kind.to_real else 1]:
        own = kind if halved in run else Kind(kind.inverse)
        early = scale if own.to_real else 1  # that pass needs a copy anyway, and it is the last
        sizes = {axis: lengths[axis] for axis in run}
        x = _pass(x, own, sizes, order, precision, early, is_ours=x._storage is not original)
        scale = 1 if own.to_real else scale
    x = x.real if kind.to_real and x.dtype.kind == "c" else x
    x = x if scale == 1 else x * scale
    is_ready = x._storage is not original and x.dtype == dtype and x._layout.is_dense(order)
    return x if is_ready else filled(backend, layout, x)


def _mirrored(half: NDArray, layout: Layout, lengths: dict[int, int], halved: int) -> NDArray:
    """A real signal's whole spectrum, in which the term at -k is the conjugate of that at k."""
    result, kept = new_array(half._storage.backend, layout), half.shape[halved]
    result[tuple(map(slice, half.shape))] = half
    pairs = [[(slice(None), slice(None))]] * half.ndim  # by axis, its parts with their images
    for axis in lengths:
        pairs[axis] = [(slice(1), slice(1)), (slice(1, None), slice(None, 0, -1))]
    pairs[halved] = [(slice(kept, None), slice(lengths[halved] - kept, 0, -1))]
    for box in itertools.product(*pairs):
        target, source = zip(*box, strict=True)
        conjugate(half[source], result[target])
    return result


def _shapes(
    shape: Ints, kind: Kind, lengths: dict[int, int], halved: int | None
) -> tuple[Ints, Ints]:
    """The shapes that a transform reads and writes."""
    whole = tuple([lengths.get(axis, n) for axis, n in enumerate(shape)])
    half = tuple([n // 2 + 1 if axis == halved else n for axis, n in enumerate(whole)])
    return half if kind.to_real else whole, half if kind.from_real else whole


def _runs(order: Sequence[int], lengths: dict[int, int], halved: int | None) -> list[list[int]]:
    """The runs of transformed axes, outermost axis first. The first run ends in the halved axis."""
    runs: list[list[int]] = [[]]
    for axis in reversed(order):
        if axis not in lengths or axis == halved or len(runs[-1]) == MAX_RUN:
            runs.append([])
        if axis in lengths:
            runs[-1].insert(0, axis)
    return sorted(filter(None, runs), key=lambda run: halved not in run)


def _pass(
    x: NDArray,
    kind: Kind,
    lengths: dict[int, int],
    order: list[int],
    precision: DType,
    scale: float,
    is_ours: bool,
) -> NDArray:
    """The transform along one run. If `x` `is_ours`, it may be overwritten."""
    run, real = list(lengths), np.dtype(precision.char.lower())
    read, written = _shapes(x.shape, kind, lengths, run[-1])
    outer = [axis for axis in order[: order.index(run[-1])] if axis not in run]
    inner = order[order.index(run[-1]) + 1 :]
    calls, across = (math.prod([read[axis] for axis in side]) for side in (outer, inner))
    each = math.prod(lengths.values()) * across
    is_real = kind.from_real or kind.to_real
    # cuFFT's strided real transforms take three times as long as transposing there and back.
    if across > 1 and (is_real or (calls > 1 and each * precision.itemsize < MIN_CALL_BYTES)):
        outer, inner = outer + inner, []
    order = outer + run + inner

    wanted = dense(read, real if kind.from_real else precision, order)
    fits = (x.shape, x.dtype) == (read, wanted.dtype) and x._layout.is_dense(order)
    if not fits or x._offset % precision.itemsize or kind.to_real:  # which overwrites its input
        conjugates = kind.to_real and not kind.inverse
        x, is_ours = _padded(x, wanted, scale, conjugates), True
    result = x
    if is_real or not is_ours:
        layout = dense(written, real if kind.to_real else precision, order)
        result = new_array(x._storage.backend, layout)
    source, target = (y if order == sorted(order) else y.transpose(order) for y in (x, result))
    axes = tuple(range(len(outer), len(outer) + len(run)))
    inverse = kind.to_real if is_real else kind.inverse
    record(FFT_TO_REAL if kind.to_real else FFT, source, target, axes=axes, inverse=inverse)
    return result.conj() if kind.from_real and kind.inverse else result


def _padded(x: NDArray, layout: Layout, scale: float, conjugates: bool) -> NDArray:
    """A new array that starts with `x` along every axis, and has zeros beyond."""
    x = x.astype(layout.dtype, copy=False)
    x = x.conj() if conjugates else x
    if x.shape == layout.shape and scale == 1:
        return filled(x._storage.backend, layout, x)
    result, corner = new_array(x._storage.backend, layout), tuple(map(slice, x.shape))
    if scale == 1:
        result[corner] = x
    else:  # a complex product would let an imaginary NaN, which may be ignored, spoil the real part
        source, target = (y[..., None].view(x.dtype.char.lower()) for y in (x, result[corner]))
        multiply(source, scale, target)
    for axis, length in enumerate(x.shape):
        if length < layout.shape[axis]:
            result[(*corner[:axis], slice(length, None))] = 0
    return result
