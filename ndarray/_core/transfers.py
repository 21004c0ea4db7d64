"""Copies between the host and a device, and the conversion of operands to arrays."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.callers import asking_routine
from ndarray._base.counters import counters, permit, side_effects
from ndarray._base.events import emit
from ndarray._base.layout import Ints, Layout, axis_order, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.devices import backend_for
from ndarray._core.dispatch import functions, methods
from ndarray._ir.instructions import Backend, Storage
from ndarray._ir.listeners import expose, listeners, refuse_followed
from ndarray.errors import DeviceError, DTypeError

BLOCK_BYTES = 1 << 16  # read at once for a loop over elements
MAX_CONSTANT_BYTES = 4096
_UNPACKERS = {np.dtype(code): struct.Struct(code).unpack for code in "?bBhHiIqQfd"}
_READERS = "array.py", "printing.py", "transfers.py"  # they read only when they are asked to
_constants: Cache[tuple[Any, ...], NDArray] = Cache(64)


def upload(values: np.ndarray, backend: Backend, order: str = "K") -> NDArray:
    """A copy on the device of a host array whose dtype is supported."""
    like = Layout(values.shape, values.strides, values.dtype)
    axes = axis_order(order, values.ndim, like)
    if like.is_record:
        return methods["upload_records"](values, backend, dense(values.shape, values.dtype, axes))
    result = new_array(backend, dense(values.shape, values.dtype, axes))
    if values.size:
        backend.upload(result._storage, np.asarray(values.transpose(axes), order="C"))
    counters.uploads += 1
    side_effects[0] += 1
    emit("transfer", direction="upload", nbytes=values.nbytes, device=backend.name)
    return result


def upload_constant(values: np.ndarray, backend: Backend) -> NDArray:
    """As `upload`, for an array that is only read and never reaches a user. Small ones are kept."""
    permit("transfers", f"a NumPy array of shape {values.shape} is copied to the device")
    if values.nbytes > MAX_CONSTANT_BYTES or not backend.is_accelerator or backend.capture():
        return upload(values, backend)
    key = backend, values.dtype, values.shape, values.tobytes()
    found = _constants.get(key)
    if found is None:
        found = _constants.keep(key, upload(values, backend, "C"))
    return found


def constant_in(storage: Storage) -> NDArray | None:
    """The kept array that has this storage."""
    return next((each for each in list(_constants.values()) if each._storage is storage), None)


def download(array: NDArray) -> np.ndarray:
    """A copy on the host, in the same memory order."""
    if listeners:
        refuse_followed(array._storage, "a copy to the host or to another device")
    return peek(array)


def peek(array: NDArray) -> np.ndarray:
    """As `download`, for values that are only shown, and so need no gradient."""
    layout, storage = array._layout, array._storage
    if listeners:
        expose(storage)
    if layout.is_record:
        return methods["download_records"](array)
    if layout.size == 1:
        return np.ndarray(layout.shape, layout.dtype, _element(array)).copy()
    if not layout.size:
        return _copied(storage, array._offset, layout.shape, layout.dtype)
    if not layout.is_dense(axes := axis_order("K", len(layout.shape), layout)):
        return peek(functions["copy"](array))
    shape = tuple([layout.shape[axis] for axis in axes])
    values = _copied(storage, array._offset, shape, layout.dtype)
    return values if list(axes) == sorted(axes) else values.transpose(np.argsort(axes))


def _copied(storage: Storage, offset: int, shape: Ints, dtype: dtypes.DType) -> np.ndarray:
    backend = storage.backend
    values = (
        np.empty(shape, dtype) if 0 in shape else backend.download(storage, offset, shape, dtype)
    )
    _note_download(backend, values.nbytes)
    return values


def _note_download(backend: Backend, nbytes: int) -> None:
    counters.downloads += 1
    side_effects[0] += 1
    emit("transfer", direction="download", nbytes=nbytes, device=backend.name)


def item(array: NDArray) -> Any:
    """The only element, as a Python scalar."""
    if listeners:
        if name := asking_routine(_READERS):
            refuse_followed(array._known_storage, f"a number that {name} reads on the host")
        expose(array._known_storage)
    if array._known_layout.is_record:
        return peek(array).item()
    dtype, found = array._known_layout.dtype, _element(array)
    unpack = _UNPACKERS.get(dtype)
    return np.frombuffer(found, dtype).item() if unpack is None else unpack(found)[0]


def _element(array: NDArray) -> bytes:
    """One element. The second to be read from an unchanged storage brings its neighbours along."""
    storage, offset, nbytes = array._known_storage, array._offset, array._known_layout.nbytes
    backend = storage.backend
    # `x[i]` is a copy that has yet to be made, so it is read where it comes from.
    source = backend.source_of(storage) if storage.buffer is None else None
    if source is not None:
        storage, offset = source[0], source[1] + offset
    writes, start = storage.writes, offset - offset % BLOCK_BYTES
    block = storage.recall(start)
    if block is None or not backend.is_settled():
        found = backend.read(storage, offset, nbytes)
        _note_download(backend, nbytes)
        if block is None:
            storage.remember(start, found if nbytes == storage.nbytes else b"", writes)
        return found
    if not block:
        length = min(BLOCK_BYTES, storage.nbytes - start)
        block = _copied(storage, start, (length,), dtypes.UINT8).tobytes()
        storage.remember(start, block, writes)
    side_effects[0] += 1
    return block[offset - start : offset - start + nbytes]


def pass_on_value(source: Storage, offset: int, copy: Storage) -> None:
    """If the host knows the element that has just been copied, it knows the copy."""
    within = offset % BLOCK_BYTES
    if block := source.recall(offset - within):
        copy.remember(0, block[within : within + copy.nbytes], copy.writes)


methods.update(download=download, item=item)


def common_backend(operands: Iterable[Any]) -> Backend:
    """The back end of the arrays among `operands`, or the current one if there are none."""
    found = None
    for operand in operands:
        if type(operand) is NDArray:
            array = operand
            backend = array._known_storage.backend
            if found is not None and backend is not found:
                raise DeviceError(
                    f"the operands are on different devices, {found.name} and {backend.name}; "
                    "move one with to_device"
                )
            found = backend
    return backend_for(None) if found is None else found


def as_operand(
    value: Any, backend: Backend | None = None, dtype: dtypes.DType | None = None
) -> NDArray:
    """`value` as an array. Host data is copied now, if the setting `transfers` allows it."""
    if type(value) is NDArray:
        return value
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise DTypeError("a masked array would lose its mask; use numpy.ma, or pass its filled()")
    if isinstance(value, np.ndarray) and value.ndim:
        permit("transfers", f"a NumPy array of shape {value.shape} is copied to the device")
    return functions["asarray"](value, dtype, device=backend and backend.name)


def as_mask(where: Any, backend: Backend) -> NDArray:
    """A `where` argument. As in NumPy, an array must hold booleans, but a list need not."""
    mask = as_operand(where, backend, None if isinstance(where, np.ndarray) else dtypes.BOOL)
    dtypes.require_cast(mask.dtype, dtypes.BOOL, "safe", "`where`")
    return mask


def as_operands(values: Iterable[Any]) -> list[NDArray]:
    """Each of `values` as an array, all on one device."""
    values = list(values)
    backend = common_backend(values)
    return [as_operand(value, backend) for value in values]
