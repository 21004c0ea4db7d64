"""Checks of device data that need no wait."""

from __future__ import annotations

import numpy as np

from ndarray._base.dtypes import BOOL, UINT64
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import apply, fault_for
from ndarray._ir.operations import Operation
from ndarray._ir.typing_rules import Typed
from ndarray.errors import Error


def _check(is_valid: np.ndarray, fault: object) -> np.ndarray:
    if not is_valid.all():
        raise ValueError
    return is_valid


CHECK = Operation("check", Typed(_check, 2, lambda *_: (BOOL, UINT64, BOOL)), can_fail=True)


def require_later(is_valid: NDArray, message: str, error: type[Error], what: str) -> NDArray:
    """Unless `is_valid` holds throughout, raise at the next read, naming `what`.

    It returns the same values. A thread that reads what was made from those gets the error too.
    """
    return apply(CHECK, (is_valid, fault_for(is_valid._storage.backend, error, message, what)))
