"""What a function did with the values that depend on its arguments, as steps to take backwards."""

from __future__ import annotations

from collections.abc import Sequence
from threading import get_ident
from typing import Any

from ndarray._autodiff import arguments
from ndarray._autodiff.cotangents import Variable
from ndarray._autodiff.listening import note, noted
from ndarray._autodiff.rules import OPTIONS
from ndarray._autodiff.saved import Saved, Saver, note_recipe, version_of
from ndarray._autodiff.steps import Need, SavingStep, Step, Target, require_dtype
from ndarray._base.cache import Cache
from ndarray._base.callers import callers_origin
from ndarray._base.counters import side_effects
from ndarray._core.array import NDArray
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.listeners import Listener, listeners
from ndarray._ir.signature import OpaqueSignature
from ndarray.errors import UnsupportedError

# Steps, and the targets of new variables, by the one before and all else that decides them.
_known: Cache[tuple[Any, ...], Any] = Cache(1 << 15)
_find = _known.get
_likely: Cache[object, Step] = Cache(1 << 15)  # by the one before, the step that came last time
_find_likely = _likely.get


class Pause:
    """A block of `History.paused`. It gives the list of the storages that are written in it."""

    __slots__ = ("_outer", "_pauses", "forbidden_to", "written")

    def __init__(self, pauses: dict[int, Pause], forbidden_to: str | None) -> None:
        self._pauses, self._outer = pauses, pauses.get(get_ident())
        self.forbidden_to = forbidden_to
        self.written: list[Storage] = []

    def __enter__(self) -> list[Storage]:
        self._pauses[get_ident()] = self
        side_effects[0] += 1  # a trace would not leave it out
        return self.written

    def __exit__(self, *_: object) -> None:
        if self._outer is None:
            del self._pauses[get_ident()]
        else:
            self._pauses[get_ident()] = self._outer


class History(Listener):
    """A storage that depends on an argument has the `Target` of its last write as its note.

    Two histories have the same `latest` only if they have taken the same steps.
    """

    def __init__(self) -> None:
        self.steps: list[Any] = []  # each is called with the cotangents
        self.saver = Saver(self.steps)
        self.thread = get_ident()
        self.latest: object = None
        self._paused: dict[int, Pause] = {}  # by thread

    def follows(self, storage: Storage) -> bool:
        pause = self._paused.get(get_ident()) if self._paused else None
        is_left_out = pause is not None and pause.forbidden_to is None
        return noted(storage, self) is not None and not is_left_out

    def wants(self, storage: Storage) -> bool:
        return noted(storage, self) is not None

    def expose(self, storage: Storage) -> None:
        arguments.make(storage)

    @property
    def is_paused(self) -> bool:
        return get_ident() in self._paused

    def paused(self, forbidden_to: str | None = None) -> Pause:
        """What this thread does in the block is left out.

        With the name of a function, it is an error there to use what depends on an argument.
        """
        return Pause(self._paused, forbidden_to)

    def variable_of(self, array: NDArray) -> Variable | None:
        """That of an array whose values depend on an argument."""
        if (target := noted(array._storage, self)) is None:
            return None
        require_dtype(target.variable, array.dtype)
        return target.variable if array.size else None

    def start(self, array: NDArray) -> Target:
        """Follow a new array from here on."""
        storage = array._storage
        with storage.backend.lock:
            key = self.latest, storage.backend, storage.nbytes, array.dtype
            target = _find(key) or _known.keep(key, Target(Variable(storage, array.dtype)))
            self.latest = target
        note(storage, self, target)
        return target

    def hear(self, instruction: Instruction) -> tuple[Step, Any, object] | None:
        """Find its step, and save what it may overwrite."""
        pause = self._paused.get(get_ident()) if self._paused else None
        if pause is not None and pause.forbidden_to is None:
            for position in range(instruction.shaped.outputs):
                pause.written.append(instruction.storage(position))
            return None
        for position in range(instruction.count):
            if noted(instruction.storage(position), self) is not None:
                break
        else:
            return None
        if 0 in instruction.shaped.shape:
            return None
        if pause is not None:
            raise UnsupportedError(
                f"{pause.forbidden_to} uses an array that is being differentiated and is not among "
                "its arguments, so its rule cannot give that a gradient; pass the array to it"
            )
        latest = self.latest
        step = _find_likely(latest)
        if step is None or not step.is_for(instruction, self):
            sources = [noted(instruction.storage(n), self) for n in range(instruction.count)]
            step = _likely.keep(latest, _step_of(latest, instruction, sources))
        for position in range(instruction.shaped.outputs):
            if instruction.storage(position).leases and step.depends:
                raise UnsupportedError(
                    "a gradient cannot pass through memory that another library shares; write to "
                    "a copy of that array, or use stop_gradient on the values"
                )
        return step, _saved(self.saver, instruction, step.before) if step.before else None, latest

    def finish(self, instruction: Instruction, heard: tuple[Step, Any, object]) -> None:
        step, saved, latest = heard
        # A write can set off a copy, whose step has come in between.
        self.latest = step if self.latest is latest else (self.latest, step)
        if step.recipe is not None:
            note_recipe(instruction, step.recipe)
        for position in range(len(step.targets)):
            note(instruction.storage(position), self, step.targets[position])
        if step.after:
            saved = (saved or {}) | _saved(self.saver, instruction, step.after)
        if step.has_links:
            self.steps.append(SavingStep(step, saved) if saved else step)


def _step_of(latest: object, instruction: Instruction, sources: list[Target | None]) -> Step:
    shaped, scalars = instruction.shaped, instruction.scalars
    if type(shaped) is OpaqueSignature:
        scalars = tuple([each for each in scalars[0].options.items() if each[0] in OPTIONS])
    elif shaped.signature.operation.can_fail:
        scalars = *scalars[:-1], bytes(len(scalars[-1]))  # a fault is one instruction's own
    parts = [latest, shaped, scalars, instruction.storage(0).backend]
    for position in range(instruction.count):
        parts.append(sources[position])
        parts.append(instruction.offset(position))
    parts.append(instruction.storage(0).nbytes)
    if shaped.outputs > 1:
        outputs = instruction.outputs
        for storage in outputs:
            parts += outputs.index(storage), storage.nbytes
    key = tuple(parts)
    step = _find(key)
    if step is None or (step.origin is not None and step.origin != callers_origin()):
        step = _known.keep(key, Step(instruction, scalars, sources))
    return step


def _saved(saver: Saver, instruction: Instruction, needs: Sequence[Need]) -> dict[str, Saved]:
    if len(needs) > 1:  # the earlier first, since the later may follow from it
        depths = {each: version_of(instruction.storage(each.position)).depth for each in needs}
        needs = sorted(needs, key=depths.__getitem__)
    return {
        name: saver.save(instruction.storage(position), window, may_recompute)
        for name, position, window, may_recompute in needs
    }


def histories() -> list[History]:
    """Those that are open, the innermost first."""
    return [each for each in reversed(listeners[:]) if isinstance(each, History)]
