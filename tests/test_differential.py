"""The main safeguard: random programs give NumPy's answers, and the same bits however run.

`DIFFERENTIAL_EXAMPLES` and `DIFFERENTIAL_SEED` give a longer or a different run. With
`DIFFERENTIAL_SHRINK` set, a failure shrinks to the shortest start of its program that still fails.
"""

import contextlib
import itertools
import os
from random import Random
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st

import ndarray as nd
from ndarray._numpy.indexing import masks, uncounted
from tests.checks import assert_same, quiet_numpy
from tests.random_programs import Writer, namespace

EXAMPLES = int(os.environ.get("DIFFERENTIAL_EXAMPLES", "6"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
SHARDS, QUICK_SHARDS = 16, (2,)


def results(source, alive, xp, **options):
    names = namespace(xp, nd.eval if xp is nd else lambda: None)
    with nd.configure(**options), quiet_numpy():
        exec(source, names)
    return [names[name] for name in alive]


def on_streams(source, alive, reading):
    """Each statement runs on one of three streams. Those that read the device join `reading`."""
    names, streams = namespace(nd, nd.eval), [nd.cuda.Stream(each) for each in (0, None, None)]
    choose = Random(source).choice
    # In a capture every selection by mask is counted at once, and no count is remembered.
    forgetful = mock.patch.object(masks, "_recalled", lambda _: None)
    eager = mock.patch.object(uncounted, "MEMORY_SHARE", 0)
    for statement in source.splitlines():
        before = nd.stats()
        with choose(streams), quiet_numpy(), forgetful, eager:
            exec(statement, names)
        if (nd.stats() - before).downloads:
            reading.add(statement)
    return [names[name] for name in alive]


def replayed(source, alive, reading):
    """Graphs run all the statements but those in `reading`."""
    names, graphs = namespace(nd, nd.eval), []
    for reads, run in itertools.groupby(source.splitlines(), reading.__contains__):
        with contextlib.nullcontext() if reads else nd.cuda.Graph() as graph, quiet_numpy():
            exec("\n".join(run), names)
        if not reads:
            graph.launch()
            graphs.append(graph)
    assert graphs
    if not reading and "seeded" not in source:  # a second replay then gives the same
        graph.launch()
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
    reading = set()
    others = {
        "fusion": results(source, alive, nd, fusion=False),
        "repetition": [results(source, alive, nd) for _ in range(3)][-1],
        "streams": on_streams(source, alive, reading),
        "capture": replayed(source, alive, reading),
    }
    for cause, found in others.items():
        for name, ours, theirs in zip(alive, fused, found, strict=True):
            assert bits(ours) == bits(theirs), f"{name} depends on {cause}"


@pytest.mark.parametrize(
    "shard",
    [
        n if n in QUICK_SHARDS else pytest.param(n, marks=pytest.mark.exhaustive)
        for n in range(SHARDS)
    ],
)
def test_random_programs(shard):
    inexact = shard % 4 == 3

    @seed(SEED * SHARDS + shard)
    @settings(
        phases=[Phase.generate, *[Phase.shrink] * ("DIFFERENTIAL_SHRINK" in os.environ)],
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, 2**32), st.integers(0, 40))
    def run(key, length):
        source, alive = Writer(Random(f"{SEED} {shard} {key}"), inexact).write(6 + length)
        note(source)
        check(source, alive, inexact)

    run()
