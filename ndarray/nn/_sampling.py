"""Choosing words from rows of logits. Nothing here reads the device, so a graph can capture it."""

from __future__ import annotations

import math
import numbers
from typing import Any

from ndarray._base.dtypes import FLOAT64
from ndarray._base.layout import as_axis
from ndarray._core.array import NDArray
from ndarray._core.recording.indirect import gather, slices_of
from ndarray._core.transfers import as_operand
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange
from ndarray._numpy.elementwise import where
from ndarray._numpy.sorting.sort import MIN_SELECTED_LENGTH, argsort, sort
from ndarray._numpy.sorting.sort import top_k as numpy_top_k
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.nn._gradients import floats
from ndarray.nn._layers import as_generator
from ndarray.random._draws import Draw, require


def _logits(logits: Any) -> NDArray:
    x = floats(logits, "the logits")
    if not x.ndim or not x.shape[-1]:
        raise ShapeError(f"logits need words along their last axis, and the shape is {x.shape}")
    return x


def _count(k: Any, name: str) -> int:
    if isinstance(k, bool) or not isinstance(k, numbers.Integral):
        raise DTypeError(f"{name} must be an integer on the host, not {type(k).__name__}")
    if k < 1:
        raise ArgumentError(f"{name} must be at least 1, not {k}")
    return int(k)


def _number(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise DTypeError(f"{name} must be a number on the host, not {type(value).__name__}")
    return float(value)


def _share(p: Any, name: str) -> float:
    if not 0 <= (share := _number(p, name)) <= 1:
        raise ArgumentError(f"{name} must be from 0 to 1, not {p}")
    return share


def _ranked(x: NDArray) -> NDArray:
    """`x` with NaN ranked as the lowest."""
    return ufuncs.fmax(x, -math.inf)


def _members(rows: NDArray, groups: NDArray, width: int) -> NDArray:
    """The `width` consecutive elements of each of a row's `groups`; -inf beyond its end."""
    (count, length), device = rows.shape, rows.device
    columns = groups[..., None] * width + arange(width, device=device)
    chosen = slices_of(rows, (0, 1), (arange(count, device=device)[:, None, None], columns))
    return where(columns < length, _ranked(gather(chosen, order="C")), -math.inf)


def _largest(x: NDArray, k: int) -> NDArray:
    """The `k` largest of each row, in descending order.

    They lie in the `k` groups that have the largest maxima. So one pass and two short sorts, each
    a single launch, can stand for the dozen launches that sort a long row.
    """
    *stack, length = x.shape
    width = math.isqrt(length // k)
    if length < MIN_SELECTED_LENGTH or k * width >= MIN_SELECTED_LENGTH or width < 2:
        return sort(_ranked(x), descending=True)[..., :k]
    rows = x.reshape(-1, length)
    maxima = _members(rows, arange(-(-length // width), device=x.device), width).max(-1)
    best = argsort(maxima, descending=True)[:, :k]
    return sort(_members(rows, best, width).reshape(*stack, k * width), descending=True)[..., :k]


def _weights(x: NDArray, peak: NDArray, temperature: float) -> NDArray:
    """Unnormalised probabilities. In float32, a long tail would vanish from their running sum."""
    return ufuncs.exp((x.astype(FLOAT64) - peak) / temperature)


def _masked(x: NDArray, k: int | None, p: float, temperature: float = 1.0) -> NDArray:
    """`x` with -inf outside its top `k`, and then outside the top `p` of what is left."""
    k = min(k or x.shape[-1], x.shape[-1])
    if not x.size or (k == x.shape[-1] and p == 1):
        return x.copy()
    top = _largest(x, k)
    peak, floor = top[..., :1], top[..., -1:]
    if p < 1:
        # The total is over the row, since words that tie with the kth may lie beyond `top`.
        total = where(x >= floor, _weights(x, peak, temperature), 0).sum(-1, keepdims=True)
        running = _weights(top, peak, temperature).cumsum(-1)
        floor = where(running >= p * total, top, floor).max(-1, keepdims=True)
        floor = where(peak == math.inf, peak, floor)
    return where(x < floor, -math.inf, x)


def top_k(x: Any, k: int, *, axis: int = -1, largest: bool = True) -> tuple[NDArray, NDArray]:
    """The `k` largest elements along an axis, in falling order, and their indices.

    Of equal elements the first comes first. NaN always comes last.

    Parameters
    ----------
    x : array
        Of any shape.
    k : int
        At least 1.
    axis : int
        The axis to choose along.
    largest : bool
        If false, the smallest are taken, in rising order.

    Raises
    ------
    ShapeError
        If the axis is shorter than `k`.

    Examples
    --------
    >>> values, indices = nd.nn.top_k([3, 9, 1, 7], 2)
    >>> values.tolist(), indices.tolist()
    ([9, 7], [1, 3])
    """
    x = as_operand(x)
    axis, k = as_axis(axis, x.ndim), _count(k, "k")
    if k > x.shape[axis]:
        raise ShapeError(f"k is {k}, and axis {axis} of the shape {x.shape} is shorter")
    return numpy_top_k(x, k, axis=axis, mode="largest" if largest else "smallest")


def top_k_mask(logits: Any, k: int) -> NDArray:
    """The logits with -inf for all but the `k` largest of each row, along the last axis.

    Words that tie with the kth all stay. A NaN stays too, and does not count.

    Parameters
    ----------
    logits : array
        (..., words).
    k : int
        How many to keep.

    Raises
    ------
    ArgumentError
        If `k` is below 1.

    Examples
    --------
    >>> nd.nn.top_k_mask([3.0, 9.0, 1.0, 7.0], 2).tolist()
    [-inf, 9.0, -inf, 7.0]
    """
    return _masked(_logits(logits), _count(k, "k"), 1.0)


def top_p_mask(logits: Any, p: float) -> NDArray:
    """The logits with -inf for all but the fewest largest whose probabilities add up to `p`.

    The largest always stays, as do words that tie with the last one kept. A NaN stays too, and
    does not count.

    Parameters
    ----------
    logits : array
        (..., words).
    p : float
        From 0 to 1.

    Raises
    ------
    ArgumentError
        If `p` is out of range.

    Examples
    --------
    >>> nd.isfinite(nd.nn.top_p_mask(nd.log([0.1, 0.6, 0.3]), 0.8)).tolist()
    [False, True, True]
    """
    return _masked(_logits(logits), None, _share(p, "p"))


def sample(
    logits: Any,
    *,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    rng: Any = None,
) -> NDArray:
    """An int64 index for each row, drawn from `softmax(logits / temperature)` along the last axis.

    Parameters
    ----------
    logits : array
        (..., words).
    temperature : float
        0 takes the first of the largest.
    top_k, top_p : optional
        The arguments of `top_k_mask` and then of `top_p_mask`, which apply after the temperature.
    rng : Generator, optional
        The source of the draws. Only a temperature of 0 needs none.

    Raises
    ------
    ArgumentError
        If an option is out of range, or a row has NaN, +inf or only -inf. On a GPU the error for a
        row comes at the next read.

    Examples
    --------
    >>> rng = nd.random.default_rng(0)
    >>> int(nd.nn.sample([3.0, 9.0, 1.0, 8.0], top_k=2, rng=rng)) in (1, 3)
    True
    """
    x = _logits(logits)
    if not 0 <= (heat := _number(temperature, "temperature")) < math.inf:
        raise ArgumentError(f"temperature must be finite and not negative, and it is {temperature}")
    k = None if top_k is None else _count(top_k, "top_k")
    p = 1.0 if top_p is None else _share(top_p, "top_p")
    generator = as_generator(rng) if heat or rng is not None else None
    peak = x.max(-1, keepdims=True)
    require(ufuncs.isfinite(peak), "sample needs a finite logit in each row, and no NaN or +inf")
    if not heat or generator is None:
        return x.argmax(-1)
    # Each word waits an exponential time at its own rate, and the first to arrive is the draw.
    # float32 draws are too coarse for the rarest words of a large vocabulary.
    scores = (_masked(x, k, p, heat).astype(FLOAT64) - peak) / heat
    waits = Draw(generator.bit_generator, x.shape, others=[x]).exponential()
    return (scores - ufuncs.log(waits)).argmax(-1)
