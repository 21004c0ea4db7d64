"""`ndarray.linalg` against NumPy. Where signs are free, factors are judged by their properties."""

import inspect
import itertools

import numpy as np
import pytest

import ndarray as nd
from tests import simulator
from tests.checks import agree, assert_same, counted, pattern, quiet_numpy

INEXACT = ["float32", "float64", "complex64", "complex128"]
# Alone, in a loop, and in batches on either side of each routine's limits.
SQUARES = [
    (1, 1),
    (5, 5),
    (1, 4, 4),
    (2, 200, 200),
    (3, 1, 1),
    (2, 3, 4, 4),
    (3, 20, 20),
    (3, 35, 35),
]
OBLONGS = [
    (7, 3),
    (3, 7),
    (5, 1),
    (70, 4),
    (4, 70),
    (3, 6, 2),
    (3, 2, 6),
    (3, 40, 5),
    (2, 34, 40),
    (2, 300, 120),
]


def sweep(shapes, simulated):
    """Every dtype and shape, of which the simulator runs those listed."""
    cases = list(itertools.product(INEXACT, shapes))
    assert set(simulated) <= set(cases)
    runs = [
        pytest.param(
            device, *case, marks=pytest.mark.gpu if slow else (), id=f"{device}-{case[0]}-{case[1]}"
        )
        for device in ("cpu", "cuda:0")
        for case in cases
        for slow in [device != "cpu" and case not in simulated]
    ]
    return pytest.mark.parametrize(("device", "dtype", "shape"), runs, indirect=["device"])


ALONE, BATCHED, LOOPED = ("float64", (5, 5)), ("complex64", (3, 35, 35)), ("float64", (2, 200, 200))
TINY = "complex64", (2, 3, 4, 4)


def noise(shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


def conditioned(shape, dtype="float64"):
    """Singular values from 1/2 to 2, in matrices that need pivoting."""
    u, s, vh = np.linalg.svd(noise(shape, dtype), full_matrices=False)
    return (u * np.geomspace(0.5, 2, s.shape[-1]) @ vh).astype(dtype)


def adjoint(a):
    return a.mT.conj()


def assert_close(found, expected, roundings=400):
    """Within some roundings of the largest expected element, and in C order if on the device."""
    if isinstance(expected, tuple):
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, roundings)
        return
    if isinstance(found, nd.NDArray):
        assert found.dtype == expected.dtype and found.flags.c_contiguous
        found = found.to_numpy()
    assert found.shape == expected.shape
    unit = np.finfo(found.dtype).eps if found.dtype.kind in "fc" else 0
    largest = abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=roundings * unit * largest)


def called(name, *inputs, **options):
    """The result of NumPy's function on device arrays, which it must leave as they were."""
    arrays = [nd.asarray(x) for x in inputs]
    result = getattr(np.linalg, name)(*arrays, **options)
    assert_same(arrays, inputs)
    return result


def compare(name, *inputs, roundings=400, **options):
    with quiet_numpy():
        expected = getattr(np.linalg, name)(*inputs, **options)
    assert_close(called(name, *inputs, **options), expected, roundings)


def on_host(results, like):
    for ours, theirs in zip(results, like, strict=True):
        assert (ours.shape, ours.dtype, ours.flags.c_contiguous) == (
            theirs.shape,
            theirs.dtype,
            True,
        )
    assert results._fields == like._fields
    return [x.to_numpy() for x in results]


def assert_orthonormal(q):
    gram = adjoint(q) @ q
    assert_close(gram, np.broadcast_to(np.eye(q.shape[-1]), gram.shape))


def test_the_names_and_parameters_are_numpys():
    assert sorted(nd.linalg.__all__) == sorted(np.linalg.__all__)
    assert nd.linalg.LinAlgError is np.linalg.LinAlgError
    for name in set(np.linalg.__all__) - {"LinAlgError"}:
        ours, theirs = (
            inspect.signature(getattr(xp.linalg, name)).parameters.values() for xp in (nd, np)
        )
        for a, b in zip(ours, theirs, strict=True):
            assert a.kind == b.kind and (a.name == b.name or a.kind == a.POSITIONAL_ONLY), name


@sweep(SQUARES, [ALONE, LOOPED, TINY, BATCHED])
def test_equations_and_determinants(device, dtype, shape):
    a = conditioned(shape, dtype)
    compare("inv", a)
    compare("solve", a, noise(shape[-1:], dtype))
    compare("solve", a, noise((*shape[:-1], 3), dtype))
    compare("det", a, roundings=2000)
    compare("slogdet", 8 * a, roundings=2000)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 3), (4, 3, 2)),
        ((1, 1, 3, 3), (4, 3, 2)),
        ((2, 1, 3, 3), (4, 3, 2)),
        ((4, 3, 3), (3, 3)),
    ],
)
def test_solve_broadcasts(device, left, right):
    compare("solve", conditioned(left), noise(right))


@sweep(SQUARES, [ALONE, LOOPED, TINY])
def test_cholesky_reads_one_triangle(device, dtype, shape):
    a = conditioned(shape, dtype)
    a, lower = a @ adjoint(a), np.tri(shape[-1], dtype=bool)
    compare("cholesky", np.where(lower, a, np.nan))
    compare("cholesky", np.where(lower.T, a, np.nan), upper=True)


@sweep(
    SQUARES + OBLONGS,
    [
        ("float64", (7, 3)),
        ("float64", (3, 7)),
        ("float64", (2, 300, 120)),
        ("complex64", (3, 2, 6)),
        ("complex64", (3, 40, 5)),
    ],
)
def test_qr(device, dtype, shape):
    a = conditioned(shape, dtype)
    for mode in ("reduced", "complete"):
        q, r = on_host(called("qr", a, mode=mode), np.linalg.qr(a, mode))
        assert_orthonormal(q)
        assert_close(q @ r, a)
        assert not np.tril(r, -1).any()
    assert_close(called("qr", a, mode="r"), r[..., : min(shape[-2:]), :])
    if shape[-2] > shape[-1]:  # otherwise the last reflector is free to do nothing
        compare("qr", a, mode="raw")


@sweep(OBLONGS, [("float64", (70, 4)), ("float32", (3, 7)), ("complex64", (3, 40, 5))])
def test_q_is_the_same_when_products_form_it(device, dtype, shape, monkeypatch):
    inputs = conditioned(shape, dtype), np.zeros(shape, dtype), np.eye(*shape[-2:], dtype=dtype)
    expected = [called("qr", a).Q.to_numpy() for a in inputs]
    monkeypatch.setattr("ndarray.linalg._factors.MOST_LIBRARY_ROWS", 0)
    for a, q in zip(inputs, expected, strict=True):
        assert_close(called("qr", a).Q, q)


@pytest.mark.exhaustive
def test_qr_of_a_very_tall_matrix(device):
    q, r = nd.linalg.qr(nd.full((1 << 24, 1), 3.0))
    found = r.item(), float(q.min()), float(q.max())
    assert found == pytest.approx((-3 * 4096, -1 / 4096, -1 / 4096), rel=1e-9)


@sweep(SQUARES, [ALONE, TINY, BATCHED])
def test_eigh_reads_one_triangle(device, dtype, shape):
    a = noise(shape, dtype)
    whole = a + adjoint(a)
    junk = 1j * np.eye(shape[-1], dtype=dtype) if whole.dtype.kind == "c" else 0
    for triangle, keep in (
        ("L", np.tri(shape[-1], dtype=bool)),
        ("u", np.tri(shape[-1], dtype=bool).T),
    ):
        given = np.where(keep, whole + junk, np.nan)
        w, v = on_host(called("eigh", given, UPLO=triangle), np.linalg.eigh(whole))
        assert_orthonormal(v)
        assert_close(v * w[..., None, :] @ adjoint(v), whole, 1000)
        assert_close(w, np.linalg.eigvalsh(whole))
    compare("eigvalsh", given, UPLO="U")


@sweep(SQUARES[:3] + SQUARES[4:], [ALONE, ("float64", (2, 3, 4, 4)), TINY])
def test_eig(device, dtype, shape):
    a = noise(shape, dtype)
    expected = np.linalg.eig(a)
    w, v = on_host(called("eig", a), expected)
    assert_close(v * w[..., None, :], a @ v, 1000)
    assert_close(np.linalg.norm(v, axis=-2), np.ones(w.shape))
    for values in (w, called("eigvals", a).to_numpy()):
        nearest = abs(values[..., None, :] - expected.eigenvalues[..., None]).argmin(-1)
        assert_close(np.take_along_axis(values, nearest, -1), expected.eigenvalues, 2000)


def test_real_eigenvalues_have_the_dtype_that_numpy_gives_them(device):
    a = np.array([[2.0, 1.0], [0.0, 5.0]])
    w, v = on_host(called("eig", a), np.linalg.eig(a))
    assert_close(a @ v, v * w)
    assert_close(np.sort(w), np.array([2, 5]))


@sweep(
    SQUARES + OBLONGS,
    [
        ALONE,
        ("float64", (3, 7)),
        ("float64", (70, 4)),
        ("complex64", (3, 2, 6)),
        ("complex64", (3, 40, 5)),
    ],
)
def test_svd(device, dtype, shape):
    a, k = noise(shape, dtype), min(shape[-2:])
    for full in (True, False):
        u, s, vh = on_host(called("svd", a, full_matrices=full), np.linalg.svd(a, full))
        assert_orthonormal(u)
        assert_orthonormal(adjoint(vh))
        assert_close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a, 1000)
        assert_close(s, np.linalg.svdvals(a))
    compare("svdvals", a)


@pytest.mark.parametrize("shape", [(5, 5), (5, 3), (70, 4), (4, 70)])
def test_singular_vectors_keep_lapacks_signs_on_the_cpu(shape):
    with nd.Device("cpu"):
        compare("svd", noise(shape, "complex128"), full_matrices=False)


@sweep([(5, 5), (2, 3, 4, 4)], [ALONE])
def test_hermitian_svd(device, dtype, shape):
    a = noise(shape, dtype)
    a = a + adjoint(a)
    u, s, vh = on_host(called("svd", a, hermitian=True), np.linalg.svd(a))
    assert_close(u * s[..., None, :] @ vh, a)
    assert_close(s, np.linalg.svdvals(a))
    compare("svd", a, compute_uv=False, hermitian=True)
    compare("pinv", a, hermitian=True, roundings=4000)


@sweep([(5, 5), (3, 4, 4), (3, 40, 5), (3, 35, 35), (35, 35)], [("float64", (3, 4, 4))])
def test_factors_of_deficient_matrices_are_orthonormal(device, dtype, shape):
    for a in (np.zeros(shape, dtype), np.ones(shape, dtype)):
        q, r = (x.to_numpy() for x in called("qr", a))
        u, s, vh = (x.to_numpy() for x in called("svd", a, full_matrices=False))
        w, v = (x.to_numpy() for x in called("eigh", a.mT @ a))
        for factor in (q, u, vh, v):
            assert_orthonormal(factor)
        assert_close(
            (q @ r, u * s[..., None, :] @ vh, v * w[..., None, :] @ adjoint(v)), (a, a, a.mT @ a)
        )


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_scales(device, scale):
    a = noise((3, 4, 4)) * scale
    compare("svdvals", a)
    compare("eigvalsh", a)
    compare("slogdet", a)
    compare("qr", a)
    compare("det", np.diag([scale, scale, -1 / scale, 3 / scale]), roundings=4000)


@sweep([(5, 5), (7, 3), (3, 7), (70, 4)], [("float64", (7, 3)), ("float32", (3, 7))])
def test_least_squares(device, dtype, shape):
    a, b = conditioned(shape, dtype), noise((shape[0], 2), dtype, 1)
    compare("lstsq", a, b)
    compare("lstsq", a, b[:, 0], rcond=0.3)
    compare("pinv", a)
    compare("cond", a)
    a = pattern((shape[0], 2), dtype) @ pattern((2, shape[1]), dtype, 1)  # exactly of rank 2
    compare("lstsq", a, b)
    compare("pinv", a, rtol=1e-13)
    compare("matrix_rank", a)


def test_tolerances_broadcast(device):
    a, each = conditioned((3, 4, 4)), np.array([0.1, 0.3, 0.9])
    compare("matrix_rank", a, tol=each)
    compare("matrix_rank", a, rtol=each)
    compare("pinv", a, rcond=each)
    compare("pinv", a, rtol=None)
    assert [int(called("matrix_rank", np.array([0.0, x]))) for x in (0, 2)] == [0, 1]


@pytest.mark.parametrize("p", [None, -2, 1, -np.inf, "fro", "nuc"])
def test_condition_numbers(device, p):
    a = conditioned((3, 4, 4))
    compare("cond", a, p=p)
    expected = np.linalg.cond(a, p)
    a[1], expected[1] = 0, np.inf
    assert_close(called("cond", a, p=p), expected)
    a[2, 0, 0], expected[2] = np.nan, np.nan
    if p in (None, 2, -2, "nuc") and np.lib.NumpyVersion(np.__version__) < "2.5.4":
        with pytest.raises(np.linalg.LinAlgError):
            called("cond", a, p=p)
    else:
        assert_close(called("cond", a, p=p), expected)


ORDERS = [None, 0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf, "fro", "nuc", "other"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "complex128"])
def test_every_norm(dtype):
    tolerance = {"float16": 4e-3, "float32": 1e-5}.get(dtype, 1e-12)
    axes = [None, 0, -1, (1,), (0, 1), (2, 0), (1, 1), (0, 1, 2), 3]
    with nd.Device("cpu"):
        for shape in [(), (4,), (3, 4), (2, 3, 4), (2, 0, 3)]:
            a = np.asarray(pattern(shape, dtype) + (noise(shape) / 4).astype(dtype))
            for order, axis, keep in itertools.product(ORDERS, axes, (False, True)):
                # The smallest singular value of a singular matrix is only rounding error.
                shift = int(order == -2)
                order = f"float('{order}')" if isinstance(order, float) else repr(order)
                agree(f"xp.linalg.norm(a, {order}, {axis}, {keep}) + {shift}", a, rtol=tolerance)
                if axis != 3:
                    agree(
                        f"xp.linalg.vector_norm(a, ord={order}, axis={axis}, keepdims={keep})",
                        a,
                        rtol=tolerance,
                    )


@pytest.mark.parametrize(
    ("program", "dtype", "launches"),
    [
        ("np.linalg.norm(a - b)", "float32", 1),
        ("np.linalg.norm(a - b)", "complex64", 1),
        ("a / np.linalg.norm(a, axis=1, keepdims=True)", "float32", 1),
        ("np.linalg.vector_norm(a * b, ord=3, axis=0)", "float32", 1),
        ("np.linalg.norm(a - b, np.inf, 1)", "int32", 1),
        ("np.linalg.matrix_norm(a - b, ord=1)", "float32", 2),
    ],
)
def test_norms_fuse(program, dtype, launches):
    hosts = {"a": pattern((40, 50), dtype), "b": pattern((40, 50), dtype, 1)}
    arrays = {name: nd.asarray(x) for name, x in hosts.items()}
    with counted(launches=launches, downloads=0):
        found = eval(program, {"np": np}, arrays)
    assert_same(found, eval(program, {"np": np}, hosts), rtol=1e-5)


def test_bfloat16_has_norms_but_no_factorisations(device):
    a = nd.full((2, 50), 3, nd.bfloat16)
    assert nd.linalg.norm(a).dtype == nd.bfloat16 and float(nd.linalg.norm(a)) == 30
    with pytest.raises(TypeError, match="bfloat16 is unsupported"):
        nd.linalg.svd(a)


UNARY = "cholesky cond det eig eigh eigvals eigvalsh inv matrix_rank pinv qr slogdet svd svdvals".split()


@pytest.mark.parametrize("name", UNARY)
def test_dtypes_and_shapes_that_are_refused_or_empty(name):
    with nd.Device("cpu"):
        for dtype in ("bool", "uint8", "int64", "float16"):
            agree(f"xp.linalg.{name}(a)", np.eye(2, dtype=dtype), rtol=1e-15)
        for shape in [(0, 0), (0, 3, 3), (2, 0, 0), (3, 0), (0, 3), (0, 2, 3), (2, 3, 0)]:
            agree(f"xp.linalg.{name}(a)", np.ones(shape, "complex64"))
        if name != "matrix_rank":
            with pytest.raises(np.linalg.LinAlgError, match=r"\(3,\)"):
                getattr(nd.linalg, name)(nd.ones(3))


@pytest.mark.parametrize(
    ("program", "shapes"),
    [
        (
            "solve(a, b)",
            [
                ((0, 0), (0,)),
                ((0, 2, 2), (2,)),
                ((2, 2), (2, 0)),
                ((2, 2), (3,)),
                ((2, 2), ()),
                ((2, 3), (2,)),
                ((2, 3, 3), (4, 3, 1)),
            ],
        ),
        (
            "lstsq(a, b)",
            [((0, 3), (0,)), ((3, 0), (3, 2)), ((3, 2), (3, 0)), ((3, 2), (2,)), ((2, 3, 2), (3,))],
        ),
        ("qr(a, 'complete')", [((3, 0),), ((0, 3),), ((0, 3, 2),)]),
        ("qr(a, 'raw')", [((3, 0),), ((0, 3),)]),
        ("qr(a, 'other')", [((2, 2),)]),
        ("eigh(a, 'other')", [((2, 2),)]),
        ("svd(a, False)", [((3, 0),), ((0, 3, 2),)]),
        ("svd(a, hermitian=True)", [((0, 0),), ((2, 3),)]),
        ("pinv(a, 0.1, rtol=0.1)", [((2, 2),)]),
        ("matrix_rank(a, 0.1, rtol=0.1)", [((2, 2),)]),
        ("tensorinv(a)", [((2, 3, 6),), ((2, 3, 5),)]),
        ("tensorinv(a, 0)", [((2, 2),)]),
        ("tensorsolve(a, b)", [((2, 3, 6), (2, 3)), ((2, 3, 5), (2, 3))]),
        ("tensorsolve(a, b, (2, 0))", [((2, 6, 3), (6,))]),
        ("matrix_power(a, -3)", [((2, 3, 3),), ((2, 3),)]),
        ("matrix_power(a, 0)", [((2, 3, 3),), ((0, 0),)]),
        ("matrix_power(a.astype('int8'), 11)", [((3, 3),)]),
        ("matrix_power(a, 2.0)", [((3, 3),)]),
        (
            "multi_dot([a, b, c, c.T, b.T])",
            [((2, 9), (9, 3), (3, 7)), ((9,), (9, 3), (3, 7)), ((2, 9), (8, 3), (3, 7))],
        ),
        (
            "multi_dot([a, b, c])",
            [((9,), (9, 3), (3,)), ((2, 9), (9, 3), (3,)), ((9,), (9,), (9,))],
        ),
        ("multi_dot([a, b, c], out=xp.empty((1, 4)))", [((9,), (9, 3), (3, 4))]),
        ("multi_dot([a])", [((2, 2),)]),
        ("outer(a, b)", [((2,), (3,)), ((2, 2), (3,))]),
        ("cross(a, b, axis=-2)", [((3, 4), (3, 1)), ((2, 4), (2, 4))]),
        ("tensordot(a, b, axes=1)", [((2, 3), (3, 4))]),
        ("vecdot(a, b, axis=0)", [((2, 3), (2, 1))]),
        ("matmul(a, b)", [((2, 3), (3,))]),
        ("diagonal(a, offset=1)", [((2, 3, 4),), ((3,),)]),
        ("trace(a, offset=-1, dtype='complex128')", [((2, 3, 4),)]),
        ("matrix_transpose(a)", [((2, 3, 4),)]),
    ],
)
def test_corners(program, shapes):
    with nd.Device("cpu"):
        for each in shapes:
            agree(
                f"xp.linalg.{program}",
                *(noise(shape, seed=n) for n, shape in enumerate(each)),
                rtol=1e-9,
            )


def test_multi_dot_picks_the_cheap_order():
    """The other order would need a terabyte."""
    column = nd.ones((1 << 19, 1), "float32", device="cpu")
    assert nd.linalg.multi_dot([column, column.T, column, column.T, column])[0].item() == 2.0**38


@pytest.mark.parametrize("shape", [(4, 4), (3, 4, 4), (3, 35, 35)])
@pytest.mark.parametrize(
    ("program", "value", "message"),
    [
        ("inv(a)", 0, "Singular matrix"),
        ("solve(a, a)", 0, "Singular matrix"),
        ("cholesky(a)", -1, "not positive definite"),
        ("svdvals(a)", np.nan, "SVD did not converge"),
        ("eigvalsh(a)", np.nan, "Eigenvalues did not converge"),
        ("eigvals(a)", np.inf, "must not contain infs or NaNs"),
    ],
)
def test_bad_values_raise_at_the_call(device, program, value, message, shape):
    a = np.broadcast_to(np.eye(shape[-1]), shape).copy()
    a.reshape(-1, *shape[-2:])[-1, 2, 2] = value
    place = r".*at index \(2,\)" if len(shape) == 3 else "[^(]*$"
    with pytest.raises(np.linalg.LinAlgError, match=message + place) as raised:
        eval(program, vars(nd.linalg), {"a": nd.asarray(a)})
    assert isinstance(raised.value, nd.errors.Error)


def test_bad_values_spoil_only_their_own_matrix(device):
    a = 8 * conditioned((3, 4, 4))
    a[0, :, 1], a[1, 0, 0] = 0, np.nan
    compare("det", a)
    sign, logarithm = called("slogdet", a)
    assert_close(logarithm, np.array([-np.inf, np.nan, 4 * np.log(8)]))
    assert sign[0] == 0
    a[1, 0, 0] = np.inf
    expected = np.linalg.svdvals(np.nan_to_num(a, posinf=0))
    expected[1] = np.nan
    assert_close(called("svdvals", a), expected)


def test_views_and_host_operands_stay_on_the_device_of_the_input(device):
    host = conditioned((6, 6))
    a = nd.asarray(np.repeat(host, 2, 1))[::-1, ::2].T
    with nd.Device("cpu" if str(device) != "cpu" else "cuda:0"):
        results = (
            nd.linalg.solve(a, [1, 2, 3, 4, 5, 6]),
            nd.linalg.matrix_power(a, 0),
            nd.linalg.eigvalsh(a),
        )
    assert {x.device for x in results} == {device}
    assert_close(results[0], np.linalg.solve(host[::-1].T, np.arange(1, 7)))


def test_results_without_axes_are_scalars():
    a = nd.asarray(conditioned((3, 3)), device="cpu")
    results = [
        f(a)
        for f in (
            nd.linalg.det,
            nd.linalg.norm,
            nd.linalg.cond,
            nd.linalg.matrix_rank,
            nd.linalg.trace,
        )
    ]
    for result in (*results, *nd.linalg.slogdet(a), nd.linalg.norm(a, 2), nd.linalg.lstsq(a, a)[2]):
        assert hash(result) == hash(result.item())


@pytest.mark.parametrize(
    ("name", "downloads"),
    [("det", 0), ("qr", 0), ("cholesky", 1), ("inv", 1), ("eigh", 1), ("svd", 1)],
)
def test_a_batch_costs_a_few_launches_and_at_most_one_wait(name, downloads):
    a = conditioned((50, 4, 4))
    a = nd.asarray(a @ a.mT)
    before = nd.stats()
    with counted(downloads=downloads, uploads=0):
        results = getattr(nd.linalg, name)(a)
    assert results is not None and (nd.stats() - before).launches <= 10


def test_a_stalled_jacobi_iteration_is_done_again(monkeypatch):
    if not simulator.is_installed():
        pytest.skip("only the simulator stalls on demand")
    monkeypatch.setattr("tests.simulator.cusolver.stalls", {1, 4})
    a = noise((2, 3, 4, 4))
    compare("eigvalsh", a)
    u, s, vh = (x.to_numpy() for x in called("svd", a))
    assert_close(u * s[..., None, :] @ vh, a)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(300_000, 3, 3), (2100, 33, 33), (600, 600)], ids=str)
def test_long_batches_and_large_matrices_repeat_bit_for_bit(shape):
    a = noise(shape) / (4 * shape[-1]) + np.eye(shape[-1])
    a = (a + a.mT) / 2
    for name in "cholesky det inv eigvalsh svdvals".split():
        if (name, shape[-1]) != ("svdvals", 33):  # which would be a long loop
            compare(name, a, roundings=4000)
            assert_same(called(name, a), called(name, a).to_numpy())
    compare("solve", a, noise(shape[-1:]))
    q, r = (x.to_numpy() for x in called("qr", a))
    assert_close(q @ r, a)


@pytest.mark.gpu
def test_a_million_right_sides():
    compare("solve", conditioned((3, 3)), noise((1 << 20, 3, 1)))
    compare("solve", conditioned((2, 3, 3)), noise((2, 3, 1 << 20)))
