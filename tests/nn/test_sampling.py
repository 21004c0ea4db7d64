"""The masks against their definitions, and `sample` against the distribution that it should have."""

import numpy as np
import pytest
from scipy import special, stats

import ndarray as nd
from ndarray import nn
from tests.checks import assert_same, counted
from tests.nn.formulas import noise, on_device

INF, NAN, WORDS = np.inf, np.nan, 50257


def top_k(x, k):
    floor = np.sort(x)[..., ::-1][..., min(k, x.shape[-1]) - 1, None]
    return np.where(x >= floor, x, -INF)


def top_p(x, p):
    """A word stays if those that are strictly likelier do not make up `p`."""
    out = x.copy()
    for row in out.reshape(-1, x.shape[-1]):
        ordered = np.sort(row)[::-1]
        above = np.cumsum([0, *special.softmax(ordered)])[np.searchsorted(-ordered, -row)]
        row[(above >= p) & (above > 0)] = -INF
    return out


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("float32", (3, 2, 37)), ("float32", (4096,)), ("float32", (2, 4097)), ("bfloat16", (1, WORDS))],
)  # fmt: skip
def test_the_masks(device, dtype, shape):
    (x,), (host,) = on_device(dtype, noise(*shape, scale=3))
    for k in (1, 5, 333, 2000, shape[-1], shape[-1] + 1):
        assert_same(nn.top_k_mask(x, k), top_k(host, k).astype(x.dtype))
    for p in (0, 0.3, 0.9, 0.99999):
        assert_same(nn.top_p_mask(x, p), top_p(host, p).astype(x.dtype))
    whole = nn.top_p_mask(x, 1)
    assert nd.array_equal(whole, x) and not nd.shares_memory(whole, x)


def test_long_rows_whose_largest_are_together_or_last(device):
    host = np.stack([np.arange(5003.0), -np.arange(5003.0), np.arange(5003.0) % 97]) - 6000
    host = host.astype("float32")
    host[1, 3], host[2, 200:] = NAN, -INF
    expected = np.where(np.isnan(host), NAN, top_k(np.nan_to_num(host, nan=-INF, neginf=-INF), 40))
    assert_same(nn.top_k_mask(nd.asarray(host), 40), expected)
    assert_same(nn.top_k_mask(nd.asarray(host[:, ::-1].T.copy()).T[:, ::-1], 40), expected)


@pytest.mark.parametrize(
    ("row", "by_k", "by_p"),
    [
        ([1, 3, 1, 0], [1, 3, 1, -INF], [-INF, 3, -INF, -INF]),
        ([2, 2, 2, 0], [2, 2, 2, -INF], [2, 2, 2, -INF]),
        ([-INF, 0, -INF, -INF], [-INF, 0, -INF, -INF], [-INF, 0, -INF, -INF]),
        ([-INF] * 4, [-INF] * 4, [-INF] * 4),
        ([NAN, 0, 0.1, -1], [NAN, 0, 0.1, -INF], [NAN, 0, 0.1, -INF]),
        ([NAN] * 4, [NAN] * 4, [NAN] * 4),
        ([INF, 0, 1, -1], [INF, -INF, 1, -INF], [INF, -INF, -INF, -INF]),
        ([3e38, -3e38, 0, 1], [3e38, -INF, -INF, 1], [3e38, -INF, -INF, -INF]),
    ],
)
def test_ties_infinities_and_nan(device, row, by_k, by_p):
    x = nd.asarray(row, "float32")
    assert_same([nn.top_k_mask(x, 2), nn.top_p_mask(x, 0.6)], list(np.float32([by_k, by_p])))


@pytest.mark.parametrize(
    ("temperature", "k", "p"),
    [(1, None, None), (0.5, None, None), (2, 4, None), (1, None, 0.8), (3, 5, 0.7), (3, 2, 0.4)],
)
def test_draws_have_the_right_distribution(device, temperature, k, p):
    """With k of 2, three words tie, and the top p counts them all."""
    row, count = np.array([0.5, -INF, 2, 1, -1, 1, 0.25, 1, -0.5]), 20000
    chances = special.softmax(top_p(top_k(row / temperature, k or 9), p or 1.1))
    x = nd.broadcast_to(nd.asarray(row + 100, "float32"), (count, 9))
    drawn = nn.sample(x, temperature=temperature, top_k=k, top_p=p, rng=nd.random.default_rng(0))
    assert (drawn.shape, drawn.dtype) == ((count,), "int64")
    drawn = drawn.to_numpy()
    counts = np.bincount(drawn, minlength=9)
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], count * chances[chances > 0]).pvalue > 1e-3
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 4 / count**0.5


def test_a_long_tail_gets_its_share(device):
    row = np.r_[np.log(4999), np.zeros(4999)]
    x = nd.broadcast_to(nd.asarray(row, "float32"), (400, 5000))
    drawn = nn.sample(x, rng=nd.random.default_rng(1)).to_numpy()
    assert stats.binomtest(int((drawn == 0).sum()), 400).pvalue > 1e-3
    assert stats.kstest(drawn[drawn > 0] / 5000, "uniform").pvalue > 1e-3


def test_draws_repeat_with_the_seed_and_on_either_device():
    host, rng = noise(50, 9).astype("float32"), nd.random.default_rng(3)
    first, second = (nn.sample(nd.asarray(host), rng=rng).tolist() for _ in range(2))
    on_cpu = nn.sample(nd.asarray(host, device="cpu"), rng=nd.random.default_rng(3))
    assert first == on_cpu.tolist() != second and on_cpu.device == "cpu"


def test_extreme_temperatures(device):
    x, rng = nd.asarray([[1, 7, 7, -INF, 6]] * 200, "float32"), nd.random.default_rng(0)
    assert nn.sample(x, temperature=0).tolist() == [1] * 200
    assert set(nn.sample(x, temperature=1e-320, rng=rng).tolist()) == {1, 2}
    assert set(nn.sample(x, temperature=1e308, rng=rng).tolist()) == {0, 1, 2, 4}


def test_few_and_no_rows(device):
    rng = nd.random.default_rng(0)
    assert nn.sample([-INF, 0.0], top_k=1, top_p=0.5, rng=rng).tolist() == 1
    assert nn.sample(nd.zeros((2, 1)), top_p=0.5, rng=rng).tolist() == [0, 0]
    assert nn.sample(nd.zeros((0, 5000)), top_k=3, top_p=0.5, rng=rng).shape == (0,)


@pytest.mark.parametrize("row", [[0, NAN], [0, INF], [-INF, -INF]])
@pytest.mark.parametrize("options", [{}, {"temperature": 0}, {"top_k": 1}, {"top_p": 0.5}], ids=str)
def test_a_row_without_a_distribution_is_an_error(device, row, options):
    with pytest.raises(ValueError, match="sample needs a finite logit"):
        nn.sample(nd.asarray([[1, 2], row], "float32"), rng=nd.random.default_rng(0), **options)
        nd.synchronize()


@pytest.mark.parametrize(
    ("options", "launches"),
    [({"temperature": 0}, 1), ({}, 2), ({"top_k": 50}, 6), ({"top_k": 50, "top_p": 0.9}, 10), ({"top_p": 0.9}, 18)],
    ids=str,
)  # fmt: skip
def test_a_word_takes_few_launches_and_no_transfers(options, launches):
    (x,), (host,) = on_device("float32", noise(1, WORDS, scale=3))
    with counted(launches=launches, uploads=0, downloads=0):
        word = nn.sample(x, rng=nd.random.default_rng(0), **options)
    allowed = top_p(top_k(host, options.get("top_k", WORDS)), options.get("top_p", 1.1))
    assert allowed[0, int(word[0])] > -INF


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("nn.top_k_mask(x, 0)", ValueError, "k must be at least 1"),
        ("nn.top_k_mask(x, 1.5)", TypeError, "integer"),
        ("nn.top_k_mask(x, nd.asarray(1))", TypeError, "on the host"),
        ("nn.top_k_mask(x.astype(int), 1)", TypeError, "float32"),
        ("nn.top_p_mask(x, 90)", ValueError, "from 0 to 1"),
        ("nn.top_p_mask(x, nd.nan)", ValueError, "from 0 to 1"),
        ("nn.top_p_mask(x[0, 0], 0.5)", ValueError, "last axis"),
        ("nn.sample(x[:, :0], rng=rng)", ValueError, "last axis"),
        ("nn.sample(x, temperature=-1, rng=rng)", ValueError, "temperature"),
        ("nn.sample(x, temperature=nd.inf, rng=rng)", ValueError, "temperature"),
        ("nn.sample(x, temperature=x[0, 0], rng=rng)", TypeError, "on the host"),
        ("nn.sample(x, temperature=0, top_k=-1)", ValueError, "top_k"),
        ("nn.sample(x, top_p='0.5', rng=rng)", TypeError, "top_p"),
        ("nn.sample(x)", TypeError, "rng must be a generator"),
    ],
)
def test_bad_input_raises_and_draws_nothing(call, error, words):
    rng = nd.random.default_rng(0)
    with pytest.raises(error, match=words):
        eval(call, {"nd": nd, "nn": nn, "x": nd.ones((2, 3)), "rng": rng})
    assert rng.random() == nd.random.default_rng(0).random()


def test_each_replay_of_a_graph_draws_what_a_call_would():
    x, options = nd.zeros((2, 5000), "float32"), {"top_k": 50, "top_p": 0.9}
    replayed, called = nd.random.default_rng(0), nd.random.default_rng(0)
    with nd.cuda.Graph() as graph:
        words = nn.sample(x, rng=replayed, **options)
    for seed in (0, 0, 1):
        x[...] = noise(2, 5000, seed=seed)
        graph.launch()
        assert words.tolist() == nn.sample(x, rng=called, **options).tolist()
    x[1, 7] = NAN
    graph.launch()
    with pytest.raises(ValueError, match="no NaN"):
        nd.synchronize()
