"""Scans."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._ir.operations import ASSOCIATIVE, Operation


def scan(
    source: np.ndarray, heads: np.ndarray | None, target: np.ndarray, operation: Operation
) -> None:
    """Accumulate along the middle of three axes, in the dtype of `target`, afresh at each head."""
    ufunc: Any = operation.reference
    wide = dtypes.widened(target.dtype) if operation in ASSOCIATIVE else target.dtype
    values = dtypes.host_cast(dtypes.host_cast(source, target.dtype), wide).copy()
    starts = [] if heads is None else np.flatnonzero(heads).tolist()
    for start, stop in pairwise([0, *starts, source.shape[1]]):
        if stop - start > 1:
            values[:, start:stop] = ufunc.accumulate(values[:, start:stop], 1, wide.type)
    target[...] = dtypes.host_cast(values, target.dtype)
