"""Fits a product of strided arrays, and its epilogue, to calls of cuBLASLt."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndarray._backends.cuda.launches import Compiled, Launch, Launcher
from ndarray._base import dtypes
from ndarray._base.buffer import Buffer
from ndarray._base.counters import counters
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, broadcast_strides, common_order, dense, extent, merge_axes
from ndarray._fusion.program import Node, Store, program_of
from ndarray._ir.signature import matrix_axes
from ndarray.cuda._nvidia.cublaslt import TYPES, Gemm, Matrix, Problem, RefusedError, gemm_for

MAX_SMALL_CALLS = 16  # batch axes beyond the first cost a call for each of their elements
SMALL_PRODUCT = 1 << 20  # multiplications, which take less time than a call

A, B, D = range(3)
ATTRIBUTES = {"bias": "bias_pointer", "bias_grad": "bias_pointer", "aux": "epilogue_aux_pointer"}
SWAPPED = {"bgrada": "bgradb", "bgradb": "bgrada", "scale_a": "scale_b", "scale_b": "scale_a"}


class Request(NamedTuple):
    """A product that sums over the last axis of `shape`, in which `strides` place each array.

    The arrays are a, b and d, and then one for each of `roles`, which are named as in `nd.gemm`.
    `offsets` are their addresses modulo 16.
    """

    shape: Ints
    dtypes: tuple[DType, ...]
    offsets: Ints
    strides: tuple[Ints, ...]
    tf32: bool
    autotune: bool
    epilogue: str = "default"
    roles: tuple[str, ...] = ()


def library_product(launcher: Launcher, request: Request) -> LibraryProduct | None:
    """None where the library cannot serve, or a reduction serves better: as for vectors."""
    if any(dtypes.name(dtype) not in TYPES for dtype in request.dtypes[:3]):
        return None
    product = LibraryProduct(launcher, request)
    return product if product.fit() else None


class LibraryProduct:
    """Calls of cuBLASLt, after a copy of each operand that it cannot read in place."""

    gemm: Gemm

    def __init__(self, launcher: Launcher, request: Request) -> None:
        self._launcher, self._request = launcher, request
        self._copies: dict[int, tuple[Launch, int]] = {}
        self._numbers = {role: number for number, role in enumerate(request.roles, 3)}
        self._pointed = [number for role, number in self._numbers.items() if role != "c"]

    def fit(self) -> bool:
        """Put the product as a problem of the library's, and say whether it is one."""
        shape, types, offsets, given, *_ = self._request
        inner, starts, strides = len(shape) - 1, list(offsets), list(given)
        kept = sorted(range(inner), key=strides[D].__getitem__)
        own = [axis for axis in matrix_axes(strides[A], strides[B], kept) if axis is not None]
        if len(own) < 2 or kept[0] not in own or strides[D][kept[0]] != types[D].itemsize:
            return False
        for operand, axis in enumerate(own):
            if not _is_matrix(shape, strides[operand], axis, types[operand].itemsize):
                strides[operand], starts[operand] = self._copy(operand, axis), 0
        # The library writes columns, so its first operand runs along the output's unit stride.
        first, second = (A, B) if own[0] == kept[0] else (B, A)
        self._order = first, second, self._numbers.get("c", D), D

        sizes, leaders = merge_axes(shape, strides, kept)
        lengths = dict(zip(leaders, sizes, strict=True)) | {inner: shape[inner]}
        rows, columns = own[first], own[second]
        looped = sorted(set(leaders) - {rows, columns}, key=lengths.__getitem__)
        batch = looped.pop() if looped else None
        calls = math.prod(lengths[axis] for axis in looped)
        if calls > MAX_SMALL_CALLS and math.prod(shape) < calls * SMALL_PRODUCT:
            return False

        def matrix(operand: int, down: int, across: int) -> Matrix:
            steps, size = strides[operand], types[operand].itemsize
            transposed = steps[down] != size or steps[across] < lengths[down] * size
            down, across = (across, down) if transposed else (down, across)
            jumps = [steps[axis] for axis in lengths if axis != down]
            between = 0 if batch is None else steps[batch]
            stored = lengths[down], lengths[across], steps[across] // size, between // size
            alignment = math.gcd(16, starts[operand], *jumps)
            return Matrix(dtypes.name(types[operand]), *stored, alignment, transposed)

        a, b = matrix(first, rows, inner), matrix(second, inner, columns)
        c, d = (matrix(operand, rows, columns) for operand in self._order[2:])
        if any(x.column_stride < x.rows or x.batch_stride < 0 for x in (a, b, c, d)):
            return False
        # Were a later call to fail, the earlier ones would have been added to c already.
        if c.transposed or d.transposed or (looped and "c" in self._numbers):
            return False
        count = 1 if batch is None else lengths[batch]
        problem = self._with_epilogue((a, b, c, d), count, rows, columns, list(lengths))
        if problem is None:
            return False
        self.gemm = gemm_for(self._launcher.context, problem)
        self._scales = np.array([1, 0], self.gemm.scale_dtype)
        self._alpha, self._beta = self._scales.ctypes.data, self._scales[1:].ctypes.data
        self._calls = [
            [
                sum(i * strides[n][axis] for i, axis in zip(index, looped, strict=True))
                for n in self._order
            ]
            for index in itertools.product(*(range(lengths[axis]) for axis in looped))
        ]
        return True

    def _with_epilogue(
        self, matrices: Sequence[Matrix], count: int, rows: int, columns: int, axes: list[int]
    ) -> Problem | None:
        """The problem, if the epilogue's arrays lie as the library wants them."""
        _, types, offsets, strides, tf32, autotune, epilogue, _ = self._request
        renamed = SWAPPED if self._order[0] == B else {}
        epilogue, (a, b, c, d) = renamed.get(epilogue, epilogue), matrices
        pointers, aux_stride = [], 0
        for role, number in self._numbers.items():
            size = types[number].itemsize
            moves = {axis: strides[number][axis] for axis in axes if strides[number][axis]}
            if role.startswith("scale"):
                pointers.append(f"{renamed.get(role, role)[-1]}_scale_pointer")
            elif role != "c":
                wanted = {columns if epilogue == "bgradb" else rows: size}
                if role == "aux":  # a ReLU's is a bit for each element, and has no stride for rows
                    has_bits = "relu" in epilogue
                    aux_stride = moves.pop(columns, 0) * (8 if has_bits else 1) // size
                    wanted = {} if has_bits else wanted
                    if aux_stride < d.rows or aux_stride % (128 if has_bits else 8):
                        return None
                if moves != wanted or offsets[number] or (role != "bias" and count > 1):
                    return None
                pointers.append(ATTRIBUTES[role])
        return Problem(a, b, c, d, count, tf32, autotune, epilogue, tuple(pointers), aux_stride)

    def _copy(self, operand: int, axis: int) -> Ints:
        """Arrange for a dense copy of an operand, and return its strides."""
        shape, types, offsets, strides, *_ = self._request
        source, dtype, inner = strides[operand], types[operand], len(shape) - 1
        own = tuple(n if source[at] or at == inner else 1 for at, n in enumerate(shape))
        order = sorted(common_order(len(shape), [source]), key=lambda each: each in (axis, inner))
        if dtype.itemsize == 1:
            order.sort(key=inner.__eq__)
        layout = dense(own, dtype, order)
        target = broadcast_strides(layout, shape)
        moving = [at for at, size in enumerate(own) if size > 1]
        program = program_of([Node("load", dtype, source=0)], [Store(1, 0, False)], [dtype] * 2)
        sizes, *steps = (tuple(each[at] for at in moving) for each in (own, source, target))
        launch = self._launcher.prepare(program, sizes, (), (offsets[operand], 0), steps)
        self._copies[operand] = launch, layout.nbytes
        return target

    @property
    def kernels(self) -> list[Compiled]:
        return [kernel for launch, _ in self._copies.values() for kernel in launch.kernels]

    @property
    def is_usable(self) -> bool:
        """Whether it has an algorithm. A trial, which needs a wait, cannot be part of a graph."""
        return bool(self.gemm.algorithm) and not (self.gemm.is_doubtful and self._launcher.capture)

    def scale(self, alpha: complex, beta: complex) -> None:
        """Set the factors of the product and of c. The library ignores what is scaled by zero."""
        self._scales[0], self._scales[1] = alpha, beta

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        """As `Launch.run`, except that it does nothing if the library refuses every algorithm."""
        if self.gemm.needs_trial and not self._launcher.capture:
            self.try_out(pointers[:])
        gemm, _scratch = self.gemm, self._copies and self._copy_operands(pointers)
        with self._launcher.context.current():
            while gemm.algorithm:
                try:
                    self._launch(pointers, done)
                except RefusedError:
                    gemm.reject()
                else:
                    counters.launches += len(self._calls)
                    return

    def _copy_operands(self, pointers: list[int]) -> list[Buffer]:
        scratch = []
        for operand, (launch, nbytes) in self._copies.items():
            scratch.append(self._launcher.pool.allocate(nbytes))
            launch.run([pointers[operand], scratch[-1].pointer], (), [])
            pointers[operand] = scratch[-1].pointer
        return scratch

    def _launch(self, pointers: list[int], done: list[Any]) -> None:
        gemm, (first, second, third, _), space = self.gemm, self._order, 0
        if gemm.workspace_bytes:
            workspace = self._launcher.pool.allocate(gemm.workspace_bytes)
            space = workspace.pointer
        if self._pointed:
            gemm.point_to([pointers[number] for number in self._pointed])
        a, b, c, d = pointers[first], pointers[second], pointers[third], pointers[D]
        try:
            for i, j, k, n in self._calls:
                gemm.launch(a + i, b + j, c + k, d + n, self._alpha, self._beta, space)
        except KeyboardInterrupt:
            if third != D and c == d:  # it is delivered once the library has returned
                done.append(None)
            raise
        done.append(None)

    def try_out(self, pointers: list[int]) -> None:
        """Let the algorithms be tried on the real inputs, with scratch memory for the outputs."""
        shape, types, offsets, strides, _, _, epilogue, _ = self._request
        written = ["bias_grad"] + ["aux"] * ("aux" in epilogue)
        scratch = self._copy_operands(pointers)
        for number in [D, *(self._numbers[role] for role in written if role in self._numbers)]:
            low, high = extent(shape, strides[number], types[number])
            low, spare = low // 16 * 16, -(-max(shape) // 128) * 16  # for the last row of a mask
            scratch.append(self._launcher.pool.allocate(16 + high - low + spare))
            pointers[number] = scratch[-1].pointer + offsets[number] - low

        def keeps_nan() -> bool:
            corner, alpha = np.empty(1, types[D]), self._scales[0]
            try:
                self._scales[0] = math.nan
                self._launch(pointers, [])
            finally:
                self._scales[0] = alpha
            copy = corner.ctypes.data, pointers[D], corner.nbytes
            context = self._launcher.context
            context.call("cuMemcpyDtoHAsync", *copy, context.stream)
            context.call("cuStreamSynchronize", context.stream)
            return bool(corner[0] != corner[0])

        with self._launcher.context.current():
            self.gemm.try_out(lambda: self._launch(pointers, []), keeps_nan)


def _is_matrix(shape: Ints, strides: Ints, axis: int, itemsize: int) -> bool:
    """Whether the library can read an operand, which moves along `axis` and the last, in place.

    It takes float8 only with the summed axis innermost.
    """
    pairs = [(-1, axis), (axis, -1)][: 1 if itemsize == 1 else 2]
    fits = any(strides[a] == itemsize and strides[b] >= shape[a] * itemsize for a, b in pairs)
    return fits and min(strides) >= 0
