"""Finds the limits of integers that pending work will make, as `i % n` or `clip` set them."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ndarray._base.dtypes import limits
from ndarray._fusion.equality import SEARCHED, last_write
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.operations import COPY, UFUNCS, Operation

Range = tuple[float, float]  # the least and the greatest that a value can be
UNKNOWN = -math.inf, math.inf
MAX_DEPTH = 4

# From the ranges of an operation's inputs. None of these can overflow.
RULES: dict[Operation, Callable[..., Range]] = {
    COPY: lambda x: x,
    UFUNCS["remainder"]: lambda x, y: (0, y[1] - 1) if y[0] > 0 else UNKNOWN,
    UFUNCS["bitwise_and"]: lambda x, y: (0, y[1]) if y[0] >= 0 else UNKNOWN,
    UFUNCS["maximum"]: lambda x, y: (max(x[0], y[0]), max(x[1], y[1])),
    UFUNCS["minimum"]: lambda x, y: (min(x[0], y[0]), min(x[1], y[1])),
}


def range_of(pending: list[Instruction], storage: Storage, dtype: np.dtype) -> Range:
    """Of all of a storage's elements, read as this integer dtype."""
    recent = pending[-SEARCHED:]
    return _range(recent, len(recent), storage, dtype, MAX_DEPTH)


def _range(
    recent: list[Instruction], before: int, storage: Storage, dtype: np.dtype, depth: int
) -> Range:
    whole = limits(dtype)
    place = last_write(recent, storage, before)
    if place < 0 or not depth or storage.leases is not None:
        return whole
    instruction = recent[place]
    signature = instruction.shaped.signature
    rule, alike = RULES.get(signature.operation), {*signature.inputs, *signature.dtypes} == {dtype}
    if rule is None or not (alike and signature.fresh):
        return whole
    scalars, arrays = iter(instruction.scalars), iter(instruction.storages[1:])
    inputs = [
        (int.from_bytes(next(scalars), "little", signed=dtype.kind == "i"),) * 2
        if is_scalar
        else _range(recent, place, next(arrays), dtype, depth - 1)
        for is_scalar in signature.is_scalar
    ]
    return rule(*inputs)
