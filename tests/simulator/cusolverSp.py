"""cuSOLVER's sparse QR solver, by a dense QR."""

import numpy as np
from scipy import linalg, sparse

from ndarray._base.layout import array_at
from tests.simulator.cublas import for_each_dtype, is_on_device, vector
from tests.simulator.cusparse import descriptors

HANDLE = 0x701


def create():
    return HANDLE


def _csrlsvqr(
    dtype,
    handle,
    m,
    nnz,
    descr_a,
    csr_val,
    csr_row_ptr,
    csr_col_ind,
    b,
    tol,
    reorder,
    x,
    singularity,
):
    assert handle == HANDLE and descr_a in descriptors and reorder in range(4)
    assert not is_on_device(singularity)
    arrays = (
        vector(csr_val, nnz, dtype),
        vector(csr_col_ind, nnz, "i4"),
        vector(csr_row_ptr, m + 1, "i4"),
    )
    q, r = np.linalg.qr(sparse.csr_array(arrays, (m, m)).toarray())
    (zeros,) = np.nonzero(abs(r.diagonal()) <= tol)
    array_at(singularity, (), (), "<i4")[...] = zeros[0] if zeros.size else -1
    if not zeros.size:
        vector(x, m, dtype)[:] = linalg.solve_triangular(r, q.conj().T @ vector(b, m, dtype))


globals().update(for_each_dtype({"csrlsvqr": _csrlsvqr}))
