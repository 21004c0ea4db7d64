"""What a GPU is, and how it is."""

from __future__ import annotations

from typing import NamedTuple

from ndarray.cuda._context import HealthChange
from ndarray.cuda._hooks import hooks_for
from ndarray.cuda._target import Target


def properties(device: object = None) -> Target:
    """The name, compute capability, memory and launch limits of a GPU, by default the current.

    Examples
    --------
    >>> nd.cuda.properties().warp_size
    32
    """
    return hooks_for(device).context.target


class Health(NamedTuple):
    """The state of a GPU and its reason. `history` has the latest changes, oldest first."""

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
