"""Chooses the order in which einsum multiplies its operands, two at a time.

A path is written as in NumPy: each step names positions in the list of operands, removes them, and
appends their product.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ndarray._base.layout import Ints
from ndarray.errors import ArgumentError

Labels = frozenset[str]

# A full search tries 3**n splits. These bound n, when it is not asked for and when it is.
MAX_SEARCHED, MAX_SEARCHED_ON_REQUEST = 6, 11
OVER_THE_LIMIT = 1 << 128  # the cost of a result that is too large, so that it is a last resort


class Strategy(NamedTuple):
    """`path` is the user's own, if any. `limit` bounds the elements of an intermediate result."""

    path: tuple[Ints, ...] | None = None
    searched: int = MAX_SEARCHED
    limit: float = math.inf


class Step(NamedTuple):
    """The positions of two operands, the labels that their product keeps, and what it takes."""

    positions: tuple[int, int]
    kept: Labels
    multiplications: int
    size: int


@functools.lru_cache(1 << 10)
def steps_for(
    inputs: tuple[Labels, ...], output: Labels, lengths: tuple[tuple[str, int], ...], how: Strategy
) -> tuple[Step, ...]:
    """The steps that leave one operand. A step of the user's may name any number of operands."""
    search = _Search(dict(lengths), how)
    labels = dict(enumerate(inputs))  # by a number that stays, in the order of their positions
    numbers, steps = itertools.count(len(inputs)), []
    listed = list(labels)  # the list as the user's path sees it
    for positions in [tuple(labels)] if how.path is None else how.path:
        if not positions or len(set(positions) & set(range(len(listed)))) < len(positions):
            raise ArgumentError(
                f"the step {positions} does not fit a list of {len(listed)} operands"
            )
        group = [listed[n] for n in positions]
        listed = [each for each in listed if each not in group]
        outside = output.union(*(labels[each] for each in listed))
        for i, j in search.path([labels[each] for each in group], outside):
            pair = group.pop(j), group.pop(i)
            first, second = sorted(map(list(labels).index, pair))
            a, b = map(labels.pop, pair)
            kept = (a | b) & output.union(*labels.values())
            steps.append(Step((first, second), kept, search.work(a, b, kept), search.size(kept)))
            group.append(next(numbers))
            labels[group[-1]] = kept
        listed += group
    if len(listed) > 1:
        raise ArgumentError(f"the path {how.path} leaves {len(listed)} operands, not one")
    return tuple(steps)


class _Search:
    def __init__(self, lengths: dict[str, int], how: Strategy) -> None:
        self._lengths, self._how = lengths, how

    def size(self, labels: Iterable[str]) -> int:
        return math.prod([self._lengths[label] for label in labels])

    def work(self, a: Labels, b: Labels, kept: Labels) -> int:
        """The multiplications. A label of one operand alone is summed before them."""
        return self.size(kept | (a & b))

    def _cost(self, a: Labels, b: Labels, kept: Labels) -> int:
        size = self.size(kept)
        return self.work(a, b, kept) + size + OVER_THE_LIMIT * (size > self._how.limit)

    def path(self, terms: list[Labels], output: Labels) -> list[tuple[int, int]]:
        """Greedy steps until few enough operands are left, and then the best."""
        path = []
        while len(terms) > self._how.searched:
            i, j, kept = self._greedy_step(terms, output)
            terms = [each for n, each in enumerate(terms) if n not in (i, j)] + [kept]
            path.append((i, j))
        return path + self._best_path(terms, output)

    def _greedy_step(self, terms: Sequence[Labels], output: Labels) -> tuple[int, int, Labels]:
        """The product that shrinks the operands most, among those that share a label if any do."""
        uses = collections.Counter(itertools.chain(output, *terms))
        pairs = list(itertools.combinations(range(len(terms)), 2))
        options = []
        for i, j in [(i, j) for i, j in pairs if terms[i] & terms[j]] or pairs:
            a, b = terms[i], terms[j]
            kept = frozenset(n for n in a | b if uses[n] > (n in a) + (n in b))
            size = self.size(kept)
            growth = size - self.size(a) - self.size(b)
            options.append((size > self._how.limit, growth, self.work(a, b, kept), i, j, kept))
        return min(options)[3:]

    def _best_path(self, terms: Sequence[Labels], output: Labels) -> list[tuple[int, int]]:
        """Finds the cheapest split of every subset, smallest first. A subset is a bit mask."""
        everything = (1 << len(terms)) - 1
        held = [Labels()]
        for term in terms:
            held += [each | term for each in held]
        kept = [each & (output | held[everything ^ subset]) for subset, each in enumerate(held)]
        best = {1 << n: (0, 0) for n in range(len(terms))}  # the cost, and one of the two parts
        for subset in range(1, everything + 1):
            options, part = [], subset
            while (part := (part - 1) & subset) > (rest := subset ^ part):
                cost = self._cost(kept[part], kept[rest], kept[subset])
                options.append((cost + best[part][0] + best[rest][0], part))
            if options:
                best[subset] = min(options)

        listed, path = [1 << n for n in range(len(terms))], []

        def build(subset: int) -> None:
            if part := best[subset][1]:
                build(subset ^ part)
                build(part)
                i, j = sorted(map(listed.index, (part, subset ^ part)))
                del listed[j], listed[i]
                listed.append(subset)
                path.append((i, j))

        build(everything)
        return path
