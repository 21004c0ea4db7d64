"""Fatal faults, forks, foreign contexts, threads, and the errors of each library."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

import ndarray as nd
from ndarray.cuda._nvidia import cusolver as _cusolver
from tests import simulator, soak
from tests.checks import run_python

FATAL = """
import pytest, ndarray as nd
from tests.cuda.kernels import SCALE
seen, x, stream = [], nd.ones((4, 4), "float32"), nd.cuda.Stream()
nd.events.subscribe("fault", seen.append)
scale, capsule, pinned = nd.compile_kernel(SCALE, "scale"), x[0].__dlpack__(stream=stream.handle), nd.cuda.memory.pinned_empty(9)
with nd.cuda.Graph() as graph:
    y = x + 1
nd.eval(x @ x)
with pytest.raises(nd.errors.FatalError, match="ILLEGAL_ADDRESS"):
    scale.launch(1, 4, (None, None, 2.0, 4), stream={stream})
    {next_call}
for call in (lambda: x + 1, x.to_numpy, nd.synchronize, graph.launch, stream.query, nd.cuda.memory.trim,
             lambda: nd.asarray([1]), lambda: nd.sort(x), lambda: scale.launch(1, 4, (x, x, 2.0, 4))):
    with pytest.raises(nd.errors.FatalError, match="ILLEGAL_ADDRESS.*must restart") as caught:
        call()
    assert (caught.value.library, caught.value.code) == ("driver", 700) and caught.value.call
assert nd.cuda.health().state == "failed" and [each.details["fatal"] for each in seen] == [True]
del capsule, pinned, graph, scale
print(nd.arange(3, device="cpu"))
"""
FORKS = """
import multiprocessing, os, sys, threading, warnings, ndarray as nd
from ndarray.cuda import _jit
from tests.cuda.kernels import SCALE
warnings.simplefilter("ignore", DeprecationWarning)

def in_child(work):
    if not (child := os.fork()):
        try:
            print(work(), flush=True)
        except nd.errors.FatalError as error:
            print("spawn" in str(error), flush=True)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

in_child(lambda: nd.arange(3).sum())
x, stream, held, done = nd.asarray([1, 2]), nd.cuda.Stream(), threading.Event(), threading.Event()
nd.eval(x + 1)

def hold():
    with _jit._lock, x._storage.backend.tape.lock:
        held.set(), done.wait()

threading.Thread(target=hold).start(), held.wait()
for work in (lambda: x + 1, x.tolist, nd.synchronize, stream.synchronize, lambda: nd.compile_kernel(SCALE, "scale")):
    in_child(work)
in_child(lambda: nd.compile_kernel_only(SCALE, "scale", compute_capability=80).name)
done.set()
print(x + 1)
"""


@pytest.mark.parametrize(
    ("stream", "next_call"),
    [
        (None, "x.tolist()"),
        ("stream", "stream.synchronize()"),
        (None, "__import__('time').sleep(0.5), (x @ x).tolist()"),
    ],
)
def test_after_a_fatal_fault_every_call_says_so_and_exit_is_clean(stream, next_call):
    result = run_python(FATAL.format(stream=stream, next_call=next_call))
    assert (result.stdout, result.stderr) == ("[0 1 2]\n", "")


def test_a_fork_works_before_first_use_and_is_a_clear_error_after():
    result = run_python(FORKS)
    assert result.stdout.splitlines() == ["3", *["True"] * 5, "scale", "[2 3]"]
    assert result.stderr == ""


@pytest.mark.gpu
def test_spawned_processes_work():
    code = """
        import multiprocessing, ndarray as nd
        x = nd.arange(3)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(nd.sum, [x + 1]))
    """
    assert run_python(code).stdout == "6\n"


def test_a_foreign_context_is_a_clear_error_and_loses_nothing(backend):
    driver, x = backend.context.driver, nd.zeros(3) + 1
    nd.eval(x + 1)
    own = driver.cuCtxGetCurrent()[1]
    foreign = 99 if simulator.is_installed() else driver.cuCtxCreate(None, 0, 0)[1]
    driver.cuCtxSetCurrent(foreign)
    try:
        for work in (lambda: nd.eval(x + 1), lambda: x.__iadd__(1).tolist()):
            with pytest.raises(nd.errors.CudaError, match="context of its own"):
                work()
        assert int(driver.cuCtxGetCurrent()[1]) == int(foreign)
    finally:
        if not simulator.is_installed():
            driver.cuCtxDestroy(foreign)
        driver.cuCtxSetCurrent(own)
    assert x.tolist() == [2] * 3


def test_a_new_threads_first_call_may_be_anything():
    x, stream = nd.ones((4, 4)), nd.cuda.Stream()
    event = stream.record()
    calls = [x.tolist, stream.query, event.query, lambda: nd.eval(x @ x), lambda: nd.eval(x + x)]
    for call in [
        *calls,
        nd.cuda.memory.stats,
        lambda: nd.eval(nd.sort(x)),
        lambda: nd.eval(nd.fft.fft(x)),
    ] * 2:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(call).result()
    assert event.query()


@pytest.mark.exhaustive
def test_eight_threads_under_a_memory_limit():
    report = soak.run(seconds=0, threads=8, length=1 << 10 if simulator.is_installed() else 1 << 16)
    assert report.rounds >= 8 * soak.FEWEST_ROUNDS and report.refusals


def test_the_errors_form_one_hierarchy():
    kinds = [kind for _, kind in inspect.getmembers(nd.errors, inspect.isclass)]
    for kind in set(kinds) - {nd.errors.Error, nd.errors.HostWarning}:
        assert issubclass(kind, nd.errors.Error)
        assert any(base.__module__ == "builtins" for base in kind.__mro__[:-3]), kind


def test_an_error_names_the_library_the_call_and_the_code(backend, monkeypatch):
    def cause(call):
        with pytest.raises(nd.errors.CudaError) as caught:
            call()
        assert caught.value.call in str(caught.value)
        return caught.value.library, caught.value.call, caught.value.code

    def failing(kind, status):
        def fail(*_):
            raise kind(status)

        return fail

    assert cause(lambda: nd.cuda.Module(b"?" * 99))[:2] == ("driver", "cuModuleLoadData")
    unknown = type("Failure", (Exception,), {"status": 7})
    library = type("Library", (), {"create": failing(unknown, 7)})
    monkeypatch.setitem(nd.cuda._bindings.loaded, "cusolver", library)
    assert cause(lambda: _cusolver.call("cusolver", "create")) == ("cusolver", "create", 7)


def test_without_a_gpu_the_runtime_says_how_to_find_out_why():
    code = "import ndarray as nd; nd.cuda.Stream()"
    result = run_python(code, simulated=False, check=False, CUDA_VISIBLE_DEVICES="")
    assert "DeviceError" in result.stderr and "python -m ndarray info" in result.stderr


def test_work_that_lacks_memory_does_not_stop_streams_and_graphs_that_do_not_need_it(backend):
    limit = backend.pool.in_use + (64 << 20)
    with nd.configure(memory_limit=limit):
        x, huge = nd.ones(4), nd.ones(limit, "u1")
        with nd.cuda.Stream(0):
            x += 1
        with nd.cuda.Graph() as graph:
            x += 1
        graph.launch()
        assert x.tolist() == [3] * 4
        with pytest.raises(MemoryError):
            nd.eval(huge)
