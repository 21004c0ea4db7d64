"""Turns a tape into launches. The costly passes are cached by structure, whatever the sizes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from ndarray._base.cache import Cache
from ndarray._base.layout import Ints, overlap
from ndarray._fusion.program import KernelSpec, lower
from ndarray._fusion.rewrites.epilogues import Folds, find_folds, fold
from ndarray._fusion.rewrites.recompute import Candidates, find_candidates, recompute
from ndarray._fusion.schedule import schedule
from ndarray._fusion.structure import NumberedInstruction, Statement, Structure, View, structure_key
from ndarray._ir.instructions import Storage
from ndarray._ir.signature import ShapedSignature

MAX_SCHEDULES = 8  # for one structure, differing in which views overlap


class Executable(Protocol):
    """A kernel with its sizes and strides, ready to run on any storages."""

    def run(self, storages: Sequence[Storage], scalars: Sequence[Any], done: list[Any]) -> None:
        """Launch. Append one entry to `done` at the very moment when old data may have changed."""

    def bind(self, storages: Sequence[Storage], scalars: Sequence[Any]) -> object:
        """If it is one kernel: that with its arguments, for `Executor.launch`. Otherwise None."""

    @property
    def name(self) -> str:
        """Those of its kernels and library calls."""

    @property
    def source(self) -> str:
        """That of its generated kernels."""


# A back end's way to make one: from a kernel, the signature that has its shape, and each operand's
# offset and strides.
Prepare = Callable[[KernelSpec, ShapedSignature, list[int], list[Ints]], Executable]


class Stage(NamedTuple):
    """A kernel, and the slots of the temporaries that it is the last to use.

    `donations` pairs inputs with outputs that could take their memory, by their operand numbers.
    """

    kernel: KernelSpec
    last_used: Ints
    donations: tuple[tuple[int, int], ...]


class Schedule(NamedTuple):
    """Stages that are right wherever the answers in `overlaps` hold."""

    overlaps: dict[tuple[int, int], bool]
    stages: list[Stage]
    unused: Ints


class Analysis(NamedTuple):
    """All that is known of one structure."""

    structure: Structure
    folds: Folds | None
    candidates: Candidates | None
    schedules: list[Schedule]


class PlannedStage:
    """A stage fitted to its sizes. `donations` are the pairs of slots whose layouts agree."""

    __slots__ = ("donations", "executable", "kernel", "last_used")

    def __init__(
        self, stage: Stage, donations: list[tuple[int, int]], executable: Executable
    ) -> None:
        self.kernel, self.last_used = stage.kernel, stage.last_used
        self.donations, self.executable = donations, executable


class Plan:
    """`spares` gives, for each slot that the planner added, one of the same size."""

    __slots__ = ("instructions", "spares", "stages", "unused")

    def __init__(
        self,
        stages: list[PlannedStage],
        spares: Sequence[int],
        unused: Ints,
        instructions: Sequence[NumberedInstruction],
    ) -> None:
        self.stages, self.spares, self.unused = stages, spares, unused
        self.instructions = instructions


_analyses: Cache[tuple[Any, ...], Analysis] = Cache(1 << 16)


def make_plan(instructions: list[NumberedInstruction], dead: list[bool], prepare: Prepare) -> Plan:
    """The plan for `instructions`, where `dead` marks the slots that no array refers to."""
    analysis, views = _analyse(instructions, dead)
    if analysis.folds:
        instructions = fold(instructions, analysis.folds)
        analysis, views = _analyse(instructions, dead)
    spares: Sequence[int] = ()
    if analysis.candidates:
        instructions, spares = recompute(instructions, analysis.candidates, len(dead))
        analysis, views = _analyse(instructions, dead + [True] * len(spares))
    found = _matching_schedule(analysis, views)
    stages = [_bind(stage, instructions, prepare) for stage in found.stages]
    return Plan(stages, spares, found.unused, instructions)


def _matching_schedule(analysis: Analysis, views: list[View]) -> Schedule:
    for known in analysis.schedules:
        if all(_share_memory(views, *pair) == was for pair, was in known.overlaps.items()):
            return known
    new = _schedule(analysis.structure, views)
    analysis.schedules[:] = new, *analysis.schedules[: MAX_SCHEDULES - 1]
    return new


def _analyse(
    instructions: list[NumberedInstruction], dead: list[bool]
) -> tuple[Analysis, list[View]]:
    key, views = structure_key(instructions, dead)
    analysis = _analyses.get(key)
    if analysis is None:
        structure = Structure(tuple(map(Statement._make, key[0])), *key[1:])
        analysis = Analysis(structure, find_folds(structure), find_candidates(structure), [])
        _analyses.keep(key, analysis, len(instructions))
    return analysis, views


def _share_memory(views: list[View], a: int, b: int) -> bool:
    first, second = views[a], views[b]
    return overlap(first[2:], second[2:], second[1] - first[1])


def _schedule(structure: Structure, views: list[View]) -> Schedule:
    asked: dict[tuple[int, int], bool] = {}
    groups = schedule(structure, lambda a, b: asked.setdefault((a, b), _share_memory(views, a, b)))
    stages, unused = [], {slot for slot, dead in enumerate(structure.dead) if dead}
    for kernel in reversed(lower(groups, structure)):
        last_used = unused & {operand.slot for operand in kernel.operands}
        unused -= last_used
        stages.append(Stage(kernel, tuple(last_used), _donations(kernel, last_used, structure)))
    return Schedule(asked, stages[::-1], tuple(unused))


def _donations(
    kernel: KernelSpec, last_used: set[int], structure: Structure
) -> tuple[tuple[int, int], ...]:
    """Pairs of a dying input and a new output of one item size, each its storage's only use."""
    uses = Counter(operand.slot for operand in kernel.operands)
    rank = structure.statements[kernel.widest].signature.rank
    dying: dict[int, list[int]] = defaultdict(list)
    pairs = []
    for number, (statement, position, _, slot) in enumerate(kernel.operands):
        signature = structure.statements[statement].signature
        if kernel.kind != "fused" or uses[slot] > 1 or len(signature.axes[position]) < rank:
            continue
        alike = dying[signature.dtypes[position].itemsize]
        if position and slot in last_used:
            alike.append(number)
        elif not position and signature.fresh and alike:
            pairs.append((alike.pop(0), number))
    return tuple(pairs)


def _bind(
    stage: Stage, instructions: Sequence[NumberedInstruction], prepare: Prepare
) -> PlannedStage:
    kernel = stage.kernel
    widest = instructions[kernel.widest].shaped
    rank = widest.signature.rank
    offsets, strides = [], []
    for statement, position, axes, _ in kernel.operands:
        instruction = instructions[statement]
        own = instruction.shaped.strides[position]
        if len(axes) < rank:
            own = tuple([own[axes.index(n)] if n in axes else 0 for n in range(rank)])
        offsets.append(instruction.offsets[position])
        strides.append(own)
    donations = [
        (kernel.operands[old].slot, kernel.operands[new].slot)
        for old, new in stage.donations
        if offsets[old] == offsets[new] and strides[old] == strides[new]
    ]
    executable = prepare(kernel, widest, offsets, strides)
    return PlannedStage(stage, donations, executable)
