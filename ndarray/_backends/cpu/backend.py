"""The `cpu` device: each instruction is one NumPy call."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndarray._backends.cpu.ops import (
    attention,
    convolution,
    counting,
    fourier,
    linalg,
    optimizers,
    regions,
    scans,
    sorting,
    sparse,
)
from ndarray._base import dtypes
from ndarray._base.buffer import Buffer
from ndarray._base.layout import Ints, Layout, array_at, dense
from ndarray._ir import opaque
from ndarray._ir.instructions import Backend, Fault, Instruction, Storage
from ndarray._ir.operations import Operation
from ndarray._ir.signature import OpaqueSignature, ShapedSignature, matrix_axes
from ndarray.errors import ArgumentError, OutOfMemoryError

OPERATIONS: dict[Operation, Callable[..., None]] = {
    opaque.SCAN: scans.scan,
    opaque.SORT: sorting.sort,
    opaque.SELECT: sorting.select,
    opaque.COMPACT: counting.compact,
    opaque.TALLY: counting.tally,
    opaque.WEIGH: counting.weigh,
    opaque.SLIDING_SUMS: convolution.sliding_sums,
    opaque.WINDOW_SUMS: convolution.window_sums,
    opaque.RECURSIVE_FILTER: convolution.recursive_filter,
    opaque.REGION_ROOTS: regions.region_roots,
    opaque.LOWER_ENVELOPE: regions.lower_envelope,
    opaque.SPARSE_PRODUCT: sparse.multiply,
    opaque.SPARSE_SOLVE: sparse.solve,
    opaque.FFT: fourier.transform,
    opaque.FFT_TO_REAL: fourier.transform,
    opaque.CHOLESKY: linalg.cholesky,
    opaque.SOLVE: linalg.solve,
    opaque.LU: linalg.lu,
    opaque.LU_SOLVE: linalg.lu_solve,
    opaque.TRIANGULAR_SOLVE: linalg.triangular_solve,
    opaque.INVERT: linalg.invert,
    opaque.DETERMINANT: linalg.determinant,
    opaque.QR: linalg.qr,
    opaque.EIGH: linalg.eigh,
    opaque.EIG: linalg.eig,
    opaque.SVD: linalg.svd,
    opaque.ATTENTION: attention.forward,
    opaque.ATTENTION_BACKWARD: attention.backward,
    opaque.UPDATE: optimizers.update,
    opaque.SUM_SQUARES: optimizers.sum_squares,
    opaque.SCALE_ALL: optimizers.scale,
}


class CpuBackend(Backend):
    name, dlpack_device, capacity = "cpu", (1, 0), 1 << 47  # the address space

    def __init__(self) -> None:
        self.positions = Storage(self, 0).pin()
        self.lock = threading.RLock()

    def submit(self, instruction: Instruction) -> None:
        shaped, scalars = instruction.shaped, instruction.scalars
        storages, offsets = instruction.storages, instruction.offsets
        for storage in storages[: shaped.outputs]:
            storage.warn_watchers()
        if type(shaped) is OpaqueSignature:
            return _run_opaque(shaped, storages, offsets, scalars[0].options)
        signature, operation = shaped.signature, shaped.signature.operation
        storages[0].allocate()
        if 0 in shaped.shape:
            return
        target, *arrays = (
            _view(storage, offset, shaped.shape, strides, dtype)
            for storage, offset, strides, dtype in zip(
                storages, offsets, shaped.strides, signature.dtypes, strict=True
            )
        )
        if operation.is_indirect:
            held = signature.dtypes[1]
            count = storages[1].nbytes // held.itemsize
            arrays[0] = _view(storages[1], 0, (count,), (held.itemsize,), held)
        sources = {False: iter(arrays), True: iter(scalars)}
        inputs = []
        for dtype, is_scalar in zip(signature.inputs, signature.is_scalar, strict=True):
            value: Any = next(sources[is_scalar])
            value = np.frombuffer(value, dtype).reshape(()) if is_scalar else value
            value = dtypes.host_cast(value, dtype)
            inputs.append(
                value if operation.takes_narrow else dtypes.host_cast(value, dtypes.widened(dtype))
            )
        with np.errstate(all="ignore"):
            result = np.asarray(_compute(shaped, inputs, scalars))
        if not operation.scatters:
            result = dtypes.host_cast(result, signature.result)
            np.copyto(target, dtypes.host_cast(result, target.dtype))

    def flush(self, wanted: Storage | None = None, may_write: bool = False) -> None:
        """Nothing is ever pending."""

    def allocate(self, nbytes: int) -> Buffer:
        try:
            memory = np.empty(nbytes + 64, np.uint8)
        except MemoryError:
            raise OutOfMemoryError(f"cpu could not allocate {nbytes:,} bytes") from None
        return Buffer(-(-memory.ctypes.data // 64) * 64, memory)

    def upload(self, storage: Storage, source: np.ndarray) -> None:
        _view(storage, 0, source.shape, source.strides, source.dtype)[...] = source

    def download(
        self, storage: Storage, offset: int, shape: Ints, dtype: dtypes.DType
    ) -> np.ndarray:
        return _view(storage, offset, shape, dense(shape, dtype).strides, dtype).copy()

    def synchronize(self) -> None:
        """Work is done, and its errors raised, at the call."""

    def new_fault(self) -> Fault:
        return Fault(8)

    def borrow(self, pointer: int, owner: object) -> Buffer:
        return Buffer(pointer, owner)

    def lend(self, storage: Storage, stream: int | None) -> None:
        if stream not in (None, -1):
            raise ArgumentError(f"the cpu device has no streams, so stream cannot be {stream}")
        storage.warn_watchers()


def _run_opaque(
    shaped: OpaqueSignature, storages: Sequence[Storage], offsets: Ints, options: dict[str, Any]
) -> None:
    arrays = [None] * shaped.count
    for argument, *place in zip(shaped.arguments, storages, offsets, shaped.layouts, strict=True):
        arrays[argument] = _dense_view(*place)  # type: ignore[arg-type]
    with np.errstate(all="ignore"):
        OPERATIONS[shaped.signature.operation](*arrays, **options)


def _view(storage: Storage, offset: int, shape: Ints, strides: Ints, dtype: dtypes.DType) -> Any:
    """A NumPy view, with size 1 on the axes along which it does not move."""
    shape = tuple(
        [size if stride else min(size, 1) for size, stride in zip(shape, strides, strict=True)]
    )
    if dtype == dtypes.POSITION:
        grids = np.indices(shape, sparse=True)
        return np.asarray(sum((g * s for g, s in zip(grids, strides, strict=True)), offset))
    pointer = storage.allocate().pointer + offset
    return array_at(pointer, shape, strides, f"|V{dtype.itemsize}").view(dtype)


def _dense_view(storage: Storage, offset: int, layout: Layout) -> Any:
    return _view(
        storage, offset, layout.shape, dense(layout.shape, layout.dtype).strides, layout.dtype
    )


def _compute(shaped: ShapedSignature, inputs: list[np.ndarray], scalars: Sequence[Any]) -> Any:
    operation, reduced = shaped.signature.operation, shaped.signature.reduced
    if operation.reference is np.matmul:
        return _product(shaped, *inputs)
    if reduced:
        first = np.broadcast_to(inputs[0], shaped.shape)
        return np.expand_dims(operation.reference(first, *inputs[1:], axis=reduced), reduced)
    try:
        return operation.reference(*inputs)
    except ValueError as error:
        if operation.can_fail:  # its argument, if any, is the value at fault
            raise scalars[-1].error(scalars[-1].text(*error.args or [0])) from None
        raise


def _product(shaped: ShapedSignature, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    # The summed axis is the last. Two more, of size 1, stand in for the axes that vectors lack.
    inner = len(shaped.shape) - 1
    rows, columns = matrix_axes(shaped.strides[1], shaped.strides[2], range(inner)[::-1])
    rows, columns = (
        (inner + 1 if rows is None else rows),
        (inner + 2 if columns is None else columns),
    )
    left, right = (
        np.moveaxis(
            np.broadcast_to(x, (*x.shape[:-1], shaped.shape[-1]))[..., None, None],
            axes,
            (-3, -2, -1),
        )
        for x, axes in ((left, (columns, rows, inner)), (right, (rows, inner, columns)))
    )
    return np.moveaxis(left @ right, (-3, -2, -1), (inner, rows, columns))[..., 0, 0]
