"""What a GPU can do, and the architectures that code is compiled for."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ndarray.errors import ArgumentError


class Target(NamedTuple):
    """What a GPU can do.

    Sizes are in bytes. A kernel gets `max_shared_memory` only as dynamic shared memory.
    """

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

    @property
    def architecture(self) -> str:
        """What its kernels are compiled for. From Hopper on, that includes its own instructions."""
        major, minor = self.compute_capability
        return f"sm_{major}{minor}{'a' if major >= 9 else ''}"


def read_target(name: str, total_memory: int, attribute: Callable[[str], int]) -> Target:
    """From the driver's attributes, which are named without their prefix."""
    return Target(
        name,
        (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        total_memory,
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("L2_CACHE_SIZE"),
        attribute("WARP_SIZE"),
        attribute("MAX_THREADS_PER_BLOCK"),
        tuple(attribute(f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"),
        tuple(attribute(f"MAX_GRID_DIM_{axis}") for axis in "XYZ"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )


class Architecture(NamedTuple):
    """`suffix` is "a" for one architecture's own instructions, or "f" for its family's."""

    capability: tuple[int, int]
    suffix: str = ""
    is_virtual: bool = False

    def __str__(self) -> str:
        major, minor = self.capability
        return f"{'compute' if self.is_virtual else 'sm'}_{major}{minor}{self.suffix}"

    def runs_on(self, capability: tuple[int, int]) -> bool:
        if self.suffix == "a":
            return capability == self.capability
        is_portable = self.is_virtual and not self.suffix
        return capability >= self.capability and (
            is_portable or capability[0] == self.capability[0]
        )


def as_architecture(value: Any) -> Architecture:
    """From (9, 0), 90, "9.0", "sm_90a" or "compute_80"."""
    text = ".".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    found = re.fullmatch(r"(sm_|compute_|)([1-9]\d?)\.?(\d)([af]?)", text)
    if not found:
        raise ArgumentError(
            f"a compute capability is like (9, 0), 'sm_90a' or 'compute_80', not {value!r}"
        )
    return Architecture((int(found[2]), int(found[3])), found[4], found[1] == "compute_")
