"""Products of CSR matrices by cuSPARSE, and solutions by cuSOLVER.

The context must be current, and in use by one thread.
"""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np

from ndarray._base.counters import counters
from ndarray.cuda._context import Context
from ndarray.cuda._nvidia.cusolver import DATA_TYPES, LETTERS, call, handle_for
from ndarray.cuda.memory._allocator import Allocator

INDEX_TYPES = {4: 2, 8: 3}  # by their bytes
AS_STORED, FROM_ZERO, BY_ROWS = 0, 0, 2
VECTOR_ALGORITHM, MATRIX_ALGORITHM = 3, 12  # CSR_ALG2 and CSR_ALG3, which add in a fixed order
BY_DISSECTION = 3  # the ordering that METIS finds, which gives meshes the least fill


class Csr(NamedTuple):
    """Sizes and addresses, in the library's order."""

    rows: int
    columns: int
    stored: int
    indptr: int
    indices: int
    data: int


def multiply(
    context: Context,
    pool: Allocator,
    matrix: Csr,
    index_bytes: int,
    dtype: np.dtype[Any],
    operands: tuple[int, int],
    width: int,
) -> None:
    """Write the product with the first operand to the second. Both have rows of `width`."""
    index, kind = INDEX_TYPES[index_bytes], DATA_TYPES[dtype.char]
    scales = np.array([1, 0], dtype)
    with contextlib.ExitStack() as stack:

        def described(name: str, family: str, *fields: int) -> int:
            descriptor: int = call("cusparse", f"create_{name}", *fields)
            stack.callback(call, "cusparse", f"destroy_{family}", descriptor)
            return descriptor

        a = described("csr", "sp_mat", *matrix, index, index, FROM_ZERO, kind)
        x, y = (
            described("dn_vec", "dn_vec", length, pointer, kind)
            if width == 1
            else described("dn_mat", "dn_mat", length, width, width, pointer, kind, BY_ROWS)
            for length, pointer in zip((matrix.columns, matrix.rows), operands, strict=True)
        )
        name, forms, algorithm = (
            ("sp_mv", [AS_STORED], VECTOR_ALGORITHM)
            if width == 1
            else ("sp_mm", [AS_STORED, AS_STORED], MATRIX_ALGORITHM)
        )
        one, zero = scales.ctypes.data, scales[1:].ctypes.data
        handle = handle_for(context, "cusparse", context.stream)
        arguments = handle, *forms, one, a, x, zero, y, kind, algorithm
        work = pool.allocate(call("cusparse", f"{name}_buffer_size", *arguments))
        call("cusparse", name, *arguments, work.pointer)
    counters.launches += 1


def solve(context: Context, matrix: Csr, dtype: np.dtype[Any], b: int, x: int) -> bool:
    """Write the solution to `x` by a sparse QR, and say whether there is one. This waits."""
    handle, first_zero = handle_for(context, "cusolverSp", context.stream), np.full(1, -1, np.int32)
    general = call("cusparse", "create_mat_descr")
    try:
        arrays = matrix.data, matrix.indptr, matrix.indices
        arguments = matrix.rows, matrix.stored, general, *arrays, b, 0, BY_DISSECTION, x
        call(
            "cusolverSp",
            f"{LETTERS[dtype.char]}csrlsvqr",
            handle,
            *arguments,
            first_zero.ctypes.data,
        )
    finally:
        call("cusparse", "destroy_mat_descr", general)
    counters.launches += 1
    return bool(first_zero[0] < 0)
