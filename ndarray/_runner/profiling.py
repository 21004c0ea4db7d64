"""`--profile`: a script's kernels, transfers and host work, each with the line behind it."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator

from ndarray._backends.cuda.backend import CudaBackend
from ndarray._base.callers import file_and_line, listed
from ndarray._base.events import Event, subscribe
from ndarray._core.devices import backend_for, current_device
from ndarray._fusion.summaries import Summary
from ndarray._runner.ownership import NOWHERE, script
from ndarray._runner.placement.policy import account
from ndarray.cuda._context import Stopwatch

ROWS = 20  # of each table; the rest are summed in one more
UNREAD_SPANS = 1024

Places = frozenset[tuple[str, int]]


@dataclasses.dataclass
class Total:
    count: int = 0
    seconds: float = 0.0
    nbytes: int = 0


Totals = collections.defaultdict[tuple[Places, str], Total]


class KernelTimer:
    """Times each launch, and charges it to the lines that recorded its operations."""

    def __init__(self, backend: CudaBackend) -> None:
        self.totals: Totals = collections.defaultdict(Total)
        self._context, self._tape = backend.context, backend.tape
        self._spans: collections.deque[tuple[Total, Stopwatch]] = collections.deque()
        backend.tape.locate = script.origin
        backend.tape.watchers.append(self._watch)

    def close(self) -> None:
        self._tape.locate = None
        self._tape.watchers.remove(self._watch)

    @contextlib.contextmanager
    def _watch(self, summary: Summary) -> Iterator[None]:
        with Stopwatch(self._context) as stopwatch:
            yield
        total = self.totals[summary.lines, summary.name]
        self._spans.append((total, stopwatch))
        total.count += 1
        total.nbytes += summary.nbytes
        self.settle(UNREAD_SPANS)

    def settle(self, left: int = 0) -> None:
        """Read the times of all but the latest launches."""
        while len(self._spans) > left:
            total, stopwatch = self._spans.popleft()
            total.seconds += stopwatch.seconds()


class ScriptProfile:
    """It records from when it is made until it is closed. With placement it starts no GPU."""

    def __init__(self, is_placed: bool) -> None:
        self._is_placed, self._device = is_placed, "the GPU"
        self._timer: KernelTimer | None = None
        self._transfers: Totals = collections.defaultdict(Total)
        self._fallbacks: Totals = collections.defaultdict(Total)
        self._host: Totals = collections.defaultdict(Total)
        self._waits: Totals = collections.defaultdict(Total)
        self._stops = [
            subscribe("transfer", functools.partial(self._count, self._transfers, "direction")),
            subscribe("fallback", functools.partial(self._count, self._fallbacks, "function")),
        ]
        account.watcher, account.when_used = self._time, self._time_kernels
        if not is_placed or account.is_in_use or account.is_off:
            self._time_kernels()

    def close(self) -> None:
        account.watcher = account.when_used = None
        for stop in self._stops:
            stop()

    def _time_kernels(self) -> None:
        backend = backend_for(None)
        self._device = backend.name
        if isinstance(backend, CudaBackend) and not self._timer:
            self._timer = KernelTimer(backend)
            self._stops.append(self._timer.close)

    def _count(self, totals: Totals, detail: str, event: Event) -> None:
        total = totals[Places([file_and_line(script.origin())]), event.details[detail]]
        total.count += 1
        total.nbytes += event.details.get("nbytes", 0)

    def _time(self, reason: str | None, function: str, seconds: float) -> None:
        """Of work on the host or, if there is no reason for that, of moves and waits."""
        place = Places([file_and_line(script.origin())])
        total = self._host[place, reason] if reason else self._waits[place, function]
        total.count += 1
        total.seconds += seconds

    def report(self) -> str:
        """Some tables, each with its costliest rows first."""
        if self._timer:
            backend_for(self._device).flush()
            self._timer.settle()
        kernels = self._timer.totals if self._timer else {}
        tables = [
            self._table(f"Kernels on {self._device}", kernels, ("time, us", "MB")),
            self._table("Transfers", self._transfers, ("MB",)),
        ]
        if self._is_placed:
            tables.append(self._table("Moves and waits", self._waits, ("time, us",)))
            host = {(at, account.explained(why)): each for (at, why), each in self._host.items()}
            tables.append(self._table("On the host", host, ("time, us",)))
        if self._fallbacks or not self._is_placed:
            tables.append(self._table("Host fallbacks", self._fallbacks, ()))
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
        folder, own = script.folder, [place for place in places if place[0] != NOWHERE]
        names = listed((_relative(path, folder), n) for path, n in own)
        return names or "outside the script"


def closing_line() -> str:
    """How much of the work ran on the GPU, by estimated host time, and why the rest did not."""
    if account.is_off:
        return (
            f"ndarray: the script used ndarray itself, which put its arrays on {current_device()}"
        )
    left = account.shares()
    reason = max(left, key=left.__getitem__)
    if not account.on_device:
        return f"ndarray: nothing ran on a GPU: {reason}"
    share = account.on_device / (account.on_device + sum(left.values()))
    rest = f"; for most of the rest, {reason}" if share < 0.995 else ""
    return f"ndarray: {share:.0%} of the array work ran on {current_device()}{rest}"


def _relative(path: str, folder: str) -> str:
    """A notebook's cell has a name, but no file."""
    return os.path.relpath(os.path.realpath(path), folder) if os.path.exists(path) else "<cell>"
