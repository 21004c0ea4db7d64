"""Sparse products, by cuSPARSE."""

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
