"""Fourier transforms against NumPy, and the launches that they take."""

import numpy as np
import pytest

import ndarray as nd
from ndarray._backends.cuda.ops import fourier
from ndarray.fft import _passes as passes
from tests.checks import DTYPES, agree, assert_same, counted, pattern

ONE_AXIS = "fft ifft rfft irfft hfft ihfft".split()
SEVERAL_AXES = "fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn".split()


def assert_close(found, expected, label=""):
    """Within a few units in the last place of the largest term, and laid out alike."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
    bound = 16 * np.finfo(expected.dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found.to_numpy(), expected, 0, bound, False, label)
    assert found.strides == expected.strides or min(expected.shape) <= 1, label


def check(name, host, view=lambda x: x, **options):
    """NumPy's function gives the same for both kinds of array, and leaves ours as it was."""
    x, function = nd.asarray(host), getattr(np.fft, name)
    found = function(view(x), **options)
    assert_close(found, function(view(host), **options), f"{name} {options}")
    assert_same(x, host)
    assert not nd.shares_memory(found, x)


def input_for(name, shape, precision="f"):
    """Complex inputs are not Hermitian, so the inverse real transforms must ignore a part."""
    return pattern(shape, precision if name.startswith(("rfft", "ihfft")) else precision.upper())


def test_every_name_is_there():
    assert sorted(nd.fft.__all__) == sorted(np.fft.__all__)


@pytest.mark.parametrize("precision", "fd")
@pytest.mark.parametrize("name", ONE_AXIS + SEVERAL_AXES)
def test_plain_calls(device, name, precision):
    for shape in (4, 6, 10), (3, 5, 7):
        check(name, input_for(name, shape, precision))


@pytest.mark.parametrize("name", ONE_AXIS)
def test_lengths_axes_and_norms(device, name):
    host = input_for(name, (4, 6, 10))
    for n, axis, norm in [
        (None, 0, "ortho"), (5, 0, None), (None, 1, "forward"), (7, -1, "backward"), (26, 2, "ortho"),
        (1, 1, None), (2, -1, None), (131, 0, None),
    ]:  # fmt: skip
        check(name, host, n=n, axis=axis, norm=norm)


@pytest.mark.parametrize("name", SEVERAL_AXES[4:])
def test_sets_of_axes(device, name):
    host = input_for(name, (2, 3, 4, 6))
    for axes in None, (0, 1), (0, 1, 2), (1, 2), (0, 3), (3, 2), (3, 1, 2), (3, 3), (2, 3, 2):
        check(name, host, axes=axes)
    for s in (-1, 9), (5, 3), (1, 4), (4, 1), (1, 1):
        check(name, host, s=s, axes=(2, 3), norm="ortho")


@pytest.mark.parametrize("name", ["ifft", "rfft", "irfft", "rfft2"])
def test_views(device, name):
    for view in (
        lambda x: x.T,
        lambda x: x[1],  # of real elements, it is not aligned as cuFFT needs
        lambda x: x[::-1, :, ::2],
        lambda x: x[:, 1:],
        lambda x: x[:0],
        lambda x: np.broadcast_to(x[0], (1, 5, 7)),
    ):
        check(name, input_for(name, (3, 5, 7)), view)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    with nd.Device("cpu"):
        for name in ONE_AXIS + SEVERAL_AXES:
            if "complex" not in dtype or not name.startswith(("rfft", "ihfft")):
                # A length of 4 or 8, since NumPy rounds the scale of a float16 to float16.
                check(name, pattern((4, 5 if name.startswith(("irfft", "hfft")) else 4), dtype))


def test_bfloat16_follows_float16(device):
    x = nd.asarray(pattern(5), "bfloat16")
    assert_close(nd.fft.rfft(x), np.fft.rfft(pattern(5)))
    assert nd.fft.irfft(x).dtype == x.dtype


@pytest.mark.parametrize("n", [8, 9])
def test_the_imaginary_parts_that_no_real_signal_has_are_ignored(device, n):
    host = pattern((3, 5), "complex64")
    host.imag[:, [0] if n % 2 else [0, -1]] = np.nan
    check("irfft", host, n=n)


@pytest.mark.parametrize(
    "call",
    [
        "fft(a, 0)", "fft(a, 2.0)", "fft(a, axis=2)", "fft(a, norm='none')", "ifft(a[:, :0])", "irfft(a[:, :1])",
        "rfft(a * 1j)", "fftn(a, (2,), (0, 1))", "fft2(a[0])", "irfftn(a, axes=())", "fft(a, out=a)",
        "fft(a, 3, out=a * 1j)", "fftfreq(2.5)", "fftfreq(0)", "fftshift(a, 2)", "fftn(a, axes=())",
        "fft(a[:, :0], 3)", "fft([2, 0, 0, 0])", "fftfreq(8)", "fftfreq(7, 0.3)", "rfftfreq(9, 2)", "rfftfreq(1)",
        "fftfreq(4, a[0, 0] * 0 + 0.5)", "fftshift(a)", "ifftshift(a)", "fftshift(a, 0)", "ifftshift(a, [-1])",
    ],
)  # fmt: skip
def test_calls(device, call):
    agree(f"xp.fft.{call}", pattern((3, 4), "float64"))


def test_a_real_transform_needs_an_axis(device):
    """NumPy 2.6 returns the real input, and earlier ones raise."""
    with pytest.raises(IndexError, match="at least one axis"):
        nd.fft.rfftn(nd.ones(3), axes=())


def test_out(device):
    host = pattern((4, 6), "complex64")
    x, out = nd.asarray(host), nd.empty((4, 10), "float32")
    assert nd.fft.irfft(x, out=out) is out and nd.fft.fft2(x, out=x) is x
    assert_close(out, np.fft.irfft(host))
    assert_close(x, np.fft.fft2(host))


def test_lengths_without_axes_are_deprecated(device):
    with pytest.warns(DeprecationWarning, match="s without axes"):
        assert nd.fft.fftn(nd.ones((2, 3, 4)), (5, 2)).shape == (2, 5, 2)


def test_results_stay_on_the_device_of_the_input():
    x = nd.ones(4, device="cpu")
    frequencies = nd.fft.rfftfreq(4, device="cpu", dtype="float32")
    results = nd.fft.fft(x), nd.fft.fftfreq(4, x[0]), frequencies
    assert {each.device for each in results} == {x.device} and frequencies.dtype == "float32"


LAUNCHES = {
    "fft(z)": 1, "fft(z, axis=0)": 1, "fft(z.T)": 1, "fftn(z)": 1, "fft2(z)": 1, "fft2(z, axes=(0, 1))": 1,
    "fftn(z, axes=(0, 2))": 2, "fft(z, axis=1)": 3, "ifft(z, axis=1)": 3, "ifftn(z)": 2, "fft(x * 2 + 1)": 2,
    "rfft(x)": 1, "rfft(x, axis=0)": 3, "rfftn(x)": 1, "irfft(z)": 3, "irfftn(z)": 3, "hfft(z)": 3,
    "fft(z).conj() * 2": 2, "ifft(z * x).real": 2, "fftfreq(9)": 1,
}  # fmt: skip


@pytest.mark.parametrize("call", LAUNCHES)
def test_launches(call):
    x, z = (nd.asarray(pattern((4, 6, 10), dtype)) for dtype in "fF")
    with counted(launches=LAUNCHES[call]):
        result = eval(f"nd.fft.{call}", {"nd": nd, "x": x, "z": z})
    assert result.size


@pytest.mark.parametrize("shape", [(2, 1, 2), (3, 4, 6), (4, 5, 7), (2, 3, 1)], ids=str)
def test_a_real_signal_s_spectrum_is_mirrored_from_its_half(device, shape, monkeypatch):
    monkeypatch.setattr(passes, "MIN_MIRRORED", 0)
    host = pattern(shape, "float64")
    for name in "fftn", "ifftn":
        for axes in (2,), (0, 2), (2, 1), (0, 1, 2), (1,):
            check(name, host, axes=axes)
            check(name, host, lambda x: x.T, axes=axes)
        check(name, host, s=(5, 3), axes=(1, 2), norm="ortho")


def test_a_filter_takes_one_kernel_between_its_transforms():
    host, weights = pattern((256, 256), "float64"), pattern((256, 256), "float64", 1)
    a, k = nd.asarray(host), nd.asarray(weights)
    with counted(launches=3):
        found = nd.fft.ifft2(k * nd.fft.fft2(a)).real
    assert_close(found, np.fft.ifft2(weights * np.fft.fft2(host)).real)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_large_arrays_take_several_calls(name, monkeypatch):
    monkeypatch.setattr(passes, "MIN_CALL_BYTES", 0)
    monkeypatch.setattr(fourier, "MAX_BATCHED", 30)
    for shape in (3, 4, 6), (3, 5, 7):
        check(name, input_for(name, shape), axis=1)
        check(name, input_for(name, shape), n=9)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1 << 20,), (100_003,), (1000, 1018), (64, 81, 130)])
@pytest.mark.parametrize("name", SEVERAL_AXES[4:])
def test_long_transforms(name, shape):
    host = input_for(name, shape, "d")
    for axes in (None, *([axis] for axis in range(len(shape)))):
        found, expected = (getattr(xp.fft, name)(host, axes=axes) for xp in (nd, np))
        assert np.linalg.norm(found.to_numpy() - expected) < 1e-14 * np.linalg.norm(expected)


@pytest.mark.gpu
def test_more_elements_than_32_bits_count(whole_card):
    x = nd.zeros(((1 << 32) // 999 + 1, 999), "float32")
    x[:, 0] = 1
    terms = nd.fft.rfft(x)
    del x
    error = abs(terms - 1).max()
    assert float(error) < 1e-5
