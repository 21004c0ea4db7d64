"""Compiles users' kernels, with or without a GPU."""

from __future__ import annotations

import datetime
import functools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ndarray.cuda import _bindings, _jit
from ndarray.cuda._hooks import hooks_for
from ndarray.cuda._loading import CompiledKernel, Kernel, Module
from ndarray.cuda._target import as_architecture
from ndarray.errors import ArgumentError, CudaError, DTypeError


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

    Parameters
    ----------
    source : str
        CUDA C++.
    name : str
        A `__global__` function, or an instance of a template such as "scale<float>".
    compute_capability : tuple or str
        Like (9, 0) or "sm_90a" for a cubin, and like "compute_80" for PTX.
    options : sequence of str
        NVRTC's options, except for the architecture.
    headers : dict
        The text of each included file, by name.
    entries : sequence of str
        More functions, named as `name` is.

    Raises
    ------
    CompileError
        If NVRTC rejects the source. Its `log` has NVRTC's messages.

    Examples
    --------
    >>> compiled = nd.compile_kernel_only("__global__ void f() {}", "f", compute_capability=80)
    >>> compiled.target, compiled.compatible_with((8, 6))
    ('sm_80', True)
    """
    target, options = as_architecture(compute_capability), _words(options, "options")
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


def compile_kernel(
    source: str,
    name: str,
    *,
    device: object = None,
    options: Iterable[str] = (),
    headers: Mapping[str, str] | None = None,
    entries: Iterable[str] = (),
) -> Kernel:
    """`compile_kernel_only` for a GPU, by default the current one, and loaded there.

    Parameters
    ----------
    source, name, options, headers, entries
        As for `compile_kernel_only`.
    device : Device, str or int
        The GPU, by default the current one.

    Raises
    ------
    CompileError
        If NVRTC rejects the source. Its `log` has NVRTC's messages.

    Examples
    --------
    >>> source = 'extern "C" __global__ void fill(float* x) { x[threadIdx.x] = 7; }'
    >>> x = nd.empty(3, "float32")
    >>> nd.compile_kernel(source, "fill").launch(1, 3, (x,))
    >>> x.tolist()
    [7.0, 7.0, 7.0]
    """
    hooks = hooks_for(device)
    target = _jit.compilable(hooks.context.target.architecture)
    rest = {"options": options, "entries": entries}
    compiled = compile_kernel_only(source, name, compute_capability=target, headers=headers, **rest)
    return Module(compiled, hooks.name)[name]
