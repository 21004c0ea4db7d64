"""One call of a distribution: its shape, its device, its checked parameters and its draws."""

from __future__ import annotations

import functools
import math
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.counters import permit
from ndarray._base.dtypes import FLOAT64, INT64, UINT8, DType
from ndarray._base.layout import Ints, Layout, as_shape, broadcast_shapes, dense
from ndarray._base.settings import settings
from ndarray._core.array import NDArray
from ndarray._core.devices import backend_for
from ndarray._core.recording.deferred_checks import require_later
from ndarray._core.recording.elementwise import apply, computed, positions
from ndarray._core.recording.inference import elementwise_signature
from ndarray._core.transfers import common_backend, upload
from ndarray._ir.instructions import Backend
from ndarray._ir.operations import Operation
from ndarray._ir.signature import ShapedSignature
from ndarray.errors import (
    ArgumentError,
    CaptureError,
    DTypeError,
    Error,
    OutOfMemoryError,
    ShapeError,
)
from ndarray.random._bit_generator import Philox4x32, Replayed
from ndarray.random._samplers import NEXT_BLOCK, UNIFORM

quiet = np.errstate(all="ignore")  # for formulas that a single draw evaluates on the host
_ORIGIN = np.zeros((), np.int64)
_IN_C_ORDER = None, "unsafe", "C"


class Rule(NamedTuple):
    """What a parameter must be. As in NumPy, some rules let NaN through."""

    words: str
    holds: Callable[[Any], Any]


NON_NEGATIVE = Rule("not be negative", lambda x: (x >= 0) | (x != x))
POSITIVE = Rule("be positive", lambda x: (x > 0) | (x != x))
PROBABILITY = Rule("be from 0 to 1", lambda x: (x >= 0) & (x <= 1))


def require(is_valid: Any, message: str, *values: Any, error: type[Error] = ArgumentError) -> None:
    """Raise unless `is_valid` holds throughout: now on the host, and later on a GPU."""
    if type(is_valid) is NDArray:
        require_later(is_valid, message, error, "random")
    elif not (is_valid is True or np.all(is_valid)):
        shown = (reprlib.repr(np.asarray(x).tolist()) for x in values)
        raise error(f"{message}; got {' and '.join(shown)}" if values else message)


def shape_of(value: Any) -> Ints:
    return () if type(value) in (int, float) else np.shape(value)


def numbers(value: Any, name: str, dtype: DType = FLOAT64) -> Any:
    """A parameter as `dtype`, wherever it is: an array of ours or NumPy's, or a Python scalar."""
    if type(value) is not NDArray:
        if type(value) in (int, float) and dtype is FLOAT64:
            return float(value)
        value = np.asarray(value)
        if value.dtype == object:  # integers beyond 64 bits, fractions and the like
            value = dtypes.host_array(value.tolist(), dtype)
    if dtypes.kind(value.dtype) not in "biuf":
        raise DTypeError(f"{name} must be real numbers, not {value.dtype}")
    value = (
        value.astype(dtype, copy=False)
        if type(value) is NDArray
        else dtypes.host_cast(value, dtype)
    )
    return value if value.ndim or type(value) is NDArray else value.item()


def counts(value: Any, name: str) -> Any:
    """A parameter that counts something, as int64. Like NumPy, it truncates only a scalar."""
    value = value if type(value) is NDArray else np.asarray(value)
    if value.ndim and value.size and dtypes.kind(value.dtype) == "f":
        raise DTypeError(f"{name} must be an array of integers, not of floats")
    value = numbers(value, name, INT64)
    require(value >= 0, f"{name} must be from 0 to 2**63 - 1", value)
    return value


@functools.lru_cache(64)
def _places(backend: Backend, shape: Ints) -> NDArray:
    """Each element's flat index."""
    return positions(backend, shape, dense(shape, UINT8).strides)


@functools.lru_cache(64)
def _signature(operation: Operation, places: Layout) -> ShapedSignature:
    return elementwise_signature(operation, (places, int, int), None, _IN_C_ORDER)


def plain_draws(bits: Philox4x32, operation: Operation, size: Any) -> NDArray | None:
    """A short cut for `Draw(bits, size)(operation)`, for a plain size outside any capture."""
    shape = size if type(size) is tuple and size else (size,)
    for length in shape:
        if type(length) is not int or length < 0:
            return None
    if math.prod(shape) > NEXT_BLOCK or settings().streams:
        return None
    places = _places(backend_for(None), shape)
    shaped = _signature(operation, places._layout)
    (pack_key, pack_call), (key, call) = shaped.signature.packers, bits.claim()
    return computed(shaped, places, None, (pack_key(key), pack_call(call)))


class Draw:
    """Its shape is `size`, or that to which the parameters broadcast.

    As in NumPy, no size and no array give a Python scalar. The host computes that, so formulas over
    draws use NumPy's functions, which take both. `others` are arguments that do not broadcast.
    """

    def __init__(
        self, bits: Philox4x32, size: Any, *parameters: Any, others: Sequence[Any] = ()
    ) -> None:
        self.shape = common = broadcast_shapes([*map(shape_of, parameters)]) if parameters else ()
        if size is not None:
            self.shape = as_shape(size)
            if common and broadcast_shapes([common, self.shape]) != self.shape:
                raise ShapeError(f"parameters of shape {common} do not fit the size {self.shape}")
        given = *parameters, *others
        self.on_host = size is None and not common and NDArray not in map(type, given)
        self._bits, self._is_scalar = bits, size is None
        if self.on_host and settings().streams and common_backend(()).capture():
            raise CaptureError(
                "a single draw is a Python number, which a graph would freeze; "
                "pass size=() for a 0-d array that is drawn anew in each replay"
            )
        if not self.on_host:
            self.backend = common_backend(given)
            if math.prod(self.shape) > NEXT_BLOCK:
                raise OutOfMemoryError(f"one call draws at most 2**48 numbers, not {self.shape}")
            for x in given:
                if isinstance(x, np.ndarray) and x.ndim:
                    permit("transfers", f"a NumPy array of shape {x.shape} is copied to the device")

    def placed(self, value: Any) -> Any:
        """`value` where the draws are."""
        if self.on_host or type(value) is not np.ndarray:
            return value
        return upload(value, self.backend, "C")

    def real(self, value: Any, name: str, rule: Rule | None = None) -> Any:
        """A parameter as float64, checked and placed."""
        value = numbers(value, name)
        if rule:
            require(rule.holds(value), f"{name} must {rule.words}", value)
        return self.placed(value)

    def together(self, **parameters: Any) -> list[Any]:
        """Parameters as float64, to check against each other: on the host if all of them are."""
        values = [numbers(value, name) for name, value in parameters.items()]
        return list(map(self.placed, values)) if NDArray in map(type, values) else values

    def __call__(self, operation: Operation, *parameters: Any) -> Any:
        """New draws of one of the primitives."""
        return self.again(self.claim(), operation, *parameters)

    def claim(self) -> tuple[Any, Any]:
        """The key and the number of one draw: on the device, if it is to be replayed."""
        capture = None if self.on_host else self.backend.capture()
        if capture is None:
            return self._bits.claim()
        if self._bits not in capture.before_launch:
            capture.before_launch[self._bits] = Replayed(self._bits, self.backend, capture)
        return capture.before_launch[self._bits].claim()

    def again(self, claim: tuple[Any, Any], operation: Operation, *parameters: Any) -> Any:
        """The draws for one claim on the bit generator, which are the same every time."""
        key, call = claim
        if self.on_host:
            with np.errstate(all="ignore"):
                return operation.reference(_ORIGIN, key, call, *map(np.asarray, parameters))[()]
        places = _places(self.backend, self.shape)
        return apply(operation, (places, key, call, *parameters), None, _IN_C_ORDER)

    def open_unit(self) -> Any:
        """Uniform draws that are neither 0 nor 1."""
        return np.maximum(self(UNIFORM), 2.0**-54)

    def exponential(self) -> Any:
        """Standard exponential draws, which are never 0."""
        return -np.log(self.open_unit())

    def result(self, value: Any) -> Any:
        """`value` as NumPy would return it: a scalar only if no size was given."""
        if self.on_host:
            return value.item()
        return value if self.shape or self._is_scalar else value[...].copy()
