"""Attention and its gradients written out in float64, and a comparison of ours with them."""

import numpy as np

import ndarray as nd
from ndarray import nn
from ndarray._core.devices import backend_for
from tests.checks import quiet_numpy
from tests.nn.formulas import noise, on_device, wide

# On each element, as a share of the largest. Tensor cores round the weights as well as the result.
BOUNDS = {"float16": 1.5e-3, "bfloat16": 1.2e-2, "float32": 4e-6, "float64": 1e-13}
NAMES = "out", "dq", "dk", "dv", "dmask"
LENGTHS = [edge + step for edge in (16, 32, 64, 128, 256) for step in (-1, 0, 1)]
DIM = 40  # of most tests, which thus share their kernels


def pretend(monkeypatch, **properties):
    """Choose kernels as for another card."""
    context = backend_for("cuda:0").context
    real = context.target

    class Pretended(type(real)):
        architecture = real.architecture

    monkeypatch.setattr(context, "target", Pretended(*real._replace(**properties)))


def formula(
    q, k, v, grad, causal=False, mask=None, scale=None, key_lengths=None,
    window=(None, None), softcap=None, thinning=1,
):  # fmt: skip
    """The result, and the gradients of q, k, v and the scores. The inputs must be finite.

    `thinning` is what dropout multiplies the weights by.
    """
    (batch, heads, queries, dim), (_, groups, keys, _) = q.shape, k.shape
    scale = dim**-0.5 if scale is None else scale
    k, v = (np.repeat(x, heads // groups, 1) for x in (k, v))
    lengths = np.clip(keys if key_lengths is None else key_lengths, 0, keys).reshape(-1, 1, 1, 1)
    seen = np.arange(keys) < lengths.astype(int)
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + lengths - queries)
    left, right = (np.inf if side is None else side for side in window)
    seen = seen & (-left <= ahead) & (ahead <= (0 if causal else right))
    scores, bends = q @ k.mT * scale, 1
    if softcap:
        scores, bends = softcap * np.tanh(scores / softcap), np.cosh(scores / softcap) ** -2
    if mask is not None:
        seen, scores = (seen & mask, scores) if mask.dtype == bool else (seen, scores + mask)
    scores = np.where(seen, scores, -np.inf)
    with quiet_numpy():
        weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        weights = np.where(scores == -np.inf, 0, weights / weights.sum(-1, keepdims=True))
    slopes = grad @ v.mT * thinning
    of_scores = weights * (slopes - (weights * slopes).sum(-1, keepdims=True))
    weights, slopes = weights * thinning, of_scores * bends * scale
    shared = (
        x.reshape(batch, groups, heads // groups, *x.shape[2:]).sum(2)
        for x in (slopes.mT @ q, weights.mT @ grad)
    )
    return weights @ v, slopes @ k, *shared, of_scores


def seeded():
    return nd.random.default_rng(7)


def thinning(dropout, batch, heads, queries, keys):
    """What dropout with `seeded()` multiplies the weights by, as the `cpu` device shows it.

    The keys are alike and the values are columns of the identity, so the results are the weights.
    """
    if not dropout:
        return np.ones((batch, heads, queries, keys))
    with nd.Device("cpu"):
        q, k = nd.zeros((batch, heads, queries, 1)), nd.zeros((batch, 1, keys, 1))
        v = nd.broadcast_to(nd.eye(keys), (batch, 1, keys, keys))
        parts = [
            nn.attention(q, k, v[..., n : n + 256], dropout=dropout, rng=seeded())
            for n in range(0, keys, 256)
        ]
        return wide(nd.concatenate(parts, -1)) * keys


def inputs(dtype, queries, keys, dim, *, batch=1, heads=1, groups=1, value_dim=None):
    """q, k, v and the result's gradient, on the device and in float64."""
    value_dim = value_dim or dim
    rows, columns = (batch, heads, queries), (batch, groups, keys)
    shapes = (*rows, dim), (*columns, dim), (*columns, value_dim), (*rows, value_dim)
    return on_device(dtype, *(noise(*shape, seed=n) for n, shape in enumerate(shapes)))


def results(q, k, v, grad, **options):
    out, backward = nn.vjp(nn.attention, q, k, v, **options)
    return out, *backward(grad)


def assert_near(found, expected, dtype):
    for name, ours, right in zip(NAMES[: len(found)], found, expected, strict=False):
        assert (ours.shape, ours.dtype) == (right.shape, dtype), name
        # Where the exact gradient is zero, as for a lone key, its terms are still of this size.
        size = abs(right).max(initial=0) or 8
        np.testing.assert_allclose(wide(ours), right, 0, BOUNDS[dtype] * size, False, name)


def check(dtype, *sizes, causal=False, mask=None, scale=None, key_lengths=None, **shape):
    """Both passes on random inputs agree with the formula."""
    arrays, hosts = inputs(dtype, *sizes, **shape)
    options = {"causal": causal, "mask": mask, "scale": scale, "key_lengths": key_lengths}
    assert_near(results(*arrays, **options), formula(*hosts, **options), dtype)
