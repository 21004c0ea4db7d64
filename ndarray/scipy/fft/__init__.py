"""`scipy.fft`: Fourier, cosine and sine transforms.

`overwrite_x` and `workers` change no result, and have no effect.
"""

# fmt: off
# ruff: noqa: I001
from ndarray.fft import fftshift, ifftshift
from ndarray.scipy._fallback import complete as _complete
from ndarray.scipy.fft._cosines import dct, dctn, dst, dstn, idct, idctn, idst, idstn
from ndarray.scipy.fft._fourier import (
    fft, fft2, fftfreq, fftn, hfft, ifft, ifft2, ifftn, ihfft, irfft, irfft2, irfftn, rfft, rfft2,
    rfftfreq, rfftn,
)

__all__ = [
    "dct", "dctn", "dst", "dstn", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "idct",
    "idctn", "idst", "idstn", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft", "irfft2",
    "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]

__getattr__ = _complete(globals())
