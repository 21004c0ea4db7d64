"""The command line: `python -m ndarray info` and `python -m ndarray run SCRIPT`."""

from __future__ import annotations

import argparse
import functools
import platform
import sys
from collections.abc import Callable, Iterator
from typing import Any

import ndarray as nd
from ndarray import _compiled
from ndarray.cuda import _bindings, _context, _jit
from ndarray.cuda._availability import availability

PACKAGES = ("numpy", "ml_dtypes", "cuda-bindings", "cuda-pathfinder", "nvmath-python")


def _version(package: str) -> str:
    import importlib.metadata  # it would slow the start of every script

    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _driver_version() -> str:
    if version := nd.cuda_version():
        return f"CUDA {version[0]}.{version[1]}"
    return "installed" if _bindings.has_driver() else "not found"


def _gpus() -> str:
    found = availability()
    if found.is_faulty:
        raise nd.errors.DeviceError(found.why_not())
    lines = [
        f"cuda:{ordinal}: {gpu.name}, {gpu.architecture}, {gpu.total_memory / 2**30:.0f} GiB"
        for ordinal in found.usable
        for gpu in [_context.Context(ordinal).target]
    ]
    return "\n".join([*(lines or ["none"]), *found.problems.values()])


def _library(name: str, version: Callable[[], object]) -> str:
    try:
        path = getattr(_bindings.load(name), "location", None) or _bindings.locate(name)
        return f"{version()} ({path})"
    except nd.errors.CudaError:
        if nd.cuda_available():
            raise
    try:
        return f"installed, but it needs a driver to load ({_bindings.locate(name)})"
    except (RuntimeError, OSError):
        return "not found; only a GPU needs it"


def _cache() -> str:
    stats = nd.jit_cache_stats()
    directory = nd.config.cache_dir.expanduser()
    return f"{directory} ({stats.disk_entries} kernels, {stats.disk_bytes / 1e6:.1f} MB)"


def _self_test() -> str:
    x = nd.arange(4.0).reshape(2, 2)
    found = (x @ x + 1).tolist()
    if found != [[3, 4], [7, 12]]:
        raise nd.errors.CudaError(f"a small product gave {found}")
    return f"passed on {x.device}"


def _checks() -> Iterator[tuple[str, Callable[[], object]]]:
    yield "ndarray", lambda: f"{nd.__version__} ({nd.__path__[0]})"
    yield "Python", platform.python_version
    yield "hot path", _compiled.status
    for package in PACKAGES:
        yield package, functools.partial(_version, package)
    yield "driver", _driver_version
    yield "GPUs", _gpus
    yield "NVRTC", lambda: _library("nvrtc", lambda: ".".join(map(str, _jit.nvrtc_version())))
    yield (
        "cuBLASLt",
        lambda: _library("cublasLt", lambda: _bindings.load("cublasLt").get_version()),
    )
    yield "kernel headers", _jit.kernel_directory
    yield "kernel cache", _cache
    yield "default device", nd.current_device
    yield "self-test", _self_test


def info() -> int:
    """Print the state of the installation, and return 1 if something in it is wrong."""
    status = 0
    for label, check in _checks():
        try:
            text = str(check())
        except (nd.errors.Error, OSError) as error:
            text, status = f"PROBLEM: {error}", 1
        print(f"{label:16}", text.replace("\n", "\n" + " " * 17))
    return status


def main() -> Any:
    parser = argparse.ArgumentParser(prog="python -m ndarray")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "info", help="devices, library versions and paths, the cache, and any problem"
    )
    runner = commands.add_parser(
        "run",
        usage="%(prog)s [OPTIONS] (SCRIPT | -m MODULE) [ARGS]",
        help="run an unmodified NumPy script with its arrays on the GPU",
    )
    runner.add_argument(
        "--device",
        help="auto (the default) puts each array where its work is quicker; "
        "cuda, cuda:N or cpu holds them all",
    )
    runner.add_argument(
        "--random",
        choices=["numpy", "fast"],
        default="numpy",
        help="whether a seed gives NumPy's numbers, or others that are quicker to draw",
    )
    runner.add_argument("-m", nargs=argparse.REMAINDER, dest="module", help="run a module")
    runner.add_argument(
        "--profile",
        action="store_true",
        help="end with the kernels, transfers and host work, by the script's lines",
    )
    runner.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS]", help="as given to python"
    )
    options = parser.parse_args()
    if options.command == "info":
        return info()
    words, is_module = [*(options.module or ()), *options.words], options.module is not None
    if not words:
        runner.error(f"name the {'module' if is_module else 'script'} to run")
    from ndarray._runner.script import run

    return run(
        words[0],
        words[1:],
        is_module=is_module,
        device=options.device,
        random=options.random,
        profiles=options.profile,
    )


if __name__ == "__main__":
    sys.exit(main())
