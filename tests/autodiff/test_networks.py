"""`nn` under `grad`, which must use the same backward passes as `nn.vjp`."""

import pytest

import ndarray as nd
from ndarray import nn
from tests.autodiff.differences import assert_gradients, normal, swept

# `a` and `b` are 4 by 6.
PROGRAMS = [
    "nn.cross_entropy(nn.linear(nn.layer_norm(a, b[0], b[1]), b.T, b[:, 0], activation='gelu'), [0, 3, -100, 1])",
    "[f(a) for f in (nn.relu, nn.leaky_relu, nn.elu, nn.gelu, nn.silu, nn.sigmoid, nn.softplus, nn.swiglu)]",
    "nn.gelu(a, approximate='tanh'), nn.elu(a, 0.3), nn.softplus(a, 2), nn.leaky_relu(a, 0.2), nn.swiglu(a, b)",
    "nn.softmax(a), nn.log_softmax(a, 0), nn.rms_norm(a, b[0]), nn.layer_norm(a), nn.layer_norm(x=a, bias=b[0])",
    "nn.linear(a, weight=b.T, activation='relu'), nn.linear(a[0], b.T), nn.linear(np.ones((2, 4)), b), nn.embedding([[0, 3, 0]], a)",
    "nn.dropout(a, 0.3, rng=nd.random.default_rng(0)), nn.rope(a, offset=3), nn.top_k_mask(a, 2).clip(-9)",
    "p = nn.sigmoid(b); nn.mse_loss(a, b), nn.l1_loss(a, b), nn.kl_div(a, p), nn.binary_cross_entropy_with_logits(a, p, reduction='none')",
    "nn.binary_cross_entropy_with_logits(a, nn.sigmoid(b), pos_weight=b[0] ** 2), nn.cross_entropy(a, [0, 5, 1, 1], label_smoothing=0.1)",
    "q, k = a[None, None], b[None, None]; nn.softmax(nn.attention_scores(q, k, causal=True)), nn.attention_scores(q, k, mask=a[:, :4])",
    "y = nn.softmax(a); z = nn.linear(y, b.T, activation='relu'); y *= 3; b += 1; z -= 1; nn.swiglu(a), a.__imul__(2), y, z",
    "t = nd.asarray([0, 1, 1, 2]); y = nn.embedding(t, a), nn.cross_entropy(b, t); t += 1; y",
]  # fmt: skip
ATTENTION = [
    "x = nd.stack([a, b, a * b], 1).reshape(1, 4, 3, 2, 3).transpose(2, 0, 3, 1, 4); y = nn.attention(*x, causal=True); x *= 2; y *= y; y, x",
    "m = nd.tri(4, 8)[:, ::2]; y = nn.attention(a[None, None], b[None, None], a[None, None, ::-1], mask=m); m += 1; y",
    "x, m = a[None, None], b[:, 1:5] * 2; y = nn.attention(x, x, x, mask=m, window=(2, 1), softcap=1.5, dropout=0.3, rng=nd.random.default_rng(0)); m += 1; y",
    "x, s = (a * b).reshape(4, 2, 3), nd.asarray([0, 1, 1, 4]); y = nn.attention_packed(x, x, b.reshape(4, 2, 3), s, s); x *= 2; s += 1; y *= y; y",
    "p, t, n = (a + b).reshape(2, 1, 2, 6), nd.asarray([[1, 0], [1, 9]]), nd.asarray([3, 2]); y = nn.attention_paged(a.reshape(2, 2, 1, 6), p, p, t, n); p *= 2; t -= 1; n -= 1; y",
]  # fmt: skip


@pytest.mark.parametrize(("program", "device"), swept(PROGRAMS, 0), indirect=["device"])
def test_operations(program, device):
    assert_gradients(program, normal(4, 6), normal(4, 6, seed=1), order=1 + (device == "cpu"))


@pytest.mark.parametrize(("program", "device"), swept(ATTENTION, 0), indirect=["device"])
def test_attention_whose_arrays_are_overwritten(program, device):
    assert_gradients(program, normal(4, 6), normal(4, 6, seed=1))


def test_what_attention_lacks_is_an_error(device):
    x = nd.asarray(normal(1, 1, 4, 4))
    first = nd.grad(lambda q: nn.attention(q, x, x).sum())
    with pytest.raises(NotImplementedError, match="attention_backward"):
        nd.grad(lambda q: first(q).sum())(x)


@pytest.mark.exhaustive
def test_the_second_derivative_of_a_norm_on_the_gpu():
    assert_gradients("nn.layer_norm(a, b[0], b[1])", normal(4, 8), normal(2, 8), order=2)


@pytest.mark.parametrize(
    "dtype", ["bfloat16", pytest.param("float32", marks=pytest.mark.exhaustive)]
)
def test_the_tuned_backward_passes_are_used(dtype):
    x, w, b = (nd.asarray(normal(*shape), dtype) for shape in [(8, 16), (16, 16), (16,)])
    targets = nd.arange(8)

    def loss(x, w, b):
        hidden = nn.linear(nn.layer_norm(x, b), w, activation="gelu_tanh")
        return nn.cross_entropy(hidden, targets)

    normed, first = nn.vjp(nn.layer_norm, x, b)
    hidden, second = nn.vjp(nn.linear, normed, w, activation="gelu_tanh")
    value, third = nn.vjp(nn.cross_entropy, hidden, targets)
    by_normed, by_w = second(third()[0])
    by_x, by_b = first(by_normed)
    nd.eval()
    found, gradients = nd.value_and_grad(loss, (0, 1, 2))(x, w, b)
    assert "norm_backward" in [kernel.name for kernel in nd.explain().kernels]
    for ours, expected in zip((found, *gradients), (value, by_x, by_w, by_b), strict=True):
        assert ours.dtype == expected.dtype and ours.tobytes() == expected.tobytes()
