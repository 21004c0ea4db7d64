"""Where memory comes from: the interface, and the resources that only call the driver."""

from __future__ import annotations

import abc
import contextlib
import operator
from typing import Any

import numpy as np

from ndarray._base.layout import array_at, as_shape
from ndarray._base.lifetimes import when_freed
from ndarray.cuda._context import Context
from ndarray.cuda._hooks import hooks_for
from ndarray.cuda._streams import Stream
from ndarray.errors import Error


def context_of(stream: Stream) -> Context:
    return stream._hooks.context


class MemoryResource(abc.ABC):
    """A source of memory for one GPU. Its methods are called one at a time, and use no arrays."""

    @abc.abstractmethod
    def allocate(self, nbytes: int, stream: Stream) -> int:
        """The address, a multiple of 256, of memory for work on `stream`; or a MemoryError."""

    @abc.abstractmethod
    def deallocate(self, pointer: int, nbytes: int, stream: Stream) -> None:
        """Take back an allocation. Earlier work on its stream, and no other, may still use it."""

    def trim(self) -> None:  # noqa: B027 (most resources have nothing to do)
        """Give cached memory back. The GPU is idle."""

    @property
    def cached(self) -> int:
        """The bytes that it holds beyond its allocations."""
        return 0


class Direct(MemoryResource):
    """`cuMemAlloc` and `cuMemFree` each time. It is slow, but shows overruns to the sanitizer."""

    def allocate(self, nbytes: int, stream: Stream) -> int:
        """From the driver."""
        return int(context_of(stream).call("cuMemAlloc", nbytes))

    def deallocate(self, pointer: int, nbytes: int, stream: Stream) -> None:
        """To the driver, once the GPU has finished our work."""
        context_of(stream).drain()
        context_of(stream).call("cuMemFree", pointer)


class PinnedHost(MemoryResource):
    """Pinned host memory, which kernels reach over the bus: slow, but as large as the host's."""

    def allocate(self, nbytes: int, stream: Stream) -> int:
        """Host memory that the GPU reaches at the same address."""
        return context_of(stream).mapped_memory(nbytes)

    def deallocate(self, pointer: int, nbytes: int, stream: Stream) -> None:
        """To the driver, once the GPU has finished our work."""
        context_of(stream).drain()
        context_of(stream).call("cuMemFreeHost", pointer)


class Async(MemoryResource):
    """The driver's own stream-ordered pool, which other libraries in the process can share."""

    def __init__(self) -> None:
        self._context: Context | None = None

    def allocate(self, nbytes: int, stream: Stream) -> int:
        """From the driver's pool, in the stream's order."""
        self._context = context_of(stream)
        return int(self._context.call("cuMemAllocAsync", nbytes, stream.handle))

    def deallocate(self, pointer: int, nbytes: int, stream: Stream) -> None:
        """To the driver's pool, in the stream's order."""
        context_of(stream).call("cuMemFreeAsync", pointer, stream.handle)

    def trim(self) -> None:
        """Empty the driver's pool."""
        if context := self._context:
            context.drain()
            context.call("cuMemPoolTrimTo", context.call("cuDeviceGetMemPool", context.ordinal), 0)


class _Pinned:
    """Owns the memory of a NumPy array."""


def _free_pinned(context: Context, pointer: int) -> None:
    with contextlib.suppress(Error):  # with the context lost, so is the memory
        context.call("cuMemFreeHost", pointer)


def pinned_empty(shape: Any, dtype: Any = float) -> np.ndarray:
    """An uninitialised NumPy array in pinned memory, for `Stream.copy`.

    Examples
    --------
    >>> host, stream = nd.cuda.memory.pinned_empty(3, "int64"), nd.cuda.Stream()
    >>> stream.copy(host, nd.arange(3))
    >>> stream.synchronize()
    >>> host
    array([0, 1, 2])
    """
    context, shape, dtype = hooks_for(None).context, as_shape(shape), np.dtype(dtype)
    nbytes = operator.index(np.prod(shape, dtype=int)) * dtype.itemsize
    if dtype.hasobject or not nbytes:
        return np.empty(shape, dtype)
    owner, pointer = _Pinned(), context.mapped_memory(nbytes)
    when_freed(owner, _free_pinned, context, pointer)
    return array_at(pointer, (nbytes,), (1,), "|u1", owner).view(dtype).reshape(shape)
