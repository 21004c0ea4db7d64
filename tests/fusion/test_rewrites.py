"""Joins, boundary writes, swapped buffers and reshapes: NumPy's values in few launches."""

import contextlib
from unittest import mock

import numpy as np
import pytest

import ndarray as nd
from ndarray._fusion.rewrites import products
from ndarray.cuda._nvidia import cufft
from tests.checks import agree, assert_same, counted, pattern

PRELUDE = """
def cross(p):
    return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]

def square(p):
    return cross(p) + p[2:, 2:] + p[:-2, :-2] + p[2:, :-2] + p[:-2, 2:]

def walls(u):
    u[0, 1:-1] = u[1, 1:-1]; u[-1, 1:-1] = u[-2, 1:-1]
    u[1:-1, 0] = u[1:-1, 1]; u[1:-1, -1] = u[1:-1, -2]
    u[0, 0] = 0.5 * (u[1, 0] + u[0, 1]); u[0, -1] = 0.5 * (u[1, -1] + u[0, -2])
    u[-1, 0] = 0.5 * (u[-2, 0] + u[-1, 1]); u[-1, -1] = 0.5 * (u[-2, -1] + u[-1, -2])

def normalised(g):
    return (g - g.mean(-1, keepdims=True)) / (g.max(-1, keepdims=True) + 9)
"""


def run(source, xp, shape, **counts):
    """Names that start with an underscore are dropped before anything is launched."""
    x, y = (xp.asarray(pattern(shape, "float64", seed)) for seed in (0, 1))
    names = {"xp": xp, "x": x, "y": y, "r": None, "n": shape[1], "h": shape[1] // 2}
    names["w"] = xp.asarray(pattern((48, shape[1]), "int8"))
    exec(PRELUDE, names)
    with counted(**counts):
        exec(source, names)
        for name in [name for name in names if name[0] == "_" and name[1:2] != "_"]:
            del names[name]
    return [names[name] for name in "xyr"]


JOINS = {
    "r = xp.concatenate([2 * x, abs(y)], axis=1).sum(axis=1)": 1,
    "r = x * y + xp.concatenate([-x[:, h:], x[:, :h]], -1) * y[0]": 1,
    "r = xp.vstack([x, y[:3] + 1, x[::-1]])[2:-1:2].T * 2": 1,
    "r = xp.stack([x + 1, y, x * y], -1).max(-1)": 1,
    "r = xp.stack([x + 1, y]) * 2": 1,
    "r = xp.block([[x, y], [-y, x]]) + 1": 1,
    "r = xp.concatenate([x.astype('float32'), w]).sum(0)": 1,
    "r = xp.append(x[0], 5) * xp.r_[7, y[0]]": 1,
    **{f"r = cross(xp.pad(x, 1, {mode!r})) - 4 * x": 1 for mode in ("constant", "edge", "reflect", "symmetric", "wrap")},
    "r = cross(xp.pad(x * y, 1, constant_values=3))": 1,
    "r = cross(xp.pad(x, 1, 'reflect', reflect_type='odd'))": 1,
    "_p = xp.zeros((len(x) + 2, n + 2)); _p[1:-1, 1:-1] = x; r = cross(_p)": 1,
    "_p = xp.pad(x, 1, 'edge'); x += cross(_p)": 1,
    "r = xp.gradient(x, axis=0) * y": 1,
    "_a, _b = xp.gradient(x); r = _a**2 + _b**2": 1,
    "r = xp.diff(x, prepend=0) + y": 1,
    "r = xp.diff(x, axis=0, append=y[:1]) + y": 1,
    "_d = xp.zeros_like(x); _d[1:] += x[:-1]; _d[:-1] -= x[1:]; r = _d * y": 1,
    # The first part starts on a pack's edge, and ends within one.
    "r = xp.concatenate([x[:, :7], y[:, 7:]], 1).astype('float32') * 2": 1,
    "r = xp.concatenate([w[:, :5], w[::-1, 5:]], 1) + w": 1,
    # What is joined must be read as it was then.
    "_p = xp.concatenate([x, y]); x += 1; r = _p * 2": 2,
    "_x = xp.asarray([1.0, 2.0]); _p = xp.pad(_x, 1); _x[0] = 5; r = _p * 2": 1,
    "_p = xp.empty((2, n)); _p[0] = x[0]; r = _p[0] * 2; _p[1] = r; _p[0] = 1; r = r + _p": 1,
    "r = xp.cumsum(xp.concatenate([x[:2], y[:3]]), 0)": 2,
}  # fmt: skip

WRITES = {
    "y[1:-1] = x[2:] - x[:-2]; y[0] = 2 * x[1]; y[-1] = x[-1] ** 2": 1,
    "for _k in range(12): y[:, _k] = x[:, 0] ** 2 + _k": 1,
    "for _k in range(12): y[0, _k] = _k": 1,
    "y[:, 0] = 1; y[0] = 2; x[-1] = 3; x[1, 2] = 4": 2,
    "x[1:-1, 1:-1] = cross(x)": 1,
    "x[1:-1, 1:-1] += cross(x); walls(x)": 2,
    "x[1:-1, 1:-1] = cross(x); x[0] = x[1]; x[-1] = x[-2]; x[:, 0] = x[:, 1]; x[:, -1] = x[:, -2]": 2,
    "x *= 2; x[0] = -x[1]; x[-1] = -x[-2]; x[:, 0] = 2 * x[:, 1] - x[:, 2]; x[:, -1] = x[:, 1]": 2,
    "x += 1; x[0] = x[-2]; x[-1] = x[1]; x[:, 0] = x[:, -2]; x[:, -1] = x[:, 1]": 2,
    "x += xp.roll(x, 1, 0)": 1,
    "x[1:] -= x[:-1]": 1,
    "_old = x.copy(); x[1:-1, 1:-1] = cross(_old)": 1,
    "r = x.copy(); x[1:-1, 1:-1] = cross(r)": 1,
    "r = x.copy(); x[1:-1, 1:-1] += cross(r); r[1:] -= r[:-1]": 1,
    "for _k in range(3): r = x.copy(); x[1:-1, 1:-1] = cross(r)": 3,
    "r = 2 * x; r[1:] -= x[:-1]; r[:-1] -= x[1:]": 1,
    "r = -4 * x.T; r[1:] += x.T[:-1]; r[:, :-1] += y[0, 0] * x.T[:, 1:]; r *= 3; y += r.T": 2,
    "r = x.astype('float32'); r[::-1][2:] *= y[2:] + 1; r[:, 1:] -= w[0, 1:]; r = r.max(1)": 1,
    "r = x + 1; r[1:] += x[:-1]; r[0] += 1; r[:-1] -= x[1:]": 3,
    "r = x + 1; _t = x[1:] * 2; x += 1; r[1:] += _t; x *= 2": 3,
    "r = x + 1; _t = r[1:] * 2; r[:-1] += _t; r[1:] += r[:-1]": 2,
    # These depend on one another in ways that must be kept.
    "x += 1; x[0] = x[1]; x[1] = x[2]; x[2] = 5": 2,
    "x += 1; x[0] = x[1]; r = x[:, 3] * 2; x[:, 3] = 1; x[:, 0] = x[:, 3]": 4,
    "r = x.copy(); r[0] = 1; x[1:-1, 1:-1] = cross(r)": 3,
}  # fmt: skip

RESHAPES = {
    "r = normalised(x.reshape(4, -1)).reshape(x.shape) * y[0] + y[:, :1]": 1,
    "r = normalised(x.reshape(len(x), 2, -1)).reshape(x.shape) * y[0]": 1,
    "r = (x + y[0]).reshape(-1) * 2": 1,
    "r = (x * y[0]).reshape(-1, 2, h).sum(-1)": 1,
    "r = xp.tile(x[:, :h], 2) * y": 1,
    "r = xp.tile(x[0], (len(x), 1)) + y": 1,
    "r = xp.repeat(x[:, :h] + 1, 2, axis=1) * y": 1,
    "r = xp.repeat(x[::2], 2, axis=0) * y[0]": 1,
    "r = (x + y[0]).reshape(-1, 2).argmax(0)": 1,
    "r = xp.stack([((x[:, k] - x[:, k, None]) * (y[:, 0] * y[:, :1])).sum(1) for k in range(6)], 1)": 1,
}  # fmt: skip

PRODUCTS = {
    "r = x[0] @ (w.astype('float64') * y[0]).T": 1,
    "r = x[:3] @ (w.astype('float64') * y[0]).T": 1,
    "r = x[:4].astype('float16') @ (w.astype('float16') * 2).T": 1,
    "r = (w * 0.5) @ x[:2].T": 1,
    "r = 2 * x @ y[0] + 3 * y @ x[1]": 1,
    "r = y[:, 0] @ abs(x - 1)": 1,
}

COMPONENTS = {
    "_z = (x + 1j * y) ** 2; r = _z.real**2 + _z.imag**2": 1,
    "r = x + 1j * y; y[...] = r.imag * r.real": 1,
    "_z = (x + 1j * y).astype('complex64'); r = _z.imag[1:] - _z.real[:-1]": 1,
    "r = x + 1j * y; r.real *= r.imag": 2,
    "r = (x + 1j * y).view('float64') * 2": 2,
    "r = xp.rint(xp.fft.ifft2(xp.fft.fft2(x + y) * 2).real) + 0": 5,
}

LOOPS = {
    "r = abs(x[:, None] - y).sum(-1).min(1)": 1,
    "r = abs(x[:, None, 1:] - y[:, :-1]).sum(-1).min(0)": 1,
    "r = abs(x.T[:, None] - y.T[::-1]).max(2).sum()": 1,
    "r = xp.linalg.norm(x[:, None] - y[:7], axis=2).argmin(1)": 1,
    "r = (((x[:, None] * y[0] - y) / 4) ** 2).sum(-1).mean(1) + y[:, 0]": 1,
    "r = (x[:, None] >= y - 40).all(-1).sum(1)": 1,
    "r = (x[:, None] * w).argmax(-1).max(1)": 1,
    "r = (x[:, None] - w).var(-1).max(1)": 1,
    "r = (x[:, None].astype('float16') > w).astype('float16').sum(-1).max(1)": 1,
    "r = (x[:, None] + 1j * y).sum(-1).sum(0)": 1,
    "r = (w[:, None] * w).sum(-1, 'int8').min(1)": 1,
    "r = abs(x.reshape(-1, 1, 2, h) - y.reshape(-1, 2, h)).sum((2, 3)).min(1)": 1,
    "_d = abs(x[:, None] - y).sum(-1); r = _d.min(1) + _d.argmin(1)": 1,
    "r = (abs(x[:, None] - y).sum(-1) * (x[:, None] * y).max(-1)).sum(1)": 1,
    "r = (abs(x[:, None] - y).sum(-1)[:, :, None] * x[0]).max(-1).min(1)": 2,
    # The loop reads its arrays late, so they must not have changed, and must not change meanwhile.
    "_d = abs(x[:, None] - y); x += 1; r = _d.sum(-1).min(1)": 3,
    "x[:, 0] = abs(x[:, None] - x[::-1]).sum(-1).min(1)": 2,
    # A kernel might compute these distances once for each round of reductions.
    "_d = abs(x[:, None] - y).sum(-1); r = (_d - _d.min(1, keepdims=True)).sum(1)": 2,
}

CASES = JOINS | WRITES | RESHAPES | PRODUCTS | COMPONENTS | LOOPS


@pytest.mark.parametrize("source", CASES)
def test_launches(source):
    found = run(source, nd, (24, 20), launches=CASES[source], downloads=0)
    assert_same(found, run(source, np, (24, 20)), 1e-14)


@pytest.mark.exhaustive
@pytest.mark.parametrize("shape", [(264, 260), (4, 4)])
@pytest.mark.parametrize("source", [s for s in CASES if "range(" not in s and s not in LOOPS])
def test_other_sizes(source, shape):
    assert_same(run(source, nd, shape), run(source, np, shape), 1e-13)


@pytest.mark.exhaustive
@pytest.mark.parametrize("shape", [(263, 12), (131, 18), (3, 260), (4, 4)])
@pytest.mark.parametrize("source", LOOPS)
def test_loops_at_other_sizes(source, shape):
    """The first two give the simulator's threads squares of four and of two, with ragged edges."""
    assert_same(run(source, nd, shape), run(source, np, shape), 1e-13)


@pytest.mark.parametrize(
    ("rows", "length", "dtype"),
    [
        *[(4, 1001, dtype) for dtype in ("float16", "bfloat16", "float32")],
        pytest.param(256, 4096, "float32", marks=pytest.mark.exhaustive),
    ],
)
def test_a_long_loop_stays_accurate(rows, length, dtype):
    a, b = nd.full((rows, length), 0.1, dtype), nd.zeros((rows, length), dtype)
    exact = float(a[0, 0]) * length
    nd.eval(b)
    with counted(launches=1):
        nearest = abs(a[:, None] - b).sum(-1).min(1)
    assert float(nearest[0]) == pytest.approx(float(nd.asarray(exact, dtype)), rel=1e-6)


def test_nine_points_fuse_only_while_launches_matter_most():
    source = "r = square(xp.pad(x.astype('float32', copy=False), 1, 'wrap'))"
    for shape, launches in ((24, 20), 1), ((264, 260), 3):
        assert_same(run(source, nd, shape, launches=launches), run(source, np, shape))


def stepped(xp, t):
    for _ in range(3):
        old = t.copy()
        t[1:-1, 1:-1] = old[2:, 1:-1] - old[1:-1, :-2]
        t[0], t[:, 0] = t[1], 7
        t[-1] = xp.pad(t[-2], 1, "edge")[2:]
    return old


@pytest.mark.parametrize("error", [nd.errors.OutOfMemoryError("full"), KeyboardInterrupt()])
@pytest.mark.parametrize("method", ["allocate", "launch"])
@pytest.mark.parametrize("failing", range(1, 7))
def test_a_failure_between_swaps_loses_nothing(error, method, failing, backend, monkeypatch):
    host, calls = pattern((6, 7)), []
    t, owner = nd.asarray(host), backend if method == "allocate" else backend.context
    real = getattr(owner, method)

    def sometimes(*arguments):
        calls.append(None)
        if len(calls) == failing:
            raise error
        return real(*arguments)

    old = stepped(nd, t)
    monkeypatch.setattr(owner, method, sometimes)
    with nd.configure(replay=False), contextlib.suppress(type(error)):
        nd.eval()
    assert_same((old, t), (stepped(np, host), host))
    assert len(calls) > failing or method == "allocate"


@pytest.mark.parametrize("holder", ["graph", "loan"])
def test_a_buffer_that_others_know_is_never_swapped(holder):
    t = nd.arange(10.0)
    nd.eval(t)
    if holder == "graph":
        with nd.cuda.Graph() as graph:
            seen = t * 1
    else:
        seen = nd.from_dlpack(t)
    with nd.fuse():
        t[1:] -= t[:-1]
    if holder == "graph":
        graph.launch()
    assert seen.tolist() == [0] + [1] * 9


def test_a_steady_stencil_keeps_two_buffers(backend):
    t = nd.zeros((300, 300))
    nd.eval(t)
    before = backend.pool.allocations
    for _ in range(40):
        t[1:-1, 1:-1] = t[2:, 1:-1] + t[1:-1, :-2] + 1
    nd.eval(t)
    assert backend.pool.allocations - before == 1 and float(t[1, 1]) == 40


def test_explain_follows_a_swapped_array():
    t = nd.asarray(pattern(10))
    t[1:] -= t[:-1]
    assert [each.operations for each in nd.explain(t).kernels] == [("copy", "subtract", "copy")]


def test_an_opaque_operation_goes_on_after_a_failure_with_its_own_buffer():
    host = pattern(64, "complex128")
    x = nd.asarray(host)
    spectrum = nd.fft.fft(nd.roll(nd.roll(x * 2, 1) * 2, 1))
    full = nd.errors.OutOfMemoryError("full")
    with mock.patch.object(cufft.FftPlan, "execute", side_effect=full), pytest.raises(MemoryError):
        nd.eval(spectrum)
    np.testing.assert_allclose(spectrum.to_numpy(), np.fft.fft(np.roll(4 * host, 2)), atol=1e-10)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "complex64"])
@pytest.mark.parametrize("cut", [16, 21])
def test_joins_of_every_pack_width(dtype, cut):
    joined = f"xp.concatenate([a[:, :{cut}], b[:, {cut}:]], 1)"
    arrays = pattern((9, 48), dtype), pattern((9, 48), dtype, 1)
    agree(f"{joined} * b", *arrays)
    agree(f"{joined}.max(1), xp.vstack([a[1:], b[:1]]).min(0)", *arrays)
    agree(f"xp.append(a[0, :{cut}], b[1, :-3]) * b[2, 0]", *arrays)


@pytest.mark.parametrize(
    ("rows", "inner", "columns", "dtype", "is_summed"),
    [
        (2, 1030, 70, "float32", True),
        (4, 1030, 70, "float32", True),
        (5, 1030, 70, "float32", False),
        (2, 1030, 60, "float32", False),
        (2, 1000, 70, "float32", False),
        (2, 1030, 70, "float64", False),
    ],
)
def test_a_few_rows_times_a_large_matrix(rows, inner, columns, dtype, is_summed, monkeypatch):
    monkeypatch.setattr(products, "MIN_ELEMENTS", 1 << 16)
    hosts = [pattern(shape, dtype) for shape in [(rows, inner), (inner, columns), (columns,)]]
    arrays = [nd.asarray(each) for each in hosts]
    for program in (
        lambda x, w, b: x @ w,
        lambda x, w, b: w.T @ x.T,
        lambda x, w, b: np.maximum(x @ w + b, 0),
    ):
        result = program(*arrays)
        assert ("cublas" not in nd.explain(result).kernels[0].name) == is_summed
        assert_same(result, program(*hosts), 1e-5)


@pytest.mark.parametrize(
    ("rows", "inner", "columns", "dtype", "is_full"),
    [
        (1, 4096, 32, "float16", True),
        (4, 768, 64, "bfloat16", True),
        (7, 256, 16, "float16", True),
        (2, 512, 32, "float32", True),
        (1, 8192, 4, "float16", True),
        pytest.param(2, 8192, 4096, "float16", True, marks=pytest.mark.gpu),
        (1, 520, 32, "float16", False),
        (1, 512, 33, "float16", False),
    ],
)
def test_weights_of_one_byte(rows, inner, columns, dtype, is_full):
    random = np.random.default_rng(0)
    w = random.integers(-128, 128, (columns, inner), "int8")
    x = random.integers(-2, 3, (rows, inner)) / 4  # so that every sum is exact
    scale = 0.5 ** random.integers(6, size=(columns, 1))
    left, weights = nd.asarray(x, dtype), nd.asarray(w)
    nd.eval(left, scales := nd.asarray(scale, dtype))
    result = left @ (weights.astype(dtype) * scales).T
    (kernel,) = nd.explain(result).kernels
    assert ("Full<" in kernel.source) == is_full
    assert result.tolist() == nd.asarray(x @ (w * scale).T, dtype).tolist()


@pytest.mark.parametrize(
    ("inner", "dtype", "is_once"),
    [(264, "bfloat16", True), (9000, "float16", True), (263, "float16", False), (264, "f4", False)],
)
def test_weights_of_two_bytes_are_not_kept_in_the_cache(inner, dtype, is_once):
    random = np.random.default_rng(0)
    w, x = random.integers(-2, 3, (37, inner)), random.integers(-2, 3, inner)
    nd.eval(weights := nd.asarray(w, dtype), vector := nd.asarray(x, dtype))
    (kernel,) = nd.explain(result := weights @ vector).kernels
    assert kernel.source.count("load_once") == is_once
    assert result.tolist() == nd.asarray(w @ x, dtype).tolist()


def test_other_reductions_of_bytes_and_vectors():
    m, v = pattern((2, 32, 1024), "int8"), pattern(1024, "float32")
    agree(
        "(a * b).argmax(-1), xp.where(a > 0, b, 0).max(-1), (a[:, :, 512:] * b[:512]).min(2)", m, v
    )


# With the launches, and the arrays' worth of memory that they move.
ROWS = {
    "r = (normalised(x) * y[0]).sum()": (2, 1),
    "r = normalised(x); y = r.max()": (2, 2),
    "r = (normalised(x) * y).sum(0)": (2, 3),
    "_z = normalised(x) * y; r = _z.sum(0); x = _z.sum(1)": (2, 4),
    "r = normalised(normalised(x) * y[0])": (1, 2),
    # The small work between the two is moved ahead of both.
    "_z = normalised(x); y = _z.max(); r = (_z * xp.cumsum(x[0])).sum(1)": (4, 3),
    "_z = normalised(x); y = _z.max(); _v = x[0] * 2; r = (_z * _v).sum(1); x = _v + 1": (3, 1),
    # An input that has changed cannot be read again.
    "_z = normalised(x) * y; y += 1; r = _z.sum(0)": (2, 4),
}


@pytest.mark.parametrize("source", ROWS)
def test_rows_that_are_reduced_along_other_axes(source):
    shape, (launches, arrays) = (264, 260), ROWS[source]
    assert_same(run(source, nd, shape, launches=launches), run(source, np, shape), 1e-11)
    names = {"xp": nd, "x": nd.ones(shape), "y": nd.ones(shape)}
    nd.eval()
    exec(PRELUDE + source, names)
    names.update(_z=None, _v=None)
    assert round(sum(each.nbytes for each in nd.explain().kernels) / (8 * 264 * 260)) == arrays
