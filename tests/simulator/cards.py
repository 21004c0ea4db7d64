"""The cards that kernels are chosen and compiled for. The variable TEST_CARD names the suite's."""

import os
from typing import NamedTuple


class Card(NamedTuple):
    """The fields are those of a `Target`."""

    compute_capability: tuple[int, int]
    multiprocessors: int
    l2_cache: int
    max_shared_memory: int


CARDS = {
    "T4": Card((7, 5), 40, 4 << 20, 64 << 10),
    "A100": Card((8, 0), 108, 40 << 20, 163 << 10),
    "RTX3090": Card((8, 6), 82, 6 << 20, 99 << 10),
    "RTX4090": Card((8, 9), 128, 72 << 20, 99 << 10),
    "H100": Card((9, 0), 132, 50 << 20, 227 << 10),
    "B200": Card((10, 0), 148, 126 << 20, 227 << 10),
    "RTX5090": Card((12, 0), 170, 96 << 20, 99 << 10),
}
SMALL_HOPPER = Card(
    (9, 0), 4, 1 << 20, 227 << 10
)  # so that small reductions are split among blocks
CHOSEN = CARDS[name] if (name := os.environ.get("TEST_CARD")) else None
