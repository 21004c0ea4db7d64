"""A selection by mask is counted only when something needs its length."""

import copy
import gc
import pickle
import threading

import numpy as np
import pytest

import ndarray as nd
from ndarray._numpy.indexing import uncounted
from tests.checks import agree, assert_same, counted, pattern, quiet_numpy

SHAPE = 37, 20


def run(source, xp, **counts):
    x, y = (xp.asarray(pattern(SHAPE, "float64", seed)) for seed in (0, 1))
    names = {"xp": xp, "x": x, "y": y, "r": None, "m": xp.asarray(pattern(SHAPE, "bool", 2))}
    names["rows"] = xp.asarray(pattern(SHAPE[0], "bool", 3))
    names["i"] = xp.asarray(np.where(pattern(SHAPE, "bool", 2), pattern(SHAPE, "int64"), 1000))
    with counted(**counts), quiet_numpy():
        exec(source, names)
    return [names[name] for name in ("x", "y", "m", "r")]


UNCOUNTED = [
    "x[m] = xp.sqrt(x[m]) + y[m]",
    "x[x > 0] *= -1",
    "x[m] += y[m]",
    "x[m] = y[m]",
    "x[~m] = y[~m] ** 2",
    "x[x > 0] = (x[x > 0] + 0.5) ** -1",
    "x[(x > 0) & (y < 1)] = y[(x > 0) & (y < 1)] / 2",
    "x[m] = xp.where(x[m] > y[m], x[m], 7).clip(0, 3)",
    "x[m] = xp.maximum(x[m], y[m].astype('float32'))",
    "x[m], y[m] = y[m], x[m]",
    "x[m] = y[0][i[m]]",
    "x[rows] += 0.5 * y[rows]",
    "x[rows, :] = y[rows] * y[0]",
    "x[rows, 1] = -x[rows, 1]",
    "x.T[m.T] = y.T[m.T] + 1",
    "m[m] = x[m] > 0",
    "r = x[m].mean()",
    "r = xp.sum(x[m] * y[m])",
    "r = x[rows].sum(axis=0)",
    "r = x[rows].mean()",
    "r = xp.stack([(x[m] > 3).any(), (x[m] > -4).all()])",
    "r = xp.count_nonzero(x[m])",
    "r = x[x > 9].sum()",
    "r = x[x > 9].mean()",
    "r = (1 / x[x != 0]).std()",
    "r = xp.sign(x[x != 0]).prod()",
]


@pytest.mark.parametrize("source", UNCOUNTED)
def test_one_launch_and_no_read(source):
    assert_same(run(source, nd, launches=1, downloads=0), run(source, np), 1e-13)


COUNTED = {
    "r = x[m]": 1,
    "r = [x[m], y[m], i[m], m[m]]": 1,
    "r = x[m] + y[m]": 1,
    "r = x[m].max()": 1,
    "r = x[m] - x[m].mean()": 1,
    "r = x[m] + xp.arange(int(m.sum()))": 2,
    "r = x[m][:5] + y[~m][:5]": 2,
    "r = x[rows].sum(axis=1)": 1,
    "r = x[rows, 0][:, None] * y[rows]": 1,
    "r = x[m].sum(keepdims=True)": 1,
    "r = i[m] ** abs(i[m])": 1,
    "r = x[m]; x += 1": 1,
    "r = x[m]; m[...] = ~m": 1,
    "r = x[m]; r += 1; r[:3] = 0": 1,
    "r = x[m]; s = r * 2; r *= 3; r = r + s": 1,
    "r = x[m]; v = r[:]; r += 1; r = v": 1,
    "r = x[m]; x[m] = r + 1; y[m] = r": 1,
    "r = x[m]; m[...] = m[::-1]; y[m] = r": 2,
    "r = x[x > 0]; x[...] = x[::-1]; y[x > 0] = r": 2,
    "r = x[m]; x.shape = -1": 1,
    "r = x[rows]; y[rows] = r[:, :1]": 1,
}


@pytest.mark.parametrize("source", COUNTED)
def test_counted_when_the_length_is_needed(source):
    assert_same(run(source, nd, downloads=COUNTED[source]), run(source, np), 1e-13)


@pytest.mark.parametrize(
    "expression",
    [
        "a[a > 0] + a[a > 1]",
        "a[a > 0] + a[0]",
        "a[a > 9].max()",
        "a[a > 9].argmin()",
        "a[a > 0] & 1",
        "a[a[:, 0] > 0] + a[0, :3]",
        "a.__setitem__(a > 0, a[a > 1])",
        "a.__setitem__(a[:, 0] > 0, a[:, 0][a[:, 0] > 0])",
        "a[a > 0].astype(int).__iadd__(0.5)",
    ],
)
def test_errors_come_at_the_call(expression):
    agree(expression, pattern(SHAPE, "float64"))


def test_a_selected_index_can_still_fail():
    table, i = nd.arange(5), nd.asarray([1, 9, 77])
    with pytest.raises(IndexError, match="index 9 is out of bounds for axis 0 with size 5"):
        table[i[i < 10]].sum().item()


def test_the_dtype_rank_and_device_need_no_count():
    x = nd.ones((4, 3), "float32")
    with counted(downloads=0):
        s = x[x[:, 0] > 0]
        assert (type(s), s.dtype, s.ndim, s.device) == (nd.NDArray, x.dtype, 2, x.device)
        del s


@pytest.mark.parametrize(
    "use",
    [
        copy.deepcopy,
        lambda s: pickle.loads(pickle.dumps(s)),
        nd.from_dlpack,
        lambda s: nd.asarray(list(s)),
        lambda s: nd.asarray(np.asarray(s)),
        lambda s: nd.ones(s.__cuda_array_interface__["shape"], s.dtype) * s,
        lambda s: s.to_device("cpu"),
    ],
)
def test_any_other_use_sees_the_elements(use):
    x = nd.arange(8)
    assert use(x[x > 4]).tolist() == [5, 6, 7]


def test_writes_that_bypass_the_tape_come_after_the_selection():
    x = nd.arange(8.0)
    with nd.cuda.Graph() as graph:
        x += 10
    before_replay = x[x > 4]
    graph.launch()
    before_loan = x[x > 15]
    nd.from_dlpack(x)[...] = 0
    assert (before_replay.tolist(), before_loan.tolist()) == ([5, 6, 7], [16, 17])


def test_a_graph_can_use_an_earlier_selection():
    x = nd.arange(8.0)
    s = x[x > 4]
    with nd.cuda.Graph() as graph:
        s += 1
    graph.launch()
    graph.launch()
    assert s.tolist() == [7, 8, 9]


def test_another_threads_later_write_is_not_seen():
    x = nd.arange(64)
    for _ in range(50):
        expected, s = int(x[-1]), x[x % 1 == 0]
        writer = threading.Thread(target=x.__iadd__, args=(1,))
        writer.start()
        assert int((s + 0)[-1]) == expected
        writer.join()


def test_a_finalizer_sees_the_old_values():
    seen = []

    class Cycle:
        def __del__(self):
            self.x += 1
            seen.append(self.s.tolist())

    cycle = Cycle()
    cycle.x, cycle.itself = nd.arange(4), cycle
    cycle.s = cycle.x[cycle.x > 1]
    del cycle
    gc.collect()
    assert seen == [[2, 3]]


def test_few_selections_stay_uncounted(backend):
    labels = nd.arange(400) % 100
    parts = [(labels * 2)[labels == k] for k in range(100)]
    assert sum(part._masked is not None for part in parts) <= uncounted.MAX_UNCOUNTED
    assert [part.tolist() for part in parts] == [[2 * k] * 4 for k in range(100)]
    assert len(labels._storage.watchers or ()) <= uncounted.MAX_UNCOUNTED


def test_their_memory_is_bounded(backend, monkeypatch):
    monkeypatch.setattr(uncounted, "MEMORY_SHARE", 20_000 / backend.capacity)
    x = nd.arange(1000)
    parts = [x[x == k] for k in range(5)]
    assert [part._masked is not None for part in parts] == [False] * 3 + [True] * 2


def test_a_fixed_mask_that_was_counted_needs_no_further_read():
    x, m = nd.arange(100.0), nd.arange(100) % 10 == 0
    assert len(x[m]) == 10
    with counted(downloads=0):
        for _ in range(3):
            x[m] = x[m][::-1] + 1
    assert x[::10].tolist() == list(range(93, 0, -10))


def test_views_and_selections_outlast_a_resize():
    x = nd.arange(8.0)
    nd.eval(x)
    view, selection = x[2:], x[x > 4]
    x.resize(20, refcheck=False)
    others = [nd.full(8, 9.0) for _ in range(3)]
    nd.eval(x, others)
    assert (view.tolist(), selection.tolist()) == ([2, 3, 4, 5, 6, 7], [5, 6, 7])
