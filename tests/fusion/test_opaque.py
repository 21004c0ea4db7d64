"""Opaque operations wait on the tape like any other, and the reports show them."""

import numpy as np
import pytest

import ndarray as nd
from ndarray._fusion import tape
from tests.checks import assert_same, counted, pattern

CALLS = {
    "scan": "x.cumsum(0)",
    "sort": "nd.sort(x)",
    "tally": "nd.histogram(x, 4, (-5, 5))[0]",
    "fft": "nd.fft.fft(x)",
    "determinant": "nd.linalg.det(x)",
    "qr": "nd.linalg.qr(x)",
    "sliding_sums": "nd.convolve(x[0], x[1, :3])",
    "attention": "nd.nn.attention(*[x[None, None]] * 3)",
    "attention_backward": "nd.nn.vjp(nd.nn.attention, *[x[None, None]] * 3)[1](x[None, None])",
    "norm_backward": "nd.nn.vjp(nd.nn.layer_norm, x, x[0])[1](x)",
    "gemm": "nd.gemm(x, x, alpha=2)",
    "sparse_product": "sparse @ x",
}


@pytest.fixture
def names():
    host = pattern((8, 8))
    return {"nd": nd, "x": nd.asarray(host), "sparse": nd.sparse.csr_array(host)}


@pytest.mark.parametrize("name", CALLS)
def test_an_unused_one_launches_nothing(name, names):
    with counted(launches=0):
        eval(CALLS[name], names)


@pytest.mark.parametrize("name", CALLS)
def test_the_reports_show_it_with_its_line(name, names):
    code = compile("\n\n" + CALLS[name], "model.py", "eval")
    nd.eval()
    result = eval(code, names)
    planned = {kernel.name: kernel.lines for kernel in nd.explain(result).kernels}
    with nd.profile() as profile:
        result = eval(code, names)
    timed = {kernel.name: kernel.lines for kernel in profile.kernels}
    assert planned[name] == timed[name] == (("model.py", 3),)
    assert f"{name} over" in str(profile) and "model.py:3" in str(profile)


def test_an_unrelated_one_does_not_cut_an_expression(names):
    x = names["x"]
    half = x * 2
    totals = x.cumsum(1)
    whole = half + 1
    del half
    kernels = nd.explain(whole, totals).kernels
    assert [kernel.operations for kernel in kernels] == [("multiply", "add"), ("scan",)]
    assert len(kernels[0].lines) == 2


def test_it_sees_its_inputs_as_they_were_at_the_call():
    host = pattern(100)
    x = nd.asarray(host)
    ordered = nd.sort(x)
    x[...] = 0
    assert_same([ordered, x.cumsum()], [np.sort(host), host * 0])


def test_an_optimizer_step_is_recorded():
    w, grad = nd.ones(3, "float32"), nd.ones(3, "float32")
    optimizer = nd.optim.SGD([w], lr=0.5)
    before = nd.stats()
    optimizer.step([grad])
    assert not (nd.stats() - before).launches
    assert "update" in [kernel.name for kernel in nd.explain(w).kernels]
    assert w.tolist() == [0.5] * 3


def test_a_long_tape_starts_before_a_large_operation(monkeypatch):
    monkeypatch.setattr(tape, "LARGE_BYTES", 512)
    for size, steps, starts in (64, 100, True), (64, 10, False), (8, 100, False):
        nd.eval(x := nd.zeros(size))
        before = nd.stats()
        for _ in range(steps):
            x += 1
        x = x.cumsum()
        assert bool((nd.stats() - before).launches) == starts
        assert float(x[-1]) == size * steps


def test_steps_that_outlast_a_tape_are_planned_alike(backend):
    w = nd.ones(3, "float32")
    optimizer = nd.optim.SGD([w], lr=0.5)
    for _ in range(3):
        grad = w * 0
        for _ in range(tape.MAX_PENDING):
            grad += 1
        optimizer.step([grad])
        assert not backend.tape.pending
    assert w.tolist() == [1 - 1.5 * tape.MAX_PENDING] * 3
