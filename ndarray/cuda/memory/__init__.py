"""Memory resources, statistics, and what to do when memory runs short.

Each function takes a GPU, by default the current one.
"""

from __future__ import annotations

import typing as _typing
from collections.abc import Callable as _Callable

from ndarray._base.public import publish as _publish
from ndarray.cuda import _hooks, _streams
from ndarray.cuda.memory import _allocator as _pool
from ndarray.cuda.memory._pool import Pool
from ndarray.cuda.memory._resources import Async, Direct, MemoryResource, PinnedHost, pinned_empty
from ndarray.errors import ArgumentError as _ArgumentError
from ndarray.errors import DTypeError as _DTypeError

__all__ = [
    "Async", "Buffer", "Direct", "MemoryResource", "PinnedHost", "Pool", "Stats", "audit",
    "on_pressure", "pinned_empty", "set_resource", "stats", "trim",
]  # fmt: skip


class Stats(_typing.NamedTuple):
    """Bytes, then counts. Pending work has no memory yet."""

    in_use: int
    reserved: int
    peak: int
    buffers: int
    allocations: int


class Buffer(_typing.NamedTuple):
    """A live buffer. `origin` is the line that made it, if the setting `debug` was on then."""

    pointer: int
    nbytes: int
    owner: str
    leases: int
    origin: str | None


def set_resource(resource: MemoryResource, device: object = None) -> MemoryResource:
    """Take new memory from `resource`, and return the one before. Arrays keep what they have.

    Parameters
    ----------
    resource : MemoryResource
        One that serves no other GPU.
    device : Device, str or int
        The GPU, by default the current one.

    Examples
    --------
    >>> before = nd.cuda.memory.set_resource(nd.cuda.memory.Async())
    >>> type(nd.cuda.memory.set_resource(before)).__name__
    'Async'
    """
    if not isinstance(resource, MemoryResource):
        raise _DTypeError(f"a resource must be a MemoryResource, not {resource!r}")
    hooks = _hooks.hooks_for(device)
    _streams.refuse_in_capture(hooks, "a change of resource")
    for other in _hooks.registered.values():
        if other is not hooks and other.pool.resource is resource:
            raise _ArgumentError(f"this resource serves {other.name}; make one for each GPU")
    with hooks.using(_streams.current_stream(hooks), (), ()):
        before = hooks.pool.resource
        hooks.pool.set_resource(resource)
    return before


def stats(device: object = None) -> Stats:
    """The memory that is in use and reserved now, the most in use, and the counts of buffers.

    Examples
    --------
    >>> memory = nd.cuda.memory.stats()
    >>> memory.in_use <= memory.reserved
    True
    """
    pool = _hooks.hooks_for(device).pool
    pool.let_go()
    in_use, live = pool.in_use, sum(each() is not None for each in list(pool.receipts.values()))
    return Stats(in_use, pool.reserved, pool.peak, live, pool.allocations)


def trim(device: object = None) -> None:
    """Launch what is pending, wait for it, and give all cached memory back to the driver."""
    hooks = _hooks.hooks_for(device)
    _streams.refuse_in_capture(hooks, "trim")
    with hooks.using(_streams.current_stream(hooks), (), ()):
        hooks.pool.trim()


def audit(device: object = None) -> list[Buffer]:
    """Every live buffer of ours, largest first."""
    hooks = _hooks.hooks_for(device)
    owners, unknown = hooks.owners(), _hooks.Ownership("the runtime")
    found = [
        Buffer(pointer, taken.size, *owners.get(pointer, unknown))
        for pointer, taken in list(hooks.pool.taken.items())
        if (receipt := hooks.pool.receipts.get(pointer)) and receipt() is not None
    ]
    return sorted(found, key=lambda each: -each.nbytes)


def on_pressure(fn: _Callable[[int], object]) -> _Callable[[], None]:
    """Call `fn(nbytes)` when nothing else can find that much memory. Call the result to stop.

    It should drop references to arrays. It may be called in the middle of a launch, so it should
    not read any. Whatever it raises is logged and goes no further.

    Examples
    --------
    >>> cache = {}
    >>> stop = nd.cuda.memory.on_pressure(lambda nbytes: cache.clear())
    >>> stop()
    """
    if not callable(fn):
        raise _DTypeError(f"a callback must be callable, unlike {fn!r}")
    waiting = [fn]
    _pool.pressure_callbacks.append(fn)
    return lambda: _pool.pressure_callbacks.remove(waiting.pop()) if waiting else None


_publish(globals())
