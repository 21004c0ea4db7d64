"""How a rule is called. Its parameters name what it needs, and only that is saved.

A rule with the parameter `g`, the cotangent of an output, gives that of an input. One that only
moves elements takes it `unscaled`. Any other gives the slope of an elementwise operation.

A complex cotangent is the derivative by the real part plus `1j` times that by the imaginary part,
so that a view of either part needs no rule.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ndarray._autodiff.windows import array_over, layout_without_repeats
from ndarray._base import dtypes
from ndarray._base.layout import dense
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import binary, filled
from ndarray._ir.operations import CHAIN, QUOTIENT
from ndarray._numpy import ufuncs

MAX_FACTOR = 1e15  # so that it is far within the range of a float32

Rule = Callable[..., Any]
# For each input in turn: its rule, None if the result is level in it, or the reason for no rule.
Row = tuple[Rule | str | None, ...]


def chain(g: NDArray, slope: NDArray) -> NDArray:
    """`g * slope`, but zero where `g` is, whatever the slope. So what is unused spreads no NaN."""
    return binary(CHAIN, g, slope)


def quotient(x: NDArray | float, y: NDArray) -> NDArray:
    """`x / y` to within two ulps, which takes a GPU half the instructions in float32."""
    return binary(QUOTIENT, x, y) if type(y) is NDArray else x / y


class Scaled(NamedTuple):
    """An array times a constant. Thus a stencil's many multiples of a cotangent are not stored."""

    array: NDArray
    factor: float = 1.0

    def product(self) -> NDArray:
        array, factor = self
        if factor == 1:
            return array
        wide = ufuncs.multiply(array, factor, dtype=dtypes.widened(array.dtype))
        return wide.astype(array.dtype, copy=False)

    def plus(self, other: Scaled) -> Scaled:
        """A common factor stays pending, except in 16 bits, where the sum could overflow."""
        if self.factor == other.factor and self.array.itemsize > 2:
            return Scaled(self.array + other.array, self.factor)
        return Scaled(self.product() + other.product())


@functools.cache
def needs_of(rule: Rule) -> tuple[str, ...]:
    return tuple(inspect.signature(rule).parameters)


@functools.cache
def is_slope(rule: Rule | str) -> bool:
    return callable(rule) and not {"g", "unscaled"}.intersection(needs_of(rule))


def call(rule: Rule, g: Scaled, load: Callable[[str], Any]) -> Scaled | None:
    """The cotangent of an input.

    A slope that needs only scalars is found on the host. Any other gets its scalars as arrays.
    """
    values = {name: load(name) for name in needs_of(rule)}
    if "unscaled" in values:
        return Scaled(rule(**values | {"unscaled": g.array}), g.factor)
    if "g" in values:
        found = rule(**values | {"g": g.product()})
        return None if found is None else Scaled(found)
    # So the cotangent of a sum stays small, for as long as the slopes do.
    array = g.array
    if 0 in array.strides:
        layout = layout_without_repeats(array._layout)
        g = Scaled(array_over(array._storage, layout, array._offset), g.factor)
    if NDArray in map(type, values.values()):
        slope = rule(*[_beside(g.array, x) for x in values.values()])
    else:
        slope = _on_host(rule, *[x.item() for x in values.values()])
        if type(slope) is not complex and 1 / MAX_FACTOR < abs(slope * g.factor) < MAX_FACTOR:
            return Scaled(g.array, slope * g.factor)
        slope = filled(g.array._storage.backend, dense((), g.array.dtype), slope)
    return Scaled(chain(g.product(), slope.conj()))


def _on_host(rule: Rule, *scalars: complex) -> Any:
    """In double precision, and with NumPy's infinities in place of Python's exceptions."""
    if not scalars:
        return rule()
    with np.errstate(all="ignore"):
        return rule(*map(np.asarray, scalars)).item()


def _beside(g: NDArray, x: Any) -> NDArray:
    return x if type(x) is NDArray else filled(g._storage.backend, dense((), x.dtype), x)
