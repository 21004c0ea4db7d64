"""Errors that only the device can find, and the threads that they must reach.

An instruction that can fail has words of its own in host memory, which its kernel sets. The error
is raised once: in the thread that recorded the instruction, or sooner in one that reads a storage
which it may have spoiled. A storage's `suspects` is a list of faults and of other such lists, which
is searched only when something has failed, and emptied when the work is known to have passed.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from ndarray._base.events import emit
from ndarray._base.lifetimes import new_sentinel
from ndarray._ir.instructions import Fault, Instruction, Storage
from ndarray.cuda._context import Context
from ndarray.cuda.memory._allocator import Receipt

PAGE_BYTES, REPORT_BYTES = 4096, 16
CLEAR = bytes(PAGE_BYTES)
MAX_UNCHECKED = 4096  # lists of suspects, beyond which the host waits to empty them
MAX_SHOWN = 8  # failures in one exception

Suspects = list[Any]


class DeviceFault(Fault):
    """`failure` is the error's text, from when it is found until it is raised."""

    thread: threading.Thread
    sentinel: object
    failure: str | None = None
    was_found = False

    @property
    def words(self) -> Any:
        return (ctypes.c_int64 * 2).from_address(int.from_bytes(self, "little"))

    def report(self) -> None:
        """Set the flag from the host."""
        self.words[0] = 1


class Faults:
    """Those of one GPU. Call all but `new` under the tape's lock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pages: list[ctypes.Array[ctypes.c_char]] = []
        self._receipts: dict[int, Receipt] = {}  # by address
        self._spare: list[Receipt] = []
        self._unused: list[int] = []
        self._launched: list[DeviceFault] = []  # and not yet known to have passed
        self._failed: list[DeviceFault] = []
        self._lists: list[Suspects] = []  # each comes after those that it holds
        self._limit = MAX_UNCHECKED

    @property
    def exist(self) -> bool:
        return len(self._spare) < len(self._receipts)

    def new(self) -> DeviceFault:
        """For an instruction that the calling thread is about to record."""
        try:
            address = self._spare.pop().pointer
        except IndexError:
            address = self._new_address()
        fault = DeviceFault(address.to_bytes(8, "little"))
        fault.sentinel, fault.thread = new_sentinel(), threading.current_thread()
        receipt = self._receipts[address] = Receipt(fault.sentinel, self._spare.append)
        receipt.pointer = address
        return fault

    def trace(self, instructions: list[Instruction]) -> None:
        """Pass suspicion from inputs to outputs, for instructions that are about to run."""
        self._make_room()
        for instruction in instructions:
            suspects: Suspects = []
            for position in range(instruction.count):
                storage = instruction.storage(position)
                if storage.suspects:
                    _add(suspects, storage.suspects)
            if instruction.shaped.signature.operation.can_fail:
                self._launched.append(instruction.scalars[-1])
                suspects = self._listed([*suspects, instruction.scalars[-1]])
            elif suspects:
                suspects = self._listed(suspects) if len(suspects) > 1 else suspects[0]
            for storage in instruction.outputs if suspects else ():
                storage.suspects = suspects

    def trace_replay(
        self, faults: Sequence[DeviceFault], read: Iterable[Storage], written: Iterable[Storage]
    ) -> None:
        """The same for a graph or a custom kernel, in which any write may depend on any read."""
        self._make_room()
        for fault in faults:
            fault.thread, fault.was_found = threading.current_thread(), bool(fault.failure)
        self._launched += faults
        if suspects := [*faults, *(each.suspects for each in read if each.suspects)]:
            self._listed(suspects)
            for storage in written:
                storage.suspects = suspects

    def check(self, read: Storage | None, is_idle: bool) -> None:
        """Raise what is due after a read of a storage, or after a wait if that is None.

        A wait also raises for the threads that have ended. `is_idle` says that all work is done.
        """
        self._collect()
        due = []
        if self._failed:
            caller = threading.current_thread()
            spoilers = _faults_in(read.suspects if read else None)
            due = [
                fault
                for fault in self._failed
                if fault.thread is caller
                or id(fault) in spoilers
                or (read is None and not fault.thread.is_alive())
            ]
        texts = [fault.failure or "" for fault in due]
        for fault in due:
            fault.failure = None
        self._failed = [fault for fault in self._failed if fault.failure]
        if is_idle:
            self._forget_passed()
        if due:
            text = "\n".join(list(dict.fromkeys(texts))[:MAX_SHOWN])
            emit("fault", device=f"cuda:{self._context.ordinal}", error=text, fatal=False)
            raise due[0].error(text)

    def _listed(self, suspects: Suspects) -> Suspects:
        self._lists.append(suspects)
        return suspects

    def _make_room(self) -> None:
        if len(self._lists) > self._limit:
            self._context.drain()
            self._collect()
            self._forget_passed()

    def _collect(self) -> None:
        """Find the flags that are set, and clear them."""
        if any(page.raw != CLEAR for page in self._pages):
            for fault in self._launched:
                is_set, value = words = fault.words
                if is_set and not fault.was_found:  # a kernel that still runs may set it again
                    fault.failure, fault.was_found = fault.text(value), True
                    self._failed.append(fault)
                if is_set:
                    words[:] = 0, 0

    def _forget_passed(self) -> None:
        """With the device idle and the flags collected, leave only failures among the suspects."""
        for suspects in self._lists:
            inside = self._failed and [
                fault for each in suspects for fault in (each if type(each) is list else [each])
            ]
            suspects[:] = [fault for fault in dict.fromkeys(inside) if fault.failure][:MAX_SHOWN]
        self._launched, self._lists = [], [each for each in self._lists if each]
        self._limit = MAX_UNCHECKED + len(self._lists)

    def _new_address(self) -> int:
        try:
            return self._unused.pop()
        except IndexError:
            start = self._context.mapped_memory(PAGE_BYTES)
            page = (ctypes.c_char * PAGE_BYTES).from_address(start)
            page.raw = CLEAR
            self._pages.append(page)
            self._unused += range(start + REPORT_BYTES, start + PAGE_BYTES, REPORT_BYTES)
            return start


def _add(suspects: Suspects, more: Suspects) -> None:
    """Of two lists of which one holds the other, only that is needed, so a chain makes few."""
    if suspects and _holds(more, suspects[-1]):
        suspects[-1] = more
    elif not (suspects and _holds(suspects[-1], more)):
        suspects.append(more)


def _holds(outer: Suspects, inner: Suspects) -> bool:
    for each in outer:
        if each is inner:
            return True
    return outer is inner


def _faults_in(suspects: Suspects | None) -> set[int]:
    """The ids of all that a list of suspects leads to."""
    found, waiting = set(), [suspects or []]
    while waiting:
        for each in waiting.pop():
            if id(each) not in found and type(each) is list:
                waiting.append(each)
            found.add(id(each))
    return found
