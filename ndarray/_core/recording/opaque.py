"""Records opaque operations, which _ir/opaque.py lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.recording.elementwise import converted, submit
from ndarray._core.transfers import common_backend
from ndarray._ir.opaque import Opaque, OpaqueCall
from ndarray._ir.signature import OpaqueSignature

_signatures: Cache[tuple[Any, ...], OpaqueSignature] = Cache(1 << 16)


def empty_output(like: NDArray, shape: Ints | None = None, dtype: DType | None = None) -> NDArray:
    """An array in C order on the device of `like`, for an opaque operation to fill."""
    layout = dense(like.shape if shape is None else shape, like.dtype if dtype is None else dtype)
    return new_array(like._storage.backend, layout)


def record(operation: Opaque, /, *arrays: NDArray | None, **options: Any) -> None:
    """Record an operation on arrays in C order. An input that is not is copied first."""
    ordered = [
        x if x is None or x._layout.c_contiguous else converted(x, x.dtype, "C") for x in arrays
    ]
    record_strided(operation, ordered, **options)


def record_strided(operation: Opaque, arrays: Sequence[NDArray | None], /, **options: Any) -> None:
    """As `record`, but on the arrays where they lie. Its `fault`, if any, is among the options."""
    common_backend(arrays)
    layouts = [None if x is None else x._layout for x in arrays]
    key = operation, *layouts
    shaped = _signatures.get(key) or _signatures.keep(
        key, OpaqueSignature(operation, layouts), len(key)
    )
    present: list[Any] = [arrays[argument] for argument in shaped.arguments]
    for array in present[: shaped.outputs]:
        array._storage.writes += 1
    call = OpaqueCall(options)
    scalars = (call, options["fault"]) if operation.can_fail else (call,)
    submit(shaped, present[0], 0, present[1:], scalars)
