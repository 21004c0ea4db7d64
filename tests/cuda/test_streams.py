"""Streams, events and devices. A delay holds one stream up, so that a missing wait shows."""

import gc
import types

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import Event, Stream, memory
from tests import simulator
from tests.checks import assert_same, pattern, run_python
from tests.cuda.kernels import SCALE, delay, kernel

PROGRAMS = {
    "elementwise": lambda x: x * 2 + 1,
    "split reduction": lambda x: x.sum(),
    "product": lambda x: x @ x.T,
    "sort and scan": lambda x: np.sort(x, axis=None).cumsum()[-9:],
    "mask": lambda x: x[x > 2],
    "solver": lambda x: np.linalg.inv(np.triu(x[:3, :3], 1) + np.eye(3, dtype="f4")).round(),
    "fft": lambda x: np.fft.fft(x[0, :4]).round(),
}


@pytest.fixture(params=["default to side", "side to default", "side to side"])
def pair(request, backend, monkeypatch):
    """The stream that is held up, and the one that comes after."""
    if simulator.is_installed():
        monkeypatch.setattr(backend.context.driver, "is_lazy", True)
    return [Stream(0 if name == "default" else None) for name in request.param.split(" to ")]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_read_waits_for_another_streams_write(pair, name):
    host, (first, second) = pattern((256, 300)), pair
    x = nd.asarray(host)
    nd.eval(x.__iadd__(0))  # loading a kernel would wait for the delay
    PROGRAMS[name](x).to_numpy()
    with first:
        delay()
        x += 1
    with second:
        assert_same(PROGRAMS[name](x), PROGRAMS[name](host + 1))


def test_a_write_waits_for_another_streams_read(pair):
    x, (first, second) = nd.asarray(np.ones(100)), pair
    for _ in range(2):
        before = x.to_numpy()
        with first:
            delay()
            doubled = x * 2
        with second:
            x += 1
            assert_same(x, before + 1)
        assert_same(doubled, before * 2)


def test_memory_is_not_reused_while_another_stream_needs_it(pair):
    first, second = pair
    for _ in range(2):
        with second:
            x = nd.full(1000, 3.0)
        with first:
            delay()
            doubled = x * 2
        del x
        with second:
            others = [nd.full(1000, 7.0) for _ in range(4)]
            assert others[0][0] == 7
        assert_same(doubled, np.full(1000, 6.0))


def test_a_dead_input_becomes_an_output_only_after_other_streams_have_read_it(pair):
    first, second = pair
    for _ in range(2):
        with second:
            x = nd.full(1000, 3.0)
        with first:
            delay()
            doubled = x * 2
        with second:
            x = x + 1
            assert x[0] == 4
        assert doubled[0] == 6


@pytest.mark.usefixtures("nothing_to_free")
@pytest.mark.parametrize("twice", [lambda x: x * 2, lambda x: x * (x[:, None] + x).max()])
def test_streams_that_share_nothing_do_not_wait_for_each_other(twice):
    slow, quick, x = Stream(), Stream(priority=-1), nd.asarray(np.ones(4))
    for stream in [Stream(0), slow, quick] * 4:  # often enough for a replay
        with stream:
            assert twice(x).tolist() == [2] * 4
    with slow:
        delay()
        delayed, late = slow.record(), twice(x)
    with quick:
        assert Stream.current() == quick and twice(x).tolist() == [2] * 4
    assert not delayed.query() and not slow.query() and Stream.current() == Stream(0)
    nd.synchronize()
    assert slow.query() and late.tolist() == [2] * 4


def test_an_instruction_keeps_the_stream_of_its_call():
    stream = Stream()
    with pytest.raises(KeyError), stream:
        delay()
        x = nd.arange(3) + 1
        raise KeyError
    assert Stream.current() != stream and x.tolist() == [1, 2, 3] and stream.query()


@pytest.mark.usefixtures("nothing_to_free")
def test_events_order_and_time():
    first, second = Stream(), Stream()
    start = first.record()
    delay(first)
    end = Event().record(first)
    second.wait(end)
    assert not end.query() and not second.query()
    second.synchronize()
    assert end.query() and end.handle
    assert (0 if simulator.is_installed() else 200) < start.elapsed_time(end) < 5000
    with pytest.raises(ValueError, match="not been recorded"):
        second.wait(Event())


def test_waiting_raises_deferred_errors():
    for wait in (lambda s: s.synchronize(), lambda s: s.record().synchronize()):
        with Stream() as stream:
            nd.ones(3)[nd.asarray([5])]
        with pytest.raises(IndexError):
            wait(stream)


@pytest.mark.usefixtures("nothing_to_free")
def test_foreign_streams_both_ways():
    own, x = Stream(), nd.ones(4, "float32")
    foreign = types.SimpleNamespace(__cuda_stream__=own.__cuda_stream__)
    assert Stream(foreign) == Stream(own.handle) == own and Stream(0) == Stream(1)
    scale = kernel(SCALE, "scale")
    delay(foreign)
    scale.launch(1, 4, (x, x, 2.0, 4), stream=foreign)
    assert not own.query() and x.tolist() == [2] * 4
    for bad, kind in (("default", TypeError), (-1, TypeError), (2, ValueError)):
        with pytest.raises(kind, match="stream"):
            Stream(bad)
    with pytest.raises(nd.errors.DeviceError, match="needs a GPU"):
        Stream(device="cpu")


@pytest.mark.gpu
@pytest.mark.usefixtures("nothing_to_free")
def test_the_streams_of_pytorch_and_cupy():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    theirs, ours = torch.cuda.Stream(), Stream()
    assert cupy.cuda.Stream.from_external(ours).ptr == ours.handle
    assert Stream(cupy.cuda.Stream.from_external(ours)) == ours
    with Stream(theirs):
        delay()
        x = nd.arange(3) + 1
    assert not theirs.query() and x.tolist() == [1, 2, 3] and theirs.query()


@pytest.mark.usefixtures("nothing_to_free")
def test_pinned_copies_return_at_once_and_overlap_with_other_work():
    copying, x, other = Stream(), nd.zeros((40, 50), "float32"), nd.ones(4)
    source, target = (memory.pinned_empty((40, 50), "float32") for _ in range(2))
    source[...], target[...] = pattern((40, 50)), 0
    nd.eval(), nd.eval(x.__iadd__(1))  # loading a kernel would wait for the delay
    assert other.sum() == 4
    delay(copying)
    copying.copy(x, source)
    with copying:
        x += 1
    copying.copy(target, x)
    del source
    assert other.sum() == 4 and not copying.query() and not target.any()
    copying.synchronize()
    np.testing.assert_array_equal(target, pattern((40, 50)) + 1)


@pytest.mark.parametrize(
    ("target", "source", "kind"),
    [
        ("x", "np.ones((2, 2))", ValueError),
        ("x", "np.ones((2, 3), 'f4')", TypeError),
        ("x", "np.ones((2, 3), order='F')", ValueError),
        ("x[:, :2]", "np.ones((2, 2))", ValueError),
        ("x", "x", TypeError),
        ("np.broadcast_to(np.ones((2, 3)), (2, 3))", "x", ValueError),
    ],
)
def test_a_bad_copy_changes_nothing(target, source, kind):
    x = nd.zeros((2, 3))
    with pytest.raises(kind):
        Stream().copy(*eval(f"{target}, {source}", {"x": x, "np": np}))
    assert not x.any()


@pytest.mark.parametrize("extra", [0, 1, (4 << 20) + 3])
def test_large_transfers(pair, extra):
    host = np.random.default_rng(0).integers(256, size=(32 << 20) + extra, dtype="u1")
    with pair[0]:
        x = nd.asarray(host)
        delay()
        x[-3:] = host[-3:] = 7
    with pair[1]:
        assert np.array_equal(x.to_numpy(), host) and np.array_equal(x[1:].to_numpy(), host[1:])


def test_short_lived_streams_do_not_pile_up_memory():
    levels = []
    for _ in range(30):
        with Stream():
            assert nd.ones(1 << 16)[0] == 1
        gc.collect(0)
        levels.append(memory.stats().reserved)
    assert levels[-1] <= levels[4]


def test_properties():
    card = nd.cuda.properties()
    assert card == nd.cuda.properties("cuda:0") == nd.cuda.properties(nd.Device("cuda"))
    assert card.name and card.compute_capability >= (7, 5) and card.total_memory > 1 << 30
    assert (card.warp_size, card.max_block) == (32, (1024, 1024, 64))
    with pytest.raises(nd.errors.DeviceError, match="no device cuda:99"):
        nd.cuda.properties(99)


TWO_DEVICES = """
import pytest, ndarray as nd
from ndarray.cuda import Graph, Stream, memory
from tests import simulator
from tests.cuda.kernels import SCALE

simulator.install(gpus=2)
driver = nd.cuda._bindings.loaded["driver"]
a = nd.arange(4, dtype="float32", device="cuda:0")
with nd.Device("cuda:1"):
    b = nd.ones(4, "float32") * 3
    scale = nd.compile_kernel(SCALE, "scale")
assert a.sum() == 6 and b._storage.buffer is None, "each has its own tape"
with Stream(device=1):
    c = a * 2
    assert nd.current_device() == "cuda:1" and c.device == "cuda:0"
    scale.launch(1, 4, (b, b, 2.0, 4))
with Graph("cuda:1") as graph:
    b += (b @ b) / 144
    c += 1
graph.launch(), graph.launch()
moved = b.to_device("cuda:0")
assert (moved + c).round().tolist() == [9, 11, 13, 15], moved + c
starts = [max(at for at in driver.contexts if at <= x._storage.buffer.pointer) for x in (a, b, moved)]
assert [driver.contexts[at] for at in starts] == [1, 2, 1]
assert memory.stats(0) != memory.stats(1)
for wrong in (lambda: a + b, lambda: scale.launch(1, 1, (a, a, 2.0, 4)), lambda: Stream(Stream(), device=1)):
    with pytest.raises(nd.errors.DeviceError):
        wrong()
with pytest.raises(ValueError, match="one for each GPU"):
    memory.set_resource(pool := memory.Pool(), 0), memory.set_resource(pool, 1)
scale.module.compiled.load(0)["scale"].launch(1, 4, (a, a, 2.0, 4))
assert a.tolist() == [0, 2, 4, 6]
with pytest.raises(nd.errors.FatalError, match="cuda:1"):
    scale.launch(1, 4, (None, None, 2.0, 4))
assert [nd.cuda.health(n).state for n in (0, 1)] == ["healthy", "failed"] and a.sum() == 12
"""


def test_two_simulated_devices():
    run_python(TWO_DEVICES, simulated=True)
