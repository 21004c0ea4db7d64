"""Subscribers, the history and the log."""

import logging
import uuid

import numpy as np
import pytest

import ndarray as nd
from tests.cuda.kernels import SCALE


@pytest.fixture
def subscribe():
    stops = []
    yield lambda *arguments: stops.append(nd.events.subscribe(*arguments))
    for stop in stops:
        stop()


def out_of_memory():
    with nd.configure(memory_limit=0), pytest.raises(MemoryError):
        nd.asarray(np.ones(12_345_678, "u1"))


def bad_index():
    with pytest.raises(IndexError):
        nd.ones(2)[nd.arange(3)].tolist()


def fallback():
    with nd.configure(host_fallback="allow"):
        np.array2string(nd.ones(2)), nd.random.default_rng(0).hypergeometric(5, 5, 3, 2)


@pytest.mark.parametrize(
    ("kind", "cause", "details"),
    [
        ("compile", lambda: nd.compile_kernel(f"{SCALE} // {uuid.uuid4()}", "scale"), {"name": "scale"}),
        ("transfer", lambda: nd.asarray(np.ones(3)), {"direction": "upload", "nbytes": 24}),
        ("transfer", lambda: nd.ones(2).tolist(), {"direction": "download", "device": "cuda:0"}),
        ("fallback", fallback, {}),
        ("pressure", out_of_memory, {"device": "cuda:0"}),
        ("fault", out_of_memory, {"fatal": False}),
        ("fault", bad_index, {"fatal": False}),
    ],
)  # fmt: skip
def test_each_kind_reaches_subscribers_the_history_and_the_log(
    kind, cause, details, subscribe, caplog
):
    seen = []
    subscribe(kind, seen.append)
    with caplog.at_level(logging.DEBUG, "ndarray"):
        cause()
    assert seen[-1] == nd.events.history(kind)[-1] and seen[-1].kind == kind
    assert seen[-1].details.items() >= details.items() and f"{kind}: " in caplog.text


def test_the_history_is_bounded():
    for length in range(300):
        nd.asarray(np.ones(length, "u1"))
    assert [each.details["nbytes"] for each in nd.events.history("transfer")] == [*range(44, 300)]


def test_a_subscriber_that_raises_or_uses_arrays_harms_nothing(subscribe, caplog):
    seen = []
    subscribe("transfer", lambda event: 1 / 0)
    subscribe("transfer", lambda event: seen.append(int(nd.ones(2).sum())))
    subscribe("compile", lambda event: nd.ones(2).tolist())
    nd.clear_jit_cache()
    with nd.configure(cache_dir="/dev/null"):
        assert (nd.asarray([1, 2]) * 3).tolist() == [3, 6]
    assert seen == [2, 2] and "ZeroDivisionError" in caplog.text


def test_unsubscribing_and_bad_arguments():
    seen = []
    stop = nd.events.subscribe("transfer", seen.append)
    nd.asarray([1]), stop(), stop(), nd.asarray([1])
    assert len(seen) == 1
    with pytest.raises(ValueError, match="the kinds are compile"):
        nd.events.history("launch")
    with pytest.raises(TypeError, match="callable"):
        nd.events.subscribe("compile", None)
