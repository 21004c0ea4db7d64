"""Arrays of records. Their fields are views, and whole records are moved field by field."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base.layout import Layout, axis_order, dense, layout_of
from ndarray._core.array import NDArray, new_array, view_of
from ndarray._core.dispatch import functions, method
from ndarray._core.transfers import common_backend, peek, upload
from ndarray._ir.instructions import Backend
from ndarray._ir.records import Padded, padded
from ndarray.errors import ArgumentError, DTypeError


def padding_of(x: NDArray) -> Padded | None:
    """That of the records for which its memory was made."""
    made = x._storage.token.layout
    return padded(made.dtype) if x._layout.is_record and made and made.is_record else None


def _field(x: NDArray, name: str) -> NDArray:
    fields: Any = x.dtype.fields
    if name not in fields:
        raise ArgumentError(f"no field of name {name!r}; the fields are {x.dtype.names}")
    (dtype, offset), strides = fields[name][:2], x.strides
    if not dtype.names and (padding := padding_of(x)):
        size = x._storage.token.layout.dtype.itemsize  # type: ignore[union-attr]
        record, within = divmod(x._offset + offset, size)
        offset = record * padding.itemsize + padding.offsets[within] - x._offset
        strides = tuple([stride // size * padding.itemsize for stride in strides])
    inner = dense(dtype.shape, dtype.base)
    return view_of(x, layout_of(x.shape + inner.shape, strides + inner.strides, dtype.base), offset)


def _fields(x: NDArray) -> list[NDArray]:
    return [_field(x, name) for name in x.dtype.names or ()]


def _named(x: NDArray, key: Any) -> NDArray | None:
    """The view that a name, or a list of them, asks for."""
    if isinstance(key, str):
        return _field(x, key)
    if isinstance(key, list) and key and all(isinstance(each, str) for each in key):
        return view_of(x, layout_of(x.shape, x.strides, x.dtype[key]))
    return None


def _leading(key: Any, field: NDArray, x: NDArray) -> tuple[Any, ...]:
    """The key for a field, which may have axes of its own after those of its records."""
    items = key if isinstance(key, tuple) else (key,)
    has_ellipsis = any(item is ... for item in items)
    return *items, *([slice(None)] * (field.ndim - x.ndim) if has_ellipsis else [...])


@method("read_records")
def _read(x: NDArray, key: Any) -> NDArray:
    if (view := _named(x, key)) is not None:
        return view
    fields = _fields(x)
    chosen = [field[_leading(key, field, x)] for field in fields]
    shape = chosen[0].shape[: chosen[0].ndim - (fields[0].ndim - x.ndim)]
    result = new_array(x._storage.backend, dense(shape, x.dtype))
    for field, values in zip(_fields(result), chosen, strict=True):
        field[...] = values
    return result


def _sources(target: NDArray, value: Any) -> list[NDArray]:
    """What each field is given: the one in its place, or else the whole value."""
    backend, names = common_backend((target, value)), target.dtype.names or ()
    if type(value) is not NDArray:
        is_records = isinstance(value, np.ndarray | np.void) and value.dtype.names
        value = upload(np.asarray(value, None if is_records else target.dtype), backend)
    if not value.dtype.names:
        return [value[..., *[None] * target.dtype[name].ndim] for name in names]
    if len(value.dtype.names) != len(names):
        raise DTypeError(f"cannot assign records of {value.dtype} to those of {target.dtype}")
    is_shared = value._storage is target._storage  # as when two fields are swapped
    return [each.copy() if is_shared else each for each in _fields(value)]


@method("write_records")
def _write(x: NDArray, key: Any, value: Any) -> None:
    if (view := _named(x, key)) is not None:
        view[...] = value
        return
    if type(key) is NDArray:
        key = key.copy()  # it may be one of the fields
    for field, source in zip(_fields(x), _sources(x, value), strict=True):
        field[_leading(key, field, x)] = source


@method("upload_records")
def _upload(values: np.ndarray, backend: Backend, layout: Layout) -> NDArray:
    result = new_array(backend, layout)
    for name, field in zip(values.dtype.names or (), _fields(result), strict=True):
        field[...] = functions["asarray"](values[name], device=backend.name)
    return result


@method("download_records")
def _download(x: NDArray) -> np.ndarray:
    axes = list(axis_order("K", x.ndim, x._layout))
    values = np.zeros([x.shape[axis] for axis in axes], x.dtype).transpose(np.argsort(axes))
    for name, field in zip(x.dtype.names or (), _fields(x), strict=True):
        values[name] = peek(field)
    return values
