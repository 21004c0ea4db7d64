"""Recognises attention that is written out: a product, a scale, a mask, a softmax and a product.

If nothing else sees the scores, one opaque operation takes their place. The search goes backwards
from the second product, whose axes name those of all the steps: its last is that of the keys.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ndarray._base import dtypes
from ndarray._base.layout import Ints
from ndarray._fusion.rewrites.attention_calls import Attention, instructions_for
from ndarray._fusion.rewrites.draft import Accesses, Draft, Window, window_of
from ndarray._fusion.structure import Structure
from ndarray._ir.activations import QUICK_EXP
from ndarray._ir.epilogues import Matmul
from ndarray._ir.opaque import MAX_ATTENTION_DIM
from ndarray._ir.operations import COPY, MAX, SUM, UFUNCS, WHERE, Operation
from ndarray._ir.signature import OpaqueSignature, Signature

ADD, SUBTRACT, MULTIPLY, DIVIDE = (UFUNCS[x] for x in ("add", "subtract", "multiply", "divide"))
EXPONENTIALS = UFUNCS["exp"], QUICK_EXP
MAX_STEPS = 4  # between the first product and the softmax
# So many scores are better stored: the library has tensor cores for float64, and our kernel none.
SLOWER_IN_FLOAT64 = range(1 << 21, 1 << 29)


class Step(NamedTuple):
    """An instruction, and for each of its axes that of the second product.

    The axis that the first product sums over is numbered after those.
    """

    place: int
    axes: Ints


class Candidates(NamedTuple):
    live: list[int]
    products: list[int]


def find_attention(structure: Structure) -> Candidates | None:
    """The products that follow an exponential, a maximum and another product."""
    seen, products = 0, []
    if sum(each.is_product for each in structure.statements) < 2:
        return None
    for number in structure.live:
        statement = structure.statements[number]
        operation = statement.signature.operation
        if isinstance(operation, Matmul):
            products += [number] * (seen == 3 and not operation.epilogue)
            seen = seen or 1
        elif (seen == 1 and operation is MAX) or (seen == 2 and operation in EXPONENTIALS):
            seen += 1
    return Candidates(structure.live, products) if products else None


def recognise_attention(draft: Draft, candidates: Candidates) -> bool:
    accesses, changes = Accesses(draft.instructions, candidates.live), {}
    for place in candidates.products:
        for position in 1, 2:
            found = _Match(draft, accesses, place, position).attention()
            if found and (instructions := instructions_for(found, draft)):
                changes[place] = instructions
    return draft.replace(changes, candidates.live)


class _Match:
    """The second product is at `place`, and may have the softmax at `position`."""

    def __init__(self, draft: Draft, accesses: Accesses, place: int, position: int) -> None:
        self._draft, self._accesses, self._position = draft, accesses, position
        self._shape = draft.instructions[place].shaped.shape
        self._keys, self._dim = len(self._shape) - 1, len(self._shape)
        self._last = Step(place, tuple(range(len(self._shape))))
        self._passed = {place}

    def _signature(self, step: Step) -> Signature:
        return self._draft.instructions[step.place].shaped.signature

    def _source(self, step: Step | None, position: int, *wanted: Operation) -> Step | None:
        """What made exactly that array of floats, looking through casts, if it is wanted."""
        if step is None or position >= len(self._signature(step).dtypes):
            return None
        reader = self._draft.instructions[step.place]
        read = window_of(reader, position)
        writes = self._accesses.writes_between(read.slot, 0, step.place)
        if not writes or dtypes.kind(read.dtype) != "f" or read.dtype.itemsize == 1:
            return None
        writer = self._draft.instructions[writes[-1]]
        if type(writer.shaped) is OpaqueSignature:
            return None
        written, operation = window_of(writer, 0), writer.shaped.signature.operation
        if (written.offset, written.dtype) != (read.offset, read.dtype):
            return None

        # The two must walk the same elements, and an axis is known by its stride and its length.
        reader_axes = list(zip(read.strides, reader.shaped.shape, strict=True))
        writer_axes = list(zip(written.strides, writer.shaped.shape, strict=True))
        moving = sorted(axis for axis in reader_axes if axis[0])
        if moving != sorted(axis for axis in writer_axes if axis[0]):
            return None
        reduced = len(writer.shaped.signature.reduced)
        if reduced > 1 or len(set(moving)) + reduced != len(writer_axes):
            return None
        numbers = dict(zip(reader_axes, step.axes, strict=True))
        summed = self._dim if isinstance(operation, Matmul) else self._keys
        found = Step(writes[-1], tuple([numbers[x] if x[0] else summed for x in writer_axes]))
        if operation is COPY:
            before = self._source(found, 1, *wanted)
            self._passed.update([found.place] if before else ())
            return before
        return found if operation in wanted or not wanted else None

    def _scores(self) -> Step | None:
        """What the softmax takes."""
        last = self._source(self._last, self._position, DIVIDE, MULTIPLY)
        if last is None:
            return None
        weights, divisor = self._source(last, 1, *EXPONENTIALS), None
        if self._signature(last).operation is DIVIDE:
            total = self._source(last, 2, SUM)
        else:
            divisor = self._source(last, 2, UFUNCS["reciprocal"])
            total = self._source(divisor, 1, SUM)
        shifted = self._source(weights, 1, SUBTRACT)
        scores, peak = self._source(shifted, 1), self._source(shifted, 2, MAX)
        if not scores or self._source(total, 1) != weights or self._source(peak, 1) != scores:
            return None
        self._passed.update(x.place for x in (last, weights, divisor, total, shifted, peak) if x)
        return scores

    def _chains(self, step: Step | None, depth: int = 0) -> Iterator[list[tuple[Step, int]]]:
        """From the first product to this step: each, and the position of its other array."""
        if step is None or depth > MAX_STEPS:
            return
        signature = self._signature(step)
        operation, arrays = signature.operation, len(signature.dtypes) - 1
        if isinstance(operation, Matmul) and not operation.epilogue:
            yield [(step, 0)]
        ways = []  # the positions of the scores and of the other array, which is 0 for a scalar
        if operation is WHERE and arrays == 2 and not signature.is_scalar[0]:
            ways = [(2, 1)]
        elif operation is MULTIPLY or operation is ADD:
            ways = [(1, 2), (2, 1)] if arrays == 2 else [(1, 0)] * (operation is MULTIPLY)
        elif operation is DIVIDE and not signature.is_scalar[0]:
            ways = [(1, 2 if arrays == 2 else 0)]
        for own, other in ways:
            is_scale = operation in (MULTIPLY, DIVIDE)
            if not (is_scale and other and signature.axes[other]):
                for chain in self._chains(self._source(step, own), depth + 1):
                    yield [*chain, (step, other)]

    def _window(self, step: Step, position: int) -> Window:
        """An operand, with a stride for each numbered axis."""
        window = window_of(self._draft.instructions[step.place], position)
        strides = dict(zip(step.axes, window.strides, strict=True))
        return window._replace(strides=tuple([strides.get(n, 0) for n in range(self._dim + 1)]))

    def attention(self) -> Attention | None:
        chain = next(self._chains(self._scores()), None)
        if chain is None or not self._is_private(chain):
            return None
        (first, _), *steps = chain
        q, k = sorted((self._window(first, n) for n in (1, 2)), key=self._moves_along_keys)
        v, out = self._window(self._last, 3 - self._position), self._window(self._last, 0)
        columns = [axis for axis in self._last.axes if axis not in first.axes]
        self._shape += self._draft.instructions[first.place].shaped.shape[-1:]
        if len(columns) != 1 or self._moves_along_keys(q) or not self._fits(q, out, columns[0]):
            return None

        mask, factors, roles, scalars = None, [], [], list[int]()
        for step, other in steps:
            signature = self._signature(step)
            role = signature.operation.name
            if signature.operation in (WHERE, ADD):
                if mask:
                    return None
                mask = self._window(step, other)
                role = "shown" if signature.is_scalar[-1] else "hidden"
                kind = "b" if signature.operation is WHERE else "f"
                if dtypes.kind(mask.dtype) != kind or (kind == "f" and mask.dtype.itemsize == 1):
                    return None
            elif mask and (other or mask.dtype != dtypes.BOOL):
                return None
            elif other:
                factors.append((signature.operation, self._window(step, other)))
            scalars += self._draft.instructions[step.place].scalars
            roles += [(role, signature.result)] * any(signature.is_scalar)
        passed = [self._draft.instructions[place] for place in sorted(self._passed, reverse=True)]
        sources = tuple([place for each in passed for place in each.sources])
        arrays = q, k, v, mask, out
        return Attention(self._shape, columns[0], *arrays, factors, scalars, tuple(roles), sources)

    def _moves_along_keys(self, window: Window) -> bool:
        return bool(window.strides[self._keys])

    def _fits(self, q: Window, out: Window, columns: int) -> bool:
        widest = max(self._shape[columns], self._shape[self._dim])
        is_exact = q.dtype == out.dtype or q.dtype.itemsize < out.dtype.itemsize
        scores = math.prod(self._shape[: self._dim]) // self._shape[columns]
        is_quick = out.dtype.itemsize < 8 or scores not in SLOWER_IN_FLOAT64
        return is_exact and is_quick and widest <= MAX_ATTENTION_DIM

    def _is_private(self, chain: list[tuple[Step, int]]) -> bool:
        """Whether nothing else sees a step's result, and their other operands stay as they are."""
        accesses, last = self._accesses, self._last.place
        self._passed.update(step.place for step, _ in chain)
        inside = {self._draft.instructions[place].slots[0] for place in self._passed - {last}}
        if not all(
            self._draft.dead[s] and self._passed.issuperset(accesses.reads[s]) for s in inside
        ):
            return False
        others = [(self._last, 3 - self._position), (chain[0][0], 1), (chain[0][0], 2)]
        for step, position in others + [each for each in chain if each[1]]:
            slot = self._draft.instructions[step.place].slots[position]
            if slot in inside or accesses.writes_between(slot, step.place, last):
                return False
        return True
