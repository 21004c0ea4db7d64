"""Matrices made from diagonals and from other matrices. Where SciPy's is DIA, ours is CSR."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ndarray._base.dtypes import FLOAT64, INT64
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand, as_operands, common_backend
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.joining import concatenate
from ndarray._numpy.shapes import atleast_2d, broadcast_to
from ndarray.errors import ArgumentError, ShapeError
from ndarray.sparse._algebra import combined, kept, without_zeros
from ndarray.sparse._arithmetic import is_sparse
from ndarray.sparse._host import device_arrays
from ndarray.sparse._matrices import csr_array, isspmatrix
from ndarray.sparse._parts import Parts, Shape, as_matrix_shape, checked_values, from_valid
from ndarray.sparse._storage import Stored, matrix_storing

Triple = tuple[NDArray, NDArray, NDArray]  # values, rows and columns
INEXACT = "float or complex"  # the default dtype of diagonals


def _finished(parts: Parts, format: str, kind: str) -> Any:
    return matrix_storing(parts, "csr", kind).asformat(format)


def _assembled(triples: Iterable[Triple], shape: Shape, dtype: Any) -> Parts:
    data, rows, columns = map(concatenate, zip(*triples, strict=True))
    return from_valid(checked_values(data, dtype, None, False), rows, columns, shape)


def _by_rows(matrices: Sequence[Any]) -> list[Parts]:
    """Sparse or dense matrices, on one device."""
    backend = common_backend(device_arrays(list(matrices)))
    given = (x if is_sparse(x) else atleast_2d(as_operand(x, backend)) for x in matrices)
    return [
        x._parts if isinstance(x, Stored) else csr_array(x, device=backend.name)._parts
        for x in given
    ]


def _kind(matrices: Iterable[Any]) -> str:
    return "array" if any(is_sparse(x) and not isspmatrix(x) for x in matrices) else "matrix"


def _as_offsets(offsets: Any) -> list[int]:
    found = [operator.index(k) for k in (offsets if np.ndim(offsets) else [offsets])]
    if not 0 < len(found) == len(set(found)):
        raise ArgumentError(f"there must be offsets, and none twice, unlike {found}")
    return found


def _rows_of_diagonal(k: int, shape: Shape, like: NDArray) -> NDArray:
    return arange(max(-k, 0), min(shape[0], shape[1] - k), device=like.device)


def _from_diagonals(diagonals: Any, offsets: Any, shape: Any, dtype: Any) -> Parts:
    is_lone = not np.ndim(offsets)
    lines, offsets = as_operands([diagonals] if is_lone else diagonals), _as_offsets(offsets)
    if len(lines) != len(offsets) or any(line.ndim > 1 for line in lines):
        raise ShapeError(
            f"each of the {len(offsets)} offsets needs one diagonal, which is a vector or a scalar"
        )
    shape = as_matrix_shape([lines[0].size + abs(offsets[0])] * 2 if shape is None else shape)
    triples = []
    for line, k in zip(lines, offsets, strict=True):
        rows = _rows_of_diagonal(k, shape, line)
        if not -shape[0] <= k <= shape[1] or 1 != line.size < len(rows):
            raise ShapeError(
                f"a diagonal of {line.size} at the offset {k} does not suit the shape {shape}"
            )
        triples.append((broadcast_to(line.ravel()[: len(rows)], rows.shape), rows, rows + k))
    if dtype is INEXACT:
        dtype = np.result_type(*(FLOAT64 if x.dtype.kind in "biu" else x.dtype for x in lines))
    return without_zeros(_assembled(triples, shape, dtype))


def diags_array(
    diagonals: Any,
    /,
    *,
    offsets: Any = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: Any = INEXACT,
) -> Any:
    """A sparse array with these diagonals. Unless a `dtype` is given, integers become floats.

    Unless a `format` is given it is CSR, and not DIA as in SciPy.
    """
    return _finished(_from_diagonals(diagonals, offsets, shape, dtype), format or "csr", "array")


def diags(
    diagonals: Any,
    offsets: Any = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: Any = INEXACT,
) -> Any:
    """As `diags_array`, but a matrix."""
    return _finished(_from_diagonals(diagonals, offsets, shape, dtype), format or "csr", "matrix")


def spdiags(
    data: Any, diags: Any, m: Any = None, n: int | None = None, format: str | None = None
) -> Any:
    """A sparse matrix that has `data[i, j]` in column `j` of the diagonal `diags[i]`.

    Unless a `format` is given it is CSR, and not DIA as in SciPy.
    """
    lines, offsets = atleast_2d(as_operand(data)), _as_offsets(diags)
    if lines.ndim != 2 or len(lines) != len(offsets):
        raise ShapeError(f"{len(offsets)} offsets do not suit data of the shape {lines.shape}")
    shape = as_matrix_shape([lines.shape[1]] * 2 if m is None else m if n is None else (m, n))
    triples = []
    for line, k in zip(lines, offsets, strict=True):
        rows = _rows_of_diagonal(k, (shape[0], min(shape[1], len(line))), line)
        triples.append((line[max(k, 0) :][: len(rows)], rows, rows + k))
    return _finished(without_zeros(_assembled(triples, shape, None)), format or "csr", "matrix")


def _ones(m: int, n: int | None, k: int, dtype: Any) -> Parts:
    shape = as_matrix_shape((m, m if n is None else n))
    return _from_diagonals(1, min(max(k, -shape[0]), shape[1]), shape, dtype)


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: Any = float, format: str | None = None
) -> Any:
    """A sparse array with ones on the diagonal `k`.

    Unless a `format` is given it is CSR, and not DIA as in SciPy.
    """
    return _finished(_ones(m, n, k, dtype), format or "csr", "array")


def eye(
    m: int, n: int | None = None, k: int = 0, dtype: Any = float, format: str | None = None
) -> Any:
    """As `eye_array`, but a matrix."""
    return _finished(_ones(m, n, k, dtype), format or "csr", "matrix")


def identity(n: int, dtype: Any = "d", format: str | None = None) -> Any:
    """The sparse identity matrix."""
    return eye(n, n, 0, dtype, format)


def _kron(a: Parts, b: Parts) -> Parts:
    (height, width), shape = b.shape, as_matrix_shape(tuple(map(operator.mul, a.shape, b.shape)))
    rows, columns = (
        a.rows[:, None] * height + b.rows,
        a.indices.astype(INT64)[:, None] * width + b.indices,
    )
    return from_valid((a.data[:, None] * b.data).ravel(), rows.ravel(), columns.ravel(), shape)


def kron(A: Any, B: Any, format: str | None = None) -> Any:
    """The Kronecker product.

    Unlike SciPy's, it is never BSR unless that `format` is given.
    """
    return _finished(_kron(*_by_rows([A, B])), format or "coo", _kind([A, B]))


def kronsum(A: Any, B: Any, format: str | None = None) -> Any:
    """`kron(I, A) + kron(B, I)`, for square matrices."""
    a, b = _by_rows([A, B])
    if a.shape[0] != a.shape[1] or b.shape[0] != b.shape[1]:
        raise ShapeError(f"kronsum needs square matrices, not {a.shape} and {b.shape}")
    with a.data.device:
        left, right = _kron(_ones(*b.shape, 0, bool), a), _kron(b, _ones(*a.shape, 0, bool))
    return _finished(combined(operator.add, left, right), format or "csr", _kind([A, B]))


def _joined(
    blocks: dict[tuple[int, int], Any], format: str | None, dtype: Any, kind: str | None = None
) -> Any:
    """The matrix that has these blocks in the cells of a grid."""
    if not blocks:
        raise ArgumentError("there must be at least one block")
    placed = dict(zip(blocks, _by_rows(list(blocks.values())), strict=True))
    lengths: tuple[dict[int, int], ...] = {}, {}
    for cell, block in placed.items():
        for known, at, length in zip(lengths, cell, block.shape, strict=True):
            if known.setdefault(at, length) != length:
                raise ShapeError(
                    f"the block at {cell} is {block.shape}, in line with a length of {known[at]}"
                )
    tops, lefts = (
        [0, *itertools.accumulate(known.get(at, 0) for at in range(max(known) + 1))]
        for known in lengths
    )
    triples = (
        (x.data, x.rows + tops[i], x.indices.astype(INT64) + lefts[j])
        for (i, j), x in placed.items()
    )
    formats = {getattr(each, "format", "coo") for each in blocks.values()}
    is_full = len(blocks) == (len(tops) - 1) * (len(lefts) - 1)
    usual = formats.pop() if is_full and formats in ({"csr"}, {"csc"}) else "coo"
    return _finished(
        _assembled(triples, (tops[-1], lefts[-1]), dtype),
        format or usual,
        kind or _kind(blocks.values()),
    )


def _cells(blocks: Any) -> dict[tuple[int, int], Any]:
    if (
        any(is_sparse(row) or not np.iterable(row) for row in blocks)
        or len(set(map(len, blocks))) > 1
    ):
        raise ShapeError("the blocks must be a list of rows, each a list of the same length")
    return {(i, j): x for i, row in enumerate(blocks) for j, x in enumerate(row) if x is not None}


def block_array(blocks: Any, *, format: str | None = None, dtype: Any = None) -> Any:
    """A sparse array from rows of blocks, in which None stands for zeros."""
    return _joined(_cells(blocks), format, dtype, "array")


def bmat(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """As `block_array`, but a matrix unless a block is a sparse array."""
    return _joined(_cells(blocks), format, dtype)


def hstack(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """The matrices side by side."""
    return bmat([list(blocks)], format, dtype)


def vstack(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """The matrices one below another."""
    return bmat([[each] for each in blocks], format, dtype)


def block_diag(mats: Any, format: str | None = None, dtype: Any = None) -> Any:
    """The matrices along a diagonal."""
    return _joined({(n, n): each for n, each in enumerate(mats)}, format or "coo", dtype)


def tril(A: Any, k: int = 0, format: str | None = None) -> Any:
    """The values on and below the diagonal `k`."""
    (a,) = _by_rows([A])
    return _finished(kept(a, a.indices - a.rows <= k), format or "coo", _kind([A]))


def triu(A: Any, k: int = 0, format: str | None = None) -> Any:
    """The values on and above the diagonal `k`."""
    (a,) = _by_rows([A])
    return _finished(kept(a, a.indices - a.rows >= k), format or "coo", _kind([A]))
