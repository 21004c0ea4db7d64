"""The optimizers, with PyTorch's formulas and defaults."""

from __future__ import annotations

from typing import Any

from ndarray.errors import ArgumentError
from ndarray.optim._base import Optimizer, Rule, setting, within


class SGD(Optimizer):
    """Gradient descent, with momentum if that is not zero.

    Parameters
    ----------
    params : nested lists, tuples and dicts of NDArray
        What `step` updates in place. Each of float16 or bfloat16 gets a float32 master copy.
    lr : float, or nested as `params`
        The learning rate: one for all, or a number for each parameter or for each whole branch.
    momentum : float
        The share of its velocity that a parameter keeps in a step.
    dampening : float
        The share of a gradient that the velocity does not take.
    nesterov : bool
        Whether a step looks ahead along the velocity. It needs momentum, and no dampening.
    weight_decay : float, or nested as `params`
        So much of a parameter is added to its gradient.

    Raises
    ------
    ArgumentError
        If a setting is out of range, there are no parameters, or two overlap.
    DTypeError
        If a parameter is not an NDArray of floats.

    Examples
    --------
    >>> w = nd.ones(2)
    >>> optimizer = nd.optim.SGD([w], lr=0.1)
    >>> optimizer.step([nd.asarray([2.0, -4.0])])
    >>> w.round(6).tolist()
    [0.8, 1.4]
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
    """Gradient descent by a running mean of the gradient, over its running root mean square.

    Parameters
    ----------
    params : nested lists, tuples and dicts of NDArray
        What `step` updates in place. Each of float16 or bfloat16 gets a float32 master copy.
    lr : float, or nested as `params`
        The learning rate: one for all, or a number for each parameter or for each whole branch.
    betas : pair of float
        The rates of decay of the mean gradient, and of its mean square.
    eps : float
        What is added to the root mean square.
    weight_decay : float, or nested as `params`
        So much of a parameter is added to its gradient.

    Raises
    ------
    ArgumentError
        If a setting is out of range, there are no parameters, or two overlap.
    DTypeError
        If a parameter is not an NDArray of floats.

    Examples
    --------
    >>> w = nd.ones(2)
    >>> optimizer = nd.optim.Adam([w], lr=0.1)
    >>> optimizer.step([nd.asarray([2.0, -4.0])])
    >>> w.round(6).tolist()
    [0.9, 1.1]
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
    """Adam, with a weight decay that does not pass through the gradient.

    Parameters
    ----------
    params, lr, betas, eps
        As for `Adam`.
    weight_decay : float, or nested as `params`
        Each step shrinks a parameter by `lr * weight_decay` of itself.

    Raises
    ------
    ArgumentError
        If a setting is out of range, there are no parameters, or two overlap.
    DTypeError
        If a parameter is not an NDArray of floats.

    Examples
    --------
    >>> w = nd.ones(2)
    >>> optimizer = nd.optim.AdamW([w], lr=0.1, weight_decay=0.5)
    >>> optimizer.step([nd.asarray([2.0, -4.0])])
    >>> w.round(6).tolist()
    [0.85, 1.05]
    """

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
