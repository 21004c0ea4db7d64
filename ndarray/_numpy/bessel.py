"""NumPy's one special function. Unlike those of `ndarray.special`, it needs no SciPy on `cpu`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.recording.elementwise import apply
from ndarray._core.transfers import as_operand
from ndarray._ir.operations import Operation
from ndarray._ir.typing_rules import Typed
from ndarray.errors import DTypeError

_REFERENCE = Typed(
    lambda x: np.i0(x.astype(dtypes.FLOAT64)), 1, lambda kinds, *_: [np.dtype(kinds[0])] * 2
)
_I0 = Operation("i0", _REFERENCE, cost=48, header="elementwise/special")


@routine
def i0(x: Any) -> NDArray:
    """The modified Bessel function of the first kind, of order 0."""
    x = as_operand(x)
    if x.dtype.kind == "c":
        raise DTypeError(f"i0 takes only real numbers, not {x.dtype}")
    result = apply(_I0, (x if dtypes.kind(x.dtype) == "f" else x.astype(dtypes.FLOAT64),))
    result._flags = 0  # NumPy gives a 0-d array, not a scalar
    return result
