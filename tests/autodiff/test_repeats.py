"""A gradient that repeats takes no steps, and is never stale."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from ndarray._autodiff import history, traces
from ndarray._core import trees
from tests.autodiff.differences import afresh, counting_passes, normal, swept

USUAL = {
    "scale": 0.5,
    "power": 2,
    "start": 1,
    "length": 12,
    "dtype": "float64",
    "shift": 1,
    "rows": [0, 0, 2],
    "other": lambda x, y: y,
    "constant": lambda c: c[:4],
    "overwrites": False,
    "branches": False,
    "stops": False,
    "backwards": False,
    "result": 0,
}
CHANGES = {
    "scale": 0.25,
    "power": 3,
    "start": 2,
    "length": 13,
    "dtype": "float32",
    "shift": 2,
    "rows": [1, 3, 3],
    "other": lambda x, y: x,
    "constant": lambda c: c[4:],
    "overwrites": True,
    "branches": True,
    "stops": True,
    "backwards": True,
    "result": 1,
}


def bits(tree):
    return [(x.shape, x.strides, x.tobytes()) for x in trees.leaves(tree)]


def step(seed, **changes):
    now = USUAL | changes
    constant = nd.asarray(normal(8, seed=seed))

    def f(x, y):
        part = x[now["start"] : now["start"] + 4]
        z = nd.sin(part * now["scale"]) * now["other"](x, y)[:4] * now["constant"](constant)
        if now["overwrites"]:
            constant[...] = 0
        z = nd.cos(z) if now["branches"] else z
        z[1:] += nd.roll(nd.stop_gradient(z) if now["stops"] else z, now["shift"])[:3]
        z = nd.sort(z, descending=now["backwards"])[now["rows"]].cumsum()
        return [(z ** now["power"]).sum(), z.max()][now["result"]]

    x, y = (nd.asarray(normal(now["length"], seed=seed + n), now["dtype"]) for n in (1, 2))
    return nd.value_and_grad(f, (0, 1))(x, y)


@pytest.mark.parametrize(("name", "device"), swept(CHANGES, 1), indirect=["device"])
def test_a_change_after_many_equal_steps(name, device):
    changes = [{}] * 5 + [{name: CHANGES[name]}] * 4 + [{}]
    with counting_passes() as passes:
        found = [bits(step(seed, **each)) for seed, each in enumerate(changes)]
    assert len(passes) <= 6
    for seed, each in enumerate(changes):
        assert found[seed] == bits(afresh(lambda: step(seed, **each)))  # noqa: B023


def test_constants_that_come_to_be_one_array(device):
    def f(x, a, b):
        return (nd.sin(x * a) * b).sum()

    x, a, b = (nd.asarray(normal(5, seed=n)) for n in range(3))
    for pair in [(a, a)] * 4 + [(a, b)] * 4 + [(b, a), (b, b)]:
        first, second = (each.to_numpy() for each in pair)
        expected = np.cos(x.to_numpy() * first) * first * second
        np.testing.assert_allclose(nd.grad(f)(x, *pair).to_numpy(), expected, 1e-12)


def test_a_pullback_with_other_cotangents(device):
    x, w = nd.asarray(normal(3, 3)), nd.asarray(normal(3, 3, seed=1))
    _, backward = nd.vjp(lambda x, y: (nd.exp(x), x * y, y), x, w)
    given = [(w, x, w)] * 4 + [(w.T, x, w), (w, w, w), (w, None, x), (None, w, x), (x[::-1], x, w)]
    with counting_passes() as passes:
        found = [backward(each) for each in given]
    assert len(passes) <= len(given) - 2
    for cotangent, ours in zip(given, found, strict=True):
        assert bits(ours) == bits(afresh(backward, cotangent))
        assert not any(nd.shares_memory(a, b) for a in ours for b in (x, w))


def test_a_rule_with_a_closure_is_called_every_time(device):
    scaled, factor = nd.custom_vjp(lambda x: x), 0
    scaled.defvjp(lambda x: (x, None), lambda _, g: (g * factor,))
    gradient = nd.grad(lambda x: scaled(x * 2).sum())
    for factor in 1, 1, 1, 1, 3:
        assert gradient(nd.ones(2)).tolist() == [2 * factor] * 2


def test_a_setting_that_changes_the_backward_pass():
    x = nd.asarray(normal(16, 16), "float32")
    _, backward = nd.vjp(lambda x: x @ x, x)
    with counting_passes() as passes:
        found = [bits(backward(x)) for _ in range(3)]
        with nd.configure(tf32=True):
            found.append(bits(backward(x)))
    assert len(passes) == 3 and found == found[:1] * 4


def test_a_routine_is_traced_apart_for_constants_and_for_what_is_differentiated(device):
    def f(x):
        total = nd.zeros(2)
        nd.add.at(total, [0, 0, 1], nd.broadcast_to(x, 3))
        return (total * nd.pad(x[None], (0, 1), mode="edge")).sum()

    for _ in range(4):
        assert float(f(nd.asarray(2.0))) == 12
    for _ in range(4):
        assert float(nd.grad(f)(2.0)) == 12
        assert float(nd.grad(nd.grad(f))(2.0)) == 6


def test_an_index_that_fails_in_a_repeat_is_reported(device):
    gradient = nd.grad(lambda x, rows: (x[rows] ** 2).sum())
    for _ in range(4):
        assert gradient(nd.ones(3), nd.asarray([0, 0])).tolist() == [4, 0, 0]
    with pytest.raises(IndexError):
        gradient(nd.ones(3), nd.asarray([0, 3])).tolist()
    assert gradient(nd.ones(3), nd.asarray([2, 1])).tolist() == [0, 2, 2]


def test_a_missing_rule_is_blamed_on_its_own_line():
    def first(x):
        return nd.special.gammainc(x, 1.0)

    def second(x):
        return nd.special.gammainc(x, 1.0)

    for f in first, first, first, second:
        with pytest.raises(
            nd.errors.UnsupportedError, match=f"line {f.__code__.co_firstlineno + 1},"
        ):
            nd.grad(f)(2.0)


def test_a_repeat_needs_no_more_memory(backend, monkeypatch):
    def f(x):
        for _ in range(400):
            x = nd.sin(nd.roll(x, 1))
        return x.sum()

    def watched(nbytes):
        block = allocate(nbytes)
        peaks[-1] = max(peaks[-1], backend.pool.in_use - before)
        return block

    x, peaks, allocate = nd.ones(1 << 12, "float32"), [], backend.allocate
    gc.collect()
    nd.synchronize()
    before = backend.pool.in_use
    monkeypatch.setattr(backend, "allocate", watched)
    with counting_passes() as passes:
        for _ in range(4):
            peaks.append(0)
            nd.eval(nd.grad(f)(x))
            nd.synchronize()
            assert backend.pool.in_use == before
    assert len(passes) == 2 and max(peaks) == peaks[0] > 400 * x.nbytes


def test_a_long_history_is_freed():
    def f(x):
        for _ in range(100_000):
            x = x + 1.0
        return x

    with nd.Device("cpu"):
        assert float(nd.vjp(f, 0.0)[0]) == 100_000


def test_the_caches_stay_bounded(monkeypatch):
    caches = history._known, history._likely, traces._traces, traces._seen
    for cache in caches:
        cache.clear()
        monkeypatch.setattr(cache, "capacity", 40)
    with nd.Device("cpu"):
        for factor in range(100):
            for _ in range(3):
                assert float(nd.grad(lambda x, k=factor: x * x * k)(1.0)) == 2 * factor
            assert all(len(cache) <= 40 for cache in caches)


def test_threads_share_steps_and_traces(device):
    gradient = nd.grad(lambda x: (nd.roll(x, 1) * x * 0.5).sum())

    def work(number):
        with nd.Device(device):
            return [gradient(nd.full(4, number + n / 2)).tolist() for n in range(30)]

    work(0)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert found == [[[number + n / 2] * 4 for n in range(30)] for number in range(4)]


LAYER = {
    "activation": "relu",
    "eps": 1e-5,
    "causal": True,
    "rows": slice(0, 4),
    "ignored": -100,
    "learns": lambda x: x,
    "bias": lambda b: b,
    "overwrites": False,
}
OTHER_LAYERS = {
    "activation": nn.silu,
    "eps": 0.5,
    "causal": False,
    "rows": slice(1, 5),
    "ignored": 1,
    "learns": nd.stop_gradient,
    "bias": lambda b: None,
    "overwrites": True,
}


def training_step(seed, **changes):
    now, labels = LAYER | changes, nd.asarray(np.random.default_rng(seed).permutation(4))

    def f(table, w, b):
        x = nn.embedding(labels, table[now["rows"]])
        y = nn.layer_norm(x, now["learns"](b), b, eps=now["eps"])
        z = nn.linear(y, w, now["bias"](b), activation=now["activation"])
        if now["overwrites"]:
            y *= 2
        z = nn.attention(*[z[None, None]] * 3, causal=now["causal"])[0, 0]
        return nn.cross_entropy(z + y, labels, ignore_index=now["ignored"])

    shapes = (5, 8), (8, 8), (8,)
    arrays = [nd.asarray(normal(*x, seed=seed + n), "float32") for n, x in enumerate(shapes)]
    return nd.value_and_grad(f, (0, 1, 2))(*arrays)


@pytest.mark.parametrize(("name", "device"), swept(OTHER_LAYERS, 1), indirect=["device"])
def test_a_change_among_calls_with_rules(name, device):
    changes = [{}] * 4 + [{name: OTHER_LAYERS[name]}] * 4 + [{}]
    with counting_passes() as passes:
        found = [bits(training_step(seed, **each)) for seed, each in enumerate(changes)]
    assert len(passes) <= 4 or device == "cpu"
    for seed, each in enumerate(changes):
        assert found[seed] == bits(afresh(lambda: training_step(seed, **each)))  # noqa: B023


def test_a_rule_that_draws_or_reads_is_called_every_time(device):
    rng, twin = nd.random.default_rng(0), nd.random.default_rng(0)
    gradient = nd.grad(lambda x: nn.dropout(x, 0.5, rng=rng).sum())
    for _ in range(5):
        assert gradient(nd.ones(32)).tolist() == nn.dropout(nd.ones(32), 0.5, rng=twin).tolist()
    for corner in 1.0, 2.0, 3.0, 5.0, 4.0:
        found = nd.grad(nd.linalg.det)(nd.asarray([[1.0, 2.0], [2.0, corner]]))
        np.testing.assert_allclose(found.to_numpy(), [[corner, -2], [-2, 1]], 1e-12)


def test_the_collector_is_left_as_it_was(device):
    before = gc.get_threshold()
    assert float(nd.grad(nd.grad(nd.square))(3.0)) == 2
    with pytest.raises(ZeroDivisionError):
        nd.grad(lambda x: 1 / 0)(3.0)
    assert gc.get_threshold() == before
