"""Softmax, the norms and cross entropy: at the edges of every tile, on hard rows, and fused."""

import numpy as np
import pytest
import scipy.special

import ndarray as nd
from ndarray import nn
from tests.checks import assert_same, counted
from tests.nn.formulas import DTYPES, assert_close, formula, noise, on_device, wide

EDGES = [1, 2, 8, 32, 256, 512, 1024, 4096, 8192, 16384, 32768, 65536]
WIDTHS = sorted({edge + step for edge in EDGES for step in (-1, 0, 1)} - {0} | {768, 4104, 8200})
SIMULATED = {
    (1, "float32"),
    (33, "bfloat16"),
    (768, "bfloat16"),
    (1025, "float64"),
    (4104, "bfloat16"),
}


def norm_gradients(x, weight, grad, centres):
    x = x - x.mean(-1, keepdims=True) * centres
    scale = ((x * x).mean(-1, keepdims=True) + 1e-3) ** -0.5
    y, g = x * scale, grad * weight
    inside = g - y * (g * y).mean(-1, keepdims=True) - centres * g.mean(-1, keepdims=True)
    return inside * scale, (grad * y).sum(0), grad.sum(0)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("width", "dtype"),
    [
        pytest.param(width, dtype, marks=[pytest.mark.gpu] * ((width, dtype) not in SIMULATED))
        for width in WIDTHS
        for dtype in DTYPES
        if dtype == "bfloat16" or width in (1, 33, 768, 1025, 4096, 8193)
    ],
)
def test_every_width(width, dtype):
    hosts = noise(35, width, scale=3), noise(35, width, seed=1), *noise(2, width, seed=2)
    (x, grad, w, b), (host, host_grad, host_w, host_b) = on_device(dtype, *hosts)
    for name in ("softmax", "log_softmax"):
        assert_close(getattr(nn, name)(x), formula(name, host), dtype)
    for name, count in ("layer_norm", 2), ("rms_norm", 1):
        out, backward = nn.vjp(getattr(nn, name), x, *(w, b)[:count], eps=1e-3)
        assert_close(out, formula(name, host, *(host_w, host_b)[:count], eps=1e-3), dtype)
        expected = norm_gradients(host, host_w, host_grad, name == "layer_norm")
        for found, right in zip(backward(grad), expected, strict=False):
            assert_close(found, right, dtype, floor=30 if width < 4 else None)
    labels = np.arange(35) * 977 % width
    loss, backward = nn.vjp(nn.cross_entropy, x, labels, reduction="sum", dtype="float64")
    assert abs(float(loss) - formula("cross_entropy", host, labels, reduction="sum")) < 1e-3
    slopes = scipy.special.softmax(host, -1)
    slopes[np.arange(35), labels] -= 1
    assert_close(backward()[0], slopes, dtype)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("width", [9, 3000])
def test_masked_huge_and_spoilt_rows(device, dtype, width):
    rows = noise(6, width)
    rows[0, :-2], rows[1], rows[2, 1], rows[3], rows[4, 0] = (
        -np.inf,
        -np.inf,
        np.nan,
        rows[3] + 3e4,
        1e30,
    )
    (x,), (host,) = on_device(dtype, rows)
    assert_close(nn.softmax(x), formula("softmax", host), dtype)
    labels = np.array([width - 1, -100, -100, 1, 0, 2])
    losses, backward = nn.vjp(nn.cross_entropy, x, labels, reduction="none")
    assert_close(losses, formula("cross_entropy", host, labels, reduction="none"), dtype)
    slopes = formula("softmax", host) - (labels[:, None] == np.arange(width))
    slopes[1:3] = 0  # an ignored row has no gradient, whatever it holds
    assert_close(backward(nd.ones(6, dtype))[0], slopes, dtype)
    assert nd.isnan(nn.cross_entropy(x[1:3], [0, 0], reduction="none")).all()


def test_a_mean_far_above_the_spread(device):
    (x,), (host,) = on_device("float32", noise(4, 512) + 1e4)
    assert_close(nn.layer_norm(x), formula("layer_norm", host), "float32", slack=200)


def test_all_targets_ignored(device):
    loss, backward = nn.vjp(nn.cross_entropy, nd.ones((3, 5)), [2, 2, 2], ignore_index=2)
    assert nd.isnan(loss) and not backward()[0].any()
    assert float(nn.cross_entropy(nd.ones((3, 5)), [-1] * 3, ignore_index=-1, reduction="sum")) == 0


@pytest.mark.parametrize("label", [5, -1, 1 << 40])
def test_a_label_or_an_index_out_of_range(device, label):
    for call in (nn.cross_entropy, lambda x, t: nn.embedding(t, x.T)):
        with pytest.raises(IndexError, match="out of bounds"):
            call(nd.ones((2, 5)), nd.asarray([0, label]))
            nd.synchronize()


def test_a_huge_vocabulary_stores_no_probabilities(backend):
    (x,), (host,) = on_device("bfloat16", noise(3, 256_000, scale=2))
    labels = np.array([0, 255_999, 1234])
    loss, backward = nn.vjp(nn.cross_entropy, x, labels, label_smoothing=0.1, dtype="float32")
    assert sum(kernel.nbytes for kernel in nd.explain().kernels) < 1.01 * x.nbytes
    assert_close(loss, formula("cross_entropy", host, labels, label_smoothing=0.1), "float32")
    slopes, _ = backward()
    assert sum(kernel.nbytes for kernel in nd.explain().kernels) < 2.01 * x.nbytes
    assert abs(wide(slopes).sum(1)).max() < 2e-3


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_narrow_floats_accumulate_in_float32(device, dtype, axis):
    count = 50_000 if dtype == "float16" else 100_000
    x = nd.ones((count, 2) if axis == 0 else (2, count), dtype)
    nd.eval(x)
    rounded = nd.asarray([count] * 2, "float64").astype(dtype).to_numpy()
    gram = (x.T @ x if axis == 0 else x @ x.T)[0]
    assert_same([x.sum(axis), x.cumsum(axis).max(axis), gram], [rounded] * 3)
    assert (x.mean(axis) == 1).all() and not x.var(axis).any()
    assert (nn.softmax(x, axis) == nd.asarray(1 / count).astype(dtype)).all()


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "layer_norm", "rms_norm", "gelu"])
def test_pending_work_fuses_in(name):
    (x, residual, w), _ = on_device("float32", noise(40, 64), noise(40, 64, seed=1), noise(64))
    with counted(launches=1):
        out = getattr(nn, name)((x + residual).astype("bfloat16"), *[w] * name.endswith("norm"))
        out = out * 2
    assert out.dtype == nd.bfloat16


def test_weight_gradients_repeat_and_take_one_pass():
    (x, grad, w), _ = on_device("float32", noise(500, 64), noise(500, 64, seed=1), noise(64))
    _, backward = nn.vjp(nn.layer_norm, x, w, w)
    with counted(launches=2):
        first = backward(grad)
    assert_same(backward(grad), [each.to_numpy() for each in first])


def test_empty_inputs(device):
    for shape in (0, 4), (3, 0):
        x, w = nd.ones(shape), nd.ones(shape[1])
        for name, more in ("softmax", []), ("log_softmax", []), ("layer_norm", [w, w]), ("linear", [nd.ones((shape[1],) * 2), w]):  # fmt: skip
            out, backward = nn.vjp(getattr(nn, name), x, *more)
            assert [each.shape for each in backward(out)] == [each.shape for each in (x, *more)]
            assert not any(each.any() for each in backward(out))
    assert nd.isnan(nn.cross_entropy(nd.ones((0, 4)), nd.zeros(0, int)))
