"""An instruction's step of the backward pass: it takes the cotangents of what it wrote, clears
them, and adds to those of its inputs."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from ndarray._autodiff.cotangents import Chosen, Cotangents, Part, Variable
from ndarray._autodiff.rules.calling import Rule, Scaled, call
from ndarray._autodiff.saved import Saved
from ndarray._autodiff.windows import Window
from ndarray._base import dtypes
from ndarray._base.callers import Origin, described
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import converted
from ndarray._numpy.shapes import broadcast_to
from ndarray.errors import UnsupportedError


class Source(NamedTuple):
    """An input that depends on an argument. In place of a rule it may have the reason for none."""

    variable: Variable
    part: Part
    rule: Rule | str


class Target(NamedTuple):
    """An output. If it `is_first`, nothing earlier wrote its variable.

    It `hides` what it overwrites, if that may depend on an argument.
    """

    variable: Variable
    part: Part
    is_first: bool = True
    hides: bool = False

    def take(self, cotangents: Cotangents) -> Scaled | None:
        if self.variable not in cotangents:
            return None
        found = cotangents[self.variable].read(self.part)
        if self.is_first:
            del cotangents[self.variable]
        return found


class Link(NamedTuple):
    """An output, the dtype in which it was computed, and the inputs on which it depends."""

    target: Target
    dtype: DType
    sources: list[Source]


@dataclasses.dataclass(slots=True)
class Step:
    """`values` has what the rules ask for, by name: options, or a saved array and its dtype."""

    name: str
    origin: Origin
    links: list[Link]
    values: dict[str, Any]
    shape: Ints | None

    def __call__(self, cotangents: Cotangents) -> None:
        terms: list[tuple[Source, Scaled]] = []
        for target, dtype, sources in self.links:
            if (g := target.take(cotangents)) is None:
                continue
            g = g if g.array.dtype == dtype else Scaled(converted(g.product(), dtype))
            found = [(each, term) for each in sources if (term := self._pulled(each, g))]
            if target.hides:
                # For an update in place, the input's cotangent takes the place of the output's.
                place = next((n for n, (x, _) in enumerate(found) if _is_same(x, target)), None)
                own = None if place is None else found.pop(place)[1]
                if own is None or own.array is not g.array or own.factor != g.factor:
                    value = 0 if own is None else own.product()
                    cotangents[target.variable].write(target.part, value)
            terms += found
        for source, term in terms:
            cotangents[source.variable].add(source.part, term)

    def _load(self, name: str, part: Part) -> Any:
        """A rule may also ask for the `layout` of its own input."""
        found = part[0] if name == "layout" else self.values.get(name)
        return cast(found.saved.load(), found.dtype) if type(found) is Value else found

    def _pulled(self, source: Source, g: Scaled) -> Scaled | None:
        _, part, rule = source
        if isinstance(rule, str):
            raise UnsupportedError(
                f"{self.name}, at {described(self.origin)}, has no gradient: {rule}; "
                "use stop_gradient for a constant, or custom_vjp for a rule"
            )
        term = call(rule, g, lambda name: self._load(name, part))
        if term is None:
            return None
        own = part if isinstance(part, Chosen) else part.layout
        if term.array.dtype == own.dtype and (self.shape or term.array.shape) == own.shape:
            return term
        value = term.product()
        value = value if self.shape is None else broadcast_to(value, self.shape)
        return Scaled(fitted(value, own.shape, own.dtype))


class Value(NamedTuple):
    """A saved array, and the dtype in which the operation had it."""

    saved: Saved
    dtype: DType


def _is_same(source: Source, target: Target) -> bool:
    is_window = isinstance(source.part, Window)
    return is_window and source.variable is target.variable and source.part == target.part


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
