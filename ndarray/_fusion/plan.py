"""Turns a tape into launches. The costly part is cached by structure, so sizes may keep changing."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from ndarray._base.cache import Cache
from ndarray._base.layout import Ints, overlap
from ndarray._fusion.epilogues import Folds, find_folds, fold
from ndarray._fusion.program import KernelSpec, lower
from ndarray._fusion.recompute import Candidates, find_candidates, recompute
from ndarray._fusion.schedule import schedule
from ndarray._fusion.structure import NumberedInstruction, Statement, Structure, View, sketch
from ndarray._ir.instructions import Storage

MAX_SCHEDULES = 8  # for one structure, differing in which views overlap


class Executable(Protocol):
    """A kernel with its sizes and strides, ready to run on any storages."""

    def run(self, storages: Sequence[Storage], scalars: Sequence[bytes], done: list[Any]) -> None:
        """Launch. Append one entry to `done` at the very moment when old data may have changed."""

    def describe(self) -> list[tuple[str, str]]:
        """The name and the source of each launch."""


# A back end's way to make a Executable: from a kernel, its shape, and each operand's offset and strides.
Prepare = Callable[[KernelSpec, Ints, list[int], list[Ints]], Executable]


@dataclasses.dataclass(frozen=True, slots=True)
class Stage:
    """A kernel, the temporaries that it is the last to use, and the outputs that could take their
    memory: pairs of an input's and an output's number among its operands."""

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


class Bound(NamedTuple):
    """A stage with its step, and with the slots between which memory does pass."""

    stage: Stage
    step: Executable
    donations: Sequence[tuple[int, int]]


@dataclasses.dataclass(slots=True)
class Plan:
    """`spares` gives, for each slot that the planner added, one of the same size."""

    stages: list[Bound]
    spares: Sequence[int]
    unused: Ints
    instructions: Sequence[NumberedInstruction]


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
    key, views = sketch(instructions, dead)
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
        if kernel.is_product or uses[slot] > 1 or len(signature.axes[position]) < rank:
            continue
        alike = dying[signature.dtypes[position].itemsize]
        if position and slot in last_used:
            alike.append(number)
        elif not position and signature.fresh and alike:
            pairs.append((alike.pop(0), number))
    return tuple(pairs)


def _bind(stage: Stage, instructions: Sequence[NumberedInstruction], prepare: Prepare) -> Bound:
    kernel = stage.kernel
    shape = instructions[kernel.widest][0].shape
    offsets, strides = [], []
    for statement, position, axes, _ in kernel.operands:
        shaped, _, starts, _ = instructions[statement]
        own = shaped.strides[position]
        if len(axes) < len(shape):
            own = tuple([own[axes.index(n)] if n in axes else 0 for n in range(len(shape))])
        offsets.append(starts[position])
        strides.append(own)
    donations = stage.donations and [
        (kernel.operands[old].slot, kernel.operands[new].slot)
        for old, new in stage.donations
        if offsets[old] == offsets[new] and strides[old] == strides[new]
    ]
    return Bound(stage, prepare(kernel, shape, offsets, strides), donations)
