"""Sparse products by cuSPARSE, and solutions by cuSOLVER."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense
from ndarray.cuda._nvidia import cusparse as _cusparse


def multiply(
    launcher: Launcher, indptr: Dense, indices: Dense, data: Dense, x: Dense, out: Dense
) -> None:
    """A CSR matrix times the matrix `x`. Nothing is empty, and no place is stored twice."""
    pointers = indptr.pointer, indices.pointer, data.pointer
    matrix = _cusparse.Csr(out.shape[0], x.shape[0], data.size, *pointers)
    types, operands = (indices.dtype.itemsize, data.dtype), (x.pointer, out.pointer)
    _cusparse.multiply(launcher.context, launcher.pool, matrix, *types, operands, x.shape[1])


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
