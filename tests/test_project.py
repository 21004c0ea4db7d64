"""The project as a user meets it: the wheel, the command line, the demo and the documentation."""

import doctest
import os
import re
import runpy
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from benchmarks import __main__ as benchmarks
from benchmarks.cases import Case
from benchmarks.libraries import installed
from benchmarks.measure import measure
from tests.checks import ROOT, python


@pytest.mark.exhaustive
@pytest.mark.parametrize("compiler", ["cc", "/no/compiler"])
def test_the_wheel_runs_outside_the_checkout_compiled_or_not(tmp_path, compiler):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path]  # by an sdist
    subprocess.run(
        build, cwd=ROOT, capture_output=True, check=True, env=os.environ | {"CC": compiler}
    )
    (wheel,) = tmp_path.glob("ndarray_cuda-*.whl")
    assert wheel.name.endswith("py3-none-any.whl") == (compiler != "cc")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        assert {name.split("/")[0].split("-")[0] for name in archive.namelist()} == {
            "ndarray",
            "ndarray_cuda",
        }
    (tmp_path / "site" / "tests").symlink_to(ROOT / "tests")
    paths = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    result = python("-m", "ndarray", "info", cwd=tmp_path, PYTHONPATH=paths, NDARRAY_COMPILED="")
    assert ("uncompiled" in result.stdout) == (compiler != "cc")
    assert str(tmp_path / "site" / "ndarray" / "_kernels") in result.stdout
    assert "passed on cuda:0" in result.stdout and result.returncode == 0
    assert (tmp_path / "site" / "ndarray" / "py.typed").exists()

    with open(tmp_path / "site" / "ndarray" / "_core" / "array.py", "a") as source:
        source.write("print('edited')\n")
    result = python("-m", "ndarray", "info", cwd=tmp_path, PYTHONPATH=paths, NDARRAY_COMPILED="")
    assert "edited" in result.stdout and "uncompiled" in result.stdout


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


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))],
    ids=lambda page: page.name,
)
def test_examples_in_the_documentation(page):
    text = page.read_text()
    assert "```python" not in text, "write examples as pycon blocks, so that they run"
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target


def test_the_benchmarks_check_results_and_print_a_table(capsys):
    libraries = installed([])
    benchmarks.run_suite("tiny", [Case("double", lambda xp, x: x * 2, [(64,)])], libraries, 1e9)
    assert re.search(r"double +1 +\d+\.\d +\d+%", capsys.readouterr().out)
    wrong = Case("wrong", lambda xp, x: x * (2 if xp.__name__ == "ndarray" else 3), [(64,)])
    with pytest.raises(AssertionError, match="off by"):
        measure(wrong, libraries)


def test_the_coverage_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "coverage.py"))
    written, current = (ROOT / "docs" / "coverage.md").read_text(), generator["page"]()
    if f"{generator['VERSIONED']} {np.__version__.rpartition('.')[0]}\n" not in written:
        written, current = (
            text.partition(generator["VERSIONED"])[0] for text in (written, current)
        )
    assert written == current, "run python docs/coverage.py"
