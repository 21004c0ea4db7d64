"""Matrix products against NumPy, and the calls that they take."""

import itertools

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, INTEGERS, agree, assert_same, counted, pattern


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(device, dtype):
    agree(
        "(a @ b, a[0] @ b, a @ b[:, 0], a[0] @ a[0])",
        pattern((5, 17), dtype),
        pattern((17, 9), dtype, 1),
    )


# Each with the launches that it should take. `a` is (4, 6, 8, 10) and `b` is (4, 6, 10, 12).
LAYOUTS = {
    "a[0, 0] @ b[0, 0]": 1,
    "b[0, 0].T @ a[0, 0].T": 1,
    "a[0, 0].T @ a[0, 0]": 1,
    "a[0, 0, 1:, 2:7] @ b[0, 0, 3:8, 1:]": 1,
    "a[0, 0, ::2] @ b[0, 0]": 1,
    "a[:, 0, 0] @ b[0, 0]": 1,
    "a @ b": 1,
    "a @ b[0, 0]": 1,
    "a[0, 0] @ b": 1,
    "b.mT @ a.mT": 1,
    "a[:, 1, :5] @ b[0, 0]": 1,
    "a[0, :, :1] @ b[0, 0]": 1,
    "a[0, 0] @ b[0, :, :, :1].copy()": 2,
    "a[0].swapaxes(0, 1) @ b[0, 0]": 1,
    "xp.broadcast_to(a[0, 0], (6, 8, 10)) @ b[0]": 1,
    "xp.broadcast_to(a[0, 0], (3, 8, 10)) @ xp.broadcast_to(b[0, 0], (3, 10, 12))": 1,
    "a[:, :1] @ b[:1]": 4,
    "a[:2, :3] @ b[:2, :3]": 2,
    "a[0, 0, :, ::2] @ b[0, 0, ::2]": 2,
    "a[0, ::-1] @ b[0]": 2,
    "a[0, 0, ::-1] @ b[0, 0, :, ::-1]": 3,
    "xp.broadcast_to(a[0, 0, :, :1], (8, 10)) @ b[0, 0]": 2,
    "xp.broadcast_to(a[0, 0, 0], (8, 10)) @ b[0, 0]": 1,
    "a @ b[0, 0, :, 0]": 1,
    "a[..., :1] @ b[..., :1, :]": 1,
    "a[..., :1, :] @ b[..., :1]": 1,
    "(a + 1) @ b * 2": 2,
}


@pytest.mark.parametrize("expression", LAYOUTS)
def test_layouts_take_no_needless_copies(expression):
    inputs = pattern((4, 6, 8, 10)), pattern((4, 6, 10, 12), seed=1)
    for device in ("cpu", "cuda"):
        with nd.Device(device):
            agree(expression, *inputs)
    a, b = map(nd.asarray, inputs)
    with counted(launches=LAYOUTS[expression]):
        result = eval(expression, {"xp": nd, "a": a, "b": b})
    assert result.size


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_plan_for_aligned_operands_is_not_used_for_others(dtype):
    flat = pattern(3000)
    x = nd.asarray(flat, dtype)
    for width, first, second in itertools.product((32, 33), (0, 1, 2, 4, 8), (0, 1, 4)):

        def product(x, width=width, first=first, second=second):
            a, b = (
                x[start : start + 32 * width].reshape(32, width) for start in (first, 1504 + second)
            )
            return a[:, :8] @ b[:8, :32]

        assert_same(product(x).astype("float32"), product(flat))


def test_matrices_go_to_cublaslt_or_to_tiles_and_the_rest_to_a_reduction():
    a, whole = nd.asarray(pattern((8, 8))), nd.asarray(pattern((160, 8), "int64"))
    results = a @ a, a @ a[0], whole.T @ whole, whole @ whole.T
    names = [nd.explain(result).kernels[-1].name for result in results]
    assert names == ["cublasLtMatmul", "fused_multiply_sum", "fused_multiply_sum", "tiled_product"]


def test_many_small_batches(device):
    agree("a @ b", pattern((70_000, 2, 3)), pattern((70_000, 3, 2), seed=1))
    agree("a[:, None] @ b", pattern((30, 2, 3)), pattern((40, 3, 2), seed=1))


@pytest.mark.parametrize(
    "expression",
    [
        "a @ a", "a @ 2", "a[0, 0] @ b", "xp.stack([a] * 2) @ xp.stack([b] * 3)", "xp.matmul(a, b, out=a)",
        "a.astype('int8') @ b, xp.matmul(a, b, dtype='float64'), np.ones((2, 3)) @ a, a @ [1, 2, 3, 4]",
        "xp.matmul(a[:, :3], a, out=a), xp.dot(a, b), a.dot(2), xp.dot(xp.stack([a] * 2), xp.stack([b] * 3))",
        "xp.outer(a, b), xp.vecdot(a, a[0]), xp.vecdot(a + 1j, a, axis=0)",
    ],
)  # fmt: skip
def test_calls(device, expression):
    agree(f"({expression},)", pattern((3, 4)), pattern((4, 5), seed=1))


@pytest.mark.gpu
def test_tf32_is_only_used_when_asked_for_at_the_call():
    values = np.random.default_rng(0).normal(size=(512, 512)).astype("float32")
    x, exact = nd.asarray(values), values.astype("float64") @ values
    with nd.configure(tf32=True):
        quick = x @ x
    errors = [
        np.linalg.norm(each.to_numpy() - exact) / np.linalg.norm(exact) for each in (x @ x, quick)
    ]
    assert errors[0] < 1e-6 and 1e-5 < errors[1] < 1e-3


TENSORS = [
    "xp.dot(a, b), xp.dot(a[0, 0], b), xp.inner(a, b.mT), xp.inner(a, 2), xp.inner(a[0, 0], a[0, 1])",
    "xp.tensordot(a, b, ([2, 0], [1, 0])), xp.tensordot(a, b, (-1, 1)), xp.tensordot(a, a, 3)",
    "xp.tensordot(a[0], b[0], 0), xp.tensordot(a, b[0], 1), xp.tensordot(a[..., :0], b[0, :0], 1)",
    "xp.vdot(a, a), xp.vdot(a.T, a), xp.vdot(a, a.T), xp.vdot(2, 3)",
    "xp.kron(a, b[0]), xp.kron(a[0, 0], b), xp.kron(a, 2), xp.kron(a[:0], b), xp.kron([[1]], [2])",
    "xp.trace(a), a.trace(1, 2, 0), xp.trace(a, -9), xp.trace(b, 0, 1, 2, 'complex128')",
    "xp.matvec(a, b[..., 0]), xp.vecmat(a[:, 0], b), xp.vecdot(a[:, :, None], b.mT[:, None])",
    "xp.cross(a[..., :3], b[0, 0, :3]), xp.cross(a, a[::-1], axis=1), xp.cross(a, b[0, :, :3], 1, 1, 0)",
    "xp.matmul(a, b, axes=[(1, 2), (1, 2), (2, 0)]), xp.matvec(a, b[0, :3], axes=[(0, 1), 0, 0])",
    "xp.vecdot(a, a, axis=1, keepdims=True), xp.vecdot(a, b, axes=[2, 1])",
    "xp.matmul(a[0], b[0], xp.zeros((2, 3, 5), complex)), xp.matmul(a, b, signature='DD->D')",
    "xp.dot(a, b, xp.zeros((2, 3, 2, 5), a.dtype))",
    "xp.dot(a[0], b[0], xp.zeros((5, 3), a.dtype).T)", "xp.dot(a, a)", "xp.inner(a, b)", "xp.vdot(a, b)",
    "xp.tensordot(a, b)", "xp.tensordot(a, a, ([0, 0], [0, 0]))", "xp.tensordot(a, b, ([0], [0, 1]))",
    "xp.trace(a[0, 0])", "xp.trace(a, 0, 1, 1)", "xp.cross(a, a)", "xp.cross(1, a)", "xp.matvec(a, b)",
    "xp.matvec(a[0, 0], a[0, 0])", "xp.matmul(a, b, axis=0)", "xp.matmul(a, b, axes=[0, 0, 0])",
    "xp.matmul(a, b, order='X')", "xp.vecdot(a, a, axis=0, axes=[0, 0])", "xp.vecdot(a, b)",
]  # fmt: skip


@pytest.mark.parametrize("expression", TENSORS)
@pytest.mark.parametrize(
    ("place", "dtype"), [("cuda:0", "complex64"), *(("cpu", each) for each in DTYPES)]
)
def test_tensor_products(place, dtype, expression):
    with nd.Device(place):
        agree(f"({expression},)", pattern((2, 3, 4), dtype), pattern((2, 4, 5), dtype, 1))


def test_numpys_functions_and_layouts(device):
    inputs = pattern((4, 3, 3)).T, pattern((3, 4, 5), seed=1)
    agree("(np.dot(a, b), np.tensordot(a, b, (2, 1)), np.inner(a, a))", *inputs, layout=True)
    agree("(np.matmul(a, b, order='F'), np.cross(a, a, axis=0))", *inputs, layout=True)
    agree("(np.kron(a, b), np.vdot(a, a), np.trace(a), np.matvec(a, b[0, :, 0]))", *inputs)


def test_scalars_and_arrays_without_axes(device):
    v = nd.ones(3)
    assert {hash(x) for x in (nd.vdot(v, v), nd.inner(v, v), nd.vecdot(v, v), v @ v)} == {3}
    with pytest.raises(TypeError, match="unhashable"):
        hash(nd.tensordot(v, v, 1))


def test_cross_in_the_plane(device):
    with pytest.warns(DeprecationWarning, match="length 2"):
        found = nd.cross([1, 2], [3, 4]), nd.cross([1.0, 2], [np.inf, 4, 5])
    assert [x.tolist() for x in found] == [-2, [10, -5, -np.inf]]


@pytest.mark.parametrize(
    "expression",
    [
        "nd.dot(a, b)", "nd.inner(a, a)", "nd.tensordot(a, a, ([2, 1], [2, 1]))",
        "nd.vdot(a + 1, a.T.T * 2)", "nd.kron(a, b)", "nd.cross(a[..., :3], a[0, 0, :3])", "nd.trace(a * a)",
        "nd.vecdot(a[0, :, None], a[1])",
    ],
)  # fmt: skip
def test_one_launch(expression):
    names = {"nd": nd, "a": nd.asarray(pattern((4, 6, 8))), "b": nd.asarray(pattern((5, 6, 8))).mT}
    with counted(launches=1):
        result = eval(expression, names)
    assert result.size


def check_tiles(expression, *hosts):
    """The results are large enough for tiles on a GPU of up to 160 multiprocessors."""
    names = dict(zip("ab", map(nd.asarray, hosts), strict=True))
    with nd.profile() as profile:
        result = eval(expression, {"xp": nd, **names})
    assert [(each.name, each.launches) for each in profile.kernels] == [("tiled_product", 1)]
    assert_same(result, eval(expression, {"xp": np, "a": hosts[0], "b": hosts[1]}))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_tiles_wrap(dtype):
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 1 << 64, shape, "uint64") for shape in ((130, 35), (35, 161)))
    check_tiles("a @ b", *(x % 7 == 0 if dtype == "bool" else x.astype(dtype) for x in (a, b)))


def test_tiles_of_booleans_do_not_count_to_256():
    check_tiles("a @ b", np.ones((128, 256), bool), np.ones((256, 192), bool))


@pytest.mark.parametrize(
    "expression",
    [
        "a @ b", "b.mT @ a.mT", "a[:, ::-1, ::2] @ b[::-1, 1::2, ::-1]", "a[:3, None] @ b[:2]", "a @ b[0]",
        "a[0] @ b", "a @ a.mT", "xp.broadcast_to(a[..., :1], a.shape) @ b", "a[..., 1:17] @ b[:, 2:18, 3:]",
    ],
)  # fmt: skip
def test_tiles_take_any_strides(expression):
    check_tiles(expression, pattern((5, 65, 18), "int32"), pattern((5, 18, 70), "int32", 1))


@pytest.mark.gpu
def test_tiles_reach_beyond_32_bits():
    a = nd.ones((1 << 16, (1 << 16) + 8), "int8")
    a[-1, -1] = 5
    product = a @ nd.ones((a.shape[1], 16), "int8")
    assert int(product[:-1].min()) == int(product[:-1].max()) == 8
    assert product[-1].tolist() == [12] * 16
