"""Rewrites a tape so that a matrix product takes in the steps that follow it.

_ir/epilogues.py has the rules. What only the values of scalars decide, such as whether a `maximum`
is a ReLU, is left to the back end at each launch.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndarray._base.layout import Ints
from ndarray._fusion.rewrites.draft import Draft
from ndarray._fusion.structure import NumberedInstruction, Structure
from ndarray._ir.activations import GELU_TANH, RELU
from ndarray._ir.epilogues import ACTIVATIONS, EpilogueOperation, Matmul, matmul_with, pays
from ndarray._ir.operations import UFUNCS
from ndarray._ir.signature import shaped_signature

MULTIPLY, SUMS = UFUNCS["multiply"], (UFUNCS["add"], UFUNCS["subtract"])
ROLES = {UFUNCS["maximum"]: "floor", RELU.forward: "relu", GELU_TANH.forward: "gelu"}


class Input(NamedTuple):
    """A statement's array, by its position among the views, or its only scalar for None."""

    statement: int
    position: int | None


class FoldedStep(NamedTuple):
    """What one step does, its statements (the last has its result), and its other inputs."""

    does: EpilogueOperation
    statements: Ints
    inputs: tuple[Input, ...]


class Fold(NamedTuple):
    product: int
    steps: list[FoldedStep]


class Folds(NamedTuple):
    """Only `live` statements may stay, as a dead write comes alive if a read moves past it."""

    live: list[int]
    folds: list[Fold]


def find_folds(structure: Structure) -> Folds | None:
    """The products that can take in some steps, or None."""
    if not any(each.is_product for each in structure.statements):
        return None
    finder = _Finder(structure)
    folds = list(finder.folds())
    return Folds(finder.live, folds) if folds else None


class _Finder:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.statements, self.slots = (
            structure,
            structure.statements,
            structure.slots,
        )
        self.live, self.taken = structure.live, set[int]()
        self.users: dict[int, list[int]] = defaultdict(list)  # the statements, by slot
        self.writers: dict[int, list[int]] = defaultdict(list)
        for number in self.live:
            statement = self.statements[number]
            for view in statement.written:
                self.writers[self.slots[view]].append(number)
            for slot in {self.slots[view] for view in statement.views}:
                self.users[slot].append(number)

    def folds(self) -> Iterator[Fold]:
        for number in self.live:
            operation = self.statements[number].signature.operation
            if isinstance(operation, Matmul) and not operation.epilogue:
                steps: list[FoldedStep] = []
                while step := self.next_step(number, steps):
                    steps.append(step)
                while steps and not self.can_wait(number, steps):
                    steps.pop()
                if steps:
                    self.taken.update(statement for step in steps for statement in step.statements)
                    yield Fold(number, steps)

    def sole_reader(self, number: int) -> int | None:
        """The only statement to see this one's result, if it reads that once, as it was written."""
        view = self.statements[number].views[0]
        slot = self.slots[view]
        users = self.users[slot]
        later = bisect.bisect_right(users, number)
        if later == len(users) or users[later] in self.taken:
            return None
        if self.statements[number].is_opaque or self.statements[users[later]].is_opaque:
            return None
        output, *inputs = self.statements[users[later]].views
        is_last = (
            self.structure.dead[slot] and later + 1 == len(users) and self.slots[output] != slot
        )
        is_once = [each for each in inputs if self.slots[each] == slot] == [view]
        return users[later] if is_once and (output == view or is_last) else None

    def is_plain(self, number: int, product: int) -> bool:
        """Whether a statement is elementwise over the product's result, and in its dtype."""
        mine, theirs = self.statements[number].signature, self.statements[product].signature
        types = {*mine.dtypes, *mine.inputs, mine.result}
        return types == {theirs.result} and not mine.reduced and mine.rank == theirs.rank - 1

    def next_step(self, product: int, steps: list[FoldedStep]) -> FoldedStep | None:
        previous = steps[-1].statements[-1] if steps else product
        number, roles = self.sole_reader(previous), {step.does.role for step in steps}
        if number is None or roles & ACTIVATIONS.keys() or not self.is_plain(number, product):
            return None
        signature, _, views, scalars = self.statements[number]
        operation, position = (
            signature.operation,
            views.index(self.statements[previous].views[0], 1),
        )
        if len(signature.axes[position]) < signature.rank:
            return None
        is_second = position == 2 or signature.is_scalar[0]
        step = FoldedStep(
            EpilogueOperation(operation, "", is_second),
            (number,),
            (Input(number, None),) * len(scalars),
        )
        if operation is MULTIPLY and scalars and not roles:
            role = "alpha"
        elif operation in ROLES and len(views) == 2:
            role = ROLES[operation]
        elif operation is GELU_TANH.backward and is_second and roles <= {"alpha"}:
            role = "aux" if signature.is_whole else ""
            step = step._replace(inputs=(Input(number, 1),))
        elif operation in SUMS and not scalars:
            role, step = self.addend(step._replace(inputs=(Input(number, 3 - position),)), product)
            is_subtracted = operation is SUMS[1] and (role == "bias" or "bias" in roles)
            if is_subtracted or roles & ({"bias"} if role == "bias" else {"c", "beta"}):
                return None
        else:
            return None
        if not pays(role, signature.result):
            return None
        return step._replace(does=step.does._replace(role=role))

    def addend(self, step: FoldedStep, product: int) -> tuple[str, FoldedStep]:
        """The role of what a sum adds to the product, and the step, with its scaling if any."""
        ((number, position),) = step.inputs
        assert position
        signature, _, views, _ = self.statements[number]
        if len(signature.axes[position]) < signature.rank:
            is_row = signature.axes[position] == (signature.rank - 1,)
            return "bias" if is_row else "", step
        slot = self.slots[views[position]]
        earlier = [statement for statement in self.writers[slot] if statement < number]
        if not earlier or self.sole_reader(earlier[-1]) != number or earlier[-1] in self.taken:
            return "c", step
        source, _, _, scalars = statement = self.statements[maker := earlier[-1]]
        if (
            source.operation is MULTIPLY
            and scalars
            and source.is_whole
            and self.is_plain(maker, product)
        ):
            inputs = Input(maker, 1), Input(maker, None)
            return "beta", step._replace(statements=(maker, number), inputs=inputs)
        # A temporary would have to be stored for the product's sake, unless it is one itself.
        return "c" if statement.is_product else "", step

    def can_wait(self, product: int, steps: list[FoldedStep]) -> bool:
        """Whether all of it can run in the place of the last step."""
        own = {product, *(statement for step in steps for statement in step.statements)}
        output = self.statements[max(own)].views[0]
        reads = [("", Input(product, 1)), ("", Input(product, 2))]
        reads += [(step.does.role, each) for step in steps for each in step.inputs]
        for role, (statement, position) in reads:
            if position:
                view = self.statements[statement].views[position]
                slot = self.slots[view]
                if any(statement < at < max(own) and at not in own for at in self.writers[slot]):
                    return False
                if slot == self.slots[output] and (view != output or role not in ("c", "beta")):
                    return False
        return True


def fold(draft: Draft, found: Folds) -> bool:
    """Make each fold one instruction."""
    instructions = draft.instructions
    rewritten = {statement: instructions[statement] for statement in found.live}
    for product, steps in found.folds:
        statements = [product, *(statement for step in steps for statement in step.statements)]
        for statement in statements[:-1]:
            del rewritten[statement]
        rewritten[statements[-1]] = _folded(instructions, statements, steps)
    draft.instructions = list(rewritten.values())
    return True


def _folded(
    instructions: Sequence[NumberedInstruction], statements: list[int], steps: list[FoldedStep]
) -> NumberedInstruction:
    """One instruction for the product, which is the first of `statements`, and its steps."""
    parts = [instructions[number] for number in statements]
    shaped, last = parts[0].shaped, parts[-1]
    operation, dtype = shaped.signature.operation, shaped.signature.result
    assert isinstance(operation, Matmul)
    inputs = [Input(statements[0], 1), Input(statements[0], 2)]
    inputs += [each for step in steps for each in step.inputs]
    arrays = [(last, 0), *((instructions[number], at) for number, at in inputs if at)]
    is_fresh = any(x.shaped.signature.fresh and x.slots[0] == last.slots[0] for x in parts)
    folded = shaped_signature(
        matmul_with(operation.tf32, operation.autotune, *(step.does for step in steps)),
        (dtype,) * (len(inputs) + 1),
        tuple(each.position is None for each in inputs),
        shaped.shape,
        (dtype,) * len(arrays),
        [(*each.shaped.strides[at], 0)[: len(shaped.shape)] for each, at in arrays],
        shaped.output if is_fresh else None,
        shaped.signature.reduced,
    )
    return NumberedInstruction(
        folded,
        tuple(each.slots[at] for each, at in arrays),
        tuple(each.offsets[at] for each, at in arrays),
        tuple(instructions[number].scalars[0] for number, at in inputs if at is None),
        tuple(source for each in parts for source in each.sources),
    )
