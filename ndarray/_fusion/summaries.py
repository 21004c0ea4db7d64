"""What `explain`, the profiles and the debug log are told of each stage of a plan."""

from __future__ import annotations

import contextlib
import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ndarray._base.callers import file_and_line
from ndarray._base.dtypes import POSITION
from ndarray._base.layout import Ints, extent
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.stages import Plan, PlannedStage
from ndarray._ir.instructions import Instruction
from ndarray._ir.signature import EVERYTHING


class Summary(NamedTuple):
    """`nbytes` is the least that it must move. `lines` are the files and lines that recorded it."""

    name: str
    shape: Ints
    nbytes: int
    lines: frozenset[tuple[str, int]]


Watcher = Callable[[Summary], contextlib.AbstractContextManager[None]]


def summarise(plan: Plan, stage: PlannedStage, batch: Sequence[Instruction]) -> Summary:
    kernel = stage.kernel
    places = (place for number in kernel.statements for place in plan.instructions[number].sources)
    lines = frozenset(file_and_line(batch[place].origin) for place in places)
    shape = plan.instructions[kernel.widest].shaped.shape
    return Summary(stage.executable.name, shape, _least_bytes(plan, kernel), lines)


def _least_bytes(plan: Plan, kernel: KernelSpec) -> int:
    """Overlapping reads of one storage count once, as do overlapping writes."""
    spans: dict[tuple[int, bool], list[tuple[int, int, int]]] = {}
    for operand in kernel.operands:
        shaped, _, offsets, *_ = plan.instructions[operand.statement]
        shape, strides, dtype = shaped.footprint(operand.position)
        if dtype != POSITION:
            if shape is EVERYTHING:  # it moves one element for each that it visits
                shape = (math.prod(shaped.shape),)
            low, high = (offsets[operand.position] + end for end in extent(shape, strides, dtype))
            is_output = operand.position < shaped.signature.outputs
            span = low, high, math.prod(shape) * dtype.itemsize
            spans.setdefault((operand.slot, is_output), []).append(span)
    columns = (zip(*each, strict=True) for each in spans.values())
    return sum(min(max(highs) - min(lows), sum(sizes)) for lows, highs, sizes in columns)


@contextlib.contextmanager
def log_launch(summary: Summary) -> Iterator[None]:
    """Log a launch: through `logging` if that is set up to show it, and to stderr if not."""
    text = f"launch {summary.name} over {summary.shape}, {summary.nbytes:,} bytes"
    logger = logging.getLogger("ndarray")
    if logger.hasHandlers() and logger.isEnabledFor(logging.DEBUG):
        logger.debug(text)
    else:
        print(f"ndarray: {text}", file=sys.stderr)
    yield
