"""Chooses the kernel and the size of its tiles for each pass of attention."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from ndarray._backends.cuda.templates import Template
from ndarray.cuda._target import Target

Pass = Literal["", "ForQueries", "ForKeys"]  # the forward pass, and the two of the backward
REGISTERS, RESERVED_BYTES = 1 << 16, 1 << 10  # of a multiprocessor; of shared memory for a block
REDONE_ROWS = 4  # kRedoneRows in kernels/attention/forward.cuh
FEWEST_COLUMNS = 16

# A block's warps, its own rows and the rows that it sweeps at a time, up to each head size. They
# are the largest that fit in the registers, of which a mask takes some.
TENSOR_TILES: dict[tuple[Pass, bool], dict[int, tuple[int, int, int]]] = {
    ("", False): {64: (4, 128, 128), 128: (4, 128, 64), 256: (8, 128, 64)},
    ("", True): {128: (4, 64, 64), 256: (8, 128, 16)},
    ("ForQueries", False): {64: (4, 128, 64), 128: (4, 128, 32), 256: (4, 64, 32)},
    ("ForQueries", True): {64: (4, 64, 64), 128: (4, 64, 32), 256: (4, 64, 16)},
    ("ForKeys", False): {64: (4, 128, 32), 128: (8, 128, 64), 256: (4, 64, 32)},
    ("ForKeys", True): {128: (4, 64, 32), 256: (4, 64, 16)},
}


# The keys in a step of Hopper's forward pass, by head size. With a mask there are 64.
HOPPER_COLUMNS = {64: 128, 128: 128, 192: 96, 256: 80}
HOPPER_THREADS, MOST_STAGES = 384, 4  # one warpgroup fetches tiles for two
HOPPER_BYTES = 227 << 10  # all that a block can have


class Tiling(NamedTuple):
    """A kernel. Its template parameters, after the type of its arguments, are the other fields."""

    template: Template
    warps: int
    rows: int
    columns: int
    shared_bytes: int
    more: tuple[int, ...] = ()

    @property
    def parameters(self) -> tuple[int, ...]:
        return self.warps, self.rows, self.columns, self.shared_bytes, *self.more


def _general_bytes(wide: int, dim: int, rows: int) -> int:
    """The size of `GeneralTiles::Shared`."""
    chunk = 32 if dim <= 32 or wide == 8 else 64
    return 64 * (rows * wide + chunk * wide + 16)


@functools.cache
def general_tiling(which: Pass, wide: int, dim: int, few_rows: int) -> Tiling:
    """For sums of `wide` bytes. `few_rows`, unless zero, is all the rows that a block needs."""
    dim = 32 if dim <= 32 else -(-dim // 64) * 64
    held = 8 if not which and dim <= 64 and wide == 4 else 4  # rows for each warp
    warps, resident = 8, 2 if dim * (1 + (which == "ForKeys")) <= 256 and wide == 4 else 1
    if 0 < few_rows <= 16:
        warps, held, resident = 4, 1 if few_rows <= 4 else 4, 4 if wide == 4 else 3
    template = Template("attention/general", f"GeneralAttention{which}", 32 * warps, resident)
    rows = warps * held
    return Tiling(template, warps, rows, 64, _general_bytes(wide, dim, rows))


def _tensor_bytes(which: Pass, dim: int, warps: int, rows: int, columns: int) -> int:
    tiles = ((2 if which else 1) * rows + 4 * columns) * -(-dim // 64) * 128
    terms = 2 * -(-4 * 4 * columns // 1024) * 1024 if which == "ForKeys" else 0
    return max(tiles + terms, _general_bytes(4, dim, warps * REDONE_ROWS))


@functools.cache
def hopper_forward(dim: int, is_masked: bool, mask_bytes: int) -> Tiling:
    """`mask_bytes` is the size of a mask's elements if the copy engine could fetch them."""
    dim = -(-dim // 64) * 64
    rows, columns = 128, 64 if is_masked else HOPPER_COLUMNS[dim]
    room = HOPPER_BYTES - RESERVED_BYTES - rows * dim * 2
    swept, for_mask = 2 * columns * dim * 2, rows * max(columns * mask_bytes, 128)
    maps_mask = mask_bytes > 0 and 2 * (swept + for_mask) <= room
    stages = min(room // (swept + maps_mask * for_mask), MOST_STAGES)
    template = Template("attention/hopper_forward", "HopperAttention", HOPPER_THREADS)
    return Tiling(template, 8, rows, columns, HOPPER_BYTES, (stages, maps_mask))


def backward_dim(dim: int, is_crowded: bool) -> int:
    """As in kernels/attention/hopper_backward.cuh."""
    return 256 if dim > 128 else 128 if dim > 64 or is_crowded else 64


@functools.cache
def hopper_backward(dim: int) -> tuple[Tiling, Tiling, Tiling]:
    """The kernels for the terms, for the five products, and for rounding the gradient of q."""
    header, columns = "attention/hopper_backward", 128 if dim <= 64 else 64
    terms = Template(header, "HopperAttentionTerms", 512, 2)
    for_keys = Template(header, "HopperAttentionForKeys", HOPPER_THREADS)
    for_queries = Template(header, "HopperAttentionForQueries", 128, 3 if dim <= 128 else 2)
    return (
        Tiling(terms, 16, 128, columns, 0),
        Tiling(for_keys, 8, 128 if dim <= 128 else 64, columns, HOPPER_BYTES),
        Tiling(for_queries, 4, 64, columns, _general_bytes(4, dim, 4 * REDONE_ROWS)),
    )


@functools.cache
def tensor_tiling(which: Pass, card: Target, dim: int, is_masked: bool, few_rows: int) -> Tiling:
    """As `general_tiling`, for float16 and bfloat16 in rows of whole, aligned 16-byte packs."""
    dim = -(-dim // 16) * 16
    sizes = TENSOR_TILES[which, is_masked]
    warps, rows, columns = sizes[min(size for size in sizes if size >= dim)]
    if few_rows:  # small blocks, many of which keep their loads in flight on each multiprocessor
        warps = 1 if few_rows <= 16 else 2 if few_rows <= 32 else 4
        rows, columns = 16 * warps, min((64 if dim <= 64 else 32 if dim <= 128 else 16) * warps, 64)

    def resident() -> int:
        nbytes = _tensor_bytes(which, dim, warps, rows, columns) + RESERVED_BYTES
        return min(
            (card.max_shared_memory + RESERVED_BYTES) // nbytes, REGISTERS // (256 * 32 * warps)
        )

    while columns > FEWEST_COLUMNS and resident() < (2 if warps == 4 and columns > 32 else 1):
        columns //= 2
    header = "attention/backward" if which else "attention/forward"
    template = Template(header, f"TensorAttention{which}", 32 * warps, resident())
    nbytes = _tensor_bytes(which, dim, warps, rows, columns)
    return Tiling(template, warps, rows, columns, nbytes)
