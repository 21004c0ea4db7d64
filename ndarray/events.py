"""Compiles, transfers, fallbacks, memory pressure, faults and recoveries, as they happen."""

from ndarray._base.events import Event, history, subscribe
from ndarray._base.public import publish as _publish

__all__ = ["Event", "history", "subscribe"]

_publish(globals())
