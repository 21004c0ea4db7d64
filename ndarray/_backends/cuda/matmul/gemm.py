"""A product with any of cuBLASLt's epilogues, at once and on strided arrays."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.matmul.library import LibraryProduct, Request, library_product
from ndarray._backends.cuda.templates import Dense
from ndarray._base.cache import Cache
from ndarray._base.layout import Ints
from ndarray.cuda._nvidia.cublaslt import Algorithm

_products: Cache[tuple[Launcher, Request], LibraryProduct | None] = Cache(1024)


def gemm(
    launcher: Launcher,
    *arrays: Dense,
    shape: Ints,
    strides: tuple[Ints, ...],
    how: tuple[bool, bool, str, tuple[str, ...]],
    scales: tuple[complex, complex],
) -> Algorithm | None:
    """The algorithm that ran, or None if nothing did. `how` is the last fields of a Request."""
    pointers, types = [x.pointer for x in arrays], tuple([x.dtype for x in arrays])
    request = Request(shape, types, tuple([at & 15 for at in pointers]), strides, *how)
    key = launcher, request
    product = _products[key] if key in _products else _products.keep(key, library_product(*key))
    if product is None or not product.is_usable:
        return None
    product.scale(*scales)
    product.run(pointers, (), [])
    return product.gemm.algorithm
