"""The JIT and its caches."""

import ctypes
import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import _jit
from ndarray.cuda._loading import module_for
from tests.checks import ROOT, counted, python_command, run_python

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


def test_a_compile_error_carries_the_log(real_nvrtc):
    with pytest.raises(nd.errors.CompileError, match=r"(?s)sm_80.*missing_name") as raised:
        _jit.cubin_for("__global__ void f() { missing_name(); }", "sm_80")
    assert "kernel.cu(1)" in raised.value.log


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
