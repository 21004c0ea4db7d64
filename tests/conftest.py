"""Chooses the GPU for the suite: the real one if there is one, and otherwise the simulator."""

import fcntl
import gc
import importlib
import os
import signal
import sys
from pathlib import Path

import pytest

import ndarray as nd
from ndarray._core.devices import backend_for
from ndarray.cuda import _bindings
from ndarray.cuda.memory._allocator import Allocator
from tests import simulator
from tests.simulator import cards

pytest.register_assert_rewrite("tests.checks")
# A background job ignores SIGINT, and so would the processes that tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

if os.environ.get("NDARRAY_SIMULATOR") or not nd.cuda_available():
    os.environ["NDARRAY_SIMULATOR"] = "1"
    if not simulator.is_installed():
        simulator.install()
os.environ.setdefault("NDARRAY_CACHE_DIR", str(Path(__file__).parents[1] / ".kernel_cache"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
nd.configure(cache_dir=os.environ["NDARRAY_CACHE_DIR"], device="cuda:0", host_fallback="raise")


def _pretend(context, card):
    """Kernels are chosen as for an older card, and the driver compiles that card's PTX for this."""

    class Pretended(real := type(context.target)):
        architecture = "compute_{}{}".format(*card.compute_capability)

        def __reduce__(self):
            return real, tuple(self)

    context.target = Pretended(*context.target._replace(**card._asdict()))


def _poison_new_blocks(backend):
    """A reused block may hold the right answer from an earlier run, and hide an unwritten result."""
    context = backend.context

    def allocate(nbytes):
        block = Allocator.allocate(backend.pool, nbytes)
        if 0 < nbytes <= POISONED_BYTES:
            context.call("cuMemsetD8Async", block.pointer, 0xFF, nbytes, context.stream)
        return block

    backend.allocate = backend.pool.allocate = allocate


RARE_DTYPES = "int8 int16 uint16 uint32 uint64 float16 complex64".split()
POISONED_BYTES, KEPT_BYTES = 16 << 20, 256 << 20
_poison_new_blocks(backend_for("cuda:0"))
if cards.CHOSEN and not simulator.is_installed():
    _pretend(backend_for("cuda:0").context, cards.CHOSEN)
if simulator.is_installed():  # so that every block ends at a guard page
    nd.cuda.memory.set_resource(nd.cuda.memory.Pool(splits=False))


def pytest_report_header():
    card = nd.cuda.properties("cuda:0")
    return f"cuda:0 is: {card.name}, as {card.architecture}; {nd._compiled.status()}"


def pytest_collection_modifyitems(items):
    """Each dtype costs the simulator its own compiles, so the rarer ones count as a sweep."""
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        if str(parameters.get("dtype")) in RARE_DTYPES and parameters.get("device") != "cpu":
            item.add_marker(pytest.mark.exhaustive)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and simulator.is_installed():
        pytest.skip("needs a real GPU")


@pytest.fixture(autouse=True, scope="module")
def _quick_collections():
    """Many tests collect garbage, which would take seconds with all that earlier ones imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _nothing_left_behind(request):
    """Each test's pending work and deferred errors stay its own."""
    yield
    for parameter in getattr(getattr(request.node, "callspec", None), "params", {}).values():
        if isinstance(parameter, BaseException):  # it lives on, and would keep the frames' arrays
            parameter.__traceback__ = parameter.__context__ = None
    try:
        nd.synchronize()
    except nd.errors.OutOfMemoryError:
        gc.collect()  # a traceback may still hold an array that cannot be allocated
        nd.synchronize()
    _share_the_card()


def _share_the_card():
    """What a worker keeps cached, the other workers cannot have."""
    if (pool := backend_for("cuda:0").pool).reserved > KEPT_BYTES:
        pool.trim()
    if (torch := sys.modules.get("torch")) and torch.cuda.memory_reserved() > KEPT_BYTES:
        torch.cuda.empty_cache()


@pytest.fixture(params=["cuda:0", "cpu"])
def device(request):
    with nd.Device(request.param) as device:
        yield device


@pytest.fixture
def backend():
    return backend_for("cuda:0")


@pytest.fixture
def real_nvrtc(monkeypatch):
    """NVIDIA's compiler in place of the simulator's. It needs no GPU."""
    _bindings.locate("nvrtc")
    monkeypatch.setitem(_bindings.loaded, "nvrtc", importlib.import_module("cuda.bindings.nvrtc"))


@pytest.fixture
def whole_card(backend):
    """Tests that take tens of gigabytes run one at a time, and give them back."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        gc.collect()
        nd.synchronize()
        backend.pool.trim()


@pytest.fixture
def many_processes():
    """Their contexts take gigabytes together, so such tests never run beside `whole_card`."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


@pytest.fixture
def nothing_to_free():
    """For a test that some work has not ended: freeing an earlier test's memory may wait for it."""
    gc.collect()
    nd.cuda.memory.trim()
