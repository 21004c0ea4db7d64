"""What the simulator cannot show by running: the bindings' signatures, and NVRTC's verdict."""

import functools
import importlib
import inspect
import re

import numpy as np
import pytest

import ndarray as nd
from ndarray._backends.cuda.ops import linalg
from ndarray.cuda import _bindings
from ndarray.cuda._nvidia import cusolver as _cusolver
from tests.checks import assert_same, pattern
from tests.simulator import cublas, cusolver, cusolverSp


@pytest.mark.parametrize(
    ("stand_in", "name", "count"),
    [(cusolver, "cusolverDn", 56), (cublas, "cublas", 21), (cusolverSp, "cusolverSp", 5)],
)
def test_the_stand_ins_have_the_signatures_of_the_bindings(stand_in, name, count):
    real = importlib.import_module(f"nvmath.bindings.{name}")
    routines = {
        name: routine
        for name, routine in vars(stand_in).items()
        if isinstance(routine, functools.partial) or re.match(r"x|create|\w+_buffer_size", name)
    }
    assert len(routines) == count
    for name, routine in routines.items():
        declared = re.search(r"\((.*?)\)", getattr(real, name).__doc__)[1]
        assert list(inspect.signature(routine).parameters) == re.findall(
            r"(\w+)(?:,|$)", declared
        ), name


def test_the_constants_are_those_of_the_bindings():
    from nvmath import CudaDataType
    from nvmath.bindings import cublas, cusolver, cusparse

    assert (_cusolver.LOWER, _cusolver.UPPER) == (cublas.FillMode.LOWER, cublas.FillMode.UPPER)
    assert (_cusolver.AS_STORED, True) == (cublas.Operation.N, cusolver.EigMode.VECTOR)
    assert {
        "cusolver": cusolver.Status.ALLOC_FAILED,
        "cusolverSp": cusolver.Status.ALLOC_FAILED,
        "cublas": cublas.Status.ALLOC_FAILED,
        "cusparse": cusparse.Status.ALLOC_FAILED,
    } == _cusolver.ALLOCATION_FAILED
    names = [CudaDataType(_cusolver.DATA_TYPES[code]).name for code in "fdFD"]
    assert names == ["CUDA_R_32F", "CUDA_R_64F", "CUDA_C_32F", "CUDA_C_64F"]


@pytest.mark.parametrize(("status", "kind"), [(2, MemoryError), (7, nd.errors.CudaError)])
def test_a_failure_of_the_library_names_the_routine(monkeypatch, status, kind):
    from nvmath.bindings.cusolver import cuSOLVERError

    def fail(*arguments):
        raise cuSOLVERError(status)

    monkeypatch.setattr(_bindings.load("cusolver"), "dgetrf", fail)
    host = pattern((4, 4), "float64")
    a = nd.asarray(host)
    with pytest.raises(kind, match="cusolver's dgetrf failed"):
        nd.eval(nd.linalg.det(a))
    assert_same(a, host)


def test_long_batches_are_cut_into_runs(monkeypatch):
    monkeypatch.setattr(linalg, "JACOBI_BATCH", 2)
    a = pattern((5, 4, 4), "float64")
    u, s, vh = (x.to_numpy() for x in nd.linalg.svd(a))
    np.testing.assert_allclose(u * s[:, None] @ vh, a, atol=1e-12)
    w, v = (x.to_numpy() for x in nd.linalg.eigh(a + a.mT + 0j))
    np.testing.assert_allclose(v * w[:, None] @ v.mT.conj(), a + a.mT, atol=1e-12)
