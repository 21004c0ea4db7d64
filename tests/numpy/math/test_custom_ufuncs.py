"""Ufuncs of users' CUDA code."""

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import _jit
from tests.checks import assert_same, counted, pattern

gap = nd.elementwise("gap", "T x, T y", "T z", "(x - y) * (x - y)")
parts = nd.elementwise(
    "parts", ["float32 x"], "int32 whole, float32 rest", "whole = floorf(x); rest = x - whole"
)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "bfloat16", "float64", "complex64"])
def test_it_broadcasts_and_promotes(dtype):
    a, b = nd.asarray(pattern((5, 1), "u1"), dtype), nd.asarray(pattern(7, "u1", 1), dtype)
    assert_same(gap(a, b), ((a - b) * (a - b)).to_numpy())
    assert gap(a, 2).dtype == a.dtype and gap(a, 2j).dtype == (a + 2j).dtype


def test_it_fuses_with_built_in_operations_and_reductions():
    a, b = pattern((6, 40)), pattern((6, 40), seed=1)
    x, y = nd.asarray(a), nd.asarray(b)
    with counted(launches=1):
        found = gap(abs(x) + 1, gap(y, 1)).sum(1) * 2
    assert_same(found, ((abs(a) + 1 - (b - 1) ** 2) ** 2).sum(1) * 2)


def test_several_outputs_take_one_kernel():
    x, out = nd.asarray([1.25, -0.5], "float32"), nd.zeros(2)
    nd.eval()
    with counted(launches=1):
        whole, rest = parts(x, out=(None, out))
    assert rest is out
    assert_same([whole, rest], [np.array([1, -1], "int32"), np.array([0.25, 0.5])])


def test_the_options_and_methods_of_a_ufunc():
    x, out = nd.arange(4.0), nd.full(4, 9.0)
    assert gap(x, 1, out=out, where=x > 1) is out and out.tolist() == [9, 9, 1, 4]
    assert gap(x, np.ones(4), dtype="float32").dtype == "float32"
    assert gap.outer(x[:2], x[:2]).tolist() == [[0, 1], [1, 0]]
    gap(x[:-1], 0, out=x[1:])
    assert x.tolist() == [0, 0, 1, 4] and (gap.nin, gap.nout, gap.__name__) == (2, 1, "gap")


def test_one_name_can_have_two_meanings():
    first, second = (nd.elementwise("add", "x", "y", code) for code in ("x + 1", "x * 10"))
    assert second(first(nd.arange(2)) + 1).tolist() == [20, 30]


def test_a_mistake_in_the_code_is_raised_at_the_call():
    pending = nd.arange(3) + 1
    with pytest.raises(nd.errors.CompileError, match="oops"):
        nd.elementwise("bad", "T x", "T y", "oops(x)")(pending)
    assert pending.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ("nd.elementwise('a b', 'x', 'y', 'x')", ValueError),
        ("nd.elementwise('f', '', 'y', '1')", ValueError),
        ("nd.elementwise('f', 'x', 'x', '1')", ValueError),
        ("nd.elementwise('f', 'int32 x', 'T y', 'x')", ValueError),
        ("nd.elementwise('f', 'text x', 'int32 y', 'x')", TypeError),
        ("gap(nd.ones(2))", TypeError),
        ("gap(nd.ones(2), nd.ones(3))", ValueError),
        ("parts(nd.ones(2, complex))", TypeError),
        ("gap(nd.ones(2, device='cpu'), 1)", NotImplementedError),
    ],
)
def test_bad_arguments(call, kind):
    with pytest.raises(kind) as caught:
        eval(call)
    assert isinstance(caught.value, nd.errors.Error)


@pytest.mark.exhaustive
def test_the_real_nvrtc_compiles_it_with_cudas_functions(request):
    wave = nd.elementwise("wave", "T x", "T y", "pow(sin(x), T(2)) + x + sqrt(x)")
    x = nd.asarray(np.ones(8, "float32"))
    results = wave(x) + gap(x, 2), wave(x.astype(float)), parts(x)
    sources = [each.source for each in nd.explain(*results[:2], *results[2]).kernels]
    np.testing.assert_allclose(results[1].to_numpy(), np.sin(1) ** 2 + 2, 1e-14)
    request.getfixturevalue("real_nvrtc")
    assert sources and all(_jit.cubin_for(each, "sm_80").startswith(b"\x7fELF") for each in sources)
