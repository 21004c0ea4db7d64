"""Finds that two storages are about to get the same values, as `x > 0` written twice does."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ndarray._ir.instructions import Instruction, Storage

SEARCHED = 64  # of the latest instructions; a cut of the tape leaves at least so many


def hold_same_values(pending: Sequence[Instruction], first: Storage, second: Storage) -> bool:
    """Whether both are made by the same operations, from storages that did not change between."""
    recent = pending[-SEARCHED:]

    def last_write(storage: Storage, before: int) -> int:
        return next((n for n in reversed(range(before)) if storage in recent[n].outputs), -1)

    @functools.cache
    def agree(a: Storage, a_read: int, b: Storage, b_read: int) -> bool:
        a_written, b_written = last_write(a, a_read), last_write(b, b_read)
        if a is b:
            return a_written == b_written and not a.leases
        if min(a_written, b_written) < 0:
            return False
        one, other = recent[a_written], recent[b_written]
        return (
            one.shaped is other.shaped
            and one.shaped.signature.fresh
            and (one.offsets, one.scalars) == (other.offsets, other.scalars)
            and all(
                agree(x, a_written, y, b_written)
                for x, y in zip(one.storages[1:], other.storages[1:], strict=True)
            )
        )

    try:
        return agree(first, len(recent), second, len(recent))
    finally:
        recent = ()  # `agree` is in a cycle, which must keep no memory
        agree.cache_clear()
