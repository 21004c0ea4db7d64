"""Memory resources, statistics, ownership and recovery."""

import functools
import gc
import itertools
import random

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import Stream, memory
from ndarray.cuda.memory import _staging
from ndarray.cuda.memory._allocator import Allocator
from tests.checks import assert_same, pattern
from tests.cuda.kernels import delay

MIB = 1 << 20


class Counting(memory.MemoryResource):
    def __init__(self):
        self.upstream, self.live = memory.Direct(), {}

    def allocate(self, nbytes, stream):
        self.live[pointer := self.upstream.allocate(nbytes, stream)] = nbytes
        return pointer

    def deallocate(self, pointer, nbytes, stream):
        assert self.live.pop(pointer) == nbytes
        self.upstream.deallocate(pointer, nbytes, stream)


class Numbers(Counting):
    """Addresses with no memory behind them, each segment right after the last."""

    end = 1 << 30

    def allocate(self, nbytes, stream):
        self.live[self.end], self.end = nbytes, self.end + nbytes
        return self.end - nbytes

    def deallocate(self, pointer, nbytes, stream):
        assert self.live.pop(pointer) == nbytes


@pytest.fixture(autouse=True)
def _usual_resource(backend):
    usual = backend.pool.resource
    gc.collect()
    memory.trim()
    yield
    memory.set_resource(usual)


def limited(spare, **options):
    """A new pool has no pieces left over from other tests."""
    memory.set_resource(memory.Pool(**options))
    return nd.configure(memory_limit=memory.stats().reserved + int(spare * MIB))


def block(size):
    return nd.asarray(np.ones(int(size * MIB), "u1"))


@pytest.mark.parametrize(
    "make",
    [memory.Direct, memory.Pool, memory.Async, memory.PinnedHost, Counting, lambda: memory.Pool(memory.Async())],
)  # fmt: skip
def test_programs_run_on_each_resource(make):
    host = pattern((40, 40))
    old = nd.asarray(host)
    memory.set_resource(make())
    for stream in (Stream(0), Stream()):
        with stream:
            x = old + nd.asarray(host)
            delay()
            found = nd.sort(x @ x).cumsum(0)
        del x
        assert_same(found, np.sort(4 * host @ host).cumsum(0))


def test_a_users_resource_gets_everything_back():
    usual = memory.set_resource(counting := Counting())
    x = block(1)
    assert memory.set_resource(usual) is counting and list(counting.live.values()) == [MIB]
    del x
    memory.trim()
    assert not counting.live


def test_a_bad_resource_is_a_clear_error():
    with pytest.raises(TypeError, match="MemoryResource"):
        memory.set_resource(memory.Pool)
    memory.set_resource(type("Odd", (Counting,), {"allocate": lambda *_: None})())
    with pytest.raises(ValueError, match="gave None"):
        block(1)


def test_the_pool_fits_best_splits_and_joins():
    pool, stream = memory.Pool(upstream := Numbers()), Stream(0)
    start = pool.allocate(10 * MIB, stream)
    pool.deallocate(start, 10 * MIB, stream)
    sizes = [4 * MIB, MIB, 2 * MIB, 3 * MIB]
    pieces = [pool.allocate(size, stream) for size in sizes]
    assert pieces == [start + MIB * n for n in (0, 4, 5, 7)] and pool.cached == 0
    for n in (0, 2):
        pool.deallocate(pieces[n], sizes[n], stream)
    assert pool.allocate(2 * MIB, stream) == pieces[2]
    assert pool.allocate(2 * MIB, Stream()) >= start + 10 * MIB
    for n in (1, 3, 2):
        pool.deallocate(pieces[n], sizes[n], stream)
    assert pool.allocate(10 * MIB, stream) == start and len(upstream.live) == 2


def test_the_pool_never_overlaps_and_loses_nothing():
    pool, stream, live, choose = memory.Pool(upstream := Numbers()), Stream(0), {}, random.Random(0)
    for _ in range(3000):
        if live and choose.random() < 0.48:
            pool.deallocate(pointer := choose.choice(list(live)), live.pop(pointer), stream)
        else:
            size = 512 * int(2 ** choose.uniform(0, 15))
            pointer = pool.allocate(size, stream)
            assert any(at <= pointer <= at + n - size for at, n in upstream.live.items())
            live[pointer] = size
        assert all(a + live[a] <= b for a, b in itertools.pairwise(sorted(live)))
        assert pool.cached + sum(live.values()) == sum(upstream.live.values())
    for pointer, size in live.items():
        pool.deallocate(pointer, size, stream)
    pool.trim()
    assert not upstream.live and pool.cached == 0


def test_statistics_and_trim():
    before, arrays = memory.stats(), [block(2), block(4)]
    during = memory.stats()
    assert (during.in_use - before.in_use, during.buffers - before.buffers) == (6 * MIB, 2)
    assert during.allocations == before.allocations + 2 and during.peak >= during.in_use
    arrays.clear()
    assert memory.stats().in_use == before.in_use and memory.stats().reserved == during.reserved
    memory.trim()
    assert memory.stats().reserved == before.reserved


def test_the_peak_counts_cached_blocks_that_come_back_together(backend):
    pool = Allocator(backend.context)
    sizes = [4096, 8192, 512]
    for size in sizes * 2:
        pool.allocate(size)
    assert pool.peak == 8192
    assert len([pool.allocate(size) for size in sizes]) == 3 and pool.peak == sum(sizes)
    pool.trim()


def test_a_limit_leaves_room_in_what_is_reserved_already():
    memory.set_resource(memory.Pool())
    first = block(0.25)
    with nd.configure(memory_limit=memory.stats().reserved):
        assert block(0.5)[0] == first[0]


@pytest.mark.parametrize("make", [memory.Pool, memory.Async, memory.PinnedHost])
def test_memory_is_found_and_freed_during_a_capture(make):
    memory.set_resource(make())
    x, pinned = block(1), memory.pinned_empty(9)
    cycle = [block(4)]
    cycle.append(cycle)
    with nd.configure(memory_limit=memory.stats().reserved + MIB), nd.cuda.Graph() as graph:
        x += 1
        nd.eval()
        del cycle, pinned
        wide = x.astype("u2")
    graph.launch()
    assert wide[-1] == 2


def test_the_audit_names_owners_leases_and_lines(capsys):
    with nd.configure(debug=True):
        x = nd.arange(3001, dtype="int16")
    capsule, plain = x[1:].__dlpack__(), block(1)
    found = {each.pointer: each for each in memory.audit()}
    first, second = (found[each._storage.buffer.pointer] for each in (x, plain))
    assert first[1:4] == (6144, "an array of (3001,) int16", 1) and __file__ in first.origin
    assert second[1:] == (MIB, "an array of (1048576,) uint8", 0, None)
    assert sum(each.nbytes for each in found.values()) == memory.stats().in_use
    del capsule
    assert [each.leases for each in memory.audit() if each.pointer == first.pointer] == [0]


@pytest.mark.parametrize("splits", [False, True])
def test_freeing_six_tenths_makes_room_for_eight(splits):
    with limited(21, splits=splits):
        arrays = [block(2) for _ in range(8)]
        del arrays[::4], arrays[1:3], arrays[2:]
        assert block(16)[-1] == 1 and memory.stats().reserved <= nd.config.memory_limit


def test_each_way_of_finding_memory_in_turn():
    def way():
        assert block(3)[0] == 1 and nd.cuda.health().state == "healthy"
        return nd.events.history("recovery")[-1].details["by"]

    gc.disable()
    cache = []
    stop = memory.on_pressure(lambda nbytes: (cache.clear(), 1 / 0))
    try:
        with limited(4):
            total = block(2)[:9].sum()
            assert way() == "flush" and total == 9
            cycle = [block(2)]
            cycle.append(cycle)
            del cycle
            assert way() == "collect"
            cache.append(block(2))
            assert way() == "callbacks"
    finally:
        gc.enable(), stop(), stop()
    assert [each.state for each in nd.cuda.health().history[-2:]] == ["recovering", "healthy"]


def test_running_out_leaves_every_array_intact():
    asked = []
    stop = memory.on_pressure(lambda nbytes: asked.append((nbytes, nd.cuda.health().state)))
    with limited(5):
        x, spare = block(2), block(2)
        x += 1
        doubled = x.astype("u2")[::2] * 2
        with pytest.raises(MemoryError, match=r"2,097,152 bytes: arrays hold [\d,]+.*memory_limit"):
            doubled.to_numpy()
        assert nd.cuda.health().state == "degraded" and x[0] == 2
        del spare
        assert (doubled[-1], x[-1]) == (4, 2) and nd.cuda.health().state == "healthy"
    stop()
    assert set(asked) == {(2 * MIB, "recovering")} and len(asked) < 20


@pytest.mark.gpu
def test_running_out_of_the_whole_card(whole_card):
    kept, size = nd.arange(5), nd.cuda.properties().total_memory - MIB
    with pytest.raises(MemoryError, match="it has"):
        nd.eval(nd.ones(size, "u1"))
    gc.collect()
    assert kept.sum() == 10


def test_growing_sizes_level_off():
    memory.set_resource(memory.Pool())
    level = memory.stats().reserved
    for size in range(1, 40):
        block(size / 4), block(size / 300)
    assert memory.stats().reserved - level < 3 * memory.stats().peak + 80 * MIB
    reserved = memory.stats().reserved
    for size in range(39, 0, -1):
        block(size / 4)
    assert memory.stats().reserved == reserved


def test_a_collection_inside_the_allocator_is_harmless():
    class Collecting(Counting):
        def allocate(self, nbytes, stream):
            gc.collect()
            return super().allocate(nbytes, stream)

    memory.set_resource(memory.Pool(Collecting()))
    for size in (1, 2, 3):
        cycle = [x := block(size), x.__dlpack__(stream=Stream().handle), memory.pinned_empty(9)]
        cycle += cycle, nd.from_dlpack(x)
        assert x[:5].sum() == 5


@pytest.mark.parametrize("chunks", [1, 3, 21])
def test_large_copies_are_shared_among_threads(chunks, monkeypatch):
    for name, value in {"LARGE_BYTES": 8192, "CHUNK_BYTES": 8192, "THREADS": 8}.items():
        monkeypatch.setattr(_staging, name, value)
    monkeypatch.setattr(_staging, "_idle_buffers", functools.cache(lambda context: []))
    host = np.arange(chunks * 1024 + 5)
    assert_same(nd.asarray(host, device="cuda") + 1, host + 1)


def test_a_failure_in_a_copying_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        _staging._start(divmod, 1, 0).result()
