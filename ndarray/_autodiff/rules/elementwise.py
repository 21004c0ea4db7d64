"""The rules of the ufuncs and the activations. Where inputs tie, they share the cotangent."""

from __future__ import annotations

import math
from typing import Any

from ndarray._autodiff.rules.calling import Row, Rule, chain, quotient
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import apply
from ndarray._ir import activations
from ndarray._ir.activations import CUBIC, TWICE_ROOT, Activation
from ndarray._numpy import ufuncs as u
from ndarray._numpy.elementwise import where

LN2, LN10 = math.log(2), math.log(10)


def same() -> int:
    return 1


def _extreme(beats: Any, skips_nan: bool = False) -> Row:
    def share(g: NDArray, own: Any, other: Any) -> NDArray:
        wins = beats(own, other) | (other != other) if skips_nan else beats(own, other)
        return where(wins, g, where(u.equal(own, other), g * 0.5, 0))

    return lambda g, x, y: share(g, x, y), lambda g, x, y: share(g, y, x)


def _sign(g: NDArray, x: NDArray, out: NDArray) -> NDArray | None:
    return chain((g * out.conj()).imag, 1j * out / abs(x)) if x.dtype.kind == "c" else None


def _over_squared_radius(top: NDArray, x: NDArray, y: NDArray) -> NDArray:
    radius = u.hypot(x, y)
    return quotient(quotient(top, radius), radius)


def _by_divisor(y: NDArray, out: NDArray) -> NDArray:
    """One that is broadcast is divided by once."""
    return out * (-1 / y) if y.size < out.size and y.itemsize > 2 else quotient(-out, y)


_PRODUCT: Row = lambda y: y, lambda x: x
_QUOTIENT: Row = lambda y: quotient(1, y), _by_divisor
_POWER: Row = lambda x, y: chain(y, x ** (y - 1)), lambda x, out: chain(out, u.log(x))

UFUNCS: dict[str, Row] = {
    "absolute": (lambda g, x: chain(g, u.sign(x)),),
    "add": (same, same),
    "arccos": (lambda x: quotient(-1, u.sqrt((1 - x) * (1 + x))),),
    "arccosh": (lambda x: quotient(1, u.sqrt(x - 1) * u.sqrt(x + 1)),),
    "arcsin": (lambda x: quotient(1, u.sqrt((1 - x) * (1 + x))),),
    "arcsinh": (
        lambda x: quotient(1, u.sqrt(1 + x * x) if x.dtype.kind == "c" else u.hypot(x, 1)),
    ),
    "arctan": (lambda x: quotient(1, 1 + x * x),),
    "arctan2": (
        lambda x, y: _over_squared_radius(y, x, y),
        lambda x, y: _over_squared_radius(-x, x, y),
    ),
    "arctanh": (lambda x: quotient(1, (1 - x) * (1 + x)),),
    "cbrt": (lambda out: quotient(1, 3 * out * out),),
    "chain": _PRODUCT,
    "conjugate": (lambda g: g.conj(),),
    "copy": (same,),
    "copysign": (lambda x, y: u.copysign(1, x) * u.copysign(1, y), None),
    "cos": (lambda x: -u.sin(x),),
    "cosh": (lambda x: u.sinh(x),),
    "deg2rad": (lambda: math.pi / 180,),
    "divide": _QUOTIENT,
    "exp": (lambda out: out,),
    "exp2": (lambda out: out * LN2,),
    "expm1": (lambda x: u.exp(x),),
    "fabs": (lambda x: u.copysign(1, x),),  # at zero too, as `modf` needs
    "float_power": _POWER,
    "fmax": _extreme(u.greater, skips_nan=True),
    "fmin": _extreme(u.less, skips_nan=True),
    "fmod": (same, lambda x, y, out: u.rint((out - x) / y)),
    "heaviside": (None, lambda x, y: (x == 0).astype(y.dtype)),
    "hypot": (lambda x, out: chain(x, quotient(1, out)), lambda y, out: chain(y, quotient(1, out))),
    "ldexp": (lambda g, y: u.ldexp(g, y), None),
    "log": (lambda x: quotient(1, x),),
    "log10": (lambda x: quotient(1, x * LN10),),
    "log1p": (lambda x: quotient(1, 1 + x),),
    "log2": (lambda x: quotient(1, x * LN2),),
    "logaddexp": (
        lambda x, y: quotient(1, 1 + u.exp(y - x)),
        lambda x, y: quotient(1, 1 + u.exp(x - y)),
    ),
    "logaddexp2": (
        lambda x, y: quotient(1, 1 + u.exp2(y - x)),
        lambda x, y: quotient(1, 1 + u.exp2(x - y)),
    ),
    "maximum": _extreme(u.greater),
    "minimum": _extreme(u.less),
    "multiply": _PRODUCT,
    "negative": (lambda: -1,),
    "nextafter": (same, None),
    "positive": (same,),
    "power": _POWER,
    "quick_exp": (lambda out: out,),
    "quotient": _QUOTIENT,
    "rad2deg": (lambda: 180 / math.pi,),
    "reciprocal": (lambda out: -out * out,),
    "remainder": (same, lambda x, y: -(x // y)),
    "sign": (_sign,),
    "sin": (lambda x: u.cos(x),),
    "sinh": (lambda x: u.cosh(x),),
    "sqrt": (lambda out: quotient(0.5, out),),
    "square": (lambda x: 2 * x,),
    "subtract": (same, lambda: -1),
    "tan": (lambda out: 1 + out * out,),
    "tanh": (lambda out: (1 - out) * (1 + out),),
    "where": (None, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g)),
    **dict.fromkeys("ceil exponent floor floor_divide rint spacing trunc".split(), (None, None)),
}


def _sigmoid(x: NDArray) -> NDArray:
    return apply(activations.SIGMOID.forward, (x,))


def _bell(x: NDArray) -> NDArray:
    """The slope of the sigmoid."""
    return _sigmoid(x) * _sigmoid(-x)


def _gated_curvature(x: NDArray, inner: NDArray, slope: Any, bend: Any) -> NDArray:
    """That of `x * sigmoid(inner)`, from the first two derivatives of `inner`."""
    return chain(_bell(inner), 2 * slope + x * (bend + slope * slope * (1 - 2 * _sigmoid(inner))))


def _gelu_tanh_curvature(x: NDArray) -> NDArray:
    inner, slope = TWICE_ROOT * x * (1 + CUBIC * x * x), TWICE_ROOT * (1 + 3 * CUBIC * x * x)
    return _gated_curvature(x, inner, slope, TWICE_ROOT * 6 * CUBIC * x)


def _activation(row: Activation, curvature: Rule | None) -> dict[str, Row]:
    """The rules of both its passes. `curvature` takes the input and any parameter."""

    def pulled(g: NDArray, x: NDArray, parameter: Any) -> NDArray:
        return apply(row.backward, (x, g) if parameter is None else (x, g, parameter))

    def bent(g: NDArray, x: NDArray, y: NDArray, z: Any) -> NDArray:
        assert curvature
        return chain(g, chain(y, curvature(x) if z is None else curvature(x, float(z))))

    return {
        row.forward.name: (lambda g, x, y: pulled(g, x, y),),
        row.backward.name: (bent if curvature else None, lambda g, x, z: pulled(g, x, z)),
    }


ACTIVATIONS: dict[str, Row] = {
    **_activation(activations.RELU, None),
    **_activation(activations.LEAKY_RELU, None),
    **_activation(activations.ELU, lambda x, alpha: where(x > 0, 0, alpha * u.exp(x))),
    **_activation(
        activations.GELU, lambda x: u.exp(x * x / -2) * (2 - x * x) / math.sqrt(math.tau)
    ),
    **_activation(activations.GELU_TANH, _gelu_tanh_curvature),
    **_activation(activations.SILU, lambda x: _gated_curvature(x, x, 1, 0)),
    **_activation(activations.SIGMOID, lambda x: _bell(x) * (1 - 2 * _sigmoid(x))),
    **_activation(activations.SOFTPLUS, lambda x, beta: beta * _bell(beta * x)),
    # Its result has the sign of its input, which can then stay within a product.
    "relu": (lambda g, out: apply(activations.RELU.backward, (out, g)),),
}
