"""NumPy's functions on our arrays, the fallback to the host, and the array API namespace."""

import array_api_compat
import numpy as np
import pytest

import ndarray as nd
from tests.checks import assert_same, counted, pattern


def test_numpys_functions_run_on_the_device(device):
    host = pattern((3, 4))

    def program(x):
        joined = np.concatenate([x, np.zeros_like(x)], axis=1)
        return (
            np.where(x > 0, x, 0),
            np.sum(joined, axis=0, keepdims=True),
            np.reshape(x, -1),
            np.dot(x, x.T),
            np.matmul(x, x.T),
            np.clip(x, 0, 1),
            np.amax(x),
            np.ones(2, like=x),
            np.float32(2) * x,
        )

    x = nd.asarray(host)
    with counted(downloads=0, uploads=0, host_fallbacks=0):
        found = program(x)
    assert_same(found, program(host))
    assert all(each.device == device for each in found)


def test_conversion_to_numpy_copies(device):
    x = nd.asarray(pattern((3, 4))).T
    host = np.asarray(x)
    host[...] = 99
    np.testing.assert_array_equal(np.array(x, "int8"), pattern((3, 4)).T)
    assert host.flags.f_contiguous
    if device == "cpu":
        np.asarray(x, copy=False)[0, 0] = 50
        nd.asarray(host, copy=False)[0, 0] = 51
        assert (float(x[0, 0]), host[0, 0]) == (50, 51)
    else:
        with pytest.raises(ValueError, match="without a copy"):
            np.asarray(x, copy=False)


def test_an_in_place_operator_on_a_numpy_array_keeps_it(device):
    host = alias = np.ones(3)
    host += nd.arange(3)
    assert host is alias and host.tolist() == [1, 2, 3]


def test_other_array_types_get_their_turn(device):
    class Other:
        def __array_ufunc__(self, *args, **options):
            return "theirs"

        def __array_function__(self, *args):
            return "theirs"

        def __radd__(self, other):
            return "theirs"

    x = nd.ones(2)
    assert x + Other() == np.add(x, Other()) == np.concatenate([x, Other()]) == "theirs"


def test_the_array_api_namespace(device):
    x = nd.ones(2)
    assert x.__array_namespace__() is array_api_compat.array_namespace(x) is nd
    assert array_api_compat.device(x) == device and type(x).__module__ == "ndarray"
    info = nd.__array_namespace_info__()
    assert info.default_device() == device and device in info.devices()
    assert info.default_dtypes()["real floating"] == nd.float64
    assert set(info.dtypes(kind="complex floating")) == {"complex64", "complex128"}
    with pytest.raises(ValueError, match="1999"):
        x.__array_namespace__(api_version="1999.01")


@pytest.mark.parametrize("view", ["a", "a[1:, ::2]", "a.T[::-1]", "a[:, 1]"])
def test_numpys_as_strided_finds_the_strides_that_it_was_told(device, view):
    windows = f"np.lib.stride_tricks.as_strided({view}, (2, 2), {view}.strides[:1] * 2)"
    host = np.arange(20.0).reshape(4, 5)
    found = eval(windows, {"np": np, "a": nd.asarray(host)})
    assert (found == eval(windows, {"np": np, "a": host})).all() and not found.flags.writeable


def test_broadcasting_with_what_has_no_device_form(device):
    x, nothing, names = np.broadcast_arrays(nd.ones((2, 1)), None, ["a", "b"])
    assert (x.device, x.shape) == (device, (2, 2))
    assert (nothing.tolist(), names.tolist()) == ([[None] * 2] * 2, [["a", "b"]] * 2)


def test_an_integer_scalar_repeats_a_sequence(device):
    two = nd.arange(3).max()
    assert ([1] * two, two * (1,)) == ([1, 1], (1, 1))
    assert ([1] * nd.asarray(2)).tolist() == [2]


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.complex128, np.int32, np.int64])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_numpys_scalars_keep_their_dtype_on_either_side(kind, dtype, device):
    def results(x):
        s = kind(2)
        return [s * x, x - s, s / x, np.add(s, x), np.power(x, s), x == s]

    host = np.array([1, 2, 4], dtype)
    for ours, theirs in zip(results(nd.asarray(host)), results(host), strict=True):
        assert type(ours) is nd.NDArray and ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours.to_numpy(), theirs, rtol=1e-6)
