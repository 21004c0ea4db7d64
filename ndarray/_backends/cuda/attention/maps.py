"""Tensor maps, which describe arrays of heads to Hopper's copy engine."""

from __future__ import annotations

import ctypes
import functools
from typing import NamedTuple

from ndarray._base.layout import PACK_BYTES, Ints
from ndarray.cuda._driver import call

MAP_WORDS, PANEL = 16, 64  # a box is as wide as a panel of `SharedTile`
STRIDE_LIMIT = 1 << 40


class Boxes(NamedTuple):
    """An array of 16-bit (batch, heads, length, dim), which is fetched `rows` at a time."""

    slot: int
    shape: Ints
    strides: Ints
    rows: int


def mapped_strides(shape: Ints, strides: Ints) -> Ints:
    """Those of the three outer axes. An axis of one may have had any."""
    return tuple(step if n > 1 else 0 for n, step in zip(shape[:3], strides, strict=False))


def can_map(shape: Ints, strides: Ints) -> bool:
    steps = mapped_strides(shape, strides)
    return all(0 <= step < STRIDE_LIMIT and step % PACK_BYTES == 0 for step in steps)


@functools.lru_cache(4096)
def tensor_map(pointer: int, boxes: Boxes) -> list[int]:
    """Its words. The context must be current."""
    from cuda.bindings import driver

    encoded = call(
        "cuTensorMapEncodeTiled",
        driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4,
        pointer,
        [driver.cuuint64_t(n) for n in reversed(boxes.shape)],
        [driver.cuuint64_t(n) for n in reversed(boxes.strides)],
        [driver.cuuint32_t(n) for n in (PANEL, boxes.rows, 1, 1)],
        [driver.cuuint32_t(1)] * 4,
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return list((ctypes.c_int64 * MAP_WORDS).from_address(encoded.getPtr()))
