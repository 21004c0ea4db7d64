"""Powers and chains of matrices, and the array API standard's stricter forms of other products."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from ndarray._base.layout import as_axis
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operands
from ndarray._numpy import shapes
from ndarray._numpy.products import matmul as products
from ndarray._numpy.ufuncs import deliver
from ndarray.errors import ArgumentError, DTypeError, LinAlgError, ShapeError
from ndarray.linalg._equations import inv
from ndarray.linalg._operands import identities, square_matrices


def matrix_power(a: Any, n: int) -> NDArray:
    """A square matrix multiplied by itself `n` times; for a negative `n`, its inverse is."""
    a = square_matrices(a, "matrix_power")
    if not hasattr(n, "__index__"):
        raise DTypeError(f"the exponent must be an integer, not {n!r}")
    n = operator.index(n)
    if not n:
        return identities(a, a.shape[-1], a.dtype)
    result = base = inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result
        if digit == "1":
            result = result @ base
    return result


def _cheapest_splits(lengths: Sequence[int]) -> dict[tuple[int, int], int]:
    """Where to split each run of a chain, whose matrix `i` is `lengths[i]` by `lengths[i + 1]`."""
    count = len(lengths) - 1
    costs, splits = {(i, i + 1): 0 for i in range(count)}, {}
    for span in range(2, count + 1):
        for start in range(count - span + 1):
            stop = start + span
            area = lengths[start] * lengths[stop]
            costs[start, stop], splits[start, stop] = min(
                (costs[start, at] + costs[at, stop] + area * lengths[at], at)
                for at in range(start + 1, stop)
            )
    return splits


def multi_dot(arrays: Any, *, out: Any = None) -> NDArray:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors."""
    chain = as_operands(arrays)
    if len(chain) < 2:
        raise ArgumentError(f"multi_dot needs at least two arrays, not {len(chain)}")
    if len(chain) == 2:
        return products.dot(chain[0], chain[1], out)
    first, *middle, last = chain
    if {first.ndim, last.ndim} - {1, 2} or any(x.ndim != 2 for x in middle):
        raise LinAlgError(f"multi_dot needs matrices, not shapes {[x.shape for x in chain]}")
    rows, columns = (len(first) if first.ndim == 2 else 1), (last.shape[1:] or (1,))[0]
    splits = _cheapest_splits([rows, *map(len, chain[1:]), columns])

    def product(start: int, stop: int) -> NDArray:
        if stop == start + 1:
            return chain[start]
        return product(start, splits[start, stop]) @ product(splits[start, stop], stop)

    result = product(0, len(chain))
    if out is None or result.ndim == 2:
        return deliver(result, out)
    # As in NumPy, `out` is a matrix even where the result is not.
    written = deliver(result.reshape(rows, columns), out)
    return written.reshape(result.shape)[()]


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> NDArray:
    """The cross products of vectors of three elements."""
    a, b = as_operands((x1, x2))
    if any(x.shape[as_axis(axis, x.ndim)] != 3 for x in (a, b)):
        raise ShapeError(f"cross needs 3 elements along axis {axis} of {a.shape} and {b.shape}")
    return products.cross(a, b, axis=axis)


def outer(x1: Any, x2: Any, /) -> NDArray:
    """The outer product of two vectors."""
    a, b = as_operands((x1, x2))
    if a.ndim != 1 or b.ndim != 1:
        raise ShapeError(f"outer needs two vectors, not shapes {a.shape} and {b.shape}")
    return products.outer(a, b)


def diagonal(x: Any, /, *, offset: int = 0) -> NDArray:
    """A read-only view of a diagonal of the last two axes."""
    return shapes.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> NDArray:
    """The sum along a diagonal of the last two axes."""
    return diagonal(x, offset=offset).sum(-1, dtype)


def matmul(x1: Any, x2: Any, /) -> NDArray:
    """The matrix product."""
    return products.matmul(x1, x2)


def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> NDArray:
    """Sums products over pairs of axes."""
    return products.tensordot(x1, x2, axes)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> NDArray:
    """The dot products along an axis, with `x1` conjugated."""
    return products.vecdot(x1, x2, axis=axis)
