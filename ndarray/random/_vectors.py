"""The distributions whose draws are vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base.counters import warn
from ndarray._base.dtypes import FLOAT64, INT64
from ndarray._base.layout import Ints, as_shape, broadcast_shapes
from ndarray._core.array import NDArray
from ndarray._numpy.creation.arrays import full, zeros
from ndarray._numpy.joining import stack
from ndarray.errors import ArgumentError, ShapeError
from ndarray.random._bit_generator import Philox4x32
from ndarray.random._draws import (
    NON_NEGATIVE,
    PROBABILITY,
    Draw,
    counts,
    numbers,
    require,
    shape_of,
)
from ndarray.random._samplers import BINOMIAL, GAMMA, NORMAL

_LARGEST = float(np.finfo(FLOAT64).max)


def _batch(size: Any) -> Ints:
    return () if size is None else as_shape(size)


def _square_root(cov: Any, check_valid: str, tol: float) -> Any:
    """The symmetric root. Unlike other factors it is unique, so all devices find the same."""
    values, vectors = np.linalg.eigh(cov)
    root = vectors * np.sqrt(abs(values)) @ vectors.T
    if check_valid != "ignore":
        is_valid = np.isclose(root @ root, cov, rtol=tol, atol=tol)
        if check_valid == "raise":
            require(is_valid, "cov must be symmetric and positive-semidefinite", cov)
        elif not is_valid.all():
            message = "cov is not symmetric and positive-semidefinite"
            warn(message, RuntimeWarning)
    return root


def multivariate_normal(
    bits: Philox4x32, mean: Any, cov: Any, size: Any, check_valid: str, tol: float, method: str
) -> NDArray:
    """`Generator.multivariate_normal`. The covariance is factored where it is."""
    if method not in ("svd", "eigh", "cholesky"):
        raise ArgumentError(f"method must be 'svd', 'eigh' or 'cholesky', not {method!r}")
    if check_valid not in ("warn", "raise", "ignore"):
        raise ArgumentError(f"check_valid must be 'warn', 'raise' or 'ignore', not {check_valid!r}")
    length = shape_of(mean)
    if len(length) != 1 or shape_of(cov) != length * 2:
        raise ShapeError(
            "mean must be a vector and cov a square matrix of its length, "
            f"and their shapes are {length} and {shape_of(cov)}"
        )
    draw = Draw(bits, _batch(size) + length, others=(mean, cov))
    mean, cov = draw.real(mean, "mean"), numbers(cov, "cov")
    root = np.linalg.cholesky(cov) if method == "cholesky" else _square_root(cov, check_valid, tol)
    return draw(NORMAL) @ draw.placed(root.T) + mean


def dirichlet(bits: Philox4x32, alpha: Any, size: Any) -> NDArray:
    """`Generator.dirichlet`: gamma draws over their sum, in logarithms lest all underflow."""
    if len(length := shape_of(alpha)) != 1:
        raise ShapeError(f"alpha must be a vector, and its shape is {length}")
    draw = Draw(bits, _batch(size) + length, alpha)
    alpha = draw.real(alpha, "alpha", NON_NEGATIVE)
    # Far below 1, only the ratios of the parameters matter, and the quotients could overflow.
    largest = np.maximum(alpha.max(initial=0), 5e-324)
    scaled = abs(alpha) * np.maximum(1e-200 / largest, 1)
    logarithms = np.log(draw(GAMMA, alpha + 1)) - draw.exponential() / scaled
    weights = np.exp(logarithms - logarithms.max(-1, keepdims=True, initial=-_LARGEST))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1)


def multinomial(bits: Philox4x32, n: Any, pvals: Any, size: Any) -> NDArray:
    """`Generator.multinomial`. Binomial draws split the trials between halves of the outcomes."""
    if not shape_of(pvals) or not shape_of(pvals)[-1]:
        raise ShapeError(f"pvals needs a last axis with outcomes, not the shape {shape_of(pvals)}")
    *rows, outcomes = shape_of(pvals)
    batch = broadcast_shapes([shape_of(n), tuple(rows)])
    if size is not None and broadcast_shapes([batch, _batch(size)]) != _batch(size):
        raise ShapeError(f"parameters of shape {batch} do not fit the size {_batch(size)}")
    batch = batch if size is None else _batch(size)
    draw = Draw(bits, batch, others=(n, pvals))
    n, pvals = counts(n, "n"), numbers(pvals, "pvals")
    require(PROBABILITY.holds(pvals), f"pvals must {PROBABILITY.words}", pvals)
    leading = pvals[..., :-1].sum(-1)
    require(leading <= 1 + 1e-12, "pvals[..., :-1] must not sum to more than 1", leading)

    device, levels = draw.backend.name, (outcomes - 1).bit_length()
    masses = zeros((*rows, 1 << levels), device=device)
    masses[..., :outcomes] = draw.placed(pvals)
    masses[..., outcomes - 1] = draw.placed(np.maximum(1 - leading, 0))
    trials = full(batch, draw.placed(n), INT64, device=device)[..., None]
    for level in range(levels):
        halves = masses.reshape(*rows, 1 << level, 2, 1 << levels - level - 1).sum(-1)
        chance = np.fmin(halves[..., 0] / halves.sum(-1), 1)
        first = Draw(bits, trials.shape, trials)(BINOMIAL, trials, chance)
        trials = stack([first, trials - first], -1).reshape(*batch, 2 << level)
    return trials[..., :outcomes].copy()
