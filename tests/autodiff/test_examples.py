"""The examples and the benchmarks of gradients, at small sizes."""

import re

import numpy as np
import pytest

import ndarray as nd
from benchmarks.gradients import __main__ as command
from benchmarks.gradients import models, programs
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


def test_the_benchmarks_go_on_after_a_failure(monkeypatch, capsys):
    rows = {"first": lambda: 1 / 0, "second": lambda: "measured"}
    monkeypatch.setitem(command.PARTS, "loops", lambda is_quick: rows if is_quick else {})
    monkeypatch.setattr("sys.argv", ["gradients", "loops", "--quick"])
    assert command.main() == 1
    assert re.search(r"first +failed.*ZeroDivisionError.*measured", capsys.readouterr().out, re.S)
