"""Memory that moves between the host and the device, and the policy that moves it."""

import copy
import functools
import gc
import hashlib
import os
import pickle
import sys
import threading
from random import Random

import numpy as np
import pytest

import ndarray as nd
from ndarray._runner import imports
from ndarray._runner.placement import policy
from ndarray._runner.placement.array import Array
from ndarray._runner.placement.policy import account
from ndarray._runner.placement.stand_ins import generators, namespace
from tests import numpy_cases, random_programs
from tests.checks import counted, quiet_numpy

SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
EXAMPLES = int(os.environ.get("DIFFERENTIAL_EXAMPLES", "6"))
LARGE = 1 << 18
xp = imports._stand_in(np, namespace.stand_in_for, {"numpy.ndarray": Array})


@pytest.fixture(autouse=True)
def gpu_in_use(monkeypatch):
    """As after much work, with no compile able to use up the savings."""
    monkeypatch.setattr(generators.mode, "is_fast", False)
    account.__init__()
    account.opening, account.is_in_use, account.savings = lambda: True, True, 1e15
    yield
    account.__init__()


def to_device(x):
    if not x._memory.on_device and not x._memory.is_fixed and not x._memory.is_pinned():
        x._memory.move_to_device()
    x._memory.balance = 1e9
    return x


def to_host(x):
    np.asarray(x)
    return x


def side(x):
    return {(True, False): "host", (False, True): "device", (True, True): "both"}[
        x._memory.on_host, x._memory.on_device
    ]


def disturb(random, found, expected, kept):
    """Move an array, or take, write through or drop a view that a library has of one."""
    names = [name for name, value in found.items() if type(value) is Array]
    if not names:
        return
    name, action = random.choice(names), random.randrange(8)
    if action < 4:
        to_device(found[name])
    elif action == 4:
        to_host(found[name])
    elif action == 5:
        kept.append((np.asarray(found[name]), expected[name]))
    elif kept:
        pair = kept.pop(random.randrange(len(kept)))
        np.testing.assert_array_equal(*pair)
        for view in pair if pair[1].flags.writeable else ():
            view[...] = view == 1


def check_program(key):
    random = Random(key)
    source, alive = random_programs.Writer(random, False).write(random.randrange(10, 45))
    account.host_call = random.choice([500.0, 500.0, 1e6])
    found, expected = (random_programs.namespace(each, nd.eval) for each in (xp, np))
    kept = []
    for statement in source.splitlines():
        with quiet_numpy():
            try:
                exec(statement, expected)
            except (
                LookupError,
                ValueError,
                ZeroDivisionError,
            ):  # a write above has changed a mask or an index
                return
            exec(statement, found)
        disturb(random, found, expected, kept)
    for name in alive:
        assert isinstance(found[name], Array) == isinstance(expected[name], np.ndarray), source
        np.testing.assert_array_equal(found[name], expected[name], source, strict=True)


@pytest.mark.parametrize(
    ("where", "count"),
    [("cpu", 25), ("cuda:0", 0.5), pytest.param("cuda:0", 4, marks=pytest.mark.exhaustive)],
)
def test_random_programs_with_moves_and_views_at_random_points(where, count):
    with nd.Device(where):
        for number in range(int(count * EXAMPLES)):
            check_program(f"{SEED} {count} {number}")


def assert_like_numpy(found, expected, rtol):
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_like_numpy(*pair, rtol)
        return
    assert type(found) is (Array if type(expected) is np.ndarray else type(expected))
    compare = functools.partial(np.testing.assert_allclose, rtol=rtol)
    (compare if rtol else np.testing.assert_array_equal)(found, expected, strict=True)


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda:0", marks=pytest.mark.exhaustive)])
def test_the_stress_cases_with_all_that_can_move_on_the_device(where):
    account.host_call = 1e9
    for name, case in vars(numpy_cases).items():
        with nd.Device(where), quiet_numpy():
            if name in numpy_cases.RAISES:
                with pytest.raises(numpy_cases.RAISES[name]):
                    case(xp).tolist()
            elif name.startswith("case_"):
                assert_like_numpy(case(xp), case(np), numpy_cases.RTOL.get(name, 0))


def test_small_work_stays_on_the_host():
    with counted(uploads=0, launches=0):
        x = xp.linspace(0, 1, 100)
        for i in range(1, 99):
            x[i] = xp.sin(x[i - 1 : i + 2]).sum()
    assert side(x) == "host" and type(x[0]) is np.float64


def test_the_size_of_the_iteration_decides():
    p = xp.arange(600.0)
    assert (side(p), side(p[:, None] - p), side(p)) == ("host", "device", "both")
    assert type((p[:, None] - p).sum()) is np.float64


def test_a_repeated_operation_moves_an_array_that_one_would_not():
    x = xp.ones(8000)
    sides = []
    for _ in range(40):
        x += 1
        sides.append(side(x))
    assert (sides[0], sides[-1]) == ("host", "device") and x[7] == 41


def test_an_element_between_large_operations_does_not_move_the_array():
    x, before = xp.zeros(LARGE), nd.stats()
    moved = []
    stop = nd.events.subscribe("transfer", lambda event: moved.append(event.details["nbytes"]))
    for step in range(20):
        x += 1
        x[5] = x[7] * 2
        assert (x[5], repr(x[:1])) == (2 * step + 2, f"array([{step + 1}.])")
    stop()
    assert sum(moved) < x.nbytes and (nd.stats() - before).launches


def test_a_loop_over_elements_brings_an_array_home_once():
    x = xp.arange(float(LARGE))
    assert side(x) == "device"
    before = nd.stats()
    for i in range(1, 5000):
        x[i] += x[i - 1]
    assert side(x) == "host" and (nd.stats() - before).downloads < 50
    assert x[4999] == 4999 * 2500


def test_phases_that_favour_either_side_soon_stop_moving_an_array_each_time():
    uploads = []
    with nd.Device("cpu"):
        x = xp.ones((48, 48))
        for step in range(4000):
            x[1:-1] = 0.5 * (x[2:] + x[:-2]) * 1 + 0
            for _ in range(8 * (step // 50 % 2)):
                x[0] = x[1]
            uploads.append(nd.stats().uploads)
    assert uploads[0] < uploads[2000] > uploads[-1] - 4  # in 40 phases


def test_reads_of_results_bring_their_source_home():
    x = to_device(xp.ones(5000))
    for _ in range(200):
        (x * 2).sum()
    with counted(launches=0, uploads=0):
        assert all((x * 2).sum() == 10_000 for _ in range(200))


def test_an_array_from_a_library_rejoins_the_device():
    x = xp.asarray(np.ones(LARGE))
    for _ in range(4):
        x = x * 2 + 1
    assert side(x) == "device" and x[0] == 31


def test_an_array_on_both_sides_leaves_the_device_after_much_small_work():
    x = to_device(xp.arange(4096.0))
    x._memory.balance, total = 0.0, 0.0
    assert side(x) == "both"
    for start in range(200):
        total += x[start : start + 2] @ np.ones(2)
    assert side(x) == "host" and total == 200 * 200


def test_a_view_that_a_library_keeps_is_never_stale():
    x = xp.ones(LARGE)
    view = np.asarray(x[1:])
    account.host_call = 1e9
    xp.cumsum(x * 3, 0, None, x)
    x /= 2
    assert view[0] == 3
    view[0] = 7
    assert (x + 1)[1] == 8 and side(x) == "host"
    del view
    x *= 2
    assert side(x) == "device" and x[1] == 14


def test_compiles_that_use_up_the_savings_send_work_home():
    x = to_device(xp.ones(LARGE))
    account.savings, account.kernels = 1e6, nd.stats().compiles + nd.stats().disk_hits - 1
    assert side(x + 1) == "host" and not account.is_in_use


def test_the_first_compiles_of_a_loop_do_not_send_it_home():
    x = xp.ones(LARGE)
    account.is_in_use, account.savings = False, 600e6
    account.kernels = nd.stats().compiles + nd.stats().disk_hits
    uses = []
    for _ in range(30):
        x + 1
        uses.append(account.is_in_use)
        account.kernels -= 1
    assert all(uses[:20]) and not uses[-1]
    account.savings = 1e9
    assert side(to_device(x) + 1) == "device" and account.savings < 1e9


def test_an_operation_that_leaves_the_host_is_counted_once():
    x = to_host(xp.ones(LARGE))
    x._memory.balance, account.savings = 1e9, 1e9
    account.kernels = nd.stats().compiles + nd.stats().disk_hits
    assert side(-x) == "device" and 0 < account.savings - 1e9 < policy.gain_of(LARGE)


def estimate(work):
    account.has_gpu, account.is_in_use, account.waiting = False, False, 0.0
    account.savings = -1e9
    work()
    return account.waiting


def test_columns_and_selections_after_slices_weigh_what_they_cost():
    account.savings = -1e9
    x, places = xp.ones((20_000, 64)), xp.arange(8)
    assert estimate(lambda: x[:, 0] + 1) > 4 * estimate(lambda: x.ravel()[:20_000] + 1)
    rows = estimate(lambda: x.reshape(64, -1)[places])
    for key in np.s_[:, places], np.s_[..., places], np.s_[:, list(range(8))]:
        assert estimate(functools.partial(x.__getitem__, key)) == rows > 0


def test_a_product_that_takes_blas_a_moment_does_not_start_the_gpu():
    account.__init__()
    x = xp.zeros((2500, 2500), "f4")
    assert side(x @ x) == "host" and account.opening is None


def test_a_loop_over_coefficients_leaves_them_on_the_device():
    x, weights = to_device(xp.ones((4096, 3))), to_device(xp.arange(3.0))
    with counted(uploads=0):
        for _ in range(3):
            assert list(weights) == [0, 1, 2] and side(x * weights) == "device"
    for weight in weights:
        x[0] = weight
        weights += 1
    assert x[0, 0] == 4


def test_what_the_device_has_no_room_for_stays_on_the_host(backend, monkeypatch):
    monkeypatch.setattr(backend, "capacity", 1 << 20)
    assert side(xp.ones(LARGE)) == "host"


def test_threads_that_write_parts_of_one_array_lose_nothing():
    x = xp.zeros((4, 2000))

    def work(row):
        for step in range(200):
            x[row] += 1
            x[row, 0] += 1
            if step % 7 == row:
                x * 2 if step % 2 else x.tolist()
                x._memory.balance = 1e9 * (step % 3 - 1)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    threads = [threading.Thread(target=work, args=(row,)) for row in range(4)]
    try:
        [each.start() for each in threads]
        [each.join() for each in threads]
    finally:
        sys.setswitchinterval(interval)
    assert x[:, :2].tolist() == [[400, 200]] * 4 and x.sum() == 4 * 200 * 2001


def test_a_dropped_array_gives_back_its_memory(backend):
    assert nd.ones(LARGE)[::2].sum() == LARGE / 2  # the first such sum makes counters that stay
    nd.synchronize()
    gc.collect()
    used = nd.cuda.memory.stats().in_use
    x = xp.ones(LARGE)[::2]
    assert x[0] == 1 and x.sum() == LARGE / 2
    del x
    nd.synchronize()
    assert nd.cuda.memory.stats().in_use == used


WRITES = [
    "np.copyto(x, 5)", "np.add(x, 1, x)", "np.add(x, 1, out=x)", "np.add.at(x, 0, 1)", "x.fill(2)",
    "np.fill_diagonal(x, 9)", "x[::-1].sort(0)", "np.clip(x, 1, 2, x)", "x.flat[3] = 50", "x.flat = 4",
    "np.modf(x / 4, x, x.copy())", "x.real = 1", "x.T[0] = 8", "x.view(np.matrix)[0] = 3", "x.byteswap(True)",
    "np.nan_to_num(x, copy=False)", "x.data[1, 1] = 0.5", "next(iter(x))[1] = 40", "x.shape = -1",
    "np.apply_along_axis(lambda row: row.fill(1) or 0, 0, x)", "x.resize(4, 4, refcheck=False)", "x.resize(3, 2)",
    "np.lib.stride_tricks.as_strided(x[1:], (2,), (8,))[:] = 0", "x[x > 2] = x[x > 2] * 2", "x[[0, 0], [1, 2]] += 1",
    "x.flags.writeable = False; x += 1", "x.setflags(False); x[0] = 1", "np.broadcast_to(x, (2, 2, 3))[0] = 1",
    "x.flat[x.ravel() > 2] = 0", "x.dtype = np.int64", "x.T.resize(6)", "x[1:].resize(9)", "np.from_dlpack(x)[0] = 1",
    "x[5] = 1", "x[0, 1, 2]", "x += x[:, :2]", "x @ x", "x.sum(2)", "x['a']", "x[1.5]", "x.nothing", "hash(x)", "x[0] = 'a'",
]  # fmt: skip


@pytest.mark.parametrize("call_time", [500.0, 1e9])
@pytest.mark.parametrize("start", ["host", "both", "device"])
def test_every_write_is_seen_on_both_sides_and_errors_are_numpy_s(start, call_time):
    def outcome(library, statement, x):
        names = {"np": library, "x": x}
        try:
            exec(statement, names)
        except Exception as error:
            return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")

    with nd.Device("cpu"):
        for statement in WRITES:
            account.host_call, account.trend, theirs = (
                500.0,
                0.0,
                np.arange(6.0).reshape(2, 3).copy(),
            )
            x = xp.array(theirs)
            x = x if start == "host" else to_device(x) if start == "both" else to_device(x) + 0
            assert side(x) == start
            account.host_call, x._memory.balance = call_time, -1e9
            assert outcome(xp, statement, x) == outcome(np, statement, theirs), statement
            for found in (to_device(x) + 0, x):
                np.testing.assert_array_equal(found, theirs, statement, strict=True)


@pytest.mark.parametrize("place", [to_device, to_host])
def test_it_passes_for_numpy_s_array(place):
    theirs = np.arange(6).reshape(2, 3) * 2
    x = place(place(xp.arange(6).reshape(2, 3)) * 2)
    for show in (repr, str, len, format, list, lambda a: (a.strides, a.nbytes, a.base, 4 in a)):
        assert repr(show(x)) == repr(show(theirs))
    assert type(pickle.loads(pickle.dumps(x))) is np.ndarray and x[1:].T.base is x
    assert [type(each(x)) for each in (copy.copy, copy.deepcopy)] == [Array] * 2
    assert xp.asarray(x) is x and type(x) is xp.ndarray and isinstance(theirs, xp.ndarray)
    assert repr(type(x)) == repr(np.ndarray) and [3, 4, 5][x[0, 1, ...]] == 5
    assert type(x.to_numpy()) is np.ndarray and not np.shares_memory(x.to_numpy(), x)
    if nd._compiled.IS_COMPILED or sys.version_info >= (3, 12):
        assert hashlib.md5(x).digest() == hashlib.md5(theirs).digest()
        memoryview(x)[0, 0] = 9
        assert (to_device(x) + 1)[0, 0] == 10


@pytest.mark.parametrize(("first", "where"), [("f8", "device"), ("u1", "host")])
def test_the_fields_of_records_move_unless_they_are_misaligned(first, where):
    def program(np):
        bodies = np.zeros(70_000, [("mass", first), ("place", "f8", 2)])
        bodies["mass"], last = 2, bodies[-1]
        last["mass"] = 5
        del last
        for _ in range(20):
            bodies["place"] += bodies["mass"][:, None] / 4
        sides.append(type(bodies) is Array and side(bodies))
        bodies[1]["mass"], bodies[2] = 7, (3, [1, 2])
        return bodies[bodies["place"][:, 0] * bodies["mass"] != 20], bodies[["mass"]][:2]

    sides = []
    assert repr(program(xp)) == repr(program(np)) and sides[0] == where


def test_a_deferred_error_is_not_lost_in_a_conversion():
    account.host_call = 1e9
    x = xp.ones(3)[xp.array([7])]
    with pytest.raises(IndexError, match="7"):
        np.asarray(x)


@pytest.mark.parametrize("kind", ["default_rng", "RandomState"])
def test_large_draws_are_numpy_s_and_made_on_the_device(kind):
    ours, theirs = generators.replacements()[kind](5), getattr(np.random, kind)(5)
    small, large = ours.uniform(1, 2, 3), ours.uniform(1, 2, 70_000)
    assert (side(small), side(large)) == ("host", "device")
    np.testing.assert_array_equal(xp.r_[small, large], theirs.uniform(1, 2, 70_003))
    rows = [small, small + 1, small + 2]
    plain = list(map(np.array, rows))
    ours.shuffle(rows), theirs.shuffle(plain)
    np.testing.assert_array_equal(rows, plain)
