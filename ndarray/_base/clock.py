"""Shares a thread's time among the phases of its work, while `profile` asks for that."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from threading import get_ident
from time import perf_counter

PHASES = "recording", "planning", "compiling", "launching", "waiting"


class _Nothing:
    """Unlike `contextlib.nullcontext`, this is compiled."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        return None


NOTHING = _Nothing()


class Clock:
    """Time belongs to the innermost phase. Outside all others it counts as recording."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self.thread, self._phase, self._since = get_ident(), PHASES[0], perf_counter()

    def _switch(self, name: str) -> str:
        before, now = self._phase, perf_counter()
        self.seconds[before] += now - self._since
        self._phase, self._since = name, now
        return before

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        before = self._switch(name)
        try:
            yield
        finally:
            self._switch(before)


_running: ContextVar[Clock | None] = ContextVar("ndarray.clock", default=None)


@contextlib.contextmanager
def running() -> Iterator[dict[str, float]]:
    """The seconds of each phase in this block, which are complete once it ends."""
    token = _running.set(clock := Clock())
    try:
        with clock.phase(PHASES[0]):
            yield clock.seconds
    finally:
        _running.reset(token)


def phase(name: str) -> contextlib.AbstractContextManager[None]:
    clock = _running.get()
    return clock.phase(name) if clock and clock.thread == get_ident() else NOTHING


# While a launch is being timed: what stops its timer, and starts it again.
toggle_timer: ContextVar[Callable[[], object] | None] = ContextVar("ndarray.timer", default=None)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """The phase in which kernels or libraries load, which is no part of any kernel's time."""
    with phase("compiling"), contextlib.ExitStack() as stack:
        if toggle := toggle_timer.get():
            toggle()
            stack.callback(toggle)
            stack.callback(toggle_timer.reset, toggle_timer.set(None))
        yield
