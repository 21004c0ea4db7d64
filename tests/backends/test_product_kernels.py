"""The real NVRTC accepts the kernels for products, correlations and Fourier transforms."""

import importlib

import pytest

from ndarray._backends.cuda.matmul.products import TILED
from ndarray._backends.cuda.ops.convolution import SLIDING_SUMS
from ndarray._backends.cuda.ops.fourier import HERMITIAN
from ndarray.cuda import _bindings, _jit

KERNELS = [
    TILED.source(("bool", 3), 15),
    TILED.source(("int8", 4), 19),
    TILED.source(("uint64", 5), 23),
    *(SLIDING_SUMS.source((dtype,), 7) for dtype in ("bool", "float32", "complex128")),
    HERMITIAN.source(("complex64",), 6),
]


@pytest.mark.exhaustive
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90a"])
def test_the_real_nvrtc_compiles_them(architecture, monkeypatch):
    monkeypatch.setitem(_bindings.loaded, "nvrtc", importlib.import_module("cuda.bindings.nvrtc"))
    for _, source in KERNELS:
        cubin = _jit.compile_cubin(source, architecture, _jit.OPTIONS, _jit.kernel_headers())
        assert cubin.startswith(b"\x7fELF")
