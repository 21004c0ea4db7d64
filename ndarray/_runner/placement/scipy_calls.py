"""Places a script's calls of SciPy's functions, where `ndarray.scipy` has them too."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import ndarray as nd
from ndarray._core.host import arrays_in
from ndarray._runner.placement import work
from ndarray._runner.placement.functions import PARAMETER_SIZE, Function
from ndarray._runner.placement.memory import View

# The weights of their functions, unless `work` knows the name. Objects stay SciPy's own.
MODULES: dict[str, float] = {"linalg": 0.1, "spatial.distance": 1}
MODULES |= {"fft": 20, "ndimage": 20, "signal": 20, "special": 20, "interpolate": 50}


def version_of(function: Any) -> Callable[..., Any] | None:
    """What to call for one of SciPy's functions, if it has a device version."""
    name = getattr(function, "__name__", "")
    if isinstance(function, type) or name in work.ON_HOST:
        return None
    for module in MODULES:
        if getattr(sys.modules.get(f"scipy.{module}"), "__dict__", {}).get(name) is function:
            return _placed(module, name)
    return None


@functools.cache
def _placed(module: str, name: str) -> Callable[..., Any] | None:
    ours = importlib.import_module(f"ndarray.scipy.{module}")
    if name not in ours.__all__:
        return None

    def on_device(*args: Any, **options: Any) -> Any:
        if module == "special" and not all(x.dtype.char in "fdFD" for x in arrays_in(args)):
            raise NotImplementedError  # SciPy's releases differ in the dtypes that those give
        try:
            with nd.configure(host_fallback="raise"):
                return getattr(ours, name)(*args, **options)
        except nd.errors.HostError as error:
            raise NotImplementedError from error

    theirs = getattr(sys.modules[f"scipy.{module}"], name)
    weight, count = work.work_of(f"{module}.{name}", work.work_of(name, (MODULES[module], None)))
    function = Function(f"scipy.{module}.{name}", theirs, on_device, weight, count)
    function.may_write = True

    def call(*args: Any, **options: Any) -> Any:
        named = {key: _parameter(value) for key, value in options.items()}
        kept = int(module != "signal")  # its filters take their coefficients first
        return function(*args[:kept], *map(_parameter, args[kept:]), **named)

    return call


def _parameter(value: Any) -> Any:
    """Footprints and coefficients decide what is recorded, so they are best left on the host."""
    is_own = isinstance(value, View) and value._base is None and not value._memory.is_held
    return value.__array__() if is_own and value.size <= PARAMETER_SIZE else value
