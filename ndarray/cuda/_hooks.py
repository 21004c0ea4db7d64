"""The hooks through which the runtime reaches arrays and pending work, which it does not know."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from ndarray._base.layout import Layout
from ndarray._base.settings import device_name, settings
from ndarray.cuda._availability import availability
from ndarray.cuda._context import Context
from ndarray.errors import DeviceError


class Ownership(NamedTuple):
    """Who has a buffer: a description, the number of leases, and the line that made it if known."""

    owner: str
    leases: int = 0
    origin: str | None = None


class BackendHooks(Protocol):
    """Those of one GPU. Its back end provides them."""

    name: str
    context: Context
    pool: Any  # its allocator, which is above this module since memory resources take streams

    def flush(self, stream: int | None = None) -> None:
        """Launch what is pending. Given a stream, other work that lacks memory may stay behind."""

    def layout_of(self, value: object) -> Layout | None:
        """The layout of an array on this GPU, or None for what is no array."""

    def using(
        self, stream: int, read: Sequence[Any], written: Sequence[Any]
    ) -> AbstractContextManager[list[int]]:
        """The arrays' addresses, for work that the block puts on a stream, in its turn."""

    def settle(self) -> None:
        """After a wait, raise any error that the finished work has met."""

    def begin(self, capture: Any) -> None:
        """Launch what is pending. Later work on the capture's stream is recorded in it."""

    def end(self, capture: Any, is_wanted: bool) -> None:
        """Stop the capture, and drop what is still pending for it."""

    def replay(self, capture: Any, stream: int, launch: Callable[[], object]) -> None:
        """Call `launch` in its turn, as work on the arrays of a capture."""

    def owners(self) -> dict[int, Ownership]:
        """By the addresses of buffers."""

    def forget_kernels(self) -> None:
        """Drop every plan and loaded kernel."""


openers: list[Callable[[str], Any]] = []  # the core puts its own here
registered: dict[str, BackendHooks] = {}


def hooks_for(device: object) -> BackendHooks:
    """For a device, its name, its number, or None for the current one."""
    if device is None:
        device = settings().device or min(availability().usable, default=0)
    name = device_name(f"cuda:{device}" if type(device) is int else device)
    if name == "cpu":
        raise DeviceError("this needs a GPU, and the device is cpu; pass device='cuda'")
    return registered.get(name) or openers[0](name)
