"""Users' kernels: compiling, saving, loading and launching."""

import ctypes
import dataclasses
import pickle
import uuid

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import _bindings, _disk_cache, _jit
from tests.checks import assert_same, counted, pattern, run_python
from tests.cuda.kernels import SCALE, kernel

FILL = """
#include "value.h"
template <class T>
__global__ void fill(T* out) { out[threadIdx.x] = T(VALUE + OFFSET); }
"""
ECHO = """
struct Pair { int a; float b; };
extern "C" __global__ void echo(double* out, signed char a, unsigned b, long long c, float d,
                                double e, bool f, Pair g, const int* h) {
  const double values[] = {double(a), double(b), double(c), d, e, double(f), double(g.a), g.b, double(!h)};
  for (int i = 0; i < 9; ++i) out[i] = values[i];
}
"""
REVERSE = """
extern "C" __global__ void reverse(int* x, int n) {
  extern __shared__ int held[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) held[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = held[n - 1 - i];
}
"""
PLACES = """
extern "C" __global__ void places(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * 24 + thread] = block * 24 + thread;
}
"""
# Version 1, in protocol 2: PTX for compute_80. Never write it anew.
STORED = b'\x80\x02cndarray.cuda\nCompiledKernel\nq\x00)\x81q\x01}q\x02(X\x06\x00\x00\x00binaryq\x03c_codecs\nencode\nq\x04X\t\x01\x00\x00\n.version 9.0\n.target sm_80\n.address_size 64\n\n\t\n.visible .entry one(\n\t.param .u64 one_param_0\n)\n{\n\t.reg .b32 \t%r<2>;\n\t.reg .b64 \t%rd<3>;\n\n\n\tld.param.u64 \t%rd1, [one_param_0];\n\tcvta.to.global.u64 \t%rd2, %rd1;\n\tmov.u32 \t%r1, 1;\n\tst.global.u32 \t[%rd2], %r1;\n\tret;\n\n}\n\nq\x05X\x06\x00\x00\x00latin1q\x06\x86q\x07Rq\x08X\x04\x00\x00\x00nameq\tX\x03\x00\x00\x00oneq\nX\x06\x00\x00\x00sourceq\x0bX2\x00\x00\x00extern "C" __global__ void one(int* x) { *x = 1; }q\x0cX\x07\x00\x00\x00optionsq\rX\x03\x00\x00\x00-DAq\x0e\x85q\x0fX\x06\x00\x00\x00targetq\x10X\n\x00\x00\x00compute_80q\x11X\x0b\x00\x00\x00compiled_atq\x12X \x00\x00\x002026-12-25T16:07:56.854236+00:00q\x13X\x03\x00\x00\x00logq\x14X\x00\x00\x00\x00q\x15X\x07\x00\x00\x00entriesq\x16h\nX\x03\x00\x00\x00oneq\x17\x86q\x18\x85q\x19X\x07\x00\x00\x00versionq\x1aK\x01ub.'


@pytest.fixture
def scale():
    return kernel(SCALE, "scale")


def test_compiling_needs_no_gpu():
    code = f"""
        import ndarray as nd
        for target in ((8, 0), "sm_90a", "compute_80"):
            k = nd.compile_kernel_only({SCALE!r}, "scale", compute_capability=target)
            print(k.binary[:4] == b"\\x7fELF", b".entry scale" in k.binary, k.compute_capability)
        print(nd.cuda.nvrtc_available(), nd.cuda_available())
    """
    lines = run_python(code, simulated=False, CUDA_VISIBLE_DEVICES="").stdout.splitlines()
    assert lines == ["True False (8, 0)", "True False (9, 0)", "False True (8, 0)", "True False"]


def test_a_missing_nvrtc_says_how_to_install_it(monkeypatch):
    monkeypatch.delitem(_bindings.loaded, "nvrtc")
    monkeypatch.setitem(_bindings._MODULES, "nvrtc", "no_such_bindings")
    assert not nd.cuda.nvrtc_available()
    with pytest.raises(nd.errors.CudaError, match="pip install"):
        nd.compile_kernel_only(SCALE, "scale", compute_capability=80)


def test_a_compiled_kernel_is_an_immutable_value(real_nvrtc):
    source = SCALE + "__device__ void f() { int unused; }"
    compiled = nd.compile_kernel_only(source, "scale", compute_capability="8.6", options=["-DA=1"])
    assert (compiled.name, compiled.source, compiled.options) == ("scale", source, ("-DA=1",))
    assert compiled.size == len(compiled.binary) and "unused" in compiled.log
    assert compiled.compiled_at.tzinfo
    with pytest.raises(dataclasses.FrozenInstanceError):
        compiled.name = "other"
    assert {pickle.loads(pickle.dumps(compiled))} == {compiled}


def test_the_stored_sample_opens_and_a_newer_one_is_refused():
    compiled = pickle.loads(STORED)
    assert (compiled.name, compiled.target, compiled.options) == ("one", "compute_80", ("-DA",))
    assert b".entry one" in compiled.binary and compiled.compatible_with((12, 0))
    with pytest.raises(ValueError, match="version 2 of the format"):
        pickle.loads(STORED.replace(b"K\x01", b"K\x02"))


@pytest.mark.gpu
def test_the_stored_sample_runs():
    pickle.loads(STORED).load()["one"].launch(1, 1, (out := nd.zeros(1, "int32"),))
    assert out.tolist() == [1]


@pytest.mark.parametrize(
    ("target", "cards"),
    [
        ("sm_80", [80, 86]),
        ("sm_86", [86]),
        ("sm_90a", [90]),
        ("sm_100", [100, 103]),
        ("sm_100a", [100]),
        ("sm_100f", [100, 103]),
        ("compute_86", [86, 90, 100, 103, 120]),
        ("compute_90a", [90]),
        ("compute_100f", [100, 103]),
    ],
)
def test_compatibility(target, cards):
    compiled = dataclasses.replace(pickle.loads(STORED), target=target)
    assert [cc for cc in (75, 80, 86, 90, 100, 103, 120) if compiled.compatible_with(cc)] == cards


def test_the_wrong_card_is_a_clear_error():
    compiled = nd.compile_kernel_only(SCALE, "scale", compute_capability=(7, 5))
    with pytest.raises(nd.errors.DeviceError, match="sm_75 cannot run on cuda:0"):
        compiled.load()
    with pytest.raises(nd.errors.DeviceError, match="not compiled for cuda:0"):
        nd.cuda.Module(compiled.binary)


@pytest.mark.parametrize("is_virtual", [False, True])
def test_modules_load_from_bytes(is_virtual):
    target = "compute_80" if is_virtual else nd.cuda.properties().architecture
    binary = nd.compile_kernel_only(SCALE, "scale", compute_capability=target).binary
    module, x = nd.cuda.Module(binary), nd.arange(5, dtype="float32")
    module["scale"].launch(1, 8, (x, x, 3.0, 4))
    assert x.tolist() == [0, 3, 6, 9, 4] and module.handle and module["scale"].handle
    with pytest.raises(KeyError, match='extern "C"'):
        module["other"]
    with pytest.raises((ValueError, nd.errors.CudaError), match=r"cut short|cuModuleLoadData"):
        nd.cuda.Module(binary[:300] + b"?")


def test_templates_headers_and_options():
    options = {"headers": {"value.h": "#define VALUE 2.5"}, "options": ["-DOFFSET=1"]}
    fill = nd.compile_kernel(FILL, "fill<float>", entries=["fill<int>"], **options)
    floats, ints = nd.zeros(2, "float32"), nd.zeros(2, "int32")
    fill.launch(1, 2, (floats,))
    fill.module["fill<int>"].launch(1, 2, (ints,))
    assert (floats.tolist(), ints.tolist()) == ([3.5, 3.5], [3, 3])


@pytest.mark.gpu
def test_the_toolkits_headers_are_found():
    source = '#include <cuda_fp16.h>\nextern "C" __global__ void f(half* x) { *x = *x + *x; }'
    nd.compile_kernel(source, "f").launch(1, 1, (x := nd.ones(1, "float16"),))
    assert x.tolist() == [2]


def test_mistakes_in_compiling(real_nvrtc):
    with pytest.raises(nd.errors.CompileError, match='"oops" is undefined') as caught:
        nd.compile_kernel_only("__global__ void f() { oops; }", "f", compute_capability=80)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.library, error.call, error.code) == ("nvrtc", "nvrtcCompileProgram", 6)
    for name, options, kind, text in [
        ("other", {}, nd.errors.CompileError, "other"),
        ("scale", {"options": ["--nonsense"]}, nd.errors.CompileError, "nonsense"),
        ("scale", {"options": "-DA"}, TypeError, "sequence of strings"),
        ("scale", {"options": ["-arch=sm_90"]}, ValueError, "compute_capability"),
        ("scale", {"compute_capability": "hopper"}, ValueError, "sm_90a"),
    ]:
        with pytest.raises(kind, match=text):
            nd.compile_kernel_only(SCALE, name, **{"compute_capability": 80} | options)


def test_each_kind_of_argument():
    pair, out = np.array((7, 0.25), "i4, f4")[()], nd.empty(9)
    arguments = out, -3, 2**32 - 1, np.int64(-(2**40)), 0.5, ctypes.c_double(0.1), True, pair, None
    kernel(ECHO, "echo").launch(1, 1, arguments)
    assert out.tolist() == [-3, 2**32 - 1, -(2**40), 0.5, 0.1, 1, 7, 0.25, 1]


def test_grids_and_blocks_have_three_axes():
    kernel(PLACES, "places").launch((2, 3, 2), (4, 2, 3), [out := nd.empty(288, "int32")])
    assert_same(out, np.arange(288, dtype="int32"))


@pytest.mark.parametrize("length", [100, 20_000])
def test_dynamic_shared_memory(length):
    x = nd.arange(length, dtype="int32")
    kernel(REVERSE, "reverse").launch(1, 64, (x, length), shared_bytes=x.nbytes)
    assert_same(x, np.arange(length, dtype="int32")[::-1])


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        ("1, 1, (x, x, 2.0)", TypeError, "4 arguments, not 3"),
        ("1, 1, x", TypeError, "not NDArray"),
        (
            "1, 1, (x, x, np.float64(2), 4)",
            TypeError,
            "parameter 2 of scale has 4 bytes, and this float64 8",
        ),
        ("1, 1, (x, x, x, 4)", TypeError, "no pointer"),
        ("1, 1, (x, np.ones(4), 2.0, 4)", TypeError, "cannot take a ndarray"),
        ("1, 1, (x, x, 2.0, 2**32)", OverflowError, "cannot hold"),
        ("1, 1, (x, x[::2], 2.0, 2)", ValueError, "strides"),
        ("1, 1, (x, x[::-1], 2.0, 2)", ValueError, "strides"),
        ("1, 1, (x, x.to_device('cpu'), 2.0, 4)", ValueError, "on cpu"),
        ("(1, 65536), 1, (x, x, 2.0, 4)", ValueError, "along y, and must be from 1 to 65535"),
        ("0, 1, (x, x, 2.0, 4)", ValueError, "from 1 to 2147483647"),
        ("(1, 1, 1, 1), 1, (x, x, 2.0, 4)", ValueError, "one to three"),
        ("1, (1, 1, 65), (x, x, 2.0, 4)", ValueError, "from 1 to 64"),
        ("1, (64, 32), (x, x, 2.0, 4)", ValueError, "2048 threads.*at most 1024"),
        ("1, 1, (x, x, 2.0, 4), shared_bytes=2**20", ValueError, r"from 0 to \d+"),
    ],
)
def test_a_bad_launch_changes_nothing(scale, call, kind, text):
    x = nd.ones(4, "float32")
    with pytest.raises(kind, match=text):
        eval(f"scale.launch({call})", {"scale": scale, "x": x, "np": np})
    assert x.tolist() == [1] * 4


def test_a_launch_takes_its_turn_among_pending_work(scale):
    host = pattern(300)
    x, out = nd.asarray(host) + 1, nd.zeros(301, "float32")
    before = out * 2
    scale.launch(3, 128, (out[1:], x, 2.0, 300))
    x[...] = 0
    assert_same([out[1:] + 1, before], [2 * host + 3, np.zeros(301, "float32")])


def test_a_launch_counts_as_a_write(scale):
    x = nd.ones(4, "float32")
    _, backward = nd.nn.vjp(nd.nn.silu, x)
    scale.launch(1, 4, (x, x, 2.0, 4))
    with pytest.raises(nd.errors.StaleError):
        backward(x)


def test_the_caches_are_counted_bounded_and_cleared(tmp_path, monkeypatch):
    def build(number):
        nd.compile_kernel_only(f"{SCALE} // {mark} {number}", "scale", compute_capability=80)

    mark = uuid.uuid4()
    (tmp_path / "notes.txt").write_text("not ours")
    with nd.configure(cache_dir=tmp_path):
        with counted(compiles=1, disk_hits=1):
            build(0), build(0), nd.clear_jit_cache(), build(0)
        stats = nd.jit_cache_stats()
        assert (stats.memory_entries, stats.disk_entries) == (1, 1)
        monkeypatch.setattr(_disk_cache, "MAX_BYTES", stats.disk_bytes * 5 // 2)
        monkeypatch.setattr(_disk_cache, "CHECKED_EVERY", 1)
        monkeypatch.setattr(_jit._cubins, "capacity", stats.memory_bytes * 5 // 2)
        for number in range(1, 5):
            build(number)
        stats = nd.jit_cache_stats()
        assert 0 < stats.memory_bytes <= stats.memory_limit
        assert 0 < stats.disk_bytes <= stats.disk_limit
        nd.clear_jit_cache(disk=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert nd.arange(3).sum() == 3
