"""Losses. They are computed in at least float32, and rounded once."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from ndarray._base import dtypes
from ndarray._base.dtypes import FLOAT64, INT32, INT64
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.recording.indirect import gather, slices_of
from ndarray._core.recording.reductions import reduce
from ndarray._core.transfers import as_operand
from ndarray._ir.activations import LOG_SUM_EXP
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, ones
from ndarray._numpy.creation.grids import indices
from ndarray._numpy.elementwise import where
from ndarray._numpy.shapes import broadcast_to
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.nn._activations import sigmoid, softplus
from ndarray.nn._gradients import floats, widen
from ndarray.nn._normalization import exp_for, log_softmax, softmax

_TARGET = "a target of cross_entropy"


def _check(reduction: str, *others: str) -> None:
    if reduction not in (allowed := ("mean", "sum", "none", *others)):
        raise ArgumentError(f"reduction must be one of {allowed}, not {reduction!r}")


def _targets(targets: Any, logits: NDArray) -> NDArray:
    labels = as_operand(targets, logits._storage.backend)
    if dtypes.kind(labels.dtype) == "f" and labels.shape == logits.shape and any(labels.shape[-1:]):
        return labels
    if labels.dtype.kind not in "iu":
        raise DTypeError(
            "the targets must be integers that number classes, or probabilities of the logits' "
            f"shape {logits.shape}, not {labels.shape} of {labels.dtype}"
        )
    if not logits.ndim or not logits.shape[-1] or labels.shape != logits.shape[:-1]:
        raise ShapeError(
            f"logits of shape {logits.shape} need classes along their last axis and a target for "
            f"each row, and the targets have the shape {labels.shape}"
        )
    return labels


@differentiable("logits")
def cross_entropy(
    logits: Any,
    targets: Any,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    dtype: Any = None,
    weight: Any = None,
) -> NDArray:
    """`-log_softmax(logits)` at each row's target. The probabilities are never stored.

    Parameters
    ----------
    logits : array
        (..., classes).
    targets : array
        An integer for each row, or probabilities of the logits' shape.
    ignore_index : int
        A target that costs nothing and does not count in the mean, which is NaN if none counts.
    label_smoothing : float
        The share of each target that is spread over all the classes.
    reduction : {"mean", "sum", "none"}
        How the losses are combined.
    dtype : dtype, optional
        That of the result; by default that of the logits.
    weight : array, optional
        A factor for each class. With integer targets, the mean divides by the sum of theirs.

    Raises
    ------
    IndexingError
        If a target is outside the classes. On a GPU it comes at the next read.
    ShapeError
        If there is not one target for each row.

    Examples
    --------
    >>> round(float(nd.nn.cross_entropy(nd.zeros((2, 4)), [0, 3])), 3)  # log(4)
    1.386
    """
    return _cross_entropy(**locals()).out


@rule_for(cross_entropy)
def _cross_entropy(
    logits: Any,
    targets: Any,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    dtype: Any = None,
    weight: Any = None,
) -> Recorded:
    _check(reduction)
    if not 0 <= (smoothing := float(label_smoothing)) <= 1:
        raise ArgumentError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    x = floats(logits, "the logits", targets)
    labels, wide, classes = _targets(targets, x), dtypes.widened(x.dtype), x.shape[-1]
    dtype = x.dtype if dtype is None else dtypes.as_dtype(dtype)
    if dtypes.kind(dtype) != "f":
        raise DTypeError(f"a loss is a float, not {dtype}")
    if weight is not None or dtypes.kind(labels.dtype) == "f":
        return _over_all_classes(x, labels, weight, ignore_index, smoothing, reduction, dtype)

    counts = labels != operator.index(ignore_index)
    chosen, last = where(counts, labels.astype(INT64), 0), x.ndim - 1
    places = [*indices(labels.shape, sparse=True, device=x.device), chosen]
    picked = gather(slices_of(x, range(x.ndim), places, {last: last}, _TARGET, wraps=False))
    # The two parts of the logarithm stay apart, since a large peak would absorb the other.
    peak = widen(x).max(-1)
    log_sum = reduce(LOG_SUM_EXP, x, (last,), False, wide) if classes > 1 else peak - peak
    below = peak.astype(FLOAT64) - picked
    if smoothing:
        average = ((peak[..., None] - x) / classes).sum(-1)
        below = (1 - smoothing) * below + smoothing * average
    losses = where(counts, below + log_sum, 0)
    count = counts.sum() if reduction == "mean" else 1
    out = losses if reduction == "none" else losses.sum() / count

    def backward(grad: NDArray) -> list[NDArray]:
        share = ufuncs.divide(grad, count, dtype=wide)[..., None]
        factor = share * ufuncs.exp(-log_sum)[..., None]
        slopes = exp_for(x.dtype, widen(x) - peak[..., None]) * factor
        slopes = slopes - share * (smoothing / classes) if smoothing else slopes
        index = INT64 if classes >> 31 else INT32
        is_target = arange(classes, dtype=index, device=x.device) == chosen.astype(index)[..., None]
        slopes = where(is_target, slopes - share * (1 - smoothing), slopes)
        return [where(counts[..., None], slopes, 0).astype(x.dtype, copy=False)]

    return Recorded(out.astype(dtype, copy=False), backward, [x])


def _over_all_classes(
    x: NDArray,
    targets: NDArray,
    weight: Any,
    ignore_index: int,
    smoothing: float,
    reduction: str,
    dtype: dtypes.DType,
) -> Recorded:
    """The cross entropy in which every class may have a share of a row's loss."""
    wide, classes = dtypes.widened(x.dtype), x.shape[-1]
    factors = (
        ones(classes, wide, device=x.device) if weight is None else floats(weight, "weight", x)
    )
    if factors.shape != (classes,):
        raise ShapeError(f"weight must have the shape {(classes,)}, not {factors.shape}")
    factors, is_soft = factors.astype(wide), dtypes.kind(targets.dtype) == "f"
    count: Any = x.size // classes or math.nan
    if not is_soft:
        counts = targets != operator.index(ignore_index)
        chosen = where(counts, targets.astype(INT64), 0)
        own = slices_of(factors, [0], [chosen], {0: x.ndim - 1}, _TARGET, wraps=False)
        count = where(counts, gather(own), 0).sum()
    count = count if reduction == "mean" else 1

    def shares() -> NDArray:  # anew for each pass, so that they are never stored
        chances = targets if is_soft else arange(classes, device=x.device) == chosen[..., None]
        found = (chances.astype(wide) * (1 - smoothing) + smoothing / classes) * factors
        return found if is_soft else where(counts[..., None], found, 0)

    def backward(grad: NDArray) -> list[NDArray]:
        own, scale = shares(), ufuncs.divide(grad, count, dtype=wide)[..., None]
        slopes = (softmax(widen(x)) * own.sum(-1, keepdims=True) - own) * scale
        slopes = slopes if is_soft else where(counts[..., None], slopes, 0)
        return [slopes.astype(x.dtype, copy=False)]

    # A class without a share costs nothing, even if its logit is -inf.
    logarithms, portions = log_softmax(widen(x)), shares()
    is_void = (portions == 0) & ~ufuncs.isfinite(logarithms)
    losses = -(portions * where(is_void, 0, logarithms)).sum(-1)
    out = losses if reduction == "none" else losses.sum() / count
    return Recorded(out.astype(dtype, copy=False), backward, [x, targets if is_soft else None])


Pair = Callable[[NDArray, NDArray], Any]


def _elementwise(x: Any, y: Any, reduction: str, loss: Pair, slopes: Pair, *saved: Any) -> Recorded:
    """A loss of each pair of elements. `slopes` gives its derivatives by the one and the other."""
    x = floats(x, "the input of a loss", y)
    y = as_operand(y, x._storage.backend)
    if dtypes.kind(y.dtype) == "c":
        raise DTypeError(f"the target of a loss must be real, not {y.dtype}")
    if x.shape != y.shape:
        raise ShapeError(f"the input has the shape {x.shape}, and the target {y.shape}")
    has_gradient = dtypes.kind(y.dtype) == "f"
    dtype = dtypes.promote(x.dtype, y.dtype) if has_gradient else x.dtype
    count = {"mean": x.size, "batchmean": math.prod(x.shape[:1])}.get(reduction, 1) or math.nan

    def operands() -> list[NDArray]:
        return [each.astype(dtypes.widened(dtype), copy=False) for each in (x, y)]

    def backward(grad: NDArray) -> list[NDArray]:
        pairs = zip(slopes(*operands()), [x, y][: 1 + has_gradient], strict=False)
        return [(slope * (widen(grad) / count)).astype(of.dtype) for slope, of in pairs]

    losses = loss(*operands())
    out = losses if reduction == "none" else losses.sum() / count
    return Recorded(out.astype(dtype, copy=False), backward, [x, y, *saved])


def _opposed(slope: NDArray) -> list[NDArray]:
    return [slope, -slope]


@differentiable("input", "target")
def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> NDArray:
    """The squared differences between two arrays.

    Parameters
    ----------
    input, target : array
        Of one shape.
    reduction : {"mean", "sum", "none"}
        How the losses are combined.

    Raises
    ------
    ShapeError
        If the shapes differ. They do not broadcast.

    Examples
    --------
    >>> float(nd.nn.mse_loss([1.0, 5.0], [2.0, 2.0]))
    5.0
    """
    return _mse_loss(input, target, reduction=reduction).out


@rule_for(mse_loss)
def _mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Recorded:
    _check(reduction)
    return _elementwise(
        input, target, reduction, lambda x, y: (x - y) ** 2, lambda x, y: _opposed(2 * (x - y))
    )


@differentiable("input", "target")
def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> NDArray:
    """The absolute differences between two arrays.

    Parameters
    ----------
    input, target : array
        Of one shape.
    reduction : {"mean", "sum", "none"}
        How the losses are combined.

    Raises
    ------
    ShapeError
        If the shapes differ. They do not broadcast.

    Examples
    --------
    >>> float(nd.nn.l1_loss([1.0, 5.0], [2.0, 2.0]))
    2.0
    """
    return _l1_loss(input, target, reduction=reduction).out


@rule_for(l1_loss)
def _l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Recorded:
    _check(reduction)
    return _elementwise(
        input, target, reduction, lambda x, y: abs(x - y), lambda x, y: _opposed(ufuncs.sign(x - y))
    )


@differentiable("logits", "targets")
def binary_cross_entropy_with_logits(
    logits: Any, targets: Any, *, pos_weight: Any = None, reduction: str = "mean"
) -> NDArray:
    """The cross entropy between `sigmoid(logits)` and probabilities.

    Parameters
    ----------
    logits, targets : array
        Of one shape.
    pos_weight : array, optional
        Broadcasts against them, and scales the term for positive targets.
    reduction : {"mean", "sum", "none"}
        How the losses are combined.

    Raises
    ------
    ShapeError
        If the shapes differ. They do not broadcast.

    Examples
    --------
    >>> round(float(nd.nn.binary_cross_entropy_with_logits([0.0], [1.0])), 3)  # log(2)
    0.693
    """
    return _binary_cross_entropy(**locals()).out


@rule_for(binary_cross_entropy_with_logits)
def _binary_cross_entropy(
    logits: Any, targets: Any, *, pos_weight: Any = None, reduction: str = "mean"
) -> Recorded:
    _check(reduction)
    logits = floats(logits, "the logits", targets, pos_weight)
    if pos_weight is not None:
        pos_weight = broadcast_to(as_operand(pos_weight, logits._storage.backend), logits.shape)

    def weighted(x: NDArray) -> NDArray:
        return x if pos_weight is None else ufuncs.multiply(x, pos_weight, dtype=x.dtype)

    def loss(x: NDArray, y: NDArray) -> NDArray:
        # A term without weight is left out, so that a logit which is rightly infinite costs 0.
        positive = where((y == 0) & ufuncs.isinf(x), 0, weighted(y) * softplus(-x))
        return positive + where((y == 1) & ufuncs.isinf(x), 0, (1 - y) * softplus(x))

    def slopes(x: NDArray, y: NDArray) -> list[NDArray]:
        by_logit = (1 - y) * sigmoid(x) - weighted(y) * sigmoid(-x)
        return [by_logit, weighted(softplus(-x)) - softplus(x)]

    return _elementwise(logits, targets, reduction, loss, slopes, pos_weight)


@differentiable("input", "target")
def kl_div(
    input: Any, target: Any, *, log_target: bool = False, reduction: str = "mean"
) -> NDArray:
    """The Kullback-Leibler divergence, `target * (log(target) - input)`.

    Parameters
    ----------
    input : array
        Logarithms of probabilities.
    target : array
        Probabilities, in the same shape.
    log_target : bool
        Whether `target` holds logarithms too.
    reduction : {"mean", "batchmean", "sum", "none"}
        "batchmean" divides the sum by the length of the first axis, and so gives the mean
        divergence of the rows.

    Raises
    ------
    ShapeError
        If the shapes differ. They do not broadcast.

    Examples
    --------
    >>> guess = nd.log([[0.5, 0.5]])
    >>> round(float(nd.nn.kl_div(guess, [[1.0, 0.0]], reduction="batchmean")), 3)
    0.693
    """
    return _kl_div(**locals()).out


@rule_for(kl_div)
def _kl_div(
    input: Any, target: Any, *, log_target: bool = False, reduction: str = "mean"
) -> Recorded:
    _check(reduction, "batchmean")

    def parts(x: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        """The target's probabilities, and the logarithms of their ratios; 0 where those are 0."""
        chance, logarithm = (ufuncs.exp(y), y) if log_target else (y, ufuncs.log(y))
        return chance, where(chance == 0, 0, logarithm - x)

    def slopes(x: NDArray, y: NDArray) -> list[NDArray]:
        chance, ratio = parts(x, y)
        return [-chance, chance * (ratio + 1) if log_target else where(chance == 0, 0, ratio + 1)]

    return _elementwise(input, target, reduction, lambda x, y: operator.mul(*parts(x, y)), slopes)
