"""Dropout, initialisation, the rules of `vjp`, and bad input."""

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from tests.checks import assert_same, counted


def test_dropout(device):
    x, rng = nd.full((100, 200), 3.0, "float32"), nd.random.default_rng(0)
    with counted(launches=int(device != "cpu")):
        out, backward = nn.vjp(nn.dropout, x, 0.25, rng=rng)
    assert set(nd.unique(out).tolist()) == {0, 4} and abs(float((out == 0).mean()) - 0.25) < 0.015
    assert not nd.array_equal(nn.dropout(x, 0.25, rng=rng), out)
    assert_same(backward(x), (out.to_numpy(), None))
    assert nd.array_equal(nn.dropout(x, 0.25, rng=nd.random.default_rng(0)), out)
    assert nd.array_equal(nn.dropout(x, 0, rng=rng), x) and not nn.dropout(x / 0, 1, rng=rng).any()


def test_kaiming_uniform(device):
    w = nn.kaiming_uniform((3, 200, 50), rng=nd.random.default_rng(0), dtype="float64")
    assert w.device == device and 0.099 < float(abs(w).max()) <= 0.1
    assert abs(float(w.var()) * 600 - 2) < 0.05 and abs(float(w.mean())) < 2e-3
    assert nn.kaiming_uniform((2, 2), rng=np.random.default_rng(0), device="cpu").device == "cpu"


def test_an_embedding_sums_repeated_rows_in_float32(device):
    _, backward = nn.vjp(nn.embedding, nd.zeros(3000, "uint8"), nd.zeros((2, 4), "bfloat16"))
    assert backward(nd.ones((3000, 4), "bfloat16"))[1].astype(float).tolist() == [
        [3008] * 4,
        [0] * 4,
    ]


@pytest.mark.parametrize(
    "write",
    ["x += 1", "x[0] = 2", "x[[1]] = 0", "w.T[...] = 0", "x.sort()", "nd.gemm(x, x, out=w)", "nd.optim.SGD([w]).step([x])", "nd.optim.clip_grad_norm([w], 1)"],
)  # fmt: skip
def test_backward_refuses_a_saved_array_that_was_written(device, write):
    x, w, b = nd.ones((4, 4)), nd.ones((4, 4)), nd.ones(4)
    out, backward = nn.vjp(nn.linear, x, w, b)
    b += 1
    out *= 2
    assert len(backward(out)) == 3
    exec(write, {"nd": nd, "x": x, "w": w})
    with pytest.raises(
        RuntimeError, match=r"linear needs an array of shape \(4, 4\) that has been written"
    ):
        backward(out)


def test_one_gradient_for_each_positional_argument(device):
    x = nd.ones((2, 3))
    assert [g is None for g in nn.vjp(nn.softmax, x, 0)[1](x)] == [False, True]
    assert [g is None for g in nn.vjp(nn.layer_norm, x, None, x[0])[1](x)] == [False, True, False]
    assert len(nn.vjp(nn.rms_norm, x, weight=x[0])[1](x)) == 1
    assert nn.vjp(nn.mse_loss, x, nd.ones((2, 3), int))[1](2)[1] is None
    assert nd.array_equal(nn.linear(x, -x.T, activation=nn.relu), nd.zeros((2, 2)))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("nn.gelu(i)", TypeError, "float32"),
        ("nn.softmax(x + 1j)", TypeError, "complex"),
        ("nn.gelu(x, approximate='fast')", ValueError, "tanh"),
        ("nn.softmax(x, 2)", ValueError, "axis"),
        ("nn.swiglu(x)", ValueError, "halves"),
        ("nn.swiglu(x, x.T)", ValueError, "one shape"),
        ("nn.layer_norm(x, x[:, 0])", ValueError, "weight must have the shape"),
        ("nn.rms_norm(x, eps=-1)", ValueError, "eps"),
        ("nn.linear(x, x)", ValueError, "in, out"),
        ("nn.linear(x, x.T, x[0])", ValueError, "bias"),
        ("nn.linear(x, x.T, activation=abs)", ValueError, "activation"),
        ("nn.embedding(x, x)", TypeError, "integers"),
        ("nn.cross_entropy(x, x[0])", TypeError, "integers"),
        ("nn.cross_entropy(x.T, i)", ValueError, "a target for"),
        ("nn.cross_entropy(x, i, label_smoothing=2)", ValueError, "label_smoothing"),
        ("nn.mse_loss(x[:, :1], x[:, 0])", ValueError, "the target"),
        ("nn.l1_loss(x, x, reduction='batchmean')", ValueError, "reduction"),
        ("nn.dropout(x, 1.5, rng=nd.random.default_rng())", ValueError, "from 0 to 1"),
        ("nn.dropout(x, 0.5, rng=0)", TypeError, "generator"),
        ("nn.kaiming_uniform(3, rng=nd.random.default_rng())", ValueError, "axes"),
        ("nn.vjp(nd.sin, x)", ValueError, "sin has no backward pass"),
        ("nn.vjp(nn.relu, x)[1](x.T)", ValueError, "result's shape"),
        ("nn.vjp(nn.relu, x)[1]()", ValueError, "result's shape"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        eval(call, {"nd": nd, "nn": nn, "x": nd.ones((2, 3)), "i": nd.zeros(2, int)})
