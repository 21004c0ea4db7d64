"""Makes ndarray the only back end of both suites, through private names of theirs.

It is known to suit SciPy 1.17 and 1.18, and scikit-learn 1.9 and 1.10.
"""

import functools
import importlib
import os
import re
from pathlib import Path

import pytest
from scipy._lib._array_api import xp_capabilities_table
from sklearn.utils import _array_api

import ndarray as nd
from ndarray._core.host import arrays_in
from tests import simulator
from tests.suites.failures import FAILURES

if nd.config.device not in (None, "cpu") and not nd.cuda_available():
    simulator.install()
CACHE = os.environ.get("NDARRAY_CACHE_DIR", Path(__file__).parents[2] / ".kernel_cache")
nd.configure(cache_dir=CACHE)
DEVICE = str(nd.current_device())


def _for_our_arrays(ours, theirs):
    """Tests compute their references with NumPy's arrays, and a fallback passes those too."""

    @functools.wraps(theirs)
    def call(*args, **options):
        if not arrays_in((args, options)):
            return theirs(*args, **options)
        with nd.configure(host_fallback="allow"):  # for arguments such as a spline's order of 5
            return ours(*args, **options)

    if theirs in xp_capabilities_table:
        xp_capabilities_table[call] = xp_capabilities_table[theirs]
    return call


OURS = _array_api.NamespaceAndDevice("ndarray", DEVICE)
HOST = _array_api.NamespaceAndDevice("numpy", None)
BACK_ENDS = {
    "yield_namespaces": ["ndarray"],
    "yield_namespace_device_dtype_combinations": [(*OURS, "float64"), (*OURS, "float32")],
    "yield_mixed_namespace_input_permutations": [
        (OURS, HOST, "ndarray to numpy"),
        (HOST, OURS, "numpy to ndarray"),
    ],
}
for name, values in BACK_ENDS.items():
    assert hasattr(_array_api, name), f"this release of scikit-learn has no {name}"
    setattr(_array_api, name, lambda include_numpy_namespaces=True, values=values: values)

# These modules' tests reach the device versions, in place of SciPy's compiled code.
for name in "ndimage", "signal":
    ours, theirs = (
        importlib.import_module(f"{root}.{name}") for root in ("ndarray.scipy", "scipy")
    )
    for function in ours.__all__:
        setattr(
            theirs, function, _for_our_arrays(getattr(ours, function), getattr(theirs, function))
        )


def pytest_report_header():
    return f"ndarray on {DEVICE}{', simulated' * simulator.is_installed()}"


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if metafunc.module.__name__.startswith("scipy.") and "xp" in metafunc.fixturenames:
        from scipy.conftest import xp_known_backends

        xp_known_backends.add("ndarray")  # so that what is meant for NumPy alone is skipped
        mark = pytest.mark.parametrize("xp", [nd], ids=["ndarray"], indirect=True)
        metafunc.definition.add_marker(mark)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    """SciPy 1.17 takes `devices()` for a list, which the standard made a tuple in 2025."""
    if fixturedef.argname == "devices" and fixturedef.func.__module__ == "scipy.conftest":
        fixturedef.func = lambda xp: [*xp.__array_namespace_info__().devices(), None]


def is_ours(item):
    if item.nodeid.startswith("scipy/"):
        return getattr(getattr(item, "callspec", None), "params", {}).get("xp") is nd
    return re.search(
        rf"ndarray\W.*{DEVICE}|ndarray to numpy|numpy to ndarray|array_api.*\bndarray\b", item.name
    )


def pytest_collection_modifyitems(items):
    items[:] = filter(is_ours, items)
    for item in items:
        for reason, patterns in FAILURES.items():
            if any(re.search(pattern, item.nodeid) for pattern in patterns):
                item.add_marker(pytest.mark.xfail(reason=reason))


@pytest.fixture(autouse=True)
def _nothing_left_behind():
    """Each test's pending work and deferred errors stay its own."""
    yield
    nd.synchronize()
