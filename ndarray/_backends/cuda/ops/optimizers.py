"""Work on lists of arrays: see kernels/nn/optimizer.cuh. Each lies without gaps, in any order."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template
from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._ir.opaque import SQUARED_TOGETHER
from ndarray.cuda._context import Prepared

UPDATE, SUM, SCALE = (
    Template("nn/optimizer", name) for name in ("Update", "SumSquares", "ScaleAll")
)
LISTED, STRETCH = 128, 1024  # kListed, and the elements of one pack for each thread of a block
ITEMS = SQUARED_TOGETHER // STRETCH
NO_ENTRY = [1 << 40, 0, 0, 0, 0, 0]

Entry = tuple[int, int, int, int, int]  # its fields after `first_block`


def _lists(entries: Sequence[Entry], items: int) -> Iterator[tuple[int, list[int]]]:
    """The blocks and the fields of each launch."""
    for first in range(0, len(entries), LISTED):
        blocks, fields = 0, []
        for entry in entries[first : first + LISTED]:
            fields.append(blocks)
            fields += entry
            blocks += -(-entry[0] // (items * STRETCH))
        yield blocks, fields + NO_ENTRY * (first + LISTED - len(entries))


def update(
    launcher: Launcher,
    rate: Dense,
    numbers: Dense,
    steps: Dense,
    *arrays: Dense,
    rule: str,
    places: Sequence[tuple[int, int, int]],
    rereads: bool,
) -> list[Prepared]:
    """One step. `arrays` are the four of state, and then each parameter and its gradient.

    `places` has, for each parameter, its number, its array of state and its offset in that.
    """
    pairs = arrays[4:]
    groups: dict[tuple[int, DType, DType], list[Entry]] = {}
    for (number, state, offset), x, gradient in zip(places, pairs[::2], pairs[1::2], strict=True):
        entry = x.size, x.pointer, gradient.pointer, offset, number
        groups.setdefault((state, x.dtype, gradient.dtype), []).append(entry)
    launches = []
    for (state, *types), entries in groups.items():
        states = arrays[state]
        parameters = rule, *map(dtypes.name, types), states.type
        head = [x.pointer for x in (rate, numbers, steps, states)] + [states.shape[1], rereads]
        for blocks, fields in _lists(entries, 1):
            launches.append(UPDATE.bound(launcher, parameters, blocks, head + fields))
    return launches


def _by_dtype(arrays: Sequence[Dense]) -> Iterator[tuple[tuple[object, ...], int, list[int]]]:
    groups: dict[DType, list[Entry]] = {}
    for pointer, shape, dtype, _ in arrays:
        groups.setdefault(dtype, []).append((math.prod(shape), pointer, 0, 0, 0))
    for dtype, entries in groups.items():
        for blocks, fields in _lists(entries, ITEMS):
            yield (dtypes.name(dtype), dtypes.name(dtypes.widened(dtype)), ITEMS), blocks, fields


def sum_squares(launcher: Launcher, partials: Dense, *arrays: Dense) -> None:
    """Fill `partials` with the sums of squares of each array's stretches."""
    at = partials.pointer
    for parameters, blocks, fields in _by_dtype(arrays):
        SUM.bound(launcher, parameters, blocks, [at, *fields])([])
        at += blocks * partials.dtype.itemsize


def scale(launcher: Launcher, factor: Dense, *arrays: Dense) -> list[Prepared]:
    """Multiply the arrays by `factor`, in place."""
    lists = _by_dtype(arrays)
    return [SCALE.bound(launcher, p, n, [factor.pointer, *each]) for p, n, each in lists]
