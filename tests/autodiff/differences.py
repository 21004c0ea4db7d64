"""Checks gradients against central differences."""

import contextlib
from unittest import mock

import numpy as np
import pytest

import ndarray as nd
from ndarray._autodiff import history
from ndarray._autodiff.cotangents import Cotangents
from ndarray._core import trees

STEP = 1e-6
# For a test with `device` whose kernels take the simulator long to compile.
exhaustive_on_the_gpu = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.exhaustive)], indirect=True
)


def swept(cases, sampled):
    """Each case on both devices. Only the first few are not `exhaustive` on the GPU."""
    return [
        pytest.param(
            case, device, marks=[pytest.mark.exhaustive] * (device != "cpu" and n >= sampled)
        )
        for device in ("cpu", "cuda:0")
        for n, case in enumerate(cases)
    ]


def normal(*shape, seed=0, dtype="float64"):
    random = np.random.default_rng([seed, *shape])
    values = random.standard_normal(shape)
    is_complex = np.dtype(dtype).kind == "c"
    return np.asarray(values + 1j * random.standard_normal(shape) if is_complex else values, dtype)


def afresh(function, *arguments):
    """A call that shares no step and no trace of a backward pass with earlier ones."""
    history._known.clear()
    with nd.configure(replay=False):
        return function(*arguments)


@contextlib.contextmanager
def counting_passes():
    """Gives a list with an item for each backward pass that takes its steps, as no repeat does."""
    with mock.patch("ndarray._autodiff.transforms.gradients.Cotangents", wraps=Cotangents) as made:
        yield made.call_args_list


def like(x, seed):
    return normal(*x.shape, seed=seed, dtype=x.dtype)


def as_function(program):
    """A string is statements in `a`, `b` and `c`, of which the last is the result."""
    if callable(program):
        return program
    *statements, result = program.replace("; ", "\n").split("\n")
    body = "\n    ".join([*statements, f"return {result}"])
    names = {"nd": nd, "np": np, "nn": nd.nn, "la": nd.linalg, "normal": normal}
    exec(f"def f(a=None, b=None, c=None):\n    {body}", names)
    return names["f"]


def inexact(result):
    return [x for x in trees.leaves(result) if x.dtype.kind in "fc"]


def assert_gradients(program, *inputs, order=1, rtol=1e-6):
    """Along a random direction for each input, with random weights on the results.

    The differences are taken on `cpu`, from runs without any gradient.
    """
    f = as_function(program)

    def loss(*arrays):
        results = inexact(f(*arrays))
        return sum((x * nd.asarray(like(x, 7 + n))).real.sum() for n, x in enumerate(results))

    def value_at(number, shift):
        with nd.Device("cpu"):
            moved = [x + shift if n == number else x for n, x in enumerate(inputs)]
            return float(loss(*map(nd.asarray, moved)))

    every, arrays = tuple(range(len(inputs))), [nd.asarray(x) for x in inputs]
    value, gradients = nd.value_and_grad(loss, every)(*arrays)
    np.testing.assert_allclose(float(value), value_at(0, 0), 1e-9, 1e-9, err_msg=str(program))
    for number, (x, array, gradient) in enumerate(zip(inputs, arrays, gradients, strict=True)):
        np.testing.assert_array_equal(array.to_numpy(), x)
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        direction = like(x, 100 + number)
        ahead, behind = (value_at(number, sign * STEP * direction) for sign in (1, -1))
        terms = (gradient.to_numpy() * direction).real
        bound = rtol * abs(terms).sum() + 1e-8 * max(1, abs(ahead))
        expected = (ahead - behind) / (2 * STEP)
        assert abs(terms.sum() - expected) <= bound, (program, number, terms.sum(), expected)
    if order > 1:  # the square makes the cotangents depend on the inputs too
        slopes = nd.grad(lambda *arrays: loss(*arrays) ** 2 / 2, every)
        assert_gradients(slopes, *inputs, order=order - 1, rtol=rtol)
