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


SPECIAL: dict[str, Row] = {
    "betainc": (BY_SHAPE, BY_SHAPE, _beta_density),
    "betaincc": (BY_SHAPE, BY_SHAPE, lambda x, y, z: -_beta_density(x, y, z)),
    "betaln": (lambda x, y: s.psi(x) - s.psi(x + y), lambda x, y: s.psi(y) - s.psi(x + y)),
    "chdtr": (BY_SHAPE, lambda x, y: _gamma_density(x / 2, y / 2) / 2),
    "chdtrc": (BY_SHAPE, lambda x, y: _gamma_density(x / 2, y / 2) / -2),
    "entr": (lambda x: -1 - u.log(x),),
    "erf": (lambda x: u.exp(-x * x) * (2 / ROOT_PI),),
    "erfc": (lambda x: u.exp(-x * x) * (-2 / ROOT_PI),),
    "erfcinv": (lambda out: u.exp(out * out) * (ROOT_PI / -2),),
    "erfcx": (lambda x, out: 2 * x * out - 2 / ROOT_PI,),
    "erfinv": (lambda out: u.exp(out * out) * (ROOT_PI / 2),),
    "expit": (lambda x, out: out * s.expit(-x),),
    "fdtr": (BY_SHAPE, BY_SHAPE, _f_density),
    "fdtrc": (BY_SHAPE, BY_SHAPE, lambda x, y, z: -_f_density(x, y, z)),
    "gamma": (lambda x, out: out * s.psi(x),),
    "gammainc": (BY_SHAPE, _gamma_density),
    "gammaincc": (BY_SHAPE, lambda x, y: -_gamma_density(x, y)),
    "gammaln": (lambda x: s.psi(x),),
    "i0": (lambda x: s.i1(x),),
    "i0e": (lambda x, out: s.i1e(x) - u.sign(x) * out,),
    "i1": (lambda x, out: s.i0(x) - _over_x(out, x),),
    "i1e": (lambda x, out: s.i0e(x) - _over_x(out, x) - u.sign(x) * out,),
    "log_expit": (lambda x: s.expit(-x),),
    "log_ndtr": (lambda x: 2 / ROOT_TAU / s.erfcx(x / -math.sqrt(2)),),
    "logit": (lambda x: 1 / (x * (1 - x)),),
    "ndtr": (lambda x: u.exp(x * x / -2) / ROOT_TAU,),
    "ndtri": (lambda out: u.exp(out * out / 2) * ROOT_TAU,),
    "psi": (_trigamma,),
    "rel_entr": (lambda x, y: u.log(x / y) + 1, lambda x, y: chain(-x, 1 / y)),
    "stdtr": (BY_SHAPE, _t_density),
    "xlog1py": (lambda y: np.log1p(y), lambda x, y: chain(x, 1 / (1 + y))),
    "xlogy": (lambda y: np.log(y), lambda x, y: chain(x, 1 / y)),
}
