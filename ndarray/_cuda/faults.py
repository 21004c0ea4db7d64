"""Errors that only the device can find: kernels set flags in host memory that the GPU can write."""

from __future__ import annotations

import ctypes
import threading

from ndarray._core.errors import ArgumentError
from ndarray.cuda._context import Context

PAGE_BYTES = 4096


class Faults:
    """Each thread has one flag for each message. Host and device use the same addresses."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._spare: list[int] = []
        self._flags: dict[int, dict[str, ctypes.c_uint32]] = {}

    def flag(self, message: str) -> int:
        """The address of the calling thread's flag for `message`."""
        flags = self._flags.setdefault(threading.get_ident(), {})
        if message not in flags:
            flags[message] = ctypes.c_uint32.from_address(self._new_address())
            flags[message].value = 0
        return ctypes.addressof(flags[message])

    def check(self) -> None:
        """Raise, once, for the flags of the calling thread that are set."""
        flags = self._flags and self._flags.get(threading.get_ident())
        if flags and (messages := [message for message, flag in flags.items() if flag.value]):
            for message in messages:
                flags[message].value = 0
            raise ArgumentError("\n".join(messages))

    def _new_address(self) -> int:
        try:
            return self._spare.pop()
        except IndexError:
            page = self._context.mapped_memory(PAGE_BYTES)
            self._spare += range(page + 4, page + PAGE_BYTES, 4)
            return page
