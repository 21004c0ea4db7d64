"""Matrix products: on cuBLASLt, in tiles for integers, and otherwise as a fused reduction."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ndarray._backends.cuda.codegen.source import Source
from ndarray._backends.cuda.launches import Compiled, Launch, Launcher
from ndarray._backends.cuda.matmul.epilogues import Folded, Parts
from ndarray._backends.cuda.matmul.library import LibraryProduct, Request
from ndarray._backends.cuda.templates import Template
from ndarray._base import dtypes
from ndarray._base.counters import warn
from ndarray._base.dtypes import DType
from ndarray._base.events import emit
from ndarray._base.layout import Ints, merge_axes
from ndarray._fusion.program import Node, Program, ProgramBuilder, Store, program_of
from ndarray._ir.operations import SUM, UFUNCS
from ndarray._ir.signature import matrix_axes

TILED = Template("primitives/product", "TiledProduct")
TILE_EDGE = 64  # kEdge in kernels/primitives/product.cuh
# Thinner matrices leave most of a tile idle, and fewer results most of the GPU. A reduction can
# share a long inner axis among threads instead.
MIN_TILED_EDGE, MIN_TILED_INNER, MIN_RESULTS_PER_MULTIPROCESSOR = 16, 8, 128


def prepare_product(
    launcher: Launcher, program: Program, shape: Ints, offsets: Ints, strides: Sequence[Ints]
) -> Launch:
    """The launch of a product, which sums over the last axis of `shape`."""
    parts, inner = Parts(program), len(shape) - 1
    operation, dtype = parts.operation, parts.dtype

    def reduction(offsets: Ints, strides: Sequence[Ints], epilogue: bool) -> Launch:
        summing = sum_of_products(parts, len(strides), epilogue)
        return launcher.prepare(summing, shape, (inner,), offsets, strides)

    def plain(request: Request) -> Launch:
        summed = functools.partial(reduction, request.offsets, request.strides, False)
        if dtypes.kind(dtype) in "biu":
            return _tiled(launcher, dtype, shape, request.strides) or summed()
        product = LibraryProduct(launcher, request)
        return Plain(product, request, summed) if product.fit() else summed()

    if parts.sources["b"] == 0 or None in matrix_axes(strides[0], strides[1], range(inner)):
        return reduction(offsets, strides, True)
    own = (*offsets[:2], offsets[-1]), (*strides[:2], strides[-1])
    request = Request(shape, (dtype,) * 3, *own, operation.tf32, operation.autotune)
    if operation.epilogue:
        return Folded(launcher, parts, request, plain, offsets, strides)
    return plain(request)


class Plain:
    """The library's product or, if it has no algorithm that runs, a slower one with a warning."""

    def __init__(
        self, product: LibraryProduct, request: Request, summed: Callable[[], Launch]
    ) -> None:
        self._product, self._request, self._summed = product, request, summed

    @property
    def kernels(self) -> list[Compiled]:
        return (self._product if self._product.gemm.algorithm else self._fallback).kernels

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        if self._product.gemm.algorithm:
            self._product.run(pointers[:], scalars, done)
        if not self._product.gemm.algorithm:
            shape, (dtype, *_), *_ = self._request
            what = f"cuBLASLt has no algorithm for a product of {dtype} over the axes {shape}"
            emit("fallback", function="matmul")
            warn(f"{what}, so a far slower kernel sums it", RuntimeWarning)
            self._fallback.run(pointers, scalars, done)

    @functools.cached_property
    def _fallback(self) -> Launch:
        return self._summed()


def sum_of_products(parts: Parts, operands: int, epilogue: bool) -> Program:
    graph, dtype, wide = ProgramBuilder(), parts.dtype, dtypes.widened(parts.dtype)
    loads = (graph.add(Node("load", dtype, source=parts.sources[name])) for name in "ab")
    factors = tuple(graph.cast(load, wide) for load in loads)
    total = graph.apply(SUM, (graph.apply(UFUNCS["multiply"], factors, wide, False),), wide, True)
    value = graph.cast(total, dtype)
    value = parts.with_epilogue(graph, value, per_row=True) if epilogue else value
    return program_of(graph.nodes, [Store(operands - 1, value, per_row=True)], [dtype] * operands)


def _tiled(
    launcher: Launcher, dtype: DType, shape: Ints, strides: Sequence[Ints]
) -> TiledProduct | None:
    """The launch of a product of integers or booleans, if its matrices are large enough."""
    inner = len(shape) - 1
    sizes, leaders = merge_axes(shape, strides, sorted(range(inner), key=strides[2].__getitem__))
    lengths = dict(zip(leaders, sizes, strict=True))
    rows, columns = matrix_axes(strides[0], strides[1], sorted(lengths, key=lambda n: -lengths[n]))
    if (
        rows is None
        or columns is None
        or min(lengths[rows], lengths[columns]) < MIN_TILED_EDGE
        or shape[inner] < MIN_TILED_INNER
        or math.prod(sizes)
        < MIN_RESULTS_PER_MULTIPROCESSOR * launcher.context.target.multiprocessors
    ):
        return None
    batch = [axis for axis in leaders if axis not in (rows, columns)]
    lengths[inner] = shape[inner]
    axes = [
        (lengths[axis], *(each[axis] // dtype.itemsize for each in strides))
        for axis in (inner, rows, columns, *batch)
    ]
    return TiledProduct(launcher, dtype, axes)


class TiledProduct:
    """One kernel. `axes` holds a length and three strides for each of its axes, in its order."""

    def __init__(self, launcher: Launcher, dtype: DType, axes: Sequence[Ints]) -> None:
        self._launcher, self._parameters = launcher, (dtypes.name(dtype), len(axes))
        self._geometry = [field for axis in axes for field in axis]
        _, rows, columns, *batch = (axis[0] for axis in axes)
        self._blocks = -(-rows // TILE_EDGE) * -(-columns // TILE_EDGE) * math.prod(batch)
        name, text = TILED.source(self._parameters, 3 + len(self._geometry))
        self.kernels = [Compiled(launcher.context, Source(name, text, ""))]

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        TILED.launch(self._launcher, self._parameters, self._blocks, *pointers, *self._geometry)
        done.append(None)  # the output is no input, so running again would be harmless
