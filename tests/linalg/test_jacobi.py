"""The kernel for the eigenvalues of many small symmetric matrices."""

import numpy as np
import pytest

import ndarray as nd


def hard_matrices(n, dtype):
    """Random, graded, clustered, singular and already diagonal ones."""
    random = np.random.default_rng(n)
    q = np.linalg.qr(random.standard_normal((n, n))).Q
    spectra = [random.standard_normal(n), np.geomspace(1, 1e-20, n), np.arange(n) % 2 - 0.5]
    spectra.append(1 + 1e-6 * np.arange(n))
    plain = [np.ones((n, n)), np.eye(n, k=1), np.diag(np.arange(n)[::-1]), np.zeros((n, n))]
    stack = np.stack([q * each @ q.T for each in spectra] + plain + [np.eye(n)])
    return (stack + stack.mT).astype(dtype)


@pytest.mark.parametrize(
    ("n", "dtype"),
    [(1, "float32"), (2, "float64"), (3, "float32"), (9, "float64"), (16, "float32")]
    + [pytest.param(n, dtype, marks=pytest.mark.gpu) for n in (17, 31, 32) for dtype in "fd"],
)
def test_hard_spectra(n, dtype):
    a = hard_matrices(n, dtype)
    w, v = (x.to_numpy().astype(float) for x in nd.linalg.eigh(a))
    bound, expected = 4 * n * np.finfo(dtype).eps, np.linalg.eigvalsh(a.astype(float))
    sizes = abs(expected).max(1)
    assert (abs(w - expected).max(1) <= bound * sizes).all() and (np.diff(w) >= 0).all()
    assert (abs(v * w[:, None] @ v.mT - a).max((1, 2)) <= bound * sizes).all()
    assert abs(v.mT @ v - np.eye(n)).max() <= bound
    assert (v[-1] == np.eye(n)).all()
    assert nd.linalg.eigvalsh(a).tolist() == w.tolist()


def test_a_result_does_not_depend_on_the_other_matrices():
    a = hard_matrices(4, "float32")
    for ours, turned in zip(nd.linalg.eigh(a), nd.linalg.eigh(a[::-1]), strict=True):
        assert ours.tolist() == turned[::-1].tolist()
