"""A backward pass fuses, saves little, and frees what it has used."""

import gc

import numpy as np
import pytest

import ndarray as nd
from benchmarks import workloads
from ndarray import nn
from tests.autodiff.differences import assert_gradients, exhaustive_on_the_gpu, normal

SIDE = 512
ARRAY_BYTES = SIDE * SIDE * 4


def field(seed=0):
    return nd.asarray(abs(normal(SIDE, SIDE, seed=seed)) / 8 + 0.1, "float32")


def kernels_of(f, *arguments):
    """Those of the value and the gradient of the sum of `f`. They are planned and never run."""
    nd.eval()
    every = tuple(range(len(arguments)))
    return nd.explain(nd.value_and_grad(lambda *x: f(*x).sum(), every)(*arguments)).kernels


@pytest.mark.parametrize(
    ("program", "inputs", "launches"),
    [
        (workloads.gelu, 1, 1),
        (workloads.option_price, 3, 1),
        (workloads.haversine, 4, 1),
        (workloads.mse, 2, 1),
        (workloads.stencil, 1, 2),
        (workloads.softmax, 1, 2),
    ],
)
def test_both_passes_fuse(program, inputs, launches):
    assert len(kernels_of(lambda *x: program(nd, *x), *map(field, range(inputs)))) == launches


@pytest.mark.parametrize(
    ("program", "inputs", "call", "count"),
    [(workloads.gelu, 1, "tanh(", 1), (workloads.option_price, 3, "divide(", 2)],
)
def test_a_kernel_with_both_passes_repeats_nothing(program, inputs, call, count):
    (kernel,) = kernels_of(lambda *x: program(nd, *x), *map(field, range(inputs)))
    assert kernel.source.count(f"= {call}") == count


def test_scalars_that_were_equal_may_differ_later():
    x = field()
    host = x.to_numpy()[0]
    for a, b in (2, 2), (2, 3), (3, 3), (3, 2):
        found = nd.grad(lambda x, a=a, b=b: (nd.exp(a * x) * nd.exp(b * x)).sum())(x)
        np.testing.assert_allclose(found.to_numpy()[0], (a + b) * np.exp((a + b) * host), 1e-5)


@pytest.mark.gpu
def test_a_costly_total_that_stores_is_right_in_many_blocks():
    host = normal(9_000_001).astype("float32")
    total, found = nd.value_and_grad(lambda x: nd.tanh(nd.sin(x) ** 2).sum())(nd.asarray(host))
    values = np.tanh(np.sin(host.astype(float)) ** 2)
    assert float(total) == pytest.approx(values.sum(), 1e-6)
    np.testing.assert_allclose(found.to_numpy(), (1 - values**2) * np.sin(2 * host), 0, 1e-6)


def test_a_norm_written_out_stores_only_its_gradient():
    kernels = kernels_of(lambda *x: workloads.layer_norm(nd, *x), field(), field(1)[0], field(2)[0])
    assert sum(each.nbytes for each in kernels) < 3.1 * ARRAY_BYTES


@pytest.mark.parametrize("program", [workloads.softmax, workloads.layer_norm])
@pytest.mark.parametrize(
    "shape",
    [
        (70, 1000),
        *[
            pytest.param(each, marks=pytest.mark.exhaustive)
            for each in [(3000, 24), (9000, 7), (17, 4096), (20, 4099), (5, 20_000)]
        ],
    ],
)
def test_rows_with_many_reductions(program, shape):
    count = program.__code__.co_argcount - 1
    hosts = [normal(*shape), normal(shape[1], seed=1), normal(shape[1], seed=2)][:count]

    def found(device, dtype):
        weights = nd.asarray(normal(*shape, seed=3), dtype, device=device)
        both = nd.value_and_grad(lambda x: (program(nd, *x) * weights).sum())
        value, grads = both([nd.asarray(x, dtype, device=device) for x in hosts])
        return [each.to_numpy() for each in (value, *grads)]

    for ours, exact in zip(found("cuda", "float32"), found("cpu", "float64"), strict=True):
        assert np.linalg.norm(ours - exact) < 1e-4 * np.linalg.norm(exact)


def plate(t, steps):
    for _ in range(steps):
        old = t.copy()
        t[1:-1, 1:-1] = 0.25 * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
        t[:, 0], t[:, -1], t[0], t[-1] = t[:, 1], t[:, -2], 1.0, 0.0
    return t


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_step_of_a_stencil_takes_one_pass_over_memory_each_way(dtype):
    x = field().astype(dtype)
    few, more = (kernels_of(lambda t, n=n: plate(t, n) ** 2, x) for n in (4, 5))
    added = sum(each.nbytes for each in more) - sum(each.nbytes for each in few)
    assert 3.9 * x.nbytes < added < 4.1 * x.nbytes


def test_the_cotangent_of_a_sum_is_not_stored():
    x, y, row = field(), field(1), field(2)[0]
    moved = sum(each.nbytes for each in kernels_of(lambda x, y: (x.T + y) * row, x, y))
    assert moved < 4.1 * ARRAY_BYTES


def test_a_transposed_weight_gets_its_gradient_without_a_copy():
    x = field()
    kernels = kernels_of(lambda w: nn.linear(x, w.T), field(1))
    assert "Matmul" in kernels[-1].name


def test_the_backward_pass_of_an_activation_joins_a_product():
    def network(x, w, b, v):
        return nn.gelu(x @ w + b, approximate="tanh") @ v

    arrays = [nd.ones(shape, "bfloat16") for shape in [(64, 32), (32, 48), 48, (48, 16)]]
    products = [
        set(each.operations) for each in kernels_of(network, *arrays) if "Matmul" in each.name
    ]
    assert len(products) == 6
    assert any("gelu_tanh_backward" in " ".join(each) for each in products)
    assert any("add" in " ".join(each) for each in products)


def test_a_training_step_replays_and_never_waits():
    x, step = field(), nd.grad(lambda x: ((x - x.mean(0)) ** 2).sum(1).max())
    for _ in range(4):
        before = nd.stats()
        x -= 0.1 * step(x)
        nd.eval()
    spent = nd.stats() - before
    assert (spent.replays, spent.compiles, spent.downloads, spent.uploads) == (1, 0, 0, 0)


def arrays_in_use():
    nd.synchronize()
    return nd.cuda.memory.stats().in_use / ARRAY_BYTES


@pytest.fixture
def held():
    """How many more arrays are in memory than at first. The collector may not help."""
    gc.collect()
    gc.disable()
    x = field()
    start = arrays_in_use()
    yield x, lambda: round(arrays_in_use() - start)
    gc.enable()


def layers(x, count):
    for _ in range(count):
        x = nd.sin(nd.roll(x, 1, 0))  # the roll makes each input of `sin` one to save
    return x


def test_cheap_values_and_linear_work_are_not_saved(held):
    x, count = held
    for f in lambda x: workloads.gelu(nd, x).sum(), lambda x: plate(x, 3).sum():
        _, backward = nd.vjp(f, x)
        assert count() == 0 and backward(1.0)[0].shape == x.shape


def test_saved_values_go_as_the_backward_pass_uses_them(held):
    (x, count), counts = held, []
    probe = nd.custom_vjp(lambda x: x)
    probe.defvjp(lambda x: (x, None), lambda _, g: counts.append(count()) or (g,))
    gradient = nd.grad(lambda x: probe(layers(probe(layers(probe(x), 5)), 5)).sum())(x)
    assert counts[0] - counts[1] == counts[1] - counts[2] == 5
    assert count() == 1
    del gradient
    assert count() == 0


def test_a_pullback_holds_its_values_until_it_is_dropped(held):
    x, count = held
    total, backward = nd.vjp(lambda x: layers(x, 6).sum(), x)
    assert count() == 6
    backward(1.0)
    assert count() == 6
    del backward
    assert count() == 0 and total.shape == ()


def test_a_checkpoint_keeps_only_what_it_starts_from(held):
    x, count = held
    block = nd.checkpoint(lambda x: layers(x, 4))
    _, backward = nd.vjp(lambda x: block(block(block(x))).sum(), x)
    assert count() == 2
    expected = nd.grad(lambda x: layers(x, 12).sum())(x).tobytes()
    for _ in range(2):
        assert backward(1.0)[0].tobytes() == expected
        assert count() == 2
    del backward
    assert count() == 0


@exhaustive_on_the_gpu
def test_a_checkpoint_repeats_draws_and_writes_but_not_the_function(device):
    calls = []

    def f(a, b):
        rng, state = nd.random.default_rng(0), nd.ones(6)

        @nd.checkpoint
        def inner(x):
            return nn.softmax(nn.dropout(x, 0.5, rng=rng) @ b.T @ b)

        @nd.checkpoint
        def block(x):
            calls.append(x.shape)
            state[1:] *= nd.tanh(x[0, :-1])
            x *= inner(x)[[0, 0, 3, 1]] * state
            return nd.sin(x)

        return block(block(a) * b), state, a

    assert_gradients(f, normal(4, 6), normal(4, 6, seed=1), order=1 + (device == "cpu"))
    calls.clear()
    nd.grad(lambda a: f(a, a)[0].sum())(nd.asarray(normal(4, 6)))
    assert len(calls) == 2


def test_a_checkpoint_around_a_custom_kernel_keeps_its_values():
    source = 'extern "C" __global__ void three(double* x) { x[0] = 3; }'
    kernel = nd.compile_kernel(source, "three")

    @nd.checkpoint
    def f(x):
        factor = nd.zeros(1)
        kernel.launch(1, 1, [factor])
        return (x * factor).sum()

    np.testing.assert_array_equal(nd.grad(f)(nd.ones(2)).to_numpy(), [3, 3])


def test_arguments_that_are_only_read_are_not_copied(held):
    (x, count), counts = held, []

    def f(w):
        total = (nn.linear(x[:2], w.T) @ w)[[1, 1]].sum()
        counts.append(count())
        return total

    _, backward = nd.vjp(f, x)
    assert counts == [0] and count() == 0
    expected = backward(1.0)[0].tobytes()
    x *= 2
    assert backward(1.0)[0].tobytes() == expected
