"""Values against float64 formulas, and gradients against finite differences and PyTorch."""

import numpy as np
import pytest

import ndarray as nd
from tests.nn.formulas import (
    CASES,
    DTYPES,
    IDS,
    assert_close,
    differences,
    formula,
    noise,
    on_device,
    wide,
)

MARKS = {"float16": pytest.mark.gpu, "float32": pytest.mark.gpu, "float64": pytest.mark.exhaustive}
PLACES = [
    pytest.param(device, dtype, marks=() if device == "cpu" else MARKS.get(dtype, ()))
    for device in ("cuda:0", "cpu")
    for dtype in DTYPES
]


def strided(x):
    """The same values, backwards along the last axis and with gaps."""
    return nd.repeat(x[..., ::-1], 2, -1)[..., ::-2] if x.ndim else x


@pytest.mark.parametrize(("name", "hosts", "options"), CASES, ids=IDS)
@pytest.mark.parametrize(("device", "dtype"), PLACES, indirect=["device"])
def test_values_and_gradients(device, dtype, name, hosts, options):
    arrays, hosts = on_device(dtype, *hosts)
    expected, function = formula(name, *hosts, **options), getattr(nd.nn, name)
    # A product is rounded before what follows it, and softmax's backward pass reads its result.
    is_twice = dtype.endswith("16") and name in ("linear", "softmax")
    floor = {"slack": 2, "floor": abs(expected).max()} if is_twice else {}
    assert_close(function(*arrays, **options), expected, dtype, **floor)
    out, backward = nd.nn.vjp(function, *map(strided, arrays), **options)
    assert_close(out, expected, dtype, **floor)
    (grad,), (host_grad,) = on_device(dtype, noise(*out.shape, seed=9))
    slopes = differences(name, hosts, host_grad, **options)
    for found, right in zip(backward(strided(grad)), slopes, strict=True):
        if right is None:
            assert found is None
        else:  # the differences themselves are good to about 1e-10
            floor = {"slack": 2, "floor": abs(right).max()} if is_twice else {}
            assert_close(
                found, right, dtype, **floor or {"slack": 1e4 if dtype == "float64" else 1}
            )


@pytest.mark.parametrize(("device", "dtype"), PLACES, indirect=["device"])
def test_activations_in_the_tails(device, dtype):
    points = np.hstack([np.linspace(-12, 12, 97), [-1e4, -80, -1e-4, 1e-4, 80, 1e4, np.nan]])
    (x,), (host,) = on_device(dtype, points)
    for name, _, options in CASES[:12]:
        if name != "swiglu":
            out, backward = nd.nn.vjp(getattr(nd.nn, name), x, **options)
            # An exponent of 80 has seven bits fewer than its input.
            slack = 8 if x.itemsize > 2 else 1
            assert_close(out, formula(name, host, **options), dtype, slack, floor=0)
            assert np.isfinite(wide(backward(nd.ones_like(x))[0])[:-1]).all(), name


def in_pytorch(name, *tensors, **options):
    import torch

    functional, (x, *rest) = torch.nn.functional, tensors
    if "axis" in options:
        return getattr(functional, name)(x, options["axis"])
    if name.endswith("norm"):
        return getattr(functional, name)(x, x.shape[-1:], *rest, **options)
    if name == "cross_entropy":
        return functional.cross_entropy(x.movedim(-1, min(x.ndim - 1, 1)), *rest, **options)
    if name == "swiglu":
        gate, value = tensors if rest else x.chunk(2, -1)
        return functional.silu(gate) * value
    if name == "linear":
        y, activation = functional.linear(x, rest[0].T, *rest[1:]), options.get("activation")
        if activation == "gelu_tanh":
            return functional.gelu(y, approximate="tanh")
        return getattr(functional, activation)(y) if activation else y
    if "pos_weight" in options:
        options["pos_weight"] = x.new_tensor(options["pos_weight"])
    return getattr(functional, name)(*tensors, **options)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:reduction")
def test_against_pytorch():
    torch = pytest.importorskip("torch")
    for name, hosts, options in CASES:
        arrays, _ = on_device("float64", *hosts)
        tensors = [torch.tensor(x, device="cuda", requires_grad=x.dtype.kind == "f") for x in hosts]
        theirs, grad = in_pytorch(name, *tensors, **options), None
        out, backward = nd.nn.vjp(getattr(nd.nn, name), *arrays, **options)
        theirs.backward(grad := torch.randn_like(theirs))
        pairs = zip((out, *backward(grad)), (theirs, *(x.grad for x in tensors)), strict=True)
        for found, expected in pairs:
            if expected is not None:
                assert_close(found, expected.detach().cpu().numpy(), "float64", 10)
