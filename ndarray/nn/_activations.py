"""Activations. Each is a row of the operation table, so it fuses with its neighbours."""

from __future__ import annotations

from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.recording.elementwise import apply, unary
from ndarray._ir import activations as rows
from ndarray._ir.activations import Activation
from ndarray.errors import ArgumentError, ShapeError
from ndarray.nn._gradients import floats, known_floats, widen


def _forward(row: Activation, x: Any, *parameters: float) -> NDArray:
    if not parameters and type(x) is NDArray and x._layout.dtype in known_floats:
        return unary(row.forward, x)
    return apply(row.forward, (floats(x, f"the input of {row.forward}"), *map(float, parameters)))


def recorded(row: Activation, x: Any, *parameters: float) -> Recorded:
    x = floats(x, f"the input of {row.forward}")

    def backward(grad: NDArray) -> list[NDArray]:
        return [apply(row.backward, (x, grad, *map(float, parameters)))]

    return Recorded(_forward(row, x, *parameters), backward, [x])


def relu(x: Any) -> NDArray:
    """`maximum(x, 0)`.

    Parameters
    ----------
    x : array
        Floats, of any shape.

    Raises
    ------
    DTypeError
        If `x` is not of floats.

    Examples
    --------
    >>> nd.nn.relu([-1.0, 2.0]).tolist()
    [0.0, 2.0]
    """
    return _forward(rows.RELU, x)


def leaky_relu(x: Any, negative_slope: float = 0.01) -> NDArray:
    """`x` where it is positive, and `negative_slope * x` elsewhere.

    Parameters
    ----------
    x : array
        Floats, of any shape.
    negative_slope : float
        The slope below zero.

    Raises
    ------
    DTypeError
        If `x` is not of floats.

    Examples
    --------
    >>> nd.nn.leaky_relu([-1.0, 2.0], 0.25).tolist()
    [-0.25, 2.0]
    """
    return _forward(rows.LEAKY_RELU, x, negative_slope)


def elu(x: Any, alpha: float = 1.0) -> NDArray:
    """`x` where it is positive, and `alpha * expm1(x)` elsewhere.

    Parameters
    ----------
    x : array
        Floats, of any shape.
    alpha : float
        The result tends to `-alpha` far below zero.

    Raises
    ------
    DTypeError
        If `x` is not of floats.

    Examples
    --------
    >>> nd.nn.elu([-1.0, 2.0]).round(3).tolist()
    [-0.632, 2.0]
    """
    return _forward(rows.ELU, x, alpha)


def _gelu_row(approximate: str) -> Activation:
    if approximate not in ("none", "tanh"):
        raise ArgumentError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return rows.GELU_TANH if approximate == "tanh" else rows.GELU


def gelu(x: Any, *, approximate: str = "none") -> NDArray:
    """`x` times the normal distribution function of `x`.

    Parameters
    ----------
    x : array
        Floats, of any shape.
    approximate : {"none", "tanh"}
        The exact function, or the "tanh" form, which can join a 16-bit matrix product.

    Raises
    ------
    DTypeError
        If `x` is not of floats.
    ArgumentError
        If `approximate` is anything else.

    Examples
    --------
    >>> nd.nn.gelu([-1.0, 2.0]).round(3).tolist()
    [-0.159, 1.954]
    """
    return _forward(_gelu_row(approximate), x)


def silu(x: Any) -> NDArray:
    """`x * sigmoid(x)`.

    Parameters
    ----------
    x : array
        Floats, of any shape.

    Raises
    ------
    DTypeError
        If `x` is not of floats.

    Examples
    --------
    >>> nd.nn.silu([0.0, 2.0]).round(3).tolist()
    [0.0, 1.762]
    """
    return _forward(rows.SILU, x)


def sigmoid(x: Any) -> NDArray:
    """`1 / (1 + exp(-x))`.

    Parameters
    ----------
    x : array
        Floats, of any shape.

    Raises
    ------
    DTypeError
        If `x` is not of floats.

    Examples
    --------
    >>> nd.nn.sigmoid([0.0, 2.0]).round(3).tolist()
    [0.5, 0.881]
    """
    return _forward(rows.SIGMOID, x)


def softplus(x: Any, beta: float = 1.0) -> NDArray:
    """`log(1 + exp(beta * x)) / beta`, without overflow.

    Parameters
    ----------
    x : array
        Floats, of any shape.
    beta : float
        The larger, the closer the result is to `relu`.

    Raises
    ------
    DTypeError
        If `x` is not of floats.

    Examples
    --------
    >>> nd.nn.softplus([0.0, 1000.0]).round(3).tolist()
    [0.693, 1000.0]
    """
    return _forward(rows.SOFTPLUS, x, beta)


rule_for(relu)(lambda x: recorded(rows.RELU, x))
rule_for(leaky_relu)(lambda x, negative_slope=0.01: recorded(rows.LEAKY_RELU, x, negative_slope))
rule_for(elu)(lambda x, alpha=1.0: recorded(rows.ELU, x, alpha))
rule_for(gelu)(lambda x, *, approximate="none": recorded(_gelu_row(approximate), x))
rule_for(silu)(lambda x: recorded(rows.SILU, x))
rule_for(sigmoid)(lambda x: recorded(rows.SIGMOID, x))
rule_for(softplus)(lambda x, beta=1.0: recorded(rows.SOFTPLUS, x, beta))


def _halves(x: NDArray) -> tuple[NDArray, NDArray]:
    if not x.ndim or x.shape[-1] % 2:
        raise ShapeError(f"swiglu splits the last axis in halves, and the shape is {x.shape}")
    return x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]


@differentiable("x", "y")
def swiglu(x: Any, y: Any = None) -> NDArray:
    """`silu(x) * y`.

    Parameters
    ----------
    x : array
        The gate. Without `y`, the first half of its last axis is the gate and the second is `y`.
    y : array, optional
        The values, in the shape of `x`.

    Raises
    ------
    ShapeError
        If the shapes differ, or the axis to halve has an odd length.

    Examples
    --------
    >>> nd.nn.swiglu([2.0, 10.0]).round(2).tolist()
    [17.62]
    """
    return _swiglu(x, y).out


@rule_for(swiglu)
def _swiglu(x: Any, y: Any = None) -> Recorded:
    x = floats(x, "the input of swiglu", y)
    gate, value = _halves(x) if y is None else (x, floats(y, "the input of swiglu", x))
    if gate.shape != value.shape:
        raise ShapeError(f"swiglu needs inputs of one shape, not {gate.shape} and {value.shape}")
    dtype, is_whole = dtypes.promote(gate.dtype, value.dtype), y is None

    def backward(grad: NDArray) -> list[NDArray]:
        whole = NDArray(x.shape, x.dtype, device=x.device) if is_whole else None
        wide = gate.astype(dtypes.widened(dtype), copy=False)
        parts = [apply(rows.SILU.backward, (wide, widen(grad) * value)), silu(wide) * grad]
        if whole is None:
            return [parts[0].astype(gate.dtype, copy=False), parts[1].astype(value.dtype)]
        for target, part in zip(_halves(whole), parts, strict=True):
            target[...] = part
        return [whole]

    wide = gate.astype(dtypes.widened(dtype), copy=False)
    return Recorded((silu(wide) * value).astype(dtype, copy=False), backward, [gate, value])
