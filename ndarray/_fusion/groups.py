"""A group of instructions that will be one kernel, and the rules for joining two groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from ndarray._base.layout import Ints
from ndarray._fusion.structure import Structure

# These bound the time to compile a kernel, its registers and the size of its arguments.
MAX_INSTRUCTIONS = 160
MAX_COST = 1200
MAX_OPERANDS = 32
MAX_REDUCTIONS = 8
MAX_DEPTH = 4  # reductions in a chain, each broadcast back to feed the next
MAX_WRITTEN_VIEWS = 16  # of one storage; each needs a check for overlap on every use of the plan
MAX_CHAINED_VIEWS = 4  # if they feed one another; a loop needs a kernel for each length of chain
MAX_WAITING = 4  # stored temporaries that one kernel may keep alive
MAX_OVERTAKING = 16  # small groups that go ahead of a reduction, so that it can take in a reader

Use = tuple[int, Ints]  # a view, and the axes of the group along which it moves


class Group:
    """Instructions that share one iteration space, the `domain`, of which `reduced` is reduced.

    `members` gives each statement's axes in the domain. One of lower rank than the domain is
    computed once for each result of the reductions, or else anew for every element. Groups run in
    the order of their `place`, and `before` and `after` hold those that must.
    """

    def __init__(self, number: int, structure: Structure, waits_for: set[int]) -> None:
        statement = structure.statements[number]
        signature = statement.signature
        self.place: float = number
        self.domain, self.rank = statement.domain, signature.rank
        self.reduced = signature.reduced
        self.members = {number: tuple(range(self.rank))}
        self.uses: dict[int, dict[Use, bool]] = {}  # by slot; true where written
        for position in reversed(range(len(statement.views))):
            view = statement.views[position]
            uses = self.uses.setdefault(structure.slots[view], {})
            uses[view, signature.axes[position]] = position < signature.outputs
        self.accesses = Counter(structure.slots[view] for view in statement.views)
        self.waits_for = waits_for
        self.cost, self.reductions = signature.operation.cost, int(bool(self.reduced))
        self.is_product, self.is_opaque = statement.is_product, statement.is_opaque
        self.scattered = (
            {structure.slots[statement.views[0]]} if signature.operation.scatters else set()
        )
        self.before: set[Group] = set()
        self.after: set[Group] = set()
        self.reason = ""  # why it did not take in a reader of its results

    @property
    def kept(self) -> Ints:
        return tuple(axis for axis in range(self.rank) if axis not in self.reduced)

    def axes_of(self, number: int, axes: Ints) -> Ints:
        """Some axes of the member `number`, as axes of the domain."""
        return placed(axes, self.members[number])

    def absorb(self, other: Group, axes: Ints, place: float) -> None:
        """Take over `other`, whose axes are `axes` in this domain."""
        self.place, self.reduced = place, self.reduced or other.reduced
        self.members.update({number: placed(own, axes) for number, own in other.members.items()})
        for slot, theirs in other.uses.items():
            mine = self.uses.setdefault(slot, {})
            for (view, own), written in theirs.items():
                use = view, placed(own, axes)
                mine[use] = written or mine.get(use, False)
        self.accesses.update(other.accesses)
        self.waits_for |= other.waits_for
        self.cost += other.cost
        self.reductions += other.reductions
        self.scattered |= other.scattered
        for group in other.before:
            group.after ^= {other} if self in group.after else {other, self}
        for group in other.after:
            group.before ^= {other} if self in group.before else {other, self}
        self.before = (self.before | other.before) - {self, other}
        self.after = (self.after | other.after) - {self, other}


def placed(axes: Ints, embedding: Ints) -> Ints:
    return tuple([embedding[axis] for axis in axes])


def common_place(a: Group, b: Group) -> float | None:
    """A place in the order at which both could run, if nothing must come between them."""
    first, last = (a, b) if a.place < b.place else (b, a)
    if all(group is first or group.place < first.place for group in last.before):
        return first.place
    if all(group is last or group.place > last.place for group in first.after):
        return last.place
    return None


def overtaking(a: Group, b: Group) -> dict[Group, float] | None:
    """Earlier places for the work between them, if that is of lower rank and needs neither.

    Both could then run in the place of the first.
    """
    first, last = (a, b) if a.place < b.place else (b, a)
    between: set[Group] = set()
    waiting, floor = list(last.before - {first}), -1.0
    while waiting:
        group = waiting.pop()
        if group.place < first.place:
            floor = max(floor, group.place)
        elif group.is_opaque or group.is_product or group.rank >= first.rank:
            return None
        elif group not in between:
            between.add(group)
            waiting += group.before
            if len(between) > MAX_OVERTAKING:
                return None
    step = (first.place - floor) / (len(between) + 1)
    if step < 1e-6:  # rounding could spoil the order
        return None
    return {group: floor + n * step for n, group in enumerate(in_order(between), 1)}


def in_order(groups: Iterable[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (group.place, min(group.members)))


def hazard(host: Group, guest: Group, axes: Ints, overlap: Callable[[int, int], bool]) -> str:
    """Why the threads of a joint kernel would disturb each other, or ""."""
    for slot in host.uses.keys() & guest.uses.keys():
        if slot in host.scattered or slot in guest.scattered:
            return "a scatter may write any element of its array"
        mine = host.uses[slot]
        theirs = {(view, placed(own, axes)): w for (view, own), w in guest.uses[slot].items()}
        written = {use for uses in (mine, theirs) for use in uses if uses[use]}
        limit = MAX_CHAINED_VIEWS if written & mine.keys() & theirs.keys() else MAX_WRITTEN_VIEWS
        if len(written) > limit:
            return f"it writes {limit} views of one array already"
        for a in mine if written else ():
            for b in theirs:
                if a != b and (mine[a] or theirs[b]) and (a[0] == b[0] or overlap(a[0], b[0])):
                    return "what it writes is also used through another view"
    return ""


def excess(a: Group, b: Group, private: Sequence[int]) -> str:
    """Which limit a joint kernel would exceed, or "".

    `private` gives each slot's number of accesses if the storage is dead: a group that makes them
    all needs no memory for it.
    """
    if len(a.members) + len(b.members) > MAX_INSTRUCTIONS or a.cost + b.cost > MAX_COST:
        return "it is as long as a kernel may be"
    if a.reductions + b.reductions > MAX_REDUCTIONS:
        return f"a kernel holds at most {MAX_REDUCTIONS} reductions"
    if len(a.waits_for | b.waits_for) > max(MAX_WAITING, len(a.waits_for), len(b.waits_for)):
        return "going on would keep more temporaries in memory"
    operands = sum(
        len(a.uses.get(slot, {}).keys() | b.uses.get(slot, {}).keys())
        for slot in a.uses.keys() | b.uses.keys()
        if a.accesses[slot] + b.accesses[slot] != private[slot]
    )
    return f"a kernel takes at most {MAX_OPERANDS} arrays" if operands > MAX_OPERANDS else ""


def too_deep(a: Group, b: Group, rank: int, structure: Structure) -> str:
    """Why the reductions of a joint kernel could not be broadcast back within it, or ""."""
    if a.scattered or b.scattered:
        return "a scatter does not join a reduction"
    depths: dict[int, int] = {}
    created, passes, updates_rows = set(), 0, False
    for number in sorted(a.members.keys() | b.members.keys()):
        signature, _, (output, *inputs), _ = structure.statements[number]
        depth = max((depths.get(view, 0) for view in inputs), default=0)
        depths[output] = depth + bool(signature.reduced)
        if signature.rank == rank:
            passes = max(passes, depth)
        if signature.fresh:
            created.add(output)
        updates_rows |= len(signature.axes[0]) < rank and output not in created
    if passes > MAX_DEPTH:
        return f"a kernel chains at most {MAX_DEPTH} reductions"
    # The back end may need several launches for these, and only the last may change old data.
    return "a reduction's result is written in place" if passes and updates_rows else ""
