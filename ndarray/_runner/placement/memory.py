"""Memory that moves between the host and the device, and the views that move with it."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import intrinsics
from ndarray._base.dtypes import STANDARD, UINT8, as_dtype, is_numeric_record
from ndarray._base.layout import dense, layout_of
from ndarray._core.array import READ_ONLY, SCALAR, NDArray, view_of
from ndarray._core.devices import backend_for
from ndarray._core.indexing import select
from ndarray._core.transfers import download, upload
from ndarray._ir.instructions import Token

DTYPES = _DTYPES = frozenset(map(np.dtype, "?bhilqBHILQefdFD"))
lock = threading.RLock()  # held while memory moves, and while an operation on it is recorded
_NDARRAY, _INTEGER, _FLOAT = np.ndarray, np.integer, np.dtype(float)
SCALARS = _SCALARS = frozenset((bool, int, float, complex, *(each.type for each in DTYPES)))
_TYPES = {np.dtype(name): np.dtype(name).type for name in STANDARD}
_FEW = 1024  # elements; an assignment of no more is not worth weighing
_kind: Any = None
_get_item: Any = None
_set_item: Any = None


class Memory:
    """The elements of an array and of all its views. They are current on one side, or on both.

    `host` is the NumPy array that owns them there, and `device` any array over them on the GPU.
    Memory that `is_fixed` never leaves the host. Memory that `is_held` is known to ndarray's own
    arrays, so its copy on the host is never taken for current.
    `balance` and `inertia` are the policy's.
    """

    __slots__ = (
        "balance",
        "device",
        "host",
        "inertia",
        "is_fixed",
        "is_held",
        "known_bytes",
        "on_device",
        "on_host",
        "token",
    )
    balance: float
    device: Any
    host: Any
    inertia: float
    is_fixed: bool
    is_held: bool
    known_bytes: float
    on_device: bool
    on_host: bool
    token: object

    def is_pinned(self) -> bool:
        """Whether a NumPy array that is not ours views it. Each of ours holds the token too."""
        if self.host is None or self.is_held:
            return False
        return intrinsics.references(self.host) > intrinsics.references(self.token)

    def nbytes(self) -> float:
        if self.known_bytes < 0:
            array = self.device
            whole = self.host if array is None else array._masked or array._known_storage
            self.known_bytes = whole.nbytes
        return self.known_bytes

    def move_to_device(self, is_written: bool = False) -> bool:
        """Whether the copy may stay there. If it is pinned it may not, and cannot be written."""
        self.on_device = True  # from now on, other threads wait for the lock before they write
        try:
            may_stay, flat = not self.is_pinned(), self.host.ravel("K")
            is_dense = flat.base is self.host and self.host.flags.owndata
            flat = flat.view(UINT8) if is_numeric_record(flat.dtype) else flat
            self.is_fixed |= not is_dense or flat.dtype not in _DTYPES
            if self.is_fixed or (is_written and not may_stay):
                raise NotImplementedError
            self.device = upload(flat.view(as_dtype(flat.dtype)), backend_for(None))
        finally:
            self.on_device = self.device is not None
        return may_stay

    def move_to_host(self) -> None:
        whole, nbytes = self.device, self.device._storage.nbytes
        if whole._offset or whole._layout.nbytes != nbytes or not whole._layout.c_contiguous:
            whole = view_of(whole, dense((nbytes,), UINT8), -whole._offset)
        values = download(whole)
        if self.host is None:
            self.host = values if values.base is None else values.copy()
        else:  # its views must stay, and the script may have made it read-only
            ctypes.memmove(self.host.ctypes.data, values.ctypes.data, nbytes)
        self.on_host = not self.is_held

    def hold(self) -> bool:
        """Keep it on the device for good, unless others see it on the host."""
        with lock:
            if not self.on_device and not self.is_fixed and not self.is_pinned():
                with contextlib.suppress(NotImplementedError):
                    self.move_to_device()
            if self.on_device:
                self.is_held, self.on_host = True, False
        return self.is_held

    def leave_device(self) -> None:
        """For when the host is written. Memory that is held gets those writes instead."""
        with lock:
            if not self.is_held:
                if not self.on_host:
                    self.move_to_host()
                self.device, self.on_device = None, False
            elif self.host.size:
                flat = upload(self.host.ravel("K"), self.device._storage.backend)
                view_of(self.device, flat._layout, -self.device._offset)[...] = flat


def _new_memory(host: Any, device: Any) -> Memory:
    memory = Memory.__new__(Memory)
    memory.host, memory.on_host, memory.token = host, host is not None, Token.__new__(Token)
    memory.device, memory.on_device = device, device is not None
    memory.is_fixed = memory.is_held = False
    memory.balance, memory.inertia, memory.known_bytes = 0.0, 1.0, -1.0
    return memory


class View:
    """What a script's array holds: its memory, and a view of it on either side, made on demand.

    Nobody else has the view on the host, unless that is the memory's own array.
    """

    __slots__ = "__weakref__", "_base", "_device", "_host", "_is_record", "_memory", "_token"
    _base: View | None
    _device: Any
    _host: Any
    _is_record: bool
    _memory: Memory
    _token: object

    def __getitem__(self, key: Any) -> Any:
        if self._is_record:
            return _of_records(self, key)
        if not is_basic(key):
            return _get_item(self, key)
        if self._memory.on_host:
            result = host_view(self)[key]
            if type(result) is not _NDARRAY:
                return result
            if not self._memory.on_device:
                return _new_view(self._memory, result, None, self)
        return _sliced_on_device(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._is_record and type(key) is str:
            self[key][...] = value
        elif not _assigned(self, key, value):
            _set_item(self, key, value)

    def __len__(self) -> int:
        return len(either_view(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return either_view(self).shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        if self._host is None:
            self._device = self._device[...]  # the memory's own array keeps its shape
            self._device.shape = shape
        else:
            self._host.shape, self._device = shape, None

    @property
    def dtype(self) -> Any:
        return either_view(self).dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        values = lend(self).view()
        values.dtype = dtype
        self._host, self._device, self._is_record = values, None, values.dtype not in _DTYPES

    @property
    def ndim(self) -> int:
        return either_view(self).ndim

    @property
    def size(self) -> int:
        return either_view(self).size


def register(kind: type, get_item: Callable[..., Any], set_item: Callable[..., Any]) -> None:
    """Give the class of a script's arrays, and what indexes them where the policy has a say."""
    global _kind, _get_item, _set_item
    _kind, _get_item, _set_item = kind, get_item, set_item
    intrinsics.offer_buffer(kind)


def all_memories() -> list[Memory]:
    return [each._memory for each in gc.get_objects() if type(each) is _kind]


def _new_view(memory: Memory, host: Any, device: Any, parent: View | None) -> View:
    view = intrinsics.instance(View, _kind)
    view._memory, view._host, view._device = memory, host, device
    view._is_record = False
    view._token = None if host is None else memory.token
    view._base = parent if parent is None or parent._base is None else parent._base
    return view


def is_basic(key: Any) -> bool:
    if type(key) is not tuple:
        return _is_basic_item(key)
    for item in key:  # noqa: SIM110 (a generator is slow when compiled)
        if not _is_basic_item(item):
            return False
    return True


def _is_basic_item(item: Any) -> bool:
    if type(item) is int or type(item) is slice or item is None or item is Ellipsis:
        return True
    return isinstance(item, _INTEGER)


def _assigned(view: View, key: Any, value: Any) -> bool:
    """Assign a scalar or a few elements, if all are on the host alone."""
    owner = view._memory.host  # this pins it, so that no other thread moves it meanwhile
    if owner is None or view._memory.on_device or not is_basic(key):
        return False
    if isinstance(value, View):
        source = value
        if source._memory.on_device or intrinsics.size_of(host_view(source)) > _FEW:
            return False
        value = source._host
    elif type(value) not in _SCALARS:
        return False
    host_view(view)[key] = value
    return True


def _of_records(view: View, key: Any) -> Any:
    """Records move as bytes, and their fields are arrays like any other. The rest is NumPy's."""
    if type(key) is str or type(key) is slice:
        return from_host(view._host[key], [view])
    return _get_item(view, key)


def _sliced_on_device(view: View, key: Any) -> Any:
    try:
        array = device_view(view)
        found = select(array._layout, key)
    except (IndexError, TypeError, ValueError, NotImplementedError):
        found = None  # NumPy gets its turn, and raises its own error
    if found is None or found.is_element:
        return _get_item(view, key)
    return _new_view(view._memory, None, view_of(array, found.layout, found.offset), view)


def either_view(view: View) -> Any:
    """For its shape, strides and dtype. Its elements may be stale."""
    return view._device if view._host is None else view._host


def is_host_vector(value: Any) -> bool:
    if not isinstance(value, View):
        return False
    view = value
    return view._host is not None and intrinsics.rank_of(view._host) == 1


def shape_of(view: View) -> tuple[int, ...]:
    """Without waiting for a mask to be counted: such a selection passes for all of its source."""
    if view._host is not None:
        return view._host.shape
    array = view._device
    return array._known_layout.shape if array._masked is None else array._masked.values().shape


def strides_of(view: View) -> tuple[int, ...]:
    if view._host is not None:
        return view._host.strides
    array = view._device
    return array._known_layout.strides if array._masked is None else (8,)


def size_of(view: View) -> float:
    if view._host is not None:
        return intrinsics.size_of(view._host)
    array = view._device
    return array._known_layout.size if array._masked is None else array._masked.values().size


def host_view(view: View) -> Any:
    """Its current elements, which are downloaded if need be. Keep it no longer than the call."""
    memory = view._memory
    if not memory.on_host:
        with lock:
            if not memory.on_host:
                memory.move_to_host()
    if view._host is None:
        array, owner = view._device, memory.host
        is_whole = array is memory.device and view._base is None
        if is_whole and (owner.shape, owner.dtype) == (array.shape, array.dtype):
            values = owner
        else:
            values = _over(owner, array, array._offset)
        values.flags.writeable = values.flags.writeable and not array._flags & READ_ONLY
        view._token, view._host = memory.token, values
    return view._host


def lend(view: View) -> Any:
    """A NumPy array that anyone may keep. It pins the memory for as long as it lives."""
    values = host_view(view)
    return values if values is view._memory.host else values.view()


def device_view(view: View) -> NDArray:
    """Its memory must be current on the device."""
    whole, array = view._memory.device, view._device
    if whole is None:  # another thread has taken it home
        raise NotImplementedError
    if array is not None and array._known_storage is whole._known_storage:
        return array
    if array is not None:  # the memory has been away since
        layout, offset, flags = array._layout, array._offset, array._flags
    elif _is_aligned(values := view._host):
        layout = layout_of(values.shape, values.strides, as_dtype(values.dtype))
        offset, flags = _offset(values, view._memory.host), READ_ONLY * (not values.flags.writeable)
    else:
        raise NotImplementedError
    view._device = array = view_of(whole, layout, offset - whole._offset, flags)
    return array


def _is_aligned(values: Any) -> bool:
    """The device aligns a complex number as a whole. A field of packed records may be neither."""
    steps = values.ctypes.data, *values.strides
    return values.dtype in _DTYPES and math.gcd(*steps) % values.itemsize == 0


def _offset(values: Any, owner: Any) -> int:
    return values.ctypes.data - owner.ctypes.data if values.size and values is not owner else 0


def _over(owner: Any, like: Any, offset: int) -> Any:
    """A view whose base is `owner` itself."""
    start = offset if like.size else 0
    return _NDARRAY(like.shape, like.dtype, owner.ravel("K"), start, like.strides)


def from_numpy(values: Any, parent: View | None) -> View | None:
    """A short cut for an array that NumPy has just made: a new one, or a view of `parent`."""
    dtype = intrinsics.dtype_of(values)
    if dtype is not _FLOAT and dtype not in _DTYPES:
        return None
    if not intrinsics.has_base(values):
        return _new_view(_new_memory(values, None), values, None, None)
    if parent is not None and values.base is parent._memory.host:
        return _new_view(parent._memory, values, None, parent)
    return None


def from_host(values: Any, known: list[View]) -> Any:
    """A script's array for one of numbers or records. It may view one of `known`, or joins them."""
    if values.dtype in _DTYPES:
        return _adopted(values, known)
    if not is_numeric_record(values.dtype):
        return values
    view = _adopted(values, known)
    view._is_record = True
    return view


def _adopted(values: Any, known: list[View]) -> View:
    owner = values
    while intrinsics.has_base(values) and (base := getattr(owner, "base", None)) is not None:
        owner = base
    if type(owner) is not _NDARRAY:  # a buffer, a memory map or the like
        view = _new_view(_new_memory(values, None), values, None, None)
        view._memory.is_fixed = True
        known.append(view)
        return view
    if values is not owner and values.base is owner:
        values = values.view()
    elif values is not owner:  # as from `as_strided`, which keeps other views alive
        is_writeable, values = values.flags.writeable, _over(owner, values, _offset(values, owner))
        values.flags.writeable = is_writeable and values.flags.writeable
    for parent in known:
        if parent._memory.host is owner:
            return _new_view(parent._memory, values, None, parent)
    view = _new_view(_new_memory(owner, None), values, None, None)
    known.append(view)
    return view


def from_device(array: NDArray, known: list[View]) -> Any:
    """The same for an array on the device. A scalar is read."""
    if array._flags & SCALAR:
        return _TYPES[array._known_layout.dtype](array.item())
    if array._known_layout.dtype.names:
        raise NotImplementedError
    for parent in known:
        if parent._device is array:
            return parent
    for parent in known:
        whole = parent._memory.device
        if whole is not None and whole._known_storage is array._known_storage:
            return _new_view(parent._memory, None, array, parent)
    view = _new_view(_new_memory(None, array), None, array, None)
    known.append(view)
    return view
