"""Turns a tape into launches. The costly passes are cached by structure, whatever the sizes."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ndarray._base.cache import Cache
from ndarray._base.layout import Ints, overlap
from ndarray._fusion.bundles import Part, bundled, joint_kernel
from ndarray._fusion.groups import Group
from ndarray._fusion.program import KernelSpec, Operand, lower, program_of
from ndarray._fusion.rewrites.attention import find_attention, recognise_attention
from ndarray._fusion.rewrites.boundaries import find_boundaries, separate_boundaries
from ndarray._fusion.rewrites.components import find_components, take_components
from ndarray._fusion.rewrites.draft import Draft
from ndarray._fusion.rewrites.epilogues import find_folds, fold
from ndarray._fusion.rewrites.joins import find_joins, forward_joins
from ndarray._fusion.rewrites.loops import find_loops, make_loops
from ndarray._fusion.rewrites.patches import find_patches, merge_patches
from ndarray._fusion.rewrites.products import find_products, sum_products
from ndarray._fusion.rewrites.recompute import find_candidates, recompute
from ndarray._fusion.rewrites.renaming import find_overwrites, rename
from ndarray._fusion.rewrites.reshapes import find_reshapes, split_axes
from ndarray._fusion.rewrites.rows import find_crossings, separate_crossings
from ndarray._fusion.schedule import schedule
from ndarray._fusion.stages import Executable, Plan, PlannedStage
from ndarray._fusion.structure import NumberedInstruction, Statement, Structure, View, structure_key
from ndarray._ir.signature import EVERYTHING, Signature

# The passes in their order. The first function of each looks at a structure, and its answer is
# kept. Unless that is None, the second rewrites the tape, and says whether it changed anything.
REWRITES: list[tuple[Callable[[Structure], Any], Callable[[Draft, Any], bool]]] = [
    (find_attention, recognise_attention),
    (find_products, sum_products),
    (find_folds, fold),
    (find_components, take_components),
    (find_joins, forward_joins),
    (find_patches, merge_patches),
    (find_overwrites, rename),
    (find_boundaries, separate_boundaries),
    (find_reshapes, split_axes),
    (find_candidates, recompute),
    (find_loops, make_loops),
    (find_crossings, separate_crossings),
]
MAX_SCHEDULES = 8  # for one structure, differing in which views overlap


# A back end's way to make one, from a kernel or from a bundle of them.
Prepare = Callable[[KernelSpec, list[Part]], Executable]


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
    findings: dict[object, Any]  # by the function that made them
    schedules: list[Schedule]


_analyses: Cache[tuple[Any, ...], Analysis] = Cache(1 << 16)


def make_plan(draft: Draft, prepare: Prepare) -> Plan:
    analysis, views = _analyse(draft)
    dropped = len(draft.instructions) - len(analysis.structure.live)
    for find, rewrite in REWRITES:
        if find not in analysis.findings:
            analysis.findings[find] = find(analysis.structure)
        if analysis.findings[find] and rewrite(draft, analysis.findings[find]):
            analysis, views = _analyse(draft)
    found = _matching_schedule(analysis, views)
    return Plan(draft, _bind(found.stages, draft.instructions, prepare), found.unused, dropped)


def kernel_alone(signature: Signature) -> KernelSpec:
    """That of one instruction on live arrays that are apart."""
    slots = tuple(range(len(signature.dtypes)))
    statement = Statement(signature, 0, slots, tuple(range(sum(signature.is_scalar))))
    structure = Structure((statement,), slots, (False,) * len(slots))
    return lower([Group(0, structure, set())], structure)[0]


def interpreted_plan(draft: Draft, lengths: list[int], interpreter: Any) -> Plan:
    """What the interpreter does, for reports. Each launch takes some length of the tape."""
    stages, nothing = [], program_of((), (), ())
    for start, stop in pairwise(accumulate(lengths, initial=0)):
        own = [n for n, each in enumerate(draft.instructions) if start <= each.sources[0] < stop]
        slots = [(n, at, slot) for n in own for at, slot in enumerate(draft.instructions[n].slots)]
        operands = tuple([Operand(n, at, (), slot) for n, at, slot in slots])
        widest = max(own, key=lambda n: math.prod(draft.instructions[n].shaped.shape), default=-1)
        reason = "one block interprets these small operations, as many as its argument holds"
        kernel = KernelSpec(nothing, operands, (), widest, (), tuple(own), "opaque", reason)
        stages += [PlannedStage(kernel, (), [], interpreter)] if own else []
    return Plan(draft, stages, (), 0)


def _matching_schedule(analysis: Analysis, views: list[View]) -> Schedule:
    for known in analysis.schedules:
        for (a, b), was in known.overlaps.items():
            if _share_memory(views, a, b) != was:
                break
        else:
            return known
    new = _schedule(analysis.structure, views)
    analysis.schedules[:] = new, *analysis.schedules[: MAX_SCHEDULES - 1]
    return new


def _analyse(draft: Draft) -> tuple[Analysis, list[View]]:
    key, views = structure_key(draft.instructions, draft.dead)
    analysis = _analyses.get(key)
    if analysis is None:
        structure = Structure(tuple(map(Statement._make, key[0])), *key[1:])
        analysis = _analyses.keep(key, Analysis(structure, {}, []), len(draft.instructions))
    return analysis, views


def _share_memory(views: list[View], a: int, b: int) -> bool:
    first, second = views[a], views[b]
    if first[2] is EVERYTHING or second[2] is EVERYTHING:
        return True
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
    stages: list[Stage], instructions: Sequence[NumberedInstruction], prepare: Prepare
) -> list[PlannedStage]:
    parts = [_fitted(stage.kernel, instructions) for stage in stages]
    planned, start = [], 0
    for members in [parts] if len(parts) == 1 else bundled(parts, instructions):
        (kernel, _, offsets, strides), stage = members[0], stages[start]
        donations, last_used = [], stage.last_used
        if len(members) > 1:
            kernel = joint_kernel(members)
            last_used = sum([each.last_used for each in stages[start : start + len(members)]], ())
        else:
            for old, new in stage.donations:
                if offsets[old] == offsets[new] and strides[old] == strides[new]:
                    donations.append((kernel.operands[old].slot, kernel.operands[new].slot))
        planned.append(PlannedStage(kernel, last_used, donations, prepare(kernel, members)))
        start += len(members)
    return planned


def _fitted(kernel: KernelSpec, instructions: Sequence[NumberedInstruction]) -> Part:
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
    return tuple.__new__(Part, (kernel, widest, offsets, strides))
