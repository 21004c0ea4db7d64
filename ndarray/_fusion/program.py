"""A kernel's work as a graph of values, free of sizes and strides, for a back end to compile."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray._fusion.groups import Group, Use, placed
from ndarray._fusion.structure import Liveness, Structure
from ndarray._ir.operations import COPY, Operation

OTHER_VIEWS = "later work uses its arrays through other views"
NO_READER = "no pending work reads its results"
MIN_LOOP_COST = 64  # so that no loop is thought cheap enough to repeat


class Node(NamedTuple):
    """One value. `source` numbers the operand of a load or an address, or a scalar.

    A value is `per_row` if it is the same along all the reduced axes, and its `depth` counts the
    reductions that must finish, one after another, before it is known.
    """

    kind: Literal["load", "address", "scalar", "cast", "apply", "reduce"]
    dtype: DType
    inputs: Ints = ()
    operation: Operation | None = None
    source: int = -1
    per_row: bool = False
    depth: int = 0

    @property
    def is_argument(self) -> bool:
        return self.kind in ("address", "scalar")


class Store(NamedTuple):
    operand: int
    node: int
    per_row: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """Nodes in order of dependence, and where results go. Get one from `program_of`.

    Every load sees memory as it was before the program's stores.
    """

    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]
    operands: tuple[DType, ...]


_programs: Cache[tuple[object, ...], Program] = Cache(1 << 12)


def program_of(
    nodes: Sequence[Node], stores: Sequence[Store], operands: Sequence[DType]
) -> Program:
    """The shared Program with these parts."""
    key = tuple(nodes), tuple(stores), tuple(operands)
    return _programs.get(key) or _programs.keep(key, Program(*key))


@dataclasses.dataclass(frozen=True, eq=False, slots=True, repr=False)
class Loop(Operation):
    """Computes the last value of `body`, whose one reduction it feeds `width` elements a turn.

    Its inputs are the address of each array that the body loads; where each starts for this
    element; the step of each; the loop's length; and the body's scalars. An array that is `packed`
    has a turn's elements side by side, and aligned. If `run` is not zero, that many elements are
    reduced apart and then merged, since one long running sum would lose digits.
    """

    body: tuple[Node, ...] = ()
    width: int = 1
    packed: tuple[bool, ...] = ()
    run: int = 0

    @property
    def addresses(self) -> int:
        return len(self.packed)


@functools.lru_cache(1 << 10)
def loop_of(body: tuple[Node, ...], width: int, packed: tuple[bool, ...], run: int) -> Loop:
    cost = width * sum(node.operation.cost if node.operation else 1 for node in body)
    return Loop(
        "loop",
        NotImplemented,  # only the planner makes loops, and the `cpu` device has none
        max(cost, MIN_LOOP_COST),
        takes_narrow=True,
        is_indirect=True,
        header="fusion/reduce",
        body=body,
        width=width,
        packed=packed,
        run=run,
    )


class ProgramBuilder:
    """Builds nodes, and gives a repeated one its old number."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        if node.inputs:
            inputs = [self.nodes[number] for number in node.inputs]
            reduces = node.kind == "reduce"
            node = node._replace(
                per_row=reduces or all(each.per_row for each in inputs),
                depth=max(each.depth for each in inputs) + reduces,
            )
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self._numbers[node]

    def cast(self, number: int, dtype: DType) -> int:
        node = self.nodes[number]
        if node.dtype == dtype:
            return number
        is_half = dtypes.is_narrow(node.dtype) and node.dtype.itemsize == 2
        if node.kind == "cast" and is_half and self.nodes[node.inputs[0]].dtype.char in "bB":
            number = node.inputs[0] if dtype == dtypes.FLOAT32 else number  # which it holds exactly
        return self.add(Node("cast", dtype, (number,)))

    def apply(self, operation: Operation, inputs: Ints, result: DType, reduces: bool) -> int:
        """The operation's value, rounded to `result`."""
        if operation is COPY:
            return inputs[0]
        computed = result
        if not operation.takes_narrow:
            inputs = tuple(self.cast(n, dtypes.widened(self.nodes[n].dtype)) for n in inputs)
            computed = dtypes.widened(result)
        node = Node("reduce" if reduces else "apply", computed, inputs, operation)
        return self.cast(self.add(node), result)


class Operand(NamedTuple):
    """An array of a kernel: which instruction's array it is, and that instruction's axes."""

    statement: int
    position: int
    axes: Ints
    slot: int


class KernelSpec(NamedTuple):
    """One launch, still free of sizes. It iterates over the shape of the statement `widest`.

    One that `is_update` is elementwise, and writes to an array that existed before.
    """

    program: Program
    operands: tuple[Operand, ...]
    scalars: Ints
    widest: int
    reduced: Ints
    statements: Ints
    kind: Literal["fused", "product", "opaque"]
    reason: str
    is_update: bool = False


def lower(groups: Sequence[Group], structure: Structure) -> list[KernelSpec]:
    """The kernel for each group. Each stores only what an array or a later kernel can see."""
    liveness = Liveness(structure)
    kernels = [
        (_lower_opaque if group.is_opaque else _lower_group)(group, structure, liveness)
        for group in reversed(groups)
    ]
    return kernels[::-1]


def _lower_opaque(group: Group, structure: Structure, liveness: Liveness) -> KernelSpec:
    """Its program is empty."""
    (number,) = group.members
    _, _, views, scalars = structure.statements[number]
    operands = [Operand(number, at, (), structure.slots[view]) for at, view in enumerate(views)]
    for view in views:
        liveness.read(view)
    program, reason = program_of((), (), ()), "it is an opaque operation, which fuses with nothing"
    return KernelSpec(program, tuple(operands), scalars, number, (), (number,), "opaque", reason)


def _lower_group(group: Group, structure: Structure, liveness: Liveness) -> KernelSpec:
    graph, statements = ProgramBuilder(), sorted(group.members)
    operands: list[Operand] = []
    scalars: dict[int, int] = {}
    values: dict[Use, int] = {}
    writes: dict[Use, Operand] = {}

    def per_row(use: Use) -> bool:
        return bool(group.reduced) and not set(use[1]) & set(group.reduced)

    for number in statements:
        signature, _, views, scalar_slots = structure.statements[number]
        axes = group.members[number]
        arrays = [
            ((view, placed(own, axes)), Operand(number, position, axes, structure.slots[view]))
            for position, (view, own) in enumerate(zip(views, signature.axes, strict=True))
        ]
        next_array, next_scalar, inputs = iter(arrays[1:]), iter(scalar_slots), []
        for dtype, is_scalar in zip(signature.inputs, signature.is_scalar, strict=True):
            if is_scalar:
                source = scalars.setdefault(next(next_scalar), len(scalars))
                node = Node("scalar", dtype, source=source, per_row=bool(group.reduced))
                inputs.append(graph.add(node))
                continue
            use, operand = next(next_array)
            if use not in values:
                held = signature.dtypes[operand.position]
                held = dtypes.INT64 if held == dtypes.POSITION else held
                is_address = signature.is_address(operand.position)
                node = Node("address" if is_address else "load", held, source=len(operands))
                values[use] = graph.add(node._replace(per_row=per_row(use)))
                operands.append(operand)
            inputs.append(graph.cast(values[use], dtype))
        reduces = bool(signature.reduced)
        result = graph.apply(signature.operation, tuple(inputs), signature.result, reduces)
        if not signature.operation.scatters:
            use, operand = arrays[0]
            values[use] = graph.cast(result, signature.dtypes[0])
            writes.setdefault(use, operand)

    loaded, stores = (
        [structure.statements[each.statement].views[each.position] for each in operands],
        [],
    )
    for use, operand in writes.items():
        if liveness.write(use[0]) or not operands:  # even a check of scalars needs an array to walk
            stores.append(Store(len(operands), values[use], per_row(use)))
            operands.append(operand)
    for view in loaded:
        liveness.read(view)
    held_as = [
        structure.statements[each.statement].signature.dtypes[each.position] for each in operands
    ]
    writers = (structure.statements[operands[each.operand].statement] for each in stores)
    is_update = not all(each.signature.fresh for each in writers)
    return KernelSpec(
        program_of(graph.nodes, stores, held_as),
        tuple(operands),
        tuple(scalars),
        next(number for number in statements if len(group.members[number]) == group.rank),
        group.reduced,
        tuple(statements),
        "product" if group.is_product else "fused",
        group.reason or (OTHER_VIEWS if group.after else NO_READER),
        is_update and not (group.reduced or group.is_product or group.scattered),
    )
