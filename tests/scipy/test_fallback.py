"""What has no device version goes to SciPy, with a warning; and what each module lists."""

import importlib
import inspect
import pickle

import numpy as np
import pytest
import scipy

import ndarray as nd
from tests.checks import counted, run_python
from tests.scipy.comparing import assert_close, noise

MODULES = (
    "fft interpolate linalg ndimage signal sparse sparse.linalg spatial.distance special".split()
)
INPUTS = {"a": noise((6, 6)), "x": np.arange(6.0), "z": noise(4, "complex128")}


@pytest.mark.parametrize(
    ("expression", "label"),
    [
        ("ndimage.generic_filter(a, np.ptp, 3)", "scipy.ndimage.generic_filter has"),
        ("ndimage.zoom(a, 2, order=5)", "zoom with order=5"),
        ("ndimage.shift(a, 1, a, order=4)", "shift with order=4"),
        ("signal.filtfilt([1, 1], [1, 0.5], a, method='gust')", "method='gust'"),
        ("signal.lfilter([1], [1] + [0.01] * 40, x)", "order above 32"),
        ("spatial.distance.cdist(a, a, lambda u, v: u @ v)", "cdist with the metric"),
        ("spatial.distance.pdist(a, 'cosine', w=x)", "'cosine' and w"),
        ("spatial.KDTree(a).n", "KDTree"),
        ("special.jv(2, x)", "jv"),
        ("special.erf(z)", "erf with complex"),
        ("fft.hfft2(a)", "hfft2"),
        ("linalg.qr(a, pivoting=True)", "qr with pivoting"),
        ("linalg.eigvals(a, a @ a)", "eigvals with b"),
        ("linalg.sqrtm(a)", "sqrtm"),
        ("stats.norm.cdf(x)", "scipy.stats.norm.cdf"),
        ("interpolate.interp1d(x, a, 'quadratic')(x / 2)", "interp1d with kind='quadratic'"),
        ("interpolate.UnivariateSpline(x, a[0]).derivative()(x)", "UnivariateSpline"),
        ("interpolate.RegularGridInterpolator([x], a)(x / 2, 'cubic')", "RegularGridInterpolator"),
        ("interpolate.CubicSpline(x, a[0]).roots()", "CubicSpline.roots"),
        (
            "(s := interpolate.PPoly(a[:, :5], x), s.extend(a[:, :1], x[5:] + 1), s(x + 0.5))[2]",
            "extend",
        ),
        ("sparse.csr_array(a).max(1).nnz, sparse.csc_matrix(a).reshape(4, 9)", "csr_array.max"),
        ("sparse.csr_array(a) <= 1", "__le__"),
        ("(m := sparse.csc_array(a), m.setdiag(x + 1), m.__setitem__((0, 1), 7))[0]", "setdiag"),
        ("sparse.diags(x, format='lil').nnz", "asformat"),
        ("sparse.csgraph.laplacian(sparse.csr_array(abs(a)))", "csgraph.laplacian"),
        (
            "sparse.linalg.lgmres(sparse.linalg.aslinearoperator(a).H.H * 1, x, maxiter=1)[1]",
            "lgmres",
        ),
        ("sparse.linalg.splu(sparse.csc_array(a)).solve(x)", "splu"),
        (
            "sparse.linalg.cg(scipy.sparse.linalg.aslinearoperator(np.eye(6)), x)",
            "operator of SciPy's",
        ),
        ("sparse.linalg.eigsh(sparse.csr_array(a + a.T), 2, sigma=0, v0=x)[0]", "a shift"),
    ],
)
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_the_answer_is_scipys_and_the_user_is_told(cpu, expression, label):
    def run(library, xp):
        modules = {name: getattr(library, name) for name in (*nd.scipy.__all__, "stats")}
        arrays = {name: xp.array(x) for name, x in INPUTS.items()}
        return eval(expression, modules | arrays | {"np": np, "scipy": scipy}), list(
            arrays.values()
        )

    with pytest.raises(nd.errors.HostError):
        run(nd.scipy, nd)
    with nd.configure(host_fallback="warn"), pytest.warns(nd.errors.HostWarning) as caught:
        found = run(nd.scipy, nd)
    assert label in str(caught[0].message) and caught[0].filename == "<string>"
    assert_close(found, run(scipy, np), 64)


def test_results_return_to_the_device_of_the_arguments():
    with nd.configure(host_fallback="allow"), counted(host_fallbacks=1):
        inverse = nd.scipy.sparse.linalg.inv(nd.sparse.csc_array(INPUTS["a"], device="cpu"))
    assert type(inverse) is nd.sparse.csc_array and inverse.device == "cpu"


def test_a_call_without_our_arrays_is_scipys_alone():
    b, _ = nd.scipy.signal.butter(2, 0.5)
    assert type(b) is type(nd.scipy.signal.windows.hann(3)) is np.ndarray
    lil = nd.scipy.sparse.lil_matrix

    class Derived(lil):
        pass

    assert isinstance(Derived((2, 2)), lil) and issubclass(Derived, lil)
    assert pickle.loads(pickle.dumps(lil)) is scipy.sparse.lil_matrix
    with pytest.raises(AttributeError, match="has no attribute 'nothing'"):
        _ = nd.scipy.ndimage.nothing


@pytest.mark.parametrize("module", MODULES)
def test_listed_names_are_scipys_and_take_its_arguments(module):
    ours, theirs = (
        importlib.import_module(f"{root}.{module}") for root in ("ndarray.scipy", "scipy")
    )
    for name in ours.__all__:
        function, original = vars(ours)[name], getattr(theirs, name)
        assert function.__doc__ and "._" not in function.__module__
        assert pickle.loads(pickle.dumps(function)) is function
        if inspect.isfunction(function):
            wanted, found = (list(inspect.signature(f).parameters) for f in (original, function))
            if name == "eigvals" and "overwrite_b" not in wanted:  # SciPy 1.18 added it
                wanted.insert(3, "overwrite_b")
            assert found == wanted, name


def test_the_older_modules_name_the_same_objects():
    for module in "sparse", "special":
        for name in getattr(nd, module).__all__:
            assert getattr(getattr(nd.scipy, module), name) is getattr(getattr(nd, module), name)


def test_no_import_of_ours_imports_scipy():
    imports = ", ".join(f"ndarray.scipy.{module}" for module in MODULES)
    run_python(f"import sys, {imports}; assert 'scipy' not in sys.modules", simulated=False)


def test_subclasses_of_dict_and_tuple_stay_what_they_are(device):
    x, expected = nd.arange(4.0), np.diag([1.0, 2.0])
    with nd.configure(host_fallback="allow"):
        keys = nd.sparse.csr_array(expected).todok()
        solution = nd.scipy.sparse.linalg.spsolve(keys, x[1:3], permc_spec="NATURAL")
        fit = nd.scipy.optimize.lsq_linear(nd.asarray(expected), x[1:3])
        line = nd.scipy.stats.linregress(x, 2 * x + 1)
    np.testing.assert_array_equal(keys.toarray(), expected)
    assert solution.tolist() == [1, 1]
    assert [*fit.x, line.slope, line.intercept] == pytest.approx([1, 1, 2, 1])
