"""The two ways to sum products over axes: as matrix products, and as a fused reduction."""

from __future__ import annotations

import math

from ndarray._base import dtypes
from ndarray._base.layout import Ints
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.recording.reductions import product
from ndarray._numpy import ufuncs
from ndarray._numpy.math.reductions import sum


def matrix_products(a: NDArray, b: NDArray, batch: Ints, shape: Ints) -> NDArray:
    """The products of stacks of one dtype that broadcast to `batch`, in C order as `shape`."""
    if a._layout.shape[-1] > 1:
        return product(a, b, batch, shape)
    terms = ufuncs.multiply(a[..., None], b[..., None, :, :], order="C")
    result = sum(terms, -2, a.dtype).reshape(shape)
    result._flags = 0 if shape else SCALAR
    return result


def tensor_product(a: NDArray, b: NDArray, summed: int, stacked: int = 0) -> NDArray:
    """Sums over the last `summed` axes of both. They also share their first `stacked` axes."""
    dtype = dtypes.promote(a.dtype, b.dtype)
    dtypes.require_arithmetic(dtype, "a product")
    batch, inner = a.shape[:stacked], math.prod(a.shape[a.ndim - summed :])
    rows, columns = (x.shape[stacked : x.ndim - summed] for x in (a, b))
    a, b = (
        x.astype(dtype, copy=False).reshape(*batch, math.prod(own), inner)
        for x, own in ((a, rows), (b, columns))
    )
    return matrix_products(a, b.mT, batch, batch + rows + columns)


def summed_products(a: NDArray, b: NDArray, axes: Ints | None) -> NDArray:
    """The sum of `a * b` over `axes`, which fuses. Narrow floats are not rounded."""
    wide = dtypes.widened(dtypes.promote(a.dtype, b.dtype))
    return sum(ufuncs.multiply(a, b, dtype=wide), axes, wide)
