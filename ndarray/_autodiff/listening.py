"""Shows the instructions to the listeners. Without any, the back ends are left as they were."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from threading import Lock, get_ident
from typing import Any

from ndarray._autodiff.arguments import redirected, unmade
from ndarray._core.devices import backends
from ndarray._ir.instructions import Backend, Instruction, Storage
from ndarray._ir.listeners import Listener, announce, listeners

_lock = Lock()


class _Tap:
    """Takes the place of a back end's `submit`."""

    def __init__(self, backend: Backend) -> None:
        self.unheard, self._observers = backend.submit, backend.observers

    def __call__(self, instruction: Instruction) -> None:
        observers = self._observers
        if not observers or (observed := observers.pop(get_ident(), None)) is None:
            return announce(instruction, self._pass_on)
        try:  # a trace has what its routine submits, and not what a gradient makes of that
            observed.append(instruction)
            return announce(instruction, self._pass_on)
        finally:
            observers[get_ident()] = observed

    def _pass_on(self, instruction: Instruction) -> None:
        for position in range(instruction.count):
            if instruction.storage(position) in unmade:
                return self.unheard(redirected(instruction))
        return self.unheard(instruction)


def tap_devices() -> None:
    """Tap every device that is in use while there are listeners, and none otherwise."""
    with _lock:
        for backend in list(backends.values()):
            submit = backend.submit
            if listeners and not isinstance(submit, _Tap):
                backend.submit = _Tap(backend)
            elif not listeners and isinstance(submit, _Tap):
                backend.submit = submit.unheard


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    listener.key = object()
    try:
        listeners.append(listener)
        tap_devices()
        yield
    finally:
        listeners.remove(listener)
        tap_devices()


def note(storage: Storage, listener: Listener, value: Any) -> None:
    """Set what a listener knows of a storage, and drop the notes of those who have gone."""
    notes: tuple[Any, ...] = listener.key, value
    if storage.notes:
        for other in listeners[:]:
            if other is not listener and (theirs := noted(storage, other)) is not None:
                notes += other.key, theirs
    storage.notes = notes


def noted(storage: Storage, listener: Listener) -> Any:
    notes = storage.notes or ()
    for place in range(0, len(notes), 2):
        if notes[place] is listener.key:
            return notes[place + 1]
    return None
