"""Calls SciPy on the host with sparse matrices and operators among the arguments and results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndarray._core.array import NDArray, new_array
from ndarray._base.dtypes import BOOL
from ndarray._base.layout import dense
from ndarray._core.host import arrays_in, on_host
from ndarray._ir.instructions import Backend

MATRIX_CLASSES: dict[str, type] = {}  # by the name that each shares with one of SciPy's


class HasTwin:
    """An object of ours that can be copied to one of SciPy's."""

    def _twin(self) -> Any:
        raise NotImplementedError

    @property
    def _backend(self) -> Backend:
        raise NotImplementedError


def _replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: _replaced(each, replace) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_replaced(each, replace) for each in value])
    return replace(value)


def device_arrays(value: Any) -> list[NDArray]:
    """Our arrays in nested containers, with an empty one standing for each object with a twin."""

    def stand_in(x: Any) -> Any:
        return new_array(x._backend, dense((0,), BOOL)) if isinstance(x, HasTwin) else x

    return arrays_in(_replaced(value, stand_in))


def with_scipy(function: Callable[..., Any], label: str, args: Any, options: dict[str, Any]) -> Any:
    """As `on_host`. Matrices come back too, unless ours lack their format."""
    arrays = device_arrays((args, options))

    def call(_: Any, given: tuple[Any, dict[str, Any]]) -> Any:
        args, options = _replaced(given, lambda x: x._twin() if isinstance(x, HasTwin) else x)
        return function(*args, **options)

    def returned(x: Any) -> Any:
        ours = MATRIX_CLASSES.get(type(x).__name__)
        return ours(x, device=arrays[0].device) if ours and arrays and x.ndim == 2 else x

    return _replaced(on_host(call, label, (arrays, (args, options)), {}), returned)
