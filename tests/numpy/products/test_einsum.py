"""einsum and einsum_path against NumPy, and the kernels and orders that they choose."""

import itertools
import math

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern

LENGTHS = dict(zip("abijklZ", (2, 3, 7, 8, 9, 4, 5), strict=True))

# Each with the launches that it should take.
EQUATIONS = {
    "ij->ji": 0, "iji->ij": 0, "jZ": 0, "ii": 1, "ijk->j": 1, "i,j": 1, "i,i": 1, ",ij->ji": 1,
    "ij,ij->i": 1, "ij,ji->": 1, "ij,j": 1, "i,i,i->": 1, "ij,jk": 1, "ji,kj->ki": 1, "iij,jk->ik": 1,
    "aij,ajk->aik": 1, "iaj,kaj->aki": 1, "abij,jk": 1, "ijk,jkl": 1, "ikj,jkl": 2, "ijl,jk->ik": 2,
    "iab,ibl->ial": 1, "ij,jk,kl": 2, "ij,jk,ik->i": 2,
}  # fmt: skip


def operands_for(equation, dtype="float32"):
    terms = equation.partition("->")[0].split(",")
    return [pattern([LENGTHS[n] for n in term], dtype, seed) for seed, term in enumerate(terms)]


@pytest.mark.parametrize("equation", EQUATIONS)
def test_values_and_launches(equation):
    hosts = operands_for(equation)
    arrays = list(map(nd.asarray, hosts))
    with counted(launches=EQUATIONS[equation]):
        result = np.einsum(equation, *arrays)
    assert_same(result, np.einsum(equation, *hosts))


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    with nd.Device("cpu"):
        for equation in EQUATIONS:
            hosts = operands_for(equation, dtype)
            expected = np.einsum(equation, *hosts, dtype="f4" if dtype == "float16" else None)
            assert_same(nd.einsum(equation, *hosts), expected.astype(dtype))


CALLS = [
    "'...j,jk', a, b", "'i...,...k->k...i', a[:, 0], b", "'...i,...i', a, a[0, :1]", "'i...i', a[:, :, :2]",
    "' a i j , j k -> k i ', a, b", "'aij,jk', a[..., :1], b", "'aij,aij->a', a[:1], a", "'aij,jk', a[:0], b",
    "'aij,jk', a[..., :0], b[:0]", "'aij->ai', a[..., :1]", "'', 2", "',', 2, 3.5", "'i,i', [1, 2], np.ones(2)",
    "a, [0, 27, 1], b, [1, 26]", "a, [..., 1], b, (1, 2), [2, ...]", "'aij,jk', a.astype('int8'), b",
    "'aij,jk', a, b, dtype='float64'", "'aij,jk', a, b, dtype='int8', casting='unsafe'",
    "'aij,jk', a[:1], b, out=xp.zeros((2, 3, 5))", "'aij->aji', a[..., :3], out=a[..., :3]",
    "'aij,jk', (a * 30).astype('int8'), b.astype('int8'), out=xp.zeros((2, 3, 5), int)",
    *(f"'aij,jk,lk,bml', a, b, b, a, optimize={each}" for each in (
        True, "'optimal'", ("greedy", 4), ["einsum_path", (0, 3), (0, 1), (0, 1)], ["einsum_path", (3, 1, 2), (0, 1)])),
    "'...j->j', a, optimize=True", "'...j->j', a", "'ij', a", "'ijkl', a", "'ij,jk', b", "'ij,jk', b, b", "'ii', b[:1]",
    "'ij->ii', b", "'ij->k', b", "'i$', b", "'i..j', b", "'...i...', b", "'ij->i->j', b", "'ij'", "b, [0, 52]",
    "b, [0, 'j']", "'ij,ij', b, b, dtype='int8'", "'ij,ij', b, b, order='X'", "'ij,ij', b, b, optimize=3",
    "'ij,ij->i', b, b, out=xp.zeros(4, 'int8')", "'ij,ij->i', b, b, out=xp.zeros((1, 4))",
]  # fmt: skip


@pytest.mark.parametrize("arguments", CALLS)
def test_calls(device, arguments):
    agree(f"xp.einsum({arguments})", pattern((2, 3, 4)), pattern((4, 5), seed=1))


@pytest.mark.parametrize("order", "CFA")
def test_order(device, order):
    a, b = (x.copy("F") for x in operands_for("aij,jk"))
    agree(f"xp.einsum('aij,jk->kai', a, b, order='{order}')", a, b, layout=True)


def test_a_diagonal_is_a_view_that_can_be_written(device):
    x = nd.zeros((3, 3))
    nd.einsum("ii->i", x)[...] = 1
    assert_same(x, np.eye(3))
    assert not nd.shares_memory(nd.einsum("ij->j", x[:1]), x)


def test_pending_operands_fuse():
    a = nd.asarray(pattern((9, 8)))
    with counted(launches=1):
        result = nd.einsum("ij,ij->j", a + 1, a * 2)
    assert result.shape == (8,)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_do_not_overflow_on_the_way(device, dtype):
    large, small = nd.full((8, 8), 256, dtype), nd.full((8, 8), 2.0**-14, dtype)
    result = nd.einsum("ij,jk,kl", small, large, large), nd.einsum("ij,jk,kl", large, large, small)
    assert [(x.dtype.name, float(x[0, 0])) for x in result] == [(dtype, 256)] * 2


def chain(lengths):
    """The interleaved arguments for a product of matrices, which take no memory."""
    shapes = enumerate(itertools.pairwise(lengths))
    return [each for n, shape in shapes for each in (np.broadcast_to(1.0, shape), [n, n + 1])]


def test_paths():
    path, report = nd.einsum_path(*chain([1000, 1000, 1000, 2]))
    assert path == ["einsum_path", (1, 2), (0, 1)] and "in this order: 4,000,000" in report
    assert nd.einsum_path(*chain([2, 3, 4, 5]), optimize=False)[0] == ["einsum_path", (0, 1, 2)]
    assert nd.einsum_path("ii", np.eye(2))[0] == ["einsum_path", (0,)]
    # The textbook chain, whose best order takes 15,125 multiplications.
    assert "in this order: 15,125" in nd.einsum_path(*chain([30, 35, 15, 5, 10, 20, 25]))[1]


def test_many_operands_are_ordered_greedily():
    arguments = [*chain([2] + [50] * 30), [0, 30]]  # NumPy 2.2 puts axis 30 first if not told
    path, report = nd.einsum_path(*arguments)
    assert f"in this order: {29 * 2 * 50 * 50:,}" in report
    with nd.Device("cpu"):
        found = nd.einsum(*arguments)
    assert_same(found, np.einsum(*arguments, optimize=path), rtol=1e-12)
    assert math.isclose(float(found[0, 0]), 50.0**29)


@pytest.mark.parametrize("path", [[(0, 1)], [(0, 0), (0, 1)], [(0, 1), (0, 2)], [(), (0, 1, 2)]])
def test_a_bad_path(path):
    with pytest.raises(nd.errors.ArgumentError, match="operands"):
        nd.einsum(*chain([2, 2, 2, 2]), optimize=["einsum_path", *path])
