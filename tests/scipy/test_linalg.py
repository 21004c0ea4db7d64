"""Linear algebra against SciPy's."""

import functools
import math

import numpy as np
import pytest
import scipy.linalg

import ndarray as nd
from ndarray.scipy import linalg
from ndarray.scipy.linalg import _banded
from tests.scipy import comparing
from tests.scipy.comparing import cases, errors, noise

agree = functools.partial(comparing.agree, "linalg")
A, Z = noise((5, 5)) + 3 * np.eye(5), noise((5, 5), "complex128") + 4 * np.eye(5)
INPUTS = {
    "a": A,
    "z": Z,
    "f": A.astype("float32"),
    "p": A @ A.T + np.eye(5),
    "h": Z @ Z.conj().T + np.eye(5),
    "s": noise((3, 5, 5)) + 4 * np.eye(5),
    "b": noise((5, 2), seed=1),
    "v": noise(5, seed=2),
}


@cases("""
    * solve_triangular(a, b), solve_triangular(s, b, 1, True), lu_solve(lu_factor(a[::-1]), v)
    solve_triangular(z, v, "C"), solve_triangular(a.T, s, lower=True, unit_diagonal=True), solve_triangular(s, v)
    cholesky(p), cholesky(h, True), xp.triu(cho_factor(p)[0]), cho_factor(p)[1], cho_solve(cho_factor(h), b), cho_solve(cho_factor(p, True), v)
    lu_factor(f[::-1]), tuple(lu_factor(s[:, ::-1])), lu_solve(lu_factor(z[::-1]), b, 2), lu_solve(lu_factor(s), s, 1)
    solve(a, v), solve(f, f, transposed=True), solve(xp.triu(h), b, assume_a="pos"), solve(s, b)
    solve(np.int8([[2, 1], [1, 3]]), np.int8([1, 1]))
    solve(z, b, True, assume_a="sym"), solve(xp.triu(h), v, assume_a="her"), solve(a, b, assume_a="lower triangular")
    inv(z), inv([[1, 2], [3, 4]]), det(s), det(f.astype(float)), det(f).dtype, qr(b), qr(b, mode="economic"), qr(b, mode="r")
    xp.sort(eigvals(a)), xp.sort(abs(eig(p)[1]), None), eig(a)[1].dtype, svdvals(z), [abs(x) for x in svd(b, False)]
    eigvalsh(a, lower=False), eigvalsh(h, p, subset_by_index=(1, 2)), [abs(x) for x in eigh(xp.triu(h), p, lower=False)]
    lstsq(b, v), lstsq(b, a), lstsq(b.T, v[:2]), pinv(b), pinv(a, atol=2.5, return_rank=True)
    norm(v * 1e200), norm(v * 0), norm(a, 1), norm(s, axis=1, keepdims=True)
    expm(a)
    expm(z * 0.01), expm(f), expm([[1, 10**8], [0, -1]]), expm(a * np.nan)
    solve_banded((1, 1), a[[1, 0, 2]], v), solve_banded((0, 0), f[:1], f), solve_banded((2, 2), z, b)
""")
def test_results(device, expression):
    agree(expression, 256, **INPUTS)


def test_each_exponential_of_a_stack_is_scaled_for_itself(cpu):
    """SciPy's own is off by 4,000 units on the second, so the reference is a long series."""
    stack = INPUTS["s"] * np.reshape([0, 1, -9], (3, 1, 1))
    for found, a in zip(linalg.expm(stack).to_numpy(), stack.astype(np.longdouble), strict=True):
        series = sum(np.linalg.matrix_power(a / 128, k) / math.factorial(k) for k in range(20))
        exact = np.linalg.matrix_power(series, 128)
        assert abs(found - exact).max() < 1e-13 * abs(exact).max()


def banded_residual(below, above, n, dtype, columns):
    """The backward error, on a matrix that needs pivoting and whose rows differ in scale."""
    band, b = noise((below + above + 1, n), dtype), noise((n, *columns), dtype, 1)
    band[0 if above else -1] *= 0.1
    band[above] = np.where(np.arange(n) % 7 == 3, 0, 6) if below and above else 6
    offsets = np.arange(above, -below - 1, -1)
    scales = 10.0 ** (np.arange(n) % 5 * 4)
    band *= np.array([np.roll(scales, k) for k in offsets])
    x = linalg.solve_banded((below, above), band, (b.T * scales).T.astype(dtype)).to_numpy()
    assert (x.shape, x.dtype) == (b.shape, b.dtype)
    matrix = scipy.sparse.dia_array((band, offsets), (n, n)).tocsr()
    return abs(((matrix @ x).T / scales).T - b).max() / abs(x).max() / np.finfo(dtype).eps


@pytest.mark.parametrize(("below", "above"), [(1, 1), (0, 2), (3, 0), (2, 3), (0, 0)])
def test_long_bands(cpu, below, above):
    for n, dtype, columns in (257, "f8", ()), (1000, "c16", (2,)), (515, "f4", (9,)):
        assert banded_residual(below, above, n, dtype, columns) < 100


@pytest.mark.exhaustive
def test_a_long_band_on_the_gpu(monkeypatch):
    monkeypatch.setattr(_banded, "MAX_DENSE", 0)
    assert banded_residual(1, 1, 21, "f8", ()) < 100


def test_scipy_judges_a_long_band_that_is_singular(cpu):
    band = np.ones((3, 1000)) * [[-1], [2], [-1]]
    band[1, [0, -1]] = 1
    with nd.configure(host_fallback="allow"), pytest.raises(linalg.LinAlgError, match="singular"):
        linalg.solve_banded((1, 1), band, nd.ones(1000))


def test_a_singular_lu_warns(device):
    with pytest.warns(scipy.linalg.LinAlgWarning, match="number 2"):
        linalg.lu_factor(nd.ones((2, 2)))


@pytest.mark.parametrize("pivot", [-1, 5, 2**32])
def test_pivots_out_of_range_are_refused(pivot):
    with pytest.raises(ValueError, match="pivot"):
        linalg.lu_solve((A, [pivot, 1, 2, 3, 4]), INPUTS["v"]).to_numpy()


@errors("""
    solve_triangular(a * 0, v); solve_triangular(b, v); solve_triangular(a, b.T); solve(a * np.nan, v)
    solve(a, v + np.inf); solve(a * 0, v); solve(-p, v, assume_a="pos"); cholesky(-p); cho_factor(b)
    cho_solve((p, True), v[1:]); lu_solve(lu_factor(a), v[1:]); lu_solve(lu_factor(a), v * np.nan)
    eigh(p, -p); eigh(p, subset_by_index=(2, 5)); eigh(p, p[1:, 1:]); pinv(a, rtol=-1); expm(b)
    norm(v * np.nan); solve_banded((1, 1), a, v); solve_banded((2, 2), a * 0, v); inv(b)
""")
def test_errors(cpu, expression):
    agree(expression, raises=True, **INPUTS)
