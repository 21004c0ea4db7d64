"""The exceptions. Each also derives from the built-in that NumPy would raise."""

import typing

import numpy as np

__all__ = [
    "ArgumentError", "AxisError", "CaptureError", "CompileError", "CudaError", "DTypeError",
    "DeviceError", "Error", "ExchangeError", "FatalError", "HostError", "HostWarning",
    "IndexingError", "OutOfMemoryError", "RangeError", "RankError", "ShapeError", "StaleError",
    "UnsupportedError",
]  # fmt: skip


class Error(Exception):
    """The base of every exception that ndarray defines.

    Where CUDA is the cause, `library`, `call` and `code` name it, its function and its status.
    """

    library: str | None = None
    call: str | None = None
    code: int | None = None

    def of(self, library: str | None, call: str | None, code: int | None) -> typing.Self:
        """Itself, with its cause."""
        self.library, self.call, self.code = library, call, code
        return self

    def __reduce__(self) -> tuple[typing.Any, ...]:
        """Without this Dask's tblib skips the constructor, which some of the built-ins need."""
        return type(self), self.args, self.__dict__


class ArgumentError(Error, ValueError):
    """An argument has a value that makes no sense."""


class ShapeError(Error, ValueError):
    """Shapes do not fit together, or a size is impossible."""


class AxisError(Error, np.exceptions.AxisError):
    """An axis is out of range."""


class DTypeError(Error, TypeError):
    """A type is unsupported, or does not suit the operation."""


class IndexingError(Error, IndexError):
    """An index is out of range or of the wrong kind."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix has the wrong shape or values. `linalg.LinAlgError`, NumPy's own, catches it."""


class RangeError(Error, OverflowError):
    """A Python integer does not fit the dtype."""


class DeviceError(Error, ValueError):
    """A device does not exist, or the operands are on different ones."""


class ExchangeError(Error, BufferError):
    """Memory cannot be shared with another library in the way asked for."""


class UnsupportedError(Error, NotImplementedError):
    """NumPy can do this, and ndarray cannot."""


class HostError(Error, RuntimeError):
    """The configuration forbids this implicit transfer or fallback to the host."""


class StaleError(Error, RuntimeError):
    """An array that a backward pass needs has been written since the forward pass."""


class OutOfMemoryError(Error, MemoryError):
    """The device has too little memory left."""


class CudaError(Error, RuntimeError):
    """The driver or a CUDA library failed, or is missing."""


class FatalError(CudaError):
    """The GPU cannot be used again in this process: it had a fatal fault, or this is a fork."""


class RankError(Error, TimeoutError):
    """Another rank of a communicator did not come in time."""


class CaptureError(Error, RuntimeError):
    """This cannot be done while a graph is being captured, or before one has been."""


class CompileError(CudaError):
    """NVRTC rejected a kernel. `log` holds what it printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(f"{message}\n{log}".rstrip())
        self.log = log


class HostWarning(UserWarning):
    """Data or work went to the host without the program saying so."""
