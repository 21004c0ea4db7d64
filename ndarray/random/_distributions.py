"""The distributions of one variable, which both generators have, as formulas over a few draws."""

from __future__ import annotations

import math
from typing import Any, overload

import numpy as np

from ndarray._base.dtypes import INT64
from ndarray._core.array import NDArray
from ndarray._core.signatures import Integers
from ndarray.errors import RangeError
from ndarray.random._bit_generator import Philox4x32
from ndarray.random._draws import (
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    Draw,
    Rule,
    counts,
    quiet,
    require,
)
from ndarray.random._samplers import (
    BINOMIAL,
    GAMMA,
    NORMAL,
    POISSON,
    UNIFORM,
    VONMISES,
    ZIPF,
)

LARGEST_MEAN = 2.0**63 - 10 * 2.0**31.5  # ten deviations short of overflow, as in NumPy
POISSON_MEAN = Rule(f"be from 0 to {LARGEST_MEAN:.4g}", lambda x: (x >= 0) & (x <= LARGEST_MEAN))
ABOVE_ZERO = Rule("be above 0 and at most 1", lambda x: (x > 0) & (x <= 1))
BELOW_ONE = Rule("be at least 0 and below 1", lambda x: (x >= 0) & (x < 1))
ABOVE_ONE = Rule("be above 1", lambda x: x > 1)


def _chisquare(draw: Draw, df: Any) -> Any:
    return 2.0 * draw(GAMMA, df / 2)


def _noncentral_chisquare(draw: Draw, df: Any, nonc: Any) -> Any:
    # Beyond the reach of a Poisson draw, its spread is below a billionth of its mean.
    mean = np.fmin(nonc / 2, LARGEST_MEAN)
    return _chisquare(draw, df + 2 * (draw(POISSON, mean) + (nonc / 2 - mean)))


def _as_count(whole: Any) -> Any:
    return np.minimum(whole, 2.0**63 - 1024).astype(INT64)


class Distributions:
    """Parameters broadcast against each other and against `size`.

    Without a `size`, the result is a Python scalar unless a parameter is an array.
    """

    _bits: Philox4x32
    _takes_reversed_bounds = False

    @overload
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Integers = ...) -> NDArray: ...
    @quiet
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Draws spread evenly from `low` up to `high`."""
        draw = Draw(self._bits, size, low, high)
        low, high = draw.together(low=low, high=high)
        span = high - low
        require(abs(span) < math.inf, "high - low must be finite", span, error=RangeError)
        if not self._takes_reversed_bounds:
            require(span >= 0, "high - low must not be negative", span)
        return draw.result(draw.placed(low) + draw.placed(span) * draw(UNIFORM))

    @overload
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Integers = ...) -> NDArray: ...
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Gaussian draws with the mean `loc` and the standard deviation `scale`."""
        draw = Draw(self._bits, size, loc, scale)
        loc, scale = draw.real(loc, "loc"), draw.real(scale, "scale", NON_NEGATIVE)
        return draw.result(loc + scale * draw(NORMAL))

    @overload
    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Integers = ...) -> NDArray: ...
    @quiet
    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        """Draws whose logarithm is normal, with this mean and standard deviation."""
        draw = Draw(self._bits, size, mean, sigma)
        mean, sigma = draw.real(mean, "mean"), draw.real(sigma, "sigma", NON_NEGATIVE)
        return draw.result(np.exp(mean + sigma * draw(NORMAL)))

    @overload
    def exponential(self, scale: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def exponential(self, scale: Any = 1.0, size: Integers = ...) -> NDArray: ...
    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Exponential draws with the mean `scale`."""
        draw = Draw(self._bits, size, scale)
        return draw.result(draw.real(scale, "scale", NON_NEGATIVE) * draw.exponential())

    @overload
    def gamma(self, shape: Any, scale: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def gamma(self, shape: Any, scale: Any = 1.0, size: Integers = ...) -> NDArray: ...
    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        """Gamma draws with the mean `shape * scale`."""
        draw = Draw(self._bits, size, shape, scale)
        shape = draw.real(shape, "shape", NON_NEGATIVE)
        return draw.result(draw.real(scale, "scale", NON_NEGATIVE) * draw(GAMMA, shape))

    @overload
    def beta(self, a: Any, b: Any, size: None = None) -> Any: ...
    @overload
    def beta(self, a: Any, b: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        """Beta draws, between 0 and 1, with the mean `a / (a + b)`."""
        draw = Draw(self._bits, size, a, b)
        a, b = draw.real(a, "a", POSITIVE), draw.real(b, "b", POSITIVE)
        # Two gamma draws of small shapes would both underflow. Each is one of the next shape times
        # exp(-exponential / shape), and only the ratio of those factors is needed.
        least = np.minimum(a, b)
        exponent = draw.exponential() * (least / a) - draw.exponential() * (least / b)
        odds = draw(GAMMA, b + 1) / draw(GAMMA, a + 1) * np.exp(exponent / least)
        return draw.result(1 / (1 + odds))

    @overload
    def chisquare(self, df: Any, size: None = None) -> Any: ...
    @overload
    def chisquare(self, df: Any, size: Integers = ...) -> NDArray: ...
    def chisquare(self, df: Any, size: Any = None) -> Any:
        """Chi-squared draws with `df` degrees of freedom."""
        draw = Draw(self._bits, size, df)
        return draw.result(_chisquare(draw, draw.real(df, "df", POSITIVE)))

    @overload
    def noncentral_chisquare(self, df: Any, nonc: Any, size: None = None) -> Any: ...
    @overload
    def noncentral_chisquare(self, df: Any, nonc: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def noncentral_chisquare(self, df: Any, nonc: Any, size: Any = None) -> Any:
        """Chi-squared draws with the noncentrality `nonc`."""
        draw = Draw(self._bits, size, df, nonc)
        df, nonc = draw.real(df, "df", POSITIVE), draw.real(nonc, "nonc", NON_NEGATIVE)
        return draw.result(_noncentral_chisquare(draw, df, nonc))

    @overload
    def f(self, dfnum: Any, dfden: Any, size: None = None) -> Any: ...
    @overload
    def f(self, dfnum: Any, dfden: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        """Draws from Fisher's F distribution."""
        draw = Draw(self._bits, size, dfnum, dfden)
        m, n = draw.real(dfnum, "dfnum", POSITIVE), draw.real(dfden, "dfden", POSITIVE)
        return draw.result(_chisquare(draw, m) * n / (_chisquare(draw, n) * m))

    @overload
    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: None = None) -> Any: ...
    @overload
    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
        """Draws from the F distribution with the noncentrality `nonc`."""
        draw = Draw(self._bits, size, dfnum, dfden, nonc)
        m, n = draw.real(dfnum, "dfnum", POSITIVE), draw.real(dfden, "dfden", POSITIVE)
        above = _noncentral_chisquare(draw, m, draw.real(nonc, "nonc", NON_NEGATIVE))
        return draw.result(above * n / (_chisquare(draw, n) * m))

    @overload
    def standard_t(self, df: Any, size: None = None) -> Any: ...
    @overload
    def standard_t(self, df: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def standard_t(self, df: Any, size: Any = None) -> Any:
        """Draws from Student's t distribution with `df` degrees of freedom."""
        draw = Draw(self._bits, size, df)
        df = draw.real(df, "df", POSITIVE)
        return draw.result(draw(NORMAL) * np.sqrt(df / _chisquare(draw, df)))

    @overload
    def standard_cauchy(self, size: None = None) -> Any: ...
    @overload
    def standard_cauchy(self, size: Integers = ...) -> NDArray: ...
    def standard_cauchy(self, size: Any = None) -> Any:
        """Cauchy draws with the median 0 and quartiles at -1 and 1."""
        draw = Draw(self._bits, size)
        return draw.result(np.tan(math.pi * (draw(UNIFORM) - 0.5)))

    @overload
    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Integers = ...) -> NDArray: ...
    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws that fall off exponentially on both sides of `loc`."""
        draw = Draw(self._bits, size, loc, scale)
        loc, scale = draw.real(loc, "loc"), draw.real(scale, "scale", NON_NEGATIVE)
        u = draw.open_unit()
        return draw.result(loc + scale * np.copysign(np.log(2 * np.minimum(u, 1 - u)), u - 0.5))

    @overload
    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Integers = ...) -> NDArray: ...
    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws whose distribution function is the logistic curve."""
        draw = Draw(self._bits, size, loc, scale)
        loc, scale = draw.real(loc, "loc"), draw.real(scale, "scale", NON_NEGATIVE)
        u = draw.open_unit()
        return draw.result(loc + scale * np.log(u / (1 - u)))

    @overload
    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Integers = ...) -> NDArray: ...
    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws from Gumbel's distribution of maxima, with the mode `loc`."""
        draw = Draw(self._bits, size, loc, scale)
        loc, scale = draw.real(loc, "loc"), draw.real(scale, "scale", NON_NEGATIVE)
        return draw.result(loc - scale * np.log(draw.exponential()))

    @overload
    def rayleigh(self, scale: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def rayleigh(self, scale: Any = 1.0, size: Integers = ...) -> NDArray: ...
    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Rayleigh draws with the mode `scale`."""
        draw = Draw(self._bits, size, scale)
        scale = draw.real(scale, "scale", NON_NEGATIVE)
        return draw.result(scale * np.sqrt(2 * draw.exponential()))

    @overload
    def weibull(self, a: Any, size: None = None) -> Any: ...
    @overload
    def weibull(self, a: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def weibull(self, a: Any, size: Any = None) -> Any:
        """Weibull draws with the shape `a`."""
        draw = Draw(self._bits, size, a)
        a = draw.real(a, "a", NON_NEGATIVE)
        return draw.result(np.where(a == 0, 0.0, np.exp(np.log(draw.exponential()) / a)))

    @overload
    def pareto(self, a: Any, size: None = None) -> Any: ...
    @overload
    def pareto(self, a: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def pareto(self, a: Any, size: Any = None) -> Any:
        """Draws from the Pareto distribution with the shape `a`, shifted to start at 0."""
        draw = Draw(self._bits, size, a)
        a = draw.real(a, "a", POSITIVE)
        return draw.result(np.expm1(draw.exponential() / a))

    @overload
    def power(self, a: Any, size: None = None) -> Any: ...
    @overload
    def power(self, a: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def power(self, a: Any, size: Any = None) -> Any:
        """Draws between 0 and 1 whose distribution function is `x**a`."""
        draw = Draw(self._bits, size, a)
        a = draw.real(a, "a", POSITIVE)
        return draw.result(np.exp(-draw.exponential() / a))

    @overload
    def triangular(self, left: Any, mode: Any, right: Any, size: None = None) -> Any: ...
    @overload
    def triangular(self, left: Any, mode: Any, right: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        """Draws whose density rises from `left` to `mode`, and falls to `right`."""
        draw = Draw(self._bits, size, left, mode, right)
        left, mode, right = draw.together(left=left, mode=mode, right=right)
        is_wrong = (left > mode) | (mode > right) | (left == right)
        require(
            is_wrong ^ True, "left <= mode <= right and left < right must hold", left, mode, right
        )
        left, mode, right = map(draw.placed, (left, mode, right))
        base, u = right - left, draw(UNIFORM)
        rising = left + np.sqrt(u * base * (mode - left))
        falling = right - np.sqrt((1 - u) * base * (right - mode))
        return draw.result(np.where(u * base <= mode - left, rising, falling))

    @overload
    def wald(self, mean: Any, scale: Any, size: None = None) -> Any: ...
    @overload
    def wald(self, mean: Any, scale: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        """Draws from the inverse Gaussian distribution."""
        draw = Draw(self._bits, size, mean, scale)
        mean, scale = draw.real(mean, "mean", POSITIVE), draw.real(scale, "scale", POSITIVE)
        # Michael, Schucany and Haas: choose between two roots, whose product is the mean's square.
        y = mean * np.square(draw(NORMAL)) / (2 * scale)
        root = 1 + y + np.sqrt(y) * np.sqrt(y + 2)
        return draw.result(mean * np.where(draw(UNIFORM) * (1 + root) <= root, 1 / root, root))

    @overload
    def vonmises(self, mu: Any, kappa: Any, size: None = None) -> Any: ...
    @overload
    def vonmises(self, mu: Any, kappa: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        """Angles from -pi to pi that gather about `mu`, the more so the larger `kappa` is."""
        draw = Draw(self._bits, size, mu, kappa)
        angle = draw.real(mu, "mu") + draw(VONMISES, draw.real(kappa, "kappa", NON_NEGATIVE))
        return draw.result(angle - math.tau * np.rint(angle / math.tau))

    @overload
    def poisson(self, lam: Any = 1.0, size: None = None) -> Any: ...
    @overload
    def poisson(self, lam: Any = 1.0, size: Integers = ...) -> NDArray: ...
    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        """Counts of independent events, `lam` on average."""
        draw = Draw(self._bits, size, lam)
        return draw.result(draw(POISSON, draw.real(lam, "lam", POISSON_MEAN)))

    @overload
    def binomial(self, n: Any, p: Any, size: None = None) -> Any: ...
    @overload
    def binomial(self, n: Any, p: Any, size: Integers = ...) -> NDArray: ...
    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """The successes in `n` trials that each succeed with the probability `p`."""
        draw = Draw(self._bits, size, n, p)
        n, p = draw.placed(counts(n, "n")), draw.real(p, "p", PROBABILITY)
        return draw.result(draw(BINOMIAL, n, p))

    @overload
    def negative_binomial(self, n: Any, p: Any, size: None = None) -> Any: ...
    @overload
    def negative_binomial(self, n: Any, p: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """The failures before the `n`th success."""
        draw = Draw(self._bits, size, n, p)
        n, p = draw.together(n=n, p=p)
        require(n > 0, "n must be positive", n)
        require(ABOVE_ZERO.holds(p), f"p must {ABOVE_ZERO.words}", p)
        odds = (1 - p) / p
        require(odds * (n + 10 * n**0.5) <= LARGEST_MEAN, "n is too large or p too small", n, p)
        mean = draw.placed(odds) * draw(GAMMA, draw.placed(n))
        return draw.result(draw(POISSON, np.fmin(mean, LARGEST_MEAN)))

    @overload
    def geometric(self, p: Any, size: None = None) -> Any: ...
    @overload
    def geometric(self, p: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def geometric(self, p: Any, size: Any = None) -> Any:
        """The trials up to and including the first success."""
        draw = Draw(self._bits, size, p)
        rate = -np.log1p(-draw.real(p, "p", ABOVE_ZERO))
        return draw.result(_as_count(np.floor(draw.exponential() / rate) + 1))

    @overload
    def logseries(self, p: Any, size: None = None) -> Any: ...
    @overload
    def logseries(self, p: Any, size: Integers = ...) -> NDArray: ...
    @quiet
    def logseries(self, p: Any, size: Any = None) -> Any:
        """Positive integers k with probabilities proportional to `p**k / k`."""
        draw = Draw(self._bits, size, p)
        # Kemp: it is a geometric draw whose chance of success is (1 - p)**uniform.
        chance = np.exp(np.log1p(-draw.real(p, "p", BELOW_ONE)) * draw(UNIFORM))
        return draw.result(_as_count(np.floor(draw.exponential() / -np.log1p(-chance)) + 1))

    @overload
    def zipf(self, a: Any, size: None = None) -> Any: ...
    @overload
    def zipf(self, a: Any, size: Integers = ...) -> NDArray: ...
    def zipf(self, a: Any, size: Any = None) -> Any:
        """Positive integers k with probabilities proportional to `k**-a`."""
        draw = Draw(self._bits, size, a)
        return draw.result(draw(ZIPF, draw.real(a, "a", ABOVE_ONE)))
