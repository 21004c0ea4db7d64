"""The gradients of plain NumPy: single expressions, and loops of stencils."""

import functools
import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ndarray as nd
from benchmarks import workloads
from benchmarks.cases import Array, Case, Namespace
from benchmarks.gradients.timing import Rows, contested, launches, require_close, seconds

CASES = [case for case in workloads.NUMPY if case.program is not workloads.nearest]


def weighted(case: Case, xp: Namespace, *inputs: Array) -> Array:
    """The sum of the results, weighted along the last axis: a softmax's plain sum is constant."""
    *arrays, weights = inputs
    results = case.program(xp, *arrays)
    results = results if isinstance(results, tuple) else (results,)
    return sum((x * weights[: x.shape[-1]] if x.ndim == 2 else x).sum() for x in results)


def _time_workload(case: Case, is_quick: bool) -> str:
    """If it `is_quick`, eager PyTorch is the peer."""
    import torch

    torch.compiler.reset()
    tensors = [torch.rand(shape, device="cuda") * 0.9 + 0.1 for shape in [*case.shapes, (8192,)]]
    arrays, every = [nd.asarray(x, copy=True) for x in tensors], tuple(range(len(case.shapes)))
    ours = nd.value_and_grad(functools.partial(weighted, case, nd), every)
    derived = torch.func.grad_and_value(functools.partial(weighted, case, torch), every)

    def theirs(*inputs: Array) -> tuple[Array, ...]:
        """Ours can be written to, so a gradient that is a broadcast must be stored here too."""
        grads, value = derived(*inputs)
        return *[x.contiguous() if 0 in x.stride() else x for x in grads], value

    peer = theirs if is_quick else torch.compile(theirs, dynamic=False, fullgraph=True)
    name = "torch" if is_quick else "torch.compile"
    functions = {
        "ndarray": lambda: (lambda value, grads: (*grads, value))(*ours(*arrays)),
        name: lambda: peer(*tensors),
    }
    return contested(case.name, functions)


def workload_rows(is_quick: bool) -> Rows:
    return {case.name: functools.partial(_time_workload, case, is_quick) for case in CASES}


def _assigned(x: Array, key: Any, value: Any) -> Array:
    """JAX has no writes in place."""
    if hasattr(x, "at"):
        return x.at[key].set(value)
    x[key] = value
    return x


def plate(xp: Namespace, steps: int, t: Array) -> Array:
    """As in loops/programs.py, from a given start."""
    for _ in range(steps):
        old = t.copy()
        mean = 0.25 * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
        t = _assigned(t, np.s_[1:-1, 1:-1], mean)
        del mean
        t = _assigned(t, np.s_[:, 0], t[:, 1])
        t = _assigned(t, np.s_[:, -1], t[:, -2])
        t = _assigned(_assigned(t, 0, 1.0), -1, 0.0)
    return t


def ripples(xp: Namespace, steps: int, now: Array) -> Array:
    """As in loops/programs.py, from a given start."""
    before = now
    for _ in range(steps):
        p = xp.pad(now, 1, mode="edge")
        curve = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * now
        drift = xp.roll(now, 1, axis=0) - xp.roll(now, -1, axis=1)
        now, before = 1.99 * now - 0.99 * before + 0.1 * curve + 1e-4 * drift, now
    return now


def _time_loop(program: Callable[..., Array], size: int, steps: int, is_quick: bool) -> str:
    def energy(xp: Namespace, x: Array) -> Array:
        return (program(xp, steps, x.copy()) ** 2).sum()

    host = np.random.default_rng(0).random((size, size))
    x, gradient = nd.asarray(host), nd.grad(functools.partial(energy, nd))
    start = time.perf_counter()
    found = gradient(x).to_numpy()
    first = time.perf_counter() - start
    rise = (energy(nd, x * (1 + 1e-4)) - energy(nd, x * (1 - 1e-4))) / 2e-4
    require_close((found * host).sum(), rise, 1e-6, f"the gradient of {program.__name__}")
    forward, both = seconds(lambda: energy(nd, x)), seconds(lambda: gradient(x))
    counts = launches(lambda: energy(nd, x)), launches(lambda: gradient(x))
    with nd.cuda.Graph() as graph:
        captured = gradient(x)
    replayed = seconds(graph.launch)
    require_close(captured, found, 1e-12, "the captured gradient")
    row = (
        f"forward {forward * 1e3:.1f} ms; gradient {both * 1e3:.1f} ms "
        f"({both / forward:.1f}x), as a graph {replayed * 1e3:.1f} ms ({replayed / forward:.1f}x), "
        f"first {first:.2f} s; {counts[0]} and {counts[1]} launches"
    )
    if is_quick or not importlib.util.find_spec("jax"):
        return row
    import jax

    jax.config.update("jax_enable_x64", True)
    y, start = jax.numpy.asarray(host), time.perf_counter()
    peer = jax.jit(jax.grad(functools.partial(energy, jax.numpy)))
    theirs, first = np.asarray(peer(y)), time.perf_counter() - start
    require_close(found, theirs, 1e-9, "beside JAX's, the gradient")
    warm = seconds(lambda: peer(y).block_until_ready())
    return f"{row}; JAX {warm * 1e3:.1f} ms, first {first:.2f} s"


def loop_rows(is_quick: bool, size: int = 2048, steps: int = 100) -> Rows:
    return {
        each.__name__: functools.partial(_time_loop, each, size, steps, is_quick)
        for each in (plate, ripples)
    }
