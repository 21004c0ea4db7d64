"""The caching pool, and running out of memory."""

import gc

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda.memory._allocator import SLACK, Allocator, size_class

MIB = 1 << 20


@pytest.fixture
def pool(backend):
    pool = Allocator(backend.context)
    pool.set_resource(nd.cuda.memory.Pool(splits=False))
    yield pool
    gc.collect()
    pool.trim()
    assert pool.reserved == 0


def test_size_classes_waste_at_most_an_eighth():
    for nbytes in (0, 1, 512, 513, 4096, 4097, 10**6, MIB, MIB + 1, 10**10):
        assert nbytes <= size_class(nbytes) <= max(nbytes + 512, nbytes * 1.125)
        assert size_class(nbytes) % 512 == 0


def test_a_freed_block_is_used_again(pool):
    first, second = pool.allocate(1000), pool.allocate(1000)
    pointer = first.pointer
    assert pointer != second.pointer and pool.in_use == 2048
    del first
    assert pool.allocate(900).pointer == pointer and pool.reserved == 2048


def test_cached_blocks_and_cycles_give_way_under_a_limit(pool):
    with nd.configure(memory_limit=10 * MIB):
        pool.allocate(6 * MIB)
        cycle = [pool.allocate(8 * MIB)]
        cycle.append(cycle)
        with pytest.raises(
            MemoryError, match=r"4,194,304 bytes: arrays hold 8,388,608.*10,485,760"
        ):
            pool.allocate(4 * MIB)
        del cycle
        assert pool.allocate(4 * MIB).pointer


def test_growing_sizes_do_not_pile_up(pool):
    for size in range(MIB, 40 * MIB, MIB // 2):
        pool.allocate(size)
        assert pool.reserved <= 3 * size_class(size) + SLACK


def test_an_upload_frees_what_only_pending_work_holds(backend):
    host = np.ones(MIB // 4, "float32")
    nd.cuda.memory.trim()
    with nd.configure(memory_limit=backend.pool.reserved + 7 * MIB // 2):
        totals = [nd.asarray(host).sum() for _ in range(8)]
        assert [float(total) for total in totals] == [host.size] * 8
