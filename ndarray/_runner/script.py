"""Runs a script or a module as `python` would: as `__main__`, with arguments and exit status."""

from __future__ import annotations

import builtins
import functools
import importlib.machinery
import importlib.util
import io
import itertools
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from types import ModuleType, TracebackType

import ndarray as nd
from ndarray._runner import generators, imports
from ndarray._runner.ownership import script
from ndarray._runner.placement import rewriting
from ndarray._runner.profiling import ScriptProfile, closing_line


def run(
    target: str,
    arguments: Sequence[str],
    *,
    is_module: bool,
    device: str | None,
    random: str,
    profiles: bool,
) -> object:
    """Run the script or the module, and return what `sys.exit` should be given."""
    try:
        execute = _module(target) if is_module else _file(target)
        is_placed = imports.install(device).is_placed
    except (OSError, ImportError, nd.errors.Error) as error:
        print(f"ndarray: cannot run {target}: {error}", file=sys.stderr)
        return 2
    sys.argv[:] = target, *arguments
    generators.mode.is_fast = random == "fast"
    profile, process = ScriptProfile(is_placed) if profiles else None, os.getpid()
    status = _status_of(functools.partial(execute, is_placed))
    if os.getpid() != process:
        return status
    status = _status_of(nd.synchronize) or status  # an error on the device may not have been seen
    if profile:
        sys.stdout.flush()
        _status_of(lambda: print(f"\n{profile.report()}", file=sys.stderr))
    if is_placed and sys.stderr.isatty():
        sys.stdout.flush()
        print(closing_line(), file=sys.stderr)
    if status is KeyboardInterrupt:  # Python then ends by the signal, which a shell can tell
        sys.excepthook = lambda *_: None
        raise KeyboardInterrupt
    return status


def _file(path: str) -> Callable[[bool], object]:
    with io.open_code(path) as file:
        source = file.read()
    script.add_file(path)
    path, main = os.path.abspath(path), ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins)

    def execute(is_placed: bool) -> None:
        sys.modules["__main__"] = main
        sys.path[: not sys.flags.safe_path] = [script.folder]
        plain = functools.partial(compile, mode="exec", dont_inherit=True)
        exec((rewriting.compiled if is_placed else plain)(source, path), vars(main))

    return execute


def _module(name: str) -> Callable[[bool], object]:
    package = name.partition(".")[0]
    if not package or not importlib.util.find_spec(package):
        raise ModuleNotFoundError(f"there is no module named {package!r}")
    script.add_module(name)
    return lambda _: runpy.run_module(name, run_name="__main__", alter_sys=True)


def _status_of(action: Callable[[], object]) -> object:
    try:
        action()
    except SystemExit as stop:
        return stop.code
    except BaseException as error:
        trace = _without_runner(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return KeyboardInterrupt if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _without_runner(trace: TracebackType | None) -> TracebackType | None:
    kept = []
    while trace:
        if not str(trace.tb_frame.f_globals.get("__name__")).startswith(f"{__package__}."):
            kept.append(trace)
        trace = trace.tb_next
    for outer, inner in itertools.pairwise([*kept, None]):
        outer.tb_next = inner  # type: ignore[union-attr]
    return kept[0] if kept else None
