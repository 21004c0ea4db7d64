"""The main safeguard: random programs give NumPy's answers, and the same bits with fusion off.

`DIFFERENTIAL_EXAMPLES` and `DIFFERENTIAL_SEED` give a longer or a different run.
"""

import os
from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

import ndarray as nd
from tests.checks import assert_same, quiet_numpy
from tests.random_programs import Writer, namespace

EXAMPLES = int(os.environ.get("DIFFERENTIAL_EXAMPLES", "6"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
SHARDS = 16


def results(source, alive, xp, **options):
    names = namespace(xp, nd.eval if xp is nd else lambda: None)
    with nd.configure(**options), quiet_numpy():
        exec(source, names)
    return [names[name] for name in alive]


def bits(array):
    values = array.to_numpy()
    if values.dtype.kind == "f":
        values[np.isnan(values)] = np.nan  # which NaN an operation gives is not specified
    return values.tobytes()


def check(source, alive, inexact):
    fused = results(source, alive, nd)
    if not inexact:
        expected = results(source, alive, np)
        assert_same(fused, expected, layout=True)
        assert_same(results(source, alive, nd, device="cpu"), expected, layout=True)
    unfused = results(source, alive, nd, fusion=False)
    for name, ours, theirs in zip(alive, fused, unfused, strict=True):
        assert bits(ours) == bits(theirs), f"{name} depends on fusion"


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_programs(shard):
    inexact = shard % 4 == 3

    # A failure shrinks to the shortest start of its program that still fails.
    @seed(SEED * SHARDS + shard)
    @settings(
        max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.integers(0, 2**32), st.integers(0, 40))
    def run(key, length):
        source, alive = Writer(Random(f"{SEED} {shard} {key}"), inexact).write(6 + length)
        note(source)
        check(source, alive, inexact)

    run()
