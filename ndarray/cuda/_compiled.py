"""Users' kernels before they are loaded: targets, and compilation without a GPU."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ndarray.cuda import _bindings, _jit
from ndarray.errors import ArgumentError, CudaError, DTypeError

if TYPE_CHECKING:
    from ndarray.cuda._modules import Module

VERSION = 1  # of the pickled form


class Target(NamedTuple):
    """`suffix` is "a" for one architecture's own instructions, or "f" for its family's."""

    capability: tuple[int, int]
    suffix: str = ""
    is_virtual: bool = False

    def __str__(self) -> str:
        major, minor = self.capability
        return f"{'compute' if self.is_virtual else 'sm'}_{major}{minor}{self.suffix}"

    def runs_on(self, capability: tuple[int, int]) -> bool:
        if self.suffix == "a":
            return capability == self.capability
        is_portable = self.is_virtual and not self.suffix
        return capability >= self.capability and (
            is_portable or capability[0] == self.capability[0]
        )


def as_target(value: Any) -> Target:
    """From (9, 0), 90, "9.0", "sm_90a" or "compute_80"."""
    text = ".".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    found = re.fullmatch(r"(sm_|compute_|)([1-9]\d?)\.?(\d)([af]?)", text)
    if not found:
        raise ArgumentError(
            f"a compute capability is like (9, 0), 'sm_90a' or 'compute_80', not {value!r}"
        )
    return Target((int(found[2]), int(found[3])), found[4], found[1] == "compute_")


@dataclasses.dataclass(frozen=True)
class CompiledKernel:
    """A cubin for a real `target`, or PTX for a virtual one. It belongs to no device, and pickles.

    `entries` pairs each name that was asked for with its symbol.
    """

    __module__ = "ndarray.cuda"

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
        return as_target(self.target).capability

    def compatible_with(self, cc: Any) -> bool:
        """Whether a GPU of this compute capability can run it.

        A cubin runs from its own minor version on, within its major one. PTX runs on anything as
        new. With the suffix "a", either runs only on its own.
        """
        return as_target(self.target).runs_on(as_target(cc).capability)

    def load(self, device: object = None) -> Module:
        """The module on a GPU, by default the current one."""
        from ndarray.cuda._modules import Module

        return Module(self, device)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"version": VERSION, "compiled_at": self.compiled_at.isoformat()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if (version := saved.pop("version")) != VERSION:
            raise ArgumentError(
                f"this kernel was pickled in version {version} of the format, and this release of "
                f"ndarray reads version {VERSION}; upgrade ndarray"
            )
        vars(self).update(saved, compiled_at=datetime.datetime.fromisoformat(saved["compiled_at"]))


def nvrtc_available() -> bool:
    """Whether kernels can be compiled here. That needs no GPU."""
    try:
        return bool(_jit.nvrtc_version())
    except CudaError:
        return False


@functools.cache
def _toolkit_headers() -> tuple[str, ...]:
    """The option that finds cuda_fp16.h and the like, if they are installed."""
    from cuda.pathfinder import find_nvidia_header_directory

    directory = find_nvidia_header_directory("cudart")
    return (f"--include-path={directory}",) if directory else ()


def _words(values: Iterable[str], what: str) -> tuple[str, ...]:
    words = () if isinstance(values, str) else tuple(values)
    if isinstance(values, str) or not all(isinstance(each, str) for each in words):
        raise DTypeError(f"{what} must be a sequence of strings, not {values!r}")
    return words


def compile_kernel_only(
    source: str,
    name: str,
    *,
    compute_capability: Any,
    options: Iterable[str] = (),
    headers: Mapping[str, str] | None = None,
    entries: Iterable[str] = (),
) -> CompiledKernel:
    """Compile CUDA C++ with NVRTC, which needs no GPU.

    `name` is a `__global__` function, or an instance of a template such as "scale<float>".
    `entries` names more of them. `headers` has the text of included files, by name. The target is
    like (9, 0) or "sm_90a" for a cubin, and like "compute_80" for PTX.
    """
    target, options = as_target(compute_capability), _words(options, "options")
    source, *names = _words([source, name], "source and name") + _words(entries, "entries")
    headers = dict(headers or {})
    _words([*headers, *headers.values()], "the names and texts of headers")
    if any(re.match("-arch|--gpu-architecture", each) for each in options):
        raise ArgumentError("give the architecture as compute_capability, and not among options")
    _bindings.load("nvrtc")
    flags = *options, *_toolkit_headers()

    def build() -> bytes:
        binary, log, symbols = _jit.compile_program(source, str(target), flags, headers, names)
        when = datetime.datetime.now(datetime.UTC).isoformat()
        return json.dumps([when, log, symbols]).encode() + b"\n" + binary

    parts = json.dumps([source, str(target), flags, headers, names])
    # Files that an option lets it include may change, unseen by the key.
    is_closed = not any(re.match("-I|--include-path|-include|--pre-include", x) for x in options)
    head, _, binary = (_jit.cached([parts], build, name) if is_closed else build()).partition(b"\n")
    when, log, symbols = json.loads(head)
    compiled_at, pairs = (
        datetime.datetime.fromisoformat(when),
        tuple(zip(names, symbols, strict=True)),
    )
    return CompiledKernel(binary, name, source, options, str(target), compiled_at, log, pairs)
