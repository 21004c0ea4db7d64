"""The GPU's kernels for convolutions and pooling, against the `cpu` device, which stores patches."""

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from tests.autodiff.differences import afresh, counting_passes
from tests.checks import pattern
from tests.nn.attention_formula import pretend


@pytest.fixture(params=["warps", "warpgroups"])
def tensor_cores(request, monkeypatch, backend):
    capability = backend.context.target.compute_capability
    if capability < (8, 0) or (request.param == "warpgroups" and capability != (9, 0)):
        pytest.skip("this card lacks those instructions")
    if request.param == "warps" and capability == (9, 0):
        pretend(monkeypatch, compute_capability=(8, 0), max_shared_memory=163 << 10)


def both_ways(function, hosts, device, dtype, rounded):
    """The result and every gradient, each rounded once."""
    with nd.Device(device):
        y, backward = nd.vjp(function, *[nd.asarray(each, dtype) for each in hosts])
        found = y, *backward(nd.asarray(pattern(y.shape, seed=9), dtype))
        return [each.astype(rounded).astype(float).to_numpy() for each in found]


def assert_exact(function, *hosts, dtype="bfloat16"):
    found = both_ways(function, hosts, "cuda:0", dtype, dtype)
    for ours, expected in zip(found, both_ways(function, hosts, "cpu", float, dtype), strict=True):
        np.testing.assert_array_equal(ours, expected)


def operands(*shapes):
    return [pattern(shape, seed=seed) for seed, shape in enumerate(shapes)]


def pending():
    return [kernel.name for kernel in nd.explain().kernels]


# The shapes of the image and of the weight, and the options.
CONVOLUTIONS = {
    "several tiles": ((3, 24, 11, 9), (72, 24, 3, 2), {"padding": 1}),
    "strides": ((2, 72, 7, 6), (136, 72, 3, 3), {"stride": 2, "padding": 1}),
    "phases without taps": ((2, 8, 7, 2), (8, 8, 1, 2), {"stride": 3}),
    "groups": ((2, 20, 7, 6), (32, 10, 2, 2), {"groups": 2, "padding": "same"}),
    "thin": ((2, 3, 9, 9), (5, 3, 2, 3), {"stride": (2, 3), "padding": 4, "dilation": (3, 2)}),
    "split": ((5, 8, 20, 17), (8, 8, 1, 3), {"activation": "relu"}),
    "a line": ((2, 9, 30), (8, 9, 5), {"stride": 2, "padding": 3}),
    "a thin line": ((1, 30), (8, 1, 9), {"dilation": 2}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(name, tensor_cores):
    image, weight, options = CONVOLUTIONS[name]
    convolve = nn.conv2d if len(weight) == 4 else nn.conv1d
    assert_exact(lambda *x: convolve(*x, **options), *operands(image, weight, weight[0]))


@pytest.mark.parametrize("outputs", [3, 16])
def test_a_transposed_convolution(outputs, tensor_cores):
    options = {"stride": (2, 3), "padding": 1, "output_padding": (1, 0), "activation": "relu"}
    hosts = operands((2, 8, 4, 5), (8, outputs, 4, 3), outputs)
    assert_exact(lambda *x: nn.conv_transpose2d(*x, **options), *hosts, dtype="float16")


@pytest.mark.parametrize("options", [{"groups": 8}, {"stride": 2, "dilation": 2}])
def test_what_the_kernels_leave_to_stored_patches(options):
    hosts = operands((2, 8, 7, 6), (8, 8 // options.get("groups", 1), 3, 2))
    assert_exact(lambda *x: nn.conv2d(*x, **options), *hosts, dtype="float16")


def test_a_convolution_is_one_kernel_with_its_bias_and_activation(tensor_cores):
    hosts = operands((2, 8, 8, 8), (16, 3, 3, 8), 16)

    def layer(x, weight, bias):
        x, weight = x.transpose(0, 3, 1, 2), weight.transpose(0, 3, 1, 2)
        return nn.conv2d(x, weight, bias, padding=1, activation="silu")

    arrays = [nd.asarray(each / 4, "bfloat16") for each in hosts]
    nd.eval()
    y = layer(*arrays)
    assert pending() == ["convolve"]
    expected = layer(*[each.astype(float) for each in arrays]).to_numpy()
    np.testing.assert_allclose(y.astype(float).to_numpy(), expected, rtol=2**-8)


@pytest.mark.parametrize("channels", [3, 8])
def test_a_nan_spoils_only_the_patches_that_cover_it(channels, tensor_cores):
    x, weight = operands((1, channels, 9, 9), (8, channels, 3, 3))
    x[0, 0, 0, 0] = x[0, -1, 4, 6] = np.nan
    assert_exact(lambda *arrays: nn.conv2d(*arrays, stride=2, padding=1), x, weight)


def test_misaligned_arrays(tensor_cores):
    def layers(flat):
        x, weight = flat[1:201].reshape(1, 5, 5, 8), flat[203:459].reshape(8, 2, 2, 8)
        x, weight = x.transpose(0, 3, 1, 2), weight.transpose(0, 3, 1, 2)
        return nn.conv2d(x, weight, flat[459:]) + nn.max_pool2d(x, 2, stride=1)

    assert_exact(layers, pattern(467), dtype="float16")


def test_second_derivatives(tensor_cores):
    def slope(x, weight):
        return nd.grad(lambda x: (nn.max_pool2d(nn.conv2d(x, weight), 2) ** 2).sum())(x)

    assert_exact(slope, *map(np.sign, operands((1, 8, 4, 4), (8, 8, 2, 2))), dtype="float16")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("channels", "outputs", "stride"), [(3, 64, 2), (64, 64, 1), (128, 256, 2)]
)
def test_convolutions_of_many_waves(channels, outputs, stride, tensor_cores):
    def layer(x, weight):
        return nn.conv2d(x, weight, stride=stride, padding=1)

    hosts = operands((48, channels, 57, 55), (outputs, channels, 3, 3))
    found, expected = (
        both_ways(layer, hosts, "cuda:0", x, "bfloat16") for x in ("bfloat16", float)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("channels", "dtype", "size", "options"),
    [
        (16, "bfloat16", 3, {"stride": 2, "padding": 1}),
        (3, "float32", (2, 5), {"stride": (1, 2), "dilation": 2, "padding": (0, 2)}),
        (4, "float16", 2, {"stride": 3}),
        (2, "float64", (3, 4), {"stride": (2, 3), "dilation": (3, 2), "padding": 1}),
    ],
)
def test_max_pooling_with_ties_and_nans(channels, dtype, size, options):
    x = pattern((2, channels, 9, 8))
    x[0, 0, :2, :3], x[1, 1, :5] = np.nan, -np.inf
    assert_exact(lambda x: nn.max_pool2d(x, size, **options), x, dtype=dtype)
    nd.eval(x := nd.asarray(x, dtype))
    y = nn.max_pool2d(x, size, **options)
    assert pending()[-1] == "max_pool" and y.dtype == dtype


def test_the_backward_pass_of_a_network_is_traced():
    def loss(x, weight, scale):
        y = nn.batch_norm(nn.conv2d(x, weight, activation=nn.relu), weight=scale, training=True)
        return (nn.avg_pool2d(nn.max_pool2d(y, 2), 2).mean((2, 3)) ** 2).sum()

    def gradients(seed):
        shapes = (2, 8, 5, 5), (8, 8, 2, 2), (8,)
        arrays = [nd.asarray(pattern(shape, seed=seed), "float16") for shape in shapes]
        return [each.tolist() for each in nd.grad(loss, (0, 1, 2))(*arrays)]

    with counting_passes() as passes:
        found = [gradients(seed) for seed in range(5)]
    assert len(passes) <= 2 and found[4] == afresh(lambda: gradients(4))
