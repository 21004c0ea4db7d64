"""Imports the hot path in its compiled form, if that was built from exactly these sources.

A module is part of it if a .pxd file, which gives Cython its types, lies beside the source. They
share the layouts of their classes, so all are compiled or none is. A build lives in a folder named
by a digest of the sources, where it can never shadow a newer one. tools/compile.py makes it.
"""

from __future__ import annotations

import hashlib
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

PACKAGE = Path(__file__).parent
BUILDS = PACKAGE / "_builds"
INTRINSICS = PACKAGE / "_base" / "intrinsics.pxd"  # it replaces its module, and needs no build
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path.with_suffix(".py")
    for pattern in (
        "_*/*.pxd",
        "_core/recording/*.pxd",
        "_backends/cuda/*.pxd",
        "_numpy/indexing/*.pxd",
        "_runner/placement/*.pxd",
        "cuda/memory/*.pxd",
    )
    for path in sorted(PACKAGE.glob(pattern))
    if path != INTRINSICS
}


def folder() -> Path:
    """Where a build of today's sources for this Python belongs."""
    digest = hashlib.sha256(INTRINSICS.read_bytes())
    for source in MODULES.values():
        digest.update(source.read_bytes() + source.with_suffix(".pxd").read_bytes())
    return BUILDS / EXTENSION_SUFFIXES[0].split(".")[1] / digest.hexdigest()[:16]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in MODULES:
            return None
        return spec_from_file_location(name, _FOLDER / f"{name}{EXTENSION_SUFFIXES[0]}")


_FOLDER = folder()
IS_REFUSED = os.environ.get("NDARRAY_COMPILED", "").lower() in ("0", "false", "off", "no")
IS_COMPILED = not IS_REFUSED and _FOLDER.is_dir()
if IS_COMPILED:
    sys.meta_path.insert(0, _Finder)


def status() -> str:
    if IS_COMPILED:
        return f"compiled ({_FOLDER})"
    if IS_REFUSED:
        return "uncompiled, as NDARRAY_COMPILED asks"
    return "uncompiled, so loops are slower; install with a C compiler, or run `make compile`"
