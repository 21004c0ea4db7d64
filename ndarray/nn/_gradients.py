"""`vjp`, and the table of backward passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import Function
from ndarray._core.transfers import as_operand, common_backend
from ndarray.errors import ArgumentError, DTypeError, ShapeError, StaleError


class Recorded(NamedTuple):
    """A result, its backward pass, and the arrays of the caller's that this reads.

    `backward` gives the gradients of the leading arguments.
    """

    out: NDArray
    backward: Callable[[NDArray], Sequence[NDArray | None]]
    saved: Sequence[Any] = ()


known_floats: set[dtypes.DType] = set()  # the dtypes that `floats` has let pass
_rules: dict[Callable[..., Any], Callable[..., Recorded]] = {}


def rule_for(operation: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register what `vjp` calls in the place of `operation`, with the same arguments."""

    def register(rule: Function) -> Function:
        _rules[operation] = rule
        return rule

    return register


def floats(x: Any, what: str, *near: Any) -> NDArray:
    """`x` as an array of real floats, on the device of any arrays `near`."""
    array = as_operand(x, common_backend((x, *near)) if near else None)
    if array.dtype not in known_floats:
        if dtypes.kind(array.dtype) != "f" or array.itemsize == 1:
            raise DTypeError(
                f"{what} must be of float16, bfloat16, float32 or float64, not {array.dtype}"
            )
        known_floats.add(array.dtype)
    return array


def widen(x: NDArray) -> NDArray:
    return x.astype(dtypes.widened(x.dtype), copy=False)


def vjp(
    op: Callable[..., Any], /, *args: Any, **options: Any
) -> tuple[NDArray, Callable[..., tuple[NDArray | None, ...]]]:
    """`op(*args, **options)`, and the function from its result's gradient to its arguments'.

    That gives an entry for each positional argument, None where it has no gradient. For a single
    number, such as a loss, the result's gradient is 1 unless given. It raises if an array that it
    needs has been written since.
    """
    if op not in _rules:
        names = ", ".join(sorted(each.__name__ for each in _rules))
        raise ArgumentError(
            f"{getattr(op, '__name__', op)} has no backward pass; these do: {names}"
        )
    out, inner, saved = _rules[op](*args, **options)
    watched = [(x._storage, x._storage.writes, x.shape) for x in saved if type(x) is NDArray]
    # The closure holds neither the result nor the arguments, so that they may die.
    shape, dtype, backend, count = out.shape, out.dtype, out._storage.backend, len(args)

    def backward(grad_out: Any = 1.0) -> tuple[NDArray | None, ...]:
        for storage, writes, own in watched:
            if storage.writes != writes:
                raise StaleError(
                    f"the backward pass of {op.__name__} needs an array of shape {own} that has "
                    "been written since; call it sooner, or write to a copy"
                )
        is_number = type(grad_out) in (int, float)
        grad = as_operand(grad_out, backend, dtypes.widened(dtype) if is_number else None)
        if grad.shape != shape:
            raise ShapeError(f"the gradient must have the result's shape {shape}, not {grad.shape}")
        return (*inner(floats(grad, "the gradient")), *[None] * count)[:count]

    return out, backward
