"""Sparse arrays and matrices, with SciPy's names. `ndarray.scipy.sparse` adds its solvers."""

# fmt: off
# ruff: noqa: I001
from ndarray._base.public import publish as _publish
from ndarray.sparse import _arithmetic, _matrices, _storage
from ndarray.sparse._construction import (
    block_array, block_diag, bmat, diags, diags_array, eye, eye_array, hstack, identity, kron,
    kronsum, spdiags, tril, triu, vstack,
)
from ndarray.sparse._matrices import (
    coo_array, coo_matrix, csc_array, csc_matrix, csr_array, csr_matrix, issparse, isspmatrix, spmv,
)

__all__ = [
    "block_array", "block_diag", "bmat", "coo_array", "coo_matrix", "csc_array", "csc_matrix",
    "csr_array", "csr_matrix", "diags", "diags_array", "eye", "eye_array", "hstack", "identity",
    "issparse", "isspmatrix", "kron", "kronsum", "spdiags", "spmv", "tril", "triu", "vstack",
]

_publish(
    globals(), _storage.Stored, _arithmetic.Matrix, _matrices.Compressed, _matrices.Coordinates
)
