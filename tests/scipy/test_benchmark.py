"""The benchmark's calls, at a small size, against SciPy."""

import pytest

from benchmarks import measure
from benchmarks.libraries import installed
from benchmarks.scipy import calls


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", calls.cases(70, 12), ids=lambda case: case.name)
def test_each_case_is_right(case, monkeypatch):
    monkeypatch.setattr(measure, "BATCH_SECONDS", 0)
    assert measure.measure(case, installed([])).launches
