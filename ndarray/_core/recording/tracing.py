"""Makes a routine cheap on a repeat, by submitting the instructions that it recorded before.

What a routine records follows from its arrays' layouts and its other arguments, unless it has a
side effect. So the second call with the same ones is observed, and later calls skip the routine.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from threading import get_ident
from typing import Any, cast

import numpy as np

from ndarray._base.cache import Cache
from ndarray._base.counters import side_effects
from ndarray._base.settings import ever_set, settings
from ndarray._core.array import NDArray, new_array, view_of
from ndarray._core.dispatch import Function
from ndarray._core.recording.elementwise import fault_for
from ndarray._core.transfers import constant_in
from ndarray._ir.instructions import Backend, Instruction, new_instruction
from ndarray._ir.listeners import is_followed
from ndarray._ir.opaque import OpaqueCall

MAX_LENGTH = 128  # of a trace, and of a sequence among the arguments
WIDE_BYTES = 1 << 30  # a larger storage needs 64-bit indices
UNTRACEABLE, BY_OFFSETS, FOLLOWED = "untraceable", "by offsets", object()
CONSTANT = -1

PLAIN = {int, bool, str, type, type(None), type(...)}  # their values go into a key as they are
_traces: Cache[tuple[Any, ...], Trace | str] = Cache(1 << 15)
_find_trace = _traces.get
_seen: Cache[int, None] = Cache(1 << 15)  # the hashes of keys


def traced(function: Function) -> Function:
    """For a routine that returns one array or None, and depends on nothing but its arguments."""

    def call(*args: Any, **options: Any) -> Any:
        return _call(function, args, options)

    return cast(Function, functools.wraps(function)(call))


def _call(function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    parts: list[Any] = [function]
    arrays: list[NDArray] = []
    is_usual = _describe(args, parts, arrays) and len(arrays) > 0
    for name, value in options.items():
        parts.append(name)
        is_usual = is_usual and _describe(value, parts, arrays)
    if ever_set:
        now = settings()
        parts += now.tf32, now.autotune
        is_usual = is_usual and now.fusion and not now.debug
    if not is_usual:
        return function(*args, **options)
    key = tuple(parts)
    found = _find_trace(key)
    if found is BY_OFFSETS:
        found = _find_trace(key + tuple([array._offset for array in arrays]))
    if type(found) is Trace:
        trace = found
        return trace.repeat(arrays)
    if found is None:
        if hash(key) in _seen:
            return _learn(functools.partial(function, *args, **options), key, arrays)
        _seen.keep(hash(key), None)
    return function(*args, **options)


def _describe(value: Any, parts: list[Any], arrays: list[NDArray]) -> bool:
    """Add an argument to the parts of a key, and say whether that was possible."""
    kind = type(value)
    if kind is NDArray:
        return _describe_array(value, parts, arrays)
    parts.append(kind)  # since 1, 1.0 and True are equal
    if kind is slice:
        value, kind = (value.start, value.stop, value.step), tuple
    if kind is tuple or kind is list or isinstance(value, tuple):
        parts.append(len(value))
        if len(value) > MAX_LENGTH:
            return False
        for each in value:  # noqa: SIM110  (a generator would cost more than the rest)
            if not _describe(each, parts, arrays):
                return False
        return True
    if kind in PLAIN or (kind is float and abs(value) > 0) or isinstance(value, np.dtype):
        parts.append(value)
    elif kind is float or kind is complex or isinstance(value, np.number):
        parts.append(np.asarray(value).tobytes())  # since 0.0 equals -0.0, and NaN nothing
    else:
        return False
    return True


def _describe_array(array: NDArray, parts: list[Any], arrays: list[NDArray]) -> bool:
    storage = array._known_storage
    parts.append(array._known_layout)
    parts.append(storage.backend)
    parts.append(array._flags * 32 + (storage.nbytes >= WIDE_BYTES) * 16 + (array._offset & 15))
    if is_followed(storage):  # for a gradient, a routine may take another way
        parts.append(FOLLOWED)
    for place, other in enumerate(arrays):
        if other._known_storage is storage:
            parts.append((place, array._offset - other._offset, other is array))
            break
    arrays.append(array)
    return not storage.leases and storage.backend.observers is not None and array._masked is None


def _learn(call: Callable[[], Any], key: tuple[Any, ...], arrays: list[NDArray]) -> Any:
    observers: Any = arrays[0]._storage.backend.observers
    thread, before = get_ident(), side_effects[0]
    if thread in observers:
        return call()
    observed: list[Instruction] = []
    try:
        observers[thread] = observed
        result = call()
    finally:
        observers.pop(thread, None)
    trace = Trace()
    if side_effects[0] != before or not trace.learn(observed, arrays, result):
        _traces.keep(key, UNTRACEABLE)
    elif any([each.shaped.signature.operation.is_indirect for each in observed]):  # noqa: C419
        _traces.keep(key, BY_OFFSETS)  # such an instruction has its array's offset in a scalar
        _traces.keep(key + tuple([array._offset for array in arrays]), trace, len(observed))
    else:
        _traces.keep(key, trace, len(observed) + 1)
    return result


class Template:
    """An instruction with numbers for its storages, and offsets that count from `starts`."""

    __slots__ = ("_fault", "_offsets", "_options", "_scalars", "_shaped", "numbers")

    def __init__(self, instruction: Instruction, numbers: list[int], starts: list[int]) -> None:
        pairs = zip(numbers, instruction.offsets, strict=True)
        self._offsets = tuple([offset - starts[number] for number, offset in pairs])
        self._shaped, self.numbers, scalars = instruction.shaped, numbers, instruction.scalars
        self._options = scalars[0].options if _is_opaque(instruction) else None
        self._fault = None
        if self._shaped.signature.operation.can_fail:
            fault, scalars = scalars[-1], scalars[:-1]
            self._fault = fault.error, fault.message, fault.what
        self._scalars = scalars

    def key(self) -> tuple[Any, ...]:
        """Equal only for those that submit the same."""
        return self._shaped, self._scalars, self._fault, self._offsets, *self.numbers

    def submit(self, backend: Backend, arrays: list[Any]) -> None:
        """On the storages of these arrays, among which None stands for the positions."""
        scalars = self._scalars
        if self._fault is not None:
            scalars = *scalars, fault_for(backend, *self._fault)
        elif self._options is not None:
            scalars = (OpaqueCall(self._options),)
        array, start = arrays[self.numbers[0]], self._offsets[0]
        instruction = new_instruction(
            self._shaped, scalars, array._known_storage, start + array._offset
        )
        for position in range(1, len(self.numbers)):
            array, start = arrays[self.numbers[position]], self._offsets[position]
            if array is None:
                instruction.add(backend.positions, start)
            else:
                instruction.add(array._known_storage, start + array._offset)
        backend.submit(instruction)


def _is_opaque(instruction: Instruction) -> bool:
    return bool(instruction.scalars) and type(instruction.scalars[0]) is OpaqueCall


def can_repeat(instruction: Instruction) -> bool:
    """An opaque operation that can fail has its fault among its options, so not that."""
    return not (_is_opaque(instruction) and instruction.shaped.signature.operation.can_fail)


class Trace:
    """Instructions whose storages are numbered: the arguments', the positions', then new ones.

    Offsets count from those of the arguments. Each of `_made` has a layout and flags, or else
    an array and CONSTANT.
    """

    __slots__ = ("_made", "_result", "_steps")

    def learn(self, observed: list[Instruction], arrays: list[NDArray], result: Any) -> bool:
        """Take in what a call did, and say whether it can be repeated."""
        backend = arrays[0]._storage.backend
        result, gives_none = arrays[0] if result is None else result, result is None
        if type(result) is not NDArray or result._masked or len(observed) > MAX_LENGTH:
            return False
        numbers = {array._storage: n for n, array in reversed(list(enumerate(arrays)))}
        given = len(arrays)
        if numbers.setdefault(backend.positions, given) != given:
            return False
        starts = [array._offset for array in arrays] + [0]
        self._made: list[tuple[Any, int]] = []
        self._steps: list[Template] = []
        owner = result if result._base is None else result._base
        for each in observed:
            for storage in each.outputs:
                if storage not in numbers and storage.token.layout:
                    numbers[storage] = len(starts)
                    starts.append(0)
                    flags = owner._flags if storage is owner._storage else 0
                    self._made.append((storage.token.layout, flags))
                if numbers.get(storage, given) == given:
                    return False
            for storage in each.storages:
                if storage not in numbers and (constant := constant_in(storage)) is not None:
                    numbers[storage] = len(starts)
                    starts.append(0)
                    self._made.append((constant, CONSTANT))
            if not numbers.keys() >= set(each.storages) or not can_repeat(each):
                return False
            self._steps.append(Template(each, [numbers[x] for x in each.storages], starts))
        number = numbers.get(result._storage)
        if number is None or number == given:
            return False
        same = [n for n, array in enumerate(arrays) if array is result]
        is_view = not same and (result is not owner or number < given)
        layout, offset = result._layout if is_view else None, result._offset - starts[number]
        self._result = (
            given if gives_none else same[0] if same else number,
            layout,
            offset,
            result._flags,
        )
        return number < given or owner._layout is self._made[number - given - 1][0]

    def repeat(self, arrays: list[NDArray]) -> NDArray:
        """The new arrays are kept until the end, or a flush would take them for dead."""
        array = arrays[0]
        backend = array._known_storage.backend
        arrays.append(None)  # type: ignore[arg-type]
        for layout, flags in self._made:
            arrays.append(layout if flags == CONSTANT else new_array(backend, layout, flags))
        for step in self._steps:
            step.submit(backend, arrays)
        number, layout, offset, flags = self._result
        if layout is None:
            return arrays[number]
        array = view_of(arrays[number], layout, offset)
        array._flags = flags
        return array
