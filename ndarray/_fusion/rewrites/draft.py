"""A tape while the planner rewrites it, with the storages and scalars that it adds."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, dense
from ndarray._fusion.structure import NumberedInstruction
from ndarray._ir.epilogues import Matmul
from ndarray._ir.opaque import Opaque
from ndarray._ir.operations import Operation
from ndarray._ir.signature import ShapedSignature, Signature, packer, shaped_signature


class Frame(NamedTuple):
    """Where a storage lies: offsets count from `shift` bytes into its `nbytes`.

    A plan knows this only of storages that it writes in parts or mostly, so that it still serves
    every row of the others. One that `is_movable` may get another buffer.
    """

    shift: int
    nbytes: int
    is_movable: bool


class Spare(NamedTuple):
    """A storage that the planner adds: of `nbytes`, or else with the size and shift of `like`.

    One that `inherits` takes that storage's buffer when the flush starts.
    """

    like: int | None = None
    nbytes: int = 0
    inherits: bool = False


POSITIONS = Spare()  # stands for `Backend.positions`


class Window(NamedTuple):
    """An operand of an instruction, with a stride for each axis of the instruction's shape."""

    slot: int
    offset: int
    strides: Ints
    dtype: DType


def window_of(instruction: NumberedInstruction, position: int) -> Window:
    shaped, slots, offsets, *_ = instruction
    dtype = shaped.signature.dtypes[position]
    return Window(slots[position], offsets[position], shaped.strides[position], dtype)


def spread(window: Window, like: Ints) -> Window:
    """A window over a footprint, with zero strides added where `like` has them."""
    own = iter(window.strides)
    return window._replace(strides=tuple([stride and next(own) for stride in like]))


def redirected(reader: NumberedInstruction, windows: Mapping[int, Window]) -> NumberedInstruction:
    """With other operands at some positions. They must move along the same axes."""
    shaped = reader.shaped
    slots, offsets, strides = list(reader.slots), list(reader.offsets), list(shaped.strides)
    for position, window in windows.items():
        slots[position], offsets[position], strides[position], _ = window
    shaped = ShapedSignature(shaped.signature, shaped.shape, strides, shaped.output)
    return reader._replace(shaped=shaped, slots=tuple(slots), offsets=tuple(offsets))


def is_fusible(signature: Signature) -> bool:
    return not isinstance(signature.operation, Opaque | Matmul)


def is_elementwise(signature: Signature) -> bool:
    return is_fusible(signature) and not (signature.reduced or signature.operation.scatters)


class Draft:
    """`dead` has an entry for every slot, and `spares` for the last ones.

    The numbers of `constants` follow those of the tape's own scalars. Each of `handoffs` is a copy
    of a spare to a whole storage after all the rest, and is made by handing on the buffer.
    """

    def __init__(
        self,
        instructions: list[NumberedInstruction],
        dead: Sequence[bool],
        frames: Mapping[int, Frame],
        scalar_count: int,
    ) -> None:
        self.instructions, self.dead, self.frames = instructions, list(dead), frames
        self.spares: dict[int, Spare] = {}
        self.constants: list[object] = []
        self.handoffs: list[NumberedInstruction] = []
        self._scalar_count = scalar_count
        self._positions: int | None = None

    def add(self, spare: Spare) -> int:
        """The slot of a new temporary."""
        if spare.like in self.spares:
            spare = self.spares[spare.like]._replace(inherits=False)
        self.spares[len(self.dead)] = spare
        self.dead.append(spare is not POSITIONS)
        return len(self.dead) - 1

    def constant(self, value: int, dtype: DType) -> int:
        return self.add_constant(packer(dtype)(value))

    def add_constant(self, scalar: object) -> int:
        """The number of a scalar that is the same whenever the plan runs."""
        self.constants.append(scalar)
        return self._scalar_count + len(self.constants) - 1

    @property
    def positions(self) -> int:
        if self._positions is None:
            self._positions = self.add(POSITIONS)
        return self._positions

    def frame_of(self, slot: int) -> Frame | None:
        spare = self.spares.get(slot)
        return self.frames.get(slot if spare is None or spare.like is None else spare.like)

    def temporary(self, shape: Ints, dtype: DType, like: Ints | None = None) -> Window:
        """A new one, with its axes in C order or else in that of the strides `like`."""
        order = like and sorted(range(len(shape)), key=lambda axis: -abs(like[axis]))
        layout = dense(shape, dtype, order)
        return Window(self.add(Spare(nbytes=layout.nbytes)), 0, layout.strides, dtype)

    def replace(
        self,
        changes: Mapping[int, Iterable[NumberedInstruction]],
        live: Iterable[int] | None = None,
    ) -> bool:
        """Put instructions in the places of some others, and say whether there were any such.

        A pass that moves reads must keep only the `live` ones, or it could revive a dead write.
        """
        if changes:
            old = self.instructions
            places = range(len(old)) if live is None else live
            self.instructions = [new for n in places for new in changes.get(n, (old[n],))]
        return bool(changes)


def instruction_for(
    operation: Operation,
    loop: tuple[DType, ...],
    shape: Ints,
    target: Window,
    operands: Sequence[Window | int],
    sources: Ints,
    *,
    fresh: bool,
    reduced: Ints = (),
) -> NumberedInstruction:
    """An operand is an array or the number of a scalar. `loop` is as for `shaped_signature`."""
    slots, offsets, strides, dtypes = zip(
        target, *(each for each in operands if isinstance(each, Window)), strict=True
    )
    is_scalar = tuple([isinstance(each, int) for each in operands])
    output = dense(shape, target.dtype) if fresh else None
    shaped = shaped_signature(operation, loop, is_scalar, shape, dtypes, strides, output, reduced)
    scalars = tuple([each for each in operands if isinstance(each, int)])
    return NumberedInstruction(shaped, slots, offsets, scalars, sources)


class Accesses:
    """For each slot, the places of the instructions that write it, and of those that read it."""

    def __init__(self, instructions: Sequence[NumberedInstruction], live: Iterable[int]) -> None:
        self.writes: dict[int, list[int]] = defaultdict(list)
        self.reads: dict[int, list[int]] = defaultdict(list)
        for place in live:
            shaped, slots, *_ = instructions[place]
            for slot in set(slots[: shaped.outputs]):
                self.writes[slot].append(place)
            for slot in set(slots[shaped.outputs :]):
                self.reads[slot].append(place)

    def writes_between(self, slot: int, start: int, stop: int) -> list[int]:
        """The places of a slot's writes, from `start` and before `stop`."""
        places = self.writes[slot]
        return places[bisect.bisect_left(places, start) : bisect.bisect_left(places, stop)]
