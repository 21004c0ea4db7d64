"""Packed sequences and paged caches, against the formula for one plain sequence after another."""

import itertools

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from ndarray.errors import DTypeError, IndexingError, ShapeError
from tests.checks import assert_same, counted
from tests.nn.attention_formula import DIM, LENGTHS, assert_near, formula, inputs, seeded, thinning
from tests.nn.formulas import noise, on_device

pytestmark = pytest.mark.usefixtures("without_redoing")
gpu, exhaustive = pytest.mark.gpu, pytest.mark.exhaustive


def starts_of(lengths):
    return np.cumsum([0, *lengths])


def packed_inputs(dtype, queries, keys, dim=DIM, heads=2, groups=1):
    rows, columns = (queries, heads, dim), (keys, groups, dim)
    return on_device(
        dtype, *(noise(*x, seed=n) for n, x in enumerate([rows, columns, columns, rows]))
    )


def packed_formula(hosts, query_starts, key_starts, dropout=0.0, **options):
    q, k, v, grad = (x.swapaxes(0, 1)[None] for x in hosts)
    factors, parts = thinning(dropout, *q.shape[:3], np.diff(key_starts).max()), []
    for (a, b), (c, d) in zip(*map(itertools.pairwise, (query_starts, key_starts)), strict=True):
        own = q[:, :, a:b], k[:, :, c:d], v[:, :, c:d], grad[:, :, a:b]
        parts.append(formula(*own, thinning=factors[:, :, a:b, : d - c], **options)[:4])
    return [np.concatenate(each, 2)[0].swapaxes(0, 1) for each in zip(*parts, strict=True)]


def check_packed(dtype, queries, keys, dim=DIM, **options):
    starts = starts_of(queries), starts_of(keys)
    (*arrays, grad), hosts = packed_inputs(dtype, sum(queries), sum(keys), dim)
    out, backward = nn.vjp(nn.attention_packed, *arrays, *starts, rng=seeded(), **options)
    *found, for_query_starts, for_key_starts = out, *backward(grad)
    assert for_query_starts is for_key_starts is None
    assert all(x.flags.c_contiguous for x in found)
    assert_near(found, packed_formula(hosts, *starts, **options), dtype)


@pytest.mark.parametrize(
    ("queries", "keys", "causal"),
    [
        ([0, 129, 1, 0, 0, 63, 0], [0, 129, 1, 0, 0, 63, 0], True),
        ([128, 5, 0, 66], [64, 0, 17, 131], False),
        ([70, 2], [3, 140], True),
        ([3], [2], False),
    ],
)
def test_packed_sequences(dtype, queries, keys, causal):
    check_packed(dtype, queries, keys, causal=causal)


@exhaustive
def test_packed_sequences_with_every_option(dtype):
    options = {"window": (40, 3), "softcap": 2.0, "dropout": 0.25, "scale": 0.2}
    check_packed(dtype, [150, 0, 33, 70], [140, 9, 200, 0], **options)


@gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dim", [DIM, *(pytest.param(n, marks=exhaustive) for n in (128, 256))])
def test_packed_sequences_of_every_length(dtype, dim, causal):
    check_packed(dtype, LENGTHS, LENGTHS, dim, causal=causal)
    check_packed(dtype, LENGTHS, LENGTHS[::-1], dim, causal=causal)


def test_a_nan_stays_in_its_sequence(dtype, redoing):
    (*arrays, grad), hosts = packed_inputs(dtype, 100, 100)
    starts, others = np.array([0, 30, 40, 100]), np.r_[:30, 40:100]
    for x in *arrays, grad:
        x[30:40] = np.nan
    out, backward = nn.vjp(nn.attention_packed, *arrays, starts, starts, causal=True)
    right = packed_formula(hosts, starts, starts, causal=True)
    assert_near([x[others] for x in (out, *backward(grad)[:3])], [x[others] for x in right], dtype)
    assert nd.isnan(out[30:40]).all()


def test_a_graph_follows_its_starts():
    (q, k, v, _), hosts = packed_inputs("float32", 100, 100)
    starts = nd.zeros(8, "uint8")[::-2]
    with nd.cuda.Graph() as graph:
        out = nn.attention_packed(q, k, v, starts, starts)
    for given in [0, 30, 40, 100], [0, 0, 100, 100]:
        starts[...] = given
        graph.launch()
        assert_near([out], packed_formula(hosts, given, given), "float32")


@pytest.mark.parametrize(("queries", "keys"), [([], []), ([0], [4]), ([2, 1], [0, 0])])
def test_no_tokens(device, queries, keys):
    q, k = nd.ones((sum(queries), 2, 8)), nd.ones((sum(keys), 1, 8))
    out, backward = nn.vjp(nn.attention_packed, q, k, k, starts_of(queries), starts_of(keys))
    found = out, *backward(q)[:3]
    assert [x.shape for x in found] == [q.shape, q.shape, k.shape, k.shape]
    assert not any(x.any() for x in found)


BAD_STARTS = [0, 50, 40, 70], [1, 2, 3, 70], [0, 2, 3, 69], [0, -9, 3, 70], [0, 1 << 32, 3, 70]


@pytest.mark.parametrize("name", ["query_starts", "key_starts"])
def test_bad_starts(dtype, name):
    (*arrays, grad), _ = packed_inputs(dtype, 70, 70)
    for bad in *BAD_STARTS, [0, 9, 900, 90000]:
        starts = {"query_starts": [0, 1, 2, 70], "key_starts": [0, 1, 2, 70], name: bad}
        with pytest.raises(IndexingError, match=rf"{name} must go from 0 .* \(attention_packed"):
            _, backward = nn.vjp(nn.attention_packed, *arrays, **starts)
            backward(grad)[0].to_numpy()


def paged(x, size, lengths):
    """(batch, heads, keys, dim) in shuffled pages with NaNs for the rest, and their table."""
    (batch, heads, keys, dim), width = x.shape, -(-x.shape[2] // size)
    whole = nd.full((batch, width * size, heads, dim), np.nan, x.dtype)
    for sequence, length in enumerate(lengths):
        whole[sequence, :length] = x[sequence, :, :length].swapaxes(0, 1)
    table = np.random.default_rng(keys).permutation(batch * width).reshape(batch, width)
    pages = whole.reshape(-1, size, heads, dim)[np.argsort(table.ravel())].swapaxes(1, 2)
    return pages, np.where(np.arange(width) * size < np.array(lengths)[:, None], table, -7)


def check_paged(dtype, queries, lengths, size, dim=DIM, **options):
    shape = {"batch": len(lengths), "heads": 4, "groups": 2}
    (q, k, v, _), hosts = inputs(dtype, queries, max(lengths), dim, **shape)
    (key_pages, table), (value_pages, _) = (paged(x, size, lengths) for x in (k, v))
    out = nn.attention_paged(q, key_pages, value_pages.copy(), table, lengths, **options)
    assert_near([out], formula(*hosts, key_lengths=lengths, **options), dtype)


@pytest.mark.parametrize(
    ("queries", "lengths"), [(1, [520, 0, 17]), (2, [15, 16, 65]), (70, [129, 66])]
)
def test_pages(dtype, queries, lengths):
    check_paged(dtype, queries, lengths, 16, causal=True)


@exhaustive
@pytest.mark.parametrize(("queries", "size"), [(1, 1), (20, 24), (66, 256)])
def test_page_sizes_with_every_option(dtype, queries, size):
    check_paged(dtype, queries, [300, 47], size, window=(100, 2), softcap=2.0, scale=0.2)


@gpu
@pytest.mark.parametrize("queries", [1, 70])
@pytest.mark.parametrize("dim", [DIM, *(pytest.param(n, marks=exhaustive) for n in (128, 256))])
def test_pages_of_every_length(dtype, dim, queries):
    check_paged(dtype, queries, [*LENGTHS, 2000], 16, dim, causal=True)


def test_a_hidden_nan_in_a_page(dtype, redoing):
    (q, k, v, _), hosts = inputs(dtype, 2, 40, DIM, heads=4, groups=2)
    v[:, :, -1] = np.nan
    (key_pages, table), (value_pages, _) = (paged(x, 16, [40]) for x in (k, v))
    out = nn.attention_paged(q, key_pages, value_pages, table, 40, causal=True)
    assert_near([out[:, :, 0]], [formula(*hosts, causal=True)[0][:, :, 0]], dtype)
    assert nd.isnan(out[:, :, 1]).all()


@pytest.mark.parametrize("name", ["float32", pytest.param("bfloat16", marks=exhaustive)])
def test_pages_before_the_window_may_be_given_up(device, name):
    (q, k, v, _), hosts = inputs(name, 2, 100, DIM)
    (key_pages, table), (value_pages, _) = (paged(x, 16, [100]) for x in (k, v))
    table[0, :4] = 1 << 40
    out = nn.attention_paged(q, key_pages, value_pages, table, 100, window=(34, 0))
    assert_near([out], formula(*hosts, window=(34, 0)), name)
    with pytest.raises(IndexingError, match=f"page {1 << 40} is out"):
        nn.attention_paged(q, key_pages, value_pages, table, 100, window=(35, 0)).to_numpy()


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_a_graph_decodes_as_pages_are_added(name):
    (q, k, v, _), hosts = inputs(name, 1, 520, DIM, heads=4, groups=2)
    (key_pages, full), (value_pages, _) = (paged(x, 16, [520]) for x in (k, v))
    table, length = nd.full(full.shape, -1, "int32"), nd.zeros(1, "int32")
    with counted(launches=3, downloads=0, uploads=0):  # the check, the parts and their merge
        out = nn.attention_paged(q, key_pages, value_pages, table, length)
    with nd.cuda.Graph() as graph:
        out = nn.attention_paged(q, key_pages, value_pages, table, length)
    for n in 0, 1, 65, 512:
        table[:, : -(-n // 16)], length[...] = full[:, : -(-n // 16)], n
        graph.launch()
        assert_near([out], formula(*hosts, key_lengths=n), name)
    length += 1
    graph.launch()
    with pytest.raises(IndexingError, match="page -1 is out of bounds"):
        nd.synchronize()


@pytest.mark.parametrize("page", [-1, 3, 1 << 32])
def test_bad_page_numbers(dtype, page):
    q, pages = nd.ones((1, 4, 2, DIM), dtype), nd.ones((3, 2, 16, DIM), dtype)
    message = rf"page {page} is out of bounds for a cache of 3 pages \(attention_paged"
    with pytest.raises(IndexingError, match=message):
        nn.attention_paged(q, pages, pages, [[0, page]], 17).to_numpy()


def test_a_repeated_call_follows_its_table_and_checks_it(dtype):
    q, table, lengths = nd.zeros((1, 4, 2, DIM), dtype), nd.asarray([[0, 1]]), nd.asarray([16])
    pages = nd.broadcast_to(nd.arange(3, dtype=dtype)[:, None, None, None], (3, 2, 16, DIM)).copy()
    for turn in range(12):
        table[0, 0] = turn % 3
        assert (nn.attention_paged(q, pages, pages, table, lengths).to_numpy() == turn % 3).all()
    table[0, 0] = 3
    with pytest.raises(IndexingError, match="page 3 is out of bounds"):
        nn.attention_paged(q, pages, pages, table, lengths).to_numpy()


def test_shared_pages_sum_their_gradients_and_repeat(dtype):
    shapes = (2, 2, 66, DIM), (6, 1, 16, DIM), (6, 1, 16, DIM), (2, 2, 66, DIM)
    (*arrays, grad), (q, k, v, host_grad) = on_device(
        dtype, *(noise(*x, seed=n) for n, x in enumerate(shapes))
    )
    table, lengths = np.array([[4, 1, 2], [4, 3, -1]]), [40, 20]
    out, backward = nn.vjp(nn.attention_paged, *arrays, table, lengths, causal=True)
    found = backward(grad)[:3]
    joined = (x[table].reshape(2, 1, 48, DIM) for x in (k, v))
    right = formula(q, *joined, host_grad, causal=True, key_lengths=lengths)
    totals = np.zeros((2, *k.shape))
    for total, each in zip(totals, right[2:4], strict=True):
        np.add.at(total, table, each.reshape(2, 3, 1, 16, DIM))
    assert_near([out, *found], [*right[:2], *totals], dtype)
    assert_same(list(backward(grad)[:3]), [x.to_numpy() for x in found])


@pytest.mark.parametrize(("batch", "pages", "width"), [(0, 2, 3), (2, 0, 3), (2, 2, 0)])
def test_no_pages(device, batch, pages, width):
    q, cache = nd.ones((batch, 2, 1, 8)), nd.ones((pages, 1, 4, 8))
    out, backward = nn.vjp(nn.attention_paged, q, cache, cache, nd.ones((batch, width), int), 0)
    found = out, *backward(q)[:3]
    assert [x.shape for x in found] == [q.shape, q.shape, cache.shape, cache.shape]
    assert not any(x.any() for x in found)


TOKENS, Q, PAGES = (5, 2, 8), (2, 4, 1, 8), (3, 2, 4, 8)


@pytest.mark.parametrize(
    ("function", "shapes", "indices", "error", "message"),
    [
        ("packed", [Q] * 3, ([0, 2], [0, 2]), ShapeError, "tokens, heads, dim"),
        ("packed", [TOKENS, TOKENS, (6, 2, 8)], ([0, 5], [0, 5]), ShapeError, r"v is \(6, 2, 8\)"),
        ("packed", [TOKENS] * 3, ([0, 5], [0, 1, 5]), ShapeError, "one entry more"),
        ("packed", [TOKENS] * 3, ([0], [0]), ShapeError, "no sequence"),
        ("packed", [TOKENS] * 3, (5, 5), ShapeError, "one entry more"),
        ("packed", [TOKENS] * 3, ([0, 5], [0.0, 5.0]), DTypeError, "key_starts must be integers"),
        ("packed", [(5, 1 << 23, 8)] * 3, ([0, 1, 5],) * 2, ShapeError, "sequences over all"),
        ("paged", [Q, PAGES, (4, 2, 4, 8)], ([[0], [1]], 1), ShapeError, "must agree in"),
        ("paged", [Q, *[(3, 3, 4, 8)] * 2], ([[0], [1]], 1), ShapeError, "multiple"),
        ("paged", [Q, PAGES, PAGES], ([[0], [1]], None), DTypeError, "integers|object"),
        ("paged", [Q, PAGES, PAGES], ([0, 1], 1), ShapeError, "a row for each of the 2"),
        ("paged", [Q, PAGES, PAGES], ([[0.0], [1.0]], 1), DTypeError, "page_table must be int"),
        ("paged", [Q, PAGES, PAGES], ([[0], [1]], [1] * 3), ShapeError, "2 sequences"),
    ],
)
def test_bad_arguments(function, shapes, indices, error, message):
    arrays = [nd.broadcast_to(nd.ones(()), shape) for shape in shapes]
    with pytest.raises(error, match=message):
        getattr(nn, f"attention_{function}")(*arrays, *indices)
