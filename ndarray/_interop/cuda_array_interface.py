"""`__cuda_array_interface__`, version 3, in both directions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import dense
from ndarray._core.array import READ_ONLY, NDArray, new_array
from ndarray._core.devices import backend_for
from ndarray._core.dispatch import method
from ndarray._interop.dlpack import CUDA, borrowed
from ndarray._ir.listeners import bypass
from ndarray.cuda._availability import device_of
from ndarray.cuda._context import LEGACY_STREAM, CudaEvent
from ndarray.cuda._hooks import hooks_for
from ndarray.errors import ExchangeError


@method("__cuda_array_interface__")
def _export(self: NDArray) -> dict[str, Any]:
    """The consumer never says when it is done, so the memory counts as shared from now on."""
    storage = self._storage
    if storage.backend.dlpack_device[0] != CUDA or dtypes.name(self.dtype) in dtypes.EXTENDED:
        raise AttributeError(
            f"an array of {self.dtype} on {self.device} has no __cuda_array_interface__; use DLPack"
        )
    bypass([storage], "an export to another library")
    ordering = storage.backend.lend(storage, None)
    if storage.leases is None:
        storage.leases = []
    if not any(storage.leases):
        storage.leases.insert(0, ordering or "for life")
    pointer = storage.allocate().pointer + self._offset if self.size else 0
    return {
        "version": 3,
        "shape": self.shape,
        "typestr": self.dtype.str,
        "descr": self.dtype.descr,
        "data": (pointer, bool(self._flags & READ_ONLY)),
        "strides": None if self._layout.c_contiguous else self.strides,
        "stream": LEGACY_STREAM,
    }


@method("from_cuda_array_interface")
def _import(owner: object, interface: Any) -> NDArray:
    try:
        shape, (pointer, is_read_only) = tuple(map(int, interface["shape"])), interface["data"]
        dtype, stream = np.dtype(interface["typestr"]), interface.get("stream")
        strides = tuple(map(int, interface.get("strides") or dense(shape, dtype).strides))
    except (KeyError, TypeError, ValueError) as error:
        raise ExchangeError(f"the __cuda_array_interface__ is malformed: {error!r}") from None
    if len(strides) != len(shape) or min(shape, default=0) < 0 or stream == 0:
        raise ExchangeError(f"the __cuda_array_interface__ is malformed: {interface}")
    if interface.get("mask") is not None or not dtype.isnative:
        raise ExchangeError("masked or byte-swapped memory cannot be imported")
    dtype = dtypes.as_dtype(dtype)
    if 0 in shape:
        return new_array(backend_for(hooks_for(None).name), dense(shape, dtype))
    if any(each % dtype.itemsize for each in (pointer, *strides)):
        raise ExchangeError(f"the address {pointer:#x} or a stride is misaligned for {dtype}")
    ordinal = device_of(pointer)
    if ordinal is None:
        raise ExchangeError(f"the address {pointer:#x} is no GPU's")
    hooks = hooks_for(ordinal)
    if stream not in (None, LEGACY_STREAM):
        CudaEvent(hooks.context, stream=stream).hold_back(LEGACY_STREAM)
    return borrowed(backend_for(hooks.name), pointer, shape, strides, dtype, owner, is_read_only)
