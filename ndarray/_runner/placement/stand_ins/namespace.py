"""What a script finds under NumPy's names, and the hooks that placement needs in the process."""

from __future__ import annotations

import ctypes
import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

import numpy as np

import ndarray as nd
from ndarray._interop.adapters import when_imported
from ndarray._runner.placement import compilers, libraries, memory, rewriting, sparse_products, work
from ndarray._runner.placement.array import Array, ufuncs
from ndarray._runner.placement.functions import Function
from ndarray._runner.placement.policy import TRAPS, account
from ndarray._runner.placement.stand_ins.functions import stand_in
from ndarray._runner.routing import routed

# Modules with device versions. Those of their names that are not our own run in NumPy.
_OURS = "numpy", "numpy.fft", "numpy.linalg", "numpy.lib.stride_tricks"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Subscripted:
    """As `mgrid` and `r_`."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __getitem__(self, key: Any) -> Any:
        return self._function(key)


def _device_version(module: str, name: str) -> Any:
    if module not in _OURS or name in work.ON_HOST:
        return None
    ours: Any = nd
    for part in module.split(".")[1:]:
        ours = getattr(ours, part)
    found = vars(ours).get(name)
    return None if found is getattr(sys.modules[module], name) else found


def _ufunc(theirs: np.ufunc) -> Function:
    name = theirs.__name__
    ours, (weight, count) = _device_version("numpy", name), work.work_of(name)
    function = stand_in(f"numpy.{name}", theirs, ours, weight, count)
    function.unplaced = routed(np, name)
    for method in "accumulate", "at", "outer", "reduce", "reduceat":
        pair = getattr(theirs, method), getattr(ours, method, None)
        function.methods[method] = stand_in(f"numpy.{name}.{method}", *pair, *work.work_of(method))
        function.methods[method].unplaced = getattr(function.unplaced, method)
    return function


ufuncs.update({x: _ufunc(x) for x in vars(np).values() if isinstance(x, np.ufunc)})


def stand_in_for(module: ModuleType, name: str) -> Any:
    """What the script gets for an attribute of NumPy or of one of its modules."""
    found, label = getattr(module, name), f"{module.__name__}.{name}"
    if found is np.errstate:
        return errstate
    if isinstance(found, np.ufunc):
        return ufuncs.get(found) or stand_in(label, found)
    if label in ("numpy.mgrid", "numpy.ogrid", "numpy.r_", "numpy.c_"):
        ours = vars(nd)[name].__getitem__
        return _Subscripted(Function(label, found.__getitem__, ours, *work.work_of(name)))
    if not inspect.isroutine(found):
        return found
    if found is np.seterr:
        return _noting_traps(found)
    function = stand_in(label, found, _device_version(module.__name__, name), *work.work_of(name))
    function.unplaced = found if module is np.random else routed(module, name)
    return function


def _noting_traps(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        account.may_trap |= not TRAPS.isdisjoint(map(str, (*args, *options.values())))
        return function(*args, **options)

    return call


class errstate(np.errstate):
    __init__ = _noting_traps(np.errstate.__init__)


def _before_fork() -> None:
    """A forked process cannot reach the GPU, so it must find every array on the host."""
    memory.lock.acquire()
    if account.opening and account.opening():
        for each in memory.all_memories():
            if not each.on_host:
                each.move_to_host()


def _in_child() -> None:
    account.has_gpu = account.is_in_use = False
    memory.lock._at_fork_reinit()  # type: ignore[attr-defined]


def _keep_freed_memory() -> None:
    """NumPy cannot reuse a temporary that is ours, and glibc would give each new one new pages."""
    is_tuned = any(f"MALLOC_{name}_THRESHOLD_" in os.environ for name in ("MMAP", "TRIM"))
    if sys.platform == "linux" and not is_tuned and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def install() -> None:
    _keep_freed_memory()
    libraries.adapters["numba"] = compilers.call_numba
    libraries.install()
    libraries.speed_up_scalars(Array, ufuncs)
    when_imported("scipy.sparse", sparse_products.install)
    sys.meta_path.insert(operator.indexOf(sys.meta_path, PathFinder), rewriting.Finder())
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork, after_in_parent=memory.lock.release, after_in_child=_in_child
        )
