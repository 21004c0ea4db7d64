"""Loops: plans that serve every row, traces, replay, and what the host remembers of values.

Whatever changes late in a loop, the result is that of the same loop with one launch at a time.
"""

import contextlib
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndarray as nd
from ndarray._backends.cuda import recordings
from ndarray._backends.cuda.backend import NO_MAIL
from ndarray._base import clock
from ndarray._core.recording import tracing
from ndarray._fusion import tape
from tests import simulator
from tests.checks import assert_same, pattern

STEPS, LATE = 24, 16


@contextlib.contextmanager
def counting():
    """A list that gets the counts of the block."""
    nd.eval()
    before, found = nd.stats(), []
    yield found
    nd.eval()
    found.append(nd.stats() - before)


@pytest.fixture
def no_errors_due(backend):
    """While an earlier test's index checks are outstanding, the host remembers no values."""
    gc.collect()
    nd.synchronize()
    backend.settle(is_idle=True)
    assert backend.is_settled()


def settle(xp):
    if xp is nd:
        nd.eval()


def changing(xp, change):
    a, b, rows = (xp.asarray(pattern(shape, seed=9)) for shape in (40, 40, (STEPS + 1, 40)))
    kept, block = [], contextlib.nullcontext
    for step in range(STEPS):
        now = change if step >= LATE else None
        if now in ("setting", "stream") and xp is nd:
            block = nd.cuda.Stream if now == "stream" else lambda: nd.configure(fusion=False)
        with block():
            end = 30 - step % 3 if now == "size" else 39
            source = {"coincide": a, "overlap": a[::-1], "dtype": b.astype("int32")}.get(now, b)
            mixed = xp.roll(source, step if now == "shift" else 1) * (
                step if now == "scalar" else 2
            )
            a[:end] = (mixed[1 : end + 1] + rows[step if now == "offset" else 0, :end]) % 16
            a[0] = a[1:].sum() % 8 if now == "branch" else a[1:].max()
            b[1:] = (b[1:] + a[:-1]) % 16
            if now == "alive":
                kept.append(mixed)
            if now == "swap":
                a, b = b, a
            if now == "free":
                b = b.copy()
            if now == "export" and xp is nd:
                kept.append(nd.from_dlpack(b).copy())
            elif now == "export":
                kept.append(b.copy())
            del mixed, source
            settle(xp)
    return a, b, *kept


@pytest.mark.parametrize(
    "change",
    "scalar shift offset size dtype coincide overlap alive setting stream branch swap free export".split(),
)
def test_a_loop_that_changes_late(change):
    with counting() as counts:
        found = changing(nd, change)
    assert counts[0].replays >= LATE // 2
    assert_same(found, changing(np, change))


def walk(steps=STEPS):
    rng, x = nd.random.default_rng(3), nd.zeros(50)
    for _ in range(steps):
        x[1:] = x[:-1] * 0.9 + rng.standard_normal(49)
        x -= x.mean() / 3
        nd.eval()
    return x.to_numpy()


def test_replay_changes_no_bit_and_no_count_of_launches():
    with counting() as on:
        replayed = walk()
    with nd.configure(replay=False), counting() as off:
        plain = walk()
    assert replayed.tobytes() == plain.tobytes() and on[0].launches == off[0].launches
    assert on[0].replays >= STEPS - 5 and off[0].replays == 0


def test_a_lone_kernel_is_replayed_whether_its_arguments_change_or_cycle(backend):
    backend._replays.forget()
    x, rows = nd.asarray(np.zeros(8)), nd.asarray(np.arange(16.0).reshape(2, 8))
    with counting() as counts:
        for step in range(100):
            x += rows[step % 2]
            nd.eval(x)
    assert (counts[0].launches, counts[0].replays) == (100, 98)
    assert x.tolist() == (100 * np.arange(8) + 400).tolist()


@pytest.mark.parametrize("method", ["random", "standard_normal"])
@pytest.mark.parametrize("size", [0, 1, 37, (5,), (3, 1, 7), (2, 0)])
def test_a_plain_size_draws_what_a_list_draws(method, size, device):
    quick, general = (getattr(nd.random.default_rng(2**63 + 5), method) for _ in range(2))
    for _ in range(2):
        assert_same(quick(size), general(np.ravel(size).tolist()).to_numpy())


def test_a_bad_index_in_a_replayed_step_names_its_line():
    x, index = nd.arange(10.0), nd.arange(10)
    for step in range(STEPS + 1):
        with counting() as counts:
            index[3] = 3 if step < STEPS else 77
            x[1:] += x[index][:-1] * 0
        if step < STEPS:
            assert float(x[9]) == 9
    assert counts[0].replays == 1
    with pytest.raises(IndexError, match=r"index 77 .*test_loops\.py"):
        nd.synchronize()


@pytest.mark.parametrize("error", [nd.errors.OutOfMemoryError("injected"), KeyboardInterrupt()])
@pytest.mark.parametrize("point", ["allocate", "cuGraphExecKernelNodeSetParams", "cuGraphLaunch"])
def test_a_failure_in_a_replayed_step_loses_nothing(point, error, backend, monkeypatch):
    owner = backend if point == "allocate" else backend.context.driver
    real, armed = getattr(owner, point), []

    def failing(*arguments):
        if not armed:
            return real(*arguments)
        armed.clear()
        if point != "cuGraphLaunch":
            raise error
        if isinstance(error, MemoryError):
            return (2,)
        real(*arguments)
        raise error  # as a signal does, once the driver has returned

    def program(xp):
        x, fired = xp.asarray(pattern(30)), []
        for step in range(STEPS):
            x[1:] = (x[:-1] + step) % 8
            x[0] += x.max()
            armed[:] = [True] * (xp is nd and step == LATE)
            try:
                settle(xp)
            except type(error):
                fired.append(step)
            assert not armed
        return x, fired

    monkeypatch.setattr(owner, point, failing)
    backend._replays.forget()
    (found, fired), (expected, _) = program(nd), program(np)
    backend._replays.forget()
    assert_same(found, expected)
    assert fired == [LATE] or isinstance(error, MemoryError)  # a flush tries that again


def with_library_calls(xp, change, steps=STEPS):
    rows, w = xp.asarray(pattern((4, 6, 8))), xp.asarray(pattern((8, 8), seed=2))
    x, kept = xp.zeros((6, 8)), []
    for step in range(steps):
        now = change if step >= LATE else None
        rate = step if now == "scalar" else 2
        x[...] = (rate * ((x + rows[step % 4 if now == "offset" else 0]) @ w) + x) % 16
        w += xp.sort(xp.cumsum(x, axis=int(now == "option")), axis=1)[0] % 2
        w %= 4
        x += xp.rint(xp.fft.ifft(xp.fft.fft(x)).real)
        if now == "free":
            w = w.copy()
            kept.append(w + 0)
        if now == "trim" and xp is nd:
            nd.cuda.memory.trim()
        settle(xp)
    return x, w, *kept


@pytest.fixture
def undisturbed(monkeypatch):
    """The test runner has threads, and other tests have imported other libraries."""
    monkeypatch.setattr(recordings, "OTHER_LIBRARIES", frozenset())


@pytest.mark.parametrize("change", ["scalar", "offset", "option", "free", "trim"])
def test_library_calls_in_a_loop_that_changes_late(change, undisturbed):
    with counting() as on:
        found = with_library_calls(nd, change)
    with nd.configure(replay=False), counting() as off:
        with_library_calls(nd, change)
    assert on[0].launches == off[0].launches
    assert_same(found, with_library_calls(np, change))


def test_a_step_with_library_calls_is_one_replay(backend, undisturbed, monkeypatch):
    x, w = nd.asarray(pattern((6, 8))), nd.asarray(pattern((8, 8)))
    for step in range(STEPS):
        if step == LATE:
            monkeypatch.setattr(backend.context, "launch", None)
        with counting() as counts:
            x[...] = nd.cumsum(nd.fft.fft(x @ w % 4).real, axis=1) % 8
    assert counts[0].replays == 1 and counts[0].launches >= 5


def test_nothing_is_captured_while_another_thread_may_wait_for_the_gpu(backend, monkeypatch):
    backend._recordings.forget()
    monkeypatch.setattr(recordings, "OTHER_LIBRARIES", frozenset(["numpy"]))
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(with_library_calls, nd, None).result()
    assert not backend._recordings._bound
    assert_same(found, with_library_calls(np, None))


def test_recordings_stay_bounded(backend, undisturbed, monkeypatch):
    backend._recordings.forget()
    monkeypatch.setattr(recordings, "MAX_RECORDINGS", 3)
    assert_same(with_library_calls(nd, "offset"), with_library_calls(np, "offset"))
    assert 0 < len(backend._recordings._bound) <= 3


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64", "complex128"])
def test_a_scalar_is_read_without_a_copy(dtype, backend, monkeypatch):
    x = nd.asarray(host := pattern(30).astype(dtype))
    nd.eval()
    monkeypatch.setattr(backend, "_copy_out", None)
    with counting() as counts:
        total = (x * x).sum()
        assert total.item() == (host * host).sum()
        assert (x @ x).item() == host @ host
    assert counts[0].launches == 2
    monkeypatch.undo()
    assert (total * 2).imag.item() == 0 and total + 0 == (host * host).sum()


@pytest.mark.parametrize(
    ("bins", "reads"),
    [
        ("i % 8", 0),
        ("(i % 8)[::2]", 0),
        ("xp.clip(i, 0, 7)", 0),
        ("i & 7", 0),
        ("i % 9", 1),
        ("xp.maximum(i, 0)", 1),
        ("(i % 8).__imul__(3)", 1),
        ("(i % 8).view('uint8')", 1),
        ("xp.minimum(abs(i), i * i)", 1),
    ],
)
def test_bincount_reads_only_if_the_bins_may_pass_minlength(bins, reads):
    host = np.arange(-20, 21)
    names = {"xp": nd, "i": nd.asarray(host)}
    with counting() as counts:
        found = nd.bincount(eval(bins, names), minlength=8)
    assert counts[0].downloads == reads
    assert_same(found, np.bincount(eval(bins, {"xp": np, "i": host}), minlength=8))


@pytest.mark.parametrize("bins", ["i % -8", "nd.minimum(i, 7)", "i & -2", "nd.clip(i, -1, 7)"])
def test_bincount_refuses_negative_bins_however_they_are_bounded(bins):
    with pytest.raises(ValueError, match="negative"):
        nd.bincount(eval(bins, {"nd": nd, "i": nd.arange(-20, 21)}), minlength=64)


def test_graphs_stay_bounded(backend, monkeypatch):
    monkeypatch.setattr(backend._replays._by_kinds, "capacity", 64)
    backend._replays.forget()
    x = nd.zeros(64)
    with counting() as counts:
        for length, _ in itertools.product(range(2, 24), range(4)):
            for _ in range(length):
                x[2:] = x[:-2] + 1
            nd.eval()
            assert sum(len(kinds) for _, kinds in backend._replays._by_kinds) <= 64
    gc.collect()
    assert counts[0].replays >= 22


def test_a_loop_that_cycles_through_buffers_needs_no_patches(backend, monkeypatch):
    patched, update = [], backend.context.driver.cuGraphExecKernelNodeSetParams
    monkeypatch.setattr(
        backend.context.driver,
        "cuGraphExecKernelNodeSetParams",
        lambda *arguments: patched.append(1) or update(*arguments),
    )
    backend._replays.forget()

    def program(xp, *arrays):
        for step in range(45):
            if step == 30:
                assert patched or xp is np
                patched.clear()
            a, b = arrays[step % 3], arrays[(step + 1) % 3]
            a[1:] = (b[:-1] + 1) % 7
            b[::2] = a[1::2] * 2
            settle(xp)
        return arrays

    hosts = [pattern(64, "float64", seed) for seed in range(3)]
    assert_same(program(nd, *map(nd.asarray, hosts)), program(np, *hosts))
    assert not patched


@pytest.mark.parametrize("dtype", ["uint8", "uint32", "uint64"])
def test_a_scalar_that_looks_like_an_empty_mailbox_is_read(dtype):
    value = int.from_bytes(NO_MAIL[: np.dtype(dtype).itemsize])
    x = nd.asarray(np.array([value, 1], dtype))
    assert [int(x.max()), int(x.min()), int(x.max())] == [value, 1, value]


def test_a_read_after_an_interrupted_one_gets_its_own_value(monkeypatch):
    def interrupt(name):
        if name == "waiting":
            raise KeyboardInterrupt
        return clock.NOTHING

    x = nd.ones(1 << 12 if simulator.is_installed() else 1 << 27)
    for turn in range(3):  # from the second, nothing compiles, so the first sum is still running
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(clock, "phase", interrupt)
            float((x * turn).sum())
        assert float((x * -1).sum()) == -x.size


def test_an_update_from_an_overlapping_view_and_a_histogram_plan_once(monkeypatch):
    x, plans, make_plan = nd.ones(50), [], tape.make_plan
    monkeypatch.setattr(tape, "make_plan", lambda *parts: plans.append(1) or make_plan(*parts))
    for _ in range(3):
        plans.clear()
        x[1:] += x[:-1]
        assert nd.histogram(x, 4, (0, 9))[0].sum() == 50
    assert not plans


def test_a_loop_over_rows_plans_once(monkeypatch):
    def program(xp, a):
        for row in range(1, len(a)):
            a[row] = (a[row - 1] * 3 + a[row].max()) % 16
            settle(xp)
        return a

    plans, make_plan, host = [], tape.make_plan, pattern((50, 8))
    on_device = nd.asarray(host)
    monkeypatch.setattr(tape, "make_plan", lambda *parts: plans.append(1) or make_plan(*parts))
    assert_same(program(nd, on_device), program(np, host))
    assert len(plans) <= 1


ROUTINES = [
    "xp.roll(a, 2, axis=1)",
    "xp.roll(b, (1, -1), axis=(0, 1))",
    "xp.pad(a, 1, mode='edge')",
    "xp.pad(b, (1, 2), constant_values=-0.0)",
    "xp.where(a > 0, a, b)",
    "xp.stack([a, b, a], axis=1)",
    "xp.concatenate([a[1:], a[:1]])",
    "a[0] @ a[1]",
    "a.T @ b",
    "a.sum(0)",
    "a.argmax()",
    "a.cumsum(1)",
    "xp.diag(a)",
    "xp.diag(b[1], 1)",
    "xp.interp(a, xp.arange(-8.0, 8, 4), b[1])",
    "xp.sort(b)",
    "a.reshape(2, -1)",
    "b.T.reshape(-1)",
    "a.astype(a.dtype, copy=False)",
    "xp.zeros_like(a)",
    "a[index]",
    "a[:, index]",
    "a ** 3",
    "xp.real(a)",
]


@pytest.mark.parametrize("call", ROUTINES)
def test_a_traced_routine_follows_its_arguments(call):
    """The same layouts come with other values, at other offsets, and now and then as one array."""
    host, places = pattern((8, 4, 4)), np.array([[3, 0, 1], [2, 2, -1]])
    both = (np, host, places), (nd, nd.asarray(host), nd.asarray(places))
    for turn, (i, j) in enumerate([(0, 1)] * 3 + [(2, 5), (5, 2), (3, 3), (3, 3), (3, 3), (0, 1)]):
        results = []
        for xp, stack, indices in both:
            a, b = stack[i], stack[j] if turn % 4 == 3 else stack[j].copy()
            result = eval(call, {"xp": xp, "a": a, "b": b, "index": indices[turn // 5]})
            results.append((result, result is a, xp.shares_memory(result, a)))
        assert_same(results[1][0], results[0][0])
        assert results[1][1:] == results[0][1:]


@pytest.mark.parametrize(
    "statement",
    [
        "x[i] = y[:6]",
        "x[step % 2 :][i] = x[3:9]",
        "x[step % 3 * 2 :][i] = 5",
        "x[[1, 1, 4]] = y[i[:3]]",
        "xp.add.at(x[step % 2 * 2 :], i, y[:6])",
        "(xp.add, xp.maximum)[step > 9].at(x, i, 2)",
        "xp.cumsum(x[:-2], out=(x, y)[step > 9][2:])",
        "xp.sum(y.reshape(3, 4), 0, out=x[step % 4 * 2 :][:4])",
        "kept = x[x > 0]; x[i] = 1; y[: len(kept)] += kept",
    ],
)
def test_a_traced_write_follows_its_arguments(statement):
    def program(xp):
        names = {name: xp.asarray(pattern(12, seed=n)) for n, name in enumerate("xy")}
        for step in range(14):
            names |= {"xp": xp, "step": step, "i": xp.arange(6) * step % 5}
            exec(statement + "; x %= 16; x -= 3", names)
        return names["x"], names["y"]

    assert_same(program(nd), program(np))


def test_a_traced_write_is_still_checked():
    x, index = nd.zeros(8), nd.arange(4)
    for _ in range(4):
        x[index] = 1.0
    x[index + 5] = 1.0
    with pytest.raises(IndexError, match="index 8"):
        nd.synchronize()
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        x[index] = 1.0


def test_a_repeat_skips_the_routine_unless_it_has_side_effects():
    calls, x = [], nd.arange(6.0)

    @tracing.traced
    def scaled(x, factor, reads=False, out=None):
        calls.append(factor)
        return nd.multiply(x, float(x[1]) if reads else factor, out)

    assert [scaled(x, 2).tolist() for _ in range(5)] == [[0, 2, 4, 6, 8, 10]] * 5
    assert calls == [2, 2]
    for factor in [0.0] * 3 + [-0.0]:
        assert np.signbit(scaled(x, factor).to_numpy()[1]) == np.signbit(factor)
    for turn in range(1, 6):
        x[1] = turn
        assert float(scaled(x, 0, reads=True)[2]) == float(scaled(x, 0, reads=True)[2]) == 2 * turn
    y = nd.ones(3)
    for _ in range(5):
        scaled(y, 2, out=y)
    assert y.tolist() == [32] * 3


def test_a_routine_warns_every_time():
    x = nd.ones((3, 2))
    for _ in range(4):
        with pytest.warns(DeprecationWarning) as caught:
            nd.cross(x, x)
        assert caught[0].filename == __file__


def test_reading_an_unchanged_array_by_elements_takes_few_copies(no_errors_due):
    host = pattern((30, 40))
    x = nd.asarray(host)
    with counting() as counts:
        found = [[float(x[i, j]) for j in range(40)] for i in range(30)]
        again = [value.item() for value in x[7]]
    assert (found, again) == (host.tolist(), host[7].tolist())
    assert counts[0].downloads == 2 and counts[0].launches <= 2


def _through_a_graph(x):
    with nd.cuda.Graph() as graph:
        x[...] = 0
    assert [bool(x[n]) for n in range(4)] == [True] * 4 and x[x].size == 4
    graph.launch()


WRITES = {
    "assignment": lambda x: x.fill(0),
    "view": lambda x: x[::-1].view("u1").__imul__(0),
    "scatter": lambda x: x.__setitem__(nd.arange(4), False),
    "mask": lambda x: x.__setitem__(x, False),
    "opaque": lambda x: nd.cumsum(nd.zeros(4, bool), dtype=bool, out=x),
    "export": lambda x: nd.from_dlpack(x).fill(0),
    "graph": _through_a_graph,
}


@pytest.mark.parametrize("write", WRITES)
def test_what_the_host_remembers_ends_with_a_write(write, no_errors_due):
    x, mask, values = nd.ones(4, bool), nd.ones(4, bool), nd.arange(4)
    assert [bool(x[n]) for n in range(4)] == [True] * 4
    assert values[mask].tolist() == values[mask].tolist() == [0, 1, 2, 3]
    WRITES[write](x), WRITES[write](mask)
    gc.collect()
    assert [bool(x[n]) for n in range(4)] == [False] * 4 and values[mask].size == 0


def test_an_element_keeps_the_value_that_it_had_when_it_was_taken(no_errors_due):
    x = nd.arange(4)
    assert [int(each) for each in x] == [0, 1, 2, 3]
    taken, of_a_temporary = x[2], (x * 5)[3]
    x += 10
    assert (int(taken), int(of_a_temporary), int(x[2])) == (2, 15, 12)


def test_a_part_of_an_element_is_read_from_its_own_place(no_errors_due):
    x = nd.asarray([1 + 2j, 3 + 4j])
    for _ in range(3):
        element, row = x[1], x[1:].copy()
        parts = float(element.imag), float(element.real), row.imag.item(), row.view("i4")[3].item()
        assert parts == (4, 3, 4, np.array([3 + 4j]).view("i4")[3])


def test_a_mask_is_counted_once(no_errors_due):
    def program(xp, mask, a, b):
        a[mask] = a[mask] * 2 + b[mask]
        places = xp.flatnonzero(mask)
        places[:] = 0  # must not reach what is remembered
        return a, b[mask], b.T[mask.T.copy().T], *xp.nonzero(mask)

    host = pattern((6, 6)) > 0, pattern((6, 6), seed=1), pattern((6, 6), seed=2)
    arrays = list(map(nd.asarray, host))
    with counting() as counts:
        found = program(nd, *arrays)
    assert_same(found, program(np, *host))
    assert counts[0].downloads == 2  # and one for the copy


@pytest.mark.parametrize(("size", "length"), [(1, 1), (70, 3), (5000, 256), (9000, 4096)])
def test_weighted_counts(size, length, device):
    rng = np.random.default_rng(size)
    bins, weights = rng.integers(length, size=size), rng.integers(-99, 99, size) / 8
    bins[size // 2 :][:40] = length - 1
    found = nd.bincount(nd.asarray(bins), nd.asarray(weights))
    assert_same(found, np.bincount(bins, weights))


def test_a_profile_gives_totals_and_says_what_bounds_the_program(capsys):
    with nd.profile() as report:
        walk(3)
    assert min(report.seconds[name] for name in ("recording", "launching", "waiting", "device")) > 0
    *_, totals, verdict = capsys.readouterr().out.splitlines()
    assert "planning" in totals and "compiling" in totals and verdict.startswith("bound by ")


def test_views_of_one_array_with_ever_other_bounds(device):
    host = pattern((5, 4))
    x, ends = nd.asarray(host), [None, -(1 << 70), -9, -5, -1, 0, 1, 4, 5, 9, 1 << 70]
    for start, stop, index in itertools.product(ends, ends, (-4, 3, slice(2), slice(9, 1))):
        found, expected = x[start:stop, index], host[start:stop, index]
        assert (found.shape, found.strides) == (expected.shape, expected.strides)
        assert not expected.size or found._offset == expected.ctypes.data - host.ctypes.data


@pytest.mark.parametrize(
    "key", ["m", "m, :", "m[:, 0]", "m[:, 0], :, :", "m & False", "m[..., None] & (a > 0)"]
)
def test_reads_and_writes_through_a_leading_mask(key, device):
    def program(xp, a, m):
        chosen = eval(f"np.s_[{key}]")
        taken = a[chosen]
        a[chosen] = taken[::-1] * 2
        b = a.copy()
        b[chosen] = 7
        return taken, a, b, a[chosen]

    host = pattern((5, 4, 3)), pattern((5, 4), seed=3) > 0
    arrays = list(map(nd.asarray, host))
    assert_same(program(nd, *arrays), program(np, *host), layout=True)


def test_a_short_list_of_indices_is_uploaded_once():
    host = pattern((5, 4))
    x = nd.asarray(host)
    x[:, [3, 0, 0, 2]].tolist()
    with counting() as counts:
        found = [(x + n)[:, [3, 0, 0, 2]] for n in range(5)]
    assert counts[0].uploads == 0
    assert_same(found, [(host + n)[:, [3, 0, 0, 2]] for n in range(5)])
