"""The optimizers, with PyTorch's formulas and defaults."""

from __future__ import annotations

from typing import Any

from ndarray.errors import ArgumentError
from ndarray.optim._base import Optimizer, Rule, setting, within


class SGD(Optimizer):
    """Gradient descent, with momentum if that is not zero.

    `params` is nested lists, tuples and dicts of arrays. `lr` and `weight_decay` are each one
    number, or are nested alike, with a number for each parameter or for each whole branch.
    """

    momentum = setting("momentum", "The share of its velocity that a parameter keeps in a step.")
    dampening = setting("dampening", "The share of a gradient that the velocity does not take.")
    nesterov = setting("nesterov", "Whether a step looks ahead along the velocity.")

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        *,
        momentum: float = 0.0,
        dampening: float = 0.0,
        nesterov: bool = False,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(
            params, lr, weight_decay, momentum=momentum, dampening=dampening, nesterov=nesterov
        )

    def _check(self, momentum: float, dampening: float, nesterov: bool) -> dict[str, Any]:
        if nesterov and (not momentum or dampening):
            raise ArgumentError("Nesterov's method needs momentum, and no dampening")
        numbers = {"momentum": momentum, "dampening": dampening}
        return {name: within(name, x) for name, x in numbers.items()} | {"nesterov": bool(nesterov)}

    def _rule_for(self, settings: dict[str, Any]) -> Rule:
        numbers = settings["momentum"], settings["dampening"], settings["nesterov"]
        return Rule("Momentum", ("velocity",), numbers) if numbers[0] else Rule("Descent")


class Adam(Optimizer):
    """Adam, in which `weight_decay` times a parameter is added to its gradient.

    `params` is nested lists, tuples and dicts of arrays. `lr` and `weight_decay` are each one
    number, or are nested alike, with a number for each parameter or for each whole branch.
    """

    betas = setting("betas", "The rates of decay of the mean gradient, and of its mean square.")
    eps = setting("eps", "What is added to the root mean square, which a step is divided by.")

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(params, lr, weight_decay, betas=betas, eps=eps)

    def _check(self, betas: Any, eps: float) -> dict[str, Any]:
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ArgumentError(f"betas must be a pair, not {betas!r}")
        return {"betas": tuple(within("a beta", x, 1) for x in betas), "eps": within("eps", eps)}

    def _rule_for(self, settings: dict[str, Any]) -> Rule:
        numbers = *settings["betas"], settings["eps"], isinstance(self, AdamW)
        return Rule("Adam", ("mean", "mean_square"), numbers)


class AdamW(Adam):
    """Adam, in which each step also shrinks a parameter by `lr * weight_decay` of itself."""

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: Any = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas=betas, eps=eps, weight_decay=weight_decay)
