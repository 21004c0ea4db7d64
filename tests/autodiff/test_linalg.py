"""Solvers and factorisations. Vectors are used in ways that do not depend on their phases."""

import numpy as np
import pytest

import ndarray as nd
from tests.autodiff.differences import assert_gradients, exhaustive_on_the_gpu, normal, swept

# `a` is two matrices of 4 by 4, and `b` is 4 by 6.
PROGRAMS = [
    "la.solve(a, b), la.inv(a), la.det(a), la.slogdet(a)",
    "h = a + 9 * nd.eye(4); la.cholesky(h), la.eigvalsh(h), abs(la.eigh(h)[1]) ** 2",
    "u, s, vh = la.svd(b, False); (u * s**2) @ vh, la.norm(a, 'nuc', (1, 2)), la.lstsq(b.T, b[0] ** 2)",
    "la.solve(a, b[:, 0]), la.solve(a[0], nd.stack([b, b * b])), la.solve(nd.tri(4), b), la.solve(a, np.ones(4))",
    "la.solve([[a[0, 0, 0], 1], [2, b[0, 0]]], b=[b[1, 1], 3]), la.matrix_power(a, -2), la.tensorinv(a[0], 1), la.cond(a, 1)",
    "h = a + 9 * nd.eye(4); la.cholesky(h, upper=True), la.eigvalsh(h, 'U'), abs(la.eigh(h, 'U').eigenvectors) ** 2",
    "w, v = la.eigh(a); (v * nd.exp(w)[:, None]) @ v.mT.conj()",
    "[abs(each) ** 2 for x in (a, b, b.T) for each in la.qr(x)], abs(la.qr(b.T, 'r')) ** 2",
    "q, r = la.qr(b.T, 'complete'); abs(q[:, :4]) ** 2, abs(r) ** 2",
    "q, r = la.qr(b.T); q @ r, q * r.diagonal(), r * r.diagonal()[:, None]",
    "[abs(each) ** 2 for x in (a, b, b.T) for each in la.svd(x, False)], la.svdvals(b), la.svd(a, hermitian=True).S",
    "u, s, vh = la.svd(b); u @ vh[:4], la.svd(b, compute_uv=False)",
    "[la.norm(b, order) for order in (None, 1, -1, 2, -2, np.inf)], [la.norm(b, order, 1) for order in (1, 2, 3, np.inf)], la.cond(a)",
    "la.pinv(b), la.pinv(b.T), la.pinv(a), la.pinv(a, 0.3), la.pinv(a, hermitian=True), la.pinv(b[:, :2] @ a[0, :2], 1e-11)",
    "la.lstsq(b, a[0]), la.lstsq(b.T, b.T[:, :2] ** 2), la.lstsq(a[0], b, 0.3)[0], nd.polyfit(b[0], b[1], 2)",
    "w, v = la.eig(a); (w**3).sum(1), (la.eigvals(a) ** 2).sum(1).real, (abs(v) ** 2 * abs(w)[:, None]).sum(2)",
    "x = la.solve(a, b); y = la.inv(a); x *= 2; a *= a; y += 1; x, y, a",
]  # fmt: skip


@pytest.mark.parametrize(("program", "device"), swept(PROGRAMS, 0), indirect=["device"])
def test_real_matrices(program, device):
    assert_gradients(program, normal(2, 4, 4), normal(4, 6), order=1 + (device == "cpu"), rtol=1e-5)


@pytest.mark.parametrize(("program", "device"), swept(PROGRAMS, 0), indirect=["device"])
def test_complex_matrices(program, device):
    a, b = normal(2, 4, 4, dtype=complex), normal(4, 6, dtype=complex)
    assert_gradients(program, a, b, order=1 + (device == "cpu"), rtol=1e-5)


@pytest.mark.parametrize(
    ("program", "a"),
    [
        ("la.det(a)", [[1.0, 2], [2, 4]]),
        ("la.det(a)", [[1j, 2], [2j, 4]]),
        ("la.pinv(a), la.lstsq(a, [1, 2, 3.0])[:2]", np.eye(3, 2)),
        ("la.eigvalsh(a).sum(), la.norm(a, 'nuc')", np.eye(3)),
    ],
)
def test_singular_matrices_and_repeated_values(program, a):
    with nd.Device("cpu"):
        assert_gradients(program, np.asarray(a))


@exhaustive_on_the_gpu
def test_a_gradient_that_does_not_exist_is_an_error(device):
    a = nd.asarray(normal(3, 2))
    with pytest.raises(NotImplementedError, match="complete a basis"):
        nd.grad(lambda a: nd.linalg.svd(a).U.sum())(a).to_numpy()
    with pytest.raises(NotImplementedError, match=r"qr, at .*test_linalg.py"):
        nd.grad(lambda a: nd.linalg.qr(a, "raw")[0].sum())(a)


@pytest.mark.parametrize("name", ["eig", "eigh", "svd"])
def test_a_result_may_not_depend_on_an_arbitrary_phase(name):
    with nd.Device("cpu"), pytest.raises(NotImplementedError, match=f"phase.*{name}"):
        nd.grad(lambda a: getattr(nd.linalg, name)(a)[-1].real.sum())(normal(3, 3, dtype=complex))
