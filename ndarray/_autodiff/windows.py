"""Parts of storages, and arrays over them that the user never sees."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Layout, layout_of
from ndarray._core.array import NDArray, new_array
from ndarray._core.recording.elementwise import fault_for
from ndarray._ir.instructions import Instruction, Storage, new_instruction
from ndarray._ir.opaque import OpaqueCall
from ndarray._ir.signature import OpaqueSignature, ShapedSignature


class Window(NamedTuple):
    """Where a view lies in its storage. Its cotangent lies there in the storage's cotangent."""

    layout: Layout
    offset: int

    @property
    def dtype(self) -> DType:
        return self.layout.dtype

    def fills(self, nbytes: int) -> bool:
        """Whether it has each byte of a storage of this size exactly once."""
        return self.layout.nbytes == nbytes and ascending(self.layout).layout.c_contiguous


class Ascending(NamedTuple):
    """A layout's elements in the order of memory, which starts `shift` bytes from its first."""

    layout: Layout
    shift: int
    axes: tuple[int, ...]


@functools.lru_cache(1 << 12)
def ascending(layout: Layout) -> Ascending:
    """Without the axes of length 1, and with strides that are positive and fall."""
    shape, strides = layout.shape, layout.strides
    axes = sorted((n for n in range(len(shape)) if shape[n] > 1), key=lambda n: -abs(strides[n]))
    shift = sum((shape[n] - 1) * strides[n] for n in axes if strides[n] < 0)
    own = tuple([shape[n] for n in axes]), tuple([abs(strides[n]) for n in axes])
    return Ascending(layout_of(*own, layout.dtype), shift, tuple(axes))


@functools.lru_cache(1 << 12)
def layout_without_repeats(layout: Layout) -> Layout:
    """It has length 1 on the axes along which it is still."""
    shape = [n if step else min(n, 1) for n, step in zip(layout.shape, layout.strides, strict=True)]
    return layout_of(tuple(shape), layout.strides, layout.dtype)


@functools.lru_cache(1 << 13)
def layouts_of(shaped: ShapedSignature) -> list[Layout]:
    """Of a fusible instruction's arrays."""
    arrays = zip(shaped.strides, shaped.signature.dtypes, strict=True)
    return [
        layout_without_repeats(Layout(shaped.shape, tuple(own), dtype)) for own, dtype in arrays
    ]


@functools.cache
def real_dtype(dtype: DType) -> DType | None:
    """That of its parts, or None if its values have no derivative."""
    kind = dtypes.kind(dtype)
    return (
        dtypes.as_dtype(f"f{dtype.itemsize // 2}")
        if kind == "c"
        else dtype
        if kind == "f"
        else None
    )


def array_over(storage: Storage, layout: Layout, offset: int = 0, flags: int = 0) -> NDArray:
    """A view that has no base, so that it alone keeps the storage alive."""
    array = new_array(storage.backend, layout, flags)
    point(array, storage, layout, offset)
    return array


def point(array: NDArray, storage: Storage, layout: Layout, offset: int) -> None:
    """Make it a view of other memory."""
    array._known_storage, array._token, array._base = storage, storage.token, None
    array._known_layout, array._offset = layout, offset


def alias(array: NDArray) -> NDArray:
    """Another object for the same view."""
    return array_over(array._storage, array._layout, array._offset, array._flags)


def window_of(array: NDArray) -> Window:
    return tuple.__new__(Window, (array._layout, array._offset))


def instruction_of(
    shaped: ShapedSignature, scalars: tuple[Any, ...], places: Iterable[tuple[Storage, int]]
) -> Instruction:
    """One on these storages and offsets."""
    (output, start), *inputs = places
    instruction = new_instruction(shaped, scalars, output, start)
    for storage, offset in inputs:
        instruction.add(storage, offset)
    return instruction


def submit_again(
    shaped: ShapedSignature, scalars: tuple[Any, ...], places: list[tuple[Storage, int]]
) -> None:
    """Submit an earlier instruction on these storages and offsets."""
    backend = places[0][0].backend
    if type(shaped) is OpaqueSignature:
        scalars = (OpaqueCall(scalars[0].options),)
    elif shaped.signature.operation.can_fail:
        fault = scalars[-1]
        scalars = *scalars[:-1], fault_for(backend, fault.error, fault.message, fault.what)
    backend.submit(instruction_of(shaped, scalars, places))
