"""Typing rules for elementwise operations that are not ufuncs of NumPy's."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from ndarray._base.dtypes import DType, Kind


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Typed:
    """An operation's `reference`: a function on the host, which acts as a ufunc would.

    `rule` takes the operands' kinds, the result's dtype if one was asked for, and the casting
    rule. It gives the dtypes of the inputs and then that of the result.
    """

    function: Callable[..., Any]
    nin: int
    rule: Callable[[Sequence[Kind], DType | None, str], Sequence[DType]]
    nout = 1
    identity = None

    def __call__(self, *inputs: Any) -> Any:
        return self.function(*inputs)

    def resolve_dtypes(
        self, kinds: Sequence[Any], *, casting: str, signature: Sequence[DType | None] = (None,)
    ) -> Sequence[DType]:
        return self.rule(kinds[: self.nin], signature[-1], casting)
