"""Compiles CUDA C++ with NVRTC on first use, and keeps the results in memory and on disk."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ndarray._base.cache import Cache
from ndarray._base.counters import counters
from ndarray._base.events import emit
from ndarray._base.settings import settings
from ndarray.cuda import _background, _bindings, _disk_cache
from ndarray.cuda._hooks import registered
from ndarray.cuda._target import as_architecture
from ndarray.errors import CompileError, CudaError

# Contraction would make a fused result differ from an unfused one.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


def kernel_directory() -> Path:
    """The folder of CUDA headers: inside an installed package, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    inside = package / "_kernels"
    return inside if inside.is_dir() else package.parent / "kernels"


@functools.cache
def kernel_headers() -> dict[str, str]:
    paths = sorted(kernel_directory().glob("*/*.cuh"))
    return {f"{path.parent.name}/{path.name}": path.read_text("utf-8") for path in paths}


def _included(source: str, headers: Mapping[str, str]) -> dict[str, str]:
    """The headers that `source` may include, directly or not."""
    found: dict[str, str] = {}
    texts = [source]
    for text in texts:
        for name in headers:
            if name not in found and name in text:
                found[name] = headers[name]
                texts.append(headers[name])
    return found


def _nvrtc(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_bindings.load("nvrtc"), name)(*arguments)
    if status:
        message = f"{name} failed: {status.name} ({int(status)})"
        raise CudaError(message).of("nvrtc", name, int(status))
    return results[0] if len(results) == 1 else results


def nvrtc_version() -> tuple[int, ...]:
    return tuple(_nvrtc("nvrtcVersion"))


@functools.cache
def compilable(architecture: str) -> str:
    """A GPU's own architecture or, if NVRTC does not know it, an older one's portable PTX."""
    major, minor = as_architecture(architecture).capability
    own, known = 10 * major + minor, _nvrtc("nvrtcGetSupportedArchs")
    return architecture if own in known else f"compute_{max(n for n in known if n < own)}"


def compile_program(
    source: str,
    target: str,
    options: Sequence[str],
    headers: Mapping[str, str],
    entries: Sequence[str] = (),
) -> tuple[bytes, str, list[str]]:
    """Run NVRTC: the cubin, or PTX for a virtual target; the log; the symbols of `entries`."""
    texts, names = ([each.encode() for each in part] for part in (headers.values(), headers))
    program = _nvrtc("nvrtcCreateProgram", source.encode(), b"kernel.cu", len(names), texts, names)
    try:
        for entry in entries:
            _nvrtc("nvrtcAddNameExpression", program, entry.encode())
        flags = [each.encode() for each in (f"--gpu-architecture={target}", *options)]
        (status,) = _bindings.load("nvrtc").nvrtcCompileProgram(program, len(flags), flags)
        log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            error = CompileError(f"NVRTC could not compile a kernel for {target}:", log)
            raise error.of("nvrtc", "nvrtcCompileProgram", int(status))
        symbols = [_nvrtc("nvrtcGetLoweredName", program, x.encode()).decode() for x in entries]
        if target.startswith("compute"):
            return _fetch(program, "PTX").rstrip(b"\0"), log, symbols
        return _fetch(program, "CUBIN"), log, symbols
    finally:
        _nvrtc("nvrtcDestroyProgram", program)


def compile_cubin(
    source: str, architecture: str, options: Sequence[str], headers: Mapping[str, str]
) -> bytes:
    return compile_program(source, architecture, options, headers)[0]


def _fetch(program: Any, part: str) -> bytes:
    contents = bytearray(_nvrtc(f"nvrtcGet{part}Size", program))
    _nvrtc(f"nvrtcGet{part}", program, contents)
    return bytes(contents)


_lock = threading.Lock()
_builders: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_cubins: Cache[str, bytes] = Cache(64 << 20)
_begun: Cache[str, Callable[[], tuple[bytes, float]]] = Cache(1 << 10)  # each waits for a compile
_cores = threading.Semaphore(os.cpu_count() or 1)


def cubin_for(
    source: str,
    architecture: str,
    options: Sequence[str] = OPTIONS,
    headers: Mapping[str, str] | None = None,
) -> bytes:
    """The compiled source, from memory, the disk or NVRTC. Threads that ask at once share one."""
    name = "".join(re.findall(r"(\w+)\(const __grid_constant__", source))
    headers = kernel_headers() if headers is None else headers
    return cached(*_recipe(source, architecture, options, headers), name)


def begin_compiling(source: str, architecture: str) -> None:
    """In the background, unless a cache has it. `cubin_for` gets the result or the error."""
    parts, build = _recipe(source, architecture, OPTIONS, kernel_headers())
    key = _key(parts)
    if not (key in _cubins or key in _begun or _disk_cache.has(settings().cache_dir, key)):
        _begun.keep(key, _background.start(_timed, build))


def _recipe(
    source: str, architecture: str, options: Sequence[str], headers: Mapping[str, str]
) -> tuple[Sequence[str], Callable[[], bytes]]:
    used = _included(source, headers)
    parts = source, architecture, str(len(options)), *options, *used, *used.values()
    return parts, functools.partial(compile_cubin, source, architecture, options, headers)


def _key(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join([str(nvrtc_version()), *parts]).encode()).hexdigest()


def _timed(build: Callable[[], bytes]) -> tuple[bytes, float]:
    with _cores:
        start = time.perf_counter()
        return build(), time.perf_counter() - start


def cached(parts: Sequence[str], build: Callable[[], bytes], name: str) -> bytes:
    """What `build` makes, which only `parts` and NVRTC's version can change."""
    key = _key(parts)
    with _lock:
        builder = _builders.setdefault(key, threading.RLock())
    with builder:
        if (found := _cubins.get(key)) is not None:
            return found
        directory, begun = settings().cache_dir, _begun.pop(key, None)
        found = saved = None if begun else _disk_cache.read(directory, key)
        if not found:
            found, seconds = (begun or _background.start(_timed, build))()
            _disk_cache.write(directory, key, found)
        with _lock:
            counters.disk_hits += bool(saved)
            counters.compiles += not saved
            _cubins.keep(key, found, len(found))
    if not saved:
        emit("compile", name=name, seconds=seconds, nbytes=len(found))
    return found


class CacheStats(NamedTuple):
    """The compiled kernels in memory and on disk, the bounds in bytes, and where they came from."""

    memory_entries: int
    memory_bytes: int
    memory_limit: int
    disk_entries: int
    disk_bytes: int
    disk_limit: int
    compiles: int
    disk_hits: int


def jit_cache_stats() -> CacheStats:
    """The state of the two caches of compiled kernels.

    Examples
    --------
    >>> caches = nd.jit_cache_stats()
    >>> caches.memory_bytes <= caches.memory_limit
    True
    """
    sizes = [size for _, size, _ in _disk_cache.entries(settings().cache_dir)]
    with _lock:
        memory = len(_cubins), sum(map(len, _cubins.values())), _cubins.capacity
    disk = len(sizes), sum(sizes), _disk_cache.MAX_BYTES
    return CacheStats(*memory, *disk, counters.compiles, counters.disk_hits)


def clear_jit_cache(*, disk: bool = False) -> None:
    """Forget the kernels in memory; with `disk`, also those and tuned choices in `cache_dir`."""
    for hooks in list(registered.values()):
        hooks.forget_kernels()
    with _lock:
        _cubins.clear()
        _begun.clear()
    if disk:
        _disk_cache.shrink(settings().cache_dir, 0)


def _after_fork() -> None:
    global _lock, _cores  # a thread that no longer exists may have held these
    _lock, _cores = threading.Lock(), threading.Semaphore(os.cpu_count() or 1)
    _begun.clear()
    _builders.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
