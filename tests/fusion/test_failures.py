"""A flush that fails leaves every array right or raising, and applies nothing twice."""

import contextlib
import gc
import itertools
import signal
import threading
from traceback import walk_stack

import numpy as np
import pytest

import ndarray as nd
from ndarray._backends.cuda import launches, templates
from ndarray._base.cache import Sightings
from tests.checks import assert_same, pattern


@pytest.fixture(autouse=True)
def _no_graphs(backend, monkeypatch):
    """Failures are injected into single launches here. test_loops.py has those of graphs."""
    monkeypatch.setattr(Sightings, "is_due", lambda *_: False)
    backend._replays.forget()  # those of earlier tests
    backend._recordings.forget()


def program(xp, x, w, long):
    x += 1
    y = xp.exp(x * 0) @ w
    x -= y.sum(0)
    long -= long.max()
    w *= 2
    rows = xp.arange(8) // 2
    w[rows] += x[rows[::-1]]
    xp.add.at(counts := xp.zeros(8, "int32"), rows, 1)
    return counts, x, (x[1:] * w[:-1]).sum(1), w, long, y.T + 1


def inputs():
    return pattern((8, 8)), pattern((8, 8), seed=1), pattern(70_000)


def failing(function, number, error, after=False):
    calls = itertools.count()

    def call(*args):
        fails = next(calls) == number
        result = function(*args) if after or not fails else None
        if fails:
            call.failed = True
            raise error
        return result

    call.failed = False
    return call


@pytest.mark.parametrize("error", [nd.errors.CudaError("injected"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("point", ["allocate", "compile", "before launch", "after launch"])
def test_each_failure_in_turn(point, error, backend, monkeypatch):
    expected = program(np, *inputs())
    for number in itertools.count():
        found = program(nd, *map(nd.asarray, inputs()))
        with monkeypatch.context() as patch:
            if point == "compile":
                for cache in (backend.tape._plans, backend._launches, backend._launcher._compiled):
                    cache.clear()
                patch.setattr(backend, "compile", lambda steps: None)
            owner, name = {
                "allocate": (backend, "allocate"),
                "compile": (launches, "module_for"),
            }.get(point, (backend.context, "launch"))
            injected = failing(getattr(owner, name), number, error, after=point == "after launch")
            patch.setattr(owner, name, injected)
            try:
                nd.eval()
            except type(error):
                assert injected.failed
            else:
                assert not injected.failed
        assert_same(found, expected)
        if not injected.failed:
            break
    assert number >= 2


@pytest.mark.parametrize("error", [nd.errors.CudaError("injected"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("point", ["allocate", "compile", "before launch", "after launch"])
@pytest.mark.parametrize(
    "call",
    [
        "x.sort()",
        "xp.cumsum(x, out=x)",
        "xp.add.at(x.reshape(-1, 10), xp.arange(40) % 3, x.reshape(-1, 10)[:40] * 2)",
        "x.__setitem__(..., xp.fft.irfft(xp.fft.rfft(x)).round() + 1)",
        "x.__setitem__(slice(4), xp.linalg.det(x[:36].reshape(4, 3, 3)).round())",
        "x.__setitem__(slice(4), abs(xp.linalg.qr(x[:16].reshape(4, 4) + 9 * xp.eye(4))[1][0]).round())",
    ],
)
def test_each_failure_of_an_opaque_operation_in_turn(call, point, error, backend, monkeypatch):
    """What updates its arrays in several launches goes on from the one that failed."""
    host = pattern(4100)
    expected = host + 1
    eval(call, {"xp": np, "x": expected})
    owner, name = {
        "allocate": (backend.pool, "allocate"),
        "compile": (templates, "module_for"),
    }.get(point, (backend.context, "launch"))
    for number in itertools.count():
        x = nd.asarray(host)
        x += 1
        eval(call, {"xp": nd, "x": x})
        templates._loaded.clear()
        with monkeypatch.context() as patch, contextlib.suppress(type(error)):
            injected = failing(getattr(owner, name), number, error, after=point == "after launch")
            patch.setattr(owner, name, injected)
            nd.eval()
        assert_same(x, expected)
        if not injected.failed:
            break
    assert number >= 1 or point in ("allocate", "compile")  # some take no scratch or template


@pytest.mark.exhaustive
def test_an_array_that_cannot_be_allocated_does_not_hold_up_the_others(backend):
    x = nd.asarray(np.ones(1 << 20, "float32"))
    huge = x[:, None] + x
    corner = huge[0, :2] * 2
    x += 1
    unrelated = nd.arange(3) * 2
    assert unrelated.tolist() == [0, 2, 4]
    for _ in range(600):
        unrelated += 1
    assert unrelated.tolist() == [600, 602, 604]
    for needs_it in (huge[0, 0].item, nd.synchronize):
        with pytest.raises(MemoryError, match="could not allocate"):
            needs_it()
    del huge, needs_it
    gc.collect()
    assert corner.tolist() == [4, 4] and float(x[0]) == 2


@pytest.mark.parametrize("after", [False, True])
def test_a_lone_update_applies_once_whichever_side_of_its_launch_fails(after, backend, monkeypatch):
    x = nd.asarray(np.zeros(3))
    x += 1
    monkeypatch.setattr(
        backend.context, "launch", failing(backend.context.launch, 0, KeyboardInterrupt(), after)
    )
    with pytest.raises(KeyboardInterrupt):
        nd.eval()
    assert x.tolist() == [1, 1, 1]


def test_copies_made_by_the_planner_can_be_planned_again(backend, monkeypatch):
    def program(xp, x):
        sliced = (x * 2)[1:, ::-2] + 1
        return sliced, sliced[1:].T * 3

    host = pattern((6, 8))
    sliced, result = program(nd, nd.asarray(host))
    monkeypatch.setattr(
        backend.context, "launch", failing(backend.context.launch, 0, KeyboardInterrupt())
    )
    with pytest.raises(KeyboardInterrupt):
        nd.eval()
    del sliced
    assert_same(result, program(np, host)[1])


def test_a_missing_library_holds_up_only_the_work_that_needs_it(monkeypatch):
    def missing(context, problem):
        raise nd.errors.CudaError("cublasLt could not be loaded")

    x = nd.asarray(np.ones((11, 11)))
    with monkeypatch.context() as patch:
        patch.setattr("ndarray._backends.cuda.matmul.library.gemm_for", missing)
        product, total = x @ x + 1, x.sum()
        assert float(total) == 121
        with pytest.raises(nd.errors.CudaError, match="could not be loaded"):
            product.tolist()
    assert_same(product, np.full((11, 11), 12.0))


def test_a_call_that_raises_has_no_effect(backend, monkeypatch):
    x = nd.asarray(np.zeros(3))
    monkeypatch.setattr(
        backend.context,
        "launch",
        failing(backend.context.launch, 0, nd.errors.CudaError("injected")),
    )
    with nd.configure(fusion=False):
        with pytest.raises(nd.errors.CudaError):
            x += 1
        x += 1
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("count", [1, 3])
def test_real_interrupts_at_any_moment_apply_each_update_once(count):
    def interrupt(number, frame):
        # The real driver is C, in which no handler runs. The simulator must be as atomic.
        if any("simulator" in each.f_globals["__name__"] for each, _ in walk_stack(frame)):
            signal.setitimer(signal.ITIMER_REAL, 1e-4 * len(armed))
        elif armed:
            armed.clear()
            raise KeyboardInterrupt

    x, y = nd.asarray(np.zeros(4)), nd.asarray(np.zeros(5))
    streams = [nd.cuda.Stream(each) for each in (0, None, None)]
    armed, caught, steps = [], 0, 1500
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for step in range(steps):
            with streams[step % count] if count > 1 else contextlib.nullcontext():
                x += 1
                y += x.max() - step
                try:
                    armed.append(True)
                    signal.setitimer(signal.ITIMER_REAL, 1e-6 * (1 + step % (150 * count)))
                    nd.eval()
                    armed.clear()
                except KeyboardInterrupt:
                    caught += 1
                nd.eval()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert caught > 10 and x.tolist() == [steps] * 4 and y.tolist() == [steps] * 5


def in_threads(count, work):
    results, barrier = [None] * count, threading.Barrier(count)

    def run(number):
        barrier.wait()
        results[number] = work(number)

    threads = [threading.Thread(target=run, args=(number,)) for number in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


def test_threads_share_pending_work():
    (pending,) = in_threads(1, lambda _: nd.arange(100) * 2)
    assert in_threads(8, lambda _: int(pending.sum())) == [9900] * 8
    shared = nd.zeros(4)

    def work(number):
        own = nd.asarray(np.full(4, number))
        for _ in range(100):
            nd.add(shared, 1, out=shared)
            own = own + 1
            nd.eval(own)
        return own.tolist()

    assert in_threads(8, work) == [[100 + number] * 4 for number in range(8)]
    assert shared.tolist() == [800] * 4


def test_a_deferred_error_goes_to_the_thread_that_recorded_it():
    result = nd.asarray([2, 2]) ** nd.asarray([1, -1])
    assert in_threads(1, lambda _: nd.ones(2).tolist()) == [[1, 1]]
    with pytest.raises(ValueError, match="negative"):
        nd.synchronize()
    assert in_threads(1, lambda _: result.tolist()) == [[2, 0]]


def test_a_dropped_result_of_scalars_alone_still_raises():
    nd.asarray(2) ** nd.asarray(-1)
    with pytest.raises(ValueError, match="negative"):
        nd.synchronize()


def test_a_collection_in_the_middle_of_a_flush_is_harmless(backend, monkeypatch):
    allocate = backend.allocate
    monkeypatch.setattr(backend, "allocate", lambda nbytes: (gc.collect(0), allocate(nbytes))[1])
    for step in range(20):
        cycle = [nd.asarray(np.full(8, step))]
        cycle.append(cycle)
        result = cycle[0][::-1].sum() + nd.arange(3)
        del cycle
        assert result.tolist() == [8 * step + n for n in range(3)]
