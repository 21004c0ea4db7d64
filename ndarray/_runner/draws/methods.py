"""Makes a draw from one of NumPy's generators: on the device if it can, or else by NumPy."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import numbers
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import ndarray as nd
from ndarray._base.events import emit
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.devices import backend_for
from ndarray._runner.boundary import leaving
from ndarray._runner.draws import samplers
from ndarray._runner.draws.streams import STREAMS, Pcg64, Stream

MIN_ON_DEVICE = 1 << 16  # numbers; NumPy draws fewer in the time of a few launches and reads
_lock = threading.Lock()  # from looking at a stream until it is consumed


class _LeftToNumpy(NotImplementedError):
    """Nothing has been drawn. NumPy also raises for any argument that is wrong."""


def _need(condition: object) -> None:
    if not condition:
        raise _LeftToNumpy


class _OnDevice:
    """NumPy's methods, with the arguments that the device takes."""

    def __init__(self, generator: Any) -> None:
        self._generator, self._is_legacy = generator, isinstance(generator, np.random.RandomState)
        self._bits = generator._bit_generator

    def _stream(self) -> Stream:
        return STREAMS[type(self._bits)](self._bits)

    def _count(self, size: Any) -> int:
        shape = size if isinstance(size, tuple | list) else [size]
        _need(all(isinstance(n, numbers.Integral) and int(n) > 0 for n in shape))
        count = math.prod(map(int, shape))
        _need(count >= MIN_ON_DEVICE and type(self._bits) in STREAMS)
        _need(backend_for(None).is_accelerator)
        return count

    def random(self, size: Any = None, dtype: Any = np.float64) -> NDArray:
        count, dtype = self._count(size), np.dtype(dtype)
        _need(dtype == np.float64 or (dtype == np.float32 and not self._is_legacy))
        sampler = samplers.doubles if dtype == np.float64 else samplers.floats
        return sampler(self._stream(), count).reshape(size)

    random_sample = random

    def rand(self, *shape: int) -> NDArray:
        return self.random(shape)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> NDArray:
        low, high = _real(low), _real(high)
        _need(0 <= high - low < math.inf)
        return low + (high - low) * self.random(size)

    def standard_normal(self, size: Any = None) -> NDArray:
        count = self._count(size)
        if self._is_legacy:
            return self._polar(count).reshape(size)
        _need(isinstance(stream := self._stream(), Pcg64))
        return samplers.ziggurat(stream, count).reshape(size)  # type: ignore[arg-type]

    def _polar(self, count: int) -> NDArray:
        """NumPy gives the half of a pair that it has kept, and keeps that of a last odd draw."""
        single = functools.partial(np.random.RandomState.standard_normal, self._generator)
        kept = np.random.RandomState.get_state(self._generator, legacy=False)["has_gauss"]
        (pairs, is_odd), values = divmod(count - kept, 2), nd.empty(count)
        if kept:
            values[0] = single()
        values[kept : count - is_odd] = samplers.polar_pairs(self._stream(), pairs)
        if is_odd:
            values[-1] = single()
        return values

    def randn(self, *shape: int) -> NDArray:
        return self.standard_normal(shape)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> NDArray:
        loc, scale = _real(loc), _real(scale)
        _need(scale > 0)
        return loc + scale * self.standard_normal(size)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False
    ) -> NDArray:
        count, dtype = self._count(size), np.dtype(dtype)
        low, high = (0, low) if high is None else (low, high)
        _need(isinstance(low, numbers.Integral) and isinstance(high, numbers.Integral))
        _need(dtype.kind in "iu" and dtype.itemsize >= 4 and dtype.isnative)
        low, span, limits = int(low), int(high) + bool(endpoint) - int(low), np.iinfo(dtype)
        _need(1 < span < 2**32 and limits.min <= low <= min(limits.max + 1, 2**63) - span)
        offsets = samplers.integers(self._stream(), count, span, self._is_legacy)
        return (offsets + low).astype(dtype).reshape(size)

    randint = integers


def _real(value: Any) -> float:
    _need(isinstance(value, numbers.Real) or (type(value) is NDArray and value._flags & SCALAR))
    return float(value)


@functools.cache
def _takes(name: str, positional: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(vars(_OnDevice)[name]).bind(
            *range(1 + positional), **dict.fromkeys(keywords)
        )
    except (KeyError, TypeError):
        return False
    return True


def on_device(generator: Any, name: str, /, *args: Any, **options: Any) -> NDArray:
    """One of the generator's draws, or NotImplementedError if the device does not make it."""
    _need(_takes(name, len(args), tuple(options)))
    with _lock:
        return getattr(_OnDevice(generator), name)(*args, **options)


def draw(generator: Any, method: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """What one of the generator's methods gives, with any array of numbers on the device."""
    name = method.__name__
    with contextlib.suppress(_LeftToNumpy):
        return on_device(generator, name, *args, **options)
    if not args and "x" in options:
        args = (options.pop("x"),)
    first = args[0] if args else None
    if name in ("choice", "permutation", "shuffle") and type(first) is NDArray and first.ndim:
        return _rearranged(generator, method, *args, **options)
    given, named = [*map(leaving, args)], {key: leaving(value) for key, value in options.items()}
    result = method(*given, **named)
    if type(result) is not np.ndarray:
        return result
    emit("fallback", function=f"numpy.random.{name}")
    for out, passed in zip((*args, *options.values()), (*given, *named.values()), strict=True):
        if passed is result:
            out[...] = result
            return out
    return nd.asarray(result) if result.dtype.kind in "biufc" else result


def _rearranged(
    generator: Any, method: Callable[..., Any], x: NDArray, /, *args: Any, **options: Any
) -> Any:
    """NumPy chooses the places, so that the elements stay on the device."""
    name, at = method.__name__, 3 if method.__name__ == "choice" else 0
    if isinstance(generator, np.random.RandomState):
        axis = 0
        if name == "choice" and x.ndim > 1:
            return method(leaving(x))  # for its error
    elif len(args) > at:
        axis, args = args[at], (*args[:at], 0, *args[at + 1 :])
    else:
        axis = options.pop("axis", 0)
    length = x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)]
    choose = generator.permutation if name == "shuffle" else method
    chosen = x.take(draw(generator, choose, length, *args, **options), axis)
    if name != "shuffle":
        return leaving(chosen) if chosen._flags & SCALAR else chosen
    x[...] = chosen
    return None
