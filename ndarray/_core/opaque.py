"""Calls procedures: the primitives that need whole arrays in memory, such as sorts and solvers.

A procedure does not fuse, so it is not recorded. It runs at the call, after the pending work.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.elementwise import converted
from ndarray._core.transfers import common_backend


def empty_output(like: NDArray, shape: Ints | None = None, dtype: DType | None = None) -> NDArray:
    """An array in C order on the device of `like`, for a procedure to fill."""
    layout = dense(like.shape if shape is None else shape, like.dtype if dtype is None else dtype)
    return new_array(like._storage.backend, layout)


def perform(name: str, *arrays: NDArray | None, **options: Any) -> Any:
    """Call the procedure "module.function", which each back end has in its `procedures` package.

    An array that is not in C order is copied first. So those that the procedure writes must be in
    C order, and they must be the caller's own: a failure may leave them half written.
    """
    ordered = [
        x if x is None or x._layout.c_contiguous else converted(x, x.dtype, "C") for x in arrays
    ]
    return perform_in_place(name, ordered, **options)


def perform_in_place(name: str, arrays: Sequence[NDArray | None], **options: Any) -> Any:
    """As `perform`, but on the arrays where they lie. The procedure must know their strides."""
    placed = [None if x is None else (x._storage, x._offset, x._layout) for x in arrays]
    return common_backend(arrays).perform(name, placed, options)
