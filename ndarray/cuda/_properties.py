"""What a GPU is, and how it is."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ndarray.cuda._context import Context, HealthChange
from ndarray.cuda._hooks import hooks_for


class Properties(NamedTuple):
    """Sizes are in bytes. A kernel gets `max_shared_memory` only as dynamic shared memory."""

    name: str
    compute_capability: tuple[int, int]
    total_memory: int
    multiprocessors: int
    l2_cache: int
    warp_size: int
    max_threads_per_block: int
    max_block: tuple[int, ...]
    max_grid: tuple[int, ...]
    max_shared_memory: int


@functools.cache
def properties_of(context: Context) -> Properties:
    read = context.attribute
    return Properties(
        context.name,
        context.compute_capability,
        context.total_memory,
        context.multiprocessors,
        read("L2_CACHE_SIZE"),
        read("WARP_SIZE"),
        read("MAX_THREADS_PER_BLOCK"),
        tuple(read(f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"),
        tuple(read(f"MAX_GRID_DIM_{axis}") for axis in "XYZ"),
        read("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )


def properties(device: object = None) -> Properties:
    """Those of a GPU, by default the current one."""
    return properties_of(hooks_for(device).context)


class Health(NamedTuple):
    """`history` has the latest changes, oldest first, each with a `time`, `state` and `reason`."""

    state: str
    reason: str
    history: tuple[HealthChange, ...]


def health(device: object = None) -> Health:
    """The state of a GPU, by default the current one.

    It is "recovering" while memory is being sought, "degraded" from a MemoryError until new memory
    is found again, "failed" for good after a fatal fault, and otherwise "healthy".
    """
    history = tuple(hooks_for(device).context.changes)
    return Health(history[-1].state, history[-1].reason, history)
