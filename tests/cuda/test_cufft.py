"""The cache of cuFFT's plans, and what happens when planning fails."""

import numpy as np
import pytest
from nvmath.bindings.cufft import cuFFTError

import ndarray as nd
from ndarray.cuda import _bindings
from ndarray.cuda._nvidia import cufft as _cufft


class Watched:
    """The library, with a record of the live plans. Planning first fails with each of `failures`."""

    def __init__(self, library):
        self._library, self.failures, self.live, self.created = library, [], set(), 0

    def __getattr__(self, name):
        return getattr(self._library, name)

    def create(self):
        self.live.add(handle := self._library.create())
        self.created += 1
        return handle

    def destroy(self, handle):
        self.live.remove(handle)
        self._library.destroy(handle)

    def xt_make_plan_many(self, *arguments):
        if self.failures:
            raise cuFFTError(self.failures.pop())
        return self._library.xt_make_plan_many(*arguments)


@pytest.fixture
def library(monkeypatch, backend):
    nd.cuda.memory.trim()  # replays keep the plans that they use
    watched = Watched(_bindings.load("cufft"))
    monkeypatch.setitem(_bindings.loaded, "cufft", watched)
    monkeypatch.setattr(_cufft, "_plans", {})
    yield watched
    nd.cuda.memory.trim()
    _cufft._keep_newest(backend.context, 0)
    assert not watched.live


def transform(length):
    found = nd.fft.fft(np.eye(1, length, dtype="complex64")[0])
    np.testing.assert_allclose(found.to_numpy(), 1, 1e-5)


def test_the_least_recently_used_plan_goes(library, monkeypatch):
    monkeypatch.setattr(_cufft, "MAX_PLANS", 3)
    for length in (16, 17, 18, 16, 19, 16, 18):
        transform(length)
    assert (library.created, len(library.live)) == (4, 3)
    transform(17)
    assert (library.created, len(library.live)) == (5, 3)


def test_memory_is_released_for_a_second_try(library):
    transform(16)
    library.failures = [_cufft.ALLOCATION_FAILED]
    transform(17)
    assert len(library.live) == 1


@pytest.mark.parametrize(
    ("failures", "error"), [([2, 2], nd.errors.OutOfMemoryError), ([8], nd.errors.CudaError)]
)
def test_a_failure_names_the_problem_and_leaves_no_plan(library, failures, error):
    library.failures = list(failures)
    with pytest.raises(error, match=r"lengths=\(16,\).*CUFFT_"):
        transform(16)
    assert not library.live
    transform(16)
