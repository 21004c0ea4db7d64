"""Writes thin products as sums, which fuse with what makes their operands and uses their results.

That is done for two vectors; for a vector and a matrix that is a temporary; and for a few rows, if
that temporary is made from narrower data, such as quantised weights. The matrix is never stored.
In float32, up to four rows times a large stored matrix are summed too: the library is slower there.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter

from ndarray._base import dtypes
from ndarray._fusion.groups import MAX_REDUCTIONS
from ndarray._fusion.rewrites.draft import Draft, Window, instruction_for, is_elementwise, window_of
from ndarray._fusion.structure import NumberedInstruction, Structure
from ndarray._ir.epilogues import Matmul
from ndarray._ir.operations import COPY, SUM, UFUNCS
from ndarray._ir.signature import Signature

# For a matrix that is in memory anyway; docs/measurements/routines.md has figures.
MAX_ROWS, MIN_INNER, MIN_ELEMENTS = 4, 1 << 10, 1 << 22

# A product's place, the position of that matrix or vector, and whether it is in memory anyway.
Products = list[tuple[int, int, bool]]


def find_products(structure: Structure) -> Products | None:
    statements, slots = structure.statements, structure.slots
    if not any(each.is_product for each in statements):
        return None
    live, found = structure.live, []
    reads = Counter(slots[view] for number in live for view in statements[number].read)
    narrowest: dict[int, int] = {}  # by temporary, the least item size of its large inputs
    for number in live:
        signature, _, views, _ = statement = statements[number]
        sizes = {
            position: narrowest.get(slots[views[position]], dtype.itemsize)
            for position, dtype in enumerate(signature.dtypes)
            if position and dtype not in (dtypes.POSITION, dtypes.BOOL)
        }
        is_plain = isinstance(signature.operation, Matmul) and not signature.operation.epilogue
        if is_plain and signature.rank == 1 and len(live) > 1:
            found.append((number, 1, False))
        elif is_plain and dtypes.kind(signature.result) == "f":
            for at, size in sizes.items():
                slot, meets_a_vector = slots[views[at]], len(signature.axes[at]) == signature.rank
                pays = size < signature.result.itemsize or meets_a_vector
                if pays and slot in narrowest and reads[slot] == 1:
                    found.append((number, at, False))
                elif signature.rank == 3 and _is_plain_float32(signature):
                    found.append((number, at, True))
        for view in statement.written:
            narrowest.pop(slots[view], None)
        large = [size for at, size in sizes.items() if len(signature.axes[at]) == signature.rank]
        is_temporary = signature.fresh and structure.dead[slots[views[0]]]
        if large and is_temporary and is_elementwise(signature):
            narrowest[slots[views[0]]] = min(large)
    return found or None


def _is_plain_float32(signature: Signature) -> bool:
    operation = signature.operation
    is_plain = isinstance(operation, Matmul) and not (operation.tf32 or operation.autotune)
    return is_plain and signature.result == dtypes.FLOAT32


def sum_products(draft: Draft, products: Products) -> bool:
    changes = {}
    for place, position, is_stored in products:
        product = draft.instructions[place]
        shaped = product.shaped
        rows = [axis for axis, stride in enumerate(shaped.strides[position]) if not stride]
        rows = rows if len(shaped.shape) > 1 else []
        count = math.prod([shaped.shape[axis] for axis in rows])
        is_matrix = len(shaped.shape) - len(rows) > 1 and shaped.strides[position][-1]
        if is_stored:
            is_large = math.prod(shaped.shape) >= count * MIN_ELEMENTS
            pays = 1 < count <= MAX_ROWS and is_large and shaped.shape[-1] >= MIN_INNER
        else:
            pays = count <= MAX_REDUCTIONS
        if len(shaped.shape) == 1 or (is_matrix and pays):
            changes[place] = _as_sums(draft, product, rows)
    return draft.replace(changes)


def _as_sums(
    draft: Draft, product: NumberedInstruction, rows: list[int]
) -> list[NumberedInstruction]:
    """As in the library, narrow floats are multiplied and added in float32."""
    whole, dtype, sources = product.shaped.shape, product.shaped.signature.result, product.sources
    wide = dtypes.widened(dtype)
    shape = tuple([1 if axis in rows else length for axis, length in enumerate(whole)])
    row_shape, inner = (*shape[:-1], 1), (len(shape) - 1,)
    steps = []
    for indices in itertools.product(*[range(whole[axis]) for axis in rows]):
        result, a, b = (_at(window_of(product, n), rows, indices) for n in range(3))
        terms, total = draft.temporary(shape, wide), draft.temporary(row_shape, wide)
        total = total._replace(strides=(*total.strides[:-1], 0))
        steps += [
            instruction_for(
                UFUNCS["multiply"], (wide,) * 3, shape, terms, (a, b), sources, fresh=True
            ),
            instruction_for(
                SUM, (wide,) * 2, shape, total, (terms,), sources, fresh=True, reduced=inner
            ),
            instruction_for(
                COPY, (dtype,) * 2, row_shape, result, (total,), sources, fresh=not rows
            ),
        ]
    return steps


def _at(window: Window, axes: list[int], indices: tuple[int, ...]) -> Window:
    moved = sum(window.strides[axis] * index for axis, index in zip(axes, indices, strict=True))
    return window._replace(offset=window.offset + moved)
