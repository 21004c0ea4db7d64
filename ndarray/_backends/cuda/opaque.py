"""Runs opaque operations: the table of their functions, and the executable that calls one.

A function takes the launcher, a `Dense` or None for each array, and its options. One that writes
only new arrays launches its work itself, since running it again after a failure does no harm. One
that updates arrays prepares its launches, and returns them.
"""

from __future__ import annotations

import collections
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ndarray._backends.cuda.attention import passes
from ndarray._backends.cuda.launches import Bound, Launcher
from ndarray._backends.cuda.matmul import gemm
from ndarray._backends.cuda.ops import (
    collectives,
    convolution,
    counting,
    fourier,
    images,
    linalg,
    normalization,
    optimizers,
    regions,
    scans,
    scattering,
    sorting,
    sparse,
    twister,
)
from ndarray._backends.cuda.recordings import Recordings
from ndarray._backends.cuda.templates import Dense
from ndarray._fusion.program import KernelSpec
from ndarray._ir import opaque
from ndarray._ir.instructions import Storage
from ndarray._ir.operations import Operation
from ndarray._ir.signature import OpaqueSignature
from ndarray.cuda._context import Prepared

OPERATIONS: dict[Operation, Callable[..., Iterable[Prepared] | None]] = {
    opaque.SCAN: scans.scan,
    opaque.SORT: sorting.sort,
    opaque.SELECT: sorting.select,
    opaque.COMPACT: counting.compact,
    opaque.TALLY: counting.tally,
    opaque.WEIGH: counting.weigh,
    opaque.ADD_ROWS: scattering.add_rows,
    opaque.SLIDING_SUMS: convolution.sliding_sums,
    opaque.WINDOW_SUMS: convolution.window_sums,
    opaque.RECURSIVE_FILTER: convolution.recursive_filter,
    opaque.REGION_ROOTS: regions.region_roots,
    opaque.LOWER_ENVELOPE: regions.lower_envelope,
    opaque.TWIST: twister.twist,
    opaque.SPARSE_PRODUCT: sparse.multiply,
    opaque.SPARSE_COUNT: sparse.count,
    opaque.SPARSE_FILL: sparse.fill,
    opaque.SPARSE_MERGE: sparse.merge,
    opaque.SPARSE_SOLVE: sparse.solve,
    opaque.GEMM: gemm.gemm,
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
    opaque.ATTENTION: passes.attend,
    opaque.WRITTEN_ATTENTION: passes.attend_as_written,
    opaque.ATTENTION_BACKWARD: passes.attend,
    opaque.NORM_BACKWARD: normalization.backward,
    opaque.CONVOLVE: images.convolve,
    opaque.KERNEL_GRADIENT: images.kernel_gradient,
    opaque.JOIN_TAPS: images.join_taps,
    opaque.MAX_POOL: images.max_pool,
    opaque.MAX_POOL_BACKWARD: images.max_pool_backward,
    opaque.UPDATE: optimizers.update,
    opaque.SUM_SQUARES: optimizers.sum_squares,
    opaque.SCALE_ALL: optimizers.scale,
    opaque.COLLECTIVE: collectives.run,
}
# Those that replays may include: they never wait, and depend only on their arrays and options.
REPLAYED = {
    opaque.SCAN,
    opaque.SORT,
    opaque.SELECT,
    opaque.COMPACT,
    opaque.TALLY,
    opaque.WEIGH,
    opaque.SLIDING_SUMS,
    opaque.RECURSIVE_FILTER,
    opaque.FFT,
    opaque.FFT_TO_REAL,
    opaque.ATTENTION,
}
# What answers `Backend.fit`. Each takes the launcher, the back end's hooks, and the arrays.
FITS: dict[Operation, Callable[..., Any]] = {
    opaque.GEMM: gemm.fit,
    opaque.NORM_BACKWARD: normalization.fit,
    opaque.CONVOLVE: images.fit,
}


class OpaqueExecutable:
    source = ""
    kernels = ()  # its function compiles what it needs

    def __init__(
        self,
        launcher: Launcher,
        kernel: KernelSpec,
        shaped: OpaqueSignature,
        offsets: list[int],
        recordings: Recordings,
    ) -> None:
        operation = shaped.signature.operation
        self.name, self._function = operation.name, OPERATIONS[operation]
        self._launcher, self._count = launcher, shaped.count
        self._call, *self._others = kernel.scalars
        self._shaped, self._recordings = shaped, recordings if operation in REPLAYED else None
        self._places = [
            (argument, operand.slot, offset, layout.shape, layout.dtype)
            for argument, operand, offset, layout in zip(
                shaped.arguments, kernel.operands, offsets, shaped.layouts, strict=True
            )
        ]

    def bind(self, storages: Sequence[Storage], scalars: Sequence[Any]) -> Bound | None:
        call = scalars[self._call]
        if self._recordings is None or call.remaining is not None:
            return None
        pointers = [
            storages[slot].allocate().pointer + storages[slot].shift + offset
            for _, slot, offset, _, _ in self._places
        ]
        kind, argument = (self._shaped, *call.options.values()), array("q", pointers).tobytes()
        return self._recordings.find(kind, argument) or self._recordings.offer(
            kind, argument, lambda: self._launch(storages, opaque.OpaqueCall(call.options))
        )

    def run(self, storages: Sequence[Storage], scalars: Sequence[Any], done: list[Any]) -> None:
        call = scalars[self._call]
        if type(call) is dict:  # a plan's own, which serves all its runs
            call = opaque.OpaqueCall(call | {"scalars": [scalars[n] for n in self._others]})
        self._launch(storages, call)
        done.append(None)

    def _launch(self, storages: Sequence[Storage], call: opaque.OpaqueCall) -> None:
        with self._launcher.context.current():
            if call.remaining is None:
                arrays: list[Dense | None] = [None] * self._count
                for argument, slot, offset, shape, dtype in self._places:
                    storage = storages[slot]
                    pointer = storage.allocate().pointer + storage.shift + offset
                    arrays[argument] = tuple.__new__(Dense, (pointer, shape, dtype, None))
                launches = self._function(self._launcher, *arrays, **call.options)
                call.remaining = collections.deque(launches) if launches else ()
            while call.remaining:
                launched: list[Any] = []
                try:
                    call.remaining[0](launched)
                finally:
                    if launched:
                        call.remaining.popleft()
