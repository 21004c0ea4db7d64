"""Attention that is written out runs as one kernel, and keeps the formula's results."""

import numpy as np
import pytest

import ndarray as nd
from tests.checks import counted, quiet_numpy

PRELUDE = """
def softmax(s, axis=-1):
    e = xp.exp(s - s.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)

def in_place(s):
    s *= 0.25
    s += bias
    s -= xp.max(s, axis=-1)[..., None]
    xp.exp(s, out=s)
    s /= s.sum(-1, keepdims=True)
    return s

def assigned(s):
    s[..., ~mask] = -xp.inf
    return s

library = softmax if xp.__name__ == "numpy" else xp.nn.softmax
special = softmax if xp.__name__ == "numpy" else xp.special.softmax
"""
TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-12}


def inputs(dtype, queries=9, keys=20):
    rng = np.random.default_rng(0)
    shapes = {"q": (2, 3, queries, 16), "k": (2, 3, keys, 16), "v": (2, 3, keys, 8)}
    arrays = {name: rng.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}
    mask = rng.random((queries, keys)) > 0.3
    mask[:, 0] = True
    return arrays | {"mask": mask, "bias": np.where(mask, 0.5, -np.inf).astype(dtype)}


def run(formula, xp, arrays, **counts):
    names = {name: xp.asarray(x) for name, x in arrays.items()} | {"xp": xp}
    exec(PRELUDE, names)
    with counted(**counts), quiet_numpy():
        result = eval(formula, names)
        kernels = [each.name for each in nd.explain().kernels]
    return np.asarray(result), kernels


def check(formula, arrays, recognised=True, **counts):
    found, kernels = run(formula, nd, arrays, **counts)
    expected, _ = run(formula, np, arrays)
    assert kernels.count("written_attention") == recognised
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    tolerance = TOLERANCES[arrays["q"].dtype.name]
    np.testing.assert_allclose(found, expected, tolerance, tolerance)


SPELLINGS = {
    "softmax(q @ k.mT / 4) @ v": 1,
    "softmax(q @ k.swapaxes(-1, -2)) @ v": 1,
    "library(0.25 * (q @ k.mT) + bias) @ v": 1,
    "special(bias + q @ k.mT / 2 / 2, -1) @ v": 1,
    "softmax(xp.where(mask, q @ k.mT * -0.25, -1e9)) @ v": 1,
    "softmax(xp.where(mask, -xp.inf, q @ k.mT) / 4) @ v": 1,
    "softmax(assigned(q @ k.mT)) @ v": 2,
    "in_place(q @ k.mT) @ v": 1,
    "softmax(q[0, 0] @ k[0, 0].T) @ v[0, 0]": 1,
    "softmax(q[:, :, :1] @ k.mT) @ v": 1,
    "softmax(q @ k[:, :1].mT) @ v[:, :1]": 1,
    "xp.einsum('bhij,bhjd->bhid', softmax(xp.einsum('bhid,bhjd->bhij', q, k) / 4), v)": 1,
    "xp.einsum('bhji,bhjd->bihd', softmax(xp.einsum('bhid,bhjd->bhji', q, k), 2), v)": 1,
    "softmax((q / 4) @ k.mT) @ v": 2,
    "softmax(q @ k.mT / xp.sqrt(xp.asarray(16.0))) @ v": 4,
    "softmax(q[..., ::2] @ k[..., ::2].mT) @ v": 3,
    "v.mT @ softmax(k @ q.mT, -2)": 2,
}


@pytest.mark.parametrize("formula", SPELLINGS)
def test_spellings(formula):
    check(formula, inputs("float32"), launches=SPELLINGS[formula])


@pytest.mark.parametrize(
    "formula",
    [
        "softmax(q @ k.mT, -2) @ v",
        "softmax(q @ k.mT, 1) @ v",
        "softmax((q @ k.mT + bias) * 2) @ v",
        "softmax(q @ k.mT * xp.arange(20, dtype='float32') / 20) @ v",
        "softmax(2 / (100 + q @ k.mT)) @ v",
        "softmax(q @ k.mT)[..., ::-1] @ v",
        "softmax(q @ k.mT)[..., :9] @ v[..., :9, :]",
        "softmax(q @ q.mT).mT @ q",
        "(kept := softmax(q @ k.mT)) @ v",
        "(lambda p: p @ v + p.max())(softmax(q @ k.mT))",
        "(lambda s: (q.fill(0), softmax(s) @ v)[1])(q @ k.mT)",
        "(lambda s: (e := xp.exp(s - s.max(-1)[:, :, None, :])) / e.sum(-1)[..., None])(q @ q.mT) @ q",
    ],
)
def test_near_misses(formula):
    check(formula, inputs("float32"), recognised=False)


def _spoil(arrays, how):
    mask, bias = arrays["mask"], arrays["bias"]
    mask[:, 5], bias[:, 5] = False, -np.inf
    if how == "row":
        mask[2], bias[2] = False, -np.inf
    elif how == "infinite value":
        arrays["v"][0, 1, 5, 3] = np.inf
    else:
        arrays[how][0, 1, 5, 3] = np.nan
    return arrays


@pytest.mark.parametrize("how", ["row", "q", "k", "v", "infinite value"])
@pytest.mark.parametrize(
    "scores", ["s + bias", "xp.where(mask, s, -xp.inf)", "xp.where(mask, s, -1e4)", "s"]
)
@pytest.mark.parametrize(("dtype", "keys"), [("float64", 20), ("float16", 20), ("float32", 600)])
def test_nans_and_fully_masked_rows(dtype, keys, scores, how):
    arrays = _spoil(inputs(dtype, keys=keys), how)
    if keys > 20:  # so few rows that the keys are split among blocks
        arrays |= {name: arrays[name][:1, 1:2] for name in "qkv"}
    check(f"softmax((lambda s: {scores})(q @ k.mT / 4)) @ v", arrays)


def test_the_scale_and_the_fill_may_change_between_runs():
    for scale, fill in (0.25, -9.0), (0.5, -9.0), (0.5, 1.0):
        check(f"softmax(xp.where(mask, q @ k.mT * {scale}, {fill})) @ v", inputs("float64"))


def test_many_float64_scores_are_left_to_the_library():
    for length, is_recognised in (1 << 10, True), (1 << 12, False), (1 << 15, True):
        q = nd.empty((length, 16))
        result = nd.nn.softmax(q @ q.T) @ q
        assert (nd.explain(result).kernels[-1].name == "written_attention") == is_recognised
        del result


@pytest.mark.gpu
@pytest.mark.parametrize("scores", ["s", "s + bias", "xp.where(mask, s, -xp.inf)"])
def test_many_queries_on_tensor_cores(scores):
    rng = np.random.default_rng(1)
    arrays = inputs("float16", 300, 500)
    for name in "qkv":
        arrays[name] = rng.standard_normal((1, 2, arrays[name].shape[2], 64)).astype("float16")
    check(f"softmax((lambda s: {scores})(q @ k.mT / 8)) @ v", _spoil(arrays, "v"))
