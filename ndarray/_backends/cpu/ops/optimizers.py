"""Optimizers' steps, and the norm and scaling of gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes


def _descent(x: Any, gradient: Any, state: Any, rate: float, decay: float, *_: float) -> Any:
    return x - rate * (gradient + decay * x if decay else gradient)


def _momentum(x: Any, gradient: Any, state: Any, *numbers: float) -> Any:
    rate, decay, step, momentum, dampening, looks_ahead, _ = numbers
    gradient = gradient + decay * x if decay else gradient
    state[0] = momentum * state[0] + (1 - dampening if step > 1 else 1) * gradient
    return x - rate * (gradient + momentum * state[0] if looks_ahead else state[0])


def _adam(x: Any, gradient: Any, state: Any, *numbers: float) -> Any:
    rate, decay, step, first, second, eps, is_decoupled = numbers
    if decay:
        x, gradient = (
            (x * (1 - rate * decay), gradient) if is_decoupled else (x, gradient + decay * x)
        )
    state[0] += (1 - first) * (gradient - state[0])
    state[1] += (1 - second) * (gradient * gradient - state[1])
    spread = np.sqrt(state[1]) / (1 - second**step) ** 0.5 + eps
    return x - rate / (1 - first**step) * (state[0] / spread)


RULES: dict[str, Callable[..., Any]] = {"Descent": _descent, "Momentum": _momentum, "Adam": _adam}


def update(
    rate: Any,
    numbers: Any,
    steps: Any,
    *arrays: Any,
    rule: str,
    places: Sequence[tuple[int, int, int]],
    rereads: bool,
) -> None:
    pairs = [each.reshape(-1) for each in arrays[4:]]
    for (number, which, offset), x, gradient in zip(places, pairs[::2], pairs[1::2], strict=True):
        state = arrays[which][:, offset : offset + x.size]
        exact = x if x.dtype == state.dtype else state[-1]
        if rereads:
            differs = dtypes.host_cast(exact, x.dtype) != x
            np.copyto(exact, dtypes.host_cast(x, exact.dtype), where=differs)
        step = int(steps[number]) + 1
        own = float(rate[number]), float(numbers[4 + number]), step, *numbers[:4].tolist()
        exact[...] = RULES[rule](exact, dtypes.host_cast(gradient, state.dtype), state, *own)
        x[...] = dtypes.host_cast(exact, x.dtype)


def sum_squares(partials: Any, *arrays: Any) -> None:
    partials[...] = 0
    partials[0] = sum(np.square(dtypes.host_cast(x, dtypes.FLOAT64)).sum() for x in arrays)


def scale(factor: Any, *arrays: Any) -> None:
    for x in arrays:
        wide = dtypes.widened(x.dtype)
        x[...] = dtypes.host_cast(dtypes.host_cast(x, wide) * factor.astype(wide), x.dtype)
