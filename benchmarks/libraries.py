"""The contenders, behind one interface."""

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import Array, Namespace


class Library(NamedTuple):
    """`prepare` turns a program into a function of its inputs that launches all its work."""

    xp: Namespace
    upload: Callable[[np.ndarray], Array]
    prepare: Callable[[Callable[..., Any]], Callable[..., Any]]
    wait: Callable[[Any], object]
    release: Callable[[], object] = lambda: None


def _ndarray() -> Library:
    import ndarray as nd

    def prepare(program: Callable[..., Any]) -> Callable[..., Any]:
        def run(*inputs: Array) -> Any:
            result = program(nd, *inputs)
            if type(result) is not float:
                nd.eval(result)
            return result

        return run

    return Library(nd, nd.asarray, prepare, lambda _: nd.synchronize())


def _eager(xp: Namespace) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda program: lambda *inputs: program(xp, *inputs)


def _cupy() -> Library:
    import cupy

    release = cupy.get_default_memory_pool().free_all_blocks
    return Library(
        cupy, cupy.asarray, _eager(cupy), lambda _: cupy.cuda.Device().synchronize(), release
    )


def _torch() -> Library:
    import torch

    torch.cuda.init()
    return Library(
        torch,
        lambda x: torch.tensor(x, device="cuda"),
        _eager(torch),
        lambda _: torch.cuda.synchronize(),
        torch.cuda.empty_cache,
    )


def _compiled() -> Library:
    import torch

    def prepare(program: Callable[..., Any]) -> Callable[..., Any]:
        torch.compiler.reset()
        return functools.partial(torch.compile(program, dynamic=False, fullgraph=True), torch)

    return _torch()._replace(prepare=prepare)


def _jax() -> Library:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.devices("gpu")
    return Library(
        jax.numpy,
        jax.numpy.asarray,
        lambda program: jax.jit(_eager(jax.numpy)(program)),
        jax.block_until_ready,
    )


LOADERS = {"ndarray": _ndarray, "cupy": _cupy, "torch": _torch, "compile": _compiled, "jax": _jax}
TRACING = ("compile", "jax")


def installed(names: list[str]) -> dict[str, Library]:
    """ndarray, and those of the named peers that can use a GPU here."""
    found = {"ndarray": _ndarray()}
    for name in names:
        try:
            found[name] = LOADERS[name]()
        except (ImportError, RuntimeError, AssertionError) as error:
            print(f"{name} is left out: {error}")
    return found


def reference_namespace() -> Namespace:
    """Where float64 references are computed: CuPy if it is there, since NumPy takes minutes."""
    try:
        return importlib.import_module("cupy")
    except ImportError:
        return np
