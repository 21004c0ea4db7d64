"""NCCL's communicators that do not block. Ranks meet through files in a folder that the id names."""

import ctypes
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ndarray.cuda import _bindings
from tests.simulator.cublas import vector

TYPES = {0: "i1", 1: "u1", 2: "i4", 3: "u4", 4: "i8", 5: "u8", 7: "f4", 8: "f8"}
REDUCTIONS = {0: np.add, 2: np.fmax, 3: np.fmin}
IN_PROGRESS = 7


class NCCLError(Exception):
    pass


class Config:
    blocking = None

    @property
    def ptr(self):
        return self


def get_unique_id():
    return tempfile.mkdtemp().encode().ljust(128, b"\0")


def comm_init_rank_scalable(size, rank, count, ids, config):
    assert config.blocking == 0 and count == 1
    comm = SimpleNamespace(folder=Path(ids.rstrip(b"\0").decode()), size=size, rank=rank, turn=0)
    comm.finish, comm.is_alive = None, True
    _meet(comm, b"", lambda parts: None)
    return comm


def _meet(comm, data, finish):
    assert comm.is_alive and not comm.finish
    comm.turn, comm.finish = comm.turn + 1, finish
    (draft := comm.folder / f"draft {comm.rank}").write_bytes(data)
    os.replace(draft, comm.folder / f"{comm.turn} {comm.rank}")


def comm_get_async_error(comm):
    assert comm.is_alive
    paths = [comm.folder / f"{comm.turn} {rank}" for rank in range(comm.size)]
    if not all(path.exists() for path in paths):
        return IN_PROGRESS
    finish, comm.finish = comm.finish, None
    if finish:
        finish([path.read_bytes() for path in paths])
    return 0


def _collective(source, target, count, kind, comm, stream, combine):
    def finish(parts):
        result = combine(np.stack([np.frombuffer(each, TYPES[kind]) for each in parts])).ravel()
        driver.enqueue(stream, lambda: np.copyto(vector(target, result.size, result.dtype), result))

    driver = _bindings.loaded["driver"]
    driver.cuStreamSynchronize(stream)
    _meet(comm, ctypes.string_at(source, count * np.dtype(TYPES[kind]).itemsize), finish)


def all_reduce(source, target, count, kind, op, comm, stream, part=slice(None)):
    def combine(parts):
        return REDUCTIONS[op].reduce(parts, dtype=parts.dtype)[part]

    _collective(source, target, count, kind, comm, stream, combine)


def reduce_scatter(source, target, count, kind, op, comm, stream):
    part = slice(comm.rank * count, (comm.rank + 1) * count)
    all_reduce(source, target, count * comm.size, kind, op, comm, stream, part)


def broadcast(source, target, count, kind, root, comm, stream):
    _collective(source, target, count, kind, comm, stream, lambda parts: parts[root])


def all_gather(source, target, count, kind, comm, stream):
    _collective(source, target, count, kind, comm, stream, lambda parts: parts)


def comm_finalize(comm):
    assert comm.is_alive


def comm_abort(comm):
    assert comm.is_alive
    comm.is_alive = False


comm_destroy = comm_abort
