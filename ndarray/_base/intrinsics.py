"""What the compiled hot path does in a few machine instructions; intrinsics.pxd has those forms.

Call them through the module, as in `intrinsics.word(...)`, or Cython cannot substitute them.
"""

from __future__ import annotations

import ctypes
import struct
import sys
import zlib
from types import CodeType, FrameType
from typing import Any

_WORD = struct.Struct("=q")
references = sys.getrefcount
put_word = _WORD.pack_into  # the reverse of `word`


def instance(base: Any, kind: Any) -> Any:
    """An object of a class, made by the `__new__` of its base."""
    return base.__new__(kind)


def fields_start_empty() -> bool:
    """Whether a new object's declared fields already hold None or zero."""
    return False


def size_of(array: Any) -> float:
    """Of one of NumPy's arrays, as are the next four."""
    return array.size


def same_shape(first: Any, second: Any) -> bool:
    return first.shape == second.shape


def dtype_of(array: Any) -> Any:
    return array.dtype


def rank_of(array: Any) -> int:
    return array.ndim


def has_base(array: Any) -> bool:
    return array.base is not None


def offer_buffer(kind: type) -> None:
    """Make a class's `__buffer__` its buffer protocol, as Python itself does from 3.12 on."""


def short_cut(
    scalar: type, kind: type, add: Any, subtract: Any, multiply: Any, divide: Any
) -> None:
    """Have a class's operators call these at once for a `kind` on their right. It works once.

    They must give what the operators would, since uncompiled it does nothing.
    """


def frame() -> FrameType | None:
    """The innermost Python frame. A compiled function has none."""
    return sys._getframe(1)


def code_of(frame: FrameType) -> CodeType:
    return frame.f_code


def bytecode_offset(frame: FrameType) -> int:
    return frame.f_lasti


def mixed(digest: int, value: int) -> int:
    """A digest of one more integer. It is the same compiled or not, and easy to make collide."""
    return (digest * 1021 + value) & ((1 << 50) - 1)


def digest_of(memory: bytearray) -> int:
    """Of all of its words."""
    return zlib.crc32(memory)


def word(memory: bytearray, start: int) -> int:
    """The 64-bit integer that begins at that byte."""
    return _WORD.unpack_from(memory, start)[0]


def changes_soon(address: int, old: bytes) -> bool:
    """Whether the word at an address comes to differ. Compiled, it watches for some 50 us."""
    return ctypes.string_at(address, len(old)) != old


def put_bytes(memory: bytearray, start: int, value: bytes) -> bool:
    """Overwrite a part of `memory`, and say whether that changed it."""
    stop = start + len(value)
    if stop > len(memory):
        raise IndexError(stop)
    if memory[start:stop] == value:
        return False
    memory[start:stop] = value
    return True
