"""CSR products, beside CuPy, which they need."""

import functools

import ndarray as nd
from benchmarks.networks import Contest, Functions

SIZE, ROW = 1 << 20, 32


def _products(dtype: str, *width: int) -> Functions:
    import cupy
    from cupyx.scipy import sparse

    rng = nd.random.default_rng(0)
    places = rng.integers(SIZE, size=(2, SIZE * ROW))
    ours = nd.sparse.csr_array((rng.random(SIZE * ROW, dtype), places), (SIZE, SIZE))
    x = rng.random((SIZE, *width), dtype)
    *parts, vector = (
        cupy.from_dlpack(each.copy()) for each in (ours.data, ours.indices, ours.indptr, x)
    )
    theirs = sparse.csr_matrix(tuple(parts), ours.shape)
    return {"ndarray": lambda: ours @ x, "cupy": lambda: theirs @ vector}


SPARSE = [
    Contest(f"{dtype} by {width or 'a vector'}", functools.partial(_products, dtype, *width))
    for dtype in ("float32", "float64")
    for width in ((), (32,))
]
