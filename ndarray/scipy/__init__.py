"""SciPy's functions on the device, with SciPy's names, signatures and results.

Each module's `__all__` lists what has a device version. Its other names are SciPy's own.
"""

import typing as _typing

from ndarray.scipy._fallback import complete as _complete

if _typing.TYPE_CHECKING:
    from ndarray.scipy import fft, interpolate, linalg, ndimage, signal, sparse, spatial, special

__all__ = ["fft", "interpolate", "linalg", "ndimage", "signal", "sparse", "spatial", "special"]
_SUBMODULES = __all__

__getattr__ = _complete(globals())
