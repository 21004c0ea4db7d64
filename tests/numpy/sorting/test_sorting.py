"""Sorting, selection and search."""

import numpy as np
import pytest

import ndarray as nd
from ndarray._numpy.sorting.sort import kth_smallest
from tests.checks import DTYPES, agree, assert_same, counted


def scrambled(shape, dtype):
    """Any bits, with many ties; for floats, NaNs, infinities and zeros of both signs too."""
    random, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "c":
        parts = [-1, 0, 2, np.nan, np.inf]
        return random.choice(parts, (*shape, 2)).view("complex128")[..., 0].astype(dtype)
    pool = np.frombuffer(
        random.bytes(np.prod(shape, dtype=int) // 2 * 8 + 8), "u1" if dtype.kind == "b" else dtype
    )
    values = random.choice(pool > 127 if dtype.kind == "b" else pool, shape)
    if dtype.kind == "f":
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
        values = np.where(random.random(shape) < 0.1, random.choice(special, shape), values)
    return values


def assert_sorted_as_numpy(host):
    x, order = nd.asarray(host), np.argsort(host, stable=True)
    assert_same(nd.argsort(x), order)
    assert nd.sort(x).tobytes() == np.take_along_axis(host, order, -1).tobytes()


@pytest.mark.parametrize(
    "shape",
    [
        (1,),
        (2,),
        (33,),
        (4096,),
        (4097,),
        (700, 7),
        (5, 1500),
        (5, 4096),
        (3, 8193),
        (0, 3),
        (3, 0),
    ],
    ids=str,
)
def test_short_and_long_rows(device, shape):
    assert_sorted_as_numpy(scrambled(shape, "float32"))


def test_blocks_that_take_several_tiles():
    assert_sorted_as_numpy(scrambled((17, 17_000), "uint8"))
    assert_sorted_as_numpy(scrambled((30_000,), "int16"))


@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "complex64"])
def test_kinds_of_key(device, dtype):
    assert_sorted_as_numpy(scrambled((3, 40), dtype))
    assert_sorted_as_numpy(scrambled((4100,), dtype))


@pytest.mark.exhaustive
@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_on_a_real_gpu(dtype):
    for shape in ((2_000_003,), (2000, 333), (40, 20_001)):
        assert_sorted_as_numpy(scrambled(shape, dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_extended_floats(device, dtype):
    host = np.array([3, np.nan, -448, 0.5, 448, -np.nan, -0.0], "float32")
    assert_same(nd.sort(nd.asarray(host).astype(dtype)).astype("float32"), np.sort(host))


@pytest.mark.parametrize("length", [50, 4100])
def test_descending_is_stable_and_keeps_nan_last(device, length):
    floats, integers = scrambled((length,), "float32"), scrambled((length,), "int16")
    assert_same(nd.argsort(nd.asarray(floats), descending=True), np.argsort(-floats, stable=True))
    assert_same(nd.sort(nd.asarray(integers), descending=True), np.sort(integers)[::-1])


@pytest.mark.parametrize("dtype", ["float32", "int16", "float64"])
def test_selection_finds_what_sorting_would(device, dtype):
    host, ranks = scrambled((2, 9000), dtype), np.array([[0, 4500, 8999], [1, 1, 8000]])
    x, wanted = nd.asarray(host), nd.asarray(ranks)
    with counted(downloads=0):
        found = kth_smallest(x, wanted)
    assert_same(found, np.take_along_axis(np.sort(host), ranks, 1))
    assert_same(kth_smallest(x[:, :9], wanted[:1] % 9), np.sort(host[:, :9])[:, ranks[0] % 9])


@pytest.mark.parametrize("dtype", ["int8", "float16", "float64", "complex64"])
def test_search(device, dtype):
    values = scrambled((70,), dtype)
    for length in (0, 1, 2, 37, 64):
        agree(
            "(xp.searchsorted(a[::-1], b), np.searchsorted(a[::-1], b, 'right'))",
            np.sort(values[:length])[::-1].copy(),
            values,
        )


def test_a_search_fuses():
    edges, x = nd.asarray([0.0, 1.0, 4.0]), nd.asarray([-1.0, 1.0, 1.5, 3.0])
    with counted(launches=1):
        total = (edges.searchsorted(x * x) - 1).sum()
    assert int(total) == 3


@pytest.mark.parametrize("mode", ["largest", "smallest"])
@pytest.mark.parametrize("axis", [0, -1, None])
def test_top_k_takes_nans_last(device, axis, mode):
    host = np.random.default_rng(0).integers(9, size=(5, 6)).astype("f4")
    host[1:, 2] = host[3, :3] = np.nan
    order = np.argsort(-host if mode == "largest" else host, axis, "stable")
    for k in 0, 2, 5:
        indices = order.take(np.arange(k), axis)
        values = np.take_along_axis(host, indices, axis)
        assert_same(nd.top_k(nd.asarray(host), k, axis=axis, mode=mode), (values, indices))


@pytest.mark.parametrize(("k", "mode"), [(4, "largest"), (-1, "largest"), (1, "most")])
def test_top_k_refuses(k, mode):
    with pytest.raises(ValueError, match=f"k is {k}|'most'"):
        nd.top_k(nd.ones(3), k, mode=mode)


def test_descending_partitions(device):
    x = nd.asarray([2, np.nan, 7, 1, 5])
    assert nd.partition(x, 1, descending=True)[1] == 5
    assert x.argpartition(3, kind=None, descending=True)[3:].tolist() == [3, 1]
    x.partition(0, descending=True)
    assert x[0] == 7


@pytest.mark.parametrize(
    "program",
    [
        "xp.sort(a, 0)", "xp.sort(a, None)", "xp.sort(a.T)", "xp.sort(a, 3)", "xp.sort(a[0, 0, 0])", "xp.argsort(a[0, 0, 0])",
        "a.argsort(1, 'stable')", "xp.sort(a, kind='fast')", "xp.sort(a, kind='stable', stable=True)", "xp.sort(a, order='x')",
        "(a[:, ::2].sort(0), a)", "a.sort(None)", "xp.lexsort(a % 3)", "xp.lexsort((a[0] % 2, a[1] % 3), 0)", "xp.lexsort(())",
        "xp.lexsort((a[0], a[0, 0]))", "xp.partition(a, 2)[..., 2]", "xp.partition(a, [0, -1], 0)[::2]", "xp.partition(a, 5)", "xp.partition(a, 1.0)",
        "xp.take(a, xp.argpartition(a, 7, None)[7])", "(a.partition(1, 1), a[:, 1])", "xp.searchsorted(xp.sort(a, None), 0.5)",
        "xp.searchsorted(a[0, 0], a[1], sorter=a[0, 0].argsort())", "xp.searchsorted(a, 1)", "xp.searchsorted(a[0, 0], 1, 'middle')",
        "xp.searchsorted([1, 2], a)", "xp.searchsorted(a[0, 0], 1, sorter=[0])",
    ],
)  # fmt: skip
def test_corners(program):
    with nd.Device("cpu"):
        agree(program, scrambled((3, 4, 5), "int16"))
