"""Rotary position embeddings."""

from __future__ import annotations

import math
import numbers
from typing import Any

from ndarray._base import dtypes
from ndarray._base.dtypes import FLOAT64
from ndarray._base.layout import broadcast_strides
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.transfers import as_operand
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, empty_like
from ndarray._numpy.shapes import broadcast_to, expand_dims, flip
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.nn._gradients import floats


def _reals(value: Any, name: str, x: NDArray) -> NDArray:
    array = as_operand(value, x._storage.backend)
    if dtypes.kind(array.dtype) not in "iuf":
        raise DTypeError(f"{name} must be real numbers, not {array.dtype}")
    return array.astype(FLOAT64, copy=False)


def _positions(x: NDArray, offset: Any, given: Any) -> NDArray:
    """Each row's position as float64, in a shape that broadcasts against all but the last axis."""
    if given is None:
        steps = arange(x.shape[-2], dtype=FLOAT64, device=x.device)
    else:
        steps = _reals(given, "positions", x)
        if x.ndim > 3 and steps.ndim == 2:  # the heads of a sequence share its positions
            steps = steps[(slice(None), *[None] * (x.ndim - 3))]
        broadcast_strides(steps._layout, x.shape[:-1])  # for the error that names both shapes
    if isinstance(offset, numbers.Integral) and not isinstance(offset, bool):
        return steps + float(offset)
    offset = as_operand(offset, x._storage.backend)
    if offset.dtype.kind not in "iu":
        raise DTypeError(f"offset must be of integers, not {offset.dtype}")
    if offset.ndim and (x.ndim < 3 or offset.shape not in ((1,), x.shape[:1])):
        raise ShapeError(
            f"offset must be one number, or one for each sequence of an input (batch, ..., length, "
            f"dim); the shapes are {offset.shape} and {x.shape}"
        )
    return steps + offset[(..., *[None] * (x.ndim - 2))]


def _turned_dims(dims: Any, shape: tuple[int, ...]) -> int:
    dims = shape[-1] if dims is None else dims
    if not isinstance(dims, numbers.Integral):
        raise DTypeError(f"dims must be an integer, not {type(dims).__name__}")
    if dims % 2 or not 0 <= int(dims) <= shape[-1]:
        raise ShapeError(f"rope turns pairs, and cannot turn {dims} of a row's {shape[-1]} numbers")
    return int(dims)


@differentiable("x")
def rope(
    x: Any,
    *,
    offset: Any = 0,
    base: float = 10000.0,
    interleaved: bool = False,
    dims: int | None = None,
    positions: Any = None,
    frequencies: Any = None,
) -> NDArray:
    """Turn pair `i` of the row at position `n` by the angle `n * base ** (-2 * i / dims)`.

    Parameters
    ----------
    x : array
        (..., length, dim).
    offset : int or array of integers
        The first row's position: one number, which may be on the device, or one for each index of
        the first axis.
    base : float
        The larger, the more slowly the later pairs turn.
    interleaved : bool
        Whether a pair is elements `2 * i` and `2 * i + 1`, and not `i` and `i + dims / 2`.
    dims : int, optional
        Only so many leading elements of a row turn; by default all.
    positions : array, optional
        (length,) or (batch, length), in place of the count from 0.
    frequencies : array, optional
        Each pair's angle for a step of one position, in place of `base`.

    Raises
    ------
    ShapeError
        If `dims` is odd or too large, or another argument does not fit `x`.

    Examples
    --------
    >>> nd.nn.rope([[1.0, 0.0], [1.0, 0.0]]).round(3).tolist()  # by 0 and by 1 radian
    [[1.0, 0.0], [0.54, 0.841]]
    """
    return _rope(**locals()).out


@rule_for(rope)
def _rope(
    x: Any,
    *,
    offset: Any = 0,
    base: float = 10000.0,
    interleaved: bool = False,
    dims: int | None = None,
    positions: Any = None,
    frequencies: Any = None,
) -> Recorded:
    x = floats(x, "the input of rope", offset)
    if x.ndim < 2:
        raise ShapeError(f"rope takes an input (..., length, dim), not of shape {x.shape}")
    if not isinstance(base, numbers.Real) or not 0 < float(base) < math.inf:
        raise ArgumentError(f"base must be a positive number, not {base!r}")
    shape, dtype, wide = x.shape, x.dtype, dtypes.widened(x.dtype)
    if frequencies is not None:
        frequencies = _reals(frequencies, "frequencies", x)
        dims = 2 * frequencies.size if dims is None else dims
    half = _turned_dims(dims, shape) // 2
    if frequencies is not None and frequencies.shape != (half,):
        raise ShapeError(f"frequencies must have the shape {(half,)}, not {frequencies.shape}")
    # In float32, an angle at position 100,000 would be off by a hundredth.
    positions = _positions(x, offset, positions)[..., None]
    pairs = broadcast_to(
        arange(half, dtype=FLOAT64, device=x.device), (*positions.shape[:-1], half)
    )
    angles = positions * (
        float(base) ** (pairs / -(half or 1)) if frequencies is None else frequencies
    )
    axis, split = (-1, (half, 2)) if interleaved else (-2, (2, half))
    cosines, sines = (expand_dims(f(angles).astype(wide), axis) for f in (ufuncs.cos, ufuncs.sin))

    def paired(values: NDArray) -> NDArray:
        return values[..., : 2 * half].reshape(*shape[:-1], *split)

    def turned(values: NDArray, direction: int) -> NDArray:
        own, out = paired(values), empty_like(values, dtype)
        signs = arange(-direction, 2 * direction, 2 * direction, dtype=wide, device=own.device)
        crossed = flip(own, axis) * (signs if interleaved else signs[:, None])
        paired(out)[...] = own * cosines + crossed * sines
        out[..., 2 * half :] = values[..., 2 * half :]
        return out

    return Recorded(turned(x, 1), lambda grad: [turned(grad, -1)])
