"""Calls SciPy on the host with sparse matrices and operators among the arguments and results."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from ndarray._base.dtypes import BOOL
from ndarray._base.layout import dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.host import arrays_in, on_host, replaced
from ndarray._ir.instructions import Backend

MATRIX_CLASSES: dict[str, type] = {}  # by the name that each shares with one of SciPy's


class HasTwin:
    """An object of ours that can be copied to one of SciPy's, which supplies what it lacks."""

    _CHANGING: tuple[str, ...] = ()  # the twin's methods after which it must be copied back

    @property
    def _backend(self) -> Backend:
        raise NotImplementedError

    def _twin(self) -> Any:
        raise NotImplementedError

    def _adopt(self, twin: Any) -> None:
        raise NotImplementedError

    @classmethod
    def _twin_class(cls) -> Any:
        ours = next(each for each in cls.__mro__ if each.__module__.startswith("ndarray."))
        module = ours.__module__.removeprefix("ndarray.").removeprefix("scipy.").partition("._")[0]
        return getattr(importlib.import_module(f"scipy.{module}"), ours.__name__)

    def _on_host(self, name: str, /, *args: Any, **options: Any) -> Any:
        """The twin's attribute, or the result of its method."""

        def call(twin: Any, /, *args: Any, **options: Any) -> Any:
            found = getattr(twin, name)
            result = found(*args, **options) if callable(found) else found
            if name in self._CHANGING:
                self._adopt(twin)
            return result

        return with_scipy(call, f"{type(self).__name__}.{name}", (self, *args), options)

    def __getattr__(self, name: str) -> Any:
        is_ours = name.startswith("_") or hasattr(type(self), name)
        if is_ours or not find_spec("scipy") or not hasattr(self._twin_class(), name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        is_method = callable(getattr(self._twin_class(), name))
        return functools.partial(self._on_host, name) if is_method else self._on_host(name)


def device_arrays(value: Any) -> list[NDArray]:
    """Our arrays in nested containers, with an empty one standing for each object with a twin."""

    def stand_in(x: Any) -> Any:
        return new_array(x._backend, dense((0,), BOOL)) if isinstance(x, HasTwin) else x

    return arrays_in(replaced(value, stand_in))


def with_scipy(function: Callable[..., Any], label: str, args: Any, options: dict[str, Any]) -> Any:
    """As `on_host`. Matrices come back too, unless ours lack their format."""
    arrays = device_arrays((args, options))

    def call(_: Any, given: tuple[Any, dict[str, Any]]) -> Any:
        args, options = replaced(given, lambda x: x._twin() if isinstance(x, HasTwin) else x)
        return function(*args, **options)

    def returned(x: Any) -> Any:
        ours = MATRIX_CLASSES.get(type(x).__name__)
        return ours(x, device=arrays[0].device) if ours and arrays and x.ndim == 2 else x

    return replaced(on_host(call, label, (arrays, (args, options)), {}), returned)
