"""Sums and products of CSR matrices by cuSPARSE, and solutions by cuSOLVER.

The context must be current, and in use by one thread.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ndarray._base.counters import counters
from ndarray._base.lifetimes import when_freed
from ndarray.cuda import _bindings
from ndarray.cuda._context import Context
from ndarray.cuda._nvidia.cusolver import DATA_TYPES, LETTERS, call, handle_for
from ndarray.cuda.memory._allocator import Allocator
from ndarray.errors import CudaError

INDEX_TYPES = {4: 2, 8: 3}  # by their bytes
AS_STORED, FROM_ZERO, BY_ROWS = 0, 0, 2
VECTOR_ALGORITHM, MATRIX_ALGORITHM = 3, 12  # CSR_ALG2 and CSR_ALG3, which add in a fixed order
PRODUCT_ALGORITHM = 0  # SpGEMM's default, which sorts each row and repeats bit for bit
INSUFFICIENT_RESOURCES = 11
BY_DISSECTION = 3  # the ordering that METIS finds, which gives meshes the least fill


class Csr(NamedTuple):
    """Sizes and addresses, in the library's order."""

    rows: int
    columns: int
    stored: int
    indptr: int
    indices: int
    data: int


# Takes the addresses of a result's indices and values. Until it is dropped it holds the workspaces.
Fill = Callable[[int, int], None]


@functools.cache
def _scale(value: int, dtype: np.dtype[Any]) -> tuple[int, object]:
    """The address of a factor on the host, and what keeps it there."""
    kept = np.full(1, value, dtype)
    return kept.ctypes.data, kept


@functools.cache
def _general() -> int:
    """The older routines' descriptor of a general matrix whose indices start from zero."""
    return call("cusparse", "create_mat_descr")


def _described(stack: contextlib.ExitStack, name: str, family: str, *fields: int) -> int:
    descriptor: int = call("cusparse", f"create_{name}", *fields)
    stack.callback(call, "cusparse", f"destroy_{family}", descriptor)
    return descriptor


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
    with contextlib.ExitStack() as stack:
        described = functools.partial(_described, stack)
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
        one, zero = _scale(1, dtype)[0], _scale(0, dtype)[0]
        handle = handle_for(context, "cusparse", context.stream)
        arguments = handle, *forms, one, a, x, zero, y, kind, algorithm
        work = pool.allocate(call("cusparse", f"{name}_buffer_size", *arguments))
        call("cusparse", name, *arguments, work.pointer)
    counters.launches += 1


def begin_sum(
    context: Context, pool: Allocator, a: Csr, b: Csr, dtype: np.dtype[Any], indptr: int, sign: int
) -> tuple[int, Fill]:
    """Count the values of `a + sign * b`, and wait. Indices have 32 bits."""
    general, name = _general(), f"{LETTERS[dtype.char]}csrgeam2"
    head = handle_for(context, "cusparse", context.stream), a.rows, a.columns
    terms, structures = [], []
    for factor, x in (1, a), (sign, b):
        terms += [_scale(factor, dtype)[0], general, x.stored, x.data, x.indptr, x.indices]
        structures += [general, x.stored, x.indptr, x.indices]
    nbytes = call("cusparse", f"{name}_buffer_size_ext", *head, *terms, general, 0, indptr, 0)
    work, stored = pool.allocate(nbytes), np.zeros(1, np.int32)
    outputs = general, indptr, stored.ctypes.data
    call("cusparse", "xcsrgeam2nnz", *head, *structures, *outputs, work.pointer)
    counters.launches += 1

    def fill(indices: int, data: int) -> None:
        call("cusparse", name, *head, *terms, general, data, indptr, indices, work.pointer)
        counters.launches += 1

    return int(stored[0]), fill


def begin_product(
    context: Context, pool: Allocator, a: Csr, b: Csr, dtype: np.dtype[Any], indptr: int
) -> tuple[int, Fill]:
    """As `begin_sum`, for `a @ b`. The count is 0 if the product is too large for the library."""
    stack, kind, work = contextlib.ExitStack(), DATA_TYPES[dtype.char], []

    def fill(indices: int, data: int) -> None:
        call("cusparse", "csr_set_pointers", result, indptr, indices, data)
        call("cusparse", "sp_gemm_copy", *arguments)
        counters.launches += 1

    when_freed(fill, stack.close)
    left, right, result = (
        _described(stack, "csr", "sp_mat", *each, INDEX_TYPES[4], INDEX_TYPES[4], FROM_ZERO, kind)
        for each in (a, b, Csr(a.rows, b.columns, 0, indptr, 0, 0))
    )
    state = call("cusparse", "sp_gemm_create_descr")
    stack.callback(call, "cusparse", "sp_gemm_destroy_descr", state)
    head = handle_for(context, "cusparse", context.stream), AS_STORED, AS_STORED
    terms = _scale(1, dtype)[0], left, right, _scale(0, dtype)[0], result
    arguments = *head, *terms, kind, PRODUCT_ALGORITHM, state
    for name in "cusparseSpGEMM_workEstimation", "cusparseSpGEMM_compute":
        # nvmath's binding of the first cannot be told the size of its workspace.
        stage, nbytes = (
            _bindings.c_function("cusparse", name, "piipppppiippp"),
            np.zeros(1, np.uintp),
        )
        if not (status := stage(*arguments, nbytes.ctypes.data, 0)):
            work.append(pool.allocate(int(nbytes[0])))
            status = stage(*arguments, nbytes.ctypes.data, work[-1].pointer)
        if status == INSUFFICIENT_RESOURCES:
            return 0, fill
        if status:
            raise CudaError(f"{name} failed with status {status}").of("cusparse", name, status)
    stack.callback(work.clear)  # the copy reads them
    counters.launches += 1
    return call("cusparse", "sp_mat_get_size", result)[2], fill


def solve(context: Context, matrix: Csr, dtype: np.dtype[Any], b: int, x: int) -> bool:
    """Write the solution to `x` by a sparse QR, and say whether there is one. This waits."""
    handle, first_zero = handle_for(context, "cusolverSp", context.stream), np.full(1, -1, np.int32)
    arrays, name = (matrix.data, matrix.indptr, matrix.indices), f"{LETTERS[dtype.char]}csrlsvqr"
    arguments = matrix.rows, matrix.stored, _general(), *arrays, b, 0, BY_DISSECTION, x
    call("cusolverSp", name, handle, *arguments, first_zero.ctypes.data)
    counters.launches += 1
    return bool(first_zero[0] < 0)
