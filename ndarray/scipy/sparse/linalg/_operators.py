"""Linear operators: matrices that are known only by their products."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base.dtypes import FLOAT64, DType
from ndarray._core.array import NDArray
from ndarray._core.devices import backend_for
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.instructions import Backend
from ndarray._numpy.creation.arrays import zeros
from ndarray._numpy.joining import stack
from ndarray._numpy.shapes import atleast_2d
from ndarray.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from ndarray.scipy._fallback import device_version
from ndarray.sparse import csr_array, issparse
from ndarray.sparse._arithmetic import is_scalar
from ndarray.sparse._host import HasTwin, device_arrays
from ndarray.sparse._parts import Shape, as_matrix_shape

Product = Callable[[NDArray], Any]


class LinearOperator(HasTwin):
    """`LinearOperator(shape, matvec, rmatvec=None, matmat=None, dtype=None, rmatmat=None)`.

    The functions take and give arrays on the device. A subclass defines `_matvec` or `_matmat`
    instead, and for the adjoint `_rmatvec`, `_rmatmat` or `_adjoint`.

    It has two axes, and `matvec` takes one vector.
    """

    ndim = 2
    __array_ufunc__ = None
    _home: Backend | None = None

    def __new__(cls, *args: Any, **options: Any) -> Any:
        return super().__new__(_FromFunctions if cls is LinearOperator else cls)

    def __init__(self, dtype: Any, shape: Any) -> None:
        self.dtype: Any = None if dtype is None else np.dtype(dtype)
        self.shape: Shape = as_matrix_shape(shape)

    @property
    def _backend(self) -> Backend:
        return self._home or backend_for(None)

    @classmethod
    def _twin_class(cls) -> Any:
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator

    def _twin(self) -> Any:
        def through(product: Product) -> Callable[[np.ndarray], np.ndarray]:
            return lambda x: product(as_operand(x, self._backend)).to_numpy()

        products = map(through, (self.matvec, self.rmatvec, self.matmat))
        return self._twin_class()(self.shape, *products, self.dtype, through(self.rmatmat))

    def _defines(self, name: str) -> bool:
        return name in vars(self) or getattr(type(self), name) is not getattr(LinearOperator, name)

    def _matvec(self, x: NDArray) -> Any:
        if not self._defines("_matmat"):
            raise DTypeError(f"{type(self).__name__} must define _matvec or _matmat")
        return self._matmat(x.reshape(-1, 1))

    def _matmat(self, x: NDArray) -> Any:
        return stack([self.matvec(column) for column in x.T], 1)

    def _rmatvec(self, x: NDArray) -> Any:
        if self._defines("_adjoint"):
            return self._adjoint().matvec(x)
        if not self._defines("_rmatmat"):
            raise NotImplementedError("this operator has no rmatvec")
        return self._rmatmat(x.reshape(-1, 1))

    def _rmatmat(self, x: NDArray) -> Any:
        return stack([self.rmatvec(column) for column in x.T], 1)

    def _adjoint(self) -> LinearOperator:
        return self._derived(self.shape[::-1], self._adjoint_product, self._product)

    def _applied(self, function: Product, x: Any, shape: Shape, is_vector: bool) -> NDArray:
        x = as_operand(x, self._backend)
        if x.shape[:1] != shape[1:] or (
            x.shape[1:] not in ((), (1,)) if is_vector else x.ndim != 2
        ):
            raise ShapeError(f"an operator of {shape} cannot multiply an array of {x.shape}")
        return as_operand(function(x), x._storage.backend).reshape(shape[0], *x.shape[1:])

    def matvec(self, x: Any) -> NDArray:
        """The product with a vector, or with one column."""
        return self._applied(self._matvec, x, self.shape, True)

    def rmatvec(self, x: Any) -> NDArray:
        """The adjoint's product with a vector, or with one column."""
        return self._applied(self._rmatvec, x, self.shape[::-1], True)

    def matmat(self, X: Any) -> NDArray:
        """The product with a matrix."""
        return self._applied(self._matmat, X, self.shape, False)

    def rmatmat(self, X: Any) -> NDArray:
        """The adjoint's product with a matrix."""
        return self._applied(self._rmatmat, X, self.shape[::-1], False)

    def _product(self, x: NDArray) -> NDArray:
        return self.matvec(x) if x.shape[1:] in ((), (1,)) else self.matmat(x)

    def _adjoint_product(self, x: NDArray) -> NDArray:
        return self.rmatvec(x) if x.shape[1:] in ((), (1,)) else self.rmatmat(x)

    def _derived(
        self, shape: Shape, forward: Product, backward: Product, *dtypes: Any
    ) -> LinearOperator:
        dtype = np.result_type(*(each for each in (self.dtype, *dtypes, bool) if each is not None))
        return _of_products(shape, forward, backward, dtype, self._home)

    def adjoint(self) -> LinearOperator:
        """The conjugate transpose."""
        return self._adjoint()

    def transpose(self) -> LinearOperator:
        """The transpose."""
        return self._derived(
            self.shape[::-1],
            lambda x: self._adjoint_product(x.conj()).conj(),
            lambda x: self._product(x.conj()).conj(),
        )

    H, T = property(adjoint), property(transpose)

    def dot(self, x: Any) -> Any:
        """The product with an array; or with a scalar or another operator, as an operator."""
        if is_scalar(x):
            return self._derived(
                self.shape,
                lambda v: x * self._product(v),
                lambda v: x.conjugate() * self._adjoint_product(v),
                getattr(x, "dtype", x),
            )
        if not isinstance(x, LinearOperator):
            return self._product(as_operand(x, self._backend))
        if x.shape[0] != self.shape[1]:
            raise ShapeError(f"an operator of {self.shape} cannot multiply one of {x.shape}")
        return self._derived(
            (self.shape[0], x.shape[1]),
            lambda v: self._product(x._product(v)),
            lambda v: x._adjoint_product(self._adjoint_product(v)),
            x.dtype,
        )

    __call__ = __mul__ = __matmul__ = dot

    def __rmul__(self, x: Any) -> Any:
        return self.dot(x) if is_scalar(x) else self.T.dot(as_operand(x, self._backend).T).T

    __rmatmul__ = __rmul__

    def __truediv__(self, x: Any) -> LinearOperator:
        return self.dot(1 / x) if is_scalar(x) else NotImplemented

    def __neg__(self) -> LinearOperator:
        return self.dot(-1)

    def __add__(self, x: Any) -> LinearOperator:
        if not isinstance(x, LinearOperator):
            return NotImplemented
        if x.shape != self.shape:
            raise ShapeError(f"an operator of {x.shape} cannot be added to one of {self.shape}")
        return self._derived(
            self.shape,
            lambda v: self._product(v) + x._product(v),
            lambda v: self._adjoint_product(v) + x._adjoint_product(v),
            x.dtype,
        )

    def __sub__(self, x: Any) -> LinearOperator:
        return self + -x

    def __pow__(self, n: int) -> LinearOperator:
        if self.shape[0] != self.shape[1] or not isinstance(n, int | np.integer) or n < 0:
            raise ArgumentError(f"an operator of {self.shape} has no power {n!r}")

        def repeated(product: Product) -> Product:
            return lambda x: functools.reduce(lambda y, _: product(y), range(n), x.copy())

        return self._derived(self.shape, repeated(self._product), repeated(self._adjoint_product))

    def __repr__(self) -> str:
        return f"<LinearOperator of {self.shape} {self.dtype}>"


class _FromFunctions(LinearOperator):
    """It pickles as the call that made it, which is of `aslinearoperator` if it has a matrix."""

    _matrix: Any = None

    def __init__(
        self,
        shape: Any,
        matvec: Product | None,
        rmatvec: Product | None = None,
        matmat: Product | None = None,
        dtype: Any = None,
        rmatmat: Product | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        given = {"_matvec": matvec, "_rmatvec": rmatvec, "_matmat": matmat, "_rmatmat": rmatmat}
        vars(self).update({name: each for name, each in given.items() if each is not None})
        if dtype is None:
            self.dtype = self.matvec(zeros(self.shape[1], np.int8)).dtype

    def __reduce__(self) -> tuple[Any, ...]:
        added = {name: x for name, x in vars(self).items() if name[0] != "_"}
        if self._matrix is not None:
            return aslinearoperator, (self._matrix,), added
        *functions, rmatmat = map(vars(self).get, ("_matvec", "_rmatvec", "_matmat", "_rmatmat"))
        return LinearOperator, (self.shape, *functions, self.dtype, rmatmat), added


def _of_products(
    shape: Shape, forward: Product, backward: Product, dtype: DType, home: Backend | None
) -> _FromFunctions:
    """From functions that take vectors and matrices alike."""
    made = _FromFunctions(shape, forward, backward, forward, dtype, backward)
    made._home = home
    return made


def _as_operator(a: Any, backend: Backend, is_constant: bool) -> LinearOperator:
    """A matrix that `is_constant` is put in compressed rows once, and so is its adjoint."""
    if isinstance(a, LinearOperator):
        return a
    if any(each.__module__.startswith("scipy.sparse.linalg") for each in type(a).__mro__):
        raise UnsupportedError("an operator of SciPy's")
    if hasattr(type(a), "matvec") or "matvec" in getattr(a, "__dict__", ()):
        return _FromFunctions(
            a.shape, a.matvec, getattr(a, "rmatvec", None), dtype=getattr(a, "dtype", None)
        )
    if not issparse(a):
        a = atleast_2d(as_operand(a, backend))
    elif is_constant or not isinstance(a, HasTwin):
        a = csr_array(a, device=None if isinstance(a, HasTwin) else backend.name)
    transpose: Callable[[], Any] = functools.partial(getattr, a, "T")
    transpose = functools.cache(transpose) if is_constant else transpose
    made = _of_products(
        a.shape,
        lambda x: a @ x,
        lambda x: (transpose() @ x.conj()).conj(),
        a.dtype,
        backend,
    )
    made._matrix = a
    return made


@device_version
def aslinearoperator(A: Any) -> LinearOperator:
    """A dense or sparse matrix, or an object with `shape` and `matvec`, as an operator."""
    return _as_operator(A, common_backend(device_arrays(A)), is_constant=False)


def for_solver(a: Any, *others: Any) -> tuple[LinearOperator, Backend]:
    """The operator of a solver, and the back end of its arguments."""
    homeless = [
        each for each in (a, *others) if isinstance(each, LinearOperator) and not each._home
    ]
    placed = [each for each in (a, *others) if not any(each is other for other in homeless)]
    backend = common_backend(device_arrays(placed))
    return _as_operator(a, backend, is_constant=True), backend


def working_dtype(*dtypes: Any) -> DType:
    """That of a solver's vectors."""
    dtype = np.result_type(*(each for each in (*dtypes, bool) if each is not None))
    return dtype if dtype.char in "fdFD" else FLOAT64


def as_vector(x: Any, length: int, backend: Backend, name: str) -> NDArray:
    if (x := as_operand(x, backend)).shape not in ((length,), (length, 1)):
        raise ShapeError(
            f"{name} must be a vector of {length} elements, and its shape is {x.shape}"
        )
    return x.reshape(length)
