"""What every Dask scheduler asks of an object: its size, and a token for its contents."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from dask.base import normalize_token
from dask.sizeof import sizeof

from ndarray._base import dtypes
from ndarray._core.array import NDArray


def _size(x: NDArray) -> int:
    """A broadcast view counts each element once. Pending work is not launched."""
    lengths = [n if stride else min(n, 1) for n, stride in zip(x.shape, x.strides, strict=True)]
    return math.prod(lengths) * x.itemsize


def _token(x: NDArray) -> tuple[Any, ...]:
    """Dask hashes the elements on the host. The empty arrays that describe chunks need no copy."""
    values = (np.asarray(x) if x.ndim else x.to_numpy()).tobytes() if x.size else b""
    contents = normalize_token(np.frombuffer(values, np.uint8))
    return "NDArray", str(x.device), dtypes.name(x.dtype), x.shape, contents


sizeof.register(NDArray, _size)
normalize_token.register(NDArray, _token)
