"""Collectives, by NCCL."""

from __future__ import annotations

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense
from ndarray._ir.instructions import Fault
from ndarray.cuda._nvidia.nccl import Group


def run(
    launcher: Launcher,
    x: Dense,
    out: Dense,
    *,
    group: Group,
    name: str,
    arguments: tuple[int, ...],
    fault: Fault,
) -> None:
    """Call NCCL's function `name`, whose `arguments` follow its two pointers."""
    group.run(name, fault, x.pointer, out.pointer, *arguments)
