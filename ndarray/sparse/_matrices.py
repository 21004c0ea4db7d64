"""The classes: three formats, each as an array and as a matrix."""

from __future__ import annotations

from typing import Any

from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.sparse._arithmetic import Matrix, is_sparse
from ndarray.sparse._host import MATRIX_CLASSES


class Compressed(Matrix):
    @property
    def indices(self) -> NDArray:
        """The column of each stored value, or in CSC its row."""
        return self._stored.indices[...]

    @property
    def indptr(self) -> NDArray:
        """Where each row, or in CSC each column, starts among them, and where the last ends."""
        return self._stored.indptr[...]


class Coordinates(Matrix):
    format = "coo"

    @property
    def row(self) -> NDArray:
        """The row of each stored value."""
        rows = self._stored.rows.astype(self._stored.indices.dtype)
        rows.flags.writeable = False
        return rows

    @property
    def col(self) -> NDArray:
        """The column of each."""
        return self._stored.indices[...]

    @property
    def coords(self) -> tuple[NDArray, NDArray]:
        """`row` and `col`."""
        return self.row, self.col


class csr_array(Compressed):
    """A sparse array in compressed rows, the format in which products with vectors are quickest.

    It takes a dense matrix, a sparse one of ours or SciPy's, a shape, `(data, (rows, columns))` or
    `(data, indices, indptr)`. Indices are checked and sorted, and values in one place are summed.
    `data` can be written to; the index arrays cannot.
    """

    format, _kind = "csr", "array"

    @property
    def T(self) -> csr_array:
        """The transpose, as a new array in compressed rows. `transpose()` gives SciPy's CSC."""
        return self._storing(self._transposed_parts)


class csc_array(Compressed):
    """A sparse array in compressed columns. It is made as a `csr_array` is."""

    format, _kind = "csc", "array"


class coo_array(Coordinates):
    """A sparse array as coordinates, which are in C order. Values in one place are summed."""

    _kind = "array"


class csr_matrix(Compressed):
    """As `csr_array`, but `*` and `**` are those of matrices."""

    format, _kind = "csr", "matrix"


class csc_matrix(Compressed):
    """As `csc_array`, but `*` and `**` are those of matrices."""

    format, _kind = "csc", "matrix"


class coo_matrix(Coordinates):
    """As `coo_array`, but `*` and `**` are those of matrices."""

    _kind = "matrix"


MATRIX_CLASSES.update(
    {
        each.__name__: each
        for each in (csr_array, csc_array, coo_array, csr_matrix, csc_matrix, coo_matrix)
    }
)


def issparse(x: Any) -> bool:
    """Whether it is a sparse array or matrix, on a device or of SciPy's."""
    return is_sparse(x)


def isspmatrix(x: Any) -> bool:
    """Whether it is a sparse matrix, and not an array."""
    return is_sparse(x) and any(each.__name__.endswith("_matrix") for each in type(x).__mro__)


def spmv(a: Matrix, x: Any, *, alpha: Any = 1, beta: Any = 0, y: Any = None) -> NDArray:
    """`alpha * a @ x + beta * y`, as a new array.

    Parameters
    ----------
    a : sparse array or matrix
        One of ours.
    x : array
        A dense vector or matrix.
    alpha, beta : number or 0-d array
        The factors.
    y : array, optional
        In the shape of the product. With a `beta` of 0 it is not read.

    Raises
    ------
    ShapeError
        If the shapes do not fit together.
    ArgumentError
        If `beta` is not 0 and there is no `y`.

    Examples
    --------
    >>> a = nd.sparse.csr_array([[2.0, 0.0], [0.0, 3.0]])
    >>> nd.sparse.spmv(a, [1.0, 1.0], beta=10, y=[1.0, 2.0]).tolist()
    [12.0, 23.0]
    """
    if not isinstance(a, Matrix):
        raise DTypeError(f"spmv needs a sparse matrix such as a csr_array, not {type(a).__name__}")
    product = a @ as_operand(x, a._backend)
    scaled = product if type(alpha) is int and alpha == 1 else alpha * product
    if type(beta) is not NDArray and beta == 0:
        return scaled
    if y is None:
        raise ArgumentError("a beta other than 0 needs y")
    if (y := as_operand(y, product._storage.backend)).shape != product.shape:
        raise ShapeError(f"y has the shape {y.shape}, and the product {product.shape}")
    return scaled + beta * y
