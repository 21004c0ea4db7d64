"""Dtypes, layouts, settings, counters and events: what every layer shares. It knows no array."""
