"""Launches a queue of kernels: as one CUDA graph, if the same kernels have come often enough.

Nothing is frozen. Every launch brings its own arguments and grids, and a node is patched where
they differ from the last ones. A library call is a child graph; see recordings.py.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from typing import Any

from ndarray._backends.cuda.launches import Bound, Launcher, Node, Single
from ndarray._base import intrinsics
from ndarray._base.cache import REPEATS, Cache, Sightings
from ndarray._base.counters import counters
from ndarray._base.lifetimes import when_freed
from ndarray.cuda._context import LEGACY_STREAM
from ndarray.cuda._driver import checked
from ndarray.errors import OutOfMemoryError

MAX_NODES = 1 << 13  # in all the graphs of one cache
PATCHES_PER_GRAPH = 32  # that cost as much as building a graph of one kernel

Graphs = Cache[tuple[Hashable, ...], "KernelGraph"]


class Replays:
    """Use it under the tape's lock, and outside a capture."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher, self._sightings = launcher, Sightings(1 << 13)
        self._by_kinds: Graphs = Cache(MAX_NODES)
        # A patch costs most of a launch, so a loop that cycles through buffers gets several graphs.
        self._by_arguments: Graphs = Cache(MAX_NODES)

    def forget(self) -> None:
        self._by_kinds.clear()
        self._by_arguments.clear()

    def launch(self, queue: list[Bound], done: list[Any]) -> None:
        # Even one kernel starts sooner as a graph, which a recording is already.
        stream = self._launcher.context.stream
        is_lone = len(queue) == 1 and type(queue[0][0]) is Single and stream == LEGACY_STREAM
        graph = self._graph_for(queue, stream) if len(queue) > 1 or is_lone else None
        if graph is not None:
            with self._launcher.context.current():
                if graph.launch(queue, done):
                    return
        for node, argument, _ in queue:
            node.launch(argument, done)

    def _graph_for(self, queue: list[Bound], stream: int) -> KernelGraph | None:
        """Each stream has its own, since a launch waits for the same graph's last one."""
        kinds = tuple([bound[0].kind for bound in queue])
        graph = self._cached(self._by_kinds, (stream, kinds), queue, REPEATS)
        if graph is None or graph.is_set_for(queue):
            return graph
        calls: list[Any] = [bound[:2] for bound in queue]
        times = REPEATS if len(queue) > 1 else PATCHES_PER_GRAPH
        return self._cached(self._by_arguments, (stream, tuple(calls)), queue, times) or graph

    def _cached(
        self, graphs: Graphs, key: tuple[Hashable, ...], queue: list[Bound], times: int
    ) -> KernelGraph | None:
        graph = graphs.get(key)
        if graph is None and self._sightings.is_due(key, times):
            with contextlib.suppress(OutOfMemoryError):
                graph = graphs.keep(key, KernelGraph(self._launcher, queue), len(queue))
        return graph


class _Handles:
    """The driver's objects last as long as this, and so do the kernels that they name."""


class KernelGraph:
    """A chain of the driver's nodes, with the node and the argument that each was last given."""

    def __init__(self, launcher: Launcher, queue: list[Bound]) -> None:
        context, driver = launcher.context, launcher.context.driver
        self._launcher, self._handles = launcher, _Handles()
        self._patch = driver.cuGraphExecKernelNodeSetParams
        graph = context.call("cuGraphCreate", 0)
        when_freed(self._handles, driver.cuGraphDestroy, graph)
        self._places: list[Any] = []
        self._parameters: list[Any] = []
        self._arguments: list[bytes] = [argument for _, argument, _ in queue]
        self._nodes: list[Node] = [node for node, _, _ in queue]
        node: Any
        for node, argument, _ in queue:
            if type(node) is Single:
                adding, own = "cuGraphAddKernelNode", _parameters_of(node, launcher)
                intrinsics.put_bytes(launcher.arguments, 0, argument)
            else:
                adding, own = "cuGraphAddChildGraphNode", node.graph
            after = self._places[-1:]
            self._places.append(context.call(adding, graph, after, len(after), own))
            self._parameters.append(own)
        self._executable = context.instantiate(self._handles, graph)

    def is_set_for(self, queue: list[Bound]) -> bool:
        """Whether it needs no patch."""
        for number in range(len(queue)):
            node, argument, _ = queue[number]
            if node is not self._nodes[number] or argument != self._arguments[number]:
                return False
        return True

    def launch(self, queue: list[Bound], done: list[Any]) -> bool:
        """The queue has the kinds that this was built from. Say whether it could be launched."""
        launches = 0
        for number in range(len(queue)):
            node, argument, _ = queue[number]
            if node is not self._nodes[number] or argument != self._arguments[number]:
                self._arguments[number] = b""  # unknown, should this be interrupted
                if type(node) is Single:
                    self._update(number, node, argument)
                elif not self._replace(number, node):
                    return False
                self._nodes[number], self._arguments[number] = node, argument
            launches += node.launches
        self._launcher.context.launch_graph(self._executable, done, len(queue))
        counters.launches += launches
        counters.replays += 1
        return True

    def _update(self, number: int, single: Single, argument: bytes) -> None:
        own = self._parameters[number]
        own.gridDimX, own.gridDimY = single.geometry[:2]
        intrinsics.put_bytes(self._launcher.arguments, 0, argument)
        (status,) = self._patch(self._executable, self._places[number], own)
        if status:
            checked("cuGraphExecKernelNodeSetParams", status)

    def _replace(self, number: int, recording: Any) -> bool:
        """The driver refuses a child graph of another form, which a library is free to give."""
        replace = self._launcher.context.driver.cuGraphExecChildGraphNodeSetParams
        return not replace(self._executable, self._places[number], recording.graph)[0]


def _parameters_of(single: Single, launcher: Launcher) -> Any:
    own = launcher.context.driver.CUDA_KERNEL_NODE_PARAMS()
    own.func, own.kernelParams = single.compiled.function, launcher.parameters
    own.gridDimX, own.gridDimY, own.gridDimZ = single.geometry[:3]
    own.blockDimX, own.blockDimY, own.blockDimZ, own.sharedMemBytes = single.geometry[3:]
    return own
