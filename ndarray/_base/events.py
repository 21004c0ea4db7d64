"""Events: what the library tells its subscribers, its bounded history and the log."""

from __future__ import annotations

import collections
import contextlib
import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from ndarray.errors import ArgumentError, DTypeError

KEPT = 256  # of each kind
LEVELS = {
    "compile": logging.DEBUG,
    "transfer": logging.DEBUG,
    "fallback": logging.INFO,
    "pressure": logging.INFO,
    "recovery": logging.INFO,
    "fault": logging.INFO,  # it is raised too
}
logger = logging.getLogger("ndarray")


class Event(NamedTuple):
    """`time` is as from `time.time`. What `details` holds depends on the kind."""

    kind: str
    time: float
    details: dict[str, Any]


Subscriber = Callable[[Event], object]
_history: dict[str, collections.deque[tuple[str, float, dict[str, Any]]]] = {
    kind: collections.deque(maxlen=KEPT) for kind in LEVELS
}
_subscribers: dict[str, list[Subscriber]] = {kind: [] for kind in LEVELS}
_is_delivering = ContextVar("ndarray.events", default=False)


def _known(kind: str) -> str:
    if kind not in LEVELS:
        raise ArgumentError(f"unknown kind of event {kind!r}; the kinds are {', '.join(LEVELS)}")
    return kind


def subscribe(kind: str, fn: Subscriber) -> Callable[[], None]:
    """Call `fn(event)` at each event of this kind.

    Parameters
    ----------
    kind : {"compile", "transfer", "fallback", "pressure", "recovery", "fault"}
        Which events.
    fn : function
        It may be called in the middle of a launch, so it should not read arrays. Whatever it raises
        is logged and goes no further.

    Returns
    -------
    function
        Call it to stop.

    Raises
    ------
    ArgumentError
        If the kind is unknown.

    Examples
    --------
    >>> stop = nd.events.subscribe("transfer", lambda event: print(event.details["direction"]))
    >>> values = nd.ones(1000, device="cuda").to_numpy()
    download
    >>> stop()
    """
    if not callable(fn):
        raise DTypeError(f"a subscriber must be callable, unlike {fn!r}")
    waiting = [fn]
    _subscribers[_known(kind)].append(fn)
    return lambda: _subscribers[kind].remove(waiting.pop()) if waiting else None


def history(kind: str) -> list[Event]:
    """The latest 256 events of this kind, oldest first.

    Parameters
    ----------
    kind : {"compile", "transfer", "fallback", "pressure", "recovery", "fault"}
        Which events.

    Raises
    ------
    ArgumentError
        If the kind is unknown.

    Examples
    --------
    >>> values = nd.ones(1000, device="cuda").to_numpy()
    >>> nd.events.history("transfer")[-1].details["nbytes"]
    8000
    """
    return list(map(Event._make, _history[_known(kind)].copy()))


def emit(kind: str, **details: Any) -> None:
    _history[kind].append(fields := (kind, time.time(), details))
    if (_subscribers[kind] or logger.isEnabledFor(LEVELS[kind])) and not _is_delivering.get():
        _deliver(Event(*fields))


def _deliver(event: Event) -> None:
    logger.log(LEVELS[event.kind], "%s: %s", event.kind, event.details)
    with contextlib.ExitStack() as stack:  # a subscriber is not told of what it causes itself
        stack.callback(_is_delivering.reset, _is_delivering.set(True))
        for subscriber in _subscribers[event.kind][:]:
            call_safely(subscriber, event)


def call_safely(function: Callable[[Any], object], argument: object) -> None:
    try:
        function(argument)
    except Exception:
        logger.exception("the callback %r raised", function)
