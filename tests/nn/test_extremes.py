"""Values at the ends of a dtype's range."""

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn


@pytest.mark.parametrize("smoothing", [0, 0.25])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("share", [-1, 1, 1e-10])
def test_cross_entropy_of_equal_huge_logits(device, dtype, share, smoothing):
    logits = nd.full((1, 4), np.finfo(dtype).max * share, dtype)
    loss, backward = nn.vjp(nn.cross_entropy, logits, [0], label_smoothing=smoothing)
    slopes = 0.25 - smoothing / 4 - (1 - smoothing) * np.eye(4)[0]
    assert [float(loss), *backward()[0].ravel().tolist()] == pytest.approx([np.log(4), *slopes])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_float64_mask_beyond_float32_hides_nothing(device, dtype):
    q, k = nd.ones((1, 1, 4, 8), dtype), nd.arange(24.0).reshape(1, 1, 3, 8).astype(dtype)
    v = nd.asarray([1, 2, 6], dtype).reshape(1, 1, 3, 1)
    mask = [[np.finfo("float64").min] * 3, [-1e300, -1e200, -1e250], [1e200, 0, 1e100], [-1e40, -np.inf, -1e40]]  # fmt: skip
    found = nn.attention(q, k, v, mask=nd.asarray(mask))
    assert found.ravel().tolist() == [3, 2, 1, 3.5]
    assert nd.isfinite(nn.attention_scores(q, k, mask=nd.asarray(mask))[0, 0, :3]).all()


def test_rope_keeps_the_layout(device):
    x = nd.ones((2, 5, 3, 8), "float32").transpose(0, 2, 1, 3)
    assert nn.rope(x).strides == x.strides
