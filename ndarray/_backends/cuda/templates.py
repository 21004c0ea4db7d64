"""What procedures work with: arrays in device memory, and launches of the templates in kernels/.

A template is a struct whose fields are its arguments, eight bytes each, and whose `run` is the
kernel's body.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from ndarray._backends.cuda.launches import Launcher
from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.counters import counters
from ndarray._base.dtypes import DType
from ndarray._base.layout import Ints
from ndarray.cuda._context import Context
from ndarray.cuda._driver import checked
from ndarray.cuda._jit import Module, module_for

SOURCE = """{includes}
namespace nd {{

using Kernel = {instance};
static_assert(sizeof(Kernel) == {nbytes});

extern "C" __global__ void __launch_bounds__({bounds})
{name}(const __grid_constant__ Kernel kernel) {{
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


def scratch(launcher: Launcher, shape: Ints, dtype: DType) -> Dense:
    """Temporary memory. It may be dropped as soon as the work on it is launched."""
    block = launcher.pool.allocate(math.prod(shape) * dtype.itemsize)
    return Dense(block.pointer, shape, dtype, block)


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
        words = [each.pointer if isinstance(each, Dense) else each or 0 for each in arguments]
        self.bound(launcher, parameters, grid, words, shared_bytes)()

    def bound(
        self,
        launcher: Launcher,
        parameters: tuple[object, ...],
        grid: int | tuple[int, int],
        words: list[int],
        shared_bytes: int = 0,
    ) -> Callable[[], None]:
        """Compile if need be, and return what launches."""
        context = launcher.context
        key = context, self, parameters
        if (found := _loaded.get(key)) is None:
            name, text = self.source(parameters, len(words))
            module = module_for(context, text)
            if shared_bytes:
                context.allow_shared_memory(module[name], shared_bytes)
            found = _loaded.keep(key, (module, module[name]))

        def launch() -> None:
            struct.pack_into(f"={len(words)}q", launcher.arguments, 0, *words)
            blocks = (grid, 1) if isinstance(grid, int) else grid
            geometry = *blocks, 1, self.threads, 1, 1, shared_bytes
            checked("cuLaunchKernel", *launcher.launch(found[1], *geometry, *launcher.settings[1:]))
            counters.launches += 1

        return launch


_loaded: Cache[tuple[Context, Template, tuple[object, ...]], tuple[Module, object]] = Cache(1024)


def forget_templates() -> None:
    _loaded.clear()
