"""`scipy.signal`: convolutions and linear filters. Filter design is SciPy's, on the host."""

# fmt: off
# ruff: noqa: I001
from ndarray.scipy._fallback import complete as _complete
from ndarray.scipy.signal._convolution import (
    convolve, convolve2d, correlate, correlate2d, fftconvolve, oaconvolve,
)
from ndarray.scipy.signal._filters import filtfilt, lfilter, sosfilt, sosfiltfilt

__all__ = [
    "convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "filtfilt", "lfilter",
    "oaconvolve", "sosfilt", "sosfiltfilt",
]

__getattr__ = _complete(globals())
