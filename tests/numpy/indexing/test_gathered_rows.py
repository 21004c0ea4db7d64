"""Gathers of whole slices, which a GPU takes in packs."""

import numpy as np
import pytest

import ndarray as nd
from tests.checks import agree

INDICES = np.array([3, -1, 0, 3, 6, -7, 2, 5, 1] * 5)
EXPRESSIONS = [
    "a[b]",
    "a[::-1, 1:][b]",
    "a[:, ::-1][b]",
    "a[b] + a[0]",
    "a[b].max(0), a[b].max(1)",
    "a[b.reshape(-1, 3)].min(1)",
    "xp.take_along_axis(a, xp.broadcast_to(b[:, None], (45, a.shape[1])), 0)",
]


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("length", [17, 20, 48])
def test_gathered_rows_are_numpys(dtype, length):
    table = np.random.default_rng(0).integers(100, size=(7, length)).astype(dtype)
    for expression in EXPRESSIONS:
        agree(expression, table, INDICES)


def test_a_row_out_of_range_is_zeros_and_an_error():
    rows = nd.ones((3, 32), "float32")[nd.asarray([0, 3, -1])]
    with pytest.raises(IndexError, match="3"):
        nd.synchronize()
    assert rows.sum(1).tolist() == [32, 0, 32]


@pytest.mark.parametrize(("length", "is_packed"), [(4, False), (16, True), (256, True)])
def test_a_pack_of_a_long_row_loads_one_index(length, is_packed):
    table, indices = nd.ones((7, length), "float32"), nd.asarray(INDICES)
    nd.eval(table)
    (kernel,) = nd.explain(table[indices]).kernels
    assert ("Walk<Side<int32, 2, 4," in kernel.source) == is_packed
