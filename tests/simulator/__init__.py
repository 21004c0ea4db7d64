"""A stand-in for a GPU: NVIDIA's driver and libraries are replaced, and all above them is real.

Kernels are compiled by g++ and run on the host. That shows wrong indexing, overruns, misaligned
accesses, reads of unwritten memory, missing barriers and missing waits between streams. It cannot
show races between blocks, the GPU's own maths functions, or speed.
"""

import importlib

from ndarray.cuda import _bindings
from ndarray.cuda._availability import availability
from tests.simulator.cards import CHOSEN, SMALL_HOPPER
from tests.simulator.compiler import Compiler
from tests.simulator.cublaslt import CublasLt
from tests.simulator.driver import Driver


class OnFirstUse:
    """The stand-in `tests.simulator.<name>`, which is a module that is slow to import."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if self._name not in ("cufft", "nccl"):
            if attribute == "set_stream":
                return lambda handle, stream: None
            _bindings.loaded["driver"].run_all()  # these work at once, on any stream
        return getattr(importlib.import_module(f"tests.simulator.{self._name}"), attribute)


def install(gpus=1, card=CHOSEN or SMALL_HOPPER):
    """Make the simulated GPUs the only ones. Call it before any array is made."""
    _bindings.loaded.update(driver=Driver(gpus, card), nvrtc=Compiler(), cublasLt=CublasLt())
    for name in ("cublas", "cufft", "cusolver", "cusolverSp", "cusparse", "nccl"):
        _bindings.loaded[name] = OnFirstUse(name)
    for name in ("cusparseSpGEMM_workEstimation", "cusparseSpGEMM_compute"):
        _bindings.loaded[name] = lambda *given: OnFirstUse("cusparse").sp_gemm_stage(*given)
    availability.cache_clear()


def is_installed():
    return isinstance(_bindings.loaded.get("driver"), Driver)
