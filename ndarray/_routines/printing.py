"""Arrays as text, in NumPy's format and under its print options."""

from __future__ import annotations

import numpy as np

from ndarray._core import dtypes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import method
from ndarray._routines.joining import along, concatenate

WHOLE_DOWNLOAD_BYTES = 1 << 24
_IMPLIED_DTYPES = ("bool", "int64", "float64", "complex128")


def _text(x: NDArray, separator: str, prefix: str, suffix: str) -> str:
    options = np.get_printoptions()
    edge, summarised = options["edgeitems"], x.size > options["threshold"]
    if summarised and x.nbytes > WHOLE_DOWNLOAD_BYTES:
        for axis, length in enumerate(x.shape):
            if length > 2 * edge + 1:  # one more than is shown, so that NumPy writes the dots
                x = concatenate(
                    [x[along(axis, None, edge + 1)], x[along(axis, length - edge, None)]], axis
                )
    values = x.to_numpy()
    if dtypes.name(x.dtype) in dtypes.EXTENDED:
        values = values.astype(np.float32)
    if not values.ndim and not prefix:
        return str(values)
    threshold = 0 if summarised else None
    return np.array2string(
        values, separator=separator, prefix=prefix, suffix=suffix, threshold=threshold
    )


@method("__str__")
def _str(self: NDArray) -> str:
    return _text(self, " ", "", "")


@method("__repr__")
def _repr(self: NDArray) -> str:
    options, notes = np.get_printoptions(), []
    if self.size > options["threshold"] or (not self.size and self.shape != (0,)):
        notes.append(f"shape={self.shape}")
    if dtypes.name(self.dtype) not in _IMPLIED_DTYPES or not self.size:
        notes.append(f"dtype={self.dtype}")
    text = f"array({_text(self, ', ', 'array(', ',')},"
    ending = ", ".join([*notes, f"device='{self.device}')"])
    fits = len(text.rpartition("\n")[2]) + len(ending) < options["linewidth"]
    return text + (" " if fits else "\n      ") + ending


@method("__format__")
def _format(self: NDArray, spec: str) -> str:
    if not spec:
        return str(self)
    return object.__format__(self, spec) if self.ndim else format(self.item(), spec)
