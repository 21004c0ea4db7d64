"""The rules of the opaque operations, whose arrays _ir/opaque.py names."""

from __future__ import annotations

from typing import Any

from ndarray import fft
from ndarray._autodiff.rules.calling import Rule, Scaled, call, chain
from ndarray._autodiff.rules.elementwise import UFUNCS
from ndarray._base.dtypes import INT64
from ndarray._base.layout import Ints, Layout
from ndarray._core.array import NDArray
from ndarray._core.recording.indirect import gather, numbered, scatter, slices_of
from ndarray._core.recording.opaque import empty_output, record
from ndarray._ir.opaque import COMPACT, RECURSIVE_FILTER
from ndarray._ir.operations import Operation
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, eye, ones_like, zeros, zeros_like
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.functions import take_along_axis
from ndarray._numpy.joining import roll
from ndarray._numpy.manipulation.padding import pad
from ndarray._numpy.products.convolution import convolve, correlate
from ndarray._numpy.sorting.sort import argsort, searchsorted


def cumulative_sum(g: NDArray) -> NDArray:
    return g[:, ::-1].cumsum(1)[:, ::-1]


def _scan(
    g: NDArray, source: NDArray, target: NDArray, heads: NDArray | None, operation: Operation
) -> NDArray:
    """Each result is the ufunc of the one before and an element, so the ufunc's rules serve.

    A result's whole cotangent is its own, plus a slope times that of the next. Doubling the reach
    solves that recurrence in a logarithmic number of passes.
    """
    length = g.shape[1]
    is_head = arange(length, device=g.device) == 0
    is_head = (is_head if heads is None else is_head | heads)[:, None]
    values = {"x": roll(target, 1, 1), "y": source.astype(target.dtype), "out": target}

    def pulled(rule: Any, cotangent: NDArray) -> NDArray:
        found = None if rule is None else call(rule, Scaled(cotangent), values.get)
        return zeros_like(g) if found is None else found.product()

    by_earlier, by_element = UFUNCS[operation.name]
    slopes, total, reach = roll(where(is_head, 0, pulled(by_earlier, ones_like(g))), -1, 1), g, 1
    while reach < length:  # the last slope is zero, which hides what a roll brings round
        total = total + chain(slopes, roll(total, -reach, 1))
        slopes, reach = chain(slopes, roll(slopes, -reach, 1)), 2 * reach
    return where(is_head, total, pulled(by_element, total))


def _row_numbers(x: NDArray) -> NDArray:
    return arange(len(x), device=x.device)[:, None]


def _sort(g: NDArray, source: NDArray, descending: bool | None) -> NDArray:
    result, order = empty_output(g), argsort(source, descending=bool(descending))
    scatter(slices_of(result, [0, 1], [_row_numbers(g), order]), g)
    return result


def _select(g: NDArray, source: NDArray, ranks: NDArray) -> NDArray:
    result = zeros(source.shape, g.dtype, device=g.device)
    ufuncs.add.at(result, (_row_numbers(g), take_along_axis(argsort(source), ranks, 1)), g)
    return result


def _compact(g: NDArray, mask: NDArray) -> NDArray:
    places, result = empty_output(g, dtype=INT64), zeros(mask.size, g.dtype, device=g.device)
    record(COMPACT, mask, None, places)
    scatter(numbered(result, places), g)
    return result.reshape(mask.shape)


def _weigh(g: NDArray, bins: NDArray) -> NDArray:
    """The rows are only ever summed, so they all have one cotangent."""
    return gather(slices_of(g[0], [0], [bins], wraps=False))


def _add_rows(g: NDArray, order: NDArray) -> NDArray:
    result = empty_output(g)
    scatter(slices_of(result, [0], [order.reshape(-1)]), g)
    return result


def _by_signal(g: NDArray, weights: NDArray, first: int, layout: Layout) -> NDArray:
    return convolve(g, weights.conj())[-first:][: layout.size]


def _by_weights(g: NDArray, signal: NDArray, first: int, layout: Layout) -> NDArray:
    beyond = g.size + layout.size - 1 + first - signal.size
    return correlate(pad(signal, (-first, beyond)), g).conj()


def _filtered(sections: NDArray, x: NDArray, first: NDArray | None, memory: int) -> NDArray:
    y, last = empty_output(x), None if first is None else empty_output(first)
    record(RECURSIVE_FILTER, sections.conj(), x, first, y, last, memory=memory)
    return y


def _by_filtered(g: NDArray, sections: NDArray, memory: int) -> NDArray:
    """The same filter, backwards in time."""
    return _filtered(sections, g[:, ::-1], None, memory)[:, ::-1]


def _by_first_state(g: NDArray, sections: NDArray, memory: int, layout: Layout) -> NDArray:
    """From what silence gives after each state that has a single one."""
    count, order = len(sections), sections.shape[2] - 1
    units = eye(count * order, dtype=g.dtype, device=g.device).reshape(count, 1, order, -1)
    silence = zeros((1, g.shape[1], count * order), g.dtype, device=g.device)
    found = _filtered(sections, silence, units, memory)[0].T @ g
    return found.reshape(len(g), count, order, -1).swapaxes(0, 1).reshape(layout.shape)


def _sparse_rows(indptr: NDArray, indices: NDArray) -> NDArray:
    return searchsorted(indptr, arange(indices.size, device=indices.device), "right") - 1


def _by_dense(
    g: NDArray, indptr: NDArray, indices: NDArray, data: NDArray, layout: Layout
) -> NDArray:
    result = zeros(layout.shape, g.dtype, device=g.device)
    ufuncs.add.at(result, indices, data.conj()[:, None] * g[_sparse_rows(indptr, indices)])
    return result


def _by_data(g: NDArray, indptr: NDArray, indices: NDArray, x: NDArray) -> NDArray:
    return (g[_sparse_rows(indptr, indices)] * x[indices].conj()).sum(1)


def _fft(g: NDArray, axes: Ints, inverse: bool, layout: Layout) -> NDArray:
    """The other direction, unscaled. For a real source, the missing half counts as zeros."""
    lengths = [layout.shape[axis] for axis in axes]
    return fft.fftn(g, lengths, axes) if inverse else fft.ifftn(g, lengths, axes, "forward")


def _fft_to_real(g: NDArray, axes: Ints) -> NDArray:
    """A term counts twice if it also stands for its mirror image."""
    spectrum, length = fft.rfftn(g, axes=axes), g.shape[axes[-1]]
    terms = arange(length // 2 + 1, device=g.device)[(..., *[None] * (g.ndim - 1 - axes[-1]))]
    return where((terms > 0) & (2 * terms < length), 2 * spectrum, spectrum)


# By operation, output and input. An output that is listed depends on no other input.
OPAQUE: dict[str, dict[str, dict[str, Rule]]] = {
    "add_rows": {"first": {"values": _add_rows}},
    "compact": {"target": {"values": _compact}},
    "fft": {"target": {"source": _fft}},
    "fft_to_real": {"target": {"source": _fft_to_real}},
    "recursive_filter": {"target": {"source": _by_filtered, "first": _by_first_state}},
    "scan": {"target": {"source": _scan}},
    "select": {"target": {"source": _select}},
    "sliding_sums": {"results": {"signal": _by_signal, "weights": _by_weights}},
    "sort": {"target": {"source": _sort}, "carried": {"payload": _sort}},
    "sparse_product": {"out": {"x": _by_dense, "data": _by_data}},
    "weigh": {"totals": {"weights": _weigh}},
}
