"""NVIDIA's libraries are taken from the CUDA that the bindings are for."""

import types

import pytest

import ndarray as nd
from ndarray.cuda import _bindings, _jit

FILES = {
    12: ["cuda_nvrtc/lib/libnvrtc-builtins.so.12.8", "cuda_nvrtc/lib/libnvrtc.so.12", "cublas/lib/libcublasLt.so.12", "cublas/lib/libcublas.so.12", "cusparse/lib/libcusparse.so.12"],
    13: ["cu13/lib/libnvrtc-builtins.so.13.0", "cu13/lib/libnvrtc.so.13", "cu13/lib/libcublasLt.so.13", "cu13/lib/libcublas.so.13", "cu13/lib/libcusparse.so.12"],
}  # fmt: skip


@pytest.mark.parametrize("major", FILES)
def test_with_both_installed_the_bindings_choose(major, tmp_path, monkeypatch):
    others = "cu13/lib/libnvrtc.alt.so.13", "cuda_nvrtc/lib/libnvrtc-builtins.alt.so.12.8"
    for name in *FILES[12], *FILES[13], *others:
        (tmp_path / "nvidia" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "nvidia" / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_bindings, "cuda_major", lambda: major)
    names = "nvrtc", "cublasLt", "cublas", "cusparse"
    found = [path for name in names for path in _bindings._in_wheel(name)]
    assert found == [tmp_path / "nvidia" / name for name in FILES[major]]


@pytest.fixture
def load_nvrtc(monkeypatch):
    """Loads a stand-in that has the given version, under the bindings for CUDA 12."""

    def load(*version):
        module = types.SimpleNamespace(nvrtcVersion=lambda: (0, *version))
        with monkeypatch.context() as patch:
            patch.setattr(_bindings, "loaded", {})
            patch.setattr(_bindings, "cuda_major", lambda: 12)
            patch.setattr(_bindings, "locate", str)
            patch.setattr(_bindings.importlib, "import_module", lambda name: module)
            assert _bindings.load("nvrtc") is module

    return load


def test_an_old_toolkit_is_refused_with_the_cure(load_nvrtc):
    with pytest.raises(nd.errors.CudaError, match=r"(?s)\[cu12\].*12\.6 was found, and 12\.8 is"):
        load_nvrtc(12, 6)


def test_a_library_of_the_other_cuda_is_reported(load_nvrtc, caplog):
    load_nvrtc(12, 9)
    assert not caplog.text
    load_nvrtc(13, 0)
    assert "nvrtc 13.0 is in use beside bindings for CUDA 12" in caplog.text


def test_the_real_nvrtc_is_of_the_bindings_cuda(real_nvrtc):
    assert _jit.nvrtc_version()[0] == _bindings.cuda_major()


def test_the_real_nvrtc_gives_a_future_card_ptx_that_cannot_be_contracted(real_nvrtc):
    architecture = _jit.compilable.__wrapped__("sm_190a")
    x = nd.empty(8, "float32")
    (kernel,) = nd.explain(x * x + x).kernels
    ptx = _jit.compile_cubin(kernel.source, architecture, _jit.OPTIONS, _jit.kernel_headers())
    assert architecture.startswith("compute_1") and b"mul.rn.f32" in ptx and b"fma" not in ptx
    assert _jit.compilable.__wrapped__("sm_120a") == "sm_120a"
