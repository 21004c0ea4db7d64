"""The table of primitives. An elementwise one is a row here and a function in kernels/."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._ir.typing_rules import Typed


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Operation:
    """One primitive.

    `name` is also that of its device function or reduction state. `reference` is NumPy's version:
    it runs on the `cpu` device and, if it is a ufunc, decides the types. `cost` is a rough count
    of device instructions. Narrow floats are widened for the operation unless it `takes_narrow`.
    One that `can_fail` on the device takes a `Fault` as its last input, and its reference raises
    ValueError. The first input of one that `is_indirect` is a whole storage, of which it may
    read any element; if it `scatters`, that storage is its output too.
    `header` names the file in kernels/ that has its device function, unless its `source` does.
    `number` stands for it in a `Table`.
    """

    name: str
    reference: Callable[..., Any]
    cost: int = 1
    takes_narrow: bool = False
    can_fail: bool = False
    is_indirect: bool = False
    header: str = "elementwise/real"
    scatters: bool = False
    source: str = ""
    number: int = dataclasses.field(default_factory=itertools.count().__next__, init=False)

    @property
    def addresses(self) -> int:
        """How many of its first inputs are whole storages."""
        return int(self.is_indirect)

    @property
    def has_effect(self) -> bool:
        """Whether it must run even if nothing uses its value."""
        return self.scatters or self.can_fail

    def __repr__(self) -> str:
        return self.name


_COSTS = {
    1: """absolute add bitwise_and bitwise_or bitwise_xor ceil conjugate copysign deg2rad equal
          fabs floor greater greater_equal invert isfinite isinf isnan less less_equal logical_and
          logical_not logical_or logical_xor multiply negative not_equal positive rad2deg rint
          signbit square subtract trunc""",
    2: "bitwise_count fmax fmin heaviside left_shift maximum minimum right_shift sign",
    8: "divide exp exp2 ldexp nextafter reciprocal spacing sqrt",
    24: """arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh expm1 floor_divide
           fmod hypot log log10 log1p log2 remainder sin sinh tan tanh""",
    48: "float_power gcd lcm logaddexp logaddexp2 power",
}

UFUNCS = {
    name: Operation(name, getattr(np, name), cost, takes_narrow=name in ("nextafter", "spacing"))
    for cost, names in _COSTS.items()
    for name in names.split()
}
# These may combine in any order, up to rounding.
ASSOCIATIVE = frozenset(
    UFUNCS[name]
    for name in """add bitwise_and bitwise_or bitwise_xor fmax fmin gcd hypot logaddexp logaddexp2
                   logical_and logical_or logical_xor maximum minimum multiply""".split()
)

EXPONENT = Operation("exponent", lambda x: np.frexp(x)[1], cost=8)  # typed as its input
COPY = Operation("copy", lambda x: x, cost=0, takes_narrow=True)
WHERE = Operation("where", np.where, takes_narrow=True)
COMPONENTS = Operation("real_part", np.real, cost=0), Operation("imaginary_part", np.imag, cost=0)
CHECKED_POWER = Operation("checked_power", lambda x, y, _: np.power(x, y), cost=48, can_fail=True)


def _for_rules(name: str, function: Callable[..., Any], like: np.ufunc, cost: int) -> Operation:
    typed = Typed(function, 2, lambda kinds, *_: like.resolve_dtypes((*kinds, None)))
    return Operation(name, typed, cost, header="elementwise/chain")


CHAIN = _for_rules("chain", lambda g, slope: np.where(g == 0, g, g * slope), np.multiply, cost=2)
QUOTIENT = _for_rules("quotient", np.divide, np.divide, cost=6)

OUTSIDE = -1  # the number of a slice that is not there


def _locate(number: Any, index: Any, length: Any, wrap: Any, step: Any) -> Any:
    index = np.where(index < 0, index + wrap, index)
    return np.where((number >= 0) & (index >= 0) & (index < length), number + index * step, OUTSIDE)


def _checked_locate(number: Any, index: Any, length: Any, wrap: Any, step: Any, _: Any) -> Any:
    if (outside := index[(index < -wrap) | (index >= length)]).size:
        raise ValueError(outside[0])
    return _locate(number, index, length, wrap, step)


def _gather(memory: Any, within: Any, number: Any, start: Any, unit: Any) -> Any:
    found = memory[np.where(number < 0, 0, start + within + number * unit)]
    return np.where(number < 0, np.zeros((), memory.dtype), found)


def _scatter(update: Callable[..., None]) -> Callable[..., None]:
    def reference(memory: Any, within: Any, number: Any, value: Any, start: Any, unit: Any) -> None:
        at, value, chosen = np.broadcast_arrays(start + within + number * unit, value, number >= 0)
        update(memory, at[chosen], value[chosen])

    return reference


def _search(memory: Any, value: Any, start: Any, stride: Any, length: Any, right: Any) -> Any:
    wide = np.promote_types(memory.dtype, np.float32) if memory.dtype.kind in "fV" else memory.dtype
    ordered = memory[start + stride * np.arange(length)].astype(wide, copy=False)
    return ordered.searchsorted(value.astype(wide, copy=False), "right" if right else "left")


def _roll(memory: Any, index: Any, place: Any, shift: Any, step: Any, wrapped: Any) -> Any:
    return memory[index + np.where(place < shift, wrapped, step)]


def _inside(index: Any, start: Any, length: Any) -> Any:
    return (index >= start) & (index < start + length)


def _load_if(memory: Any, index: Any, is_wanted: Any, start: Any) -> Any:
    return _gather(memory, index, np.where(is_wanted, 0, OUTSIDE), start, 0)


# kernels/elementwise/indirect.cuh says what these do.
_indirect = functools.partial(
    Operation, takes_narrow=True, is_indirect=True, header="elementwise/indirect"
)
LOCATE = Operation("locate", _locate, cost=4, header="elementwise/indirect")
CHECKED_LOCATE = Operation(
    "checked_locate", _checked_locate, 4, can_fail=True, header="elementwise/indirect"
)
ROLLED = _indirect("rolled", _roll, cost=6)
INSIDE = Operation("inside", _inside, cost=2, header="elementwise/indirect")
LOAD_IF = _indirect("load_if", _load_if, cost=2)
ALIGNED_LOAD_IF = _indirect("load_if", _load_if, cost=2)  # its start suits packs
GATHER = _indirect("gather", _gather, cost=6)
SEARCH = _indirect("search", _search, cost=100)
SCATTER = _indirect("scatter", _scatter(operator.setitem), cost=6, scatters=True)
ATOMICS = {
    name: _indirect(f"scatter_{name}", _scatter(getattr(np, name).at), cost=6, scatters=True)
    for name in ("add", "maximum", "minimum")
}


def _flat_position(search: Callable[..., Any]) -> Callable[..., Any]:
    def reference(x: np.ndarray, positions: object, axis: tuple[int, ...]) -> Any:
        last = np.moveaxis(x, axis, range(-len(axis), 0))
        return search(last.reshape(*last.shape[: -len(axis)], -1), axis=-1)

    return reference


def _deviation(x: np.ndarray, axis: tuple[int, ...]) -> Any:
    return np.square(x - x.mean(axis, keepdims=True)).sum(axis)


SUM = Operation("Sum", lambda x, axis: np.add.reduce(x, axis, x.dtype))
PROD = Operation("Prod", lambda x, axis: np.multiply.reduce(x, axis, x.dtype))
MAX = Operation("Max", np.maximum.reduce, cost=2)
MIN = Operation("Min", np.minimum.reduce, cost=2)
ARGMAX = Operation("ArgMax", _flat_position(np.argmax), cost=8)
ARGMIN = Operation("ArgMin", _flat_position(np.argmin), cost=8)
DEVIATION = Operation("Deviation", _deviation, cost=8)

# The elementwise step of each reduction that has one. A sum starts from 0, so it is never -0.0.
FOLDS = {
    SUM: Operation("sum_of", lambda x, y: x + y + x.dtype.type(0)),
    PROD: UFUNCS["multiply"],
    MAX: UFUNCS["maximum"],
    MIN: UFUNCS["minimum"],
}
