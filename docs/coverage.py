"""Writes coverage.md beside this file, from the names that the package defines."""

import importlib
import textwrap
import types
from pathlib import Path

import numpy as np

import ndarray as nd

HOST_DRAWS = ["hypergeometric", "multivariate_hypergeometric"]
NEWER = ["minmax", "top_k"]  # than some releases of NumPy, under which `__all__` lacks them
# By the module that defines them: functions whose purpose is to move data to or from the host.
TRANSFERS = "ndarray._numpy.io.files", "ndarray._numpy.io.printing"
VERSIONED = "## The rest of NumPy"

INTRODUCTION = """# What runs where

`python docs/coverage.py` writes this page from the code. Every name works as `nd.f(x)`. Where NumPy
passes a call on to its argument, `np.f(x)` does the same.

## On the device
"""
SCIPY_MODULES = (
    "fft interpolate linalg ndimage signal sparse sparse.linalg spatial.distance special".split()
)
SCIPY = """
## SciPy

These names of `ndarray.scipy` run on the device. Its other names, and arguments that have no device
version, run in SciPy with a warning: see [scipy.md](scipy.md). `nd.sparse` and `nd.special` hold
the same objects as the modules of those names here.
"""
REST = """
These run on the host, with a warning that names them if an array goes in or comes out. Results
return to the device and writes reach their target; a result that would be a view is a copy. The
setting `host_fallback` silences or forbids them. So it is with SciPy's other ufuncs, the functions
in `emath`, `lib` and `polynomial`, and `random`'s {draws}.
"""


def listed(title: str, names: object) -> str:
    words = ", ".join(f"`{name}`" for name in sorted(names, key=str.lower))
    return f"\n### {title}\n\n{textwrap.fill(words, 100, break_on_hyphens=False)}\n"


def defined_in(function: object) -> str | None:
    return getattr(function, "__globals__", {}).get("__name__")


def public(owner: object) -> set[str]:
    return {name for name in dir(owner) if not name.startswith("_")}


def page() -> str:
    names = [name for name in {*nd.__all__, *NEWER} if not name.startswith("_")]
    ours = {
        name: value
        for name in names
        if (value := vars(nd).get(name)) is not getattr(np, name, None) and value is not None
        if not isinstance(value, types.ModuleType)
    }
    ufuncs = {name for name, value in ours.items() if hasattr(value, "nout")}
    moving = {name for name, value in ours.items() if defined_in(value) in TRANSFERS}
    text = INTRODUCTION + listed("Functions", ours.keys() - ufuncs - moving)
    text += listed("Ufuncs", ufuncs) + listed("Methods and attributes", public(nd.NDArray))
    for name in ("linalg", "fft", "random", "lib.stride_tricks"):
        module = importlib.import_module(f"ndarray.{name}")
        seeds = {
            each for each in module.__all__ if getattr(module, each) is vars(np.random).get(each)
        }
        text += listed(name, set(module.__all__) - seeds - set(HOST_DRAWS))
    text += listed("random.Generator", public(nd.random.Generator) - set(HOST_DRAWS))
    text += SCIPY
    for name in SCIPY_MODULES:
        text += listed(f"scipy.{name}", importlib.import_module(f"ndarray.scipy.{name}").__all__)
    text += listed(
        "Methods and attributes of sparse matrices",
        public(nd.sparse.csr_array) | public(nd.sparse.coo_array),
    )
    text += "\n## Between the host and the device\n\nNumPy reads, writes and formats the data.\n"
    text += listed("Files and text", moving)

    rest = {name: getattr(nd, name) for name in set(names) - ours.keys()}
    passed = {name for name, value in rest.items() if value is getattr(np, name, None)}
    hosted = {name for name in rest.keys() - passed if not isinstance(rest[name], types.ModuleType)}
    draws = " and ".join(f"`{name}`" for name in HOST_DRAWS)
    text += f"\n{VERSIONED} {np.__version__.rpartition('.')[0]}\n\n"
    text += textwrap.fill(" ".join(REST.format(draws=draws).split()), 100) + "\n"
    text += listed("On the host", hosted)
    text += listed("NumPy's own", passed)
    return text + "\nIts classes and modules take our arrays by copying them with `np.asarray`.\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
