"""Samples and orderings of a population, over random keys and the sorting primitives."""

from __future__ import annotations

import math
import operator
from collections.abc import MutableSequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import FLOAT64, INT64
from ndarray._base.layout import Ints, as_axis
from ndarray._core.array import NDArray
from ndarray._core.transfers import as_operand
from ndarray._numpy.ufuncs import as_output, deliver
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.random._bit_generator import Philox4x32
from ndarray.random._draws import Draw, numbers, require, shape_of
from ndarray.random._samplers import BITS, BOUNDED, UNIFORM

SPARSE = 32  # a sample this many times smaller than its population is found without ordering all


def _population(a: Any) -> Any:
    """An array of ours, or else of NumPy's."""
    return a if type(a) is NDArray else np.asarray(a)


def _fits_device(a: Any) -> bool:
    return dtypes.name(a.dtype) in dtypes.STANDARD + dtypes.EXTENDED


def _order(bits: Philox4x32, shape: Ints, axis: int, *near: Any) -> Any:
    """Indices in random order along an axis, on the device of the arrays `near`."""
    near = tuple(x for x in near if type(x) is NDArray)
    return np.argsort(Draw(bits, shape, others=near)(BITS), axis, kind="stable")


def _taken(a: Any, indices: Any, axis: int) -> Any:
    """Strings and objects stay on the host, so their indices go to them."""
    if type(indices) is not NDArray:
        return a.take(indices, axis)
    if not _fits_device(a):
        return a.take(indices.to_numpy(), axis)
    return np.take(as_operand(a, indices._storage.backend), indices, axis)


def _distinct(bits: Philox4x32, count: int, length: int, *near: Any) -> Any:
    """`count` different integers below `length`, in random order."""
    if length < SPARSE * (count + SPARSE):
        return _order(bits, (length,), 0, *near)[:count].copy()
    # The first different ones among these. The chance that there are too few is below 2**-250.
    tries = 2 * count + 64
    near = tuple(x for x in near if type(x) is NDArray)
    found = Draw(bits, tries, others=near)(BOUNDED, 0, length - 1).astype(INT64)
    places = np.argsort(found, kind="stable")
    ordered = found[places]
    places[1:] = np.where(ordered[1:] == ordered[:-1], tries, places[1:])
    return found[np.sort(places)[:count]]


def _probabilities(p: Any, length: int) -> Any:
    if shape_of(p) != (length,):
        raise ShapeError(f"p must have the shape ({length},) of the population, not {shape_of(p)}")
    given = getattr(p, "dtype", FLOAT64)
    is_short = isinstance(given, np.dtype) and dtypes.kind(given) == "f" and given.itemsize < 8
    tolerance = math.sqrt(np.finfo("f4" if is_short else "f8").eps)
    tolerance = 2.0**-5 if is_short and dtypes.is_narrow(given) else tolerance
    p = numbers(p, "p")
    require(p >= 0, "p must be neither negative nor NaN", p)
    total = p.sum()
    require(abs(total - 1) <= tolerance, "p must sum to 1", total)
    return p


def choice(bits: Philox4x32, a: Any, size: Any, replace: bool, p: Any, axis: int) -> Any:
    """`Generator.choice`."""
    population = _population(a)
    if population.ndim:
        axis = as_axis(axis, population.ndim)
        length = population.shape[axis]
    elif population.dtype.kind in "iu":
        length = operator.index(population)
    else:
        raise ArgumentError(f"a must be a sequence or an integer, not {a!r}")
    near = [x for x in (population, p) if type(x) is NDArray]
    draw = Draw(bits, size, others=[*near, p])
    count = math.prod(draw.shape)
    if count and not 0 < length < 1 << 63:
        raise ArgumentError(f"cannot choose from a population of {length}")
    if not replace and count > max(length, 0):
        raise ArgumentError(f"cannot choose {count} of {length} without replacement")
    p = None if p is None else _probabilities(p, length)

    if not count or (p is None and (replace or count == 1)):
        indices = draw(BOUNDED, np.uint64(0), np.uint64(max(length - 1, 0))).astype(INT64)
    elif p is None:
        indices = _distinct(bits, count, length, *near).reshape(draw.shape)
    elif replace or count == 1:
        totals = np.cumsum(draw.placed(p))
        indices = np.searchsorted(totals[:-1], draw(UNIFORM) * totals[-1], side="right")
    else:
        # Exponential waits at the rates p end in the order of choices made one by one.
        possible = np.count_nonzero(p)
        require(possible >= count, "p must have a nonzero entry for each choice", possible)
        waits = Draw(bits, length, others=near).exponential()
        keys = np.log(waits) - np.log(draw.placed(p))
        indices = np.argsort(keys, kind="stable")[:count].reshape(draw.shape).copy()
    if not population.ndim:
        return draw.result(indices)
    chosen = _taken(population, indices, axis)
    if size is None or np.shape(chosen):
        return chosen
    return chosen[...].copy() if type(chosen) is NDArray else np.asarray(chosen)


def permutation(bits: Philox4x32, x: Any, axis: int) -> Any:
    """`Generator.permutation`."""
    x = _population(x)
    if not x.ndim and x.dtype.kind in "iu":
        return _order(bits, (max(operator.index(x), 0),), 0, x)
    axis = as_axis(axis, x.ndim)
    return _taken(x, _order(bits, (x.shape[axis],), 0, x), axis)


def shuffle(bits: Philox4x32, x: Any, axis: int) -> None:
    """`Generator.shuffle`. A list or an array of NumPy's is reordered where it is."""
    if not isinstance(x, NDArray | np.ndarray | MutableSequence) or getattr(x, "ndim", 1) == 0:
        raise DTypeError(f"only an array with axes or a list can be shuffled, not {x!r}")
    if isinstance(x, MutableSequence):
        as_axis(axis, 1)
        items = list(x)
        for place, index in enumerate(_order(bits, (len(x),), 0).tolist()):
            x[place] = items[index]
        return
    axis = as_axis(axis, x.ndim)
    if not x.flags.writeable:
        raise ArgumentError("the array to shuffle is read-only")
    order = _order(bits, (x.shape[axis],), 0, x)
    x[...] = np.take(x, order if type(x) is NDArray else order.to_numpy(), axis)


def permuted(bits: Philox4x32, x: Any, axis: int | None, out: Any) -> Any:
    """`Generator.permuted`."""
    out = as_output(out)
    x = as_operand(x, None if out is None else out._storage.backend)
    if out is not None:
        if out.shape != x.shape:
            raise ShapeError(f"the output has shape {out.shape}, but x has {x.shape}")
        dtypes.require_cast(x.dtype, out.dtype, "safe", "x")
    if axis is None:
        result = permutation(bits, x.ravel(), 0).reshape(x.shape)
    else:
        axis = as_axis(axis, x.ndim)
        result = np.take_along_axis(x, _order(bits, x.shape, axis, x), axis)
    return deliver(result, out)
