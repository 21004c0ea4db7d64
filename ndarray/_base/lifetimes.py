"""Tells when an object is really gone.

The garbage collector clears the weak references to a cycle, and calls their callbacks, before it
runs the cycle's finalizers. Those can still use its objects, and even keep them. So the weak
references here are to a sentinel that the object holds, of a type that the collector does not
track: it goes only when its last reference does.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

new_sentinel: Callable[[], object] = np.empty(0).view


def when_freed(owner: object, release: Callable[..., object], *arguments: Any) -> None:
    """Call `release(*arguments)` once `owner` is gone; not at exit, when CUDA may be gone too."""
    sentinel = new_sentinel()
    vars(owner).setdefault("_sentinels", []).append(sentinel)
    weakref.finalize(sentinel, release, *arguments).atexit = False
