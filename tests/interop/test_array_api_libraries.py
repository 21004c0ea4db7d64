"""A quick look at the libraries that use the array API. `make ecosystem` runs their own suites."""

import array_api_compat as compat
import array_api_extra as extra
import numpy as np
import pytest

import ndarray as nd
from tests.checks import assert_same, pattern, run_python


def test_array_api_compat_knows_our_arrays(device):
    x = nd.ones((2, 3))
    assert compat.array_namespace(x, 1.0, None) is nd and compat.is_array_api_obj(x)
    assert (compat.device(x), compat.size(x)) == (device, 6)
    assert compat.to_device(x, "cpu").device == "cpu"
    assert compat.is_writeable_array(x) and not compat.is_lazy_array(x)
    assert not compat.is_numpy_array(x) and not compat.is_numpy_namespace(nd)


@pytest.mark.parametrize(
    "program",
    [
        "extra.at(a, a > 0).add(2, copy=True)", "extra.at(a)[1:, 0].set(7)", "extra.cov(a)",
        "extra.apply_where(a > 0, a, lambda x: 1 / x, fill_value=0.0)", "extra.atleast_nd(a, ndim=4)",
        "extra.create_diagonal(a, offset=1)", "extra.isclose(a, a.T)", "extra.kron(a, a)",
        "extra.nan_to_num(a)", "extra.nunique(a)", "extra.one_hot(a.argmax(0), 4)",
        "extra.pad(a, 1)", "extra.setdiff1d(a[0], a[1])", "extra.sinc(a / 8)", "extra.isin(a, a[0])",
    ],
)  # fmt: skip
def test_array_api_extra(device, program):
    host = pattern((4, 4), "float64")
    x = nd.asarray(host)
    with nd.configure(transfers="raise"):
        found = eval(program, {"extra": extra, "a": x})
    assert found.device == device
    assert_same(found, np.asarray(eval(program, {"extra": extra, "a": host})), 1e-12)


@pytest.mark.exhaustive
def test_scipy_and_scikit_learn_compute_on_the_device():
    """In a process of its own, since SciPy reads SCIPY_ARRAY_API on import."""
    code = """
        from benchmarks import estimators
        import numpy as np, ndarray as nd
        from scipy import fft, integrate, special, stats

        nd.configure(host_fallback="raise", transfers="raise")
        host = estimators.data(120, 10, "float64")
        for function in (fft.rfft, integrate.trapezoid, special.logsumexp, special.ndtr, stats.skew):
            found = function(nd.asarray(host["x"]))
            assert found.device == "cuda:0"
            np.testing.assert_allclose(found.to_numpy(), function(host["x"]), 1e-9)
        nd.configure(transfers="allow")
        for name in estimators.CONTESTS:
            print(estimators.measure(name, host, estimators.installed([]), 1))
    """
    rows = [line.split() for line in run_python(code).stdout.splitlines()]
    assert len(rows) == 5 and all(int(launches) > 0 for _, launches, _, _ in rows)
