"""Norms and condition numbers. Those that need no singular values fuse like any reduction."""

from __future__ import annotations

import math
from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import Ints, as_axes
from ndarray._core.array import NDArray
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand
from ndarray._numpy import ufuncs
from ndarray._numpy.elementwise import where
from ndarray._numpy.shapes import expand_dims, moveaxis
from ndarray._numpy.versions import COND_TAKES_NAN
from ndarray.errors import ArgumentError, DTypeError, LinAlgError
from ndarray.linalg._equations import attempt_inverse
from ndarray.linalg._operands import common_dtype, doubled, matrices, real_dtype, square_matrices
from ndarray.linalg._spectra import singular_values

_FROBENIUS = (None, "fro", "f")
_SPECTRAL = (2, -2, "nuc")
_SUMMED_AXIS = {1: 0, -1: 0, math.inf: 1, -math.inf: 1}


def squared_sizes(x: NDArray) -> NDArray:
    """`abs(x) ** 2`. The cast takes the real part, since a view would put `x` in memory."""
    return (x.conj() * x).astype(real_dtype(x.dtype)) if x.dtype.kind == "c" else x * x


def _inexact(x: NDArray) -> tuple[NDArray, dtypes.DType]:
    """`x` in the dtype that its norm is computed in, and the dtype of the norm."""
    dtypes.require_arithmetic(x.dtype, "a norm")
    dtype = x.dtype if dtypes.kind(x.dtype) in "fc" else dtypes.FLOAT64
    return x.astype(dtypes.widened(dtype), copy=False), real_dtype(dtype)


def _extreme(sizes: NDArray, largest: bool, axes: Any, keepdims: bool = False) -> NDArray:
    if largest:
        return sizes.max(axes, keepdims=keepdims, initial=None if sizes.size else 0)
    return sizes.min(axes, keepdims=keepdims)


def _of_vectors(x: NDArray, order: Any, axes: Ints, keepdims: bool) -> NDArray:
    if isinstance(order, str):
        raise ArgumentError(f"the order of a vector norm must be a number, not {order!r}")
    (x, dtype), order = _inexact(x), 2.0 if order is None else float(order)
    if order == 2:
        result = ufuncs.sqrt(squared_sizes(x).sum(axes, keepdims=keepdims))
    elif math.isinf(order):
        result = _extreme(abs(x), order > 0, axes, keepdims)
    elif order == 1:
        result = abs(x).sum(axes, keepdims=keepdims)
    elif order == 0:
        result = (x != 0).sum(axes, keepdims=keepdims)
    else:
        result = (abs(x) ** order).sum(axes, keepdims=keepdims) ** (1 / order)
    return result.astype(dtype, copy=False)


def _of_spectrum(s: NDArray, order: Any) -> NDArray:
    return s.sum(-1) if order == "nuc" else _extreme(s, order > 0, -1)


def _of_matrices(x: NDArray, order: Any, axes: Ints, keepdims: bool) -> NDArray:
    if order in _FROBENIUS:
        return _of_vectors(x, 2, axes, keepdims)
    if order in _SPECTRAL:
        result = _of_spectrum(singular_values(moveaxis(x, axes, (-2, -1))), order)
        return expand_dims(result, axes) if keepdims else result
    if order not in _SUMMED_AXIS:
        raise ArgumentError(
            f"the order of a matrix norm must be 'fro', 'nuc', ±1, ±2 or ±inf, not {order!r}"
        )
    x, dtype = _inexact(x)
    sums = abs(x).sum(axes[_SUMMED_AXIS[order]], keepdims=True)
    return _extreme(sums, order > 0, axes, keepdims).astype(dtype, copy=False)


@traced
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> NDArray:
    """A vector norm over one axis, or a matrix norm over two; by default, that of all elements."""
    x = as_operand(x)
    if axis is not None and not isinstance(axis, tuple):
        try:
            axis = int(axis)
        except (TypeError, ValueError):
            raise DTypeError(f"axis must be None, an integer or a tuple, not {axis!r}") from None
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _of_vectors(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ArgumentError(f"a norm is over one axis or two, not axes {axes} of shape {x.shape}")
    return _of_matrices(x, ord, axes, keepdims)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> NDArray:
    """The norm of the elements along the given axes, or of all, taken as one vector."""
    x = as_operand(x)
    return _of_vectors(x, ord, as_axes(axis, x.ndim), keepdims)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> NDArray:
    """The norm of each matrix in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


def cond(x: Any, p: Any = None) -> NDArray:
    """The condition number under the matrix norm `p`, by default 2; infinite if `x` is singular."""
    x = matrices(x, "cond")
    if 0 in x.shape[-2:]:
        raise LinAlgError(f"cond is not defined on empty matrices, and the shape is {x.shape}")
    dtype, x = real_dtype(common_dtype(x)), doubled(x)
    if p is None or p in (2, -2):
        s = singular_values(x, COND_TAKES_NAN)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        inverse, singular = attempt_inverse(square_matrices(x, "cond"))
        first, second = (
            singular_values(y, COND_TAKES_NAN or y is inverse).sum(-1)
            if p == "nuc"
            else matrix_norm(y, ord=p)
            for y in (x, inverse)
        )
        ratio = where(singular, math.nan, first * second)
    is_infinite = ufuncs.isnan(ratio) & ~ufuncs.isnan(x).any((-2, -1))
    return where(is_infinite, math.inf, ratio).astype(dtype, copy=False)[()]
