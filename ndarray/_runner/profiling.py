"""`--profile`: a script's kernels, transfers and host fallbacks, each with the line behind it."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator
from typing import Any

from ndarray._backends.cuda.backend import CudaBackend
from ndarray._base.events import Event, subscribe
from ndarray._base.layout import Ints
from ndarray._core.devices import backend_for
from ndarray._fusion.plan import Executable, Plan
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.tape import Summary
from ndarray._ir.instructions import Instruction, ShapedSignature
from ndarray._runner.ownership import NOWHERE, Place, Script
from ndarray.cuda._context import CudaEvent

ROWS = 20  # of each table; the rest are summed in one more
UNREAD_SPANS = 1024

Places = frozenset[Place]


@dataclasses.dataclass
class Total:
    count: int = 0
    seconds: float = 0.0
    nbytes: int = 0


Totals = collections.defaultdict[tuple[Places, str], Total]


class PlacedForm(ShapedSignature):
    """A shaped that knows the line that recorded it. It fuses as the plain one does."""

    __slots__ = ("place",)
    place: Place


@functools.lru_cache(1 << 14)
def _placed(shaped: ShapedSignature, place: Place) -> PlacedForm:
    placed = PlacedForm(shaped.signature, shaped.shape, shaped.strides, shaped.output)
    placed.place = place
    return placed


class KernelTimer:
    """Times each launch, and charges it to the lines that recorded its operations."""

    def __init__(self, script: Script, backend: CudaBackend) -> None:
        self.totals: Totals = collections.defaultdict(Total)
        self._script, self._backend, self._places = script, backend, Places()
        self._spans: collections.deque[tuple[Total, CudaEvent, CudaEvent]] = collections.deque()
        tape: Any = backend.tape
        self._submit, self._summarise = backend.submit, tape._summarise
        backend.submit, tape._summarise = self._record, self._note_places
        tape.watchers.append(self._watch)

    def _record(self, instruction: Instruction) -> None:
        self._submit((_placed(instruction[0], self._script.place()), *instruction[1:]))

    def _note_places(self, plan: Plan, kernel: KernelSpec, step: Executable) -> Summary:
        instructions = [plan.instructions[line] for line in kernel.statements]
        signatures = [shaped for shaped, _, _, _ in instructions]
        # What the planner rewrote is known by its output. Slots count storages in the tape's order.
        if outputs := {
            slots[0] for shaped, slots, _, _ in instructions if type(shaped) is ShapedSignature
        }:
            pending = self._backend.tape.pending[:]
            storages = dict.fromkeys(storage for each in pending for storage in each[1])
            written = {storage for slot, storage in enumerate(storages) if slot in outputs}
            signatures += [shaped for shaped, used, _, _ in pending if used[0] in written]
        self._places = Places(shaped.place for shaped in signatures if type(shaped) is PlacedForm)
        return self._summarise(plan, kernel, step)

    @contextlib.contextmanager
    def _watch(self, name: str, shape: Ints, nbytes: int) -> Iterator[None]:
        places, self._places = self._places or Places([self._script.place()]), Places()
        start = CudaEvent(self._backend.context, timed=True)
        yield
        total = self.totals[places, name]
        self._spans.append((total, start, CudaEvent(self._backend.context, timed=True)))
        total.count += 1
        total.nbytes += nbytes
        self.settle(UNREAD_SPANS)

    def settle(self, left: int = 0) -> None:
        """Read the times of all but the latest launches."""
        while len(self._spans) > left:
            total, start, end = self._spans.popleft()
            total.seconds += end.seconds_since(start)


class ScriptProfile:
    """It records from when it is made."""

    def __init__(self, script: Script) -> None:
        self._script, self._backend = script, backend_for(None)
        self._transfers: Totals = collections.defaultdict(Total)
        self._fallbacks: Totals = collections.defaultdict(Total)
        backend = self._backend
        self._timer = KernelTimer(script, backend) if isinstance(backend, CudaBackend) else None
        subscribe("transfer", functools.partial(self._count, self._transfers, "direction"))
        subscribe("fallback", functools.partial(self._count, self._fallbacks, "function"))

    def _count(self, totals: Totals, detail: str, event: Event) -> None:
        total = totals[Places([self._script.place()]), event.details[detail]]
        total.count += 1
        total.nbytes += event.details.get("nbytes", 0)

    def report(self) -> str:
        """Three tables, each with its costliest rows first."""
        if self._timer:
            self._timer.settle()
        kernels = self._timer.totals if self._timer else {}
        tables = [
            self._table(f"Kernels on {self._backend.name}", kernels, ("time, us", "MB")),
            self._table("Transfers", self._transfers, ("MB",)),
            self._table("Host fallbacks", self._fallbacks, ()),
        ]
        return "\n\n".join(tables)

    def _table(
        self, title: str, totals: dict[tuple[Places, str], Total], columns: tuple[str, ...]
    ) -> str:
        if not totals:
            return f"{title}: none"
        rows = [(total, self._named(places), what) for (places, what), total in totals.items()]
        rows.sort(key=lambda row: (-row[0].seconds, -row[0].nbytes, -row[0].count))
        if rest := [dataclasses.astuple(row[0]) for row in rows[ROWS:]]:
            rows[ROWS:] = [(Total(*map(sum, zip(*rest, strict=True))), "", f"{len(rest)} more")]
        width = max(len(lines) for _, lines, _ in rows)
        text = [title, " ".join(f"{name:>10}" for name in ("count", *columns)) + "  line"]
        for total, lines, what in rows:
            figures = {"time, us": f"{total.seconds * 1e6:.1f}", "MB": f"{total.nbytes / 1e6:.2f}"}
            cells = " ".join(f"{cell:>10}" for cell in (total.count, *map(figures.get, columns)))
            text.append(f"{cells}  {lines:{width}}  {what}")
        return "\n".join(text)

    def _named(self, places: Places) -> str:
        """As in "solve.py:4,9 grid.py:12"."""
        files = itertools.groupby(sorted(places - {NOWHERE}), lambda place: place.path)
        names = [
            f"{os.path.relpath(os.path.realpath(path), self._script.folder)}:"
            + ",".join(str(place.line) for place in inside)
            for path, inside in files
        ]
        return " ".join(names) or "outside the script"
