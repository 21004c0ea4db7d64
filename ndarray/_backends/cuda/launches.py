"""Launches of fused programs, prepared for given shapes and strides but for any pointers."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ndarray._backends.cuda.codegen import rules, sharing
from ndarray._backends.cuda.codegen.axes import Arrangement
from ndarray._backends.cuda.codegen.phases import passes_of
from ndarray._backends.cuda.codegen.source import Source, Variants, generate
from ndarray._base.cache import Cache
from ndarray._base.layout import Ints, broadcast_strides, common_order, dense
from ndarray._fusion.bundles import MINOR_SIZE, Part
from ndarray._fusion.program import KernelSpec, Program
from ndarray._ir.instructions import Storage
from ndarray.cuda._context import LEGACY_STREAM, Context
from ndarray.cuda._graphs import Capture
from ndarray.cuda._loading import module_for
from ndarray.cuda.memory._allocator import Allocator, Block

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


class Compiled:
    """A kernel that compiles when `load` is first called. `pack` makes its argument."""

    def __init__(self, context: Context, source: Source, geometry_bytes: int = 0) -> None:
        self.context, self.source = context, source
        self.pack = struct.Struct(f"{source.layout}{geometry_bytes}s").pack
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
        self.arguments = ctypes.create_string_buffer(MAX_ARGUMENT_BYTES)
        self.argument_bytes = memoryview(self.arguments).cast("B")
        self._table = ctypes.c_void_p(ctypes.addressof(self.arguments))
        self.parameters = ctypes.addressof(self._table)  # every kernel of ours takes one struct
        self._tickets: dict[object, Block] = {}  # by stream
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
        geometry = rules.choose(arrangement, shape, self.context.target.multiprocessors)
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
            first = rules.choose(arrangement, shaped.shape, self.context.target.multiprocessors)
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
            parts, Compiled(self.context, generate(parts), len(geometry.argument))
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


# A kernel, the bytes of its argument, and any scratch memory, which must last until its launch.
Bound = tuple["Single", bytes, object]


class Single:
    """One kernel. Blocks that share a reduction's rows need room for their partial states."""

    __slots__ = ("_argument", "_launcher", "_pack", "_partial_bytes", "compiled", "geometry")

    def __init__(
        self, launcher: Launcher, compiled: Compiled, geometry: rules.Geometry, reductions: int
    ) -> None:
        self._launcher, self.compiled, self._argument = launcher, compiled, geometry.argument
        self._pack: Any = None  # until the kernel is loaded
        blocks, splits = geometry.grid
        self.geometry = blocks, splits, 1, geometry.variant.threads, 1, 1, 0
        self._partial_bytes = None  # it has no parameters for them
        if reductions:
            rows = blocks * geometry.variant.rows_per_block
            self._partial_bytes = reductions * splits * rows * STATE_BYTES if splits > 1 else 0

    @property
    def kernels(self) -> list[Compiled]:
        return [self.compiled]

    @property
    def is_light(self) -> bool:
        """Whether it may wait in a queue, which keeps its scratch memory."""
        return (self._partial_bytes or 0) <= MAX_QUEUED_SCRATCH

    def bind(self, values: list[Any], scalars: Sequence[bytes], numbers: Ints) -> Bound:
        """`values` starts as the pointers. The kernel takes those of `scalars` at `numbers`."""
        if self._pack is None:
            if self.compiled.function is None:
                self.compiled.load()
            self._pack = self.compiled.pack
        partials = None
        if self._partial_bytes:
            partials = self._launcher.pool.allocate(self._partial_bytes)
            values += partials.pointer, self._launcher.tickets()
        elif self._partial_bytes is not None:
            values += 0, 0
        for number in numbers:
            values.append(scalars[number])
        values.append(self._argument)
        return self, self._pack(*values), partials

    def launch(self, argument: bytes, done: list[Any]) -> None:
        launcher = self._launcher
        launcher.argument_bytes[: len(argument)] = argument
        launcher.context.launch(self.compiled.function, self.geometry, launcher.parameters, done)

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        bound = self.bind(pointers[:], scalars, tuple(range(len(scalars))))
        self.launch(bound[1], done)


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
        "_bound",
        "_distinct",
        "_given",
        "_kernel",
        "_offsets",
        "_scalars",
        "_single",
        "_slots",
        "launch",
    )

    def __init__(self, launch: Launch, kernel: KernelSpec, offsets: list[int]) -> None:
        self.launch, self._kernel = launch, kernel
        self._single = launch if type(launch) is Single and launch.is_light else None
        self._slots, self._offsets = [each.slot for each in kernel.operands], offsets
        self._scalars, self._distinct = tuple(kernel.scalars), list(dict.fromkeys(self._slots))
        self._bound: Bound | None = None  # the last, and the addresses and scalars behind it
        self._given: list[Any] = []

    def _pointers(self, storages: Sequence[Storage]) -> list[int]:
        pointers = []
        for number in range(len(self._slots)):
            storage = storages[self._slots[number]]
            buffer, offset = storage.allocate(), self._offsets[number]
            offset += storage.shift
            pointers.append(buffer.pointer + offset if offset else buffer.pointer)
        return pointers

    def run(self, storages: Sequence[Storage], scalars: Sequence[bytes], done: list[Any]) -> None:
        if self._single is None:
            self.launch.run(self._pointers(storages), [scalars[n] for n in self._scalars], done)
        else:
            bound: Any = self.bind(storages, scalars)
            self._single.launch(bound[1], done)

    def bind(self, storages: Sequence[Storage], scalars: Sequence[bytes]) -> Bound | None:
        if self._single is None:
            return None
        given: list[Any] = []
        for slot in self._distinct:
            storage = storages[slot]
            given.append(storage.allocate().pointer)
            given.append(storage.shift)
        may_keep = True
        for number in self._scalars:
            given.append(scalars[number])
            may_keep = may_keep and type(scalars[number]) is bytes
        if self._bound is not None and given == self._given:
            return self._bound
        bound = self._single.bind(self._pointers(storages), scalars, self._scalars)
        if may_keep and bound[2] is None:  # a Fault and scratch memory must be let go
            self._bound = None
            self._given, self._bound = given, bound
        return bound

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
