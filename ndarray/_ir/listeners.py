"""Those who are shown each instruction while a gradient is being taken; see _autodiff/."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ndarray._ir.instructions import Instruction, Storage
from ndarray.errors import UnsupportedError


class Listener:
    """It keeps what it knows of a storage in that storage's `notes`, right after its `key`."""

    key: object

    def hear(self, instruction: Instruction) -> Any:
        """Called before an instruction is submitted."""
        raise NotImplementedError

    def finish(self, instruction: Instruction, heard: Any) -> None:
        """Called once it has been, with what `hear` gave, unless that was None."""

    def follows(self, storage: Storage) -> bool:
        """Whether a gradient must be able to pass through what this thread does with it."""
        return False

    def wants(self, storage: Storage) -> bool:
        """Whether it depends on an argument, even while a rule works unseen."""
        return False

    def expose(self, storage: Storage) -> None:
        """Its memory is about to be used without an instruction."""

    def hear_of_bypass(self) -> None:
        """Memory may be about to change in a way that no instruction shows."""


listeners: list[Listener] = []  # the outermost first


def announce(instruction: Instruction, submit: Callable[[Instruction], None]) -> None:
    """Submit an instruction in the hearing of the listeners."""
    with instruction.storage(0).backend.lock:
        present, heard = listeners[:], []
        for listener in present:
            heard.append(listener.hear(instruction))
        submit(instruction)
        for number in range(len(present)):
            if heard[number] is not None:
                listener = present[number]
                listener.finish(instruction, heard[number])


def expose(storage: Storage) -> None:
    """Announce that its memory is about to be used without an instruction."""
    for each in listeners[:]:
        each.expose(storage)


def is_followed(storage: Storage) -> bool:
    if storage.notes is not None:
        for each in listeners[:]:
            if each.follows(storage):
                return True
    return False


def refuse_followed(storage: Storage, what: str) -> None:
    """Raise if its values would leave the sight of a gradient that depends on them."""
    if is_followed(storage):
        raise UnsupportedError(
            f"a gradient cannot pass through {what}, and this array depends on an argument that "
            "is being differentiated; use stop_gradient for a constant, or custom_vjp for a rule"
        )


def bypass(storages: Iterable[Storage], what: str) -> None:
    """Announce that `what` is about to read or write these storages, without an instruction."""
    if listeners:
        for storage in storages:
            refuse_followed(storage, what)
            expose(storage)
        for each in listeners[:]:
            each.hear_of_bypass()
