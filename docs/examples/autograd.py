"""Any function of our arrays as a PyTorch operation, which PyTorch can differentiate."""

from collections.abc import Callable
from typing import Any

import torch

import ndarray as nd


class Bridge(torch.autograd.Function):
    """`Bridge.apply(f, *tensors)`. PyTorch may overwrite the tensors and the result afterwards."""

    @staticmethod
    def forward(ctx: Any, f: Callable[..., nd.NDArray], *tensors: torch.Tensor) -> torch.Tensor:
        with nd.fuse():
            out, ctx.pullback = nd.vjp(f, *(nd.from_dlpack(x.detach()) for x in tensors))
        return torch.from_dlpack(out)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        with nd.fuse():
            grads = ctx.pullback(nd.from_dlpack(grad))
        return None, *map(torch.from_dlpack, grads)


def ours(x: nd.NDArray, weight: nd.NDArray) -> nd.NDArray:
    x[1:] += x[:-1]
    return nd.nn.softmax(x * weight)


def theirs(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.softmax(torch.cat([x[:1], x[1:] + x[:-1]]) * weight, -1)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x = torch.randn(64, 768, device=device, requires_grad=True)
    weight = torch.randn(768, device=device, requires_grad=True)
    results = Bridge.apply(ours, x, weight).mul_(3), theirs(x, weight) * 3
    grad = torch.randn_like(x)
    torch.testing.assert_close(
        *((out, *torch.autograd.grad(out, (x, weight), grad)) for out in results),
        rtol=1e-4,
        atol=1e-4,
    )
    print("the result and both gradients agree with PyTorch")


if __name__ == "__main__":
    main()
