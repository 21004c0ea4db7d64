"""Attention against its formula: at the edges of every tile, masked, grouped, strided and split."""

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from ndarray._backends.cuda.attention import passes as on_cuda
from ndarray._backends.cuda.attention.plans import CACHE_SHARE
from ndarray._core.devices import backend_for
from ndarray.errors import ArgumentError, DeviceError, DTypeError, ShapeError, StaleError
from tests.checks import assert_same, counted
from tests.nn.attention_formula import (
    DIM,
    LENGTHS,
    assert_near,
    check,
    formula,
    inputs,
    pretend,
    results,
)
from tests.nn.formulas import DTYPES, noise, on_device, wide

pytestmark = pytest.mark.usefixtures("without_redoing")
gpu = pytest.mark.gpu


def backward_launches(dtype):
    is_hopper = backend_for("cuda:0").context.target.compute_capability == (9, 0)
    return 3 if is_hopper and dtype == "bfloat16" else 2


@pytest.mark.parametrize("causal", [False, True])
def test_lengths_at_the_edges_of_tiles(dtype, causal):
    for queries, keys in [(1, 1), (15, 33), (17, 31), (64, 65), (65, 63), (127, 129), (129, 128)]:
        check(dtype, queries, keys, DIM, causal=causal)


@pytest.mark.parametrize(("queries", "keys"), [(66, 600), (330, 70)])
def test_long_sweeps(dtype, queries, keys):
    check(dtype, queries, keys, DIM, key_lengths=keys - 3)


@gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dim", [64, 128, 256])
def test_every_length(dtype, dim, causal):
    for length in LENGTHS:
        for sizes in (length, length), (1, length), (length, 100), (100, length):
            check(dtype, *sizes, dim, causal=causal)


SIMULATED = {
    (128, "float16"),
    (256, "bfloat16"),
    (20, "float16"),
    (33, "float64"),
    (200, "float32"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("dim", "name"),
    [
        pytest.param(dim, name, marks=[gpu] * ((dim, name) not in SIMULATED))
        for dim in (1, 8, 20, 32, 33, 64, 80, 96, 128, 136, 200, 255, 256)
        for name in DTYPES
        if name == "bfloat16" or dim in (20, 33, 128, 200, 256)
    ],
)
def test_head_sizes_and_dtypes(device, dim, name):
    check(name, 70, 135, dim, causal=True)
    check(name, 2, 270, dim, heads=2, causal=True)


@pytest.mark.parametrize(("dim", "value_dim"), [(24, 72), pytest.param(192, 128, marks=gpu)])
def test_values_of_another_size(dtype, dim, value_dim):
    check(dtype, 66, 35, dim, value_dim=value_dim)


def test_wide_heads_go_round_every_stage():
    check("float16", 270, 400, 128, causal=True)


def test_the_tiles_of_a_card_with_little_shared_memory(monkeypatch):
    if nd.cuda.properties().max_shared_memory > 99 << 10:
        pretend(monkeypatch, compute_capability=(8, 6), max_shared_memory=99 << 10)
    check("bfloat16", 70, 40, 256, causal=True)


@pytest.mark.parametrize(("queries", "heads", "groups"), [(66, 4, 2), (3, 6, 2), (30, 5, 1)])
def test_grouped_heads(dtype, queries, heads, groups):
    check(dtype, queries, 45, DIM, batch=2, heads=heads, groups=groups, causal=True)


def test_sections_of_heads_that_do_not_divide_them(monkeypatch):
    pretend(monkeypatch, l2_cache=3 * CACHE_SHARE * 130 * 2 * DIM * 2)
    check("bfloat16", 130, 130, DIM, batch=2, heads=2, groups=2, causal=True)


@pytest.mark.parametrize("causal", [False, True])
def test_key_lengths(dtype, causal):
    check(dtype, 66, 135, DIM, batch=3, causal=causal, key_lengths=np.array([129, 0, 40]))


def test_forms_of_key_lengths(device):
    (q, k, v, _), hosts = inputs("float32", 2, 9, DIM, batch=2)
    forms = [
        (4, [4, 4]),
        ([5], [5, 5]),
        (nd.asarray([3, 0, 7], "int32")[::-2], [7, 3]),
        (nd.asarray([2, 200], "uint8"), [2, 9]),
        (nd.asarray([-3, 1 << 32]), [0, 9]),
        (nd.asarray([1 << 63, 1], "uint64"), [9, 1]),
    ]
    for given, meant in forms:
        out = nn.attention(q, k, v, causal=True, key_lengths=given)
        assert_near([out], formula(*hosts, causal=True, key_lengths=meant), "float32")


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["bool", "float32"])
def test_masks_broadcast(dtype, kind):
    for shape in (2, 2, 66, 35), (2, 1, 1, 35), (66, 1), (2, 66, 35), ():
        values = np.asarray(noise(*shape, seed=5), "float32")
        mask = values > -0.9 if kind == "bool" else np.where(values > -0.9, values, -np.inf)
        check(dtype, 66, 35, DIM, batch=2, heads=2, mask=mask.astype(kind), causal=len(shape) > 2)


def test_a_strided_mask_on_few_queries(dtype):
    arrays, hosts = inputs(dtype, 2, 300, DIM, heads=2)
    (mask,), (host,) = on_device(dtype, noise(600, 2, 2, seed=5))
    found = results(*arrays, mask=mask[::-2].T, key_lengths=290)
    assert_near(found, formula(*hosts, mask=host[::-2].T, key_lengths=290), dtype)


@pytest.mark.parametrize("scale", [0.4, 0, -0.2])
def test_scales(dtype, scale):
    check(dtype, 66, 35, DIM, scale=scale, causal=True)


@pytest.mark.parametrize("kind", ["bool", "float32"])
def test_leading_hidden_tiles_and_rows_that_see_nothing(dtype, kind):
    seen = np.ones((66, 200), bool)
    seen[::2, :192] = seen[[0, 7, 65]] = False
    mask = seen if kind == "bool" else np.where(seen, 0, -np.inf).astype(kind)
    arrays, hosts = inputs(dtype, 66, 200, DIM)
    found = results(*arrays, mask=mask)
    assert_near(found, formula(*hosts, mask=mask), dtype)
    assert not any(x[:, :, [0, 7, 65]].any() for x in found[:2])


def test_queries_before_the_first_key_give_zeros(dtype):
    arrays, hosts = inputs(dtype, 200, 5, DIM)
    found = results(*arrays, causal=True)
    assert_near(found, formula(*hosts, causal=True), dtype)
    assert not any(x[:, :, :195].any() for x in found[:2])


def test_the_lowest_finite_bias_is_not_a_mask(dtype):
    mask = np.zeros((66, 70), "float32")
    mask[1], mask[2, :64] = [np.finfo("float32").min] * 2
    check(dtype, 66, 70, DIM, mask=mask)


def test_huge_scores(dtype, redoing):
    (q, k, v, _), (host_q, host_k, host_v, grad) = inputs(dtype, 66, 70, DIM)
    for factor in 2.0**8, 2.0**40:
        out = nn.attention(q * factor, k, v)
        expected = formula(host_q * factor, host_k, host_v, grad)[0]
        np.testing.assert_allclose(wide(out), expected, 0, 0.03 if dtype == "bfloat16" else 1e-3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("how", ["bool", "float32", "key_lengths"])
@pytest.mark.parametrize(("queries", "keys"), [(66, 135), (1, 300)])
def test_what_hidden_keys_and_values_hold_is_harmless(dtype, queries, keys, how, monkeypatch):
    monkeypatch.setattr(on_cuda, "MAY_REDO", how != "key_lengths")
    seen = np.arange(keys) < 100 if how == "key_lengths" else noise(keys, seed=5) > -0.5
    options = {
        "bool": {"mask": seen},
        "float32": {"mask": np.where(seen, 0, -np.inf).astype("float32")},
        "key_lengths": {"key_lengths": 100},
    }[how]
    (q, k, v, grad), hosts = inputs(dtype, queries, keys, DIM)
    for x in k, v:
        x[:, :, ~seen] = np.resize([np.nan, np.inf, -np.inf], DIM)
    assert_near(results(q, k, v, grad, **options), formula(*hosts, **options), dtype)


def test_a_nan_reaches_only_the_queries_that_see_it(dtype, redoing):
    (q, k, v, grad), hosts = inputs(dtype, 70, 70, DIM)
    v[0, 0, 50, 3] = k[0, 0, 60, 0] = np.nan
    out, for_q, _, _ = results(q, k, v, grad, causal=True)
    right, right_for_q, *_ = formula(*hosts, causal=True)
    spoilt = np.zeros(out.shape, bool)
    spoilt[:, :, 50:, 3] = spoilt[:, :, 60:] = True
    assert_same(nd.isnan(out), spoilt)
    expected = np.where(spoilt, 0, right), right_for_q[:, :, :50]
    assert_near([nd.where(spoilt, 0, out), for_q[:, :, :50]], expected, dtype)
    assert nd.isnan(for_q[:, :, 50:]).all()


def test_a_query_that_sees_nothing_spoils_nothing(dtype, redoing):
    (q, k, v, grad), hosts = inputs(dtype, 70, 120, DIM)
    q[:, :, :4] = grad[:, :, :4] = np.nan
    options = {"causal": True, "key_lengths": 30}
    assert_near(results(q, k, v, grad, **options), formula(*hosts, **options), dtype)


def test_a_packed_projection_needs_no_copy_on_either_side(dtype):
    (packed, grad), hosts = on_device(dtype, noise(2, 66, 3, 2, DIM), noise(2, 66, 2, DIM, seed=1))
    arrays = *packed.transpose(2, 0, 3, 1, 4), grad.transpose(0, 2, 1, 3)
    with counted(launches=0 if packed.device == nd.Device("cpu") else 1 + backward_launches(dtype)):
        found = results(*arrays, causal=True)
    hosts = *hosts[0].transpose(2, 0, 3, 1, 4), hosts[1].transpose(0, 2, 1, 3)
    assert_near(found, formula(*hosts, causal=True), dtype)
    assert all(x.transpose(0, 2, 1, 3).flags.c_contiguous for x in found)


VIEWS = {
    "reversed": lambda xp, x: x[::-1, ::-1, ::-1, :DIM],
    "misaligned": lambda xp, x: x[..., 1 : DIM + 1],
    "gaps": lambda xp, x: x[..., ::2],
    "broadcast": lambda xp, x: xp.broadcast_to(x[:1, :1, :, :DIM], (*x.shape[:3], DIM)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_views(dtype, view):
    arrays, hosts = inputs(dtype, 66, 20, 2 * DIM, batch=2, heads=2, groups=2)
    found = results(*(VIEWS[view](nd, x) for x in arrays))
    assert_near(found, formula(*(VIEWS[view](np, x) for x in hosts)), dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("queries", "heads"), [(1, 1), (1, 8), (3, 4)])
def test_decoding_is_split(dtype, queries, heads):
    (q, k, v, grad), hosts = inputs(dtype, queries, 520, DIM, batch=2, heads=heads)
    lengths = nd.asarray([517, 70])
    k[0, :, 517:] = v[0, :, 517:] = k[1, :, 70:] = v[1, :, 70:] = np.nan
    with counted(launches=0 if q.device == nd.Device("cpu") else 2, downloads=0, uploads=0):
        out, backward = nn.vjp(nn.attention, q, k, v, causal=True, key_lengths=lengths)
    expected = formula(*hosts, causal=True, key_lengths=[517, 70])
    assert_near([out, *backward(grad)], expected, dtype)


def test_more_splits_than_a_warp_has_lanes(monkeypatch):
    pretend(monkeypatch, multiprocessors=132)
    (q, k, v, _), hosts = inputs("bfloat16", 1, 6000, DIM, heads=2)
    for length in 5990, 300:
        out = nn.attention(q, k, v, key_lengths=length)
        assert_near([out], formula(*hosts, key_lengths=length), "bfloat16")


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_a_graph_decodes_over_a_growing_cache(name):
    (q, keys, values, _), hosts = inputs(name, 1, 520, DIM, heads=4, groups=2)
    k, v, length = nd.full_like(keys, np.nan), nd.full_like(values, np.nan), nd.zeros(1, "int32")
    with nd.cuda.Graph() as graph:
        out = nn.attention(q, k, v, key_lengths=length)
    for n in 0, 1, 65, 520:
        k[:, :, :n], v[:, :, :n], length[...] = keys[:, :, :n], values[:, :, :n], n
        graph.launch()
        assert_near([out], formula(*hosts, key_lengths=n), name)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_few_keys_share_their_queries_among_blocks_and_repeat(name):
    arrays, hosts = inputs(name, 690, 20, DIM, heads=3)
    _, backward = nn.vjp(nn.attention, *arrays[:3])
    with counted(launches=backward_launches(name) + 2):
        first = backward(arrays[3])
    again = results(*arrays)
    assert_near(again, formula(*hosts), name)
    assert_same(first, [x.to_numpy() for x in again[1:]])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_narrow_floats_accumulate_in_float32(device, name):
    v = nd.ones((1, 1, 5000, DIM), name)
    assert (nn.attention(nd.zeros((1, 1, 1, DIM), name), v, v) == 1).all()


def test_empty_inputs(device):
    for batch, heads, queries, keys in (0, 2, 3, 4), (1, 0, 3, 4), (1, 2, 0, 4), (1, 2, 3, 0):
        q, k = nd.ones((batch, heads, queries, 8)), nd.ones((batch, heads, keys, 8))
        found = results(q, k, k, q)
        assert [x.shape for x in found] == [q.shape, q.shape, k.shape, k.shape]
        assert not any(x.any() for x in found)


def test_a_gradient_of_another_dtype_and_layout(dtype):
    (q, k, v, _), hosts = inputs(dtype, 66, 20, DIM)
    found = results(q, k, v, nd.broadcast_to(nd.asarray(1.0), q.shape))
    assert_near(found, formula(*hosts[:3], np.ones(q.shape)), dtype)


@pytest.mark.parametrize("written", range(6))
def test_a_write_before_the_backward_pass_is_caught(written):
    with nd.Device("cpu"):
        *arrays, grad = inputs("float32", 2, 3, 4)[0]
        mask, lengths = nd.zeros(3), nd.asarray([2])
    out, backward = nn.vjp(nn.attention, *arrays, mask=mask, key_lengths=lengths)
    [*arrays, mask, lengths, out][written][...] = 1
    with pytest.raises(StaleError):
        backward(grad)


Q, K = (2, 4, 3, 8), (2, 2, 5, 8)


@pytest.mark.parametrize(
    ("shapes", "options", "error", "message"),
    [
        ((Q[1:], K, K), {}, ShapeError, "batch, heads, length, dim"),
        ((Q, K, (2, 2, 6, 8)), {}, ShapeError, "k and v must agree"),
        (((1, 4, 3, 8), K, K), {}, ShapeError, "q and k must agree"),
        (((2, 4, 3, 9), K, K), {}, ShapeError, "q and k must agree"),
        (((2, 3, 3, 8), K, K), {}, ShapeError, "multiple"),
        ((Q, (2, 0, 5, 8), (2, 0, 5, 8)), {}, ShapeError, "multiple"),
        ((Q, K, (2, 2, 5, 257)), {}, ShapeError, "from 1 to 256"),
        ((Q, K, (2, 2, 5, 0)), {}, ShapeError, "from 1 to 256"),
        ((Q, *[(2, 2, 1 << 30, 8)] * 2), {}, ShapeError, "a sequence may have"),
        ((Q, K, K), {"mask": np.ones((5, 3), bool)}, ShapeError, r"\(2, 4, 3, 5\)"),
        ((Q, K, K), {"mask": np.ones((1, 2, 4, 3, 5))}, ShapeError, "mask must broadcast"),
        ((Q, K, K), {"mask": np.ones(5, int)}, DTypeError, "booleans"),
        ((Q, K, K), {"key_lengths": [1, 2, 3]}, ShapeError, "2 sequences"),
        ((Q, K, K), {"key_lengths": [1.0, 2.0]}, DTypeError, "integers"),
        ((Q, K, K), {"scale": np.nan}, ArgumentError, "finite"),
    ],
)
def test_bad_arguments(shapes, options, error, message):
    with pytest.raises(error, match=message):
        nn.attention(*(nd.broadcast_to(nd.ones(()), shape) for shape in shapes), **options)


def test_bad_dtypes_and_devices():
    x = nd.ones(Q, "float32")
    with pytest.raises(DTypeError, match="one dtype"):
        nn.attention(x, x, x.astype("float16"))
    with pytest.raises(DTypeError, match="k must be of float16"):
        nn.attention(x, x.astype(int), x)
    assert nn.attention(x, x, x, key_lengths=nd.ones(2, int)).shape == Q
    with pytest.raises(DeviceError):
        nn.attention(x, x, x, key_lengths=nd.ones(2, int, device="cpu"))
