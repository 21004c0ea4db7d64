"""The few facts about a launch that a kernel is compiled for: its template arguments."""

from __future__ import annotations

from typing import NamedTuple

STILL, REPEAT, UNIT, ANY = "kStill", "kRepeat", "kUnit", "kAny"  # see Step in kernels/walk.cuh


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
    accesses: tuple[tuple[int, str, str], ...]
    kept: Side
    reduced: Side | None
    along_rows: bool

    @property
    def threads(self) -> int:
        return self.kept.lanes * (self.reduced.lanes if self.reduced else 1)


class Tile(NamedTuple):
    """`accesses` has each operand's class of strides, and whether it is transposed."""

    wide: bool
    accesses: tuple[tuple[int, bool], ...]
    rank: int
    edge: int
    threads: int


Variant = Walk | Tile
