"""The rules of reductions and matrix products. `space` has the axes of all the operands."""

from __future__ import annotations

import contextlib
import math

from ndarray._autodiff.rules.calling import Row, chain
from ndarray._autodiff.rules.elementwise import same
from ndarray._base.layout import Ints, Layout
from ndarray._base.settings import configure, settings
from ndarray._core.array import NDArray
from ndarray._ir.epilogues import Matmul
from ndarray._numpy import ufuncs
from ndarray._numpy.elementwise import where
from ndarray._numpy.math.cumulative import products_of_others
from ndarray._numpy.math.nan_reductions import nanmean
from ndarray._numpy.products.contraction import tensor_product
from ndarray._numpy.shapes import broadcast_to, moveaxis


def _shares(x: NDArray, extreme: NDArray, axes: Ints, space: Ints) -> NDArray:
    """The elements that equal an extreme share 1 between them."""
    is_chosen = broadcast_to(x == extreme, space)
    count = is_chosen.sum(axes, "float32" if x.itemsize < 8 else "float64", keepdims=True)
    return where(is_chosen, 1 / count, 0).astype(x.real.dtype, copy=False)


def _extreme(g: NDArray, x: NDArray, out: NDArray, axes: Ints, space: Ints) -> NDArray:
    return chain(_shares(x, out, axes, space), g)


def _product(g: NDArray, x: NDArray, axes: Ints, space: Ints) -> NDArray:
    ends = tuple(range(-len(axes), 0))
    lines = moveaxis(broadcast_to(x, space), axes, ends)
    others = products_of_others(lines.reshape(*lines.shape[: ends[0]], -1))
    return chain(g, moveaxis(others.reshape(lines.shape), ends, axes).conj())


def _log_sum_exp(g: NDArray, x: NDArray, out: NDArray, axes: Ints, space: Ints) -> NDArray:
    peak = x.max(axes, keepdims=True)
    return chain(g, ufuncs.exp(x - peak - out) - _shares(x, peak, axes, space))


def _nan_deviation(g: NDArray, x: NDArray, axes: Ints) -> NDArray:
    return where(x == x, chain(g, 2 * (x - nanmean(x, axes, keepdims=True))), 0)


def _contracted(g: NDArray, other: NDArray, own: Layout, space: Ints, operation: Matmul) -> NDArray:
    """The cotangent of one operand of a product, laid out as that operand is if it can be."""
    arrays, every = [g, other.conj()], range(len(space))
    kept = sorted((n for n in every if own.shape[n] > 1), key=lambda n: -abs(own.strides[n]))
    for side in 0, 1:  # an axis that only this side has is summed beforehand
        mine, theirs = arrays[side].shape, arrays[1 - side].shape
        if alone := tuple(n for n in every if n not in kept and mine[n] > 1 == theirs[n]):
            arrays[side] = arrays[side].sum(alone, keepdims=True)
    a, b = arrays
    if kept and a.shape[kept[-1]] > 1 == b.shape[kept[-1]]:
        a, b = b, a
    shared = [n for n in every if a.shape[n] > 1 < b.shape[n]]
    stacked, summed = [n for n in kept if n in shared], [n for n in shared if n not in kept]
    rows, columns = ([n for n in kept if x.shape[n] > 1 and n not in shared] for x in (a, b))
    a, b = (_with_axes(x, stacked + free + summed) for x, free in ((a, rows), (b, columns)))
    is_as_set = operation.tf32 == (settings().tf32 and g.dtype == "float32")
    with contextlib.nullcontext() if is_as_set else configure(tf32=operation.tf32):
        result = tensor_product(a, b, len(summed), len(stacked))
    order = stacked + rows + columns
    result = result.transpose(sorted(range(len(order)), key=order.__getitem__))
    result = result.reshape([space[n] if n in order else 1 for n in every])
    repeats = math.prod(
        space[n] for n in every if n not in kept and g.shape[n] == other.shape[n] == 1
    )
    return result if repeats == 1 else result * repeats


def _with_axes(x: NDArray, axes: list[int]) -> NDArray:
    """The view with only these axes, in this order. The others have length 1."""
    moved = x.transpose(axes + [n for n in range(x.ndim) if n not in axes])
    return moved.reshape(moved.shape[: len(axes)])


REDUCTIONS: dict[str, Row] = {
    "Deviation": (lambda g, x, axes: chain(g, 2 * (x - x.mean(axes, keepdims=True))),),
    "LogSumExp": (_log_sum_exp,),
    "Max": (_extreme,),
    "Min": (_extreme,),
    "NanDeviation": (_nan_deviation,),
    "Prod": (_product,),
    "Sum": (same,),
    "matmul": (
        lambda g, y, layout, space, operation: _contracted(g, y, layout, space, operation),
        lambda g, x, layout, space, operation: _contracted(g, x, layout, space, operation),
    ),
}
