"""Fourier transforms, by NumPy."""

from __future__ import annotations

import numpy as np

from ndarray._base.layout import Ints


def transform(source: np.ndarray, target: np.ndarray, axes: Ints, inverse: bool) -> None:
    """The unscaled transform along consecutive axes. If either array is real, the last is halved.

    Complex arrays may be one and the same. A real target may cost the source its contents.
    """
    if target.dtype.kind == "f":
        target[...] = np.fft.irfftn(source, [target.shape[n] for n in axes], axes, "forward")
    elif source.dtype.kind == "f":
        target[...] = np.fft.rfftn(source, axes=axes)
    elif inverse:
        target[...] = np.fft.ifftn(source, axes=axes, norm="forward")
    else:
        target[...] = np.fft.fftn(source, axes=axes)
