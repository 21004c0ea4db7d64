"""`gemm` and `MatmulPlan`: every epilogue against its formula, in one call or by another route."""

import types

import numpy as np
import pytest

import ndarray as nd
from ndarray._numpy.products.gemm.arguments import EPILOGUES
from tests.checks import assert_same, counted, pattern
from tests.cuda.kernels import delay

# Of the largest result.
BOUNDS = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 2e-5, "float64": 1e-12}


def wide(x):
    return x.astype("float64").to_numpy()


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def assert_near(found, expected, dtype):
    assert found.shape == expected.shape
    np.testing.assert_allclose(wide(found), expected, 0, BOUNDS[dtype] * abs(expected).max())


def check(name, dtype, stack, m, k, n, bits=True):
    def array(seed, *shape):
        return nd.asarray(pattern(shape, seed=seed) / 4).astype(dtype)

    a, b, c = array(0, *stack, m, k), array(1, k, n), array(2, *stack, m, n)
    options = {"epilogue": name, "alpha": 0.5, "beta": -2, "c": c}
    total = 0.5 * wide(a) @ wide(b) - 2 * wide(c)
    if name.endswith("bias"):
        options["bias"] = array(3, n)
        total = total + wide(options["bias"])
    expected, aux = total, None
    if "relu" in name and (name[0] == "d" or "aux" in name):
        mask = pattern(total.shape, bool)
        packed = np.packbits(
            np.pad(mask, [*[(0, 0)] * (mask.ndim - 1), (0, -n % 128)]), -1, "little"
        )
        aux = options["aux"] = nd.asarray(packed if bits else mask)
    elif name.startswith("dgelu") or "aux" in name:
        aux = options["aux"] = array(4, *total.shape)
    if name.startswith(("relu", "gelu")):
        expected = np.maximum(total, 0) if name[0] == "r" else gelu(total)
    elif name.startswith(("drelu", "dgelu")):
        expected = total * (mask if name[1] == "r" else gelu(wide(aux) + 1e-20j).imag * 1e20)
    if "bgrad" in name:
        sums = {"bgrada": wide(a).sum(-1), "bgradb": wide(b).sum(0)}
        sums = sums.get(name, expected.reshape(-1, n).sum(0))
        options["bias_grad"] = nd.full(sums.shape, np.nan, dtype)

    found = nd.gemm(a, b, **options)
    assert found.dtype == dtype
    assert_near(found, expected, dtype)
    if "bgrad" in name:
        assert_near(options["bias_grad"], sums, dtype)
    if name.startswith("gelu_aux"):
        assert_near(aux, total, dtype)
    elif name.startswith("relu_aux"):
        written = np.unpackbits(aux.to_numpy(), -1, n, "little") if bits else aux.to_numpy()
        np.testing.assert_array_equal(written, total >= 0)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize("name", EPILOGUES)
def test_every_epilogue(device, name, dtype):
    for _ in range(2):  # the second call follows the first's recipe
        check(name, dtype, (), 48, 32, 40)
    check(name, dtype, (2,), 16, 24, 136)


@pytest.mark.parametrize("name", EPILOGUES)
def test_shapes_that_the_library_lacks(device, name):
    check(name, "float32", (), 1, 5, 7)
    check(name, "float32", (), 33, 17, 9, bits=False)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("name", EPILOGUES)
def test_large_products(name, dtype):
    check(name, dtype, (), 1024, 256, 768)


@pytest.mark.parametrize("name", ["default", "bias", "gelu_aux_bias", "dgelu", "bgradb"])
def test_the_library_does_it_in_one_call(name):
    a, b, aux = (nd.asarray(pattern((64, 64), "float16")) for _ in range(3))
    vector = nd.zeros(64, "float16")
    given = {"aux": aux} if "gelu" in name else {}
    given |= (
        {"bias": vector} if "bias" in name else {"bias_grad": vector} if "bgrad" in name else {}
    )
    with counted(launches=1):
        result = nd.gemm(a, b, epilogue=name, **given)
    assert result.shape == (64, 64)


def test_transposes_stacks_and_outputs(device):
    a, b, c = pattern((3, 8, 4)), pattern((3, 6, 8), seed=1), pattern(6)
    expected = a.mT @ b.mT
    assert_same(nd.gemm(a, b, transpose_a=True, transpose_b=True, c=c, beta=2), expected + 2 * c)
    for out in (
        nd.empty((3, 4, 6), "f4"),
        nd.empty((6, 4, 3), "f4").T,
        nd.empty((3, 6, 4), "f4").mT,
    ):
        assert nd.gemm(a.mT, b.mT, out=out, bias=c) is out
        assert_same(out, expected + c)
    square = nd.asarray(a[0, :4])
    nd.gemm(square, square, c=square, beta=1, alpha=nd.asarray(2.0), out=square)
    assert_same(square, 2 * a[0, :4] @ a[0, :4] + a[0, :4])
    assert_same(nd.gemm(a[0, :, :0], b[0, :0, :6], bias=c), np.tile(c, (8, 1)))
    assert_same(nd.gemm(1j * a[0], a[0].T, alpha=2j), -2 * (a[0] @ a[0].T).astype("complex64"))


def test_a_zero_beta_ignores_c_and_a_zero_alpha_keeps_nan(device):
    ones, spoilt = nd.ones((4, 4)), nd.full((4, 4), np.nan)
    assert (nd.gemm(ones, ones, c=spoilt, out=spoilt.copy()) == 4).all()
    assert nd.isnan(nd.gemm(spoilt, ones, alpha=0)).all()
    assert nd.isnan(nd.gemm(spoilt, ones, epilogue="relu")).all()


@pytest.mark.parametrize(("given", "wanted"), [("bfloat16", "float32"), ("float16", "float64"), ("float32", "bfloat16")])  # fmt: skip
def test_another_output_dtype_rounds_once(device, given, wanted):
    a = nd.ones((8, 2049), given)
    assert_same(nd.gemm(a, a.T, dtype=wanted), nd.full((8, 8), 2049, wanted).to_numpy())


@pytest.mark.parametrize("size", [32, 5])
@pytest.mark.parametrize("kinds", [("e4m3fn", "e4m3fn"), ("e5m2", "e4m3fn"), ("e5m2", "e5m2")])
def test_float8_with_scales(device, kinds, size):
    hosts = pattern((2 * size, size)), pattern((size, 3 * size), seed=1)
    a, b = (nd.asarray(x).astype(f"float8_{kind}") for x, kind in zip(hosts, kinds, strict=True))
    expected, bias = hosts[0] @ hosts[1] / 8, nd.ones(3 * size, "bfloat16")
    scales = {"scale_a": 0.5, "scale_b": nd.asarray([0.25], "float32")}
    assert_same(nd.gemm(a, b, **scales, dtype="float32"), expected)
    found = nd.gemm(a, b, **scales, bias=bias)
    assert found.dtype == nd.bfloat16
    assert_near(found, expected + 1, "bfloat16")
    has_float8 = device != "cpu" and nd.cuda.properties().compute_capability >= (8, 9)
    if has_float8 and size == 32 and "e4m3fn" in kinds:
        assert nd.MatmulPlan(a, b, **scales).algorithm is not None


@pytest.mark.gpu
def test_tf32_only_when_asked():
    a = nd.full((256, 256), 1 + 2**-14, "float32")
    assert float(nd.gemm(a, a)[0, 0]) > 256 == float(nd.gemm(a, a, tf32=True)[0, 0])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ("epilogue='silu'", ValueError, "unknown epilogue"),
        ("epilogue='gelu_bias'", ValueError, "takes bias"),
        ("epilogue='dgelu', aux=o, bias=v", ValueError, "takes no bias"),
        ("aux=o", ValueError, "takes no aux"),
        ("bias=v[:3]", ValueError, "shape"),
        ("beta=1", ValueError, "no c"),
        ("beta=1, c=v[:3]", ValueError, "broadcast"),
        ("alpha=v", ValueError, "one number"),
        ("alpha=1j", TypeError, "cast alpha"),
        ("dtype=int", TypeError, "cannot have the dtype"),
        ("dtype='f4'", TypeError, "out must be of"),
        ("epilogue='gelu_aux', aux=o", ValueError, "overlap"),
        ("epilogue='relu_aux', aux=nd.zeros((4, 1), 'u1')", ValueError, r"\(4, 16\)"),
        ("epilogue='bgrada', bias_grad=nd.broadcast_to(v[0], (4,))", ValueError, "read-only"),
        ("stream='default'", TypeError, "stream"),
    ],
)
def test_bad_arguments_change_nothing(device, options, error, words):
    names = {"nd": nd, "a": nd.ones((4, 4)), "o": nd.zeros((4, 4)), "v": nd.zeros(4)}
    with pytest.raises(error, match=words):
        eval(f"nd.gemm(a, a, out=o, {options})", names)
    assert not names["o"].any()


def test_a_plan(device, tmp_path):
    a, b, bias = pattern((64, 32), "float16"), pattern((32, 48), "float16"), pattern(48, "float16")
    out, aux = nd.zeros((64, 48), "float16"), nd.zeros((64, 48), "float16")
    plan = nd.MatmulPlan(a, b, bias=bias, epilogue="gelu_aux", aux=aux, out=out)
    before = plan.algorithm
    with nd.configure(cache_dir=tmp_path):
        after = plan.autotune()
    if device == "cpu":
        assert before is after is None
    else:
        assert (before.rank, before.autotuned, after.autotuned) == (0, False, True)
    assert not out.any() and not aux.any()
    assert plan(-a, b, bias=2 * bias) is out
    assert_same(aux, 2 * bias - a @ b)
    with pytest.raises(ValueError, match="the plan has a of shape"):
        plan(a[:, :8], b[:8])
    with pytest.raises(TypeError, match="the plan has a of float16"):
        plan(a.astype("f4"), b)


@pytest.mark.usefixtures("nothing_to_free")
def test_a_product_runs_on_the_stream_that_is_given():
    own = nd.cuda.Stream()
    a, foreign = nd.ones((4, 4)), types.SimpleNamespace(__cuda_stream__=lambda: (0, own.handle))
    nd.eval(nd.gemm(a, a)), delay(own)
    product = nd.gemm(a, a, stream=foreign)
    assert not own.query()
    a[...] = 0
    assert (product == 4).all()
