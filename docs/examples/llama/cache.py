"""A key-value cache that hands out pages as sequences grow."""

from collections.abc import Sequence

import numpy as np

import ndarray as nd
from ndarray import nn

PAGE_SIZE = 16


def pages_for(length: int) -> int:
    return -(-length // PAGE_SIZE)


class PagedCache:
    """Room for sequences of up to these `lengths`. All layers share one page table."""

    def __init__(
        self, lengths: Sequence[int], layers: int, key_heads: int, dim: int, dtype: str
    ) -> None:
        counts = [pages_for(length) for length in lengths]
        # A token's row has its keys and then its values, as the projection gives them.
        shape = sum(counts), PAGE_SIZE, 2 * key_heads, dim
        self._pools = [nd.empty(shape, dtype) for _ in range(layers)]
        self._free = list(range(sum(counts)))
        self._owned = np.full((len(lengths), max(counts)), -1, "int32")
        self.table = nd.asarray(self._owned, copy=True)

    def reserve(self, lengths: Sequence[int]) -> None:
        """Give each sequence the pages for so many tokens. A graph sees them in the table."""
        wanted = np.arange(self._owned.shape[1]) * PAGE_SIZE < np.array(lengths)[:, None]
        if count := (missing := wanted & (self._owned < 0)).sum():
            self._owned[missing] = [self._free.pop() for _ in range(count)]
            self.table[...] = nd.asarray(self._owned)

    def slots(self, sequences: nd.NDArray, positions: nd.NDArray) -> nd.NDArray:
        """Where these tokens belong, among all the rows of a layer's pages."""
        return self.table[sequences, positions // PAGE_SIZE] * PAGE_SIZE + positions % PAGE_SIZE

    def store(self, layer: int, slots: nd.NDArray, rows: nd.NDArray) -> None:
        self._pools[layer].reshape(-1, *rows.shape[1:])[slots] = rows

    def attend(self, layer: int, q: nd.NDArray, lengths: nd.NDArray) -> nd.NDArray:
        """For one query of each sequence, as (batch, heads, dim)."""
        keys, values = nd.split(self._pools[layer].swapaxes(1, 2), 2, 1)
        return nn.attention_paged(q[:, :, None], keys, values, self.table, lengths)[:, :, 0]
