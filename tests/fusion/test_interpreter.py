"""Long tapes of small operations on changing parts of arrays run in one block, unplanned."""

import numpy as np
import pytest

import ndarray as nd
from ndarray._backends.cuda import interpreter
from ndarray._fusion import tape
from tests.checks import assert_same, counted, pattern

N = 40


def substitute(xp, a, x):
    for i in range(len(x)):
        x[i] = (x[i] - a[i, :i] @ x[:i]) % 7


def elements(xp, a, x):
    for i in range(400):
        a[i // N, i % N] = i


def recurrence(xp, a, x):
    for j in range(1, N):
        a[:, j] = (2 * a[:, j - 1] + x)[::-1] % 5


def triangle(xp, a, x):
    for k in range(N):
        a[k + 1 :, k + 1 :] -= xp.outer(xp.sign(a[k + 1 :, k]), xp.sign(a[k, k + 1 :]))
        x[:k] += a[:k, k:] @ xp.sign(a[k, k:])


def reductions(xp, a, x):
    for i in range(1, N):
        x[i] = a[:i].max() + a[i, i:].argmin() + a[:i].sum(0)[i] + xp.roll(a[i], i)[0]


def indirect(xp, a, x):
    order = xp.arange(N) * 5 % N
    for i in range(N):
        a[i] = a[i - 1][order] + x[order[i]]


def numbers(xp, a, x):
    z, half = a.astype("complex128"), a.astype("float16")
    for i in range(1, N):
        z[i] = z[i - 1] * 1j + (2 + 3j)
        half[i] = half[i - 1] / 3 + (a[i] > 0)
    a[...], x[...] = z.imag, half[-1]


def inputs(xp, dtype="float64"):
    return xp.asarray(pattern((N, N), dtype)), xp.asarray(pattern(N, dtype, 1))


@pytest.fixture
def unplanned(monkeypatch):
    nd.eval()
    monkeypatch.setattr(tape, "make_plan", None)
    yield
    monkeypatch.undo()


@pytest.mark.parametrize(
    "program", [substitute, elements, recurrence, triangle, reductions, indirect, numbers]
)
def test_numpys_values_in_a_launch_or_two(program, unplanned):
    found, expected = inputs(nd), inputs(np)
    before = nd.stats()
    program(nd, *found)
    nd.eval()
    assert (nd.stats() - before).launches <= 2
    program(np, *expected)
    assert_same(found, expected)


def test_rows_longer_than_the_block():
    hosts = pattern((N, 2500), "int32"), pattern(N, "int32")
    a, x = map(nd.asarray, hosts)
    with counted(launches=1):
        for xs in hosts, (a, x):
            for i in range(1, N):
                xs[0][i, i:] += xs[0][i - 1, :-i] % 3
                xs[1][i] = xs[0][i, i:].sum()
    assert_same((a, x), hosts)


def test_elementwise_bits_are_those_of_fused_kernels(monkeypatch):
    def run():
        a = nd.asarray(np.random.default_rng(0).random((40, 9), "float32"))
        for i in range(1, 40):
            a[i] = nd.tanh(a[i - 1] * 1.7 + a[i]) / 3
        return a.tobytes()

    interpreted = run()
    monkeypatch.setattr(interpreter, "MIN_LENGTH", 10_000)
    assert run() == interpreted


def test_large_or_steady_work_is_planned():
    large, small = nd.zeros((40, 50_000)), nd.zeros(16)
    nd.eval()
    for i in range(1, 40):
        large[i] = large[i - 1] * 2 + 1
    assert "interpreter" not in [each.name for each in nd.explain().kernels]
    nd.eval()
    for _ in range(40):
        small = small * 2 + 1
    assert [each.name for each in nd.explain().kernels] == ["fused_multiply_add"]


def test_reports_show_it(capsys):
    a, x = inputs(nd)
    with nd.profile() as profile:
        substitute(nd, a, x)
        (kernel,) = nd.explain(x).kernels
    assert kernel.name == "interpreter" and "matmul" in kernel.operations
    assert "switch" in kernel.source and kernel.lines[0][0] == __file__
    assert [(each.name, each.launches) for each in profile.kernels] == [("interpreter", 1)]


def test_a_bad_index_names_its_line():
    a, _ = inputs(nd)
    order = nd.arange(N)
    for i in range(N):
        a[i] = a[i - 1][order + (i == 9)]
    with pytest.raises(IndexError, match=r"index 40 is out of bounds.*test_interpreter\.py"):
        a.tolist()


def test_a_graph_can_hold_it():
    found, expected = inputs(nd), inputs(np)
    with nd.cuda.Graph() as graph:
        substitute(nd, *found)
    for _ in range(2):
        graph.launch()
        substitute(np, *expected)
    assert_same(found, expected)


@pytest.mark.parametrize("error", [nd.errors.OutOfMemoryError("full"), KeyboardInterrupt()])
@pytest.mark.parametrize("launch", [1, 2])
def test_a_failure_loses_nothing(error, launch, backend, monkeypatch):
    x, launches, real = nd.zeros((240, 2, 2)), [], backend.context.launch
    nd.eval()

    def failing(*arguments):
        launches.append(None)
        if len(launches) == launch:
            raise error
        real(*arguments)

    for i in range(1, 240):
        x[i] += x[i - 1] + 1
    monkeypatch.setattr(backend.context, "launch", failing)
    try:
        nd.eval()
    except KeyboardInterrupt:
        assert backend.tape.pending
    assert x.to_numpy()[:, 1, 0].tolist() == list(range(240)) and len(launches) > launch


def test_unused_results_are_left_out():
    a, huge = nd.zeros((N, N)), nd.broadcast_to(nd.ones(()), (1 << 40,))
    with counted(launches=1):
        for i in range(1, N):
            a[i] = a[i - 1] + 1
            huge + i
    assert a[:, 0].tolist() == list(range(N))
