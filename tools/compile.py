"""Compiles the hot path with Cython, for the Python that runs this. ndarray/_compiled.py finds it.

`make compile` runs it on a checkout, and hatch calls `get_build_hook` when it builds a wheel.
"""

from __future__ import annotations

import contextlib
import os
import runpy
import shutil
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
WORK = Path("build", sys.implementation.cache_tag)
# Annotations are for mypy, and the .pxd files are for Cython.
DIRECTIVES = {"language_level": 3, "annotation_typing": False, "auto_pickle": False}
# The hot path's objects make no cycles. Were they known to the garbage collector, every full tape
# would set off collections. Only arrays must be, since memory reports find them that way.
UNTRACKED, TRACKED = {"no_gc": True, "freelist": 1024}, "ndarray._core.array"


def build() -> Path:
    """Compile what has changed since the last time, and return the folder of the result."""
    from Cython.Build import cythonize
    from Cython.Compiler.Options import get_directive_defaults
    from setuptools import Distribution, Extension

    # Cython takes these two only as decorators, unless it has defaults for them.
    get_directive_defaults().update(no_gc=False, freelist=0)
    package = runpy.run_path(str(ROOT / "ndarray" / "_compiled.py"))
    sys.meta_path[:] = [each for each in sys.meta_path if each is not package["_Finder"]]
    target: Path = package["folder"]()
    if target.is_dir():
        return target
    modules, cores = package["MODULES"], os.cpu_count()
    flags = [] if sys.platform == "win32" else ["-O2", "-g0", "-w", "-fno-plt"]
    with contextlib.chdir(ROOT):
        extensions = []
        for name, source in modules.items():
            extension = Extension(name, [str(source.relative_to(ROOT))], extra_compile_args=flags)
            directives = DIRECTIVES | ({} if name == TRACKED else UNTRACKED)
            extensions += cythonize(extension, build_dir=WORK, compiler_directives=directives)
        command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
        command.build_lib, command.build_temp, command.parallel = WORK / "lib", str(WORK), cores
        command.ensure_finalized()
        command.run()
        shutil.rmtree(target.parent, ignore_errors=True)
        (unfinished := target.with_suffix(".part")).mkdir(parents=True)
        for name in modules:
            shutil.copy(command.get_ext_fullpath(name), unfinished / (name + EXTENSION_SUFFIXES[0]))
    return unfinished.rename(target)


def get_build_hook() -> type:
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface
    from setuptools.errors import CCompilerError, ExecError, PlatformError

    class Hook(BuildHookInterface):
        def initialize(self, version: str, build_data: dict[str, Any]) -> None:
            try:
                folder = build()
            except (CCompilerError, ExecError, PlatformError) as error:
                self.app.display_warning(f"ndarray stays uncompiled, and loops slower: {error}")
                return
            if version != "editable":
                build_data["force_include"][str(folder)] = str(folder.relative_to(ROOT))
                build_data.update(pure_python=False, infer_tag=True)

    return Hook


if __name__ == "__main__":
    print(build())
