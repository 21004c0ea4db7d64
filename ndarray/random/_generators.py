"""`Generator` and the older `RandomState`: two spellings of the same draws."""

from __future__ import annotations

import builtins
import operator
from typing import Any, overload

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import FLOAT32, FLOAT64, UINT8
from ndarray._base.layout import as_shape
from ndarray._core.array import NDArray
from ndarray._core.host import on_host
from ndarray._core.signatures import Integers
from ndarray._ir.operations import Operation
from ndarray._numpy.ufuncs import as_output, deliver
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.random import _selection as selection
from ndarray.random import _vectors as vectors
from ndarray.random._bit_generator import NAME, Philox4x32
from ndarray.random._distributions import Distributions
from ndarray.random._draws import NON_NEGATIVE, Draw, plain_draws
from ndarray.random._integers import integers
from ndarray.random._samplers import GAMMA, NORMAL, NORMAL32, UNIFORM, UNIFORM32


class Source(Distributions):
    """What both spellings have. A pickle holds only the public name and a versioned state."""

    def __getstate__(self) -> dict[str, Any]:
        return self._bits.__getstate__()

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._bits = Philox4x32(0)
        self._bits.__setstate__(saved)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({NAME})"

    def _floats(self, size: Any, dtype: Any, out: Any, *parameters: Any) -> tuple[Draw, bool]:
        """The draw for a function that takes `dtype` and `out`, and whether it is of float32."""
        dtype, out = FLOAT64 if dtype is np.float64 else dtypes.as_dtype(dtype), as_output(out)
        if dtype not in (FLOAT32, FLOAT64):
            raise DTypeError(f"draws are float32 or float64, not {dtype}; cast them with astype")
        if out is not None:
            if out.dtype != dtype:
                raise DTypeError(f"the output has dtype {out.dtype}, but dtype is {dtype}")
            if size is not None and as_shape(size) != out.shape:
                raise ShapeError(f"the output has shape {out.shape}, but size is {size}")
            if not out.flags.writeable:
                raise ArgumentError("the array to write to is read-only")
            size = out.shape
        return Draw(self._bits, size, *parameters, others=(out,)), dtype == FLOAT32

    def _primitive(
        self, single: Operation, double: Operation, size: Any, dtype: Any, out: Any
    ) -> Any:
        if dtype is np.float64 and out is None:
            found = plain_draws(self._bits, double, size)
            if found is not None:
                return found
        draw, is_single = self._floats(size, dtype, out)
        return deliver(draw.result(draw(single if is_single else double)), out)

    @overload
    def random(self, size: None = None, dtype: Any = np.float64, out: Any = None) -> Any: ...
    @overload
    def random(self, size: Integers = ..., dtype: Any = np.float64, out: Any = None) -> NDArray: ...
    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        """Draws spread evenly from 0 up to, but not including, 1."""
        return self._primitive(UNIFORM32, UNIFORM, size, dtype, out)

    @overload
    def standard_normal(
        self, size: None = None, dtype: Any = np.float64, out: Any = None
    ) -> Any: ...
    @overload
    def standard_normal(
        self, size: Integers = ..., dtype: Any = np.float64, out: Any = None
    ) -> NDArray: ...
    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        """Gaussian draws with the mean 0 and the standard deviation 1."""
        return self._primitive(NORMAL32, NORMAL, size, dtype, out)

    @overload
    def standard_exponential(
        self, size: None = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> Any: ...
    @overload
    def standard_exponential(
        self, size: Integers = ..., dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> NDArray: ...
    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> Any:
        """Exponential draws with the mean 1. Both methods invert the distribution function."""
        draw, is_single = self._floats(size, dtype, out)
        values = -np.log(np.maximum(draw(UNIFORM32), 2.0**-25)) if is_single else draw.exponential()
        return deliver(draw.result(values), out)

    @overload
    def standard_gamma(
        self, shape: Any, size: None = None, dtype: Any = np.float64, out: Any = None
    ) -> Any: ...
    @overload
    def standard_gamma(
        self, shape: Any, size: Integers = ..., dtype: Any = np.float64, out: Any = None
    ) -> NDArray: ...
    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None
    ) -> Any:
        """Gamma draws with the mean `shape`."""
        draw, is_single = self._floats(size, dtype, out, shape)
        values = draw(GAMMA, draw.real(shape, "shape", NON_NEGATIVE))
        return deliver(draw.result(values.astype(FLOAT32) if is_single else values), out)

    def bytes(self, length: int) -> builtins.bytes:
        """`length` random bytes, on the host."""
        drawn = integers(self._bits, 0, 256, operator.index(length), UINT8, False)
        return drawn.to_numpy().tobytes()

    @overload
    def choice(
        self,
        a: Any,
        size: None = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any: ...
    @overload
    def choice(
        self,
        a: Any,
        size: Integers = ...,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> NDArray: ...
    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """A sample of `a` along an axis, or of `range(a)`, with the probabilities `p`."""
        return selection.choice(self._bits, a, size, replace, p, axis)

    def permutation(self, x: Any, axis: int = 0) -> NDArray:
        """A copy of `x`, or `arange(x)`, in random order along an axis."""
        return selection.permutation(self._bits, x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put `x` in random order along an axis, in place."""
        selection.shuffle(self._bits, x, axis)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> NDArray:
        """Gaussian vectors, along a last axis, with this mean and covariance."""
        return vectors.multivariate_normal(self._bits, mean, cov, size, check_valid, tol, method)

    def dirichlet(self, alpha: Any, size: Any = None) -> NDArray:
        """Vectors that sum to 1, along a last axis, with means proportional to `alpha`."""
        return vectors.dirichlet(self._bits, alpha, size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> NDArray:
        """How often each outcome occurs in `n` trials. The last has what probability is left."""
        return vectors.multinomial(self._bits, n, pvals, size)

    @overload
    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: None = None) -> Any: ...
    @overload
    def hypergeometric(
        self, ngood: Any, nbad: Any, nsample: Any, size: Integers = ...
    ) -> NDArray: ...
    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        """How many of a sample without replacement are good. It runs on the host."""
        return self._on_host("hypergeometric", ngood, nbad, nsample, size)

    def _on_host(self, name: str, *arguments: Any) -> Any:
        theirs = getattr(np.random.default_rng(self._bits.claim()), name)
        return on_host(theirs, f"numpy.random.Generator.{name}", arguments, {})


def _stream_for(seed: Any) -> Philox4x32:
    if isinstance(seed, Source):
        return seed._bits
    return seed if isinstance(seed, Philox4x32) else Philox4x32(seed)


class Generator(Source):
    """Draws on the current device, or on that of its parameters. Get one from `default_rng`.

    A seed gives other numbers than NumPy's, from Philox4x32-10, and the same on every device.
    """

    def __init__(self, bit_generator: Any) -> None:
        self._bits = _stream_for(bit_generator)

    @property
    def bit_generator(self) -> Philox4x32:
        """The holder of `state` and `seed_seq`."""
        return self._bits

    def spawn(self, n_children: int) -> list[Generator]:
        """Independent generators, which depend only on the seed and on how many came before."""
        return [Generator(bits) for bits in self._bits.spawn(n_children)]

    @overload
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: None = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any: ...
    @overload
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Integers = ...,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> NDArray: ...
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        """Integers from `low` up to `high`, or from 0 up to `low`; with `endpoint`, that too."""
        return integers(self._bits, low, high, size, dtype, endpoint)

    def multivariate_hypergeometric(
        self, colors: Any, nsample: int, size: Any = None, method: str = "marginals"
    ) -> NDArray:
        """How many of each colour are in a sample without replacement. It runs on the host."""
        return self._on_host("multivariate_hypergeometric", colors, nsample, size, method)

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> NDArray:
        """`x` with each line along an axis in a random order of its own."""
        return selection.permuted(self._bits, x, axis, out)


def default_rng(seed: Any = None) -> Generator:
    """A generator from integers, a SeedSequence, another generator or, with None, entropy.

    A seed gives other numbers than NumPy's, from Philox4x32-10, and the same on every device.
    """
    return seed if isinstance(seed, Generator) else Generator(seed)


class RandomState(Source):
    """NumPy's older interface. The functions of `ndarray.random` are the methods of one.

    A seed gives other numbers than NumPy's, from Philox4x32-10, and the same on every device.
    """

    _takes_reversed_bounds = True

    def __init__(self, seed: Any = None) -> None:
        self._bits = _stream_for(seed)

    def seed(self, seed: Any = None) -> None:
        """Start again from `seed`.

        The numbers that follow are not NumPy's for that seed.
        """
        self._bits.reseed(seed)

    def get_state(self, legacy: bool = True) -> Any:
        """What `set_state` needs to come back here: a tuple or, without `legacy`, a dict."""
        saved = self._bits.state
        words = np.array([saved["state"]["key"], saved["state"]["counter"]], np.uint64)
        return (NAME, words, saved["version"], 0, 0.0) if legacy else saved

    def set_state(self, state: Any) -> None:
        """Go back to a result of `get_state`."""
        if isinstance(state, tuple | list) and len(state) >= 3:
            words = dict(zip(("key", "counter"), map(int, state[1]), strict=False))
            state = {"bit_generator": state[0], "version": state[2], "state": words}
        self._bits.state = state

    @overload
    def random_sample(self, size: None = None) -> Any: ...
    @overload
    def random_sample(self, size: Integers = ...) -> NDArray: ...
    def random_sample(self, size: Any = None) -> Any:
        """Draws spread evenly from 0 up to, but not including, 1."""
        return self.random(size)

    @overload
    def rand(self) -> float: ...
    @overload
    def rand(self, length: int, /, *shape: int) -> NDArray: ...
    def rand(self, *shape: int) -> Any:
        """`random`, with an argument for the length of each axis."""
        return self.random(shape or None)

    @overload
    def randn(self) -> float: ...
    @overload
    def randn(self, length: int, /, *shape: int) -> NDArray: ...
    def randn(self, *shape: int) -> Any:
        """`standard_normal`, with an argument for the length of each axis."""
        return self.standard_normal(shape or None)

    @overload
    def randint(self, low: Any, high: Any = None, size: None = None, dtype: Any = int) -> Any: ...
    @overload
    def randint(
        self, low: Any, high: Any = None, size: Integers = ..., dtype: Any = int
    ) -> NDArray: ...
    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        """Integers from `low` up to, but not including, `high`; or from 0 up to `low`."""
        return integers(self._bits, low, high, size, dtype, False)

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """Integers from `low` to `high`, or from 1 to `low`, both included."""
        low, high = (1, low) if high is None else (low, high)
        return integers(self._bits, low, high, size, int, True)
