"""A dictionary of bounded size whose look-ups cost no more than a plain one's."""

from collections.abc import Hashable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Cache(dict[Key, Value]):
    """When full it starts again, since tracking use would slow every hit."""

    __slots__ = ("capacity", "load")

    def __init__(self, capacity: int) -> None:
        self.capacity, self.load = capacity, 0

    def clear(self) -> None:
        super().clear()
        self.load = 0

    def keep(self, key: Key, value: Value, weight: int = 1) -> Value:
        """Store `value`, counting `weight` against the capacity, and return it."""
        self.load += weight
        if self.load > self.capacity:
            self.clear()
            self.load = weight
        self[key] = value
        return value


REPEATS = 3  # sightings that justify a graph, which costs two launches of each kernel to build


class Sightings(Cache[int, int]):
    """Counts how often keys come, by their hashes, so that it keeps none of them alive."""

    def is_due(self, key: Hashable, times: int = REPEATS) -> bool:
        """Count one more, and say whether that makes `times`. The count then starts again."""
        number = hash(key)
        count = self.pop(number, 0) + 1
        return count >= times or not self.keep(number, count)
