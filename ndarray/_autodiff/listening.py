"""Shows the instructions to the listeners. Without any, the back ends are left as they were."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator
from typing import Any

from ndarray._autodiff.arguments import redirected
from ndarray._core.devices import backends
from ndarray._ir.instructions import Backend, Instruction, Storage
from ndarray._ir.listeners import Listener, announce, listeners

_lock = threading.Lock()
_keys = itertools.count()


class _Tap:
    """Takes the place of a back end's `submit`."""

    def __init__(self, backend: Backend) -> None:
        self.unheard = backend.submit

    def __call__(self, instruction: Instruction) -> None:
        announce(instruction, self._pass_on)

    def _pass_on(self, instruction: Instruction) -> None:
        self.unheard(redirected(instruction))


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
    listener.key = next(_keys)
    try:
        listeners.append(listener)
        tap_devices()
        yield
    finally:
        listeners.remove(listener)
        tap_devices()


def note(storage: Storage, listener: Listener, value: Any) -> None:
    """Set what a listener knows of a storage, and drop the notes of those who have gone."""
    notes = storage.notes
    if notes:
        notes = {each.key: notes[each.key] for each in listeners[:] if each.key in notes}
    storage.notes = (notes or {}) | {listener.key: value}


def noted(storage: Storage, listener: Listener) -> Any:
    return storage.notes.get(listener.key) if storage.notes else None
