"""What planning gives: the stages that run a tape, each fitted to its sizes."""

from __future__ import annotations

from typing import Any, Protocol

from ndarray._base.layout import Ints
from ndarray._fusion.program import KernelSpec
from ndarray._fusion.rewrites.draft import Draft, Spare
from ndarray._ir.instructions import Storage


class Executable(Protocol):
    """A kernel with its sizes and strides, ready to run on any storages."""

    def run(self, storages: list[Storage], scalars: list[Any], done: list[Any]) -> None:
        """Launch. Append one entry to `done` at the very moment when old data may have changed."""

    def bind(self, storages: list[Storage], scalars: list[Any]) -> object:
        """Its launch with these arguments, for `Executor.launch`; None if it cannot wait."""

    @property
    def name(self) -> str:
        """Those of its kernels and library calls."""

    @property
    def source(self) -> str:
        """That of its generated kernels."""


class PlannedStage:
    """A launch fitted to its sizes. `donations` are the pairs of slots whose layouts agree."""

    __slots__ = ("donations", "executable", "givers", "kernel", "last_used", "written")

    def __init__(
        self,
        kernel: KernelSpec,
        last_used: Ints,
        donations: list[tuple[int, int]],
        executable: Executable,
    ) -> None:
        self.kernel, self.last_used = kernel, last_used
        self.donations, self.executable = donations, executable
        self.givers = [giver for giver, _ in donations]
        self.written = [each.slot for each in kernel.operands if not each.position]


class Plan:
    """Stages, and what the draft added. Only the spares in `stored` are ever in memory."""

    __slots__ = (
        "constants",
        "dropped",
        "handoffs",
        "instructions",
        "key",
        "spares",
        "stages",
        "stored",
        "unused",
    )

    def __init__(
        self, draft: Draft, stages: list[PlannedStage], unused: Ints, dropped: int
    ) -> None:
        self.stages, self.instructions = stages, draft.instructions
        self.constants, self.handoffs, self.spares = draft.constants, draft.handoffs, draft.spares
        self.stored: list[tuple[int, Spare]] = []
        self.unused, self.dropped = unused, dropped  # the instructions that nothing needs
        self.key: bytearray | None = None  # that of the batches which it runs
        if draft.spares:
            used = {each.slot for stage in stages for each in stage.kernel.operands}
            spares = draft.spares.items()
            self.stored = [
                (slot, spare)
                for slot, spare in spares
                if slot in used or spare.inherits or not draft.dead[slot]
            ]
            absent = draft.spares.keys() - dict(self.stored).keys()
            self.unused = tuple([slot for slot in unused if slot not in absent])
