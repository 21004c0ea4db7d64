"""Casts, and the types that NumPy lacks."""

import ml_dtypes
import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, assert_same, quiet_numpy, run_python

NARROW = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]


def every_value(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize("source", DTYPES)
def test_casts_between_all_dtypes(device, source):
    with quiet_numpy():
        whole = np.array(
            [0, 1, 2, 100, 127, -1, -128, 2**15, 2**24 + 1, 2**31, 2**53 + 1, -(2**63)]
        )
        values = (
            np.array([0, -0.0, 0.5, 1, 2.9, 100.5, 127]) if "int" not in source else whole
        ).astype(source)
        x = nd.asarray(values)
        assert_same([x.astype(name) for name in DTYPES], [values.astype(name) for name in DTYPES])


def test_floats_out_of_an_integers_range_cast_as_on_x86():
    x = nd.asarray([np.nan, np.inf, -1.0, 300.0, 3e9, 1e19])
    assert x.astype("int32").tolist() == [-(2**31)] * 2 + [-1, 300] + [-(2**31)] * 2
    assert x.astype("uint8").tolist() == [0, 0, 255, 44, 0, 0]
    assert x.astype("uint64").tolist() == [2**63, 0, 2**64 - 1, 300, 3 * 10**9, 10**19]


@pytest.mark.parametrize("name", NARROW)
def test_narrow_floats_widen_exactly_and_round_once(device, name):
    values = every_value(name)
    with quiet_numpy():
        wide = values.astype(np.float64)
        assert_same(nd.asarray(values).astype("float64"), wide)
        # Midpoints go to the even neighbour. A hair to either side, which float32 loses, decides.
        ladder = np.unique(wide[np.isfinite(wide) & (wide >= 0)])
        below, above = ladder[:-1], ladder[1:]
        middle, even = (below + above) / 2, np.where(np.arange(len(below)) % 2, above, below)
        inputs = np.concatenate([middle, middle * (1 + 2.0**-40), -middle * (1 - 2.0**-40)])
        assert_same(
            nd.asarray(inputs).astype(name).astype("float64"), np.concatenate([even, above, -below])
        )
        assert_same(
            nd.asarray(inputs, name).astype("float64"), np.concatenate([even, above, -below])
        )
        edges = np.array(
            [np.nan, np.inf, -np.inf, 3.4e38, 464, 465, 61439, 61440, 65520, 1e-45], "float32"
        )
        assert_same(
            nd.asarray(edges).astype(name).astype("float32"),
            edges.astype(values.dtype).astype("float32"),
        )


def test_bfloat16_follows_the_rules_of_float16(device):
    x = nd.ones(3, nd.bfloat16)
    others = [2.5, 1j, nd.ones(3, "int8"), nd.ones(3, "int16"), nd.ones(3, "float16"), x]
    names = ["bfloat16", "complex64", "bfloat16", "float32", "float32", "bfloat16"]
    assert [(x * other).dtype.name for other in others] == names
    assert [nd.result_type(x, other).name for other in others] == names
    assert {
        each.dtype.name for each in (nd.exp(x), x.sum(), x.mean(), x.var(), x @ x, x.max())
    } == {"bfloat16"}
    assert (x * 256 + 1 - 256).tolist() == [0, 0, 0]  # rounded after every step
    assert nd.nextafter(x, 2).tolist() == [1 + 2**-7] * 3
    assert nd.add(nd.ones(3, "float32"), 1, dtype=nd.bfloat16).dtype == nd.bfloat16
    assert nd.isdtype(x.dtype, "real floating") and not nd.isdtype(
        x.dtype, ("integral", nd.float16)
    )
    assert nd.finfo(x).eps == 2**-7
    assert (
        nd.can_cast(x, "float32")
        and not nd.can_cast(x, "float16")
        and not nd.can_cast("float16", x.dtype)
    )


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_halves_accumulate_in_float32(device, name, axis):
    count = 50_000
    x = nd.moveaxis(nd.ones((count, 2), name), 0, axis).copy()
    total = float(nd.asarray(count, name))
    assert x.sum(axis).tolist() == [total] * 2
    assert x.mean(axis).tolist() == [1, 1] and x.var(axis).tolist() == [0, 0]
    assert (x.T @ x if axis == 0 else x @ x.T).tolist() == [[total] * 2] * 2


@pytest.mark.parametrize("name", NARROW[2:])
def test_float8_is_only_stored_and_cast(device, name):
    x = nd.asarray([[1, -2], [0.5, 3]], name)
    x[0, 0] = 4
    assert nd.concatenate([x.T, nd.zeros_like(x)]).astype("float32").tolist() == [
        [4, 0.5],
        [-2, 3],
        [0, 0],
        [0, 0],
    ]
    for compute in (lambda: x + x, lambda: x * 2.0, x.sum, x.max, x.mean, x.argmax, lambda: x @ x):
        with pytest.raises(TypeError, match="storage type"):
            compute()


@pytest.mark.parametrize("dtype", ["U3", "O", "M8[s]", [("a", "U4")], np.longdouble, "nonsense"])
def test_unsupported_dtypes_are_type_errors(device, dtype):
    for make in (
        lambda: nd.zeros(2, dtype),
        lambda: nd.ones(2).astype(dtype),
        lambda: nd.asarray(np.zeros(2, dtype)),
    ):
        with pytest.raises(TypeError):
            make()


def test_other_byte_orders_are_converted(device):
    assert_same(nd.asarray(np.array([1, 258], ">i4")), np.array([1, 258], "int32"))


def test_import_loads_neither_the_driver_nor_ml_dtypes():
    code = "import sys; old = {*sys.modules}; import ndarray; print([m for m in sys.modules.keys() - old if m.startswith(('cuda', 'ml_dtypes', 'nvmath'))])"
    assert run_python(code, simulated=False).stdout == "[]\n"
