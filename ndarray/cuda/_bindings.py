"""NVIDIA's Python bindings, imported on first use. The simulator replaces what this returns."""

from __future__ import annotations

import importlib
from typing import Any

from ndarray.errors import CudaError

INSTALL = 'install the {0} extra: pip install ".[{0}]" in a clone of ndarray'

_MODULES = {
    "driver": "cuda.bindings.driver",
    "nvrtc": "cuda.bindings.nvrtc",
    "cublasLt": "nvmath.bindings.cublasLt",
    "cublas": "nvmath.bindings.cublas",
    "cusolver": "nvmath.bindings.cusolverDn",
    "cusolverSp": "nvmath.bindings.cusolverSp",
    "cufft": "nvmath.bindings.cufft",
    "cusparse": "nvmath.bindings.cusparse",
    "nccl": "nccl.bindings.nccl",
}
loaded: dict[str, Any] = {}


def load(name: str) -> Any:
    """The bindings of the driver, or of a library named as in `_MODULES`."""
    if name not in loaded:
        try:
            module = importlib.import_module(_MODULES[name])
            if name != "driver":
                locate(name.removesuffix("Sp"))  # which is part of cuSOLVER
        except (ImportError, RuntimeError, OSError) as error:
            fix = INSTALL.format("nccl" if name == "nccl" else "cu13")
            raise CudaError(f"{name} could not be loaded; {fix}\n{error}") from error
        loaded[name] = module
    return loaded[name]


def locate(name: str) -> str:
    """Load a library from a wheel, conda or a toolkit, and return its path."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return str(load_nvidia_dynamic_lib(name).abs_path)


def c_function(library: str, name: str, kinds: str) -> Any:
    """A library's C function, which gives a status. `kinds` has p for a pointer, i for an int."""
    if name not in loaded:
        import ctypes

        function = ctypes.CDLL(locate(library))[name]
        function.argtypes = [ctypes.c_void_p if kind == "p" else ctypes.c_int for kind in kinds]
        loaded[name] = function
    return loaded[name]


def has_driver() -> bool:
    """Whether an NVIDIA driver is installed."""
    import ctypes
    import sys

    try:
        return "driver" in loaded or bool(
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        )
    except OSError:
        return False
