"""A cache for the hot path, whose keys are three integers, so that a look-up makes no object."""

from __future__ import annotations

from typing import Any

MASK = (1 << 13) - 1


class Entry:
    __slots__ = ("a", "b", "c", "value")
    a: int
    b: int
    c: int
    value: Any


class Table:
    """Each key has one place, and a new entry pushes out the one that was there."""

    __slots__ = ("_entries",)

    def __init__(self) -> None:
        self._entries: list[Any] = [None] * (MASK + 1)

    def get(self, a: int, b: int, c: int) -> Any:
        entry = self._entries[_place(a, b, c)]
        if entry is not None and entry.a == a and entry.b == b and entry.c == c:
            return entry.value
        return None

    def keep(self, a: int, b: int, c: int, value: Any) -> Any:
        entry = Entry()
        entry.a, entry.b, entry.c, entry.value = a, b, c, value
        self._entries[_place(a, b, c)] = entry
        return value


def _place(a: int, b: int, c: int) -> int:
    return ((a & MASK) * 1021 + (b & MASK) * 97 + (c & MASK)) & MASK
