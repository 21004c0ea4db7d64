"""Finds that two storages are about to get the same values, as `x > 0` written twice does."""

from __future__ import annotations

from ndarray._ir.instructions import Instruction, Storage

SEARCHED = 64  # of the latest instructions; a cut of the tape leaves at least so many


def hold_same_values(pending: list[Instruction], first: Storage, second: Storage) -> bool:
    """Whether both are made by the same operations, from storages that did not change between."""
    recent = pending[-SEARCHED:]
    waiting, seen = [(first, len(recent), second, len(recent))], set()
    while waiting:
        a, a_read, b, b_read = waiting.pop()
        written = last_write(recent, a, a_read), last_write(recent, b, b_read)
        if a is b:
            if written[0] != written[1] or a.leases:
                return False
            continue
        if min(written) < 0:
            return False
        one, other = recent[written[0]], recent[written[1]]
        if one.shaped is not other.shaped or not one.shaped.signature.fresh:
            return False
        if one.offsets != other.offsets or one.scalars != other.scalars:
            return False
        if written not in seen:
            seen.add(written)
            inputs = zip(one.storages[1:], other.storages[1:], strict=True)
            waiting += [(x, written[0], y, written[1]) for x, y in inputs]
    return True


def last_write(recent: list[Instruction], storage: Storage, before: int) -> int:
    """Its place, or -1."""
    for place in range(before - 1, -1, -1):
        instruction = recent[place]
        for position in range(instruction.shaped.outputs):
            if instruction.storage(position) is storage:
                return place
    return -1
