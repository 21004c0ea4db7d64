"""The public functions: their arguments, their conventions and what they refuse."""

import collections
import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndarray as nd
from ndarray._core.devices import backend_for
from ndarray._ir.listeners import listeners
from ndarray.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from tests.autodiff.differences import assert_gradients, exhaustive_on_the_gpu, normal

Pair = collections.namedtuple("Pair", "left right")


def vector():
    return nd.asarray([1.0, 2.0, 3.0])


@exhaustive_on_the_gpu
def test_arguments_and_results_may_nest(device):
    def f(scale, params, *, shift):
        total = (params["w"][0] * params["w"][1].left).sum() * scale + params["b"] ** 2
        return total + shift, {"label": "anything", "twice": params["b"] * 2}

    params = {"w": [vector(), Pair(np.ones(3), None)], "b": 3.0, "unused": (vector(),)}
    (value, aux), found = nd.value_and_grad(f, -1, has_aux=True)(2, params, shift=1)
    assert (float(value), aux["label"], float(aux["twice"])) == (22, "anything", 6)
    assert found["w"][0].tolist() == [2, 2, 2] and found["w"][1].left.tolist() == [2, 4, 6]
    assert found["w"][1].right is None and float(found["b"]) == 6
    assert type(found["unused"]) is tuple and found["unused"][0].tolist() == [0, 0, 0]
    (by_scale, _), aux = nd.grad(f, (0, 1), has_aux=True)(2.0, params, shift=1)
    assert float(by_scale) == 6 and aux["label"] == "anything"


@exhaustive_on_the_gpu
def test_each_argument_is_its_own_variable(device):
    x = vector()
    assert nd.grad(lambda y: (x * y).sum())(x).tolist() == [1, 2, 3]
    first, second = nd.grad(lambda a, b: (a + b).sum() + a[0], (0, 1))(x, x)
    assert (first.tolist(), second.tolist()) == ([2, 1, 1], [1, 1, 1])


def test_gradients_share_no_memory_and_can_be_written(device):
    g = vector()
    _, backward = nd.vjp(lambda a, b: a + b, vector(), vector())
    first, second = backward(g)
    first += 1
    assert (first.tolist(), second.tolist(), g.tolist()) == ([2, 3, 4], [1, 2, 3], [1, 2, 3])


def test_a_gradient_is_laid_out_as_its_argument():
    x = nd.asarray(normal(3, 4), "float32", order="F")
    gradient = nd.grad(lambda x: (x.astype(float) * np.ones((3, 4))).sum())(x)
    assert (gradient.dtype, gradient.strides) == (x.dtype, x.strides)


def test_a_backward_pass_outlives_writes_and_can_be_repeated(device):
    x, weights = vector(), vector()
    out, backward, aux = nd.vjp(
        lambda x: ({"a": nd.exp(x), "b": x * x * weights, "n": x.argmax()}, 5), x, has_aux=True
    )
    for array in x, weights, out["a"], out["b"]:
        array[...] = 0
    for _ in range(2):
        (found,) = backward({"a": [1, 0, 0], "b": np.array([0.0, 1, 1]), "n": None})
        np.testing.assert_allclose(found.to_numpy(), [np.e, 8, 18])
    assert aux == 5 and backward(None)[0].tolist() == [0, 0, 0]


def test_what_another_library_writes_later_is_not_seen():
    with nd.Device("cpu"):
        theirs, ours = np.ones(3), vector()
        shared = nd.from_dlpack(theirs, copy=False)
        _, backward = nd.vjp(lambda x: x * shared * ours * x, vector())
        theirs[...] = np.from_dlpack(ours)[...] = 0
        assert backward(np.ones(3))[0].tolist() == [2, 8, 18]


@exhaustive_on_the_gpu
def test_complex_numbers_follow_jax(device):
    assert complex(nd.grad(lambda z: abs(z) ** 2)(3 + 4j)) == pytest.approx(6 - 8j)
    assert complex(nd.vjp(lambda z: z * z, 3 + 4j)[1](1j)[0]) == 1j * (6 + 8j)
    assert float(nd.vjp(lambda x: x * (2 + 5j), 1.0)[1](1j)[0]) == -5


def test_third_derivatives_and_no_confusion_between_levels():
    with nd.Device("cpu"):
        assert float(nd.grad(nd.grad(nd.grad(lambda x: x**4)))(2.0)) == 48
        assert float(nd.grad(lambda x: x * nd.grad(lambda y: x + y)(x))(1.0)) == 1
        _, backward = nd.vjp(nd.sin, 0.5)
        assert float(nd.grad(lambda g: backward(g)[0])(1.0)) == np.cos(0.5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@exhaustive_on_the_gpu
def test_narrow_floats_are_summed_and_scaled_in_float32(dtype, device):
    x, bias = nd.ones((70_000, 2), dtype), nd.zeros(2, dtype)
    found = nd.grad(lambda bias: (x + bias).mean() * 1024)(bias)
    assert found.dtype == dtype
    np.testing.assert_allclose(found.astype(float).to_numpy(), 512, rtol=2**-8)


def test_routines_that_have_been_traced_hide_nothing():
    x, places = nd.asarray(normal(6)), nd.asarray([0, 0, 1, 1, 1, 2])

    def f(x):
        totals = nd.zeros(3)
        nd.add.at(totals, places, x)
        return (totals * vector()).sum()

    for _ in range(3):
        f(x)
    for _ in range(3):
        assert nd.grad(f)(x).tolist() == [1, 1, 2, 2, 2, 3]


@exhaustive_on_the_gpu
def test_threads_take_gradients_together_and_may_help_with_one(device):
    x = vector()

    def f(x, n):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda i: x[i] * x[i] * n, range(3)))

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: nd.grad(f)(x, n).tolist(), range(2, 14)))
    assert found == [[2 * n, 4 * n, 6 * n] for n in range(2, 14)]


def test_nothing_listens_afterwards_even_after_an_error(device):
    backend, escaped = backend_for(device), []
    before = backend.submit
    with pytest.raises(ZeroDivisionError):
        nd.grad(lambda x: escaped.append(x * 2) or 1 / 0)(vector())
    assert backend.submit == before and not listeners
    assert escaped[0].tolist() == [2, 4, 6]
    assert nd.grad(lambda x: (x * escaped[0]).sum())(vector()).tolist() == [2, 4, 6]


def test_a_gradient_can_be_captured_in_a_graph():
    x, out = vector(), nd.zeros(3)
    with nd.cuda.Graph() as graph:
        out[...] = nd.grad(lambda x: (x * x).sum())(x)
    x += 1
    graph.launch()
    assert out.tolist() == [4, 6, 8]


def test_a_graph_may_not_overwrite_what_an_earlier_pass_saved():
    x = vector()
    _, backward = nd.vjp(nd.sin, x)
    with pytest.raises(nd.errors.CaptureError, match="earlier vjp"), nd.cuda.Graph():
        x += 1
    np.testing.assert_allclose(backward(nd.ones(3))[0].to_numpy(), np.cos([1, 2, 3]))
    del backward
    with nd.cuda.Graph() as graph:
        x -= nd.grad(lambda x: (x.__imul__(x)).sum())(x) / 4
    graph.launch()
    graph.launch()
    assert x.tolist() == [0.25, 0.5, 0.75]


@exhaustive_on_the_gpu
def test_constants(device, capsys):
    def f(x):
        print(x, f"{x[0]:.1f}", repr(x[1]))
        fixed = nd.stop_gradient({"x": x, "n": 2})
        assert fixed["x"].tolist() == [1, 2, 3] and fixed["n"] == 2
        return (x * fixed["x"]).sum() + x[0] * float(x[2]) + x[1] * x[1].item() + nd.floor(x[2])

    assert nd.grad(f)(vector()).tolist() == [4, 4, 3]
    assert capsys.readouterr().out.startswith("[1. 2. 3.] 1.0 array(2.")


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (DTypeError, "shape \\(3,\\)", lambda: nd.grad(nd.sin)(vector())),
        (DTypeError, "complex128", lambda: nd.grad(lambda x: x * 1j)(1.0)),
        (DTypeError, "not a float", lambda: nd.grad(lambda x: float(x))(1.0)),
        (DTypeError, "not int64", lambda: nd.grad(nd.sin)(1)),
        (DTypeError, "not by str", lambda: nd.grad(nd.sin)({"a": "b"})),
        (DTypeError, "a pair", lambda: nd.grad(nd.sin, has_aux=True)(1.0)),
        (DTypeError, "argnums", lambda: nd.grad(nd.sin, "x")),
        (DTypeError, "of a function", lambda: nd.grad(vector())),
        (ArgumentError, "1 positional", lambda: nd.grad(nd.sin, 1)(1.0)),
        (ArgumentError, "twice", lambda: nd.grad(nd.sin, (0, -1))(1.0)),
        (ShapeError, "shape \\(3,\\), not \\(\\)", lambda: nd.vjp(nd.sin, vector())[1](1.0)),
        (DTypeError, "complex128", lambda: nd.vjp(nd.sin, 1.0)[1](1j)),
        (ArgumentError, "a sequence of 2", lambda: nd.vjp(nd.modf, 1.0)[1](1.0)),
    ],
)
def test_bad_calls(error, message, call):
    with nd.Device("cpu"), pytest.raises(error, match=message):
        call()


def _into_shared_memory(x):
    target = nd.zeros(3)
    capsule = target.__dlpack__()
    target[...] = x
    return capsule


LEAKS = {
    "a copy to the host": [
        np.asarray,
        nd.NDArray.to_numpy,
        pickle.dumps,
        lambda x: nd.arange(x[2]),
    ],
    "to another device": [lambda x: x.to_device("cpu" if x.device != "cpu" else "cuda:0")],
    "an export": [lambda x: x.__dlpack__()],
    "another library shares": [_into_shared_memory],
    "numpy.vectorize, which runs on the host": [nd.vectorize(abs)],
    "numpy.lib.scimath.sqrt": [nd.emath.sqrt],
    "a view of float64 as int64": [lambda x: x.view("int64") + 1],
    "a number that forward reads": [lambda x: nd.nn.leaky_relu(x, x[0])],
    r"gammainc, at .*test_transforms.py, line \d+.* shape": [lambda x: nd.special.gammainc(x, 1)],
    "draw_gamma": [lambda x: nd.random.default_rng(0).gamma(x)],
    "scale_all": [lambda x: (nd.optim.clip_grad_norm(x, 1), x)[1]],
}


@pytest.mark.parametrize(("message", "leak"), [(m, f) for m, own in LEAKS.items() for f in own])
def test_no_dependence_is_lost_in_silence(message, leak, device):
    with pytest.raises(UnsupportedError, match=message):
        nd.grad(lambda x: leak(x * 2).sum())(vector())


def test_custom_kernels_and_graphs_are_refused():
    ufunc = nd.elementwise("squared", "T x", "T y", "x * x")
    kernel = nd.compile_kernel('extern "C" __global__ void touch(double* x) {}', "touch")
    static = nd.zeros(3)
    with nd.cuda.Graph() as graph:
        static *= 2
    leaks = {
        "squared.* custom kernel": ufunc,
        "a custom kernel": lambda x: kernel.launch(1, 1, [x]),
        "an export": lambda x: x.__cuda_array_interface__,
        "a graph": lambda x: nd.copyto(static, x) or graph.launch(),
    }
    for message, leak in leaks.items():
        with pytest.raises(UnsupportedError, match=message):
            nd.grad(lambda x, leak=leak: leak(x).sum())(vector())


def test_an_operation_without_a_rule_is_harmless_off_the_path(device):
    def f(x):
        return (x * nd.stop_gradient(nd.special.gammainc(x, 0))).sum(), nd.special.gammainc(x, 1)

    assert nd.grad(f, has_aux=True)(vector())[0].tolist() == [0, 0, 0]


@nd.custom_vjp
def on_host(x, pair, power=2):
    return {"y": nd.asarray(x.to_numpy() ** power) * pair[0], "same": x}


on_host.defvjp(
    lambda x, pair, power: (on_host(x, pair, power), (x, pair[0], power)),
    lambda saved, g: (
        g["y"] * saved[2] * saved[0] ** (saved[2] - 1) * saved[1] + g["same"],
        [g["y"] * saved[0] ** saved[2], None],
        None,
    ),
)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_custom_rule(dtype):
    def f(a, b):
        out = on_host(a, (b, b), power=3)
        a *= 2
        out["same"] += b
        return out, a, on_host(b, [a, 1.0])["y"]

    with nd.Device("cpu"):
        assert_gradients(f, normal(3, dtype=dtype), normal(3, seed=1, dtype=dtype))


@exhaustive_on_the_gpu
def test_a_custom_rule_replaces_the_gradient_and_can_be_differentiated(device):
    clipped = nd.custom_vjp(lambda limit, x: x, nondiff_argnums=(0,))
    clipped.defvjp(lambda limit, x: (x, None), lambda limit, _, g: (g.clip(-limit, limit),))
    cubes = nd.grad(lambda x: (clipped(13, x) ** 3).sum())
    assert cubes(vector()).tolist() == [3, 12, 13]
    assert nd.grad(lambda x: cubes(x).sum())(vector()).tolist() == [6, 12, 0]


def test_a_custom_kernel_with_a_rule():
    square = nd.custom_vjp(nd.elementwise("squared", "T x", "T y", "x * x"))
    square.defvjp(lambda x: (square(x), x), lambda x, g: (2 * x * g,))
    assert nd.grad(lambda x: square(x).sum())(vector()).tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("error", "message", "forward", "backward"),
    [
        (ArgumentError, "defvjp", None, None),
        (DTypeError, "result, residuals", lambda x, _: x, None),
        (UnsupportedError, "not among its arguments", lambda x, other: (x * other(), None), None),
        (ArgumentError, "read-only", lambda x, _: (x.__iadd__(1), None), None),
        (DTypeError, "must be a tuple", lambda x, _: (x, None), lambda _, g: g),
        (ArgumentError, "a sequence of 2", lambda x, _: (x, None), lambda _, g: (g,)),
        (ShapeError, "shape", lambda x, _: (x, None), lambda _, g: (g[1:], None)),
    ],
)
def test_bad_custom_rules(error, message, forward, backward):
    f = nd.custom_vjp(lambda x, other: x)
    if forward:
        f.defvjp(forward, backward)
    with nd.Device("cpu"), pytest.raises(error, match=message):
        nd.grad(lambda x: f(x, lambda: x).sum())(vector())


def test_the_functions_pickle_by_their_public_names():
    assert pickle.loads(pickle.dumps(nd.grad)) is copy.copy(nd.grad) is nd.grad
    assert nd.custom_vjp.__module__ == nd.checkpoint.__module__ == "ndarray"


def test_an_argument_is_a_copy_whoever_writes_or_keeps_it(device):
    x, y, kept = vector(), vector(), []

    def f(a, b):
        first = a * a
        x[1:] = a[:-1] * 10
        kept.extend([b, b[::-1]])
        return (first + a * x).sum()

    by_a, _ = nd.grad(f, (0, 1))(x, y)
    y += 1
    assert by_a.tolist() == [23, 44, 26] and x.tolist() == [1, 10, 20]
    assert [each.tolist() for each in kept] == [[1, 2, 3], [3, 2, 1]]
