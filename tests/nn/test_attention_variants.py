"""Windows, soft caps, dropout and the gradient of a mask, against the formula.

A kernel is compiled for each set of variants, so the quick tests take them all together.
"""

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from ndarray.errors import ArgumentError, DTypeError
from ndarray.nn import _attention
from tests.checks import assert_same, counted
from tests.nn.attention_formula import (
    BOUNDS,
    DIM,
    LENGTHS,
    assert_near,
    formula,
    inputs,
    results,
    seeded,
    thinning,
)
from tests.nn.formulas import noise, wide

pytestmark = pytest.mark.usefixtures("without_redoing")
gpu, exhaustive = pytest.mark.gpu, pytest.mark.exhaustive
ALL = {"window": (50, 9), "softcap": 2.0, "dropout": 0.25}


def expected(hosts, dropout=0.0, **options):
    q, k, *_ = hosts
    return formula(*hosts, thinning=thinning(dropout, *q.shape[:3], k.shape[2]), **options)


def check(dtype, *sizes, shape=None, **options):
    arrays, hosts = inputs(dtype, *sizes, **shape or {})
    assert_near(results(*arrays, rng=seeded(), **options), expected(hosts, **options), dtype)


def with_mask_gradient(q, k, v, grad, mask, **options):
    def attend(q, k, v, mask):
        return nn.attention(q, k, v, mask=mask, rng=seeded(), **options)

    out, backward = nd.vjp(attend, q, k, v, nd.asarray(mask))
    return out, *backward(grad)


def assert_mask_gradient(found, right, dtype):
    """Its error grows with the root of the number of slopes that it sums."""
    assert_near(found[:4], right, dtype)
    shape = (1,) * (4 - found[4].ndim) + found[4].shape
    axes = tuple(axis for axis in range(4) if shape[axis] == 1)
    total = right[4].sum(axes).reshape(found[4].shape)
    size = max(abs(total).max(), np.sqrt((right[4] ** 2).sum(axes)).max())
    np.testing.assert_allclose(wide(found[4]), total, 0, BOUNDS[dtype] * size, False)


@pytest.mark.parametrize(
    ("queries", "keys", "window", "causal"),
    [
        (65, 63, (0, 0), False),
        (127, 129, (15, 17), False),
        (129, 128, (64, None), True),
        (66, 330, (33, 1), True),
        (270, 70, (None, 31), False),
        (260, 260, (70, 0), False),
    ],
)
def test_windows_at_the_edges_of_tiles(dtype, queries, keys, window, causal):
    check(dtype, queries, keys, DIM, causal=causal, **ALL | {"window": window})


@exhaustive
@pytest.mark.parametrize("name", ALL)
def test_each_alone(dtype, name):
    check(dtype, 131, 200, DIM, **{name: ALL[name]})


@gpu
@pytest.mark.parametrize("dim", [DIM, *(pytest.param(n, marks=exhaustive) for n in (128, 256))])
def test_every_length_and_width(dtype, dim):
    for n in LENGTHS:
        for queries, keys, window in (n, n, (n // 3, 2)), (300, 300, (n, 0)), (100, n, (9, n - 15)):
            check(dtype, queries, keys, dim, **ALL | {"window": window})


@exhaustive
@pytest.mark.parametrize(("name", "dim"), [("float16", 128), ("bfloat16", 256), ("float64", 33)])
def test_head_sizes_and_dtypes(device, name, dim):
    check(name, 140, 200, dim, **ALL)


def test_grouped_heads_and_key_lengths(dtype):
    shape = {"batch": 3, "heads": 2, "groups": 1}
    check(dtype, 66, 135, DIM, shape=shape, key_lengths=np.array([129, 0, 40]), **ALL)


@exhaustive
@pytest.mark.parametrize(("queries", "heads"), [(1, 4), (7, 6)])
def test_decoding_splits_only_the_window(dtype, queries, heads):
    options = ALL | {"window": (400, 0), "key_lengths": np.array([900, 70])}
    check(dtype, queries, 901, DIM, shape={"batch": 2, "heads": heads}, **options)


@exhaustive
def test_few_keys_share_the_queries_of_their_window_among_blocks(dtype):
    check(dtype, 700, 20, DIM, shape={"heads": 3}, **ALL | {"window": (3, 300)})


def test_keys_before_every_window_are_not_read(dtype):
    (q, k, v, grad), hosts = inputs(dtype, 70, 300, DIM)
    for x in k, v:
        x[:, :, : 300 - 70 - 50] = np.nan
    found = results(q, k, v, grad, rng=seeded(), **ALL)
    assert_near(found[:2], expected(hosts, **ALL), dtype)


def test_a_nan_reaches_only_the_windows_that_hold_it(dtype, redoing):
    (q, k, v, grad), hosts = inputs(dtype, 140, 140, DIM)
    k[0, 0, 20, 0] = v[0, 0, 20] = np.nan
    found, right = results(q, k, v, grad, rng=seeded(), **ALL), expected(hosts, **ALL)
    queries, keys = np.r_[:11, 71:140], np.r_[80:140]  # those that it cannot reach
    assert nd.isnan(found[0][:, :, 11:71]).all()
    rows = queries, queries, keys, keys
    found, right = (
        [x[:, :, n] for x, n in zip(each, rows, strict=False)] for each in (found, right)
    )
    assert_near(found, right, dtype)


def test_both_passes_repeat(dtype):
    arrays, _ = inputs(dtype, 131, 140, DIM, heads=2)
    first, again = (results(*arrays, rng=seeded(), **ALL) for _ in range(2))
    assert_same(list(first), [x.to_numpy() for x in again])


def test_options_that_change_nothing(device):
    arrays, _ = inputs("float32", 66, 35, DIM)
    plain = [x.to_numpy() for x in results(*arrays)]
    assert_same(list(results(*arrays, window=(None, 1 << 70), softcap=None, dropout=0)), plain)


def test_dropping_everything(dtype):
    arrays, _ = inputs(dtype, 66, 35, DIM)
    assert not any(x.any() for x in results(*arrays, rng=seeded(), **ALL | {"dropout": 1}))


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_is_even_and_independent(p):
    factors = thinning(p, 2, 2, 512, 512).reshape(2048, 512)
    assert set(np.unique(factors.round(9))) == {0, round(1 / (1 - p), 9)}
    scores = ((factors == 0) - p) / np.sqrt(p * (1 - p))
    assert abs(scores.mean()) * np.sqrt(scores.size) < 4
    for x in scores, scores.T:
        assert abs(x.mean(1)).max() * np.sqrt(x.shape[1]) < 5
        correlations = (x @ x.T)[np.triu_indices(len(x), 1)] / np.sqrt(x.shape[1])
        assert abs(correlations).max() < 7.5 and abs(correlations.std() - 1) < 0.01


def test_each_call_and_each_replay_drops_anew():
    (q, k, v, _), _ = inputs("float32", 66, 35, DIM)
    rng, twin = seeded(), seeded()
    with nd.cuda.Graph() as graph:
        out = nn.attention(q, k, v, rng=rng, **ALL)
    found = []
    for _ in range(2):
        graph.launch()
        found.append(out.to_numpy())
        assert_same(nn.attention(q, k, v, rng=twin, **ALL), found[-1])
    assert not np.allclose(*found)


@pytest.mark.parametrize(
    "shape",
    [
        (2, 2, 66, 70),
        (70,),
        *(pytest.param(s, marks=exhaustive) for s in [(66, 70), (2, 1, 66, 70), (2, 1, 70)]),
    ],
)
def test_the_gradient_of_a_mask(dtype, shape):
    arrays, hosts = inputs(dtype, 66, 70, DIM, batch=2, heads=2)
    values = noise(*shape, seed=5).astype("float32")
    mask = np.where(values > -1.2, values, -np.inf)
    options = ALL | {"key_lengths": np.array([70, 41])}
    found = with_mask_gradient(*arrays, mask, **options)
    assert found[4].dtype == "float32" and not found[4][mask == -np.inf].any()
    assert_mask_gradient(found, expected(hosts, mask=mask, **options), dtype)


@exhaustive
def test_the_gradient_of_a_mask_alone_and_in_the_inputs_dtype(dtype):
    arrays, hosts = inputs(dtype, 131, 140, DIM, heads=2)
    mask = nd.asarray(noise(140, 131, seed=5), dtype).T
    found = with_mask_gradient(*arrays, mask, causal=True)
    assert found[4].dtype == dtype
    assert_mask_gradient(found, formula(*hosts, mask=wide(mask), causal=True), dtype)


@pytest.mark.parametrize("shape", [(66, 35), (6, 1, 35), (3, 1, 66, 35)])
@pytest.mark.parametrize("slopes", [1, 4 * 66 * 35, 12 * 66 * 35])
def test_heads_that_share_a_mask_take_turns(device, shape, slopes, monkeypatch):
    monkeypatch.setattr(_attention, "MASK_SLOPES", slopes)
    arrays, hosts = inputs("float32", 66, 35, DIM, batch=3, heads=6, groups=3)
    mask, options = noise(*shape, seed=5).astype("float32"), ALL | {"key_lengths": [35, 9, 20]}
    found = with_mask_gradient(*arrays, mask, **options)
    assert_mask_gradient(found, expected(hosts, mask=mask, **options), "float32")


@pytest.mark.parametrize("shape", [(66, 70), (70,)])
def test_a_hidden_nan_does_not_reach_the_mask(dtype, shape, redoing):
    (q, k, v, grad), hosts = inputs(dtype, 66, 70, DIM, heads=2)
    mask = noise(*shape, seed=5).astype("float32")
    mask[..., 30], k[:, :, 30], v[:, :, 30] = -np.inf, np.nan, np.inf
    found = with_mask_gradient(q, k, v, grad, mask, **ALL)
    assert_mask_gradient(found, expected(hosts, mask=mask, **ALL), dtype)


def test_a_mask_that_is_the_same_for_all_keys_has_no_gradient(device):
    arrays, hosts = inputs("float32", 66, 35, DIM)
    found = with_mask_gradient(*arrays, noise(66, 1).astype("float32"), **ALL)
    assert_near(found[:4], expected(hosts, **ALL), "float32")
    assert_same(found[4], np.zeros((66, 1), "float32"))


def test_a_constant_mask_costs_the_backward_pass_nothing():
    (q, k, v, grad), _ = inputs("float32", 66, 35, DIM)
    mask = nd.asarray(noise(66, 35), "float32")
    _, backward = nn.vjp(nn.attention, q, k, v, mask=mask, rng=seeded(), **ALL)
    with counted(launches=2):
        found = backward(grad)
    assert len(found) == 3


def test_a_checkpoint_drops_the_same_weights(device):
    (q, k, v, _), _ = inputs("float32", 66, 35, DIM)
    mask = nd.asarray(noise(35), "float32")

    def loss(q, mask):
        return (nn.attention(q * 2, k, v, mask=mask * 2, rng=seeded(), **ALL) ** 2).sum()

    plain = [x.to_numpy() for x in nd.grad(loss, (0, 1))(q, mask)]
    assert_same(list(nd.grad(nd.checkpoint(loss), (0, 1))(q, mask)), plain)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        *(({"window": x}, ArgumentError, "left, right") for x in (3, (1,), (-1, 0), (1.5, 0))),
        *(({"softcap": x}, ArgumentError, "softcap must") for x in (0, -1, np.inf, np.nan)),
        *(({"dropout": x}, ArgumentError, "from 0 to 1") for x in (-0.1, 1.1, np.nan)),
        ({"dropout": 0.1}, DTypeError, "rng must be a generator"),
    ],
)
def test_bad_options(options, error, message):
    x = nd.ones((1, 1, 3, 8))
    with pytest.raises(error, match=message):
        nn.attention(x, x, x, **options)
