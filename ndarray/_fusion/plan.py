"""Turns a tape into launches. The costly part is cached by outline, so sizes may keep changing."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from ndarray._core.cache import Cache
from ndarray._core.instructions import Storage
from ndarray._core.layout import Ints, overlap
from ndarray._fusion.outline import Numbered, Outline, View, outline_of
from ndarray._fusion.program import Kernel, Operand, lower
from ndarray._fusion.recompute import Candidates, find_candidates, recompute
from ndarray._fusion.schedule import schedule

MAX_SCHEDULES = 8  # for one outline, differing in which views overlap


class Step(Protocol):
    """A kernel with its sizes and strides, ready to run on any storages."""

    def run(self, storages: list[Storage], scalars: list[bytes], done: list[Any]) -> None:
        """Launch. Append one entry to `done` at the very moment when old data may have changed."""

    def describe(self) -> list[tuple[str, str]]:
        """The name and the source of each launch."""


# A back end's way to make a Step: from a kernel, its shape, and each operand's offset and strides.
Prepare = Callable[[Kernel, Ints, list[int], list[Ints]], Step]


class Lifetimes(NamedTuple):
    """Which temporaries a kernel is the last to use, and which outputs could take their memory."""

    last_used: Ints
    handovers: tuple[tuple[Operand, Operand], ...]


class Schedule(NamedTuple):
    """Kernels that are right wherever the answers in `overlaps` hold."""

    overlaps: dict[tuple[int, int], bool]
    kernels: list[tuple[Kernel, Lifetimes]]
    unused: Ints


@dataclasses.dataclass(slots=True)
class Analysis:
    """All that is known of one outline."""

    candidates: Candidates | None
    schedules: list[Schedule]


class Stage(NamedTuple):
    step: Step
    handovers: list[tuple[int, int]]
    last_used: Ints
    kernel: Kernel


class Plan(NamedTuple):
    """The stages in order. `spares` gives each slot added by the planner one of the same size."""

    stages: list[Stage]
    spares: list[int]
    unused: Ints
    instructions: Sequence[Numbered]


_analyses: Cache[Outline, Analysis] = Cache(1 << 16)


def make_plan(instructions: list[Numbered], dead: list[bool], prepare: Prepare) -> Plan:
    """The plan for `instructions`, where `dead` marks the slots that no array refers to."""
    instructions = [each for each in instructions if 0 not in each[0].shape]
    outline, views = outline_of(instructions, dead)
    analysis, spares = _analysis(outline), []
    if analysis.candidates:
        instructions, spares = recompute(instructions, analysis.candidates, len(dead))
        outline, views = outline_of(instructions, dead + [True] * len(spares))
        analysis = _analysis(outline)
    found = _schedule(outline, views, analysis.schedules)
    stages = [_stage(kernel, lives, instructions, prepare) for kernel, lives in found.kernels]
    return Plan(stages, spares, found.unused, instructions)


def _analysis(outline: Outline) -> Analysis:
    return _analyses.get(outline) or _analyses.keep(
        outline, Analysis(find_candidates(outline), []), len(outline.lines)
    )


def _schedule(outline: Outline, views: list[View], known: list[Schedule]) -> Schedule:
    def share_memory(a: int, b: int) -> bool:
        return overlap(views[a][2], views[b][2], views[b][1] - views[a][1])

    for found in known:
        if all(share_memory(*pair) == answer for pair, answer in found.overlaps.items()):
            return found
    asked: dict[tuple[int, int], bool] = {}
    groups = schedule(outline, lambda a, b: asked.setdefault((a, b), share_memory(a, b)))
    kernels, unused = [], {slot for slot, dead in enumerate(outline.dead) if dead}
    for kernel in reversed(lower(groups, outline)):
        last_used = unused & {operand.slot for operand in kernel.operands}
        unused -= last_used
        kernels.append(
            (kernel, Lifetimes(tuple(last_used), _handovers(kernel, last_used, outline)))
        )
    known.insert(0, Schedule(asked, kernels[::-1], tuple(unused)))
    del known[MAX_SCHEDULES:]
    return known[0]


def _handovers(
    kernel: Kernel, last_used: set[int], outline: Outline
) -> tuple[tuple[Operand, Operand], ...]:
    """Pairs of a dying input and a new output of its item size, each the only use of its storage."""
    if kernel.is_product:
        return ()
    uses = Counter(operand.slot for operand in kernel.operands)
    rank = outline.lines[kernel.widest].signature.rank
    dying, pairs = [], []
    for operand, dtype in zip(kernel.operands, kernel.program.operands, strict=True):
        signature = outline.lines[operand.line].signature
        if uses[operand.slot] > 1 or len(signature.axes[operand.position]) < rank:
            continue
        if operand.position and operand.slot in last_used:
            dying.append((dtype.itemsize, operand))
        elif not operand.position and signature.fresh:
            match = next((each for each in dying if each[0] == dtype.itemsize), None)
            if match:
                dying.remove(match)
                pairs.append((match[1], operand))
    return tuple(pairs)


def _stage(
    kernel: Kernel, lives: Lifetimes, instructions: Sequence[Numbered], prepare: Prepare
) -> Stage:
    shape = instructions[kernel.widest][0].shape
    offsets, strides = [], []
    for line, position, axes, _ in kernel.operands:
        form, _, starts, _ = instructions[line]
        own = form.strides[position]
        if len(axes) < len(shape):
            own = tuple(
                [own[axes.index(axis)] if axis in axes else 0 for axis in range(len(shape))]
            )
        offsets.append(starts[position])
        strides.append(own)
    handovers = []
    for pair in lives.handovers:
        old, new = map(kernel.operands.index, pair)
        if offsets[old] == offsets[new] and strides[old] == strides[new]:
            handovers.append((pair[0].slot, pair[1].slot))
    return Stage(prepare(kernel, shape, offsets, strides), handovers, lives.last_used, kernel)
