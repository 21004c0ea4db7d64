"""Convolutions, pooling and the norms by channel, against loops in NumPy; and their gradients."""

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from tests.autodiff.differences import assert_gradients, exhaustive_on_the_gpu, normal, swept
from tests.checks import assert_same, pattern


def pair(value):
    return np.broadcast_to(value, 2)


def patches(x, widths, stride=1, padding=0, dilation=1, fill=0.0):
    """(batch, channels, rows, columns, *widths)."""
    reaches = pair(dilation) * (pair(widths) - 1)
    ends = (
        [(n // 2, n - n // 2) for n in reaches]
        if padding == "same"
        else pair(padding)[:, None].repeat(2, 1)
    )
    x = np.pad(x, [(0, 0), (0, 0), *ends], constant_values=fill)
    windows = np.lib.stride_tricks.sliding_window_view(x, reaches + 1, (2, 3))
    return windows[:, :, *(slice(None, None, n) for n in (*pair(stride), *pair(dilation)))]


def conv2d(x, weight, groups=1, **steps):
    parts = zip(np.split(x, groups, 1), np.split(weight, groups), strict=True)
    return np.concatenate(
        [np.einsum("nchwij,ocij->nohw", patches(x, w.shape[2:], **steps), w) for x, w in parts], 1
    )


OPTIONS = [
    {"stride": 2, "padding": 1},
    {"groups": 2, "padding": (2, 0), "dilation": (2, 1), "stride": (1, 3)},
    {},
    {"groups": 4, "padding": "same"},
    {"stride": 4, "padding": 4},
]


@pytest.mark.parametrize(("options", "device"), swept(OPTIONS, 1), indirect=["device"])
def test_convolutions(options, device):
    x, bias = pattern((2, 4, 7, 6), "float64"), pattern(8, "float64")
    weight = pattern((8, 4 // options.get("groups", 1), 3, 2), "float64", 1)
    expected = conv2d(x, weight, **options)
    assert_same(nn.conv2d(x, weight, **options), expected)
    last = nd.asarray(x.transpose(0, 2, 3, 1), order="C").transpose(0, 3, 1, 2)
    found = nn.conv2d(last[1], weight, bias, activation="relu", **options)
    assert_same(found, np.maximum(expected[1] + bias[:, None, None], 0))
    program = lambda x, w, b: nn.conv2d(x, w, b, activation="silu", **options)  # noqa: E731
    assert_gradients(program, normal(*x.shape), weight / 9, bias, order=1 + (device == "cpu"))


@pytest.mark.parametrize(("options", "device"), swept(OPTIONS[:3], 0), indirect=["device"])
def test_a_transposed_convolution_is_the_transpose(options, device):
    weight = pattern((2, 4 // options.get("groups", 1), 3, 2), "float64", 1)
    units = np.eye(4 * 6 * 7).reshape(-1, 4, 6, 7)
    matrix = conv2d(units, weight, **options)
    y, bias = pattern((3, *matrix.shape[1:]), "float64"), pattern(4, "float64")
    least = nn.conv_transpose2d(y, weight, **options).shape[2:]
    options = options | {"output_padding": (6 - least[0], 7 - least[1])}
    expected = np.einsum("iohw,nohw->ni", matrix, y).reshape(3, 4, 6, 7) + bias[:, None, None]
    assert_same(nn.conv_transpose2d(y, weight, bias, **options), expected)
    assert_same(nn.conv_transpose2d(y[0], weight, bias, **options), expected[0])
    program = lambda *arrays: nn.conv_transpose2d(*arrays, **options)  # noqa: E731
    assert_gradients(program, y, weight, bias, order=1 + (device == "cpu"))


@pytest.mark.parametrize(
    ("options", "device"),
    swept(
        [
            {"padding": 1},
            {"padding": (3, 0), "dilation": (1, 2)},
            {"padding": "same", "groups": 2},
            {"stride": (4, 3), "padding": 1},
        ],
        0,
    ),
    indirect=["device"],
)
def test_gradients_with_fewer_outputs_than_inputs(options, device):
    weight = normal(2, 4 // options.get("groups", 1), 3, 2)
    assert_gradients(lambda x, w: nn.conv2d(x, w, **options), normal(2, 4, 6, 5), weight, order=2)


def test_one_dimension_and_no_elements():
    with nd.Device("cpu"):
        x, weight = pattern((2, 4, 9)), pattern((6, 2, 3), seed=1)
        expected = conv2d(x[:, :, None], weight[:, :, None], 2, stride=2, padding=(0, 1))[:, :, 0]
        assert_same(nn.conv1d(x, weight, stride=2, padding=1, groups=2), expected)
        assert_same(nn.conv1d(x[0], weight, stride=2, padding=1, groups=2), expected[0])
        assert nn.conv1d(x[:0], weight, groups=2).shape == (0, 6, 7)
        assert not nd.grad(lambda w: nn.conv1d(x[:0], w, groups=2).sum())(weight).any()
        assert nn.max_pool2d(nd.ones((0, 2, 4, 4)), 2).shape == (0, 2, 2, 2)


def test_a_wide_convolution_is_a_gather_and_a_product_with_its_epilogue():
    dtype = "float32"
    x = nd.asarray(pattern((2, 8, 8, 8)), dtype).transpose(0, 3, 1, 2)
    weight = nd.asarray(pattern((16, 3, 3, 8), seed=1), dtype).transpose(0, 3, 1, 2)
    bias = nd.asarray(pattern(16), dtype)
    nd.eval()
    y = nn.conv2d(x, weight, bias, padding=1, activation="relu")
    *_, gather, product = kernels = nd.explain().kernels
    assert all(each.nbytes < 1024 for each in kernels[:-2])  # those make indices
    assert "gather" in gather.operations and product.name == "cublasLtMatmul"
    x, weight, bias = (each.astype(float).to_numpy() for each in (x, weight, bias))
    expected = np.maximum(conv2d(x, weight, padding=1) + bias[:, None, None], 0)
    np.testing.assert_allclose(y.astype(float).to_numpy(), expected, rtol=2**-8)


POOLS = [(3, {"stride": 2, "padding": 1}), (2, {}), ((3, 2), {"stride": 1, "padding": (0, 1)})]


@pytest.mark.parametrize(("case", "device"), swept(POOLS, 0), indirect=["device"])
def test_pooling(case, device):
    (size, options), x = case, normal(2, 3, 7, 6) - 2
    windows = patches(x, size, **{"stride": size} | options, fill=np.nan)
    assert_same(nn.max_pool2d(x, size, **options), np.nanmax(windows, (4, 5)))
    assert_same(nn.avg_pool2d(x[0], size, **options), np.nan_to_num(windows[0]).mean((3, 4)), 1e-12)
    found = nn.avg_pool2d(x, size, count_include_pad=False, **options)
    assert_same(found, np.nanmean(windows, (4, 5)), 1e-12)
    program = lambda x: (nn.max_pool2d(x, size, **options), nn.avg_pool2d(x, size, **options))  # noqa: E731
    assert_gradients(program, x, order=1 + (device == "cpu"))


def test_the_first_of_equals_wins_a_dilated_pool():
    with nd.Device("cpu"):
        found = nd.grad(lambda x: nn.max_pool2d(x, 2, stride=1, dilation=2).sum())(
            nd.ones((1, 3, 4))
        )
        assert found.tolist() == [[[1, 1, 0, 0], [0] * 4, [0] * 4]]


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@exhaustive_on_the_gpu
def test_batch_norm(device):
    x, weight, bias = normal(4, 3, 5) * 2 + 7, normal(3), normal(3, seed=1)
    mean, variance = nd.zeros(3), nd.ones(3)

    def trained(x):
        y = nd.checkpoint(nn.batch_norm)(x, mean, variance, weight, bias, training=True)
        return (y * y).sum(), (y, mean.tolist())

    _, (y, seen) = nd.grad(trained, has_aux=True)(x)
    assert_same(y, standardised(x, (0, 2)) * weight[:, None] + bias[:, None], 1e-9)
    assert_same((mean, variance), (0.1 * x.mean((0, 2)), 0.9 + 0.1 * x.var((0, 2), ddof=1)), 1e-12)
    expected = (x - np.array(seen)[:, None]) / np.sqrt(variance.to_numpy() + 1e-5)[:, None]
    assert_same(nn.batch_norm(x, mean, variance), expected, 1e-12)


@pytest.mark.parametrize("first", [0, 1000])
def test_a_narrow_batch_keeps_its_variance_far_from_zero(first, device):
    x = pattern((70, 8, 3), "float64") + 1000
    x[:2] = first
    mean, variance = nd.zeros(8, "float32"), nd.ones(8, "float32")
    found = nn.batch_norm(nd.asarray(x, "float16"), mean, variance, training=True, momentum=1)
    np.testing.assert_allclose(found.to_numpy(), standardised(x, (0, 2)), rtol=2**-10, atol=1e-4)
    np.testing.assert_allclose(mean.to_numpy(), x.mean((0, 2)), rtol=1e-6)
    np.testing.assert_allclose(variance.to_numpy(), x.var((0, 2), ddof=1), rtol=5e-5)


@exhaustive_on_the_gpu
def test_group_norm_rounds_once(device):
    x, weight = (pattern((2, 6, 5), "float64") + 100, normal(6))
    expected = standardised(x.reshape(2, 3, -1), 2).reshape(x.shape) * weight[:, None]
    found = nn.group_norm(nd.asarray(x, "bfloat16"), 3, weight)
    assert found.dtype == "bfloat16"
    np.testing.assert_allclose(found.astype(float).to_numpy(), expected, rtol=2**-8, atol=1e-5)


NORMS = [
    "nn.batch_norm(a, None, None, b[0], b[1], training=True)",
    "nn.batch_norm(a, b[0], b[1] ** 2, b[1]), nn.batch_norm(a[..., 0], training=True)",
    "y = nn.group_norm(a, 2, b[0], b[1]); a += 1; y, nn.group_norm(a, 1), nn.group_norm(a, 4, bias=b[0])",
]


@pytest.mark.parametrize(("program", "device"), swept(NORMS, 0), indirect=["device"])
def test_gradients_of_the_norms(program, device):
    assert_gradients(program, normal(3, 4, 5), normal(2, 4), order=1 + (device == "cpu"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("nn.conv2d(x[0, 0], w)", "takes an input of 4 axes"),
        ("nn.conv2d(x[:, 1:], w)", "for 3 channels"),
        ("nn.conv2d(x, w, groups=0)", "groups"),
        ("nn.conv2d(x, w, x[0, 0, 0])", "bias"),
        ("nn.conv2d(x, w, stride=0)", "stride"),
        ("nn.conv2d(x, w, padding=(1, 1, 1))", "padding"),
        ("nn.conv2d(x, w, padding='same', stride=2)", "stride of 1"),
        ("nn.conv2d(x, w, dilation=3)", "does not fit"),
        ("nn.conv2d(x, w, activation='tan')", "activation"),
        ("nn.conv_transpose2d(x[:, :2], w, output_padding=1)", "output_padding"),
        ("nn.conv_transpose2d(x[:, :2], w, padding=4)", "leave nothing"),
        ("nn.max_pool2d(x, 2, padding=2)", "more than half"),
        ("nn.avg_pool2d(x[0, 0], 2)", "height"),
        ("nn.batch_norm(x)", "running_mean"),
        ("nn.batch_norm(x[:1, :, 0, 0], training=True)", "several values"),
        ("nn.batch_norm(x, weight=w, training=True)", "weight must"),
        ("nn.batch_norm(x, np.zeros(4), np.ones(4), training=True)", "writable"),
        ("nn.group_norm(x, 3)", "divide"),
        ("nn.top_k(x, 6)", "shorter"),
        ("nn.cross_entropy(x, x, weight=w)", "weight must"),
        ("nn.rope(x, frequencies=[1.0], dims=4)", "frequencies"),
        ("nn.rope(x, positions=[1, 2], dims=4)", "broadcast"),
    ],
)
def test_bad_input(call, message):
    with nd.Device("cpu"), pytest.raises(nd.errors.Error, match=message):
        eval(call, {"nn": nn, "np": np, "x": nd.ones((2, 4, 5, 5)), "w": nd.ones((2, 4, 3, 3))})
