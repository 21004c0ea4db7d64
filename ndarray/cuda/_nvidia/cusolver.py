"""Calls of cuSOLVER's dense routines and cuBLAS's batched ones, with handles and workspaces."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ndarray._base.layout import Ints
from ndarray.cuda import _bindings
from ndarray.cuda._context import Context, Prepared, call_library
from ndarray.cuda._driver import library_error
from ndarray.cuda.memory._allocator import Allocator

LOWER, UPPER = 0, 1  # cublasFillMode_t
AS_STORED = 0  # cublasOperation_t
FROM_LEFT = 0  # cublasSideMode_t
ALLOCATION_FAILED = {"cusparse": 2, "cusolver": 2, "cusolverSp": 2, "cublas": 3}

# By NumPy's code for a dtype: LAPACK's letter for it, and its cudaDataType.
LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}
DATA_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}
COMPLEX_NAMES = {"orgqr": "ungqr", "syevj_batched": "heevj_batched"}


def call(library: str, name: str, *arguments: int) -> Any:
    function = getattr(_bindings.load(library), name)
    try:
        return function(*arguments)
    except Exception as error:
        is_memory = getattr(error, "status", None) == ALLOCATION_FAILED[library]
        raise library_error(library, name, error, is_memory) from error


@functools.cache
def _created(context: Context, library: str, creator: str) -> int:
    """A set of default parameters, which lasts as long as its context."""
    return call(library, creator)


@functools.cache
def handle_for(context: Context, library: str, stream: int) -> int:
    """One for each stream, since a handle has a workspace of its own."""
    handle = call(library, "create")
    call(library, "set_stream", handle, stream)
    return handle


class Solver:
    """The routines for one dtype. The context must be current, and in use by one thread.

    Each adds its call to `launches`. Arguments are the libraries' own, less the handle, the
    parameters and the workspaces.
    """

    def __init__(self, context: Context, pool: Allocator, dtype: np.dtype[Any]) -> None:
        self._context, self._pool, self._dtype = context, pool, dtype
        self.launches: list[Prepared] = []
        self.type, self.real_type = DATA_TYPES[dtype.char], DATA_TYPES[dtype.char.lower()]
        self.complex_type = DATA_TYPES[dtype.char.upper()]

    def _typed(self, name: str) -> str:
        is_complex = self._dtype.kind == "c"
        return LETTERS[self._dtype.char] + (COMPLEX_NAMES.get(name, name) if is_complex else name)

    def _query(self, name: str, *arguments: int) -> Any:
        handle = handle_for(self._context, "cusolver", self._context.stream)
        return call("cusolver", f"{name}_buffer_size", handle, *arguments)

    def _prepare(
        self,
        library: str,
        name: str,
        before: Ints,
        nbytes: int | None = None,
        after: Ints = (),
        keep: object = None,
    ) -> None:
        """Queue a call. A workspace of `nbytes`, if any, goes between the two sets of arguments."""
        handle = handle_for(self._context, library, self._context.stream)

        def launch(done: list[Any], _: object = keep) -> None:
            workspace = [] if nbytes is None else [self._pool.allocate(nbytes)]
            arguments = *before, *(block.pointer for block in workspace), *after
            call_library(done, call, library, name, handle, *arguments)

        self.launches.append(launch)

    def plain(self, library: str, name: str, *arguments: int) -> None:
        """A routine that needs no workspace."""
        self._prepare(library, self._typed(name), arguments)

    def generic(self, name: str, *arguments: int, info: int, batch: int | None = None) -> None:
        """A routine of cuSOLVER's 64-bit interface, whose last argument is the compute type."""
        arguments = _created(self._context, "cusolver", "create_params"), *arguments, self.type
        tail = () if batch is None else (batch,)
        device_bytes, host_bytes = self._query(name, *arguments, *tail)
        host = np.empty(host_bytes, np.uint8)
        after = device_bytes, host.ctypes.data, host_bytes, info, *tail
        self._prepare("cusolver", name, arguments, device_bytes, after, host)

    def legacy(self, name: str, *arguments: int, info: int, tail: Ints = ()) -> None:
        """A routine of cuSOLVER's older interface, whose workspace is counted in elements."""
        name = self._typed(name)
        length = self._query(name, *arguments, *tail)
        nbytes = length * self._dtype.itemsize
        self._prepare("cusolver", name, arguments, nbytes, (length, info, *tail))

    def jacobi(self, name: str, *arguments: int, info: int, batch: int) -> None:
        """`syevj` or `gesvdj` on a batch, to machine precision and with sorted results."""
        settings = _created(self._context, "cusolver", f"create_{name}_info")
        self.legacy(f"{name}_batched", *arguments, info=info, tail=(settings, batch))

    def getrf(self, size: int, matrix: int, pivots: int, info: int) -> None:
        """LU factors of a square matrix, with 32-bit pivots like those of cuBLAS."""
        name, arguments = self._typed("getrf"), (size, size, matrix, size)
        nbytes = self._query(name, *arguments) * self._dtype.itemsize
        self._prepare("cusolver", name, arguments, nbytes, (pivots, info))
