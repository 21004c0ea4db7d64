"""Attention and decoding in bfloat16, beside PyTorch's flash and cuDNN back ends.

A row gives each contender's microseconds and, where arithmetic binds, its TFLOP/s. Forward counts
4 x batch x heads x length^2 x dim operations, half when causal; backward 2.5 times that. A variant
counts the scores that its queries see, and gives its time for each over that of plain attention.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import ndarray as nd
from benchmarks.networks import Contest, Functions, measure
from ndarray import nn

PEERS = {"torch flash": "FLASH_ATTENTION", "torch cuDNN": "CUDNN_ATTENTION"}
# Batch, heads, length and dim. The last is a layer of GPT-2's training step.
TRAINING = [
    (batch, 2048 // dim, 16384 // batch, dim) for batch in (4, 16) for dim in (64, 128, 256)
]
TRAINING += [(16, 12, 1024, 64)]
# Batch, heads, key heads, keys and dim.
DECODING = [
    (1, 32, 32, 32768, 128),
    (1, 32, 8, 131072, 128),
    (32, 32, 8, 8192, 128),
    (8, 16, 1, 131072, 64),
    (64, 12, 12, 4096, 64),
]
PAGE_SIZES = 16, 256
# For the first two shapes of TRAINING, causal. Packed sequences have as many tokens as those.
VARIANTS: dict[str, dict[str, Any]] = {
    "window 1024": {"window": (1023, 0)},
    "window 2048": {"window": (2047, 0)},
    "softcap": {"softcap": 50.0},
    "dropout": {"dropout": 0.1},
    "packed 4096": {"lengths": [4096] * 4},
    "packed mixed": {"lengths": [3001, 5000, 0, 777, 6000, 1500, 106]},
}


class Row(NamedTuple):
    contest: Contest
    operations: float = 0
    plain: "Row | None" = None  # what a variant is held against


def _inputs(*shapes: tuple[int, ...]) -> tuple[list[Any], list[Any]]:
    import torch

    tensors = [torch.randn(each, dtype=torch.bfloat16, device="cuda") for each in shapes]
    return [nd.asarray(x, copy=True) for x in tensors], tensors


def _peers(tensors: list[Any], grad: Any = None, **options: bool) -> Functions:
    """Those back ends that take these inputs: their forward pass, or with `grad` their backward."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def forward(backend: str) -> Any:
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return torch.nn.functional.scaled_dot_product_attention(*tensors, **options)

    found: Functions = {}
    for name, backend in PEERS.items():
        try:
            out = forward(backend)
        except RuntimeError as error:
            print(f"  {name} is left out: {str(error).splitlines()[0][:90]}")
            continue
        found[name] = (
            functools.partial(forward, backend)
            if grad is None
            else functools.partial(torch.autograd.grad, out, tensors, grad, retain_graph=True)
        )
    return found


def _training(shape: tuple[int, ...], causal: bool, backward: bool) -> Functions:
    (grad, *ours), (their_grad, *theirs) = _inputs(*[shape] * 4)
    if not backward:
        peers = _peers(theirs, is_causal=causal)
        return {"ndarray": lambda: nn.attention(*ours, causal=causal), **peers}
    _, back = nn.vjp(nn.attention, *ours, causal=causal)
    peers = _peers([x.requires_grad_() for x in theirs], their_grad, is_causal=causal)
    return {"ndarray": lambda: back(grad), **peers}


def _decoding(batch: int, heads: int, key_heads: int, keys: int, dim: int) -> Functions:
    ours, theirs = _inputs((batch, heads, 1, dim), *[(batch, key_heads, keys, dim)] * 2)
    lengths = nd.full(batch, keys, "int32")
    peers = _peers(theirs, enable_gqa=heads != key_heads)
    return {"ndarray": lambda: nn.attention(*ours, key_lengths=lengths), **peers}


def _variant(
    shape: tuple[int, ...], backward: bool, lengths: list[int] | None = None, **options: Any
) -> Functions:
    batch, heads, length, dim = shape
    grad, *arrays = _inputs(*[(batch * length, heads, dim) if lengths else shape] * 4)[0]
    arrays += [nd.asarray([0, *itertools.accumulate(lengths)], "int32")] * 2 if lengths else []
    function = nn.attention_packed if lengths else nn.attention
    options |= {"causal": True, "rng": nd.random.default_rng(0)}
    if not backward:
        return {"ndarray": lambda: function(*arrays, **options)}
    _, back = nn.vjp(function, *arrays, **options)
    return {"ndarray": lambda: back(grad)[:3]}


def _paged(size: int, batch: int, heads: int, key_heads: int, keys: int, dim: int) -> Functions:
    """Its pages lie in a random order. The same keys in one piece must give the same result."""
    (q, *whole), _ = _inputs((batch, heads, 1, dim), *[(batch, key_heads, keys, dim)] * 2)
    order = nd.random.default_rng(0).permutation(batch * keys // size)
    pages = [
        x.swapaxes(1, 2).reshape(-1, size, key_heads, dim)[order].swapaxes(1, 2).copy()
        for x in whole
    ]
    table, lengths = order.argsort().astype("int32").reshape(batch, -1), nd.full(batch, keys)
    return {
        "ndarray": lambda: nn.attention_paged(q, *pages, table, lengths),
        "unpaged": lambda: nn.attention(q, *whole, key_lengths=lengths),
    }


def _training_row(shape: tuple[int, int, int, int], causal: bool, backward: bool) -> Row:
    batch, heads, length, dim = shape
    name = "x".join(map(str, shape)) + " causal" * causal + " backward" * backward
    operations = (2 if causal else 4) * batch * heads * length**2 * dim * (2.5 if backward else 1)
    return Row(Contest(name, functools.partial(_training, shape, causal, backward)), operations)


def _variant_row(shape: tuple[int, int, int, int], backward: bool, name: str = "") -> Row:
    """Without a name, the plain one."""
    (batch, heads, length, dim), options = shape, VARIANTS.get(name, {})
    width = options.get("window", [math.inf])[0] + 1
    lengths = options.get("lengths", [length] * batch)
    scores = sum(min(seen, width) for n in lengths for seen in range(1, n + 1))
    functions = functools.partial(_variant, shape, backward, **options)
    contest = Contest(f"dim {dim} {name}" + " backward" * backward, functions)
    plain = _variant_row(shape, backward) if name else None
    return Row(contest, 4 * heads * scores * dim * (2.5 if backward else 1), plain)


def _decoding_row(*sizes: int, page: int = 0) -> Row:
    batch, heads, key_heads, keys, dim = sizes
    functions = functools.partial(*((_paged, page) if page else (_decoding,)), *sizes)
    name = f"{batch}x{heads}/{key_heads} heads, {keys}x{dim}" + f" by {page}" * bool(page)
    return Row(Contest(name, functions, floor_bytes=4 * batch * key_heads * keys * dim))


ROWS = {
    "attention": [
        _training_row(shape, causal, backward)
        for backward in (False, True)
        for shape in TRAINING
        for causal in (False, True)
    ],
    "decoding": [_decoding_row(*sizes) for sizes in DECODING],
    "variants": [
        _variant_row(shape, backward, name)
        for backward in (False, True)
        for shape in TRAINING[:2]
        for name in VARIANTS
    ],
    "paged": [_decoding_row(*sizes, page=page) for page in PAGE_SIZES for sizes in DECODING],
}


def report(row: Row, bandwidth: float) -> str:
    contest, seconds = row.contest, measure(row.contest)
    floor = contest.floor_bytes / bandwidth / seconds["ndarray"]
    text = f"{contest.name:34}{f'{floor:.0%}' if floor else '':>5}"
    for name, each in seconds.items():
        text += f"{name:>13} {each * 1e6:7.1f}"
        text += f" {row.operations / each / 1e12:3.0f} TFLOP/s" if row.operations else ""
        text += f" ({each / seconds['ndarray']:4.2f}x)" if name in PEERS else ""
    if row.plain:
        plain = measure(row.plain.contest)["ndarray"]
        ratio = seconds["ndarray"] / row.operations / (plain / row.plain.operations)
        text += f"{'plain':>13} {plain * 1e6:7.1f}; {ratio:4.2f} times as long a score"
    return text
