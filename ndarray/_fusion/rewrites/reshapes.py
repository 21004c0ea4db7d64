"""Splits axes until the writer and the readers of a reshaped array iterate over one shape.

A split changes no address, and a launch merges whatever axes it can, so it costs nothing.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import MutableMapping
from itertools import pairwise
from typing import Any

from ndarray._base.layout import Ints, merge_axes
from ndarray._fusion.rewrites.draft import Draft, is_fusible
from ndarray._fusion.structure import NumberedInstruction, Structure
from ndarray._ir.signature import shaped_signature

Access = tuple[int, int]  # a place on the tape, and a position among that instruction's arrays
Elements = tuple[Any, ...]  # a key that is the same for views of the same elements, in any shape
# By shape and axis, the lengths at which it is cut. A cut at n leaves n elements on the inside.
# All the instructions of one shape are cut alike, so that those which could fuse still can.
Cuts = MutableMapping[tuple[Ints, int], frozenset[int]]
Reshapes = tuple[list[int], list[tuple[Access, Access]]]


def find_reshapes(structure: Structure) -> Reshapes | None:
    """The fusible statements, and the writes and reads that may differ only in their shapes."""
    statements, slots = structure.statements, structure.slots
    fusible = [n for n in structure.live if is_fusible(statements[n].signature)]
    pairs, last_write = [], dict[int, int]()
    for number in fusible:
        signature, _, views, _ = statements[number]
        for position, view in enumerate(views[1:], 1):
            if (writer := last_write.get(slots[view])) is not None:
                written = statements[writer]
                ranks = len(written.signature.axes[0]), len(signature.axes[position])
                if view != written.views[0] and all(ranks) and max(ranks) > 1:
                    pairs.append(((writer, 0), (number, position)))
        last_write[slots[views[0]]] = number
    return (fusible, pairs) if pairs else None


def split_axes(draft: Draft, reshapes: Reshapes) -> bool:
    fusible, pairs = reshapes
    instructions = draft.instructions
    seeds = [
        elements
        for write, read in pairs
        if instructions[write[0]].offsets[0] == instructions[read[0]].offsets[read[1]]
        and (elements := _elements(instructions[write[0]], 0))
        and elements == _elements(instructions[read[0]], read[1])
    ]
    if not seeds:
        return False
    written = {instructions[place].slots[0] for place in fusible}
    views: dict[Elements, set[tuple[Ints, Ints]]] = defaultdict(set)  # their shapes and strides
    touched: dict[Ints, set[Elements]] = defaultdict(set)  # by shape
    for instruction in map(instructions.__getitem__, fusible):
        for position, slot in enumerate(instruction.slots):
            if slot in written and (elements := _elements(instruction, position)):
                shape, strides = instruction.shaped.shape, instruction.shaped.strides[position]
                views[elements].add((shape, strides))
                touched[shape].add(elements)
    cuts: Cuts = {}
    for seed in dict.fromkeys(seeds):
        if _spread(seed, trial := ChainMap({}, cuts), views, touched):
            cuts.update(trial.maps[0])
    shapes = {shape for shape, _ in cuts}
    places = [place for place in fusible if instructions[place].shaped.shape in shapes]
    return draft.replace({place: [_split(instructions[place], cuts)] for place in places})


def _elements(instruction: NumberedInstruction, position: int) -> Elements | None:
    signature = instruction.shaped.signature
    if signature.is_address(position) or (signature.operation.scatters and not position):
        return None
    shape, strides, dtype = instruction.shaped.footprint(position)
    order = sorted(range(len(shape)), key=lambda axis: abs(strides[axis]))
    sizes, axes = merge_axes(shape, [strides], order)
    runs = [(size, strides[axis]) for size, axis in zip(sizes, axes, strict=True)]
    return instruction.slots[position], instruction.offsets[position], dtype, *runs


def _spread(
    seed: Elements,
    cuts: Cuts,
    views: dict[Elements, set[tuple[Ints, Ints]]],
    touched: dict[Ints, set[Elements]],
) -> bool:
    """Cut all the views of some elements alike, and so on. False if the cuts do not nest."""
    waiting = {seed}
    while waiting:
        axes = [
            (shape, axis, abs(stride))
            for shape, strides in views[waiting.pop()]
            for axis, stride in enumerate(strides)
            if stride
        ]
        steps = {
            step * cut for shape, axis, step in axes for cut in (1, *cuts.get((shape, axis), ()))
        }
        for shape, axis, step in axes:
            known = cuts.get((shape, axis), frozenset())
            inside = {each for each in steps if step < each < step * shape[axis]}
            inside.update(step * cut for cut in known)
            if any(b % a for a, b in pairwise([step, *sorted(inside), step * shape[axis]])):
                return False
            if len(inside) > len(known):
                cuts[shape, axis] = frozenset(each // step for each in inside)
                waiting |= touched[shape]
    return True


def _split(instruction: NumberedInstruction, cuts: Cuts) -> NumberedInstruction:
    shaped, signature = instruction.shaped, instruction.shaped.signature
    parts = [  # the old axis, the length, and the old elements in each step
        (axis, outer // inner, inner)
        for axis, length in enumerate(shaped.shape)
        for outer, inner in pairwise([length, *sorted(cuts.get((shaped.shape, axis), ()))[::-1], 1])
    ]
    shape: Ints = tuple([length for _, length, _ in parts])
    strides = [tuple([each[axis] * step for axis, _, step in parts]) for each in shaped.strides]
    reduced = tuple([n for n, (axis, _, _) in enumerate(parts) if axis in signature.reduced])
    loop = *signature.inputs, signature.result
    arrays = signature.dtypes, strides, shaped.output
    split = shaped_signature(
        signature.operation, loop, signature.is_scalar, shape, *arrays, reduced
    )
    return instruction._replace(shaped=split)
