"""What every sparse matrix holds, how it is made, and its conversions."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

from ndarray._base.dtypes import DType
from ndarray._core.array import NDArray
from ndarray._core.devices import Device
from ndarray._core.transfers import as_operand
from ndarray._formats import require_version
from ndarray._ir.instructions import Backend
from ndarray._numpy.creation.arrays import zeros
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.sparse import _parts as parts
from ndarray.sparse._algebra import without_zeros
from ndarray.sparse._host import MATRIX_CLASSES, HasTwin
from ndarray.sparse._parts import Parts, Shape

VERSION = 1  # of the pickled form
FORMATS = "csr", "csc", "coo"


class Stored(HasTwin):
    """Every format holds compressed rows: CSC those of the transpose, and COO its own."""

    format: ClassVar[str]
    _kind: ClassVar[str]  # "array" or "matrix"
    _stored: Parts
    _CHANGING = "__setitem__", "resize", "setdiag"
    has_canonical_format = has_sorted_indices = True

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
        is_ours = isinstance(arg1, Stored) and device in (None, arg1.device)
        given, format, own = (arg1, arg1.format, None) if is_ours else _unpacked(arg1, self.format)
        if is_ours:
            made = arg1._stored.holding(parts.checked_values(arg1.data, dtype, device, copy))
        elif not isinstance(given, tuple):
            values = parts.checked_values(given, dtype, device, False)
            is_row = self._kind == "matrix" and values.ndim < 2
            made, format = parts.from_dense(values.reshape(1, -1) if is_row else values), "csr"
        else:
            data, size = parts.checked_values(given[0], dtype, device, copy), own or wanted
            if format == "coo":
                made = parts.from_coordinates(data, given[1], size)
            else:
                size = size[::-1] if size and format == "csc" else size
                made = parts.from_compressed(data, given[1], given[2], size)
        self._stored = made if (format == "csc") == self._by_columns else parts.transposed(made)
        if wanted not in (None, self.shape):
            raise ShapeError(f"the matrix has the shape {self.shape}, not {wanted}")

    def _twin(self) -> Any:
        return self.to_scipy()

    def _adopt(self, twin: Any) -> None:
        self._stored = type(self)(twin, device=self.device)._stored

    @property
    def _backend(self) -> Backend:
        return self._stored.data._storage.backend

    @property
    def _by_columns(self) -> bool:
        return self.format == "csc"

    @property
    def _parts(self) -> Parts:
        """By rows, whatever the format."""
        return parts.transposed(self._stored) if self._by_columns else self._stored

    @property
    def _transposed_parts(self) -> Parts:
        return self._stored if self._by_columns else parts.transposed(self._stored)

    def _storing(self, stored: Parts, format: str | None = None) -> Any:
        return matrix_storing(stored, format or self.format, self._kind)

    def _holding(self, data: NDArray) -> Self:
        return self._storing(self._stored.holding(parts.checked_values(data, None, None, False)))

    @property
    def data(self) -> NDArray:
        """The stored values."""
        return self._stored.data[...]

    @data.setter
    def data(self, values: Any) -> None:
        data = parts.checked_values(values, None, self.device, False)
        if data.shape != (self.nnz,):
            raise ShapeError(f"the matrix stores {self.nnz} values, not an array of {data.shape}")
        self._stored = self._stored.holding(data)

    @property
    def shape(self) -> Shape:
        """The numbers of rows and of columns."""
        return self._stored.shape[::-1] if self._by_columns else self._stored.shape

    @property
    def ndim(self) -> int:
        """The number of axes, which is always 2."""
        return 2

    @property
    def nnz(self) -> int:
        """The number of stored values."""
        return self._stored.data.size

    size = nnz

    @property
    def dtype(self) -> DType:
        """The type of the values."""
        return self._stored.data.dtype

    @property
    def device(self) -> Device:
        """Where the matrix is."""
        return self._stored.data.device

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """The matrix in a format. Those other than CSR, CSC and COO are SciPy's, on the host."""
        if format in (None, self.format):
            return self.copy() if copy else self
        if format not in FORMATS:
            return self._on_host("asformat", format)
        return MATRIX_CLASSES[f"{format}_{self._kind}"](self, copy=copy)

    def tocsr(self, copy: bool = False) -> Any:
        """The matrix in compressed rows."""
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        """The matrix in compressed columns."""
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = True) -> Any:
        """The matrix as coordinates."""
        return self.asformat("coo", copy and self.format != "coo")

    def toarray(self, order: str | None = None, out: Any = None) -> NDArray:
        """The dense matrix, on the same device."""
        if out is not None and (order or (out.shape, out.dtype) != (self.shape, self.dtype)):
            raise ShapeError(f"out must be {self.shape} of {self.dtype}, and excludes an order")
        stored = self._stored
        dense = zeros(stored.shape, self.dtype, device=self.device)
        dense[stored.rows, stored.indices] = stored.data
        dense = dense.T if self._by_columns else dense
        if out is None:
            return dense.astype(self.dtype, order or "K", copy=False)
        out[...] = dense
        return out

    todense = toarray

    def to_scipy(self) -> Any:
        """A copy on the host, in SciPy's class of the same name."""
        from scipy import sparse

        compressed = getattr(sparse, f"{'csc' if self._by_columns else 'csr'}_{self._kind}")
        arrays = tuple(each.to_numpy() for each in self._stored[:3])
        return compressed(arrays, self.shape).asformat(self.format)

    def copy(self) -> Self:
        """A matrix with values of its own."""
        return self._holding(self.data.copy())

    def astype(self, dtype: Any, casting: str = "unsafe", copy: bool = True) -> Self:
        """The matrix with its values converted."""
        return self._holding(self.data.astype(dtype, casting=casting, copy=copy))

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        """The transpose. That of CSR is CSC, and the reverse; these share their values."""
        if axes is not None and tuple(axes) != (1, 0):
            raise ArgumentError(f"the axes of a sparse transpose can only be (1, 0), not {axes}")
        if self.format == "coo":
            return self._storing(self._transposed_parts)
        turned = self._storing(self._stored, "csr" if self._by_columns else "csc")
        return turned.copy() if copy else turned

    @property
    def T(self) -> Any:
        """The transpose."""
        return self.transpose()

    def nonzero(self) -> tuple[NDArray, NDArray]:
        """The rows and the columns of the values that are not zero, in C order."""
        found = without_zeros(self._parts)
        return found.rows.astype(found.indices.dtype), found.indices.copy()

    def eliminate_zeros(self) -> None:
        """Stop storing the values that are zero."""
        self._stored = without_zeros(self._stored)

    def sum_duplicates(self) -> None:
        """Nothing to do: indices are always sorted, and no place is stored twice."""

    sort_indices = sum_duplicates

    def _dense_operand(self, value: Any) -> NDArray:
        return as_operand(value, self._backend)

    def __array__(self, *_: object, **__: object) -> Any:
        raise DTypeError("a sparse matrix is made dense only by toarray()")

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"<{name} of {self.shape} {self.dtype}, {self.nnz} stored, on {self.device}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return VERSION, *self._stored[:4]

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        require_version("matrix", saved[0], VERSION)
        self._stored = parts.from_compressed(*saved[1:])


def matrix_storing(stored: Parts, format: str, kind: str) -> Any:
    matrix: Any = object.__new__(MATRIX_CLASSES[f"{format}_{kind}"])
    matrix._stored = stored
    return matrix


def _unpacked(given: Any, format: str) -> tuple[Any, str, Shape | None]:
    """A constructor's argument as dense data or a tuple of arrays, with its format and shape.

    SciPy's own conversions trust a matrix's indices, so they are not used where we can check them.
    """
    if hasattr(given, "tocsr"):
        matrix = given if getattr(given, "format", None) in FORMATS else given.tocsr()
        shape = parts.as_matrix_shape(matrix.shape)
        if matrix.format == "coo":
            return (matrix.data, (matrix.row, matrix.col)), "coo", shape
        stored = slice(matrix.nnz)
        return (matrix.data[stored], matrix.indices[stored], matrix.indptr), matrix.format, shape
    if not isinstance(given, tuple):
        return given, format, None
    if all(isinstance(each, Integral) for each in given):
        return ([], ([], [])), "coo", parts.as_matrix_shape(given)
    if len(given) == 2 or (len(given) == 3 and format != "coo"):
        return given, "coo" if len(given) == 2 else format, None
    raise ArgumentError("give (data, (rows, columns)), or for CSR and CSC (data, indices, indptr)")
