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
    replays: int = 0

    def __setstate__(self, state: tuple[None, dict[str, int]]) -> None:
        """A pickle lacks the counts that were added after it was made."""
        Stats.__init__(self, **state[1])

    def __sub__(self, other: Stats) -> Stats:
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Stats(*(mine - theirs for mine, theirs in pairs))


counters = Stats()
# Counts what a routine may do that its instructions do not show: transfers, warnings, and choices
# that depend on an array's values. A routine that does any of it is never traced.
side_effects = [0]


def stats() -> Stats:
    """A snapshot of the counters. It launches nothing, so pending work is not in it.

    Returns
    -------
    Stats
        The counts of `launches`, `compiles`, `disk_hits`, `uploads`, `downloads`, `host_fallbacks`
        and `replays` so far. Subtract two to see what happened in between.

    Examples
    --------
    >>> x = nd.asarray([1.0, 2.0], device="cuda")
    >>> before = nd.stats()
    >>> nd.eval(nd.tanh(2 * x) + 1)
    >>> (nd.stats() - before).launches
    1
    """
    return dataclasses.replace(counters)


def permit(setting: str, what: str) -> None:
    """Allow, warn of or refuse implicit host work, as `setting` says."""
    policy = getattr(settings(), setting)
    if policy == "raise":
        raise HostError(f"{what}, which the setting {setting}='raise' forbids")
    if policy == "warn":
        warn(what, HostWarning)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line."""
    side_effects[0] += 1
    warnings.warn(message, category, caller()[1])
