"""Launches of fused programs, prepared for given shapes and strides but for any pointers."""

from __future__ import annotations

import ctypes
import functools
import re
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from ndarray._backends.cuda.codegen import rules, sharing
from ndarray._backends.cuda.codegen.axes import Arrangement
from ndarray._backends.cuda.codegen.phases import passes_of
from ndarray._backends.cuda.codegen.source import Source, Variants, generate
from ndarray._base import intrinsics
from ndarray._base.buffer import Buffer
from ndarray._base.cache import Cache
from ndarray._base.layout import Ints, broadcast_strides, common_order, dense
from ndarray._fusion.bundles import MINOR_SIZE, Part
from ndarray._fusion.program import KernelSpec, Program
from ndarray._ir.instructions import Storage
from ndarray.cuda._context import LEGACY_STREAM, Context
from ndarray.cuda._graphs import Capture
from ndarray.cuda._loading import module_for
from ndarray.cuda.memory._allocator import Allocator

MAX_ARGUMENT_BYTES = 32764
MAX_QUEUED_SCRATCH = 64 << 10
STATE_BYTES = 32  # kStateBytes in kernels/fusion/reduce.cuh


class Launch(Protocol):
    """Anything that runs a program: one kernel, several, or a library call."""

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        """Launch, and append to `done` as `Executable.run` must."""

    @property
    def kernels(self) -> list[Compiled]:
        """The generated kernels that it launches."""


def starts_in(layout: str) -> list[int]:
    """The first byte of each scalar in a `Source.layout`, and the byte after its end."""
    ends = [found.start() for found in re.finditer(r"\d+s|$", layout)]
    return [struct.calcsize(layout[:end]) for end in ends]


class Compiled:
    """A kernel that compiles when `load` is first called.

    Its argument has pointers, then scalars, which start at `starts`, and last the geometry.
    """

    def __init__(self, context: Context, source: Source) -> None:
        self.context, self.source = context, source
        *self.starts, self.geometry_start = starts_in(source.layout)
        self.function: Any = None

    def load(self) -> Any:
        """The function's handle, which stays valid for as long as this object."""
        self._kernel = module_for(self.context, self.source.text)[self.source.name]
        self.function = self._kernel._function
        return self.function


class Launcher:
    """Prepares launches on one GPU, and holds what they share. Use it under the tape's lock."""

    def __init__(self, context: Context, pool: Allocator) -> None:
        self.context, self.pool = context, pool
        self.arguments = bytearray(MAX_ARGUMENT_BYTES)
        self._fixed = ctypes.c_char.from_buffer(self.arguments)  # so that they cannot move
        self._table = ctypes.c_void_p(ctypes.addressof(self._fixed))
        self.parameters = ctypes.addressof(self._table)  # every kernel of ours takes one struct
        self._tickets: dict[object, Buffer] = {}  # by stream
        self.switch(LEGACY_STREAM, None)
        self._arrangements: Cache[tuple[Any, ...], Arrangement] = Cache(2048)
        self._compiled: Cache[Variants, Compiled] = Cache(2048)

    def switch(self, stream: int, capture: Capture | None) -> None:
        """Send launches to a stream, and take memory for it, or from the graph that it records."""
        self.capture = capture
        self.context.use(stream)
        self.pool.switch(LEGACY_STREAM if capture else stream, capture)

    def forget_kernels(self) -> None:
        self._compiled.clear()

    def prepare(
        self, program: Program, shape: Ints, reduced: Ints, offsets: Ints, strides: Sequence[Ints]
    ) -> Launch:
        """The launch for operands with these strides, whose addresses are `offsets` modulo 16."""
        arrangement = self._arranged(program, len(shape), reduced, offsets, strides)
        geometry = rules.choose(arrangement, shape, self.context.target)
        if geometry is None:
            return Passes(self, program, shape, reduced, offsets, strides)
        may_split = geometry.variant.streams and arrangement.phases.count == 1
        reductions = arrangement.phases.reductions if may_split else 0
        return self._single(((program, geometry.variant),), geometry, reductions)

    def prepare_bundle(self, parts: list[Part], offsets: Ints) -> Launch:
        """One launch of elementwise parts. Only the first can be large, and `offsets` are its."""
        (kernel, shaped, _, strides), *others = parts
        if parts[0].size > MINOR_SIZE:
            arrangement = self._arranged(kernel.program, len(shaped.shape), (), offsets, strides)
            first = rules.choose(arrangement, shaped.shape, self.context.target)
            assert first
        else:
            first = rules.untuned(
                kernel.program, shaped.shape, strides, sharing.elementwise(sharing.THREADS)
            )
        shares = sharing.elementwise(first.variant.threads)
        geometries = [first] + [
            rules.untuned(each.kernel.program, each.shaped.shape, each.strides, shares)
            for each in others
        ]
        pairs = zip(parts, geometries, strict=True)
        variants = tuple([(part.kernel.program, geometry.variant) for part, geometry in pairs])
        return self._single(variants, rules.bundled(geometries), 0)

    def _arranged(
        self, program: Program, rank: int, reduced: Ints, offsets: Ints, strides: Sequence[Ints]
    ) -> Arrangement:
        known = program, reduced, offsets, *strides
        return self._arrangements.get(known) or self._arrangements.keep(
            known, Arrangement(program, rank, reduced, offsets, strides)
        )

    def _single(self, parts: Variants, geometry: rules.Geometry, reductions: int) -> Single:
        compiled = self._compiled.get(parts) or self._compiled.keep(
            parts, Compiled(self.context, generate(parts))
        )
        return Single(self, compiled, geometry, reductions)

    def tickets(self) -> int:
        """Counters for the blocks of split reductions, which leave them at zero."""
        kept: Any = self.capture.shared if self.capture else self._tickets
        if self.context.stream not in kept:
            nbytes = (
                4 * self.context.target.multiprocessors * rules.SPLIT_THREADS // sharing.THREADS
            )
            block = self.pool.allocate(nbytes)
            self.context.clear(block.pointer, nbytes)
            kept[self.context.stream] = block
        return kept[self.context.stream].pointer


class Node(Protocol):
    """What can be a node of a replayed graph. Another of the same `kind` can take its place."""

    kind: Hashable
    launches: int  # of kernels, as `stats` counts them

    def launch(self, argument: bytes, done: list[Any]) -> None:
        """Launch it alone, and append to `done` as `Executable.run` must."""


# A node, the bytes of its argument, and any scratch memory, which must last until its launch.
Bound = tuple[Node, bytes, object]


class Single:
    """One kernel. Blocks that share a reduction's rows need room for their partial states."""

    __slots__ = (
        "_argument",
        "_launcher",
        "_partial_bytes",
        "compiled",
        "geometry",
        "kind",
        "launches",
    )

    def __init__(
        self, launcher: Launcher, compiled: Compiled, geometry: rules.Geometry, reductions: int
    ) -> None:
        self._launcher, self.compiled, self._argument = launcher, compiled, geometry.argument
        self.kind: Hashable = compiled
        self.launches = 1
        blocks, splits = geometry.grid
        self.geometry = blocks, splits, 1, geometry.variant.threads, 1, 1, 0
        self._partial_bytes = 0
        if reductions and splits > 1:
            rows = blocks * geometry.variant.rows_per_block
            self._partial_bytes = reductions * splits * rows * STATE_BYTES

    @property
    def kernels(self) -> list[Compiled]:
        return [self.compiled]

    @property
    def is_light(self) -> bool:
        """Whether it may wait in a queue, which keeps its scratch memory."""
        return self._partial_bytes <= MAX_QUEUED_SCRATCH

    def blank(self) -> bytearray:
        """An argument with only its geometry."""
        if self.compiled.function is None:
            self.compiled.load()
        return bytearray(self.compiled.geometry_start) + self._argument

    def add_partials(self, argument: bytearray, start: int) -> Buffer | None:
        """Give it room for partial states, if it needs any, after the operands' pointers."""
        if not self._partial_bytes:
            return None
        partials = self._launcher.pool.allocate(self._partial_bytes)
        intrinsics.put_word(argument, start, partials.pointer)
        intrinsics.put_word(argument, start + 8, self._launcher.tickets())
        return partials

    def launch(self, argument: bytes, done: list[Any]) -> None:
        launcher = self._launcher
        intrinsics.put_bytes(launcher.arguments, 0, argument)
        launcher.context.launch(self.compiled.function, self.geometry, launcher.parameters, done)

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        argument = self.blank()
        for number, pointer in enumerate(pointers):
            intrinsics.put_word(argument, 8 * number, pointer)
        for start, scalar in zip(self.compiled.starts, scalars, strict=True):
            intrinsics.put_bytes(argument, start, scalar)
        partials = self.add_partials(argument, 8 * len(pointers))
        self.launch(bytes(argument), done)
        del partials


class Passes:
    """A kernel for each round of reductions. Only the last changes data that existed before."""

    def __init__(
        self,
        launcher: Launcher,
        program: Program,
        shape: Ints,
        reduced: Ints,
        offsets: Ints,
        strides: Sequence[Ints],
    ) -> None:
        self._pool = launcher.pool
        passes, scratch_dtypes = passes_of(program)
        row_shape = tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
        order = common_order(len(shape), strides)
        scratch = [dense(row_shape, dtype, order) for dtype in scratch_dtypes]
        self._scratch_bytes = [layout.nbytes for layout in scratch]
        offsets += (0,) * len(scratch)
        strides = [*strides, *(broadcast_strides(layout, shape) for layout in scratch)]
        self._passes = []
        for part, operands, scalars in passes:
            own = tuple(offsets[n] for n in operands), [strides[n] for n in operands]
            self._passes.append((launcher.prepare(part, shape, reduced, *own), operands, scalars))

    @property
    def kernels(self) -> list[Compiled]:
        return [kernel for launch, _, _ in self._passes for kernel in launch.kernels]

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        scratch = [self._pool.allocate(nbytes) for nbytes in self._scratch_bytes]
        pointers = pointers + [block.pointer for block in scratch]
        for launch, operands, numbers in self._passes:
            record = done if launch is self._passes[-1][0] else []
            launch.run([pointers[n] for n in operands], [scalars[n] for n in numbers], record)


class Retry:
    """A launch that could not be prepared. Failing when it runs holds up only its own readers."""

    def __init__(self, prepare: Callable[[], Launch]) -> None:
        self._prepare = prepare
        self.kernels: list[Compiled] = []

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        self._prepare().run(pointers, scalars, done)


class KernelExecutable:
    """A fused kernel or a product: its launch, and the slots and offsets of its pointers."""

    __slots__ = (
        "_argument",
        "_bound",
        "_kernel",
        "_offsets",
        "_recordings",
        "_scalars",
        "_single",
        "_slots",
        "_starts",
        "launch",
    )

    def __init__(
        self, launch: Launch, kernel: KernelSpec, offsets: list[int], recordings: Any
    ) -> None:
        self.launch, self._kernel, self._recordings = launch, kernel, recordings
        self._single = launch if type(launch) is Single and launch.is_light else None
        self._slots, self._offsets = [each.slot for each in kernel.operands], offsets
        self._scalars = tuple(kernel.scalars)
        self._starts: list[int] = []
        self._argument = bytearray()  # the latest
        self._bound: Bound | None = None  # unless that has changed since

    def _pointer(self, storages: list[Storage], number: int) -> int:
        storage, offset = storages[self._slots[number]], self._offsets[number]
        return storage.allocate().pointer + storage.shift + offset

    def run(self, storages: list[Storage], scalars: list[bytes], done: list[Any]) -> None:
        if self._single is None:
            pointers = [self._pointer(storages, n) for n in range(len(self._slots))]
            self.launch.run(pointers, [scalars[n] for n in self._scalars], done)
        else:
            bound: Any = self.bind(storages, scalars)
            self._single.launch(bound[1], done)

    def bind(self, storages: list[Storage], scalars: list[bytes]) -> Bound | None:
        if self._single is None:
            return self._recorded(storages, scalars)
        if not self._argument:
            self._starts, self._argument = self._single.compiled.starts, self._single.blank()
        argument, bound, self._bound = self._argument, self._bound, None
        for number in range(len(self._slots)):
            pointer = self._pointer(storages, number)
            if pointer != intrinsics.word(argument, 8 * number):
                intrinsics.put_word(argument, 8 * number, pointer)
                bound = None
        for number in range(len(self._scalars)):
            if intrinsics.put_bytes(argument, self._starts[number], scalars[self._scalars[number]]):
                bound = None
        if bound is None:
            partials = self._single.add_partials(argument, 8 * len(self._slots))
            bound = self._single, bytes(argument), partials
        if bound[2] is None:  # scratch memory must be let go
            self._bound = bound
        return bound

    def _recorded(self, storages: list[Storage], scalars: list[bytes]) -> Bound | None:
        given = bytearray(8 * len(self._slots))
        for number in range(len(self._slots)):
            intrinsics.put_word(given, 8 * number, self._pointer(storages, number))
        for number in self._scalars:
            given += scalars[number]
        argument = bytes(given)
        return self._recordings.find(self.launch, argument) or self._recordings.offer(
            self.launch, argument, functools.partial(self.run, storages, scalars, [])
        )

    @property
    def kernels(self) -> list[Compiled]:
        return self.launch.kernels

    @property
    def name(self) -> str:
        names = [kernel.source.name for kernel in self.kernels]
        is_product = self._kernel.kind == "product"
        if is_product and not any("sum" in name or "product" in name for name in names):
            names.insert(names.count("fused_copy"), "cublasLtMatmul")
        return " + ".join(names)

    @property
    def source(self) -> str:
        return "\n".join(kernel.source.text for kernel in self.kernels)
