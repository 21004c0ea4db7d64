"""The examples and the benchmarks of gradients, at small sizes."""

import re
from functools import partial

import numpy as np
import pytest

import ndarray as nd
from benchmarks.gradients import __main__ as command
from benchmarks.gradients import models, programs
from benchmarks.gradients.timing import require_close
from docs.examples import waves
from docs.examples.gpt2.model import Config
from tests.autodiff.differences import assert_gradients, exhaustive_on_the_gpu, normal
from tests.checks import python


@exhaustive_on_the_gpu
def test_the_gradient_of_the_wave_simulation(device):
    assert_gradients(waves.echoes, np.ones((6, 6)) + normal(6, 6) / 20)


@pytest.mark.exhaustive
def test_the_medium_is_recovered():
    result = python("docs/examples/waves.py", "--size", 16, "--steps", 40, NDARRAY_DEVICE="cpu")
    found = re.search(r"off by (\d+)%", result.stdout)
    assert found and int(found[1]) < 30, result.stdout + result.stderr


@pytest.mark.exhaustive
def test_the_benchmarks_find_right_gradients():
    config = Config(vocab_size=61, n_positions=16, n_embd=32, n_layer=1, n_head=2)
    with nd.Device("cuda:0"):
        for row in programs.loop_rows(True, 24, 4).values():
            assert re.search(r"as a graph.* \d+ and \d+ launches$", row())
        assert re.search(r"by hand.*value_and_grad.*launches", models.time_gpt2(config, 2))


@pytest.mark.gpu
@pytest.mark.parametrize("case", programs.CASES, ids=lambda case: case.name)
def test_the_workloads_agree_with_pytorch(case):
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    shapes = [
        (600,) * len(each) if len(each) > 1 or case.name == "layer_norm" else (300_001,)
        for each in case.shapes
    ]
    hosts = [random.uniform(0.1, 1, shape).astype("float32") for shape in [*shapes, 600]]
    both = nd.value_and_grad(partial(programs.weighted, case, nd), tuple(range(len(shapes))))
    value, grads = both(*map(nd.asarray, hosts))
    tensors = [torch.tensor(x).double().requires_grad_() for x in hosts]
    total = programs.weighted(case, torch, *tensors)
    expected = total, *torch.autograd.grad(total, tensors[:-1])
    for ours, theirs in zip((value, *grads), expected, strict=True):
        require_close(ours.to_numpy(), theirs.detach().numpy(), 1e-4, case.name)


def test_the_benchmarks_go_on_after_a_failure(monkeypatch, capsys):
    rows = {"first": lambda: 1 / 0, "second": lambda: "measured"}
    monkeypatch.setitem(command.PARTS, "loops", lambda is_quick: rows if is_quick else {})
    monkeypatch.setattr("sys.argv", ["gradients", "loops", "--quick"])
    assert command.main() == 1
    assert re.search(r"first +failed.*ZeroDivisionError.*measured", capsys.readouterr().out, re.S)
