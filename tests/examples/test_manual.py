"""The manual's examples run, its links lead somewhere, and what is generated is current."""

import doctest
import re
import runpy
import shlex
import statistics

import numpy as np
import pytest

import ndarray as nd
from benchmarks.loops import results
from docs.site import reference
from tests.checks import ROOT, python

DOCS, README, TUTORIAL = ROOT / "docs", ROOT / "README.md", ROOT / "docs" / "tutorial.md"
MANUAL = sorted(DOCS.rglob("*.md"))
each_page = pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *MANUAL], ids=lambda page: str(page.relative_to(ROOT))
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_examples(page, examples):
    """Returns the names that the examples define."""
    test = doctest.DocTestParser().get_doctest("\n".join(examples), {}, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert runner.run(test, clear_globs=False).failed == 0
    return test.globs


@each_page
def test_examples(page):
    run_examples(page, blocks(page, "pycon")).clear()
    scripts = [path.read_text() for path, _ in links(page) if path.suffix == ".py"]
    for block in blocks(page, "python"):
        assert any(block in script for script in scripts), "use pycon, or quote a linked script"


def test_the_readme_example_needs_no_gpu_and_is_one_kernel_on_one(device):
    names = run_examples(README, blocks(README, "pycon"))
    assert names["x"].device == device
    assert len(nd.explain(names["softmax"](names["x"])).kernels) == (device != "cpu")


def test_the_tutorial_gives_the_same_values_without_a_gpu():
    text = "\n".join(blocks(TUTORIAL, "pycon")).replace("'cuda:0'", "'cpu'")
    text = re.sub(r"^kernel 1.*\n(  .*\n)+", "no kernels are pending\n", text, flags=re.MULTILINE)
    text = re.sub(r"^launches .*\n(.+\n)+", "no kernels were launched\n", text, flags=re.MULTILINE)
    with nd.Device("cpu"):
        assert run_examples(TUTORIAL, [text])["rate"].device == "cpu"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "session",
    "".join(blocks(TUTORIAL, "console")).split("$ python ")[1:],
    ids=lambda session: session.partition("\n")[0],
)
def test_the_tutorials_commands(session):
    def rows(text):
        """Without their times, and in no order, since a profile is sorted by time."""
        untimed = re.sub(r" (\d+\.\d|\.\.\.) ", " ", text)
        return sorted(line.split() for line in untimed.splitlines() if line)

    command, _, expected = session.partition("\n")
    result = python(*shlex.split(command))
    assert rows(result.stdout + result.stderr) == rows(expected) and result.returncode == 0


@each_page
def test_links(page):
    for path, anchor in links(page):
        assert path.exists(), path
        assert not anchor or anchor in anchors(path), f"{path.name} has no heading {anchor}"


def test_the_readme_and_the_front_page_lead_to_every_page():
    inner = {path for path, _ in links(DOCS / "measurements" / "index.md")}
    wanted = {page for page in MANUAL if page != DOCS / "index.md"}
    for page in (README, DOCS / "index.md"):
        assert not wanted - inner - {path for path, _ in links(page)}, page


def test_the_reference_has_every_public_name():
    text = "".join(reference.pages(str).values())
    described = set()
    for part in text.split(".. py:currentmodule:: ")[1:]:
        module = part.partition("\n")[0]
        for indent, name in re.findall(r"^( *)\.\. py:\w+:: (\w+)", part, re.MULTILINE):
            if not indent:
                owner = f"{module}.{name}"
            described.add(f"{owner}.{name}" if indent else owner)
    borrowed = re.findall(r"`(\w+)`", reference.pages(str)["rest"].splitlines()[-1])
    assert all(hasattr(np, name) for name in borrowed)
    described |= {f"ndarray.{name}" for name in borrowed} | set(reference.public_modules())

    wanted = {f"ndarray.{name}" for name in dir(nd)}
    wanted |= {f"ndarray.NDArray.{name}" for name in dir(nd.NDArray)}
    for module in (nd.cuda.memory, nd.errors, nd.nn, nd.random, nd.scipy.sparse.linalg):
        wanted |= {f"{module.__name__}.{name}" for name in module.__all__}
    assert not {name for name in wanted if "._" not in name} - described


def test_the_chart_and_its_table_are_current():
    saved = results.load()
    assert results.CHART.read_text() == results.chart(saved), "run benchmarks.loops --draw"
    assert results.GENERATED.findall(results.PAGE.read_text()) == [results.table(saved)]


def test_the_readme_quotes_the_saved_means():
    quoted = re.search(
        r"run (\S+) times as fast as in CuPy at small sizes, (\S+) times at large ones, and (\S+) ",
        " ".join(README.read_text().split()),
    )
    speedups = (results.speedups(results.load()[run], "cupy") for run in results.RUNS)
    means = (statistics.geometric_mean(each.values()) for each in speedups)
    assert quoted.groups() == tuple(f"{mean:.1f}" for mean in means)


def test_the_coverage_page_is_current():
    generator = runpy.run_path(str(DOCS / "coverage.py"))
    written, current = (DOCS / "coverage.md").read_text(), generator["page"]()
    if f"{generator['VERSIONED']} {np.__version__.rpartition('.')[0]}\n" not in written:
        written, current = (
            text.partition(generator["VERSIONED"])[0] for text in (written, current)
        )
    assert written == current, "run python docs/coverage.py"
