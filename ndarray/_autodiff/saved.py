"""The values that a backward pass needs. Each stays where it is until that is overwritten.

One that follows cheaply from values that are kept anyway is computed again instead.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from ndarray._autodiff.windows import Window, array_over, point, submit_again
from ndarray._base.dtypes import POSITION
from ndarray._base.layout import Ints, dense
from ndarray._core.array import NDArray, new_array
from ndarray._core.recording.elementwise import converted
from ndarray._ir.instructions import Backend, Instruction, Storage
from ndarray._ir.signature import ShapedSignature
from ndarray.errors import CaptureError

MAX_RECOMPUTED_COST = 96  # device instructions for each element, counting one more for each step
SMALL_SHARE = 8  # a view of less than this part of its storage is copied by itself
FEW_KEPT = 16
_WHOLE = "whole"


class Recipe(NamedTuple):
    """An elementwise instruction that made a storage, without its storages."""

    shaped: ShapedSignature
    scalars: tuple[bytes, ...]
    offsets: Ints


def recipe_of(instruction: Instruction) -> Recipe | None:
    """None unless it makes a new storage in a way that could be repeated."""
    signature = instruction.shaped.signature
    operation = signature.operation
    is_plain = not (operation.is_indirect or operation.can_fail or operation.source)
    if signature.fresh and is_plain and not signature.reduced:
        return Recipe(instruction.shaped, instruction.scalars, instruction.offsets)
    return None


class Version:
    """What a storage holds until its next write. It watches the storage, so must not hold it.

    Before that write, each array in `kept` becomes a view of a copy. Among the `inputs` of its
    `recipe`, None is the positions.
    """

    __slots__ = ("capture", "depth", "inputs", "kept", "recipe")

    def __init__(self) -> None:
        self.recipe: Recipe | None = None
        self.inputs: tuple[Version | None, ...] = ()
        self.capture: object = None  # the key of the graph in which arrays were first kept
        self.depth = 0  # of its chain of recipes
        self.kept: dict[object, weakref.ref[NDArray]] | None = None

    def owner(self) -> Version:
        return self

    def __call__(self, storage: Storage) -> None:
        for array in () if self.kept is None else self.arrays_in(storage):
            if (capture := storage.backend.capture()) and capture.key != self.capture:
                raise CaptureError(
                    "this graph writes an array that the backward pass of an earlier vjp needs; "
                    "drop that function before the capture"
                )
            _move(array)

    def arrays_in(self, storage: Storage) -> list[NDArray]:
        """Those that are kept, and have not been moved or released."""
        arrays = [each() for each in list(self.kept.values())] if self.kept else []
        return [x for x in arrays if x is not None and x._known_storage is storage]

    def find(self, key: object) -> NDArray | None:
        array = self.kept[key]() if self.kept and key in self.kept else None
        return None if array is None or is_released(array) else array

    def add(self, key: object, array: NDArray) -> weakref.ref[NDArray]:
        """Keep an array. Among many, the dead are forgotten only when the count has doubled."""
        kept = self.kept or {}
        if len(kept) < FEW_KEPT or not len(kept) & (len(kept) - 1):
            kept = {name: each for name, each in kept.items() if each() is not None}
        if not kept:
            capture = array._storage.backend.capture()
            self.capture = capture and capture.key
        kept[key] = reference = weakref.ref(array)
        self.kept = kept
        return reference


def version_of(storage: Storage) -> Version:
    for watcher in storage.watchers or ():
        if type(watcher) is Version:
            return watcher
    version = Version()
    with storage.backend.lock:
        storage.watchers = [*(storage.watchers or ()), version]
    return version


def _move(array: NDArray) -> None:
    copy = converted(array, array.dtype)
    point(array, copy._storage, copy._layout, 0)


def release(array: NDArray) -> None:
    """Let go of a kept array's memory. It must be given other memory before it is used."""
    array._known_storage, array._token = Storage(array._storage.backend, 0), None


def is_released(array: NDArray) -> bool:
    return array._token is None


def note_recipe(instruction: Instruction, recipe: Recipe | None) -> None:
    """Remember how a new storage was made."""
    output, inputs, depth = instruction.storage(0), [], 0
    positions = output.backend.positions
    for position in range(1, instruction.count):
        storage = instruction.storage(position)
        if storage.leases:  # another library writes without warning
            return
        version = None if storage is positions else version_of(storage)
        inputs.append(version)
        depth = depth if version is None else max(depth, version.depth)
    version = Version()
    version.recipe, version.inputs, version.depth = recipe, tuple(inputs), depth + 1
    output.watchers = [version, *output.watchers] if output.watchers else [version]


class Recomputed:
    """A storage's values, from those of its recipe's inputs. `cost` includes theirs."""

    __slots__ = ("__weakref__", "_array", "_backend", "cost", "inputs", "recipe")

    def __init__(
        self, recipe: Recipe, inputs: list[Recomputed | NDArray], backend: Backend, cost: int
    ) -> None:
        self.recipe, self.inputs, self._backend, self.cost = recipe, inputs, backend, cost
        self._array: NDArray | None = None

    def storage(self) -> Storage:
        if self._array is None:
            recipe = self.recipe
            assert recipe.shaped.output
            sources = [_storage_of(each) for each in self.inputs]
            array = new_array(self._backend, recipe.shaped.output)
            places = zip([array._storage, *sources], recipe.offsets, strict=True)
            submit_again(recipe.shaped, recipe.scalars, list(places))
            self._array = array
        return self._array._storage

    def forget(self) -> None:
        self._array = None


def _storage_of(holder: Recomputed | NDArray) -> Storage:
    return holder.storage() if isinstance(holder, Recomputed) else holder._storage


class Saved(NamedTuple):
    """A window of all that `holder` has; or without a window, the array `holder` itself."""

    holder: Recomputed | NDArray
    window: Window | None = None

    def load(self) -> NDArray:
        if self.window is None:
            assert type(self.holder) is NDArray
            return self.holder
        return array_over(_storage_of(self.holder), *self.window)


class Saver:
    """Saves values for one backward pass, to whose `steps` it adds those that free them.

    `kept` leads to each array that it has kept.
    """

    __slots__ = ("_steps", "kept", "recomputed")

    def __init__(self, steps: list[Any]) -> None:
        self._steps = steps
        self.kept: list[weakref.ref[NDArray]] = []
        self.recomputed = dict[Version, weakref.ref[Recomputed]]()

    def keep(self, array: NDArray, key: object = None) -> NDArray:
        """Protect the values of an array that the user cannot reach."""
        if array._storage.leases:  # another library writes without warning
            _move(array)
            self.kept.append(weakref.ref(array))
        else:
            self.kept.append(version_of(array._storage).add(key or id(array), array))
        return array

    def _shared(self, storage: Storage, window: Window, key: object) -> NDArray:
        found = None if storage.leases else version_of(storage).find(key)
        return self.keep(array_over(storage, *window), key) if found is None else found

    def keep_whole(self, storage: Storage) -> NDArray | None:
        """An array over all of a storage, unless that is another library's."""
        layout = storage.token.layout
        if layout is None or storage.leases:
            return None
        return self._shared(storage, tuple.__new__(Window, (layout, 0)), _WHOLE)

    def save(self, storage: Storage, window: Window, may_recompute: bool) -> Saved:
        """The present values of a view."""
        holder: Recomputed | NDArray | None = None
        if window.layout.nbytes * SMALL_SHARE >= storage.nbytes:
            if may_recompute and not storage.leases:
                holder = self._held(version_of(storage), storage.backend, MAX_RECOMPUTED_COST)
            holder = self.keep_whole(storage) if holder is None else holder
        if holder is None:
            return Saved(self._shared(storage, window, window))
        return Saved(holder, window)

    def _held(self, version: Version, backend: Backend, budget: int) -> Recomputed | NDArray | None:
        """Its values, if they are kept already or follow within the budget from those that are."""
        if (kept := version.find(_WHOLE)) is not None:
            return kept
        if version in self.recomputed and (known := self.recomputed[version]()) is not None:
            return known if known.cost <= budget else None
        if (recipe := version.recipe) is None:
            return None
        cost = recipe.shaped.signature.operation.cost + 1
        inputs: list[Recomputed | NDArray] = []
        for each in version.inputs:
            if cost > budget:
                return None
            if each is None:
                inputs.append(array_over(backend.positions, dense((), POSITION)))
            elif (held := self._held(each, backend, budget - cost)) is None:
                return None
            else:
                inputs.append(held)
                cost += getattr(held, "cost", 0)
        found = Recomputed(recipe, inputs, backend, cost)
        self.recomputed[version] = reference = weakref.ref(found)
        self._steps.append(Forget(reference))
        return found


class Forget(NamedTuple):
    """The step of a backward pass that follows the last use of a recomputed value."""

    value: weakref.ref[Recomputed]

    def __call__(self, _: object) -> None:
        if (value := self.value()) is not None:
            value.forget()
