"""Calls that are one step of the backward pass, which their rule takes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ndarray._autodiff.cotangents import Cotangents, Variable
from ndarray._autodiff.history import History, histories
from ndarray._autodiff.rules.calling import Scaled
from ndarray._autodiff.steps import Target, fitted
from ndarray._autodiff.windows import Window, alias, layout_without_repeats, real_dtype, window_of
from ndarray._base import dtypes
from ndarray._base.counters import side_effects
from ndarray._base.layout import dense
from ndarray._core import trees
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, Rule, rules
from ndarray._core.devices import backends
from ndarray._core.dispatch import method
from ndarray._core.host import arrays_in
from ndarray._core.recording.elementwise import filled
from ndarray._core.recording.tracing import PLAIN
from ndarray._core.transfers import as_operand
from ndarray._ir.instructions import Backend, Storage
from ndarray._ir.listeners import listeners
from ndarray.errors import DeviceError, ShapeError

_BRANCHES = dict, list, tuple


class Place(NamedTuple):
    """Where an array lay. Its variable is None if it depended on no argument."""

    variable: Variable | None
    window: Window
    backend: Backend

    @classmethod
    def of(cls, array: NDArray, history: History) -> Place:
        fields = history.variable_of(array), window_of(array), array._storage.backend
        return tuple.__new__(cls, fields)

    def checked(self, cotangent: Any, what: str) -> NDArray:
        """A cotangent that the user gave for this array, in the convention of the rules."""
        layout = self.window.layout
        if type(cotangent) in (int, float):
            cotangent = filled(self.backend, dense((), layout.dtype), cotangent)
        g = as_operand(cotangent, self.backend)
        if g.shape != layout.shape:
            raise ShapeError(f"{what} must have the shape {layout.shape}, not {g.shape}")
        if g._storage.backend is not self.backend:
            raise DeviceError(f"{what} must be on {self.backend.name}, not {g.device}")
        dtypes.require_cast(g.dtype, layout.dtype, "same_kind", what)
        return g.conj()

    def add(self, cotangents: Cotangents, g: NDArray) -> None:
        if self.variable is not None:
            layout = layout_without_repeats(self.window.layout)
            g = fitted(g, layout.shape, layout.dtype)
            cotangents[self.variable].add(Window(layout, self.window.offset), Scaled(g))


class RuleStep:
    """Steps with one `key` record the same instructions, each on the arrays that it has `saved`
    and on its `private` storages, which only its rule can reach. Without a key it may do anything.
    """

    __slots__ = ("_backward", "_sources", "_targets", "key", "private", "saved")

    def __init__(
        self,
        targets: list[tuple[Target, Window] | None],
        backward: Callable[..., Sequence[NDArray | None]],
        sources: list[Place | None],
    ) -> None:
        self._targets, self._backward, self._sources = targets, backward, sources
        self.key: tuple[Any, ...] | None = None
        self.saved: list[NDArray] = []
        self.private: list[Storage] = []

    def __call__(self, cotangents: Cotangents) -> None:
        taken = [each and each[0].take(cotangents, each[1]) for each in self._targets]
        found = [each and each.product() for each in taken]
        if any(taken):
            for place, g in zip(self._sources, self._backward(*found), strict=False):
                if place and g is not None:
                    place.add(cotangents, g)


def add_step(
    history: History,
    recorded: Recorded,
    sources: list[Place | None],
    key: list[Any] | None = None,
    written: Sequence[Storage] = (),
) -> Any:
    """Its result, whose arrays must be new. They become other objects than those that are saved.

    A `key` describes the call, and `written` has the storages that its instructions wrote.
    """
    targets: list[tuple[Target, Window] | None] = []
    step = RuleStep(targets, recorded.backward, sources)
    results, reachable = trees.leaves(recorded.out), set()
    for array in recorded.saved:
        if type(array) is NDArray:
            step.saved.append(history.saver.keep(array))
            reachable.add(array._storage)
    for number, array in enumerate(results):
        targets.append(None)
        if type(array) is NDArray:
            results[number] = alias(array)
            reachable.add(array._storage)
            if array.size and real_dtype(array.dtype) is not None:
                targets[number] = history.start(array), window_of(array)
    if key is not None:
        for number, storage in enumerate(written):
            if not storage.is_dead() and storage not in reachable and storage.token.layout:
                step.private.append(storage)
                key.append(number)
        step.key = tuple(key + targets + sources)
    history.steps.append(step)
    return results[0] if type(recorded.out) is NDArray else trees.rebuilt(recorded.out, results)


def follower(args: tuple[Any, ...], options: dict[str, Any]) -> History | None:
    """The innermost history for which some array depends on an argument."""
    for history in histories():
        if _is_followed(args, history) or _is_followed(options, history):
            return history
    return None


def _is_followed(tree: Any, history: History) -> bool:
    if type(tree) is NDArray:
        return history.follows(tree._storage)
    if isinstance(tree, _BRANCHES):
        for each in tree.values() if isinstance(tree, dict) else tree:
            if _is_followed(each, history):
                return True
    return False


def count_masked() -> None:
    """Call it before a pause, or the block might gather a selection by mask, unseen."""
    for backend in list(backends.values()):
        if backend.uncounted:
            backend.count_masked()


@functools.lru_cache(1 << 10)
def _parameters(
    function: Callable[..., Any], count: int, *keywords: str
) -> tuple[dict[str, Any], int]:
    """Each with its default, and how many are positional. It raises unless such a call fits."""
    bound = inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    bound.apply_defaults()
    return bound.arguments, len(bound.args)


def _describe(value: Any, key: list[Any]) -> bool:
    """Add an argument to a key, and say whether that was possible."""
    kind = type(value)
    key.append(kind)  # since 1, 1.0 and True are equal
    if kind in PLAIN or isinstance(value, np.dtype) or (callable(value) and _has_rule(value)):
        key.append(value)
    elif kind is float:
        key.append(value.hex())  # since 0.0 equals -0.0, and NaN nothing
    elif isinstance(value, tuple):
        key.append(len(value))
        return all([_describe(each, key) for each in value])  # noqa: C419
    else:
        return False
    return True


def _has_rule(function: Any) -> bool:
    return inspect.isfunction(function) and function in rules


@method("call_by_rule")
def _call_by_rule(
    function: Callable[..., Any],
    rule: Rule,
    names: Sequence[str],
    args: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    """See `differentiable`. The rule gets arrays of its own, which can be moved to copies."""
    if (history := follower(args, options)) is None:
        return function(*args, **options)
    side_effects[0] += 1  # a trace would not know which history follows what
    try:
        defaults, count = _parameters(function, len(args), *options)
    except TypeError:
        return function(*args, **options)  # for Python's own message
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    sources: list[Place | None] = []
    key: list[Any] = [rule]
    is_described = True
    for number, (name, default) in enumerate(defaults.items()):
        value = args[number] if number < len(args) else options.get(name, default)
        is_nested = isinstance(value, _BRANCHES)
        if type(value) is not NDArray and not (is_nested and name in names and arrays_in(value)):
            if is_nested and _is_followed(value, history):
                return function(*args, **options)
            sources.append(None)
            is_described = is_described and _describe(value, key)
        elif name not in names and history.follows(value._storage):
            return function(*args, **options)
        else:
            value = alias(as_operand(value) if is_nested else value)
            sources.append(Place.of(value, history))
            key.append(value._flags)
            key.append(value._storage.nbytes)
            is_described = is_described and len(listeners) == 1  # others could want more of it
        if number < count:
            positional.append(value)
        else:
            keywords[name] = value
    count_masked()
    with history.paused() as written:
        before = side_effects[0]
        recorded = rule(*positional, **keywords)
        is_described = is_described and side_effects[0] == before
    if recorded is None:
        return function(*args, **options)
    return add_step(history, recorded, sources, key if is_described else None, written)
