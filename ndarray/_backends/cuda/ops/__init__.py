"""The opaque operations on a GPU, apart from attention and `gemm`."""
