"""Launches a queue of kernels: as one CUDA graph, if the same kernels have come often enough.

Nothing is frozen. Every launch brings its own arguments and grids, and a node is patched where
they differ from the last ones.
"""

from __future__ import annotations

import contextlib
from typing import Any

from ndarray._backends.cuda.launches import Bound, Compiled, Launcher, Single
from ndarray._base.cache import Cache
from ndarray._base.counters import counters
from ndarray._base.lifetimes import when_freed
from ndarray.cuda._driver import checked
from ndarray.errors import OutOfMemoryError

SIGHTINGS = 3  # before a graph is built, which costs as much as two launches of each kernel
MAX_NODES = 1 << 13  # in all the graphs that are kept


class Replays:
    """Use it under the tape's lock, and outside a capture."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._graphs: Cache[tuple[Compiled, ...], KernelGraph] = Cache(MAX_NODES)
        self._sightings: Cache[int, int] = Cache(1 << 12)  # by the hash of a key

    def forget(self) -> None:
        self._graphs.clear()

    def launch(self, queue: list[Bound], done: list[Any]) -> None:
        graph = self._graph_for(queue) if len(queue) > 1 else None
        if graph is not None:
            with self._launcher.context.current():
                return graph.launch(queue, done)
        for single, argument, _ in queue:
            single.launch(argument, done)
        return None

    def _graph_for(self, queue: list[Bound]) -> KernelGraph | None:
        kernels = []
        for single, _, _ in queue:
            kernels.append(single.compiled)
        key = tuple(kernels)
        graph = self._graphs.get(key)
        if graph is None:
            sightings = self._sightings.pop(hash(key), 0) + 1
            if sightings < SIGHTINGS:
                self._sightings.keep(hash(key), sightings)
            else:
                with contextlib.suppress(OutOfMemoryError):
                    graph = self._graphs.keep(key, KernelGraph(self._launcher, queue), len(key))
        return graph


class _Handles:
    """The driver's objects last as long as this, and so do the kernels that they name."""


class KernelGraph:
    """A chain of kernel nodes, with the argument and the geometry that each was last given."""

    def __init__(self, launcher: Launcher, queue: list[Bound]) -> None:
        context, driver = launcher.context, launcher.context.driver
        self._launcher, self._handles = launcher, _Handles()
        self._patch, self._launch = driver.cuGraphExecKernelNodeSetParams, driver.cuGraphLaunch
        graph = context.call("cuGraphCreate", 0)
        when_freed(self._handles, driver.cuGraphDestroy, graph)
        self._nodes: list[Any] = []
        self._parameters: list[Any] = []
        self._arguments: list[bytes] = [argument for _, argument, _ in queue]
        self._singles: list[Single] = [single for single, _, _ in queue]
        for single, argument, _ in queue:
            own = driver.CUDA_KERNEL_NODE_PARAMS()
            own.func, own.kernelParams = single.compiled.function, launcher.parameters
            own.gridDimX, own.gridDimY, own.gridDimZ = single.geometry[:3]
            own.blockDimX, own.blockDimY, own.blockDimZ, own.sharedMemBytes = single.geometry[3:]
            launcher.argument_bytes[: len(argument)] = argument
            after = self._nodes[-1:]
            self._nodes.append(context.call("cuGraphAddKernelNode", graph, after, len(after), own))
            self._parameters.append(own)
        self._executable = context.call("cuGraphInstantiate", graph, 0)
        when_freed(self._handles, driver.cuGraphExecDestroy, self._executable)

    def launch(self, queue: list[Bound], done: list[Any]) -> None:
        """The queue has the kernels that this was built from."""
        for number in range(len(queue)):
            single, argument, _ = queue[number]
            if argument != self._arguments[number] or single is not self._singles[number]:
                self._update(number, single, argument)
        launched = [None] * len(queue)
        try:
            (status,) = self._launch(self._executable, self._launcher.context.stream_handle)
        except BaseException:
            done += launched  # an interrupt can be delivered only once the driver has returned
            raise
        if status:
            checked("cuGraphLaunch", status)
        done += launched
        counters.launches += len(queue)
        counters.replays += 1

    def _update(self, number: int, single: Single, argument: bytes) -> None:
        own = self._parameters[number]
        self._arguments[number] = b""  # unknown, should this be interrupted
        if single is not self._singles[number]:
            own.gridDimX, own.gridDimY = single.geometry[:2]
            self._singles[number] = single
        self._launcher.argument_bytes[: len(argument)] = argument
        (status,) = self._patch(self._executable, self._nodes[number], own)
        if status:
            checked("cuGraphExecKernelNodeSetParams", status)
        self._arguments[number] = argument
