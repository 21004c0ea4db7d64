"""The rules of the special functions."""

from __future__ import annotations

import math

import numpy as np

from ndarray import special as s
from ndarray._autodiff.rules.calling import Row, chain
from ndarray._core.array import NDArray
from ndarray._numpy import ufuncs as u
from ndarray._numpy.elementwise import where

ROOT_PI, ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)
BY_SHAPE = "its derivative by a shape parameter has no closed form"
SHIFTS = 10  # of the trigamma's argument, after which its series has all the digits of a float64
TERMS = 10  # of the series for the slope of `exprel`
BERNOULLI = 7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6  # numbers 14 down to 2


def _trigamma(x: NDArray) -> NDArray:
    is_reflected = x < 0
    positive = where(is_reflected, 1 - x, x)
    step = 1 / (positive + SHIFTS)
    series: NDArray | float = 0.0
    for number in BERNOULLI:
        series = (step * step) * (series + number)
    total = step * (1 + step / 2 + series)
    for shift in range(SHIFTS):
        total = total + 1 / u.square(positive + shift)
    return where(is_reflected, u.square(math.pi / u.sin(math.pi * (x - u.rint(x)))) - total, total)


def _gamma_density(x: NDArray, y: NDArray) -> NDArray:
    return u.exp(s.xlogy(x - 1, y) - y - s.gammaln(x))


def _beta_density(x: NDArray, y: NDArray, z: NDArray) -> NDArray:
    return u.exp(s.xlogy(x - 1, z) + s.xlog1py(y - 1, -z) - s.betaln(x, y))


def _f_density(x: NDArray, y: NDArray, z: NDArray) -> NDArray:
    total = x * z + y
    return _beta_density(x / 2, y / 2, x * z / total) * (x / total) * (y / total)


def _t_density(x: NDArray, y: NDArray) -> NDArray:
    return u.exp(-(x + 1) / 2 * u.log1p(y * y / x) - s.betaln(x / 2, 0.5)) / u.sqrt(x)


def _over_x(value: NDArray, x: NDArray) -> NDArray:
    """A Bessel function of order 1 over its argument."""
    return where(x == 0, 0.5, value / x)


def _exprel_slope(x: NDArray) -> NDArray:
    """Near zero the quotient cancels, and its series does not."""
    series: NDArray | float = 0.0
    for n in range(TERMS, 0, -1):
        series = x * series + n / math.factorial(n + 1)
    is_near = abs(x) < 0.1
    far = where(is_near, 1, x)
    return where(is_near, series, (u.exp(far) - s.exprel(far)) / far)


def _boxcox_by_power(x: NDArray, y: NDArray) -> NDArray:
    """The transform is `log(x) * exprel(y * log(x))`."""
    return u.square(u.log(x)) * _exprel_slope(y * u.log(x))


def _elliptic_gap(x: NDArray) -> NDArray:
    """`(ellipk(x) - ellipe(x)) / x`, by its series near zero."""
    is_near = abs(x) < 1e-4
    far = where(is_near, 0.5, x)
    series = math.pi / 4 * (1 + x * (3 / 8 + x * (15 / 64 + x * (175 / 1024))))
    return where(is_near, series, (s.ellipk(far) - s.ellipe(far)) / far)


def _rgamma_slope(x: NDArray) -> NDArray:
    """By reflection where it has its zeros, at which `psi` is infinite."""
    is_left = x < 0.5
    z = where(is_left, 1 - x, x)
    turn = math.pi * (x - 2 * u.rint(x / 2))
    left = s.gamma(z) * (u.cos(turn) - s.psi(z) * u.sin(turn) / math.pi)
    return where(is_left, left, -s.psi(z) * s.rgamma(z))


SPECIAL: dict[str, Row] = {
    "beta": (
        lambda x, y, out: out * (s.psi(x) - s.psi(x + y)),
        lambda x, y, out: out * (s.psi(y) - s.psi(x + y)),
    ),
    "betainc": (BY_SHAPE, BY_SHAPE, _beta_density),
    "betaincc": (BY_SHAPE, BY_SHAPE, lambda x, y, z: -_beta_density(x, y, z)),
    "betaln": (lambda x, y: s.psi(x) - s.psi(x + y), lambda x, y: s.psi(y) - s.psi(x + y)),
    "boxcox": (lambda x, y: x ** (y - 1), _boxcox_by_power),
    "chdtr": (BY_SHAPE, lambda x, y: _gamma_density(x / 2, y / 2) / 2),
    "chdtrc": (BY_SHAPE, lambda x, y: _gamma_density(x / 2, y / 2) / -2),
    "ellipe": (lambda x: _elliptic_gap(x) / -2,),
    "ellipk": (lambda x, out: (out - _elliptic_gap(x)) / (2 - 2 * x),),
    "entr": (lambda x: -1 - u.log(x),),
    "erf": (lambda x: u.exp(-x * x) * (2 / ROOT_PI),),
    "erfc": (lambda x: u.exp(-x * x) * (-2 / ROOT_PI),),
    "erfcinv": (lambda out: u.exp(out * out) * (ROOT_PI / -2),),
    "erfcx": (lambda x, out: 2 * x * out - 2 / ROOT_PI,),
    "erfinv": (lambda out: u.exp(out * out) * (ROOT_PI / 2),),
    "exp1": (lambda x: -u.exp(-x) / x,),
    "expit": (lambda x, out: out * s.expit(-x),),
    "exprel": (_exprel_slope,),
    "fdtr": (BY_SHAPE, BY_SHAPE, _f_density),
    "fdtrc": (BY_SHAPE, BY_SHAPE, lambda x, y, z: -_f_density(x, y, z)),
    "gamma": (lambda x, out: out * s.psi(x),),
    "gammainc": (BY_SHAPE, _gamma_density),
    "gammaincc": (BY_SHAPE, lambda x, y: -_gamma_density(x, y)),
    "gammaln": (lambda x: s.psi(x),),
    "gammasgn": (None,),
    "huber": (
        lambda x, y: u.maximum(abs(y) - x, 0),
        lambda x, y: u.minimum(u.maximum(y, -x), x),
    ),
    "i0": (lambda x: s.i1(x),),
    "i0e": (lambda x, out: s.i1e(x) - u.sign(x) * out,),
    "i1": (lambda x, out: s.i0(x) - _over_x(out, x),),
    "i1e": (lambda x, out: s.i0e(x) - _over_x(out, x) - u.sign(x) * out,),
    "inv_boxcox": (
        lambda y, out: out ** (1 - y),
        lambda y, out: -(out ** (1 - y)) * _boxcox_by_power(out, y),
    ),
    "j0": (lambda x: -s.j1(x),),
    "j1": (lambda x, out: s.j0(x) - _over_x(out, x),),
    "k0": (lambda x: -s.k1(x),),
    "k0e": (lambda x, out: out - s.k1e(x),),
    "k1": (lambda x, out: -s.k0(x) - out / x,),
    "k1e": (lambda x, out: out - s.k0e(x) - out / x,),
    "kl_div": (lambda x, y: u.log(x / y), lambda x, y: 1 + chain(-x, 1 / y)),
    "log_expit": (lambda x: s.expit(-x),),
    "log_ndtr": (lambda x: 2 / ROOT_TAU / s.erfcx(x / -math.sqrt(2)),),
    "logit": (lambda x: 1 / (x * (1 - x)),),
    "ndtr": (lambda x: u.exp(x * x / -2) / ROOT_TAU,),
    "ndtri": (lambda out: u.exp(out * out / 2) * ROOT_TAU,),
    "psi": (_trigamma,),
    "rel_entr": (lambda x, y: u.log(x / y) + 1, lambda x, y: chain(-x, 1 / y)),
    "rgamma": (_rgamma_slope,),
    "stdtr": (BY_SHAPE, _t_density),
    "xlog1py": (lambda y: np.log1p(y), lambda x, y: chain(x, 1 / (1 + y))),
    "xlogy": (lambda y: np.log(y), lambda x, y: chain(x, 1 / y)),
    "y0": (lambda x: -s.y1(x),),
    "y1": (lambda x, out: s.y0(x) - out / x,),
}
