"""Runs one expression under SciPy and under `ndarray.scipy`, and compares what comes of it."""

import importlib
import re
import warnings

import numpy as np
import pytest
import scipy.sparse

import ndarray as nd
from tests.checks import quiet_numpy

ERRORS = ValueError, TypeError, IndexError, RuntimeError, ZeroDivisionError


def noise(shape, dtype="float64", seed=0):
    """Values without ties if they are floats, and from 0 to 99 otherwise."""
    random, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    if kind in "biu":
        return random.integers(2 if kind == "b" else 100, size=shape).astype(dtype)
    values = random.standard_normal((2, *np.atleast_1d(shape).astype(int)))
    return (values[0] + 1j * values[1] if kind == "c" else values[0]).astype(dtype)


def assert_close(found, expected, tolerance, label=""):
    """The same structure, shapes and dtypes. The tolerance is a share of the largest value."""
    if isinstance(expected, tuple | list):
        assert isinstance(found, type(expected)) and len(found) == len(expected), label
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance, label)
    elif scipy.sparse.issparse(expected):
        expected.sum_duplicates()
        assert (type(found).__name__, found.nnz) == (type(expected).__name__, expected.nnz), label
        copy = found.to_scipy()
        assert copy.format == "coo" or copy.has_canonical_format, label
        assert_close(found.toarray(), expected.toarray(), tolerance, label)
    elif isinstance(expected, np.ndarray | np.generic | float):
        assert isinstance(found, nd.NDArray) or not np.ndim(expected), label
        found = found.to_numpy() if isinstance(found, nd.NDArray) else np.asarray(found)
        expected = np.asarray(expected)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
        if expected.dtype.kind in "fc" and tolerance:
            largest = abs(expected[np.isfinite(expected)]).max(initial=0)
            share = tolerance * np.finfo(expected.dtype).eps
            np.testing.assert_allclose(found, expected, 0, share * largest, err_msg=label)
        else:
            np.testing.assert_array_equal(found, expected, err_msg=label)
    else:
        assert found == expected, label


def cases(table):
    """Each line on the cpu device, and on the GPU. There only those marked "*" are not a sweep,
    since each costs the simulator its own compiles.
    """
    lines = [line.strip() for line in table.strip().splitlines()]
    found = [
        pytest.param(
            device, text, marks=[pytest.mark.exhaustive] * (device != "cpu" and line == text)
        )
        for line in lines
        for text in [line.removeprefix("* ")]
        for device in ("cpu", "cuda:0")
    ]
    return pytest.mark.parametrize(("device", "expression"), found, indirect=["device"])


def errors(table):
    """Expressions that must fail, parted by semicolons and by lines."""
    return pytest.mark.parametrize("expression", re.split(r"; |\n +", table.strip()))


def launches(program, *shape):
    """How many kernels `program` takes for a float32 array of this shape. Nothing is run."""
    nd.eval()
    x = nd.empty(shape, "float32")
    result = program(x)
    count = len(nd.explain(result).kernels)
    x._storage.backend.tape.pending.clear()
    return count


def agree(module, expression, ulps=0, raises=False, **inputs):
    """`expression` has the names of `module`, `xp` and the inputs; NumPy's become our arrays.

    Floats may differ by `ulps` of the largest. Unless it `raises`, it must succeed.
    """
    scopes, listed = [], importlib.import_module(f"ndarray.scipy.{module}").__all__
    for xp, prefix in (np, "scipy"), (nd, "ndarray.scipy"):
        library = importlib.import_module(f"{prefix}.{module}")
        names = {name: getattr(library, name) for name in listed}
        arrays = {name: xp.array(x) if type(x) is np.ndarray else x for name, x in inputs.items()}
        scopes.append(
            names | arrays | {"xp": xp, "np": np, "scipy": importlib.import_module(prefix)}
        )
    theirs, ours = scopes
    label = f"{expression} with { ({k: getattr(v, 'dtype', v) for k, v in inputs.items()}) }"
    if raises:
        with pytest.raises(ERRORS) as caught, quiet_numpy():
            eval(expression, theirs)
        with pytest.raises(next(kind for kind in ERRORS if caught.errisinstance(kind))):
            eval(expression, ours)
            nd.synchronize()
    else:
        with quiet_numpy():
            expected = eval(expression, theirs)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            assert_close(eval(expression, ours), expected, ulps, label)
    for name, x in inputs.items():
        if type(x) is np.ndarray:
            assert_close(ours[name], theirs[name], ulps, f"{name} after {label}")
