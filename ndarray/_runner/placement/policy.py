"""Chooses the side for each operation. Sizes and counts decide, never a clock, so bits repeat.

An operation's *gain* is its estimated time on the host less that on the device, in nanoseconds.
Nothing is bought until the gains that were missed would have paid for it, which bounds the loss:

- `savings` are all the gains, less the GPU's start, its compiles, reads and moves. The GPU is in
  use only while they last. They get one advance, since a loop compiles most in its first turns:
  work that is sent home just then has paid for nothing, and comes back in other kernels.
- Each memory's `balance` sums the gains of its own operations, and it moves when that reaches the
  cost of moving. That cost doubles whenever it is sent home. Results inherit both.
- `trend` is the recent part of the savings. While reads and moves make it negative, it counts
  against every gain: the array that feeds `(x * 2).sum()` is not the one that is read.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base.counters import counters
from ndarray._core.devices import backend_for, current_device
from ndarray._runner.placement.memory import Memory, View, all_memories
from ndarray.cuda import _background
from ndarray.errors import Error

DEVICE_CALL, READ = 1_100.0, 35_000.0
MOVE, MOVED_BYTE = 20_000.0, 0.2  # there and back
MAX_INERTIA = 64.0
COMPILE, ALONGSIDE = 80e6, 30e6  # a kernel, and each other one that compiles at the same time
BEFORE_OPENING, BEFORE_USE = 600e6, 600e6  # the context opens in the background between the two
ADVANCE = 1200e6  # on the savings, when the GPU first comes into use
BEST_TREND, WORST_TREND = 1e6, -250e3

_EITHER = 0  # where the one who asks can run an operation
HOST = _HOST = 1
DEVICE = _DEVICE = 2

SMALL = "the arrays are too small"
TOO_LITTLE = "there was too little work to pay for starting the GPU and compiling"
NOT_WORTH_MOVING = "moving the arrays and reading results would cost more than it saves"
SHARED = "a library, a buffer or a file shares an array"
TRAPS = frozenset(("call", "log", "raise"))
TRAPPED = "the script traps floating-point errors"
NO_GPU = "there is no GPU"
NO_DEVICE_FORM = "an argument has no device form"


class Account:
    """It also sums the estimated host time of the work so far, by where it ran and why.

    That is `on_device`, `small`, `waiting` for the savings, and the `tally` of the rarer reasons.
    """

    def __init__(self) -> None:
        self.savings, self.trend, self.kernels = -BEFORE_OPENING, 0.0, 0
        self.advance = ADVANCE
        self.host_call, self.may_trap = 500.0, False
        self.is_in_use, self.is_off, self.has_gpu = False, False, True
        self.when_off: Callable[[], object] | None = None
        self.small, self.waiting, self.on_device = 0.0, 0.0, 0.0
        self.tally: dict[str, float] = {}
        self.opening: Callable[[], Any] | None = None
        self.watcher: Callable[[str | None, str, float], object] | None = None
        self.when_used: Callable[[], object] | None = None

    def turn_off(self) -> None:
        """Streams, graphs and gradients need all arrays on the device, and current there."""
        self.is_off = True
        for hook in filter(None, (self.when_off, self.when_used)):
            hook()
        for memory in all_memories():
            memory.hold()

    def note(self, reason: str | None, gain: float) -> None:
        host_time = max(gain + DEVICE_CALL, 0.0) if gain else 0.0
        if reason is None:
            self.on_device += host_time
        elif reason is SMALL:
            self.small += host_time
        elif reason is TOO_LITTLE:
            self.waiting += host_time
        else:
            self.tally[reason] = self.tally.get(reason, 0.0) + host_time

    def is_at_home(self, gain: float) -> bool:
        """Whether work on arrays that are on the host alone stays there, with no more thought."""
        if self.watcher is not None or self.is_off:
            return False
        if gain > 0:
            limit = 0.0 if self.opening is None else BEFORE_USE
            if self.has_gpu and (self.is_in_use or self.savings + gain >= limit):
                return False
            self.earn(gain)
        self.note(TOO_LITTLE if gain > 0 else SMALL, gain)
        return True

    def shares(self) -> dict[str, float]:
        """The time on the host, by reason."""
        return self.tally | {SMALL: self.small, self.explained(TOO_LITTLE): self.waiting}

    def explained(self, reason: str) -> str:
        """A reason as it is known now. Only enough work shows that there is no GPU."""
        return NO_GPU if reason == TOO_LITTLE and not self.has_gpu else reason

    def earn(self, gain: float) -> None:
        self.savings = max(self.savings + gain, -BEFORE_OPENING)
        self.trend = _between(self.trend + gain, WORST_TREND, BEST_TREND)

    def is_open(self, gain: float) -> bool:
        """Whether the GPU is in use, if that gain is yet to be earned."""
        if self.opening is not None:
            kernels = counters.compiles + counters.disk_hits  # the disk cache must not matter
            if kernels > self.kernels:
                self.savings -= COMPILE + ALONGSIDE * (kernels - self.kernels - 1)
                self.kernels = kernels
        savings = max(self.savings + gain, -BEFORE_OPENING)
        if self.opening is None and savings >= 0 and self.has_gpu:
            self.kernels = counters.compiles + counters.disk_hits
            self.opening = _background.start(_open)
        if savings < 0:
            self.is_in_use = False
        elif not self.is_in_use and savings >= BEFORE_USE and self.has_gpu:
            self.is_in_use = self.has_gpu = self.opening()  # type: ignore[misc]
            self.savings, self.advance = self.savings + self.advance, 0.0
            if self.is_in_use and self.when_used:
                self.when_used()
        return self.is_in_use


account = _account = Account()  # compiled, the second name costs no look-up


def _open() -> bool:
    try:
        return current_device() != "cpu" and backend_for(None).is_accelerator
    except (Error, OSError) as error:
        logging.getLogger("ndarray").warning("ndarray: all work stays on the host: %s", error)
        return False


def _between(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def gain_of(work: float) -> float:
    """For that many steps of a simple operation, which are slower once they leave the cache."""
    return _account.host_call + work * (0.6 if work < 200_000 else 1.5) - DEVICE_CALL


def gain_of_read(count: float) -> float:
    """For showing that many elements."""
    return -READ - count


def charge_reads(count: int) -> None:
    _account.earn(-READ * count)


def charge_work(views: list[View], gain: float, reads: int) -> None:
    """For an operation that went to the device. A positive gain has been counted already."""
    _account.note(None, gain)
    _account.earn(_between(gain, -DEVICE_CALL, 0.0) - READ * reads)
    for view in views:
        view._memory.balance -= READ * reads


def _cost_of_move(memory: Memory) -> float:
    return MOVE + MOVED_BYTE * memory.nbytes()


def _resistance(memory: Memory) -> float:
    """The balance at which it moves."""
    return _cost_of_move(memory) * memory.inertia


def stays_because(views: list[View], gain: float, side: int = _EITHER) -> str | None:
    """Why an operation on these arrays runs on the host, or None if it goes to the device.

    The gain counts only if the answer is the caller's `side`, since otherwise another will ask.
    On the host that caller has lent the arrays, so they seem pinned whether they are or not.
    """
    for view in views:
        if view._memory.is_fixed:
            return SHARED
    if _account.may_trap and not TRAPS.isdisjoint(np.geterr().values()):
        return TRAPPED
    earned = max(gain, 0.0)
    if gain:
        gain += min(_account.trend + earned, 0.0)
    reason = _reason_to_stay(views, gain, side == _HOST)
    if not _account.is_open(earned):
        reason = reason or TOO_LITTLE
    if side != (_HOST if reason is None else _DEVICE):
        _account.earn(earned)
        previous = None
        for view in views:
            if (memory := view._memory) is not previous:
                limit, previous = _resistance(memory), memory
                memory.balance = _between(memory.balance + gain, -limit, limit)
    return reason


def _reason_to_stay(views: list[View], gain: float, are_lent: bool) -> str | None:
    """By the gain, and by where each memory is and leans."""
    lean = gain if views else gain - MOVE  # a new array may be meant for the host
    reason, previous = NOT_WORTH_MOVING if gain > 0 else SMALL, None
    for view in views:
        if (memory := view._memory) is previous:
            continue
        limit, previous = _resistance(memory), memory
        if not (memory.on_device or are_lent) and memory.is_pinned():  # each use copies it
            lean, reason = lean - _cost_of_move(memory), SHARED
        else:
            lean += _between(memory.balance, -limit, limit)
            lean += limit * (memory.on_device - memory.on_host)
    return None if lean > 0 else reason


def has_settled_home(view: View) -> bool:
    """Whether its latest work would have lost as much on the device as a move costs."""
    return view._memory.balance <= -_resistance(view._memory)


def why_refused(views: list[View]) -> str:
    return SHARED if any(each._memory.is_pinned() for each in views) else NO_DEVICE_FORM


def charge_move(view: View, reason: str | None) -> None:
    """Half of a round trip, and the memory starts afresh."""
    _account.earn(-_cost_of_move(view._memory) / 2)
    view._memory.balance = 0.0
    if reason is SMALL or reason is NOT_WORTH_MOVING:
        view._memory.inertia = min(2 * view._memory.inertia, MAX_INERTIA)


def inherit(result: Any, views: list[View], gain: float) -> Any:
    """Give a new array the standing of its operands, and return it."""
    if isinstance(result, View):
        view = result
        memory, total = view._memory, 0.0
        if not memory.balance:
            for view in views:
                total += view._memory.balance
                memory.inertia = max(memory.inertia, view._memory.inertia)
            memory.balance = total or gain
    return result
