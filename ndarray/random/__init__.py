"""Random numbers on the device, with the interface of `numpy.random` but streams of their own.

A draw is an elementwise function of each element's position, so it fuses with what uses it, and a
seed gives the same numbers on every device, however the work is flushed. NumPy's bit generators
serve only as seeds.
"""

# fmt: off
# ruff: noqa: I001
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, BitGenerator, Philox, SeedSequence

from ndarray._base.public import publish as _publish
from ndarray.random._distributions import Distributions as _Distributions
from ndarray.random._bit_generator import Philox4x32 as _Philox4x32
from ndarray.random._generators import Source as _Source
from ndarray.random._generators import Generator, RandomState, default_rng
from ndarray.random._legacy import (
    beta, binomial, bytes, chisquare, choice, dirichlet, exponential, f, gamma, geometric,
    get_state, gumbel, hypergeometric, laplace, logistic, lognormal, logseries, multinomial,
    multivariate_normal, negative_binomial, noncentral_chisquare, noncentral_f, normal, pareto,
    permutation, poisson, power, rand, randint, randn, random, random_integers, random_sample, ranf,
    rayleigh, sample, seed, set_state, shuffle, standard_cauchy, standard_exponential,
    standard_gamma, standard_normal, standard_t, triangular, uniform, vonmises, wald, weibull, zipf,
)

__all__ = [
    "BitGenerator", "Generator", "MT19937", "PCG64", "PCG64DXSM", "Philox", "RandomState", "SFC64",
    "SeedSequence", "beta", "binomial", "bytes", "chisquare", "choice", "default_rng", "dirichlet",
    "exponential", "f", "gamma", "geometric", "get_state", "gumbel", "hypergeometric", "laplace",
    "logistic", "lognormal", "logseries", "multinomial", "multivariate_normal", "negative_binomial",
    "noncentral_chisquare", "noncentral_f", "normal", "pareto", "permutation", "poisson", "power",
    "rand", "randint", "randn", "random", "random_integers", "random_sample", "ranf", "rayleigh",
    "sample", "seed", "set_state", "shuffle", "standard_cauchy", "standard_exponential",
    "standard_gamma", "standard_normal", "standard_t", "triangular", "uniform", "vonmises", "wald",
    "weibull", "zipf",
]

_publish(globals(), _Distributions, _Philox4x32, _Source)
