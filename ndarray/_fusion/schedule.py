"""Groups a tape's instructions into kernels, joining first where that saves the most traffic."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ndarray._base.dtypes import POSITION
from ndarray._fusion.groups import (
    Group,
    common_place,
    excess,
    hazard,
    in_order,
    overtaking,
    too_deep,
)
from ndarray._fusion.structure import Structure, live_statements

MAX_REPEATED_COST = 16  # of a small producer that is computed anew for each element of its reader
SIBLINGS_TRIED = 3


class Access(NamedTuple):
    statement: int
    position: int  # among the statement's views


class Link(NamedTuple):
    """Two accesses to one view: a write or a read, and a later read.

    Or two writes of one shape to one array, or two such reductions of a temporary's parts.
    """

    first: Access
    second: Access


def schedule(structure: Structure, overlap: Callable[[int, int], bool]) -> list[Group]:
    """The groups in the order of running. `overlap` says whether two views share memory."""
    live = structure.live
    while live:
        groups = _Scheduler(structure, live, overlap).run()
        count, live = len(live), live_statements(structure, [group.members for group in groups])
        if len(live) == count:
            return groups
    return []


class _Scheduler:
    def __init__(
        self, structure: Structure, live: list[int], overlap: Callable[[int, int], bool]
    ) -> None:
        self.structure, self.live, self.overlap = structure, live, overlap
        statements, slots = structure.statements, structure.slots
        views = [view for number in self.live for view in statements[number].views]
        accesses = Counter(slots[view] for view in views)
        self.private = [accesses[slot] if dead else -1 for slot, dead in enumerate(structure.dead)]
        self.view_counts = Counter(slots[view] for view in set(views))
        unfused = [x for x in map(statements.__getitem__, live) if x.is_opaque or x.is_product]
        self.in_memory = {slots[view] for statement in unfused for view in statement.views}
        self.group_of: dict[int, Group] = {}
        self.flows: list[Link] = []
        self.siblings: list[Link] = []
        self.updates: list[Link] = []
        self.refusals: dict[Link, str] = {}
        self.trace()

    def trace(self) -> None:
        """Give each statement a group of its own, and find the order and the links between them."""
        writer: dict[int, int] = {}  # by view
        reads: dict[int, list[Access]] = defaultdict(list)  # by view, since its last write
        last_write: dict[int, Group] = {}  # by slot
        since_write: dict[int, set[Group]] = defaultdict(set)  # by slot
        updates: dict[tuple[int, int], Access] = {}  # the last, by slot and domain
        reductions: dict[tuple[int, int], Access] = {}  # the same, of temporaries
        stored: set[int] = set()  # temporaries that are sure to get memory
        for number in self.live:
            statement = self.structure.statements[number]
            slots = [self.structure.slots[view] for view in statement.views]
            outputs = statement.signature.outputs
            targets, sources = set(slots[:outputs]), set(slots[outputs:])
            group = self.group_of[number] = Group(number, self.structure, stored & sources)
            group.before = {last_write[slot] for slot in slots if slot in last_write}
            for slot in targets:
                group.before |= since_write.pop(slot, set())
                last_write[slot] = group
            for earlier in group.before:
                earlier.after.add(group)
            for slot in sources - targets:
                since_write[slot].add(group)

            first_read = len(statement.views) - len(statement.read)
            for position, view in enumerate(statement.read, first_read):
                here = Access(number, position)
                if view in writer:
                    self.flows.append(Link(Access(writer[view], 0), here))
                holds_data = statement.signature.dtypes[position] != POSITION
                if self.is_whole(here) and holds_data and not statement.is_opaque:
                    self.siblings += [Link(each, here) for each in reads[view][-SIBLINGS_TRIED:]]
                    reads[view].append(here)
                    if statement.signature.reduced and self.structure.dead[slots[position]]:
                        key = slots[position], statement.domain
                        self.siblings += [Link(reductions[key], here)] if key in reductions else []
                        reductions[key] = here
            is_update = not (statement.signature.fresh or statement.is_opaque)
            if is_update and self.is_whole(write := Access(number, 0)):
                if earlier_write := updates.get((slots[0], statement.domain)):
                    self.updates.append(Link(earlier_write, write))
                updates[slots[0], statement.domain] = write
            for view in statement.written:
                writer[view] = number
                reads.pop(view, None)

            needs_memory = statement.is_product or self.view_counts[slots[0]] > 1
            if statement.is_opaque or (needs_memory and statement.signature.fresh):
                stored.update(slot for slot in targets if self.structure.dead[slot])

    def run(self) -> list[Group]:
        flows = sorted(self.flows, key=self.urgency)
        # A join can clear the way for one that was refused before, hence the second round.
        for link in flows + flows + self.siblings:
            self.join(link)
        for link in self.updates:
            self.join(link)
            self.refusals.pop(link, None)
        for link in reversed(self.flows):
            self.join(link, repeating=True)
        for link, reason in self.refusals.items():
            producer, reader = (self.group_of[access.statement] for access in link)
            if producer is not reader and link.first.position == 0:
                producer.reason = reason
        return in_order(set(self.group_of.values()))

    def is_whole(self, access: Access) -> bool:
        """Whether the access moves along every axis of its statement."""
        signature = self.structure.statements[access.statement].signature
        return len(signature.axes[access.position]) == signature.rank

    def urgency(self, link: Link) -> int:
        """Temporaries that would vanish come first, and small, broadcast values last."""
        view = self.structure.statements[link.first.statement].views[0]
        slot = self.structure.slots[view]
        if not self.is_whole(link.second):
            return 2
        is_stored = slot in self.in_memory or self.view_counts[slot] > 1
        return int(is_stored or not self.structure.dead[slot])

    def join(self, link: Link, repeating: bool = False) -> None:
        a, b = (self.group_of[access.statement] for access in link)
        if a is not b:
            reason = self.try_join(link, a, b, repeating)
            if not repeating:
                self.refusals[link] = reason

    def try_join(self, link: Link, a: Group, b: Group, repeating: bool) -> str:
        """Join the groups at the two ends of `link`, or say why not."""
        if a.is_opaque or b.is_opaque:
            return "an opaque operation needs whole arrays in memory"
        if a.is_product or b.is_product:
            return "a matrix product takes in nothing but its epilogue"
        mine, theirs = (
            group.axes_of(statement, self.structure.statements[statement].signature.axes[position])
            for group, (statement, position) in zip((a, b), link, strict=True)
        )
        if repeating:
            if len(mine) < a.rank or not self.is_worth_repeating(a, b):
                return "it is not worth computing again"
            host, guest, axes = b, a, theirs
        elif a.domain == b.domain and mine == theirs:
            if a.reduced and b.reduced and a.reduced != b.reduced:
                return "its reader reduces other axes"
            host, guest = (a, b) if len(a.members) >= len(b.members) else (b, a)
            axes = tuple(range(a.rank))
        elif a.reduced and mine == a.kept and not b.reduced and len(theirs) == b.rank:
            host, guest, axes = a, b, mine
        elif b.reduced and theirs == b.kept and not a.reduced and len(mine) == a.rank:
            host, guest, axes = b, a, theirs
        else:
            return "its reader iterates over another shape"
        place = common_place(a, b)
        moves = overtaking(a, b) if place is None and (a.reduced or b.reduced) else None
        if place is None and not moves:
            return "other work must come between it and its reader"
        reason = excess(a, b, self.private) or hazard(host, guest, axes, self.overlap)
        if not reason and (a.reduced or b.reduced):
            reason = too_deep(a, b, host.rank, self.structure)
        if not reason:
            for group, earlier in (moves or {}).items():
                group.place = earlier
            host.absorb(guest, axes, min(a.place, b.place) if place is None else place)
            self.group_of.update(dict.fromkeys(guest.members, host))
        return reason

    def is_worth_repeating(self, small: Group, large: Group) -> bool:
        """Whether `small` is cheap, and only `large` can see what it computes."""
        if small.reduced or small.cost > MAX_REPEATED_COST:
            return False
        return all(
            small.accesses[slot] + large.accesses[slot] == self.private[slot]
            for slot, uses in small.uses.items()
            if any(uses.values())
        )
