"""Attention: see kernels/attention/common.cuh."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._backends.cuda.attention.maps import MAP_WORDS, tensor_map
from ndarray._backends.cuda.attention.plans import Array, AttentionLaunches, Formula
from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense
from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType
from ndarray._base.layout import PACK_BYTES, Ints
from ndarray._ir.opaque import AttentionOptions

DENSE_ARRAYS = 5  # which come first; the mask and the lengths lie between them and q
MAY_REDO = True  # whether tensor cores hand a block with NaNs to the general kernel
_plans: Cache[tuple[Any, ...], AttentionLaunches] = Cache(1024)


def attend_as_written(
    launcher: Launcher,
    mask: Dense | None,
    *arrays: Dense,
    strides: tuple[Ints, ...],
    roles: Sequence[tuple[str, DType]],
    scalars: Sequence[bytes],
) -> None:
    """Each scalar multiplies or divides the scores, or replaces those that a mask hides.

    The role of that one says what the mask marks: the "shown" scores or the "hidden" ones.
    """
    factors, shown = np.array([1.0, 0.0]), True  # the scale, and a hidden score
    for (role, dtype), scalar in zip(roles, scalars, strict=True):
        value = float(np.frombuffer(scalar, dtype)[0])
        if role in ("shown", "hidden"):
            factors[1], shown = value, role == "shown"
        else:
            with np.errstate(all="ignore"):
                factors = getattr(np, role)(factors, value)
    scale, hidden = factors.tolist()
    options, formula = AttentionOptions(False, scale), Formula(hidden, shown)
    given = *[None] * DENSE_ARRAYS, mask, None, *arrays
    attend(launcher, *given, strides=strides, options=options, formula=formula)


def attend(
    launcher: Launcher,
    *arrays: Dense | None,
    strides: tuple[Ints, ...],
    options: AttentionOptions,
    formula: Formula | None = None,
) -> None:
    """Either pass, on the arrays that its operation names."""
    card, pointers = launcher.context.target, [x.pointer if x else 0 for x in arrays]
    is_aligned = not any(pointer % PACK_BYTES for pointer in pointers[DENSE_ARRAYS + 2 :])
    choices = is_aligned, pointers[DENSE_ARRAYS] % PACK_BYTES == 0, MAY_REDO
    key = card, strides, choices, options, formula, *[x and x[1:3] for x in arrays]
    if (plan := _plans.get(key)) is None:
        described = [
            x and Array(slot, x.shape, x.dtype, own)
            for slot, (x, own) in enumerate(
                zip(arrays, ((),) * DENSE_ARRAYS + strides, strict=True)
            )
        ]
        plan = _plans.keep(key, AttentionLaunches(card, described, *choices, options, formula))
    blocks = [launcher.pool.allocate(nbytes) for nbytes in plan.scratch_bytes]
    pointers += [block.pointer for block in blocks]
    for template, parameters, grid, shared_bytes, fixed, places, maps in plan.launches:
        words = fixed.copy()
        for n, boxes in enumerate(maps):
            words[n * MAP_WORDS : (n + 1) * MAP_WORDS] = tensor_map(pointers[boxes.slot], boxes)
        if maps:  # it is persistent, and `COUNTER` names the last pointer
            pointers.append(launcher.tickets())
        for at, slot in places:
            words[at] = pointers[slot]
        template.bound(launcher, parameters, grid, words, shared_bytes)([])
