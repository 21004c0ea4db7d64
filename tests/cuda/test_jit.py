"""The JIT and its caches, and every kernel family under the real NVRTC."""

import ctypes
import importlib
import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndarray as nd
from benchmarks import workloads
from ndarray._backends.cuda import templates
from ndarray._ir.operations import UFUNCS
from ndarray._numpy.sorting.sort import kth_smallest
from ndarray._runner.draws.streams import Mt19937, Pcg64
from ndarray.cuda import _bindings, _jit
from ndarray.cuda._loading import module_for
from tests.checks import DTYPES, ROOT, counted, python_command, run_python

PROGRAM = """
import ndarray as nd
answer = f"{(nd.arange(5.0) * 2).sum()} {nd.arange(3) + 1}"
print(answer, nd.stats().compiles, nd.stats().disk_hits)
"""
ANSWER = "20.0 [1 2 3]"


def new_source():
    return f"""// {uuid.uuid4()}
        extern "C" __global__ void one(int* out) {{ *out = 1; }}
        extern "C" __global__ void two(int* out) {{ *out = 2; }}"""


@pytest.fixture
def cache(tmp_path):
    with nd.configure(cache_dir=tmp_path):
        yield tmp_path


def test_a_module_has_several_entry_points_and_is_loaded_once(backend, cache):
    source, context = new_source(), backend.context
    with counted(compiles=1):
        module = module_for(context, source)
        assert module_for(context, source) is module
    for name, value in (("one", 1), ("two", 2)):
        out = nd.asarray(np.zeros(1, "int32"))
        pointer = ctypes.c_void_p(out._storage.buffer.pointer)
        arguments = ctypes.c_void_p(ctypes.addressof(pointer))
        context.call(
            "cuLaunchKernel",
            module[name]._function,
            *[1] * 6,
            0,
            context.stream,
            ctypes.addressof(arguments),
            0,
        )
        assert out.tolist() == [value]
    with pytest.raises(KeyError, match=r"no kernel .*three"):
        module["three"]


def test_threads_that_want_one_kernel_compile_it_once(backend):
    source = new_source()
    with counted(compiles=1), ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: module_for(backend.context, source)["one"], range(8)))


def test_first_use_may_come_as_python_shuts_down():
    code = (
        "import atexit, ndarray as nd; atexit.register(lambda: print(nd.ones(2) + 1, nd.arange(3)))"
    )
    assert run_python(code, NDARRAY_CACHE_DIR=os.devnull).stdout == "[2. 2.] [0 1 2]\n"


def test_the_key_holds_everything_that_changes_the_code(cache, monkeypatch):
    source = f'#include "a.cuh"\n{new_source()}'
    headers = {"a.cuh": '#include "b.cuh"', "b.cuh": "// b"}
    variants = [
        (source, "sm_80", _jit.OPTIONS, headers),
        (source + " ", "sm_80", _jit.OPTIONS, headers),
        (source, "sm_90a", _jit.OPTIONS, headers),
        (source, "sm_80", ["--fmad=true"], headers),
        (source, "sm_80", _jit.OPTIONS, headers | {"a.cuh": "// a"}),
        (source, "sm_80", _jit.OPTIONS, headers | {"b.cuh": "// changed"}),
    ]
    with counted(compiles=len(variants)):
        for variant in variants * 2:
            _jit.cubin_for(*variant)
        _jit.cubin_for(source, "sm_80", _jit.OPTIONS, headers | {"unused.cuh": ""})
    monkeypatch.setattr(_jit, "nvrtc_version", lambda: (99, 0))
    with counted(compiles=1):
        _jit.cubin_for(*variants[0])


@pytest.mark.exhaustive
def test_a_second_process_compiles_nothing_and_damage_only_costs_a_compile(tmp_path):
    def run(seed="1"):
        return run_python(PROGRAM, NDARRAY_CACHE_DIR=str(tmp_path), PYTHONHASHSEED=seed).stdout

    assert run() == f"{ANSWER} 2 0\n"
    assert run("2") == f"{ANSWER} 0 2\n"
    first, second = tmp_path.iterdir()
    a, b = first.read_bytes(), second.read_bytes()
    for damaged in ((b, a), (a[:100], b""), (a[:-1] + bytes([a[-1] ^ 1]), b"\0" + b[1:] + b"\0")):
        first.write_bytes(damaged[0])
        second.write_bytes(damaged[1])
        assert run() == f"{ANSWER} 2 0\n"


def test_processes_can_share_an_empty_cache(tmp_path, monkeypatch, many_processes):
    monkeypatch.setenv("NDARRAY_CACHE_DIR", str(tmp_path))
    command = [*python_command(), "-c", PROGRAM]
    processes = [
        subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        for _ in range(min(16, 2 * os.cpu_count()))
    ]
    assert all(process.communicate()[0].startswith(ANSWER) for process in processes)
    assert [path.suffix for path in tmp_path.iterdir()] == [".cubin"] * 2


def test_a_killed_writer_and_a_vanished_directory_cost_only_compiles(tmp_path):
    folder = tmp_path / "cache"
    dying = "import os; os.replace = lambda *_: os.kill(os.getpid(), 9)"
    assert run_python(dying + PROGRAM, check=False, NDARRAY_CACHE_DIR=str(folder)).returncode == -9
    assert {path.suffix for path in folder.iterdir()} == {".part"}
    removing = f"import shutil; shutil.rmtree({str(folder)!r}); print(nd.ones(2) * 3)"
    result = run_python(PROGRAM + removing, NDARRAY_CACHE_DIR=str(folder))
    assert result.stdout == f"{ANSWER} 2 0\n[3. 3.]\n"


def test_a_cache_that_cannot_be_written_is_no_error(cache, monkeypatch):
    (cache / "file").touch()
    with nd.configure(cache_dir=cache / "file" / "inside"):
        assert _jit.cubin_for(new_source(), "sm_80")

    def full_disk(*args):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.replace", full_disk)
    assert _jit.cubin_for(new_source(), "sm_80", headers=_jit.kernel_headers())
    assert [path.name for path in cache.iterdir()] == ["file"]


@pytest.fixture
def real_nvrtc(monkeypatch):
    monkeypatch.setitem(_bindings.loaded, "nvrtc", importlib.import_module("cuda.bindings.nvrtc"))


def test_a_compile_error_carries_the_log(real_nvrtc):
    with pytest.raises(nd.errors.CompileError, match=r"(?s)sm_80.*missing_name") as raised:
        _jit.cubin_for("__global__ void f() { missing_name(); }", "sm_80")
    assert "kernel.cu(1)" in raised.value.log


def every_operation(dtype):
    x, results = nd.empty(8, dtype), []
    for name in UFUNCS:
        try:
            results.append(getattr(nd, name)(*[x] * getattr(nd, name).nin))
        except TypeError:
            continue
    return results + [
        x.astype(other) for other in (*DTYPES, "bfloat16", "float8_e4m3fn", "float8_e5m2")
    ]


def every_reduction(dtype):
    x = nd.empty((64, 4096), dtype)
    return [reduce(x, 0) for reduce in (nd.sum, nd.prod, nd.max, nd.min, nd.any, nd.argmax, nd.var)]


def every_walk():
    x, odd, half = (
        nd.empty((64, 4096), "float32"),
        nd.empty(1001, "float32"),
        nd.empty((70, 70), "bfloat16"),
    )
    return [
        *(
            workloads.softmax(nd, each)
            for each in (x, x[:, :9], x.T[:, :8], nd.empty((1, 10**5)), nd.empty((200, 10**5)))
        ),
        *(
            odd * nd.arange(1001),
            odd.argmin(),
            workloads.stencil(nd, x),
            x[:, :64] + x[:, 64:128].T,
        ),
        *(
            half + nd.roll(half, 1, 0).T,
            (half * half.T).argmax(),
            nd.empty(8, "float8_e4m3fn").astype("float16"),
        ),
        nd.empty(1 << 32, "uint8").reshape(4, -1)[:, 1:].max(1),
    ]


def every_indirection():
    index, results = nd.empty(8, "int32"), []
    for dtype in ("bool", "bfloat16", "int32", "uint64", "complex128"):
        x = nd.empty(8, dtype)
        x[index] = 1
        if x.dtype.kind in "iu":
            for ufunc in (nd.add, nd.maximum, nd.minimum):
                ufunc.at(x, index, x)
        results += x, x[index], x.searchsorted(x)
    return results


def every_rewrite():
    results = []
    for shape, dtype in ((9, 8), "bool"), ((1000, 1000), "bfloat16"), ((300, 300), "complex128"):
        x, t = nd.empty(shape, dtype), nd.empty(shape, dtype)
        t[1:-1, 1:-1] = t[2:, 1:-1] * x.T[1:-1, 1:-1].T
        t[0], t[:, 0], t[-1] = t[1], 1, x[0]
        results += t, nd.pad(x, 1, "edge")[2:, 1:-1] * x, (x * x).real + 1
    return results


def every_loop():
    results = []
    for shape, dtype in ((9, 30), "bool"), ((2000, 16), "bfloat16"), ((2000, 99), "complex128"):
        x = nd.empty(shape, dtype)
        results += (x[:, None] * x).sum(-1).sum(1), abs(x[:, None] * x[1:]).argmax(-1).max(0)
    assert all("loop" in kernel.name for kernel in nd.explain().kernels)
    return results


def every_step():
    results = [nd.empty((40, 6, 5), dtype) for dtype in ("int8", "bfloat16", "complex128")]
    for i in range(1, 28):
        for x in results:
            x[i, 0] = x[i - 1, :5] @ x[i, 0] + x[i].argmax()
    assert nd.explain().kernels[0].name == "interpreter"
    return results


def every_sum_into_bins():
    totals = [nd.zeros(9, dtype) for dtype in ("bfloat16", "float64")]
    for each in totals:
        nd.add.at(each, nd.arange(99) % 9, nd.ones(99, each.dtype))
    return totals


FAMILIES = {
    "pcg64": lambda: [Pcg64(np.random.PCG64(0)).doubles(9)],
    "bins": every_sum_into_bins,
    **{
        f"operations on {each}": lambda each=each: every_operation(each)
        for each in (
            "bool",
            "int8",
            "uint64",
            "float16",
            "bfloat16",
            "float32",
            "float64",
            "complex64",
        )
    },
    **{
        f"reductions of {each}": lambda each=each: every_reduction(each)
        for each in ("int8", "bfloat16", "complex128")
    },
    "walks": every_walk,
    "indirection": every_indirection,
    "rewrites": every_rewrite,
    "loops": every_loop,
    "interpreter": every_step,
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_real_nvrtc_compiles_every_family(family, architecture, backend, real_nvrtc):
    results = FAMILIES[family]()
    plan, *_ = backend.tape.preview()
    backend.tape.pending.clear()
    sources = {each.source.text for stage in plan.stages for each in stage.executable.kernels}
    assert results and sources
    for source in sources:
        cubin = _jit.compile_cubin(source, architecture, _jit.OPTIONS, _jit.kernel_headers())
        assert cubin.startswith(b"\x7fELF")


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("dtype", "architecture"), [("bfloat16", "sm_80"), ("complex128", "sm_90a")]
)
def test_the_real_nvrtc_compiles_the_opaque_operations(dtype, architecture, monkeypatch):
    sources, x = set(), nd.zeros((2, 9000), dtype)

    def note(template, launcher, parameters, grid, words, shared_bytes=0):
        sources.add(template.source(parameters, len(words))[1])
        return lambda done: done.append(None)

    monkeypatch.setattr(templates.Template, "bound", note)
    nd.eval(x.cumsum(1), x.cumsum(0), nd.sort(x.real), x[x == 0])
    nd.eval(x.real[:, :9].argsort(), x.real[:, :999].argsort())
    nd.eval(Mt19937(np.random.MT19937(0)).words(9))
    nd.add.at(rows := x.real.copy(), [0, 0], 1.0)
    nd.eval(rows, kth_smallest(x.real, nd.asarray([[1]])), nd.bincount(nd.arange(3)))
    monkeypatch.setitem(_bindings.loaded, "nvrtc", importlib.import_module("cuda.bindings.nvrtc"))
    assert len(sources) >= 10
    for source in sources:
        cubin = _jit.compile_cubin(source, architecture, _jit.OPTIONS, _jit.kernel_headers())
        assert cubin.startswith(b"\x7fELF")


@pytest.mark.exhaustive
def test_long_programs_are_unrolled_less(backend, real_nvrtc):
    x, small = nd.empty((100, 4099), "float32"), nd.empty((64, 4096), "int8")
    for _ in range(40):
        x = nd.sin(x) * 1.1
    results = (
        x / x.sum(1, keepdims=True),
        small.argmax(0),
        small.var(0),
        small.sum(0),
        small.prod(0),
    )
    sources = [kernel.source for kernel in nd.explain(*results).kernels]
    backend.tape.pending.clear()
    cubins = [
        _jit.compile_cubin(each, "sm_90a", _jit.OPTIONS, _jit.kernel_headers()) for each in sources
    ]
    assert len(cubins) == 2 and max(map(len, cubins)) < 250_000  # the size stands for the time


@pytest.mark.parametrize(
    ("dtype", "width"), [("uint8", 16), ("float16", 8), ("float32", 4), ("float64", 2)]
)
def test_aligned_operands_move_16_bytes_at_a_time(dtype, width):
    x = nd.empty(1001, dtype)
    for result, expected in ((x + x, width), ((x * x).max(), width), (x[1:] + x[1:], 1)):
        assert f"Side<int32, 1, {expected}, " in nd.explain(result).kernels[-1].source
