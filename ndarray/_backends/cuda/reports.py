"""Words and figures about the stages of a plan, for `explain`, `profile` and the debug log."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import sys
from collections.abc import Iterator, Sequence

from ndarray._base.dtypes import POSITION
from ndarray._base.layout import Ints, extent
from ndarray._fusion.plan import Executable, Plan
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.tape import Summary, Tape
from ndarray._ir.instructions import EVERYTHING, Storage
from ndarray.cuda._context import Context, CudaEvent


def stage_name(kernel: KernelSpec, step: Executable) -> str:
    names = [name for name, _ in step.describe()]
    if kernel.is_product and not any("sum" in name or "product" in name for name in names):
        names.insert(names.count("fused_copy"), "cublasLtMatmul")
    return " + ".join(names)


def stage_shape(plan: Plan, kernel: KernelSpec) -> Ints:
    return plan.instructions[kernel.widest][0].shape


def stage_bytes(plan: Plan, kernel: KernelSpec) -> int:
    """The least traffic: overlapping reads of one storage count once, as do overlapping writes."""
    spans: dict[tuple[int, bool], list[tuple[int, int, int]]] = {}
    for operand, dtype in zip(kernel.operands, kernel.program.operands, strict=True):
        if dtype != POSITION:
            shaped, _, offsets, _ = plan.instructions[operand.statement]
            footprint = shaped.footprint(operand.position)
            if footprint[0] is EVERYTHING:  # it moves one element for each that it visits
                footprint = (math.prod(shaped.shape),), *footprint[1:]
            low, high = (offsets[operand.position] + end for end in extent(*footprint))
            span = low, high, math.prod(footprint[0]) * dtype.itemsize
            spans.setdefault((operand.slot, operand.position == 0), []).append(span)
    columns = (zip(*each, strict=True) for each in spans.values())
    return sum(min(max(highs) - min(lows), sum(sizes)) for lows, highs, sizes in columns)


def summarise(plan: Plan, kernel: KernelSpec, step: Executable) -> Summary:
    return stage_name(kernel, step), stage_shape(plan, kernel), stage_bytes(plan, kernel)


@contextlib.contextmanager
def log_launch(name: str, shape: Ints, nbytes: int) -> Iterator[None]:
    """Log a launch: through `logging` if that is set up to show it, and to stderr if not."""
    text = f"launch {name} over {shape}, {nbytes:,} bytes"
    logger = logging.getLogger("ndarray")
    if logger.hasHandlers() and logger.isEnabledFor(logging.DEBUG):
        logger.debug(text)
    else:
        print(f"ndarray: {text}", file=sys.stderr)
    yield


@dataclasses.dataclass(frozen=True)
class PlannedKernel:
    """What one kernel, or one library call, would do."""

    name: str
    shape: Ints
    operations: tuple[str, ...]
    nbytes: int
    reason: str
    source: str

    def __str__(self) -> str:
        return (
            f"{self.name} over {self.shape}, moving {self.nbytes:,} bytes\n"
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
            plan, storages = tape.preview()
            needed = {slot for slot, storage in enumerate(storages) if storage in wanted}
            for stage, step, _ in reversed(plan.stages):
                kernel = stage.kernel
                written = [plan.instructions[statement][1][0] for statement in kernel.statements]
                if not wanted or not needed.isdisjoint(written):
                    needed.update(each.slot for each in kernel.operands)
                    kernels.insert(0, _planned(plan, kernel, step))
        return cls(tuple(kernels))

    def __repr__(self) -> str:
        listed = [f"kernel {number}: {kernel}" for number, kernel in enumerate(self.kernels, 1)]
        return "\n".join(listed) or "no kernels are pending"

    def __str__(self) -> str:
        return "\n\n".join(
            [repr(self), *(kernel.source for kernel in self.kernels if kernel.source)]
        )


def _planned(plan: Plan, kernel: KernelSpec, step: Executable) -> PlannedKernel:
    signatures = [plan.instructions[statement][0].signature for statement in kernel.statements]
    return PlannedKernel(
        stage_name(kernel, step),
        stage_shape(plan, kernel),
        tuple(signature.operation.name.lower() for signature in signatures),
        stage_bytes(plan, kernel),
        kernel.reason,
        "\n".join(source for _, source in step.describe()),
    )


@dataclasses.dataclass
class TimedKernel:
    """The totals for all launches under one name and shape."""

    name: str
    shape: Ints
    launches: int = 0
    seconds: float = 0.0
    nbytes: int = 0


class Profile:
    """`kernels` holds the totals, slowest first, once the block has ended."""

    def __init__(self) -> None:
        self.kernels: list[TimedKernel] = []
        self.bandwidth = math.inf  # the memory's peak, in bytes a second

    @contextlib.contextmanager
    def recording(self, tape: Tape, context: Context) -> Iterator[None]:
        spans: list[tuple[str, Ints, int, CudaEvent, CudaEvent]] = []

        @contextlib.contextmanager
        def watch(name: str, shape: Ints, nbytes: int) -> Iterator[None]:
            if context.stream in context.capturing:  # nothing runs, so there is nothing to time
                yield
                return
            start = CudaEvent(context, timed=True)
            yield
            spans.append((name, shape, nbytes, start, CudaEvent(context, timed=True)))

        tape.flush()
        tape.watchers.append(watch)
        try:
            yield
            tape.flush()
        finally:
            tape.watchers.remove(watch)
        totals: dict[tuple[str, Ints], TimedKernel] = {}
        for name, shape, nbytes, start, end in spans:
            total = totals.setdefault((name, shape), TimedKernel(name, shape))
            total.launches += 1
            total.seconds += end.seconds_since(start)
            total.nbytes += nbytes
        self.kernels = sorted(totals.values(), key=lambda total: -total.seconds)
        kilohertz, bits = map(context.attribute, ("MEMORY_CLOCK_RATE", "GLOBAL_MEMORY_BUS_WIDTH"))
        self.bandwidth = 2 * kilohertz * 1000 * bits / 8

    def __str__(self) -> str:
        rows = [f"{'launches':>8} {'time, us':>10} {'MB':>10} {'of peak':>8}  kernel"]
        for each in self.kernels:
            share = each.nbytes / self.bandwidth / max(each.seconds, 1e-9)
            figures = f"{each.launches:8} {each.seconds * 1e6:10.1f} {each.nbytes / 1e6:10.2f}"
            rows.append(f"{figures} {share:8.0%}  {each.name} over {each.shape}")
        return "\n".join(rows) if self.kernels else "no kernels were launched"
