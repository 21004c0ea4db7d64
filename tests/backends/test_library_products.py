"""cuBLASLt where it is wrong, or has nothing that runs."""

import itertools

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import _bindings
from ndarray.cuda._nvidia import cublaslt as _cublaslt
from tests import simulator
from tests.checks import assert_same, pattern

needs_simulator = pytest.mark.skipif(not simulator.is_installed(), reason="needs the simulator")
# Rows, columns and inner lengths at which Hopper with cuBLASLt 13.1.0 drops a tail.
DROPPED = [(8, 8, 11528), (64, 64, 11528), (128, 128, 65544), (24, 8, 26896), (96, 24, 14792), (8, 64, 17476)]  # fmt: skip


def corners(rows, columns, inner, dtype, transposed):
    """Matrices whose product counts the last eight inner places, in its last row and column."""
    a, b = (
        nd.zeros(shape, dtype, "CF"[flag])
        for shape, flag in zip([(rows, inner), (inner, columns)], transposed, strict=True)
    )
    a[-1, -8:], b[-8:, -1] = 1, 1
    return a, b


def counts_the_tail(found, base=0):
    values = found.to_numpy().astype(complex) - base
    return values[-1, -1] == 8 and np.count_nonzero(values) == 1


@pytest.mark.parametrize("autotune", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("shape", [DROPPED[0], *(pytest.param(x, marks=pytest.mark.gpu) for x in DROPPED[1:])], ids=str)  # fmt: skip
def test_the_end_of_a_long_inner_axis_counts(shape, dtype, autotune):
    for transposed in itertools.product([0, 1], repeat=2):
        a, b = corners(*shape, dtype, transposed)
        bias = nd.ones(shape[1], dtype)
        with nd.configure(autotune=autotune):
            assert counts_the_tail(a @ b)
            assert counts_the_tail(a @ b + bias, 1)
            assert counts_the_tail(nd.gemm(a, b, dtype="float32"))
            assert counts_the_tail(nd.gemm(a, b, bias=bias, epilogue="relu"), 1)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64", "complex128", "float8_e4m3fn"])  # fmt: skip
def test_a_sweep_of_long_and_odd_inner_lengths(dtype):
    """A length just beyond a whole number of tiles in each split is where a tail gets lost."""
    random, is_float8 = np.random.default_rng(0), "float8" in dtype
    for _ in range(300):
        rows, columns = random.choice([16, 32, 64, 96, 128, 256], 2).tolist()
        tail = 16 if is_float8 else int(random.choice([1, 4, 8, 8, 16]))
        inner = 128 * int(random.integers(8, 64)) * int(random.integers(1, 12)) + tail
        a, b = corners(rows, columns, inner, dtype, random.integers(2, size=2))
        options = {}
        if dtype[0] != "c" and random.random() < 0.5:
            options = {"epilogue": str(random.choice(["bias", "relu_bias"]))}
            options["bias"] = nd.ones(columns, "bfloat16" if is_float8 else dtype)
        found = nd.gemm(a, b, tf32=bool(random.integers(2)), **options)
        assert counts_the_tail(found, len(options) // 2), (a.shape, a.strides, b.strides, options)


@needs_simulator
def test_the_simulator_has_the_fault(monkeypatch):
    monkeypatch.setattr(_cublaslt, "DROPS_TAILS", -1)
    a, b = corners(3, 5, 11528, "float16", (0, 0))
    assert not (a @ b).any()


@needs_simulator
def test_the_next_algorithm_is_tried_and_then_a_kernel_with_a_warning(monkeypatch):
    library, a, b = _bindings.loaded["cublasLt"], pattern((7, 19), "f2"), pattern((19, 11), "f2")
    monkeypatch.setattr(library, "refusing", {0})
    assert_same(nd.asarray(a) @ nd.asarray(b), a @ b)
    assert library.calls[-1][0] == 1
    library.refusing = {0, 1, 2}
    with pytest.warns(RuntimeWarning, match="no algorithm for a product of float16"):
        assert_same(nd.asarray(a) @ nd.asarray(b), a @ b)
