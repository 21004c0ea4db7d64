"""Linear operators and solvers against SciPy's."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import ndarray as nd
from ndarray.scipy import sparse
from ndarray.scipy.sparse import linalg
from ndarray.scipy.sparse.linalg import _direct
from tests.scipy import comparing
from tests.scipy.comparing import cases, errors, noise

N = 30
BAND = np.diag(4 + np.arange(N) / 5) - np.eye(N, k=1) - np.eye(N, k=-1)
INPUTS = {
    "p": BAND,
    "g": BAND + np.eye(N, k=3),
    "h": BAND + 0.5j * (np.eye(N, k=2) - np.eye(N, k=-2)),
    "t": noise((N, 8)),
    "b": noise(N, seed=1),
    "z": noise((3, 3), "complex128"),
}


def agree(expression, *args, **inputs):
    text = expression.replace("S(", "scipy.sparse.csr_array(").replace("L(", "aslinearoperator(")
    comparing.agree("sparse.linalg", text, *args, **INPUTS | inputs)


@cases("""
    L(z) @ z[0], L(S(z)).H @ z, L(z).T.matvec(z[:, :1]), z @ L(z), (2j * L(z) - L(z).H @ L(z) / 2).rmatvec(z[0])
    (L(z) ** 2).matmat(z), (L(z) ** 0)(z[1]), (-L(t)).shape, LinearOperator((2, 2), lambda x: 0.5 * x).dtype
    LinearOperator((30, 8), lambda x: t @ x, lambda x: t.T @ x, dtype=float).H @ p
    * cg(S(p), b), spsolve(S(g), b)
    cg(h, b[:, None], b, M=S(xp.diag(1 / xp.diag(p)))), cg(p, b, maxiter=3), cg(p, b * 0, b), cg(L(p), b, "Mb", M=p / 50)
    bicgstab(S(g), b), bicgstab(h, b, M=xp.diag(1 / xp.diag(p)), atol=0.01), bicgstab(g, b, maxiter=2), bicgstab(xp.eye(30), b)
    gmres(S(g), b), gmres(h * 1j, b, restart=4), gmres(g, b, restart=3, maxiter=2), gmres(xp.eye(30), b), gmres(g, b * 0)
    lsqr(t, b, iter_lim=4), lsqr(S(g), b, 0.5, calc_var=True)[:3], lsqr(h, b, x0=b + 0j, iter_lim=5), lsqr(t, b * 0)[:3]
    lsqr(t, b, 2, iter_lim=3, calc_var=True), lsqr(S(p), b)[1:3], lsqr(t, b)[1:3], lsqr(g, b, conlim=3)[1:3]
    eigsh(S(p), 3)[0], abs(eigsh(S(p), 2, which="SA")[1]), xp.sort(eigsh(h, 4, which="LA", v0=b + 0j)[0])
    [eigsh(S(p - 7 * xp.eye(30)), 3, which=w, return_eigenvectors=False) for w in ("LM", "SM", "LA", "SA")]
    eigsh(xp.eye(30), 2)[0], eigsh(p[:5, :5], 4)[0], eigsh(p.astype("f"), 1)[0]
    spsolve(S(h), t), spsolve(S(g.astype(int)), b[:, None]), norm(S(h)), norm(S(g), 1), norm(S(t), axis=1)
""")
def test_results(device, expression):
    agree(expression, 1000)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cg", {}),
        ("bicgstab", {}),
        *(
            ("gmres", {"callback_type": each, "restart": 3, "maxiter": 4})
            for each in ("x", "pr_norm", "legacy")
        ),
    ],
)
def test_callbacks_see_the_same_steps(cpu, name, options):
    ours, theirs = [], []
    for module, seen in (linalg, ours), (scipy.sparse.linalg, theirs):
        getattr(module, name)(
            BAND, INPUTS["b"], callback=lambda x, seen=seen: seen.append(np.array(x)), **options
        )
    assert len(ours) > 3
    np.testing.assert_allclose(ours, theirs, 1e-9)


def poisson(n):
    line = sparse.diags_array([-1, 2, -1], offsets=[-1, 0, 1], shape=(n, n))
    return sparse.kronsum(line, line)


@pytest.mark.parametrize("solve", [linalg.cg, linalg.bicgstab, linalg.gmres])
def test_the_true_residual_is_small_under_a_poor_preconditioner(cpu, solve):
    a, b = poisson(12), nd.ones(144)
    x, info = solve(a, b, rtol=1e-9, M=sparse.diags(1e-6 * 3 ** np.linspace(0, 2, 144)))
    assert info == 0 and nd.linalg.norm(a @ x - b) < 12e-9


@pytest.mark.parametrize("which", ["SA", "LM"])
def test_repeated_eigenvalues_are_all_found(cpu, which):
    values, vectors = linalg.eigsh(a := poisson(20), which=which)
    exact = np.linalg.eigvalsh(a.toarray().to_numpy())
    np.testing.assert_allclose(values.to_numpy(), exact[:6] if which == "SA" else exact[-6:], 1e-11)
    assert abs(a @ vectors - vectors * values).max() < 1e-12
    with pytest.raises(scipy.sparse.linalg.ArpackNoConvergence, match="of 6"):
        linalg.eigsh(a, which=which, maxiter=1)


def test_a_subclass_needs_only_one_product(cpu):
    class Doubling(linalg.LinearOperator):
        def __init__(self):
            super().__init__(None, (3, 3))

        def _matmat(self, x):
            return 2 * x

    assert linalg.cg(Doubling(), [2, 4, 6])[0].tolist() == [1, 2, 3]
    with pytest.raises(NotImplementedError, match="rmatvec"):
        Doubling().H @ [1, 2, 3]


def test_the_sparse_factorisation(device, monkeypatch):
    monkeypatch.setattr(_direct, "MAX_DENSE", 0)
    agree("spsolve(S(g), t[:, :2])", 64)


@pytest.mark.parametrize("limit", [0, 9])
@pytest.mark.parametrize("matrix", [[[1, 1], [0, 0]], [[1, 1, 1], [0, 0, 1], [0, 0, 1]]])
def test_a_singular_matrix_warns_and_gives_nans(device, monkeypatch, limit, matrix):
    monkeypatch.setattr(_direct, "MAX_DENSE", limit)
    with pytest.warns(linalg.MatrixRankWarning):
        assert nd.isnan(linalg.spsolve(sparse.csr_array(matrix), nd.ones(len(matrix)))).all()


@errors("""
    L(z) @ b; L(z) @ L(p); L(z) + L(p); L(t) ** 2; L(z).matvec(z[0, 1:]); L(z).matmat(z[0]); LinearOperator((2,), abs)
    cg(t, b); cg(p, b[1:]); cg(p, b, b[1:]); cg(p, b, M=z); bicgstab(p, b, atol=-1); gmres(p, b, callback_type="r")
    lsqr(t, b[1:]); eigsh(t); eigsh(p, 0); eigsh(p, 5, ncv=5); eigsh(p, maxiter=0); spsolve(S(t), b); spsolve(S(p), z); norm(p)
""")
def test_errors(cpu, expression):
    agree(expression, raises=True)
