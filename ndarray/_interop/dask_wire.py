"""Arrays as dask.distributed sends and spills them: a header, and one frame of host bytes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from distributed.protocol import dask_deserialize, dask_serialize

from ndarray._base import dtypes
from ndarray._base.layout import axis_order
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.devices import backend_for
from ndarray._core.dispatch import functions
from ndarray._core.transfers import download, upload
from ndarray.errors import ArgumentError


def _serialize(x: NDArray) -> tuple[dict[str, Any], list[memoryview]]:
    """The elements go in memory order, and those that a broadcast repeats go once."""
    held = x[(*(slice(None if stride else 1) for stride in x.strides), ...)]
    axes = tuple(axis_order("K", held.ndim, held._layout))
    header = {
        "dtype": dtypes.name(x.dtype),
        "shape": x.shape,
        "held": held.shape,
        "axes": axes,
        "is_scalar": bool(x._flags & SCALAR),
    }
    return header, [download(held).transpose(axes).reshape(-1).view(np.uint8).data]


def _deserialize(header: dict[str, Any], frames: list[Any]) -> NDArray:
    """The array, on the current device of the process that receives it."""
    dtype, held, axes = dtypes.as_dtype(header["dtype"]), header["held"], header["axes"]
    data = np.frombuffer(frames[0] if len(frames) == 1 else b"".join(frames), np.uint8)
    if data.size != math.prod(held) * dtype.itemsize:
        raise ArgumentError(f"the message is damaged: {data.size} bytes are not {held} of {dtype}")
    values = data.view(dtype).reshape([held[axis] for axis in axes])
    array = upload(values.transpose([axes.index(n) for n in range(len(axes))]), backend_for(None))
    array._flags = SCALAR if header["is_scalar"] else 0
    return (
        array
        if array.shape == tuple(header["shape"])
        else functions["broadcast_to"](array, header["shape"])
    )


dask_serialize.register(NDArray, _serialize)
dask_deserialize.register(NDArray, _deserialize)
