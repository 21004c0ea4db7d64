"""Sums of products: of matrices, tensors, signals and polynomials."""
