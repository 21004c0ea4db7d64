"""Compiled code on a GPU, ours and users' alike: loading it, and users' checked launches."""

from __future__ import annotations

import ctypes
import dataclasses
import datetime
import functools
import math
import struct
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ndarray._base import clock
from ndarray._base.cache import Cache
from ndarray._base.layout import as_ints, axis_order
from ndarray._formats import require_version
from ndarray.cuda._context import Context
from ndarray.cuda._driver import INVALID_VALUE, NEWER_PTX, NO_BINARY, NOT_FOUND, checked
from ndarray.cuda._hooks import hooks_for
from ndarray.cuda._jit import compilable, cubin_for
from ndarray.cuda._streams import Stream, current_stream, refuse_in_capture
from ndarray.cuda._target import as_architecture
from ndarray.errors import ArgumentError, CudaError, DeviceError, DTypeError, RangeError

VERSION = 1  # of a pickled CompiledKernel
ATTRIBUTES = {
    "max_threads_per_block": "MAX_THREADS_PER_BLOCK",
    "registers": "NUM_REGS",
    "shared_bytes": "SHARED_SIZE_BYTES",
    "local_bytes": "LOCAL_SIZE_BYTES",
    "constant_bytes": "CONST_SIZE_BYTES",
}
DEFAULT_SHARED_BYTES = 48 << 10


@dataclasses.dataclass(frozen=True)
class CompiledKernel:
    """A cubin for a real `target`, or PTX for a virtual one. It belongs to no device, and pickles.

    `entries` pairs each name that was asked for with its symbol.
    """

    binary: bytes = dataclasses.field(repr=False)
    name: str
    source: str = dataclasses.field(repr=False)
    options: tuple[str, ...]
    target: str
    compiled_at: datetime.datetime
    log: str
    entries: tuple[tuple[str, str], ...] = dataclasses.field(repr=False)

    @property
    def size(self) -> int:
        """The bytes of the binary."""
        return len(self.binary)

    @property
    def compute_capability(self) -> tuple[int, int]:
        """That of the target."""
        return as_architecture(self.target).capability

    def compatible_with(self, cc: Any) -> bool:
        """Whether a GPU of this compute capability can run it.

        A cubin runs from its own minor version on, within its major one. PTX runs on anything as
        new. With the suffix "a", either runs only on its own.
        """
        return as_architecture(self.target).runs_on(as_architecture(cc).capability)

    def load(self, device: object = None) -> Module:
        """The module on a GPU, by default the current one."""
        return Module(self, device)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"version": VERSION, "compiled_at": self.compiled_at.isoformat()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        require_version("kernel", saved.pop("version"), VERSION)
        vars(self).update(saved, compiled_at=datetime.datetime.fromisoformat(saved["compiled_at"]))


class Module:
    """A CompiledKernel, or the bytes of a cubin or PTX, on a GPU. `module[entry]` is a Kernel.

    Parameters
    ----------
    code : CompiledKernel or bytes
        What to load.
    device : Device, str or int
        The GPU, by default the current one.

    Raises
    ------
    DeviceError
        If the code was compiled for another kind of GPU.
    """

    def __init__(self, code: CompiledKernel | bytes, device: object = None) -> None:
        if not isinstance(code, CompiledKernel | bytes | bytearray):
            raise DTypeError(f"a module is a CompiledKernel or bytes, not {type(code).__name__}")
        self._hooks = hooks_for(device)
        self.compiled = code if isinstance(code, CompiledKernel) else None
        context = self._hooks.context
        image = code.binary if isinstance(code, CompiledKernel) else bytes(code)
        card = f"{self.device}, whose compute capability is {context.target.compute_capability}"
        if self.compiled and not self.compiled.compatible_with(context.target.compute_capability):
            raise DeviceError(f"code for {self.compiled.target} cannot run on {card}")
        _require_whole(image)
        try:
            self._handle = context.load_module(self, image + b"\0")
        except CudaError as error:
            if error.code == NO_BINARY:
                raise DeviceError(f"this code was not compiled for {card}") from error
            if error.code == NEWER_PTX:
                error.add_note("The PTX is newer than the driver: compile a cubin, or upgrade it.")
            raise

    @property
    def device(self) -> str:
        """The name of its GPU."""
        return self._hooks.name

    @property
    def handle(self) -> int:
        """The CUmodule, which lasts as long as this object."""
        return int(self._handle)

    def __getitem__(self, entry: str) -> Kernel:
        symbol = dict(self.compiled.entries if self.compiled else ()).get(entry, entry)
        try:
            function = self._hooks.context.call(
                "cuModuleGetFunction", self._handle, symbol.encode()
            )
        except CudaError as error:
            if error.code != NOT_FOUND:
                raise
            raise KeyError(
                f'the module has no kernel {entry!r}; declare it extern "C", or name it among the '
                "`entries` when compiling"
            ) from None
        return Kernel(self, entry, function)


def _require_whole(image: bytes) -> None:
    """The driver is not told an image's length, and would read beyond a truncated one."""
    if image.startswith(b"\x7fELF"):
        fields = struct.unpack_from("<QQ6x4H", image.ljust(64, b"\xff"), 32)
        programs, sections, program_size, program_count, section_size, section_count = fields
        if max(
            programs + program_size * program_count, sections + section_size * section_count
        ) > len(image):
            raise ArgumentError(f"the cubin is cut short at {len(image)} bytes")


def _dimensions(value: Any, what: str, limits: Sequence[int]) -> tuple[int, ...]:
    sizes = as_ints(value, what)
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"{what} has one to three sizes, not {value!r}")
    for axis, size, limit in zip("xyz", sizes, limits, strict=False):
        if not 1 <= size <= limit:
            raise ArgumentError(f"{what} is {size} along {axis}, and must be from 1 to {limit}")
    return (*sizes, 1, 1)[:3]


def _packed(value: Any, size: int, what: str) -> bytes:
    """Python's numbers take the parameter's size. Anything else has a size of its own."""
    if isinstance(
        value, np.generic | ctypes._SimpleCData | ctypes.Structure | ctypes.Array | bytes
    ):
        found = value.tobytes() if isinstance(value, np.generic) else bytes(value)
    elif value is None:
        found = bytes(8)
    elif isinstance(value, int) and size <= 8:
        if not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
            raise RangeError(f"{what} has {size} bytes, which cannot hold {value}")
        found = value.to_bytes(size, "little", signed=value < 0)
    elif isinstance(value, int | float):
        found = (np.float32 if size == 4 else np.float64)(value).tobytes()
    else:
        raise DTypeError(
            f"{what} cannot take a {type(value).__name__}; pass an NDArray, a number, a NumPy or "
            "ctypes scalar, bytes or None"
        )
    if len(found) != size:
        raise DTypeError(f"{what} has {size} bytes, and this {type(value).__name__} {len(found)}")
    return found


class Kernel:
    """An entry point of a module."""

    def __init__(self, module: Module, name: str, function: Any) -> None:
        self.module, self.name, self._function = module, name, function
        self._hooks, self._dynamic_bytes = module._hooks, 0

    @functools.cached_property
    def _sizes(self) -> list[int]:
        """The bytes of each parameter."""
        sizes: list[int] = []
        ask = self._hooks.context.driver.cuFuncGetParamInfo
        while (found := ask(self._function, len(sizes)))[0] != INVALID_VALUE:
            sizes.append(int(checked("cuFuncGetParamInfo", *found)[1]))
        return sizes

    def __repr__(self) -> str:
        return f"<Kernel {self.name} on {self.module.device}>"

    @property
    def handle(self) -> int:
        """The CUfunction, which lasts as long as the module."""
        return int(self._function)

    @functools.cached_property
    def attributes(self) -> Mapping[str, int]:
        """The most threads in a block; a thread's registers; the bytes of each static memory."""
        context, found = self._hooks.context, {}
        for key, name in ATTRIBUTES.items():
            which = getattr(context.driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
            found[key] = context.call("cuFuncGetAttribute", which, self._function)
        return types.MappingProxyType(found)

    def _geometry(self, grid: Any, block: Any, shared_bytes: int) -> tuple[int, ...]:
        context = self._hooks.context
        card, static = context.target, self.attributes["shared_bytes"]
        grid = _dimensions(grid, "the grid", card.max_grid)
        block = _dimensions(block, "the block", card.max_block)
        if math.prod(block) > (most := self.attributes["max_threads_per_block"]):
            raise ArgumentError(
                f"the block has {math.prod(block)} threads, and {self.name} can have at most {most}"
            )
        if not 0 <= shared_bytes <= (most := card.max_shared_memory - static):
            raise ArgumentError(
                f"shared_bytes is {shared_bytes}, and {self.name} can have from 0 to {most} "
                f"beside its own {static}"
            )
        if shared_bytes > max(self._dynamic_bytes, DEFAULT_SHARED_BYTES - static):
            context.allow_shared_memory(self._function, most)
            self._dynamic_bytes = most
        return *grid, *block, shared_bytes

    def launch(
        self,
        grid: Any,
        block: Any,
        args: Sequence[Any],
        *,
        shared_bytes: int = 0,
        stream: Any = None,
    ) -> None:
        """Launch after what is pending, on a stream, by default the current one.

        An array is passed as the address of its first element, and may have no gaps. It counts as
        written unless it is read-only. Python's int and float take the size of their parameter.

        Parameters
        ----------
        grid, block : int or tuple
            The blocks, and the threads in each, along up to three axes.
        args : sequence
            For each parameter an array, a number, a NumPy or ctypes scalar, bytes or None.
        shared_bytes : int
            Each block's dynamic shared memory.
        stream : Stream
            Or whatever `Stream` can wrap.

        Raises
        ------
        ArgumentError
            If a size is beyond the GPU's or the kernel's limit, or an array has gaps.
        DTypeError
            If the arguments do not match the parameters in number or size.
        """
        hooks, geometry = self._hooks, self._geometry(grid, block, shared_bytes)
        if not isinstance(args, tuple | list) or len(args) != len(self._sizes):
            given = len(args) if isinstance(args, tuple | list) else type(args).__name__
            raise DTypeError(
                f"{self.name} takes a tuple of {len(self._sizes)} arguments, not {given}"
            )
        read: dict[int, Any] = {}
        values, written = [], read.copy()
        for number, (value, size) in enumerate(zip(args, self._sizes, strict=True)):
            what = f"parameter {number} of {self.name}"
            if layout := hooks.layout_of(value):
                if not layout.is_dense(axis_order("K", len(layout.shape), layout)):
                    raise ArgumentError(
                        f"{what} gets an array with strides {layout.strides}; copy it"
                    )
                if size != 8:
                    raise DTypeError(f"{what} has {size} bytes, and so is no pointer to an array")
                (written if value.flags.writeable else read)[number] = value
            values.append(
                ctypes.create_string_buffer(_packed(None if layout else value, size, what), size)
            )
        handle = current_stream(hooks)
        if stream is not None and (chosen := Stream(stream, device=hooks.name).handle) != handle:
            refuse_in_capture(hooks, "a launch on another stream", handle := chosen)
        with hooks.using(handle, [*read.values()], [*written.values()]) as pointers:
            for number, pointer in zip([*read, *written], pointers, strict=True):
                struct.pack_into("q", values[number], 0, pointer)
            table = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            hooks.context.launch(self._function, geometry, ctypes.addressof(table), [], False)


_loaded: Cache[tuple[Context, str], Module] = Cache(2048)


def module_for(context: Context, source: str) -> Module:
    """One of our own sources, compiled and loaded. Keep it while its kernels are in use."""
    key, architecture = (context, source), compilable(context.target.architecture)
    if module := _loaded.get(key):
        return module
    with clock.compiling():
        return _loaded.keep(key, Module(cubin_for(source, architecture), context.ordinal))


def forget_modules() -> None:
    _loaded.clear()
