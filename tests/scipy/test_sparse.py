"""Sparse arrays and matrices against SciPy's. tests/sparse has the checks of their structure."""

import functools
import pickle

import pytest
import scipy.sparse

import ndarray as nd
from ndarray.scipy import sparse
from tests.checks import counted
from tests.scipy import comparing
from tests.scipy.comparing import cases, errors, noise

agree = functools.partial(comparing.agree, "sparse")
CLASSES = [f"{format}_{kind}" for format in ("csr", "csc", "coo") for kind in ("array", "matrix")]


def thinned(shape, dtype="float64", seed=0):
    dense = noise(shape, dtype, seed) * (noise(shape, seed=seed + 9) > 0.3)
    dense[2] = 0
    return dense


INPUTS = {
    "d": thinned((5, 7)),
    "e": thinned((5, 7), seed=1),
    "n": thinned((5, 5), "int32"),
    "z": thinned((7, 4), "complex64"),
    "v": noise(7),
}


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(
    "expression",
    """
    S(d), S(csc_array(z)), S((2, 3), dtype="i1"), S(([1, 2, 3], ([1, 0, 1], [2, 0, 2]))), S(S(n), dtype=float)
    S(d).tocsr(), S(d).tocsc(), S(d).tocoo(), S(d).transpose(), S(d).T.toarray(), S(z).astype(complex)
    S(d) + S(e), S(d) - csc_array(e), S(d) - S(d), S(d) + e, v - S(d), 0 + S(n), 0 - S(n), -S(z), abs(S(z))
    2 * S(n), S(d) * v[0], S(n) / 2, S(d).multiply(S(e)), S(d).multiply(v), S(d).power(2), S(n) ** 3, S(n) * S(n)
    S(d) @ S(z), S(n) @ csc_matrix(n).T, S(d) @ v, S(d).dot(z), v @ S(z), d @ S(z), S(n) * n, n * S(n), S((2, 5)) @ S(d)
    S(d) > 0.5, S(d) != S(e), S(d) < S(e), S(n) == n[0, 1] + 100, S(d) >= e, S(d).maximum(S(e)), S(z).conj(), S(z).imag
    S(n).sum(), S(n).sum(0), S(d).sum(-1), S(n > 0).sum(1), S(n).mean(), S(d).mean(0), S(n).count_nonzero(1).tolist()
    S(d > 0) - S(e > 0), S(d > 0) @ S(z != 0), bmat([[None, S(d)], [None, S(e)]]), sum([S(d), S(e)])
    S(d).diagonal(), S(d).diagonal(3), S(d).diagonal(-1), S(d).diagonal(9), S(n).trace(), (S(d).nnz, S(d).shape)
    hstack([S(d), S(e)]), vstack([S(d), S(e)], "csc", "f4"), bmat([[S(n), None], [n, S(d)]]), block_diag([S(d), S(n)])
    kron(S(n), S(z), "csr"), kronsum(S(n), S(n[:2, :2])), tril(S(d), 1), triu(S(d), -1, "csr"), block_array([[S(d)]])
    """.strip().split("\n    "),
)
def test_every_class(cpu, name, expression):
    agree(expression.replace("S(", f"{name}("), 16, **INPUTS)


@pytest.mark.parametrize("name", CLASSES[:4])
def test_indexing(cpu, name):
    keys = """1:4; ::-2; :, 2:6:2; 1:, ::-1; 3:1; [4, 0, 0, -1]; :, [6, 1, 1]; d[:, 0] != 0; 1:3, v > 0; 1, 3; -1, -1
        [0, 4], [1, 3]; np.ix_([3, 1], [0, 5, 2]); []; :, 5:2""".replace("\n        ", "; ").split(
        "; "
    )
    for key in keys + ["1", ":, -2", "1, [0, 3]", "1, 2:"] * name.endswith("matrix"):
        agree(f"{name}(d)[{key}]", **INPUTS)


@cases("""
    * csc_array(d) @ v
    csr_array(d) + csr_array(e), csr_array(d) @ csr_array(e).T, csr_array(d)[1:4, 2:]
    csr_array(d)[[3, 1], :6][:, ::-1], csr_matrix(n).sum(0), coo_array(z).T, csr_array(d).diagonal(1), tril(d)
    csc_array(([1, 2, 3], [2, 0, 0], [0, 3, 3])), csr_matrix(v), coo_array(d).coords, csr_array(d).nonzero()
    diags([1, -2, 1], [-1, 0, 1], (4, 6), "csr"), diags(v, 2, format="csc"), diags([v, v[1:] * 1j], [0, -1], format="csr")
    diags_array(n[:2], offsets=[0, 3], format="coo", dtype=None), spdiags(d[:3], [0, 2, -1], 5, 9, "csr")
    eye(3, format="csr"), eye(3, 5, 4, int, "csc"), eye_array(2, k=-2, format="csr"), identity(0, format="csr")
    kron(eye(2), n, "csr"), kronsum(n, eye_array(2), "csc"), vstack([eye(7), d], "csr"), issparse(d), isspmatrix(eye(1))
""")
def test_results(device, expression):
    agree(expression, 16, **INPUTS)


@errors("""
    csr_array(d) + csr_array(z); csr_array(d) + 1; csr_array(d) @ csr_array(d); csr_array(d) + z; csr_array(d) ** 0
    csr_array(d)[5, 0]; csr_array(d)[[0, -6]]; csc_array(d)[:, [7]]; csr_array(d)[1.5]; csr_array(d)[v > 0]
    csr_array(d)[[0, 1], [0, 1, 2]]; csr_array(d).sum(2); csr_array(d).multiply(z); csr_array(d).transpose((0, 1))
    diags([v, v], [0]); diags([v[:2]], [0], (5, 5)); diags([1, 1], [0, 0], (2, 2)); diags([1], [9], (2, 2)); eye(-1)
    hstack([csr_array(d), csr_array(z)]); bmat([csr_array(d)]); kronsum(d, n); spdiags(d, [0], 5, 5)
    coo_array(([1], ([5], [0])), (2, 2)); csc_array(([1], [0], [0, 1]), (2, 2))
""")
def test_errors(cpu, expression):
    agree(expression, raises=True, **INPUTS)


@pytest.mark.parametrize("name", CLASSES)
def test_a_malformed_matrix_of_scipys_is_refused_before_anything_follows_its_indices(cpu, name):
    matrix = getattr(scipy.sparse, name)(INPUTS["d"])
    (matrix.col if "coo" in name else matrix.indices)[3] = 10**9
    for call in (
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.tril,
        sparse.csr_array(INPUTS["d"]).__add__,
    ):
        with pytest.raises(ValueError, match="1000000000"):
            call(matrix)


@pytest.mark.parametrize("name", CLASSES)
def test_pickles_and_copies_to_the_host(cpu, name):
    ours = pickle.loads(pickle.dumps(getattr(sparse, name)(INPUTS["d"])))
    assert type(ours) is getattr(nd.sparse, name) and type(ours.to_scipy()).__name__ == name
    assert (ours.to_scipy().toarray() == INPUTS["d"]).all()


def test_a_transposed_product_sorts_once_and_never_goes_stale():
    a, x = sparse.csr_matrix(INPUTS["d"]), nd.ones(5)
    first = a.T @ x
    a *= 2
    a.data = a.data * 2
    with counted(launches=2, downloads=0):
        second = a.T @ x
    assert nd.array_equal(second, 4 * first)


def test_stored_zeros_stay_until_they_are_eliminated(cpu):
    a = sparse.csc_array(([1.0, 0, 2], ([0, 1, 1], [0, 0, 1])))
    assert (a.nnz, a.eliminate_zeros(), a.nnz, a.indptr.tolist()) == (3, None, 2, [0, 1, 2])
    with pytest.raises(ValueError, match="stores 2 values"):
        a.data = nd.ones(1)
