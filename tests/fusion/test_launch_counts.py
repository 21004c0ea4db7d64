"""What fuses: each pattern gives NumPy's values in a stated number of launches."""

import numpy as np
import pytest

import ndarray as nd
from benchmarks import fields, workloads
from benchmarks.shapes import standardize
from tests.checks import assert_same, counted, quiet_numpy

LINE, TABLE, CUBE = (1003,), (37, 100), (9, 10, 11)


def check(program, shapes, launches, rtol=2e-5):
    hosts = [np.random.default_rng(n).uniform(0.7, 1, shape) for n, shape in enumerate(shapes)]
    arrays = [nd.asarray(x) for x in hosts]
    with counted(launches=launches):
        found = program(nd, *arrays)
    with quiet_numpy():
        assert_same(found, program(np, *hosts), rtol)


PROGRAMS = [
    (workloads.add, [LINE] * 2, 1),
    (workloads.transposed_add, [(70, 130), (130, 70)], 1),
    (workloads.gelu, [LINE], 1),
    (workloads.option_price, [LINE] * 3, 1),
    (workloads.haversine, [LINE] * 4, 1),
    (workloads.softmax, [TABLE], 1),
    (workloads.layer_norm, [TABLE, (100,), (100,)], 1),
    (workloads.mse, [LINE] * 2, 1),
    (workloads.column_sum, [TABLE], 1),
    (workloads.stencil, [TABLE], 1),
    (workloads.nearest, [(100, 16), (7, 16)], 1),
    (workloads.adam, [LINE] * 4, 1),
    (fields.adam_in_place, [LINE] * 4, 1),
    (fields.heat_2d, [TABLE] * 2, 2),
    (fields.heat_3d, [CUBE] * 2, 2),
    (fields.burgers, [LINE], 1),
    (fields.gray_scott, [TABLE] * 2, 1),
    (fields.kernel_density, [(50, 2), (70, 2)], 1),
    (fields.n_body, [(50, 3), (50,)], 2),
    (fields.mandelbrot, [(20,), (30,)], 5),
    (fields.logistic_regression, [TABLE, (37,), (100,)], 5),
    (fields.mixture_step, [(100,), (16,), (16,)], 3),
    (fields.edges, [(20, 30, 3)], 1),
    (fields.conjugate_gradient, [LINE] * 4, 1),
    (standardize, [TABLE], 1),
]


@pytest.mark.parametrize(
    ("program", "shapes", "launches"), PROGRAMS, ids=[each[0].__name__ for each in PROGRAMS]
)
def test_programs(program, shapes, launches):
    check(program, shapes, launches)


EXPRESSIONS = {
    "(a * 2).T + b.T": 1,
    "xp.exp(a).reshape(-1, 4).sum(1)": 1,
    "(a + b)[::-1, 3:] * 2": 1,
    "(lambda t: t[1:] - t[:-1])(xp.exp(a))": 1,
    "(a.T + 1).T.reshape(-1) * 2": 1,
    "(a + b[0]).reshape(-1) * 2": 1,
    "(a + b[0]).reshape(-1, 37) * 2": 2,  # the two shapes have no common factors
    "a * (b[0] * 2 + 1)": 1,
    "a * b[3, 4]": 1,
    "a * xp.arange(100) + xp.arange(37)[:, None]": 1,
    "a + xp.zeros_like(a) + xp.eye(37, 100)": 1,
    "(a.min(), a.max(), a.mean(), (a * b).sum())": 1,
    "(a.sum(0), a.sum(1))": 2,
    "(a + 1, a * 2, b - a)": 1,
    "(a + 1, b * 2)": 2,
    "xp.sqrt(a.var(1) + b.mean(1))": 1,
    "(a - a.mean(1, keepdims=True)) / a.std(1, keepdims=True)": 1,
    "a / a.sum()": 1,
    "(a - a.mean(0)).sum(1)": 2,
    "xp.log(xp.exp(a - a.max(1)[:, None]).sum(1))": 1,
    "a.sum(1).max()": 2,
    "(a > b).any(0)": 1,
    "(lambda x: x - x.max(1, keepdims=True))(xp.ones_like(a))": 1,
    "xp.eye(37, 100)[5:, ::-1] * a[5:]": 1,
    "xp.roll(a, 1, 0) + xp.roll(a, -1, 1) - 2 * a": 1,
    "xp.roll(a[::-1, 3:], 2, 1)[1:].sum(1)": 1,
    "xp.roll(a, 1, 0)[0, 0] + a[0, 0]": 1,
    "xp.roll(a * b, (1, 2), (0, 1))": 3,
    "xp.exp(-((a[:, None, :3] - b[None, :, :3]) ** 2).sum(-1)).mean(1)": 1,
    "abs(a[:, None, :2] - b[None, :, :2]).max(-1).argmin(0)": 1,
    "xp.signbit((a[:, None, :2] * -0.0 * b[None, :, :2]).sum(-1)).any()": 1,
    "(a[:, :37].T * b[:, :37]).sum(0)": 1,
    "(a[:, :37].T * b[:, :37]).argmax(1)": 1,
    "xp.stack([xp.cos(a) * b, xp.sin(a) * b], -1)": 1,
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions(expression):
    check(eval(f"lambda xp, a, b: {expression}"), [TABLE] * 2, EXPRESSIONS[expression])


# Rows in part of a warp, in a warp, in a block, in the largest block, and too long to hold.
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("shape", "axis", "launches"),
    [((300, 2), 1, 1), ((70, 10), 1, 1), ((70, 256), 1, 1), ((20, 1001), 1, 1), ((18, 4096), 1, 1), ((2, 8000), 1, 1),
     ((70, 8201), 1, 1), ((1, 70_000), 1, 3), ((5, 300), 0, 1), ((200, 40), 0, 1), ((9000, 12), 0, 3), ((4, 50, 6), 1, 1), ((3, 9000, 5), 1, 3)],
    ids=str,
)  # fmt: skip
def test_row_fusion_at_every_length(shape, axis, launches):
    def program(xp, x, residual):
        x += residual
        top = x.max(axis, keepdims=True)
        e = xp.exp(x - top)
        total = e.sum(axis, keepdims=True)
        total *= 2
        return e / total, top + xp.log(total), x

    check(program, [shape] * 2, launches, rtol=1e-12)


@pytest.mark.parametrize("shape", [(16, 40), (300, 257), (33, 5, 70)], ids=str)
def test_a_whole_reduction_of_transposed_operands_is_tiled(shape):
    def program(xp, a, b):
        scaled = a * b.T * b[(0,) * b.ndim]
        found = scaled.sum(), scaled.argmax(), scaled.var(), scaled
        assert xp is np or "Tile<" in nd.explain().kernels[0].source
        return found

    check(program, [shape, shape[::-1]], 1, rtol=1e-12)


@pytest.mark.parametrize(
    "shape", [(18, 128), (34, 252), (6, 6, 255), (10, 380), (10, 1000)], ids=str
)
@pytest.mark.parametrize("halo", [1, 3])
def test_stencils_over_long_rows(shape, halo):
    def program(xp, a, b):
        b[1:-1, ..., halo:-halo] = a[2:, ..., halo:-halo] - a[:-2, ..., 2 * halo :]
        return b

    check(program, [shape] * 2, 1, rtol=0)


def test_a_running_statistic_updated_in_place_applies_once_when_rows_are_long():
    def program(xp, x, running):
        running *= 0.9
        running += x.mean(0)
        return x - running, running

    check(program, [(9000, 12), (12,)], 2, rtol=1e-9)


def test_rolling_an_array_into_itself():
    def program(xp, u, long):
        for _ in range(3):
            u += xp.roll(u, 1, 0)
        shifted = xp.roll(long, 7)
        return u, shifted - shifted.max()

    check(program, [(700, 100), (70_000,)], 3 + 2, rtol=0)


def test_work_that_nothing_can_see_is_dropped():
    x = nd.asarray(np.ones(5))
    with counted(launches=0):
        nd.exp(x).sum()
        scratch = x * 2
        scratch[1:] = 3
        del scratch
    with counted(launches=1):
        x[...] = x.sum() * 0 + nd.ones(5)
        x[...] = 7
    assert x.tolist() == [7] * 5


def test_a_write_that_only_fusion_hides_is_dropped():
    x = nd.asarray(np.ones((4, 3)))
    with counted(launches=1):
        scratch = x * 2
        scratch[1] = 5
        scratch[2] = x.sum(0)
        scratch[...] = x + 1
        result = scratch * 3
        del scratch
    assert_same(result, np.full((4, 3), 6.0))


def test_with_fusion_off_each_operation_is_launched_at_its_call():
    x = nd.asarray(np.ones(5))
    before = nd.stats()
    with nd.configure(fusion=False):
        y = workloads.gelu(nd, x)
        assert (nd.stats() - before).launches == 9
    assert y.tobytes() == workloads.gelu(nd, x).tobytes()


def test_a_cached_plan_is_not_used_where_its_views_overlap():
    host = np.arange(4000.0)
    x = nd.asarray(host)
    for source in (2000, 1001, 1, 0, 999, 2000, 1):
        for array in (host, x):
            array[:1000] = array[source : source + 1000] * 2 + 1
            array[1000:2000] += array[source : source + 1000]
    assert_same(x, host)
