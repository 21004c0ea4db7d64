"""The opaque operation behind `gemm`: one call of cuBLASLt, with any of its epilogues."""

from __future__ import annotations

from typing import Any

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.matmul.library import LibraryProduct, Request, library_product
from ndarray._backends.cuda.templates import Dense
from ndarray._base.cache import Cache
from ndarray._base.layout import Ints
from ndarray.cuda._context import Prepared
from ndarray.cuda._hooks import BackendHooks
from ndarray.cuda._streams import current_stream
from ndarray.errors import CudaError

ROLES = "c", "bias", "aux", "aux", "bias_grad", "scale_a", "scale_b"  # of the arrays after `out`

_products: Cache[tuple[Launcher, Request], LibraryProduct | None] = Cache(1024)


def fit(
    launcher: Launcher,
    hooks: BackendHooks,
    *arrays: Any,
    shape: Ints,
    strides: tuple[Ints, ...],
    tf32: bool,
    autotune: bool,
    epilogue: str,
) -> LibraryProduct | None:
    """The product, with its algorithm settled; None if the library has none that can be trusted."""
    present = [x for x in arrays if x is not None]
    roles = tuple(role for role, x in zip(ROLES, arrays[3:], strict=True) if x is not None)
    types, offsets = tuple(x.dtype for x in present), tuple(x._offset & 15 for x in present)
    key = launcher, Request(shape, types, offsets, strides, tf32, autotune, epilogue, roles)
    product = _products[key] if key in _products else _products.keep(key, library_product(*key))
    if product is None:
        return None
    stream = current_stream(hooks)
    if product.gemm.needs_trial and stream not in launcher.context.capturing:
        with hooks.using(stream, present, ()) as pointers:
            product.try_out(pointers)
    return product if product.gemm.algorithm and not product.gemm.is_doubtful else None


def gemm(
    launcher: Launcher, *arrays: Dense | None, product: LibraryProduct, scales: tuple[Any, Any]
) -> list[Prepared]:
    """`product` is from `fit`, and `scales` are alpha and beta."""

    def launch(done: list[Any]) -> None:
        product.scale(*scales)
        product.run([x.pointer for x in arrays if x], (), done)
        if not done:
            raise CudaError("cuBLASLt refused every algorithm that it had offered for this gemm")

    return [launch]
