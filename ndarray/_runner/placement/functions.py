"""A function with two versions, and one call of it: its arguments and results on either side."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import intrinsics
from ndarray._core.array import NDArray
from ndarray._runner.placement.memory import (
    DTYPES,
    SCALARS,
    View,
    device_view,
    from_device,
    from_host,
    lend,
    size_of,
)
from ndarray._runner.placement.policy import account, charge_move, inherit
from ndarray._runner.placement.work import FREE, Count, Options, broadcast, product
from ndarray.errors import AxisError, DeviceError, OutOfMemoryError, ShapeError

PARAMETER_SIZE = 128

_account, _FREE, _NDARRAY = account, FREE, np.ndarray
_GENERATORS = np.random.Generator, np.random.RandomState
INERT = _INERT = SCALARS | {type(None), type(...), slice, range, str, type, *_GENERATORS}
# A call that raises one of these has changed nothing, so NumPy can have its turn.
REFUSALS = TypeError, NotImplementedError, ShapeError, AxisError, DeviceError, OutOfMemoryError
_DEPTH, _LONG = 4, 32  # how far to look into containers, and which are judged by their first item
_run: Any = None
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
        "inputs",
        "is_elementwise",
        "is_product",
        "label",
        "may_write",
        "methods",
        "unplaced",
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
        self.is_elementwise, self.is_product = count is broadcast, count is product
        # How many of the first arguments are known to be only read, unless it `writes_first`.
        self.inputs = getattr(host, "nin", 2 * (self.is_elementwise or self.is_product))
        self.may_write = device is None  # to any argument, without returning it
        self.unplaced: Any = None  # what `--device cuda` has, for when placement is off
        self.methods: dict[str, Function] = {}  # a ufunc's

    def __call__(self, *args: Any, **options: Any) -> Any:
        return _run(self, args, options)

    def __getattr__(self, name: str) -> Any:
        if name in self.methods:
            return self.methods[name]
        return self.host if name == "__wrapped__" else getattr(self.host, name)

    def __eq__(self, other: object) -> bool:
        return self is other or self.host == other

    def __hash__(self) -> int:
        return hash(self.host)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc if isinstance(self.host, np.ufunc) else Function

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

    def with_plain(self, args: tuple[Any, ...], options: Options) -> Any:
        return self.mapped((args, options), self.joined, _DEPTH + 1)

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
        return inherit(from_device(result, self.views), self.views, self.gain)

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
                    charge_move(view, None)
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
        if self.function.host is None or self.function.unplaced is not None:
            return (self.function.unplaced or self.function.device)(*given, **named)
        try:
            result = self.function.device(*given, **named)
        except REFUSALS:
            return self.on_host(args, options)
        return args[0] if self.function.writes_first and result is given[0] else result


def register(run: Callable[..., Any]) -> None:
    """Give what places a call."""
    global _run
    _run = run


def scanned(function: Function, args: tuple[Any, ...], options: Options) -> Call:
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
