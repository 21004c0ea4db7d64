"""Arrays as text, in NumPy's format and under its print options."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import method, routine
from ndarray._core.transfers import peek
from ndarray._numpy.joining import along, concatenate

WHOLE_DOWNLOAD_BYTES = 1 << 24
_IMPLIED_DTYPES = ("bool", "int64", "float64", "complex128")


def _shown(x: NDArray, threshold: int | None, edge: int | None) -> tuple[np.ndarray, int]:
    """A host copy of at least the elements that are printed, and the threshold that suits it."""
    options = np.get_printoptions()
    threshold = options["threshold"] if threshold is None else threshold
    edge, summarised = options["edgeitems"] if edge is None else edge, x.size > threshold
    if summarised and x.nbytes > WHOLE_DOWNLOAD_BYTES:
        for axis, length in enumerate(x.shape):
            if length > 2 * edge + 1:  # one more than is shown, so that NumPy writes the dots
                x = concatenate(
                    [x[along(axis, None, edge + 1)], x[along(axis, length - edge, None)]], axis
                )
    values = peek(x)
    if dtypes.name(x.dtype) in dtypes.EXTENDED:
        values = values.astype(np.float32)
    return values, 0 if summarised else threshold


@routine
def array2string(
    a: Any, *args: Any, threshold: int | None = None, edgeitems: int | None = None, **options: Any
) -> str:
    """The elements as text. It takes the options of `numpy.array2string`."""
    if type(a) is NDArray:
        a, threshold = _shown(a, threshold, edgeitems)
    return np.array2string(a, *args, threshold=threshold, edgeitems=edgeitems, **options)


@routine
@method("__str__")
def array_str(
    a: Any,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """`str(a)`, with some of the print options replaced."""
    if type(a) is not NDArray:
        return np.array_str(a, max_line_width, precision, suppress_small)
    if not a.ndim:
        return str(_shown(a, None, None)[0])
    return array2string(a, max_line_width, precision, suppress_small)


@routine
@method("__repr__")
def array_repr(
    arr: Any,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """`repr(arr)`, with some of the print options replaced.

    Unlike NumPy's, it ends with the device.
    """
    if type(arr) is not NDArray:
        return np.array_repr(arr, max_line_width, precision, suppress_small)
    return described(arr, [f"device='{arr.device}'"], max_line_width, precision, suppress_small)


def described(
    arr: NDArray,
    last_notes: list[str],
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """NumPy's `repr`, with more notes after the shape and the dtype."""
    options, notes = np.get_printoptions(), []
    width = options["linewidth"] if max_line_width is None else max_line_width
    if arr.size > options["threshold"] or (not arr.size and arr.shape != (0,)):
        notes.append(f"shape={arr.shape}")
    if dtypes.name(arr.dtype) not in _IMPLIED_DTYPES or not arr.size:
        notes.append(f"dtype={arr.dtype}")
    elements = array2string(arr, width, precision, suppress_small, ", ", "array(", suffix=",")
    if not notes + last_notes:
        return f"array({elements})"
    text, ending = f"array({elements},", ", ".join(notes + last_notes) + ")"
    fits = len(text.rpartition("\n")[2]) + len(ending) < width
    return text + (" " if fits else "\n      ") + ending


@method("__format__")
def _format(self: NDArray, spec: str) -> str:
    if not spec:
        return str(self)
    return object.__format__(self, spec) if self.ndim else format(self.item(), spec)


def _host_scalar(x: Any) -> Any:
    return _shown(x, None, None)[0][()] if type(x) is NDArray and not x.ndim else x


def format_float_positional(x: Any, *args: Any, **options: Any) -> str:
    """A scalar as a decimal. It takes the options of `numpy.format_float_positional`."""
    return np.format_float_positional(_host_scalar(x), *args, **options)


def format_float_scientific(x: Any, *args: Any, **options: Any) -> str:
    """A scalar with an exponent. It takes the options of `numpy.format_float_scientific`."""
    return np.format_float_scientific(_host_scalar(x), *args, **options)


def binary_repr(num: Any, width: int | None = None) -> str:
    """An integer in binary; given a `width`, a negative one is in two's complement."""
    return np.binary_repr(_host_scalar(num), width)


def base_repr(number: Any, base: int = 2, padding: int = 0) -> str:
    """An integer in any base up to 36, after `padding` zeros."""
    return np.base_repr(_host_scalar(number), base, padding)
