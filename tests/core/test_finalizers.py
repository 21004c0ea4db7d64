"""Objects that the collector has given up on, and that a finalizer still uses or keeps."""

import gc

import numpy as np
import pytest

import ndarray as nd
from tests.checks import run_python


def revived(make):
    """What `make` gives, after a finalizer has taken it out of a dead cycle."""
    kept = []

    class Job:
        def __del__(self):
            kept.append(self.value)

    job = Job()
    job.value, job.cycle = make(), job
    del job
    gc.collect()
    return kept.pop()


def stored(x):
    nd.eval(x)
    return x


@pytest.mark.parametrize(
    "make",
    [
        lambda: stored(nd.full(3, 7.0)),
        lambda: nd.full(3, 3.0) + 4,
        lambda: stored(nd.full(6, 7.0))[::2],
        lambda: nd.asarray(np.full(3, 7.0)),
    ],
    ids=["stored", "pending", "view", "uploaded"],
)
def test_a_revived_array_keeps_its_values(device, make):
    x = revived(make)
    found = [(x + 1).tolist(), (nd.arange(3.0) * 100).tolist(), x.tolist()]
    assert found == [[8] * 3, [0, 100, 200], [7] * 3]


def test_a_revived_array_gives_its_memory_back_in_the_end():
    gc.collect()
    before = nd.cuda.memory.stats().in_use
    x = revived(lambda: stored(nd.ones(1 << 16)))
    assert nd.cuda.memory.stats().in_use == before + x.nbytes
    del x
    assert nd.cuda.memory.stats().in_use == before


def test_a_generator_in_a_cycle_sees_its_arrays(device):
    seen = []

    def steps(cycle):
        total = stored(nd.full(3, 2.0))
        try:
            yield
        finally:
            seen.extend([(total * 2).tolist(), (nd.ones(3) * 9).tolist(), total.tolist()])

    cycle = []
    cycle.append(steps(cycle))
    next(cycle[0])
    del cycle
    gc.collect()
    assert seen == [[4] * 3, [9] * 3, [2] * 3]


def test_a_revived_graph_and_stream_are_still_their_own():
    def capture():
        x = nd.zeros(3)
        with nd.cuda.Graph() as graph:
            x += 1
        return x, graph, nd.cuda.Stream()

    x, graph, stream = revived(capture)
    graph.launch()
    assert x.tolist() == [1] * 3
    assert nd.cuda.Stream() != stream


def test_arrays_are_whole_at_exit():
    code = """
        import ndarray as nd
        class Log:
            def __del__(self):
                print((self.x + 1).tolist(), (self.x * 0).tolist(), self.x.tolist())
        log = Log()
        log.x, log.cycle = nd.full(2, 7.0), log
        nd.eval(log.x)
        log.__del__()
    """
    assert run_python(code).stdout == "[8.0, 8.0] [0.0, 0.0] [7.0, 7.0]\n" * 2
