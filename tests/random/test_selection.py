"""choice, permutation, permuted and shuffle."""

import collections
import itertools

import numpy as np
import pytest
from scipy import stats

import ndarray as nd
from ndarray.random import default_rng
from tests.checks import assert_same, counted

LEVEL = 1e-4
GRID = np.arange(24).reshape(4, 6)


@pytest.fixture
def rng():
    with nd.Device("cpu"):
        yield default_rng(0)


def assert_frequencies(samples, probabilities):
    found = collections.Counter(map(tuple, samples))
    assert found.keys() <= probabilities.keys()
    expected = [p * found.total() for p in probabilities.values()]
    assert stats.chisquare([found[key] for key in probabilities], expected).pvalue > LEVEL


def test_every_order_is_as_likely(rng):
    orders = dict.fromkeys(itertools.permutations(range(3)), 1 / 6)
    assert_frequencies((rng.permutation(3).tolist() for _ in range(600)), orders)
    assert_frequencies(rng.permuted(nd.tile(nd.arange(3), (6000, 1)), axis=1).tolist(), orders)


def test_weighted_choices(rng):
    p = [0, 0.6, 0.3, 0, 0.1, 0]
    assert_frequencies(rng.choice(6, (9000, 1), p=p).tolist(), {(n,): p[n] for n in (1, 2, 4)})
    pairs = {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in itertools.permutations((1, 2, 4), 2)}
    assert_frequencies((rng.choice(6, 2, False, p).tolist() for _ in range(600)), pairs)


@pytest.mark.parametrize(("length", "count"), [(500, 500), (70000, 2000), (2**62, 2000)])
def test_choices_without_replacement_differ(length, count, rng):
    found = rng.choice(length, count, replace=False).to_numpy()
    assert len(set(found)) == count and 0 <= found.min() <= found.max() < length
    assert stats.kstest(found / length, "uniform").pvalue > LEVEL
    assert stats.spearmanr(found, range(count)).pvalue > LEVEL


def selections(rng):
    grid, p = nd.asarray(GRID), nd.asarray([0.5, 0, 0.25, 0.25])
    results = [rng.choice(grid, 5, p=p), rng.choice(grid, 3, False, p), rng.choice(9999, 9, False)]
    rng.shuffle(grid, axis=1)
    return [*results, grid, rng.permuted(grid, axis=1), rng.permutation(300)]


def test_a_gpu_selects_the_same_without_reading_back():
    with nd.Device("cpu"):
        expected = [x.to_numpy() for x in selections(default_rng(0))]
    with counted(downloads=0):
        found = selections(default_rng(0))
    assert_same(found, expected)


def test_lines_stay_whole(rng):
    x = nd.asarray(GRID)
    rng.shuffle(x[:, ::-1], axis=1)
    assert (x != GRID).any() and (x - x[0] == GRID - GRID[0]).all()
    assert_same(nd.sort(x, 1), GRID)
    assert_same(nd.sort(rng.permutation(GRID), 0), GRID)
    assert rng.permuted(x, out=x) is x
    assert_same(nd.sort(x, None), GRID.ravel())


def test_lists_strings_and_numpys_arrays_stay_on_the_host(rng):
    words, host = list("abcdefgh"), GRID.copy()
    rng.shuffle(words)
    rng.shuffle(host, axis=1)
    assert words != sorted(words) == list("abcdefgh") == sorted(rng.permutation(words))
    assert (host != GRID).any() and (np.sort(host, 1) == GRID).all()
    assert rng.choice(words) in words and set(rng.choice(words, 200)) == set(words)
    assert rng.choice([None, {}], p=[1, 0]) is None


@pytest.mark.parametrize(
    "call",
    [
        *"choice(5); choice([1.5, 2]); choice(5, ()); choice([1, 2], ()); choice(a); choice(a, (2, 3), axis=1); choice(0, 0); choice([], (0, 2))".split("; "),
        *"choice(a, 0, False); choice(5, (2, 2), False); choice(2, None, False, [0.5, 0.5]); choice(3, 2, p=np.float32([1 / 3] * 3))".split("; "),
        *"permutation(0); permutation([]); permutation(a, 1); permutation(np.int8(3)); permutation(range(3)); permuted(a); permuted([1.5, 2], axis=0)".split("; "),
        *"choice(0); choice(-1, 2); choice([]); choice(2.5); choice(3, 4, False); choice(3, p=[0.5, 0.5]); choice(2, p=[0.5, 0.6]); choice(2, p=[-1, 2])".split("; "),
        *"choice(2, p=[np.nan, 1]); choice(3, 2, False, [1, 0, 0]); choice(a, axis=2); choice(3, -1); permutation(2.5); permutation(a, 2); shuffle(3); shuffle((1, 2))".split("; "),
        *"shuffle(a, 2); shuffle(a[0, 0, ...]); shuffle(np.broadcast_to(a, (2, 4, 6))); permuted(a, axis=3); permuted(a, out=a[0])".split("; "),
    ],
)  # fmt: skip
def test_shapes_dtypes_and_errors_are_numpys(call, rng):
    theirs = {"rng": np.random.default_rng(0), "a": GRID.copy(), "np": np}
    ours = {"rng": rng, "a": nd.asarray(GRID), "np": np}
    try:
        expected = eval(f"rng.{call}", theirs)
    except (ValueError, TypeError, IndexError) as error:
        with pytest.raises(type(error)):
            eval(f"rng.{call}", ours)
        return
    found = eval(f"rng.{call}", ours)
    if isinstance(expected, np.ndarray):
        assert (type(found), found.shape, found.dtype) == (
            nd.NDArray,
            expected.shape,
            expected.dtype,
        )
    else:
        assert type(found) is type(expected)


def test_bad_weights_on_the_device_raise_later():
    chosen = default_rng(0).choice(nd.asarray(GRID), 5, p=nd.asarray([0.5, 0, 0.25, 0.5]))
    with pytest.raises(ValueError, match="p must sum to 1"):
        chosen.to_numpy()
