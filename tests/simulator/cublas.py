"""cuBLAS's batched factorisations over LAPACK, at the level of pointers and column-major layouts."""

import functools

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from ndarray._base.layout import array_at
from ndarray.cuda import _bindings

DTYPES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
HANDLE = 0xB1A5


def is_on_device(pointer, nbytes=1):
    blocks = list(_bindings.loaded["driver"].allocations.items())
    return any(at <= pointer and pointer + nbytes <= at + size for at, (_, _, size) in blocks)


def vector(pointer, length, dtype):
    """Device memory, which must lie within one allocation."""
    dtype = np.dtype(dtype)
    assert length > 0 and not pointer % dtype.itemsize
    assert is_on_device(pointer, length * dtype.itemsize), "not device memory, or too short"
    return array_at(int(pointer), (length,), (dtype.itemsize,), dtype.str)


def matrix(pointer, rows, columns, ld, dtype):
    assert ld >= rows > 0
    return vector(pointer, ld * columns, dtype).reshape(columns, ld).T[:rows]


def matrices(table, count, rows, columns, ld, dtype):
    """The matrices that an array of pointers on the device points to."""
    return [matrix(at, rows, columns, ld, dtype) for at in vector(table, count, "int64").tolist()]


def lapack(name, a, *arguments, **options):
    return get_lapack_funcs(name, (a,))(a, *arguments, **options)


def factorise(a, pivots):
    """LU in place, with pivots counted from 1. Returns `info`."""
    a[...], swaps, info = lapack("getrf", a)
    pivots[...] = swaps + 1
    return info


def _report_on_host(handle, info):
    assert handle == HANDLE and not is_on_device(info)
    array_at(info, (), (), "<i4")[...] = 0


def create():
    return HANDLE


def _getrf_batched(dtype, handle, n, a, lda, p, info, batch_size):
    assert handle == HANDLE
    pivots = vector(p, batch_size * n, "int32").reshape(-1, n)
    stack = matrices(a, batch_size, n, n, lda, dtype)
    vector(info, batch_size, "int32")[:] = list(map(factorise, stack, pivots))


def _getrs_batched(
    dtype, handle, trans, n, nrhs, aarray, lda, dev_ipiv, barray, ldb, info, batch_size
):
    pivots = vector(dev_ipiv, batch_size * n, "int32").reshape(-1, n)
    stacks = (
        matrices(aarray, batch_size, n, n, lda, dtype),
        matrices(barray, batch_size, n, nrhs, ldb, dtype),
    )
    for a, b, swaps in zip(*stacks, pivots, strict=True):
        b[...] = lapack("getrs", a, swaps - 1, b, trans=trans)[0]
    _report_on_host(handle, info)


def _getri_batched(dtype, handle, n, a, lda, p, c, ldc, info, batch_size):
    assert handle == HANDLE
    pivots = vector(p, batch_size * n, "int32").reshape(-1, n)
    stacks = matrices(a, batch_size, n, n, lda, dtype), matrices(c, batch_size, n, n, ldc, dtype)
    for at, (factors, inverse) in enumerate(zip(*stacks, strict=True)):
        assert not np.shares_memory(factors, inverse)
        inverse[...], vector(info, batch_size, "int32")[at] = lapack(
            "getri", factors, pivots[at] - 1
        )


def _substitute(handle, side, uplo, trans, diag, alpha, a, b):
    assert (handle, side) == (HANDLE, 0) and not is_on_device(alpha)
    scale = array_at(alpha, (), (), a.dtype.str)
    b[...] = get_blas_funcs("trsm", (a,))(scale, a, b, lower=uplo == 0, trans_a=trans, diag=diag)


def _trsm(dtype, handle, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb):
    operands = matrix(a, m, m, lda, dtype), matrix(b, m, n, ldb, dtype)
    _substitute(handle, side, uplo, trans, diag, alpha, *operands)


def _trsm_batched(dtype, handle, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb, batch_count):
    stacks = matrices(a, batch_count, m, m, lda, dtype), matrices(b, batch_count, m, n, ldb, dtype)
    for operands in zip(*stacks, strict=True):
        _substitute(handle, side, uplo, trans, diag, alpha, *operands)


def for_each_dtype(routines, complex_names=()):
    """The routines, whose first argument is a dtype, under the names that start with its letter."""
    named = {}
    for letter, dtype in DTYPES.items():
        for name, routine in routines.items():
            name = dict(complex_names).get(name, name) if letter in "cz" else name
            named[letter + name] = functools.partial(routine, dtype)
    return named


globals().update(
    for_each_dtype(
        {
            name[1:]: routine
            for name, routine in globals().items()
            if name.endswith(("_batched", "_trsm"))
        }
    )
)
