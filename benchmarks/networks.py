"""Products with epilogues and the neural-network kernels, beside PyTorch, which they need.

A contest gives functions of no arguments, by name. The first is ours, and every other must agree
with it.
"""

import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import ndarray as nd
from benchmarks.measure import BATCH_SECONDS, BATCHES
from ndarray import nn

BOUNDS = {2: 1e-2, 4: 1e-3, 8: 1e-9}  # on the relative 2-norm, by the bytes of an element
ROWS = 32768, 4096
MATRICES = [(8192, 8192, 8192), (16384, 768, 3072), (16384, 1024, 4096), (64, 1024, 1024)]
Functions = dict[str, Callable[[], Any]]


class Contest(NamedTuple):
    name: str
    functions: Callable[[], Functions]
    floor_bytes: int = 0


def _torch() -> Any:
    import torch

    return torch


def _inputs(dtype: str, *shapes: tuple[int, ...]) -> tuple[list[Any], list[Any]]:
    """The same random arrays for us and for PyTorch, in separate memory."""
    torch = _torch()
    tensors = [torch.randn(each, dtype=getattr(torch, dtype), device="cuda") for each in shapes]
    return [nd.asarray(x, copy=True) for x in tensors], tensors


def _plain(m: int, k: int, n: int) -> Functions:
    (a, w), (ta, tw) = _inputs("bfloat16", (m, k), (k, n))
    return {"ndarray": lambda: a @ w, "torch": lambda: ta @ tw}


def _layer(m: int, k: int, n: int) -> Functions:
    torch, ((a, w, b), (ta, tw, tb)) = _torch(), _inputs("bfloat16", (m, k), (k, n), (n,))
    return {
        "as written": lambda: nn.gelu(a @ w + b, approximate="tanh"),
        "nd.gemm": lambda: nd.gemm(a, w, bias=b, epilogue="gelu_bias"),
        "torch": lambda: torch.nn.functional.gelu(ta @ tw + tb, approximate="tanh"),
        "torch by hand": lambda: torch._addmm_activation(tb, ta, tw, use_gelu=True),
    }


def _epilogue(dtype: str, name: str) -> Functions:
    """The library's epilogue, against a plain product and one fused kernel."""
    m, k, n = 16384 // (1 if dtype.endswith("16") else 4), 768, 3072
    (a, w, b, c), _ = _inputs(dtype, (m, k), (k, n), (n,), (m, n))
    w, sums, slope = w / k**0.5, nd.empty(n, dtype), nn.vjp(nn.gelu, c, approximate="tanh")[1]
    options, steps = {
        "default": ({"c": c, "alpha": 2, "beta": 3}, lambda p: 2 * p + 3 * c),
        "bias": ({"bias": b}, lambda p: p + b),
        "relu_bias": ({"bias": b}, lambda p: nn.relu(p + b)),
        "gelu_bias": ({"bias": b}, lambda p: nn.gelu(p + b, approximate="tanh")),
        "gelu_aux": ({"aux": c.copy()}, lambda p: nn.gelu(p, approximate="tanh")),
        "dgelu": ({"aux": c}, lambda p: slope(p)[0]),
        "bgradb": ({"bias_grad": sums}, lambda p: (p, c.sum(0))),
    }[name]
    if name == "bgradb":  # as for a weight's gradient
        a, w = a.T, c

    def apart() -> Any:
        product = a @ w
        nd.eval(result := steps(product))  # while the product has a name, nothing is folded
        return result

    return {"epilogue": lambda: nd.gemm(a, w, epilogue=name, **options), "apart": apart}


def _rows(name: str, parameters: int, backward: bool) -> Functions:
    torch = _torch()
    (grad, *ours), (their_grad, *theirs) = _inputs("bfloat16", ROWS, ROWS, *[ROWS[1:]] * parameters)
    function, peer = getattr(nn, name), getattr(torch.nn.functional, name)
    arguments = theirs[0], ROWS[1:] if parameters else -1, *theirs[1:]
    if not backward:
        return {"ndarray": lambda: function(*ours), "torch": lambda: peer(*arguments)}
    leaves = [x.requires_grad_() for x in theirs]
    (_, back), out = nn.vjp(function, *ours), peer(*arguments)
    return {
        "ndarray": lambda: back(grad),
        "torch": lambda: torch.autograd.grad(out, leaves, their_grad, retain_graph=True),
    }


def _cross_entropy(rows: int, classes: int) -> Functions:
    torch, ((x,), (logits,)) = _torch(), _inputs("bfloat16", (rows, classes))
    targets = torch.randint(classes, (rows,), device="cuda")
    labels, _ = nd.asarray(targets, copy=True), logits.requires_grad_()

    def ours() -> Any:
        loss, backward = nn.vjp(nn.cross_entropy, x, labels)
        return backward()[0], loss

    def theirs() -> Any:
        loss = torch.nn.functional.cross_entropy(logits, targets)
        return *torch.autograd.grad(loss, logits), loss

    return {"ndarray": ours, "torch": theirs}


def _embedding_backward() -> Functions:
    torch, ((table, grad), (weight, theirs)) = (
        _torch(),
        _inputs("bfloat16", (50304, 768), (16384, 768)),
    )
    tokens = torch.randint(50304, (16384,), device="cuda")
    _, backward = nn.vjp(nn.embedding, nd.asarray(tokens, copy=True), table)
    out = torch.nn.functional.embedding(tokens, weight.requires_grad_())
    return {
        "ndarray": lambda: backward(grad)[1],
        "torch": lambda: torch.autograd.grad(out, weight, theirs, retain_graph=True),
    }


def _optimizer(clips: bool) -> Functions:
    torch, shapes = _torch(), [(1 << 20,)] * 124
    (params, tensors), (grads, their_grads) = (_inputs("float32", *shapes) for _ in range(2))
    for tensor, grad in zip(tensors, their_grads, strict=True):
        tensor.grad = grad
    if clips:
        return {
            "ndarray": lambda: nd.optim.clip_grad_norm(grads, 1.0),
            "torch": lambda: torch.nn.utils.clip_grad_norm_(tensors, 1.0),
        }
    ours, theirs = nd.optim.AdamW(params), torch.optim.AdamW(tensors, fused=True)
    return {
        "ndarray": lambda: _after(ours.step(grads), params),
        "torch": lambda: _after(theirs.step(), tensors),
    }


def _after(_: object, arrays: list[Any]) -> Any:
    return arrays[-1]


def _contest(name: str, function: Any, *arguments: Any, floor_bytes: int = 0) -> Contest:
    return Contest(name, functools.partial(function, *arguments), floor_bytes)


SWEEP = 2 * math.prod(ROWS)
CONTESTS = {
    "layers": [
        _contest(f"{name} {'x'.join(map(str, sizes))}", function, *sizes)
        for sizes in MATRICES
        for name, function in (("a @ w", _plain), ("gelu(a @ w + b)", _layer))
    ],
    "epilogues": [
        _contest(f"{name} {dtype}", _epilogue, dtype, name)
        for dtype in ("bfloat16", "float16", "float32", "float64")
        for name in ("default", "bias", "relu_bias", "gelu_bias", "gelu_aux", "dgelu", "bgradb")
    ],
    "networks": [
        *(
            _contest(
                name + " backward" * back, _rows, name, n, back, floor_bytes=(2 + back) * SWEEP
            )
            for name, n in (("softmax", 0), ("log_softmax", 0), ("layer_norm", 2), ("rms_norm", 1))
            for back in (False, True)
        ),
        _contest(
            "cross_entropy, both ways", _cross_entropy, 8192, 50304, floor_bytes=4 * 8192 * 50304
        ),
        _contest(
            "cross_entropy, 256,000", _cross_entropy, 2048, 256000, floor_bytes=4 * 2048 * 256000
        ),
        _contest("embedding backward", _embedding_backward),
        _contest("AdamW", _optimizer, False, floor_bytes=124 * 28 << 20),
        _contest("clip_grad_norm", _optimizer, True),
    ],
}


def _evaluated(function: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        if not isinstance(result := function(), np.ndarray):
            nd.eval(result)
        return result

    return run


def _seconds(function: Callable[[], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function()
    nd.synchronize()  # PyTorch is on the same stream
    return (time.perf_counter() - start) / calls


def _copies(results: Any) -> Iterator[Any]:
    """As tensors. Our arrays are copied first, since shared memory would no longer fuse."""
    for x in results if isinstance(results, tuple) else (results,):
        yield x.detach() if _torch().is_tensor(x) else _torch().from_dlpack(x.copy())


def measure(contest: Contest) -> dict[str, float]:
    """The seconds of each function, as benchmarks/measure.py takes them."""
    functions = {
        name: function if "torch" in name or "cupy" in name else _evaluated(function)
        for name, function in contest.functions().items()
    }
    ours, *others = (list(_copies(function())) for function in functions.values())
    for theirs in others:
        for x, y in zip(ours, theirs, strict=False):
            error = float((x.double() - y.double()).norm() / y.double().norm())
            if not error <= BOUNDS[x.element_size()]:
                raise AssertionError(f"the results of {contest.name} differ by {error:.2g}")
    del ours, others
    for function in functions.values():  # a second call can need other kernels than the first
        _seconds(function, 1)
    calls = {name: math.ceil(BATCH_SECONDS / _seconds(f, 3)) for name, f in functions.items()}
    rounds = [
        {name: _seconds(f, calls[name]) for name, f in functions.items()} for _ in range(BATCHES)
    ]
    _torch().cuda.empty_cache()
    return {name: statistics.median(each[name] for each in rounds) for name in functions}


def report(contest: Contest, bandwidth: float) -> str:
    seconds = measure(contest)
    floor = contest.floor_bytes / bandwidth / next(iter(seconds.values()))
    times = "".join(f"{name:>15} {each * 1e6:7.1f}" for name, each in seconds.items())
    return f"{contest.name:34}{f'{floor:.0%}' if floor else '':>5}{times}"
