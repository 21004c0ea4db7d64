"""Padding an array, one axis after another, so that corners are padded from the padding."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base.layout import as_axis
from ndarray._core.array import NDArray
from ndarray._core.dispatch import functions, routine
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import linspace
from ndarray._numpy.manipulation.functional import lanes
from ndarray._numpy.manipulation.resizing import blank_like
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import ArgumentError, DTypeError, ShapeError

# A mode fills both ends of the first axis of a view. It is given the width of the padding at each
# end, and the value of its keyword for each.
Pair = tuple[Any, Any]
Mode = Callable[[NDArray, Pair, Pair], None]


def _from_data(value: Callable[[NDArray, int, Any], Any]) -> Mode:
    """The mode that fills an end with `value(data, width, setting)`, seen from that end."""

    def fill(line: NDArray, widths: Pair, settings: Pair) -> None:
        for end, view in enumerate((line, line[::-1])):
            if width := widths[end]:
                data = view[width : len(view) - widths[1 - end]]
                view[:width] = value(data, width, settings[end])

    return fill


def _ramp(data: NDArray, width: int, end: Any) -> NDArray:
    return linspace(end, data[0], width, endpoint=False, dtype=data.dtype)


def _statistic(name: str) -> Mode:
    def value(data: NDArray, width: int, length: int | None) -> NDArray:
        found = functions[name](data[:length], axis=0)
        return ufuncs.rint(found) if data.dtype.kind in "iu" and found.dtype.kind == "f" else found

    return _from_data(value)


def _periodic(line: NDArray, widths: Pair, kinds: Pair, *, mirror: int | None) -> None:
    """Copy whole periods outwards, so that the filled part at least doubles on each round.

    `mirror` is None to wrap, 0 to reflect about the edge's outer side, and 1 about its middle.
    """
    period, left = len(line) - sum(widths) - (mirror or 0), list(widths)
    if not period:
        return _MODES["edge"][0](line, widths, kinds)
    while any(left):
        reach = (len(line) - sum(left) - (mirror or 0)) // period * period
        for end, view in enumerate((line, line[::-1])):
            if count := min(left[end], reach):
                data = view[left[end] :]
                if mirror is None:
                    values = data[reach - count : reach]
                else:
                    values = data[mirror : mirror + count][::-1]
                if kinds[end] == "odd":
                    values = 2 * data[:1] - values
                view[left[end] - count : left[end]] = values
                left[end] -= count
    return None


# Each mode, with its keyword and that keyword's default.
_MODES: dict[str, tuple[Mode, str | None, Any]] = {
    "constant": (_from_data(lambda data, width, value: value), "constant_values", 0),
    "edge": (_from_data(lambda data, width, _: data[:1]), None, None),
    "empty": (lambda line, widths, _: None, None, None),
    "linear_ramp": (_from_data(_ramp), "end_values", 0),
    "maximum": (_statistic("max"), "stat_length", None),
    "mean": (_statistic("mean"), "stat_length", None),
    "median": (_statistic("median"), "stat_length", None),
    "minimum": (_statistic("min"), "stat_length", None),
    "reflect": (functools.partial(_periodic, mirror=1), "reflect_type", "even"),
    "symmetric": (functools.partial(_periodic, mirror=0), "reflect_type", "even"),
    "wrap": (functools.partial(_periodic, mirror=None), None, None),
}


def _holds_arrays(value: Any) -> bool:
    is_nest = isinstance(value, list | tuple)
    return any(map(_holds_arrays, value)) if is_nest else type(value) is NDArray


def _pairs(value: Any, rank: int, what: str) -> list[Pair]:
    """One value, a pair, or a pair for each axis, as the last of these."""
    table: Any = as_operand(value) if _holds_arrays(value) else np.asarray(value)
    if table.ndim < 3 and table.size in (1, 2) and table.shape != (2, 1):
        flat = table.reshape(-1)
        return [(flat[0], flat[-1])] * rank
    try:
        rows: Any = np.broadcast_to(table, (rank, 2))
    except ValueError:
        raise ShapeError(
            f"{what} has shape {table.shape}, which is not a pair for each of {rank} axes"
        ) from None
    # As in NumPy, the values of a full table are weak scalars.
    return [tuple(row) for row in (rows if type(rows) is NDArray else rows.tolist())]


def _lengths(value: Any, rank: int, what: str) -> list[Pair]:
    pairs = [(round(before), round(after)) for before, after in _pairs(value, rank, what)]
    if any(min(pair) < 0 for pair in pairs):
        raise ArgumentError(f"{what} must not be negative, and it is {value}")
    return pairs


def _widths(pad_width: Any, rank: int) -> list[Pair]:
    if isinstance(pad_width, dict):
        given = {as_axis(n, rank): _widths(width, 1)[0] for n, width in pad_width.items()}
        return [given.get(axis, (0, 0)) for axis in range(rank)]
    table = as_operand(pad_width).to_numpy() if _holds_arrays(pad_width) else np.asarray(pad_width)
    if table.dtype.kind not in "iu":
        raise DTypeError(f"pad_width must hold integers, and it is {pad_width!r}")
    return _lengths(table, rank, "pad_width")


def _settings(mode: str, rank: int, options: dict[str, Any]) -> list[Pair]:
    """The value of the mode's keyword for each end of each axis."""
    if mode not in _MODES:
        raise ArgumentError(f"mode must be a function or one of {list(_MODES)}, not {mode!r}")
    _, keyword, default = _MODES[mode]
    if unknown := sorted(options.keys() - {keyword}):
        raise ArgumentError(f"the mode {mode!r} does not take {', '.join(unknown)}")
    value = options.get(keyword or "", default)
    if keyword == "reflect_type" and value not in ("even", "odd"):
        raise ArgumentError(f"reflect_type must be 'even' or 'odd', not {value!r}")
    if keyword is None or value is None or keyword == "reflect_type":
        return [(value, value)] * rank
    if keyword != "stat_length":
        return _pairs(value, rank, keyword)
    lengths = _lengths(value, rank, keyword)
    if mode in ("maximum", "minimum") and any(0 in pair for pair in lengths):
        raise ArgumentError(f"no elements have no {mode}, and stat_length is {value}")
    return lengths


@routine
@traced
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> NDArray:
    """A copy with `pad_width` more elements at each end of each axis, filled as `mode` says."""
    a = as_operand(array)
    widths = _widths(pad_width, a.ndim)
    inside = [slice(before, before + n) for n, (before, _) in zip(a.shape, widths, strict=True)]
    result = blank_like(a, [n + sum(pair) for n, pair in zip(a.shape, widths, strict=True)])
    if callable(mode):
        result[...] = 0
        result[..., *inside] = a
        for axis, pair in enumerate(widths):
            for _, vector in lanes(result, axis):
                mode(vector, pair, axis, kwargs)
        return result
    settings = _settings(mode, a.ndim, kwargs)
    result[..., *inside] = a
    for axis, pair in enumerate(widths):
        if any(pair) and not a.shape[axis] and mode not in ("constant", "empty"):
            raise ShapeError(f"the mode {mode!r} cannot extend the empty axis {axis} of {a.shape}")
        line = moveaxis(result[..., *inside[axis + 1 :]], axis, 0)
        if line.size:
            _MODES[mode][0](line, pair, settings[axis])
    return result
