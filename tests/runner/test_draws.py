"""A script's seeded draws are NumPy's, and leave its generator where NumPy would."""

import numpy as np
import pytest

import ndarray as nd
from ndarray._runner.draws import methods, samplers
from tests.checks import assert_same

GENERATORS = {
    "default": lambda: np.random.default_rng(1),
    "legacy": lambda: np.random.RandomState(2),
    "twister": lambda: np.random.Generator(np.random.MT19937(3)),
    "legacy pcg": lambda: np.random.RandomState(np.random.PCG64(4)),
}
SHARED = (
    "random(n)",
    "uniform(-2, 5.5, (n, 1))",
    "standard_normal(n)",
    "normal(3, 0.5, size=[1, n])",
)
NEW = "random(n, 'f4')", "integers(7, size=n)", "integers(-5, 3 * 10**9, n, endpoint=True)", "integers(9, 99, n, 'u4')"  # fmt: skip
OLD = "rand(n, 1)", "randn(n)", "randint(5, size=n)", "randint(-3, 2**31 + 9, n)", "randint(0, 64, n, 'i4')"  # fmt: skip


class Routed:
    def __init__(self, generator):
        self.generator = generator

    def __getattr__(self, name):
        method = getattr(self.generator, name)
        return lambda *args, **options: methods.draw(self.generator, method, *args, **options)


def state_of(generator):
    is_legacy = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state


def check(kind, calls, sizes):
    """Gives the calls that were left to NumPy."""
    ours, theirs, left = GENERATORS[kind](), GENERATORS[kind](), []
    stop = nd.events.subscribe("fallback", lambda event: left.append(event.details["function"]))
    try:
        for n in sizes:
            for call in calls:
                found = eval(f"g.{call}", {"g": Routed(ours), "n": n})
                expected = eval(f"g.{call}", {"g": theirs, "n": n})
                assert type(found) is nd.NDArray and found.dtype == expected.dtype
                np.testing.assert_allclose(
                    found, expected, 0, 1e-14 * ("n(" in call or "normal" in call)
                )
                np.testing.assert_equal(state_of(ours), state_of(theirs), call)
    finally:
        stop()
    return set(left)


@pytest.fixture
def all_on_device(monkeypatch):
    monkeypatch.setattr(methods, "MIN_ON_DEVICE", 3)


@pytest.mark.parametrize("kind", GENERATORS)
def test_draws_on_the_device(kind, all_on_device):
    left = check(kind, SHARED + (OLD if "legacy" in kind else NEW), [312, 1025, 3, 624])
    assert left == {f"numpy.random.{x}" for x in ("normal", "standard_normal") if kind == "twister"}


def test_the_ziggurat_s_wedges_and_tail():
    assert not check("default", ["standard_normal(n)"], [150_000])


@pytest.mark.parametrize("kind", ["default", "legacy"])
def test_too_few_tries_are_redone(kind, all_on_device, monkeypatch):
    monkeypatch.setattr(samplers, "SPARE_SHARE", 0.3)
    monkeypatch.setattr(samplers, "SPARE_TRIES", 1)
    assert not check(kind, ["standard_normal(n)", (OLD if kind == "legacy" else NEW)[2]], [900])


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["default", "legacy"])
def test_millions_of_draws(kind):
    assert not check(kind, SHARED[:3] + (OLD if kind == "legacy" else NEW)[2:], [5_000_001])


def test_the_rest_is_left_to_numpy(device, all_on_device):
    calls = "gamma(2, size=n)", "integers(2**40, size=n)", "integers(9, size=n, dtype='u1')", "normal([1, 2], 1, (n, 2))", "standard_normal(n, 'f4')", "integers(4, 5, n)"  # fmt: skip
    assert len(check("default", calls, [5])) == 4


@pytest.mark.parametrize(
    "call", ["normal(0, -1, 9)", "integers(5, 2, 9)", "integers(2**31 + 1, size=9, dtype='i4')", "random(-9)", "random(9, int)", "uniform(0, np.inf, 9)"]
)  # fmt: skip
def test_numpy_refuses_bad_arguments_and_nothing_is_drawn(call, all_on_device):
    generator = GENERATORS["default"]()
    with pytest.raises((ValueError, TypeError, OverflowError)):
        eval(f"g.{call}", {"g": Routed(generator), "np": np})
    assert state_of(generator) == state_of(GENERATORS["default"]())


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        *((kind, call) for kind in ("default", "legacy") for call in ("g.shuffle(x), x", "g.permutation(x)", "g.choice(x[0], 3, False)", "g.choice(x[0], (2, 2), p=x[0] / 10)", "g.poisson(x)")),
        *(("default", call) for call in ("g.shuffle(x, 1), x", "g.permutation(x, axis=-1)", "g.choice(x, 2, True, None, 1)", "g.choice(x)", "g.permuted(x, axis=1, out=x), x", "g.random(None, float, x), x", "g.shuffle(x=x), x")),
    ],
)  # fmt: skip
def test_arrays_on_the_device_as_arguments(kind, call):
    host, ours, theirs = np.arange(20.0).reshape(4, 5), GENERATORS[kind](), GENERATORS[kind]()
    found = eval(f"[{call}][-1]", {"g": Routed(ours), "x": nd.asarray(host)})
    assert_same(found, eval(f"[{call}][-1]", {"g": theirs, "x": host}))
    np.testing.assert_equal(state_of(ours), state_of(theirs))
