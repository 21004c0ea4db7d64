"""Sparse matrices in compressed rows, and their products with dense arrays."""

from ndarray.sparse._matrices import csr_array, spmv

__all__ = ["csr_array", "spmv"]
