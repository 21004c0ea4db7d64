"""`vjp`, which gives the backward pass of one operation, and the dtypes that those take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import rules
from ndarray._core.transfers import as_operand, common_backend
from ndarray.errors import ArgumentError, DTypeError, ShapeError, StaleError

known_floats: set[dtypes.DType] = set()  # the dtypes that `floats` has let pass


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
) -> tuple[NDArray, Callable[..., tuple[NDArray | Any, ...]]]:
    """`op(*args, **options)`, and the function from its result's gradient to its arguments'.

    To differentiate a whole function, use `ndarray.grad`.

    Parameters
    ----------
    op : function
        One of `ndarray.nn`, but not a convolution, a pooling, a norm by channel or one that
        samples.
    *args, **options
        Its arguments.

    Returns
    -------
    out : NDArray
        The result.
    backward : function
        Gives an entry for each positional argument, None where it has no gradient. For a single
        number, such as a loss, the result's gradient is 1 unless given.

    Raises
    ------
    ArgumentError
        If `op` has no backward pass.
    StaleError
        From `backward`, if an array that it needs has been written since.

    Examples
    --------
    >>> out, backward = nd.nn.vjp(nd.nn.relu, nd.asarray([-1.0, 2.0]))
    >>> backward(nd.ones(2))[0].tolist()
    [0.0, 1.0]
    """
    if op not in rules or op.__module__ != __package__:
        names = ", ".join(sorted(each.__name__ for each in rules if each.__module__ == __package__))
        raise ArgumentError(
            f"{getattr(op, '__name__', op)} has no backward pass; these do: {names}"
        )
    recorded = rules[op](*args, **options)
    assert recorded
    out, inner, saved = recorded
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
