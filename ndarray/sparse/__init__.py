"""Sparse matrices in compressed rows, and their products with dense arrays."""

from ndarray._base.public import publish as _publish
from ndarray.sparse._matrices import csr_array, spmv

__all__ = ["csr_array", "spmv"]

_publish(globals())
