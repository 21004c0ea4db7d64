"""Runs a tape of small operations on changing parts of arrays in one block, without a plan.

In a loop such as `x[i] -= a[i, :i] @ x[:i]` no two tapes are alike, and each step needs the last.
Each instruction becomes a step of one kernel, with the same device functions as fused kernels.
Whether a tape is interpreted depends on that tape alone, so the order of a sum does too.
"""

from __future__ import annotations

import functools
import math
from itertools import pairwise
from typing import Any

from ndarray._backends.cuda.codegen import rules, sharing
from ndarray._backends.cuda.codegen.source import generate_interpreter, step_layout
from ndarray._backends.cuda.codegen.variants import Variant
from ndarray._backends.cuda.launches import Compiled, Launcher, starts_in
from ndarray._backends.cuda.matmul.epilogues import Parts
from ndarray._backends.cuda.matmul.products import sum_of_products
from ndarray._base import intrinsics
from ndarray._base.buffer import Buffer
from ndarray._fusion.batches import Batch
from ndarray._fusion.plan import kernel_alone
from ndarray._fusion.program import Loop, Program
from ndarray._ir.epilogues import Matmul
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.opaque import Opaque
from ndarray._ir.signature import ShapedSignature, Signature

THREADS, MAX_RANK, MAX_KINDS, MAX_KERNELS = 512, 4, 48, 8
OPCODES, ARGUMENT_BYTES = 512, 32128  # those of `Script`, less room for an unread geometry
MAX_SCRATCH_BYTES = 16 << 20

# A tape is worth it if it is long, and if a share of its latest instructions are at new places or
# have new shapes. Any program has a few shapes, and a stencil has a few places for each signature.
MIN_LENGTH, SAMPLED, CHANGING_SHARE, USUAL_SHAPES, USUAL_PLACES = 64, 256, 32, 8, 16
# In microseconds: what a step takes before its elements, what it may take on average, and what
# planning for a new shape would. A block does `WORK_RATE` device instructions in one.
STEP_TIME, ALLOWED_TIME, PLANNING_TIME, MAX_TIME, WORK_RATE = 0.3, 2.0, 20.0, 100.0, 16_000

_ELEMENTS = sharing.elementwise(THREADS, 2)
_ONE_ROW = sharing.Share(1, 1), sharing.Share(4, THREADS)
_ROWS = sharing.Share(1, THREADS // 32), sharing.Share(2, 32)


class Kind:
    """The code for a step. `positions` has the place of each operand in an instruction.

    Its arguments are the pointers, the scalars, which begin at `starts`, and the geometry.
    """

    def __init__(
        self, program: Program, variant: Variant, positions: tuple[int, ...], geometry_bytes: int
    ) -> None:
        *self.starts, self.geometry_start = starts_in(step_layout(program, variant))
        self.nbytes = (self.geometry_start + geometry_bytes + 15) & ~15
        self.code, self.positions = (program, variant, self.nbytes), positions


_kind = functools.lru_cache(1 << 10)(Kind)


class Step:
    """An estimate of an instruction's time, infinite if it is no step, and its result's bytes.

    Its kind and its geometry are worked out only for a tape that the estimates allow.
    """

    def __init__(self, shaped: ShapedSignature) -> None:
        signature, shape = shaped.signature, shaped.shape
        operation, reduced = signature.operation, signature.reduced
        self.kind: Any = None
        self.geometry, self.time, self.nbytes = b"", math.inf, 0
        if isinstance(operation, Opaque | Loop) or operation.source or len(shape) > MAX_RANK:
            return
        if isinstance(operation, Matmul) and operation.epilogue:
            return
        length = math.prod([shape[axis] for axis in reduced])
        rows = math.prod(shape) // (length or 1)
        work = 8 + operation.cost * max(signature.result.itemsize // 4, 1)
        time = STEP_TIME + rows * (max(length, 32) if reduced else 1) * work / WORK_RATE
        if time <= MAX_TIME and length:
            self.time, self.nbytes = time, rows * signature.dtypes[0].itemsize * signature.fresh

    def fit(self, shaped: ShapedSignature) -> bool:
        """Find the kind and the geometry, and say whether indices of 32 bits will do."""
        shape, reduced = shaped.shape, shaped.signature.reduced
        program, positions = _program(shaped.signature)
        shares = _ELEMENTS if not reduced else _ONE_ROW if len(reduced) == len(shape) else _ROWS
        strides = [tuple(shaped.strides[position]) for position in positions]
        walked = tuple([size or 1 for size in shape])  # an empty one gets a geometry of zeros
        variant, _, geometry = rules.untuned(program, walked, strides, shares, reduced)
        if variant.wide:
            return False
        if not reduced:  # that side is never read
            geometry = geometry[: -4 * (5 + len(positions))]
        kind = _kind(program, variant, positions, len(geometry))
        self.geometry = bytes(len(geometry)) if 0 in shape else geometry
        self.kind = kind
        return True


@functools.lru_cache(1 << 10)
def _program(signature: Signature) -> tuple[Program, tuple[int, ...]]:
    kernel = kernel_alone(signature)
    program = kernel.program
    if kernel.kind == "product":
        program = sum_of_products(Parts(program), len(kernel.operands), False)
    return program, tuple([each.position for each in kernel.operands])


def _keeps_changing(instructions: list[Instruction]) -> bool:
    places: dict[Signature, set[int]] = {}
    changes = 0
    for instruction in instructions:
        digest = 0
        for size in instruction.shaped.shape:
            digest = intrinsics.mixed(digest, size)
        for position in range(instruction.count):
            offset = instruction.offset(position) - instruction.storage(position).shift
            digest = intrinsics.mixed(digest, offset)
        seen = places.get(instruction.shaped.signature)
        if seen is None:
            seen = places[instruction.shaped.signature] = set()
        before = len(seen)
        seen.add(digest)
        changes += len(seen) > max(before, USUAL_PLACES)
        if changes * CHANGING_SHARE >= len(instructions):
            return True
    return False


def _is_small(instructions: list[Instruction]) -> bool:
    """Whether one block would be quick enough, and its temporaries few enough."""
    time, scratch, allowed = 0.0, 0, ALLOWED_TIME * len(instructions)
    most = allowed + PLANNING_TIME * len(instructions)
    for instruction in instructions:
        shaped = instruction.shaped
        if shaped.step is None:
            shaped.step = Step(shaped)
        step = shaped.step
        time, scratch = time + step.time, scratch + step.nbytes
        if time > most:
            return False
    if time > allowed:
        shapes = {instruction.shaped.shape for instruction in instructions}
        allowed += PLANNING_TIME * max(len(shapes) - USUAL_SHAPES, 0)
    return time <= allowed and scratch <= MAX_SCRATCH_BYTES


class Interpreter:
    """Its kernel gains kinds of step as they come. When that has too many, another is begun."""

    name = "interpreter"

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self.forget()

    def forget(self) -> None:
        # Opcodes with their kernel. The first pair serves the latest tape.
        self._known: list[tuple[dict[Kind, int], Compiled]] = []

    @property
    def kernels(self) -> list[Compiled]:
        return [self._known[0][1]]

    @property
    def source(self) -> str:
        return self.kernels[0].source.text

    def split(self, batch: Batch) -> list[tuple[int, list[Instruction]]]:
        """For each launch, a length of the tape and its live instructions; or none, for a plan.

        This looks only at what the batch's key holds, so no key with a plan is ever interpreted.
        """
        if len(batch.instructions) < MIN_LENGTH:
            return []
        instructions = batch.live()
        if len(instructions) < MIN_LENGTH or not _keeps_changing(instructions[-SAMPLED:]):
            return []
        if not _is_small(instructions):
            return []
        kinds, starts, filled = set(), [0], 0
        for number in range(len(instructions)):
            instruction = instructions[number]
            step = instruction.shaped.step
            if step.kind is None and not step.fit(instruction.shaped):
                return []
            if filled + step.kind.nbytes > ARGUMENT_BYTES or number - starts[-1] == OPCODES - 1:
                starts.append(number)
                filled = 0
            kinds.add(step.kind)
            filled += step.kind.nbytes
        if len(kinds) > MAX_KINDS:
            return []
        self._learn(kinds)
        launches, start = [], 0
        for first, last in pairwise([*starts, len(instructions)]):
            stop = len(batch.instructions)
            if last < len(instructions):
                stop = batch.instructions.index(instructions[last], start)
            launches.append((stop - start, instructions[first:last]))
            start = stop
        return launches

    def _learn(self, kinds: set[Kind]) -> None:
        """The order is that of the source, so that the disk's cache knows the kernel again."""
        for place in range(len(self._known)):
            if kinds <= self._known[place][0].keys():
                self._known.insert(0, self._known.pop(place))
                return
        if self._known and len(more := kinds.union(self._known[0][0])) <= MAX_KINDS:
            kinds = more
        ordered = sorted(kinds, key=lambda kind: generate_interpreter((kind.code,)).text)
        source = generate_interpreter(tuple([kind.code for kind in ordered]))
        opcodes = {kind: opcode for opcode, kind in enumerate(ordered, 1)}
        new = opcodes, Compiled(self._launcher.context, source)
        self._known = [new, *self._known[: MAX_KERNELS - 1]]

    def run(self, batch: Batch, instructions: list[Instruction]) -> None:
        """Launch one part of the tape that was last `split`."""
        launcher, (numbers, compiled) = self._launcher, self._known[0]
        function = compiled.function or compiled.load()
        scratch = launcher.pool.allocate(_share_scratch(batch))
        script, start = bytearray(OPCODES + ARGUMENT_BYTES), OPCODES
        for number in range(len(instructions)):
            instruction = instructions[number]
            step = instruction.shaped.step
            kind = step.kind
            script[number] = numbers[kind]
            for place in range(len(kind.positions)):
                position = kind.positions[place]
                address = _address(instruction.storage(position), scratch)
                intrinsics.put_word(
                    script, start + 8 * place, address + instruction.offset(position)
                )
            for place in range(len(kind.starts)):
                within = kind.starts[place]
                intrinsics.put_bytes(script, start + within, instruction.scalars[place])
            intrinsics.put_bytes(script, start + kind.geometry_start, step.geometry)
            start += kind.nbytes
        launcher.arguments[: len(script)] = script
        geometry = 1, 1, 1, THREADS, 1, 1, 0
        launcher.context.launch(function, geometry, launcher.parameters, batch.done)


def _share_scratch(batch: Batch) -> int:
    """Set the `shift` of each temporary to its place in one block, or to -1; and give the bytes."""
    end = 0
    for storage in batch.storages:
        fits = storage.nbytes <= MAX_SCRATCH_BYTES - end
        if storage.buffer is None and storage.is_temporary and fits:
            storage.shift, end = end, end + ((storage.nbytes + 15) & ~15)
        else:
            storage.shift = -1
    return end


def _address(storage: Storage, scratch: Buffer) -> int:
    return storage.allocate().pointer if storage.shift < 0 else scratch.pointer + storage.shift
