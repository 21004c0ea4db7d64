"""`python -m ndarray run`, mostly with every array on the device."""

import os
import re
from pathlib import Path

import pytest

from tests.checks import python

ORDINARY = Path(__file__).with_name("ordinary_script.py")


@pytest.mark.exhaustive
def test_a_script_prints_what_it_prints_under_numpy():
    expected = python(ORDINARY, "cpu", simulated=False)
    assert expected.returncode == 0, expected.stderr
    for device in ("cuda:0", "cpu"):
        found = python("-m", "ndarray", "run", "--device", device, ORDINARY, device)
        assert found.stdout.splitlines() == expected.stdout.splitlines(), found.stderr
        assert re.search("HostWarning: numpy.where has no device .*dtype <U3", found.stderr)


def test_only_the_scripts_own_code_gets_the_device(run, tmp_path):
    maker = "def make():\n    from numpy import ones\n    return ones(2)"
    result = run(
        """
        import sys, pickle
        import beside, package.inner, installed
        from numpy import *
        from numpy.fft import *

        class Own:
            pass

        print(*[each.make().device for each in (beside, package.inner, installed)])
        print(fft(zeros(2)).device, sys.modules["numpy"].ones(1).device)
        print(__name__, sys.argv[1:], type(pickle.loads(pickle.dumps(Own()))) is Own)
        """,
        *("--profile", "--", "-h", "a b"),
        modules=dict.fromkeys(["beside.py", "package/inner.py", ".venv/lib/installed.py"], maker),
        PYTHONPATH=os.pathsep.join([str(tmp_path / ".venv/lib"), os.environ.get("PYTHONPATH", "")]),
        device=None,  # placement is off where host work is forbidden
        NDARRAY_HOST_FALLBACK="raise",
        NDARRAY_TRANSFERS="raise",
    )
    assert (result.stderr, result.returncode) == ("", 0)
    assert result.stdout.splitlines() == [
        "cuda:0 cuda:0 cpu",
        "cuda:0 cpu",
        "__main__ ['--profile', '--', '-h', 'a b'] True",
    ]


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("import sys; sys.exit(7)", 7, r"\Z"),
        ("raise SystemExit('enough')", 1, r"enough\n\Z"),
        ("\n\nx = 1\nx / 0", 1, r'Traceback.*\n  File ".*main.py", line 2, in <module>\n'),
        ("def (", 1, r'  File ".*main.py", line 1\n(.*\n)*SyntaxError'),
        ("import numpy as np\nnp.ones(2)[np.arange(3)]", 1, r"(.*\n)*.*IndexingError.*main.py, line 2"),
    ],
)  # fmt: skip
def test_how_a_script_ends(run, code, status, message):
    result = run(code)
    assert result.returncode == status and re.match(message, result.stderr), result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name the script"),
        (["absent.py"], "cannot run absent.py"),
        (["-m"], "name the module"),
        (["-m", "absent.part"], "no module named 'absent'"),
        (["--device", "cuda:99", "-m", "json"], "no device cuda:99"),
    ],
)
def test_a_missing_script_is_explained(words, message):
    result = python("-m", "ndarray", "run", *words)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr


def test_the_profile_names_the_lines_that_recorded_the_work(run):
    result = run(
        """
        import numpy as np
        from model import layer
        x = np.asarray([[1.0] * 500] * 500)
        for step in range(3):
            y = np.tanh(x)
            y = y + 1
            print(y[0, 0])
        print(np.sort(layer(x[:8, :8]))[0, 0])
        np.emath.sqrt(x[0, :3])
        raise SystemExit(3)
        """,
        options=["--profile"],
        modules={"model.py": "def layer(x):\n    return x @ x + x[0]"},
    )
    assert result.returncode == 3 and result.stdout.split()[-1] == "9.0", result.stderr
    kernels, transfers, fallbacks = result.stderr.split("\n\n")[-3:]
    assert re.search(r"\n +3 +[\d.]+ +12.00  main.py:5,6 +fused_tanh_add", kernels), kernels
    assert re.search(r"\n +1 .* model.py:2 +cublasLtMatmul", kernels), kernels
    assert re.search(r"\n +1 .* main.py:8 +sort", kernels), kernels
    assert re.search(r"\n +1 +2.00  main.py:3 +upload\n", transfers), transfers
    assert re.search(r"\n +3 +0.00  main.py:7 +download\n", transfers), transfers
    assert re.fullmatch(r"Host fallbacks\n.*\n +1  main.py:9  numpy.lib.scimath.sqrt\n", fallbacks)


@pytest.mark.parametrize(("name", "device"), [("tool", "cuda:0"), ("tool.__main__", "cpu")])
def test_a_module_and_its_package_get_the_device(tmp_path, name, device):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool" / "__init__.py").write_text("from numpy import ones")
    (tmp_path / "tool" / "__main__.py").write_text(
        "import sys, numpy\nfrom . import ones\n"
        "print(__name__, *sys.argv[1:], type(ones(1)).__name__, numpy.zeros(1).device)\nsys.exit(3)"
    )
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    words = "--device", device, "-m", name, "--profile", "--", "-m"
    result = python("-m", "ndarray", "run", *words, PYTHONPATH=paths)
    assert (result.stderr, result.returncode) == ("", 3)
    assert result.stdout == f"__main__ --profile -- -m NDArray {device}\n"


def test_a_clock_finishes_the_work_before_it(run):
    result = run(
        """
        import time, timeit, ndarray, numpy as np
        from time import time_ns

        x = np.ones(9)
        for clock in time.perf_counter, time_ns, timeit.default_timer, lambda: timeit.timeit(number=1):
            before, x = ndarray.stats(), x + 1
            clock()
            print((ndarray.stats() - before).launches)

        class Stopwatch:
            read = time.monotonic

        with ndarray.cuda.Graph():
            x += Stopwatch().read()
        """
    )
    assert (result.stdout.split(), result.stderr) == (["1"] * 4, "")


@pytest.mark.parametrize(
    ("timed", "is_told"), [("np.sin(x) + 1", True), ("y = np.sin(x) + 1", False)]
)
def test_a_timing_of_work_that_was_skipped_says_so(run, timed, is_told):
    code = "import time, numpy as np\nx = np.ones(9)\ntime.time()\n{}\ntime.time()"
    result = run(code.format(timed))
    assert result.returncode == 0
    assert ("main.py:5: RuntimeWarning: this timing is too short" in result.stderr) == is_told


def test_host_work_can_be_forbidden(run):
    result = run("import numpy as np\nnp.ones(2).astype(str)", NDARRAY_HOST_FALLBACK="raise")
    assert result.returncode == 1 and "HostError: numpy.ndarray.astype" in result.stderr


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_worker_processes_compute_on_the_host(run, start):
    result = run(
        """
        import multiprocessing, pickle, sys
        import numpy as np

        def work(row):
            return np.sum(row * np.arange(2))

        if __name__ == "__main__":
            x = np.arange(4.0).reshape(2, 2) + 1
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.map_async(work, x).get(120), x.sum().device)
            print(type(pickle.loads(pickle.dumps(x))))
        """,
        start,
    )
    assert result.stdout.splitlines() == [
        "[np.float64(2.0), np.float64(4.0)] cuda:0",
        "<class 'numpy.ndarray'>",
    ], result.stderr
    assert result.stderr.count("a forked process cannot use the GPU") == (start == "fork")


SEEDED = """
import pickle, numpy as np, scipy.stats, sklearn.utils
from numpy.random import randn

def show(*values):
    print(*[np.round(each, 9).tolist() for each in values])

state = np.random.get_state()
first = np.random.rand(2), scipy.stats.norm.rvs()
np.random.set_state(state)
print(first[0].tolist() == np.random.ranf(2).tolist(), first[1] == scipy.stats.norm.rvs())
np.random.seed(12)
show(randn(3), scipy.stats.norm.rvs(), np.random.rand(70_000)[-2:], np.random.choice(50, 3))
show(np.random.random(), np.random.permutation(6), sklearn.utils.shuffle([1, 2, 3, 4]))
rng, old = np.random.default_rng(14), np.random.RandomState(5)
rng.bit_generator.advance(3)
show(rng.random(2), scipy.stats.norm.rvs(random_state=rng), rng.spawn(2)[1].integers(9, size=3))
show(np.random.Generator(rng.bit_generator.jumped()).normal(size=2), old.randint(9), old.randn(2))
show(*[pickle.loads(pickle.dumps(each)).random(2) for each in (rng, old)])
show(pickle.loads(pickle.dumps(randn))(2).shape)

class Loaded(np.random.RandomState):
    sides = 6

    def random(self, size):
        return super().random(size) * self.sides

show(Loaded(3).random(70_000)[-1])
unseeded = np.random.default_rng()
unseeded.bit_generator.state = rng.bit_generator.state
show(unseeded.random(2))
"""


@pytest.mark.parametrize("device", ["cuda:0", "auto"])
def test_a_seed_gives_numpy_s_numbers_in_one_stream_with_libraries(run, tmp_path, device):
    found = run(SEEDED, device=device)
    expected = python(tmp_path / "main.py", simulated=False)
    assert expected.returncode == 0, expected.stderr
    assert (found.stdout, found.stderr) == (expected.stdout, "")


@pytest.mark.parametrize(("options", "seed"), [(["--random", "fast"], "3"), ([], "")])
def test_fast_and_unseeded_draws_are_made_on_the_device(run, options, seed):
    result = run(
        f"""
        import ndarray, numpy as np
        {f"np.random.seed({seed})" if seed else ""}
        draws = np.random.default_rng({seed}).random(2), np.random.RandomState({seed}).rand(2), np.random.rand(2)
        ours = ndarray.random.default_rng({seed}).random(2)
        print(ndarray.stats().uploads, draws[0].tolist() == ours.tolist())
        """,
        options=options,
    )
    assert result.stdout == f"0 {bool(seed)}\n", result.stderr


@pytest.fixture(params=["auto", "cpu"])
def printed(request, tmp_path):
    """What some code prints under NumPy. It must print the same under the runner."""

    def printed(code):
        (script := tmp_path / "main.py").write_text(code)
        expected = python(script, simulated=False).stdout
        assert python("-m", "ndarray", "run", "--device", request.param, script).stdout == expected
        return expected

    return printed


def test_random_functions_as_attributes_of_a_class_get_no_self(printed):
    text = printed(
        "import numpy as np\n"
        "np.random.seed(0)\n"
        "class Layer:\n"
        "    old, new = np.random.normal, np.random.default_rng(0).normal\n"
        "    state = np.random.get_state\n"
        "layer = Layer()\n"
        "print(layer.state()[0], layer.old(size=2), layer.new(size=2))\n"
    )
    assert "MT19937" in text


def test_functions_describe_themselves_and_bind_as_numpys_do(printed):
    text = printed(
        "import enum, inspect, pickle, pydoc\n"
        "import numpy as np\n"
        "for f in np.sum, np.add, np.array, np.ones, np.linalg.norm:\n"
        "    print(f.__doc__, f.__module__, f.__name__, 'Parameters' in pydoc.render_doc(f))\n"
        "    print(pickle.loads(pickle.dumps(f)) in {f}, f == np.max)\n"
        "print(np.add.reduce.__doc__, np.random.rand.__doc__, inspect.signature(np.sum))\n"
        "class Vector(list):\n"
        "    total, norm, add, make = np.sum, np.linalg.norm, np.add, np.array\n"
        "    rand, fold = np.random.rand, np.add.reduce\n"
        "v = Vector([3, 4])\n"
        "print(v.total(), v.norm(), Vector.total([1]), v.add(1, 2), v.make([1]))\n"
        "print(v.rand(2).shape, v.fold([5, 6]))\n"
        "print(list(enum.Enum('Choice', {'add': np.add, 'sum': np.sum}).__members__))\n"
    )
    assert text.endswith("7 5.0 1 3 [1]\n(2,) 11\n['add']\n")
