"""Differentiates the differential test's programs, and compares with NumPy's central differences.

They run on float64 values that are not whole, and without the rounding that keeps them exact there.
"""

import os
import random

import numpy as np
import pytest

import ndarray as nd
from tests import random_programs
from tests.autodiff.differences import afresh, counting_passes, normal
from tests.checks import pattern, quiet_numpy

STEP = 1e-7
SEED = int(os.environ.get("DIFFERENTIAL_SEED", 0))
PRELUDE = "def tame(x): return xp.where(abs(x) < 9, x, 1.5) if x.dtype.kind == 'f' else x"


class Writer(random_programs.Writer):
    def run(self, line):
        line = line.replace("float32", "float64").replace("xp.rint", "xp.positive")
        return "attention" not in line and "seeded" not in line and super().run(line)

    def create(self, shape=None):
        """Even an array of ones depends on an input."""
        super().create(shape)
        if self.names[name := self.alive[-1]].dtype == "float64":
            self.run(f"{name} += xp.asarray(pattern({name}.shape, 'float64', {self.made + 100}))")

    def bind(self, expression):
        """A function of booleans gives float16, in which a small step is lost."""
        super().bind(expression)
        if self.names[self.alive[-1]].dtype == "float16":
            self.run(f"del {self.alive.pop()}")


class Inputs(dict):
    """Stands for `pattern`. Its floats are what a program is differentiated by."""

    def __call__(self, shape, dtype, seed=0):
        if dtype != "float64":
            return pattern(shape, dtype, seed)
        if (shape, seed) not in self:
            self[shape, seed] = normal(*shape, seed=seed) * 1.5
        return self[shape, seed].copy()


@pytest.fixture(autouse=True)
def _smooth_programs(monkeypatch):
    monkeypatch.setattr(random_programs, "PRELUDE", PRELUDE)
    monkeypatch.setattr(random_programs, "DTYPES", ["float64"] * 12 + ["int64", "bool"])
    monkeypatch.setattr(random_programs, "LENGTHS", [1, 2, 3, 4, 4, 5, 8, 12, 17])
    monkeypatch.setattr(random_programs, "pattern", Inputs())


def loss(xp, source, inputs, checkpoints=False):
    """A weighted sum of the elements of moderate size, in every array that is alive at the end."""
    names = random_programs.namespace(xp, lambda: xp is nd and nd.eval())
    names["pattern"], lines = Inputs(inputs), source.split("\n")
    for start in range(0, len(lines), 4):
        run = lambda start=start: exec("\n".join(lines[start : start + 4]), names)  # noqa: E731
        (nd.checkpoint(run) if checkpoints else run)()
    total = xp.zeros(())
    for name, x in names.items():
        if name[0] == "v" and x.dtype.kind == "f":
            weights = xp.asarray(normal(*x.shape, seed=int(name[1:])))
            total = total + (xp.where(abs(x) < 100, x, 0) * weights).sum()
    return total


def program(seed):
    """Its source, and its inputs."""
    source, _ = Writer(random.Random(seed), inexact=True).write(25)
    used = Inputs()
    with quiet_numpy():
        exec(source, random_programs.namespace(np, lambda: None) | {"pattern": used})
    return source, used


def is_checked(seed, checkpoints):
    """False if the program has no derivative to compare: it is constant, or at a kink or a pole."""
    source, used = program(seed)
    with quiet_numpy():
        directions = {key: normal(*x.shape, seed=99) for key, x in used.items()}
        behind, here, ahead = (
            loss(np, source, {key: x + step * directions[key] for key, x in used.items()})
            for step in (-STEP, 0, STEP)
        )
    inputs = {key: nd.asarray(x) for key, x in used.items()}
    gradients = nd.grad(lambda inputs: loss(nd, source, inputs, checkpoints))(inputs)
    terms = [gradients[key].to_numpy() * directions[key] for key in used]
    found, size = sum(x.sum() for x in terms), sum(abs(x).sum() for x in terms) + 1
    is_smooth = abs(ahead - 2 * here + behind) < 1e-5 * STEP * size
    if not is_smooth or not np.isfinite(size):
        return False
    assert abs(found - (ahead - behind) / (2 * STEP)) < 1e-5 * size, f"seed {seed}:\n{source}"
    return found != 0


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize(
    ("device", "count"),
    [
        ("cpu", 30),
        pytest.param("cpu", 1000, marks=pytest.mark.exhaustive),
        pytest.param("cuda:0", 40, marks=pytest.mark.exhaustive),
    ],
    indirect=["device"],
)
def test_gradients_of_random_programs(device, count, checkpoints):
    checked = [is_checked(SEED * 10_000 + number, checkpoints) for number in range(count)]
    assert sum(checked) >= 0.7 * count


@pytest.mark.parametrize(
    ("device", "count"),
    [
        ("cpu", 20),
        pytest.param("cpu", 300, marks=pytest.mark.exhaustive),
        pytest.param("cuda:0", 20, marks=pytest.mark.exhaustive),
    ],
    indirect=["device"],
)
def test_random_programs_again_with_new_values(device, count):
    repeated = 0
    for seed in range(SEED * 10_000, SEED * 10_000 + count):
        source, used = program(seed)
        gradient = nd.grad(lambda inputs, source=source: loss(nd, source, inputs))
        # Small changes, since a mask's count may decide a shape.
        runs = [{key: nd.asarray(x + n * 1e-9) for key, x in used.items()} for n in range(5)]
        with counting_passes() as passes:
            found = [gradient(inputs) for inputs in runs]
        repeated += len(passes) < len(runs)
        for inputs, ours in zip(runs[2:], found[2:], strict=True):
            for key, expected in afresh(gradient, inputs).items():
                assert ours[key].tobytes() == expected.tobytes(), f"seed {seed}:\n{source}"
    assert repeated >= count // 3
