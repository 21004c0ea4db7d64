"""Convolutions and filters against SciPy's."""

import functools
import itertools

import numpy as np
import pytest
import scipy.signal

import ndarray as nd
from ndarray.scipy import signal
from tests.checks import counted
from tests.scipy import comparing
from tests.scipy.comparing import cases, errors, launches, noise

agree = functools.partial(comparing.agree, "signal")
INPUTS = {
    "x": noise(300),
    "m": noise((9, 11)),
    "f": noise((9, 11), "float32"),
    "z": noise((9, 11), "complex128"),
    "n": noise((9, 11), "int32"),
    "v": noise((3, 40, 2)),
    "w": noise((3, 2), seed=1),
    "ba": tuple(scipy.signal.butter(3, 0.3)),
    "sos": scipy.signal.butter(5, 0.3, output="sos").tolist(),
}


@cases("""
    * convolve2d(m, w, "same", "wrap"), fftconvolve(m, w)
    convolve(x, x[:200]), correlate(x[:150], x, "same"), convolve(x[:5], x, "valid"), convolve(2.0, x[0])
    convolve(n, [[1, -2]]), convolve(n, n, "same", "fft"), convolve(x > 1, x[:3] > 0), correlate(z, z[:2])
    correlate2d(z, w, fillvalue=2j), convolve2d(n, [[1, 2]], fillvalue=7), correlate2d(w, z, "valid")
    convolve2d(f, f[:2, :2], boundary="symm"), convolve2d(m, np.tri(12), "same"), convolve(v, v[:2, :3])
    fftconvolve(f, f, "same", 1), fftconvolve(m[:1], z, "valid", [1]), oaconvolve(n, w), fftconvolve([], [])
    * lfilter(*ba, v, 1, xp.ones((1, 3, 2))), sosfilt(sos, x)
    lfilter([1, 2, 3], 2, m, 0), lfilter(x[:200], [1], x), lfilter([1, 2], [3], m, zi=m[:, :1])
    lfilter([1], [2, -1j], z), lfilter(np.float32([1, 2, 1]), np.float32([1, 0.5]), f, 0), lfilter(*ba, n)
    sosfilt(sos, v, 1, xp.ones((3, 3, 2, 2))), sosfilt(sos * 6, x, zi=xp.ones((18, 2))), sosfilt(sos[0], z)
    filtfilt(*ba, x), filtfilt(*ba, v, 1, "even", 5), filtfilt([1, 2], 1, m, 0, None), filtfilt(*ba, n, padlen=3)
    sosfiltfilt(sos, x), sosfiltfilt(sos, v, 1, "constant"), sosfiltfilt(sos, z, padlen=0)
""")
def test_results(device, expression):
    agree(expression, 32, **INPUTS)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_every_alignment(cpu, mode):
    for first, second in itertools.product([(1, 1), (2, 3), (3, 4), (6, 5)], repeat=2):
        calls = [
            f"{name}(p, q, mode, {how!r})"
            for name in ("convolve", "correlate")
            for how in ("direct", "fft")
        ]
        calls += [
            f"{name}2d(p, q, mode, {how!r})"
            for name in ("convolve", "correlate")
            for how in ("fill", "wrap", "symm")
        ]
        agree(
            ", ".join(calls),
            32,
            p=noise(first, "complex128"),
            q=noise(second, "complex128", 1),
            mode=mode,
        )


def test_a_long_signal_is_filtered_in_pieces():
    x = noise((4001, 3))
    x[700, 1], x[2000, 2] = np.nan, np.inf  # which spoil all that follows
    with counted(launches=2, downloads=0):
        y = signal.sosfilt(INPUTS["sos"], nd.asarray(x), 0)
    assert y[:, 0].max() < 9
    agree("sosfilt(sos, x, 0, xp.ones((3, 2, 3))), lfilter(*ba, x, 0)", 32, **INPUTS | {"x": x})


@pytest.mark.parametrize("poles", [[1], [1.001], [-0.99], [0.9, 0.9, 0.9]])
def test_filters_that_forget_slowly_or_never(poles):
    # A rounding error is amplified as the signal is, at worst by the filter's gain.
    agree("lfilter([1], a, x)", 1000, a=np.poly(poles).tolist(), x=noise(30_000))


def test_a_narrow_filter_in_pieces_is_as_accurate_as_scipy():
    (b, a), x = scipy.signal.butter(6, 0.03), noise(20_000)
    exact = scipy.signal.lfilter(b, a, x.astype(np.longdouble))
    ours, theirs = signal.lfilter(b, a, nd.asarray(x)).to_numpy(), scipy.signal.lfilter(b, a, x)
    assert abs(ours - exact).max() < 3 * abs(theirs - exact).max()


@errors("""
    convolve(x, m); convolve(x, x, "all"); convolve(x, x, method="best"); convolve(m, m.T, "valid")
    correlate(m, m.T, "valid", "fft"); convolve2d(x, x); convolve2d(m, w, boundary="edge")
    fftconvolve(m, w, axes=0); fftconvolve(m, w, axes=[]); fftconvolve(m, m, axes=(0, 0))
    lfilter([], [1], x); lfilter([1], m, x); lfilter([1], [0, 1], x); lfilter(*ba, x, zi=[1.0])
    lfilter(*ba, x, 1); sosfilt(m, x); sosfilt([1, 0, 0, 2, 0, 0], x); sosfilt(sos, x, zi=w.T)
    filtfilt(*ba, m); filtfilt(*ba, x, padtype="wrap"); sosfiltfilt(sos, x, padlen=300)
""")
def test_errors(expression):
    agree(expression, raises=True, **INPUTS)


def test_a_convolution_fuses_with_the_arithmetic_on_both_sides():
    assert launches(lambda x: nd.tanh(signal.convolve(x * 2, [1, 2, 1], "same")) + 1, 1 << 22) == 1
