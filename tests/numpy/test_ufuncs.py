"""Every row of the operation table, in every dtype, against NumPy."""

import itertools

import numpy as np
import pytest

import ndarray as nd
from ndarray._ir.operations import UFUNCS
from tests.checks import COMPLEX, DTYPES, agree, assert_same, pattern, quiet_numpy

# The most that a real result may differ from the correctly rounded one, in units of its last
# place. docs/numpy-differences.md has this table. All other operations match NumPy exactly.
ULPS = {
    **dict.fromkeys(
        "cbrt cos exp exp2 expm1 log log1p log2 sin tanh arccos arcsin arctan".split(), 2
    ),
    **dict.fromkeys("arcsinh arctan2 arctanh cosh hypot log10 sinh".split(), 3),
    **dict.fromkeys("arccosh float_power power tan logaddexp logaddexp2".split(), 4),
    **dict.fromkeys(["deg2rad", "rad2deg"], 2),
}
COMPLEX_ULPS = 8  # of the modulus
EXACT_COMPLEX = "add subtract negative positive conjugate rint".split()
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.5, 3.0, 1.5, np.inf, -np.inf, np.nan]


def samples(dtype):
    dtype, random = np.dtype(dtype), np.random.default_rng(1)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = [
            0,
            1,
            2,
            3,
            7,
            8,
            31,
            32,
            63,
            64,
            100,
            -1,
            -2,
            -7,
            limits.max,
            limits.max - 1,
            limits.min,
        ]
        return np.array([value for value in values if value >= limits.min], dtype)
    if dtype.kind == "c":
        parts = [0.0, -0.0, 1.0, -0.5, 2.0, -3.0, np.inf, -np.inf, np.nan]
        ordinary = random.normal(size=20) * 2 + 1j * random.normal(size=20)
        return np.array(
            [*itertools.starmap(complex, itertools.product(parts, parts)), *ordinary], dtype
        )
    limits = np.finfo(dtype)
    extremes = [limits.max, -limits.max, limits.tiny, limits.smallest_subnormal]
    return np.array(
        [*SPECIAL, *extremes, *random.normal(size=12) * 20, *random.uniform(-1, 1, 12)], dtype
    )


def operands(name, dtype):
    values = samples(dtype)
    if getattr(np, name).nin == 1:
        return [values]
    if values.dtype.kind == "c" and name.endswith("power"):
        values = values[np.isfinite(values)]
    exponents = values[values >= 0] if name == "power" and values.dtype.kind == "i" else values
    return [each.ravel() for each in np.meshgrid(values, exponents)]


def check_real(name, found, inputs, expected):
    if name not in ULPS:
        np.testing.assert_array_equal(found, expected, err_msg=name)
        if name not in ("maximum", "minimum", "fmax", "fmin", "nextafter"):  # NumPy's zeros vary
            zero = expected == 0
            np.testing.assert_array_equal(np.signbit(found[zero]), np.signbit(expected[zero]), name)
        return
    exact = getattr(np, name)(*(x.astype(found.dtype).astype(np.longdouble) for x in inputs))
    rounded = exact.astype(found.dtype)
    ordinary = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~ordinary], rounded[~ordinary], err_msg=name)
    # A sum of logarithms that nearly cancels is only as exact as its terms.
    scale = np.maximum(abs(rounded), 1) if name.startswith("logaddexp") else abs(rounded)
    unit = np.spacing(np.minimum(scale, np.finfo(found.dtype).max * 0.75))
    assert (abs(found - rounded.astype(np.longdouble)) / unit)[ordinary].max() <= ULPS[name], name


def check_complex(name, found, expected):
    ordinary = np.isfinite(expected) & (name not in EXACT_COMPLEX)
    for part in (np.real, np.imag):
        np.testing.assert_allclose(
            part(found[~ordinary]), part(expected[~ordinary]), 1e-6, err_msg=name
        )
    # NumPy's log1p and power lose digits, so these are only as good as the modulus 1 allows.
    scale = np.maximum(abs(expected), 1 if name in ("log1p", "expm1") else 0) * (
        8 if name.endswith("power") else 1
    )
    assert (abs(found - expected) <= COMPLEX_ULPS * np.spacing(scale))[ordinary].all(), name


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("arity", [1, 2])
def test_values(device, arity, dtype):
    pending, arrays = [], {}
    for name in (name for name in UFUNCS if getattr(np, name).nin == arity):
        inputs = operands(name, dtype)
        ours = arrays.setdefault(
            name if name.endswith("power") else "", [nd.asarray(x) for x in inputs]
        )
        try:
            with quiet_numpy():
                expected = getattr(np, name)(*inputs)
        except TypeError:
            with pytest.raises(nd.errors.DTypeError):
                getattr(nd, name)(*ours)
            continue
        if name == "reciprocal" and dtype in COMPLEX and device != "cpu":
            expected[inputs[0] == 0] = complex(np.inf, np.nan)  # as from NumPy 2.6
        pending.append((name, inputs, getattr(nd, name)(*ours), expected))
    failures = []
    for name, inputs, result, expected in pending:
        assert result.dtype == expected.dtype, name
        try:
            with quiet_numpy():
                if expected.dtype.kind in "biu":
                    defined = inputs[0] != 0 if name == "reciprocal" else ...
                    np.testing.assert_array_equal(
                        result.to_numpy()[defined], expected[defined], name
                    )
                elif dtype in COMPLEX:
                    check_complex(name, result.to_numpy(), expected)
                else:
                    check_real(name, result.to_numpy(), inputs, expected)
        except AssertionError as error:
            failures.append(str(error))
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ulp_bounds_hold_over_wide_ranges(dtype):
    random = np.random.default_rng(2)
    x, y = (random.normal(size=(2, 20_000)) * 10.0 ** random.uniform(-4, 3, (2, 20_000))).astype(
        dtype
    )
    a, b = nd.asarray(x), nd.asarray(y)
    results = {name: getattr(nd, name)(*(a, b)[: getattr(nd, name).nin]) for name in ULPS}
    with quiet_numpy():
        for name, result in results.items():
            check_real(name, result.to_numpy(), (x, y)[: getattr(nd, name).nin], None)


def test_sines_are_accurate_near_their_zeros_and_for_huge_angles():
    quarters = np.arange(1, 70_000, 3) * (np.pi / 2)
    x = np.concatenate([quarters, -quarters / 2, np.geomspace(1e-44, 3e38, 999)]).astype("float32")
    for name in "sin", "cos":
        check_real(name, getattr(nd, name)(nd.asarray(x)).to_numpy(), (x,), None)
    assert nd.signbit(nd.sin(nd.asarray([0.0, -0.0], "float32"))).tolist() == [False, True]


def test_complex_functions_keep_the_signs_of_zeros_and_survive_extremes(device):
    parts = [0.0, -0.0, 0.5, -2.0, 1e-200, -1e200, 1e308, 705.0, -709.5]
    pairs = [*itertools.product(parts, parts[:6]), (np.nan, 1e300), (-1e300, np.nan)]
    z = np.array([*itertools.starmap(complex, pairs)])
    names = "sqrt exp log arccos arccosh arcsin arcsinh arctan arctanh sinh cosh tanh".split()
    array = nd.asarray(z)
    for name, result in [(name, getattr(nd, name)(array)) for name in names]:
        with quiet_numpy():
            found, expected = result.to_numpy().view(float), getattr(np, name)(z).view(float)
        np.testing.assert_allclose(found, expected, 1e-14, 1e-300, err_msg=name)
        np.testing.assert_array_equal(np.signbit(found[:-4]), np.signbit(expected[:-4]), name)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float32", "float64", "complex64"])
def test_functions_with_two_results(device, dtype):
    a, b = operands("add", dtype)
    for call in ("xp.modf(a)", "np.frexp(a)", "np.divmod(a, b)"):
        agree(call, a, b)


@pytest.mark.parametrize(
    "call",
    [
        "(xp.divmod(a, 3, b, a), a, b)",
        "(np.divmod(b, a, out=(None, b)), b)",
        "(xp.modf(b / 3, out=(b, b.copy()), where=a > 0), b)",
        "(xp.frexp(b, b, a), a, b)",
        "xp.modf(b, out=(b, a))",
        "xp.divmod.outer(a[0], b[0])",
        "(xp.ldexp(b, a), xp.ldexp(b, 3), xp.ldexp(b, a.astype(int) << 40), xp.ldexp(2, a))",
        "(xp.gcd.reduce(a * 6, 1), xp.lcm(a, 4), xp.float_power(a, 2))",
    ],
)
def test_outputs_and_mixed_operands_of_the_rarer_functions(device, call):
    agree(call, pattern((3, 4), "int8"), pattern((3, 4), seed=1))


def test_every_function_of_the_standard_exists():
    names = """abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert
        bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor ceil clip conj copysign cos
        cosh divide equal exp expm1 floor floor_divide greater greater_equal hypot imag isfinite
        isinf isnan less less_equal log log1p log2 log10 logaddexp logical_and logical_not logical_or
        logical_xor maximum minimum multiply negative nextafter not_equal positive pow real
        reciprocal remainder round sign signbit sin sinh square sqrt subtract tan tanh trunc"""
    for name in names.split():
        assert getattr(nd, name).__name__ == getattr(np, name).__name__


def test_promotion_of_every_pair():
    others = [True, 3, 2.5, 1j, np.float32(2), np.int16(2), np.uint64(2)]
    with nd.Device("cpu"):
        for first, second in itertools.product(DTYPES, DTYPES):
            agree("(a + b, a / b, a < b, xp.where(a, a, b))", np.ones(2, first), np.ones(2, second))
        for dtype, scalar in itertools.product(DTYPES, others):
            agree(
                lambda xp, a, s=scalar: (a * s, s + a, a == s, a**s, xp.maximum(a, s)),
                np.ones(2, dtype),
            )


@pytest.mark.parametrize(
    "expression",
    [
        "a < 300, a > -300, a == 2**70, a != -(2**70), 1000 >= a",
        "a + 300",
        "a ** -1",
        "a ** 2, a**0, a**3, 2 ** abs(a), (a > 0) ** 2, xp.power(a > 0, 2)",
        "b**2, b**-1, abs(b) ** 0.5, b**1, b**3, xp.power(b, 2.0)",
        "divmod(a, 3), divmod(7.5, b), xp.divmod(b, 2)",
        "xp.add(a, a, dtype='float32'), xp.multiply(b, 2, dtype='int8', casting='unsafe')",
        "xp.add(b, 1, dtype='int8')",
        "xp.add(b, 1, out=a)",
        "xp.add(b, 1, a, casting='unsafe'), a",
        "xp.add(a, 1, out=b), b",
        "xp.add(b, 1, out=b[0])",
        "xp.add(b[0], 1, out=(b,))",
        "xp.sqrt(abs(b), out=b, where=a > 0)",
        "xp.power(a, a, out=a, where=a >= 0)",
        "xp.add(b, 1, out=b, where=a)",
        "xp.add(b, 1, out=b, where=[1, 0, 0, 2]), xp.sum(b, where=[1, 0, 0, 1]), xp.add.reduce(a, 0, None, None, False, 5)",
        "xp.add(b, 0.5, signature='ii->i', casting='unsafe'), xp.ldexp(b, a, signature=(None, None, 'd'))",
        "xp.add.types, xp.add.signature, xp.exp.resolve_dtypes((b.dtype, None))[0].name, (a > 0).conj()",
        "xp.add(a, b, order='F'), xp.add(a.T, b.T), xp.add(a.T, b.T, order='C'), xp.add(a.T, 1, order='A')",
        "a + b.T",
        "a + [1, 2, 3, 4], (1, 2, 3, 4) - b, np.arange(4) * a, a + np.array(2.0)",
        "xp.sqrt(4), xp.add(1, 2.5), xp.less(1, 2), xp.abs([-1, 2])",
        "xp.add(a)",
        "a + 'x'",
        "-(a > 0)",
        "b & b",
        "xp.add.reduce(a), xp.maximum.reduce(b, 1, keepdims=True), xp.logical_or.reduce(a, None)",
        "xp.subtract.outer(a[0], b)",
        "xp.clip(a, -1, 2), a.clip(None, 1000), a.clip(-1000, 0), xp.clip(b, a, 2), xp.clip(a, 0.5, 2)",
        "xp.round(b / 7, 2), xp.round(b / 2), xp.round(a * 9, -1), a.round(1), xp.round((b + 1j * a) / 3, 1)",
        "xp.diff(a), xp.diff(b, 2, 0), xp.diff(a > 0), xp.diff(b, prepend=0), xp.diff(b, append=b)",
        "xp.isclose(a, b), xp.allclose(b, b + 1e-9), xp.isclose(b / 0, b / 0, equal_nan=True), xp.isclose(b, 1)",
        "xp.array_equal(a, a), xp.array_equal(a, a[0]), xp.array_equal(b / 0, b / 0, equal_nan=True)",
        "(b + 2j).imag, b.imag, b.real, xp.angle(b), (b + 2j).conj()",
    ],
)
def test_calls(device, expression):
    agree(f"({expression},)", pattern((3, 4), "int8"), pattern((3, 4), seed=1), layout=True)


def test_a_negative_integer_power_is_raised_once_at_the_next_read():
    base, exponent = nd.asarray([2, 3, 4]), nd.asarray([3, -1, 2])
    result = base**exponent
    with pytest.raises(
        ValueError, match=r"negative integer powers.*power, at .*test_ufuncs.py, line"
    ):
        base.tolist()
    assert result.tolist() == [8, 0, 16]
    base**exponent  # nothing refers to the result, and still it runs
    with pytest.raises(ValueError, match="negative"):
        nd.synchronize()
    nd.synchronize()


def test_numpy_ufuncs_stay_on_the_device(device):
    x = nd.asarray([1.0, 4.0])
    assert_same(
        (np.sqrt(x), np.add(x, 1, out=x), np.add.reduce(x)),
        (np.array([1.0, 2]), np.array([2.0, 5]), np.float64(7)),
    )
