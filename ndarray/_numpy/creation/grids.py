"""Grids of coordinates, and the objects that turn subscripts into arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, as_axis, as_shape, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.devices import backend_for
from ndarray._core.dispatch import routine
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.instructions import Backend
from ndarray._numpy.conversion import DeviceLike, array, chosen_device
from ndarray._numpy.creation.arrays import arange, fitting, linspace, ramp
from ndarray._numpy.data_types import result_type
from ndarray._numpy.elementwise import where
from ndarray._numpy.joining import concatenate
from ndarray._numpy.shapes import moveaxis
from ndarray.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError


def _index(backend: Backend, shape: Ints, axis: int, dtype: DType = dtypes.INT64) -> NDArray:
    """Each element's index along one axis."""
    return ramp(backend, shape, tuple([int(n == axis) for n in range(len(shape))]), dtype)


def _alone(axis: int, length: int, rank: int) -> Ints:
    return tuple([length if n == axis else 1 for n in range(rank)])


def _grid(
    backend: Backend,
    lengths: Ints,
    dtype: DType,
    sparse: bool,
    coordinate: Callable[[NDArray, int], NDArray] = lambda index, axis: index,
) -> Any:
    """The `coordinate` of each index along each axis: as open vectors, or stacked."""
    rank = len(lengths)
    if sparse:
        shapes = [_alone(axis, length, rank) for axis, length in enumerate(lengths)]
        return tuple(coordinate(_index(backend, shapes[n], n, dtype), n) for n in range(rank))
    shape = rank, *lengths
    result = new_array(backend, fitting(backend, dense(shape, dtype)))
    for axis in range(rank):  # choosing, unlike stacking, fuses with whatever reads the grid
        layer = coordinate(_index(backend, shape, axis + 1, dtype), axis).astype(dtype, copy=False)
        result = where(_index(backend, shape, 0) == axis, layer, result) if axis else layer
    return result


@overload
def indices(
    dimensions: Any, dtype: Any = int, sparse: Literal[False] = False, *, device: DeviceLike = None
) -> NDArray: ...
@overload
def indices(
    dimensions: Any, dtype: Any = int, sparse: bool = False, *, device: DeviceLike = None
) -> Any: ...
def indices(
    dimensions: Any, dtype: Any = int, sparse: bool = False, *, device: DeviceLike = None
) -> Any:
    """The indices along each axis of a grid: stacked, or if `sparse` as vectors that broadcast."""
    return _grid(backend_for(device), as_shape(tuple(dimensions)), dtypes.as_dtype(dtype), sparse)


@routine
def fromfunction(
    function: Callable[..., Any],
    shape: Any,
    *,
    dtype: Any = float,
    like: Any = None,
    device: DeviceLike = None,
    **kwargs: Any,
) -> Any:
    """The result of `function`, called once with the indices along each axis of a grid."""
    backend, shape = backend_for(chosen_device(device, like)), as_shape(tuple(shape))
    dtype = fitting(backend, dense(shape, dtypes.as_dtype(dtype))).dtype
    return function(*[_index(backend, shape, axis, dtype) for axis in range(len(shape))], **kwargs)


@routine
def ix_(*args: Any) -> tuple[NDArray, ...]:
    """Index vectors or masks as arrays that broadcast, to select every combination."""
    backend, mesh = common_backend(args), []
    for axis, given in enumerate(args):
        vector = as_operand(given, backend)
        if vector.ndim != 1:
            raise ShapeError(f"ix_ takes vectors, and argument {axis} has shape {vector.shape}")
        if not (vector.size or isinstance(given, NDArray | np.ndarray)):
            vector = vector.astype(dtypes.INT64)
        elif vector.dtype == dtypes.BOOL:
            (vector,) = vector.nonzero()
        mesh.append(vector.reshape(_alone(axis, vector.size, len(args))))
    return tuple(mesh)


def _bounds(item: Any) -> tuple[Any, Any, Any, int | None]:
    """A slice's start, stop and step on the host, and the count that an imaginary step gives."""
    if type(item) is not slice or item.stop is None:
        raise DTypeError(f"a range is written start:stop:step and needs a stop, unlike {item!r}")
    start, stop, step = (
        x.to_numpy()[()] if type(x) is NDArray else x for x in (item.start, item.stop, item.step)
    )
    start, step = 0 if start is None else start, 1 if step is None else step
    if isinstance(step, complex | np.complexfloating):
        count: Any = abs(step)
        return start, stop, count, int(count)
    return start, stop, step, None


def _backend_of(items: Sequence[Any]) -> Backend:
    parts = [(x.start, x.stop, x.step) if type(x) is slice else (x,) for x in items]
    return common_backend(x for part in parts for x in part)


class Grid:
    """Coordinates from slices. An imaginary step counts the points, and includes the stop."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        is_single = not isinstance(key, tuple | list)
        items = [key] if is_single else key
        backend, ranges = _backend_of(items), [_bounds(item) for item in items]
        if is_single and ranges[0][3] is None:
            return arange(*ranges[0][:3], device=backend.name)
        dtype = result_type(0, *(x for each in ranges for x in each[:3]))
        lengths = [math.ceil((b - a) / step) if n is None else n for a, b, step, n in ranges]

        def coordinate(index: NDArray, axis: int) -> NDArray:
            start, stop, step, count = ranges[axis]
            if count is not None:
                step = 1 if count == 1 else (stop - start) / float(count - 1)
            return index * step + start

        if is_single or self.sparse:
            vectors = _grid(backend, tuple([max(n, 0) for n in lengths]), dtype, True, coordinate)
            return vectors[0] if is_single else vectors
        return _grid(backend, as_shape(lengths), dtype, False, coordinate)


class Joiner:
    """Joins arrays, scalars and ranges, as in `r_[0, x, 1:4]`.

    A string before them gives the axis, the least rank, and where the axes of a lower rank go.
    """

    def __init__(self, axis: int, rank: int, place: int) -> None:
        self._settings = axis, rank, place

    def __getitem__(self, key: Any) -> NDArray:
        items = list(key) if type(key) is tuple else [key]
        given = _directive(items.pop(0)) if items and isinstance(items[0], str) else []
        axis, rank, place = *given, *self._settings[len(given) :]
        backend = _backend_of(items)
        parts = [_piece(item, backend, rank, place) for item in items]
        dtype = result_type(*parts) if parts else None
        return concatenate(
            [array(x, dtype, copy=None, ndmin=rank, device=backend.name) for x in parts], axis
        )


def _directive(text: str) -> list[int]:
    if text in ("r", "c"):
        raise UnsupportedError(f"the directive {text!r} asks for a matrix; use '0,2' or '0,2,0'")
    try:
        numbers = [int(word) for word in text.split(",")]
    except ValueError:
        numbers = []
    if not 1 <= len(numbers) <= 3:
        raise ArgumentError(f"a directive holds one to three integers, unlike {text!r}")
    return numbers


def _piece(item: Any, backend: Backend, rank: int, place: int) -> Any:
    """One entry of a subscript: a host scalar, or an array with at least `rank` axes."""
    if isinstance(item, str):
        raise ArgumentError(f"the directive {item!r} must be the first entry")
    if np.isscalar(item):
        return item
    if type(item) is slice:
        start, stop, step, count = _bounds(item)
        if count is None:
            part = arange(start, stop, step, device=backend.name)
        else:
            part = linspace(start, stop, count, device=backend.name)
    else:
        part = as_operand(item, backend)
    own = part.ndim
    if own >= rank:
        return part
    part = part[(*[None] * (rank - own), ...)]
    if not own:
        return part
    first = as_axis(place, rank - own + 1)
    return moveaxis(part, range(rank - own, rank), range(first, first + own))


mgrid, ogrid = Grid(sparse=False), Grid(sparse=True)
r_, c_ = Joiner(axis=0, rank=1, place=-1), Joiner(axis=-1, rank=2, place=0)
