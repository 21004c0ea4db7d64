"""Compiles, transfers, fallbacks, memory pressure, faults and recoveries, as they happen."""

from ndarray._base.events import Event, history, subscribe

__all__ = ["Event", "history", "subscribe"]
