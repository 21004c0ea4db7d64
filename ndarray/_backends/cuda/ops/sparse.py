"""Sparse sums and products, mostly by cuSPARSE, and solutions by cuSOLVER."""

from __future__ import annotations

from typing import Any

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template, scratch
from ndarray.cuda._nvidia import cusparse as _cusparse

ROW_PRODUCTS = Template("primitives/sparse", "RowProducts")
ADD_CARRIES = Template("primitives/sparse", "AddCarries")
MERGE_ROWS = Template("primitives/sparse", "MergeRows", threads=128)
STRETCH = 2048  # rows and values for each block
SHORT_ROW = 16  # values, on average; a thread adds up a row by itself


def multiply(
    launcher: Launcher, indptr: Dense, indices: Dense, data: Dense, x: Dense, out: Dense
) -> None:
    """A CSR matrix times the matrix `x`. Nothing is empty, and no place is stored twice."""
    if x.shape[1] == 1 and data.size <= SHORT_ROW * out.size:
        return _multiply_short_rows(launcher, indptr, indices, data, x, out)
    pointers = indptr.pointer, indices.pointer, data.pointer
    matrix = _cusparse.Csr(out.shape[0], x.shape[0], data.size, *pointers)
    types, operands = (indices.dtype.itemsize, data.dtype), (x.pointer, out.pointer)
    _cusparse.multiply(launcher.context, launcher.pool, matrix, *types, operands, x.shape[1])


def _multiply_short_rows(
    launcher: Launcher, indptr: Dense, indices: Dense, data: Dense, x: Dense, out: Dense
) -> None:
    blocks, types = -(-(out.size + data.size) // STRETCH), (out.type, indices.type)
    carries = scratch(launcher, (blocks,), out.dtype), scratch(launcher, (blocks,), indices.dtype)
    arrays = indptr, indices, data, x, out, *carries
    ROW_PRODUCTS.launch(launcher, (*types, STRETCH), blocks, *arrays, out.size, data.size)
    if blocks > 1:
        ADD_CARRIES.launch(
            launcher, types, -(-blocks // ADD_CARRIES.threads), out, *carries, blocks
        )


def merge(
    launcher: Launcher, indptr: Dense, *arrays: Dense | None, rows: int, longest: int
) -> None:
    """`a @ b`, where no row of `a` has over `longest` values. Each matrix is three arrays.

    Without the result's indices and values, its `indptr` gets the lengths of its rows.
    """
    data = arrays[-1]
    assert data
    ways, blocks = max(1 << (longest - 1).bit_length(), 4), -(-rows // MERGE_ROWS.threads)
    MERGE_ROWS.launch(launcher, (data.type, ways), blocks, indptr, *arrays, rows)


def count(launcher: Launcher, indptr: Dense, *operands: Dense, job: dict[str, Any]) -> None:
    """Begin `a @ b`, or `a + sign * b` if the job has a sign. Each operand is three arrays.

    This waits, and leaves the number of values in the job: 0 if the library cannot do it.
    """
    a, b = (
        _cusparse.Csr(rows, columns, data.size, starts.pointer, indices.pointer, data.pointer)
        for (rows, columns), (starts, indices, data) in zip(
            job["shapes"], (operands[:3], operands[3:]), strict=True
        )
    )
    given = launcher.context, launcher.pool, a, b, operands[2].dtype, indptr.pointer
    job["stored"], job["fill"] = (
        _cusparse.begin_sum(*given, job["sign"]) if job["sign"] else _cusparse.begin_product(*given)
    )


def fill(
    launcher: Launcher, indptr: Dense, indices: Dense, data: Dense, *_: Dense, job: dict[str, Any]
) -> None:
    """Finish what `count` began. The operands are given again only so that they stay in memory."""
    job["fill"](indices.pointer, data.pointer)


def solve(
    launcher: Launcher,
    indptr: Dense,
    indices: Dense,
    data: Dense,
    b: Dense,
    x: Dense,
    is_singular: Dense,
) -> None:
    """Fill each row of `x` with the solution for that of `b`. Indices have 32 bits."""
    context, n = launcher.context, b.shape[1]
    matrix = _cusparse.Csr(n, n, data.size, indptr.pointer, indices.pointer, data.pointer)
    rows = range(0, b.nbytes, n * b.dtype.itemsize)
    is_solved = all(
        _cusparse.solve(context, matrix, b.dtype, b.pointer + at, x.pointer + at) for at in rows
    )
    context.call("cuMemsetD8Async", is_singular.pointer, int(not is_solved), 1, context.stream)
