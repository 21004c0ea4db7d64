"""The pickled form of an array. Stored pickles name `ndarray._pickled.restore`, so it stays here.

Version 1 holds the dtype's name, the shape, the axes from outermost to innermost, whether the array
stands in for a scalar, the device's name, and the elements' little-endian bytes in that axis order.
Version 2 is written only for records, and holds their dtype itself in the place of its name.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import axis_order
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.devices import backend_for, devices
from ndarray._core.dispatch import method
from ndarray._core.transfers import download, upload
from ndarray._formats import require_version
from ndarray._ir.records import as_dtype_or_record
from ndarray.errors import ArgumentError

VERSION = 2


@method("__reduce__")
def _reduce(self: NDArray) -> tuple[Any, ...]:
    axes = tuple(axis_order("K", self.ndim, self._layout))
    data = download(self).transpose(axes).tobytes()
    is_scalar, device = bool(self._flags & SCALAR), str(self.device)
    version, dtype = (2, self.dtype) if self.dtype.names else (1, dtypes.name(self.dtype))
    return restore, (version, dtype, self.shape, axes, is_scalar, device, data)


def restore(version: int, *fields: Any) -> NDArray:
    """The array, on the device that it came from if this machine has it, or on the current one."""
    require_version("array", version, VERSION)
    name, shape, axes, is_scalar, device, data = fields
    dtype = as_dtype_or_record(name)
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise ArgumentError(f"the pickle is damaged: {len(data)} bytes are not {shape} of {dtype}")
    values = np.frombuffer(data, dtype).reshape([shape[axis] for axis in axes])
    backend = backend_for(device if device == "cpu" or device in devices() else None)
    array = upload(values.transpose([axes.index(n) for n in range(len(axes))]), backend)
    array._flags = SCALAR if is_scalar else 0
    return array
