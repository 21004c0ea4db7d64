"""Functions that are differentiated as a whole, by a rule, and not through their instructions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from ndarray._core.array import NDArray
from ndarray._core.dispatch import Function, methods
from ndarray._ir.listeners import is_followed, listeners


class Recorded(NamedTuple):
    """A result, its backward pass, and the arrays that this reads and the caller can also reach.

    `backward` takes the cotangent of each array of the result, None where there is none, and gives
    those of the leading arguments. A complex one is the derivative by the real part plus `1j` times
    that by the imaginary part.
    """

    out: Any
    backward: Callable[..., Sequence[NDArray | None]]
    saved: Sequence[Any] = ()


Rule = Callable[..., Recorded | None]  # None leaves this call to its instructions
rules: dict[Callable[..., Any], Rule] = {}


def differentiable(*names: str) -> Callable[[Function], Function]:
    """For a function whose rule gives the gradients of the parameters with these names."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> Any:
            if listeners:
                return methods["call_by_rule"](function, rules[call], names, args, options)
            return function(*args, **options)

        return cast(Function, call)

    return decorate


def rule_for(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register what is called in the place of `function`, with the same arguments."""

    def register(rule: Function) -> Function:
        rules[function] = rule
        return rule

    return register


def needs_gradient(*values: Any) -> bool:
    """Whether any is an array that depends on an argument which is being differentiated."""
    return bool(listeners) and any(type(x) is NDArray and is_followed(x._storage) for x in values)


def is_wanted(x: NDArray) -> bool:
    """Inside a rule, whether the gradient of this argument will be used."""
    return any(each.wants(x._storage) for each in listeners[:])


def constant(x: NDArray) -> NDArray:
    """Its values, through which no gradient passes."""
    return methods["stop_gradient"](x) if needs_gradient(x) else x


@differentiable("smooth", "exact")
def with_gradient_of(smooth: NDArray, exact: NDArray) -> NDArray:
    """`exact`, which is a formula `smooth` with its special cases mended, and has its gradient."""
    return exact


@rule_for(with_gradient_of)
def _with_gradient_of(smooth: NDArray, exact: NDArray) -> Recorded:
    return Recorded(with_gradient_of(smooth, exact).copy("K"), lambda g: [g])
