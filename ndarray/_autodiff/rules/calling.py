"""How a rule is called. Its parameters name what it needs, and only that is saved.

A rule with the parameter `g`, the cotangent of an output, gives that of an input. Any other gives
the slope of an elementwise operation. A complex cotangent is the derivative by the real part plus
`1j` times that by the imaginary part, so that a view of either part needs no rule.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base.layout import dense
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import binary, filled
from ndarray._ir.operations import Operation
from ndarray._ir.typing_rules import Typed

Rule = Callable[..., Any]
# For each input in turn: its rule, None if the result is level in it, or the reason for no rule.
Row = tuple[Rule | str | None, ...]

CHAIN = Operation(
    "chain",
    Typed(
        lambda g, slope: np.where(g == 0, g, g * slope),
        2,
        lambda kinds, *_: np.multiply.resolve_dtypes((*kinds, None)),
    ),
    cost=2,
    header="elementwise/chain",
)


def chain(g: NDArray, slope: Any) -> NDArray:
    """`g * slope`, but zero where `g` is, whatever the slope. So what is unused spreads no NaN."""
    if type(slope) is not NDArray and math.isfinite(abs(slope)):
        return g if slope == 1 else g * slope
    return binary(CHAIN, g, slope)


@functools.cache
def needs_of(rule: Rule) -> tuple[str, ...]:
    return tuple(inspect.signature(rule).parameters)


def call(rule: Rule, g: NDArray, load: Callable[[str], Any]) -> NDArray | None:
    """The cotangent of an input. A slope gets the instruction's scalars as arrays."""
    needs = needs_of(rule)
    values = [g if name == "g" else load(name) for name in needs]
    if "g" in needs:
        return rule(*values)
    return chain(g, rule(*[beside(g, x) for x in values]).conjugate())


def beside(g: NDArray, x: Any) -> NDArray:
    """An array or a NumPy scalar, as an array on the device of `g`."""
    return x if type(x) is NDArray else filled(g._storage.backend, dense((), x.dtype), x)
