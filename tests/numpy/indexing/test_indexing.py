"""Indexing with arrays, sequences and masks, and the functions built on it."""

from random import Random

import numpy as np
import pytest

import ndarray as nd
from ndarray._numpy.indexing import scattering
from tests.checks import DTYPES, agree, assert_same, counted, pattern

CUBE = np.arange(60, dtype="float32").reshape(3, 4, 5)


def random_key(random, shape):
    """A key as source, in which `I` makes an index array."""
    parts, axis, common = [], 0, random.choice([(), (1,), (3,), (2, 3), (0,)])
    numbers = np.random.default_rng(random.getrandbits(32))
    while axis < len(shape) and random.random() < 0.85:
        kind, length = random.choice("iiaaaammsssne0"), shape[axis]
        if kind == "a":
            own = tuple(n if random.random() < 0.7 else 1 for n in common)
            values = numbers.integers(-length, length + (random.random() < 0.05) or 1, own)
            dtype = random.choice(["int64", "int64", "int8"])
            parts.append(f"I(np.array({values.ravel().tolist()}, {dtype!r}).reshape({own}))")
        elif kind == "m":
            own = shape[axis : axis + random.choice([1, 1, 2])]
            parts.append(
                f"I(np.array({(numbers.random(own) < 0.5).ravel().tolist()}, bool).reshape({own}))"
            )
            axis += len(own) - 1
        else:
            options = {
                "i": ["0", "-1", "[0, 0, -1]"],
                "s": [":", "::-1", "1:", "::2"],
                "n": ["None"],
            }
            parts.append(random.choice((options | {"e": ["..."], "0": ["True", "False"]})[kind]))
        axis += kind not in "ne0"
    return ", ".join(parts) + "," if parts else "()"


@pytest.mark.parametrize("seed", range(4))
def test_random_keys(device, seed):
    random = Random(seed)
    for _ in range(250 if device == nd.Device("cpu") else 4):
        shape = tuple(
            random.choice([1, 2, 3, 3, 4, 0][: 5 + (random.random() < 0.2)])
            for _ in range(random.randint(0, 4))
        )
        key, view = (
            random_key(random, shape),
            random.choice(["a", "a", "xp.flip(a)[...]", "a.T.copy().T"]),
        )
        action = random.choice(
            [
                "result = v[{0}]",
                "result = v[{0}]",
                "v[{0}] = 7",
                "v[{0}] = xp.arange(v[{0}].size).reshape(v[{0}].shape)",
                "v[{0}] = xp.arange((v[{0}].shape or [1])[-1]).reshape(v[{0}].shape[-1:])",
                "v[{0}] += 2",
                "xp.add.at(v, np.s_[{0}], 2)",
            ]
        ).format(key)
        on_device = random.random() < 0.7

        def program(xp, a, view=view, action=action, on_device=on_device):
            names = {"xp": xp, "np": np, "a": a, "result": 0}
            names["I"] = xp.asarray if on_device else np.asarray
            exec(f"v = xp.asarray({view})\n{action}", names)
            if xp is nd:
                nd.synchronize()
            return names["result"], names["v"]

        program.__name__ = f"{shape} {view} {action}"
        if on_device and device != nd.Device("cpu"):
            try:
                program(np, pattern(shape))
            except IndexError:
                continue  # the other elements are written, which another test checks
        agree(program, np.arange(np.prod(shape), dtype="float32").reshape(shape))


@pytest.mark.parametrize(
    "key",
    [
        "[3]", "[0.5]", "xp.ones(2)", "[0, 1], [0, 1, 2]", "xp.ones(4, bool)", "[0], [0], [0], [0]",
        "..., [0], ...", "'a'", "[[0], [0, 1]]", "..., 4, xp.ones((4, 5), bool)", "[]", "[], [9]",
        "..., 2, xp.ones((4, 5), bool)", "xp.asarray(1)", "xp.asarray(1), 2, 3", "xp.asarray(1), 2, 3, ...",
        "[0], ..., [1], [2]", "range(2)", "(0, 1), (1, 2)", "np.array([2], 'uint64')", "[a.argmin(), 1]",
    ],
)  # fmt: skip
def test_odd_keys(key):
    with nd.Device("cpu"):
        agree(f"a[{key}]", CUBE)


@pytest.mark.parametrize("dtype", ["bool", "float16", "complex128", "bfloat16"])
def test_every_size_of_element_moves(device, dtype):
    host = pattern((9, 7), "float32").astype(getattr(nd, dtype))
    x, rows = nd.asarray(host), nd.asarray([8, 0, 3])
    x[rows] = x[rows[::-1]]
    host[[8, 0, 3]] = host[[3, 0, 8]]
    assert_same((x, x[x != 0]), (host, host[host != 0]))


def test_results_are_copies_but_a_scalar_index_gives_a_view(device):
    x = nd.zeros((3, 2))
    x[nd.asarray(0)][...] = 1
    x[[1]][...] = 1
    x[nd.asarray([0, 0, 5]).argmax()][...] = 2
    assert x.tolist() == [[0, 0], [0, 0], [2, 2]]
    assert nd.isscalar(x[nd.asarray(0), 1]) and not nd.isscalar(x[nd.asarray(0), 1, ...])


def test_gathers_fuse_with_their_indices_and_consumers():
    host, picks = pattern((50, 8)), np.arange(40) * 7 % 50
    x, rows = nd.asarray(host), nd.asarray(picks)
    with counted(launches=1, downloads=0):
        result = (x[rows] * 2).sum(1)
    with counted(launches=1, downloads=0):
        pairs = x[rows, rows % 8] - x[49 - rows, 0]
    with counted(launches=1, downloads=0):
        best = x[0, x[0].argmax()] + 1
    expected = (
        (host[picks] * 2).sum(1),
        host[picks, picks % 8] - host[49 - picks, 0],
        host[0].max() + 1,
    )
    assert_same((result, pairs, best), expected)


def test_a_gather_in_a_long_normalisation_is_still_checked():
    host, picks = pattern(100), np.arange(70_000) % 100
    x, index = nd.asarray(host), nd.asarray(picks)
    assert_same(x[index] - x[index].max(), host[picks] - host.max())
    x[index - index.max() + 100]
    with pytest.raises(IndexError):
        nd.synchronize()


def test_two_dtypes_of_one_storage_are_gathered_in_one_kernel():
    agree("a.real[b] + a[b] + xp.roll(a.imag, 1)", pattern(4, "complex64"), np.array([3, 1, 0, 0]))


def test_assignment_through_a_mask_needs_no_count():
    host = pattern((6, 5))
    x = nd.asarray(host)
    with counted(launches=1, downloads=0):
        x[x > 2] = 0
    with counted(downloads=0):
        x[x[:, 0] < 0] = nd.arange(5)
        x[:, x[0] > 0] = x.sum()
    host[host > 2] = 0
    host[host[:, 0] < 0] = np.arange(5)
    host[:, host[0] > 0] = host.sum()
    assert_same(x, host)


def test_a_bad_index_reads_zero_skips_its_write_and_raises_once():
    x, index = nd.arange(1, 5), nd.asarray([0, 4, -5, -1])
    found = x[index]
    with pytest.raises(IndexError, match=r"indexing, at .*test_indexing\.py, line \d+"):
        found.tolist()
    assert found.tolist() == [1, 0, 0, 4]
    for update in (
        lambda: x.__setitem__(index, index * 0 + 7),
        lambda: nd.add.at(x, index, 1),
        lambda: x[index],
        lambda: nd.zeros((4, 0))[index],
    ):
        update()
        with pytest.raises(IndexError):
            nd.synchronize()
    assert x.tolist() == [8, 2, 3, 8]


def test_host_indices_are_checked_at_the_call(device):
    x = nd.arange(4)
    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 0 with size 4"):
        x[[0, 4]] = 9
    with pytest.raises(ValueError, match="read-only"):
        nd.broadcast_to(x, (2, 4))[[0]] = 1
    with pytest.raises(ValueError, match="different devices"):
        nd.arange(4, device="cpu")[nd.arange(2, device="cuda:0")]
    assert x.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("table", [1, 0], ids=["table", "sorted"])
@pytest.mark.parametrize("shape", [(50,), (50, 3)])
def test_the_last_value_for_a_repeated_index_wins(device, shape, table, monkeypatch):
    monkeypatch.setattr(scattering, "CONTESTED_SHARE", table)

    def program(xp, a, index):
        a[index] = xp.arange(index.size * a[0].size).reshape(index.shape + shape[1:])
        return a

    agree(program, pattern(shape), np.random.default_rng(0).integers(-40, 40, (3, 2000)))


def test_a_scatter_reads_its_own_array_as_it_was(device):
    host = np.random.default_rng(0).permutation(3000)
    x = nd.asarray(host)
    x[x] = x[::-1]
    x[x[::-1]] += x
    host[host.copy()] = host[::-1].copy()
    host[host[::-1].copy()] += host.copy()
    assert_same(x, host)


AT = {
    "add": ["int64", "uint32", "int8", "float32", "complex64", "bool"],
    "subtract": ["uint64", "float64"],
    "maximum": ["int32", "float16"],
    "minimum": ["int64"],
    "bitwise_xor": ["int16"],
    "floor_divide": ["int32"],
    "less": ["float32"],
}


@pytest.mark.parametrize(("name", "dtype"), [(name, each) for name in AT for each in AT[name]])
def test_at_applies_every_time(device, name, dtype):
    def program(xp, a, index, values):
        getattr(xp, name).at(a, index, values)
        return a

    index = np.arange(24) ** 2 % 7 - 3
    agree(program, pattern((9, 2), dtype), index, pattern((24, 2), dtype, 1))


@pytest.mark.parametrize(
    "call",
    [
        "xp.negative.at(a, [0, 1, 1, 2, 2, 2])", "xp.add.at(a, [0, 0, 0], 0.75)", "np.multiply.at(a, (b % 3, 1), 2)",
        "xp.add.at(a, a > 0, 1)", "xp.add.at(a, slice(1, None), b)", "xp.add.at(a, [0])", "xp.negative.at(a, [0], 1)",
        "xp.add.at(a, [0, 1], [1, 2, 3])", "xp.add.at(a, [], 1)", "xp.subtract.at(a, (slice(None), [1, 1]), True)",
    ],
)  # fmt: skip
def test_forms_of_at(call):
    with nd.Device("cpu"):
        for dtype in ("int32", "float32", "uint8"):
            agree(f"({call}, a)[1]", pattern((3, 4), dtype), np.arange(4, dtype="uint8"))


def test_float_sums_at_repeated_indices_repeat_bit_for_bit():
    random = np.random.default_rng(0)
    index, values = random.integers(0, 5, 20_000), random.random(20_000, "float32")
    totals = [nd.zeros(5, "float32") for _ in range(2)]
    for total in totals:
        nd.add.at(total, nd.asarray(index), nd.asarray(values))
    assert totals[0].tobytes() == totals[1].tobytes()
    assert_same(totals[0], np.bincount(index, values).astype("float32"), 1e-6)


FUNCTIONS = [
    "xp.take(a, b, 1)", "np.take(a, b * 9, 2, mode='wrap')", "a.take(b * 40, mode='clip')",
    "xp.take_along_axis(a, b[None, :, None], 1)", "xp.nonzero(a % 3)", "xp.argwhere(a % 7 == 0)",
    "xp.repeat(a, abs(b), 0)", "xp.choose(abs(b), [a[0, 0, :3], 2, a[1, 1, 2:]])",
    "(a.T.put(b, [1, 2]), a)", "(xp.place(a, a % 4 == 0, [1, 2]), a)", "xp.bincount(abs(b), a[0, 0, :3])",
]  # fmt: skip
MORE_FUNCTIONS = [
    "xp.take(a, 3)", "xp.take(a, [[1], [2]], -1)", "xp.take(a, 60)", "xp.take(a, [True, False])", "xp.take(a, b * 1.0)",
    "xp.take(a, b, mode='other')", "xp.take(a, [], 1)", "xp.take(a[:0], [0])", "xp.take(a[0, 0, 0], [0, 0])",
    "xp.take(a, b, out=xp.zeros(3, 'float32'))", "xp.take([5, 6, 7], b)", "xp.take(a, -3, mode='clip')",
    "xp.take_along_axis(a, b, None)", "xp.take_along_axis(a, b, 0)", "xp.take_along_axis(a, a, 0)",
    "(xp.put_along_axis(a, b[:, None, None], 9, 2), a)", "(xp.put_along_axis(a, b, b, None), a)",
    "(xp.put(a, [0, 61], 3, 'wrap'), a)", "xp.put(a, [60], 3)", "(xp.put(a, 3, []), a)", "(xp.put(a[:, 1:], 20, 3), a)",
    "(xp.putmask(a, a > 30, [1, 2, 3]), a)", "xp.putmask(a, [True], 1)", "xp.place(a, a > 0, [])",
    "xp.choose([0, 3], [[1, 2], b[:2]])", "xp.choose(b, a[0, :2, :3], mode='wrap')", "abs(b[1]).choose([1.5, 2, 3])",
    "xp.compress([0, 1, 1], a, 1)", "a.compress(b > 0)", "xp.compress([0, 0, 0, 1], a, 0)", "xp.compress([1, 0, 0, 0], a, 0)",
    "xp.extract(a % 2, a)", "xp.where(a > 57)", "a[0, 0, 0].nonzero()", "xp.flatnonzero(a.T % 2)", "xp.nonzero(a[:0])",
    "xp.argwhere(a[0, 0, 1])", "xp.argwhere(a[0, 0, 0])", "xp.repeat(a, b, 0)", "xp.repeat(a, [1, 2], 0)", "xp.repeat(b, [0, 0, 0])",
    "xp.repeat(b, abs(b[:1]))", "xp.repeat(b[:0], [])", "(xp.fill_diagonal(a[0], [1, 2]), a)", "(xp.fill_diagonal(a[:, :3, :3], 7), a)",
    "(xp.fill_diagonal(a.reshape(20, 3), [1, 2], True), a)", "xp.fill_diagonal(a, 1)",
    "(a.flat[7], a.T.flat[7], a.T.flat[-1], a.flat[2:9:3], a.T.flat[::-7], a.T.flat[b], a.T.flat[[[1], [2]]], a.T.flat[a.ravel() > 50])",
    "a.T.flat[60]", "a.T.flat[-61]", "list(b.flat)", "(a.T.flat.__setitem__(slice(None, None, 6), [1, 2]), a)", "(setattr(a, 'flat', b), a)",
    "xp.bincount(abs(b), minlength=9000)", "xp.bincount(b)", "xp.bincount(a[0, 0])", "xp.bincount(b[:0], minlength=2)", "xp.bincount(b > 0)",
    "xp.bincount(abs(b), [1, 2])",
]  # fmt: skip


@pytest.mark.parametrize("program", FUNCTIONS)
def test_functions(device, program):
    agree(program, CUBE, np.array([2, -1, 2]))


@pytest.mark.parametrize("program", MORE_FUNCTIONS)
def test_corners_of_the_functions(program):
    with nd.Device("cpu"):
        agree(program, CUBE, np.array([2, -1, 2]))


@pytest.mark.parametrize("length", [1, 31, 512, 513, 4097, 20_000])
def test_compaction_at_every_boundary(device, length):
    agree("(a[a > 0], xp.flatnonzero(a < 9), a[a > 9], a[1:][::-1][a[1:] == 4])", pattern(length))


@pytest.mark.parametrize(("dtype", "bins"), [("int8", 100), ("uint16", 8192), ("int64", 8193)])
def test_counts_in_shared_and_in_global_memory(device, dtype, bins):
    values = np.random.default_rng(0).integers(0, bins, 40_001).astype(dtype)
    agree("xp.bincount(a)", values)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("count", [2000, 20_000])
def test_many_floats_added_into_few_bins(device, dtype, count):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    index = random.integers(0, 20, count)
    exponents = np.linspace(limits.minexp - limits.nmant + 2, limits.maxexp - 9, 20).astype(int)
    values = np.ldexp(abs(random.normal(size=count)) ** 3 * (-1) ** index, exponents[index]).astype(
        dtype
    )
    index[:6], values[:6] = [20, 21, 22, 22, 23, 24], [np.inf, -np.inf, np.inf, -np.inf, np.nan, 0]
    start = np.full((26, 2), -0.0, dtype)
    x, exact = nd.asarray(start), start.astype(np.longdouble)
    with counted(downloads=0):
        nd.add.at(x[::-1, 1], nd.asarray(index), nd.asarray(values))
    with np.errstate(all="ignore"):
        np.add.at(exact[::-1, 1], index, values)
        rounded = exact.astype(dtype)
    assert_same(x, rounded, rtol=4 * limits.eps)
    assert nd.signbit(x[0]).all() and nd.signbit(x[:, 0]).all()


@pytest.mark.parametrize(("dtype", "length"), [("float32", 8), ("float16", 9), ("float64", 12)])
@pytest.mark.parametrize("count", [2, 16, 17, 300])
def test_rows_added_in_runs_of_every_length(dtype, length, count):
    index = (np.random.default_rng(count).random(count) ** 4 * 20).astype(int)
    program = "(xp.add.at(a[::-2], b, c), xp.subtract.at(a, b[:2], a[1:3]), a)[2]"
    agree(program, pattern((40, length), dtype), index, pattern((count, length), dtype, 1))


@pytest.mark.parametrize("bins", [300, 1 << 19])
def test_floats_that_share_no_bin_are_added_exactly(bins):
    random = np.random.default_rng(0)
    index, values = random.permutation(bins)[:200], random.normal(size=200) ** 41
    agree("(xp.add.at(a, b, c), a)[1]", random.normal(size=bins), index, values)


def test_floats_are_added_without_a_sort():
    x, index = nd.zeros(300, "float32"), nd.arange(200) % 7
    with counted(launches=5):
        nd.add.at(x, index, np.float32(0.5))
    assert x[6:8].tolist() == [14, 0]


def test_large_floats_that_cancel_leave_the_small_ones(device):
    x = nd.zeros(1)
    nd.add.at(x, nd.zeros(30_000, int), nd.tile(nd.asarray([1e200, 1, -1e200]), 10_000))
    assert x.tolist() == [10_000]


def test_a_scalar_stand_in_is_written_through_a_mask(device):
    total = nd.ones(3).sum()
    total[total > 5] = 0
    total[total > 0] += nd.asarray([2.0])
    assert float(total) == 5 and hash(total) == hash(5)


def test_a_bad_index_among_added_rows():
    x = nd.zeros((2, 8))
    nd.add.at(x, nd.asarray([1, 2, 1]), 0.5)
    with pytest.raises(IndexError, match=r"add\.at"):
        nd.synchronize()
    assert x.tolist() == [[0] * 8, [1] * 8]


def test_a_bad_index_among_many_added_floats():
    x, index = nd.zeros(3), nd.arange(20_000) % 4
    nd.add.at(x, index, 0.5)
    with pytest.raises(IndexError, match=r"add\.at"):
        nd.synchronize()
    assert x.tolist() == [2500] * 3


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_contention_on_a_real_gpu(dtype):
    random = np.random.default_rng(0)
    for length in (1000, 5_000_000):
        index, values = random.integers(0, length, 3_000_000), pattern(3_000_000, dtype)
        if dtype == "float16":
            values[100_000:] = 0  # NumPy's sums must stay exact
        agree(
            "(a.__setitem__(b, c), xp.add.at(a, b, c), xp.maximum.at(a, b[::-1], c), a, a[b], c[b % 3 == 0])[3:]",
            pattern(length, dtype, 1),
            index,
            values,
        )


@pytest.mark.parametrize(
    "program", ["x.flat[12]", "x.flat[[0, 12]]", "x.put([12], 1)", "x.flat.__setitem__(12, 1)"]
)
def test_a_bad_flat_index_into_a_view_is_named_as_it_was_given(device, program):
    x = nd.zeros((3, 4)).T
    with pytest.raises(IndexError, match="index 12 is out of bounds for size 12"):
        eval(program)
    assert not x.any() and x.flat[-12] == 0 and x.flat[[]].size == 0
