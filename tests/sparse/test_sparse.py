"""CSR matrices, against SciPy's."""

import operator
import pickle

import numpy as np
import pytest
from scipy import sparse

import ndarray as nd
from ndarray.cuda import _bindings
from ndarray.sparse import _algebra, csr_array, spmv
from tests.checks import assert_same, counted, pattern

# Version 1, in protocol 2: [[0, 2], [3, 0]] from the cpu device. Never write it anew.
STORED = b"\x80\x02cndarray.sparse\ncsr_array\nq\x00)\x81q\x01(K\x01cndarray._pickled\nrestore\nq\x02(K\x01X\x05\x00\x00\x00int64q\x03K\x02\x85q\x04K\x00\x85q\x05\x89X\x03\x00\x00\x00cpuq\x06c_codecs\nencode\nq\x07X\x10\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00q\x08X\x06\x00\x00\x00latin1q\t\x86q\nRq\x0btq\x0cRq\rh\x02(K\x01X\x05\x00\x00\x00int32q\x0eh\x04K\x00\x85q\x0f\x89h\x06h\x07X\x08\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00q\x10h\t\x86q\x11Rq\x12tq\x13Rq\x14h\x02(K\x01h\x0eK\x03\x85q\x15K\x00\x85q\x16\x89h\x06h\x07X\x0c\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x02\x00\x00\x00q\x17h\t\x86q\x18Rq\x19tq\x1aRq\x1bK\x02K\x02\x86q\x1ctq\x1db."
A = [[2.0, 1, 0], [0, -1, 0], [0, 0, 5]]


def thinned(shape, dtype="float32"):
    """With empty rows at both ends and in the middle."""
    dense = pattern(shape, dtype) * (np.random.default_rng(1).random(shape) < 0.2)
    dense[:1], dense[-1:], dense[5:7] = 0, 0, 0
    return dense


def assert_matches(ours, theirs):
    theirs.sum_duplicates()
    assert (ours.shape, ours.dtype, ours.nnz) == (theirs.shape, theirs.dtype, theirs.nnz)
    for name in ("data", "indices", "indptr"):
        assert getattr(ours, name).tolist() == getattr(theirs, name).tolist()
    assert_same(ours.toarray(), theirs.toarray())


def test_a_scaled_product(device):
    y = nd.asarray([1.0, 2, 3])
    assert spmv(csr_array(A), [3, 4, 5], alpha=0.5, beta=2, y=y).tolist() == [7, 2, 18.5]
    assert spmv(csr_array(A), [3, 4, 5], y=y * nd.nan).tolist() == [10, -4, 25]
    assert y.tolist() == [1, 2, 3]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "arguments",
    [
        "thinned((9, 13))",
        "np.zeros((0, 3))",
        "(3, 4), dtype='int8'",
        "([1.0, 2, 3, 4], ([2, 0, 2, 2], [1, 3, 0, 1]))",
        "([True, True], ([0, 0], [1, 1])), shape=(2, 5)",
        "([1, 2, 3, 0], [2, 0, 2, 1], [0, 3, 3, 4]), dtype='complex64'",
        "([1.0], [0], [0, 1]), shape=(1, 2**33)",
        "sparse.coo_array(thinned((9, 13)))",
        "sparse.csc_matrix(thinned((9, 13))), dtype=float",
    ],
)
def test_constructors(device, arguments):
    ours, theirs = eval(f"csr_array({arguments}), sparse.csr_array({arguments})")
    if ours.shape[1] > 1 << 32:
        assert (ours.indices.dtype, ours.to_scipy().shape) == ("int64", theirs.shape)
        return
    for each in (
        ours,
        csr_array(ours),
        csr_array(ours.to_scipy()),
        pickle.loads(pickle.dumps(ours)),
    ):
        assert each.device == device
        assert_matches(each, theirs)
    assert_matches(ours.T, theirs.T.tocsr())


@pytest.mark.parametrize(
    "dtypes", ["f4 f4", "f8 f8", "c8 c8", "c16 f4", "f4 f8", "i4 f4", "i8 i8", "? ?", "i1 f2"]
)
def test_products(device, dtypes):
    left, right = dtypes.split()
    dense = thinned((37, 50), left)
    a = csr_array(dense)
    for host in (pattern(51, right), pattern((51, 1), right), pattern((9, 51), right).T):
        x = nd.asarray(host)
        assert_same([a @ x[1:], x[:37].T @ a], [dense @ host[1:], host[:37].T @ dense])
    assert_same([a @ host[1:], host[:37].T @ a], [dense @ host[1:], host[:37].T @ dense])
    assert (a @ x[1:, :0]).shape == (37, 0) and not (csr_array((2, 51)) @ x).any()


def test_a_product_is_one_call_that_sees_writes_to_the_values():
    a, x = csr_array(A), nd.ones(3)
    a.data[...] *= 2
    with counted(launches=1, downloads=0, uploads=0):
        product = a @ x
    assert product.tolist() == [6, -2, 10]


def scattered(shape, count, dtype="float64", seed=0):
    """Small whole numbers, whose sums are exact in any order and often cancel."""
    random = np.random.default_rng(seed)
    places = tuple(random.integers(length, size=count) for length in shape)
    values = random.choice([-2, -1, 1, 2], count) * (1 + 2j if dtype[0] == "c" else 1)
    return sparse.csr_array((values.astype(dtype), places), shape)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_short_rows_beside_long_and_empty_ones(dtype):
    short, empty = scattered((700, 5000), 3000, dtype), sparse.csr_array((4500, 5000), dtype=dtype)
    full, x = sparse.csr_array(np.ones((1, 5000), dtype)), (np.arange(5000) % 7).astype(dtype)
    for blocks in [empty, short, full, full, empty], [full, empty, short, full]:
        theirs = sparse.vstack(blocks, "csr")
        assert_same(csr_array(theirs.astype(dtype)) @ x, theirs @ x)


@pytest.fixture
def library(monkeypatch):
    """No rows are short enough to be merged."""
    monkeypatch.setattr(_algebra, "MAX_MERGED_ROWS", 0)


@pytest.mark.parametrize("dtypes", ["float32 float32", "int16 float64", "complex64 float32"])
def test_sums_and_products_of_two_are_sorted_and_without_zeros(device, dtypes, library):
    x, y = (scattered((30, 30), 200, dtype, seed) for seed, dtype in enumerate(dtypes.split()))
    corner = sparse.csr_array(([1.0], ([0], [29])), (30, 30))
    for expression in "a + b", "b - a", "a @ b", "a[:7] @ b[:, 3:]", "c @ c", "c - d":
        theirs = {"a": x, "b": y, "c": corner, "d": corner.copy()}
        ours = {name: csr_array(each) for name, each in theirs.items()}
        assert_matches(eval(expression, ours), eval(expression, theirs))


def test_the_library_adds_and_multiplies_in_two_calls_and_one_check(library):
    a, b = csr_array(A), csr_array(3 * np.tri(3))
    nd.eval((a @ b).data)  # the first time also finds the longest row
    for function in operator.add, operator.matmul:
        with counted(launches=3, uploads=0):
            function(a, b)


def test_a_product_that_is_too_large_for_the_library(monkeypatch, library):
    monkeypatch.setitem(_bindings.loaded, "cusparseSpGEMM_compute", lambda *_: 11)
    assert_matches(csr_array(A) @ csr_array(A), sparse.csr_array(A) @ sparse.csr_array(A))


@pytest.mark.parametrize(
    ("dtype", "longest"), [("float64", 3), ("complex64", 5), ("int8", 32), ("bool", 9)]
)
def test_short_rows_are_merged(dtype, longest):
    x, y = scattered((300, 40), 60 * longest, dtype), scattered((40, 25), 120, dtype, 1)
    x = sparse.vstack(
        [x[np.diff(x.indptr) <= longest], np.arange(40)[None] < longest], "csr", dtype
    )
    a, b = csr_array(x), csr_array(y)
    assert_matches(a @ b, x @ y)
    with counted(downloads=1, uploads=0):
        a @ b


def test_merged_rows_add_in_scipys_order_and_may_all_cancel():
    x = sparse.random_array((200, 200), density=0.05, format="csr", rng=0)
    assert_matches(csr_array(x) @ csr_array(x), x @ x)
    assert (csr_array([[1.0, 1]]) @ csr_array([[2.0], [-2]])).nnz == 0


@pytest.mark.parametrize("rows", [1, 32, 33, 1024, 1025])
def test_blocks_find_their_rows(rows):
    theirs, x = scattered((rows, 99), 9 * rows), np.arange(99.0)
    assert_same(csr_array(theirs) @ x, theirs @ x)


def test_sums_and_products_of_two_have_gradients(device):
    def total(values):
        a = csr_array((values, [0, 1, 1], [0, 2, 3]))
        return (a @ a + a.T).sum()

    assert nd.grad(total)(nd.asarray([1.0, 2, 3])).tolist() == [5, 5, 9]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "function", [operator.sub, operator.matmul, lambda a, b: a @ b.data[:50_000]]
)
def test_large_results_are_scipys_and_repeat_bit_for_bit(function):
    x, y = (sparse.random_array((50_000,) * 2, density=2e-4, format="csr", rng=n) for n in (0, 1))
    a, b, expected = csr_array(x), csr_array(y), function(x, y)
    first, *others = (function(a, b) for _ in range(4))
    if sparse.issparse(expected):
        expected.sort_indices()
        assert np.array_equal(first.indices.to_numpy(), expected.indices)
        assert np.array_equal(first.indptr.to_numpy(), expected.indptr)
        expected, first, *others = (each.data for each in (expected, first, *others))
    np.testing.assert_allclose(first.to_numpy(), expected, 1e-14)
    assert all(nd.array_equal(first, each) for each in others)


@pytest.mark.gpu
def test_large_products_repeat_bit_for_bit_and_run_in_graphs():
    theirs = sparse.random_array((3000, 40_000), density=0.02, dtype="f4", rng=0)
    a, host = csr_array(theirs), np.random.default_rng(0).random(40_000, "f4")
    x = nd.asarray(host)
    first = (a @ x).to_numpy()
    np.testing.assert_allclose(first, theirs.astype(float) @ host, 1e-5)
    with nd.cuda.Graph() as graph:
        again = a @ x
    for _ in range(10):
        graph.launch()
        assert_same(again, first)


def test_the_index_arrays_cannot_be_spoilt_afterwards():
    indices = nd.asarray([0, 1], "int32")
    a = csr_array((nd.ones(2), indices, nd.asarray([0, 2])))
    indices[...] = 10**9
    with pytest.raises(ValueError, match="read-only"):
        a.indices[0] = 10**9
    with pytest.raises(ValueError, match="writeable"):
        a.indptr.flags.writeable = True
    assert (a @ nd.ones(2)).tolist() == [2]


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        ("csr_array(([1, 2], [0, 3], [0, 2]), (1, 3))", ValueError, "below 3, and go from 0 to 3"),
        ("csr_array(([1, 2], [0, -1], [0, 2]))", ValueError, "at least 0"),
        ("csr_array(([1], np.array([2**63], 'u8'), [0, 1]), (1, 3))", ValueError, "at least 0"),
        ("csr_array(([1, 2], [0, 1], [0, 2, 1, 2]))", ValueError, "after entry 1"),
        ("csr_array(([1, 2], [0, 1], [1, 2]))", ValueError, "from 0 to the 2"),
        ("csr_array(([1, 2], [0, 1], [0, 3]))", ValueError, "from 0 to the 2"),
        ("csr_array(([1, 2], [0, 1], [0, 2]), (2, 2))", ValueError, "2 rows need one more"),
        ("csr_array(([1, 2], [0], [0, 2]))", ValueError, "1 indices for 2 values"),
        ("csr_array(([1, 2], [0.0, 1.0], [0, 2]))", TypeError, "integers"),
        ("csr_array(([[1, 2]], [0, 1], [0, 2]))", ValueError, "vectors"),
        ("csr_array(([], [], []))", ValueError, "indptr"),
        ("csr_array(([1], ([5], [0])), (2, 2))", ValueError, "rows must be"),
        ("csr_array(([], ([], [])))", ValueError, "needs a shape"),
        ("csr_array(([1], [0]))", ValueError, "rows, columns"),
        ("csr_array(A, (2, 2))", ValueError, r"\(3, 3\), not \(2, 2\)"),
        ("csr_array([1, 2])", ValueError, "two dimensions"),
        ("csr_array(A, dtype='float16')", TypeError, "use float32"),
        ("csr_array(A) @ nd.ones(4)", ValueError, "cannot multiply"),
        ("nd.ones(4) @ csr_array(A)", ValueError, "cannot multiply"),
        ("csr_array(A) @ csr_array((2, 2))", ValueError, "cannot multiply"),
        ("csr_array(A) @ nd.ones(3, device='cpu')", ValueError, "cpu"),
        ("nd.asarray(csr_array(A))", TypeError, "toarray"),
        ("spmv(csr_array(A), [1, 2, 3], beta=1)", ValueError, "needs y"),
        ("spmv(csr_array(A), [1, 2, 3], beta=1, y=[1])", ValueError, "y has the shape"),
    ],
)
def test_bad_input(call, kind, text):
    with pytest.raises(kind, match=text) as caught:
        eval(call)
    assert isinstance(caught.value, nd.errors.Error)


def test_the_stored_sample_opens():
    assert pickle.loads(STORED).toarray().tolist() == [[0, 2], [3, 0]]
