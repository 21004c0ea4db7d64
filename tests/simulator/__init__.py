"""A stand-in for a GPU: the driver, NVRTC and cuBLASLt are replaced, and all above them is real.

Kernels are compiled by g++ and run on the host. That shows wrong indexing, overruns, misaligned
accesses, reads of unwritten memory and missing barriers. It cannot show races between blocks or
streams, the GPU's own maths functions, or speed.
"""

from ndarray.cuda import _context, _libraries
from tests.simulator.compiler import Compiler
from tests.simulator.cublaslt import CublasLt
from tests.simulator.driver import Driver


def install(gpus=1):
    """Make the simulated GPUs the only ones. Call it before any array is made."""
    _libraries.loaded.update(driver=Driver(gpus), nvrtc=Compiler(), cublasLt=CublasLt())
    _context.device_count.cache_clear()


def is_installed():
    return isinstance(_libraries.loaded.get("driver"), Driver)
