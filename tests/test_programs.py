"""The whole programs of the benchmarks give NumPy's answers."""

import pytest

import ndarray as nd
from benchmarks.loops import timing as loops

SIZES = {"brownian": (4000, 20), "substitute": (24, 3), "bisect": (40, 3)}


@pytest.mark.parametrize("name", loops.PROGRAMS)
def test_program(name):
    job = name, *SIZES.get(name, (24, 40))
    assert loops.warm_seconds(nd, job, loops.in_numpy(job)[1]) > 0
