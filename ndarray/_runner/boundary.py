"""What installed libraries get from a script's arrays: NumPy's results, which they expect."""

from __future__ import annotations

import sys
from typing import Any

from ndarray._core.array import SCALAR, NDArray
from ndarray._interop.numpy_protocols import as_numpy
from ndarray._runner.ownership import script
from ndarray._runner.routing import Function

DEVICE_AWARE = frozenset(("dask", "einops", "ndarray", "opt_einsum", "xarray"))


def replacements() -> dict[str, Function]:
    """The attributes that NDArray takes while a script runs. The work stays on the device."""

    def is_called_by_library() -> bool:
        namespace = sys._getframe(2).f_globals
        package = str(namespace.get("__name__")).partition(".")[0]
        return package not in DEVICE_AWARE and not script.owns(namespace)

    def protocol(ours: Function) -> Function:
        def call(self: NDArray, *args: Any, **options: Any) -> Any:
            result = ours(self, *args, **options)
            if "out" in options or not is_called_by_library():
                return result
            if isinstance(result, list | tuple):
                return getattr(result, "_make", type(result))(map(leaving, result))
            return leaving(result)

        return call

    plain_item = NDArray.__getitem__

    def item(self: NDArray, key: Any) -> Any:
        result = plain_item(self, key)
        return as_numpy(result) if result._flags & SCALAR and is_called_by_library() else result

    return {
        "__array_function__": protocol(NDArray.__array_function__),
        "__array_ufunc__": protocol(NDArray.__array_ufunc__),
        "__getitem__": item,
    }


def leaving(value: Any) -> Any:
    """A host copy if it is one of our arrays, and otherwise itself."""
    return as_numpy(value) if type(value) is NDArray else value
