"""Arrays of indices: of diagonals and triangles, and between flat and full ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import Ints, as_ints, as_shape, axis_order, dense
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.devices import backend_for
from ndarray._core.dispatch import routine
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.instructions import Backend
from ndarray._numpy import ufuncs
from ndarray._numpy.conversion import DeviceLike
from ndarray._numpy.creation.arrays import arange, fitting, ones, ramp
from ndarray._numpy.elementwise import clip, where
from ndarray._numpy.shapes import shape as shape_of
from ndarray.errors import ArgumentError, DTypeError, ShapeError

Pair = tuple[NDArray, NDArray]

_MODES: dict[str, Callable[[NDArray, int], NDArray]] = {
    "raise": lambda index, length: index,
    "wrap": operator.mod,
    "clip": lambda index, length: clip(index, 0, length - 1),
}


def diag_indices(n: int, ndim: int = 2, *, device: DeviceLike = None) -> tuple[NDArray, ...]:
    """The indices of the main diagonal of an array with `ndim` axes of length `n`."""
    return (arange(n, device=device),) * ndim


@routine
def diag_indices_from(arr: Any) -> tuple[NDArray, ...]:
    """The indices of the main diagonal of `arr`."""
    shape = shape_of(arr)
    if len(shape) < 2 or len(set(shape)) > 1:
        raise ShapeError(f"a main diagonal needs two or more axes of one length, not {shape}")
    return diag_indices(shape[0], len(shape), device=common_backend([arr]).name)


def _lower_triangle(backend: Backend, rows: int, columns: int, k: int, backwards: bool) -> Pair:
    """The places on and below the diagonal `k`, in closed form so that no mask is compacted.

    After any empty rows, each row is one longer than the last, until the rows are full.
    """
    skipped = min(max(-k, 0), rows)
    shortest = min(max(k, 0) + 1, columns)
    growing = min(rows - skipped, columns - shortest)

    def before(row: Any) -> Any:
        return row * shortest + (row * (row - 1) >> 1)

    count = before(growing) + (rows - skipped - growing) * columns
    place = ramp(backend, fitting(backend, dense((count,), dtypes.INT64)).shape, (1,))
    place = count - 1 - place if backwards else place
    # The root of before(row) == place, in the form that does not cancel. It may be one too large.
    half = shortest - 0.5
    root = 2 * place / (half + ufuncs.sqrt(half * half + 2 * place))
    row = ufuncs.rint(root).astype(dtypes.INT64)
    row = row - (before(row) > place)
    rest = place - before(growing)
    return (
        where(rest < 0, row, rest // columns + growing) + skipped,
        where(rest < 0, place - before(row), rest % columns),
    )


def _matrix_shape(n: Any, m: Any) -> Ints:
    return tuple([max(length, 0) for length in as_ints((n, n if m is None else m), "a shape")])


def tril_indices(n: int, k: int = 0, m: int | None = None, *, device: DeviceLike = None) -> Pair:
    """The rows and columns of the elements on and below the diagonal `k` of an n by m matrix."""
    rows, columns = _matrix_shape(n, m)
    return _lower_triangle(backend_for(device), rows, columns, operator.index(k), False)


def triu_indices(n: int, k: int = 0, m: int | None = None, *, device: DeviceLike = None) -> Pair:
    """The rows and columns of the elements on and above the diagonal `k` of an n by m matrix."""
    rows, columns = _matrix_shape(n, m)
    turned = columns - rows - operator.index(k)  # half a turn makes it a lower triangle
    row, column = _lower_triangle(backend_for(device), rows, columns, turned, True)
    return rows - 1 - row, columns - 1 - column


def _of_matrix(triangle: Callable[..., Pair], arr: Any, k: int) -> Pair:
    shape = shape_of(arr)
    if len(shape) != 2:
        raise ShapeError(f"only a matrix has the indices of a triangle, and the shape is {shape}")
    return triangle(shape[0], k, shape[1], device=common_backend([arr]).name)


@routine
def tril_indices_from(arr: Any, k: int = 0) -> Pair:
    """`tril_indices` for the shape of the matrix `arr`."""
    return _of_matrix(tril_indices, arr, k)


@routine
def triu_indices_from(arr: Any, k: int = 0) -> Pair:
    """`triu_indices` for the shape of the matrix `arr`."""
    return _of_matrix(triu_indices, arr, k)


def mask_indices(
    n: int, mask_func: Callable[..., Any], k: Any = 0, *, device: DeviceLike = None
) -> tuple[NDArray, ...]:
    """The indices of what `mask_func(matrix, k)` keeps of an n by n matrix of ones."""
    matrix = ones((n, n), int, device=device)
    return as_operand(mask_func(matrix, k), matrix._storage.backend).nonzero()


def _integers(value: Any) -> Any:
    """Indices as int64, still on the host if they were given there."""
    index = value if type(value) is NDArray else dtypes.host_array(value)
    if index.dtype.kind not in "biu":
        raise DTypeError(f"indices must be integers, not {index.dtype}")
    return index.astype(dtypes.INT64, copy=False)


def _require_within(pairs: Sequence[tuple[Any, int]], what: str) -> None:
    """Raise unless each array of indices is in the range of its length. It reads back once."""
    outside: Any = False
    for index, length in pairs:
        outside = outside | ((index < 0) | (index >= length)).any()
    if outside:
        for index, length in pairs:
            if index.size and not 0 <= (low := index.min()) <= (high := index.max()) < length:
                wrong = low if low < 0 else high
                raise ArgumentError(f"index {wrong} is out of bounds for {what} {length}")


def _on_device(given: Any, index: Any, backend: Backend) -> NDArray:
    """`index`, uploaded in the form in which it was `given`, which `transfers` may forbid."""
    return index if type(index) is NDArray else as_operand(given, backend, dtypes.INT64)


def _finished(index: NDArray) -> NDArray:
    """A new array in C order, or a stand-in for a scalar."""
    result = index.copy()
    result._flags = 0 if result.ndim else SCALAR
    return result


@routine
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[NDArray, ...]:
    """The coordinates, in an array of this shape, of each flat index."""
    shape, index = as_shape(shape), _integers(indices)
    steps = dense(shape, dtypes.UINT8, axis_order(order, len(shape))).strides
    if index.ndim and not shape:
        raise ShapeError(f"a 0-d array has one index, and the indices have shape {index.shape}")
    _require_within([(index, math.prod(shape))], "an array of size")
    index = _on_device(indices, index, common_backend([index]))
    return tuple(_finished(index // step % n) for step, n in zip(steps, shape, strict=True))


@routine
def ravel_multi_index(
    multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C"
) -> NDArray:
    """The flat index of each set of coordinates. `mode` says what those out of range do."""
    shape, given = as_shape(dims), list(multi_index)
    modes = [mode] * len(shape) if isinstance(mode, str) else list(mode)
    if len(modes) != len(shape) or not set(modes) <= _MODES.keys():
        raise ArgumentError(
            f"mode must be one of {list(_MODES)} or one for each axis, not {mode!r}"
        )
    if len(given) != len(shape):
        raise ShapeError(f"the shape {shape} needs {len(shape)} indices, not {len(given)}")
    steps = dense(shape, dtypes.UINT8, axis_order(order, len(shape))).strides
    backend, indices = common_backend(given), [_integers(x) for x in given]
    flat = as_operand(0, backend)
    for axis, length in enumerate(shape):
        index = _on_device(given[axis], indices[axis], backend)
        flat = flat + _MODES[modes[axis]](index, length) * steps[axis]
    if flat.size:
        if 0 in shape:
            raise ShapeError(f"an array of shape {shape} has no element to index")
        checked = [(indices[n], shape[n]) for n, name in enumerate(modes) if name == "raise"]
        _require_within(checked, "an axis of length")
    return _finished(flat)
