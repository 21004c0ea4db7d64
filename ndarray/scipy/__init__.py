"""SciPy's functions on the device, with SciPy's names, signatures and results.

Each module's `__all__` lists what has a device version. Its other names are SciPy's own.
"""

import importlib as _importlib
from types import ModuleType as _ModuleType

__all__ = ["fft", "interpolate", "linalg", "ndimage", "signal", "sparse", "spatial", "special"]


def __getattr__(name: str) -> _ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return __all__
