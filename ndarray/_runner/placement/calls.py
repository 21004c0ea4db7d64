"""Runs a script's call on the side that the policy chooses, and wraps the arrays that it gives."""

from __future__ import annotations

import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import intrinsics
from ndarray._base.counters import counters
from ndarray._core.array import SCALAR, NDArray
from ndarray._runner.placement.memory import (
    DTYPES,
    View,
    device_view,
    from_device,
    from_host,
    from_numpy,
    host_view,
    lend,
    lock,
    size_of,
)
from ndarray._runner.placement.policy import (
    NO_DEVICE_FORM,
    account,
    balance_of,
    charge_move,
    charge_reads,
    gain_of,
    gain_of_read,
    stays_because,
    why_refused,
)
from ndarray._runner.routing import is_swapped
from ndarray.errors import AxisError, DeviceError, ShapeError

FREE = _FREE = 0.0
READS = _READS = -1.0  # the weights of views, and of calls that only show elements
PARAMETER_SIZE = 128
Options = dict[str, Any]
Count = Callable[[tuple[Any, ...], Options], float]

_account, _NDARRAY, _GENERIC = account, np.ndarray, np.generic
_GENERATORS = np.random.Generator, np.random.RandomState
_SCALARS = frozenset((bool, int, float, complex, *(each.type for each in DTYPES)))
_INERT = _SCALARS | {type(None), type(...), slice, range, str, type, *_GENERATORS}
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

    __slots__ = (
        "count",
        "device",
        "host",
        "is_elementwise",
        "is_product",
        "label",
        "may_write",
        "methods",
        "weight",
        "writes_first",
    )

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
        self.is_elementwise = getattr(count, "__name__", None) == "broadcast"
        self.is_product = getattr(count, "__name__", None) == "product"
        self.may_write = device is None  # to any argument, without returning it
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
            self.is_foreign |= view._is_record
            self.touches_device |= view._memory.on_device
            self.largest = max(self.largest, size_of(view))
        elif kind is tuple or kind is list or kind is dict:
            if _may_hold_arrays(value, depth):
                for item in value.values() if kind is dict else value:
                    self.scan(item, depth - 1)
        elif kind is _NDARRAY and value.dtype in DTYPES:
            self.has_plain, self.largest = True, max(self.largest, intrinsics.size_of(value))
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
        """A NumPy array as an operand, which its owner pins. A small one may go as it is."""
        if type(value) is not _NDARRAY:
            return value
        is_read = self.function.is_elementwise and not self.function.writes_first
        if value.size <= PARAMETER_SIZE and (is_read or self.function.may_write):
            return value
        return from_host(value, self.views)

    def for_host(self, value: Any) -> Any:
        if isinstance(value, View):
            values = lend(value)
            self.lent.append((values, value))
            return values
        if isinstance(value, type):
            return real_classes.get(value, value)
        return value.host if isinstance(value, Function) else value

    def for_device(self, value: Any) -> Any:
        return device_view(value) if isinstance(value, View) else value

    def for_ours(self, value: Any) -> Any:
        if not isinstance(value, View):
            return value
        view = value
        return device_view(view) if not view._is_record and view._memory.hold() else lend(view)

    def from_host(self, result: Any) -> Any:
        if not isinstance(result, _NDARRAY):
            return self.each_of(result, self.from_host)
        for values, given in self.lent:
            if values is result:  # it is an `out`, or nothing had to be done
                view = given
                if self.function.weight != _FREE and view._memory.on_device:
                    view._memory.leave_device()
                return view
        found = from_host(result, self.views) if type(result) is _NDARRAY else result
        if found is result and result.base is not None:  # a matrix or the like may view an operand
            _leave_device(self.views, True)
        return found

    def from_device(self, result: Any) -> Any:
        if type(result) is not NDArray:
            return self.each_of(result, self.from_device)
        array = result
        if array._flags & SCALAR:
            return array._known_layout.dtype.type(array.item())
        return from_device(array, self.views, balance_of(self.views, self.gain))

    def each_of(self, result: Any, leaf: Callable[[Any], Any]) -> Any:
        """For several results. A library may keep a list that it returns, so that stays."""
        kind = type(result)
        if kind in _INERT:
            return result
        if kind is tuple or (kind is list and self.function.device is not None):
            return self.mapped(result, leaf, 2)
        if not isinstance(result, tuple) or not hasattr(kind, "_make"):
            return result
        found = self.mapped(items := tuple(result), leaf, 1)
        return result if found is items else kind._make(found)

    def on_host(self, args: tuple[Any, ...], options: Options) -> Any:
        function, self.lent = self.function, []
        written = self.views[:1] if function.writes_first else None
        if function.may_write or self.is_foreign or "out" in options:
            written, self.containers = self.views, []
        if self.views or self.is_foreign:
            args = self.mapped(args, self.for_host, _DEPTH)
            options = self.mapped(options, self.for_host, _DEPTH) if options else options
        if written:
            _leave_device(written, False)
        containers, self.containers = self.containers, None
        try:
            result = function.host(*args, **options)
        finally:
            if written:
                _leave_device(written, True)
        for original, copy, items in containers or ():
            self.write_back(original, copy, items)
        if result is None and not written:  # as `copyto` and `sort` do
            _leave_device(self.views[:1], True)
        return self.from_host(result)

    def write_back(self, original: Any, copy: Any, items: list[Any]) -> None:
        """Repeat on a list or a dictionary of arrays what the call did to its copy."""
        now = copy.values() if type(copy) is dict else copy
        if len(now) != len(items) or not all(map(operator.is_, now, items)):
            copy = self.mapped(copy, self.from_host, _DEPTH)
            original.clear()
            (original.update if type(copy) is dict else original.extend)(copy)

    def on_device(self, args: tuple[Any, ...], options: Options) -> Any:
        """Pinned memory is copied for this call alone, and back if the call writes it."""
        function, watched, pinned = self.function, [], []
        try:
            for view in self.views:
                memory = view._memory
                if not memory.on_device:
                    is_written = "out" in options or (function.writes_first and view is args[0])
                    if not memory.move_to_device(is_written):
                        pinned.append(memory)
                    charge_move(view)
                if memory.on_host:
                    watched.append((memory, memory.device._known_storage.writes))
            args = self.mapped(args, self.for_device, _DEPTH)
            options = self.mapped(options, self.for_device, _DEPTH) if options else options
            return self.from_device(function.device(*args, **options))
        finally:
            for memory, writes in watched:
                memory.on_host &= memory.device._known_storage.writes == writes
            for memory in pinned:
                memory.leave_device()

    def with_ours(self, args: tuple[Any, ...], options: Options) -> Any:
        """Once the script uses ndarray itself, calls go to the device and give its arrays."""
        if not _account.is_off:
            _account.turn_off()
        given, named = self.mapped((args, options), self.for_ours, _DEPTH + 1)
        if self.function.host is None:
            return self.function.device(*given, **named)
        try:
            result = self.function.device(*given, **named)
        except _REFUSALS:
            return self.on_host(args, options)
        return args[0] if self.function.writes_first and result is given[0] else result


def _scanned(function: Function, args: tuple[Any, ...], options: Options) -> Call:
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


def _leave_device(views: list[View], is_written: bool) -> None:
    """Before the host may write them, or once it may have."""
    for view in views:
        if view._memory.on_device and (is_written or not view._memory.is_held):
            view._memory.leave_device()


def _gain(function: Function, largest: float, args: tuple[Any, ...], options: Options) -> float:
    if function.weight == _FREE:
        return 0.0
    if function.weight == _READS:
        return gain_of_read(largest)
    if function.count is not None:
        try:
            largest = function.count(args, options)
        except (TypeError, ValueError, LookupError, ArithmeticError):
            largest = 0.0  # NumPy will say what is wrong with the arguments
    return gain_of(largest * function.weight)


def run(function: Function, args: tuple[Any, ...], options: Options) -> Any:
    if not options and (result := _simply(function, args)) is not _NO_OPTIONS:
        return result
    call = _scanned(function, args, options)
    if call.has_ours and (function.host is None or not _refusal(call, args, options)):
        return call.with_ours(args, options)
    call.gain = _gain(function, call.largest, args, options)
    if not call.touches_device and function.device is not None and _account.is_at_home(call.gain):
        return call.on_host(args, options)
    if _account.watcher is not None:
        return _watched(call, args, options)
    result = _placed(call, args, options)
    return result if call.reason is None else _at_home(call, args, options)


def _simply(function: Function, args: tuple[Any, ...]) -> Any:
    """A short cut for scalars and arrays that are on the host alone; `_NO_OPTIONS` if it is not."""
    given, first, largest, are_alike = [], None, 0.0, True
    for value in args:
        if isinstance(value, View):
            view = value
            _pin = view._memory.host  # so that no other thread moves an `out` meanwhile
            if view._memory.on_device or view._is_record or function.device is None:
                return _NO_OPTIONS
            value = (
                host_view(view) if function.is_elementwise or function.is_product else lend(view)
            )
            first = view if first is None else first
            largest = max(largest, intrinsics.size_of(value))
            are_alike &= intrinsics.same_shape(value, first._host)
        elif type(value) not in _INERT:
            return _NO_OPTIONS
        given.append(value)
    if function.device is None:
        gain = 0.0
    elif are_alike and (function.is_elementwise or (function.is_product and _is_vector(first))):
        gain = gain_of(largest * function.weight)
    else:
        gain = _gain(function, largest, args, _NO_OPTIONS)
    if function.host is None or not _account.is_at_home(gain):
        return _NO_OPTIONS
    result = function.host(given[0], given[1]) if len(given) == 2 else function.host(*given)
    if type(result) in _INERT:
        return result
    if type(result) is _NDARRAY:
        for position in range(len(given)):
            if given[position] is result:
                return args[position]
        if (found := from_numpy(result, first)) is not None:
            return found
    call = _scanned(function, args, _NO_OPTIONS)
    call.lent = list(zip(given, args, strict=True))
    return call.from_host(result)


def _is_vector(view: View | None) -> bool:
    return view is not None and view._host.ndim == 1


def _placed(call: Call, args: tuple[Any, ...], options: Options) -> Any:
    """The result from the device. Or else the call gets a `reason`, and its arrays are at home."""
    with lock:
        call.reason, gain = _refusal(call, args, options), call.gain
        if call.reason is None and call.has_plain:
            args, options = call.mapped((args, options), call.joined, _DEPTH + 1)
        call.reason = call.reason or stays_because(call.views, gain)
        if call.reason is None:
            downloads = counters.downloads
            try:
                result = call.on_device(args, options)
            except _REFUSALS:
                call.reason = why_refused(call.views)
            _account.earn(max(gain, gain_of(0.0)) if gain < 0 else 0.0)
            charge_reads(counters.downloads - downloads)
        _account.note(call.reason, gain)
        if call.reason is None:
            return result
        for view in call.views:
            if not view._memory.on_host:
                view._memory.move_to_host()
                charge_move(view)
    return None


def _at_home(call: Call, args: tuple[Any, ...], options: Options) -> Any:
    result = call.on_host(args, options)
    if call.gain > 0 and isinstance(result, _GENERIC):
        charge_reads(1)  # on the device it would have been read
    elif isinstance(result, View):
        view = result
        view._memory.balance = view._memory.balance or balance_of(call.views, call.gain)
    return result


def _watched(call: Call, args: tuple[Any, ...], options: Options) -> Any:
    """Tell the profile of the time that went to moves and waits, and to the host."""
    watcher, label, clock = _account.watcher, _name(call.function, args), time.perf_counter
    assert watcher is not None
    transfers, start = counters.uploads + counters.downloads, clock()
    result = _placed(call, args, options)
    if counters.uploads + counters.downloads != transfers:
        watcher(None, label, clock() - start)
    if call.reason is not None:
        start = clock()
        result = _at_home(call, args, options)
        watcher(call.reason, label, clock() - start)
    return result


def _name(function: Function, args: tuple[Any, ...]) -> str:
    """A label that ends in a dot is that of a library, whose function is the first argument."""
    if not function.label.endswith("."):
        return function.label
    return function.label + getattr(args[0], "__name__", type(args[0]).__name__)


def _refusal(call: Call, args: tuple[Any, ...], options: Options) -> str | None:
    """Why the device cannot make the call, whatever that would cost."""
    if call.function.device is None:
        return f"{_name(call.function, args)} has no device version"
    if call.is_foreign:
        return NO_DEVICE_FORM
    for value in (*args, *options.values()) if options else args:
        if (type(value) is str or isinstance(value, np.dtype)) and is_swapped(value):
            return NO_DEVICE_FORM
    return None


def binary_operator(function: Function, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def call(self: Any, other: Any) -> Any:
        return run(function, (other, self) if is_reflected else (self, other), _NO_OPTIONS)

    return call


def as_method(function: Function) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        return run(function, args, options)

    return call
