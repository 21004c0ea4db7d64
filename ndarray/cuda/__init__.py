"""The CUDA runtime: devices, streams, graphs, memory and users' kernels."""

from ndarray._base.public import publish as _publish
from ndarray.cuda import memory
from ndarray.cuda._context import HealthChange as _HealthChange
from ndarray.cuda._custom import nvrtc_available
from ndarray.cuda._graphs import Graph
from ndarray.cuda._loading import CompiledKernel, Kernel, Module
from ndarray.cuda._queries import Health as _Health
from ndarray.cuda._queries import health, properties
from ndarray.cuda._streams import Event, Stream
from ndarray.cuda._target import Target as _Target

__all__ = [
    "CompiledKernel", "Event", "Graph", "Kernel", "Module", "Stream", "health", "memory",
    "nvrtc_available", "properties",
]  # fmt: skip

_publish(globals(), _Target, _Health, _HealthChange)
