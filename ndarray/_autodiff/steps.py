"""An instruction's step of the backward pass: it takes the cotangents of what it wrote, clears
them, and adds to those of its inputs."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from ndarray._autodiff.cotangents import Chosen, Cotangents, Part, Variable
from ndarray._autodiff.listening import noted
from ndarray._autodiff.operands import Operand, Operands, operands_of
from ndarray._autodiff.rules import accumulates, rule_of
from ndarray._autodiff.rules.calling import Rule, Scaled, call, is_slope, needs_of
from ndarray._autodiff.saved import Saved, recipe_of
from ndarray._autodiff.windows import Window, real_dtype
from ndarray._base import dtypes
from ndarray._base.callers import Origin, callers_origin, described
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, overlap
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import converted
from ndarray._ir.epilogues import Matmul
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.listeners import Listener
from ndarray._ir.opaque import Opaque
from ndarray._numpy.shapes import broadcast_to
from ndarray.errors import UnsupportedError

MAX_WINDOWS = 16  # that a target tells apart; after more writes, any part may depend
NUMBERS = "numbers"  # the name under which `Operands.numbers` is saved


class Need(NamedTuple):
    """An operand whose values the rules ask for."""

    name: str
    position: int
    window: Window
    may_recompute: bool


class Target:
    """A variable after a write. `written` has the windows that depend on an argument, or is None
    if any part may.

    If the write `is_first`, nothing earlier wrote the variable. It `hides` what it overwrites, if
    that may depend on an argument.
    """

    __slots__ = ("hides", "is_first", "variable", "written")

    def __init__(
        self,
        variable: Variable,
        written: tuple[Window, ...] | None = None,
        is_first: bool = True,
        hides: bool = False,
    ) -> None:
        self.variable, self.written, self.is_first, self.hides = variable, written, is_first, hides

    def take(
        self, cotangents: Cotangents, part: Part, may_broadcast: bool = False
    ) -> Scaled | None:
        if self.variable not in cotangents:
            return None
        found = cotangents[self.variable].read(part, may_broadcast)
        if self.is_first:
            del cotangents[self.variable]
        return found


class Link(NamedTuple):
    """An output, and for each input on which it depends a rule, or the reason for none."""

    name: str
    target: Target
    rules: dict[str, Rule | str]


class Step:
    """It holds no arrays, so histories that have gone the same way so far share it.

    `sources` has each storage's target from before the instruction, and `targets` each output's
    from after it. It `depends` if what it writes does on an argument. The rules need some values
    from `before` it, and some from `after`. It has an `origin` if a rule is missing.
    """

    def __init__(
        self, instruction: Instruction, scalars: tuple[Any, ...], sources: list[Any]
    ) -> None:
        self._shaped, self._offsets = instruction.shaped, instruction.offsets
        self._scalars, self._sources, self.recipe = scalars, tuple(sources), recipe_of(instruction)
        signature = self._shaped.signature
        for source, dtype in zip(sources, signature.dtypes, strict=True):
            if source is not None and dtype is not source.variable.dtype:
                require_dtype(source.variable, dtype)
        inputs, outputs, options, _, numbers = operands_of(self._shaped, scalars, self._offsets)
        followed = [n for n, x in inputs.items() if sources[x.position] and _is_inexact(x)]
        links, names = [], set[str]()
        latest: dict[Storage, Target | None] = {}  # two outputs may share a storage
        adds = accumulates(signature.operation)
        self.origin: Origin | None = None
        for name, output in outputs.items():
            rules = {}
            for each in followed if _is_inexact(output) else ():
                if (rule := rule_of(signature, options, name, each)) is not None:
                    rules[each] = rule
                    names.update(needs_of(rule) if callable(rule) else ())
                    self.origin = self.origin if callable(rule) else callers_origin()
            storage = instruction.storage(output.position)
            old = latest.get(storage, sources[output.position])
            latest[storage] = target = _written(storage, output.part, old, bool(rules), adds)
            if target is not None and (rules or target.hides):
                links.append(Link(name, target, rules))
        self._backend, self._nbytes = instruction.storage(0).backend, instruction.storage(0).nbytes
        is_special = isinstance(signature.operation, Opaque) or signature.operation.can_fail
        self._is_plain = not is_special and self.origin is None
        self._links, self.has_links = tuple(links), bool(links)
        self.targets = tuple([latest[each] for each in instruction.outputs])
        self.depends = any(each.rules for each in links)
        # A product or an opaque operation has its arrays in memory anyway, so they are kept.
        may_recompute = not isinstance(signature.operation, Matmul | Opaque)
        self.before = _needs(inputs, names.difference(outputs), may_recompute)
        self.after = _needs(outputs, names, may_recompute)
        if numbers and links:
            self.before += _needs({NUMBERS: numbers}, {NUMBERS}, False)

    def is_for(self, instruction: Instruction, history: Listener) -> bool:
        """Whether this is its step, if they follow the same one. It may say no when in doubt."""
        output = instruction.storage(0)
        if instruction.shaped is not self._shaped or not self._is_plain:
            return False
        if output.backend is not self._backend or output.nbytes != self._nbytes:
            return False
        for position in range(instruction.count):
            if noted(instruction.storage(position), history) is not self._sources[position]:
                return False
            offset = self._offsets[position]
            if instruction.offset(position) != offset:
                return False
        return instruction.scalars is self._scalars or instruction.scalars == self._scalars

    def __call__(self, cotangents: Cotangents, saved: dict[str, Saved] | None = None) -> None:
        saved = saved or {}
        operands = operands_of(self._shaped, self._scalars, self._offsets, saved.get(NUMBERS))
        terms: list[tuple[Variable, Part, Scaled]] = []
        for output, target, rules in self._links:
            _, part, dtype = operands.outputs[output]
            if (g := target.take(cotangents, part, all(map(is_slope, rules.values())))) is None:
                continue
            g = g if g.array.dtype == dtype else Scaled(converted(g.product(), dtype))
            own = None  # for an update in place, the input's cotangent replaces the output's
            for name, rule in rules.items():
                position, source, _ = operands.inputs[name]
                if (term := _pulled(self._usable(rule), g, source, operands, saved)) is None:
                    continue
                variable = self._sources[position].variable
                is_same = variable is target.variable and type(part) is Window and source == part
                if target.hides and is_same and own is None:
                    own = term
                else:
                    terms.append((variable, source, term))
            if target.hides and (own is None or own.array is not g.array or own.factor != g.factor):
                cotangents[target.variable].write(part, 0 if own is None else own.product())
        for variable, source, term in terms:
            cotangents[variable].add(source, term)

    def _usable(self, rule: Rule | str) -> Rule:
        if isinstance(rule, str):
            assert self.origin
            raise UnsupportedError(
                f"{self._shaped.signature.operation.name}, at {described(self.origin)}, has no "
                f"gradient: {rule}; use stop_gradient for a constant, or custom_vjp for a rule"
            )
        return rule


class SavingStep(NamedTuple):
    """A step with the values that one history saved for it."""

    step: Step
    saved: dict[str, Saved]

    def __call__(self, cotangents: Cotangents) -> None:
        self.step(cotangents, self.saved)


def _is_inexact(operand: Operand) -> bool:
    return real_dtype(operand.dtype) is not None and real_dtype(operand.part.dtype) is not None


def _needs(operands: dict[str, Operand], names: set[str], may_recompute: bool) -> tuple[Need, ...]:
    found = [(name, *operands[name][:2]) for name in operands if name in names]
    return tuple([Need(name, n, x, may_recompute) for name, n, x in found if isinstance(x, Window)])


def _written(
    storage: Storage, part: Part, old: Target | None, depends: bool, adds: bool
) -> Target | None:
    """A storage's target after a write, unless nothing in it depends on an argument."""
    window = part if isinstance(part, Window) else None
    is_whole = window is not None and window.fills(storage.nbytes)
    written: tuple[Window, ...] | None
    if old is None or is_whole:
        written = (window,) if window and not is_whole else None
        return Target(Variable(storage, part.dtype), written) if depends else None
    written = old.written
    hides = not adds and (written is None or window is None or _overlaps(window, written))
    if depends and written is not None:
        written = (*written, window) if window and len(written) < MAX_WINDOWS else None
    return Target(old.variable, written, False, hides)


@functools.lru_cache(1 << 10)
def _overlaps(window: Window, others: tuple[Window, ...]) -> bool:
    own, *rest = [(x.layout.shape, x.layout.strides, x.layout.dtype) for x in (window, *others)]
    return any(overlap(own, a, b.offset - window.offset) for a, b in zip(rest, others, strict=True))


def require_dtype(variable: Variable, dtype: Any) -> None:
    if real_dtype(dtype) is None or real_dtype(dtype) != variable.dtype:
        raise UnsupportedError(
            f"a gradient cannot pass through a view of {variable.dtype} as {dtype}; "
            "convert with astype, or use stop_gradient first"
        )


def _pulled(
    rule: Rule, g: Scaled, part: Part, operands: Operands, saved: dict[str, Saved]
) -> Scaled | None:
    """The cotangent of one input."""

    def load(name: str) -> Any:
        """A rule may ask for a saved array, an option, or the `layout` of its own input."""
        if name in saved:
            operand = operands.outputs.get(name) or operands.inputs[name]
            return cast(saved[name].load(), operand.dtype)
        return part[0] if name == "layout" else operands.options.get(name)

    if (term := call(rule, g, load)) is None:
        return None
    own, shape = part if isinstance(part, Chosen) else part.layout, operands.shape
    if term.array.dtype == own.dtype and (shape or term.array.shape) == own.shape:
        return term
    value = term.product()
    if shape == own.shape:  # cast while it is small, or it would be laid out in C order
        value = cast(value, own.dtype)
    value = value if shape is None else broadcast_to(value, shape)
    return Scaled(fitted(value, own.shape, own.dtype))


def cast(x: NDArray, dtype: DType) -> NDArray:
    return x if x.dtype == dtype else converted(x, dtype)


def fitted(value: NDArray, shape: Ints, dtype: DType) -> NDArray:
    """A cotangent as `dtype`, summed over the axes along which `shape` was broadcast."""
    if value.shape == shape:
        return cast(value, dtype)
    extra = value.ndim - len(shape)
    axes = [
        n for n, length in enumerate(value.shape) if n < extra or shape[n - extra] == 1 != length
    ]
    if axes:
        # Along an axis on which it is still, the sum is a multiple.
        kept = [slice(int(value.strides[n] == 0 and n in axes) or None) for n in range(value.ndim)]
        part = value[tuple(kept)] if value.size else value
        repeats = value.size // (part.size or 1)
        value = part.sum(tuple(axes), dtypes.widened(value.dtype), keepdims=True)
        value = value * repeats if repeats > 1 else value
        value = value.reshape(value.shape[extra:]) if extra > 0 else value
    return cast(value, dtype)
