"""The operators, reductions and indexing that all sparse matrices share."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ndarray._base.layout import as_axis
from ndarray._core.array import NDArray
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, ones
from ndarray._numpy.shapes import broadcast_to
from ndarray.errors import IndexingError, ShapeError, UnsupportedError
from ndarray.sparse import _algebra as algebra
from ndarray.sparse._parts import Parts
from ndarray.sparse._storage import Stored, matrix_storing

Operator = Callable[[Any, Any], Any]


def is_sparse(x: Any) -> bool:
    """Whether it is a sparse matrix, ours or SciPy's."""
    return hasattr(type(x), "tocsr")


def is_scalar(x: Any) -> bool:
    return np.isscalar(x) or getattr(x, "shape", None) == ()


def _is_foreign(x: Any) -> bool:
    """Such as a linear operator, which may know what to do with a matrix."""
    return not (
        is_scalar(x) or is_sparse(x) or isinstance(x, list | tuple) or hasattr(x, "__array__")
    )


def _sparse_where_false(function: Operator, name: str) -> Operator:
    """A method for a function of two operands. Where it gives 0 for zeros, it is on the device."""

    def method(self: Matrix, other: Any) -> Any:
        if _is_foreign(other):
            return NotImplemented
        if not (is_sparse(other) or is_scalar(other)):
            return function(self.toarray(), other)
        if function(0, 0 if is_sparse(other) else other):
            return self._on_host(name, other)
        if is_sparse(other):
            return self._combined(function, other)
        return self._compressed(
            algebra.without_zeros(self._stored.holding(function(self.data, other)))
        )

    method.__name__, method.__doc__ = name, f"The elementwise `{function.__name__}`."
    return method


class Matrix(Stored):
    """A sparse array or matrix. They differ in `*` and `**`, and a matrix keeps two axes."""

    __array_ufunc__ = None  # so that `dense @ sparse` comes here
    __hash__ = object.__hash__

    def _compressed(self, stored: Parts) -> Any:
        return self._storing(stored, "csc" if self._by_columns else "csr")

    def _alike(self, other: Any) -> Parts:
        """Another sparse matrix, by rows or by columns as this one is."""
        return type(self)(other, device=None if isinstance(other, Stored) else self.device)._stored

    def _combined(self, function: Operator, other: Any) -> Any:
        return self._compressed(algebra.combined(function, self._stored, self._alike(other)))

    def _added(self, function: Operator, other: Any) -> Any:
        if _is_foreign(other):
            return NotImplemented
        if is_sparse(other):
            return self._combined(function, other)
        if not is_scalar(other):
            return function(self.toarray(), broadcast_to(self._dense_operand(other), self.shape))
        if other != 0:
            raise UnsupportedError("a scalar other than 0 cannot be added to a sparse matrix")
        return self._holding(function(self.data, self.dtype.type(0)))

    def __add__(self, other: Any) -> Any:
        return self._added(operator.add, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        are_flags = is_sparse(other) and self.dtype == other.dtype == bool
        return self._added(operator.xor if are_flags else operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return self._added(lambda mine, theirs: theirs - mine, other)

    def _scaled(self, function: Operator, name: str, other: Any) -> Any:
        """A function of the stored values, and of a scalar or a dense array's values there."""
        if is_scalar(other):
            return self._holding(function(self.data, other))
        shape = other.shape if is_sparse(other) else (other := self._dense_operand(other)).shape
        if (
            is_sparse(other)
            or len(shape) > 2
            or np.broadcast_shapes(shape, self.shape) != self.shape
        ):
            return self._on_host(name, other)
        own = self._parts
        values = function(own.data, broadcast_to(other, self.shape)[own.rows, own.indices])
        return self._storing(own.holding(values), "coo")

    def multiply(self, other: Any) -> Any:
        """The elementwise product."""
        if is_sparse(other) and other.shape == self.shape:
            return self._combined(operator.mul, other)
        return self._scaled(operator.mul, "multiply", other)

    def __mul__(self, other: Any) -> Any:
        if _is_foreign(other):
            return NotImplemented
        return self.multiply(other) if self._kind == "array" or is_scalar(other) else self @ other

    def __rmul__(self, other: Any) -> Any:
        return (
            self * other if self._kind == "array" or is_scalar(other) else self.__rmatmul__(other)
        )

    def __truediv__(self, other: Any) -> Any:
        return self._scaled(operator.truediv, "__truediv__", other)

    def __imul__(self, other: Any) -> Any:
        if not is_scalar(other):
            return NotImplemented
        self.data *= other
        return self

    def __itruediv__(self, other: Any) -> Any:
        if not is_scalar(other):
            return NotImplemented
        self.data /= other
        return self

    def power(self, n: Any, dtype: Any = None) -> Self:
        """The elementwise power."""
        if not is_scalar(n) or n == 0:
            raise UnsupportedError(
                f"the power of a sparse matrix must be a scalar other than 0, not {n!r}"
            )
        return self._holding(self.data.astype(dtype or self.dtype, copy=False) ** n)

    def __pow__(self, n: Any) -> Any:
        if self._kind == "array":
            return self.power(n)
        if not isinstance(n, int | np.integer) or n < 1 or self.shape[0] != self.shape[1]:
            return self._on_host("__pow__", n)
        if n == 1:
            return self.copy()
        half = self ** (n // 2)
        return half @ half @ self if n % 2 else half @ half

    def __matmul__(self, other: Any) -> Any:
        if type(other) is not NDArray:
            if _is_foreign(other):
                return NotImplemented
            if is_sparse(other):  # by columns, the transposes multiply in the other order
                pair = [self._stored, self._alike(other)][:: -1 if self._by_columns else 1]
                return self._compressed(algebra.sparse_product(*pair))
        return algebra.dense_product(self._parts, self._dense_operand(other))

    def __rmatmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return self._storing(self._alike(other)) @ self
        x = self._dense_operand(other)
        if x.ndim not in (1, 2) or x.shape[-1] != self.shape[0]:
            raise ShapeError(f"an array of {x.shape} cannot multiply a matrix of {self.shape}")
        return algebra.dense_product(self._transposed_parts, x.T).T

    def dot(self, other: Any) -> Any:
        """The matrix product, or that with a scalar."""
        return self * other if is_scalar(other) else self @ other

    __eq__ = _sparse_where_false(operator.eq, "__eq__")
    __ne__ = _sparse_where_false(operator.ne, "__ne__")
    __lt__ = _sparse_where_false(operator.lt, "__lt__")
    __le__ = _sparse_where_false(operator.le, "__le__")
    __gt__ = _sparse_where_false(operator.gt, "__gt__")
    __ge__ = _sparse_where_false(operator.ge, "__ge__")

    def maximum(self, other: Any) -> Any:
        """The elementwise maximum."""
        return (
            self._combined(ufuncs.maximum, other)
            if is_sparse(other)
            else self._on_host("maximum", other)
        )

    def minimum(self, other: Any) -> Any:
        """The elementwise minimum."""
        return (
            self._combined(ufuncs.minimum, other)
            if is_sparse(other)
            else self._on_host("minimum", other)
        )

    def __neg__(self) -> Self:
        return self._holding(-self.data)

    def __abs__(self) -> Self:
        return self._holding(abs(self.data))

    def conjugate(self, copy: bool = True) -> Self:
        """The complex conjugate."""
        if self.dtype.kind == "c":
            return self._holding(self.data.conj())
        return self.copy() if copy else self

    conj = conjugate

    @property
    def real(self) -> Self:
        """The real parts."""
        return self._holding(self.data.real)

    @property
    def imag(self) -> Self:
        """The imaginary parts."""
        return self._holding(self.data.imag.copy())

    def sum(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> NDArray:
        """The sum of all the values, or those along an axis."""
        if axis is None:
            total = self.data.sum(dtype=dtype)
        else:
            axis, wide = as_axis(axis, 2), np.zeros(0, self.dtype).sum(dtype=dtype).dtype
            lines = self._parts if axis else self._transposed_parts
            lines = lines.holding(lines.data.astype(wide, copy=False))
            total = algebra.dense_product(lines, ones(self.shape[axis], wide, device=self.device))
            total = total if self._kind == "array" else total[:, None] if axis else total[None]
        if out is None:
            return total
        if out.shape != total.shape:
            raise ShapeError(f"out has the shape {out.shape}, and the sum {total.shape}")
        out[...] = total
        return out

    def mean(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> NDArray:
        """The mean of all the elements, or those along an axis. Zeros count."""
        count = self.shape[0] * self.shape[1] if axis is None else self.shape[as_axis(axis, 2)]
        return (self / count).sum(axis, dtype, out)

    def count_nonzero(self, axis: int | None = None) -> NDArray:
        """The number of values that are not zero, in all or along an axis."""
        return matrix_storing(self._stored.holding(self.data != 0), self.format, "array").sum(axis)

    def diagonal(self, k: int = 0) -> NDArray:
        """The diagonal `k` places above the main one."""
        k, (height, width) = -k if self._by_columns else k, self._stored.shape
        rows = arange(max(-k, 0), min(height, width - k), device=self.device)
        return algebra.elements(self._stored, rows, rows + k)

    def trace(self, offset: int = 0) -> NDArray:
        """The sum of a diagonal."""
        return self.diagonal(offset).sum()

    def _chosen(self, key: Any, length: int) -> NDArray | range:
        """The valid numbers that an index of one axis stands for."""
        if isinstance(key, slice):
            return range(length)[key]
        numbers = self._dense_operand(key)
        if numbers.dtype.kind == "b" and numbers.shape == (length,):
            return numbers.nonzero()[0]
        if numbers.size and numbers.dtype.kind not in "iu":
            raise IndexingError(
                f"an axis of {length} cannot be indexed by {numbers.shape} of {numbers.dtype}"
            )
        if ((numbers < -length) | (numbers >= length)).any():
            raise IndexingError(f"an index is out of range for an axis of {length}")
        return numbers.astype(np.int64) % max(length, 1)

    def __getitem__(self, key: Any) -> Any:
        keys = (
            (*key, slice(None))[: max(len(key), 2)]
            if isinstance(key, tuple)
            else (key, slice(None))
        )
        is_mask = is_sparse(key) or (getattr(key, "ndim", 0) == 2 and key.dtype == bool)
        if len(keys) != 2 or is_mask or any(each is None or each is ... for each in keys):
            return self._on_host("__getitem__", key)
        chosen: list[Any] = list(map(self._chosen, keys, self.shape))
        order = slice(None, None, -1 if self._by_columns else 1)
        ranks = [None if isinstance(each, range) else each.ndim for each in chosen]
        if ranks in ([0, 0], [1, 1]):
            try:
                np.broadcast_shapes(*(each.shape for each in chosen))
            except ValueError:
                raise IndexingError("the numbers of row and of column indices differ") from None
            found = algebra.elements(self._stored, *chosen[order])
            return found[None] if found.ndim and self._kind == "matrix" else found[()]
        is_outer = (
            ranks[0] == 2
            and chosen[0].shape[1] == 1
            and ranks[1]
            and chosen[1].size == chosen[1].shape[-1]
        )
        if not is_outer and not set(ranks) <= (
            {None, 1} if self._kind == "array" else {None, 0, 1}
        ):
            return self._on_host("__getitem__", key)  # as for a sparse result with one axis
        flat = [each if isinstance(each, range) else each.ravel() for each in chosen]
        return self._storing(algebra.selected(self._stored, *flat[order]))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._on_host("__setitem__", key, value)
