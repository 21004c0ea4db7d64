"""Factorisations on cuSOLVER and cuBLAS: a batched routine for many small matrices, else a loop.

Every matrix is stored by columns, so an m by n one has the shape (..., n, m), and none is empty.
A factorisation overwrites `a`. `info` gets a number for each matrix, zero unless it failed.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template, keeping, scratch, words_of
from ndarray._base.dtypes import INT32, INT64, DType
from ndarray._base.layout import Ints
from ndarray.cuda._context import Prepared
from ndarray.cuda._nvidia.cusolver import AS_STORED, FROM_LEFT, LOWER, UPPER, Solver

ADDRESSES = Template("primitives/linalg", "MatrixAddresses")
PAD = Template("primitives/linalg", "PadWithIdentity")
SOLVE = Template("primitives/linalg", "SolveSmall", threads=128)
DETERMINANT = Template("primitives/linalg", "Determinant")
HOUSEHOLDER = Template("primitives/linalg", "MakeReflectors")
REFLECT = Template("primitives/linalg", "ApplyReflectors")
UNPACK = Template("primitives/linalg", "UnpackEigenvectors")
JACOBI = Template("primitives/jacobi", "JacobiEigenvalues", threads=64)

SMALL = 32  # the most rows that our Jacobi kernel and syevjBatched take
REGISTERS, MAX_RESIDENT = 1 << 16, 16  # and blocks, on one multiprocessor of any card
REGISTER_BYTES, REGISTER_SIDES = 512, 16  # of the systems that one thread solves
ELEMENTS_PER_MEMBER = 1 << 14  # a batched routine pays on matrices of this many times the count
MAX_BATCHED_SIDES = (1 << 16) - 1  # batched solves have overrun the second axis of their grid
# The batched iterations take large workspaces, whose sizes overflow on longer batches.
JACOBI_BATCH, EIGH_BATCH, EIGH_ELEMENTS = 1 << 15, 1 << 11, 1 << 26


class Batch:
    """The matrices of `a`, and the launches that will work on them, in `solver.launches`."""

    def __init__(self, launcher: Launcher, a: Dense) -> None:
        self._launcher = launcher
        self.solver = Solver(launcher.context, launcher.pool, a.dtype)
        self.count, (self.columns, self.rows) = math.prod(a.shape[:-2]), a.shape[-2:]
        self.is_batched = self.count > 1 and a.size <= ELEMENTS_PER_MEMBER * self.count**2
        self.held: list[object] = []  # until the last launch

    def report_in(self, info: Dense) -> None:
        """A routine that returns early, as on a 1 by 1 matrix, need not write its verdict."""
        self.info = info
        self._launcher.context.clear(info.pointer, info.nbytes)

    def scratch(self, shape: Ints, dtype: DType) -> Dense:
        self.held.append(array := scratch(self._launcher, shape, dtype))
        return array

    def runs(self, length: int, *arrays: Dense | None) -> Iterator[tuple[int, ...]]:
        """For each run of up to `length` matrices: their number, and where each array has them."""
        places = [(x.pointer, x.nbytes // self.count) if x else (0, 0) for x in arrays]
        for first in range(0, self.count, length):
            yield min(length, self.count - first), *(at + first * step for at, step in places)

    def each(self, *arrays: Dense | None) -> Iterator[tuple[int, ...]]:
        """Where each array has each matrix."""
        return (run[1:] for run in self.runs(1, *arrays))

    def launch(
        self, kernel: Template, parameters: tuple[object, ...], threads: int, *arguments: Any
    ) -> None:
        blocks, words = -(-threads // kernel.threads), words_of(arguments)
        self.solver.launches.append(kernel.bound(self._launcher, parameters, blocks, words))

    def addresses(self, array: Dense) -> Dense:
        """A pointer to each matrix, on the device."""
        table, step = self.scratch((self.count,), INT64), array.nbytes // self.count
        self.launch(ADDRESSES, ("int64",), self.count, table, array, step, self.count)
        return table

    def pad(self, target: Dense, source: Dense, columns: int) -> None:
        """Fill `target` with some columns of `source`, and the identity's after them."""
        sizes = target.size // self.count, source.size // self.count, columns * self.rows
        self.launch(
            PAD, (target.type,), target.size, target, source, self.rows, *sizes, target.size
        )

    def blas(self, name: str, *arguments: int) -> None:
        """One of cuBLAS's batched routines."""
        self.solver.plain("cublas", f"{name}_batched", *arguments, self.count)

    def blas_with_host_info(self, name: str, *arguments: int) -> None:
        """One whose `info` is on the host, and only repeats what its status says."""
        self.held.append(info := np.zeros(1, INT32))
        self.blas(name, *arguments, info.ctypes.data)

    def batches_sides(self, b: Dense) -> bool:
        """Whether a batched routine may solve for the columns of `b`."""
        return self.is_batched and b.size // (self.count * self.rows) <= MAX_BATCHED_SIDES

    def solve_small(self, a: Dense, sides: Dense, inverts: bool) -> bool:
        """Give each thread a system if they are small enough, and say whether they were."""
        columns = sides.size // (self.count * self.rows)
        if a.nbytes > REGISTER_BYTES * self.count or self.rows > 8 or columns > REGISTER_SIDES:
            return False
        arguments = a, sides, self.info, columns, inverts, self.count
        self.launch(SOLVE, (a.type, self.rows), self.count, *arguments)
        return True

    def lu(self, a: Dense, pivots: Dense | None = None) -> tuple[Dense, Dense | None]:
        """Factorise in place. Returns the pivots, and the addresses if the work is batched."""
        n = self.rows
        pivots = pivots or self.scratch((self.count, n), INT32)
        if not self.is_batched:
            for pointers in self.each(a, pivots, self.info):
                self.solver.getrf(n, *pointers)
            return pivots, None
        table = self.addresses(a)
        self.blas("getrf", n, table.pointer, n, pivots.pointer, self.info.pointer)
        return pivots, table


def _prepared(function: Callable[..., None]) -> Callable[..., list[Prepared]]:
    """The opaque operation that makes the launches which `function` adds to a batch."""

    @functools.wraps(function)
    def prepare(launcher: Launcher, a: Dense, *arrays: Any, **options: Any) -> list[Prepared]:
        function(batch := Batch(launcher, a), a, *arrays, **options)
        *earlier, last = batch.solver.launches
        return [*earlier, keeping(batch.held, last)]

    return prepare


def _lanes(rows: int) -> int:
    return 1 if rows <= 16 else 32


def _real_type(a: Dense) -> str:
    return np.dtype(a.dtype.char.lower()).name


@_prepared
def cholesky(batch: Batch, a: Dense, info: Dense) -> None:
    """Replace the lower triangle by its factor. The upper one is left undefined."""
    batch.report_in(info)
    solver, n = batch.solver, batch.rows
    if batch.is_batched:
        table = batch.addresses(a)
        arguments = LOWER, n, table.pointer, n, info.pointer, batch.count
        return solver.plain("cusolver", "potrf_batched", *arguments)
    for matrix, verdict in batch.each(a, info):
        solver.generic("xpotrf", LOWER, n, solver.type, matrix, n, info=verdict)


@_prepared
def solve(batch: Batch, a: Dense, b: Dense, info: Dense) -> None:
    """Replace `b` by the solutions. Its columns are shared evenly among the matrices."""
    batch.report_in(info)
    _solve(batch, a, b)


def _solve(batch: Batch, a: Dense, b: Dense) -> None:
    if batch.is_batched and batch.solve_small(a, b, False):
        return
    batch.is_batched = batch.batches_sides(b)
    _substitute(batch, a, *batch.lu(a), b, AS_STORED)


def _substitute(
    batch: Batch, a: Dense, pivots: Dense, table: Dense | None, b: Dense, transposition: int
) -> None:
    n = batch.rows
    shape = transposition, n, b.size // (batch.count * n)
    if table:
        sides = batch.addresses(b)
        arguments = table.pointer, n, pivots.pointer, sides.pointer, n
        return batch.blas_with_host_info("getrs", *shape, *arguments)
    ignored = batch.scratch((), INT32)
    for matrix, swaps, side in batch.each(a, pivots, b):
        batch.solver.plain("cusolver", "getrs", *shape, matrix, n, swaps, side, n, ignored.pointer)


@_prepared
def lu(batch: Batch, a: Dense, pivots: Dense, info: Dense) -> None:
    """Replace square matrices by their factors. Pivots count from 1."""
    batch.report_in(info)
    batch.lu(a, pivots)


@_prepared
def lu_solve(batch: Batch, a: Dense, pivots: Dense, b: Dense, *, transposition: int) -> None:
    """As `solve`, from the results of `lu`. The pivots must be in range."""
    table = batch.addresses(a) if batch.batches_sides(b) else None
    _substitute(batch, a, pivots, table, b, transposition)


@_prepared
def triangular_solve(
    batch: Batch, a: Dense, b: Dense, *, lower: bool, transposed: bool, unit: bool
) -> None:
    """As `solve`, with one triangle of `a`. If it is `unit`, its diagonal is taken for ones."""
    n, columns = batch.rows, b.size // (batch.count * batch.rows)
    batch.held.append(one := np.ones(1, a.dtype))
    job = (
        FROM_LEFT,
        LOWER if lower else UPPER,
        int(transposed),
        int(unit),
        n,
        columns,
        one.ctypes.data,
    )
    if batch.batches_sides(b):
        return batch.blas(
            "trsm", *job, batch.addresses(a).pointer, n, batch.addresses(b).pointer, n
        )
    for matrix, side in batch.each(a, b):
        batch.solver.plain("cublas", "trsm", *job, matrix, n, side, n)


@_prepared
def invert(batch: Batch, a: Dense, inverse: Dense, info: Dense) -> None:
    """Fill `inverse`."""
    batch.report_in(info)
    n = batch.rows
    if not batch.is_batched:
        batch.pad(inverse, a, 0)
        return _solve(batch, a, inverse)
    if batch.solve_small(a, inverse, True):
        return None
    targets, (pivots, table) = batch.addresses(inverse), batch.lu(a)
    assert table
    ignored = batch.scratch(info.shape, INT32)
    batch.blas("getri", n, table.pointer, n, pivots.pointer, targets.pointer, n, ignored.pointer)


@_prepared
def determinant(batch: Batch, a: Dense, values: Dense, logarithms: Dense | None) -> None:
    """Fill `values` with the determinants, or with their signs if `logarithms` is given."""
    batch.report_in(batch.scratch((batch.count,), INT32))
    lanes, (pivots, _) = _lanes(batch.rows), batch.lu(a)
    arguments = a, pivots, batch.info, values, logarithms, batch.rows, batch.count
    batch.launch(DETERMINANT, (a.type, _real_type(a), lanes), batch.count * lanes, *arguments)


@_prepared
def qr(batch: Batch, a: Dense, scales: Dense, q: Dense | None) -> None:
    """Leave R in the upper triangle. Without `q`, the rest and `scales` describe the reflectors."""
    batch.report_in(batch.scratch((batch.count,), INT32))
    solver, m, n, k = batch.solver, batch.rows, batch.columns, scales.shape[-1]
    if batch.is_batched:
        lanes = _lanes(m)
        kernel = HOUSEHOLDER._replace(threads=min(-(-n * lanes // 32) * 32, HOUSEHOLDER.threads))
        batch.launch(
            kernel, (a.type, _real_type(a), lanes), batch.count * kernel.threads, a, scales, m, n
        )
        if q:
            total = q.size // m
            arguments = q, a, scales, m, q.shape[-2], m * n, k, total
            batch.launch(REFLECT, (a.type, lanes), total * lanes, *arguments)
        return
    for matrix, tau, verdict in batch.each(a, scales, batch.info):
        solver.generic("xgeqrf", m, n, solver.type, matrix, m, solver.type, tau, info=verdict)
    if q:
        batch.pad(q, a, k)
        for matrix, tau, verdict in batch.each(q, scales, batch.info):
            solver.legacy("orgqr", m, q.shape[-2], k, matrix, m, tau, info=verdict)


@_prepared
def eigh(
    batch: Batch,
    a: Dense,
    values: Dense,
    info: Dense,
    *,
    vectors: bool,
    upper: bool,
    batched: bool,
) -> None:
    """The eigenvalues of whole Hermitian matrices, which their `vectors` replace.

    `upper` picks the triangle to reduce, on which LAPACK's signs depend.
    """
    batch.report_in(info)
    solver, n, batched = batch.solver, batch.rows, batched and batch.is_batched
    if batched and n <= SMALL and a.dtype.kind == "f":
        lanes, registers = 1 << (n - 1).bit_length(), (3 * n + 16) * a.dtype.itemsize // 4
        kernel = JACOBI._replace(
            resident=min(REGISTERS // JACOBI.threads // registers, MAX_RESIDENT)
        )
        parameters, threads = (a.type, n, lanes, vectors), batch.count * lanes
        return batch.launch(kernel, parameters, threads, a, values, info, batch.count)
    if batched and n <= SMALL:
        for count, matrix, w, verdict in batch.runs(JACOBI_BATCH, a, values, info):
            solver.jacobi("syevj", vectors, LOWER, n, matrix, n, w, info=verdict, batch=count)
        return
    if batched:  # XsyevBatched is reported to fail at times on complex64's lower triangle
        upper = a.dtype == np.complex64
    length = max(min(EIGH_BATCH, EIGH_ELEMENTS // n**2), 1) if batched else 1
    for count, matrix, w, verdict in batch.runs(length, a, values, info):
        job = vectors, UPPER if upper else LOWER, n, solver.type, matrix, n, solver.real_type, w
        if batched:
            solver.generic("xsyev_batched", *job, info=verdict, batch=count)
        else:
            solver.generic("xsyevd", *job, info=verdict)


@_prepared
def svd(
    batch: Batch,
    a: Dense,
    values: Dense,
    left: Dense | None,
    right: Dense | None,
    info: Dense,
    *,
    jacobi: bool,
) -> None:
    """Singular values, and perhaps vectors, of matrices that are not wide.

    `right` gets V's conjugate transpose. With `jacobi`, which takes only small matrices, it gets
    V itself, and `left` must be square.
    """
    batch.report_in(info)
    solver, m, n, vectors = batch.solver, batch.rows, batch.columns, left is not None
    if jacobi:
        # The routine works in these even when no vectors are wanted.
        left = left or batch.scratch((batch.count, m, m), a.dtype)
        right = right or batch.scratch((batch.count, n, n), a.dtype)
        for count, matrix, s, u, v, verdict in batch.runs(
            JACOBI_BATCH, a, values, left, right, info
        ):
            arguments = vectors, m, n, matrix, m, s, u, m, v, n
            solver.jacobi("gesvdj", *arguments, info=verdict, batch=count)
        return
    job = ord("N" if left is None else "A" if left.shape[-2] == m else "S")
    for matrix, s, u, vh, verdict in batch.each(a, values, left, right, info):
        outputs = solver.real_type, s, solver.type, u, m, solver.type, vh, n
        solver.generic("xgesvd", job, job, m, n, solver.type, matrix, m, *outputs, info=verdict)


@_prepared
def eig(batch: Batch, a: Dense, values: Dense, vectors: Dense | None, info: Dense) -> None:
    """The eigenvalues, and perhaps the right eigenvectors, both complex."""
    batch.report_in(info)
    solver, n = batch.solver, batch.rows
    packed = vectors if vectors and a.dtype.kind == "c" else batch.scratch(a.shape, a.dtype)
    for matrix, w, v, verdict in batch.each(a, values, packed, info):
        inputs = False, vectors is not None, n, solver.type, matrix, n
        outputs = solver.complex_type, w, solver.type, v, n, solver.type, v, n
        solver.generic("xgeev", *inputs, *outputs, info=verdict)
    if vectors and packed is not vectors:
        batch.launch(UNPACK, (a.type,), a.size, vectors, packed, values, n, a.size)
