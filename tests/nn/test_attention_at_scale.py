"""Attention at sizes that need a real GPU: its error beside PyTorch's, its memory and its reach."""

import pytest

import ndarray as nd
from ndarray import nn
from tests.nn.attention_formula import NAMES, assert_near, formula, inputs, results

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("without_redoing")]


def passes(torch, function, q, k, v, grad):
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    out = function(*leaves)
    return out.detach(), *torch.autograd.grad(out, leaves, grad)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("queries", "keys", "dim", "groups", "causal"),
    [
        *((2000, 2000, dim, 8, causal) for dim in (64, 128) for causal in (False, True)),
        (1024, 1024, 32, 8, True),
        (1000, 1000, 96, 2, True),
        (777, 777, 256, 1, True),
        (300, 3000, 128, 2, True),
        (3000, 77, 64, 8, False),
        (1, 30000, 128, 2, False),
        (4, 9000, 64, 1, True),
    ],
)
def test_the_error_is_at_most_twice_that_of_flash(dtype, queries, keys, dim, groups, causal):
    torch = pytest.importorskip("torch")
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.attention.bias import causal_lower_right

    torch.manual_seed(0)
    rows, columns = (2, 8, queries, dim), (2, groups, keys, dim)
    tensors = [
        torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")
        for shape in (rows, columns, columns, rows)
    ]

    def shared(*arrays):
        return [x.repeat_interleave(8 // groups, 1) for x in arrays]

    def exact(q, k, v):
        k, v = shared(k, v)
        scores = q @ k.mT * dim**-0.5
        if causal:
            seen = torch.ones(queries, keys, dtype=torch.bool, device="cuda").tril(keys - queries)
            scores = scores.masked_fill(~seen, -torch.inf)
        return scores.softmax(-1) @ v

    def flash(q, k, v):
        mask = causal_lower_right(queries, keys) if causal else None
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return torch.nn.functional.scaled_dot_product_attention(q, *shared(k, v), mask)

    expected, theirs = passes(torch, exact, *(x.double() for x in tensors)), passes(torch, flash, *tensors)  # fmt: skip
    arrays = [nd.asarray(x, copy=True) for x in tensors]
    found, again = results(*arrays, causal=causal), results(*arrays, causal=causal)
    assert all((x == y).all() for x, y in zip(found, again, strict=True))
    for name, ours, peer, right in zip(NAMES[:4], found, theirs, expected, strict=True):
        error, bound = torch.from_dlpack(ours).double() - right, peer.double() - right
        assert error.norm() <= 2 * bound.norm(), name
        assert error.abs().max() <= 2 * bound.abs().max(), name


@pytest.mark.parametrize(("dtype", "length"), [("bfloat16", 1 << 17), ("float32", 1 << 15)])
def test_memory_is_linear_in_the_length(dtype, length):
    x = nd.ones((1, 2, length, 64), dtype)
    nd.synchronize()
    before = nd.cuda.memory.stats()
    out, _, _, for_v = results(x, x, x, x)
    nd.synchronize()
    after = nd.cuda.memory.stats()
    assert after.peak <= max(before.peak, before.in_use + 16 * x.nbytes)
    assert (out == 1).all() and abs(for_v - 1).max() < 0.01


@pytest.mark.parametrize("queries", [1, 128])
def test_a_cache_of_more_than_two_to_the_32_elements(whole_card, queries):
    cache = nd.zeros((3, 2, 1 << 23, 128), "bfloat16")
    cache[2, 1, -2] = 4
    out = nn.attention(nd.ones((3, 2, queries, 128), "bfloat16"), cache, cache)
    assert (out[2, 1] == 4).all() and not out[:2].any() and not out[2, 0].any()


@pytest.mark.parametrize(("dtype", "dim"), [("float16", 64), ("bfloat16", 128)])
def test_a_high_cap_does_not_magnify_the_error_of_the_cards_tanh(dtype, dim):
    arrays, hosts = inputs(dtype, 1500, 1500, dim)
    options = {"causal": True, "window": (700, 0), "softcap": 50.0, "scale": 2 * dim**-0.5}
    assert_near(results(*arrays, **options), formula(*hosts, **options), dtype)


@pytest.mark.parametrize(("shape", "length"), [((2, 1, 1 << 16), 1 << 16), ((4096, 4096), 4096)])
def test_the_gradient_of_a_shared_mask_stores_few_slopes(shape, length):
    x = nd.ones(((1 << 17) // length, 2, length, 64), "bfloat16")
    mask = nd.zeros(shape, "float32")
    nd.synchronize()
    before = nd.cuda.memory.stats()
    out, backward = nd.vjp(lambda mask: nn.attention(x, x, x, mask=mask), mask)
    (found,) = backward(out)
    nd.synchronize()
    assert nd.cuda.memory.stats().peak <= max(before.peak, before.in_use + (1 << 30))
    assert not found.any()  # the values are all alike, so the weights do not matter


def test_pages_beyond_two_to_the_32_elements(whole_card):
    pages = nd.zeros((3 << 19, 2, 16, 128), "bfloat16")
    pages[-1, 1, 3] = 4
    q = nd.ones((1, 2, 1, 128), "bfloat16")
    out = nn.attention_paged(q, pages, pages, [[0, len(pages) - 1]], 20)
    assert (out[0, 1] == 4).all() and not out[0, 0].any()
