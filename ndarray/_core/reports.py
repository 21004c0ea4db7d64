"""What `explain` and `profile` give."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ndarray._base import clock
from ndarray._base.callers import listed
from ndarray._base.layout import Ints
from ndarray._fusion.stages import Plan, PlannedStage
from ndarray._fusion.summaries import Summary
from ndarray._fusion.tape import Tape
from ndarray._ir.instructions import Storage
from ndarray.cuda._context import Context, Stopwatch

BOUNDS = {
    "device": "the device: see the slowest kernels above",
    "recording": "the host, in Python: use fewer operations, on larger arrays",
    "planning": "planning: the operations or their shapes keep changing",
    "compiling": "compiling or loading kernels, which a second run will not repeat",
    "waiting": "reads, for each of which the host waits: read less often",
}


def _named(lines: Iterable[tuple[str, int]]) -> str:
    return listed((os.path.basename(path), line) for path, line in lines)


@dataclasses.dataclass(frozen=True)
class PlannedKernel:
    """What one kernel, or one library call, would do."""

    name: str
    shape: Ints
    operations: tuple[str, ...]
    nbytes: int
    reason: str
    source: str
    lines: tuple[tuple[str, int], ...] = ()  # the files and lines that recorded it

    def __str__(self) -> str:
        return (
            f"{self.name} over {self.shape}, moving {self.nbytes:,} bytes\n"
            f"  recorded at {_named(self.lines)}\n"
            f"  fuses: {', '.join(self.operations)}\n  ends because {self.reason}"
        )


@dataclasses.dataclass(frozen=True)
class Explanation:
    """The kernels of a flush, in order. Its `repr` leaves out their source."""

    kernels: tuple[PlannedKernel, ...]

    @classmethod
    def of(cls, tapes: Sequence[Tape], wanted: Sequence[Storage]) -> Explanation:
        """The pending kernels that `wanted` depends on; all of them if it is empty."""
        kernels: list[PlannedKernel] = []
        for tape in tapes:
            plan, storages, summaries = tape.preview()
            needed = {slot for slot, storage in enumerate(storages) if storage in wanted}
            needed |= {each.slots[1] for each in plan.handoffs if each.slots[0] in needed}
            for stage, summary in reversed(list(zip(plan.stages, summaries, strict=True))):
                own = [plan.instructions[number] for number in stage.kernel.statements]
                written = [slot for x in own for slot in x.slots[: x.shaped.signature.outputs]]
                if not wanted or not needed.isdisjoint(written):
                    needed.update(each.slot for each in stage.kernel.operands)
                    kernels.insert(0, _planned(plan, stage, summary))
        return cls(tuple(kernels))

    def __repr__(self) -> str:
        listed = [f"kernel {number}: {kernel}" for number, kernel in enumerate(self.kernels, 1)]
        return "\n".join(listed) or "no kernels are pending"

    def __str__(self) -> str:
        return "\n\n".join(
            [repr(self), *(kernel.source for kernel in self.kernels if kernel.source)]
        )


def _planned(plan: Plan, stage: PlannedStage, summary: Summary) -> PlannedKernel:
    signatures = [plan.instructions[n].shaped.signature for n in stage.kernel.statements]
    return PlannedKernel(
        summary.name,
        summary.shape,
        tuple(signature.operation.name.lower() for signature in signatures),
        summary.nbytes,
        stage.kernel.reason,
        stage.executable.source,
        tuple(sorted(summary.lines)),
    )


@dataclasses.dataclass
class TimedKernel:
    """The totals for all launches under one name and shape."""

    name: str
    shape: Ints
    launches: int = 0
    seconds: float = 0.0
    nbytes: int = 0
    lines: tuple[tuple[str, int], ...] = ()


class Profile:
    """Once the block has ended, `kernels` holds their totals, slowest first.

    `seconds` has the thread's time in each phase of its work, and under "device" the kernels' time.
    """

    seconds: Mapping[str, float] = {}

    def __init__(self) -> None:
        self.kernels: list[TimedKernel] = []
        self.bandwidth = math.inf  # the memory's peak, in bytes a second

    @contextlib.contextmanager
    def recording(self, tape: Tape, context: Context) -> Iterator[None]:
        """Time the kernels that the block launches. `profile` calls this."""
        spans: list[tuple[Summary, Stopwatch]] = []

        @contextlib.contextmanager
        def watch(summary: Summary) -> Iterator[None]:
            with clock.phase("launching"), Stopwatch(context) as stopwatch:
                yield
            if stopwatch.has_run:
                spans.append((summary, stopwatch))

        tape.flush()
        tape.watchers.append(watch)
        try:
            with clock.running() as seconds:
                yield
                tape.flush()
        finally:
            tape.watchers.remove(watch)
        totals: dict[tuple[str, Ints], TimedKernel] = {}
        for (name, shape, nbytes, lines), stopwatch in spans:
            total = totals.setdefault((name, shape), TimedKernel(name, shape))
            total.launches += 1
            total.seconds += stopwatch.seconds()
            total.nbytes += nbytes
            total.lines = tuple(sorted(lines.union(total.lines)))
        self.kernels = sorted(totals.values(), key=lambda total: -total.seconds)
        self.seconds = seconds | {"device": sum(total.seconds for total in self.kernels)}
        kilohertz, bits = map(context.attribute, ("MEMORY_CLOCK_RATE", "GLOBAL_MEMORY_BUS_WIDTH"))
        self.bandwidth = 2 * kilohertz * 1000 * bits / 8

    def __str__(self) -> str:
        rows = [f"{'launches':>8} {'time, us':>10} {'MB':>10} {'of peak':>8}  kernel"]
        for each in self.kernels:
            share = each.nbytes / self.bandwidth / max(each.seconds, 1e-9)
            figures = f"{each.launches:8} {each.seconds * 1e6:10.1f} {each.nbytes / 1e6:10.2f}"
            kernel = f"{each.name} over {each.shape}, at {_named(each.lines)}"
            rows.append(f"{figures} {share:8.0%}  {kernel}")
        return "\n".join(rows + self._totals()) if self.kernels else "no kernels were launched"

    def _totals(self) -> list[str]:
        if not self.seconds:  # as in a pickle of release 0.1.0
            return []
        totals = ", ".join(f"{name} {each * 1e3:.2f}" for name, each in self.seconds.items())
        # Timing each kernel makes launching dear, so that is not blamed.
        bound = max(BOUNDS, key=self.seconds.__getitem__)
        return [f"totals, ms: {totals}", f"bound by {BOUNDS[bound]}"]
