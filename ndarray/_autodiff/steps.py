"""An instruction's step of the backward pass: it takes the cotangents of what it wrote, clears
them, and adds to those of its inputs."""

from __future__ import annotations

from typing import Any, NamedTuple

from ndarray._autodiff.cotangents import Chosen, Cotangents, Part
from ndarray._autodiff.operands import Operand, Operands, operands_of
from ndarray._autodiff.rules import accumulates, rule_of
from ndarray._autodiff.rules.calling import Rule, Scaled, call, needs_of
from ndarray._autodiff.saved import Saved
from ndarray._autodiff.windows import Variable, Window, real_dtype
from ndarray._base import dtypes
from ndarray._base.callers import NOWHERE, callers_origin, described
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, Layout
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import converted
from ndarray._ir.epilogues import Matmul
from ndarray._ir.instructions import Instruction
from ndarray._ir.opaque import Opaque
from ndarray._numpy.shapes import broadcast_to
from ndarray.errors import UnsupportedError

NUMBERS = "numbers"  # the name under which `Operands.numbers` is saved


class Need(NamedTuple):
    """An operand whose values the rules ask for."""

    name: str
    position: int
    layout: Layout
    may_recompute: bool


class Output:
    """`rules` has one for each followed input on which it depends, or the reason for none.

    `layout` is None if numbers choose its elements. It is all of a storage of `whole_bytes`.
    """

    __slots__ = ("dtype", "layout", "name", "position", "rules", "whole_bytes")

    def __init__(self, name: str, operand: Operand, rules: dict[str, Rule | str]) -> None:
        self.name, self.position, self.rules, part = name, operand.position, rules, operand.part
        self.dtype: Any = real_dtype(part.dtype)
        self.layout, self.whole_bytes = None, -1
        if isinstance(part, Window):
            self.layout = part.layout
            self.whole_bytes = part.layout.nbytes if part.fills(part.layout.nbytes) else -1


class StepSignature:
    """What the steps of all instructions share that have one shaped signature and the same
    operands followed. Some values are needed from `before` the instruction, and some from `after`.
    """

    __slots__ = ("accumulates", "after", "before", "lacks_rule", "outputs", "shaped")

    def __init__(self, instruction: Instruction, variables: list[Variable | None]) -> None:
        self.shaped, signature = instruction.shaped, instruction.shaped.signature
        operands = operands_of(self.shaped, instruction.scalars, instruction.offsets)
        inputs, outputs = operands.inputs, operands.outputs
        followed = [n for n, x in inputs.items() if variables[x.position] and _is_inexact(x)]
        self.outputs, rules = [], list[Rule | str]()
        for name, output in outputs.items():
            sources = followed if _is_inexact(output) else []
            found = {x: rule_of(signature, operands.options, name, x) for x in sources}
            own = {x: rule for x, rule in found.items() if rule}
            self.outputs.append(Output(name, output, own))
            rules += own.values()
        names = {name for rule in rules if callable(rule) for name in needs_of(rule)}
        self.lacks_rule = not all(map(callable, rules))
        self.accumulates = accumulates(signature.operation)
        # A product or an opaque operation has its arrays in memory anyway, so they are kept.
        may_recompute = not isinstance(signature.operation, Matmul | Opaque)
        self.before = _needs(inputs, names.difference(outputs), may_recompute)
        self.after = _needs(outputs, names, may_recompute)
        if operands.numbers:
            self.before += _needs({NUMBERS: operands.numbers}, {NUMBERS}, False)


def _is_inexact(operand: Operand) -> bool:
    return real_dtype(operand.dtype) is not None and real_dtype(operand.part.dtype) is not None


def _needs(operands: dict[str, Operand], names: set[str], may_recompute: bool) -> list[Need]:
    return [
        Need(name, position, part.layout, may_recompute)
        for name, (position, part, _) in operands.items()
        if name in names and isinstance(part, Window)
    ]


class Target:
    """The variable that an output wrote. If it `is_first`, nothing earlier did.

    It `hides` what it overwrites, if that may depend on an argument.
    """

    __slots__ = ("hides", "is_first", "variable")

    def __init__(self, variable: Variable, is_first: bool, hides: bool) -> None:
        self.variable, self.is_first, self.hides = variable, is_first, hides

    def take(self, cotangents: Cotangents, part: Part) -> Scaled | None:
        if self.variable not in cotangents:
            return None
        found = cotangents[self.variable].read(part)
        if self.is_first:
            del cotangents[self.variable]
        return found


class Step:
    """`variables` has each storage's from before the instruction, and `targets` each output's."""

    __slots__ = ("_origin", "offsets", "saved", "scalars", "signature", "targets", "variables")

    def __init__(
        self, signature: StepSignature, instruction: Instruction, variables: list[Any]
    ) -> None:
        self.signature, self.variables = signature, variables
        self.scalars, self.offsets = instruction.scalars, instruction.offsets
        self.targets: list[Target | None] = []
        self.saved: dict[str, Saved] = {}
        self._origin = callers_origin() if signature.lacks_rule else NOWHERE

    def __call__(self, cotangents: Cotangents) -> None:
        shaped, numbers = self.signature.shaped, self.saved.get(NUMBERS)
        operands = operands_of(shaped, self.scalars, self.offsets, numbers)
        terms: list[tuple[Variable, Part, Scaled]] = []
        for output, target in zip(self.signature.outputs, self.targets, strict=True):
            _, part, dtype = operands.outputs[output.name]
            if target is None or (g := target.take(cotangents, part)) is None:
                continue
            g = g if g.array.dtype == dtype else Scaled(converted(g.product(), dtype))
            own = None  # for an update in place, the input's cotangent replaces the output's
            for name, rule in output.rules.items():
                position, source, _ = operands.inputs[name]
                if (term := self._pulled(rule, g, source, operands)) is None:
                    continue
                is_same = self.variables[position] is target.variable and type(part) is Window
                if target.hides and own is None and is_same and source == part:
                    own = term
                else:
                    terms.append((self.variables[position], source, term))
            if target.hides and (own is None or own.array is not g.array or own.factor != g.factor):
                cotangents[target.variable].write(part, 0 if own is None else own.product())
        for variable, source, term in terms:
            cotangents[variable].add(source, term)

    def _load(self, name: str, part: Part, operands: Operands) -> Any:
        """A rule may ask for a saved array, an option, or the `layout` of its own input."""
        if name in self.saved:
            operand = operands.outputs.get(name) or operands.inputs[name]
            return cast(self.saved[name].load(), operand.dtype)
        return part[0] if name == "layout" else operands.options.get(name)

    def _pulled(self, rule: Rule | str, g: Scaled, part: Part, operands: Operands) -> Scaled | None:
        if isinstance(rule, str):
            raise UnsupportedError(
                f"{self.signature.shaped.signature.operation.name}, at {described(self._origin)}, "
                f"has no gradient: {rule}; use stop_gradient for a constant, or custom_vjp for a "
                "rule"
            )
        term = call(rule, g, lambda name: self._load(name, part, operands))
        if term is None:
            return None
        own, shape = part if isinstance(part, Chosen) else part.layout, operands.shape
        if term.array.dtype == own.dtype and (shape or term.array.shape) == own.shape:
            return term
        value = term.product()
        value = value if shape is None else broadcast_to(value, shape)
        return Scaled(fitted(value, own.shape, own.dtype))


def cast(x: NDArray, dtype: DType) -> NDArray:
    return x if x.dtype == dtype else converted(x, dtype)


def fitted(value: NDArray, shape: Ints, dtype: DType) -> NDArray:
    """A cotangent as `dtype`, summed over the axes along which `shape` was broadcast."""
    extra = value.ndim - len(shape)
    axes = [
        n for n, length in enumerate(value.shape) if n < extra or shape[n - extra] == 1 != length
    ]
    if axes:
        value = value.sum(tuple(axes), dtypes.widened(value.dtype), keepdims=True)
        value = value.reshape(value.shape[extra:]) if extra > 0 else value
    return cast(value, dtype)
