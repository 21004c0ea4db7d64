"""Whole scripts under `--device auto`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.checks import ROOT, python, python_command

# Every operation seems slow on the host, so that all that can move does.
EAGER = """from ndarray._runner.placement.policy import account
account.host_call = 2e9
"""
EAGER_RUNNER = f"{EAGER}import runpy\nrunpy.run_module('ndarray', run_name='__main__')"


@pytest.fixture
def run(run):
    return lambda *args, **options: run(*args, device=None, **options)


@pytest.mark.parametrize(
    "name", ["library_script.py", pytest.param("ordinary_script.py", marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize(
    "runner", [("-m", "ndarray"), pytest.param(("-c", EAGER_RUNNER), marks=pytest.mark.exhaustive)]
)
def test_a_script_prints_what_it_prints_under_numpy(name, runner):
    script = Path(__file__).with_name(name)
    expected, found = python(script, "cpu", simulated=False), python(*runner, "run", script, "cpu")
    assert expected.returncode == 0, expected.stderr
    assert found.stdout.splitlines() == expected.stdout.splitlines()
    assert found.stderr == expected.stderr  # which has only NumPy's own deprecations


def test_the_gpu_starts_only_for_work_that_is_worth_it(run):
    result = run(
        """
        import sys, time, ndarray, numpy as np
        from ndarray._core.devices import backends

        x = np.linspace(0, 1, 1000)
        for _ in range(1000):
            x = np.sin(x) + x[0]
        time.time()
        print(len(backends))
        x = np.arange(300_000.0)
        for step in range(1, 280):
            x[:] = np.cos(x)
        print(round(x[9], 6), ndarray.stats().launches > 0, ndarray.stats().uploads)
        """
    )
    assert (result.stdout.split(), result.stderr) == (["0", "0.739085", "True", "1"], "")


def test_installed_code_of_no_module_is_not_taken_for_a_library():
    code = "import ndarray, numpy as np; ndarray.install(); x = np.float64(2) * np.ones(3)"
    result = python("-c", f"exec({code!r}, names := {{}}); print(hasattr(names['x'], 'to_numpy'))")
    assert result.stdout == "True\n", result.stderr


def test_numpy_s_scalars_keep_their_arithmetic(run, tmp_path):
    code = """
        import operator, warnings, numpy as np
        class Own(np.float64):
            pass
        dt, x = np.float64(3), np.arange(1, 3, dtype="f4")
        others = x, x > 1, 2, np.int8(2), np.complex64(2), Own(2), np.ma.array([2]), x.view("i4")
        for name in "add", "sub", "mul", "truediv":
            print([(f(dt, y), f(y, dt), f(Own(1), y)) for f in [vars(operator)[name]] for y in others])
        with warnings.catch_warnings(record=True) as given:
            dt / (x - 1)
        print(given[0].message)
        """
    found, expected = run(code), python(tmp_path / "main.py", simulated=False)
    assert found.stdout == expected.stdout != "", found.stderr


def test_code_is_told_by_its_globals_and_not_by_their_name(run):
    result = run(
        """
        import numpy as np
        text = "def kinds(x): return type(x) is real, type(np.float64(2) * held) is real"
        names = {"__name__": "__main__", "np": np, "held": np.ones(1)}
        exec(f"from numpy import ndarray as real\\n{text}", names)
        print(*names["kinds"](np.ones(1)), hasattr(np.float64(2) * np.ones(1), "to_numpy"))
        """
    )
    assert (result.stdout, result.stderr) == ("True True True\n", "")


def test_modules_beside_the_script_reach_libraries_too(run, tmp_path):
    module = '"""Doc."""\nfrom __future__ import annotations\nimport numpy.testing as t\ndef same(x): t.assert_equal({0: x}, {0: x})'
    code = "import beside, numpy\nprint(beside.same(numpy.ones(2)), beside.__doc__)"
    result = run(code, modules={"beside.py": module})
    assert (result.stdout, result.stderr) == ("None Doc.\n", "")
    assert not list(tmp_path.glob("**/*.pyc"))  # `python` must never find the changed code


@pytest.mark.parametrize(
    "code",
    [
        "import numpy as np\ndef f(x):\n    return x[:2] + x\nf(np.ones(3))",
        "import numpy as np\nnp.linalg.inv(np.zeros((2, 2)))",
        "import numpy as np\nnp.ones(2).reshape(3)",
        "import numpy as np\nprint(1 is 1)\nnp.ones(2)[5]",
        "def (",
        "import os, signal, time\nos.kill(os.getpid(), signal.SIGINT); time.sleep(9)",
    ],
)
def test_a_traceback_is_python_s(run, tmp_path, code):
    found, expected = run(code), python(tmp_path / "main.py", simulated=False)
    assert (found.returncode, found.stderr) == (expected.returncode, expected.stderr)


SCIPY = """
import sys, ndarray, numpy as np
from scipy import ndimage, signal, sparse, spatial, special

def moves(title, step, x):
    for _ in range(12):
        x = step(x)
    before = ndarray.stats()
    for _ in range(3):
        x = step(x)
    moved = ndarray.stats() - before
    print(title, x.ravel()[:3].round(9), x.dtype)
    print(title, moved.uploads, moved.downloads, file=sys.stderr)

u, kernel = np.sin(np.arange(400.0)).reshape(20, 20), np.ones((3, 3)) / 9
square = np.array([[True] * 3] * 3)
moves("convolve2d", lambda u: signal.convolve2d(u, kernel, "same", "wrap") + 1, u)
moves("ndimage", lambda u: ndimage.maximum_filter(special.erf(u), footprint=square), u)
moves("order", lambda u: ndimage.shift(u, 0.5, order=5) + 1, u)
moves("cdist", lambda u: spatial.distance.cdist(u, u) / 9, u)
a = sparse.diags([1.0, -2, 1], [-1, 0, 1], (400, 400), "csr") / 4
moves("sparse", lambda x: a @ x + a.dot(x) + a * x, u.ravel())
a.data[0] = 3
moves("written", lambda x: a @ x + 1, u.ravel())
values = a.data[:]
moves("shared", lambda x: values.fill(0.1 + x[0] / 9) or a @ x + 1, u.ravel())
print(special.expit((u * 9).astype("i1")).dtype)
labels = np.zeros((20, 20), np.int32) + 0
print(ndimage.label(u > 0, None, labels), (labels + 0).max())
"""


def test_scipy_s_functions_and_sparse_products_keep_arrays_on_the_device(run, tmp_path):
    found, expected = run(EAGER + SCIPY), python(tmp_path / "main.py", simulated=False)
    assert found.stdout == expected.stdout != "", found.stderr
    stayed = [line.split()[0] for line in found.stderr.splitlines() if line.endswith(" 0 0")]
    assert stayed == ["convolve2d", "ndimage", "cdist", "sparse", "written"], found.stderr


def test_the_methods_of_an_array_that_a_library_holds_are_placed(run):
    code = f"""{EAGER}
import ndarray, numpy as np, scipy.sparse
batch, weights = scipy.sparse.csr_array(np.arange(4.0, 0, -1)[None]).data, np.ones((4, 2)) + 1
before = ndarray.stats()
product, low = batch.dot(weights), batch.clip(weights.T, 3)
print(hasattr(batch, "to_numpy"), (ndarray.stats() - before).downloads, product, low[0])
batch.sort()
print(batch, batch.sum())
"""
    result = run(code)
    assert result.stdout == "False 0 [20. 20.] [3. 3. 2. 2.]\n[1. 2. 3. 4.] 10.0\n", result.stderr


def test_a_forked_worker_finds_the_arrays_that_were_on_the_device(run):
    code = f"""{EAGER}
import multiprocessing, ndarray, numpy as np
x = np.arange(4.0) + 1
def work(n):
    return (x * n).sum()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(work, [1, 2]).get(120), ndarray.stats().launches > 0, (x * 3).sum())
"""
    result = run(code)
    assert result.stdout == "[np.float64(10.0), np.float64(20.0)] True 30.0\n", result.stderr


def test_a_script_that_uses_ndarray_itself_has_its_arrays_on_the_device(run):
    result = run(
        """
        import ndarray as nd, numpy as np, scipy.ndimage
        x, names = np.zeros(3), np.array(["a"])
        with nd.cuda.Graph() as graph:
            x += 1
        for _ in range(2):
            graph.launch()
            print(x[0], x)
        scipy.ndimage.shift(np.asarray([1.0, 2, 3]), 0, output=x, order=0)
        graph.launch()
        rows = np.arange(4.0).reshape(2, 2)
        for rng in np.random.RandomState(0), np.random.default_rng(3):
            rng.shuffle(rows)
        with np.nditer(rows, op_flags=["readwrite"]) as cells:
            for cell in cells:
                cell += 1
        print(sorted(rows.ravel().tolist()))
        print(x, (x * 2).device, np.ones(1).device, np.concatenate([names, names]))
        """
    )
    assert result.stdout.splitlines() == [
        "1.0 [1. 1. 1.]",
        "2.0 [2. 2. 2.]",
        "[1.0, 2.0, 3.0, 4.0]",
        "[2. 3. 4.] cuda:0 cuda:0 ['a' 'a']",
    ], result.stderr


def test_a_gradient_follows_a_script_s_own_arrays_and_scalars(run):
    result = run(
        """
        import ndarray as nd, numpy as np
        weights, scratch = np.arange(3.0), np.zeros(3)

        def loss(x):
            scratch[:] = x * weights
            padded = np.zeros(4)
            padded[1:] = scratch
            return np.sum(padded**2) * np.sqrt(scratch[1])

        print(nd.grad(loss)(np.ones(3)))
        """
    )
    assert (result.stdout, result.stderr) == ("[0.  4.5 8. ]\n", "")


def test_the_profile_says_why_each_line_stayed_on_the_host(run):
    result = run(
        """
        import numpy as np, scipy.special
        from ndarray._runner.placement.policy import account
        x = np.ones(3) + 1
        y = np.sin(np.ones(9000))
        account.host_call = 2e9
        z = np.tanh(x) + 1
        print(z.sum() > 0, np.frombuffer(bytes(8)) + 1)
        scipy.special.airy(z)
        """,
        options=["--profile"],
    )
    kernels, transfers, waits, host = result.stderr.split("\n\n")[-4:]
    assert re.search(r"\n +1 .* main.py:6,7 +fused_tanh_add", kernels), kernels
    assert re.search(r"\n +1 .* main.py:6 +upload", transfers), transfers
    assert re.search(r"\n +1 +[\d.]+ +main.py:7 +numpy.ndarray.sum", waits), waits
    for line, reason in (3, "too small"), (4, "too little"), (7, "shares"), (8, "scipy.* has no"):
        assert re.search(rf"[\d.]+ +main.py:{line} .*{reason}", host), host


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("np.ones(3) + 1", "nothing ran on a GPU: the arrays are too small"),
        (
            f"{EAGER}np.ones(3) + 1\nnp.roots([1, 2])",
            "67% of the array work ran on cuda:0; for most of the rest, numpy.roots has no device version",
        ),
    ],
)
def test_a_terminal_gets_a_closing_line(tmp_path, code, line):
    (tmp_path / "main.py").write_text(f"import numpy as np\n{code}")
    reader, terminal = os.openpty()
    command = [*python_command(), "-m", "ndarray", "run", tmp_path / "main.py"]
    subprocess.run(command, cwd=ROOT, stderr=terminal, check=True, timeout=300)
    os.close(terminal)
    with open(reader, "rb", 0) as file:
        assert file.read(1000).decode().strip() == f"ndarray: {line}"


def test_without_a_gpu_the_profile_blames_nothing_else():
    words = "-m", "ndarray", "run", "--profile", "docs/examples/heat.py"
    report = python(*words, simulated=False, CUDA_VISIBLE_DEVICES="").stderr
    assert "there is no GPU" in report and "too little work" not in report
