"""Runs a script's call on the side that the policy chooses, and wraps the arrays that it gives."""

from __future__ import annotations

import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base.counters import counters
from ndarray._core.array import SCALAR, NDArray
from ndarray._runner.placement.memory import (
    DTYPES,
    View,
    device_view,
    fresh,
    from_device,
    from_host,
    host_view,
    lend,
    lock,
    shape_of,
)
from ndarray._runner.placement.policy import (
    DEVICE_CALL,
    NO_DEVICE_FORM,
    READ,
    account,
    balance_of,
    charge_move,
    gain_of,
    stays_because,
)
from ndarray._runner.routing import is_swapped
from ndarray.errors import AxisError, DeviceError, ShapeError

FREE, READS = 0.0, -1.0  # the weights of views, and of calls that only show elements
Count = Callable[[tuple[Any, ...], dict[str, Any]], float]

_account, _NDARRAY, _GENERIC = account, np.ndarray, np.generic
_SCALARS = frozenset((bool, int, float, complex, *(each.type for each in DTYPES)))
_INERT = _SCALARS | {type(None), type(...), slice, range, str, type}
# A call that raises one of these has changed nothing, so NumPy can have its turn.
_REFUSALS = TypeError, NotImplementedError, ShapeError, AxisError, DeviceError
_DEPTH, _LONG = 4, 32  # how far to look into containers, and which are judged by their first item
_NO_OPTIONS: dict[str, Any] = {}
real_classes: dict[type, type] = {}  # what libraries get for the script's stand-ins


class Function:
    """One of NumPy's functions or a library's, with its version for the device if there is one.

    Its work is `weight` times the elements: those of `count`, or else of the largest operand.
    With no `host`, it is one of ndarray's own, and takes and gives their arrays.
    """

    __slots__ = "count", "device", "host", "label", "methods", "weight", "writes_first"

    def __init__(
        self,
        label: str,
        host: Any,
        device: Any = None,
        weight: float = 1.0,
        count: Count | None = None,
        writes_first: bool = False,
    ) -> None:
        self.label, self.host, self.device = label, host, device
        self.weight, self.count, self.writes_first = weight, count, writes_first
        self.methods: dict[str, Function] = {}  # a ufunc's

    def __call__(self, *args: Any, **options: Any) -> Any:
        return run(self, args, options)

    def __getattr__(self, name: str) -> Any:
        if name in self.methods:
            return self.methods[name]
        return self.host if name == "__wrapped__" else getattr(self.host, name)

    def __repr__(self) -> str:
        return repr(self.host)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.host,), 0)  # it opens as NumPy's own


class Call:
    """The arrays among some arguments. NumPy's own are `plain`, and ndarray's are `ours`."""

    __slots__ = (
        "containers",
        "function",
        "gain",
        "has_ours",
        "has_plain",
        "is_foreign",
        "largest",
        "lent",
        "reason",
        "touches_device",
        "views",
    )
    containers: Any
    function: Function
    gain: float
    has_ours: bool
    has_plain: bool
    is_foreign: bool
    largest: float
    lent: Any
    reason: str | None
    touches_device: bool
    views: list[View]

    def scan(self, value: Any, depth: int) -> None:
        kind = type(value)
        if isinstance(value, View):
            view = value
            self.views.append(view)
            self.touches_device |= view._memory.on_device
            self.largest = max(self.largest, elements(shape_of(view)))
        elif kind is tuple or kind is list or kind is dict:
            if _may_hold_arrays(value, depth):
                for item in value.values() if kind is dict else value:
                    self.scan(item, depth - 1)
        elif kind is _NDARRAY and value.dtype in DTYPES:
            self.has_plain, self.largest = True, max(self.largest, elements(value.shape))
        elif kind is NDArray:
            self.has_ours = True
        elif kind not in _INERT and not isinstance(value, np.dtype):
            self.is_foreign = True

    def mapped(self, value: Any, leaf: Callable[[Any], Any], depth: int) -> Any:
        """With `leaf` applied to what it holds; the same object if that changes nothing."""
        kind = type(value)
        if kind is not tuple and kind is not list and kind is not dict:
            return value if kind in _INERT else leaf(value)
        if not _may_hold_arrays(value, depth):
            return value
        items, is_changed = [], False
        for item in value.values() if kind is dict else value:
            new = self.mapped(item, leaf, depth - 1)
            is_changed |= new is not item
            items.append(new)
        if not is_changed:
            return value
        if kind is tuple:
            return tuple(items)
        copy = dict(zip(value, items, strict=True)) if kind is dict else items[:]
        if self.containers is not None and depth < _DEPTH:
            self.containers.append((value, copy, items))
        return copy

    def joined(self, value: Any) -> Any:
        """A NumPy array as an operand on the device. Its owner's reference pins it."""
        return from_host(value, self.views) if type(value) is _NDARRAY else value

    def for_host(self, value: Any) -> Any:
        if isinstance(value, View):
            values = lend(value)
            self.lent.append((values, value))
            return values
        if isinstance(value, type):
            return real_classes.get(value, value)
        return value.host if isinstance(value, Function) else value

    def for_device(self, value: Any) -> Any:
        if not isinstance(value, View):
            return value
        return device_view(value)

    def for_ours(self, value: Any) -> Any:
        if not isinstance(value, View):
            return value
        view = value
        return device_view(view) if view._memory.hold() else lend(view)

    def from_host(self, result: Any) -> Any:
        if not isinstance(result, _NDARRAY):
            return self.each_of(result, self.from_host)
        for values, view in self.lent:
            if values is result:  # it is an `out`, or nothing had to be done
                if self.function.weight != FREE and view._memory.on_device:
                    view._memory.leave_device()
                return view
        found = from_host(result, self.views) if type(result) is _NDARRAY else result
        if found is result and result.base is not None:  # a matrix or the like may view an operand
            _leave_device(self.views)
        return found

    def from_device(self, result: Any) -> Any:
        if type(result) is not NDArray:
            return self.each_of(result, self.from_device)
        array = result
        if array._flags & SCALAR:
            return array._known_layout.dtype.type(array.item())
        return from_device(array, self.views, balance_of(self.views, self.gain))

    def each_of(self, result: Any, leaf: Callable[[Any], Any]) -> Any:
        """For several results. A library may keep a list that it returns, so that stays as it is."""
        kind = type(result)
        if kind in _INERT:
            return result
        if kind is tuple or (kind is list and self.function.device is not None):
            return self.mapped(result, leaf, 2)
        if not isinstance(result, tuple) or not hasattr(kind, "_make"):
            return result
        found = self.mapped(items := tuple(result), leaf, 1)
        return result if found is items else kind._make(found)

    def on_host(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        function, self.lent = self.function, []
        written = self.views[:1] if function.writes_first else None
        if function.device is None or self.is_foreign or "out" in options:
            written, self.containers = self.views, []
        if self.views or self.is_foreign:
            args = self.mapped(args, self.for_host, _DEPTH)
            options = self.mapped(options, self.for_host, _DEPTH) if options else options
        if written and self.touches_device:
            _leave_device([each for each in written if not each._memory.is_held])
        containers, self.containers = self.containers, None
        try:
            result = function.host(*args, **options)
        finally:
            if written and self.touches_device:
                _leave_device(written)
        for original, copy, items in containers or ():
            self.write_back(original, copy, items)
        if result is None and self.touches_device and not written:  # as `copyto` and `sort` do
            _leave_device(self.views[:1])
        return self.from_host(result)

    def write_back(self, original: Any, copy: Any, items: list[Any]) -> None:
        """Repeat on a list or a dictionary of arrays what the call did to its copy."""
        now = copy.values() if type(copy) is dict else copy
        if len(now) != len(items) or not all(map(operator.is_, now, items)):
            copy = self.mapped(copy, self.from_host, _DEPTH)
            original.clear()
            (original.update if type(copy) is dict else original.extend)(copy)

    def on_device(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Pinned memory is copied for this call alone, and back if the call writes it."""
        function, watched, pinned = self.function, [], []
        try:
            for view in self.views:
                memory = view._memory
                if not memory.on_device:
                    memory.move_to_device()
                    charge_move(view)
                    if memory.is_pinned():
                        pinned.append(memory)
                if memory.on_host:
                    watched.append((memory, memory.device._known_storage.writes))
            args = self.mapped(args, self.for_device, _DEPTH)
            options = self.mapped(options, self.for_device, _DEPTH) if options else options
            return self.from_device(function.device(*args, **options))
        finally:
            for memory, writes in watched:
                memory.on_host &= memory.device._known_storage.writes == writes
            for memory in pinned:
                if not memory.on_host:
                    memory.move_to_host()
                memory.leave_device()

    def with_ours(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Once the script uses ndarray itself, calls go to the device and give its arrays."""
        if not _account.is_off:
            _account.turn_off()
        given, named = self.mapped((args, options), self.for_ours, _DEPTH + 1)
        if self.function.host is None:
            return self.function.device(*given, **named)
        try:
            result = self.function.device(*given, **named)
        except _REFUSALS:
            self.touches_device = True
            return self.on_host(args, options)
        return args[0] if self.function.writes_first and result is given[0] else result


def _scanned(function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Call:
    call = Call.__new__(Call)
    call.function, call.views, call.largest = function, [], 0.0
    call.containers = call.lent = None
    call.has_plain = call.is_foreign = call.touches_device = False
    call.has_ours = function.host is None or _account.is_off
    for value in args:
        call.scan(value, _DEPTH - 1)
    for value in options.values():
        call.scan(value, _DEPTH - 1)
    return call


def _may_hold_arrays(container: Any, depth: int) -> bool:
    """A long list of numbers is not worth a search. An array that is missed still converts."""
    if depth <= 0:
        return False
    if len(container) <= _LONG:
        return True
    first = next(iter(container.values() if type(container) is dict else container))
    return type(first) not in _INERT


def _leave_device(views: list[View]) -> None:
    with lock:
        for view in views:
            if view._memory.on_device:
                view._memory.leave_device()


def elements(shape: tuple[int, ...]) -> float:
    count = 1.0
    for length in shape:
        count *= length
    return count


def _gain(call: Call, args: tuple[Any, ...], options: dict[str, Any]) -> float:
    function, count = call.function, call.largest
    if function.weight == FREE:
        return 0.0
    if function.weight == READS:
        return -READ - count
    if function.count is not None:
        try:
            count = function.count(args, options)
        except (TypeError, ValueError, LookupError, ArithmeticError):
            count = 0.0  # NumPy will say what is wrong with the arguments
    return gain_of(count * function.weight)


def run(function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    call = _scanned(function, args, options)
    if call.has_ours and (function.host is None or not _refusal(call, args, options)):
        return call.with_ours(args, options)
    gain = _gain(call, args, options)
    if gain <= 0 and not call.touches_device and _account.watcher is None:
        _account.small += max(gain + DEVICE_CALL, 0.0) if gain else 0.0
        return call.on_host(args, options)
    if _account.watcher is not None:
        return _watched(call, args, options, gain)
    result = _placed(call, args, options, gain)
    return result if call.reason is None else _at_home(call, args, options)


def _placed(call: Call, args: tuple[Any, ...], options: dict[str, Any], gain: float) -> Any:
    """The result from the device. Or else the call gets a `reason`, and its arrays are at home."""
    with lock:
        call.reason, call.gain = _refusal(call, args, options), gain
        if call.reason is None and call.has_plain:
            args, options = call.mapped((args, options), call.joined, _DEPTH + 1)
        call.reason = call.reason or stays_because(call.views, gain)
        if call.reason is None:
            downloads = counters.downloads
            try:
                result = call.on_device(args, options)
            except _REFUSALS:
                call.reason, call.touches_device = NO_DEVICE_FORM, True
            _account.earn(min(gain, 0.0) - READ * (counters.downloads - downloads))
        _account.note(call.reason, gain)
        if call.reason is None:
            return result
        for view in call.views:
            if not view._memory.on_host:
                view._memory.move_to_host()
                charge_move(view)
    return None


def _at_home(call: Call, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    result = call.on_host(args, options)
    if call.gain > 0 and isinstance(result, _GENERIC):
        _account.earn(-READ)  # on the device it would have been read
    return result


def _watched(call: Call, args: tuple[Any, ...], options: dict[str, Any], gain: float) -> Any:
    """Tell the profile of the time that went to moves and waits, and to the host."""
    watcher, label, clock = _account.watcher, call.function.label, time.perf_counter
    assert watcher is not None
    transfers, start = counters.uploads + counters.downloads, clock()
    result = _placed(call, args, options, gain)
    if counters.uploads + counters.downloads != transfers:
        watcher(None, label, clock() - start)
    if call.reason is not None:
        start = clock()
        result = _at_home(call, args, options)
        watcher(call.reason, label, clock() - start)
    return result


def _refusal(call: Call, args: tuple[Any, ...], options: dict[str, Any]) -> str | None:
    """Why the device cannot make the call, whatever that would cost."""
    if call.function.device is None:
        return f"{call.function.label} has no device version"
    if call.is_foreign:
        return NO_DEVICE_FORM
    for value in (*args, *options.values()) if options else args:
        if (type(value) is str or isinstance(value, np.dtype)) and is_swapped(value):
            return NO_DEVICE_FORM
    return None


def _near(value: Any) -> Any:
    """An operand as NumPy takes it, if it is a scalar or on the host alone."""
    if isinstance(value, View):
        view = value
        return None if view._memory.on_device else view._host
    return value if type(value) in _SCALARS else None


def _operated(function: Function, left: Any, right: Any) -> Any:
    """The result if the operands are small and on the host, and otherwise None."""
    a, b = _near(left), _near(right)
    if a is None or b is None or _account.watcher is not None or _account.is_off:
        return None
    count = (1 if a is left else a.size) * (1 if b is right else b.size)
    if gain_of(count * function.weight) > 0 and a is not left and b is not right:
        count = function.count((a, b), _NO_OPTIONS)  # type: ignore[misc]
    if (gain := gain_of(count * function.weight)) > 0:
        return None
    _account.small += gain + DEVICE_CALL
    if function.writes_first:
        view = left
        _pin = view._memory.host  # so that no other thread moves it meanwhile
        function.host(a, b)
        return left
    result = function.host(a, b)
    if type(result) is not _NDARRAY:
        return result
    return fresh(result) if result.base is None else from_host(result, [])


def binary_operator(function: Function, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def call(self: Any, other: Any) -> Any:
        left, right = (other, self) if is_reflected else (self, other)
        result = _operated(function, left, right)
        return run(function, (left, right), _NO_OPTIONS) if result is None else result

    return call


def as_method(function: Function) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        return run(function, args, options)

    return call
