"""Sharing memory with PyTorch, CuPy, JAX and Numba on a real GPU."""

import gc
import importlib

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import Stream, memory
from tests.checks import DTYPES, assert_same, counted, pattern, run_python
from tests.cuda.kernels import delay

pytestmark = pytest.mark.gpu
EXTENDED = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
VIEWS = [lambda x: x, lambda x: x.T, lambda x: x[1:, ::2], lambda x: x[1, 2, ...], lambda x: x[:0]]


def address(x):
    return x._storage.buffer.pointer + x._offset


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["torch", "cupy", "jax.numpy"])
def test_every_dtype_and_view_goes_both_ways_without_a_copy(name):
    library = pytest.importorskip(name)
    if name == "jax.numpy":
        importlib.import_module("jax").config.update("jax_enable_x64", True)
    for dtype in DTYPES + EXTENDED * (name != "cupy"):
        whole = nd.asarray(pattern((4, 6), "uint8"), dtype)
        for view in VIEWS[:2] if name == "jax.numpy" else VIEWS:  # JAX takes no gaps or offsets
            x = view(whole)
            theirs = library.from_dlpack(x)
            assert str(theirs.dtype).endswith(dtype) and tuple(theirs.shape) == x.shape
            for back in (nd.from_dlpack(theirs), nd.asarray(theirs)):
                assert back.dtype == x.dtype and back.tobytes() == x.tobytes()
                assert not x.size or address(back) == address(x), (dtype, x.strides)


def test_a_host_tensor_that_numpy_cannot_take():
    x = nd.asarray(pytest.importorskip("torch").ones(2).bfloat16())
    assert (x.tolist(), x.dtype, x.device) == ([1, 1], nd.bfloat16, "cuda:0")


def test_copies_and_other_devices():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    x, tensor = nd.arange(4.0), torch.arange(4.0, device="cuda")
    assert torch.from_dlpack(x[::-1]).tolist() == cupy.from_dlpack(x[::-1]).tolist() == [3, 2, 1, 0]
    cupy.from_dlpack(x, copy=True)[...] = 9
    nd.from_dlpack(tensor, copy=True)[...] = 9
    assert np.from_dlpack(x, device="cpu").tolist() == tensor.tolist() == [0, 1, 2, 3]
    assert nd.from_dlpack(tensor, device="cpu").device == "cpu"
    assert nd.from_dlpack(tensor.cpu(), device="cuda").tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("number", [None, 1, 2, "side"])
def test_an_export_is_ordered_on_each_kind_of_stream(number):
    cupy = pytest.importorskip("cupy")
    streams = {2: cupy.cuda.Stream.ptds, "side": cupy.cuda.Stream(non_blocking=True)}
    theirs, x = streams.get(number, cupy.cuda.Stream.null), nd.asarray(np.zeros(4))
    for step, ours in enumerate([Stream(0), Stream(0), Stream()], 1):
        with ours:
            delay()
            x += 1
        with theirs:
            assert cupy.from_dlpack(x).tolist() == [step] * 4


def test_memory_is_not_reused_while_the_consumers_stream_reads_it():
    torch = pytest.importorskip("torch")
    side = torch.cuda.Stream()
    for _ in range(2):
        with torch.cuda.stream(side):
            tensor = torch.from_dlpack(nd.full(1000, 3.0))
            delay(side)
            doubled = tensor * 2
            del tensor
            nd.eval([nd.full(1000, 7.0) for _ in range(4)])
            assert doubled.tolist() == [6] * 1000


def test_memory_stays_level_over_many_round_trips():
    torch = pytest.importorskip("torch")
    nd.synchronize(), gc.collect()
    levels = memory.stats().in_use, torch.cuda.memory_allocated()
    for _ in range(50_000):
        nd.from_dlpack(torch.from_dlpack(nd.from_dlpack(torch.empty(8, device="cuda"))))
        torch.from_dlpack(nd.from_dlpack(torch.from_dlpack(nd.empty(8))))
    nd.synchronize()
    assert (memory.stats().in_use, torch.cuda.memory_allocated()) == levels


def test_numba_both_ways(monkeypatch):
    # numba-cuda 0.30 uses this name, which NumPy 2.5 has dropped.
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def double(x):
        x[cuda.threadIdx.x] *= 2

    x, theirs = nd.arange(8.0) + 1, cuda.to_device(np.arange(4.0))
    double[1, 4](x[::2])
    assert x.tolist() == [2, 2, 6, 4, 10, 6, 14, 8]
    holder = type("Holder", (), {"__cuda_array_interface__": theirs.__cuda_array_interface__})()
    for shared in (theirs, holder):
        nd.asarray(shared)[...] += 1
    assert theirs.copy_to_host().tolist() == [2, 3, 4, 5]


def test_numpy_code_on_tensors_fuses():
    torch = pytest.importorskip("torch")
    host = pattern((6, 40))
    tensor = torch.tensor(host, device="cuda")

    @nd.fuse()
    def centre(x):
        x = nd.asarray(x)
        x[...] = abs(x - x.max(1, keepdims=True)) * 2

    with counted(launches=1):
        centre(tensor)
    assert_same(nd.asarray(tensor), abs(host - host.max(1, keepdims=True)) * 2)


def test_the_autograd_example_agrees_with_pytorch():
    pytest.importorskip("torch")
    code = "import runpy; runpy.run_path('docs/examples/autograd.py', run_name='__main__')"
    assert "agree with PyTorch" in run_python(code).stdout
