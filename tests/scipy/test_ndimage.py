"""ndimage against SciPy. Most results are the same bit for bit."""

import functools
import itertools

import numpy as np
import pytest

import ndarray as nd
from ndarray.scipy import _windows, ndimage
from tests.checks import counted
from tests.scipy import comparing
from tests.scipy.comparing import cases, errors, launches, noise

agree = functools.partial(comparing.agree, "ndimage")
MODES = "reflect constant nearest mirror wrap grid-constant grid-mirror grid-wrap".split()
LABELS = noise((9, 11), "int32", 3) % 5
INPUTS = {
    "a": noise((9, 11)),
    "f": noise((9, 11), "float32"),
    "u": noise((9, 11), "uint8"),
    "z": noise((9, 11), "complex64"),
    "v": noise((5, 6, 7)),
    "b": noise((9, 11)) > -0.6,
    "w": noise((3, 2), seed=1),
    "points": noise((2, 40), seed=2) * 9 + 4,
    "labels": LABELS,
    "cross": [[0, 1, 0], [1, 1, 1], [0, 1, 1]],
}


@cases("""
    * convolve(f, w), correlate(u, cross, mode="constant", cval=0.5)
    convolve(a, cross, origin=(1, -1), mode="wrap"), convolve(b, cross, "int32")
    correlate(v, w, axes=(0, 2), origin=(1, 0)), correlate(v, w, axes=(2, 1), origin=(-1, 1))
    correlate(xp.where(b, a, xp.nan), cross), correlate(xp.where(b, a, xp.inf), xp.asarray(cross))
    correlate(a, np.zeros((2, 2))), correlate(a[:0], w), convolve(a[::-1].T, [[2]])
    convolve(a, w, a), convolve(u, cross, output=f)
    correlate1d(a, [1, 2, 4], 0), convolve1d(a, [1, 2, 4, 3], origin=-2), correlate1d(a, [3])
    * gaussian_filter(u, 0.6)
    gaussian_filter(f, (0, 1.5), mode=["wrap", "nearest"]), gaussian_filter1d(a, 2, 0, radius=3)
    gaussian_filter(a, 0), gaussian_filter(v, 1, axes=1, truncate=2), gaussian_filter(u[0], 20)
    uniform_filter(u, (2, 5), origin=(-1, 1)), uniform_filter1d(u, 4, 0), uniform_filter1d(u, 140)
    * sobel(f), laplace(f)
    sobel(b), rotate(a, 45, order=0), rotate(a, -135, order=0)
    prewitt(u, 0), sobel(v, 1, mode="constant", cval=2), laplace(v, axes=(0, 2)), laplace(u)
    * minimum_filter(f, 3), median_filter(f, 3)
    maximum_filter(u, footprint=cross), maximum_filter(v, (2, 3), axes=(2, 0), origin=(-1, 1))
    minimum_filter1d(u, 4, mode="constant", cval=7.5), maximum_filter1d(a, 140, 0)
    minimum_filter(u, footprint=cross, mode="constant", cval=-1), maximum_filter(b, 2)
    median_filter(a, 7), median_filter(u, footprint=np.tri(9)), median_filter(a[0], 4)
    rank_filter(a, -2, (2, 3)), rank_filter(a, 0, 2), percentile_filter(u, -20, footprint=cross)
    percentile_filter(a, 100, 3), median_filter(v, 3, axes=[1], output="float32")
    grey_erosion(a, structure=w), grey_dilation(a, structure=w), grey_dilation(u, (2, 4))
    grey_dilation(a, footprint=w > 0, origin=(1, 0)), grey_opening(u, 2), grey_closing(u, 3)
    morphological_gradient(u, 3), morphological_laplace(a, 3), white_tophat(b, 2), black_tophat(u, 3)
    grey_erosion(u, structure=w * 9), grey_dilation(f, structure=w), morphological_laplace(u, 3, output=a)
    * binary_erosion(b), binary_dilation(~b, cross, 2)
    binary_erosion(u, w > 0, origin=(1, -1), border_value=1), binary_dilation(~b, mask=a > -1, iterations=0)
    binary_opening(b), binary_closing(b, cross, 2), binary_erosion(b, [[0]]), binary_erosion(b, output=u)
    binary_fill_holes(b), binary_propagation(a > 2, mask=b), binary_hit_or_miss(b, [[1, 0]])
    * label(a > 0)
    label(a > 0.3, np.ones((3, 3))), label(v > 0.5), label(a[0] > 0, output="uint8"), label(b, output=u)
    label(a[:0]), label(xp.ones(())), label(b, np.eye(3)), label(b, np.zeros((3, 3)))
    distance_transform_edt(b)
    distance_transform_edt(v > -2, (1, 2.5, 0.5), return_indices=True), distance_transform_edt(b[0])
    distance_transform_edt(b, None, False, True), distance_transform_edt(b, distances=a)
    minimum(a, labels, [4, 1, 9, 1]), maximum(u, labels), minimum(f), maximum(a, labels, 2)
    extrema(a, labels, [1, 2]), minimum_position(a), maximum_position(a, labels, 3)
    median(a, labels, [1, 2, 0]), median(u, labels), sum_labels(u), sum(u, labels, range(7))
    find_objects(labels * (a > 1)), find_objects(labels, 7), find_objects(labels * 0)
    * map_coordinates(f, points, order=1)
    zoom(u, 1.7, order=1), zoom(a, (0.5, 2), order=0), shift(u, (1.5, -2), order=1), zoom(a, 1)
    rotate(u, 90), rotate(v, 180, (0, 2), order=0), shift(u, 0.3, "int8", mode="wrap")
""")
def test_exact_results(device, expression):
    agree(expression, **INPUTS)


@cases("""
    convolve(z, w), correlate(a, z[:2, :2]), correlate1d(z, z[0, :3], mode="constant", cval=1j)
    correlate1d(a, w[:, 0]), correlate(a, v[0].repeat(2, 0).repeat(2, 1)), gaussian_filter(a[0], 20)
    convolve(a, np.tri(17)), uniform_filter(f, 4), uniform_filter(z, 3)
    gaussian_filter(a, 1, (1, 2)), gaussian_filter1d(a, 1, order=3)
    gaussian_laplace(a, 0.5), gaussian_gradient_magnitude(v, 0.7, axes=(0, 2))
    * mean(a, labels, [3, 1, 7])
    variance(a, labels, [[1, 2]]), standard_deviation(u, labels), sum_labels(a, labels, 2), mean(a)
    center_of_mass(u), center_of_mass(abs(a), labels, [1, 4]), mean(a, labels[0], xp.arange(3))
    spline_filter(a), spline_filter1d(f, 2, 0, "float32", "grid-wrap"), spline_filter1d(u, 1)
    * map_coordinates(a[0], points[:1])
    map_coordinates(z, points, order=2, mode="nearest"), map_coordinates(a, points, prefilter=False)
    affine_transform(a, [[0.9, 0.2], [-0.1, 1.1]], (1, -0.5), (7, 12)), affine_transform(a, [0.5, 2], 0.3)
    affine_transform(a, [[1, 0.1, 2], [0, 1, 0.5], [0, 0, 1]], order=1), rotate(a, 31)
    rotate(v, -70, (2, 0), False, order=1), zoom(a, 1.5, grid_mode=True, mode="grid-constant", cval=2)
""")
def test_results_up_to_rounding(device, expression):
    agree(expression, 32, **INPUTS)


@pytest.mark.parametrize("mode", MODES)
def test_windows_in_every_mode_and_place(cpu, mode):
    for length, size in itertools.product((1, 2, 5), (2, 3, 12)):
        for origin in -(size // 2), 0, (size - 1) // 2:
            how = f"mode={mode!r}, cval=3, origin={origin}"
            expression = f"""convolve1d(x, w, 0, {how}), correlate1d(x, w, 0, {how}),
                uniform_filter1d(x, {size}, 0, {how}), grey_dilation(x, {size}, axes=0, {how})"""
            inputs = {"x": noise((length, 2), "int16"), "w": noise(size).tolist()}
            agree(f"({expression})", **inputs)


@pytest.mark.parametrize("order", range(4))
@pytest.mark.parametrize("mode", MODES)
def test_interpolation_in_every_mode(cpu, mode, order):
    expression = f"map_coordinates(x, at, None, {order}, {mode!r}, 2.5, prefilter)"
    halves = np.arange(-90, 90)[None] / 2
    for length, prefilter in itertools.product((1, 2, 17, 18), (True, False)):
        if length != 2 or not prefilter:
            for at in halves, halves + 0.3:
                agree(expression, 256, x=noise(length), at=at, prefilter=prefilter)


def test_coordinates_that_are_not_numbers_read_nothing_outside(device):
    points = nd.asarray([[np.nan, np.inf, -np.inf, 1e300, -1e300, 1]])
    for mode in "constant", "mirror":
        found = ndimage.map_coordinates(nd.arange(5.0), points, order=1, mode=mode, cval=7)
        assert found[-1] == 1 and (mode != "constant" or found[1:5].tolist() == [7] * 4)


def test_every_selection_network(cpu):
    for count in range(3, _windows.MAX_NETWORK + 2):
        for rank in {1, count // 2, count - 2}:
            agree(f"rank_filter(x, {rank}, (1, {count}))", x=noise((9, 60)))


def test_large_windows_go_in_slabs(cpu, monkeypatch):
    monkeypatch.setattr(_windows, "SLAB_ELEMENTS", 4000)
    agree("median_filter(a, 7), convolve(a, np.ones((12, 12)))", 32, **INPUTS)


def test_long_and_winding_regions(device):
    snake = np.ones((41, 41), bool)
    snake[1::4, 1:], snake[3::4, :-1] = False, False
    for x in snake, snake.T, noise((150, 150)) > -0.2, noise((20, 20, 20)) > 0.5:
        agree("label(x), label(x, np.ones([3] * x.ndim))", x=x)
        agree("distance_transform_edt(x, None, True, True)", x=x)
        if device == "cpu":
            agree("binary_fill_holes(x)", x=x)


def test_every_structure_for_labels(device):
    for half in itertools.product((0, 1), repeat=4):
        structure = np.reshape([*half, 1, *half[::-1]], (3, 3)).tolist()
        for shape in (13, 37), (1, 37), (37, 1):
            agree("label(x, structure)", x=noise(shape) > -0.3, structure=structure)


@pytest.mark.parametrize("length", [1, 31, 32, 33, 1024, 1100])
def test_distances_to_few_and_far_zeros(device, length):
    for zeros in 1, 3, 40:
        x = np.ones((5, length), bool)
        x.flat[np.random.default_rng(zeros).integers(x.size, size=zeros)] = False
        agree("distance_transform_edt(x, (7, 0.25), True, True), distance_transform_edt(x.T)", x=x)


@pytest.mark.parametrize("shape", [(4,), (3, 40), (2, 3, 4)])
def test_distances_without_any_zero(device, shape):
    agree("distance_transform_edt(x, 1.5, True, True)", x=np.ones(shape))


def test_distances_need_no_read():
    x = nd.asarray(noise((9, 9)) > 0)
    with counted(downloads=0):
        x = ndimage.distance_transform_edt(x)


@pytest.mark.parametrize("mode", ["constant", "nearest", "mirror", "reflect", "grid-wrap"])
def test_a_rotation_stores_no_coordinates_or_weights(mode):
    turned = ndimage.rotate(nd.empty((64, 64)), 30, reshape=False, mode=mode, prefilter=False)
    assert nd.explain(turned).kernels[-1].nbytes < 3 * turned.nbytes


@pytest.mark.parametrize("dtype", ["float32", "uint8", "complex64"])
def test_many_large_windows(device, dtype, monkeypatch):
    monkeypatch.setattr(_windows, "MANY_WINDOWS", 100)
    x, w = noise((45, 50), dtype), np.tri(17) * noise((17, 17)) ** 2 / 200
    if dtype == "float32":
        x[20, 20] = np.inf  # which counts for nothing under a weight of zero
    ulps = 32 * (dtype == "complex64")  # SciPy takes the parts one at a time
    agree("convolve(x, w), correlate(x.T, w.tolist(), mode='wrap')", ulps, x=x, w=w)


def test_many_large_windows_have_a_gradient(cpu, monkeypatch):
    monkeypatch.setattr(_windows, "MANY_WINDOWS", 100)
    slope = nd.grad(lambda x: ndimage.convolve(x, np.ones((12, 12)), mode="wrap").sum())
    assert (slope(nd.ones((20, 20))) == 144).all()


@pytest.mark.gpu
@pytest.mark.parametrize("level", [-3, -0.25, 0.2])
def test_regions_that_span_many_blocks(level):
    x, volume = noise((1500, 1100)) > level, noise((70, 80, 90)) > level + 0.5
    for _ in range(3):
        agree("label(x), label(x, np.ones((3, 3))), label(volume)", x=x, volume=volume)
    agree("distance_transform_edt(x, None, True, True), distance_transform_edt(v)", x=x, v=volume)


@errors("""
    convolve(a, w[0]); convolve(a, w, mode="edge"); convolve(a, w, origin=2); convolve(a, w, v)
    correlate(a, w, mode=["wrap", "wrap"]); correlate(z, w, a); correlate1d(a, []); correlate1d(a, w)
    correlate1d(a, [1], 2); correlate(a, w, axes=(0, 0)); correlate(a, z, mode="constant", cval=1j)
    gaussian_filter(a, (1, 2, 3)); gaussian_filter(a, 1, -1); gaussian_filter1d(a, 1, radius=1.5)
    gaussian_filter1d(a, 0); uniform_filter1d(a, 0); minimum_filter(a); minimum_filter(z, 3)
    maximum_filter(a, footprint=[[0]]); rank_filter(a, 9, 3); rank_filter(a, 1.5, 3)
    percentile_filter(a, 101, 3); grey_erosion(a); binary_erosion(b, [1]); binary_erosion(b, mask=b[0])
    binary_dilation(b, iterations=0.5); label(b, [[1]]); label(z)
    label(xp.arange(999) % 2, output="uint8"); distance_transform_edt(b, distances=f)
    distance_transform_edt(b, None, False); map_coordinates(a, points[:1]); shift(a, 1, order=6)
    affine_transform(a, v[0]); affine_transform(a, xp.ones((3, 3))); rotate(a[0], 5); zoom(a, (1, 2, 3))
    mean(a, labels.T, 1)
""")
def test_errors(expression):
    agree(expression, raises=True, **INPUTS)


@pytest.mark.parametrize(
    "apply",
    [
        lambda x: ndimage.convolve(x, [[0, 1, 0], [1, -4, 1], [0, 1, 0]], mode="wrap"),
        lambda x: ndimage.correlate1d(x, [1, 2, 1]),
        lambda x: ndimage.laplace(x, mode="constant"),
        lambda x: ndimage.maximum_filter1d(x, 3, 0),
    ],
)
@pytest.mark.parametrize("size", [32, 2048])
def test_a_small_filter_is_one_kernel_with_the_arithmetic_on_both_sides(apply, size):
    assert launches(lambda x: nd.tanh(apply(x * 2)) + 1, size, size) == 1


@pytest.mark.parametrize(
    ("call", "count"),
    [
        ("convolve(x, np.ones((5, 5)))", 3),
        ("sobel(x)", 2),
        ("gaussian_filter(x, 3)", 5),
        ("median_filter(x, 3)", 3),
        ("maximum_filter(x, 3)", 2),
    ],
)
def test_the_arithmetic_around_a_larger_filter_joins_its_first_and_last_kernels(call, count):
    apply = eval(f"lambda x: ndimage.{call}")
    assert launches(lambda x: nd.tanh(apply(x * 2)) + 1, 2048, 2048) == count
    assert launches(apply, 2048, 2048) == count


def test_weights_on_the_device_are_not_read():
    x, weights = nd.asarray(INPUTS["f"]), nd.asarray(INPUTS["w"])
    with counted(downloads=0, uploads=0):
        result = ndimage.convolve(x, weights)
    assert result.shape == x.shape


def test_a_structure_for_labels_must_be_symmetric():
    with pytest.raises(ValueError, match="symmetric"):
        ndimage.label(INPUTS["b"], INPUTS["cross"])


def test_a_repeated_call_sees_new_values_weights_and_outputs():
    """From the third time, a call is not run but has its instructions submitted again."""
    for step in range(8):
        x, w = noise((9, 11), "float32", step), noise((3, 2), seed=step // 4)
        expression = "convolve(x, np.array(w), x), minimum_filter(x, 3), laplace(x)"
        agree(expression, x=x, w=w.tolist())
