"""The arguments that ndimage's functions share: outputs, axes, boundary modes and origins."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.counters import warn
from ndarray._base.dtypes import COMPLEX64, DType
from ndarray._base.layout import Ints, as_axis
from ndarray._core.array import NDArray
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy.manipulation.padding import pad
from ndarray.errors import ArgumentError, DTypeError, UnsupportedError
from ndarray.scipy._fallback import parameter

PADDING = {
    "constant": "constant",
    "grid-constant": "constant",
    "grid-mirror": "symmetric",
    "grid-wrap": "wrap",
    "mirror": "reflect",
    "nearest": "edge",
    "reflect": "symmetric",
    "wrap": "wrap",
}


class ImageError(ArgumentError, RuntimeError):
    """A bad argument. For these SciPy raises now a ValueError and now a RuntimeError."""


def as_image(input: Any, *others: Any) -> NDArray:
    """`input`, on the device of any of the call's arrays."""
    return as_operand(input, common_backend((input, *others)))


def real_image(input: Any, *others: Any) -> NDArray:
    x = as_image(input, *others)
    if x.dtype.kind == "c":
        raise DTypeError(f"this function takes real input, not {x.dtype}")
    return x


def output_dtype(output: Any, default: DType, shape: Ints, is_complex: bool = False) -> DType:
    """The dtype that `output`, which is an array, a dtype or None, asks for."""
    is_complex = is_complex or default.kind == "c"
    if output is None:
        return dtypes.promote(default, COMPLEX64) if is_complex else default
    if isinstance(output, NDArray | np.ndarray):
        if output.shape != shape:
            raise ImageError(f"the output has the shape {output.shape}, and the result {shape}")
        if is_complex and output.dtype.kind != "c":
            raise ImageError(f"the result is complex, and the output is {output.dtype}")
        return dtypes.as_dtype(output.dtype.newbyteorder("="))
    if isinstance(output, str) and np.dtype(output).kind not in "iufc":
        raise ImageError(f"the output must have a numeric dtype, not {output!r}")
    dtype = dtypes.as_dtype(output)
    if is_complex and dtype.kind != "c":
        if isinstance(output, str):
            raise ImageError(f"the result is complex, and the output is {output!r}")
        warn("promoting specified output dtype to complex", UserWarning)
        return dtypes.promote(dtype, COMPLEX64)
    return dtype


def delivered(result: NDArray, output: Any) -> Any:
    """`result`, or `output` holding it if that is an array."""
    if not isinstance(output, NDArray | np.ndarray):
        return result
    output[...] = result
    return output


def stored(values: NDArray, dtype: DType) -> NDArray:
    """Values that were computed in double precision, truncated as SciPy stores them."""
    if dtype.kind == "b" and values.dtype.kind == "f":
        values = values.astype(dtypes.UINT8)
    return values.astype(dtype, "C", copy=False)


def as_axes(axes: Any, rank: int) -> Ints:
    if axes is None:
        return tuple(range(rank))
    listed = np.atleast_1d(parameter(axes))
    if listed.ndim != 1 or listed.dtype.kind not in "iuf":
        raise ImageError(f"axes must be an integer, a sequence of them or None, not {axes!r}")
    found = tuple([as_axis(operator.index(axis), rank) for axis in listed.tolist()])
    if len(set(found)) < len(found):
        raise ImageError(f"axes must be unique, and they are {axes}")
    return found


def per_axis(value: Any, count: int, name: str) -> list[Any]:
    """One value for all of `count` axes, or one for each, as a list."""
    if type(value) is NDArray:
        value = value.tolist()
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    if len(values := list(value)) != count:
        raise ImageError(f"{name} must have a length equal to the {count} axes, not {len(values)}")
    return [each.item() if type(each) is NDArray else each for each in values]


def as_mode(mode: Any) -> str:
    if not isinstance(mode, str):
        raise ImageError(f"a sequence of modes is not supported here; give one, not {mode!r}")
    if mode not in PADDING:
        raise ImageError(f"the boundary mode must be one of {list(PADDING)}, not {mode!r}")
    return mode


def as_cval(cval: Any, x: NDArray) -> float | complex:
    value = parameter(cval).item()
    if isinstance(value, complex) and x.dtype.kind != "c":
        raise ImageError(f"cval cannot be the complex {value} when the input is {x.dtype}")
    return value if isinstance(value, complex) else float(value)


def as_element(value: Any, dtype: DType) -> Any:
    """The scalar that an array of `dtype` would hold for it."""
    with np.errstate(all="ignore"):
        return dtypes.host_cast(np.asarray(value), dtype).item()


def spread(kernel: Any, axes: Ints, rank: int, name: str) -> Any:
    """A kernel over some axes, with a length of 1 on the others. As in SciPy it is not turned."""
    if kernel.ndim != len(axes) or 0 in kernel.shape:
        raise ImageError(
            f"{name} must have elements and {len(axes)} dimensions, and its shape is {kernel.shape}"
        )
    return kernel[..., *[slice(None) if axis in axes else None for axis in range(rank)]]


class Window(NamedTuple):
    """A window's shape, and how far it is moved from being centred on its element."""

    shape: Ints
    origins: Ints

    @classmethod
    def of(cls, shape: Ints, origin: Any, axes: Ints) -> Window:
        given = dict(zip(axes, per_axis(origin, len(axes), "origin"), strict=True))
        origins = tuple([operator.index(given.get(axis, 0)) for axis in range(len(shape))])
        for length, at in zip(shape, origins, strict=True):
            if not 0 <= length // 2 + at < length:
                raise ImageError(
                    f"invalid origin {at}: for a window of {length} it must be "
                    f"from {-(length // 2)} to {(length - 1) // 2}"
                )
        return cls(shape, origins)

    @classmethod
    def along(cls, axis: int, rank: int, length: int, origin: Any) -> Window:
        if operator.index(length) < 1:
            raise ImageError(f"a filter's size must be at least 1, not {length}")
        return cls.of(tuple([length if n == axis else 1 for n in range(rank)]), [origin], (axis,))

    def mirrored(self) -> Window:
        """That of the kernel once it is flipped."""
        return self._replace(origins=tuple([n % 2 - 1 - at for n, at in zip(*self, strict=True)]))

    def padded(self, x: NDArray, mode: Any, cval: Any) -> NDArray:
        """`x` with all that its windows reach."""
        widths = [(n // 2 + at, (n - 1) // 2 - at) for n, at in zip(*self, strict=True)]
        return extended(x, widths, as_mode(mode), as_cval(cval, x))


@traced
def extended(x: NDArray, widths: Sequence[tuple[int, int]], mode: str, cval: Any) -> NDArray:
    """`x` padded in one of ndimage's modes, and widened if its dtype cannot hold `cval`."""
    if not x.ndim:
        raise UnsupportedError("an input without axes")
    if x.size and PADDING[mode] != "constant":
        return pad(x, widths, PADDING[mode])
    held = as_element(cval, x.dtype)
    if held != cval and (held == held or cval == cval):
        x, held = x.astype(dtypes.promote(x.dtype, dtypes.FLOAT64)), cval
    return pad(x, widths, constant_values=held)
