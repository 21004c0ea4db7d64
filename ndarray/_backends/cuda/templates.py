"""What opaque operations work with: arrays in device memory, and the templates in kernels/.

A template is a struct whose fields are its arguments, eight bytes each, and whose `run` is the
kernel's body.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

from ndarray._backends.cuda.launches import Launcher
from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray.cuda._context import Context, Prepared
from ndarray.cuda._loading import Kernel, module_for

SOURCE = """{includes}
namespace nd {{

using Kernel = {instance};
static_assert(sizeof(Kernel) == {nbytes});

extern "C" __global__ void __launch_bounds__({bounds})
{name}(const __grid_constant__ Kernel kernel) {{
  ptx::await_earlier_kernels();
  kernel.run();
}}

}}  // namespace nd
"""


class Dense(NamedTuple):
    """An array in C order. `owner` keeps scratch memory from returning to the pool."""

    pointer: int
    shape: Ints
    dtype: DType
    owner: object = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def type(self) -> str:
        """The name of the dtype in C++."""
        return dtypes.name(self.dtype)


def words_of(arguments: Iterable[Dense | int | None]) -> list[int]:
    return [each.pointer if type(each) is Dense else each or 0 for each in arguments]  # type: ignore[misc]


def scratch(launcher: Launcher, shape: Ints, dtype: DType) -> Dense:
    """Temporary memory. It may be dropped as soon as the work on it is launched."""
    block = launcher.pool.allocate(math.prod(shape) * dtype.itemsize)
    return Dense(block.pointer, shape, dtype, block)


def keeping(memory: object, launch: Prepared) -> Prepared:
    """The same launch, which holds on to scratch memory until it has been made."""
    return lambda done: (launch(done), memory)


class Template(NamedTuple):
    """A struct in `header`. Its registers must leave room for `resident` blocks of `threads`."""

    header: str
    name: str
    threads: int = 256
    resident: int = 1

    def source(self, parameters: tuple[object, ...], arguments: int) -> tuple[str, str]:
        """The name and the text of the kernel with these template parameters."""
        words = [str(p).lower() if isinstance(p, bool) else str(p) for p in parameters]
        headers = ["elementwise/complex"] * any("complex" in word for word in words) + [self.header]
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", self.name).lower()
        return name, SOURCE.format(
            includes="".join(f'#include "{header}.cuh"\n' for header in headers),
            instance=f"{self.name}<{', '.join(words)}>",
            nbytes=8 * arguments,
            bounds=f"{self.threads}, {self.resident}",
            name=name,
        )

    def launch(
        self,
        launcher: Launcher,
        parameters: tuple[object, ...],
        grid: int | tuple[int, int],
        *arguments: Dense | int | None,
        shared_bytes: int = 0,
    ) -> None:
        """Launch, compiling on first use. None stands for a null pointer.

        `shared_bytes` of dynamic shared memory must be the same for the same `parameters`.
        """
        self.bound(launcher, parameters, grid, words_of(arguments), shared_bytes)([])

    def bound(
        self,
        launcher: Launcher,
        parameters: tuple[object, ...],
        grid: int | tuple[int, int],
        words: list[int],
        shared_bytes: int = 0,
    ) -> Prepared:
        """Compile if need be, and return what launches."""
        context = launcher.context
        key = context, self, parameters
        if (found := _loaded.get(key)) is None:
            name, text = self.source(parameters, len(words))
            found = module_for(context, text)[name]
            if shared_bytes:
                context.allow_shared_memory(found._function, shared_bytes)
            _loaded.keep(key, found)
        if launcher.capture:
            launcher.capture.modules.add(found)
        blocks = (grid, 1) if isinstance(grid, int) else grid
        geometry = *blocks, 1, self.threads, 1, 1, shared_bytes

        def launch(done: list[Any]) -> None:
            struct.pack_into(f"={len(words)}q", launcher.arguments, 0, *words)
            context.launch(found._function, geometry, launcher.parameters, done)

        return launch


_loaded: Cache[tuple[Context, Template, tuple[object, ...]], Kernel] = Cache(1024)


def forget_templates() -> None:
    _loaded.clear()
