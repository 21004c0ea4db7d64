"""Where to cut a full tape, so that a steady loop is cut at the same point every time."""

from __future__ import annotations

from itertools import accumulate

from ndarray._ir.instructions import Instruction, Storage

LOOKAHEAD = 16  # instructions compared to tell one point of a loop from another


def choose_cut(pending: list[Instruction]) -> int:
    """How many instructions to run now.

    The last eighth always stays: its temporaries may still be on Python's stack, and would look
    alive. The best cut has the fewest temporaries crossing it. Among those, it leaves a tape that
    starts as this one did, and failing that it follows a write or a reduction.
    """
    signatures = [instruction.shaped.signature for instruction in pending]
    births: dict[Storage, int] = {}
    last_uses: dict[Storage, int] = {}
    for number, instruction in enumerate(pending):
        last_uses.update(dict.fromkeys(instruction.storages, number))
        if signatures[number].fresh and instruction.storage(0).is_dead():
            births[instruction.storage(0)] = number
    changes = [0] * (len(pending) + 1)
    for storage, birth in births.items():
        changes[birth + 1] += 1
        changes[last_uses[storage] + 1] -= 1
    crossing = list(accumulate(changes))

    def merit(cut: int) -> tuple[int, bool, bool, int]:
        repeats = signatures[cut : cut + LOOKAHEAD] == signatures[:LOOKAHEAD]
        last = signatures[cut - 1]
        return -crossing[cut], repeats, bool(last.reduced) or not last.fresh, cut

    return max(range(len(pending) // 2, len(pending) * 7 // 8 + 1), key=merit)
