"""docs/examples/cluster.py on two worker processes. Each test has a cluster of its own."""

import re

import pytest

from tests import simulator
from tests.checks import python, run_python

MEMORY = "1MiB" if simulator.is_installed() else "256MiB"  # real libraries need workspaces
SIZE = "4MiB" if simulator.is_installed() else "1GiB"


@pytest.fixture
def environment(tmp_path, many_processes):
    return {
        "DASK_DISTRIBUTED__WORKER__PRELOAD": '["tests.interop.worker_setup"]',
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
    }


@pytest.mark.exhaustive
def test_the_example_takes_an_array_larger_than_its_workers_memory(environment):
    options = f"--workers 2 --columns 8 --memory {MEMORY} --size {SIZE}".split()
    result = python("docs/examples/cluster.py", *options, **environment)
    assert "workers on cuda:0, cuda:0" in result.stdout and result.returncode == 0, result.stderr
    deviations = re.search(r"standard deviations +\[(.*)\]", result.stdout)[1].split()
    assert list(map(float, deviations)) == pytest.approx(list(range(1, 9)), rel=0.02)


@pytest.mark.exhaustive
def test_chunks_spill_and_a_killed_worker_loses_nothing(environment, tmp_path):
    code = """
        import os, runpy, signal
        import dask.array as da, numpy as np, psutil
        from dask.utils import parse_bytes
        from distributed import Client, wait
        import ndarray as nd

        example = runpy.run_path("docs/examples/cluster.py")
        memory, marker = parse_bytes(os.environ["MEMORY"]), os.environ["MARKER"]
        rows = memory // 8 // 64

        def fatal_once(chunk, block_id=None):
            if block_id[0] == 12 and not os.path.exists(marker):
                with open(marker, "w") as file:
                    file.write(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return chunk

        with example["local_cluster"](2, memory) as cluster, Client(cluster) as client:
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            sockets = [each for process in processes for each in process.net_connections()]
            assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}, sockets
            before = set(client.run(os.getpid).values())

            x = example["samples"](24 * rows, 8, rows).persist()
            wait(x)
            assert all(client.run(lambda dask_worker: len(dask_worker.data.slow)).values())
            host = x.to_backend("numpy").compute()
            found = example["analyse"](x.map_blocks(fatal_once, meta=x._meta))
            expected = host.mean(0), host.std(0), np.linalg.svd(host, compute_uv=False)
            for ours, theirs in zip(found, expected):
                assert ours.device == "cuda:0"
                np.testing.assert_allclose(ours.to_numpy(), theirs, 1e-11)

            client.wait_for_workers(2, timeout=120)
            assert before - set(client.run(os.getpid).values()) == {int(open(marker).read())}
            sent = client.scatter(nd.arange(6, device="cpu"))
            assert client.submit(lambda x: (str(x.device), int(x.sum())), sent).result() == ("cuda:0", 15)
            print("complete")
    """
    result = run_python(code, MEMORY=MEMORY, MARKER=str(tmp_path / "killed"), **environment)
    assert result.stdout == "complete\n"
