"""Runs a script or a module as `python` would: as `__main__`, with arguments and exit status."""

from __future__ import annotations

import builtins
import functools
import importlib.machinery
import importlib.util
import io
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from types import ModuleType

import ndarray as nd
from ndarray._runner import generators, imports
from ndarray._runner.ownership import script
from ndarray._runner.profiling import ScriptProfile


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
        if device:
            nd.set_device(device)
        nd.empty(0)  # a broken installation shows now, and not in the middle of the script
    except (OSError, ImportError, nd.errors.Error) as error:
        print(f"ndarray: cannot run {target}: {error}", file=sys.stderr)
        return 2
    sys.argv[:] = target, *arguments
    generators.mode.is_fast = random == "fast"
    imports.install()
    profile, process = ScriptProfile() if profiles else None, os.getpid()
    status = _status_of(execute)
    if os.getpid() != process:
        return status
    status = _status_of(nd.synchronize) or status  # an error on the device may not have been seen
    if profile:
        sys.stdout.flush()
        _status_of(lambda: print(f"\n{profile.report()}", file=sys.stderr))
    return status


def _file(path: str) -> Callable[[], object]:
    with io.open_code(path) as file:
        source = file.read()
    script.add_file(path)
    path, main = os.path.abspath(path), ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins)

    def execute() -> None:
        sys.modules["__main__"] = main
        sys.path[: not sys.flags.safe_path] = [script.folder]
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))

    return execute


def _module(name: str) -> Callable[[], object]:
    package = name.partition(".")[0]
    if not package or not importlib.util.find_spec(package):
        raise ModuleNotFoundError(f"there is no module named {package!r}")
    script.add_module(name)
    return functools.partial(runpy.run_module, name, run_name="__main__", alter_sys=True)


def _status_of(action: Callable[[], object]) -> object:
    try:
        action()
    except SystemExit as stop:
        return stop.code
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0
