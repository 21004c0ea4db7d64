"""Lets pickles find what they name: the private modules of release 0.1.0, and the runner's classes.

Every other pickle names only public modules, so nothing that moves later needs an entry here.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A module or package that is gone, and those in which to look for its names, in order.
MODULES = {
    **{
        f"ndarray._routines.{name}": (f"ndarray.{name}", "ndarray.errors", "ndarray")
        for name in ("fft", "linalg", "nn", "optim", "sparse", "special")
    },
    "ndarray._routines.random": ("ndarray.random",),
    "ndarray._routines.collectives": ("ndarray.distributed",),
    "ndarray._routines.strides": ("ndarray.lib.stride_tricks",),
    "ndarray._routines": ("ndarray", "ndarray._numpy.ufuncs"),
    "ndarray._core.errors": ("ndarray.errors",),
    "ndarray._core.happenings": ("ndarray.events",),
    "ndarray._core.config": ("ndarray",),
    "ndarray._core.counters": ("ndarray",),
    "ndarray._cuda": ("ndarray",),
    "ndarray.cuda._best_fit": ("ndarray.cuda.memory",),
    "ndarray.cuda._resources": ("ndarray.cuda.memory",),
    "ndarray.cuda._compiled": ("ndarray.cuda", "ndarray"),
    "ndarray.cuda._modules": ("ndarray.cuda", "ndarray"),
    "ndarray.cuda._properties": ("ndarray.cuda",),
    "ndarray.cuda._nccl": ("ndarray.distributed",),
}
RENAMED = {"Flat": "flatiter", "Properties": "Target", "_Source": "Source"}
RENAMED_IN = {"ndarray._routines.random.streams": {"Stream": "Philox4x32"}}

# These are too slow to import with the package, whose `__getattr__` finds them here.
OF_THE_RUNNER = {
    "ScriptGenerator": ("ndarray._runner.generators", "Generator"),
    "ScriptRandomState": ("ndarray._runner.generators", "RandomState"),
    "ScriptFunction": ("ndarray._runner.routing", "Routed"),
    "ScriptArray": ("ndarray._runner.methods", "ndarray"),
    "script_default_rng": ("ndarray._runner.generators", "default_rng"),
    "script_draw": ("ndarray._runner.generators", "shared_draw"),
    "script_seed": ("ndarray._runner.generators", "seed"),
}


def of_the_runner(name: str) -> Any:
    module, attribute = OF_THE_RUNNER[name]
    return getattr(importlib.import_module(module), attribute)


def name_publicly(namespace: dict[str, Any]) -> None:
    """Give the objects of one of the runner's modules the names under which pickles find them."""
    for name, (module, attribute) in OF_THE_RUNNER.items():
        if module == namespace["__name__"]:
            namespace[attribute].__module__, namespace[attribute].__qualname__ = "ndarray", name


def _homes(module: str) -> tuple[str, ...]:
    return next((new for old, new in MODULES.items() if f"{module}.".startswith(f"{old}.")), ())


class _Forwarder:
    """Imports each module that is gone as a package that only forwards."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _homes(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: ModuleType) -> None:
        renamed = RENAMED | RENAMED_IN.get(module.__name__, {})

        def look_up(name: str) -> Any:
            for home in () if name.startswith("__") else _homes(module.__name__):
                found = getattr(importlib.import_module(home), renamed.get(name, name), None)
                if found is not None:
                    return found
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = look_up


sys.meta_path.append(_Forwarder())
