"""Makes a script's timings true: reading a clock first finishes the work that has been deferred."""

from __future__ import annotations

import functools
import os
import time
import timeit
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ndarray._backends.cuda.backend import CudaBackend
from ndarray._base.counters import warn
from ndarray._core.devices import backends
from ndarray._core.execution import synchronize
from ndarray._runner.routing import StaticPartial

CLOCKS = "monotonic", "perf_counter", "process_time", "time"
SKIPPED = (
    "this timing is too short: most of its operations were skipped, because nothing used their "
    "results; keep or read a result, as in `float(f(x).sum())`"
)
_PROCESS = os.getpid()
_latest: list[tuple[int, int]] = []  # the instructions flushed and dropped by the last reading


def _settled(clock: Callable[[], Any]) -> Any:
    """Wait for all work, warn if most since the last reading was dropped, and read the clock."""
    gpus = [each for each in list(backends.values()) if isinstance(each, CudaBackend)]
    # A forked process cannot reach the GPU, and a graph or a subscriber must not wait for it.
    if os.getpid() != _PROCESS or any(x.context.capturing or x.tape._is_running for x in gpus):
        return clock()
    synchronize()
    flushed, dropped = sum(x.tape.flushed for x in gpus), sum(x.tape.dropped for x in gpus)
    earlier, _latest[:] = _latest[:], [(flushed, dropped)]
    if any(2 * (dropped - were_dropped) > flushed - before for before, were_dropped in earlier):
        warn(SKIPPED, RuntimeWarning)
    return clock()


def install() -> ModuleType:
    """Make `timeit` wait for the device, and return a stand-in for `time` whose clocks do."""
    stand_in = ModuleType(time.__name__)
    names = [name + unit for name in CLOCKS for unit in ("", "_ns")]
    clocks = {x: StaticPartial(_settled, x) for x in [vars(time)[name] for name in names]}
    vars(stand_in).update(vars(time), **{name: clocks[vars(time)[name]] for name in names})
    prepare = timeit.Timer.__init__

    @functools.wraps(prepare)
    def prepare_settled(self: Any, *args: Any, **options: Any) -> None:
        prepare(self, *args, **options)
        self.timer = clocks.get(self.timer, self.timer)

    timeit.Timer.__init__ = prepare_settled  # type: ignore[method-assign]
    timeit.default_timer = stand_in.perf_counter
    return stand_in
