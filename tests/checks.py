"""Ways to compare ndarray with NumPy, and to count what it does."""

import contextlib
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest

import ndarray as nd
from tests import simulator

ROOT = Path(__file__).parents[1]
INTEGERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEX]
LENGTHS = [0, 1, 63, 64, 65, 257]


def pattern(shape, dtype="float32", seed=0):
    """Small whole numbers, so that sums and products are exact in any order."""
    random, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    values = random.integers(0 if kind in "bu" else -4, 2 if kind == "b" else 5, shape)
    return np.asarray(values + 1j * random.integers(-4, 5, shape) if kind == "c" else values, dtype)


def assert_same(found, expected, rtol=0.0, layout=False, label=""):
    """The same structure, shapes, dtypes and values; with `layout`, the same strides too."""
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected), label
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, rtol, layout, f"{label}[{number}]")
        return
    if not isinstance(expected, np.ndarray | np.generic):
        assert type(found) is type(expected), label
        assert found == expected or (found != found and expected != expected), label
        return
    assert isinstance(found, nd.NDArray), label
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
    if rtol and expected.dtype.kind in "fc":
        np.testing.assert_allclose(found.to_numpy(), expected, rtol, err_msg=label)
    else:
        np.testing.assert_array_equal(found.to_numpy(), expected, err_msg=label)
    if layout and expected.size:
        moving = [axis for axis, length in enumerate(expected.shape) if length > 1]
        assert [found.strides[n] for n in moving] == [expected.strides[n] for n in moving], label


@contextlib.contextmanager
def quiet_numpy():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def agree(program, *inputs, rtol=0.0, layout=False):
    """`program(xp, *inputs)` gives NumPy's results, or raises its kind of exception.

    A string stands for an expression in `xp` and the inputs `a`, `b` and `c`.
    """
    label = program if isinstance(program, str) else program.__name__
    if isinstance(program, str):
        program = eval(f"lambda xp, a=None, b=None, c=None: ({program})", {"np": np})
    arrays = [nd.asarray(x) for x in inputs]
    try:
        with quiet_numpy():
            expected = program(np, *(x.copy("K") for x in inputs))
    except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError) as error:
        built_in = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        with pytest.raises(built_in):
            program(nd, *arrays)
        assert_same(arrays, inputs, label=f"inputs after {label}")
    else:
        assert_same(program(nd, *arrays), expected, rtol, layout, label)


@contextlib.contextmanager
def counted(**expected):
    """Asserts counters, such as `launches=1`, over the block and the evaluation that ends it."""
    nd.eval()
    before = nd.stats()
    yield
    nd.eval()
    found = nd.stats() - before
    assert {name: getattr(found, name) for name in expected} == expected


def python_command(simulated=None):
    simulated = simulator.is_installed() if simulated is None else simulated
    return [sys.executable, *(["-m", "tests.simulator"] if simulated else [])]


def python(*words, simulated=None, cwd=ROOT, **environment):
    """Run Python in a new process, by default on the same kind of GPU as this one."""
    return subprocess.run(
        [*python_command(simulated), *map(str, words)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def run_python(code, simulated=None, check=True, **environment):
    result = python("-c", textwrap.dedent(code), simulated=simulated, **environment)
    assert not check or result.returncode == 0, result.stderr
    return result
