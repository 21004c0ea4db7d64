"""Linear filters along one axis. Their coefficients are read to the host, to plan the work.

A filter is held as sections: an array (sections, 2, order + 1) of numerators and denominators.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, as_axis
from ndarray._core.array import NDArray
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.transfers import as_operand, common_backend, upload_constant
from ndarray._ir.opaque import MAX_FILTER_ORDER, RECURSIVE_FILTER
from ndarray._numpy.joining import along, concatenate
from ndarray._numpy.manipulation.padding import pad
from ndarray._numpy.shapes import broadcast_to, flip
from ndarray.errors import ArgumentError, ShapeError, UnsupportedError
from ndarray.scipy._fallback import device_version, parameter
from ndarray.scipy.signal._convolution import direct

NEVER = 1 << 62  # the memory of a filter that forgets nothing
PADDING: dict[str, dict[str, str]] = {
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
    "constant": {"mode": "edge"},
}


@functools.lru_cache(64)
def _memory(denominators: tuple[tuple[complex, ...], ...], dtype: DType) -> int:
    """After how many samples the effect of the state is below rounding.

    With m poles no larger than r, the response after n samples is at most C(n + m, m) r^n.
    """
    if not np.isfinite(denominators).all():
        return NEVER
    poles = np.abs(np.concatenate([np.roots(each) for each in denominators]))
    order = sum(len(each) - 1 for each in denominators)
    radius = 0.05 + 0.95 * poles.max(initial=0)  # with a margin, since close roots are inexact
    samples, least = 4 * order, math.log(np.finfo(dtype).eps) - (order + 4) * math.log(2)
    while radius < 1 and samples < NEVER:
        if math.log(math.comb(samples + order, order)) + samples * math.log(radius) < least:
            return samples
        samples += samples // 4
    return NEVER


def _with_length(shape: Ints, axis: int, length: int) -> Ints:
    return *shape[:axis], length, *shape[axis + 1 :]


def _recur(
    sections: np.ndarray, x: NDArray, axis: int, state: NDArray | None
) -> tuple[NDArray, Any]:
    """The output and, if there is a first state, the last. States have the sections' axis first."""
    dtype, order = sections.dtype, sections.shape[2] - 1
    lines = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    y, lasts = x.astype(dtype, copy=False).reshape(lines), []
    step = MAX_FILTER_ORDER // order
    for at in range(0, len(sections), step):
        some, source, first = sections[at : at + step], y, None
        if state is not None:
            first = state[at : at + step].astype(dtype, copy=False)
            lasts.append(empty_output(first))
        y, memory = empty_output(source), _memory(tuple(map(tuple, some[:, 1].tolist())), dtype)
        arrays = upload_constant(some, x._storage.backend), source, first, y
        record(RECURSIVE_FILTER, *arrays, lasts[-1] if lasts else None, memory=memory)
    return y.reshape(x.shape), concatenate(lasts) if len(lasts) > 1 else lasts[0] if lasts else None


def _signal(x: Any, axis: int, *others: Any) -> tuple[NDArray, int]:
    x = as_operand(x, common_backend((x, *others)))
    if not x.size or not x.ndim:
        raise UnsupportedError("an input without elements or without axes")
    return x, as_axis(axis, x.ndim)


def _filter_dtype(*arrays: Any) -> DType:
    dtype = np.result_type(*(each.dtype for each in arrays if each is not None))
    if dtype.char not in "fdFD":
        raise UnsupportedError(f"operands of {dtype}")
    return dtype


def _polynomials(b: Any, a: Any) -> tuple[np.ndarray, np.ndarray]:
    b, a = np.atleast_1d(parameter(b), parameter(a))
    for name, each in ("b", b), ("a", a):
        if each.ndim != 1 or not each.size:
            raise ShapeError(
                f"{name} must be a vector with elements, and its shape is {each.shape}"
            )
    if not a[0]:
        raise ArgumentError("the first coefficient of the denominator, a[0], cannot be 0")
    return b, a


def _one_section(b: np.ndarray, a: np.ndarray, dtype: DType) -> np.ndarray:
    section = np.zeros((1, 2, max(len(a), len(b))), dtype)
    section[0, 0, : len(b)], section[0, 1, : len(a)] = b, a
    return section / section[0, 1, 0]


@device_version
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """`x` filtered by the transfer function `b / a`, and the last state if `zi` gives the first.

    The far tail of an impulse response is 0, where SciPy's is tiny. Coefficients on the device are
    read at each call, so keep them on the host.
    """
    (x, axis), (b, a) = _signal(x, axis, b, a, zi), _polynomials(b, a)
    state = None if zi is None else as_operand(zi, x._storage.backend)
    section = _one_section(b, a, _filter_dtype(b, a, x, state))
    order, length = section.shape[2] - 1, x.shape[axis]
    if state is not None:
        shape = _with_length(x.shape, axis, order)
        fits = state.ndim == x.ndim and state.shape[axis] == order
        if not fits or any(m not in (1, n) for m, n in zip(state.shape, shape, strict=True)):
            raise ShapeError(f"zi must have the shape {shape}, not {state.shape}")
        state = broadcast_to(state, shape)
    if len(a) == 1:
        y = direct(x, section[0, 0].reshape(_with_length((1,) * x.ndim, axis, -1)), "full")
        if state is None:
            return y[along(axis, 0, length)]
        y[along(axis, 0, order)] += state
        return y[along(axis, 0, length)], y[along(axis, length, None)]
    if order > MAX_FILTER_ORDER:
        raise UnsupportedError(f"a recursive filter of an order above {MAX_FILTER_ORDER}")
    y, last = _recur(section, x, axis, None if state is None else state[None])
    return y if state is None else (y, last[0])


def _biquads(sos: Any) -> np.ndarray:
    table = np.atleast_2d(parameter(sos))
    if table.ndim != 2 or table.shape[1] != 6 or not len(table):
        raise ShapeError(f"sos must have the shape (n_sections, 6), not {table.shape}")
    if (table[:, 3] != 1).any():
        raise ArgumentError(f"sos[:, 3] should be all ones, and is {table[:, 3]}")
    return table.reshape(-1, 2, 3)


@device_version
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """`x` filtered by second-order sections, and the last state if `zi` gives the first.

    The far tail of an impulse response is 0, where SciPy's is tiny. Coefficients on the device are
    read at each call, so keep them on the host.
    """
    (x, axis), sections = _signal(x, axis, sos, zi), _biquads(sos)
    state = None if zi is None else as_operand(zi, x._storage.backend)
    shape = len(sections), *_with_length(x.shape, axis, 2)
    if state is not None and state.shape != shape:
        raise ShapeError(f"Invalid zi shape {state.shape}: this input and filter need {shape}")
    y, last = _recur(sections.astype(_filter_dtype(sections, x, state)), x, axis, state)
    return y if state is None else (y, last)


def _steady_state(sections: np.ndarray) -> np.ndarray:
    """The state of each section once the input has been 1 for ever."""
    b, a = sections.astype(dtypes.promote(sections.dtype, dtypes.FLOAT64)).swapaxes(0, 1)
    if not a.sum(1).all():
        raise UnsupportedError("a filter that has no steady state")
    gains = b.sum(1, keepdims=True) / a.sum(1, keepdims=True)
    state = (b - gains * a)[:, :0:-1].cumsum(1)[:, ::-1]
    state[1:] *= gains[:-1].cumprod(0)
    return state.astype(sections.dtype)


def _there_and_back(
    apply: Callable[..., Any], state: np.ndarray, x: NDArray, axis: int, padtype: Any, edge: Any
) -> NDArray:
    """Filter both ways, each from the steady state of its first sample."""
    if padtype is not None and padtype not in PADDING:
        raise ArgumentError(f"padtype must be None or one of {list(PADDING)}, not {padtype!r}")
    edge, length = 0 if padtype is None else max(operator.index(edge), 0), x.shape[axis]
    if length <= edge:
        raise ShapeError(f"the input's length, {length}, must be greater than padlen, {edge}")
    if edge:
        x = pad(x, [(edge * (n == axis),) * 2 for n in range(x.ndim)], **PADDING[padtype])
    shape = *state.shape[:-1], *_with_length((1,) * x.ndim, axis, state.shape[-1])
    unit = upload_constant(state.reshape(shape), x._storage.backend)
    for _ in range(2):
        x = flip(apply(x, axis, unit * x[along(axis, 0, 1)])[0], axis)
    return x[along(axis, edge, edge + length)]


def _inexact(*arrays: np.ndarray) -> DType:
    return np.result_type(*arrays, 1.0)


@device_version
def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> NDArray:
    """`lfilter` forwards and then backwards, which shifts no phase. `irlen` is for "gust"."""
    if method != "pad":
        raise UnsupportedError(f"method={method!r}")
    (x, axis), (b, a) = _signal(x, axis, b, a), _polynomials(b, a)
    state = _steady_state(_one_section(b, a, _inexact(b, a)))[0]
    edge = 3 * max(len(a), len(b)) if padlen is None else padlen
    return _there_and_back(functools.partial(lfilter, b, a), state, x, axis, padtype, edge)


@device_version
def sosfiltfilt(
    sos: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> NDArray:
    """`sosfilt` forwards and then backwards, which shifts no phase."""
    (x, axis), sections = _signal(x, axis, sos), _biquads(sos)
    taps = 2 * len(sections) + 1 - int((sections[:, :, 2] == 0).sum(0).min())
    state = _steady_state(sections.astype(_inexact(sections)))
    apply = functools.partial(sosfilt, sections.reshape(-1, 6))
    return _there_and_back(apply, state, x, axis, padtype, 3 * taps if padlen is None else padlen)
