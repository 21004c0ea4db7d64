"""Gradients through `ndarray.scipy`."""

import numpy as np
import pytest

import ndarray as nd
from tests.autodiff.differences import assert_gradients, normal, swept

# `a` and `b` are 5 by 6. These also run on complex numbers.
GENERAL = [
    "s.signal.lfilter([1, 0.5j], [1, -0.5, 0.1], a), s.signal.lfilter([1, 2], [2, 1], a, 0, b[:1])[0]",
    "s.signal.sosfilt([[1, 2, 1, 1, -0.3, 0.2]] * 2, a, 0, b[:4].reshape(2, 2, 6))[0], s.signal.filtfilt([1, 1], [1, 0.2], a.ravel())",
    "s.signal.convolve2d(a, b[:2, :3], 'same', 'wrap'), s.signal.fftconvolve(a, b), s.signal.correlate(a[0], b[0, :3])",
    "m = a[:, :5] + 5 * nd.eye(5); [s.linalg.solve_triangular(m, x, t, t == 1, t == 2) for x in (b, b[:, 0]) for t in range(3)]",
    "m = a @ a.conj().T + nd.eye(5); s.linalg.cho_solve(s.linalg.cho_factor(m), b), s.linalg.expm(m / 9)",
    "s.linalg.solve_triangular(a[:4, :2].reshape(2, 2, 2) + 3, b[0, :2]), s.fft.dct(a), s.fft.idstn(b, 4)",
]  # fmt: skip
REAL = [
    "s.ndimage.gaussian_filter(a, 1), s.ndimage.convolve(a, b[:3, :2], mode='wrap'), s.ndimage.sobel(a), s.ndimage.uniform_filter(a)",
    "s.ndimage.median_filter(a, 3), s.ndimage.maximum_filter(b, 2), s.ndimage.zoom(a, 1.5), s.ndimage.shift(a, 0.3, order=1)",
    "s.ndimage.map_coordinates(a, 1 + 2 * s.special.expit(b[:2])), s.spatial.distance.cdist(a, b), s.spatial.distance.pdist(a, 'cosine')",
    "s.interpolate.CubicSpline(nd.arange(5.0), a)(2 + nd.tanh(b[0])), s.interpolate.interpn((nd.arange(5.0), nd.arange(6.0)), a, 2 + nd.tanh(b[:, :2]))",
    "z = a - a[0, 0]; s.special.exprel(z), s.special.rgamma(z - 1), s.special.boxcox(1 + b * b, z), s.special.ellipk(z / 9), s.special.ellipe(z / 9)",
]  # fmt: skip


@pytest.mark.parametrize(("program", "device"), swept(GENERAL + REAL, 0), indirect=["device"])
def test_against_differences(program, device):
    dtype = complex if program in GENERAL else float
    inputs = (normal(5, 6, seed=seed, dtype=dtype) for seed in (1, 2))
    assert_gradients(f"s = nd.scipy; {program}", *inputs, order=2)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: nd.scipy.linalg.lu_solve(nd.scipy.linalg.lu_factor(nd.eye(2)), a),
        lambda a: nd.scipy.signal.lfilter([1], [1, 0.5], a, zi=np.zeros(1))[1],
    ],
)
def test_what_has_no_rule_says_so(f):
    with nd.Device("cpu"), pytest.raises(nd.errors.UnsupportedError, match=r"lu_solve|recursive"):
        nd.grad(lambda a: f(a).sum())(nd.ones(2))


def test_a_parameter_that_is_read_is_refused_once():
    with nd.Device("cpu"), pytest.raises(nd.errors.UnsupportedError) as caught:
        nd.grad(lambda b: nd.scipy.signal.lfilter(b, [1, 0.5], nd.ones(4)).sum())(nd.ones(2))
    assert str(caught.value).count("a gradient cannot pass") == 1
