"""A piece of memory, on the host or a device."""

from __future__ import annotations


class Buffer:
    """Memory that lasts as long as this object, which keeps `owner`.

    Its address is a multiple of 16. An allocator takes it back when `sentinel` goes.
    """

    __slots__ = ("owner", "pointer", "sentinel")
    sentinel: object

    def __init__(self, pointer: int, owner: object = None) -> None:
        self.pointer, self.owner = pointer, owner
