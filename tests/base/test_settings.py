"""When settings take effect, where, and how they may be written."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ndarray as nd
from tests.checks import python


def elsewhere(name):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(getattr, nd.config, name).result()


@pytest.fixture(autouse=True)
def _restored():
    yield
    nd.configure(tf32=False)


def test_a_kept_result_acts_at_the_call_and_never_again():
    kept = nd.configure(tf32=True)
    assert nd.config.tf32 and elsewhere("tf32")
    nd.configure(tf32=False)
    del kept
    assert not nd.config.tf32 and not elsewhere("tf32")


def test_a_block_that_is_entered_later_is_still_private():
    first, second = nd.configure(tf32=True), nd.configure(tf32=True)
    with contextlib.ExitStack() as stack:
        stack.enter_context(first)
        stack.enter_context(second)
        assert nd.config.tf32 and not elsewhere("tf32")
    assert not nd.config.tf32
    with first:
        assert nd.config.tf32 and not elsewhere("tf32")


def test_no_other_thread_sees_a_block_even_as_it_begins(monkeypatch):
    seen, change = [], type(nd.configure())
    enter = change.__enter__
    monkeypatch.setattr(change, "__enter__", lambda x: (seen.append(elsewhere("tf32")), enter(x)))
    with nd.configure(tf32=True):
        assert nd.config.tf32
    assert seen == [False]


def test_a_call_in_a_thread_outlasts_it():
    thread = threading.Thread(target=lambda: nd.configure(tf32=True))
    thread.start(), thread.join()
    assert nd.config.tf32


@pytest.mark.parametrize(
    ("given", "meant"),
    [("8GB", 8 * 10**9), ("1.5 GiB", 3 << 29), ("512m", 512 * 10**6), (2e9, 2 * 10**9), ("2e9", 2 * 10**9), ("1_000", 1000), (0, 0), ("none", None)],
)  # fmt: skip
def test_a_limit_may_have_a_unit(given, meant):
    with nd.configure(memory_limit=given):
        assert nd.config.memory_limit == meant


@pytest.mark.parametrize("given", [0.8, "0.8", 1.0, "80%", -1, True, "8 gigs", float("nan")])
def test_a_limit_that_is_no_size_is_refused(given):
    with pytest.raises(ValueError, match=r"memory_limit.*bytes"):
        nd.configure(memory_limit=given)


def test_variables_are_taken_as_meant_or_refused_by_name():
    done = python("-m", "ndarray", "info", NDARRAY_DEVICE="GPU", NDARRAY_MEMORY_LIMIT="8GB")
    assert "passed on cuda:0" in done.stdout, done.stderr
    done = python("-m", "ndarray", "info", simulated=False, NDARRAY_DEVICE="tpu")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "'tpu' for NDARRAY_DEVICE" in done.stderr
