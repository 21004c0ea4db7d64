"""The project as a user meets it: the command line, the demo and the benchmarks."""

import re
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import ndarray as nd
from benchmarks import __main__ as benchmarks
from benchmarks.cases import Case
from benchmarks.libraries import installed
from benchmarks.loops import results, timing
from benchmarks.measure import measure
from tests.checks import python


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "I;16"])
def test_the_demo_takes_any_picture(tmp_path, mode):
    colours = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    picture = (
        Image.fromarray(colours[..., 0].astype(np.uint16) * 257)
        if mode == "I;16"
        else Image.fromarray(colours).convert(mode)
    )
    picture.save(tmp_path / "in.png")
    result = python(
        "docs/examples/quantize.py",
        tmp_path / "in.png",
        "--colours",
        4,
        "--steps",
        2,
        "--output",
        tmp_path / "out.png",
    )
    assert re.search(r"cuda:0.*kernels  [1-9].*agree", result.stdout, re.DOTALL), result.stderr
    with Image.open(tmp_path / "out.png") as written:
        assert written.size == (30, 20) and 2 <= len(written.getcolors()) <= 4


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_classifier_learns_the_digits(dtype):
    result = python("docs/examples/digits.py", "--dtype", dtype, "--epochs", 10)
    found = re.search(r"held-out accuracy on cuda:0: ([\d.]+)%", result.stdout)
    assert found and float(found[1]) > 95, result.stdout + result.stderr


def test_the_demo_explains_a_bad_file():
    result = python("docs/examples/quantize.py", "README.md")
    assert result.returncode == 1 and result.stderr.startswith("cannot read README.md as a picture")


def test_the_benchmarks_check_results_and_print_a_table(capsys):
    libraries = installed([])
    benchmarks.run_suite("tiny", [Case("double", lambda xp, x: x * 2, [(64,)])], libraries, 1e9)
    assert re.search(r"double +1 +\d+\.\d +\d+%", capsys.readouterr().out)
    wrong = Case("wrong", lambda xp, x: x * (2 if xp.__name__ == "ndarray" else 3), [(64,)])
    with pytest.raises(AssertionError, match="off by"):
        measure(wrong, libraries)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """The saved times, with copies of their file, page and chart to write to."""
    for name in ("FILE", "PAGE", "CHART"):
        copy = shutil.copy(getattr(results, name), tmp_path)
        monkeypatch.setattr(results, name, tmp_path / copy)
    return results.load()


def run_loops(monkeypatch, options):
    monkeypatch.setattr(sys, "argv", ["loops", *options.split()])
    timing.main()


def test_saving_replaces_one_run_and_remakes_the_table_and_the_chart(saved, monkeypatch):
    programs = [timing.PROGRAMS[name] for name in ("plate", "sweep")]
    monkeypatch.setattr(timing, "PROGRAMS", {each.__name__: each for each in programs})
    monkeypatch.setattr(timing, "SIZES", {programs[0]: (None, (24, 4)), programs[1]: (None, None)})
    run_loops(monkeypatch, "--save --sizes large --peers numpy")
    found, card = results.load(), nd.cuda.properties().name
    assert found == saved | {"large": found["large"]} and found["large"]["card"] == card
    ((name, times),) = found["large"]["milliseconds"].items()
    assert name == "plate" and list(times) == ["ndarray", "numpy"] and min(times.values()) > 0
    assert "| Large: ndarray | NumPy | First" in results.PAGE.read_text()
    chart = results.CHART.read_text()
    assert (chart.count("over NumPy"), chart.count("over CuPy")) == (3, 2) and card in chart


@pytest.mark.parametrize(
    ("options", "where", "message"),
    [
        ("--only plate", "cuda:0", "every program"),
        ("--peers", "cuda:0", "a peer"),
        ("--first", "cuda:0", "--sizes small"),
        ("", "cpu", "needs a GPU"),
    ],
)
def test_saving_refuses_what_would_spoil_the_file(
    saved, monkeypatch, capsys, options, where, message
):
    with nd.Device(where), pytest.raises(SystemExit) as ended:
        run_loops(monkeypatch, f"--save {options}")
    assert message in capsys.readouterr().err + str(ended.value) and results.load() == saved
