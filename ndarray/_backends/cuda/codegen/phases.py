"""Splits a program at its reductions: into phases of one kernel, or into separate passes."""

from __future__ import annotations

import dataclasses
import functools
from operator import itemgetter
from typing import NamedTuple

from ndarray._base.dtypes import POSITION, DType
from ndarray._fusion.program import Loop, Node, Program, ProgramBuilder, Store, program_of
from ndarray._ir.operations import ALIGNED_LOAD_IF, LOAD_IF


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Phases:
    """A program's schedule within one kernel, and the figures that its launch depends on.

    Each phase is a loop over a thread's elements, which ends by completing some reductions.
    All stores are in the last. With rows held in registers, a value is computed in the first phase
    that needs it; with rows streamed, in every one.
    """

    count: int
    first_needed: list[list[int]]  # by phase: its reductions, and the values per element
    needed: list[list[int]]
    escapes: set[int]  # values that a later phase or a store needs
    held_bytes: int  # per element, in registers at once
    cost: int
    reductions: int
    has_loops: bool
    itemsizes: list[int]
    loads: list[int]  # the operands, other than positions, that are read for every element
    stores: list[int]  # and those written for every element
    guarded: dict[int, int]  # by load under a condition, the operand with its positions


@functools.lru_cache(1 << 12)
def phases_of(program: Program) -> Phases:
    nodes = program.nodes
    stored = [store.node for store in program.stores if not store.per_row]
    reduce_depths = [node.depth for node in nodes if node.kind == "reduce"]
    ends = stored + [number for number in _effects(nodes) if not nodes[number].per_row]
    last = max([depth - 1 for depth in reduce_depths] + [nodes[n].depth for n in ends], default=0)
    needed = [_needed(nodes, phase, stored if phase == last else []) for phase in range(last + 1)]
    first_use = {n: phase for phase, each in reversed(list(enumerate(needed))) for n in each}
    last_use = {
        n: phase
        for number, phase in sorted(first_use.items(), key=itemgetter(1))
        for n in nodes[number].inputs
    }
    last_use |= dict.fromkeys(stored, last)
    full = [number for number in sorted(first_use) if not nodes[number].per_row]
    loads = [
        n for n in full if nodes[n].kind == "load" and program.operands[nodes[n].source] != POSITION
    ]
    held = [
        [n for n in full if first_use[n] <= phase < last_use.get(n, 0)] for phase in range(last)
    ]
    held.append([n for n in loads if first_use[n] == 0])
    return Phases(
        count=last + 1,
        first_needed=[
            [n for n in each if first_use[n] == phase] for phase, each in enumerate(needed)
        ],
        needed=needed,
        escapes={n for each in held[:-1] for n in each} | set(stored),
        held_bytes=max(4, *(sum(max(4, nodes[n].dtype.itemsize) for n in each) for each in held)),
        cost=sum(_cost(nodes[number]) for number in full) or 1,
        reductions=len(reduce_depths),
        has_loops=any(isinstance(node.operation, Loop) for node in nodes),
        itemsizes=[dtype.itemsize for dtype in program.operands],
        loads=[nodes[number].source for number in loads],
        stores=[store.operand for store in program.stores if not store.per_row],
        guarded={
            n: _operand_behind(nodes, nodes[n].inputs[1])
            for n in full
            if nodes[n].operation in (LOAD_IF, ALIGNED_LOAD_IF)
        },
    )


def _operand_behind(nodes: tuple[Node, ...], number: int) -> int:
    """That of a load, or of a cast of one."""
    node = nodes[number]
    return nodes[node.inputs[0]].source if node.kind == "cast" else node.source


def _effects(nodes: tuple[Node, ...]) -> list[int]:
    return [n for n, node in enumerate(nodes) if node.operation and node.operation.has_effect]


def _needed(nodes: tuple[Node, ...], phase: int, stored: list[int]) -> list[int]:
    """A phase's reductions, and the values per element behind those, its stores and its effects."""
    effects = [n for n in _effects(nodes) if nodes[n].depth == phase]
    found = {n for n in stored + effects if not nodes[n].per_row}
    for number, node in reversed(list(enumerate(nodes))):
        ends_here = node.kind == "reduce" and node.depth == phase + 1
        if number in found or ends_here:
            found.update([number], (n for n in node.inputs if not nodes[n].per_row))
    return [number for number in sorted(found) if not nodes[number].is_argument]


def _cost(node: Node) -> int:
    return node.operation.cost * max(1, node.dtype.itemsize // 4) if node.operation else 1


class Pass(NamedTuple):
    """A program, with the number of each of its operands and scalars in the whole."""

    program: Program
    operands: list[int]
    scalars: list[int]


@functools.lru_cache(1 << 10)
def passes_of(program: Program) -> tuple[list[Pass], list[DType]]:
    """Programs of one phase each, for rows too long to hold, and the dtypes of their scratch.

    Every pass computes its elements again from the inputs. Only values per row are handed on,
    in scratch arrays, which are numbered after the program's own operands.
    """
    nodes, phases = program.nodes, phases_of(program)
    last = phases.count - 1
    handed_on = {store.node for store in program.stores if not store.per_row}
    for node in nodes:
        for each in node.inputs:
            if not node.per_row or node.depth > nodes[each].depth:
                handed_on.add(each)
    saved = [n for n in sorted(handed_on) if nodes[n].per_row and 0 < nodes[n].depth <= last]
    scratch = {number: len(program.operands) + place for place, number in enumerate(saved)}
    dtypes = [*program.operands, *(nodes[number].dtype for number in saved)]
    stores = [*program.stores, *(Store(scratch[number], number, True) for number in saved)]

    def turn(store: Store) -> int:
        return max(nodes[store.node].depth - 1, 0) if store.per_row else last

    passes = []
    for phase in range(last + 1):
        known = {n: operand for n, operand in scratch.items() if nodes[n].depth <= phase}
        own = [store for store in stores if turn(store) == phase]
        effects = [n for n in _effects(nodes) if max(nodes[n].depth - nodes[n].per_row, 0) == phase]
        passes.append(_extract(nodes, own, effects, known, dtypes))
    return passes, dtypes[len(program.operands) :]


def _extract(
    nodes: tuple[Node, ...],
    stores: list[Store],
    effects: list[int],
    known: dict[int, int],
    dtypes: list[DType],
) -> Pass:
    """The program that makes `stores` and `effects`, and loads the `known` values."""
    needed = {*effects, *(store.node for store in stores)}
    for number in reversed(range(len(nodes))):
        if number in needed and number not in known:
            needed.update(nodes[number].inputs)
    reduces = any(nodes[number].kind == "reduce" for number in needed - known.keys())
    graph, numbers = ProgramBuilder(), dict[int, int]()
    sources: dict[str, list[int]] = {"load": [], "scalar": []}
    sources["address"] = sources["load"]
    for number in sorted(needed):
        node = nodes[number]
        if number in known:
            node = Node("load", node.dtype, source=known[number], per_row=True)
        if node.kind in sources:
            sources[node.kind].append(node.source)
            node = node._replace(
                source=len(sources[node.kind]) - 1, per_row=node.per_row and reduces
            )
        numbers[number] = graph.add(node._replace(inputs=tuple(numbers[n] for n in node.inputs)))
    operands = sources["load"] + [store.operand for store in stores]
    placed = [
        Store(operand, numbers[store.node], store.per_row)
        for operand, store in enumerate(stores, len(sources["load"]))
    ]
    program = program_of(graph.nodes, placed, [dtypes[operand] for operand in operands])
    return Pass(program, operands, sources["scalar"])
