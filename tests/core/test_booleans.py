"""Any byte but 0 is true, as in Pillow's 1-bit images and in views of other data."""

import numpy as np
import pytest

import ndarray as nd
from tests.checks import agree, assert_same, pattern

BYTES = np.random.default_rng(0).choice(np.array([0, 0, 1, 2, 128, 255], "u1"), (40, 48))


@pytest.mark.parametrize(
    "program",
    [
        "a.sum(), a.sum(0), a.T.sum(0), a.mean(), a.astype('f4'), a[::3, 1::5] * 3",
        "~a, a == a[::-1], a ^ a[::-1], a & a[::-1], a[:, :40].T + b[:, :40], a.all(1)",
        "b[a], a[a].sum(), xp.where(a, b, 0), xp.nonzero(a), xp.packbits(a), b.sum(where=a)",
        "a.cumsum(), a.cumsum(0), xp.roll(a, 1, 0) + 0, a[xp.asarray([3, 1])] + 0, xp.bincount(a[0])",
        "a @ a.T, a @ b.T, xp.convolve(a[0], a[1, :2], 'same'), xp.sort(a) + 0",
    ],
)
def test_results_are_numpys(device, program):
    agree(program, BYTES.view(bool), pattern((40, 48)))


def test_views_and_imports(device):
    count = np.count_nonzero(BYTES)
    assert int(nd.asarray(BYTES).view(bool).sum()) == count
    assert int(nd.frombuffer(BYTES.tobytes(), bool).sum()) == count
    assert int(nd.from_dlpack(BYTES.view(bool), device=device).sum()) == count


def test_a_mask_of_attention(device):
    x = nd.asarray(pattern((1, 1, 40, 8)))
    found, expected = (
        nd.nn.attention(x, x, x, mask=mask[:, :40]) for mask in (BYTES.view(bool), BYTES != 0)
    )
    assert_same(found, expected.to_numpy())
