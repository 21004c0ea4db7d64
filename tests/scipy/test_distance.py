"""Distances against SciPy's."""

import functools

import numpy as np
import pytest

from ndarray.scipy import _windows
from ndarray.scipy.spatial import _metrics, distance
from tests.scipy import comparing
from tests.scipy.comparing import cases, errors, launches, noise

agree = functools.partial(comparing.agree, "spatial.distance")
INPUTS = {
    "a": noise((7, 4)),
    "f": noise((5, 4), "float32", 1),
    "n": noise((6, 4), "uint8") % 3,
    "w": np.arange(4.0),
}


@cases("""
    * cdist(a, f), squareform(pdist(a, "cosine"))
    cdist(a, f, "minkowski", p=3, w=w), pdist(a, "minkowski", p=np.inf), pdist(a, "seuclidean", V=w + 1)
    cdist(a[:0], f), pdist(a[:1]), pdist(f[:2]), cdist(a[:4], a, out=xp.empty((4, 7))), pdist(n > 0, "jaccard")
    squareform(a[0, :0]), squareform(n[:, 0]), squareform(a[:4], checks=False), squareform(cdist(a, a))
""")
def test_results(device, expression):
    agree(expression, 16, **INPUTS)


@pytest.mark.parametrize("metric", _metrics.METRICS)
def test_every_metric(cpu, metric, monkeypatch):
    monkeypatch.setattr(_windows, "SLAB_ELEMENTS", 50)
    agree("cdist(a, f, metric), pdist(n, metric), pdist(f, metric)", 16, metric=metric, **INPUTS)
    if metric not in ("correlation", "cosine", "seuclidean"):
        agree("cdist(n, n, metric, w=w)", 16, metric=metric, **INPUTS)


def test_the_pairs_of_many_points(cpu):
    agree("pdist(x, 'cityblock')", x=noise((1500, 1)))


@errors("""
    cdist(a, a.T); cdist(a[0], a); pdist(w); cdist(a, a, w=w[1:]); pdist(a, w=-w); cdist(a, a, out=a)
    squareform(w); squareform(a); squareform(a[:4]); squareform(w[:3], "tovector")
""")
def test_errors(expression):
    agree(expression, raises=True, **INPUTS)


def test_the_differences_are_never_stored():
    """A second launch widens the points."""
    assert launches(lambda x: distance.cdist(x, x), 4096, 3) == 2
    assert launches(lambda x: distance.cdist(x, x).argmin(1), 4096, 16) == 1
    assert launches(distance.pdist, 4096, 16) == 2
