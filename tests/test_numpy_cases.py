"""The stress cases, on both devices and however the work is cut into flushes."""

from random import Random

import numpy as np
import pytest

import ndarray as nd
from tests import numpy_cases
from tests.checks import assert_same, quiet_numpy

CASES = [name for name in vars(numpy_cases) if name.startswith("case_")]


class Stored:
    """ndarray, with each new array in memory at once rather than fused into its readers."""

    def __getattr__(self, name):
        found = getattr(nd, name)
        if name not in ("arange", "ones", "zeros", "full", "eye", "asarray"):
            return found

        def create(*args, **options):
            nd.eval(result := found(*args, **options))
            return result

        return create


@pytest.mark.parametrize(
    "mode",
    [
        "fused",
        "cpu",
        *(
            pytest.param(x, marks=pytest.mark.exhaustive)
            for x in ("stored", "unfused", "random flushes")
        ),
    ],
)
@pytest.mark.parametrize("name", CASES)
def test_case(name, mode, backend, monkeypatch):
    case, xp = getattr(numpy_cases, name), Stored() if mode == "stored" else nd
    if mode == "random flushes":
        random, submit = Random(name), backend.submit
        rate = 0.3 if "deep" not in name and "many" not in name and "shared" not in name else 0.8

        def submit_and_flush(*fields):
            submit(*fields)
            if random.random() < rate:
                backend.flush()

        monkeypatch.setattr(backend, "submit", submit_and_flush)
    with nd.configure(fusion=mode != "unfused", device="cpu" if mode == "cpu" else "cuda"):
        if name in numpy_cases.RAISES:
            with pytest.raises(numpy_cases.RAISES[name]):
                case(xp).tolist()
            return
        with quiet_numpy():
            expected = case(np)
        found = case(xp)
        if mode == "stored" and isinstance(found, tuple):
            found, expected = found[::-1], expected[::-1]
        assert_same(found, expected, numpy_cases.RTOL.get(name, 0))
