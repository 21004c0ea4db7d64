"""Long loops, large kernels and large arrays: nothing may grow without bound."""

import gc
import threading
import time

import numpy as np
import pytest

import ndarray as nd
from benchmarks import fields
from ndarray._backends.cuda import interpreter, launches
from ndarray._backends.cuda.codegen import rules
from ndarray._base import layout
from ndarray._core.recording import inference as forms
from ndarray._fusion import groups, plan, tape
from ndarray._numpy.sorting.sort import kth_smallest
from tests.checks import LENGTHS, assert_same, counted, pattern


@pytest.fixture
def new_work(monkeypatch):
    """Counts new schedules and new kernel variants, whether or not the disk has them."""
    counts = {"schedules": 0, "kernels": 0}

    def counting(kind, function):
        def call(*args):
            counts[kind] += 1
            return function(*args)

        return call

    monkeypatch.setattr(plan, "schedule", counting("schedules", plan.schedule))
    monkeypatch.setattr(launches, "generate", counting("kernels", launches.generate))
    return counts


@pytest.fixture
def peak(backend, monkeypatch):
    """Gives the most bytes in use since it was last called, beyond those in use then."""
    allocate, levels = backend.allocate, [backend.pool.in_use]

    def watched(nbytes):
        block = allocate(nbytes)
        levels.append(backend.pool.in_use)
        return block

    def since_last_call():
        nd.eval()
        found, levels[:] = max(levels) - levels[0], [backend.pool.in_use]
        return found

    monkeypatch.setattr(backend, "allocate", watched)
    return since_last_call


@pytest.mark.exhaustive
def test_a_million_unread_steps_take_level_time_and_memory(backend, new_work, peak):
    x, seconds, longest = nd.arange(4), [], 0
    for quarter in range(4):
        start = time.process_time()
        for _ in range(250):
            for _ in range(1000):
                x = x + 1
            longest = max(longest, len(backend.tape.pending))
        seconds.append(time.process_time() - start)
        if quarter == 0:
            warm = dict(new_work)
    assert new_work == warm and longest <= tape.MAX_PENDING and peak() <= 4 * 512
    assert seconds[-1] < 3 * seconds[1]  # a cost that grew with the steps would give far more
    assert x.tolist() == [10**6 + n for n in range(4)]


def test_state_that_is_written_but_not_read_does_not_pile_up(backend):
    counter, x = nd.zeros(4), nd.ones(4)
    for _ in range(2000):
        counter += 1
        x.tolist()
    assert not backend.tape.pending and counter.tolist() == [2000] * 4
    for _ in range(2000):
        counter += 1
        float(x[0])  # the host may remember this, and then launches nothing
        assert len(backend.tape.pending) <= tape.MAX_PENDING
    assert counter.tolist() == [4000] * 4


def test_a_deep_chain_is_dropped_on_a_thread_with_a_small_stack():
    def drop():
        x = nd.arange(4)
        for _ in range(50_000):
            x = x[::-1] + 1
        finished.append(x.shape)

    finished, size = [], threading.stack_size(256 << 10)
    thread = threading.Thread(target=drop)
    thread.start()
    threading.stack_size(size)
    thread.join()
    assert finished == [(4,)]


def test_inputs_that_only_the_tape_holds_are_let_go(peak, monkeypatch):
    monkeypatch.setattr(tape, "MAX_HELD_BYTES", 1 << 17)
    host, total = np.ones(1 << 15, "float32"), nd.zeros(1 << 15, "float32")
    peak()
    for _ in range(100):
        total = total + nd.asarray(host)
    assert peak() <= 5 * host.nbytes and float(total[0]) == 100


def test_stored_temporaries_do_not_wait_for_one_long_kernel(peak):
    a = nd.asarray(np.ones((128, 128), "float32"))
    total = nd.zeros_like(a)
    peak()
    for _ in range(40):
        total = total + a @ a
    assert peak() <= (groups.MAX_WAITING + 1) * a.nbytes and float(total[0, 0]) == 40 * 128


def test_an_output_takes_the_memory_of_a_dying_input(peak):
    p, m = nd.asarray(np.ones(1 << 14)), nd.asarray(np.ones(1 << 14))
    peak()
    m = 0.5 * m + 1
    p = p - m
    assert peak() == 0 and (float(p[5]), float(m[5])) == (-0.5, 1.5)


def test_scalars_lengths_and_offsets_compile_only_a_few_kernels(new_work):
    x = nd.asarray(np.arange(3000, dtype="float32"))
    for step in range(10_000):
        nd.eval(x[:8] * (step + 0.5) - step)
    for length in range(1, 1000):
        nd.eval(x[:length] * 0.5 - 1)
    for start in range(1000):
        nd.eval(x[start : start + 9] * 0.5 - 1)
    assert new_work["kernels"] <= 4 and new_work["schedules"] <= 2
    for length in range(2, 3000, 7):
        assert float(x[length // 3 : length].max()) == length - 1
    assert new_work["kernels"] <= 7 and new_work["schedules"] <= 3


@pytest.mark.exhaustive
def test_the_caches_of_plans_and_forms_are_bounded(backend):
    x = nd.empty(140_000, "uint8")
    caches = backend.tape._plans, backend._launches, forms.known, layout._layouts
    for length in range(2, x.size):
        result = x[:length] + 1
        if length < 10_000:
            backend.tape.preview()  # prepares the launch, and spares the time to run it
        del result
        nd.eval()
    assert all(0 < len(cache) <= cache.capacity < x.size for cache in caches)


@pytest.mark.parametrize("case", fields.FIELDS, ids=lambda case: case.name)
def test_a_repeated_program_is_planned_once(case, monkeypatch):
    arrays = [nd.ones([min(n, 9) for n in shape], case.dtype) for shape in case.shapes]
    for _ in range(2):
        nd.eval(case.program(nd, *arrays))
    plans = []
    monkeypatch.setattr(
        tape, "make_plan", lambda *args: plans.append(args) or plan.make_plan(*args)
    )
    nd.eval(case.program(nd, *arrays))
    assert plans == []


def stepping(x, y, step):
    y[1:-1] = 0.5 * x[1:-1] + 0.25 * (x[2:] + x[:-2])
    return y, x


def rows(x, y, step):
    x.reshape(8, 8)[step % 8] += y.reshape(8, 8)[(step + 3) % 8] * step
    return x, y


def shrinking(x, y, step):
    x[step % 61 :] -= y[step % 61 :] * 1e-3
    return x, y


def normalising(x, y, step):
    x = nd.tanh(x * y + step) + 2
    return x / x.sum(), y


def coupled(x, y, step):
    return x + 0.1 * y, y - 0.1 * nd.sin(x)


@pytest.mark.parametrize("body", [stepping, rows, shrinking, normalising, coupled])
def test_a_steady_loop_compiles_nothing_once_it_is_warm(body, new_work):
    x, y = (nd.asarray(pattern(64, seed=n)) for n in (0, 1))
    for step in range(3000):
        x, y = body(x, y, step)
        if step == 1000:
            warm = dict(new_work)
    assert new_work["kernels"] == warm["kernels"] <= 12
    assert new_work["schedules"] - warm["schedules"] <= (10 if body is shrinking else 0)


def test_a_long_time_stepping_loop_costs_one_launch_for_each_assignment():
    def program(a, b):
        for _ in range(300):
            for u, v in ((a, b), (b, a)):
                v[1:-1, 1:-1] = (4 * u[1:-1, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2]) % 101
        return a, b

    hosts = pattern((9, 9)), pattern((9, 9), seed=1)
    arrays = [nd.asarray(x) for x in hosts]
    with counted(launches=600):
        program(*arrays)
    assert_same(arrays, program(*hosts))


@pytest.mark.exhaustive
@pytest.mark.parametrize("count", [2, 33, 2000])
@pytest.mark.parametrize(("dtype", "rank"), [("float16", 1), ("float64", 8), ("complex128", 1)])
def test_kernels_with_too_many_operands_split(count, dtype, rank):
    hosts = [
        pattern((3,) * rank, dtype, n)[(slice(None, None, 2),) * rank] % 2
        if rank > 1
        else pattern(5, dtype, n)
        for n in range(min(count, 40))
    ]
    bases = [
        nd.asarray(np.kron(x, np.ones((2,) * rank, dtype))[(slice(3),) * rank] if rank > 1 else x)
        for x in hosts
    ]

    def program(parts):
        totals = [parts[0]]
        for n in range(1, count):
            totals.append(
                parts[n % len(parts)] - totals[-1]
                if n % 80 < 40
                else totals[-1] - parts[n % len(parts)]
            )
        return totals

    arrays = [x[(slice(None, None, 2),) * rank] if rank > 1 else x for x in bases]
    found, expected = program(arrays), program(hosts)
    assert_same(found[::97] + found[-1:], expected[::97] + expected[-1:])


def test_planning_time_grows_linearly(backend, monkeypatch):
    monkeypatch.setattr(backend.tape, "capacity", 1 << 30)
    monkeypatch.setattr(interpreter, "MIN_LENGTH", 1 << 30)
    calls, excess = [], groups.excess
    monkeypatch.setattr(
        "ndarray._fusion.schedule.excess",
        lambda a, b, private: calls.append(len(a.uses) + len(b.uses)) or excess(a, b, private),
    )

    def work(steps):
        x, table = nd.ones(8), nd.zeros((steps, 8))
        for step in range(steps):
            x = (x * x + table[step - 1]) / x.sum()
            table[step] = x
        calls.clear()
        gc.disable()  # a full collection takes as long as the short tape
        start = time.process_time()
        backend.tape.preview()
        seconds = time.process_time() - start
        gc.enable()
        backend.tape.pending.clear()
        return sum(calls), seconds

    short, long = work(301), work(2401)
    assert long[0] < 9 * short[0] and long[1] < 24 * short[1]  # quadratic would be 64 times


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "complex128"])
@pytest.mark.parametrize("start", [16, 17])
def test_nothing_is_written_outside_the_output(device, dtype, start):
    for length in LENGTHS:
        values = pattern((length, 6), dtype)

        def program(xp, values=values, length=length):
            x, guarded = xp.asarray(values), xp.full((3, 304), 99, dtype)
            if xp is nd:
                nd.eval(guarded)
            xp.add(xp.asarray(values[:, 0].copy()), 1, out=guarded[0, start : start + length])
            guarded[1, start : start + length] = x.sum(1).astype(dtype)
            guarded[2, start : start + length] = xp.asarray(values.T.copy()).max(0)
            return guarded

        assert_same(program(nd), program(np))


@pytest.mark.parametrize("shape", [(32, 32), (63, 65), (64, 64), (257, 65), (40, 3, 70)], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_transposed_operands_are_tiled(shape, dtype):
    a, b = pattern(shape, dtype), pattern(shape[::-1], dtype, 1)
    guarded, inner = (
        nd.asarray(np.full([n + 2 for n in shape], 99, dtype)),
        (slice(1, -1),) * len(shape),
    )
    guarded[inner] = nd.asarray(a) + nd.asarray(b).T
    assert "Tile<" in nd.explain().kernels[0].source
    assert_same(guarded, np.pad(a + b.T, 1, constant_values=99))


def test_kernels_with_64_bit_indices(monkeypatch, backend):
    monkeypatch.setattr(rules, "INDEX_LIMIT", 0)
    values = pattern((19, 70, 23))
    x = nd.asarray(values)

    def program(x):
        return x[::-1, 1:] * 2, x.T.copy(), x.sum((0, 2)), x.argmax(1), x - x.max(2, keepdims=True)

    found = program(x)
    assert all("<int64, " in kernel.source for kernel in nd.explain().kernels)
    assert_same(found, program(values))


def test_the_index_width_follows_the_count_and_the_span():
    def width(result):
        return "<int64, " in nd.explain(result).kernels[-1].source

    small, huge = nd.empty(1 << 10, "uint8"), nd.empty((1 << 32) + 1, "uint8")
    results = [
        small + 1,
        huge[-9:] + 1,
        huge + 1,
        huge[:: 1 << 30] + 1,
        (small[:, None] + huge[: 1 << 22]).sum(),
    ]
    assert [width(result) for result in results] == [False, False, True, True, True]


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1000, 2**31 - 1, 2**31 + 1, 2**32 - 100, 2**32 + 1])
def test_more_elements_than_32_bits_count(count, whole_card):
    x = nd.ones(count, "uint8")
    x[-2] = 7
    nd.eval(x)
    y = x + 1
    assert y[-3:].tolist() == [2, 8, 2] and int(y[0]) == 2
    assert (int(x.sum()), int(x.argmax()), int(x[::-1].argmax())) == (count + 6, count - 2, 1)
    assert x[count - 2 :: -(count // 2)].tolist()[:2] == [7, 1]
    del y
    assert nd.roll(x, 3)[:3].tolist() == [1, 7, 1] and int(nd.roll(x, -1).argmax()) == count - 3
    assert int(nd.concatenate([x, x[-2:]])[count]) == 7
    assert float(x[: count // 4 * 4].view("float32")[-2]) == np.ones(4, "uint8").view("float32")[0]


@pytest.mark.gpu
@pytest.mark.parametrize("count", [100_000, 2**31 - 1, 2**31 + 1, 2**32 - 100, 2**32 + 1])
def test_primitives_over_more_elements_than_32_bits_count(count, whole_card):
    x = nd.ones(count, "uint8")
    x[-2] = 7
    far = nd.asarray([count - 2, 0, -2, count // 2])
    assert x.cumsum(dtype="uint8")[-3:].tolist() == [(count + n) % 256 for n in (-2, 5, 6)]
    assert nd.flatnonzero(x == 7).tolist() == [count - 2] and x[x != 1].tolist() == [7]
    assert x[x > 0][-3:].tolist() == [1, 7, 1]
    assert x[far].tolist() == [7, 1, 7, 1] and x[::-1][far].tolist() == [1, 1, 1, 1]
    assert nd.asarray([0, 2, 0, 0, 0, 0, 0, 9], "uint8")[x][-3:].tolist() == [2, 9, 2]
    assert nd.bincount(x).tolist() == [0, count - 1, 0, 0, 0, 0, 0, 1]
    x[far] = nd.asarray([3, 4, 5, 0], "uint8")
    assert (int(x[-2]), int(x[0]), int(x.argmin())) == (5, 4, count // 2)
    ordered = nd.sort(x)
    assert ordered[:2].tolist() + ordered[-3:].tolist() == [0, 1, 1, 4, 5]
    assert ordered.searchsorted(nd.asarray([1, 4, 6], "uint8")).tolist() == [1, count - 2, count]
    assert kth_smallest(x[None], nd.asarray([[0, count - 2]])).tolist() == [[0, 4]]


@pytest.mark.gpu
def test_small_inputs_broadcast_to_a_huge_space(peak):
    column = nd.asarray(np.arange(70_000) % 2, "uint8")
    peak()
    with counted(launches=1):
        total = (column[:, None] + column).sum()
    assert int(total) == 70_000**2 and peak() < 1 << 20
    stored = column[:, None] * 2 + column
    assert stored[-2:, -2:].tolist() == [[0, 1], [2, 3]]
    assert stored.T.copy()[-2:, -2:].tolist() == [[0, 2], [1, 3]]
    assert stored.sum(0)[-2:].tolist() == [70_000, 140_000]
