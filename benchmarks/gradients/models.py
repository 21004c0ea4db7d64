"""Training steps: GPT-2 beside its hand-written backward pass, and ResNet-18 beside PyTorch."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import ndarray as nd
from benchmarks import networks
from benchmarks.cases import Array
from benchmarks.gradients.by_hand import ByHand
from benchmarks.gradients.timing import Rows, contested, launches, require_close, seconds
from docs.examples.gpt2.model import Config, random_weights
from docs.examples.gpt2.training import Trainer
from ndarray import nn


def _time_gpt2_step(config: Config, batch: int, is_derived: bool) -> tuple[str, list[float]]:
    """Its figures, and its first losses."""
    rng = nd.random.default_rng(0)
    trainer = Trainer(config, random_weights(config, rng))
    if not is_derived:
        trainer.model.__class__ = ByHand
    windows = rng.integers(config.vocab_size, size=(batch, config.n_positions + 1))
    losses = [float(trainer.step(windows, 1e-4)[0]) for _ in range(3)]
    step = seconds(lambda: [trainer.step(windows, 1e-4) for _ in range(5)]) / 5
    count, peak = launches(lambda: trainer.step(windows, 1e-4)), nd.cuda.memory.stats().peak
    return f"{step * 1e3:.2f} ms, {count} launches, peak {peak / 2**20:,.0f} MiB", losses


def time_gpt2(config: Config, batch: int) -> str:
    """The peak is that of the process so far, so the second is never below the first."""
    (by_hand, expected), (derived, losses) = (
        _time_gpt2_step(config, batch, x) for x in (False, True)
    )
    require_close(losses, expected, 3e-3, "the loss")
    return f"by hand {by_hand}; value_and_grad {derived}"


def gpt2_rows(_: bool) -> Rows:
    return {"GPT-2 124M": functools.partial(time_gpt2, Config(), 16)}


def _resnet(f: Any, params: list[Any], x: Array, norm: Callable[..., Array]) -> Array:
    """ResNet-18's logits. `f` is `nn` or PyTorch's `functional`."""
    remaining = iter(params)

    def layer(x: Array, stride: int) -> Array:
        weight, scale, shift = itertools.islice(remaining, 3)
        return norm(f.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2), scale, shift)

    x = f.max_pool2d(f.relu(layer(x, 2)), 3, stride=2, padding=1)
    for stride in 1, 1, 2, 1, 2, 1, 2, 1:
        x = f.relu(layer(f.relu(layer(x, stride)), 1) + (x if stride == 1 else layer(x, stride)))
    return x.mean((2, 3)) @ next(remaining)


def _resnet_params(rng: nd.random.Generator) -> list[nd.NDArray]:
    """In bfloat16 with channels last, but for the norms."""
    layers, widths = [(7, 3, 64)], [64, 64, 64, 128, 128, 256, 256, 512, 512]
    for before, after in itertools.pairwise(widths):
        layers += [(3, before, after), (3, after, after), *[(1, before, after)] * (before != after)]
    params = []
    for side, before, after in layers:
        weight = nn.kaiming_uniform((side, side, before, after), rng=rng, dtype="bfloat16")
        weight = weight.transpose(3, 0, 1, 2).copy().transpose(0, 3, 1, 2)
        params += weight, nd.ones(after, "float32"), nd.zeros(after, "float32")
    return [*params, nn.kaiming_uniform((512, 1000), rng=rng, dtype="bfloat16")]


def resnet_steps(batch: int, side: int, device: str = "cuda") -> networks.Functions:
    """A step of SGD on the same weights and images, for us and for eager PyTorch."""
    import torch
    from torch.nn import functional

    rng = nd.random.default_rng(0)
    params, labels = _resnet_params(rng), rng.integers(1000, size=batch)
    images = rng.random((batch, side, side, 3), "float32").astype("bfloat16").transpose(0, 3, 1, 2)
    *tensors, their_images, their_labels = (
        torch.from_dlpack(x.copy("K")).to(device) for x in (*params, images, labels)
    )
    optimizer = nd.optim.SGD(params, 1e-3, momentum=0.9)
    peer = torch.optim.SGD([x.requires_grad_() for x in tensors], 1e-3, momentum=0.9)

    def loss(f: Any, params: list[Any], images: Array, labels: Array) -> Array:
        def norm(x: Array, scale: Array, shift: Array) -> Array:
            return f.batch_norm(x, None, None, scale, shift, training=True)

        return f.cross_entropy(_resnet(f, params, images, norm), labels)

    def ours() -> nd.NDArray:
        value, grads = nd.value_and_grad(loss, 1)(nn, params, images, labels)
        optimizer.step(grads)
        return value

    def theirs() -> Array:
        peer.zero_grad()
        (value := loss(functional, tensors, their_images, their_labels)).backward()
        peer.step()
        return value

    return {"ndarray": ours, "torch": theirs}


def resnet_rows(_: bool) -> Rows:
    return {"ResNet-18": lambda: contested("ResNet-18", resnet_steps(256, 224))}
