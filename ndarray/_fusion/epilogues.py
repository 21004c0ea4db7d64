"""Rewrites a tape so that a matrix product takes in the steps that follow it.

The most that one can take is `activation(alpha * product + beta * c + bias)`, or else the backward
pass of a GELU. What only the values of scalars decide, such as whether a `maximum` is a ReLU, is
left to the back end at each launch.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndarray._base import dtypes
from ndarray._base.layout import Ints
from ndarray._fusion.groups import is_product
from ndarray._fusion.structure import Numbered, Outline, live_lines
from ndarray._ir.activations import GELU_TANH, RELU
from ndarray._ir.instructions import form_of
from ndarray._ir.operations import UFUNCS, Matmul, Sequel, matmul_with

# By dtype, the roles that are quicker in a product than after it; docs/performance.md has figures.
LINEAR = {"alpha", "beta", "c"}
SIMPLE = LINEAR | {"bias", "floor", "relu"}
HALF = SIMPLE | {"gelu", "aux"}
PAYING = {"float16": HALF, "bfloat16": HALF, "float32": SIMPLE, "float64": LINEAR}
MULTIPLY, SUMS = UFUNCS["multiply"], (UFUNCS["add"], UFUNCS["subtract"])
ACTIVATIONS = {UFUNCS["maximum"]: "floor", RELU.forward: "relu", GELU_TANH.forward: "gelu"}


class Input(NamedTuple):
    """An array of a line, by its position among the views, or the line's only scalar if None."""

    line: int
    position: int | None


class Step(NamedTuple):
    """A sequel, the lines that it stands for (the last has its result), and its other inputs."""

    sequel: Sequel
    lines: Ints
    inputs: tuple[Input, ...]


class Fold(NamedTuple):
    product: int
    steps: list[Step]


class Folds(NamedTuple):
    """Only the `live` lines may stay, as a dead write comes alive if a read moves past it."""

    live: list[int]
    folds: list[Fold]


def find_folds(outline: Outline) -> Folds | None:
    """The products that can take in some steps, or None."""
    if not any(map(is_product, outline.lines)):
        return None
    finder = _Finder(outline)
    folds = list(finder.folds())
    return Folds(finder.live, folds) if folds else None


class _Finder:
    def __init__(self, outline: Outline) -> None:
        self.outline, self.lines, self.slots = outline, outline.lines, outline.slots
        self.live, self.taken = live_lines(outline), set[int]()
        self.users: dict[int, list[int]] = defaultdict(list)  # the lines, by slot
        self.writers: dict[int, list[int]] = defaultdict(list)
        for number in self.live:
            views = self.lines[number].views
            self.writers[self.slots[views[0]]].append(number)
            for slot in {self.slots[view] for view in views}:
                self.users[slot].append(number)

    def folds(self) -> Iterator[Fold]:
        for number in self.live:
            operation = self.lines[number].signature.operation
            if isinstance(operation, Matmul) and not operation.epilogue:
                steps: list[Step] = []
                while step := self.next_step(number, steps):
                    steps.append(step)
                while steps and not self.can_wait(number, steps):
                    steps.pop()
                if steps:
                    self.taken.update(line for step in steps for line in step.lines)
                    yield Fold(number, steps)

    def sole_reader(self, number: int) -> int | None:
        """The line that alone can see this one's result, and reads it once, as it was written."""
        view = self.lines[number].views[0]
        slot = self.slots[view]
        users = self.users[slot]
        later = bisect.bisect_right(users, number)
        if later == len(users) or users[later] in self.taken:
            return None
        output, *inputs = self.lines[users[later]].views
        is_last = self.outline.dead[slot] and later + 1 == len(users) and self.slots[output] != slot
        is_once = [each for each in inputs if self.slots[each] == slot] == [view]
        return users[later] if is_once and (output == view or is_last) else None

    def is_plain(self, number: int, product: int) -> bool:
        """Whether a line works element by element over the product's result, in its dtype."""
        mine, theirs = self.lines[number].signature, self.lines[product].signature
        types = {*mine.dtypes, *mine.inputs, mine.result}
        return types == {theirs.result} and not mine.reduced and mine.rank == theirs.rank - 1

    def next_step(self, product: int, steps: list[Step]) -> Step | None:
        previous = steps[-1].lines[-1] if steps else product
        number, roles = self.sole_reader(previous), {step.sequel.role for step in steps}
        if (
            number is None
            or roles & {*ACTIVATIONS.values(), "aux"}
            or not self.is_plain(number, product)
        ):
            return None
        signature, _, views, scalars = self.lines[number]
        operation, position = signature.operation, views.index(self.lines[previous].views[0], 1)
        if len(signature.axes[position]) < signature.rank:
            return None
        is_second = position == 2 or signature.is_scalar[0]
        step = Step(
            Sequel(operation, "", is_second), (number,), (Input(number, None),) * len(scalars)
        )
        if operation is MULTIPLY and scalars and not roles:
            role = "alpha"
        elif operation in ACTIVATIONS and len(views) == 2:
            role = ACTIVATIONS[operation]
        elif operation is GELU_TANH.backward and is_second and roles <= {"alpha"}:
            role, step = "aux" * signature.is_whole, step._replace(inputs=(Input(number, 1),))
        elif operation in SUMS and not scalars:
            role, step = self.addend(step._replace(inputs=(Input(number, 3 - position),)), product)
            is_subtracted = operation is SUMS[1] and (role == "bias" or "bias" in roles)
            if is_subtracted or roles & ({"bias"} if role == "bias" else {"c", "beta"}):
                return None
        else:
            return None
        pays = role in PAYING.get(dtypes.name(signature.result), ())
        return step._replace(sequel=step.sequel._replace(role=role)) if pays else None

    def addend(self, step: Step, product: int) -> tuple[str, Step]:
        """The role of what a sum adds to the product, and the step, with its scaling if any."""
        ((number, position),) = step.inputs
        assert position
        signature, _, views, _ = self.lines[number]
        if len(signature.axes[position]) < signature.rank:
            return "bias" * (signature.axes[position] == (signature.rank - 1,)), step
        slot = self.slots[views[position]]
        earlier = [line for line in self.writers[slot] if line < number]
        if not earlier or self.sole_reader(earlier[-1]) != number or earlier[-1] in self.taken:
            return "c", step
        source, _, _, scalars = line = self.lines[maker := earlier[-1]]
        if (
            source.operation is MULTIPLY
            and scalars
            and source.is_whole
            and self.is_plain(maker, product)
        ):
            inputs = Input(maker, 1), Input(maker, None)
            return "beta", step._replace(lines=(maker, number), inputs=inputs)
        # A temporary would have to be stored for the product's sake, unless it is one itself.
        return "c" * is_product(line), step

    def can_wait(self, product: int, steps: list[Step]) -> bool:
        """Whether all of it can run in the place of the last step."""
        own = {product, *(line for step in steps for line in step.lines)}
        output = self.lines[max(own)].views[0]
        reads = [("", Input(product, 1)), ("", Input(product, 2))]
        reads += [(step.sequel.role, each) for step in steps for each in step.inputs]
        for role, (line, position) in reads:
            if position:
                view = self.lines[line].views[position]
                slot = self.slots[view]
                if any(line < at < max(own) and at not in own for at in self.writers[slot]):
                    return False
                if slot == self.slots[output] and (view != output or role not in ("c", "beta")):
                    return False
        return True


def fold(instructions: Sequence[Numbered], found: Folds) -> list[Numbered]:
    """The instructions with each fold made one."""
    rewritten = {line: instructions[line] for line in found.live}
    for product, steps in found.folds:
        lines = [product, *(line for step in steps for line in step.lines)]
        for line in lines[:-1]:
            del rewritten[line]
        rewritten[lines[-1]] = _folded(instructions, lines, steps)
    return list(rewritten.values())


def _folded(instructions: Sequence[Numbered], lines: list[int], steps: list[Step]) -> Numbered:
    form, last = instructions[lines[0]][0], instructions[lines[-1]]
    operation, dtype = form.signature.operation, form.signature.result
    assert isinstance(operation, Matmul)
    inputs = [Input(lines[0], 1), Input(lines[0], 2), *(x for step in steps for x in step.inputs)]
    arrays = [(last, 0), *((instructions[line], at) for line, at in inputs if at)]
    own = (instructions[line] for line in lines)
    is_fresh = any(each[0].signature.fresh and each[1][0] == last[1][0] for each in own)
    folded = form_of(
        matmul_with(operation.tf32, operation.autotune, *(step.sequel for step in steps)),
        (dtype,) * (len(inputs) + 1),
        tuple(each.position is None for each in inputs),
        form.shape,
        (dtype,) * len(arrays),
        [(*each[0].strides[at], 0)[: len(form.shape)] for each, at in arrays],
        form.output if is_fresh else None,
        form.signature.reduced,
    )
    slots, offsets = zip(*((each[1][at], each[2][at]) for each, at in arrays), strict=True)
    scalars = tuple(instructions[line][3][0] for line, at in inputs if at is None)
    return folded, slots, offsets, scalars
