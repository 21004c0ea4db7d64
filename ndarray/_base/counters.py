"""What the process has done so far, and the policy on implicit host work."""

from __future__ import annotations

import dataclasses
import warnings

from ndarray._base.callers import caller
from ndarray._base.settings import settings
from ndarray.errors import HostError, HostWarning


@dataclasses.dataclass(slots=True)
class Stats:
    """Counts of events. `later - earlier` gives what happened in between."""

    launches: int = 0
    compiles: int = 0
    disk_hits: int = 0
    uploads: int = 0
    downloads: int = 0
    host_fallbacks: int = 0

    def __sub__(self, other: Stats) -> Stats:
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Stats(*(mine - theirs for mine, theirs in pairs))


counters = Stats()


def stats() -> Stats:
    """A snapshot of the counters. It launches nothing, so pending work is not in it."""
    return dataclasses.replace(counters)


def permit(setting: str, what: str) -> None:
    """Allow, warn of or refuse implicit host work, as `setting` says."""
    policy = getattr(settings(), setting)
    if policy == "raise":
        raise HostError(f"{what}, which the setting {setting}='raise' forbids")
    if policy == "warn":
        warnings.warn(what, HostWarning, stacklevel=caller()[1])
