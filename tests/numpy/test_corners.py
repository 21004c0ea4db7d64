"""Odd arguments that NumPy takes or refuses."""

import io

import numpy as np
import pytest

import ndarray as nd
from tests.checks import agree, assert_same, pattern, run_python


@pytest.mark.parametrize(
    "program",
    [
        *(f"xp.pad(a, 1, constant_values={x})" for x in ("np.nan", "np.inf", "1e30", "(1, np.nan)", "2.5", "[[np.nan, 1]]")),
        *(f"(a.__setitem__({key}, np.{x}), a)[1]" for key in ("0", "...") for x in ("float32('nan')", "float64(-2.7)", "int64(2**40)")),
        "xp.linalg.cond(xp.asarray([[1, np.nan], [2, 3]]))",
        "xp.linalg.cond(xp.asarray([[1, np.nan], [2, 3]]), 1)",
        "xp.linalg.solve(xp.ones((3, 3)), xp.ones((3, 0)))",
        "xp.linalg.solve(xp.eye(3), xp.ones((2, 3, 0)))",
        "xp.random.default_rng(0).dirichlet([1e-310] * 3, 4).sum(-1).round(9)",
        "bytes(a), bytes(b.T), bytes(a[1]), bytes(b[0, 0, 0])",
        "xp.broadcast_to(a, (2, 5)).ravel('K'), xp.broadcast_to(a[:, None], (5, 2)).flatten('K'), xp.broadcast_to(b.T[:, :1], (4, 3, 2)).ravel('K')",
        *(f"xp.digitize(xp.asarray([-1.5, 2, 40, np.nan]), xp.asarray({x}, float))" for x in ("[np.nan] * 3", "[1, 3, np.nan]", "[np.nan, 3, 1]", "[1, 1, 3]", "[3, 3, 1]", "[2, 2]", "[1, 3, 2]", "[np.nan, 1, 3]", "[]")),
        *(f"xp.asarray(4.5).squeeze({axis})" for axis in (0, -1, 1, (0,))),
        "xp.roll(a, 2.0), xp.roll(a, -1.7), xp.roll(b, (1.0, 2.0), (0, 2)), xp.roll(a, xp.asarray(2.0)), xp.roll(a, True)",
        "xp.tile(xp.ones((1,) * 33), 2), xp.tile(a, (1,) * 40), xp.tile(b, (2, 0, 1)), xp.tile(a[0], ())",
        "xp.copyto(a, 1, where=a)",
        "(xp.copyto(a, 1, where=[2, 0, 1, 0, 0]), a)[1]",
        "xp.genfromtxt(['1,2.5', '4,5'], [int, float], delimiter=',', unpack=True)",
    ],
)  # fmt: skip
def test_call(device, program):
    agree(program, np.arange(5, dtype="int32"), pattern((2, 3, 4)))


@pytest.mark.parametrize("call", ["sort({}, 1)", "sort({} * 1j, 0)", "partition({}, (0, 1), -1)", "argsort({}, 1, stable=True)"])  # fmt: skip
@pytest.mark.parametrize("view", ["a.T", "a.transpose(1, 0, 2)", "a[::-1].T[::2]"])
def test_sorts_keep_the_layout(device, call, view):
    agree("xp." + call.format(view), pattern((2, 3, 3)), layout=True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "program",
    ["x * m", "m * x", "(x + m) * x", "(m - x) ** 2", "x @ m", "m @ x[0]", "x[0] * m", "np.multiply(x, m) * m", "x[0, 1] * m", "x > m"],
)  # fmt: skip
def test_a_numpy_matrix_keeps_its_meaning(device, program):
    x, names = np.array([[1.0, 2], [3, 4]]), {"np": np, "m": np.matrix([[0.0, 1], [2, 0]])}
    found, expected = (eval(program, names | {"x": each}) for each in (nd.asarray(x), x))
    assert type(found) is np.matrix and found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "program",
    ["xp.polyval(p, p)", "xp.polyval(x, x=p)", "xp.polyder(p)", "xp.polyint(p, k=x[:1])", "xp.polydiv(p, x)[0]", *(f"xp.poly{name}(x, p)" for name in ("add", "sub", "mul"))],
)  # fmt: skip
def test_a_poly1d_operand_gives_a_poly1d(device, program):
    p = np.poly1d([1.0, 0, 5])
    found, expected = (
        eval(program, {"xp": xp, "p": p, "x": xp.asarray([2.0, 3])}) for xp in (nd, np)
    )
    assert type(found) is np.poly1d and found == expected
    assert_same(nd.polyval(p, nd.arange(2.0)), np.array([5.0, 6]))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_products_round_as_numpys_do(device, dtype):
    """NumPy fuses the first product of each part, on every processor with FMA."""
    a, b = np.random.default_rng(0).normal(size=(2, 640, 2)).view(complex).astype(dtype)
    agree("a * b, a**2, a**3, a * (0.3 + 0.7j), abs(a)", a, b)


@pytest.mark.parametrize("view", ["xp.broadcast_to(x[0], (3, 4))", "x.T", "x.T[::2]"])
def test_a_saved_view_has_numpys_order(device, view):
    files = {np: io.BytesIO(), nd: io.BytesIO()}
    for xp, file in files.items():
        xp.save(file, eval(view, {"xp": xp, "x": xp.arange(12.0).reshape(3, 4)}))
    assert files[nd].getvalue() == files[np].getvalue()


def test_an_archive_allows_pickles_when_told(device):
    np.savez(file := io.BytesIO(), notes={"k": 1})
    archive = nd.load(io.BytesIO(file.getvalue()))
    with pytest.raises(ValueError, match="allow_pickle"):
        archive["notes"]
    archive.allow_pickle = True
    assert archive["notes"].item() == {"k": 1}


def test_bfloat16_is_a_float_with_a_name():
    assert run_python("import ndarray as nd; print(nd.dtype('bfloat16'))").stdout == "bfloat16\n"
    for own in (nd.bfloat16, "bfloat16", nd.dtype("float8_e5m2")):
        kinds = nd.floating, nd.number, own, nd.integer, nd.float16, float
        assert [nd.issubdtype(own, kind) for kind in kinds] == [True] * 3 + [False] * 3
