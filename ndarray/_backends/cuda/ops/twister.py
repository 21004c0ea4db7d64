"""The Mersenne Twister: see kernels/primitives/twister.cuh."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template

TWIST, RING = Template("primitives/twister", "Twist"), 1024


def twist(launcher: Launcher, words: Dense) -> None:
    """Continue the state that `words` starts with, to its end."""
    TWIST.launch(launcher, (RING,), 1, words, words.size)
