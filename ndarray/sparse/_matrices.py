"""`csr_array`, and its products."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._core.array import NDArray
from ndarray._core.devices import Device
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.opaque import SPARSE_PRODUCT
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import zeros
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.sparse import _parts as parts

VERSION = 1  # of the pickled form


class csr_array:
    """A matrix in compressed sparse rows, with SciPy's constructors.

    It takes a dense matrix, a sparse one of ours or SciPy's, a shape, `(data, (rows, columns))` or
    `(data, indices, indptr)`. Indices are checked and sorted, and values in one place are summed.
    `data` can be written to; the index arrays cannot.
    """

    __array_ufunc__ = None  # so that `dense @ sparse` comes here

    def __init__(
        self,
        arg1: Any,
        shape: Any = None,
        dtype: Any = None,
        copy: bool = False,
        *,
        device: str | Device | None = None,
    ) -> None:
        wanted = None if shape is None else parts.as_matrix_shape(shape)
        own, given = None, arg1
        if hasattr(arg1, "tocsr"):
            matrix = arg1.tocsr()
            own = parts.as_matrix_shape(matrix.shape)
            given = matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz], matrix.indptr
        elif isinstance(arg1, tuple) and all(isinstance(each, Integral) for each in arg1):
            own, given = parts.as_matrix_shape(arg1), ([], ([], []))
        if not isinstance(given, tuple):
            self._parts = parts.from_dense(parts.checked_values(given, dtype, device, False))
        elif len(given) in (2, 3):
            build: Any = parts.from_coordinates if len(given) == 2 else parts.from_compressed
            data = parts.checked_values(given[0], dtype, device, copy)
            self._parts = build(data, *given[1:], own or wanted)
        else:
            raise ArgumentError("give (data, indices, indptr) or (data, (rows, columns))")
        if wanted not in (None, self.shape):
            raise ShapeError(f"the matrix has the shape {self.shape}, not {wanted}")

    @property
    def data(self) -> NDArray:
        """The stored values."""
        return self._parts.data[...]

    @property
    def indices(self) -> NDArray:
        """The column of each."""
        return self._parts.indices[...]

    @property
    def indptr(self) -> NDArray:
        """Where each row starts among them, and where the last ends."""
        return self._parts.indptr[...]

    @property
    def shape(self) -> tuple[int, int]:
        return self._parts.shape

    @property
    def ndim(self) -> int:
        return 2

    @property
    def nnz(self) -> int:
        """The number of stored values."""
        return self._parts.data.size

    @property
    def dtype(self) -> DType:
        return self._parts.data.dtype

    @property
    def device(self) -> Device:
        return self._parts.data.device

    @property
    def T(self) -> csr_array:
        """The transpose, as a new matrix. That costs a sort, so keep it if you need it again."""
        result = object.__new__(csr_array)
        result._parts = parts.transposed(self._parts)
        return result

    def tocsr(self) -> csr_array:
        """Itself."""
        return self

    def toarray(self) -> NDArray:
        """The dense matrix, on the same device."""
        dense = zeros(self.shape, self.dtype, device=self.device)
        dense[parts.rows_of(self.indptr, self.nnz), self.indices] = self.data
        return dense

    def to_scipy(self) -> Any:
        """A copy on the host, as a `scipy.sparse.csr_array`."""
        from scipy import sparse

        return sparse.csr_array(tuple(each.to_numpy() for each in self._parts[:3]), self.shape)

    def __matmul__(self, other: Any) -> NDArray:
        if hasattr(other, "tocsr"):
            raise DTypeError("one operand must be dense; use toarray()")
        x, (height, width) = as_operand(other, self.data._storage.backend), self.shape
        common_backend((self.data, x))
        if x.ndim not in (1, 2) or len(x) != width:
            raise ShapeError(f"a matrix of {self.shape} cannot multiply an array of {x.shape}")
        dtype, shape = dtypes.promote(self.dtype, x.dtype), (height, *x.shape[1:])
        if dtypes.kind(dtype) not in "fc" or not self.nnz * x.size:  # cuSPARSE has only floats
            out = zeros(shape, dtype, device=self.device)
            if self.nnz * x.size:
                terms = (x[self.indices].T * self.data).T
                ufuncs.add.at(out, parts.rows_of(self.indptr, self.nnz), terms)
            return out
        wide = dtypes.widened(dtype)
        data, x = (_aligned(each, wide) for each in (self.data, x.reshape(width, -1)))
        out = empty_output(x, (height, x.shape[1]))
        record(SPARSE_PRODUCT, *self._parts[2:0:-1], data, x, out)
        return out.reshape(shape).astype(dtype, copy=False)

    def __rmatmul__(self, other: Any) -> NDArray:
        x = as_operand(other, self.data._storage.backend)
        if x.ndim not in (1, 2) or x.shape[-1] != self.shape[0]:
            raise ShapeError(f"an array of {x.shape} cannot multiply a matrix of {self.shape}")
        return (self.T @ x.T).T

    def __array__(self, *_: object, **__: object) -> Any:
        raise DTypeError("a sparse matrix is made dense only by toarray()")

    def __repr__(self) -> str:
        return f"<csr_array of {self.shape} {self.dtype}, {self.nnz} stored, on {self.device}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return VERSION, *self._parts

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        if saved[0] != VERSION:
            raise ArgumentError(
                f"this matrix was pickled in version {saved[0]} of the format, and this release of "
                f"ndarray reads version {VERSION}; upgrade ndarray"
            )
        self._parts = parts.from_compressed(*saved[1:])


def _aligned(x: NDArray, dtype: DType) -> NDArray:
    return x.astype(dtype, "C", copy=bool(x._offset % 16))


def spmv(a: csr_array, x: Any, *, alpha: Any = 1, beta: Any = 0, y: Any = None) -> NDArray:
    """`alpha * a @ x + beta * y`, as a new array. With a `beta` of 0, `y` is not read."""
    if not isinstance(a, csr_array):
        raise DTypeError(f"spmv needs a csr_array, not {type(a).__name__}")
    product = a @ x
    scaled = product if type(alpha) is int and alpha == 1 else alpha * product
    if type(beta) is not NDArray and beta == 0:
        return scaled
    if y is None:
        raise ArgumentError("a beta other than 0 needs y")
    if (y := as_operand(y, product._storage.backend)).shape != product.shape:
        raise ShapeError(f"y has the shape {y.shape}, and the product {product.shape}")
    return scaled + beta * y
