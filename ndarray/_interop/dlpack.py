"""DLPack in both directions.

A deleter written as a ctypes callback crashes at exit, and when an exception is in flight. So NumPy
builds and consumes every capsule, believing it to hold unsigned integers on the host, and only the
device and the type code are rewritten here. NumPy never reads the memory.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import Ints, array_at, dense, extent, layout_of, overlaps_itself
from ndarray._core.array import READ_ONLY, NDArray, new_array
from ndarray._core.devices import Device, backend_for, devices
from ndarray._core.dispatch import functions, method, routine
from ndarray._core.transfers import download, upload
from ndarray._ir.instructions import Backend, Storage
from ndarray._ir.listeners import bypass
from ndarray.errors import DTypeError, ExchangeError

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
COPIED = 2  # among the flags of a versioned capsule
_CODES = {
    "i": 0,
    "u": 1,
    "f": 2,
    "bfloat16": 4,
    "c": 5,
    "b": 6,
    "float8_e4m3fn": 10,
    "float8_e5m2": 12,
}


class Tensor(ctypes.Structure):
    """The head of DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


class Versioned(ctypes.Structure):
    """The head of DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


def _python_api(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_named, _contents = (
    _python_api("PyCapsule_IsValid", ctypes.c_int),
    _python_api("PyCapsule_GetPointer", ctypes.c_void_p),
)


def _open(capsule: Any) -> tuple[Tensor, Versioned | None]:
    if _is_named(capsule, b"dltensor"):
        return Tensor.from_address(_contents(capsule, b"dltensor")), None
    if not _is_named(capsule, b"dltensor_versioned"):
        raise ExchangeError("this is no DLPack capsule, or it has been consumed already")
    versioned = Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
    if versioned.version[0] != 1:
        raise ExchangeError(f"DLPack {versioned.version[0]} is not supported, only version 1")
    return versioned.tensor, versioned


def _disguise(dtype: dtypes.DType) -> dtypes.DType:
    return dtype if dtype.itemsize == 16 else np.dtype(f"u{dtype.itemsize}")


class Loan:
    """Marks a storage as shared, and keeps its array alive, until the consumer lets go."""

    def __init__(self, array: NDArray, ordering: object) -> None:
        storage = array._storage
        if storage.leases is None:
            storage.leases = []
        storage.leases.append(None)
        self._leases, self._ordering, self._array = storage.leases, ordering, array

    def __del__(self) -> None:
        del self._ordering  # first, as this waits for the consumer's stream
        self._leases.pop()


def shared_with_numpy(array: NDArray, stream: int | None) -> np.ndarray:
    """A NumPy array of unsigned integers at the same address, to which the memory is lent."""
    storage, is_read_only = array._storage, bool(array._flags & READ_ONLY)
    bypass([storage], "an export to another library")
    loan = Loan(array, storage.backend.lend(storage, stream))
    pointer = storage.allocate().pointer + array._offset
    strides = tuple(s if n > 1 else abs(s) for s, n in zip(array.strides, array.shape, strict=True))
    return array_at(pointer, array.shape, strides, _disguise(array.dtype).str, loan, is_read_only)


@method("__dlpack__")
def _export(
    self: NDArray,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    own = self.__dlpack_device__()
    device = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if device not in (own, (CPU, 0)):
        raise ExchangeError(
            f"an array on {self.device} cannot be exported to the DLPack device {device}"
        )
    # PyTorch aborts on negative strides, and an unversioned capsule cannot say read-only.
    is_backwards = any(s < 0 and n > 1 for s, n in zip(self.strides, self.shape, strict=True))
    must_copy = (
        device != own or is_backwards or (self._flags & READ_ONLY and (max_version or (0,))[0] < 1)
    )
    if must_copy and copy is False:
        raise ExchangeError(
            "another device, negative strides or read-only memory need a copy, and copy is False"
        )
    if device != own:
        host = download(self).view(_disguise(self.dtype))
    else:
        host = shared_with_numpy(functions["copy"](self) if copy or must_copy else self, stream)
    capsule = host.__dlpack__(max_version=max_version)
    tensor, versioned = _open(capsule)
    tensor.device_type, tensor.device_id = device
    tensor.code = _CODES.get(dtypes.name(self.dtype), _CODES[dtypes.kind(self.dtype)])
    if versioned and (copy or must_copy):
        versioned.flags |= COPIED
    return capsule


@routine
def from_dlpack(
    x: Any, /, *, device: str | Device | None = None, copy: bool | None = None
) -> NDArray:
    """An array on the memory of `x`, which has `__dlpack__`; or a copy, if asked or needed.

    With a `device`, memory of any kind is taken if its owner can copy it to the host.
    """
    if type(x) is not NDArray:
        x, is_repaired = _import(x, None if device is None else Device(device), copy is not False)
        if is_repaired and copy is False:
            raise ExchangeError("misaligned memory needs a copy, and copy is False")
    if copy is False and device is not None and Device(device) != x.device:
        raise ExchangeError(f"moving from {x.device} to {device} needs a copy, and copy is False")
    return functions["asarray"](x, device=device, copy=copy)


def _capsule_of(producer: Any, **options: Any) -> Any:
    """One from before version 1 of DLPack takes only a stream."""
    try:
        return producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return producer.__dlpack__(**({"stream": options["stream"]} if "stream" in options else {}))


def _import(producer: Any, device: Device | None, may_copy: bool) -> tuple[NDArray, bool]:
    """The array where the producer has or puts it, and whether we had to copy it."""
    if not hasattr(producer, "__dlpack__"):
        raise AttributeError(f"{type(producer).__name__} has no __dlpack__; use asarray")
    kind, ordinal = map(int, producer.__dlpack_device__())
    options: dict[str, Any] = {} if may_copy else {"copy": False}
    is_on_gpu = kind in (CUDA, CUDA_MANAGED)
    is_reachable = f"cuda:{ordinal}" in devices() if is_on_gpu else kind in (CPU, CUDA_HOST)
    if device is not None and not is_reachable:
        is_on_gpu, options["dl_device"] = False, (CPU, 0)
    elif is_on_gpu:
        options["stream"] = 1
    elif not is_reachable:
        raise ExchangeError(
            f"memory on the DLPack device type {kind} cannot be shared; pass a device to copy it"
        )
    backend = backend_for(f"cuda:{ordinal}" if is_on_gpu else "cpu")
    capsule = _capsule_of(producer, **options)
    if not is_reachable and _open(capsule)[0].device_type != CPU:
        raise ExchangeError(f"{type(producer).__name__} did not copy its memory to the host")
    owner, dtype, is_read_only = _consume(capsule)

    shape, pointer = owner.shape, owner.__array_interface__["data"][0]
    if not owner.size:
        return new_array(backend, dense(shape, dtype)), False
    if pointer % dtype.itemsize:
        if is_on_gpu:
            raise ExchangeError(f"the address {pointer:#x} is misaligned for {dtype}")
        return upload(owner.view(dtype), backend), True
    return borrowed(backend, pointer, shape, owner.strides, dtype, owner, is_read_only), False


def borrowed(
    backend: Backend,
    pointer: int,
    shape: Ints,
    strides: Ints,
    dtype: dtypes.DType,
    owner: object,
    is_read_only: bool,
) -> NDArray:
    """An array on the memory of `owner`, which is not empty."""
    low, high = extent(shape, strides, dtype)
    start = (pointer + low) & ~15
    layout = layout_of(shape, strides, dtype)
    array = new_array(backend, layout, READ_ONLY * (is_read_only or overlaps_itself(layout)))
    storage = array._known_storage = Storage(backend, pointer + high - start).pin()
    storage.buffer, storage.leases = backend.borrow(start, owner), [None]
    array._offset = pointer - start
    return array


def _consume(capsule: Any) -> tuple[np.ndarray, dtypes.DType, bool]:
    """A NumPy array that owns the capsule's tensor; the true dtype; whether it is read-only."""
    tensor, versioned = _open(capsule)
    names = {code: name for name, code in _CODES.items()}
    try:
        name = names[tensor.code]
        dtype = dtypes.as_dtype(name if name in dtypes.EXTENDED else f"{name}{tensor.bits // 8}")
    except (KeyError, DTypeError):
        dtype = None
    if dtype is None or tensor.lanes != 1 or tensor.bits != 8 * dtype.itemsize:
        raise ExchangeError(
            f"unsupported DLPack type: code {tensor.code}, {tensor.bits} bits, {tensor.lanes} lanes"
        )
    true = tensor.device_type, tensor.device_id, tensor.code
    tensor.device_type, tensor.device_id, tensor.code = CPU, 0, _CODES[_disguise(dtype).kind]
    try:
        owner = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    finally:
        tensor.device_type, tensor.device_id, tensor.code = true
    return owner, dtype, bool(versioned and versioned.flags & 1)
