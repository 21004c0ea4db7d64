"""`explain`, `profile` and the debug log."""

import logging
import time

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import _loading
from tests.checks import counted


def test_explain_says_what_fused_and_why_it_ended_and_runs_nothing():
    x = nd.asarray(np.ones((6, 8), "float32"))
    before = nd.stats()
    wanted, other = nd.exp(x * 2).sum(1).max(), nd.arange(5)
    report = nd.explain(wanted)
    assert nd.stats() == before
    first, second = report.kernels
    assert (first.operations, first.shape, first.nbytes) == (
        ("multiply", "exp", "sum"),
        (6, 8),
        216,
    )
    assert first.reason == "its reader iterates over another shape" and second.operations == (
        "max",
    )
    assert "exp(v2)" in str(report) and "exp(v2)" not in repr(report)
    assert len(nd.explain().kernels) == 3
    with counted(launches=0):
        assert repr(nd.explain(wanted, other)) == "no kernels are pending"


def test_explain_gives_each_kind_of_reason():
    x = nd.asarray(np.ones((6, 6)))
    x[1:] += 1
    y = (x[:-1] * 2) @ x
    assert [kernel.reason for kernel in nd.explain(y).kernels] == [
        "later work uses its arrays through other views",
        "a matrix product takes in nothing but its epilogue",
        "no pending work reads its results",
    ]


def test_profile_prints_each_kernel(capsys):
    x = nd.asarray(np.ones((16, 16), "float32"))
    earlier = x - 1
    with nd.profile() as profile:
        for _ in range(3):
            nd.eval(x + earlier)
        product = x @ x
    totals = {each.name: (each.launches, each.nbytes) for each in profile.kernels}
    assert totals == {"fused_add": (3, 3 * 3072), "cublasLtMatmul": (1, 2048)}
    assert all(each.seconds > 0 for each in profile.kernels) and float(product[0, 0]) == 16
    assert "%  fused_add over (16, 16)" in capsys.readouterr().out


@pytest.mark.parametrize("work", [nd.cbrt, nd.cumsum])
def test_a_compile_is_no_part_of_a_kernels_time(work, monkeypatch, capsys):
    def slowly(*arguments, compiled=_loading.cubin_for):
        x._storage.backend.context.drain()
        time.sleep(1)
        return compiled(*arguments)

    x = nd.asarray(np.ones(8))
    nd.clear_jit_cache()
    monkeypatch.setattr(_loading, "cubin_for", slowly)
    with nd.profile() as profile:
        nd.eval(work(x))
    assert profile.seconds["device"] < 1 <= profile.seconds["compiling"]
    assert "bound by compiling" in capsys.readouterr().out


def test_debug_logs_launches(capsys, caplog):
    x = nd.asarray(np.ones(4))
    nd.eval(x + 2)  # its compile would be logged too
    with nd.configure(debug=True):
        nd.eval(x * 2)
        with caplog.at_level(logging.DEBUG, "ndarray"):
            nd.eval(x + 2)
    assert capsys.readouterr().err == "ndarray: launch fused_multiply over (4,), 64 bytes\n"
    assert caplog.messages == ["launch fused_add over (4,), 64 bytes"]


def test_eval_takes_nested_containers_and_nothing_else():
    x = nd.ones(3)
    before = nd.stats()
    nd.eval({"a": [x], "b": (x, 1.5, None)})
    assert (nd.stats() - before).launches == 1
    with pytest.raises(TypeError, match="ndarray"):
        nd.eval(np.ones(3))


def test_explain_follows_a_scatter():
    x = nd.zeros(9)
    x[nd.asarray([1, 5])] = 2
    assert "scatter" in nd.explain(x).kernels[-1].operations[-1]
