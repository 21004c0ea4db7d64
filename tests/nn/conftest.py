"""The ways in which attention is computed, for the tests that must hold for each."""

import pytest

import ndarray as nd
from ndarray._backends.cpu.ops import attention as on_cpu
from ndarray._backends.cuda.attention import passes as on_cuda
from tests.nn.attention_formula import pretend


@pytest.fixture
def without_redoing(monkeypatch, backend):
    """The general kernel would put right any fault on tensor cores that leaves a NaN."""
    monkeypatch.setattr(on_cuda, "MAY_REDO", False)
    backend._recordings.forget()  # they keep the kernels that another test's patches chose
    yield
    backend._recordings.forget()


@pytest.fixture
def redoing(monkeypatch, without_redoing):
    monkeypatch.setattr(on_cuda, "MAY_REDO", True)


@pytest.fixture(params=["cpu", "general", "tensor", "hopper"])
def dtype(request, monkeypatch, backend):
    """Sets up one of the ways to compute, and gives a dtype that takes it."""
    monkeypatch.setattr(on_cpu, "STRIP_SCORES", 5000)
    is_hopper = backend.context.target.compute_capability == (9, 0)
    if request.param == "hopper" and not is_hopper:
        pytest.skip("needs compute capability 9.0")
    if request.param == "tensor" and is_hopper:
        pretend(monkeypatch, compute_capability=(8, 0), max_shared_memory=163 << 10)
    with nd.Device("cpu" if request.param == "cpu" else "cuda:0"):
        yield "float32" if request.param in ("cpu", "general") else "bfloat16"
