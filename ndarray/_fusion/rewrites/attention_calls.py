"""Puts recognised attention as a call of the attention kernel, with any copies that it needs."""

from __future__ import annotations

from typing import NamedTuple

from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints, Layout, layout_of, merge_axes
from ndarray._fusion.rewrites.draft import Draft, Window, instruction_for
from ndarray._fusion.structure import NumberedInstruction
from ndarray._ir.opaque import MAX_ATTENTION_LENGTH, WRITTEN_ATTENTION
from ndarray._ir.operations import COPY, Operation
from ndarray._ir.signature import OpaqueSignature

Axis = tuple[int, int | None]  # a length, and the number of the axis that has its strides


class Attention(NamedTuple):
    """Its arrays have a stride for each axis of `shape`, which ends with the keys and q's columns.

    `columns` is the axis of v's. `factors` scale the scores by values on the device, and `roles`
    say what each of `scalars` does. `sources` are the places on the tape that it stands for.
    """

    shape: Ints
    columns: int
    q: Window
    k: Window
    v: Window
    mask: Window | None
    out: Window
    factors: list[tuple[Operation, Window]]
    scalars: list[int]
    roles: tuple[tuple[str, DType], ...]
    sources: Ints


def instructions_for(found: Attention, draft: Draft) -> list[NumberedInstruction] | None:
    """None if the kernel cannot take its shape."""
    steps, columns = _Steps(found, draft), found.columns
    keys, dim = len(found.shape) - 2, len(found.shape) - 1
    q = found.q
    for operation, factor in found.factors:  # scaling the queries scales the scores
        q = steps.computed(operation, dim, q, factor)
    q, k, v = steps.packed(q, dim), steps.packed(found.k, dim), steps.packed(found.v, columns)
    is_direct = steps.is_packed(found.out, columns)
    result = found.out if is_direct else steps.temporary(found.out, columns)

    outer = [axis for axis in reversed(range(keys)) if axis != columns]
    shared = [axis for axis in reversed(outer) if not k.strides[axis] and not v.strides[axis]]
    rows = max(shared, key=found.shape.__getitem__, default=None)
    windows = found.mask, q, k, v, result
    strides = [each.strides for each in windows if each]
    sizes, leaders = merge_axes(found.shape, strides, [axis for axis in outer if axis != rows])
    heads, batch = [*zip(sizes, leaders, strict=True), (1, None), (1, None)][:2]
    queries = heads[0] * (1 if rows is None else found.shape[rows])
    if len(sizes) > 2 or max(queries, found.shape[keys]) > MAX_ATTENTION_LENGTH:
        return None

    layouts = []
    matrices = (rows, keys), (rows, dim), (keys, dim), (keys, columns), (rows, columns)
    for window, inner in zip(windows, matrices, strict=True):
        own = [(1 if axis is None else found.shape[axis], axis) for axis in inner]
        layouts.append(_layout(window, [batch, heads, *own]) if window else None)
    of_mask, *of_others = [each.strides if each else (0,) * 4 for each in layouts]
    options = {"strides": (of_mask, (0,), *of_others), "roles": found.roles}
    shaped = OpaqueSignature(WRITTEN_ATTENTION, layouts)
    slots, offsets, *_ = zip(*[windows[number] for number in shaped.arguments], strict=True)
    scalars = draft.add_constant(options), *found.scalars
    steps.append(NumberedInstruction(shaped, slots, offsets, scalars, found.sources))
    if not is_direct:
        steps.compute(COPY, columns, found.out, result)
    return steps


def _layout(window: Window, axes: list[Axis]) -> Layout:
    strides = tuple([0 if axis is None else window.strides[axis] for _, axis in axes])
    return layout_of(tuple([length for length, _ in axes]), strides, window.dtype)


class _Steps(list[NumberedInstruction]):
    """The kernel takes arrays of the result's dtype, without gaps along their `inner` axis."""

    def __init__(self, found: Attention, draft: Draft) -> None:
        self._found, self._draft, self._dtype = found, draft, found.out.dtype

    def is_packed(self, window: Window, inner: int) -> bool:
        return (window.dtype, window.strides[inner]) == (self._dtype, self._dtype.itemsize)

    def packed(self, window: Window, inner: int) -> Window:
        return window if self.is_packed(window, inner) else self.computed(COPY, inner, window)

    def temporary(self, like: Window, inner: int) -> Window:
        shape = self._shape_of(like, inner)
        order = tuple([0 if axis == inner else len(shape) - axis for axis in range(len(shape))])
        made = self._draft.temporary(shape, self._dtype, order)
        moving = [stride * (length > 1) for length, stride in zip(shape, made.strides, strict=True)]
        return made._replace(strides=tuple(moving))

    def computed(self, operation: Operation, inner: int, *inputs: Window) -> Window:
        result = self.temporary(inputs[0], inner)
        self.compute(operation, inner, result, *inputs)
        return result

    def compute(self, operation: Operation, inner: int, result: Window, *inputs: Window) -> None:
        loop, shape = (self._dtype,) * (len(inputs) + 1), self._shape_of(inputs[0], inner)
        sources = self._found.sources
        self.append(instruction_for(operation, loop, shape, result, inputs, sources, fresh=True))

    def _shape_of(self, window: Window, inner: int) -> Ints:
        axes = enumerate(zip(self._found.shape, window.strides, strict=True))
        return tuple([length if stride or n == inner else 1 for n, (length, stride) in axes])
