"""Errors that the device finds: what they say, and which threads they reach."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ndarray as nd
from ndarray._backends.cuda import faults


def pick(index):
    return nd.arange(5.0)[nd.asarray([1, index])]


@pytest.fixture
def worker():
    with ThreadPoolExecutor(1) as pool:
        yield lambda *call: pool.submit(*call).result()


@pytest.mark.parametrize(
    "use", [lambda x: x, lambda x: (x * 2).sum(), nd.sort, lambda x: nd.zeros(2).__iadd__(x)[1]]
)
@pytest.mark.parametrize("is_launched", [False, True])
def test_it_reaches_the_reader_of_what_it_spoiled_and_then_nobody(worker, use, is_launched):
    good, bad = worker(pick, 2), worker(pick, 99)
    if is_launched:
        assert good.tolist() == [1, 2]
        nd.synchronize()
    with pytest.raises(IndexError, match="index 99 "):
        use(bad).tolist()
    assert bad.tolist() == [1, 0]
    assert worker(lambda: float(nd.ones(3).sum())) == 3


def test_an_error_that_nobody_reads_waits_for_its_own_thread(worker):
    worker(pick, 99)
    assert nd.ones(2).tolist() == [1, 1]
    with pytest.raises(IndexError):
        worker(nd.synchronize)


def test_a_wait_raises_for_a_thread_that_has_ended():
    thread = threading.Thread(target=pick, args=[99])
    thread.start(), thread.join()
    assert nd.ones(2).tolist() == [1, 1]
    with pytest.raises(IndexError):
        nd.synchronize()


def test_a_replay_spoils_what_it_writes(worker):
    index, x = nd.asarray([1, 2]), nd.arange(5.0)
    with nd.cuda.Graph() as graph:
        picked = x[index]
    for bad in (7, 8):
        index[1] = bad
        worker(graph.launch)
        with pytest.raises(IndexError, match=f"index {bad} "):
            picked.tolist()


def test_a_loop_that_never_reads_keeps_few_flags_and_loses_no_error(worker, backend):
    total, index = worker(pick, 99), nd.asarray([1, 0])
    pages = len(backend.faults._pages)
    for _ in range(3 * faults.MAX_UNCHECKED):
        nd.eval(total := total[index] + 1)
    added = (len(backend.faults._pages) - pages) * faults.PAGE_BYTES // faults.REPORT_BYTES
    assert added <= faults.MAX_UNCHECKED
    with pytest.raises(IndexError):
        total.tolist()


@pytest.mark.parametrize(
    ("program", "named"),
    [
        ("x[:, xp.asarray([5, 4099])]", (4099, 1, 13)),
        ("x[0, xp.asarray([-14])]", (-14, 1, 13)),
        ("x[None, xp.asarray([2]), xp.asarray([3])]", (2, 0, 2)),
        ("x[xp.asarray([0, 7]), :0]", (7, 0, 2)),
        ("x.__setitem__((1, xp.asarray([13, 1])), 1)", (13, 1, 13)),
        ("xp.add.at(x, xp.asarray([0, 0, 3]), 1)", (3, 0, 2)),
        ("xp.take(x, xp.asarray([26]))", (26, 0, 26)),
        ("xp.nn.embedding(xp.asarray([-1]), x)", (-1, 0, 2)),
        ("xp.nn.cross_entropy(x, xp.asarray([0, 13]))", (13, 1, 13)),
    ],
)
def test_it_names_the_index_the_axis_and_the_size(device, program, named):
    words = "index {} is out of bounds for axis {} with size {}".format(*named)
    with pytest.raises(IndexError, match=words):
        eval(program, {"xp": nd, "x": nd.zeros((2, 13))})
        nd.synchronize()
