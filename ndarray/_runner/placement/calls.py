"""Runs each of a script's calls on the side that the policy chooses."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import intrinsics
from ndarray._base.counters import counters
from ndarray._core.array import NDArray
from ndarray._runner.placement.functions import INERT, REFUSALS, Call, Function, register, scanned
from ndarray._runner.placement.memory import (
    View,
    device_view,
    from_device,
    from_numpy,
    host_view,
    is_basic,
    is_host_vector,
    lend,
    lock,
    shape_of,
    size_of,
)
from ndarray._runner.placement.policy import (
    DEVICE,
    HOST,
    NO_DEVICE_FORM,
    account,
    charge_move,
    charge_reads,
    charge_work,
    gain_of,
    gain_of_read,
    has_settled_home,
    inherit,
    stays_because,
    why_refused,
)
from ndarray._runner.placement.work import CACHED, FREE, READS, Options, spread
from ndarray._runner.routing import is_swapped

_account, _NDARRAY, _GENERIC = account, np.ndarray, np.generic
_CACHED, _FREE, _READS, _INERT = CACHED, FREE, READS, INERT
_NO_OPTIONS: Options = {}
_NOT_TAKEN = object()  # what a short cut gives when it does not apply
_acquire, _release = lock.acquire, lock.release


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
    return _gain_of(function, largest, args)


def _gain_of(function: Function, count: float, args: tuple[Any, ...]) -> float:
    return gain_of(count * function.weight * (spread(args) if count > _CACHED else 1.0))


def run(function: Function, args: tuple[Any, ...], options: Options) -> Any:
    if not options or _are_plain(options):
        result = _simply_on_host(function, args, options)
        if result is _NOT_TAKEN and _account.is_in_use and function.device is not None:
            result = _simply_on_device(function, args, options)
        if result is not _NOT_TAKEN:
            return result
    call = scanned(function, args, options)
    if call.has_ours:
        is_always = function.host is None or function.unplaced is not None
        if is_always or not _refusal(call, args, options):
            return call.with_ours(args, options)
    call.gain = _gain(function, call.largest, args, options)
    is_weighed = function.device is not None or not call.views  # the rest get their reason noted
    if not call.touches_device and is_weighed and _account.is_at_home(call.gain):
        return call.on_host(args, options)
    if _account.watcher is not None:
        return _watched(call, args, options)
    result = _placed(call, args, options)
    return result if call.reason is None else _at_home(call, args, options)


def _is_plain(value: Any) -> bool:
    """Whether it means the same on both sides. A string may name the other byte order."""
    return type(value) is not str and (type(value) in _INERT or is_basic(value))


def _are_plain(options: Options) -> bool:
    for value in options.values():  # noqa: SIM110 (a generator is slow when compiled)
        if not _is_plain(value):
            return False
    return True


def _simply_on_host(function: Function, args: tuple[Any, ...], options: Options) -> Any:
    """A short cut for scalars and arrays that are on the host alone."""
    given, first, largest, are_alike = [], None, 0.0, True
    for value in args:
        if isinstance(value, View):
            view = value
            _pin = view._memory.host  # so that no other thread moves an `out` meanwhile
            if view._memory.on_device or view._is_record or function.device is None:
                return _NOT_TAKEN
            value = (
                host_view(view) if function.is_elementwise or function.is_product else lend(view)
            )
            first = view if first is None else first
            largest = max(largest, intrinsics.size_of(value))
            are_alike &= intrinsics.same_shape(value, first._host)
        elif type(value) not in _INERT and not is_basic(value):
            return _NOT_TAKEN
        given.append(value)
    if function.device is None:
        gain = 0.0
    elif are_alike and (function.is_elementwise or (function.is_product and is_host_vector(first))):
        gain = _gain_of(function, largest, args)
    else:
        gain = _gain(function, largest, args, options)
    if function.host is None:
        return _NOT_TAKEN
    if _account.is_at_home(gain):
        return _result_on_host(function, args, options, given, first)
    if _account.watcher is not None or _account.is_off or not _account.is_in_use:
        return _NOT_TAKEN
    views = [value for value in args if isinstance(value, View)]
    if (reason := stays_because(views, gain, HOST)) is None:
        return _NOT_TAKEN
    _account.note(reason, gain)
    return _accounted(_result_on_host(function, args, options, given, first), views, gain)


def _result_on_host(
    function: Function, args: tuple[Any, ...], options: Options, given: list[Any], first: Any
) -> Any:
    """`given` has NumPy's arrays for those among `args`, of which one is `first`."""
    result = _called(function.host, given, options)
    if type(result) in _INERT:
        return result
    if type(result) is _NDARRAY:
        for position in range(len(given)):
            if given[position] is result:
                return args[position]
        if (found := from_numpy(result, first)) is not None:
            return found
    call = scanned(function, args, options)
    call.lent = list(zip(given, args, strict=True))
    return call.from_host(result)


def _simply_on_device(function: Function, args: tuple[Any, ...], options: Options) -> Any:
    """The same for arrays that are on the device already."""
    if _account.watcher is not None or _account.is_off or function.may_write:
        return _NOT_TAKEN
    given: list[Any] = []
    views: list[View] = []
    are_alike = function.is_elementwise
    _acquire()
    try:
        for value in args:
            if isinstance(value, View):
                view = value
                may_write = len(given) >= function.inputs or (function.writes_first and not given)
                if not view._memory.on_device or (view._memory.on_host and may_write):
                    return _NOT_TAKEN
                if are_alike and views:
                    are_alike = shape_of(view) == shape_of(views[0])
                value = device_view(view)
                views.append(view)
            elif not _is_plain(value):
                return _NOT_TAKEN
            given.append(value)
        largest = size_of(views[0]) if views else 0.0
        if are_alike:
            gain = _gain_of(function, largest, args)
        else:
            gain = _gain(function, largest, args, options)
        if not views or stays_because(views, gain, DEVICE) is not None:
            return _NOT_TAKEN
        downloads, result = counters.downloads, _called(function.device, given, options)
        if type(result) is NDArray:
            result = inherit(from_device(result, views), views, gain)
        elif result is not None:
            call = scanned(function, args, options)
            call.gain = gain
            result = call.from_device(result)
        charge_work(views, gain, counters.downloads - downloads)
        return result
    except REFUSALS:
        return _NOT_TAKEN
    finally:
        _release()


def _called(function: Any, given: list[Any], options: Options) -> Any:
    """Compiled, a call without stars builds no tuple."""
    if options or not 0 < len(given) < 3:
        return function(*given, **options)
    return function(given[0]) if len(given) == 1 else function(given[0], given[1])


def _placed(call: Call, args: tuple[Any, ...], options: Options) -> Any:
    """The result from the device. Or else the call gets a `reason`, and its arrays are at home."""
    with lock:
        call.reason, gain = _refusal(call, args, options), call.gain
        if call.reason is None and call.has_plain:
            args, options = call.with_plain(args, options)
        call.reason = call.reason or stays_because(call.views, gain)
        if call.reason is None:
            downloads = counters.downloads
            try:
                result = call.on_device(args, options)
            except REFUSALS:
                call.reason = why_refused(call.views)
            else:
                charge_work(call.views, gain, counters.downloads - downloads)
                return result
        _account.note(call.reason, gain)
        for view in call.views:
            if not view._memory.on_host:
                view._memory.move_to_host()
                charge_move(view, call.reason)
            elif view._memory.on_device and has_settled_home(view):
                view._memory.leave_device()  # which opens the short cuts to it
    return None


def _at_home(call: Call, args: tuple[Any, ...], options: Options) -> Any:
    return _accounted(call.on_host(args, options), call.views, call.gain)


def _accounted(result: Any, views: list[View], gain: float) -> Any:
    """For work that was weighed, and stayed on the host."""
    if gain > 0 and isinstance(result, _GENERIC):
        charge_reads(1)  # on the device it would have been read
    return inherit(result, views, gain)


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


register(run)
