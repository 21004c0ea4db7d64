"""Other libraries are adapted whichever is imported first, and are never imported for it."""

import importlib
import sys

import pytest

from ndarray._interop import adapters
from tests.checks import run_python

LIBRARIES = "dask distributed einops matplotlib opt_einsum pandas scipy sklearn xarray".split()


def test_a_library_imported_after_ndarray():
    run_python(
        f"""
        import sys, ndarray as nd
        assert sys.modules.keys().isdisjoint({LIBRARIES})
        import einops, dask.array as da
        assert einops.rearrange(nd.ones((1, 2)), "a b -> b a").shape == (2, 1)
        assert isinstance(nd.ones(2) + da.ones(2), da.Array)
        assert type(einops.__loader__).__name__ == "SourceFileLoader"
        """,
        simulated=False,
        NDARRAY_DEVICE="cpu",
        PYTHONWARNINGS="error::RuntimeWarning",
    )


def test_a_library_imported_before_ndarray():
    run_python(
        """
        import einops, dask.sizeof, ndarray as nd
        assert einops.rearrange(nd.ones((1, 2)), "a b -> b a").shape == (2, 1)
        assert dask.sizeof.sizeof(nd.ones(1000)) == 8000
        """,
        simulated=False,
        NDARRAY_DEVICE="cpu",
    )


def test_a_failed_adapter_warns_and_the_library_still_imports(tmp_path, monkeypatch):
    (tmp_path / "changed_library.py").write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    adapters.when_imported("changed_library", lambda: sys.modules["changed_library"].gone)
    with pytest.warns(RuntimeWarning, match="could not adapt changed_library"):
        assert importlib.import_module("changed_library").value == 1
    del sys.modules["changed_library"]


@pytest.mark.parametrize(
    ("version", "patches", "outcome"),
    [("3.0", "on", "patched"), ("3.0", "off", "plain"), ("9.0", "on", "plain warned")],
)
def test_private_names_are_patched_only_in_known_versions(version, patches, outcome):
    result = run_python(
        f"""
        import pandas
        pandas.__version__, plain = {version!r}, pandas.core.common.apply_if_callable
        import ndarray
        print("plain" if pandas.core.common.apply_if_callable is plain else "patched")
        """,
        simulated=False,
        NDARRAY_PATCHES=patches,
    )
    assert result.stdout.split() + ["warned"] * ("version 9.0" in result.stderr) == outcome.split()
