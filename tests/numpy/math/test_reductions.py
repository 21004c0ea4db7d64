"""Reductions against NumPy: every dtype, every choice of axes, and every launch rule."""

import itertools

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern

EXACT = "a.sum({0}), a.max({0}), a.min({0}), a.any({0}), a.all({0})"
SEARCHES = "a.argmax({0}), a.argmin({0})"


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(device, dtype):
    values = pattern((5, 70), dtype)
    agree(f"({EXACT}, {SEARCHES}, a[:, :4].prod({{0}}) + 0)".format(1), values)
    agree(
        "(a.mean(0), a.var(0), a.std(0, ddof=1))", values, rtol={"float16": 2e-3}.get(dtype, 1e-6)
    )


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "axes",
    [axes for count in range(4) for axes in itertools.combinations(range(3), count)],
    ids=str,
)
def test_every_choice_of_axes(device, axes, order):
    values = np.asarray(pattern((6, 9, 20)), order=order)
    agree(
        f"(a.sum({axes}), a.max({axes}, keepdims=True), a[::-1, 1:, ::2].min({axes}))",
        values,
        layout=True,
    )


SHAPES = [
    (1, 70_001),
    (3, 40_000),
    (40_000, 3),
    (20, 9000),
    (9000, 20),
    (300, 129),
    (70, 1031),
    (129, 2),
    (700, 16),
    (33, 1024),
]


@pytest.mark.exhaustive
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_shape_is_one_reproducible_kernel(shape, axis):
    values = pattern(shape) + 1000
    x = nd.asarray(values)

    def reductions():
        return (x - 1000).sum(axis), x.argmax(axis), x.var(axis), x.min(axis)

    if shape[0] > 1 or axis != 0:
        with counted(launches=1):
            first = reductions()
    first, second = reductions(), reductions()
    exact = values.astype("float64")
    assert_same(first[:2], ((values - 1000).sum(axis), values.argmax(axis)))
    assert_same(first[2:], (exact.var(axis).astype("float32"), values.min(axis)), rtol=2e-6)
    assert first[2].tobytes() == second[2].tobytes()


@pytest.mark.parametrize(
    "expression",
    [
        "a.sum(dtype='float64'), a.sum(0, 'int8'), a.sum(initial=5), a.prod(1, initial=2) + 0, a.sum(where=a > 0), a.sum(dtype=bool)",
        "a.max(initial=9), a.min(1, initial=0, where=a > 0), (a > 0).any(where=a < 0), a.all(1, where=a > 0)",
        "a.mean(where=a > 0), a.var(1, where=a > -3), xp.var(a, correction=1), a.mean(dtype='float64'), a.std(ddof=99)",
        "a.var(1, mean=a.mean(1, keepdims=True)), xp.count_nonzero(a, 0), xp.amax(a), xp.sum([1, 2])",
        "a.sum(0, out=a[0]), a, a.argmax(1, out=xp.zeros(3, int)), a.mean(1, out=xp.zeros(3))",
        "a[:0].sum(0), a[:0].prod(), a[:0].mean(0), a[:0].var(0), a[:0].any(), a[:0].all(), a[:0].max(1), a[:0].argmax(1)",
        "a[:1].sum(0), a[:1].var(0), a[:1].argmax(0), a[0, 0].sum(), a[0, 0].max(0), a[0, 0].argmin(), 1 / (a[:1] * -0.0).sum(0)",
        "a.argmax(keepdims=True), a.T.argmin(), a[::-1].argmax(0), xp.broadcast_to(a[0], (9, 4)).sum(0), xp.broadcast_to(a[0], (9, 4)).argmax(0)",
        "(a / 0 * 0).max(), (a / (a + 1)).argmax(), (a / a).argmin(1), (a / a).min(1), (a / 0).var(1), (a - xp.inf).argmax()",
        "a[:0].max()", "a[:0].argmin(0)", "a.max(where=a > 0)", "a.sum(2)", "a.sum((0, 0))", "a.sum(0.5)", "a.sum(True)",
        "a.argmax((0, 1))", "a.sum(0, out=a)", "xp.var(a, ddof=1, correction=1)",
    ],
)  # fmt: skip
def test_options_and_edges(device, expression):
    agree(f"({expression},)", pattern((3, 4)), rtol=1e-6)


def test_a_bad_axis_is_numpys_axis_error(device):
    with pytest.raises(np.exceptions.AxisError, match="axis -3 is out of bounds"):
        nd.ones((2, 2)).mean(-3)


def test_a_long_float32_sum_stays_accurate():
    values = np.random.default_rng(0).random(1 << 20, "float32")
    assert float(nd.asarray(values).sum()) == pytest.approx(values.sum(dtype="float64"), rel=1e-6)


def test_minmax(device):
    host = np.array([[3, -1, 4], [1, np.nan, -9]], "f4")
    x, low, high = nd.asarray(host), nd.empty((2, 1)), nd.empty((2, 1), "f4")
    assert_same(nd.minmax(x, 0), (host.min(0), host.max(0)))
    found = nd.minmax(x, 1, (low, high), True, (-2, 3), x == x)
    assert found[0] is low and found[1] is high
    assert (low.tolist(), high.tolist()) == ([[-2], [-9]], [[4], [3]])
    with pytest.raises(TypeError, match="tuple"):
        nd.minmax(x, out=low)
    with pytest.raises(ValueError, match="two entries"):
        nd.minmax(x, initial=(1,))
