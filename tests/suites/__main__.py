"""`python -m tests.suites [MODULE...] [PYTEST ARGS]`, with modules such as scipy.fft or sklearn.svm.

NDARRAY_DEVICE chooses the device. If it names a GPU and there is none, the simulator stands in.
"""

import importlib.util
import itertools
import os
import sys
from pathlib import Path

import pytest

SCIPY = "cluster fft integrate ndimage signal spatial.transform special stats".split()
EVERYTHING = [*(f"scipy.{name}" for name in SCIPY), "sklearn"]
SITE = Path(importlib.util.find_spec("scipy").origin).parents[1]


def path_of(module):
    path = SITE.joinpath(*module.split("."))
    return str(path if path.is_dir() else path.with_suffix(".py"))


def main():
    os.environ["SCIPY_ARRAY_API"] = "1"
    os.environ.setdefault("NDARRAY_HOST_FALLBACK", "raise")
    modules = list(itertools.takewhile(lambda word: word[:1] != "-", sys.argv[1:]))
    # Our own settings and conftest.py stay out of it.
    options = ["-c", os.devnull, f"--rootdir={SITE}", f"--confcutdir={SITE}", "--disable-warnings"]
    options += ["-p", "no:cacheprovider", "-p", "tests.suites.plugin"]
    paths = map(path_of, modules or EVERYTHING)
    return pytest.main([*paths, *options, *sys.argv[1 + len(modules) :]])


if __name__ == "__main__":
    sys.exit(main())
