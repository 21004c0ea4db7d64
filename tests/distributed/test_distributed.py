"""Collectives among processes that share one GPU, and meet on the loopback interface."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import ndarray as nd
from ndarray.cuda import _bindings
from tests import simulator
from tests.checks import run_python

# NCCL lets ranks share a GPU if it takes them to be on different hosts.
ENVIRONMENT = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
START = """
import os, pathlib, time, numpy as np, pytest, ndarray as nd
from ndarray.distributed import Communicator, unique_id
from tests.checks import assert_same, pattern

rank, folder = int(os.environ["RANK"]), pathlib.Path(os.environ["MEETING"])

def appeared(name):
    while not (folder / name).exists():
        time.sleep(0.01)
    return (folder / name).read_bytes()

if rank == 0:
    (folder / "draft").write_bytes(unique_id())
    (folder / "draft").rename(folder / "id")
name = appeared("id")
"""
FOUR_RANKS = """
with Communicator(name, rank, 4, timeout=120) as comm:
    for dtype, ops in [("float32", "sum mean max min"), ("int16", "sum mean"), ("bool", "sum max"), ("complex64", "sum"), ("float16", "mean")]:
        hosts = pattern((4, 257), dtype)
        if dtype == "float32":
            hosts[2, 5] = np.nan
        x = nd.asarray(hosts[rank])
        for op in ops.split():
            expected = getattr(hosts, op)(0)
            assert_same(comm.all_reduce(x, op), expected.astype(dtype) if (dtype, op) == ("int16", "sum") else expected)
        assert_same([comm.all_gather(x[::-2]), comm.broadcast(x, 3), x], [hosts[:, ::-2], hosts[3], hosts[rank]])
    hosts = pattern((4, 8, 3))
    with nd.cuda.Stream():
        share = comm.reduce_scatter(nd.asarray(hosts[rank]) * 2)
    assert_same(share, 2 * hosts.sum(0)[2 * rank : 2 * rank + 2])
    assert comm.all_reduce(nd.asarray(60000.0, "float16"), "mean") == 60000
    assert comm.all_reduce(nd.ones(0)).shape == (0,) and comm.all_reduce(rank) == 6
    for wrong in (lambda: comm.all_reduce(x, "any"), lambda: comm.broadcast(x, 4), lambda: comm.reduce_scatter(x), lambda: comm.all_gather(x.to_device("cpu"))):
        with pytest.raises(ValueError):
            wrong()
with pytest.raises(nd.errors.CudaError, match="closed"):
    comm.all_gather(x)
"""
NEVER_JOINS = """
with pytest.raises(TimeoutError, match="within 1 s"):
    Communicator(name, 0, 2, timeout=1)
assert nd.arange(3).sum() == 3
"""
STOPS_COMING = """
x = nd.asarray(np.ones(257, "float32"))
(folder / str(rank)).touch(), appeared(str(1 - rank))
comm = Communicator(name, rank, 2, timeout=float(os.environ["PATIENCE"]))
assert comm.all_reduce(x).tolist() == [2] * 257
if rank == 0:
    with pytest.raises(TimeoutError):
        comm.all_reduce(x).tolist()
    with pytest.raises(TimeoutError, match="has ended"):
        comm.all_reduce(x)
    assert x.tolist() == [1] * 257
    (folder / "done").touch()
appeared("done")
"""


def run_ranks(code, count, folder, **more):
    def run(rank):
        own = {"RANK": str(rank), "NCCL_HOSTID": f"rank{rank}", "MEETING": str(folder)}
        run_python(START + code, **ENVIRONMENT, **own, **more, TMPDIR=str(folder))

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(run, range(count)))


@pytest.mark.exhaustive
def test_four_ranks(tmp_path, many_processes):
    run_ranks(FOUR_RANKS, 4, tmp_path)


def test_a_rank_that_never_joins_is_a_timeout(tmp_path):
    run_ranks(NEVER_JOINS, 1, tmp_path)


@pytest.mark.exhaustive
def test_a_rank_that_stops_coming_is_a_timeout(tmp_path):
    run_ranks(STOPS_COMING, 2, tmp_path, PATIENCE="3" if simulator.is_installed() else "20")


def test_bad_arguments_and_a_missing_library(monkeypatch):
    for arguments, options in [((b"short", 0, 1), {}), ((bytes(128), 1, 1), {}), ((bytes(128), 0, 1), {"timeout": 0}), ((bytes(128), 0, 1), {"device": "cpu"})]:  # fmt: skip
        with pytest.raises(ValueError):
            nd.distributed.Communicator(*arguments, **options)
    monkeypatch.delitem(_bindings.loaded, "nccl", raising=False)
    monkeypatch.setitem(_bindings._MODULES, "nccl", "no_such_bindings")
    with pytest.raises(nd.errors.CudaError, match=r"\[nccl-cu1[23]\]"):
        nd.distributed.unique_id()
