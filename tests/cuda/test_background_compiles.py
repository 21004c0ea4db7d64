"""Kernels compile in the background, and nothing but the time depends on when they are ready."""

import os
import random
import threading
import time

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import _jit
from ndarray.errors import CompileError
from tests.checks import run_python


@pytest.fixture
def before_compiling(tmp_path, monkeypatch):
    """With empty caches. Call it with what is to be shown each source that is about to compile."""
    compile_cubin = _jit.compile_cubin

    def install(hook):
        def hooked(source, *others):
            hook(source)
            return compile_cubin(source, *others)

        monkeypatch.setattr(_jit, "compile_cubin", hooked)

    monkeypatch.setattr(_jit, "_cores", threading.Semaphore(2))
    nd.clear_jit_cache()
    with nd.configure(cache_dir=tmp_path):
        yield install


def two_kernels():
    return nd.cbrt(nd.full(3, 8.0)), nd.arcsinh(nd.zeros(4))


def test_the_kernels_of_one_flush_compile_in_parallel(before_compiling):
    both = threading.Barrier(2, timeout=60)
    before_compiling(lambda _: both.wait())
    assert [each.tolist() for each in two_kernels()] == [[2] * 3, [0] * 4]


def test_earlier_work_is_launched_while_a_later_kernel_compiles(before_compiling):
    x, before = nd.asarray(np.arange(5.0)), nd.stats()

    def wait_for_the_scan(source):
        deadline = time.monotonic() + 60
        while "cbrt" in source and nd.stats().launches == before.launches:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    before_compiling(wait_for_the_scan)
    assert nd.cbrt(x.cumsum() * 8)[:2].tolist() == [0, 2]


def test_a_failure_is_raised_where_its_kernel_is_needed(before_compiling):
    def refuse(source):
        if "arcsinh" in source:
            raise CompileError("refused", "")

    before_compiling(refuse)
    good, bad = two_kernels()
    assert good.tolist() == [2] * 3
    with pytest.raises(CompileError, match="refused"):
        bad.tolist()
    before_compiling(lambda _: None)
    assert bad.tolist() == [0] * 4


def test_delays_and_caches_change_no_bit(before_compiling):
    host = np.random.default_rng(0).random((40, 50), "float32")

    def program():
        x = nd.asarray(host)
        for _ in range(6):
            x = nd.tanh(x - x.mean(0)) / x.sum(1, keepdims=True).cumsum(0)
        return x.tobytes()

    before_compiling(lambda _: time.sleep(random.random() / 5))
    from_nothing, from_memory = program(), program()
    nd.clear_jit_cache()
    assert from_nothing == from_memory == program()


SLOW_COMPILES = """
import os, signal, sys, threading, time
import ndarray as nd
from ndarray.cuda import _jit

compile_cubin, has_begun = _jit.compile_cubin, threading.Event()

def slowly(source, *others):
    if not has_begun.is_set():
        has_begun.set()
        time.sleep(0.3)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(1)
    return compile_cubin(source, *others)

_jit.compile_cubin = slowly
a, b = nd.arange(3) + 1, nd.ones(2) * 2
try:
    nd.eval()
except KeyboardInterrupt:
    print("interrupted")
"""
FORK = """
sys.stdout.flush()
if not os.fork():
    print(nd.arange(2, device="cpu"), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize(
    ("rest", "printed"),
    [("", ""), ("print(a, b)", "[1 2 3] [2. 2.]\n"), (FORK + "print(a)", "[0 1]\n[1 2 3]\n")],
    ids=["exit", "go on", "fork"],
)
def test_after_an_interrupt_in_mid_compile(rest, printed):
    result = run_python(SLOW_COMPILES + rest, NDARRAY_CACHE_DIR=os.devnull)
    assert result.stdout == "interrupted\n" + printed
