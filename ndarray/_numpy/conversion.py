"""Making arrays from existing data, and changing an array's dtype or memory order."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import Layout, axis_order, dense, layout_of
from ndarray._core.array import SCALAR, NDArray, view_of
from ndarray._core.devices import Device, backend_for
from ndarray._core.dispatch import functions, method, methods, routine
from ndarray._core.recording.elementwise import converted, filled
from ndarray._core.recording.tracing import traced
from ndarray._core.transfers import as_mask, as_operand, common_backend, download, upload
from ndarray._ir.records import alignment, as_dtype_or_record, padded
from ndarray._numpy.records import padding_of
from ndarray.errors import ArgumentError, DTypeError, ShapeError

DeviceLike = str | Device | None
_HOST_TYPES = (np.ndarray, np.generic, list, tuple, int, float, complex)
_REQUIREMENTS = {
    name: names[0]
    for names in (
        ("C", "C_CONTIGUOUS", "CONTIGUOUS"),
        ("F", "F_CONTIGUOUS", "FORTRAN"),
        ("A", "ALIGNED"),
        ("W", "WRITEABLE"),
        ("O", "OWNDATA"),
        ("E", "ENSUREARRAY"),
    )
    for name in names
}


def chosen_device(device: DeviceLike, like: Any) -> DeviceLike:
    """The device that a constructor's `device` and `like` ask for, or None for the current one."""
    return like.device if device is None and type(like) is NDArray else device


@routine
def asarray(
    obj: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: Any = None,
) -> NDArray:
    """`obj` as an array. Host data is always copied; another library's GPU array is not.

    `copy=True` always copies, and `copy=False` raises where a copy cannot be avoided.

    Unlike NumPy's, it copies a NumPy array on the `cpu` device too, unless `copy` is False.
    Strings, dates, objects and long doubles are refused.
    """
    dtype = None if dtype is None else as_dtype_or_record(dtype)
    device = device if like is None else chosen_device(device, like)
    if type(obj) is not NDArray:
        if not isinstance(obj, _HOST_TYPES) and (shared := _from_a_gpu(obj)) is not None:
            obj = shared
        elif copy is False and isinstance(obj, np.ndarray) and backend_for(device).name == "cpu":
            obj = functions["from_dlpack"](obj, copy=False)
        elif copy is False:
            raise ArgumentError(
                f"this {type(obj).__name__} cannot become an array on a device without a copy"
            )
        else:
            return _from_host(obj, dtype, order or "K", device)
    moves = device is not None and backend_for(device) is not obj._storage.backend
    dtype = obj.dtype if dtype is None else dtype
    if not (
        copy
        or moves
        or dtype != obj.dtype
        or not _has_order(obj, order)
        or (obj._flags & SCALAR and copy is None)
    ):
        return obj
    if copy is False:
        raise ArgumentError("the dtype, order or device asked for needs a copy, and copy is False")
    if moves:
        return upload(download(obj.astype(dtype, copy=False)), backend_for(device), order or "K")
    return converted(obj, dtype, order or "K")


def _from_a_gpu(obj: Any) -> NDArray | None:
    if hasattr(type(obj), "_as_ours"):  # an array of a script under the runner
        return found if type(found := obj._as_ours()) is NDArray else None
    if hasattr(obj, "__dlpack_device__") and obj.__dlpack_device__()[0] in (2, 13):
        return functions["from_dlpack"](obj)
    interface = getattr(obj, "__cuda_array_interface__", None)
    return None if interface is None else methods["from_cuda_array_interface"](obj, interface)


def _has_order(x: NDArray, order: str | None) -> bool:
    if order in (None, "K", "k", "A", "a"):
        return True
    return x._layout.is_dense(axis_order(order, x.ndim, x._layout))


def _from_host(obj: Any, dtype: dtypes.DType | None, order: str, device: DeviceLike) -> NDArray:
    if getattr(getattr(obj, "dtype", None) if dtype is None else dtype, "names", None):
        records = np.asarray(obj, as_dtype_or_record(obj.dtype) if dtype is None else dtype)
        return upload(records, backend_for(device), order)
    if isinstance(obj, list | tuple) and (inside := _arrays_in(obj)):
        backend = common_backend(inside)
        parts = [asarray(part, dtype, device=backend.name) for part in obj]
        return asarray(
            functions["stack"](parts), order="C" if order == "K" else order, device=device
        )
    if not isinstance(obj, _HOST_TYPES) and hasattr(type(obj), "__array__"):
        try:
            obj = obj.copy() if type(obj) is methods["flat"] else obj.__array__()  # it may be ours
        except TypeError:  # as from a tensor of bfloat16
            if not hasattr(obj, "__dlpack__"):
                raise
            obj, device = functions["from_dlpack"](obj), backend_for(device).name
        return asarray(obj, dtype, order, device=device, copy=True)
    values = dtypes.host_array(obj, dtype)
    if values.ndim == 0:  # the value travels with an instruction, and fuses
        return filled(backend_for(device), dense((), values.dtype), values[()])
    return upload(values, backend_for(device), order)


def _arrays_in(items: list[Any] | tuple[Any, ...]) -> list[NDArray]:
    kinds = set(map(type, items))
    if kinds.isdisjoint((NDArray, list, tuple)):
        return []
    nested = [each for item in items if type(item) in (list, tuple) for each in _arrays_in(item)]
    return nested + [item for item in items if type(item) is NDArray]


asanyarray = functions["asanyarray"] = asarray


@routine
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: DeviceLike = None,
    like: Any = None,
) -> NDArray:
    """As `asarray`, but a copy by default, and with at least `ndmin` axes."""
    result = asarray(object, dtype, order, device=device, copy=copy, like=like)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@routine
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> NDArray:
    """`a` in C order, with at least one axis."""
    return array(a, dtype, copy=None, order="C", ndmin=1, like=like)


@routine
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> NDArray:
    """`a` in Fortran order, with at least one axis."""
    return array(a, dtype, copy=None, order="F", ndmin=1, like=like)


def asarray_chkfinite(
    a: Any, dtype: Any = None, order: str | None = None, *, device: DeviceLike = None
) -> NDArray:
    """As `asarray`, but an infinity or a NaN is an error."""
    a = asarray(a, dtype, order, device=device)
    if dtypes.kind(a.dtype) in "fc":
        wide = a.astype(dtypes.widened(a.dtype), copy=False)
        finite = functions["isfinite"](wide).all()
        del wide  # so that it needs no memory
        if not finite:
            raise ArgumentError(f"the array of shape {a.shape} must not contain infs or NaNs")
    return a


@routine
def require(
    a: Any,
    dtype: Any = None,
    requirements: Any = None,
    *,
    like: Any = None,
    device: DeviceLike = None,
) -> NDArray:
    """`a`, or a copy if it lacks the dtype or one of the flags named in `requirements`."""
    names = [name.upper() for name in requirements or ()]
    if unknown := [name for name in names if name not in _REQUIREMENTS]:
        raise KeyError(f"unknown requirement {unknown[0]!r}; use {', '.join(_REQUIREMENTS)}")
    letters = {_REQUIREMENTS[name] for name in names}
    if {"C", "F"} <= letters:
        raise ArgumentError(f"an array cannot be required in both C and F order: {requirements}")
    order = next(iter(letters & {"C", "F"}), "A")
    a = asarray(a, dtype, order if order != "A" else None, device=device, like=like)
    return a if all(a.flags[letter] for letter in letters - {"E"}) else a.copy(order)


@routine
@traced
def copy(a: Any, order: str | None = "K", subok: bool = False) -> NDArray:
    """A new array with the same elements."""
    a = as_operand(a)
    return converted(a, a.dtype, order or "K")


@routine
@traced
def astype(x: NDArray, dtype: Any, /, *, copy: bool = True, device: DeviceLike = None) -> NDArray:
    """`x` cast to `dtype`."""
    return asarray(x, dtype, device=device, copy=copy or None)


@method("astype")
@traced
def _astype(
    self: NDArray,
    dtype: Any,
    order: str = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> NDArray:
    dtype = as_dtype_or_record(dtype)
    dtypes.require_cast(self.dtype, dtype, casting, "the array")
    if not copy and dtype == self.dtype and _has_order(self, order):
        return self
    if self._masked and order == "K":
        return methods["cast_masked"](self, dtype)
    result = converted(self, dtype, order)
    result._flags = self._flags & SCALAR
    return result


@method("view")
def _view(self: NDArray, dtype: Any = None) -> NDArray:
    dtype = self.dtype if dtype is None or dtype is NDArray else as_dtype_or_record(dtype)
    shape, strides, old, new = self.shape, self.strides, self.itemsize, dtype.itemsize
    if new != old:
        if (
            not shape
            or (shape[-1] > 1 and self.size and strides[-1] != old)
            or shape[-1] * old % new
        ):
            raise ShapeError(
                f"to view {self.dtype} as {dtype}, the last axis must be contiguous and hold whole "
                f"elements; the shape is {shape} and the strides are {strides}"
            )
        shape, strides = (*shape[:-1], shape[-1] * old // new), (*strides[:-1], new)
    return _reinterpreted(self, layout_of(shape, strides, dtype), 0)


def _reinterpreted(x: NDArray, layout: Layout, offset: int) -> NDArray:
    if layout.dtype != x.dtype and (padding_of(x) or (layout.is_record and padded(layout.dtype))):
        raise ArgumentError(
            f"{x.dtype} cannot be viewed as {layout.dtype}: packed records with misaligned fields "
            "are stored with padding; give the dtype align=True"
        )
    unit = alignment(layout.dtype)
    steps = [stride for stride, n in zip(layout.strides, layout.shape, strict=True) if n > 1]
    if x.size and layout.dtype != x.dtype and any(n % unit for n in (x._offset + offset, *steps)):
        raise ArgumentError(
            f"the elements of this view as {layout.dtype} would be misaligned; copy the array first"
        )
    return view_of(x, layout, offset)


@method("getfield")
def _getfield(self: NDArray, dtype: Any, offset: int = 0) -> NDArray:
    dtype, offset = dtypes.as_dtype(dtype), operator.index(offset)
    if not 0 <= offset <= self.itemsize - dtype.itemsize:
        raise ArgumentError(f"{self.dtype} has no room for {dtype} at byte {offset}")
    return _reinterpreted(self, layout_of(self.shape, self.strides, dtype), offset)


@method("setfield")
def _setfield(self: NDArray, value: Any, /, dtype: Any, offset: int = 0) -> None:
    _getfield(self, dtype, offset)[...] = value


@routine
def copyto(dst: NDArray, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """Copy `src` into `dst`, broadcasting, wherever `where` is true.

    `dst` must be an NDArray.
    """
    if type(dst) is not NDArray:
        raise DTypeError(f"the destination must be an NDArray, not {type(dst).__name__}")
    backend = common_backend((dst, src, where))
    weak = type(src) in (int, float, complex)
    src = as_operand(src, backend, dtypes.promote(dst.dtype, type(src)) if weak else None)
    dtypes.require_cast(src.dtype, dst.dtype, casting, "the source")
    if where is not True:
        src = functions["where"](as_mask(where, backend), src.astype(dst.dtype, copy=False), dst)
    dst[...] = src
