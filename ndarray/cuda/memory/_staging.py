"""Large copies between ordinary host memory and a GPU.

The driver passes such memory through a pinned buffer on one thread, whose speed at copying is then
the limit. Here several threads do the same, each with a buffer of its own.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future

import numpy as np

from ndarray.cuda._context import Context, CudaEvent

LARGE_BYTES = 16 << 20  # below this, the threads cost more than they save
CHUNK_BYTES, THREADS = 4 << 20, min(os.cpu_count() or 1, 8)
HUGE_PAGE_BYTES = 2 << 20  # NumPy asks for such pages for a large array


@functools.cache
def _idle_buffers(context: Context) -> list[int]:
    return []


@contextlib.contextmanager
def _buffer(context: Context) -> Iterator[int]:
    idle = _idle_buffers(context)
    try:
        address = idle.pop()
    except IndexError:
        address = context.mapped_memory(CHUNK_BYTES)
    yield address
    idle.append(address)


def _start(function: Callable[..., None], *arguments: object) -> Future[None]:
    """`threading` would wait for each thread to begin, which adds a third to a copy's time."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            function(*arguments)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # no thread can start once Python is shutting down
        run()
    return future


def copy(context: Context, host: np.ndarray, pointer: int, owner: object, uploads: bool) -> None:
    """Copy on the stream in use, and wait. `owner` is kept meanwhile, even after an interrupt."""
    stream = context.stream

    def copy_chunks(first: int, owner: object) -> None:
        with _buffer(context) as pinned:
            for start in range(first * CHUNK_BYTES, host.nbytes, THREADS * CHUNK_BYTES):
                here, size = host.ctypes.data + start, min(CHUNK_BYTES, host.nbytes - start)
                if uploads:
                    ctypes.memmove(pinned, here, size)
                    context.call("cuMemcpyHtoDAsync", pointer + start, pinned, size, stream)
                    CudaEvent(context, stream=stream).wait()
                    continue
                context.call("cuMemcpyDtoHAsync", pinned, pointer + start, size, stream)
                arrival = CudaEvent(context, stream=stream)
                # The system makes a page on its first use, which can be while the GPU works.
                for offset in (*range(0, size, HUGE_PAGE_BYTES), size - 1):
                    ctypes.memset(here + offset, 0, 1)
                arrival.wait()
                ctypes.memmove(here, pinned, size)

    busy = min(THREADS, -(-host.nbytes // CHUNK_BYTES))
    others = [_start(copy_chunks, first, owner) for first in range(1, busy)]
    copy_chunks(0, owner)
    for other in others:
        other.result()
