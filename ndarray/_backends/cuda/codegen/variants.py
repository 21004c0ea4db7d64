"""The few facts about a launch that a kernel is compiled for: its template arguments."""

from __future__ import annotations

from typing import NamedTuple

# See StrideKind in kernels/fusion/walk.cuh.
STILL, REPEAT, UNIT, ANY = "kStill", "kRepeat", "kUnit", "kAny"
Accesses = tuple[tuple[int, str, str], ...]


class Side(NamedTuple):
    """A thread holds `items` packs of `width` elements, and `lanes` threads share the side."""

    rank: int
    width: int
    items: int
    lanes: int
    ragged: bool


class Walk(NamedTuple):
    """`accesses` has each operand's class of strides, and its step on each side."""

    wide: bool  # whether indices need 64 bits
    accesses: Accesses
    kept: Side
    reduced: Side | None
    along_rows: bool
    streams: bool = False  # whether each phase loops over the rows, rather than holding them
    is_full: bool = False  # whether every thread has all its elements, on every turn

    @property
    def threads(self) -> int:
        return self.kept.lanes * (self.reduced.lanes if self.reduced else 1)

    @property
    def rows_per_block(self) -> int:
        return self.kept.width * self.kept.items * self.kept.lanes

    def is_packed(self, operand: int) -> bool:
        """Whether neighbouring elements of an operand are moved together."""
        steps = zip((self.kept, self.reduced), self.accesses[operand][1:], strict=True)
        return any(side and side.width > 1 and step == UNIT for side, step in steps)


class Tile(NamedTuple):
    """`accesses` has each operand's class of strides, and whether it is transposed."""

    wide: bool
    accesses: tuple[tuple[int, bool], ...]
    rank: int
    edge: int
    threads: int
    streams: bool

    @property
    def rows_per_block(self) -> int:
        return 1


Variant = Walk | Tile
