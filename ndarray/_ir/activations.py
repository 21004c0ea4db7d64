"""The rows of the operation table for neural networks, as in kernels/elementwise/activation.cuh.

Each activation has a second row, `name_backward(x, gradient, ...)`. Parameters come last.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType, Kind
from ndarray._ir.operations import Operation
from ndarray._ir.typing_rules import Typed

CUBIC, TWICE_ROOT = 0.044715, math.sqrt(8 / math.pi)  # of GELU's tanh form


class Activation(NamedTuple):
    forward: Operation
    backward: Operation


def _row(name: str, function: Callable[..., Any], arrays: int, extras: int, cost: int) -> Operation:
    """Its arrays have one float dtype. Its parameters are not rounded to a narrow one."""

    def loop(kinds: Sequence[Kind], wanted: DType | None, casting: str) -> list[DType]:
        dtype = np.dtype(kinds[0])
        return [*[dtype] * arrays, *[dtypes.widened(dtype)] * extras, dtype]

    return Operation(
        name, Typed(function, arrays + extras, loop), cost, header="elementwise/activation"
    )


def _rows(
    name: str, value: Callable[..., Any], backward: Callable[..., Any], cost: int, extras: int = 0
) -> Activation:
    return Activation(
        _row(name, value, 1, extras, cost), _row(f"{name}_backward", backward, 2, extras, 2 * cost)
    )


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _normal_cdf(x: Any) -> Any:
    try:
        from scipy.special import erfc
    except ImportError:
        erfc = np.vectorize(math.erfc, [float])
    return erfc(x.astype(float) / -math.sqrt(2)) / 2


def _gelu_backward(x: Any, g: Any) -> Any:
    return g * (_normal_cdf(x) + x * np.exp(x * x / -2) / math.sqrt(2 * math.pi))


def _gated_backward(x: Any, inner: Any, slope: Any) -> Any:
    """The derivative of `x * sigmoid(inner)`, where `slope` is that of `inner`."""
    density = _sigmoid(inner) * _sigmoid(-inner)
    return _sigmoid(inner) + np.where(density == 0, 0, density * x * slope)


def _gelu_inner(x: Any) -> Any:
    return TWICE_ROOT * x * (1 + CUBIC * x * x)


RELU = _rows("relu", lambda x: np.maximum(x, 0), lambda x, g: np.where(x <= 0, 0, g), 2)
LEAKY_RELU = _rows(
    "leaky_relu",
    lambda x, slope: np.where(x > 0, x, slope * x),
    lambda x, g, slope: np.where(x > 0, g, slope * g),
    cost=2,
    extras=1,
)
ELU = _rows(
    "elu",
    lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    lambda x, g, alpha: np.where(x > 0, g, g * alpha * np.exp(x)),
    cost=24,
    extras=1,
)
GELU = _rows("gelu", lambda x: x * _normal_cdf(x), _gelu_backward, 32)
GELU_TANH = _rows(
    "gelu_tanh",
    lambda x: x * _sigmoid(_gelu_inner(x)),
    lambda x, g: g * _gated_backward(x, _gelu_inner(x), TWICE_ROOT * (1 + 3 * CUBIC * x * x)),
    cost=12,
)
SILU = _rows("silu", lambda x: x * _sigmoid(x), lambda x, g: g * _gated_backward(x, x, 1), 12)
SIGMOID = _rows("sigmoid", _sigmoid, lambda x, g: g * _sigmoid(x) * _sigmoid(-x), 12)
SOFTPLUS = _rows(
    "softplus",
    lambda x, beta: np.logaddexp(beta * x, 0) / beta,
    lambda x, g, beta: g * _sigmoid(beta * x),
    cost=32,
    extras=1,
)

# Good to a part in 10^5, and so enough for results that are rounded to a narrow float.
QUICK_EXP = _row("quick_exp", np.exp, 1, 0, 2)


def _log_sum_exp(x: np.ndarray, axis: tuple[int, ...]) -> Any:
    peak = np.maximum(x.max(axis, keepdims=True), np.finfo(x.dtype).min)
    return np.log(np.exp(x - peak).sum(axis))


# The logarithm of the sum of `exp(x - x.max())`, in one pass.
LOG_SUM_EXP = Operation("LogSumExp", _log_sum_exp, cost=8, header="elementwise/activation")
