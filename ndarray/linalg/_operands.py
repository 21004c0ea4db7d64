"""What the functions share: checks, dtypes, LAPACK's storage by columns, and its verdicts."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, dense
from ndarray._core.array import NDArray
from ndarray._core.recording.deferred_checks import require_later
from ndarray._core.recording.elementwise import converted, filled
from ndarray._core.recording.opaque import empty_output
from ndarray._core.transfers import as_operand
from ndarray._numpy.creation.arrays import eye
from ndarray.errors import DTypeError, LinAlgError


def matrices(a: Any, what: str) -> NDArray:
    """`a` as a matrix or a stack of them."""
    array = as_operand(a)
    if array.ndim < 2:
        raise LinAlgError(f"{what} needs at least two dimensions, and the shape is {array.shape}")
    return array


def square_matrices(a: Any, what: str) -> NDArray:
    """`a` as a square matrix or a stack of them."""
    array = matrices(a, what)
    if array.shape[-1] != array.shape[-2]:
        raise LinAlgError(f"for {what} the last 2 dimensions must be square, not {array.shape}")
    return array


def common_dtype(*arrays: NDArray) -> DType:
    """The dtype of the results, in which integers and booleans count as float64."""
    for array in arrays:
        if dtypes.is_narrow(array.dtype):
            raise DTypeError(f"{array.dtype} is unsupported in linalg; cast to float32 first")
    return dtypes.promote(*(x.dtype if x.dtype.kind in "fc" else dtypes.FLOAT64 for x in arrays))


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real parts."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def doubled(a: NDArray) -> NDArray:
    """`a` in double precision, where NumPy tells small singular values from zero."""
    return a.astype(dtypes.promote(common_dtype(a), dtypes.FLOAT64), copy=False)


def adjoint(a: NDArray) -> NDArray:
    """The conjugate transpose."""
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def by_columns(a: NDArray, dtype: DType) -> NDArray:
    """A copy for an operation to overwrite: the transposes, in C order."""
    return converted(a.mT, dtype, "C")


def by_rows(a: NDArray, dtype: DType | None = None) -> NDArray:
    """`a` in C order, as NumPy's results are."""
    return a.astype(a.dtype if dtype is None else dtype, "C", copy=False)


def constant(like: NDArray, shape: Ints, dtype: DType, value: Any) -> NDArray:
    """An array of `value` on the device of `like`."""
    return filled(like._storage.backend, dense(shape, dtype), value)


def identities(like: NDArray, size: int, dtype: DType) -> NDArray:
    """An identity matrix for each matrix of `like`."""
    identity = eye(size, dtype=bool, device=like.device)
    return constant(like, (*like.shape[:-2], size, size), dtype, identity)


def verdicts(a: NDArray) -> NDArray:
    """Room for LAPACK's `info` on each matrix of `a`."""
    return empty_output(a, a.shape[:-2], dtypes.INT32)


def any_of(flags: NDArray) -> bool:
    """Whether any is set. This waits for the device."""
    return bool(flags if flags.size == 1 else flags.any())


def refuse(failed: NDArray, message: str) -> None:
    """Raise if any matrix has failed, naming the first. In a graph the error is deferred."""
    if failed._storage.backend.capture():
        require_later(failed == 0, message, LinAlgError, "linalg")
    elif any_of(failed):
        index = tuple(map(int, np.unravel_index(int((failed != 0).argmax()), failed.shape)))
        raise LinAlgError(f"{message}, at index {index} of the stack" if index else message)
