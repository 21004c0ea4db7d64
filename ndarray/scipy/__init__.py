"""SciPy's functions on the device, with SciPy's names, signatures and results.

Each module's `__all__` lists what has a device version. Its other names are SciPy's own.
"""

from ndarray.scipy._fallback import complete as _complete

__all__ = ["fft", "interpolate", "linalg", "ndimage", "signal", "sparse", "spatial", "special"]
_SUBMODULES = __all__

_complete(globals())
