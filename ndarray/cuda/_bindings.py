"""NVIDIA's Python bindings, imported on first use. The simulator replaces what this returns."""

from __future__ import annotations

import importlib
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ndarray._base import clock
from ndarray.errors import CudaError

INSTALL = 'install the {0} extra: pip install ".[{0}]" in a clone of ndarray'
OLDEST_TOOLKIT = 12, 8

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
# The libraries that are numbered as CUDA is, and how each tells its major and minor version.
VERSIONS: dict[str, Callable[[Any], tuple[int, int]]] = {
    "nvrtc": lambda module: module.nvrtcVersion()[1:],
    "cublasLt": lambda module: divmod(module.get_version() // 100, 100),
}
loaded: dict[str, Any] = {}


def cuda_major() -> int:
    """The CUDA that the installed bindings are for. The libraries are taken from the same."""
    import cuda.bindings

    return int(cuda.bindings.__version__.partition(".")[0])


def load(name: str) -> Any:
    """The bindings of the driver, or of a library named as in `_MODULES`."""
    if name not in loaded:
        extra = "cu13"
        try:
            extra = f"{'nccl-' * (name == 'nccl')}cu{cuda_major()}"
            with clock.compiling():
                module = importlib.import_module(_MODULES[name])
                if name != "driver":
                    locate(name.removesuffix("Sp"))  # which is part of cuSOLVER
            if name in VERSIONS:
                _check_version(name, VERSIONS[name](module))
        except (ImportError, RuntimeError, OSError) as error:
            fix = INSTALL.format(extra)
            raise CudaError(f"{name} could not be loaded; {fix}\n{error}") from error
        loaded[name] = module
    return loaded[name]


def _check_version(name: str, version: tuple[int, int]) -> None:
    """The bindings call whichever copy came into the process first, which need not be ours."""
    found = f"{name} {version[0]}.{version[1]}"
    if version < OLDEST_TOOLKIT:
        raise RuntimeError("{} was found, and {}.{} is the oldest".format(found, *OLDEST_TOOLKIT))
    if version[0] != cuda_major():
        logging.getLogger("ndarray").warning(
            f"ndarray: {found} is in use beside bindings for CUDA {cuda_major()}, since another "
            "package loaded it or no other is installed, so results may round differently; install "
            "the extra (cu12 or cu13) that matches your other GPU packages"
        )


def locate(name: str) -> str:
    """Load a library from a wheel, conda or a toolkit, and return its path."""
    import ctypes

    from cuda.pathfinder import load_nvidia_dynamic_lib

    # The pathfinder prefers a library that is loaded, and otherwise the newest CUDA's.
    for path in _in_wheel(name):
        ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    return str(load_nvidia_dynamic_lib(name).abs_path)


def _in_wheel(name: str) -> list[Path]:
    """A library's files in NVIDIA's Linux wheel for the bindings' CUDA, in the order of loading."""
    folders_in_12 = {"nvrtc": "cuda_nvrtc", "cublasLt": "cublas"}
    folder = folders_in_12.get(name, name) if cuda_major() == 12 else f"cu{cuda_major()}"
    for root in sys.path:
        files = Path(root, "nvidia", folder, "lib")
        if found := [*files.glob(f"lib{name}-builtins.so.*"), *files.glob(f"lib{name}.so.*")]:
            return found
    return []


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

    try:
        return "driver" in loaded or bool(
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        )
    except OSError:
        return False
