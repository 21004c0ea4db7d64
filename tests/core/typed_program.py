"""A user's program, which test_types.py runs and gives to mypy.

The errors that it must get are ignored by their codes, and mypy reports an ignore that is unused.
"""

import math
from typing import Any, assert_type

import numpy as np
import numpy.typing as npt

import ndarray as nd
from ndarray import NDArray, nn
from ndarray.scipy import ndimage, signal


def arrays() -> None:
    x = nd.arange(12, dtype=nd.float32).reshape(3, 4)
    host: npt.NDArray[np.float64] = np.ones(4)
    assert_type(x.shape, tuple[int, ...])
    assert_type(x.T @ x + 1, NDArray)
    assert_type(2 * x**2 - x / host + [1, 2, 3, 4] - np.float32(1), NDArray)
    assert_type(~((x > 1) & (x != 3)) | (x == 0), NDArray)
    assert_type(divmod(abs(-x), 2), tuple[NDArray, NDArray])
    assert_type(x[1:, None, ::2], NDArray)
    assert_type(x.sum(axis=(0, 1), dtype="float64", keepdims=True), NDArray)
    assert_type(x.mean(np.int64(0), where=x >= 0).clip(0, None).astype(int), NDArray)
    assert_type(x.reshape(x.shape[::-1]).transpose(1, 0).argsort(axis=None), NDArray)
    assert_type(x.astype(nd.bfloat16).view(np.uint16).flat[0], NDArray)
    assert_type(x.nonzero(), tuple[NDArray, ...])
    assert_type(x.flags.c_contiguous, bool)
    assert_type(x.to_numpy(), np.ndarray)
    assert_type(round(x.max()), int)
    x[x < 2] = 0
    x += host
    x.sort(axis=0)
    for row in x:
        assert_type(row, NDArray)
    if x.any() and math.isfinite(x.std()):
        print(f"{x.max():.2f}", [0, 1, 2, 3][x[0].argmax()], np.asarray(x), np.linalg.norm(x))


def functions() -> None:
    x = nd.linspace(0, 1, 4)
    assert_type(x, NDArray)
    assert_type(nd.exp(x), NDArray)
    assert_type(nd.add(x, 1, out=x, where=x > 0), NDArray)
    assert_type(nd.maximum.reduce(x), NDArray)
    assert_type(nd.modf(x), tuple[NDArray, NDArray])
    assert_type(nd.where(x > 1, x, 0), NDArray)
    assert_type(nd.where(x > 1), tuple[NDArray, ...])
    assert_type(nd.sum(nd.stack([x, nd.zeros(4)]), axis=0), NDArray)
    assert_type(nd.unique(x), NDArray)
    values, counts = nd.unique(x, return_counts=True)
    assert_type(nd.average(values, weights=counts), NDArray)
    assert_type(nd.linalg.solve(nd.eye(4), x), NDArray)
    assert_type(nd.linalg.svd(nd.atleast_2d(x)).S, NDArray)
    assert_type(nd.fft.irfft(nd.fft.rfft(x), n=4), NDArray)
    assert_type(nd.special.erf(x), NDArray)
    assert_type(ndimage.gaussian_filter(x, sigma=1), NDArray)
    assert_type(nd.scipy.linalg.expm(nd.eye(2)), NDArray)
    signal.sosfilt(signal.butter(2, 0.1, output="sos"), x)  # the design is SciPy's own


def draws() -> None:
    rng = nd.random.default_rng(0)
    assert_type(rng.normal(size=(2, 3)), NDArray)
    assert_type(rng.uniform(0, 1, 5), NDArray)
    assert_type(rng.integers(9, size=4), NDArray)
    assert_type(nd.random.randn(2, 3), NDArray)
    share: float = rng.random() + nd.random.rand()
    count: int = rng.integers(9)
    print(share, count)


def loss(params: dict[str, NDArray], x: NDArray) -> NDArray:
    return nn.cross_entropy(nn.linear(x, params["w"], activation="relu"), [0, 1])


@nd.checkpoint
def energy(x: NDArray, power: int = 2) -> NDArray:
    return (x**power).sum()


def training() -> None:
    x, params = nd.ones((2, 3)), {"w": nd.ones((3, 2))}
    optimizer = nd.optim.AdamW(params, lr=0.1)
    with nd.configure(tf32=False), nd.Device("cpu"):
        value, grads = nd.value_and_grad(loss)(params, x)
    optimizer.step(grads)
    assert_type(value, NDArray)
    assert_type(nd.grad(energy)(x, power=3), NDArray)
    assert_type(nd.grad(energy)(2.0), NDArray)
    assert_type(nd.grad(loss)(params, x), Any)
    assert_type(nd.grad(nd.sin)(1.0), NDArray)
    assert_type(nd.vjp(energy, x)[0], NDArray)
    assert_type(nd.custom_vjp(energy)(x), NDArray)
    assert_type(nd.stop_gradient(params), dict[str, NDArray])


def mistakes(x: NDArray) -> None:
    """Never called."""
    x.summ()  # type: ignore[attr-defined]
    x.sum(axes=0)  # type: ignore[call-arg]
    x.mean(axis=0.5)  # type: ignore[arg-type]
    x.reshape(2.0, 3)  # type: ignore[arg-type]
    x.astype()  # type: ignore[call-arg]
    x.sum(out=np.ones(1))  # type: ignore[arg-type]
    print(x + "1")  # type: ignore[arg-type]
    nd.exp(x, output=x)  # type: ignore[call-overload]
    nd.zeros(3, devise="cpu")  # type: ignore[call-arg]
    nd.random.normal(sigma=2)  # type: ignore[call-overload]
    nn.dropout(x, 0.5)  # type: ignore[call-arg]
    nd.configure(fusoin=False)  # type: ignore[call-arg]
    nd.grad(energy)(x, power="2")  # type: ignore[call-overload]
    total: float = x.sum()  # type: ignore[assignment]
    print(total)
