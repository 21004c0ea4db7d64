"""The driver's streams, events and graphs.

Work on the default stream runs at once. On any other it waits for as long as CUDA would let it,
so a missing wait gives a wrong answer every time. `is_lazy` makes the default stream do that too.
"""

import collections
import functools
import itertools
import threading
import time
from types import SimpleNamespace

from cuda.bindings import driver as real

Status = real.CUresult
OK, NOT_READY = Status.CUDA_SUCCESS, Status.CUDA_ERROR_NOT_READY
POLLS = 200  # after which the work has had time enough


class Handle(SimpleNamespace):
    def __int__(self):
        return id(self)


def run_in_order(work):
    """The status of the first that fails."""
    return next(filter(None, (each() for each in work)), None)


class Queue:
    def __init__(self, context):
        self.context, self.work, self.finished, self.polls = context, collections.deque(), 0, 0
        self.captured, self.is_spoilt = None, False

    @property
    def end(self):
        return self.finished + len(self.work)


class Queues:
    CUstream, CUstreamCaptureMode = int, real.CUstreamCaptureMode

    def __init__(self):
        self.is_lazy = False
        self.waits = []  # the streams that were made to wait for an event
        self.faults = {}  # by context; as on a GPU, they are for good
        self.queues = {}
        self._thread = threading.local()
        self._running = threading.RLock()
        self._busy = set()
        self._numbers = itertools.count(0x100)

    @property
    def context(self):
        return getattr(self._thread, "context", 0)

    @property
    def status(self):
        return (self.faults.get(self.context, OK),)

    def queue(self, stream):
        if stream in (0, 1):
            return self.queues.setdefault((self.context, 1), Queue(self.context))
        return self.queues.setdefault(stream, Queue(self.context))

    def enqueue(self, stream, work):
        """`work` may return a status."""
        with self._running:
            queue = self.queue(stream)
            if queue.context != self.context:
                return (Status.CUDA_ERROR_INVALID_HANDLE,)
            if queue.captured is not None:
                queue.captured.append(work)
            else:
                queue.work.append(work)
                if stream in (0, 1) and not self.is_lazy:
                    self.run(queue)
            return self.status

    def run(self, queue, end=None):
        with self._running:
            while queue.work and (end is None or queue.finished < end) and queue not in self._busy:
                try:
                    self._busy.add(queue)  # a finalizer may call the driver in mid-work
                    if queue.context not in self.faults and (status := queue.work[0]()):
                        self.faults[queue.context] = Status(status)
                finally:
                    self._busy.discard(queue)
                    queue.work.popleft()
                    queue.finished += 1
                    queue.polls = 0

    def run_all(self):
        for queue in reversed([*self.queues.values()]):
            self.run(queue)

    def _refuse(self, queues):
        for queue in (capturing := [each for each in queues if each.captured is not None]):
            queue.is_spoilt = True
        return capturing and (Status.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,)

    def _poll(self, queue, end):
        queue.polls += queue.finished < end
        if queue.polls > POLLS:
            self.run(queue, end)
        return (NOT_READY,) if queue.finished < end else self.status

    def cuStreamCreateWithPriority(self, flags, priority):
        assert flags == 1, "the simulator has only streams that ignore the default one"
        self.queue(stream := next(self._numbers))
        return OK, stream

    def cuStreamQuery(self, stream):
        queue = self.queue(stream)
        return self._refuse([queue]) or self._poll(queue, queue.end)

    def cuStreamSynchronize(self, stream):
        queue = self.queue(stream)
        return self._refuse([queue]) or self.run(queue) or self.status

    def cuCtxSynchronize(self):
        own = [each for each in [*self.queues.values()] if each.context == self.context]
        return self._refuse(own) or self.run_all() or self.status

    def cuEventCreate(self, flags):
        return OK, Handle()

    def cuEventRecord(self, event, stream):
        with self._running:
            event.queue = self.queue(stream)
            assert event.queue.captured is None, "the simulator's graphs have no events"
            event.end = event.queue.end + 1
            times = event.times = []
            return self.enqueue(stream, lambda: times.append(time.perf_counter()))

    def cuEventQuery(self, event):
        return self._poll(event.queue, event.end)

    def cuEventSynchronize(self, event):
        return self.run(event.queue, event.end) or self.status

    def cuEventElapsedTime(self, start, end):
        return OK, (end.times[0] - start.times[0]) * 1000

    def cuStreamWaitEvent(self, stream, event, flags):
        self.waits.append(stream)
        wait = functools.partial(self.run, event.queue, event.end)
        return self._refuse([self.queue(stream)]) or self.enqueue(stream, wait)

    def cuStreamBeginCapture(self, stream, mode):
        queue = self.queue(stream)
        queue.captured, queue.is_spoilt = [], False
        return self.status

    def cuStreamEndCapture(self, stream):
        queue = self.queue(stream)
        work, queue.captured = queue.captured, None
        if queue.is_spoilt:
            return Status.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None
        return OK, Handle(work=work)

    def cuGraphInstantiate(self, graph, flags):
        return OK, Handle(work=graph.work[:])

    def cuGraphLaunch(self, graph, stream):
        """A launch also follows the graph's last one, on whichever stream that was."""
        with self._running:
            queue = self.queue(stream)
            if (last := getattr(graph, "last", None)) and last[0] is not queue:
                self.enqueue(stream, functools.partial(self.run, *last))
            graph.last = queue, queue.end + 1
            return self.enqueue(stream, functools.partial(run_in_order, graph.work[:]))

    def cuGraphDestroy(self, graph):
        del graph.work
        return (OK,)

    cuGraphExecDestroy = cuGraphDestroy
