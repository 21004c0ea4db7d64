"""`top_k`, and the options of `cross_entropy` and `rope` that take arrays."""

import itertools

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from tests.autodiff.differences import assert_gradients, exhaustive_on_the_gpu, normal, swept
from tests.checks import assert_same


@exhaustive_on_the_gpu
def test_top_k(device):
    x = nd.asarray([[1.0, 5, np.nan, 5], [4, 3, 2, 1]])
    assert_same(nn.top_k(x, 2), (np.array([[5.0, 5], [4, 3]]), np.array([[1, 3], [0, 1]])))
    assert nn.top_k(x, 1, axis=0, largest=False)[1].tolist() == [[0, 1, 1, 1]]
    assert nd.grad(lambda x: nn.top_k(x, 2)[0].sum())(x).tolist() == [[0, 1, 0, 1], [1, 1, 0, 0]]


LOSSES = list(itertools.product([0.2, 0], ["mean", "sum", "none"]))


@pytest.mark.parametrize(("case", "device"), swept(LOSSES, 0), indirect=["device"])
def test_class_weights_and_soft_targets(case, device):
    (smoothing, reduction), x, weight = case, normal(4, 5), abs(normal(5))
    labels, chances = np.array([0, 4, -100, 4]), abs(normal(4, 5, seed=1))
    logarithms = x - np.log(np.exp(x).sum(1, keepdims=True))
    options = {"label_smoothing": smoothing, "reduction": reduction}
    for targets, rows, counts, total in [
        (labels, np.eye(5)[labels % 5], labels >= 0, weight[[0, 4, 4]].sum()),
        (chances, chances, 1, 4),
    ]:
        losses = -((rows * (1 - smoothing) + smoothing / 5) * weight * logarithms).sum(1) * counts
        expected = {"mean": losses.sum() / total, "sum": losses.sum(), "none": losses}[reduction]
        assert_same(nn.cross_entropy(x, targets, weight=weight, **options), expected, 1e-12)
        assert_gradients(lambda x, t=targets: nn.cross_entropy(x, t, weight=weight, **options), x)
    assert_gradients(
        lambda x, t, w: nn.cross_entropy(x, t, weight=w, **options), x, chances, weight
    )


@exhaustive_on_the_gpu
def test_a_class_without_a_share_may_be_ruled_out_and_a_bad_label_is_an_error(device):
    x = nd.asarray([[0, 0, -np.inf]])
    assert float(nn.cross_entropy(x, [[0.5, 0.5, 0]])) == pytest.approx(np.log(2))
    with pytest.raises(IndexError, match="a target of cross_entropy"):
        float(nn.cross_entropy(x, [3], weight=nd.ones(3)))


@exhaustive_on_the_gpu
def test_rope_takes_positions_and_frequencies(device):
    x = nd.asarray(normal(2, 2, 3, 6))
    expected = nn.rope(x, offset=nd.asarray([4, 9]), base=100.0, dims=4).to_numpy()
    found = nn.rope(x, positions=[[3, 4, 5], [8, 9, 10]], offset=1, frequencies=[1, 0.1])
    assert_same(found, expected, 1e-12)
    assert_same(
        nn.rope(x[:, :, ::-1], positions=[2, 1, 0])[:, :, ::-1], nn.rope(x).to_numpy(), 1e-12
    )
    if device == "cpu":
        assert_gradients(
            "nn.rope(a, positions=b, frequencies=c)", normal(3, 4), normal(3), normal(2)
        )
