"""einsum: views for diagonals and transposes, and then products of two operands at a time."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ndarray._base import dtypes
from ndarray._base.layout import Ints, as_ints, axis_order, layout_of
from ndarray._core.array import SCALAR, NDArray, view_of
from ndarray._core.dispatch import routine
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operands
from ndarray._numpy import shapes
from ndarray._numpy.math import reductions as statistics
from ndarray._numpy.products.contraction import summed_products, tensor_product
from ndarray._numpy.products.contraction_order import (
    MAX_SEARCHED,
    MAX_SEARCHED_ON_REQUEST,
    Step,
    Strategy,
    steps_for,
)
from ndarray._numpy.products.subscripts import Equation, parse, split_arguments
from ndarray._numpy.ufuncs import as_output, deliver
from ndarray.errors import ArgumentError, DTypeError, ShapeError

MAX_FUSED_PRODUCT = 256  # multiplications for each pair of matrices; a library's tiles are larger
_SEARCHED = {"greedy": MAX_SEARCHED, "optimal": MAX_SEARCHED_ON_REQUEST}


class _Term(NamedTuple):
    """An array with a label for each axis."""

    array: NDArray
    labels: str

    def arranged(self, labels: str) -> NDArray:
        """The view with these axes: a diagonal for a repeated label, length 1 for a missing one."""
        x = self.array
        if labels == self.labels:
            return x
        lengths, strides = dict.fromkeys(labels, 1), dict.fromkeys(labels, 0)
        for label, length, stride in zip(self.labels, x.shape, x.strides, strict=True):
            if label in lengths:
                lengths[label], strides[label] = length, strides[label] + stride
        return view_of(x, layout_of(tuple(lengths.values()), tuple(strides.values()), x.dtype))

    def among(self, wanted: Collection[str]) -> str:
        """Those of its labels that are wanted, outermost in memory first."""
        strides = dict(zip(self.labels, self.array.strides, strict=True))
        return "".join(sorted((n for n in strides if n in wanted), key=lambda n: -abs(strides[n])))

    def summed(self, kept: Collection[str]) -> _Term:
        """The sum over all other labels. Narrow floats are not rounded."""
        axes = tuple([axis for axis, label in enumerate(self.labels) if label not in kept])
        if not axes:
            return self
        total = statistics.sum(self.array, axes, dtypes.widened(self.array.dtype))
        return _Term(total, "".join([label for label in self.labels if label in kept]))


def _product(a: _Term, b: _Term, kept: frozenset[str], lengths: dict[str, int]) -> _Term:
    a, b = a.summed(kept.union(b.labels)), b.summed(kept.union(a.labels))
    left, right, larger = set(a.labels), set(b.labels), a if a.array.size >= b.array.size else b
    batch, inner = larger.among(left & right & kept), larger.among(left & right - kept)
    rows, columns = a.among(left - right), b.among(right - left)
    labels = batch + rows + columns
    work = math.prod([lengths[label] for label in rows + columns + inner])
    if rows and columns and inner and work > MAX_FUSED_PRODUCT:
        x, y = a.arranged(batch + rows + inner), b.arranged(batch + columns + inner)
        return _Term(tensor_product(x, y, len(inner), len(batch)), labels)
    # If the larger operand has every label, it is read as it stands, so that pending work fuses.
    every = larger.labels if left | right == set(larger.labels) else batch + rows + inner + columns
    axes = tuple(map(every.index, inner))
    total = summed_products(a.arranged(every), b.arranged(every), axes)
    return _Term(total, "".join([label for label in every if label in kept]))


def _moving(labels: str, shape: Ints) -> str:
    """The distinct labels, without those of length 1, which broadcast."""
    return "".join({label: None for label, n in zip(labels, shape, strict=True) if n != 1})


def _strategy(optimize: Any) -> Strategy:
    if optimize is None or isinstance(optimize, bool):
        return Strategy()
    match (optimize, math.inf) if isinstance(optimize, str) else optimize:
        case ["einsum_path", *path]:
            return Strategy(tuple([as_ints(step, "a step of the path") for step in path]))
        case [str(name), int(limit) | float(limit)]:
            if name not in _SEARCHED:
                raise ArgumentError(f"optimize must be 'greedy' or 'optimal', not {name!r}")
            return Strategy(None, _SEARCHED[name], limit)
    raise DTypeError(f"optimize must be a bool, a name, (name, limit) or a path, not {optimize!r}")


def _steps(equation: Equation, inputs: Sequence[str], how: Strategy) -> tuple[Step, ...]:
    sets, output = tuple(map(frozenset, inputs)), frozenset(equation.output)
    return steps_for(sets, output, tuple(equation.lengths.items()), how)


@routine
@traced
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str | None = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> NDArray:
    """Sums of products over labelled axes, as in `einsum("ij,jk->ik", a, b)`.

    The operands are multiplied in a good order even without `optimize`.
    """
    subscripts, given = split_arguments(operands)
    arrays, out, how = as_operands(given), as_output(out), _strategy(optimize)
    equation = parse(subscripts, tuple([x.shape for x in arrays]), optimize is not False)
    inputs, output, lengths = equation
    letter = "K" if order is None else str(order).upper()
    axis_order(letter, 0, arrays[0]._layout)  # for its error
    if len(arrays) == 1 and out is None and len(output) == len(lengths):
        return _Term(arrays[0], inputs[0]).arranged(output)[()]

    if letter == "A":
        letter = "F" if all(x.flags.f_contiguous for x in arrays) else "C"
    present = [x.dtype for x in (*arrays, out) if x is not None]
    dtype = dtypes.promote(*present) if dtype is None else dtypes.as_dtype(dtype)
    dtypes.require_arithmetic(dtype, "einsum")
    for x in arrays:
        dtypes.require_cast(x.dtype, dtype, casting, "an operand of einsum")
    # Without `optimize` NumPy has no intermediate results, so ours must not overflow or round.
    working = dtypes.widened(dtype) if len(arrays) > 2 and not optimize else dtype
    terms = []
    for x, labels in zip(arrays, inputs, strict=True):
        moving = _moving(labels, x.shape)
        x = _Term(x, labels).arranged(moving).astype(dtype, copy=False)
        terms.append(_Term(x.astype(working, copy=False), moving))
    for (i, j), kept, _, _ in _steps(equation, [term.labels for term in terms], how):
        terms.append(_product(terms.pop(i), terms.pop(j - 1), kept, lengths))
    result = terms.pop().summed(output).arranged(output)
    is_view = result._storage is arrays[0]._storage
    result = result.astype(dtype, letter, copy=is_view)
    if out is None:
        result._flags = 0 if output else SCALAR
        return result
    if out.ndim != result.ndim:
        raise ShapeError(f"the output has shape {out.shape}, but the result has {result.shape}")
    return deliver(shapes.broadcast_to(result, out.shape), out, casting)


@routine
def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """The order in which `einsum` would multiply, as a value for `optimize`, and a report on it."""
    subscripts, given = split_arguments(operands)
    sizes, how = tuple(map(shapes.shape, given)), _strategy(optimize)
    inputs, output, lengths = equation = parse(subscripts, sizes, True)
    terms = list(map(_moving, inputs, sizes))
    steps = _steps(equation, terms, how)
    at_once = math.prod(lengths.values()) * len(steps)
    lines = [
        f"Contraction: {','.join(inputs)}->{output}",
        f"Multiplications in one loop: {at_once:,}",
        f"Multiplications in this order: {sum(step.multiplications for step in steps):,}",
        f"{'multiplications':>20}{'elements':>16}  step",
    ]
    for (i, j), kept, multiplications, size in steps:
        a, b = terms.pop(i), terms.pop(j - 1)
        terms.append("".join(n for n in dict.fromkeys(a + b if terms else output) if n in kept))
        lines.append(f"{multiplications:20,}{size:16,}  {a},{b}->{terms[-1]}")
    pairs: list[Any] = [step.positions for step in steps if optimize]
    path = how.path or pairs or [tuple(range(len(given)))]
    return ["einsum_path", *path], "\n".join(lines)
